"""Plots of the two trained stages: the gene filter's scores and the ensemble's losses."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata import AnnData

from .._input.fields import whole_number
from .._results import keys as _keys
from ._figure import Drawn, escape, finish, get_axes, palette, require

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SMOOTHING = 40  # a curve is averaged over this share of its steps, as a divisor


def dha_filter(
    adata: AnnData,
    n_genes: int = 15,
    *,
    key: str = _keys.FILTER,
    ax: Axes | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Drawn:
    """Draw every gene's score against its rank, with the selection marked and the top named.

    Parameters
    ----------
    adata
        The result of `tl.dha_filter` or `tl.dha_embed`.
    n_genes
        How many genes to name.
    key
        That call's `key_added`.
    ax, show, return_fig
        As in :func:`dha`.

    Returns
    -------
    The figure if `return_fig=True`, the axes if `show=False`, otherwise `None`.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> sd.tl.dha_filter(adata, n_top_genes=200)
    >>> len(sd.pl.dha_filter(adata, 5, show=False).texts)
    5
    """
    record = require(adata, "uns", _keys.gene_filter(key), "tl.dha_filter")
    order = np.argsort(-np.asarray(record["scores"]), kind="stable")
    scores, ranks = np.asarray(record["scores"])[order], np.arange(1, len(order) + 1)
    chosen = np.isin(order, record["positions"])
    named = np.asarray(record["scored_genes"])[order[: whole_number("n_genes", n_genes, 0)]]

    ax = get_axes(ax, size=(6, max(4.2, 0.16 * len(named) + 1.5)))
    for rows, color, label in ((chosen, "C0", "selected"), (~chosen, "0.7", "left out")):
        if rows.any():
            style = {"color": color, "label": f"{label} ({rows.sum():,})", "rasterized": True}
            ax.plot(ranks[rows], scores[rows], ".", markersize=5, **style)  # type: ignore[arg-type]
    # The top scores are too close for labels beside them, so the names stand in a column.
    heights = np.linspace(0.96, max(0.3, 1 - 0.04 * len(named)), len(named))
    leader = {"arrowstyle": "-", "color": "0.8", "linewidth": 0.5, "relpos": (0, 0.5)}
    for rank, (name, height) in enumerate(zip(named, heights, strict=True)):
        ax.annotate(
            escape(name),
            (rank + 1, scores[rank]),
            (0.8, height),
            textcoords="axes fraction",
            va="center",
            fontsize=8,
            arrowprops=leader,
        )
    ax.set(xscale="log", xlabel="rank", ylabel="score", title="Gene scores")
    ax.legend(frameon=False, loc="lower left", fontsize="small", handletextpad=0.1)
    return finish(ax, show, return_fig)


def dha_embed(
    adata: AnnData,
    *,
    key: str = _keys.EMBED,
    ax: Axes | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Drawn:
    """Draw the training curve of each model in the ensemble, as a running mean.

    Parameters
    ----------
    adata
        The result of `tl.dha_embed`.
    key
        That call's `key_added`.
    ax, show, return_fig
        As in :func:`dha`.

    Returns
    -------
    The figure if `return_fig=True`, the axes if `show=False`, otherwise `None`.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> sd.tl.dha_embed(adata)
    >>> sd.pl.dha_embed(adata, show=False).get_xlabel()
    'step'
    """
    losses = pd.DataFrame(np.asarray(require(adata, "uns", key, "tl.dha_embed")["losses"]))
    curves = losses.rolling(max(1, len(losses) // _SMOOTHING), center=True, min_periods=1).mean()
    ax = get_axes(ax, size=(5, 3.5))
    for model, color in enumerate(palette(curves.shape[1])):
        ax.plot(curves.index + 1, curves[model], color=color, lw=1, label=f"model {model + 1}")
    ax.set(xlabel="step", ylabel="loss", title="Training of the ensemble")
    ax.legend(frameon=False, fontsize="small", ncols=2)
    return finish(ax, show, return_fig)
