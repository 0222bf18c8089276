"""How many cores and how much memory this process may use, and where its user's paths lead."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

OWN_CGROUPS = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")
SHARE_OF_CORES = "_RLFRAME_CORES"
"""The variable by which a sweep tells each of its processes how many cores are its own."""


def cores(*, in_all: bool = False) -> int:
    """Those that the process may run on, which `taskset` and Slurm narrow, and no more than a container's quota.

    A sweep's process has only its share of them, unless it asks how many there are ``in_all``.
    """
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([allowed, *_cgroup_quotas(), allowed if in_all else int(os.environ.get(SHARE_OF_CORES, allowed))])


def _cgroup_quotas() -> Iterator[int]:
    for version, group in _cgroups("cpu"):
        with suppress(OSError, ValueError):  # No such group, or the quota is "max".
            files = ["cpu.max"] if version == 2 else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
            quota, period = (int(word) for file in files for word in (group / file).read_text().split())
            if quota > 0:
                yield max(quota // period, 1)


def _cgroups(controller: str) -> Iterator[tuple[int, Path]]:
    """The version and the folder of each control group above this process that may have this controller."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            version, root = (1, CGROUP_ROOT / controller) if controllers else (2, CGROUP_ROOT)
            own = Path(path.lstrip("/"))
            for group in own, *own.parents:  # A container may see its own group as the root.
                yield version, root / group


def free_memory() -> tuple[int, str]:
    """The bytes that this process can still take, and the words for what limits them."""
    import psutil

    own = psutil.Process().memory_info()
    rooms = [(psutil.virtual_memory().available + psutil.swap_memory().free, "on this machine")]
    rooms += [(room, "under the memory limit of this container or job") for room in _cgroup_rooms()]
    if limit := _slurm_limit():
        rooms.append((limit - own.rss + getattr(own, "shared", 0), "under this Slurm job's memory limit"))
    if sys.platform == "linux":  # Other systems do not enforce these.
        import resource

        for kind, used, flag in (resource.RLIMIT_AS, own.vms, "-v"), (resource.RLIMIT_DATA, own.data, "-d"):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                rooms.append((limit - used, f"under `ulimit {flag}`"))
    room, where = min(rooms)
    return max(room, 0), where


def _cgroup_rooms() -> Iterator[int]:
    """For each control group above this process, its limit less what it holds that is no file cache."""
    for version, group in _cgroups("memory"):
        limit_file, held = ("memory.max", "anon") if version == 2 else ("memory.limit_in_bytes", "total_rss")
        with suppress(OSError, ValueError):  # No such group, or the limit is "max".
            limit = int((group / limit_file).read_text())
            counts = dict(entry.split() for entry in (group / "memory.stat").read_text().splitlines())
            yield limit - int(counts.get(held, 0))


def _slurm_limit() -> int:
    """In bytes; 0 where there is none. Some clusters enforce it without control groups."""
    node, cpu, cpus = (
        int(value) if (value := os.environ.get(f"SLURM_{name}", "")).isdecimal() else 0
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    return (node or cpu * cpus) * 2**20


def user_path(path: str | os.PathLike[str]) -> Path:
    """With ``~`` expanded. As in a shell, a ``~name`` that is no user's stays, where ``Path.expanduser`` raises."""
    return Path(os.path.expanduser(path))  # noqa: PTH111
