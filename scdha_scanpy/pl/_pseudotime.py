"""Plots of `tl.dha_pseudotime`: the lineages, the fates, and time against known stages."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.trajectory.curves import branch_lines
from .._input.fields import read_column, suggest
from .._results import keys as _keys
from .._results.embedding import as_names
from .._results.lineages import TOOL, Stored, caveat, read_lineages, read_times
from ._figure import (
    Drawn,
    categories,
    escape,
    finish,
    get_axes,
    get_panels,
    name_ticks,
    require,
)
from ._map import MAP_SIZE, dot_size, dots, draw_cells, drawn_rows, read_colors, read_map

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_DOTS = 10_000
_MOST_STAGES = 100
_ROW = 13  # points from an end to its name, and between names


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
    """Draw the lineages over the map, from a star at the root to each named end state.

    A line is dashed where it crosses empty space. An uncertain branch is grey, and has a "?". An
    end's name says if its lineage is a guess across a gap. An unconnected group has no line.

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
    stored, spots = read_lineages(adata, key), read_map(adata, layout)
    ((name, values),) = read_colors(adata, color or key, None, None)
    ax = get_axes(ax, size=(1.25 * MAP_SIZE[0], 1.25 * MAP_SIZE[1]))
    draw_cells(ax, adata, spots, name, values)
    lines, tree = _lines(adata, stored, spots), stored.tree
    for branch, (line, on_cells) in lines.items():
        shade = "0.5" if tree["uncertain"][branch] else "black"
        _draw_line(ax, line, on_cells, shade, tree["branch"][branch])
    for end in stored.ends.itertuples():
        label = end.name + caveat(end.across_gap, end.connected)
        if end.branch in lines:
            ax.plot(*lines[end.branch][0][-1], "o", color="black", mec="white", ms=8, zorder=4)
            _label(ax, label + " ?" * bool(tree["uncertain"][end.branch]), lines[end.branch][0])
        elif (own := stored.codes == end.branch).any():
            _label(ax, label, np.median(spots[own], axis=0, keepdims=True))
    _draw_root(ax, stored, spots)
    return finish(ax, show, return_fig)


def dha_fates(
    adata: AnnData,
    fates: str | Sequence[str] | None = None,
    *,
    key: str = _keys.PSEUDOTIME,
    layout: str = _keys.LAYOUT,
    ax: Axes | Sequence[Axes] | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Drawn:
    """Colour the map by each cell's probability of an end state, with the lineage that leads there.

    Parameters
    ----------
    adata
        The result of `tl.dha_pseudotime` and `tl.dha_layout`.
    fates
        One end state or several: one panel each. By default, all.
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
    >>> options = {"groupby": "bulk_labels", "terminals": ["CD19+ B", "CD56+ NK"]}
    >>> sd.tl.dha_pseudotime(adata, "CD34+", use_rep="X_pca", **options)
    >>> [ax.get_title() for ax in sd.pl.dha_fates(adata, show=False)]
    ['Probability of CD19+ B (across a gap)', 'Probability of CD56+ NK (across a gap)']
    """
    stored, spots = read_lineages(adata, key), read_map(adata, layout)
    require(adata, "obsm", _keys.fates(key), TOOL)
    chances, known = np.asarray(adata.obsm[_keys.fates(key)], float), list(stored.ends["name"])
    if not (wanted := known if fates is None else as_names(fates)):
        raise ValueError("`fates` is empty. Name an end state, or leave it out to draw all.")
    for name in sorted(set(wanted).difference(known)):
        raise KeyError(f"There is no end state {name!r}. {suggest(name, known)}")
    lines = _lines(adata, stored, spots)
    panels = get_panels(ax, len(wanted), columns=3, size=MAP_SIZE)
    for panel, name in zip(panels, wanted, strict=True):
        end = stored.ends.iloc[known.index(name)]
        title = f"Probability of {name}{caveat(end['across_gap'], end['connected'])}"
        draw_cells(panel, adata, spots, title, chances[:, known.index(name)])
        panel.collections[-1].set_clim(0, 1)
        for branch in (branch for branch in lines if stored.paths[known.index(name), branch]):
            _draw_line(panel, *lines[branch], "black", stored.tree["branch"][branch], width=1.2)
        _draw_root(panel, stored, spots)
    return finish(panels, show, return_fig)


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

    times, _ = read_times(adata, key)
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
    rows = drawn_rows(codes, MAX_DOTS)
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


def _lines(
    adata: AnnData, stored: Stored, spots: np.ndarray
) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    ends = {}
    for cell, branch in zip(stored.ends["cell"], stored.ends["branch"], strict=True):
        if (rows := np.flatnonzero((adata.obs_names == cell) & (stored.codes == branch))).size:
            ends[branch] = int(rows[0])
    parents, gaps = stored.tree["parent"].to_numpy(), stored.tree["across_gap"].to_numpy()
    apart = np.isin(stored.codes, stored.ends["branch"][~stored.ends["connected"]])
    codes = np.where(apart, -1, stored.codes)
    return branch_lines(spots, stored.times, codes, parents, gaps, ends)


def _draw_line(
    ax: Axes, line: np.ndarray, on_cells: np.ndarray, shade: str, name: str, width: float = 2
) -> None:
    from matplotlib.patheffects import withStroke

    solid = np.where(on_cells[:, None], line, np.nan)
    halo = withStroke(linewidth=width + 1.5, foreground="white")
    ax.plot(*line.T, "--", color=shade, lw=width / 2, label=name)
    ax.plot(*solid.T, color=shade, lw=width, path_effects=[halo], solid_capstyle="round")


def _draw_root(ax: Axes, stored: Stored, spots: np.ndarray) -> None:
    if (root := np.flatnonzero(stored.times == 0)).size:
        ax.plot(*spots[root[0]], "*", mfc="red", mec="white", ms=20, zorder=5, label="root")


def _label(ax: Axes, name: str, line: np.ndarray) -> None:
    """Write `name` above or below the end of `line`, inside the axes and clear of other names."""
    taken = [text.get_window_extent().padded(3) for text in ax.texts]
    across = round(float(np.interp(line[-1, 0], ax.get_xlim(), (0, 2))))
    text = ax.annotate(
        escape(name),
        tuple(line[-1]),
        (0, 0),
        textcoords="offset points",
        ha=("left", "center", "right")[across],
        va="center",
        size=9,
        zorder=6,
        bbox={"boxstyle": "round,pad=0.15", "fc": "white", "ec": "none", "alpha": 0.8},
    )
    ahead = 1 if line[-1, 1] >= line[-len(line) // 5, 1] else -1
    for rows in (1, -1, 2, -2, 3, -3):
        text.set_position((0, ahead * rows * _ROW))
        if not text.get_window_extent().count_overlaps(taken):
            break
