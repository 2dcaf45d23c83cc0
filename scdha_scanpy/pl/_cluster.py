"""Plots of `tl.dha_cluster`: why this many clusters, and how far the replicates agree."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from anndata import AnnData

from .._input.fields import read_uns
from .._input.groups import follow, read_grouping
from .._results import keys as _keys
from .._results.markers import read_tree
from .._results.provenance import provenance_of
from ._figure import Drawn, finish, get_axes, name_ticks, require_current

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TOOL = "tl.dha_cluster"
_CURVES = {
    "support": "the split that makes k",
    "index_1": "index 1: between / total",
    "index_2": "index 2: change in within",
}
_LEAST_K = 15  # shown even when few clusters were found


def dha_cluster(
    adata: AnnData,
    *,
    key: str = _keys.CLUSTER,
    ax: Axes | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Drawn:
    """Draw the evidence for each number of clusters, and mark the number taken.

    That is the strength of each split, which parts types above 1, or the paper's two indices
    after `method="spectral"`.

    Parameters
    ----------
    adata
        The result of `tl.dha_cluster`.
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
    >>> sd.tl.dha_cluster(adata, use_rep="X_pca")
    >>> sd.pl.dha_cluster(adata, show=False).get_ylabel()
    'strength'
    """
    from matplotlib.ticker import MaxNLocator

    record = require_current(adata, key, _TOOL)
    evidence, params = record["evidence"], record["params"]
    ks, taken = np.asarray(evidence["k"]), int(params["n_clusters"])
    shown = ks <= max(_LEAST_K, 2 * taken)
    ax = get_axes(ax, size=(5.5, 3.8))
    for name in filter(evidence.__contains__, _CURVES):
        ax.plot(ks[shown], np.asarray(evidence[name])[shown], "o-", ms=4, label=_CURVES[name])
    if "support" in evidence:
        ax.axhline(1, color="0.5", linestyle="--", linewidth=1, label="types part above this")
    how = "found" if params["automatic"] else "asked for"
    ax.axvline(taken, color="C3", linewidth=1, label=f"k = {taken}, {how} ({params['method']})")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="number of clusters, k", ylabel="strength" if "support" in evidence else "index")
    ax.set_title("Evidence for the number of clusters")
    ax.legend(frameon=True, edgecolor="none", fontsize="small")
    return finish(ax, show, return_fig)


def dha_agreement(
    adata: AnnData,
    *,
    key: str = _keys.CLUSTER,
    ax: Axes | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Drawn:
    """Draw how far each replicate of the clustering agrees with each cluster, from 0 to 1.

    Parameters
    ----------
    adata
        The result of `tl.dha_cluster`.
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
    >>> sd.tl.dha_cluster(adata, n_clusters=4, use_rep="X_pca")
    >>> len(sd.pl.dha_agreement(adata, show=False).get_xticks())
    4
    """
    agreement = require_current(adata, key, _TOOL)["agreement"]
    table = np.asarray(agreement["members"])
    replicates, clusters = table.shape
    ax = get_axes(ax, size=(np.clip(2 + 0.22 * clusters, 4.5, 16), 1.6 + 0.25 * replicates))
    image = ax.imshow(table, vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, pad=0.02, aspect=12, label="agreement")
    name_ticks(ax.xaxis, _present_names(adata, key, agreement["clusters"]))
    name_ticks(ax.yaxis, range(1, replicates + 1))
    ax.set(xlabel="cluster", ylabel="replicate", title="Agreement of the replicates")
    ax.grid(False)
    return finish(ax, show, return_fig)


def _present_names(adata: AnnData, key: str, recorded: np.ndarray) -> list[str]:
    """The clusters' names after any renaming. Subtypes let the tree follow merged ones too."""
    names = {}
    if (tree := read_tree(adata, key, None)) is not None:
        names = dict(zip(read_uns(adata, key)["tree"]["types"], tree.types, strict=True))
    elif key in adata.obs.columns:
        groups = read_grouping(adata, key)
        whole = adata.n_obs == len(provenance_of(adata, key)["cell_tags"])
        # Clusters are recorded largest first, so the sizes of a whole set tell which is which.
        sizes = np.sort(groups.sizes)[::-1] * (whole and len(recorded) == len(groups.names))
        places = zip(recorded, follow(recorded, sizes, groups), strict=True)
        names = {old: groups.names[place] for old, place in places if place >= 0}
    return [str(names.get(name, name)) for name in recorded]
