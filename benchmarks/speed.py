"""Whole jobs against the clock: fresh processes, a busy machine, large inputs and workers.

python -m benchmarks.speed [fastest] [peers] [busy] [million] [workers] [neighbors] [interrupt]
                           [--rounds N] [--folder DIR] [--gzip]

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

import anndata as ad
import h5py
import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import scdha_scanpy as sd

from .common import DATA, RESULTS, load, report, seconds
from .pipelines import PIPELINES

FOLDER = RESULTS / "simulated"
REAL = ("baron_mouse", "pbmc3k", "howick_pberghei", "chen_snare_cortex", "kang_full")


def simulated(n: int, folder: Path, compression: str | None = None) -> Path:
    from .simulate import write

    folder.mkdir(parents=True, exist_ok=True)
    return write(folder / f"{n}{compression or ''}.h5ad", n, compression)


def in_new_process(method: str, path: Path, repeats: int) -> dict[str, float]:
    """Seconds from starting Python to clusters, then those of the job alone, and the peak MiB."""
    call = f"run({method!r}, {str(path)!r}, {repeats})"
    code = f"import json; from benchmarks.pipelines import run; print(json.dumps({call}))"
    start = time.time()
    done = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", code], capture_output=True, check=True
    )
    found = json.loads(done.stdout.splitlines()[-1])
    with h5py.File(path) as file:
        truth = ad.io.read_elem(file["obs/label"])
    row = {"fresh": found["done"] - start, "peak": found["peak"]}
    row["ari"] = adjusted_rand_score(truth, found["clusters"])
    return row | {job: float(np.median(found[job])) for job in ("warm", "whole") if found[job]}


def _compare(
    paths: dict[str, Path], methods: list[str], rounds: int, repeats: int = 3
) -> pd.DataFrame:
    """Medians over rounds in which the methods take turns."""
    rows = [
        {"set": name, "method": method, **in_new_process(method, path, repeats)}
        for name, path in paths.items()
        for _ in range(rounds)
        for method in methods
    ]
    return pd.DataFrame(rows).groupby(["set", "method"], sort=False).median()


def fastest(options: argparse.Namespace) -> None:
    """To clusters beside the faster of two peers, and with markers and a map beside brisc."""
    methods = ["scdha", "brisc", "crest"]
    real = {name: DATA / f"{name}.h5ad" for name in REAL}
    large = {f"{n:,} simulated": simulated(n, options.folder) for n in (50_000, 100_000)}
    table = pd.concat([_compare(real, methods, options.rounds), _compare(large, methods, 1, 1)])
    table = table.unstack("method").loc[[*real, *large]]
    for column in ("warm", "whole", "fresh", "peak", "ari"):
        found = table[column][methods].dropna(axis=1)
        best = found.drop(columns="scdha").min(axis=1)
        report(column, found if column == "ari" else found.assign(ratio=best / found["scdha"]))


def peers(options: argparse.Namespace) -> None:
    paths = {"pbmc3k": DATA / "pbmc3k.h5ad", "20,000": simulated(20_000, options.folder)}
    report("Scanpy and scranpy", _compare(paths, ["scdha", "scanpy", "scranpy"], 1))


def busy(options: argparse.Namespace) -> None:
    def job(method: str = "scdha") -> float:
        return seconds(PIPELINES[method][1], load("pbmc3k"))

    job()
    idle = min(job(), job())
    job("scanpy")
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as hog:
        try:
            loaded = max(job(), job())
        finally:
            hog.kill()
    found = {"idle": idle, "one core busy, after Scanpy": loaded, "ratio": loaded / idle}
    report("pbmc3k", pd.Series(found, name="seconds"))


def million(options: argparse.Namespace) -> None:
    path = simulated(1_000_000, options.folder, "gzip" if options.gzip else None)
    with path.open("rb") as file:
        os.fsync(file)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)  # out of the page cache
    runs = {state: in_new_process("scdha, backed", path, 0) for state in ("uncached", "cached")}
    report(f"{path.name}, backed", pd.DataFrame(runs).T)


def workers(options: argparse.Namespace) -> None:
    from distributed import Client, LocalCluster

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
    from scdha_scanpy._core.embed.model import encode_all
    from scdha_scanpy.tl._transfer.reference import open_query, saved_embedding
    from scdha_scanpy.tl._transfer.spaces import saved_space

    query = open_query(adata, 0, None, layer=None, use_raw=None)
    work = saved_space(query, saved_embedding(adata, "X_dha"), 0, "cpu").encode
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
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    for moment in (1, 2, 4, 8, 12):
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
        part.__name__: part
        for part in (fastest, peers, busy, million, workers, neighbors, interrupt)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--folder", type=Path, default=FOLDER)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--gzip", action="store_true")
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options)


if __name__ == "__main__":
    main()
