"""The map's data: a sample of the cells, rounded and deflated so that the file stays small."""

import base64
import zlib
from typing import Any

import numpy as np
from anndata import AnnData

from .._core.compute.sampling import sample_rows
from .._results import keys as _keys
from .._results.embedding import projected_spaces, read_obsm
from ..pl._figure import MISSING_COLOR
from .columns import BATCH, Columns, Labels, Numbers
from .expression import Expression
from .results import LAYOUT, PROJECT, Results

MAX_CELLS = 50_000  # more would only cover one another on a screen
_DATA_BYTES = 6_000_000  # genes are added until the map's data reach this size
_LEVELS = 101  # shades of a colour scale; the next value stands for a missing one
_GRID = 2**16 - 1  # steps along the longer side of the map
_SCANPY_MAPS = {"X_umap": "UMAP", "X_tsne": "t-SNE"}
_GENE_COLORS = ["#d9dde3", "#8e9fd8", "#5b3fae", "#2a0a55"]  # grey where a gene is not detected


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


def drawn_rows(n_cells: int, columns: Columns) -> np.ndarray:
    """Ascending rows, among which every group of the finest grouping has cells."""
    groupings = [c for c in columns.values() if isinstance(c, Labels) and c.named]
    finest = max(groupings, key=lambda labels: len(labels.names), default=None)
    return sample_rows(np.zeros(n_cells, np.intp) if finest is None else finest.codes, MAX_CELLS)


def map_data(
    spots: np.ndarray,
    rows: np.ndarray,
    columns: Columns,
    expression: Expression,
    symbols: dict[str, str],
) -> dict[str, Any]:
    """What page/map.js reads. Cells are shuffled, so that no group hides another by coming last."""
    shuffle = np.random.default_rng(0).permutation(len(rows))
    rows = rows[shuffle]
    places = spots[rows].astype(float) * [1, -1]  # a canvas counts downwards
    places -= places.min(axis=0)
    x, y = np.rint(places * _GRID / (places.max() or 1)).astype("<u2").T
    layers = [_layer(column, rows) for column in columns.values()]
    for key, layer in zip(columns, layers, strict=True):
        layer["in_tooltip"] = key == BATCH or layer.get("named", False)
    if not layers:
        layers = [_layer(Labels("Cells", np.zeros(len(spots), int), ["all"], ["#1f77b4"]), rows)]
    data = {"x": _pack(x), "y": _pack(y), "layers": layers}
    room, genes = _DATA_BYTES - len(str(data)), []
    for place, name in enumerate(expression.genes):
        assert expression.values is not None
        values = expression.values[:, [place]].toarray().ravel()
        gene = _layer(
            Numbers(symbols.get(name, name), values, "Log-normalised expression."), shuffle
        )
        if (room := room - len(gene["data"])) < 0:
            break
        genes.append({**gene, "ramp": "gene"})
    return {**data, "genes": genes, "levels": _LEVELS, "ramps": _ramps(), "missing": MISSING_COLOR}


def _layer(column: Labels | Numbers, rows: np.ndarray) -> dict[str, Any]:
    layer = {"title": column.title, "note": column.note}
    if isinstance(column, Labels):
        groups = {"names": column.names, "colors": column.colors, "counts": column.sizes.tolist()}
        codes = column.codes[rows].astype("<u2")
        return {**layer, **groups, "named": column.named, "data": _pack(codes)}
    values, log = column.values[rows].astype(float), column.scale == "log"
    values = np.log1p(values.clip(0)) if log else values
    known = np.isfinite(values)
    low, high = 0.0, 1.0
    if column.scale != "share" and known.any():
        low, high = float(values[known].min()), float(values[known].max())
    levels = np.full(len(rows), _LEVELS, np.uint8)
    levels[known] = np.rint(((values[known] - low) / (high - low or 1)).clip(0, 1) * (_LEVELS - 1))
    return {**layer, "low": low, "high": high, "log": log, "ramp": "number", "data": _pack(levels)}


def _pack(values: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(values.tobytes())).decode()


def _ramps() -> dict[str, list[str]]:
    from matplotlib import colormaps
    from matplotlib.colors import LinearSegmentedColormap, to_hex

    ramps = {
        "number": colormaps["viridis"],
        "gene": LinearSegmentedColormap.from_list("", _GENE_COLORS),
    }
    steps = np.linspace(0, 1, _LEVELS)
    return {name: [to_hex(color) for color in ramp(steps)] for name, ramp in ramps.items()}
