"""Tables with a row for each group of cells: its name, size, batches, markers and averages."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from .._results import keys as _keys
from .columns import BATCH, Columns, Labels, Numbers
from .expression import DETECTED
from .results import ANNOTATE, MARKERS, Results

MAX_ROWS = 400  # of one table; the smallest groups beyond that are left out
_TOP_GENES = 5
_MAX_BATCHES = 12  # in a bar; the smaller ones share one grey part
_OTHER_COLOR = "#c5ccd5"


@dataclass
class Row:
    layer: int  # the place of its column in the map's menu
    code: int
    name: str
    color: str
    cells: int
    type: "Row | None" = None
    genes: list[str] = field(default_factory=list)
    averages: list[float] = field(default_factory=list)
    batches: list[tuple[int, float]] = field(default_factory=list)  # place in the legend, share
    parts: list["Row"] = field(default_factory=list)

    @property
    def label(self) -> str:
        return f"{self.type.name} ({self.name})" if self.type else self.name


@dataclass(frozen=True)
class Table:
    title: str
    rows: list[Row]
    n_groups: int
    measures: list[Numbers]
    batches: Labels | None


def group_rows(key: str, columns: Columns, found: Results) -> list[Row]:
    """A row for each group of `columns[key]`, with the cell type and markers found for it."""
    labels, rows = _labels(columns, key), _plain_rows(key, columns)
    if (named := found.first(ANNOTATE, key)) and named.key in columns:
        types = _plain_rows(named.key, columns)
        for code, other in _commonest(labels, _labels(columns, named.key)).items():
            rows[code].type = types[other]
    if markers := found.first(MARKERS, key):
        genes = markers.record["table"].groupby("group", observed=True)["gene"].agg(list)
        for row in rows:
            row.genes = genes.get(row.name, [])[:_TOP_GENES]
    return rows


def group_table(key: str, measured: Mapping[str, str], columns: Columns, found: Results) -> Table:
    """`measured` has the keys and headings of numbers to average. Subtypes are nested."""
    measured = {**measured, DETECTED: "Median genes"}
    measures = [
        Numbers(heading, column.values, scale=column.scale)
        for name, heading in measured.items()
        if isinstance(column := columns.get(name), Numbers)
    ]
    batches = _largest_batches(_labels(columns, BATCH)) if BATCH in columns else None

    def filled(key: str) -> list[Row]:
        labels, rows = _labels(columns, key), group_rows(key, columns, found)
        for measure in measures:
            # Most cells have a confidence of 1, so its median would hide the doubtful ones.
            average = "mean" if measure.scale == "share" else "median"
            for code, value in pd.Series(measure.values).groupby(labels.codes).agg(average).items():
                rows[code].averages.append(value)
        if batches is not None:
            for (code, batch), cells in labels.table(batches).sort_index().items():
                rows[code].batches.append((batch, cells / rows[code].cells))
        return rows

    rows = filled(key)
    if (fine := _keys.fine(key)) in columns and len(parts := filled(fine)) <= MAX_ROWS:
        for code, parent in sorted(_commonest(*(_labels(columns, k) for k in (fine, key))).items()):
            rows[parent].parts.append(parts[code])
    kept = np.sort(np.argsort([-row.cells for row in rows], kind="stable")[:MAX_ROWS])
    return Table(columns[key].title, [rows[i] for i in kept], len(rows), measures, batches)


def _plain_rows(key: str, columns: Columns) -> list[Row]:
    labels, layer = _labels(columns, key), list(columns).index(key)
    described = zip(labels.names, labels.colors, labels.sizes.tolist(), strict=True)
    return [Row(layer, code, *parts) for code, parts in enumerate(described)]


def _labels(columns: Columns, key: str) -> Labels:
    if not isinstance(labels := columns[key], Labels):
        raise TypeError(
            f"adata.obs[{key!r}] has been turned into numbers. Make it a column of groups again, "
            "with .astype('category')."
        )
    return labels


def _commonest(labels: Labels, other: Labels) -> dict[int, int]:
    return dict(enumerate(labels.groups.commonest(other.groups).tolist()))


def _largest_batches(batches: Labels) -> Labels:
    if len(batches.names) <= _MAX_BATCHES:
        return batches
    kept = np.sort(np.argsort(-batches.sizes, kind="stable")[: _MAX_BATCHES - 1])
    codes = np.full(len(batches.names), len(kept))
    codes[kept] = np.arange(len(kept))
    names = [*(batches.names[i] for i in kept), f"{len(codes) - len(kept):,} smaller batches"]
    colors = [*(batches.colors[i] for i in kept), _OTHER_COLOR]
    return Labels(batches.title, codes[batches.codes], names, colors)
