"""Threads, progress bars and messages.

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
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache, partial
from types import SimpleNamespace
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController
from tqdm.auto import tqdm

from .. import THREADS_AT_IMPORT
from .memory import cpu_quotas

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_WORKERS = 16  # each holds one block; beyond this, memory bandwidth is the limit
_WARNINGS, _INFO = 1, 2  # levels of sc.settings.verbosity

_WORKER = "scdha"  # starts the name of our threads
_task = ContextVar("task", default=False)  # whether this thread is within a task

_options = SimpleNamespace(threads=None, messages=True, bars=True)
# What is global to the process is set by the first of overlapping calls and undone by the last.
_shared = SimpleNamespace(lock=threading.RLock(), users=0, undo=ExitStack(), libraries=None)


@contextmanager
def options(
    *, threads: int | None = None, messages: bool | None = None, bars: bool | None = None
) -> Iterator[None]:
    """Set the number of worker threads, or turn off messages or progress bars, for a while."""
    before, asked = dict(vars(_options)), {"threads": threads, "messages": messages, "bars": bars}
    vars(_options).update({name: value for name, value in asked.items() if value is not None})
    try:
        yield
    finally:
        vars(_options).update(before)


@lru_cache(maxsize=1)
def _libraries(n_modules: int) -> ThreadpoolController:
    """Finding the thread pools takes milliseconds, and only an import can have added one."""
    return ThreadpoolController()


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold every library to one thread and to its default state, and put back what was found."""
    libraries = _libraries(len(sys.modules))
    with ExitStack() as undo:
        with _shared.lock:
            _shared.users += 1
            undo.callback(_leave)
            if _shared.libraries is not libraries:
                _shared.libraries = libraries
                # All but OpenMP: BLAS, and others such as SciPy's Matrix Market reader.
                kinds = list({pool.user_api for pool in libraries.lib_controllers} - {"openmp"})
                _shared.undo.callback(_lift, libraries.select(user_api=kinds).limit(limits=1))
        if "torch" in sys.modules:
            _plain_torch(undo)
        undo.enter_context(libraries.limit(limits=1))  # OpenMP has a limit for each thread
        undo.enter_context(np.errstate(all="warn", under="ignore"))
        yield


def _lift(limit: Any) -> None:
    # Whichever thread is last does this. Only a `with` lets other threads set limits afterwards.
    with limit:
        pass


def _leave() -> None:
    with _shared.lock:
        _shared.users -= 1
        if _shared.users == 0:
            _shared.libraries = None
            _shared.undo.close()


def _plain_torch(undo: ExitStack) -> None:
    """Set aside the caller's threads, default type and device, autocast and inference mode."""
    import torch

    if (threads := torch.get_num_threads()) != 1:
        undo.callback(torch.set_num_threads, threads)
        torch.set_num_threads(1)
    with _shared.lock:
        if (dtype := torch.get_default_dtype()) != torch.float32:
            _shared.undo.callback(torch.set_default_dtype, dtype)
            torch.set_default_dtype(torch.float32)
    if torch.empty(0).device.type != "cpu":  # `get_default_device` misses a `with` in torch 2.5
        undo.enter_context(torch.device("cpu"))
    if torch.is_inference_mode_enabled():
        undo.enter_context(torch.inference_mode(False))
    for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
        undo.enter_context(torch.autocast(kind, enabled=False))


@cache
def _quota() -> int:
    return min([MAX_WORKERS, *cpu_quotas()])


def n_workers() -> int:
    """The cores that this process may use, capped by `options` or else by `OMP_NUM_THREADS`."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = min(_quota(), len(affinity(0)) if affinity else os.cpu_count() or 1)
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if "distributed.nanny" in sys.modules:
        # A LocalCluster sets it to 1 for its workers, in this process and for good.
        asked = THREADS_AT_IMPORT
    return max(1, min(cores, _options.threads or (int(asked) if asked.isdigit() else cores)))


def parallel(
    work: Callable[[Item], Result], items: Sequence[Item], label: str | None = None
) -> Iterator[Result]:
    """Yield `work(item)` in order. Few items are in flight, so Ctrl-C acts at once.

    The calling thread is one of the workers: waking it for each result would idle a core.
    Limits are held for each item, never across a `yield`: an interrupted consumer may keep this
    generator alive for good, in its traceback.
    """
    workers = min(n_workers(), len(items))
    if workers <= 1 or _task.get():
        yield from map(one_thread()(work), progress(items, label))
        return
    pool, task = ThreadPoolExecutor(workers - 1, _WORKER), partial(_run_task, work)
    pending: deque[tuple[Future[Result], Item]] = deque()

    def oldest() -> Result:
        for place in range(len(pending)):
            future, item = pending[place]
            if not pending[0][0].done() and future.cancel():  # no other thread has started it
                pending[place] = _done_here(task, item), item
        return pending.popleft()[0].result()

    try:
        for item in progress(items, label):
            pending.append((pool.submit(task, item), item))
            if len(pending) >= 2 * workers:
                yield oldest()
        while pending:
            yield oldest()
    finally:
        pool.shutdown(cancel_futures=True)


def _run_task(work: Callable[..., Result], *arguments: Any) -> Result:
    """A task has one core, so what it asks of `parallel` is done in turn."""
    token = _task.set(True)
    try:
        with one_thread():
            return work(*arguments)
    finally:
        _task.reset(token)


def _done_here(task: Callable[[Item], Result], item: Item) -> "Future[Result]":
    """An error is kept for its turn, so that the first item's is the one raised."""
    future: Future[Result] = Future()
    try:
        future.set_result(task(item))
    except Exception as error:
        future.set_exception(error)
    return future


@contextmanager
def meanwhile(work: Callable[[], Result]) -> Iterator[Callable[[], Result]]:
    """Do `work` on a spare core, while the body runs. Yields a function that gives its result."""
    if n_workers() == 1 or _task.get():
        result = _run_task(work)
        yield lambda: result
        return
    with ThreadPoolExecutor(1, _WORKER) as pool:
        yield pool.submit(_run_task, work).result


def spans(n: int, size: int) -> list[slice]:
    """Cut `range(n)` into consecutive slices of at most `size`."""
    size = max(1, size)
    return [slice(start, min(start + size, n)) for start in range(0, n, size)]


def _verbosity() -> int:
    scanpy = sys.modules.get("scanpy")
    return _WARNINGS if scanpy is None else int(scanpy.settings.verbosity)


def progress(items: Iterable[Item], label: str | None, total: int | None = None) -> Iterable[Item]:
    """Show a bar once the work has lasted two seconds, in a terminal or a notebook."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if label is None or not (watched and _options.bars) or _verbosity() < _WARNINGS:
        return items
    return tqdm(items, desc=label, total=total, delay=2, leave=False)


def notice(message: str, level: int = _WARNINGS) -> None:
    """Print a message that the user should see at Scanpy's default verbosity."""
    if _options.messages and _verbosity() >= level:
        print(message, file=sys.stderr)


def info(message: str) -> None:
    """Print a message if `sc.settings.verbosity` is "info" or above."""
    notice(message, _INFO)
