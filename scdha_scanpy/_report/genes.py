"""Tables of genes: markers, trends, and the evidence for each cell type's name."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
from anndata import AnnData

from .._adata.groups import follow, read_grouping
from .columns import Columns
from .groups import MAX_ROWS, Row, group_rows
from .results import ANNOTATE, MARKERS, TRENDS, Result, Results

_MAX_GENE_ROWS = 4_000  # in all the tables together, at about 400 bytes each


@dataclass(frozen=True)
class GeneTable:
    result: Result
    groups: dict[str, Row]  # by name
    rows: pd.DataFrame  # with each gene's `group` and its `rank` there


def gene_tables(columns: Columns, found: Results) -> list[GeneTable]:
    """Those of every `dha_markers` and `dha_trends`, cut evenly where they are very long."""
    results, tables = found.of(MARKERS) + found.of(TRENDS), []
    for result in results:
        if result.tool == MARKERS:
            rows, within = result.record["table"], ["group"]
            named = group_rows(str(result.params["groupby"]), columns, found)
        else:
            rows = result.record["genes"].rename(columns={"lineage": "group"})
            named = [Row(-1, -1, str(name), "", 0) for name in rows["group"].unique()]
            within = ["group", "kind"]
        rows = rows.assign(rank=rows.groupby(within, observed=True).cumcount() + 1)
        kept = rows["rank"].rank(method="first") <= _MAX_GENE_ROWS // len(results)
        tables.append(GeneTable(result, {row.name: row for row in named}, rows[kept]))
    return tables


def by_importance(tables: list[GeneTable], others: list[str]) -> list[str]:
    """Every group's best gene, then every group's second, and so on; `others` follow the tenth."""
    ranked = [table.rows[["gene", "rank"]] for table in tables]
    genes = pd.concat([*ranked, pd.DataFrame({"gene": others, "rank": 10})])
    return list(genes.sort_values("rank", kind="stable")["gene"].astype(str).drop_duplicates())


def name_evidence(adata: AnnData, columns: Columns, found: Results) -> list[dict[str, Any]]:
    """For each `dha_annotate`: its groups with their verdicts, and the markers that it missed."""
    evidence = []
    for result in found.of(ANNOTATE):
        if (groupby := str(result.params["groupby"])) not in columns:
            continue
        verdicts, now = result.record["clusters"], read_grouping(adata, groupby)
        groups = {row.name: row for row in group_rows(groupby, columns, found)}
        places = follow(list(verdicts["cluster"]), now)
        rows = [
            {**verdict, "group": groups[now.names[place]], "genes": _genes(verdict["genes"])}
            for verdict, place in zip(verdicts.to_dict("records"), places, strict=True)
            if place >= 0
        ]
        missing = result.record["missing"]["gene"].astype(str).unique().tolist()
        title = columns[groupby].title
        evidence.append({"title": title, "rows": rows[:MAX_ROWS], "missing": missing})
    return evidence


def _genes(listing: str) -> list[str]:
    return [gene for gene in str(listing).split(", ") if gene]
