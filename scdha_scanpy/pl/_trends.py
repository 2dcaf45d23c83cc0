"""Genes along pseudotime."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from anndata import AnnData
from scipy import sparse

from .._core.expression.gene_stats import add_up, block_sums
from .._core.trajectory.trends import along
from .._results import keys as _keys
from .._results.embedding import as_names
from .._results.lineages import caveat, read_stretches, read_times
from ._expression import read_genes
from ._figure import (
    Drawn,
    categories,
    escape,
    finish,
    get_panels,
    legend,
    name_ticks,
    require_current,
)
from ._map import dot_size, dots, drawn_rows
from ._pseudotime import MAX_DOTS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHARED = "0.7"  # the grey of cells that are on several lineages, or none
_WIDTHS = 4, 1.5  # of the first lineage's curve and of the last, in points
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
        One gene or several: log-normalised expression, with a curve for each lineage from the
        root to its end, dotted where it has no cells.
        Without them, the genes found by `tl.dha_trends`, in the order of their peaks. Those in
        bold are higher in that lineage than in the others. Times with no cells are blank.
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

    if genes is None:
        record = require_current(adata, trends, "tl.dha_trends")
        return finish(_heatmaps(record, n_genes, ax), show, return_fig)
    stretches, ends, on_lineages = read_stretches(adata, key)
    if not (genes := as_names(genes)):
        raise ValueError("`genes` is empty. Name at least one gene.")
    times, values = read_times(adata, key)[0], read_genes(adata, genes, layer, use_raw)
    sums = block_sums(sparse.csr_array(values), stretches.codes, len(stretches.time))
    curves = [along(add_up([sums]), stretches.time, on) for on in on_lineages]
    names = [end.name + caveat(end.across_gap) for end in ends.itertuples()]
    _, branches, palette = categories(adata, _keys.branch(key))
    tree = adata.uns[key]["tree"]["branch"]
    colors = [palette[branches.index(tree[branch])] for branch in ends["branch"]]
    # A cell has the colour of its lineage once it is on that alone.
    owner = np.where(on_lineages.sum(axis=0) == 1, on_lineages.argmax(axis=0), len(ends))
    shown = np.flatnonzero(np.append(on_lineages.any(axis=0), False)[stretches.codes])
    rows = shown[drawn_rows(owner[stretches.codes[shown]], MAX_DOTS)]
    shades = to_rgba_array([*colors, _SHARED])[owner[stretches.codes[rows]]]

    panels = get_panels(ax, len(genes), columns=3, size=(3.8, 3))
    for column, (panel, gene) in enumerate(zip(panels, genes, strict=True)):
        size = dot_size(len(rows)) / 3 + 1
        dots(panel, times[rows], values[rows, column], alpha=0.3, c=shades, s=size)
        for number, (name, color, trend) in enumerate(zip(names, colors, curves, strict=True)):
            curve = trend.curves[column]
            panel.plot(trend.times, curve, ":", color=color, label=name)
            # Later curves are thinner, so that all show where lineages run together.
            width = np.linspace(*_WIDTHS, len(names))[number] if len(names) > 1 else _WIDTHS[1]
            solid = np.where(trend.seen, curve, np.nan)
            panel.plot(trend.times, solid, color=color, lw=width)
        panel.set(title=escape(gene), xlabel=escape(key), ylabel="log expression")
    legend(panels[:3][-1], names, colors, "Lineage to")
    return finish(panels, show, return_fig)


def _heatmaps(record: dict[str, Any], n_genes: int, ax: Axes | Sequence[Axes] | None) -> list[Axes]:
    if not isinstance(n_genes, Integral) or not 0 < n_genes <= _MOST_ROWS:
        raise ValueError(f"`n_genes` must be a whole number from 1 to {_MOST_ROWS}.")
    table, names = record["genes"].reset_index(drop=True), record["lineages"]
    panels = get_panels(ax, len(names), columns=3, size=(4.2, 1.1 + 0.17 * max(n_genes, 10)))
    # 0.3.0 recorded neither of these.
    guessed = record.get("across_gap", np.zeros(len(names), bool))
    seen = record.get("seen", np.ones(record["times"].shape, bool))
    for number, (panel, name, times) in enumerate(zip(panels, names, record["times"], strict=True)):
        title = name + caveat(guessed[number])
        panel.set(title=escape(title), xlabel=escape(record["params"]["key"]), yticks=[])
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
        curves = np.where(seen[number], curves, np.nan)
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
