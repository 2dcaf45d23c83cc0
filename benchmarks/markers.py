"""Marker genes against Scanpy's Wilcoxon test.

python -m benchmarks.markers ranking
python -m benchmarks.markers speed
"""

import argparse
import time
import warnings
from collections.abc import Callable, Sequence

import anndata as ad
import numpy as np
import pandas as pd
import scanpy as sc
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

import scdha_scanpy as sd

from . import simulate
from .common import DATA, SEEDS, load, report, sets_for

TOP = 10


def scope(name: str) -> str:
    row = pd.read_csv(DATA / "sets.tsv", sep="\t", index_col="name").loc[name]
    selected = "selected" in row["unit"] or name.endswith("_sub")
    return "selected genes" if selected else "whole transcriptome"


def halves(name: str, seed: int) -> tuple[ad.AnnData, ad.AnnData]:
    """Each label's cells dealt at random into two sets. The first has no label of one cell."""
    adata = load(name)
    adata.var_names = [f"g{column}" for column in range(adata.n_vars)]
    adata = adata[np.random.default_rng(seed).permutation(adata.n_obs)]
    labels = adata.obs["label"].groupby(adata.obs["label"], observed=True)
    first = (labels.cumcount() % 2 == 0).to_numpy()
    return adata[first & (labels.transform("size") > 2).to_numpy()].copy(), adata[~first].copy()


def top_genes(adata: ad.AnnData, key: str) -> dict[str, list[str]]:
    return pd.DataFrame(adata.uns[key]["names"][:TOP]).to_dict("list")


def classify(name: str, seed: int) -> dict[str, float]:
    """Accuracy on one half, of logistic regression on each method's top genes of the other."""
    train, test = halves(name, seed)
    sd.tl.dha_markers(train, "label")
    if train.uns["dha_markers"]["params"]["unit"] != "log":
        depth = float(np.median(np.asarray(train.X.sum(axis=1))))
        for half in (train, test):
            sc.pp.normalize_total(half, target_sum=depth)
            sc.pp.log1p(half)
    sc.tl.rank_genes_groups(train, "label", method="wilcoxon", n_genes=TOP)
    found = {}
    for method, key in (("scDHA", "dha_markers"), ("Wilcoxon", "rank_genes_groups")):
        genes = sorted({gene for genes in top_genes(train, key).values() for gene in genes})
        model = LogisticRegression().fit(train[:, genes].to_df(), train.obs["label"])
        found[method] = model.score(test[:, genes].to_df(), test.obs["label"])
    return found


def over_sets(measure: Callable[[str, int], dict[str, float]], seeds: Sequence[int]) -> None:
    names = sets_for("cluster")
    means = [pd.DataFrame([measure(name, seed) for seed in seeds]).mean() for name in names]
    for title, table in pd.DataFrame(means, names).groupby(scope, sort=False):
        report(str(title), table, mean=True)


def speed(size: int) -> None:
    """Ours starts from counts; Scanpy's normalisation is not timed. Both are warmed up."""
    for cells in (3_000, size):
        adata = simulate.cells(simulate.tissue(), cells)
        start = time.process_time()
        sd.tl.dha_markers(adata, "label")
        ours = time.process_time() - start
        sc.pp.normalize_total(adata)
        sc.pp.log1p(adata)
        start = time.process_time()
        sc.tl.rank_genes_groups(adata, "label", method="wilcoxon")
        theirs = time.process_time() - start
    row = {"scDHA": ours, "Wilcoxon": theirs, "ratio": theirs / ours}
    report("CPU seconds", pd.DataFrame([row], [f"{size:,} cells, {adata.n_vars:,} genes"]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Measure marker genes.")
    parser.add_argument("part", choices=["ranking", "speed"])
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    parser.add_argument("--cells", type=int, default=100_000)
    arguments = parser.parse_args()
    for category in (ConvergenceWarning, pd.errors.PerformanceWarning):
        warnings.simplefilter("ignore", category)
    if arguments.part == "speed":
        speed(arguments.cells)
    else:
        over_sets(classify, arguments.seeds)
