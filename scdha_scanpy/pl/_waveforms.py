"""Rows drawn as curves over time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._core.compute.sampling import sample_rows
from .._input.dense import DenseRows
from .._input.fields import read_layer, whole_number
from ._figure import Drawn, categories, escape, finish, get_panels, legend, require, require_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_OUTLINED = 10  # more class means than this would hide each other


def waveforms(
    adata: AnnData,
    groupby: str | None = None,
    *,
    key: str | None = None,
    max_curves: int = 300,
    ax: Axes | Sequence[Axes] | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Drawn:
    """Draw the mean waveform and, with `groupby`, the waveforms by class beside it.

    Parameters
    ----------
    adata
        Units by time samples. `var_names` give the time axis if they are rising numbers.
    groupby
        Column of `adata.obs` with the classes. Each gets a bold mean over faint single rows.
    key
        Layer to draw instead of `X`, such as the `"zscore"` of `pp.zscore_rows`.
    max_curves
        About how many single rows to draw. The means and the band always use every row.
    ax
        Axes to draw on: two of them with `groupby`.
    show, return_fig
        Show the figure, or return it, as in Scanpy.

    Returns
    -------
    The figure if `return_fig=True`, the axes if `show=False`, otherwise `None`.

    Examples
    --------
    >>> import anndata as ad, numpy as np, scdha_scanpy as sd
    >>> adata = ad.AnnData(np.random.default_rng(0).normal(size=(40, 20)).cumsum(axis=1))
    >>> adata.obs["label"] = np.repeat(["fast", "regular"], 20)
    >>> len(sd.pl.waveforms(adata, "label", show=False))
    2
    """
    from matplotlib.collections import LineCollection
    from matplotlib.patheffects import withStroke

    if key is not None:
        require(adata, "layers", key, "pp.zscore_rows")
    require_rows(adata)
    rows = DenseRows(read_layer(adata, key))
    codes, names, colors = np.zeros(adata.n_obs, np.intp), [""], ["C0"]
    if groupby is not None:
        codes, names, colors = categories(adata, groupby)
    drawn = sample_rows(codes, whole_number("max_curves", max_curves))
    sizes = np.bincount(codes, minlength=len(names))
    sums, squares = np.zeros((len(names), rows.width)), np.zeros(rows.width)
    for span, block in rows.matrix.map(_as_float64, "Averaging"):
        height = np.arange(block.shape[0])
        member = sparse.csr_array((np.ones(len(height)), (codes[span], height)))
        sums[: member.shape[0]] += (member @ block).toarray()
        squares += block.multiply(block).sum(axis=0)
    mean = sums.sum(axis=0) / adata.n_obs
    spread = np.sqrt(np.maximum(squares / adata.n_obs - mean**2, 0))

    times, time_label = time_axis(adata.var_names)
    panels = get_panels(ax, 1 if groupby is None else 2, size=(4.5, 3.8))
    panels[0].fill_between(times, mean - spread, mean + spread, color="0.85", linewidth=0)
    panels[0].plot(times, mean, color="black")
    panels[0].set_title(f"Mean ± SD of {adata.n_obs:,} rows")
    if groupby is not None:
        curves = np.stack(np.broadcast_arrays(times, rows.take(drawn)), axis=-1)
        tints = [colors[code] for code in codes[drawn]]
        faint = LineCollection(list(curves), colors=tints, linewidths=0.5, alpha=0.2)
        panels[1].add_collection(faint).set_rasterized(True)
        present = np.flatnonzero(sizes)
        for code in present:
            (line,) = panels[1].plot(times, sums[code] / sizes[code], color=colors[code], lw=1)
            if len(present) <= _OUTLINED:
                line.set(linewidth=2, path_effects=[withStroke(linewidth=3.5, foreground="black")])
        panels[1].set_title(f"By {escape(groupby)}")
        entries = [f"{names[code]} ({sizes[code]:,})" for code in present]
        legend(panels[1], entries, [colors[code] for code in present])
    for panel in panels:
        panel.set(xlabel=time_label, ylabel=escape(key or "value"))
    return finish(panels, show, return_fig)


def _as_float64(block: sparse.csr_array, rows: slice) -> sparse.csr_array:
    return block.astype(np.float64)


def time_axis(names: Sequence[str]) -> tuple[np.ndarray, str]:
    """The names as times if they are rising numbers, else their positions; and a label."""
    times = np.asarray(pd.to_numeric(np.asarray(names, dtype=object), errors="coerce"), float)
    positions = np.arange(len(times))
    if np.isfinite(times).all() and (np.diff(times) > 0).all() and (times != positions).any():
        return times, "time"
    return positions, "sample"
