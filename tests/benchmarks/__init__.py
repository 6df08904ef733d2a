"""The benchmark command: python -m tests.benchmarks."""

PARTS = (
    "training",
    "learning",
    "protocols",
    "materials",
    "large_networks",
    "growth",
    "control",
    "mechanics",
    "mechanics_3d",
    "compression",
    "jobs",
    "ranks",
    "tables",
)
