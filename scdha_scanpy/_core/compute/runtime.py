"""Threads, devices, progress bars and messages.

Small matrix products collapse when their threads must share a core, which is the normal
state of a laptop or a cluster node. So every library runs on one thread, and the cores are
filled with independent blocks instead. Results then do not depend on the number of cores.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController
from tqdm.auto import tqdm

from .. import THREADS_AT_IMPORT

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_WORKERS = 16  # each holds one block; beyond this, memory bandwidth is the limit
_WARNINGS, _INFO = 1, 2  # levels of sc.settings.verbosity


class _Limits:
    """Thread limits are global to the process, so overlapping calls share one set."""

    lock = threading.Lock()
    users = 0
    modules = 0
    controller: Any = None
    limiter: Any = None
    torch_threads = 1


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold torch and BLAS to one thread, and put back what was found."""
    import torch

    with _Limits.lock:
        if _Limits.users == 0:
            # Finding the libraries takes milliseconds; only an import can have added one.
            if _Limits.modules != len(sys.modules):
                _Limits.controller, _Limits.modules = ThreadpoolController(), len(sys.modules)
            _Limits.torch_threads = torch.get_num_threads()
            _Limits.limiter = _Limits.controller.limit(limits=1)
        _Limits.users += 1
        torch.set_num_threads(1)
    try:
        yield
    finally:
        with _Limits.lock:
            _Limits.users -= 1
            if _Limits.users == 0:
                torch.set_num_threads(_Limits.torch_threads)
                _Limits.limiter.restore_original_limits()


def n_workers() -> int:
    """The cores that this process may use, capped by `OMP_NUM_THREADS`."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if "distributed.nanny" in sys.modules:
        # A LocalCluster sets it to 1 for its workers, in this process and for good.
        asked = THREADS_AT_IMPORT
    return max(1, min(cores, MAX_WORKERS, int(asked) if asked.isdigit() else cores))


def parallel(
    work: Callable[[Item], Result], items: Sequence[Item], label: str | None = None
) -> Iterator[Result]:
    """Yield `work(item)` in order. Few items are in flight, so Ctrl-C acts at once."""
    workers = min(n_workers(), len(items))
    with one_thread():
        if workers <= 1 or threading.current_thread().name.startswith("scdha"):
            yield from map(work, progress(items, label))
            return
        # OpenMP keeps its limit for each thread apart.
        pool = ThreadPoolExecutor(workers, "scdha", lambda: _Limits.controller.limit(limits=1))
        pending: deque[Future[Result]] = deque()
        try:
            for item in progress(items, label):
                pending.append(pool.submit(work, item))
                if len(pending) > workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


def spans(n: int, size: int) -> list[slice]:
    """Cut `range(n)` into consecutive slices of at most `size`."""
    size = max(1, size)
    return [slice(start, min(start + size, n)) for start in range(0, n, size)]


def _verbosity() -> int:
    scanpy = sys.modules.get("scanpy")
    return _WARNINGS if scanpy is None else int(scanpy.settings.verbosity)


def progress(items: Iterable[Item], label: str | None, total: int | None = None) -> Iterable[Item]:
    """Show a bar once the work has lasted two seconds."""
    if label is None or _verbosity() < _WARNINGS:
        return items
    return tqdm(items, desc=label, total=total, delay=2, leave=False)


def info(message: str) -> None:
    """Print a message if `sc.settings.verbosity` is "info" or above."""
    if _verbosity() >= _INFO:
        print(message, file=sys.stderr)


def pick_device(device: str) -> str:
    """Turn "auto", "cpu", "cuda" or "cuda:1" into a device that exists."""
    import torch

    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, number = str(device).partition(":")
    if kind not in ("cpu", "cuda") or not (number or "0").isdigit():
        raise ValueError(f"device={device!r} is not known. Use 'auto', 'cpu' or 'cuda'.")
    if kind == "cuda" and int(number or 0) >= torch.cuda.device_count():
        raise ValueError(
            f"device={device!r} was asked for, but torch finds no such GPU. Use 'cpu'."
        )
    return str(device)
