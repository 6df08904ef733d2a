"""Growth through `solver.run`, storage included, against the actin paper's own program."""

import solver
from tests.benchmarks.timing import Row, measure_cpu_seconds

AUTHORS = "the authors' Python (recorded)"
AUTHORS_SPEED = {1: 40.7, 4: 8.8, 10: 1.6, 18: 3.8}  # simulated s for each CPU-s, after start-up
DURATION = 2000
BASELINE_REACTION_RATE_3D = 3e6  # reactions for each CPU-s


def measure_run_seconds(replicas, **parameters):
    study = {"network": {"kind": "grow", "replicas": replicas, **parameters}}
    return measure_cpu_seconds(lambda: solver.run(study), repeats=1) / replicas


def measure_3d():
    """Reactions a second against a stated floor, and the cost of 100 times the area."""

    def measure_box(width, replicas, load, growth_model="ratchet"):
        stage = {"kind": "grow", "dimension": 3, "box_width": width, "replicas": replicas, "load": load}
        stage |= {"duration": 150, "growth_model": growth_model}
        runs = []
        seconds = measure_cpu_seconds(
            lambda: runs.append(solver.run({"network": stage})["network"]), repeats=1
        )
        return seconds / replicas, float(runs[0].events.mean())

    measure_run_seconds(1, dimension=3, duration=1)
    feature = "growth in three dimensions"
    for load in (25, 255, 1276):
        seconds, events = measure_box(1, 10, load)
        case = f"150 s at {load:,} Pa on 1 µm²"
        yield Row(feature, case, seconds, "3 million reactions a second", events / BASELINE_REACTION_RATE_3D)
        seconds, events = measure_box(1, 10, load, "npf_pool")
        yield Row("growth with NPF pools", case, seconds, "5 million reactions a second", events / 5e6)
    large, small = measure_box(5, 1, 255)[0], measure_box(0.5, 100, 255)[0]
    yield Row(feature, "150 s at 255 Pa on 25 µm²", large, "100 runs on 0.25 µm²", 100 * small)


def measure_rows(large):
    yield from measure_3d()
    measure_run_seconds(1, duration=1)
    for scheme in ("exact", "frozen"):
        for load, replicas in ((1, 400), (4, 100), (10, 40), (18, 40)):
            seconds = measure_run_seconds(replicas, scheme=scheme, load=load, duration=DURATION)
            case = f"{DURATION:,} s at {load} f0"
            yield Row(f"growth, {scheme} scheme", case, seconds, AUTHORS, DURATION / AUTHORS_SPEED[load])

    # The same load, drag and branching for each um of width. Its front has 18 times the growing ends.
    kinetics = {"npf": 300, "branch_rate": 0.0003}
    wide = {"box_width": 27, "initial_filaments": 1000, "barrier_drag": 20, "kinetics": kinetics}
    seconds, default_seconds = (
        measure_run_seconds(3, load=100, duration=DURATION, **wide),
        measure_run_seconds(30, load=10, duration=DURATION),
    )
    case = f"{DURATION:,} s in a box ten times as wide"
    yield Row("growth, exact scheme", case, seconds, "ten boxes of the usual width", 10 * default_seconds)

    for duration in (200, 200_000) if large else ():
        seconds = measure_run_seconds(max(1, 100_000 // duration), load=10, duration=duration)
        yield Row(
            "growth, exact scheme", f"{duration:,} s at 10 f0", seconds, AUTHORS, duration / AUTHORS_SPEED[10]
        )
