"""From counts to clusters on every real clustering set, beside Scanpy, scranpy and the R package.

    python -m benchmarks.clustering [--methods scdha paper scanpy scranpy] [--seeds 3]

Each method gets a fresh process, warmed on one set, so that its memory is its own.
Set OMP_NUM_THREADS=1 to compare one thread against the R package's one.
"""

import argparse
import itertools
import multiprocessing
import warnings
from concurrent.futures import ProcessPoolExecutor

import anndata as ad
import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score, roc_auc_score

import scdha_scanpy as sd
from scdha_scanpy._core.neighbors.graph import leiden, shared_neighbors
from scdha_scanpy._core.neighbors.search import nearest

from .common import (
    RESULTS,
    agreement,
    knn_accuracy,
    load,
    matched,
    peak_memory,
    r_package,
    report,
    sets_for,
)
from .pipelines import PIPELINES, Stopwatch


def best_ari(points: np.ndarray, labels: pd.Series) -> float:
    """Leiden at the resolution that best fits the labels: a ceiling, not a result."""
    graph = shared_neighbors(nearest(np.asarray(points, dtype=np.float32), 15)[0])
    return max(adjusted_rand_score(labels, leiden(graph, r, 0)) for r in np.geomspace(0.02, 2, 12))


def extras(adata: ad.AnnData, seed: int) -> dict[str, float]:
    """Confidence, and the other methods of `dha_cluster` on the same embedding."""
    truth, found = adata.obs["label"].astype(str), adata.obs["dha_cluster"]
    scores = {
        "auroc": roc_auc_score(matched(truth, found) == truth, adata.obs["dha_cluster_confidence"])
    }
    for method in ("leiden", "spectral") if seed == 0 else ():
        sd.tl.dha_cluster(adata, method=method, key_added=method)
        scores[f"ari_{method}"] = adjusted_rand_score(truth, adata.obs[method])
    return scores


def run(method: str, names: list[str], seeds: int) -> pd.DataFrame:
    warnings.simplefilter("ignore")
    PIPELINES["scdha" if method == "paper" else method](load(names[-1]), 0, Stopwatch())
    rows = []
    for name in names:
        found = []
        for seed in range(seeds):
            adata = load(name)
            with peak_memory() as memory:
                clusters, points = PIPELINES[method](adata, seed, laps := Stopwatch())
            truth = adata.obs["label"]
            row = {"method": method, "set": name, "seed": seed, **agreement(truth, clusters)}
            row |= {**laps, "seconds": sum(laps.values()), "peak_mb": memory["peak"]}
            row |= {"knn": knn_accuracy(points, truth), "best_ari": best_ari(points, truth)}
            rows.append(row | (extras(adata, seed) if method == "scdha" else {}))
            found.append(clusters)
        pairs = [adjusted_rand_score(*pair) for pair in itertools.combinations(found, 2)]
        rows[-1]["between_seeds"] = np.mean(pairs) if pairs else np.nan
    return pd.DataFrame(rows)


def summarize(results: pd.DataFrame) -> None:
    means = results.drop(columns="seed").groupby(["method", "set"], sort=False).mean()
    r = r_package()

    def by_set(column: str) -> pd.DataFrame:
        return (
            means[column].unstack("method").loc[results["set"].unique(), results["method"].unique()]
        )

    ari = by_set("ari").assign(R=r["ari"])
    report("Means over the sets", means.groupby("method", sort=False).mean().T)
    report("ARI (R: recorded, not from this run)", ari, mean=True)
    subsets = {"the paper's sets": sets_for("paper"), "the R package's sets": r.index}
    report(
        "Mean ARI on subsets", pd.DataFrame({k: ari.loc[v].mean() for k, v in subsets.items()}).T
    )
    report("Clusters found", by_set("clusters").assign(R=r["clusters_found"]))
    seconds = by_set("seconds").assign(R=r["cpu_seconds"])
    if "scdha" in seconds:
        seconds["R / scdha"] = seconds["R"] / seconds["scdha"]
        report("scdha on each set", means.loc["scdha"])
    report("Warm seconds (R: recorded CPU seconds)", seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", choices=PIPELINES, default=list(PIPELINES))
    parser.add_argument("--seeds", type=int, default=3)
    arguments, tables = parser.parse_args(), []
    RESULTS.mkdir(exist_ok=True)
    for method in arguments.methods:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            tables.append(pool.submit(run, method, sets_for("cluster"), arguments.seeds).result())
        tables[-1].to_csv(RESULTS / f"clustering_{method}.csv", index=False)
    summarize(pd.concat(tables))


if __name__ == "__main__":
    main()
