"""The tree of types and subtypes."""

from __future__ import annotations

import itertools
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from anndata import AnnData

from .._core.expression.flags import FLAG_WORDS
from .._core.layout.dendrogram import Dendrogram, dendrogram, fold
from .._input.fields import loaded
from .._input.groups import Groups, read_grouping
from .._input.marker_lists import UNKNOWN
from .._results import keys as _keys
from .._results.embedding import in_groups
from .._results.markers import SubtypeTree, names_of, read_markers, read_tree
from .._results.names import read_names
from .._results.provenance import results
from ._expression import gene_labels
from ._figure import (
    MISSING_COLOR,
    Drawn,
    categories,
    escape,
    finish,
    get_axes,
    require_current,
    shorten,
)

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from matplotlib.axes import Axes

# Lengths are in inches, and so are the horizontal units of the axes.
_ROW, _BARE_ROW, _BARE_STEP, _BAR = 0.3, 0.2, 0.25, 0.8
_FONT, _GENE_FONT = 8, 7
_CHARACTER, _GENE_CHARACTER = 0.07, 0.066
_BETWEEN_TYPES = "0.45"
_SUPPORT = ((0.9, "0.1", "90% or more"), (0.6, "0.7", "60 to 90%"), (0, "1", "under 60%"))
_MAX_ROWS = 80  # a larger tree has its lowest branches folded


def dha_tree(
    adata: AnnData,
    *,
    key: str = _keys.CLUSTER,
    markers: str | None = _keys.MARKERS,
    groups: str | Sequence[str] | None = None,
    gene_symbols: str | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Drawn:
    """Draw the tree of types and subtypes, with their sizes and each split's support and genes.

    Each branch shows the two genes that are most clearly higher on its side of the split. The
    names from `tl.dha_annotate` and the flags from `tl.dha_markers` are added. Branch lengths mean
    nothing: they make room for genes. Above 80 subtypes, the lowest branches are folded.

    Parameters
    ----------
    adata
        The result of `tl.dha_cluster`, and of `tl.dha_markers` for the genes.
    key, markers
        Those calls' `key_added`. With `markers=None` the tree is narrower, and has no genes.
    groups
        Draw only the smallest branch that holds these types.
    gene_symbols
        A column of `var` with the names to write for the genes.
    ax, show, return_fig
        As in :func:`dha`.

    Returns
    -------
    The figure if `return_fig=True`, the axes if `show=False`, otherwise `None`.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> sd.tl.dha_cluster(adata, use_rep="X_pca")
    >>> sd.tl.dha_markers(adata)
    >>> "CD79A" in [text.get_text() for text in sd.pl.dha_tree(adata, show=False).texts]
    True
    """
    params = require_current(adata, key, "tl.dha_cluster")["params"]
    if markers not in (None, _keys.MARKERS):
        require_current(adata, str(markers), "tl.dha_markers")
    tree = read_tree(adata, key, markers)
    if tree is None:
        if params.get("restrict_to"):
            remedy = "without `restrict_to`, on all cells or on a subset"
        elif params["method"] != "hierarchy":
            remedy = "with method='hierarchy'"
        else:  # clusters halved beyond the tree's leaves, or a file from before the tree
            remedy = "with a lower `n_clusters`, if you set one"
        raise ValueError(f"adata.uns[{key!r}] has no tree. Run `tl.dha_cluster` again, {remedy}.")
    subtypes, types = _leaf_labels(adata, key, tree, markers)
    wanted = None if groups is None else np.unique(tree.cells.codes[in_groups(adata, key, groups)])
    tree, subtypes, types = _folded(tree, subtypes, types, wanted)
    shape = dendrogram(tree.linkage, even=True)
    genes = {
        int(node): gene_labels(adata, side[:2], gene_symbols)
        for row, sides in tree.genes.items()
        for node, side in zip(shape.children[row], sides, strict=True)
    }
    longest = max(map(len, itertools.chain(*genes.values())), default=0)
    step = max(_BARE_STEP, _GENE_CHARACTER * longest + 0.12)
    color_of = {}
    if key in adata.obs.columns:
        color_of = dict(zip(*categories(adata, key)[1:], strict=True))
    colors = np.array([color_of.get(name, MISSING_COLOR) for name in tree.types], dtype=object)

    left, rows = -step * shape.height[-1] - 0.2, len(subtypes)
    bars = _CHARACTER * max(6, *map(len, subtypes)) + 0.2
    bands = bars + _BAR + _CHARACTER * len(f"{tree.sizes.max():,}") + 0.2
    right = max(bands + _CHARACTER * max(map(len, types)) + 0.3, left + 4.6)
    ax = get_axes(ax, size=(right - left, (_ROW if genes else _BARE_ROW) * (rows + 1) + 0.5))
    ax.set(xlim=(left, right), ylim=(rows - 0.4, -1.4))
    ax.set_axis_off()
    _draw_branches(ax, tree, shape, step, colors, genes)
    _draw_support(ax, tree, shape, step)
    order = shape.order
    _draw_leaves(ax, subtypes[order], tree.sizes[order], colors[order], bars)
    _draw_types(ax, types[order], colors[order], bands)
    return finish(ax, show, return_fig)


def type_names(adata: AnnData, groups: Groups, column: str) -> np.ndarray:
    """The name that `tl.dha_annotate` gave to all cells of each group of `column`, or None.

    A group with several names, such as naive and memory B cells, has the one that covers them.
    """
    names = np.full(len(groups.names), None)
    if _keys.TYPE not in adata.obs.columns or column == _keys.TYPE:
        return names
    types = read_grouping(adata, _keys.TYPE)
    mixed = groups.codes[groups.commonest(types)[groups.codes] != types.codes]
    found = names_of(groups, types)
    with suppress(ValueError):  # the column is the user's own, or its record is stale
        record = read_names(adata)
        for table, key in (("clusters", "groupby"), ("types", "types_key")):
            if table in record and str(record["params"][key]) == column:
                common = record[table].astype(object).set_index("cluster")["common"]
                names[:] = [common.get(name) or None for name in groups.names]
    found = np.where(np.isin(np.arange(len(names)), mixed), names, found)
    return np.where(found == UNKNOWN, np.full(len(names), None), found)


def with_name(group: str, name: str | None) -> str:
    return f"{group}: {name}" if name and name != group else group


def flag_words(record: Mapping[str, Any] | None) -> dict[str, str]:
    """What to write after each flagged group of a record of markers."""
    if record is None:
        return {}
    words = record["flags"].astype(object).groupby("group")["flag"]
    return {name: f" [{', '.join(map(FLAG_WORDS.__getitem__, flags))}]" for name, flags in words}


def _flags_of(adata: AnnData, column: str) -> dict[str, str]:
    """Those from any current markers of `obs[column]`."""
    for name, provenance in results(adata).items():
        if provenance["tool"] == "tl.dha_markers":
            with suppress(ValueError):
                if str(loaded(adata.uns[name]["params"]["groupby"])) == column:
                    return flag_words(read_markers(adata, name))
    return {}


def _leaf_labels(
    adata: AnnData, key: str, tree: SubtypeTree, markers: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """The text for each leaf and for its type, which takes a name that all its leaves have."""
    named = type_names(adata, tree.cells, _keys.fine(key))
    subtypes, types = tree.subtypes.copy(), tree.types.copy()
    for kind in set(tree.types):
        leaves = np.flatnonzero(tree.types == kind)
        if len(set(named[leaves])) == 1:
            types[leaves] = with_name(kind, named[leaves[0]])
        else:
            subtypes[leaves] = [with_name(subtypes[leaf], named[leaf]) for leaf in leaves]

    def flagged(labels: np.ndarray, groups: np.ndarray, column: str) -> np.ndarray:
        flags = {} if markers is None else _flags_of(adata, column)
        pairs = zip(labels, groups, strict=True)
        return np.array([shorten(label) + flags.get(group, "") for label, group in pairs], object)

    return flagged(subtypes, tree.subtypes, _keys.fine(key)), flagged(types, tree.types, key)


def _folded(
    tree: SubtypeTree, subtypes: np.ndarray, types: np.ndarray, wanted: np.ndarray | None
) -> tuple[SubtypeTree, np.ndarray, np.ndarray]:
    """The branch that holds the `wanted` leaves, in at most `_MAX_ROWS` rows, and their labels."""
    under, rows, linkage = fold(tree.linkage, wanted, _MAX_ROWS)
    first = np.array([leaves[tree.sizes[leaves].argmax()] for leaves in under])
    subtypes, types = subtypes[first], types[first]
    for row, leaves in enumerate(under):
        if len(leaves) > 1:
            subtypes[row] = f"{len(leaves)} subtypes"
        if (more := len(set(tree.types[leaves])) - 1) > 0:
            types[row] += f" and {more} more"
    part = replace(
        tree,
        subtypes=tree.subtypes[first],
        types=tree.types[first],
        sizes=np.array([tree.sizes[leaves].sum() for leaves in under]),
        linkage=linkage,
        support=tree.support[rows],
        genes={new: tree.genes[old] for new, old in enumerate(rows) if old in tree.genes},
    )
    return part, subtypes, types


def _draw_branches(
    ax: Axes,
    tree: SubtypeTree,
    shape: Dendrogram,
    step: float,
    colors: np.ndarray,
    genes: dict[int, list[str]],
) -> None:
    """Branches within a type have its colour. Genes stand above and below their branch."""
    from matplotlib.collections import LineCollection

    x, y, lines, shades = -step * shape.height, shape.place, [], []
    for parent, pair in enumerate(shape.children, len(colors)):
        for node in pair:
            lines.append([(x[parent], y[parent]), (x[parent], y[node]), (x[node], y[node])])
            under = shape.members[node]
            shades.append(colors[under][0] if len(set(tree.types[under])) == 1 else _BETWEEN_TYPES)
            for gene, side in zip(genes.get(node, ()), (-1, 1), strict=False):
                spot = x[parent] + 0.06, y[node] + 0.23 * side + 0.02
                ax.text(*spot, escape(gene), size=_GENE_FONT, style="italic", va="center")
    ax.add_collection(LineCollection(lines, colors=shades, linewidths=1.1), autolim=False)


def _draw_support(ax: Axes, tree: SubtypeTree, shape: Dendrogram, step: float) -> None:
    joins, left = slice(len(tree.subtypes), None), np.ones(len(tree.support), bool)
    for least, shade, label in _SUPPORT:
        now = left & (tree.support >= least)
        spots = -step * shape.height[joins][now], shape.place[joins][now]
        ax.plot(*spots, "o", ms=5, mfc=shade, mec="0.1", mew=0.6, label=label)
        left &= ~now
    ax.legend(
        title="support for the split",
        loc="upper left",
        bbox_to_anchor=(0, 0),
        ncols=len(_SUPPORT),
        alignment="left",
        frameon=False,
        fontsize=_FONT,
        title_fontsize=_FONT,
        handletextpad=0,
        borderaxespad=0,
    )


def _draw_leaves(
    ax: Axes, names: np.ndarray, sizes: np.ndarray, colors: np.ndarray, bars: float
) -> None:
    widths = _BAR * sizes / sizes.max()
    ax.barh(range(len(names)), widths, 0.55, bars, color=list(colors))
    for row, (name, size, width) in enumerate(zip(names, sizes, widths, strict=True)):
        ax.text(0.06, row, escape(name), size=_FONT, va="center")
        ax.text(bars + width + 0.04, row, f"{size:,}", size=_GENE_FONT, va="center", color="0.3")
    for x, heading in ((0.06, "subtype"), (bars, "cells")):
        ax.text(x, -0.9, heading, size=_FONT, va="center", color="0.4")


def _draw_types(ax: Axes, names: np.ndarray, colors: np.ndarray, x: float) -> None:
    ax.text(x, -0.9, "type", size=_FONT, va="center", color="0.4")
    for name, run in itertools.groupby(range(len(names)), names.__getitem__):
        rows = list(run)
        ax.bar(x, len(rows) - 0.2, 0.07, rows[0] - 0.4, align="edge", color=colors[rows[0]])
        ax.text(
            x + 0.13, sum(rows) / len(rows), escape(name), size=_FONT, va="center", weight="bold"
        )
