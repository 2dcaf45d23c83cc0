"""What the benchmarks share: data sets, scores, clocks and tables."""

import ctypes
import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
import psutil
from scipy.optimize import linear_sum_assignment

DATA = Path(os.environ.get("SCDHA_DATA", "data"))
RESULTS = Path(__file__).parent / "results"
SEEDS = (0, 1, 2)


def load(name: str) -> ad.AnnData:
    adata = ad.read_h5ad(DATA / f"{name}.h5ad")
    adata.uns["published_unit"] = _sets()["unit"].get(name, "")
    return adata


def is_logged(adata: ad.AnnData) -> bool:
    """For the peers, which must be told what scDHA reads from the values."""
    return adata.uns.get("published_unit", "").startswith("log")


def _sets() -> pd.DataFrame:
    return pd.read_csv(DATA / "sets.tsv", sep="\t", index_col="name")


def sets_for(use: str) -> list[str]:
    """The sets that `sets.tsv` in the data folder lists for a use, such as "cluster"."""
    return [name for name, uses in _sets()["use"].items() if use in uses.split(",")]


def r_package() -> pd.DataFrame:
    """The R package's recorded figures, kept beside the data folder."""
    return pd.read_csv(DATA.parent / "peers" / "r_scdha.tsv", sep="\t", index_col="name")


def matched(truth: Any, found: Any) -> np.ndarray:
    """Each cell's type after matching clusters to types one to one, or "" with no match."""
    table = pd.crosstab(np.asarray(found), np.asarray(truth).astype(str))
    rows, columns = linear_sum_assignment(table.to_numpy(), maximize=True)
    names = dict(zip(table.index[rows], table.columns[columns], strict=True))
    return np.array([names.get(cluster, "") for cluster in np.asarray(found)])


def agreement(truth: Any, found: Any) -> dict[str, float]:
    from sklearn import metrics

    truth = np.asarray(truth).astype(str)
    pairs = metrics.pair_confusion_matrix(truth, found)
    return {
        "ari": metrics.adjusted_rand_score(truth, found),
        "nmi": metrics.normalized_mutual_info_score(truth, found),
        "jaccard": pairs[1, 1] / (pairs.sum() - pairs[0, 0]),
        "macro_f1": metrics.f1_score(
            truth, matched(truth, found), labels=np.unique(truth), average="macro"
        ),
        "clusters": len(set(found)),
    }


def table_ari(table: np.ndarray) -> float:
    """The adjusted Rand index of a table of clusters by labels."""
    both, rows, columns, total = (
        (counts * (counts - 1)).sum() for counts in (table, table.sum(1), table.sum(0), table.sum())
    )
    chance = rows * columns / total
    return float((both - chance) / ((rows + columns) / 2 - chance))


def table_f1(table: np.ndarray) -> float:
    """The macro-F1 that `agreement` gives, from a table of clusters by labels."""
    rows, columns = linear_sum_assignment(table, maximize=True)
    sizes = table.sum(axis=1)[rows] + table.sum(axis=0)[columns]
    return float((2 * table[rows, columns] / sizes).sum() / table.shape[1])


def knn_accuracy(points: np.ndarray, labels: Any, k: int = 10) -> float:
    """The share of cells whose `k` nearest other cells vote for their own label."""
    from sklearn.neighbors import NearestNeighbors

    codes = pd.factorize(np.asarray(labels))[0]
    index = NearestNeighbors(n_neighbors=k).fit(points).kneighbors(return_distance=False)
    return float((np.eye(codes.max() + 1)[codes[index]].sum(axis=1).argmax(axis=1) == codes).mean())


def purity(points: np.ndarray, labels: Any, k: int = 7, most: int = 5_000) -> float:
    """The share of a cell's `k` nearest neighbours with its label, by type and then over types."""
    from sklearn.neighbors import NearestNeighbors

    rows = np.random.default_rng(0).permutation(len(points))[:most]
    codes = pd.factorize(np.asarray(labels)[rows])[0]
    index = NearestNeighbors(n_neighbors=k, algorithm="brute").fit(points[rows]).kneighbors()[1]
    return float(
        pd.Series((codes[index] == codes[:, None]).mean(axis=1)).groupby(codes).mean().mean()
    )


def seconds(call: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    start = time.perf_counter()
    call(*arguments, **options)
    return time.perf_counter() - start


@contextmanager
def peak_memory() -> Iterator[dict[str, float]]:
    """Sample this process's resident memory: "peak" and "added" are filled in, in MiB."""
    gc.collect()
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)  # else memory freed by an earlier call hides this one's
    process, done = psutil.Process(), threading.Event()
    start = process.memory_info().rss / 2**20
    found = {"peak": start, "added": 0.0}

    def watch() -> None:
        while not done.wait(0.02):
            found["peak"] = max(found["peak"], process.memory_info().rss / 2**20)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield found
    finally:
        done.set()
        watcher.join()
        found["added"] = found["peak"] - start


@contextmanager
def longest_silence() -> Iterator[dict[str, float]]:
    """Send signals throughout: "seconds" is the longest wait for Python to handle one."""
    found, last = {"seconds": 0.0}, time.perf_counter()

    def handle(*_: object) -> None:
        nonlocal last
        found["seconds"] = max(found["seconds"], time.perf_counter() - last)
        last = time.perf_counter()

    signal.signal(signal.SIGALRM, handle)
    signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
    try:
        yield found
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        handle()


def report(title: str, table: pd.DataFrame | pd.Series, mean: bool = False) -> None:
    """Print a Markdown table, with a last row of means if asked."""
    table = pd.DataFrame(table)
    if mean:
        table = pd.concat([table, table.mean().to_frame("mean").T])

    def text(value: Any) -> str:
        if isinstance(value, tuple):
            return " ".join(map(text, value))
        if not isinstance(value, float):
            return str(value)
        return (
            ""
            if np.isnan(value)
            else f"{value:.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 3}f}"
        )

    lines = [["", *table.columns], ["---"] * (table.shape[1] + 1), *table.itertuples()]
    print(
        f"\n### {title}\n",
        *("| " + " | ".join(map(text, line)) + " |" for line in lines),
        sep="\n",
        flush=True,
    )
