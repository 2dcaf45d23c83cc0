"""Drawing on a second core. matplotlib holds Python's lock, so a thread would gain nothing."""

import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .._core.compute.runtime import n_workers


@contextmanager
def alongside(work: Callable[[], None], wanted: bool = True) -> Iterator[None]:
    """Do `work`, which only writes files, on the data as it is when the body starts.

    Only Linux forks safely. A fresh process would spend longer on imports than it saved.
    """
    if not (wanted and sys.platform == "linux" and n_workers() > 1):
        work()
        yield
        return

    def quietly() -> None:
        try:
            work()
        except BaseException:
            os._exit(1)

    child = multiprocessing.get_context("fork").Process(target=quietly)
    child.start()
    try:
        yield
        child.join()
    finally:
        child.kill()
        child.join()
    if child.exitcode:
        work()  # here, so that its error is reported like any other
