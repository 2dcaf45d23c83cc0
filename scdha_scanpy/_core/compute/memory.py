"""The memory guard."""

from collections.abc import Iterator
from pathlib import Path

import psutil

_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller, for cgroup v2 and v1: the file with the limit, and the count of memory in use.
# Cached files are left out of the count, since the kernel gives them up when asked.
_FILES = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}


def require_memory(n_bytes: float, job: str, remedy: str) -> None:
    """Refuse, before it starts, a job that cannot fit in the free memory."""
    free = free_memory()
    if n_bytes > free:
        raise MemoryError(
            f"{job} needs about {n_bytes / 2**30:.1f} GiB, and {free / 2**30:.1f} GiB are free. "
            f"{remedy}"
        )


def free_memory() -> int:
    """The machine's free bytes, or fewer if a container or a job scheduler sets a limit."""
    machine = psutil.virtual_memory().available + psutil.swap_memory().free
    return min([machine, *_room_in_groups()])


def _room_in_groups() -> Iterator[int]:
    """What each Linux control group around this process has left. psutil does not see them."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controller, group = line.split(":", 2)
        if controller not in _FILES:
            continue
        limit_file, used = _FILES[controller]
        own = Path(group.lstrip("/"))
        for folder in (_GROUPS / controller / part for part in (own, *own.parents)):
            try:
                limit = int((folder / limit_file).read_text())
                counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield max(0, limit - int(counts[used]))
            except (OSError, KeyError, ValueError):  # no such group here, or its limit is "max"
                continue
