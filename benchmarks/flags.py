"""Flags on planted artefacts, and false flags on clusters that match a labelled type.

python -m benchmarks.flags planted
python -m benchmarks.flags types
"""

import argparse
from functools import cache

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

import scdha_scanpy as sd
from scdha_scanpy._core.expression.flags import ARTEFACTS
from scdha_scanpy._core.expression.programmes import in_programme, is_mitochondrial

from .common import SEEDS, load, report, sets_for

TUNED = ("pbmc3k", "baron_human1", "darmanis")
HELD_OUT = ("zheng_sorted", "baron_mouse", "lymph_node", "baron_human_quarter", "kang_ifnb")
DRAWS = range(100, 108)  # other seeds than the rules were designed on
KINDS = {
    "low depth": "damaged",
    "mitochondria": "damaged",
    "doublets": "doublets",
    **{name: name for name in ("cell_cycle", "stress", "interferon", "sex", "one_sample")},
}
_PARENT_CELLS = 30  # at least, in a type that an artefact is made from
_UNLIKE = 0.85  # types whose mean logs correlate more are one lineage, and their sums are too


@cache
def _counts(name: str) -> ad.AnnData:
    adata = load(name)
    adata.X = sparse.csr_matrix(adata.X)
    return adata


def _thinned(cells: np.ndarray, kept: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.binomial(cells.astype(np.int64), kept)


def _artefact(
    kind: str, adata: ad.AnnData, parents: list[np.ndarray], rng: np.random.Generator
) -> np.ndarray | None:
    """New counts for the cells `parents[0]`, or None if the set lacks the genes for this kind."""
    cells, symbols = adata.X[parents[0]].toarray(), adata.var_names.to_numpy()
    each = len(cells), 1
    if kind == "one_sample":
        return cells
    if kind == "low depth":  # to between a fifth and two fifths of the genes
        detected, kept = (cells > 0).sum() * rng.uniform(0.2, 0.4), 1.0
        while (1 - (1 - kept) ** cells[cells > 0]).sum() > detected:
            kept *= 0.8
        return _thinned(cells, kept * rng.uniform(0.7, 1.3, each), rng)
    if kind == "mitochondria":  # the cytoplasm leaks out, and the mitochondria stay
        inside = is_mitochondrial(symbols)
        if cells[:, inside].sum() < 0.01 * cells.sum():
            return None
        return _thinned(cells, np.where(inside, 1, rng.uniform(0.05, 0.25, each)), rng)
    if kind == "doublets":
        return _thinned(cells + adata.X[parents[1]].toarray(), rng.uniform(0.6, 1, each), rng)
    # Some of the programme's genes rise by a count or two, and half as many others with them.
    genes = np.flatnonzero(in_programme(symbols, kind))
    if kind == "sex":
        genes = genes[(cells[:, genes] > 0).mean(axis=0) < 0.05]
    if len(genes) < (3 if kind == "sex" else 20):
        return None
    genes = rng.choice(genes, max(2, int(0.4 * len(genes))), replace=False)
    genes = np.union1d(genes, rng.choice(adata.n_vars, len(genes) // 2))
    unit = np.median(cells[cells > 0])
    rates = cells[:, genes].mean(axis=0) * 2 + unit * rng.lognormal(0, 0.7, len(genes))
    cells[:, genes] += rng.poisson(rates * rng.gamma(3, 1 / 3, each))
    return cells


def _unlike_pairs(adata: ad.AnnData, types: pd.Index) -> np.ndarray:
    sums = np.array([np.ravel(adata.X[(adata.obs["label"] == t).to_numpy()].sum(0)) for t in types])
    logs = np.log1p(1e4 * sums / sums.sum(axis=1, keepdims=True))
    return np.argwhere(np.corrcoef(logs[:, logs.max(axis=0) > 1]) < _UNLIKE)


def planted(name: str, seed: int) -> dict[str, float]:
    """Whether each kind of artefact, as one more group beside the labels, gets its flag."""
    adata, rng, found = _counts(name), np.random.default_rng(seed), {}
    labels = adata.obs["label"].astype(str).to_numpy()
    types = pd.Series(labels).value_counts().loc[lambda n: n >= _PARENT_CELLS].index
    pairs = _unlike_pairs(adata, types)
    for kind, flag in KINDS.items():
        pair = types[rng.choice(pairs)]
        count = min(60, min((labels == label).sum() for label in pair) // 3)
        parents = [rng.choice(np.flatnonzero(labels == t), count, replace=False) for t in pair]
        if (cells := _artefact(kind, adata, parents, rng)) is None:
            continue
        rest = np.setdiff1d(np.arange(adata.n_obs), parents)
        matrix = sparse.vstack([adata.X[rest], sparse.csr_matrix(cells)], "csr", np.float32)
        study = ad.AnnData(matrix, var=adata.var)
        study.obs["group"] = [*labels[rest], *["planted"] * count]
        study.obs["sample"] = rng.choice(list("abcd"), study.n_obs)
        if kind == "one_sample":
            study.obs.loc[study.obs["group"] == "planted", "sample"] = "a"
        sd.tl.dha_markers(study, "group", sample_key="sample")
        flags = study.uns["dha_markers"]["flags"].astype(str).query("group == 'planted'")
        evidence = " ".join(flags["evidence"][flags["flag"] == flag])
        named = kind != "doublets" or all(f"{label} (" in evidence for label in pair)
        found[kind] = float(bool(evidence))
        if kind == "doublets":
            found["both parents"] = float(named)
    return found


def types(name: str, seed: int) -> dict[str, int]:
    """Of the clusters in which one label has 80% of the cells, how many are called artefacts."""
    adata, found = load(name), {}
    sd.tl.dha_embed(adata, rng=seed, write_layer=False)
    sd.tl.dha_cluster(adata, rng=seed)
    for level, key in (("types", "dha_cluster"), ("subtypes", "dha_cluster_fine")):
        purity = pd.crosstab(adata.obs[key], adata.obs["label"], normalize="index").max(axis=1)
        found[level], found[f"{level} flagged"] = int((purity >= 0.8).sum()), 0
        if len(purity) > 1:
            sd.tl.dha_markers(adata, key)
            flags = adata.uns["dha_markers"]["flags"].astype(str)
            groups = flags["group"][flags["flag"].isin(ARTEFACTS)]
            found[f"{level} flagged"] = int((purity[groups] >= 0.8).sum())
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Measure the flags on clusters.")
    parser.add_argument("part", choices=["planted", "types"])
    parser.add_argument("--seeds", type=int, nargs="+")
    options = parser.parse_args()
    if options.part == "planted":
        rows = {(n, s): planted(n, s) for n in TUNED + HELD_OUT for s in options.seeds or DRAWS}
        table = pd.DataFrame.from_dict(rows, orient="index").groupby(level=0, sort=False).mean()
        report("Share of planted groups with the right flag", table, mean=True)
    else:
        rows = {(n, s): types(n, s) for n in sets_for("cluster") for s in options.seeds or SEEDS}
        table = pd.DataFrame.from_dict(rows, orient="index").groupby(level=0, sort=False).sum()
        table.loc["all"] = table.sum()
        report("Clusters that match a label, over the seeds", table)
