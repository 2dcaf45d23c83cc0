"""The 2-D map against PCA, t-SNE and UMAP: separation, local accuracy and time.

python -m benchmarks.layout quality --peers peers.csv
python -m benchmarks.layout speed
"""

import argparse
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from sklearn.metrics import silhouette_score

import scdha_scanpy as sd

from . import simulate
from .common import SEEDS, knn_accuracy, load, report, sets_for
from .peers import scanpy_pca

_SETS = 12  # the first of sets.tsv
Measure = Callable[[str, int], list[dict]]


def collect(
    measure: Measure, names: Sequence[str], seeds: Sequence[int], store: Path | None = None
) -> pd.DataFrame:
    """The rows that `measure` gives for each set and seed. Those in `store` are not run again."""
    rows = pd.read_csv(store).to_dict("records") if store and store.exists() else []
    for seed in seeds:
        for name in names:
            if not any((row["set"], row["seed"]) == (name, seed) for row in rows):
                rows += [{"set": name, "seed": seed, **row} for row in measure(name, seed)]
                if store:
                    pd.DataFrame(rows).to_csv(store, index=False)
    return pd.DataFrame([row for row in rows if row["set"] in names and row["seed"] in seeds])


def standard(adata: ad.AnnData, seed: int) -> ad.AnnData:
    """Scanpy's standard PCA and neighbours, in place."""
    import scanpy as sc

    sc.pp.neighbors(scanpy_pca(adata, seed), random_state=seed)
    return adata


def scores(method: str, points: np.ndarray, labels: pd.Series) -> dict:
    return {
        "method": method,
        "silhouette": float(silhouette_score(points, labels.astype(str))),
        "kNN accuracy": knn_accuracy(points, labels),
    }


def peers(name: str, seed: int) -> list[dict]:
    import scanpy as sc

    adata = standard(load(name), seed)
    sc.tl.tsne(adata, random_state=seed)
    sc.tl.umap(adata, random_state=seed)
    maps = {"PCA": "X_pca", "t-SNE": "X_tsne", "UMAP": "X_umap"}
    return [scores(m, adata.obsm[key][:, :2], adata.obs["label"]) for m, key in maps.items()]


def ours(name: str, seed: int) -> list[dict]:
    adata = load(name)
    sd.tl.dha_embed(adata, rng=seed)
    sd.tl.dha_layout(adata, rng=seed)
    return [scores("scDHA", adata.obsm["X_dha_2d"], adata.obs["label"])]


def quality(store: Path | None) -> None:
    names = sets_for("cluster")[:_SETS]
    table = pd.concat([collect(peers, names, SEEDS, store), collect(ours, names, SEEDS)])
    for score in ("silhouette", "kNN accuracy"):
        report(score, table.pivot_table(score, "set", "method", sort=False), mean=True)


def speed(sizes: Sequence[int]) -> None:
    """Both start from `X_dha`. UMAP's neighbour graph is made beforehand and is not timed."""
    import scanpy as sc

    rows = []
    for size in (500, *sizes):  # the first is the warm-up
        adata = simulate.cells(simulate.tissue(), size)
        sd.tl.dha_embed(adata, write_layer=False)
        sd.pp.dha_neighbors(adata)
        for seed in SEEDS[: 1 if size == 500 else None]:
            start = time.process_time()
            sc.tl.umap(adata, random_state=seed)
            umap = time.process_time() - start
            sd.tl.dha_layout(adata, rng=seed)
            own = time.process_time() - start - umap
            rows.append({"cells": size, "scDHA": own, "UMAP": umap, "ratio": umap / own})
    report("CPU seconds, warm", pd.DataFrame(rows[1:]).groupby("cells").median())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Measure the 2-D map.")
    parser.add_argument("part", choices=["quality", "speed"])
    parser.add_argument("--peers", type=Path, help="a CSV file that keeps the peers' scores")
    parser.add_argument("--cells", type=int, nargs="+")
    arguments = parser.parse_args()
    if arguments.part == "quality":
        quality(arguments.peers)
    else:
        speed(arguments.cells or (2_000, 50_000))
