"""Everything that the page's template shows, gathered from an AnnData."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._results import keys as _keys
from . import methods
from .cell_map import drawn_rows, find_map, map_data
from .columns import BATCH, Columns, Labels, Numbers, batch_keys, read_columns
from .expression import DEPTH, DETECTED, read_expression
from .genes import by_importance, gene_tables, name_evidence, read_symbols, unknown_types
from .groups import Table, group_table
from .results import ANNOTATE, CLASSIFY, CLUSTER, MARKERS, PSEUDOTIME, Result, Results, read_results
from .tree import draw_tree


def gather(adata: AnnData, color: Sequence[str], gene_symbols: str | None) -> dict[str, Any]:
    found = read_results(adata)
    columns = read_columns(adata, found, [name for name in color if name in adata.obs.columns])
    clustering = found.first(CLUSTER)
    tree = clustering and draw_tree(adata, clustering, columns, found)
    tables, evidence = gene_tables(columns, found), name_evidence(adata, columns, found)

    named = [gene for part in evidence for row in part["rows"] for gene in row["genes"]]
    named += (
        [g for split in tree.splits[::-1] for s in split.sides for g in s.genes] if tree else []
    )
    labelled = [result for result in found.of(CLASSIFY) if result.key in columns]
    unknown = [row for result in labelled for row in unknown_types(result, columns, found)]
    named += [gene for row in unknown for gene in row["higher"] + row["lower"]]
    symbols = read_symbols(adata, gene_symbols)
    by_symbol = {symbol: gene for gene, symbol in reversed(symbols.items())}
    asked = [by_symbol.get(name, name) for name in color if name not in adata.obs.columns]
    layout = find_map(adata, found)
    rows = drawn_rows(adata.n_obs, columns) if layout else np.arange(0)
    expression = read_expression(adata, found, asked, by_importance(tables, named), rows)
    columns |= expression.columns
    data = layout and map_data(layout[0], rows, columns, expression, symbols)
    n_drawn = len(data["genes"]) if data else 0

    facts = methods.input_facts(adata, found)
    if keys := batch_keys(adata, found):
        facts["Batches"] = ", ".join(keys)
    if expression.problem:
        facts["Not in this report"] = f"Depth and gene expression. {expression.problem}"
    main = _main_grouping(columns, found)
    return {
        "n_cells": adata.n_obs,
        "tiles": _tiles(adata, main, columns, found),
        "notes": methods.notes(found),
        "map": layout and {"data": data, "kind": layout[1], "n_cells": len(rows)},
        "on_map": {gene: i for i, gene in enumerate(expression.genes[:n_drawn])},
        "symbols": symbols,
        "clusters": main and _confident(main, columns, found),
        "evidence": evidence,
        "tree": tree,
        "gene_tables": tables,
        "labels": [_labels(r, columns, found) for r in labelled],
        "pseudotimes": [_pseudotime(r, columns, found) for r in found.of(PSEUDOTIME)],
        "facts": facts,
        "paragraph": methods.paragraph(adata, found),
        "parameters": methods.parameters(found),
    }


def _main_grouping(columns: Columns, found: Results) -> str | None:
    """Our clusters, or else the groups that were named or given markers."""
    keys = [result.key for result in found.of(CLUSTER)]
    keys += [str(result.params["groupby"]) for result in found.of(ANNOTATE) + found.of(MARKERS)]
    return next((key for key in keys if key in columns), None)


def _confident(key: str, columns: Columns, found: Results) -> Table:
    return group_table(key, {_keys.confidence(key): "Mean confidence"}, columns, found)


def _tiles(adata: AnnData, main: str | None, columns: Columns, found: Results) -> dict[str, float]:
    tiles: dict[str, float] = {"cells": adata.n_obs, "genes": adata.n_vars}
    if adata.raw is not None:
        tiles["genes"] = max(adata.n_vars, adata.raw.shape[1])
    counted = {main: "clusters", _keys.fine(main or ""): "subtypes", BATCH: "batches"}
    for key, words in counted.items():
        if isinstance(column := columns.get(key or ""), Labels) and len(column.names) > 1:
            tiles[words] = len(column.names)
    for key, words in {DEPTH: "counts per cell", DETECTED: "genes per cell"}.items():
        if isinstance(column := columns.get(key), Numbers):
            tiles[f"{words} (median)"] = pd.Series(column.values).median()
    return tiles


def _labels(result: Result, columns: Columns, found: Results) -> dict[str, Any]:
    novel = columns.get(_keys.novel(result.key))
    flagged = dict(zip(novel.names, novel.sizes, strict=True)) if isinstance(novel, Labels) else {}
    return {
        "table": _confident(result.key, columns, found),
        "novel": flagged.get("True", 0),
        "unknown": unknown_types(result, columns, found),
    }


def _pseudotime(result: Result, columns: Columns, found: Results) -> dict[str, Any]:
    key, tree = _keys.branch(result.key), pd.DataFrame(result.record["tree"])
    tree["origin"] = [tree["branch"][parent] if parent >= 0 else "" for parent in tree["parent"]]
    table = key in columns and group_table(key, {result.key: "Mean pseudotime"}, columns, found)
    return {"layer": list(columns).index(result.key), "table": table, "tree": tree}
