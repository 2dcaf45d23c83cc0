"""The dot plot of `tl.dha_markers`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.layout.dendrogram import dendrogram
from .._input.fields import whole_number
from .._input.groups import Groups, read_grouping
from .._results import keys as _keys
from .._results.embedding import as_names, in_groups
from .._results.markers import read_markers, read_tree, tree_key
from ._expression import by_symbol, gene_labels, gene_means
from ._figure import (
    MISSING_COLOR,
    Drawn,
    categories,
    color_map,
    escape,
    finish,
    get_axes,
    require,
    shorten,
)
from ._tree import flag_words, type_names, with_name

if TYPE_CHECKING:
    from collections.abc import Sequence

    from matplotlib.axes import Axes

_COLUMNS, _MOST_GENES = 50, 5  # by default: genes in all, and at most for one group
_MAX_COLUMNS, _ROWS = 1_000, 60
_CELL, _FONT = 0.19, 8  # the side of a dot's square in inches, and the labels' size in points
_CHARACTER = 0.068  # inches, at that size
_KEY_SHARES = (0.1, 0.5, 1.0)


def dha_markers(
    adata: AnnData,
    n_genes: int | None = None,
    *,
    genes: str | Sequence[str] | Mapping[str, Sequence[str]] | None = None,
    groupby: str | None = None,
    key: str = _keys.MARKERS,
    groups: str | Sequence[str] | None = None,
    gene_symbols: str | None = None,
    layer: str | None = None,
    use_raw: bool | None = None,
    scale: bool = True,
    cmap: Any = "Reds",
    ax: Axes | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Drawn:
    """Draw each group's top genes as dots, with the groups in the order of the cluster tree.

    A dot's area is the share of cells that express the gene, and its colour their mean log
    expression. A group's name and flags stand beside it.

    Parameters
    ----------
    adata
        The result of `tl.dha_markers`.
    n_genes
        For each group. By default 1 to 5, so that about 50 are drawn in all.
    genes
        Your own genes instead, or a dict of them under headings. They are read from the matrix,
        which may hold counts, and `tl.dha_markers` need not have run.
    groupby
        With `genes`, the column of `obs` with the groups. By default that of the markers, or else
        the clusters.
    key
        That call's `key_added`.
    groups
        Draw only these groups' genes, across all the groups. Of more than 60 groups, it draws
        these and their neighbours in the tree; by default, the largest.
    gene_symbols
        A column of `var` with the names to write for the genes. `genes` may be such names.
    layer, use_raw
        The matrix that `genes` are read from, as in `tl.dha_markers`.
    scale
        Colour each gene relative to the group where it is highest.
    cmap
        The colour map.
    ax, show, return_fig
        As in :func:`dha`.

    Returns
    -------
    The figure if `return_fig=True`, the axes if `show=False`, otherwise `None`.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> sd.tl.dha_markers(adata, "bulk_labels")
    >>> ax = sd.pl.dha_markers(adata, 3, groups="CD19+ B", show=False)
    >>> sorted(label.get_text() for label in ax.get_xticklabels())
    ['CD79A', 'CD79B', 'MS4A1']
    """
    cmap, record = color_map(cmap), None
    if genes is None or (key in adata.uns and groupby is None):
        require(adata, "uns", key, "tl.dha_markers")
        record = read_markers(adata, key)
        if groupby not in (None, groupby := str(record["params"]["groupby"])):
            raise ValueError(
                f"{key!r} has the markers of {groupby!r}. Pass `genes`, or run `tl.dha_markers` "
                "on the other groups."
            )
    groupby = groupby or _keys.CLUSTER
    grouping = read_grouping(adata, groupby)
    picked = (
        None if groups is None else np.unique(grouping.codes[in_groups(adata, groupby, groups)])
    )
    order = _shown(_tree_order(adata, groupby, grouping), grouping.sizes, picked)
    names = grouping.names[order]
    if record is not None and genes is None:
        owners = names if picked is None else names[np.isin(order, picked)]
        if n_genes is None:
            n_genes = int(np.clip(round(_COLUMNS / len(owners)), 1, _MOST_GENES))
        chosen = _top_genes(record["table"], owners, whole_number("n_genes", n_genes))
        stored = record["dots"] if chosen["gene"].isin(record["dots"]["genes"]).all() else None
        layer, use_raw = record["params"].get("layer"), bool(record["params"]["use_raw"])
    else:
        chosen, stored = _own_genes(adata, genes, gene_symbols), None
    if stored is None:
        stats = gene_means(adata, list(chosen["gene"]), grouping, layer, use_raw)
        mean, share = stats.mean[order], stats.share[order]
    else:
        at = np.ix_(
            pd.Index(stored["groups"]).get_indexer(names),
            pd.Index(stored["genes"]).get_indexer(chosen["gene"]),
        )
        mean, share = stored["mean"][at], stored["share"][at]
    if scale:
        mean = mean / mean.max(axis=0).clip(1e-9)
    written = gene_labels(adata, chosen["gene"], gene_symbols)
    types, flags = type_names(adata, grouping, groupby)[order], flag_words(record)
    labels = [
        shorten(with_name(name, kind)) + flags.get(name, "")
        for name, kind in zip(names, types, strict=True)
    ]
    color_of = dict(zip(*categories(adata, groupby)[1:], strict=True))

    margins = _CHARACTER * np.array([max(map(len, labels)), max(map(len, written))]) + (1.8, 0.4)
    if genes is not None:  # a heading may stand upright
        margins[1] += _CHARACTER * max(len(shorten(heading)) for heading in chosen["group"])
    size = _CELL * np.array([max(len(written), 4), max(len(names), 11)]) + margins
    cell = (
        _CELL if ax is None else min(_CELL, *np.divide(ax.bbox.size, share.T.shape) / ax.figure.dpi)
    )
    ax = get_axes(ax, size=(size[0], size[1]))
    colors = [color_of.get(name, MISSING_COLOR) for name in names]
    _draw_grid(ax, labels, written, colors)
    _draw_headings(ax, chosen["group"].to_numpy(), color_of if genes is None else None, len(names))
    if len(names) < len(grouping.names):
        shown = f"{len(names)} of {len(grouping.names):,} groups; choose others with groups="
        ax.set_xlabel(shown, size=_FONT, color="0.4")
    _draw_dots(ax, mean, share, 0.9 * 72 * cell, cmap, scale)
    return finish(ax, show, return_fig)


def _tree_order(adata: AnnData, groupby: str, grouping: Groups) -> np.ndarray:
    """The groups by the mean place of their cells along the tree; without one, as they are."""
    key = tree_key(adata, groupby)
    if key is None or (tree := read_tree(adata, key, None)) is None:
        return np.arange(len(grouping.names))
    leaves = tree.cells.codes
    places = pd.Series(np.where(leaves < 0, np.nan, dendrogram(tree.linkage).place[leaves]))
    means = places.groupby(grouping.codes).mean().reindex(range(len(grouping.names)))
    return np.argsort(means.to_numpy(), kind="stable")


def _shown(order: np.ndarray, sizes: np.ndarray, picked: np.ndarray | None) -> np.ndarray:
    """The groups of `order` that fit on a page: the largest, or those around the `picked`."""
    if picked is None:
        priority = -sizes[order]
    else:
        places = np.flatnonzero(np.isin(order, picked))
        priority = np.abs(np.arange(len(order))[:, None] - places).min(axis=1)
    count = max(_ROWS, 0 if picked is None else len(picked))
    return order[np.sort(np.argsort(priority, kind="stable")[:count])]


def _own_genes(adata: AnnData, genes: Any, gene_symbols: str | None) -> pd.DataFrame:
    lists = genes if isinstance(genes, Mapping) else {"": genes}
    pairs = [(str(name), gene) for name, some in lists.items() for gene in as_names(some)]
    table = _checked(pd.DataFrame(pairs, columns=["group", "gene"]), "`genes`")
    return table.assign(gene=by_symbol(adata, table["gene"], gene_symbols))


def _checked(table: pd.DataFrame, arguments: str) -> pd.DataFrame:
    if not 1 <= len(table) <= _MAX_COLUMNS:
        raise ValueError(
            f"There are {len(table):,} marker genes to draw, and the plot takes 1 to "
            f"{_MAX_COLUMNS:,}. Change {arguments}."
        )
    return table


def _top_genes(table: pd.DataFrame, owners: np.ndarray, count: int) -> pd.DataFrame:
    """Each owner's best genes. One that several groups list goes to the one it marks best."""
    table = table[table["group"].isin(owners)].groupby("group").head(2 * count)
    table = table.sort_values("score", ascending=False, kind="stable").drop_duplicates("gene")
    table = _checked(table.groupby("group").head(count), "`n_genes` or `groups`")
    return table.iloc[np.argsort(pd.Index(owners).get_indexer(table["group"]), kind="stable")]


def _draw_headings(
    ax: Axes, owners: np.ndarray, color_of: dict[str, str] | None, height: int
) -> None:
    """Whose each run of genes is: by a group's colour below them, or else in words above."""
    starts = np.flatnonzero(np.r_[True, owners[1:] != owners[:-1]])
    ax.vlines(starts[1:] - 0.5, -0.6, height - 0.4, "0.88", lw=0.6, zorder=0)
    if color_of is not None:
        colors = [color_of.get(owner, MISSING_COLOR) for owner in owners]
        ax.bar(range(len(owners)), 0.3, 1, height - 0.4, color=colors)
        return
    for start, stop in zip(starts, [*starts[1:], len(owners)], strict=True):
        heading = escape(shorten(owners[start]))
        turn = 90 * (len(heading) * _CHARACTER > (stop - start) * _CELL)
        spot = (start + stop - 1) / 2, -0.8
        ax.text(*spot, heading, size=_FONT, rotation=turn, ha="center", va="bottom")


def _draw_grid(ax: Axes, names: list[str], genes: list[str], colors: list[str]) -> None:
    """The labels, with each group's colour beside its row."""
    ax.barh(range(len(names)), 0.3, 0.9, -0.9, color=colors)
    ax.hlines(range(len(names)), -0.6, len(genes) - 0.4, "0.94", lw=0.5, zorder=0)
    ax.set_yticks(range(len(names)), map(escape, names), size=_FONT)
    ax.set_xticks(range(len(genes)), map(escape, genes), size=_FONT, rotation=90, style="italic")
    ax.set(xlim=(-0.9, len(genes) - 0.4), ylim=(len(names) - 0.1, -0.6))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.grid(False)


def _draw_dots(
    ax: Axes, mean: np.ndarray, share: np.ndarray, largest: float, cmap: Any, scale: bool
) -> None:
    """The dots, and the keys to their size and colour. `largest` is a diameter in points."""
    from matplotlib.lines import Line2D
    from matplotlib.transforms import ScaledTranslation

    y, x = np.indices(share.shape).reshape(2, -1)
    style: dict[str, Any] = {"cmap": cmap, "vmin": 0, "edgecolors": "0.35", "linewidths": 0.25}
    drawn = ax.scatter(x, y, largest**2 * share.ravel(), mean.ravel(), **style)
    # The keys hang from the top right corner and keep their size, however large the grid is.
    inches = ax.figure.dpi_scale_trans + ScaledTranslation(1, 1, ax.transAxes)  # type: ignore[arg-type]
    ax.legend(
        [Line2D([], [], marker="o", ls="", ms=largest * s**0.5, color="0.5") for s in _KEY_SHARES],
        [f"{s:.0%}" for s in _KEY_SHARES],
        title="cells expressing",
        loc="upper left",
        bbox_to_anchor=(0.1, 0),
        bbox_transform=inches,
        frameon=False,
        fontsize=_FONT,
        title_fontsize=_FONT,
        labelspacing=0.7,
    )
    bar = ax.figure.colorbar(drawn, cax=ax.inset_axes((0.3, -2, 0.1, 0.85), transform=inches))
    bar.set_label("mean log expression" + "\n(of the highest)" * scale, size=_FONT)
    bar.ax.tick_params(labelsize=_FONT)
