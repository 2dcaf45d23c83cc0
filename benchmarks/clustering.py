"""From counts to types and subtypes, beside Scanpy, scranpy, CREST and brisc at every resolution.

python -m benchmarks.clustering [real] [parts] [populations] [paper]
"""

import itertools
import sys
import warnings
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import anndata as ad
import numpy as np
import pandas as pd

import scdha_scanpy as sd
from scdha_scanpy._core.embed import settings, vae
from scdha_scanpy._core.expression import gene_filter, gene_stats, selection
from scdha_scanpy._core.neighbors.graph import unit_rows

from . import peers, simulate
from .common import SEEDS, agreement, load, purity, r_package, report, sets_for
from .sweep import sweep, tuned

T_CELLS = ["Naive CD4 T", "Memory CD4 T", "CD8 T"]


def clustered(adata: ad.AnnData, seed: int, **options: Any) -> ad.AnnData:
    sd.tl.dha_embed(adata, rng=seed, write_layer=False, **options)
    sd.tl.dha_cluster(adata, rng=seed)
    return adata


def scores(adata: ad.AnnData, points: str = "X_dha") -> dict[str, float]:
    truth = adata.obs["label"]
    types, fine = (agreement(truth, adata.obs[key]) for key in ("dha_cluster", "dha_cluster_fine"))
    found = {name: types[name] for name in ("ari", "macro_f1", "clusters")}
    found |= {"subtype_f1": fine["macro_f1"], "subtypes": fine["clusters"]}
    return found | {"purity": purity(adata.obsm[points], truth)}


def stays(first: pd.DataFrame, second: pd.DataFrame) -> np.ndarray:
    """Whether each cell is, under the second seed, where most of its cluster is."""
    before, after = (obs["dha_cluster"].cat.codes.to_numpy() for obs in (first, second))
    return pd.crosstab(before, after).to_numpy().argmax(axis=1)[before] == after


def real() -> None:
    rows, cells = {}, []
    for name in (names := sets_for("cluster")):
        runs = []
        for seed in SEEDS:
            rows[name, seed] = scores(adata := clustered(load(name), seed))
            runs.append(adata.obs)
        for first, second in itertools.permutations(runs, 2):
            found = {"confidence": first["dha_cluster_confidence"], "stays": stays(first, second)}
            cells.append(pd.DataFrame(found))
        if name == "pbmc3k":
            report(
                "pbmc3k's T cells",
                pd.concat(map(_t_cells, runs)).groupby(level=0, observed=True).mean(),
            )
    ours = pd.DataFrame(rows).T.groupby(level=0).mean().loc[names]
    ari, means = ours[["ari"]].rename(columns={"ari": "scdha"}), {"scdha": ours.mean()}
    for peer in ("scanpy", "scranpy", "crest", "brisc"):
        table = sweep(peer)
        by_set = {s: tuned(table.pivot_table(s, "set", "resolution")) for s in ("ari", "macro_f1")}
        ari = ari.join(by_set["ari"].add_prefix(f"{peer}, "))
        report(f"{peer}'s macro-F1", by_set["macro_f1"].mean())
        means[peer] = table[["purity"]].mean()
    report("scdha on each set", ours, mean=True)
    report("ARI (R: recorded, not from this run)", ari.assign(R=r_package()["ari"]), mean=True)
    report("ARI on the paper's sets", ari.loc[sets_for("paper")].mean())
    report("Means", pd.DataFrame(means))
    table = pd.concat(cells)
    bins = table.groupby(pd.cut(table["confidence"], [0, 0.5, 0.7, 0.85, 0.95, 1]), observed=True)
    report("Confidence", bins.mean().assign(share=bins.size() / len(table)))


def _t_cells(obs: pd.DataFrame) -> pd.DataFrame:
    table = pd.crosstab(obs["label"], obs["dha_cluster_fine"])
    f1 = 2 * table / np.add.outer(table.sum(axis=1).to_numpy(), table.sum().to_numpy())
    sure = obs.groupby("label", observed=True)["dha_cluster_confidence"].mean()
    return pd.DataFrame({"best subtype F1": f1.max(axis=1), "confidence": sure}).loc[T_CELLS]


def _variable_genes(pool: Any, stats: gene_stats.GeneStats, *_: Any) -> gene_filter.GeneScores:
    """In place of the filter: the most variable genes, with equal weights."""
    excess = gene_stats.excess_variance(stats.mean, stats.variance)
    score = (excess + 1e-6 * stats.variance) / np.sqrt(stats.mean + gene_stats.MEAN_FLOOR)
    return gene_filter.GeneScores(score, np.ones_like(score), np.zeros((1, 1)))


def _directions(encoder: vae.Encoder, inputs: np.ndarray, device: str) -> np.ndarray:
    """In place of the ensemble: its input with rows of unit length, padded to its width."""
    members, _, size = encoder.mean_bias.shape
    return np.pad(unit_rows(inputs), ((0, 0), (0, members * size - inputs.shape[1])))


def parts() -> None:
    def changed(**values: float) -> AbstractContextManager:
        return patch.object(settings, "DEFAULT", replace(settings.DEFAULT, **values))

    variants = {
        "both trained": nullcontext(),
        "filter untrained": changed(filter_rate=0.0),
        "filter removed": patch.object(selection, "score_genes", _variable_genes),
        "ensemble untrained": changed(rate=0.0),
        "ensemble removed": patch.object(vae.Encoder, "__call__", _directions),
    }
    means = {}
    for variant, change in variants.items():
        with change:
            runs = itertools.product(sets_for("cluster"), SEEDS)
            means[variant] = pd.DataFrame(scores(clustered(load(n), s)) for n, s in runs).mean()
    report("Each part untrained or removed", pd.DataFrame(means).T)


def populations() -> None:
    lone = {name: load(name) for name in sets_for("homogeneous")}
    # This copy's second half has the counts of its top genes moved to other genes.
    lone |= {"zheng_293t, first half": lone["zheng_293t"][:577].copy()}
    lone |= {"zheng_293t, second half": lone["zheng_293t"][577:].copy()}
    lone["simulated"] = simulate.cells(simulate.fit(np.ones(1), np.zeros(1), 5), 3_000, 5, True)
    shares = {
        name: [clustered(a, s).obs["dha_cluster"].value_counts(True).max() for s in SEEDS]
        for name, a in lone.items()
    }
    report("One population: the largest type's share, by seed", pd.DataFrame(shares).T)
    rows = {
        (f"{fold}-fold", seed): scores(clustered(simulate.equal_types(50, 200, fold, seed), seed))
        for fold in (2, 3, 4)
        for seed in SEEDS
    }
    report("Fifty types of 200 cells, 4% of genes changed", pd.DataFrame(rows).T)
    pcas = {fold: peers.scanpy_pca(simulate.equal_types(50, 200, fold, 0), 0) for fold in (2, 3)}
    found = {fold: purity(a.obsm["X_pca"], a.obs["label"]) for fold, a in pcas.items()}
    report("The purity of Scanpy's PCA on those, at seed 0", pd.Series(found))


def paper() -> None:
    ari = {
        name: [scores(clustered(load(name), seed, preset="paper"))["ari"] for seed in SEEDS]
        for name in sets_for("paper")
    }
    table = pd.DataFrame({"paper": pd.DataFrame(ari).mean()}).assign(R=r_package()["ari"])
    report('preset="paper" (R: recorded)', table, mean=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in sys.argv[1:] or ["real", "parts", "populations", "paper"]:
        globals()[part]()
