"""Tables of genes: markers, trends, and the evidence for each cell type's name."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._input.genes import match_genes, name_kinds
from .._results import keys as _keys
from ..pl._expression import gene_labels, known_genes
from .columns import Columns
from .groups import MAX_ROWS, Row, group_rows
from .results import ANNOTATE, MARKERS, TRENDS, Result, Results

_MAX_GENE_ROWS = 4_000  # in all the tables together, at about 400 bytes each
# Where Scanpy's 10x reader, CELLxGENE and common pipelines keep the symbols of Ensembl IDs.
_SYMBOL_COLUMNS = ("gene_symbols", "gene_symbol", "feature_name", "gene_name", "symbol")


@dataclass(frozen=True)
class GeneTable:
    result: Result
    title: str
    groups: dict[str, Row]  # by name
    rows: pd.DataFrame  # with each gene's `group` and its `rank` there


def read_symbols(adata: AnnData, column: str | None) -> dict[str, str]:
    """What to write for each gene. Nobody reads Ensembl IDs, so they give way to symbols."""
    genes = known_genes(adata)
    if column is None and sum(gene.startswith("ENS") for gene in genes) > len(genes) / 2:
        column = next((name for name in _SYMBOL_COLUMNS if name in adata.var.columns), None)
    return dict(zip(genes, gene_labels(adata, genes, column), strict=True)) if column else {}


def gene_tables(columns: Columns, found: Results) -> list[GeneTable]:
    """Those of every `dha_markers` and `dha_trends`, cut evenly where they are very long."""
    results, tables = found.of(MARKERS) + found.of(TRENDS), []
    for result in results:
        if result.tool == MARKERS:
            rows, within = result.record["table"], ["group"]
            groupby = str(result.params["groupby"])
            title, named = columns[groupby].title, group_rows(groupby, columns, found)
        else:
            rows = result.record["genes"].rename(columns={"lineage": "group"})
            named = [Row(-1, -1, str(name), "", 0) for name in rows["group"].unique()]
            title, within = "Genes that change", ["group", "kind"]
        rows = rows.assign(rank=rows.groupby(within, observed=True).cumcount() + 1)
        kept = rows["rank"].rank(method="first") <= _MAX_GENE_ROWS // len(results)
        tables.append(GeneTable(result, title, {row.name: row for row in named}, rows[kept]))
    return tables


def by_importance(tables: list[GeneTable], others: list[str]) -> list[str]:
    """Every group's best gene, then every group's second, and so on; `others` follow the tenth."""
    ranked = [table.rows[["gene", "rank"]] for table in tables]
    genes = pd.concat([*ranked, pd.DataFrame({"gene": others, "rank": 10})])
    return list(genes.sort_values("rank", kind="stable")["gene"].astype(str).drop_duplicates())


def name_evidence(adata: AnnData, columns: Columns, found: Results) -> list[dict[str, Any]]:
    """For each `dha_annotate`: its groups with their verdicts, and the markers that it missed."""
    evidence, own = [], _own_names(adata, found)

    def genes(listing: str) -> list[str]:
        return [own.get(gene.upper(), gene) for gene in _listed(listing)]

    for result in found.of(ANNOTATE):
        if (groupby := str(result.params["groupby"])) not in columns:
            continue
        groups = {row.name: row for row in group_rows(groupby, columns, found)}
        rows = [
            {**verdict, "group": groups[verdict["cluster"]], "genes": genes(verdict["genes"])}
            for verdict in result.record["clusters"].to_dict("records")
            if verdict["cluster"] in groups
        ]
        missing = result.record["missing"]["gene"].astype(str).unique().tolist()
        title = columns[groupby].title
        evidence.append({"title": title, "rows": rows[:MAX_ROWS], "missing": missing})
    return evidence


def unknown_types(result: Result, columns: Columns, found: Results) -> list[dict[str, Any]]:
    """The groups that a reference lacks, with the genes that part each from its closest label."""
    if (key := _keys.unknown(result.key)) not in columns:
        return []
    table = result.record["unknown"]
    return [
        {
            "group": row,
            "closest": table.at[row.name, "closest"],
            **{side: _listed(table.at[row.name, side]) for side in ("higher", "lower")},
        }
        for row in group_rows(key, columns, found)[:MAX_ROWS]
        if row.name in table.index
    ]


def _listed(genes: str) -> list[str]:
    return [gene for gene in str(genes).split(", ") if gene]


def _own_names(adata: AnnData, found: Results) -> dict[str, str]:
    """The data's name for each listed marker, which may be a symbol or in another case."""
    listed = {str(g).upper() for r in found.of(ANNOTATE) for g in r.record["evidence"]["gene"]}
    if not listed:
        return {}
    wanted = np.array(sorted(listed), dtype=object)
    kinds = name_kinds(adata.var if adata.raw is None else adata.raw.var)
    match = match_genes([wanted], kinds)
    return dict(zip(wanted[match.query], kinds[0][match.known], strict=True))
