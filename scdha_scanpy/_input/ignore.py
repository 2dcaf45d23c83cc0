"""Reading `ignore`: gene programmes by name, and numeric columns of `obs`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.compute.runtime import notice
from .._core.expression.cells import Ignored
from .._core.expression.programmes import MITOCHONDRIAL, PROGRAMMES, in_programme, symbols_among
from .fields import read_column, suggest
from .genes import name_kinds
from .source import Source

Ignore = str | Sequence[str] | None
_NAMES = (*PROGRAMMES, MITOCHONDRIAL)


def ignoring(adata: AnnData, source: Source, ignore: Ignore, quiet: bool = False) -> Source:
    """`source`, with what its models must ignore. A programme's name wins over a column's."""
    names = [] if ignore is None else list(dict.fromkeys(np.atleast_1d(ignore).tolist()))
    if not names:
        return source
    symbols = symbols_among(name_kinds(source.var))[source.cells.read.columns]
    found = {name: np.flatnonzero(in_programme(symbols, name)) for name in names if name in _NAMES}
    columns = [_covariate(adata, name) for name in names if name not in found]
    covariates = np.column_stack([np.empty((adata.n_obs, 0)), *columns])
    ignored = Ignored([genes for genes in found.values() if len(genes)], covariates)
    params = {**source.params, "ignore": names}
    for name in (name for name, genes in found.items() if not len(genes)):
        note = (
            f"ignore={name!r} had no effect: no gene has the human or mouse symbol of one in that "
            "programme. Score it yourself, and pass that column of `obs`."
        )
        if not quiet:
            notice(note)
        params["notes"] = [*params.get("notes", []), note]
    return replace(source, cells=replace(source.cells, ignored=ignored), params=params)


def _covariate(adata: AnnData, name: str) -> np.ndarray:
    if name not in adata.obs.columns:
        raise KeyError(
            f"`ignore` takes {', '.join(map(repr, _NAMES))} and numeric columns of adata.obs, not "
            f"{name!r}. {suggest(name, [*_NAMES, *adata.obs.columns])}"
        )
    column = read_column(adata, name)
    if not pd.api.types.is_numeric_dtype(column):
        raise ValueError(
            f"adata.obs[{name!r}] is not numeric, so `ignore` cannot take it. For donors, samples "
            "or protocols, pass it as `batch_key`."
        )
    values = column.to_numpy(np.float64, na_value=np.nan)
    if missing := int((~np.isfinite(values)).sum()):
        raise ValueError(
            f"adata.obs[{name!r}] has no finite value for {missing} cell(s). Fill those in, or "
            "remove the cells."
        )
    return values
