"""Cells on the 2-D map: one set, or a query over its reference."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from anndata import AnnData

from .._adata import keys as _keys
from .._adata.embedding import as_names, map_id, projected_spaces, read_obsm
from .._adata.fields import one_of, read_column, read_uns, suggest
from .._adata.provenance import current
from .._core.waveforms.splits import sample_rows
from ._expression import known_genes, read_expression
from ._figure import (
    MISSING_COLOR,
    Drawn,
    categories,
    escape,
    finish,
    get_axes,
    get_panels,
    legend,
    require,
    require_rows,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAP_SIZE = (4.8, 4.4)
_MAX_POINTS, _VECTOR_POINTS = 200_000, 2_000


def dha(
    adata: AnnData,
    color: str | Sequence[str] | None = None,
    *,
    key: str = _keys.LAYOUT,
    layer: str | None = None,
    use_raw: bool | None = None,
    legend_loc: str | None = "right margin",
    size: float | None = None,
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
    key
        That call's `key_added`.
    layer, use_raw
        Where genes are read. By default `X`, or `.raw` if `X` is gene-scaled or lacks a gene.
    legend_loc
        `"right margin"`, `"on data"` or `None`.
    size
        Area of each dot, in square points.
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
    one_of("legend_loc", legend_loc, ("right margin", "on data", None))
    spots = read_map(adata, key)
    colors = read_colors(adata, color, layer, use_raw)
    panels = get_panels(ax, len(colors), columns=3, size=MAP_SIZE)
    for panel, (name, values) in zip(panels, colors, strict=True):
        draw_cells(panel, adata, spots, name, values, size=size, legend_loc=legend_loc)
    return finish(panels, show, return_fig)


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
        found.update(zip(genes, read_expression(adata, genes, layer, use_raw).T, strict=True))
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


def draw_cells(
    ax: Axes,
    adata: AnnData,
    spots: np.ndarray,
    name: str | None,
    values: np.ndarray | None,
    *,
    size: float | None = None,
    legend_loc: str | None = "right margin",
) -> None:
    """One panel of the map, for one entry of `read_colors`."""
    import matplotlib as mpl
    from matplotlib.patheffects import withStroke

    codes, names, colors = np.zeros(len(spots), np.intp), [""], ["C0"]
    if name is not None and values is None:
        codes, names, colors = categories(adata, name)
    rows = drawn_rows(codes)
    size = dot_size(len(rows)) if size is None else size
    if values is None:
        dots(ax, *spots[rows].T, c=mpl.colors.to_rgba_array(colors)[codes[rows]], s=size)
    else:
        # As in Scanpy, high values lie on top and missing ones beneath.
        rows = rows[np.argsort(np.nan_to_num(values[rows], nan=-np.inf), kind="stable")]
        shades = mpl.colormaps[mpl.rcParams["image.cmap"]].with_extremes(bad=MISSING_COLOR)
        drawn = dots(ax, *spots[rows].T, c=values[rows], cmap=shades, plotnonfinite=True, s=size)
        ax.figure.colorbar(drawn, ax=ax, fraction=0.04, pad=0.02, aspect=30)
    note = f" ({len(rows):,} of {len(spots):,} cells)" * (len(rows) < len(spots))
    ax.set(title=escape(name or "") + note, xlabel="DHA1", ylabel="DHA2", xticks=[], yticks=[])
    if name is None or values is not None:
        return
    present = np.unique(codes)
    if legend_loc == "right margin":
        legend(ax, [names[c] for c in present], [colors[c] for c in present])
    halo = [withStroke(linewidth=2, foreground="white")]
    for code in present if legend_loc == "on data" else ():
        x, y = np.median(spots[rows[codes[rows] == code]], axis=0)
        ax.text(x, y, escape(names[code]), ha="center", va="center", size=8, path_effects=halo)
