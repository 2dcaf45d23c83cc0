"""Tables with a row for each group of cells: its name, size, batches, markers and averages."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..._results import keys as _keys
from ..analysis import Analysis
from ..blocks import Block, Column, Section, Table, Text, numbers
from ..columns import BATCH, Labels, Numbers
from ..expression import DETECTED
from ..results import MARKERS

_TOP_GENES = 5
_ROOMY = 5  # columns; beside more, the markers would be squeezed, and go under the row
_BAR_PARTS = 12  # a group's smaller batches share the grey end of its bar


def section(analysis: Analysis) -> Section:
    blocks: list[Block] = []
    if (key := analysis.main) is not None:
        hint = "Groups of cells with similar expression."
        if _keys.confidence(key) in analysis.columns:
            hint += (
                " Confidence runs from 0 to 1, and is low where cells could as well have gone to "
                "another cluster."
            )
        if _batches(analysis):
            hint += (
                " A cluster drawn from one batch alone may be a technical effect, or a real "
                "difference between samples."
            )
        measured = {_keys.confidence(key): "Mean confidence"}
        blocks = [Text(hint), group_table(analysis, "clusters", key, measured)]
    return Section("clusters", "Clusters", blocks)


def group_table(analysis: Analysis, name: str, key: str, measured: Mapping[str, str]) -> Table:
    """`measured` has the keys and headings of numbers to average. Subtypes are nested."""
    columns = analysis.columns
    keys = [key, *(fine for fine in [_keys.fine(key)] if fine in columns)]
    levels = [columns.labels(one) for one in keys]
    count = len(levels[0].names)
    parent = np.concatenate([np.full(count, -1), *(f.commonest(levels[0]) for f in levels[1:])])
    # Each cluster, then its subtypes if it has several.
    order = np.argsort(np.where(parent < 0, np.arange(len(parent)), parent), kind="stable")
    order = order[(parent[order] < 0) | (np.bincount(parent + 1)[parent[order] + 1] > 1)]

    def rows(by_level: Any) -> list[Any]:
        joined = [value for values in by_level for value in values]
        return [joined[row] for row in order]

    groups = rows(columns.numbers(one, columns.labels(one).names) for one in keys)
    sizes = np.array(rows(level.sizes for level in levels))
    table = [Column(levels[0].title, "name", groups)]
    if analysis.naming and key in analysis.naming.levels:
        table.append(Column("Cell type", "type", groups))
    if any(group in analysis.flags for group in groups):
        table.append(Column("Flags", "flags", [list(analysis.flags.get(g, ())) for g in groups]))
    table += [numbers("Cells", sizes), numbers("Share", sizes / analysis.adata.n_obs, "share")]
    if batches := _batches(analysis):
        makeup = rows(_makeup(level, batches) for level in levels)
        table.append(Column("Batches", "makeup", makeup, {"layer": BATCH}))
    for measure, heading in {**measured, DETECTED: "Median genes"}.items():
        if isinstance(column := columns.get(measure), Numbers):
            # Most cells have a confidence of 1, so its median would hide the doubtful ones.
            average, decimals = ("mean", 2) if column.scale == "share" else ("median", 0)
            values = pd.Series(column.values)
            averages = rows(values.groupby(level.codes).agg(average) for level in levels)
            table.append(numbers(heading, averages, decimals=decimals))
    if any(genes := rows(_top_markers(analysis, one) for one in keys)):
        table.append(Column("Top markers", "genes", genes, {"below": len(table) > _ROOMY}))
    place = {row: position for position, row in enumerate(order.tolist())}
    return Table(name, table, {"parents": [place.get(above, -1) for above in rows([parent])]})


def type_names(analysis: Analysis) -> dict[int, str]:
    """By its number, the commonest cell type of each group that has names."""
    naming, columns = analysis.naming, analysis.columns
    if naming is None or naming.type is None:
        return {}
    types = columns.labels(naming.type)
    return {
        number: types.names[code]
        for key in naming.levels
        for number, code in enumerate(
            columns.labels(key).commonest(types), columns.first_number(key)
        )
    }


def _batches(analysis: Analysis) -> Labels | None:
    batches = analysis.columns.groupings.get(BATCH)
    return batches if batches and len(batches.names) > 1 else None


def _makeup(labels: Labels, batches: Labels) -> list[dict[str, Any]]:
    """For each group: how many batches it is in, and its own largest ones with their shares."""
    table = pd.DataFrame({"own": labels.codes, "batch": batches.codes}).value_counts()
    own, batch = (table.index.get_level_values(level).to_numpy() for level in (0, 1))
    shares = (table.to_numpy() / labels.sizes[own]).round(4)
    found: list[dict[str, Any]] = [{"count": 0, "largest": []} for _ in labels.names]
    for group, *part in zip(own.tolist(), batch.tolist(), shares.tolist(), strict=True):
        found[group]["count"] += 1
        if found[group]["count"] <= _BAR_PARTS:
            found[group]["largest"].append(part)
    return found


def _top_markers(analysis: Analysis, key: str) -> list[list[str]]:
    genes: dict[str, list[str]] = {name: [] for name in analysis.columns.labels(key).names}
    if markers := analysis.found.first(MARKERS, key):
        top = markers.record["table"].groupby("group", observed=True).head(_TOP_GENES)
        for group, gene in zip(top["group"], top["gene"], strict=True):
            genes.get(str(group), []).append(str(gene))
    return list(genes.values())
