"""Cells with nothing in them: the work is done without them, and they keep their rows."""

from collections.abc import Iterable
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

from .._input.source import open_source
from .._results import keys as _keys
from .._results.provenance import provenance_of

_UNIT_SAMPLE = 3_000


def filled_rows(adata: ad.AnnData, transform: str | None, **reading: Any) -> np.ndarray:
    """The cells that are neither all zero nor constant, over the genes that will be used."""
    source = open_source(
        adata, use_raw=None, transform=transform or "auto", size=_UNIT_SAMPLE, seed=0, **reading
    )
    read = source.cells.read
    flat = source.matrix.stack(lambda block, _: read(block, slice(0))[1], "Checking cells")
    if flat.all():
        raise ValueError(
            f"Every cell of {source.matrix.name} is empty. Check the input, or `layer`."
        )
    return np.flatnonzero(~flat)


def some_cells(adata: ad.AnnData, rows: np.ndarray) -> ad.AnnData:
    """As `adata[rows].copy()`, but matrices that are on disk stay there."""

    def take(matrix: Any) -> Any:
        if matrix is None or len(rows) == adata.n_obs:
            return matrix
        if isinstance(matrix, np.ndarray) or sparse.issparse(matrix):
            return (matrix.tocsr() if sparse.issparse(matrix) else matrix)[rows]
        return _SomeRows(matrix, rows)

    return ad.AnnData(
        take(adata.X),
        obs=adata.obs.iloc[rows].copy(),
        var=adata.var.copy(),
        uns=dict(adata.uns),
        obsm=dict(ad.AnnData(obs=adata.obs[[]], obsm=dict(adata.obsm))[rows].copy().obsm),
        layers={name: take(layer) for name, layer in adata.layers.items() if name is not None},
        raw=adata.raw and {"X": take(adata.raw.X), "var": adata.raw.var},
    )


def without_unassigned(adata: ad.AnnData) -> ad.AnnData:
    """An earlier run's output without its empty cells, so that it can serve as a reference."""
    if _keys.LATENT not in adata.obsm:
        return adata
    placed = np.isfinite(np.asarray(adata.obsm[_keys.LATENT])[:, 0])
    return adata if placed.all() else some_cells(adata, np.flatnonzero(placed))


def put_back(whole: ad.AnnData, part: ad.AnnData, rows: np.ndarray, new: Iterable[str]) -> None:
    """Give `whole` the `new` results of `part`, which is its `rows`. The rest get no value."""
    for slot in ("obs", "obsm", "layers"):
        for name in set(getattr(whole, slot).keys()) - set(getattr(part, slot).keys()):
            del getattr(whole, slot)[name]  # outdated by the new results
    for record in new:
        for slot, name in (field.split("/", 1) for field in provenance_of(part, record)["fields"]):
            if slot in ("obs", "obsm"):
                getattr(whole, slot)[name] = _spread(
                    getattr(part, slot)[name], rows, whole.obs_names
                )
    whole.var, whole.uns = part.var, part.uns


def _spread(values: Any, rows: np.ndarray, names: pd.Index) -> Any:
    if isinstance(values, np.ndarray):
        return _spread(pd.DataFrame(values), rows, names).to_numpy()
    if isinstance(values, pd.Series) and values.dtype.kind in "biu":
        values = values.convert_dtypes()  # to the type that has a missing value
    spread = values.set_axis(rows).reindex(range(len(names))).set_axis(names)
    return spread.array if isinstance(spread, pd.Series) else spread


class _SomeRows(ad.abc.CSRDataset):
    """The ascending `rows` of a matrix on disk, dense or sparse, as `Matrix` reads it."""

    def __init__(self, matrix: Any, rows: np.ndarray) -> None:
        self._matrix, self._rows = matrix, rows
        self.shape, self.dtype = (len(rows), matrix.shape[1]), matrix.dtype
        self.format = getattr(matrix, "format", "csr")

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, tuple):  # whole columns, of a matrix that is stored by column
            return self._matrix[index][self._rows]
        rows = self._rows[index]
        if isinstance(index, slice) and rows[-1] - rows[0] < 2 * len(rows):
            return self._matrix[rows[0] : rows[-1] + 1][rows - rows[0]]
        return self._matrix[rows]

    def to_memory(self) -> Any:
        return self[:, :]
