"""Plots of `tl.shallow_embed`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from anndata import AnnData

from .._core.compute.sampling import stratified
from .._core.waveforms.rows import unit_range
from .._core.waveforms.shallow import MODEL_FORMAT, Autoencoder
from .._input.dense import DenseRows
from .._input.fields import read_layer, whole_number
from .._input.genes import positions_in
from .._results import keys as _keys
from ._figure import Drawn, categories, escape, finish, get_axes, get_panels, require
from ._scatter3d import read_reduction, scatter3d
from ._waveforms import time_axis

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TOOL = "tl.shallow_embed"
_CURVE_POINTS = 20  # the loss of one minibatch is too noisy to draw


def shallow_embed(
    adata: AnnData,
    color: str | None = None,
    *,
    key: str = _keys.SHALLOW,
    ax: Axes | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Drawn:
    """Draw the autoencoder's first three units in 3-D, for at most about 20,000 rows.

    Parameters
    ----------
    adata
        The result of `tl.shallow_embed`.
    color
        Column of `adata.obs` to colour by.
    key
        That call's `key_added`.
    ax
        Axes made with `projection="3d"`. Two units are drawn flat.
    show, return_fig
        Show the figure, or return it, as in Scanpy.

    Returns
    -------
    The figure if `return_fig=True`, the axes if `show=False`, otherwise `None`.

    Examples
    --------
    >>> import anndata as ad, numpy as np, scdha_scanpy as sd
    >>> adata = ad.AnnData(np.random.default_rng(0).normal(size=(40, 20)))
    >>> sd.tl.shallow_embed(adata)
    >>> sd.pl.shallow_embed(adata, show=False).get_zlabel()
    'unit 3'
    """
    codes, _ = read_reduction(adata, key, _TOOL)
    return finish(scatter3d(adata, codes, color, "unit", ax), show, return_fig)


def shallow_loss(
    adata: AnnData,
    *,
    key: str = _keys.SHALLOW,
    ax: Axes | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Drawn:
    """Draw the learning curve of every start, averaged over stretches of steps.

    Parameters
    ----------
    adata
        The result of `tl.shallow_embed`.
    key
        That call's `key_added`.
    ax
        Axes to draw on.
    show, return_fig
        Show the figure, or return it, as in Scanpy.

    Returns
    -------
    The figure if `return_fig=True`, the axes if `show=False`, otherwise `None`.

    Examples
    --------
    >>> import anndata as ad, numpy as np, scdha_scanpy as sd
    >>> adata = ad.AnnData(np.random.default_rng(0).normal(size=(40, 20)))
    >>> sd.tl.shallow_embed(adata, n_starts=2)
    >>> len(sd.pl.shallow_loss(adata, show=False).lines)
    2
    """
    record = require(adata, "uns", key, _TOOL)
    losses, best = np.asarray(record["losses"]), int(record["best"])
    stretches = np.array_split(np.arange(len(losses)), min(len(losses), _CURVE_POINTS))
    steps = [stretch.mean() + 1 for stretch in stretches]
    curves = np.array([losses[stretch].mean(axis=0) for stretch in stretches])

    ax = get_axes(ax, size=(5, 3.5))
    for other in ax.plot(steps, np.delete(curves, best, axis=1), color="0.7", linewidth=1)[:1]:
        other.set_label("other starts")
    ax.plot(steps, curves[:, best], color="C0", label=f"kept: {record['final_loss'][best]:.4f}")
    ax.set(xlabel="step", ylabel="cross-entropy", title="Learning curve")
    ax.legend(frameon=False)
    return finish(ax, show, return_fig)


def shallow_reconstructions(
    adata: AnnData,
    groupby: str | None = None,
    *,
    n_rows: int = 8,
    key: str = _keys.SHALLOW,
    ax: Axes | Sequence[Axes] | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Drawn:
    """Draw a few random inputs, scaled from 0 to 1, with what the autoencoder makes of them.

    Parameters
    ----------
    adata
        The result of `tl.shallow_embed`, or a subset with the rows to see.
    groupby
        Column of `adata.obs` whose classes each get an equal share of the panels.
    n_rows
        How many rows to draw, one in each panel.
    key
        That call's `key_added`.
    ax
        One axes for each row drawn.
    show, return_fig
        Show the figure, or return it, as in Scanpy.

    Returns
    -------
    The figure if `return_fig=True`, the axes if `show=False`, otherwise `None`.

    Examples
    --------
    >>> import anndata as ad, numpy as np, scdha_scanpy as sd
    >>> adata = ad.AnnData(np.random.default_rng(0).normal(size=(40, 20)).cumsum(axis=1))
    >>> sd.tl.shallow_embed(adata)
    >>> len(sd.pl.shallow_reconstructions(adata, n_rows=4, show=False))
    4
    """
    codes, record = read_reduction(adata, key, _TOOL)
    classes, names, colors = np.zeros(adata.n_obs, np.intp), [""], ["C0"]
    if groupby is not None:
        classes, names, colors = categories(adata, groupby)
    order = np.random.default_rng(0).permutation(adata.n_obs)
    rows = np.sort(stratified(order, classes, whole_number("n_rows", n_rows), floor=1))
    inputs, outputs = _reconstruct(adata, record, rows, codes[rows])

    times, time_label = time_axis(record["model"]["var_names"])
    panels = get_panels(ax, len(rows), size=(2.6, 2.3))
    for panel, i in zip(panels, np.argsort(classes[rows], kind="stable"), strict=True):
        row, group = rows[i], classes[rows[i]]
        panel.plot(times, inputs[i], color="black", linewidth=1, label="input")
        panel.plot(times, outputs[i], "--", color=colors[group], label="decoded")
        title = f"{adata.obs_names[row]}\n{names[group]}".strip()
        panel.set_title(escape(title), fontsize="small")
        panel.set(xlabel=time_label, ylim=(-0.05, 1.05))
    panels[0].legend(frameon=False, fontsize="x-small", handlelength=1.5)
    return finish(panels, show, return_fig)


def _reconstruct(
    adata: AnnData, record: Any, rows: np.ndarray, codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The scaled inputs at `rows` and their decoding, if they still give the stored codes."""
    if record["model"]["format"] != MODEL_FORMAT:
        raise ValueError(f"Another version of scdha_scanpy saved this model. Run `{_TOOL}` again.")
    model, names = Autoencoder(**record["model"]["weights"]), record["model"]["var_names"]
    changed = ValueError(f"The values or variables have changed since `{_TOOL}`. Run it again.")
    columns = positions_in(adata.var_names, names)
    if (columns < 0).any():
        raise changed
    values = DenseRows(read_layer(adata, record["params"].get("layer")), columns).take(rows)
    if not np.allclose(model.encode(values), codes, atol=1e-3):
        raise changed
    return unit_range(values), model.decode(codes)
