"""The plot of `tl.compare_reductions`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from anndata import AnnData

from .._input.fields import one_of
from .._results import keys as _keys
from ._figure import Drawn, escape, finish, get_axes, palette, require_current

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def compare_reductions(
    adata: AnnData,
    metric: str = "test_accuracy",
    *,
    key: str = _keys.REDUCTIONS,
    ax: Axes | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Drawn:
    """Draw each method's score: a dot for each seed and a bar at their mean.

    Parameters
    ----------
    adata
        The result of `tl.compare_reductions`.
    metric
        Column of its table. Test accuracy is drawn beside that of naming the largest class.
    key
        That call's `key_added`.
    ax
        Axes to draw on.
    show, return_fig
        Show the figure, or return it, as in Scanpy.

    Returns
    -------
    The figure if `return_fig=True`, the axes if `show=False`, otherwise `None`.

    Examples
    --------
    >>> import anndata as ad, numpy as np, scdha_scanpy as sd
    >>> adata = ad.AnnData(np.random.default_rng(0).normal(size=(40, 20)))
    >>> adata.obs["label"] = np.repeat(["fast", "regular"], 20)
    >>> sd.tl.compare_reductions(adata, "label", methods=["unreduced", "pca"])
    >>> sd.pl.compare_reductions(adata, show=False).get_xlabel()
    'test accuracy'
    """
    record = require_current(adata, key, "tl.compare_reductions")
    table, label_key = record["table"], record["params"]["label_key"]
    one_of("metric", metric, table.columns.drop(["method", "seed"]))
    methods = list(dict.fromkeys(table["method"]))
    ax = get_axes(ax, size=(6, 1.4 + 0.55 * len(methods)))
    ticks = []
    for place, (method, color) in enumerate(zip(methods, palette(len(methods)), strict=True)):
        rows = (table["method"] == method).to_numpy()
        scores = table[metric].to_numpy()[rows]
        offsets = np.linspace(-0.3, 0.3, len(scores) + 2)[1:-1]
        ax.scatter(scores, place + offsets, s=18, color=color, alpha=0.7, linewidths=0)
        ax.vlines(scores.mean(), place - 0.38, place + 0.38, color="black")
        width = np.median(record["dimensions"][rows])
        ticks.append(f"{escape(method)} ({width:g}-D)\nmean {scores.mean():.3f}")
    if metric == "test_accuracy":
        ax.axvline(record["chance"], color="0.5", linestyle=":", label="always the largest class")
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
    ax.set_yticks(range(len(methods)), ticks)
    ax.set(xlabel=metric.replace("_", " "), ylim=(len(methods) - 0.5, -0.5))
    ax.set_title(f"kNN on {escape(label_key)}", loc="left")
    return finish(ax, show, return_fig)
