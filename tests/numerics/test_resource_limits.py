"""The memory limit and `workers="all"`, on mock control groups and Slurm variables."""

import os
import resource

import pytest

from solver import RunError
from solver.numerics import cgroups
from solver.numerics.memory import get_memory_limit, require_memory
from solver.studies.execution.process_pool import resolve_worker_count

GIB = 1 << 30
V1_MEMBERSHIP = "4:memory:/slurm/job/step\n3:cpuset:/other\n2:cpu,cpuacct:/slurm/job/step\n0::/\n"
V2_MEMBERSHIP = "0::/slurm/job/step\n"
V1_UNLIMITED = 9223372036854771712


@pytest.fixture
def mock_machine(tmp_path, monkeypatch):
    """A function that sets the control groups and environment of a machine with 64 GiB and 16 CPUs."""
    monkeypatch.setattr(cgroups, "_MEMBERSHIP_PATH", tmp_path / "membership")
    monkeypatch.setattr(cgroups, "_MOUNT_POINT", tmp_path)
    monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": 64, "SC_PAGE_SIZE": GIB}.get)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    monkeypatch.setattr(resource, "getrlimit", lambda _: (-1, -1))
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)

    def configure_machine(files=(), environment=()):
        for name, content in dict(files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(str(content))
        for name, value in dict(environment).items():
            monkeypatch.setenv(f"SLURM_{name}", str(value))

    return configure_machine


@pytest.mark.parametrize(
    ("membership", "files", "expected_gib"),
    [
        (V1_MEMBERSHIP, {"memory/slurm/job/step/memory.limit_in_bytes": V1_UNLIMITED}, 64),
        (V1_MEMBERSHIP, {"memory/slurm/job/step/memory.limit_in_bytes": 2 * GIB}, 2),
        (V1_MEMBERSHIP, {"memory/slurm/job/memory.limit_in_bytes": 3 * GIB}, 3),
        (V1_MEMBERSHIP, {"memory/memory.limit_in_bytes": 4 * GIB}, 4),
        (V1_MEMBERSHIP, {"memory/other/memory.limit_in_bytes": GIB}, 64),
        (V2_MEMBERSHIP, {"slurm/job/step/memory.max": "max", "slurm/memory.max": 5 * GIB}, 5),
    ],
    ids=["v1 unlimited", "v1", "v1 ancestor", "v1 container", "v1 unrelated group", "v2 ancestor"],
)
def test_memory_limit_respects_control_groups(mock_machine, membership, files, expected_gib):
    mock_machine({"membership": membership} | files)
    assert get_memory_limit() == expected_gib * GIB


@pytest.mark.parametrize(
    ("environment", "expected_gib"),
    [
        ({"MEM_PER_NODE": 2048, "CPUS_ON_NODE": 4}, 2),
        ({"MEM_PER_NODE": 0}, 64),  # --mem=0 requests the entire node
        ({"MEM_PER_CPU": 1024, "CPUS_ON_NODE": 8, "CPUS_PER_TASK": 2}, 8),
        ({"MEM_PER_CPU": 1024}, 1),
        ({"MEM_PER_GPU": 3072, "GPUS_ON_NODE": 2}, 6),
    ],
    ids=str,
)
def test_memory_limit_respects_slurm(mock_machine, environment, expected_gib):
    mock_machine(environment=environment)
    require_memory(expected_gib * GIB, "The frame", "Use a smaller box.")
    with pytest.raises(RunError, match=f"this job has {expected_gib * GIB / 1e9:.3g} GB"):
        require_memory(expected_gib * GIB + 1, "The frame", "Use a smaller box.")


@pytest.mark.usefixtures("mock_machine")
def test_memory_limit_respects_ulimit(monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", {resource.RLIMIT_AS: (7 * GIB, -1)}.get)
    assert get_memory_limit() == 7 * GIB


@pytest.mark.parametrize(
    ("membership", "files", "environment", "expected_count"),
    [
        (V2_MEMBERSHIP, {"cpu.max": "max 100000"}, {}, 16),
        (V2_MEMBERSHIP, {"cpu.max": "200000 100000"}, {}, 2),
        (V2_MEMBERSHIP, {"slurm/job/cpu.max": "25000 100000"}, {}, 1),
        (V2_MEMBERSHIP, {"cpu.max": "3200000 100000"}, {}, 16),
        (V1_MEMBERSHIP, {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, {}, 16),
        (V1_MEMBERSHIP, {"cpu/slurm/cpu.cfs_quota_us": 125000, "cpu/slurm/cpu.cfs_period_us": 50000}, {}, 3),
        (V2_MEMBERSHIP, {}, {"CPUS_ON_NODE": 4}, 4),
    ],
    ids=["v2 unlimited", "v2", "v2 fraction", "v2 above affinity", "v1 unlimited", "v1", "Slurm"],
)
def test_all_workers_respects_cpu_quotas(mock_machine, membership, files, environment, expected_count):
    mock_machine({"membership": membership} | files, environment)
    assert resolve_worker_count("all") == expected_count
