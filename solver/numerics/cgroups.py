"""The resource limits that a container or a scheduler sets through Linux control groups, v1 or v2."""

from contextlib import suppress
from pathlib import Path

_MEMBERSHIP_PATH = Path("/proc/self/cgroup")
_MOUNT_POINT = Path("/sys/fs/cgroup")


def read_memory_limits() -> list[int]:
    """Return the memory limits (bytes) of this process's control group and its ancestors."""
    limits = []
    for directory in _list_group_directories("memory"):
        for name in ("memory.max", "memory.limit_in_bytes"):  # v2, v1
            with suppress(OSError, ValueError):  # v2 writes "max" for no limit, and v1 a huge number
                limits.append(int((directory / name).read_text()))
    return limits


def read_cpu_quotas() -> list[float]:
    """Return the CPU quotas, in CPUs, of this process's control group and its ancestors."""
    quotas = []
    for directory in _list_group_directories("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # v2, v1
            with suppress(OSError, ValueError):  # v2 writes "max" for no quota, and v1 writes -1
                quota, period = map(int, " ".join((directory / name).read_text() for name in names).split())
                if quota > 0:
                    quotas.append(quota / period)
    return quotas


def _list_group_directories(controller: str) -> list[Path]:
    """Return the directories of our groups for `controller`, and of their ancestors, which limit us too.

    Some may not exist: a container mounts its own group as the root of the hierarchy.
    """
    directories: list[Path] = []
    with suppress(OSError):  # not Linux
        for line in _MEMBERSHIP_PATH.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers:
                root = _MOUNT_POINT
            elif controller in controllers.split(","):
                root = _MOUNT_POINT / controller
            else:
                continue
            relative_path = Path(group.lstrip("/"))
            directories += [root / path for path in (relative_path, *relative_path.parents)]
    return directories
