"""Plots of `tl.pca_embed`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from anndata import AnnData

from .._input.fields import whole_number
from .._results import keys as _keys
from ._figure import Drawn, finish, get_panels
from ._scatter3d import read_reduction, scatter3d

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TOOL = "tl.pca_embed"


def pca_embed(
    adata: AnnData,
    color: str | None = None,
    *,
    key: str = _keys.PCS,
    ax: Axes | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Drawn:
    """Draw the first three principal components in 3-D, for at most about 20,000 rows.

    Parameters
    ----------
    adata
        The result of `tl.pca_embed`.
    color
        Column of `adata.obs` to colour by.
    key
        That call's `key_added`; `"pca"` draws the result of `scanpy.pp.pca`.
    ax
        Axes made with `projection="3d"`. Two components are drawn flat.
    show, return_fig
        Show the figure, or return it, as in Scanpy.

    Returns
    -------
    The figure if `return_fig=True`, the axes if `show=False`, otherwise `None`.

    Examples
    --------
    >>> import anndata as ad, numpy as np, scdha_scanpy as sd
    >>> adata = ad.AnnData(np.random.default_rng(0).normal(size=(40, 20)))
    >>> sd.tl.pca_embed(adata)
    >>> sd.pl.pca_embed(adata, show=False).get_zlabel()
    'PC 3'
    """
    scores, _ = read_reduction(adata, key, _TOOL)
    return finish(scatter3d(adata, scores, color, "PC", ax), show, return_fig)


def pca_scree(
    adata: AnnData,
    *,
    n_comps: int = 20,
    key: str = _keys.PCS,
    ax: Sequence[Axes] | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Drawn:
    """Draw each component's share of the variance, and the running total beside it.

    Parameters
    ----------
    adata
        The result of `tl.pca_embed`.
    n_comps
        How many components to draw; those kept are always drawn, and marked.
    key
        That call's `key_added`; `"pca"` draws the result of `scanpy.pp.pca`.
    ax
        Two axes to draw on.
    show, return_fig
        Show the figure, or return it, as in Scanpy.

    Returns
    -------
    The figure if `return_fig=True`, the axes if `show=False`, otherwise `None`.

    Examples
    --------
    >>> import anndata as ad, numpy as np, scdha_scanpy as sd
    >>> adata = ad.AnnData(np.random.default_rng(0).normal(size=(40, 20)))
    >>> sd.tl.pca_embed(adata, n_comps=0.9)
    >>> scree, total = sd.pl.pca_scree(adata, show=False)
    """
    from matplotlib.ticker import MaxNLocator, PercentFormatter

    scores, record = read_reduction(adata, key, _TOOL)
    kept = scores.shape[1]
    shares = np.asarray(record["variance_ratio"])[: max(kept, whole_number("n_comps", n_comps))]
    numbers, total = np.arange(1, len(shares) + 1), np.cumsum(shares)

    scree, running = panels = get_panels(ax, 2, size=(4.2, 3.5))
    scree.bar(numbers, shares, color=np.where(numbers <= kept, "C0", "0.75"))
    scree.set(xlabel="component", ylabel="variance explained", title="Scree")
    running.plot(numbers, total, color="0.5", marker=".")
    running.plot(
        kept, total[kept - 1], "o", color="C0", label=f"{kept} kept: {total[kept - 1]:.1%}"
    )
    running.set(xlabel="components", ylim=(0, 1.03), title="Cumulative variance")
    running.legend(loc="best", frameon=False)
    for panel in panels:
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        panel.yaxis.set_major_formatter(PercentFormatter(1))
    return finish(panels, show, return_fig)
