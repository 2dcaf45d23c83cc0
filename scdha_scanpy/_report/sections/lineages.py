"""Pseudotime: its root, its ends, its branches and the genes that change."""

import numpy as np
import pandas as pd

from ..._results import keys as _keys
from ..._results.lineages import caveat, read_ends
from ..._results.tool import Result
from ..._results.tools.words import text
from ..analysis import Analysis
from ..blocks import Block, Column, Section, Table, Text, numbers, texts
from ..notes import notes
from ..results import PSEUDOTIME, TRENDS
from .groups import group_table
from .markers import TOP, best_rows


def section(analysis: Analysis) -> Section:
    blocks: list[Block] = []
    for result in analysis.found.of(PSEUDOTIME):
        blocks.append(Text(_course(result), "paragraph", result.key))
        blocks += notes(result)
        if (key := _keys.branch(result.key)) in analysis.columns:
            blocks.append(group_table(analysis, "branches", key, {result.key: "Mean pseudotime"}))
        blocks += _forks(analysis, result)
    for result in (trends := analysis.found.of(TRENDS)):
        blocks += [
            Text("Genes that change", "heading"),
            *notes(result),
            _trends(result, len(trends)),
        ]
    return Section("pseudotime", "Pseudotime", blocks)


def _course(result: Result) -> str:
    """From where to where."""
    ends = read_ends(result.record)
    reached, apart = ends[ends["connected"]], ", ".join(ends["name"][~ends["connected"]])
    names = [end.name + caveat(end.across_gap, True) for end in reached.itertuples()]
    goal = "the farthest state"
    if names and names != ["trunk"]:
        goal = f"the end state{'s' * (len(names) > 1)} {', '.join(names)}"
    return (
        f"Cells are in the order of their change from the root, {text(result.params['root'])}, "
        f"towards {goal}. Pseudotime runs from 0 to 1: it is an order, not a clock."
    ) + f" No cells lead to {apart}, whose pseudotime of 1 is only a placeholder." * bool(apart)


def _forks(analysis: Analysis, result: Result) -> list[Block]:
    key, tree = _keys.branch(result.key), pd.DataFrame(result.record["tree"])
    if (rows := tree[tree["parent"] >= 0]).empty:
        return []
    remarks = {"uncertain": "uncertain", "across_gap": "no cells show the way to it"}
    flags = [[remarks[name] for name in remarks if row.get(name)] for _, row in rows.iterrows()]
    columns = [
        analysis.groups("Branch", key, rows["branch"]),
        analysis.groups("Parts from", key, tree["branch"].to_numpy()[rows["parent"]]),
        numbers("At pseudotime", rows["start"], decimals=2),
        *([numbers("Support", rows["support"], "share")] if "support" in rows else []),
        *([Column("Remarks", "flags", flags)] if any(flags) else []),
    ]
    hint = (
        "Support is the share of repeats of the search, on part of the cells, that find the fork."
    )
    heading = Text("Where the branches part", "heading")
    return [heading, *[Text(hint)] * ("support" in rows), Table("forks", columns)]


def _trends(result: Result, n_tables: int) -> Table:
    rows = best_rows(result.record["genes"], ["lineage", "kind"], n_tables)
    changes = np.where(rows["kind"] == "along", "along the lineage", "higher than in the others")
    columns = [
        texts("Lineage", rows["lineage"], menu=True),
        texts("Change", changes.tolist(), menu=True),
        texts("Gene", rows["gene"], "gene"),
        numbers("Rank", rows["rank"]),
        numbers("Score", rows["score"], decimals=2),
        numbers("Log2 fold change", rows["log2_fold_change"], decimals=1),
        numbers("Peaks at pseudotime", rows["peak"], decimals=2),
    ]
    options = {"top": TOP, "absent": "Not among the genes that change most"}
    return Table("genes along lineages", columns, options)
