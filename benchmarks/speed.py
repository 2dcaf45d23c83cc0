"""Whole jobs against the clock: fresh processes, a busy machine, large inputs and workers.

python -m benchmarks.speed [fresh] [busy] [peers] [million] [workers] [neighbors] [interrupt]
                           [--folder DIR] [--gzip]

Simulated files are written to the folder once; a million cells take 12 GB.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import threading
import time
import warnings
from pathlib import Path
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd

import scdha_scanpy as sd

from .common import DATA, RESULTS, agreement, load, peak_memory, report, seconds, sets_for
from .pipelines import PIPELINES, Stopwatch

FOLDER = RESULTS / "simulated"


def simulated(n: int, folder: Path, compression: str | None = None) -> Path:
    from .simulate import write

    folder.mkdir(parents=True, exist_ok=True)
    return write(folder / f"{n}{compression or ''}.h5ad", n, compression)


def in_new_process(job: str, *arguments: Any) -> dict[str, float]:
    code = (
        f"import json; from benchmarks.speed import {job}; print(json.dumps({job}(*{arguments!r})))"
    )
    done = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", code], stdout=subprocess.PIPE, check=True
    )
    return json.loads(done.stdout.splitlines()[-1])


def cold_job(method: str, path: str) -> dict[str, float]:
    PIPELINES[method](ad.read_h5ad(path), 0, laps := Stopwatch())
    return laps


def warm_job(method: str, path: str, write_layer: bool = True) -> dict[str, float]:
    adata = ad.read_h5ad(path)
    PIPELINES[method](adata[:9_000].copy(), 0, Stopwatch())
    with peak_memory() as memory:
        start = time.perf_counter()
        if method == "scdha":  # as users call it, with no separate dha_filter
            sd.tl.dha_embed(adata, write_layer=write_layer)
            sd.tl.dha_cluster(adata)
            found = adata.obs["dha_cluster"]
        else:
            found = PIPELINES[method](adata, 0, Stopwatch())[0]
        spent = time.perf_counter() - start
    return {
        "seconds": spent,
        "peak_mb": memory["peak"],
        "added_mb": memory["added"],
        "ari": agreement(adata.obs["label"], found)["ari"],
    }


def backed_job(path: str) -> dict[str, float]:
    with peak_memory() as memory:
        laps = Stopwatch()
        adata = ad.read_h5ad(path, backed="r")
        sd.tl.dha_embed(adata)
        sd.tl.dha_cluster(adata)
        laps("seconds")
    return {
        **laps,
        "peak_mb": memory["peak"],
        "ari": agreement(adata.obs["label"], adata.obs["dha_cluster"])["ari"],
    }


def fresh(options: argparse.Namespace) -> None:
    times = {
        name: {
            m: seconds(in_new_process, "cold_job", m, str(DATA / f"{name}.h5ad"))
            for m in ("scdha", "scanpy")
        }
        for name in sets_for("cluster")
    }
    table = pd.DataFrame(times).T
    report(
        "A fresh process, from file to clusters: seconds",
        table.assign(ratio=table["scanpy"] / table["scdha"]),
    )


def busy(options: argparse.Namespace) -> None:
    def job(method: str = "scdha") -> float:
        return seconds(PIPELINES[method], load("pbmc3k"), 0, Stopwatch())

    job()
    idle = min(job(), job())
    job("scanpy")
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as hog:
        try:
            loaded = max(job(), job())
        finally:
            hog.kill()
    report(
        "pbmc3k",
        pd.Series(
            {"idle": idle, "one core busy, after Scanpy": loaded, "ratio": loaded / idle},
            name="seconds",
        ),
    )


def peers(options: argparse.Namespace) -> None:
    for n in (20_000, 100_000):
        path = str(simulated(n, options.folder))
        jobs = {m: (m, path) for m in ("scdha", "scanpy", "scranpy")}
        jobs["scdha, no layer"] = ("scdha", path, False)
        runs = [
            pd.Series(in_new_process("warm_job", *job), name=name)
            for _ in range(5 if n < 100_000 else 1)  # short jobs are the noisier
            for name, job in jobs.items()
        ]
        table = pd.DataFrame(runs).groupby(level=0, sort=False).median()
        report(
            f"{n:,} cells, warm", table.assign(ratio=table["seconds"] / table["seconds"]["scdha"])
        )


def million(options: argparse.Namespace) -> None:
    path = simulated(1_000_000, options.folder, "gzip" if options.gzip else None)
    with path.open("rb") as file:
        os.fsync(file)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)  # out of the page cache
    runs = {state: in_new_process("backed_job", str(path)) for state in ("uncached", "cached")}
    report(f"{path.name}, backed", pd.DataFrame(runs).T)


def workers(options: argparse.Namespace) -> None:
    from distributed import Client, LocalCluster
    from sklearn.metrics import adjusted_rand_score

    path = simulated(100_000, options.folder)
    opened = {"memory": ad.read_h5ad(path), "backed": ad.read_h5ad(path, backed="r")}
    rows: dict[str, dict[str, float]] = {name: {} for name in opened}
    for adata in opened.values():
        sd.tl.dha_embed(adata)
    for count in (1, 2):
        name = f"{count} worker(s)"
        opened[name] = ad.experimental.read_lazy(path)
        with (
            LocalCluster(n_workers=count, threads_per_worker=1, dashboard_address=None) as cluster,
            Client(cluster),
        ):
            sd.tl.dha_embed(opened[name])
            rows[name] = {"encode seconds": encode_seconds(opened[name])}
    for name, adata in opened.items():
        sd.tl.dha_cluster(adata)
        rows[name]["ARI with memory"] = adjusted_rand_score(
            opened["memory"].obs["dha_cluster"], adata.obs["dha_cluster"]
        )
    report("100,000 cells", pd.DataFrame(rows).T)


def encode_seconds(adata: ad.AnnData) -> float:
    """One pass of the fitted model over every cell: the median of five."""
    from scdha_scanpy._adata.transfer import open_query, saved_space
    from scdha_scanpy._core.embed.model import encode_all

    query = open_query(adata, 0, None, layer=None, use_raw=None)
    work = saved_space(query, adata, "X_dha", 0, "cpu").encode
    return float(np.median([seconds(encode_all, query.matrix, work) for _ in range(5)]))


def neighbors(options: argparse.Namespace) -> None:
    """The graph against scikit-learn's exact search, on 1,000 cells of each set."""
    from sklearn.neighbors import NearestNeighbors

    rows = {}
    for n in (100_000, 1_000_000):
        adata = ad.read_h5ad(simulated(n, options.folder), backed="r")
        sd.tl.dha_embed(adata)
        spent, points = seconds(sd.pp.dha_neighbors, adata), adata.obsm["X_dha"]
        asked = np.random.default_rng(0).choice(n, 1_000, replace=False)
        exact = NearestNeighbors(n_neighbors=15).fit(points).kneighbors(points[asked])[1][:, 1:]
        found = adata.obsp["distances"][asked].indices.reshape(exact.shape)
        recall = (found[:, :, None] == exact[:, None]).any(axis=2).mean()
        rows[f"{n:,}"] = {"seconds": spent, "recall": recall}
    report("pp.dha_neighbors", pd.DataFrame(rows).T)


def interrupt(options: argparse.Namespace) -> None:
    """Ctrl-C at several moments of embedding a million cells."""
    path = simulated(1_000_000, options.folder, "gzip" if options.gzip else None)
    adata, delays = ad.read_h5ad(path, backed="r"), {}
    sd.tl.dha_embed(load("yan"))  # so that no import is interrupted
    for moment in (1, 2, 4, 8, 16, 32):
        timer = threading.Timer(moment, os.kill, (os.getpid(), signal.SIGINT))
        start = time.perf_counter()
        timer.start()
        try:
            sd.tl.dha_embed(adata)
        except KeyboardInterrupt:
            delays[f"after {moment} s"] = time.perf_counter() - start - moment
        timer.cancel()
    report(f"Ctrl-C on {path.name}", pd.Series(delays, name="seconds to stop"))


def main() -> None:
    warnings.simplefilter("ignore")
    parts = {
        part.__name__: part for part in (fresh, busy, peers, million, workers, neighbors, interrupt)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--folder", type=Path, default=FOLDER)
    parser.add_argument("--gzip", action="store_true")
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options)


if __name__ == "__main__":
    main()
