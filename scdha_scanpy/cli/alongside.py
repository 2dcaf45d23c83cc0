"""Writing files on a second core. matplotlib and h5py hold locks, so a thread gains nothing."""

import multiprocessing
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from .._core.compute.runtime import n_workers, options, progress


def can_fork() -> bool:
    """Only Linux forks safely. A fresh process would spend longer on imports than it saved."""
    return sys.platform == "linux" and n_workers() > 1


@contextmanager
def forked(work: Callable[[], None]) -> Iterator[Callable[[], bool]]:
    """Start `work` in a copy of this process. Yields a function that waits for its success."""

    def quietly() -> None:
        try:
            with options(bars=False):
                work()
        except BaseException:
            os._exit(1)

    def is_running() -> bool:
        child.join(1)
        return child.is_alive()

    def succeeded() -> bool:
        list(progress(iter(is_running, False), "Writing"))
        return not child.exitcode

    child = multiprocessing.get_context("fork").Process(target=quietly)
    child.start()
    try:
        yield succeeded
    finally:
        child.kill()
        child.join()


@contextmanager
def alongside(*jobs: Callable[[], object]) -> Iterator[None]:
    """Do the `jobs`, which only write files. The body must not change what they read.

    A second process starts on them at once, and this one joins in when the body is done.
    """
    if not (jobs and can_fork()):
        yield
        _do(jobs)
        return
    source, sink = os.pipe()
    os.write(sink, bytes(range(len(jobs))))  # a queue: each byte goes to whoever reads it first
    os.close(sink)
    with open(source, "rb", buffering=0) as queue:
        left = (jobs[ord(number)] for number in iter(partial(queue.read, 1), b""))
        with forked(partial(_do, left)) as succeeded:
            yield
            _do(left)
            if not succeeded():
                _do(jobs)  # here, so that the error is reported like any other


def _do(jobs: Iterable[Callable[[], object]]) -> None:
    for job in jobs:
        job()
