"""The marker genes of each group."""

import pandas as pd

from ..analysis import Analysis
from ..blocks import Block, Section, Table, Text, numbers, texts
from ..results import MARKERS

_MAX_ROWS = 25_000  # in the tables of one section, at about 60 bytes each
TOP = 5  # rows of each group that are shown until the reader searches or chooses
_HINT = (
    "The genes that best tell each group from the groups most like it. The score is an effect "
    "size; the percentages are the cells in which the gene was detected. There are no p-values, "
    "because those are far too small when the groups were found from the same genes."
)


def section(analysis: Analysis) -> Section:
    results = analysis.found.of(MARKERS)
    blocks: list[Block] = [Text(_HINT)] if results else []
    for result in results:
        key = str(result.params["groupby"])
        rows, title = (
            best_rows(result.record["table"], ["group"], len(results)),
            analysis.title(key),
        )
        columns = [
            analysis.groups(title, key, rows["group"], menu=True),
            texts("Gene", rows["gene"], "gene"),
            numbers("Rank", rows["rank"]),
            numbers("Score", rows["score"], decimals=2),
            numbers("Log2 fold change", rows["log2_fold_change"], decimals=1),
            numbers("In the group", rows["share"], "share"),
            numbers("In other cells", rows["share_rest"], "share"),
            analysis.groups("Closest group", key, rows["closest"], soft=True),
            numbers("In that group", rows["share_closest"], "share", bar=False),
        ]
        options = {"top": TOP, "absent": "Not among any group's top markers"}
        if result is not results[0]:
            options["folded"] = f"Markers by {title if title == key else title.lower()}"
        blocks.append(Table(f"markers by {title}", columns, options))
    return Section("markers", "Marker genes", blocks)


def best_rows(table: pd.DataFrame, within: list[str], n_tables: int) -> pd.DataFrame:
    """With each row's `rank` in its group, and cut evenly where the table is very long."""
    table = table.assign(rank=table.groupby(within, observed=True).cumcount() + 1)
    return table[table["rank"].rank(method="first") <= _MAX_ROWS // n_tables]
