"""The plot of `tl.dha_classify`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._results import keys as _keys
from ._figure import Drawn, categories, escape, finish, get_axes, name_ticks, require

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_GROUPS, _FULL_DOT = 200, 160


def dha_classify(
    adata: AnnData,
    groupby: str,
    *,
    key: str = _keys.LABEL,
    ax: Axes | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Drawn:
    """Draw which labels each group of cells received, as a dot plot.

    A dot's area is the share of its row's cells with that label, and its colour is their mean
    confidence. Labels are ordered so that the main matches run down the diagonal.

    Parameters
    ----------
    adata
        The query, after `tl.dha_classify`.
    groupby
        Column of `obs` for the rows, such as known types or clusters.
    key
        That call's `key_added`.
    ax, show, return_fig
        As in :func:`dha`.

    Returns
    -------
    The figure if `return_fig=True`, the axes if `show=False`, otherwise `None`.

    Examples
    --------
    >>> cells = sc.datasets.pbmc68k_reduced()
    >>> reference, query = cells[:500].copy(), cells[500:].copy()
    >>> sd.tl.dha_classify(query, reference, "bulk_labels")
    >>> sd.pl.dha_classify(query, "louvain", show=False).get_ylabel()
    'louvain'
    """
    from matplotlib.lines import Line2D

    require(adata, "obs", key, "tl.dha_classify")
    confidence = require(adata, "obs", _keys.confidence(key), "tl.dha_classify").to_numpy(float)
    (rows, groups, _), (columns, labels, _) = categories(adata, groupby), categories(adata, key)
    cells = pd.Series(confidence).groupby([rows, columns])
    sizes = cells.size()
    if (count := len(np.unique(rows))) > _MOST_GROUPS:
        raise ValueError(
            f"adata.obs[{groupby!r}] has {count:,} values, and the plot holds {_MOST_GROUPS} rows. "
            "Pass a column of groups, or bin it with pandas.cut."
        )
    totals = sizes.groupby(level=0).sum()
    shares = sizes.div(totals, level=0)
    table = shares.unstack(fill_value=0)
    order = table.columns[np.lexsort((-table.max(), table.idxmax()))]
    x = order.get_indexer(shares.index.get_level_values(1))
    y = table.index.get_indexer(shares.index.get_level_values(0))

    ax = get_axes(ax, size=(4.5 + 0.25 * len(order), 2.4 + 0.25 * len(table)))
    style = {"cmap": "Reds", "vmin": 0, "vmax": 1, "edgecolors": "0.3", "linewidths": 0.3}
    dots = ax.scatter(x, y, _FULL_DOT * shares, cells.mean(), **style)  # type: ignore[arg-type]
    name_ticks(ax.xaxis, [labels[code] for code in order])
    name_ticks(ax.yaxis, [f"{groups[code]} ({total:,})" for code, total in totals.items()])
    ax.set(xlim=(-0.7, len(order) - 0.3), ylim=(len(table) - 0.3, -0.7))
    ax.set(xlabel=escape(key), ylabel=escape(groupby))
    ax.figure.colorbar(dots, ax=ax, pad=0.02, label="mean confidence")
    keys = [
        Line2D([], [], marker="o", ls="", color="0.5", ms=(_FULL_DOT * x) ** 0.5, label=f"{x:.0%}")
        for x in (0.1, 0.5, 1)
    ]
    above: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": len(keys)}
    ax.legend(handles=keys, title="share of the row", frameon=False, fontsize="small", **above)
    return finish(ax, show, return_fig)
