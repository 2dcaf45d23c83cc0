"""`batch_key` beside Harmony on Scanpy's PCA, under the same clustering.

python -m benchmarks.batches
"""

import warnings

import anndata as ad
import harmonypy
import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors

import scdha_scanpy as sd

from .common import SEEDS, load, report
from .pipelines import scanpy_pca

# For each set, the types to remove in turn from all batches but the one that has most of them.
LONE_TYPES = {
    "kang_ifnb": ["B", "NK"],
    "cellbench": ["A549", "H838"],
    "pancreas": ["delta", "ductal"],
}


def open_set(name: str) -> ad.AnnData:
    if name != "pancreas":
        return load(name)
    return ad.concat([load("baron_human_quarter"), load("segerstolpe_part_sub")], index_unique="-")


def mixing(points: np.ndarray, obs: pd.DataFrame) -> float:
    """The mean inverse Simpson index of batch among 30 neighbours of the same type."""
    batches, found = pd.get_dummies(obs["batch"]).to_numpy(), []
    for rows in obs.groupby("label", observed=True).indices.values():
        if len(rows) > 30:
            index = NearestNeighbors(n_neighbors=30).fit(points[rows]).kneighbors()[1]
            found.append(1 / np.square(batches[rows][index].mean(axis=1)).sum(axis=1))
    return float(np.concatenate(found).mean())


def integrate(adata: ad.AnnData, method: str, seed: int) -> tuple[np.ndarray, pd.Series]:
    adata = adata.copy()
    if method == "harmony":
        points = scanpy_pca(adata, seed, lambda stage: None).obsm["X_pca"]
        found = harmonypy.run_harmony(points, adata.obs, "batch", random_state=seed, verbose=False)
        adata.obsm["X_dha"] = np.array(found.Z_corr)
    else:
        sd.tl.dha_embed(adata, batch_key="batch", rng=seed)
    sd.tl.dha_cluster(adata, rng=seed)
    return adata.obsm["X_dha"], adata.obs["dha_cluster"]


def own_cluster(adata: ad.AnnData, kind: str, method: str, seed: int) -> float:
    """The F1 of the cluster that holds most of a type which only one batch has."""
    cells = adata.obs["label"].str.split().str[0] == kind
    kept = ~cells | (adata.obs["batch"] == adata.obs["batch"][cells].mode()[0])
    clusters, cells = integrate(adata[kept], method, seed)[1], cells[kept]
    home = clusters == clusters[cells].mode()[0]
    return 2 * (home & cells).sum() / (home.sum() + cells.sum())


def main() -> None:
    warnings.simplefilter("ignore")
    rows = []
    for name, kinds in LONE_TYPES.items():
        adata = open_set(name)
        for method in ("scdha", "harmony"):
            for seed in SEEDS:
                points, clusters = integrate(adata, method, seed)
                lone = [own_cluster(adata, kind, method, seed) for kind in kinds]
                ari = adjusted_rand_score(adata.obs["label"], clusters)
                rows.append((name, method, ari, mixing(points, adata.obs), *lone))
    table = pd.DataFrame(
        rows, columns=["set", "method", "ari", "mixing", "lone F1 (1)", "lone F1 (2)"]
    )
    report(
        f"Batches; lone types: {LONE_TYPES}", table.groupby(["set", "method"], sort=False).mean()
    )


if __name__ == "__main__":
    main()
