"""Writing files on a second core. matplotlib and h5py hold locks, so a thread gains nothing."""

import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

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
def alongside(work: Callable[[], None], wanted: bool = True) -> Iterator[None]:
    """Do `work`, which only writes files, on the data as it is when the body starts."""
    if not (wanted and can_fork()):
        work()
        yield
        return
    with forked(work) as succeeded:
        yield
        if not succeeded():
            work()  # here, so that its error is reported like any other
