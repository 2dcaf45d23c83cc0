"""The memory guard, and the limits that a container or a job scheduler sets."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# For cgroup v2 and v1: the file with the limit, and the count of memory in use. Cached files are
# left out of the count, since the kernel gives them up when asked.
_MEMORY_FILES = [("memory.max", "anon"), ("memory.limit_in_bytes", "total_rss")]
_QUOTA_FILES = [["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]]
_NO_LIMIT = (OSError, KeyError, ValueError)  # the group lacks the file, or the file says "max"


def require_memory(n_bytes: float, job: str, remedy: str) -> None:
    """Refuse, before it starts, a job that cannot fit in the free memory."""
    free = free_memory()
    if n_bytes > free:
        raise MemoryError(
            f"{job} needs about {n_bytes / 2**30:.1f} GiB, and {free / 2**30:.1f} GiB are free. "
            f"{remedy}"
        )


def free_memory() -> int:
    """The machine's free bytes, or fewer in a limited control group, which psutil does not see."""
    free = psutil.virtual_memory().available
    with suppress(RuntimeError, OSError):  # Windows with its performance counters turned off
        free += psutil.swap_memory().free
    for folder in _control_groups("memory"):
        for limit_file, used in _MEMORY_FILES:
            with suppress(*_NO_LIMIT):
                limit = int((folder / limit_file).read_text())
                counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                free = min(free, max(0, limit - int(counts[used])))
    return free


def cpu_quotas() -> Iterator[int]:
    """The cores' worth of time that each control group allows, as with `docker --cpus`."""
    for folder in _control_groups("cpu"):
        for names in _QUOTA_FILES:
            with suppress(*_NO_LIMIT):
                quota, period = map(int, " ".join((folder / n).read_text() for n in names).split())
                if quota > 0:
                    yield math.ceil(quota / period)


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of the Linux control groups around this process."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(group.lstrip("/"))
            yield from (_GROUPS / controllers / part for part in (own, *own.parents))
