"""The shallow autoencoder."""

import math
import warnings
from dataclasses import asdict, replace
from numbers import Real
from typing import Any, Literal

from anndata import AnnData

from .._core.waveforms.shallow import MODEL_FORMAT, SCHEDULES, fit_shallow
from .._input.dense import DenseRows, input_params
from .._input.fields import (
    Mask,
    Seed,
    as_seed,
    masked_columns,
    one_of,
    read_layer,
    whole_number,
)
from .._results import keys as _keys
from .._results.provenance import claim


def shallow_embed(
    adata: AnnData,
    *,
    n_comps: int = 3,
    preset: Literal["default", "report"] = "default",
    n_starts: int | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    layer: str | None = None,
    mask_var: Mask = None,
    rng: Seed = 0,
    key_added: str = _keys.SHALLOW,
    copy: bool = False,
) -> AnnData | None:
    """Reduce each row to a few numbers with a one-layer autoencoder.

    Rows are scaled from 0 to 1, encoded through tanh and decoded through a sigmoid, so
    z-scoring them first changes nothing. Several starts train at once. Of those with the
    fewest dead or redundant units, the one with the lowest loss is kept. It is fitted on at
    most 100,000 random rows (fewer if there are over 671 variables) and encodes every row.

    Parameters
    ----------
    adata
        Units by time samples, or any other rows.
    n_comps
        Width of the bottleneck.
    preset
        `"default"` trains 4 starts for 250 steps of 48 centred rows, at a rate of 0.03 that
        falls at the end. `"report"` follows *Dimensionality Reduction on Neural Data*: one
        start, 40 epochs and a batch size of 1, at a constant rate of 0.001.
    n_starts, epochs, batch_size, learning_rate
        Each replaces the preset's value.
    layer
        Entry of `adata.layers` to read instead of `X`.
    mask_var
        The variables to use: a boolean array, or the name of one in `adata.var`.
    rng
        Seed for this call only.
    key_added
        Stem of the fields written.
    copy
        Annotate a copy instead of `adata`.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Fields written:

    `obsm["X_shallow"]` : float32
        The codes, from -1 to 1.
    `uns["shallow"]` : dict
        `params`; `model` (weights, `var_names` and `format`); `losses` (cross-entropy, steps
        by starts); each start's `final_loss` and `live_units`; and `best`, the start kept.

    Examples
    --------
    >>> import anndata as ad, numpy as np, scdha_scanpy as sd
    >>> adata = ad.AnnData(np.random.default_rng(0).normal(size=(100, 20)).cumsum(axis=1))
    >>> sd.tl.shallow_embed(adata)
    >>> adata.obsm["X_shallow"].shape
    (100, 3)
    """
    target = claim(adata, "tl.shallow_embed", key_added, copy)
    one_of("preset", preset, SCHEDULES)
    n_comps, seed = whole_number("n_comps", n_comps), as_seed(rng)
    counts = {"n_starts": n_starts, "epochs": epochs, "batch_size": batch_size}
    changes: dict[str, Any] = {k: whole_number(k, v) for k, v in counts.items() if v is not None}
    if learning_rate is not None:
        if not isinstance(learning_rate, Real) or not 0 < learning_rate < math.inf:
            raise ValueError(f"`learning_rate` must be a positive number, not {learning_rate!r}.")
        changes["learning_rate"] = float(learning_rate)
    schedule = replace(SCHEDULES[preset], **changes)

    rows = DenseRows(read_layer(adata, layer), masked_columns(adata, mask_var))
    model, training = fit_shallow(rows.sample(seed), n_comps, schedule, seed)
    codes = rows.apply(model.encode, "Encoding")
    if (live := training.live_units[training.best]) < n_comps:
        warnings.warn(
            f"The best start uses only {live} of its {n_comps} units. Lower `n_comps` if the rows "
            "vary in no more ways than that; otherwise raise `n_starts` or `epochs`.",
            stacklevel=2,
        )
    params = {"n_comps": n_comps, "preset": preset, **input_params(layer, mask_var), "rng": seed}
    params |= {name: getattr(schedule, name) for name in (*counts, "learning_rate")}
    names = adata.var_names[rows.columns].to_numpy(object)
    record = {
        "params": params,
        "model": {"format": MODEL_FORMAT, "var_names": names, "weights": asdict(model)},
        **asdict(training),
    }
    return target.write(record, obsm={_keys.obsm(key_added): codes})
