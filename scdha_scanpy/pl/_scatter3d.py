"""The 3-D scatter of a reduction, and the check that it is not stale."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from anndata import AnnData

from .._input.fields import read_column
from .._results import keys as _keys
from .._results.provenance import current, provenance_of
from ._figure import categories, escape, get_axes, legend, require
from ._map import drawn_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_POINTS = 20_000  # matplotlib sorts them by depth at every turn of the axes


def read_reduction(adata: AnnData, key: str, tool: str) -> tuple[np.ndarray, Any]:
    """The coordinates that one run of `tool` wrote, with that run's record."""
    record = require(adata, "uns", key, tool)
    points = np.asarray(require(adata, "obsm", _keys.obsm(key), tool))
    if provenance := provenance_of(adata, key):  # Scanpy's own PCA has none, and is drawn as it is
        current(adata, key, provenance["tool"])
    return points, record


def scatter3d(
    adata: AnnData, points: np.ndarray, color: str | None, axis_name: str, ax: Axes | None
) -> Axes:
    """Draw the first three columns, or two flat, coloured by a column of `obs`."""
    from matplotlib.colors import to_rgba_array

    points = points[:, :3]
    if points.shape[1] < 2:
        raise ValueError("A scatter needs two dimensions or more. Reduce with a higher `n_comps`.")
    codes, names, colors = np.zeros(len(points), np.intp), [""], ["0.4"]
    values = None
    if color is not None:
        column = read_column(adata, color)
        if column.dtype.kind in "iuf":
            values = column.to_numpy(float, na_value=np.nan)
        else:
            codes, names, colors = categories(adata, color)
    rows = drawn_rows(codes, _MAX_POINTS)

    ax = get_axes(ax, size=(5.5, 5), projection="3d" if points.shape[1] == 3 else None)
    style: dict[str, Any] = {"s": np.clip(6000 / max(1, len(rows)), 2, 25), "linewidths": 0}
    if ax.name == "3d":
        style["depthshade"] = False
        solid: Any = ax
        solid.set_box_aspect(None, zoom=0.82)  # leaves room for the labels
        for axis in (solid.xaxis, solid.yaxis, solid.zaxis):
            axis.set_rotate_label(True)
    style["c"] = to_rgba_array(colors)[codes[rows]] if values is None else values[rows]
    dots = ax.scatter(*points[rows].T, rasterized=True, **style)
    if values is not None:
        ax.figure.colorbar(dots, ax=ax, shrink=0.6, pad=0.1, label=escape(color))
    ax.set(
        **{f"{xyz}label": f"{axis_name} {i + 1}" for i, xyz in enumerate("xyz"[: len(points.T)])}
    )
    ax.locator_params(nbins=5)
    if len(rows) < len(points):
        ax.set_title(f"{len(rows):,} of {len(points):,} rows")
    if color is not None and values is None:
        present = np.unique(codes)
        legend(ax, [names[c] for c in present], [colors[c] for c in present], color)
    return ax
