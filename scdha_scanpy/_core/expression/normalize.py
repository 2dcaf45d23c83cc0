"""Scaling each cell to one depth and taking the log; for the paper, also from 0 to 1."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from ..compute.runtime import spans
from ..compute.stacking import csr, marked

_CACHED_VALUES = 2**18


@dataclass(frozen=True)
class Scaling:
    """The steps of normalisation, in order. A 0 skips its step."""

    base: float = 0.0  # undo log(x + 1) to this base
    depth: float = 0.0  # scale each cell to this total
    log: bool = False  # take log(x + 1)
    minmax: bool = True  # stretch each cell from 0 to 1

    def linear(self, values: np.ndarray) -> np.ndarray:
        return np.exp(values * np.float32(math.log(self.base))) - 1 if self.base else values


def reduce_rows(
    operation: np.ufunc,
    values: np.ndarray,
    ends: np.ndarray,
    empty: float = 0.0,
    dtype: type | None = None,
) -> np.ndarray:
    """Reduce the stored values of each CSR row."""
    out = np.full(len(ends) - 1, empty, dtype or values.dtype)
    filled = np.flatnonzero(np.diff(ends))
    starts = np.append(ends[filled], ends[-1])
    # `reduceat` first converts all that it is given, so it gets what fits the processor's cache.
    for rows in spans(len(filled), _CACHED_VALUES * len(filled) // max(1, len(values))):
        some = values[starts[rows.start] : starts[rows.stop]]
        out[filled[rows]] = operation.reduceat(some, starts[rows] - starts[rows.start], dtype=dtype)
    return out


def take_columns(block: sparse.csr_array, genes: np.ndarray | None) -> sparse.csr_array:
    """A copy of the columns `genes`, which are distinct.

    SciPy's own indexing branches on every value, and takes twice as long.
    """
    if genes is None:
        return block.copy()
    if not len(genes):
        return sparse.csr_array((block.shape[0], 0), dtype=np.float32)
    places = np.full(block.shape[1], -1, np.int32)
    places[genes] = np.arange(len(genes))
    if len(genes) == block.shape[1]:
        return csr(block.data.copy(), places.take(block.indices), block.indptr.copy(), len(genes))
    kept, ends = marked(partial((places >= 0).take, block.indices, mode="wrap"), block.indptr)
    columns = places.take(block.indices.take(kept))
    return csr(block.data.take(kept), columns, ends, len(genes))


def normalize(
    block: sparse.csr_array, scaling: Scaling, genes: np.ndarray | None = None
) -> tuple[sparse.csr_array, np.ndarray]:
    """The normalised values in the columns `genes`, and which cells are flat (empty or constant).

    Totals and ranges come from all columns. Every step keeps the order of a cell's values, so
    the range is found first and the logarithm is taken only where it is needed.
    """
    if negative := bool(block.nnz and block.data.min() < 0):
        if scaling.base or scaling.depth or scaling.log:
            raise ValueError(
                "The matrix has negative values, so it is not expression. Pass the `layer` with "
                "counts or log-normalised values, or transform='none' to take it as it is."
            )
        if scaling.minmax:
            dense = block.toarray()
            block = sparse.csr_array(dense - dense.min(axis=1, keepdims=True))
    values, ends = scaling.linear(block.data), block.indptr
    full = np.diff(ends) == block.shape[1]
    # Summed in float64, so that the order of the genes cannot change the result.
    totals = reduce_rows(np.add, values, ends, dtype=np.float64)
    flat, low, high = totals == 0, *np.zeros((2, len(totals)), np.float32)
    if scaling.minmax or negative or full.any():
        low, high = (reduce_rows(extreme, values, ends) for extreme in (np.minimum, np.maximum))
        flat = (low == high) & (full | (high == 0))
        low *= full
    out = take_columns(csr(values, block.indices, ends, block.shape[1]), genes)
    lengths = np.diff(out.indptr)
    if scaling.depth:
        factor = (scaling.depth / np.where(totals > 0, totals, 1)).astype(np.float32)
        out.data *= np.repeat(factor, lengths)
        low, high = low * factor, high * factor
    if scaling.log:
        for array in (low, high, out.data):
            array += 1
            np.log(array, out=array)  # several times faster than log1p
    if scaling.minmax:
        if full.any():
            out.data -= np.repeat(low, lengths)
        flat |= high <= low
        out.data /= np.repeat(np.where(flat, np.float32(1), high - low), lengths)
    return out, flat
