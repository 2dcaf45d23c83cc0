"""Both papers' tables, rebuilt from whichever sets are in the data folder.

python -m benchmarks.papers

The scDHA preprint prints only means; its figures for single sets are in a supplement.
"""

import time
import warnings
from functools import partial

import anndata as ad
import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score, silhouette_score

import scdha_scanpy as sd
from data_fetch import TABLE_1
from scdha_scanpy._core.cluster.labels import spectral_labels

from . import transfer, waveforms
from .common import DATA, agreement, load, report, seconds
from .transfer_pairs import pancreas_pairs

PUBLISHED = {
    "mean ARI": 0.83,
    "mean accuracy of label transfer": 0.96,
    "worst accuracy of label transfer": 0.88,
    "pseudotime R2 on yan": 0.93,
}
PANCREAS = ("baron_human", "segerstolpe", "muraro", "xin", "wang")


def find(name: str) -> tuple[str | None, str]:
    """The file that stands for a set of Table 1, and how much of the set it is."""
    for ending, state in {
        "": "whole",
        "_sub": "gene subset",
        "_quarter": "cell subset",
        "_part_sub": "cell and gene subset",
    }.items():
        if (DATA / f"{name}{ending}.h5ad").exists():
            return name + ending, state
    return None, "missing"


def true_k_means(adata: ad.AnnData) -> float:
    """The paper's reference: k-means with the true k on 100 components (100 starts, not 1,000)."""
    values = adata.X.log1p() / np.log(2) if adata.X.max() > 100 else adata.X
    points = PCA(min(100, min(adata.shape) - 1), random_state=0).fit_transform(values)
    found = KMeans(adata.obs["label"].nunique(), n_init=100, random_state=0).fit_predict(points)
    return adjusted_rand_score(adata.obs["label"], found)


def table_1(ours: dict[str, float]) -> None:
    rows = {}
    for name, entry in TABLE_1.items():
        file, state = find(name)
        rows[name] = {
            "state": state,
            "published cells": str(entry.cells),
            "classes": str(entry.classes),
        }
        if file is None:
            continue
        adata = load(file)
        spent = seconds(sd.tl.dha_embed, adata) + seconds(sd.tl.dha_cluster, adata)
        sd.tl.dha_layout(adata)
        truth = adata.obs["label"]
        rows[name] |= {
            "cells": str(adata.n_obs),
            **agreement(truth, adata.obs["dha_cluster"]),
            "seconds": spent,
        }
        rows[name]["map silhouette"] = float(
            silhouette_score(adata.obsm["X_dha_2d"], truth, sample_size=5_000, random_state=0)
        )
        rows[name]["k-means ARI"] = true_k_means(adata)
        if name == "yan":
            sd.tl.dha_pseudotime(adata, adata.obs["stage"].idxmin())
            ours["pseudotime R2 on yan"] = adata.obs["dha_pseudotime"].corr(adata.obs["stage"]) ** 2
    table = pd.DataFrame.from_dict(rows, orient="index")
    report("The sets of Table 1", table)
    ours["mean ARI"] = table["ari"][table["state"] == "whole"].mean()


def landmark_vote() -> None:
    """Figure 5: the spectral consensus on all cells, and on 2,000 with a vote."""
    # A few thousand cells: on all of a larger set, the eigenvectors take many minutes.
    names = [
        n for n in ("zheng_sorted", "zeisel", "lake", "klein") if (DATA / f"{n}.h5ad").exists()
    ]
    if not names:
        return
    name = names[0]
    adata = sd.tl.dha_embed(load(name), copy=True)
    members, rows = adata.uns["dha"]["params"]["n_members"], {}
    order, k = np.random.default_rng(0).permutation(adata.n_obs), adata.obs["label"].nunique()
    for size in (2_000, adata.n_obs):
        start = time.perf_counter()
        found, _ = spectral_labels(adata.obsm["X_dha"], members, k, order, 0, "cpu", size)
        rows[f"{size:,} cells clustered"] = {
            "seconds": time.perf_counter() - start,
            "ari": adjusted_rand_score(adata.obs["label"], found),
        }
    report(f"With and without the landmark vote, on {name} with the true k", pd.DataFrame(rows).T)


def main() -> None:
    warnings.simplefilter("ignore")
    ours: dict[str, float] = {}
    table_1(ours)
    files = [file for name in PANCREAS if (file := find(name)[0])]
    score = partial(transfer.score, transfer.ours)
    if accuracy := [score(pair)["accuracy"] for pair in pancreas_pairs(files)]:
        ours["mean accuracy of label transfer"] = float(np.mean(accuracy))
        ours["worst accuracy of label transfer"] = min(accuracy)
    title = f"Headline figures (ARI: the whole sets present; transfer: {', '.join(files)})"
    report(title, pd.DataFrame({"published": PUBLISHED, "ours": ours}))
    landmark_vote()
    if (DATA / "waveforms_sofroniew.h5ad").exists():
        waveforms.main()
    else:
        print("\nwaveforms_sofroniew is missing, so the report's tables are left out.")


if __name__ == "__main__":
    main()
