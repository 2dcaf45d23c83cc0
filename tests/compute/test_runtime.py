import io
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.io
import torch
from threadpoolctl import threadpool_info, threadpool_limits

from scdha_scanpy._core.compute import runtime
from scdha_scanpy._core.compute.runtime import notice, one_thread, options, parallel, progress


def threads():
    return {torch.get_num_threads(), *(pool["num_threads"] for pool in threadpool_info())}


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def in_a_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


@pytest.fixture(params=[1, 3], ids=["serial", "pool"])
def two_threads(request, monkeypatch):
    """Every library at two threads, set so that any thread may change that."""
    monkeypatch.setattr(runtime, "n_workers", lambda: request.param)
    scipy.io.mmwrite(io.BytesIO(), np.eye(2))  # loads a pool that is neither BLAS nor OpenMP
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    limit = threadpool_limits(2)
    with threadpool_limits(None):
        pass
    yield
    with limit:
        pass
    torch.set_num_threads(before)


@pytest.mark.usefixtures("two_threads")
class TestLimits:
    def test_work_has_one_thread_wherever_it_is_started(self):
        def seen():
            return set().union(*parallel(lambda _: threads(), range(6)))

        assert seen() == in_a_thread(seen) == {1}
        assert threads() == {2}

    def test_a_consumer_that_stops_leaves_no_limit(self):
        kept = parallel(abs, range(2))
        next(kept), next(kept)
        assert threads() == {2}

    def test_other_threads_can_set_limits_afterwards(self):
        def limited():
            with threadpool_limits(1):
                return blas_threads()

        with one_thread():
            pass
        assert in_a_thread(limited) == {1}

    def test_the_last_of_overlapping_calls_lifts_the_limit(self):
        entered, left = threading.Event(), threading.Event()

        def second():
            with one_thread():
                entered.set()
                left.wait()
                return threads()

        with ThreadPoolExecutor(1) as pool:
            with one_thread():
                later = pool.submit(second)
                entered.wait()
            left.set()
            assert later.result() == {1}
        assert threads() == {2}


def test_results_keep_their_order():
    with options(threads=2):
        assert list(parallel(np.negative, range(50))) == [-i for i in range(50)]


def test_the_option_and_a_containers_quota_cap_the_workers(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(runtime, "_quota", lambda: 3)
    for asked, expected in ((2, 2), (8, 3)):
        with options(threads=asked):
            assert runtime.n_workers() == expected


def test_bars_stay_out_of_logs_and_messages_can_be_muted(monkeypatch, capsys):
    items = [1, 2]
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    assert progress(items, "Working") is items
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert progress(items, "Working") is not items
    with options(messages=False, bars=False):
        assert progress(items, "Working") is items
        notice("muted")
    notice("shown")
    assert capsys.readouterr().err.split() == ["shown"]


@pytest.mark.parametrize("workers", [1, 2])
def test_work_done_meanwhile_gives_its_result_or_its_error(monkeypatch, workers):
    monkeypatch.setattr(runtime, "n_workers", lambda: workers)
    with runtime.meanwhile(blas_threads) as result, one_thread():
        assert result() == {1}
    with pytest.raises(ZeroDivisionError), runtime.meanwhile(lambda: 1 / 0) as result:
        result()
