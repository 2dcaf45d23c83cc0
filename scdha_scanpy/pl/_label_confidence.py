"""How sure the transferred labels are."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from anndata import AnnData

from .._results import keys as _keys
from ._figure import Drawn, categories, escape, finish, get_axes, name_ticks, require

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CONFIDENT, _MOST_LABELS = 0.8, 60


def dha_label_confidence(
    adata: AnnData,
    *,
    key: str = _keys.LABEL,
    ax: Axes | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Drawn:
    """Count the cells that got each label: confident ones, unsure ones and novel ones.

    Parameters
    ----------
    adata
        Has been through :func:`~scdha_scanpy.tl.dha_classify`.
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
    >>> sd.tl.dha_classify(query, reference, "bulk_labels")
    >>> int(sum(bar.get_width() for bar in sd.pl.dha_label_confidence(query, show=False).patches))
    200
    """
    confidence = require(adata, "obs", _keys.confidence(key), "tl.dha_classify").to_numpy()
    novel = require(adata, "obs", _keys.novel(key), "tl.dha_classify").to_numpy(dtype=bool)
    codes, names, _ = categories(adata, key)
    sizes = np.bincount(codes, minlength=len(names))
    order = np.argsort(-sizes, kind="stable")[: min(_MOST_LABELS, np.count_nonzero(sizes))]
    ax = get_axes(ax, size=(7, 1.2 + 0.22 * len(order)))
    parts = {
        f"confidence ≥ {_CONFIDENT}": (~novel & (confidence >= _CONFIDENT), "#1f77b4"),
        "less sure": (~novel & (confidence < _CONFIDENT), "#aec7e8"),
        "novel": (novel, "#ff7f0e"),
    }
    left = np.zeros(len(order))
    for name, (cells, color) in parts.items():
        counts = np.bincount(codes[cells], minlength=len(names))[order]
        ax.barh(range(len(order)), counts, left=left, color=color, label=name)
        left = left + counts
    name_ticks(ax.yaxis, [names[code] for code in order])
    ax.set(xlabel="cells", title=escape(key))
    ax.set(xlim=(0, 1.04 * left.max()), ylim=(len(order) - 0.4, -0.6))
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return finish(ax, show, return_fig)
