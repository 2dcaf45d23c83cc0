"""Checking arguments against an AnnData, and reading its fields."""

import difflib
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .matrix import Matrix

Seed = int | np.random.Generator | None
Mask = str | np.ndarray | None


def as_seed(rng: Seed) -> int:
    """An integer that `uns` can record. A generator or `None` is drawn from."""
    if rng is None or isinstance(rng, np.random.Generator):
        return int(np.random.default_rng(rng).integers(2**31))
    return whole_number("rng", rng, 0)


def whole_number(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"`{name}` must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def one_of(name: str, value: Any, choices: Iterable[Any]) -> None:
    if value not in (choices := list(choices)):
        raise ValueError(f"`{name}` must be one of {choices}, not {value!r}.")


def suggest(wanted: object, known: Iterable[object]) -> str:
    """A sentence with the names nearest to `wanted`, or the first few there are."""
    names = {str(name).lower(): str(name) for name in known if name is not None}
    near = difflib.get_close_matches(str(wanted).lower(), list(names)[:20_000], n=5)
    if near:
        return f"Did you mean {', '.join(repr(names[name]) for name in near)}?"
    return f"It has {list(names.values())[:10]}." if names else "It is empty."


def read_layer(adata: AnnData, layer: str | None, owner: str = "adata") -> Matrix:
    if layer is None:
        return Matrix(adata.X, f"{owner}.X")
    if layer not in adata.layers:
        raise KeyError(f"{owner}.layers has no {layer!r}. {suggest(layer, adata.layers)}")
    return Matrix(adata.layers[layer], f"{owner}.layers[{layer!r}]")


def read_column(adata: AnnData, key: str, owner: str = "adata") -> pd.Series:
    """A column of `obs`, in memory even when the AnnData is lazy."""
    if key not in adata.obs.columns:
        raise KeyError(f"{owner}.obs has no column {key!r}. {suggest(key, adata.obs.columns)}")
    column = adata.obs[key]
    return column if isinstance(column, pd.Series) else adata.obs[[key]].to_memory()[key]


def read_groups(adata: AnnData, key: str | None, owner: str = "adata") -> np.ndarray:
    """Codes from 0 for the batches in `obs[key]`, in order of name; all 0 without a key."""
    if key is None:
        return np.zeros(adata.n_obs, np.intp)
    column = read_column(adata, key, owner)
    if missing := int(column.isna().sum()):
        raise ValueError(
            f"{owner}.obs[{key!r}] has no value for {missing} cell(s). Give each cell a batch, "
            "or remove those cells."
        )
    codes, values = pd.factorize(column)
    return np.argsort(np.argsort(np.asarray(values).astype(str), kind="stable"))[codes]


def loaded(value: Any) -> Any:
    """An entry of `uns` in memory. A lazy AnnData holds dask arrays even there."""
    value = value.to_memory() if hasattr(value, "to_memory") else value
    if isinstance(value, Mapping):
        return {name: loaded(part) for name, part in value.items()}
    return value.compute(scheduler="synchronous") if hasattr(value, "compute") else value


def read_uns(adata: AnnData, key: str) -> Any:
    """`uns[key]` in memory, or None."""
    return loaded(adata.uns.get(key))


def has_field(adata: AnnData, field: str) -> bool:
    """Whether `adata` has a field such as "obs/label"."""
    slot, name = field.split("/", 1)
    holder = getattr(adata, slot)
    return name in (holder.columns if slot in ("obs", "var") else holder)


def read_field(adata: AnnData, field: str) -> Any:
    """A per-cell field such as "obs/label" or "obsm/X_dha", in memory."""
    slot, name = field.split("/", 1)
    return read_column(adata, name) if slot == "obs" else loaded(adata.obsm[name])


def masked_columns(adata: AnnData, mask_var: Mask) -> np.ndarray | slice:
    """The columns that a boolean array, or a boolean column of `var`, selects."""
    if mask_var is None:
        return slice(None)
    if isinstance(mask_var, str):
        if mask_var not in adata.var.columns:
            known = suggest(mask_var, adata.var.columns)
            raise KeyError(f"adata.var has no column {mask_var!r}. {known}")
        mask_var = adata.var[mask_var]
    mask = np.asarray(mask_var)
    if mask.dtype != bool or mask.shape != (adata.n_vars,):
        raise ValueError(f"`mask_var` must be one True or False for each of {adata.n_vars} genes.")
    return np.flatnonzero(mask)
