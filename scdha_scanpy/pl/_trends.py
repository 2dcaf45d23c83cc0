"""Genes along pseudotime."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._results import keys as _keys
from .._results.embedding import as_names
from .._results.lineages import TOOL, read_times
from ._expression import read_genes
from ._figure import (
    Drawn,
    categories,
    escape,
    finish,
    get_panels,
    legend,
    name_ticks,
    require,
    require_current,
)
from ._map import dot_size, dots, drawn_rows
from ._pseudotime import MAX_DOTS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STRETCH, _CELLS_PER_STRETCH = 0.08, 10  # a gene's line has a point for each stretch of pseudotime
_PHASES = 4
_MOST_ROWS = 100  # of a heatmap: as many as an axis can name


def dha_trends(
    adata: AnnData,
    genes: str | Sequence[str] | None = None,
    *,
    key: str = _keys.PSEUDOTIME,
    trends: str = _keys.TRENDS,
    n_genes: int = 20,
    layer: str | None = None,
    use_raw: bool | None = None,
    ax: Axes | Sequence[Axes] | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Drawn:
    """Draw genes along pseudotime: a heatmap of each lineage's own, or a panel for each one named.

    Parameters
    ----------
    adata
        The result of `tl.dha_pseudotime` and, for the heatmaps, of `tl.dha_trends`.
    genes
        One gene or several: log-normalised expression, with a line of means for each branch.
        Without them, the genes found by `tl.dha_trends`, in the order of their peaks. Those in
        bold are higher in that lineage than in the others.
    key, trends
        The `key_added` of those two calls.
    n_genes
        Rows in each heatmap.
    layer, use_raw, ax, show, return_fig
        As in :func:`dha`.

    Returns
    -------
    The figure if `return_fig=True`, the axes if `show=False`, otherwise `None`.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> sd.tl.dha_pseudotime(adata, "CD34+", groupby="bulk_labels", use_rep="X_pca")
    >>> [ax.get_title() for ax in sd.pl.dha_trends(adata, ["CST3", "NKG7"], show=False)]
    ['CST3', 'NKG7']
    """
    from matplotlib.colors import to_rgba_array
    from matplotlib.patheffects import withStroke

    if genes is None:
        record = require_current(adata, trends, "tl.dha_trends")
        return finish(_heatmaps(record, n_genes, ax), show, return_fig)
    times, _ = read_times(adata, key)
    require(adata, "obs", _keys.branch(key), TOOL)
    if not (genes := as_names(genes)):
        raise ValueError("`genes` is empty. Name at least one gene.")
    codes, names, colors = categories(adata, _keys.branch(key))
    known = np.isfinite(times)
    values = read_genes(adata, genes, layer, use_raw)[known]
    times, codes = times[known], codes[known]
    table = pd.DataFrame(np.column_stack([times, values]))
    curves = {
        code: cells.groupby(_stretches(cells[0].to_numpy())).mean().to_numpy()
        for code, cells in table.groupby(codes)
    }

    panels = get_panels(ax, len(genes), columns=3, size=(3.8, 3))
    rows = drawn_rows(codes, MAX_DOTS)
    faint = {"c": to_rgba_array(colors)[codes[rows]], "s": dot_size(len(rows)) / 3 + 1}
    halo = [withStroke(linewidth=3.5, foreground="white")]
    for column, (panel, gene) in enumerate(zip(panels, genes, strict=True)):
        dots(panel, times[rows], values[rows, column], alpha=0.3, **faint)
        for code, curve in curves.items():
            line = {"color": colors[code], "label": names[code], "path_effects": halo}
            panel.plot(
                *curve[:, [0, column + 1]].T, "o-", lw=2, ms=3 + 3 * (len(curve) == 1), **line
            )
        panel.set(title=escape(gene), xlabel=escape(key), ylabel="log expression")
    legend(panels[:3][-1], [names[code] for code in curves], [colors[code] for code in curves])
    return finish(panels, show, return_fig)


def _heatmaps(record: dict[str, Any], n_genes: int, ax: Axes | Sequence[Axes] | None) -> list[Axes]:
    if not isinstance(n_genes, Integral) or not 0 < n_genes <= _MOST_ROWS:
        raise ValueError(f"`n_genes` must be a whole number from 1 to {_MOST_ROWS}.")
    table, names = record["genes"].reset_index(drop=True), record["lineages"]
    panels = get_panels(ax, len(names), columns=3, size=(4.2, 1.1 + 0.17 * max(n_genes, 10)))
    for panel, name, times in zip(panels, names, record["times"], strict=True):
        panel.set(title=escape(name), xlabel=escape(record["params"]["key"]), yticks=[])
        own = table[table["lineage"] == name]
        if own.empty:
            panel.text(0.5, 0.5, "No gene changes more than by chance", ha="center", size="small")
            continue
        # Half are the lineage's own genes. The others come in turn from each phase of its time.
        phase = np.searchsorted(np.linspace(*times[[0, -1]], _PHASES + 1)[1:-1], own["peak"])
        is_own = (own["kind"] == "between").to_numpy()
        turn = own.groupby(np.where(is_own, -1, phase)).cumcount() * np.where(is_own, 1, _PHASES)
        shown = own.iloc[turn.argsort(kind="stable")].drop_duplicates("gene").head(n_genes)
        curves = np.asarray(record["curves"])[shown.index]
        curves = (curves - curves.min(axis=1)[:, None]) / np.ptp(curves, axis=1).clip(1e-9)[:, None]
        # Of genes that peak together, as many do at the end, the one that rises first comes first.
        order = np.lexsort((curves @ times / curves.sum(axis=1).clip(1e-9), shown["peak"]))
        extent = (times[0], max(times[-1], times[0] + 1e-3), len(shown) - 0.5, -0.5)
        image = panel.imshow(
            curves[order], aspect="auto", extent=extent, vmin=0, vmax=1, interpolation="nearest"
        )
        name_ticks(panel.yaxis, shown["gene"].iloc[order])
        specific = shown["gene"].iloc[order].isin(own["gene"][is_own].head(n_genes))
        for label, bold in zip(panel.get_yticklabels(), specific, strict=True):
            label.set_fontweight("bold" if bold else "normal")
        scale = panel.figure.colorbar(image, ax=panel, fraction=0.04, pad=0.02, shrink=0.5)
        scale.set_ticks([0, 1], labels=["min", "max"], size="small")
    return panels


def _stretches(times: np.ndarray) -> np.ndarray:
    """Number the cells of a branch by stretch of time. A thin stretch joins its neighbour."""
    count = max(1, min(round(np.ptp(times) / _STRETCH), len(times) // _CELLS_PER_STRETCH))
    ordered = np.sort(times)
    cuts = np.searchsorted(ordered, np.linspace(ordered[0], ordered[-1], count + 1)[1:-1])
    kept = [0]
    for cut in cuts:
        if min(cut - kept[-1], len(times) - cut) >= _CELLS_PER_STRETCH:
            kept.append(cut)
    return np.searchsorted(ordered[kept], times, side="right")
