"""Cells on the 2-D map: one set, or a query over its reference."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.compute.sampling import sample_rows
from .._input.fields import one_of, read_column, read_uns, suggest, whole_number
from .._input.groups import read_grouping
from .._results import keys as _keys
from .._results.embedding import as_names, map_id, projected_spaces, read_obsm
from .._results.provenance import current
from ._colors import MISSING_COLOR
from ._expression import known_genes, read_genes
from ._figure import (
    Drawn,
    categories,
    color_map,
    escape,
    finish,
    get_axes,
    get_panels,
    legend,
    require,
    require_rows,
    settle,
)
from ._labels import label_groups

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Limit: TypeAlias = float | str | Callable[[np.ndarray], float] | None

MAP_SIZE = (4.8, 4.4)
_MAX_POINTS, _VECTOR_POINTS = 200_000, 2_000
_MAX_PARTS, _BACKGROUND_POINTS = 48, 20_000  # of `split_by`, and the grey dots in each panel


def dha(
    adata: AnnData,
    color: str | Sequence[str] | None = None,
    *,
    split_by: str | None = None,
    key: str = _keys.LAYOUT,
    layer: str | None = None,
    use_raw: bool | None = None,
    groups: str | Sequence[str] | None = None,
    palette: Any = None,
    cmap: Any = None,
    vmin: Limit | Sequence[Limit] = None,
    vmax: Limit | Sequence[Limit] = None,
    legend_loc: str | None = "right margin",
    size: float | None = None,
    title: str | Sequence[str] | None = None,
    ncols: int | None = None,
    ax: Axes | Sequence[Axes] | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Drawn:
    """Draw the map, coloured by columns of `obs` or by genes, for at most about 200,000 cells.

    Parameters
    ----------
    adata
        The result of `tl.dha_layout`.
    color
        A column of `obs` or a gene, or several: one panel each. Genes are log-normalised.
    split_by
        A column of `obs`, such as the condition: a panel for each of its values, with the other
        cells in grey. The panels share their axes and colours.
    key
        That call's `key_added`.
    layer, use_raw
        Where genes are read. By default `X`, or `.raw` if that has more genes or `X` is scaled.
    groups
        Colour only these categories, over the other cells in grey.
    palette
        For categories: a list or cycler of colours, a dict of them, or a colour map's name.
    cmap
        For numbers and genes: the colour map.
    vmin, vmax
        The ends of the colour bar: a number, a percentile such as `"p99"`, or a function of the
        values. A list has one for each panel.
    legend_loc
        `"right margin"`, `"on data"` or `None`. On the data, small groups are named from beside.
    size
        Area of each dot, in square points.
    title
        One, or one for each panel.
    ncols
        Panels in a row: by default 3, or a row for each `color` that is split up to 4 ways.
    ax
        One axes for each panel.
    show, return_fig
        Show the figure, or return it, as in Scanpy.

    Returns
    -------
    The figure if `return_fig=True`, the axes if `show=False`, otherwise `None`.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> sd.tl.dha_layout(adata, use_rep="X_pca")
    >>> [ax.get_title() for ax in sd.pl.dha(adata, ["bulk_labels", "CST3"], show=False)]
    ['bulk_labels', 'CST3']
    """
    one_of("legend_loc", legend_loc, ("right margin", "on data", "none", None))
    spots = read_map(adata, key)
    colors = read_colors(adata, color, layer, use_raw)
    count, wanted = len(colors), [] if groups is None else as_names(groups)
    parts = _parts(adata, split_by)
    titles = _for_each_panel("title", title, count * len(parts))
    lows, highs = _for_each_panel("vmin", vmin, count), _for_each_panel("vmax", vmax, count)
    paints = [
        coloring(adata, *entry, palette, wanted, (low, high))
        for entry, low, high in zip(colors, lows, highs, strict=True)
    ]
    known = [name for paint in paints for name in paint.names if name]
    for asked in (name for name in wanted if name not in known):
        raise KeyError(f"No column in `color` has the category {asked!r}. {suggest(asked, known)}")
    style: dict[str, Any] = {"cmap": color_map(cmap), "size": size, "legend_loc": legend_loc}
    columns = len(parts) if 1 < len(parts) <= 4 else 3
    columns = columns if ncols is None else whole_number("ncols", ncols)
    panels = get_panels(ax, count * len(parts), columns=columns, size=MAP_SIZE)
    drawn = []
    for place, (panel, heading) in enumerate(zip(panels, titles, strict=True)):
        (name, values), paint = colors[place // len(parts)], paints[place // len(parts)]
        value, among = parts[place % len(parts)]
        if among is not None:
            paint = _shared_scale(paint, values)
            heading = (f"{name}: {value}" if count > 1 else value) if heading is None else heading
        # Split panels share one legend or colour bar, at the right of their first row.
        style["keyed"] = place % len(parts) == min(len(parts), columns) - 1
        rows = draw_cells(
            panel, adata, spots, name, values, paint=paint, title=heading, among=among, **style
        )
        drawn.append((panel, paint, rows))
    if legend_loc == "on data":
        settle(panels[0])
        for panel, paint, rows in drawn:
            if any(paint.names):
                codes = paint.codes[rows]
                label_groups(
                    panel, spots[rows], np.where(paint.shown[codes], codes, -1), paint.names
                )
    return finish(panels, show, return_fig)


def _parts(adata: AnnData, split_by: str | None) -> list[tuple[str, np.ndarray | None]]:
    """The name of each part, and which cells it has."""
    if split_by is None:
        return [("", None)]
    parts = read_grouping(adata, split_by)
    if not 1 <= len(parts.names) <= _MAX_PARTS:
        raise ValueError(
            f"adata.obs[{split_by!r}] has {len(parts.names):,} different values, and `split_by` "
            f"draws 1 to {_MAX_PARTS} panels. Pass a column such as the condition, or a subset."
        )
    return [(name, parts.codes == code) for code, name in enumerate(parts.names)]


def _shared_scale(paint: Coloring, values: np.ndarray | None) -> Coloring:
    if values is None or not len(known := values[np.isfinite(values)]):
        return paint
    low, high = paint.limits
    limits = known.min() if low is None else low, known.max() if high is None else high
    return replace(paint, limits=limits)


def dha_project(
    adata: AnnData,
    reference: AnnData,
    color: str | None = None,
    *,
    key: str = _keys.REFERENCE,
    ax: Axes | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Drawn:
    """Draw the query's cells over the reference's map, which is grey.

    Parameters
    ----------
    adata
        The query, after `tl.dha_project`.
    reference
        The reference that it was projected on.
    color
        A column of the query's `obs`, such as `"dha_label"`, or a gene.
    key
        That call's `key_added`.
    ax, show, return_fig
        As in :func:`dha`.

    Returns
    -------
    The figure if `return_fig=True`, the axes if `show=False`, otherwise `None`.

    Examples
    --------
    >>> cells = sc.datasets.pbmc68k_reduced()
    >>> reference, query = cells[:500].copy(), cells[500:].copy()
    >>> sd.tl.dha_embed(reference)
    >>> sd.tl.dha_layout(reference)
    >>> sd.tl.dha_project(query, reference)
    >>> ax = sd.pl.dha_project(query, reference, "bulk_labels", show=False)
    >>> [len(dots.get_offsets()) for dots in ax.collections]
    [500, 200]
    """
    require(adata, "obsm", _keys.obsm(key), "tl.dha_project")
    params = (read_uns(adata, key) or {}).get("params", {})
    require_rows(reference)
    stem = _keys.layout(_keys.stem_of(params.get("reference_rep", _keys.LATENT)))
    background = read_obsm(reference, _keys.obsm(stem), "tl.dha_layout", "reference")
    maps = {drawn for _, drawn in projected_spaces(adata, key)} or {params.get("reference_map")}
    if maps != {map_id(background)}:
        raise ValueError(
            "The query was not placed on this reference's current map: the map is newer, or the "
            "reference is another one or a subset. Run `tl.dha_project` again."
        )
    spots = read_obsm(adata, _keys.obsm(_keys.layout(key)), "tl.dha_project")
    ((name, values),) = read_colors(adata, color, None, None)
    ax = get_axes(ax, size=MAP_SIZE)
    rows = drawn_rows(np.zeros(len(background), np.intp))
    dots(ax, *background[rows].T, color="0.85", s=3 * dot_size(len(rows)))
    draw_cells(ax, adata, spots, name, values, size=min(dot_size(len(spots)), dot_size(len(rows))))
    ax.set_title(f"{escape(name or 'Query')} over the reference (grey)")
    return finish(ax, show, return_fig)


def read_map(adata: AnnData, key: str) -> np.ndarray:
    require(adata, "obsm", _keys.obsm(key), "tl.dha_layout")
    spots = read_obsm(adata, _keys.obsm(key), "tl.dha_layout")
    current(adata, key, "tl.dha_layout")
    return spots


def read_colors(
    adata: AnnData, color: str | Sequence[str] | None, layer: str | None, use_raw: bool | None
) -> list[tuple[str | None, np.ndarray | None]]:
    """Each name with its numbers, or with `None` if it is a column of categories."""
    names = [] if color is None else as_names(color)
    genes = [name for name in names if name not in adata.obs.columns]
    for gene in sorted(set(genes).difference(known_genes(adata))) if genes else ():
        near = suggest(gene, [*adata.obs.columns, *known_genes(adata)])
        raise KeyError(f"{gene!r} is neither a column of adata.obs nor a gene. {near}")
    found: dict[str, np.ndarray] = {}
    if genes:
        found.update(zip(genes, read_genes(adata, genes, layer, use_raw).T, strict=True))
    for name in set(names).difference(genes):
        if (column := read_column(adata, name)).dtype.kind in "iuf":
            found[name] = column.to_numpy(float, na_value=np.nan)
    return [(name, found.get(name)) for name in names] or [(None, None)]


def dot_size(count: int) -> float:
    return float(np.clip(12_000 / max(1, count), 0.5, 30))


def drawn_rows(codes: np.ndarray, limit: int = _MAX_POINTS) -> np.ndarray:
    """The cells to draw, shuffled so that no group hides another by coming last."""
    return np.random.default_rng(0).permutation(sample_rows(codes, limit))


def dots(ax: Axes, x: np.ndarray, y: np.ndarray, **style: Any) -> Any:
    style = {"s": dot_size(len(x)), "linewidths": 0, **style}
    return ax.scatter(x, y, rasterized=len(x) > _VECTOR_POINTS, **style)


@dataclass(frozen=True)
class Coloring:
    """The colours of one panel, worked out before any figure is opened."""

    codes: np.ndarray  # each cell's category
    names: list[str]
    colors: list[str]
    shown: np.ndarray  # which categories are in colour; the others are grey and lie beneath
    limits: tuple[float | None, float | None] = None, None


def coloring(
    adata: AnnData,
    name: str | None,
    values: np.ndarray | None,
    palette: Any = None,
    groups: Collection[str] = (),
    limits: tuple[Limit, Limit] = (None, None),
) -> Coloring:
    codes, names, colors = np.zeros(adata.n_obs, np.intp), [""], ["C0"]
    if values is not None:
        low, high = (_limit(limit, values) for limit in limits)
        if low is not None and high is not None and low > high:
            raise ValueError(f"`vmin` is {low:g} for {name!r}, above its `vmax` of {high:g}.")
        return Coloring(codes, names, colors, np.ones(1, bool), (low, high))
    if name is not None:
        codes, names, colors = categories(adata, name, palette)
    shown = np.isin(names, list(groups))
    return Coloring(codes, names, colors, shown | ~shown.any())


def _limit(limit: Limit, values: np.ndarray) -> float | None:
    if callable(limit):
        return float(limit(values))
    if not isinstance(limit, str):
        return None if limit is None else float(limit)
    if not re.fullmatch(r"p(100|\d{1,2}(\.\d+)?)", limit):
        raise ValueError(f"`vmin` and `vmax` take numbers or percentiles as 'p99', not {limit!r}.")
    known = values[np.isfinite(values)]
    return float(np.percentile(known, float(limit[1:]))) if len(known) else None


def _for_each_panel(option: str, value: Any, count: int) -> list[Any]:
    values = list(value) if pd.api.types.is_list_like(value) else [value]
    if len(values) not in (1, count):
        raise ValueError(f"`{option}` has {len(values)} entries for {count} panel(s).")
    return values * (count // len(values))


def draw_cells(
    ax: Axes,
    adata: AnnData,
    spots: np.ndarray,
    name: str | None,
    values: np.ndarray | None,
    *,
    paint: Coloring | None = None,
    cmap: Any = None,
    title: str | None = None,
    size: float | None = None,
    legend_loc: str | None = "right margin",
    among: np.ndarray | None = None,
    keyed: bool = True,
) -> np.ndarray:
    """One panel of the map, for one entry of `read_colors`. Returns the rows that it drew.

    Cells that are not `among` the given ones are grey. A `keyed` panel has a legend or colour bar.
    """
    import matplotlib as mpl

    paint = paint or coloring(adata, name, values)
    rows = drawn_rows(paint.codes)
    size = dot_size(len(rows)) if size is None else size
    if among is not None:
        dots(ax, *spots[rows[~among[rows]][:_BACKGROUND_POINTS]].T, color="0.92", s=size)
        ax.update_datalim(spots[rows])
        rows = rows[among[rows]]
    if values is None:
        rows = rows[np.argsort(paint.shown[paint.codes[rows]], kind="stable")]
        colors = mpl.colors.to_rgba_array(paint.colors)
        colors[~paint.shown] = mpl.colors.to_rgba(MISSING_COLOR)
        dots(ax, *spots[rows].T, c=colors[paint.codes[rows]], s=size)
    else:
        # As in Scanpy, high values lie on top and missing ones beneath.
        rows = rows[np.argsort(np.nan_to_num(values[rows], nan=-np.inf), kind="stable")]
        shades = color_map(cmap).with_extremes(bad=MISSING_COLOR)
        low, high = paint.limits
        style: dict[str, Any] = {"cmap": shades, "vmin": low, "vmax": high, "s": size}
        drawn = dots(ax, *spots[rows].T, c=values[rows], plotnonfinite=True, **style)
        if keyed:  # The strip is taken from this panel, and has room for the bar's numbers too.
            bar = ax.figure.colorbar(drawn, ax=ax, fraction=0.16, pad=0.02, aspect=20, shrink=0.6)
            bar.ax.tick_params(labelsize="small")
    note = f" ({len(rows):,} of {len(spots):,} cells)" * (len(rows) < len(spots))
    title = (name or "") + note if title is None else title
    ax.set(title=escape(title), xlabel="DHA1", ylabel="DHA2", xticks=[], yticks=[])
    if keyed and name is not None and values is None and legend_loc == "right margin":
        listed = [code for code in np.unique(paint.codes) if paint.shown[code]]
        legend(ax, [paint.names[c] for c in listed], [paint.colors[c] for c in listed])
    return rows
