"""Names of cell types against the published labels.

python -m benchmarks.names tree      # the built-in tree, scored through the Cell Ontology
python -m benchmarks.names lists     # lists from one half of the cells name the other half
python -m benchmarks.names random    # lists of random genes
python -m benchmarks.names speed [file.h5ad]
"""

import argparse
import re
import time
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd

import scdha_scanpy as sd

from . import simulate
from .common import SEEDS, load, report, sets_for
from .markers import halves, scope, top_genes

WHOLE = (
    "pbmc3k", "zheng_sorted", "kang_full", "baron_human1", "baron_human_quarter", "baron_mouse",
    "darmanis", "lymph_node", "pancreas_endocrinogenesis",
)  # fmt: skip
FEW_GENES = (
    "zeisel_sub", "chen_snare_cortex", "tasic_interneurons", "marques_oligo", "haber_intestine",
    "paul15", "segerstolpe_part_sub", "xin_part_sub", "wang_part_sub", "muraro_part_sub",
)  # fmt: skip
LEVELS = {"types": "dha_cluster", "subtypes": "dha_cluster_fine", "labels": "label"}
OUTCOMES = ["right", "broader", "no name", "wrong"]
RANDOM_LISTS, RANDOM_LENGTHS = 10, (3, 10, 100)
Measure = Callable[[str, int], dict[str, float]]


def clustered(adata: ad.AnnData, seed: int, **options: str) -> ad.AnnData:
    sd.tl.dha_embed(adata, rng=seed, write_layer=False, **options)
    sd.tl.dha_cluster(adata, rng=seed)
    return adata


@cache
def ancestors(term: str) -> set[str]:
    """The term, and all above it."""
    return set(_ontology().get_term_ancestors(term, include_self=True))


@cache
def _ontology():
    from cellxgene_ontology_guide.ontology_parser import OntologyParser

    return OntologyParser()


def label_terms(name: str, labels: pd.Series, states: bool = False) -> pd.Series:
    """Each cell's term, or "" if its label is no cell type. `states` tells naive from memory."""
    table = pd.read_csv(Path(__file__).with_name("label_terms.csv"), keep_default_na=False)
    rows = [row for row in table.itertuples() if row.set in name]

    def term(label: str) -> str:
        row = next(row for row in rows if label == row.label or re.fullmatch(row.label, label))
        return (states and row.state) or row.term

    return labels.astype(str).map({label: term(label) for label in labels.unique()})


def outcome(found: str, true: str) -> str:
    if not found:
        return "no name"
    return (
        "right" if true in ancestors(found) else "broader" if found in ancestors(true) else "wrong"
    )


def shares(adata: ad.AnnData, terms: pd.Series) -> dict[str, float]:
    found = adata.obs["dha_type_id"].astype(object).fillna("")
    cells = pd.DataFrame({"found": found, "true": terms})[terms != ""].value_counts(normalize=True)
    total = cells.groupby([outcome(*pair) for pair in cells.index]).sum()
    return total.reindex(OUTCOMES, fill_value=0.0).to_dict()


def by_tree(name: str, seed: int) -> dict[str, float]:
    adata = clustered(load(name), seed)
    terms, states = (label_terms(name, adata.obs["label"], fine) for fine in (False, True))
    sd.tl.dha_annotate(adata)
    found = shares(adata, terms) | {"right with state": shares(adata, states)["right"]}
    sd.tl.dha_annotate(adata, groupby="label")
    given = shares(adata, terms)
    return found | {f"labels: {key}": given[key] for key in ("right", "wrong")}


def by_condition(seed: int, **options: str) -> float:
    """The most points by which a name differs between the conditions, beyond its main label."""
    adata = clustered(load("kang_full"), seed, **options)
    sd.tl.dha_annotate(adata)
    names, labels = (
        pd.crosstab(adata.obs[key], adata.obs["batch"], normalize="columns").diff(axis=1).abs()
        for key in ("dha_type", "label")
    )
    main = pd.crosstab(adata.obs["dha_type"], adata.obs["label"]).idxmax(axis=1)
    return 100 * (names.iloc[:, 1].to_numpy() - labels.iloc[:, 1][main].to_numpy()).max()


def by_lists(name: str, seed: int) -> dict[str, float]:
    """Name one half's types, subtypes and true labels with the other half's top genes."""
    train, test = halves(name, seed)
    sd.tl.dha_markers(train, "label")
    clustered(test, seed)
    found = {}
    for level, column in LEVELS.items():
        scores = name_groups(test, top_genes(train, "dha_markers"), column)
        found[f"{level}: accuracy"], found[f"{level}: Unknown"] = scores
    return found


def name_groups(test: ad.AnnData, markers: dict, groupby: str) -> tuple[float, float]:
    """Accuracy over that of the majority labels, and the share unnamed without their own list."""
    if test.obs[groupby].nunique() < 2:
        return 0.0, np.nan
    sd.tl.dha_annotate(test, markers, groupby=groupby)
    labels = test.obs["label"].astype(str)
    counts = pd.crosstab(test.obs[groupby].astype(str).to_numpy(), labels.to_numpy())
    right = (test.obs["dha_type"].astype(str) == labels).sum()
    majority, unnamed = counts.idxmax(axis=1), []
    for kind in sorted(set(majority) & set(markers)):
        others = {name: genes for name, genes in markers.items() if name != kind}
        sd.tl.dha_annotate(test, others, groupby=groupby)
        names = test.uns["dha_type"]["clusters"].set_index("cluster")["type"]
        unnamed += list(~names[majority.index[majority == kind]].isin(others))
    return right / counts.max(axis=1).sum(), float(np.mean(unnamed))


def by_random_lists(name: str, seed: int) -> dict[str, float]:
    """The share of subtypes that get a name. The genes are drawn from those seen in three cells."""
    adata, rng, found = clustered(load(name), seed), np.random.default_rng(seed), {}
    seen = adata.var_names[np.asarray((adata.X > 0).sum(axis=0)).ravel() >= 3]
    for length in RANDOM_LENGTHS:
        lists = {f"list {i}": rng.choice(seen, length, replace=False) for i in range(RANDOM_LISTS)}
        sd.tl.dha_annotate(adata, lists)
        found[f"{length} genes"] = adata.uns["dha_type"]["clusters"]["type"].isin(lists).mean()
    return found


def over(measure: Measure, names: Sequence[str], seeds: Sequence[int]) -> pd.DataFrame:
    means = [pd.DataFrame([measure(name, seed) for seed in seeds]).mean() for name in names]
    return pd.DataFrame(means, list(names))


def speed(path: str | None) -> None:
    """The best of three warm calls, or one call on a backed file, whose genes get real symbols."""
    sets = {name: load(name) for name in ("pbmc3k", "baron_human1", "kang_full")}
    sets["simulated"] = (
        ad.read_h5ad(path, backed="r") if path else simulate.cells(simulate.tissue(), 50_000)
    )
    sets["simulated"].var_names = sets["pbmc3k"].var_names[: sets["simulated"].n_vars]
    rows = {}
    for name, adata in sets.items():
        clustered(adata, 0)
        row = {"cells": f"{adata.n_obs:,}"}
        for tool in (sd.tl.dha_markers, sd.tl.dha_annotate):
            row[tool.__name__] = min(
                _seconds(tool, adata) for _ in range(1 if adata.isbacked else 3)
            )
        rows[name] = row | {"ratio": row["dha_annotate"] / row["dha_markers"]}
    report("Seconds", pd.DataFrame(rows).T)


def _seconds(tool: Callable[[ad.AnnData], None], adata: ad.AnnData) -> float:
    start = time.perf_counter()
    tool(adata)
    return time.perf_counter() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Measure the naming of cell types.")
    parser.add_argument("part", choices=["tree", "lists", "random", "speed"])
    parser.add_argument("file", nargs="?", help="for speed: an .h5ad from benchmarks.simulate")
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    arguments = parser.parse_args()
    seeds = arguments.seeds
    warnings.simplefilter("ignore", UserWarning)
    if arguments.part == "tree":
        report("Whole transcriptome", over(by_tree, WHOLE, seeds), mean=True)
        report("Few genes", over(by_tree, FEW_GENES, seeds), mean=True)
        ways = {"no batch_key": {}, "batch_key": {"batch_key": "batch"}}
        excess = {way: {s: by_condition(s, **own) for s in seeds} for way, own in ways.items()}
        report("kang_full: points beyond the labels, by seed", pd.DataFrame(excess).T)
    elif arguments.part == "lists":
        for title, table in over(by_lists, sets_for("cluster"), seeds).groupby(scope, sort=False):
            report(str(title), table, mean=True)
    elif arguments.part == "random":
        report("Share of subtypes named", over(by_random_lists, WHOLE, seeds), mean=True)
    else:
        speed(arguments.file)
