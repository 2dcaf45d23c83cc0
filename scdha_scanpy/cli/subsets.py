"""The work is done on some of the cells. The others keep their rows."""

import tempfile
from collections.abc import Iterable, Mapping
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

from .._input.hdf5 import StoredRows
from .._input.source import open_source
from .._results import keys as _keys
from .._results.provenance import provenance_of
from .earlier import placed_rows
from .quality import called

_UNIT_SAMPLE, _BLOCK_CELLS = 3_000, 10_000
_COPIED_VALUES = 2**23  # stored ones; with more, a copy costs more than picking rows in every pass
_SPILLED_BYTES = 2**27  # the latents of 250,000 cells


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


def some_cells(
    adata: ad.AnnData, rows: np.ndarray, results: bool = True, copy: bool = False
) -> ad.AnnData:
    """As `adata[rows].copy()`, but matrices that are on disk stay there.

    Large ones in memory are not copied either, unless `copy`. Without `results`, it has neither
    `obsm` nor our records in `uns`.
    """

    def take(matrix: Any) -> Any:
        if matrix is None or len(rows) == adata.n_obs:
            return matrix
        matrix = matrix.tocsr() if sparse.issparse(matrix) else matrix
        in_memory = isinstance(matrix, np.ndarray) or sparse.issparse(matrix)
        if in_memory and (copy or matrix.size <= _COPIED_VALUES):
            return matrix[rows]
        return SomeRows(matrix, rows)

    return ad.AnnData(
        take(adata.X),
        obs=adata.obs.iloc[rows].copy(),
        var=adata.var.copy(),
        uns={k: v for k, v in adata.uns.items() if results or not provenance_of(adata, k)},
        obsm={name: _rows_of(values, rows) for name, values in adata.obsm.items() if results},
        layers={name: take(layer) for name, layer in adata.layers.items() if name is not None},
        raw=adata.raw and {"X": take(adata.raw.X), "var": adata.raw.var},
    )


def _rows_of(values: Any, rows: np.ndarray) -> Any:
    if isinstance(values, pd.DataFrame):
        return values.iloc[rows]
    return values if len(rows) == values.shape[0] else values[rows]


def usable_cells(adata: ad.AnnData) -> ad.AnnData:
    """The cells that shaped an earlier run's results, so that its output can be a reference."""
    if _keys.LATENT not in adata.obsm:
        return adata
    placed = placed_rows(adata) & called(adata, "ok")
    return adata if placed.all() else some_cells(adata, np.flatnonzero(placed))


def cell_fields(adata: ad.AnnData, records: Iterable[str]) -> list[str]:
    """What these results wrote for each cell, such as "obs/dha_cluster"."""
    fields = (field for name in records for field in provenance_of(adata, name)["fields"])
    return [field for field in dict.fromkeys(fields) if field.startswith(("obs/", "obsm/"))]


def put_back(
    whole: ad.AnnData,
    part: ad.AnnData,
    rows: np.ndarray,
    new: Iterable[str],
    others: tuple[np.ndarray, Mapping[str, Any]] | None = None,
) -> None:
    """Give `whole` the `new` results of `part`, which is its `rows`.

    The rest get no value, unless `others` has their rows and their values of each field. `part` may
    lose its large arrays.
    """
    for slot in ("obs", "obsm", "layers"):
        for name in set(getattr(whole, slot).keys()) - set(getattr(part, slot).keys()):
            del getattr(whole, slot)[name]  # outdated by the new results
    for field in cell_fields(part, new):
        slot, name = field.split("/", 1)
        values = getattr(part, slot)[name]
        columns = values.columns if isinstance(values, pd.DataFrame) else None
        if isinstance(values, np.ndarray) and values.nbytes > _SPILLED_BYTES:
            del values
            spread = _spread_through_file(part, name, rows, whole.n_obs)
        else:
            spread = _spread(values, rows, whole.n_obs)
        if others is not None:
            spread[others[0]] = others[1][field]
        if columns is not None:
            spread = pd.DataFrame(spread, whole.obs_names, columns)
        getattr(whole, slot)[name] = spread
    whole.var, whole.uns = part.var, part.uns


def _spread(values: Any, rows: np.ndarray, count: int) -> Any:
    if isinstance(values, pd.Series) and values.dtype.kind != "f":
        if values.dtype.kind in "biu":
            values = values.convert_dtypes()  # to the type that has a missing value
        return values.set_axis(rows).reindex(range(count)).array.copy()
    values = np.asarray(values)
    spread = np.full((count, *values.shape[1:]), np.nan, values.dtype)
    spread[rows] = values
    return spread


def _spread_through_file(part: ad.AnnData, name: str, rows: np.ndarray, count: int) -> np.ndarray:
    """Takes the array out of `part.obsm`: two copies of a million cells' latents are 1 GiB."""
    width, kind = part.obsm[name].shape[1], part.obsm[name].dtype
    with tempfile.TemporaryFile() as file:
        file.write(np.ascontiguousarray(part.obsm.pop(name)).data)
        file.seek(0)
        spread = np.full((count, width), np.nan, kind)
        for block in np.array_split(rows, len(rows) // _BLOCK_CELLS + 1):
            stored = file.read(len(block) * width * kind.itemsize)
            spread[block] = np.frombuffer(stored, kind).reshape(-1, width)
    return spread


class SomeRows(ad.abc.CSRDataset):
    """The ascending `rows` of a matrix, dense or sparse, as `Matrix` reads it."""

    format = "csr"

    def __init__(self, matrix: Any, rows: np.ndarray) -> None:
        self.shape, self.dtype = (len(rows), matrix.shape[1]), matrix.dtype
        if isinstance(matrix, SomeRows):
            matrix, rows = matrix._matrix, matrix._rows[rows]
        elif sparse.issparse(matrix) or getattr(matrix, "backend", None) == "hdf5":
            matrix = StoredRows(matrix)
        self._matrix: Any = matrix
        self._rows: np.ndarray = rows

    def __getitem__(self, index: Any) -> Any:
        rows = self._rows[index]
        # Where few rows are skipped, zarr and dense files are quicker at one read and a copy.
        are_close = isinstance(index, slice) and rows[-1] - rows[0] < 2 * len(rows)
        if are_close and not isinstance(self._matrix, StoredRows):
            return self._matrix[rows[0] : rows[-1] + 1][rows - rows[0]]
        return self._matrix[rows]

    def to_memory(self) -> Any:
        return self[:]
