"""The names of cell types: reading them under the groups' present names, and suggesting them."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.expression.gene_stats import GroupStats
from .._core.expression.programmes import symbols_among
from .._core.names.naming import Nesting, artefact_names, flags_of, name_groups
from .._core.names.rule import MIN_SCORE
from .._input.fields import read_uns
from .._input.genes import name_kinds
from .._input.groups import Groups, read_grouping
from .._input.marker_genes import locate_markers
from .._input.marker_lists import UNKNOWN, UnknownGenes, read_marker_lists
from . import keys as _keys
from .hashes import digest
from .markers import names_now, names_of, renamed
from .provenance import current, provenance_of

_ANNOTATE = "tl.dha_annotate"


def read_names(adata: AnnData, key: str = _keys.TYPE) -> dict[str, Any]:
    """The record of `tl.dha_annotate`. Renamed clusters and types get their new names."""
    record = read_uns(adata, key) if provenance_of(adata, key).get("tool") == _ANNOTATE else None
    if record is None or (names := names_now(adata, record)) is None:
        # This accepts a subset, and explains the rest.
        return _completed(adata, current(adata, key, _ANNOTATE))
    old = record["clusters"]["cluster"]
    for table in {"clusters", "parts", "scores", "evidence"}.intersection(record):
        record[table] = renamed(record[table], ("cluster",), old, names)
    record = _completed(adata, record)
    clusters, params = record["clusters"], record["params"]
    groups = read_grouping(adata, str(params["groupby"]))
    if key in adata.obs.columns:
        clusters["type"] = _commonest(adata, groups, key)[names].fillna(UNKNOWN).to_numpy()
    if (types_key := str(params["types_key"])) in adata.obs.columns and "types" in record:
        now = _commonest(adata, groups, types_key)[names].to_numpy()
        types = renamed(record["types"], ("cluster",), clusters["within"], now)
        record["types"], clusters["within"] = (
            types.drop_duplicates("cluster").dropna(subset="cluster"),
            now,
        )
        if key in adata.obs.columns:
            called = _commonest(adata, read_grouping(adata, types_key), key).fillna(UNKNOWN)
            record["types"] = record["types"].assign(type=lambda t: t["cluster"].map(called))
    return record


def _commonest(adata: AnnData, groups: Groups, column: str) -> pd.Series:
    return pd.Series(names_of(groups, read_grouping(adata, column)), groups.names, object)


def _completed(adata: AnnData, record: dict[str, Any]) -> dict[str, Any]:
    """With the columns and parameters that version 0.3.0 did not store."""
    if "id" in (clusters := record["clusters"]):
        return record
    sizes = pd.Series(dtype=int)
    if (groupby := str(record["params"]["groupby"])) in adata.obs.columns:
        groups = read_grouping(adata, groupby)
        sizes = pd.Series(groups.sizes, groups.names)
    clusters = clusters.assign(
        **dict.fromkeys(("against", "lacking", "id", "flags", "reason"), ""),
        n_cells=sizes.reindex(clusters["cluster"], fill_value=0).to_numpy(),
        suggested=clusters["type"],
        common=clusters["type"],
    )
    params = {"types_key": "", "built_in": False, "tissue": [], "notes": [], **record["params"]}
    evidence = record["evidence"].assign(sign="+")
    return {
        **record,
        "clusters": clusters,
        "parts": clusters.copy(),
        "evidence": evidence,
        "params": params,
    }


def suggest_names(stats: GroupStats, var: Any, groups: np.ndarray) -> np.ndarray:
    """What the built-in tree calls each of `groups`, from the `stats` of the logs of `var`'s genes.

    Pass all the sample's groups: they show what is ambient. A name may be "Doublets" or "Damaged".
    It is "Unknown" where nothing fits, or the genes are not human or mouse symbols.
    """
    kinds, each = name_kinds(var), np.arange(len(groups))
    symbols = symbols_among(kinds)
    artefacts = artefact_names(flags_of(stats, symbols, groups, True), groups)
    try:
        tree = locate_markers(read_marker_lists(None), kinds, symbols, stats.sums.sum(axis=0), "")
    except UnknownGenes:
        return np.where(artefacts == "", UNKNOWN, artefacts)
    genes = np.argsort(symbols, kind="stable")
    return name_groups(stats, genes, tree, Nesting(each, each), artefacts, MIN_SCORE).names[each]


def clustering_mark(adata: AnnData, column: str) -> str:
    """A short hash of which cells each group of `obs[column]` has, for a file of corrections.

    Only cells that passed `pp.dha_quality` count, so it holds with or without the others. It
    starts with a letter, so that a spreadsheet does not take it for a number.
    """
    groups = read_grouping(adata, column)
    if _keys.QUALITY in adata.obs.columns:
        calls = read_grouping(adata, _keys.QUALITY)
        passed = np.append(calls.names == "ok", False)[calls.codes]
        groups = Groups(np.where(passed, groups.codes, -1), groups.names)
    order = np.argsort(groups.names)
    return "c" + digest(groups.names[order], groups.tags(adata)[order])[:10]
