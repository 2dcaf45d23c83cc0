"""The barcodes of each sample, and what they were called."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata import AnnData

from .._input.fields import suggest
from .._results import keys as _keys
from ._figure import Drawn, escape, finish, get_panels, name_ticks, require_current, shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLORS = {"ok": "#0072b2", "doublet": "#e69f00", "damaged": "#cc3311", "empty": "#b0b0b0"}
_TICK_HEIGHTS = {"doublet": 0.97, "damaged": 0.93}  # on the curve, they would hide the cells
_WIDE_RANGE = 100  # fold; minor ticks then add nothing, and take most of the time to draw
_OWN_PANELS = 10  # more samples share one panel of ranks


def dha_quality(
    adata: AnnData,
    *,
    key: str = _keys.QUALITY,
    samples: str | Sequence[str] | None = None,
    ax: Sequence[Axes] | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Drawn:
    """Draw each sample's barcode ranks, the signs of damage, and the share of each call.

    It shows the barcodes as :func:`~scdha_scanpy.pp.dha_quality` saw them, also after a subset has
    been taken. Dots are up to some 500 of each call and sample; the numbers count all. In the
    shaded band, a barcode's genes decided whether it is empty. Ticks above the curve mark the
    doublets and the damaged cells.

    Parameters
    ----------
    adata
        With the result of :func:`~scdha_scanpy.pp.dha_quality`.
    key
        Its `key_added`.
    samples
        Draw only these. More than ten share one panel of ranks.
    ax
        Axes for each panel of ranks, and two more.
    show, return_fig
        As in Scanpy.

    Examples
    --------
    >>> adata = sc.AnnData(np.random.default_rng(0).poisson(2, (100, 200)))
    >>> sd.pp.dha_quality(adata)
    >>> len(sd.pl.dha_quality(adata, show=False))
    3
    """
    record = require_current(adata, key, "pp.dha_quality")
    table, barcodes = record["samples"], record["barcodes"]
    if samples is not None:
        wanted = [str(name) for name in np.atleast_1d(samples)]
        for name in set(wanted).difference(table["sample"]):
            raise KeyError(f"There is no sample {name!r}. {suggest(name, table['sample'])}")
        table = table[table["sample"].isin(wanted)]
        barcodes = barcodes[barcodes["sample"].isin(wanted)]
    parts = [table.iloc[[i]] for i in range(len(table))] if len(table) <= _OWN_PANELS else [table]
    axes = get_panels(
        ax, len(parts) + 2, columns=3 if len(parts) in (1, 3, 4, 7) else 4, size=(4, 3.4)
    )
    for panel, part in zip(axes, parts, strict=False):
        _ranks(panel, part, barcodes[barcodes["sample"].isin(part["sample"])])
    _damage(axes[-2], barcodes[barcodes["call"] != "empty"])
    _shares(axes[-1], table)
    return finish(axes, show, return_fig)


def _dots(ax: Axes, barcodes: pd.DataFrame, x: str, y: str) -> None:
    mixed = barcodes.sample(frac=1, random_state=0)  # so that no call hides another
    colors = mixed["call"].astype(str).map(_COLORS).tolist()
    ax.scatter(mixed[x], mixed[y], s=8, color=colors or None, linewidths=0, rasterized=True)


def _ranks(ax: Axes, table: pd.DataFrame, barcodes: pd.DataFrame) -> None:
    from matplotlib.lines import Line2D

    is_cell = barcodes["call"].where(barcodes["call"] == "empty", "ok")
    _dots(ax, barcodes.assign(call=is_cell), "rank", "counts")
    for call, height in _TICK_HEIGHTS.items():
        ranks = barcodes["rank"][barcodes["call"] == call].to_numpy()
        heights, along = np.full(len(ranks), height), ax.get_xaxis_transform()
        ax.plot(ranks, heights, "|", color=_COLORS[call], markersize=5, transform=along)
    ax.set_ymargin(0.15)
    first, alone = table.iloc[0], len(table) == 1
    if alone and np.isfinite(first["sure_counts"]):
        ax.axhspan(first["min_counts"], first["sure_counts"], color="#f0f0f0", zorder=0)
    if len(barcodes) and (barcodes["counts"] > 0).all():  # scaled values sum to anything
        ax.set(xscale="log", yscale="log")
        for axis, values in ((ax.xaxis, barcodes["rank"]), (ax.yaxis, barcodes["counts"])):
            if values.max() > _WIDE_RANGE * values.min():
                axis.minorticks_off()
    name = "" if first["sample"] == "all" else escape(shorten(first["sample"]))
    ax.set_title((name or "Barcode ranks") if alone else f"{len(table)} samples")
    ax.set(xlabel="rank", ylabel="molecules" if table["judged"].all() else "total")
    labels = [f"{table[call].sum():,} {call}" for call in _COLORS]
    marks = [
        Line2D([], [], marker="|" if call in _TICK_HEIGHTS else "o", linestyle="", color=color)
        for call, color in _COLORS.items()
    ]
    ax.legend(marks, labels, loc="lower left", frameon=False, handletextpad=0.1)


def _damage(ax: Axes, cells: pd.DataFrame) -> None:
    from matplotlib.ticker import PercentFormatter

    if cells["mitochondrial"].any():
        _dots(ax, cells, "genes", "mitochondrial")
        ax.set(xlabel="genes detected", ylabel="mitochondrial share")
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    else:
        _dots(ax, cells, "genes", "counts")
        ax.set(xlabel="genes detected", ylabel="molecules")
    ax.set_title("Barcodes that are not empty")


def _shares(ax: Axes, table: pd.DataFrame) -> None:
    from matplotlib.ticker import MaxNLocator, PercentFormatter

    cells, below = (table["n_barcodes"] - table["empty"]).clip(lower=1), np.zeros(len(table))
    for call in ("damaged", "doublet"):
        share = (table[call] / cells).to_numpy()
        ax.bar(range(len(table)), share, bottom=below, color=_COLORS[call], label=call)
        below = below + share
    name_ticks(ax.xaxis, table["sample"])
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    ax.set(xlim=(-1, len(table)), ylim=(0, max(0.1, 1.25 * below.max())))
    ax.set(xlabel="sample", ylabel="of the barcodes that are not empty", title="Calls")
    ax.legend(loc="upper center", ncols=2, frameon=False)
