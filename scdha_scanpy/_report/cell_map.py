"""The map's data: a sample of the cells, with their places and colours, rounded and packed."""

from typing import Any

import numpy as np
from anndata import AnnData

from .._core.compute.sampling import sample_rows
from .._results import keys as _keys
from .._results.embedding import projected_spaces, read_obsm
from .columns import Columns, Labels, Numbers
from .packing import SHADES, pack
from .results import LAYOUT, PROJECT, Results

MAX_CELLS = 50_000  # more would only cover one another on a screen; the page counts in 16 bits
_GRID = 2**16 - 1  # steps along the longer side of the map
_SCANPY_MAPS = {"X_umap": "UMAP", "X_tsne": "t-SNE"}


def find_map(adata: AnnData, found: Results) -> tuple[np.ndarray, str] | None:
    """Each cell's place, and what kind of map it is. Without ours, one of Scanpy's serves."""
    maps = {_keys.obsm(result.key): "scDHA map" for result in found.of(LAYOUT)}
    for result in found.of(PROJECT):
        if len(projected_spaces(adata, result.key)) <= 1:
            maps[_keys.obsm(_keys.layout(result.key))] = "reference's map"
    for key, kind in {**maps, **_SCANPY_MAPS}.items():
        if key in adata.obsm:
            return read_obsm(adata, key, LAYOUT)[:, :2], kind
    return None


def strata(n_cells: int, columns: Columns) -> np.ndarray:
    """Each cell's group in the finest grouping. A sample keeps cells of every one."""
    groupings = [labels for labels in columns.groupings.values() if labels.named]
    finest = max(groupings, key=lambda labels: len(labels.names), default=None)
    return np.zeros(n_cells, np.intp) if finest is None else finest.codes


def drawn_rows(groups: np.ndarray) -> np.ndarray:
    return sample_rows(groups, MAX_CELLS)


def places(spots: np.ndarray) -> dict[str, str]:
    spots = spots.astype(float) * [1, -1]  # a canvas counts downwards
    spots -= spots.min(axis=0)
    x, y = np.rint(spots * _GRID / (spots.max() or 1)).astype("<u2").T
    return {"x": pack(x), "y": pack(y)}


def layer(key: str, column: Labels | Numbers, rows: np.ndarray) -> dict[str, Any]:
    """A column as the page reads it, with the values of the cells at `rows`."""
    common = {"key": key, "title": column.title}
    if isinstance(column, Labels):
        groups = {"names": column.names, "colors": column.colors, "counts": column.sizes.tolist()}
        kind = {"named": column.named, "splits": column.splits}
        return {**common, **groups, **kind, "data": pack(column.codes[rows].astype("<u2"))}
    values, log = column.values[rows].astype(float), column.scale == "log"
    values = np.log1p(values.clip(0)) if log else values
    known = np.isfinite(values)
    low, high = 0.0, 1.0
    if column.scale != "share" and known.any():
        low, high = float(values[known].min()), float(values[known].max())
    shades = np.full(len(rows), SHADES + 1, np.uint8)
    shades[known] = np.rint(((values[known] - low) / (high - low or 1)).clip(0, 1) * SHADES)
    scale = {"low": low, "high": high, "log": log}
    return {**common, **scale, "note": column.note, "data": pack(shades)}
