"""How much classification accuracy survives each reduction."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .. import tl
from .._core.compute.runtime import info, progress
from .._core.compute.sampling import sample_rows
from .._core.waveforms.components import Components, fit_pca
from .._core.waveforms.shallow import SCHEDULES, fit_shallow
from .._core.waveforms.splits import holdout
from .._core.waveforms.tune_knn import score_knn
from .._input.dense import DenseRows, count_or_share, input_params
from .._input.fields import (
    Mask,
    masked_columns,
    read_column,
    read_layer,
    suggest,
    whole_number,
)
from .._input.matrix import Matrix
from .._results import keys as _keys
from .._results.provenance import claim

_BUILT_IN = ("unreduced", "pca", "shallow", "dha")
_SMALLER = "Lower `max_cells` or pass `mask_var`."


def compare_reductions(
    adata: AnnData,
    label_key: str,
    *,
    methods: str | Sequence[str] = ("unreduced", "pca", "shallow"),
    seeds: Iterable[int] = (0, 1, 2, 3, 4),
    layer: str | None = None,
    mask_var: Mask = None,
    n_comps: float = 3,
    test_size: float = 0.1,
    n_folds: int = 5,
    leeway: int = 3,
    max_cells: int | None = 10_000,
    key_added: str = _keys.REDUCTIONS,
    copy: bool = False,
) -> AnnData | None:
    """Score reductions by how well Euclidean kNN recovers the labels from them.

    Each seed makes one stratified split, shared by all methods. A reduction is fitted on the
    training rows. There, k rises from 1 until `leeway` further values fail to improve the
    cross-validated accuracy. That k then classifies the test rows.

    Parameters
    ----------
    adata
        Labelled rows.
    label_key
        Column of `adata.obs` with the classes. Rows with no label are left out, and a class
        of one is never tested.
    methods
        Any of `"unreduced"`, `"pca"`, `"shallow"` (as `shallow_embed`), `"dha"` (`dha_embed`,
        then `dha_project` for the test rows) and keys of `adata.obsm`. An `obsm` entry is used
        as it is, so whatever made it has seen the test rows.
    seeds
        One seed for each split, such as `range(20)`. It also seeds the fits and the folds.
    layer
        Entry of `adata.layers` to read instead of `X`; `"zscore"` for waveforms.
    mask_var
        The variables to use: a boolean array, or the name of one in `adata.var`.
    n_comps
        Dimensions of `"pca"` and `"shallow"`. Between 0 and 1, as many as PCA needs to explain
        that share of the training rows' variance.
    test_size
        Share of rows held out, raised if need be to as many rows as there are classes.
    n_folds
        Folds of the search for k. Classes may have fewer members than that.
    leeway
        How many values of k are tried beyond the best so far.
    max_cells
        Larger data is cut to this many rows, keeping rare classes. `None` uses all.
    key_added
        Name of the result.
    copy
        Annotate a copy instead of `adata`.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Fields written:

    `uns["reductions"]["table"]` : DataFrame
        One row for each `method` and `seed`: `k`, `test_accuracy`, `train_accuracy` (each
        training row votes for itself too), `balanced_accuracy` (mean recall of the classes in
        the test rows) and `seconds` (the search and the test, without the fit).
    `uns["reductions"]` : dict
        Also `params`; `n_cells` used; `dimensions`, one for each row of the table; and `chance`,
        the test accuracy of always naming the largest training class.

    Examples
    --------
    >>> import anndata as ad, numpy as np, scdha_scanpy as sd
    >>> shapes = np.repeat([np.arange(8.0), np.arange(8.0)[::-1]], 30, axis=0)
    >>> adata = ad.AnnData(np.random.default_rng(0).normal(shapes))
    >>> adata.obs["label"] = np.repeat(["rising", "falling"], 30)
    >>> sd.tl.compare_reductions(adata, "label", seeds=[0])
    >>> adata.uns["reductions"]["table"][["method", "test_accuracy"]]
          method  test_accuracy
    0  unreduced            1.0
    1        pca            1.0
    2    shallow            1.0
    """
    target = claim(adata, "tl.compare_reductions", key_added, copy)
    methods, seeds = _check_methods(adata, methods), _check_seeds(seeds)
    n_comps = count_or_share(n_comps)
    n_folds, leeway = whole_number("n_folds", n_folds, 2), whole_number("leeway", leeway)
    if not isinstance(test_size, Real) or not 0 < test_size < 1:
        raise ValueError(f"`test_size` must be a share between 0 and 1, not {test_size!r}.")
    labels = read_column(adata, label_key)
    used, codes = _labelled_rows(labels, max_cells)

    columns = masked_columns(adata, mask_var)
    given = {name: _read_obsm(adata, name, used) for name in methods if name not in _BUILT_IN}
    values = np.empty((len(used), 0))
    if len(given) < len(methods):
        values = DenseRows(read_layer(adata, layer), columns).take(used, _SMALLER)

    rows, chance = [], []
    for seed in progress(seeds, "Comparing reductions"):
        train, test = holdout(codes, test_size, seed)
        chance.append(np.mean(codes[test] == np.bincount(codes[train]).argmax()))
        split = _Split(values[train], values[test], adata.var_names[columns], n_comps, seed)
        for name in methods:
            if name in given:
                known, unseen = given[name][train], given[name][test]
            else:
                known, unseen = split.reduce(name)
            scores = score_knn(
                known, codes[train], unseen, codes[test], n_folds=n_folds, leeway=leeway, seed=seed
            )
            rows.append({"method": name, "seed": seed, **scores, "dimensions": known.shape[1]})
    table = pd.DataFrame(sorted(rows, key=lambda row: methods.index(str(row["method"]))))
    record = {
        "params": {
            "label_key": label_key,
            "methods": methods,
            "seeds": seeds,
            **input_params(layer, mask_var),
            "n_comps": n_comps,
            "test_size": float(test_size),
            "n_folds": n_folds,
            "leeway": leeway,
            "max_cells": max_cells,
        },
        "dimensions": table.pop("dimensions").to_numpy(),
        "table": table,
        "n_cells": len(used),
        "chance": float(np.mean(chance)),
    }
    return target.write(record, reads=[f"obs/{label_key}"], summary=True)


class _Split:
    """Training and test rows, reduced by models that have seen only the former."""

    def __init__(
        self, train: np.ndarray, test: np.ndarray, names: pd.Index, n_comps: float, seed: int
    ) -> None:
        self.train, self.test, self.names = train, test, names
        self.n_comps, self.seed = n_comps, seed

    def reduce(self, method: str) -> tuple[np.ndarray, np.ndarray]:
        if method == "unreduced":
            return self.train, self.test
        if method == "dha":
            return self._dha()
        if method == "pca":
            return self._pca.encode(self.train), self._pca.encode(self.test)
        width = int(self.n_comps) or len(self._pca.axes)
        model, _ = fit_shallow(self.train, width, SCHEDULES["default"], self.seed)
        return model.encode(self.train), model.encode(self.test)

    @cached_property
    def _pca(self) -> Components:
        return fit_pca(self.train, self.n_comps, self.seed)

    def _dha(self) -> tuple[np.ndarray, np.ndarray]:
        train, test = AnnData(self.train), AnnData(self.test)
        train.var_names = test.var_names = self.names
        signed = min(self.train.min(), self.test.min()) < 0
        units: dict[str, Any] = {"transform": "none"} if signed else {}
        tl.dha_embed(train, rng=self.seed, **units)
        tl.dha_project(test, train, **units)
        return train.obsm[_keys.LATENT], test.obsm[_keys.obsm(_keys.REFERENCE)]


def _check_methods(adata: AnnData, methods: str | Sequence[str]) -> list[str]:
    names = list(dict.fromkeys([methods] if isinstance(methods, str) else methods))
    if not names:
        raise ValueError(f"`methods` is empty. Name any of {_BUILT_IN} or keys of adata.obsm.")
    for name in names:
        if name not in _BUILT_IN and name not in adata.obsm:
            raise KeyError(
                f"The method {name!r} is neither one of {_BUILT_IN} nor a key of adata.obsm. "
                f"{suggest(name, [*_BUILT_IN, *adata.obsm])}"
            )
    return names


def _check_seeds(seeds: Iterable[int]) -> list[int]:
    listed = list(dict.fromkeys(seeds)) if isinstance(seeds, Iterable) else []
    if not listed:
        raise ValueError(f"`seeds` must list a seed for each split, as range(20) does: {seeds!r}.")
    return [whole_number("seeds", seed, 0) for seed in listed]


def _labelled_rows(labels: pd.Series, max_cells: int | None) -> tuple[np.ndarray, np.ndarray]:
    """The rows to use, and their classes numbered in order of appearance."""
    codes = pd.factorize(labels)[0]
    used = np.flatnonzero(codes >= 0)
    if max_cells is not None:
        used = used[sample_rows(codes[used], whole_number("max_cells", max_cells))]
    if len(used) < len(labels):
        info(f"Comparing on {len(used):,} labelled rows of {len(labels):,}.")
    if np.count_nonzero(np.bincount(codes[used]) > 1) < 2:
        raise ValueError(
            f"adata.obs[{labels.name!r}] needs two classes of at least two rows each among the "
            f"{len(used)} labelled rows used. Pass a `label_key` that holds classes."
        )
    return used, codes[used]


def _read_obsm(adata: AnnData, key: str, used: np.ndarray) -> np.ndarray:
    values = adata.obsm[key]
    values = values.to_numpy() if isinstance(values, pd.DataFrame) else values
    values = values[:, None] if len(values.shape) == 1 else values
    return DenseRows(Matrix(values, f"adata.obsm[{key!r}]")).take(used, _SMALLER)
