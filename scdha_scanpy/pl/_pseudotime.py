"""Plots of `tl.dha_pseudotime`: the tree, time against known stages, and genes over time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._adata import keys as _keys
from .._adata.embedding import as_names
from .._adata.fields import read_column
from .._adata.provenance import current
from ._expression import read_expression
from ._figure import (
    Drawn,
    categories,
    escape,
    finish,
    get_axes,
    get_panels,
    legend,
    name_ticks,
    require,
)
from ._map import MAP_SIZE, dot_size, dots, draw_cells, drawn_rows, read_colors, read_map

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TOOL = "tl.dha_pseudotime"
_STRETCH, _CELLS_PER_STRETCH = 0.08, 10  # a branch is drawn through stretches of pseudotime
_MAX_DOTS, _MOST_STAGES = 10_000, 100


def dha_pseudotime(
    adata: AnnData,
    color: str | None = None,
    *,
    key: str = _keys.PSEUDOTIME,
    layout: str = _keys.LAYOUT,
    ax: Axes | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Drawn:
    """Draw the tree over the map. A star marks the root, and links across a gap are dashed.

    Parameters
    ----------
    adata
        The result of `tl.dha_pseudotime` and `tl.dha_layout`.
    color
        A column of `obs`, such as `"dha_pseudotime_branch"`, or a gene. By default, pseudotime.
    key, layout
        The `key_added` of those two calls.
    ax, show, return_fig
        As in :func:`dha`.

    Returns
    -------
    The figure if `return_fig=True`, the axes if `show=False`, otherwise `None`.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> sd.tl.dha_layout(adata, use_rep="X_pca")
    >>> sd.tl.dha_pseudotime(adata, "CD34+", groupby="bulk_labels", use_rep="X_pca")
    >>> sd.pl.dha_pseudotime(adata, show=False).get_title()
    'dha_pseudotime'
    """
    times, record = _read(adata, key)
    spots, tree = read_map(adata, layout), record["tree"]
    branches = require(adata, "obs", _keys.branch(key), _TOOL).to_numpy(object)
    if not set(pd.unique(branches[np.isfinite(times)])) <= set(tree["branch"]):
        raise ValueError(
            f"adata.obs[{_keys.branch(key)!r}] has names that the tree lacks. Keep your own names "
            f"in another column, and run `{_TOOL}` again."
        )
    ((name, values),) = read_colors(adata, color or key, None, None)
    ax = get_axes(ax, size=MAP_SIZE)
    draw_cells(ax, adata, spots, name, values)

    table = pd.DataFrame({"time": times, "x": spots[:, 0], "y": spots[:, 1]})
    paths = {
        branch: cells.groupby(_stretches(cells["time"].to_numpy())).median().to_numpy()
        for branch, cells in table.groupby(branches)
    }
    forks = pd.Series(tree["start"]).groupby(np.where(tree["across_gap"], -1, tree["parent"])).max()
    for number, end in forks.drop(-1).items():
        # A branch that forks ends there, whatever stragglers it holds.
        if (path := paths.get(tree["branch"][number])) is not None:
            paths[tree["branch"][number]] = path[: abs(path[:, 0] - end).argmin() + 1]
    for branch, parent, start, gap in zip(
        tree["branch"], tree["parent"], tree["start"], tree["across_gap"], strict=True
    ):
        if branch not in paths:
            continue
        ax.plot(*paths[branch][:, 1:].T, ".-", color="black", lw=1.3, ms=5, label=branch)
        if parent >= 0 and (above := paths.get(tree["branch"][parent])) is not None:
            joint = above[abs(above[:, 0] - start).argmin()]
            link = np.column_stack([joint[1:], paths[branch][0, 1:]])
            ax.plot(*link, "--" if gap else "-", color="black", lw=0.8 if gap else 1.3)
    if (root := np.flatnonzero(times == 0)).size:
        ax.plot(*spots[root[0]], "*", mfc="none", mec="black", ms=15, label="root")
    return finish(ax, show, return_fig)


def dha_stages(
    adata: AnnData,
    groupby: str,
    *,
    key: str = _keys.PSEUDOTIME,
    ax: Axes | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Drawn:
    """Draw pseudotime against known stages: a row of cells for each, with a bar at its median.

    Parameters
    ----------
    adata
        The result of `tl.dha_pseudotime`.
    groupby
        Column of `obs` with the stages. Numbers and ordered categories keep their order, and the
        title gives Spearman's correlation. Other groups are sorted by their median.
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
    >>> sd.tl.dha_pseudotime(adata, "CD34+", groupby="bulk_labels", use_rep="X_pca")
    >>> len(sd.pl.dha_stages(adata, "bulk_labels", show=False).get_yticks())
    10
    """
    from matplotlib.colors import to_rgba_array
    from scipy.stats import spearmanr

    times, _ = _read(adata, key)
    stages = read_column(adata, groupby)
    known = np.isfinite(times) & stages.notna().to_numpy()
    codes, names, colors = categories(adata, groupby)
    times, codes = times[known], codes[known]
    medians = pd.Series(times).groupby(codes).median()
    if not 0 < len(medians) <= _MOST_STAGES:
        raise ValueError(
            f"adata.obs[{groupby!r}] has {len(medians):,} values among the ordered cells, and the "
            f"plot holds 1 to {_MOST_STAGES} stages. Pass a column of stages, or use pandas.cut."
        )
    ordered = stages.dtype.kind in "iuf" or getattr(stages.dtype, "ordered", False)
    medians = medians if ordered else medians.sort_values(kind="stable")

    ax = get_axes(ax, size=(5.5, max(3, 1.2 + 0.25 * len(medians))))
    rows = drawn_rows(codes, _MAX_DOTS)
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(rows))
    heights = medians.index.get_indexer(codes[rows]) + jitter
    dots(
        ax,
        times[rows],
        heights,
        c=to_rgba_array(colors)[codes[rows]],
        s=dot_size(len(rows)) / 2 + 1,
    )
    places = np.arange(len(medians))
    ax.vlines(medians, places - 0.4, places + 0.4, color="black", linewidth=1.5)
    name_ticks(ax.yaxis, [names[code] for code in medians.index])
    ax.set(xlabel=escape(key), ylabel=escape(groupby), ylim=(len(medians) - 0.4, -0.6))
    if ordered and len(medians) > 1 and np.ptp(times):
        ax.set_title(f"Spearman correlation {spearmanr(times, codes)[0]:.2f}")
    return finish(ax, show, return_fig)


def dha_trends(
    adata: AnnData,
    genes: str | Sequence[str],
    *,
    key: str = _keys.PSEUDOTIME,
    layer: str | None = None,
    use_raw: bool | None = None,
    ax: Axes | Sequence[Axes] | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Drawn:
    """Draw log-normalised expression along pseudotime, with a line of means for each branch.

    Parameters
    ----------
    adata
        The result of `tl.dha_pseudotime`.
    genes
        One gene or several: one panel each.
    key
        That call's `key_added`.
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

    times, _ = _read(adata, key)
    require(adata, "obs", _keys.branch(key), _TOOL)
    if not (genes := as_names(genes)):
        raise ValueError("`genes` is empty. Name at least one gene.")
    codes, names, colors = categories(adata, _keys.branch(key))
    known = np.isfinite(times)
    values = read_expression(adata, genes, layer, use_raw)[known]
    times, codes = times[known], codes[known]
    table = pd.DataFrame(np.column_stack([times, values]))
    curves = {
        code: cells.groupby(_stretches(cells[0].to_numpy())).mean().to_numpy()
        for code, cells in table.groupby(codes)
    }

    panels = get_panels(ax, len(genes), columns=3, size=(3.8, 3))
    rows = drawn_rows(codes, _MAX_DOTS)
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


def _read(adata: AnnData, key: str) -> tuple[np.ndarray, dict[str, Any]]:
    times = require(adata, "obs", key, _TOOL).to_numpy(np.float32)
    record = current(adata, key, _TOOL)
    if np.isnan(times).all():
        raise ValueError(f"None of these cells was within `restrict_to`. Run `{_TOOL}` on them.")
    return times, record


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
