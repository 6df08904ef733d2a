"""Rejection of work that exceeds the memory limit, before the system kills the job for it."""

import os
import resource

from solver.errors import RunError
from solver.numerics.cgroups import read_memory_limits

_MEBIBYTE = 1 << 20


def get_memory_limit() -> int:
    """Return the lowest of the physical memory and the limits of cgroups, Slurm and `ulimit -v` (bytes)."""
    limits = [
        os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        *read_memory_limits(),
        _get_slurm_allocation(),
        resource.getrlimit(resource.RLIMIT_AS)[0],
    ]
    return min(limit for limit in limits if limit > 0)


def require_memory(required_bytes: float, description: str, hint: str) -> None:
    """Raise `RunError` if `required_bytes` exceeds the memory limit.

    The message begins with the `description` of the work, and ends with `hint`.
    """
    if required_bytes > (limit := get_memory_limit()):
        raise RunError(
            f"{description} needs about {required_bytes / 1e9:.3g} GB of memory, "
            f"and this job has {limit / 1e9:.3g} GB. {hint}"
        )


def _get_slurm_allocation() -> int:
    """Return the memory (bytes) that Slurm has allocated to the job on this node, or 0 for no limit."""

    def get_count(name: str) -> int:
        value = os.environ.get(f"SLURM_{name}", "")
        return int(value) if value.isdecimal() else 0

    cpu_count = get_count("CPUS_ON_NODE") or get_count("CPUS_PER_TASK") or 1
    gpu_count = get_count("GPUS_ON_NODE") or 1
    return _MEBIBYTE * (
        get_count("MEM_PER_NODE")
        or get_count("MEM_PER_CPU") * cpu_count
        or get_count("MEM_PER_GPU") * gpu_count
    )
