"""Cutting and joining blocks of sparse rows without holding the values twice."""

import copy
from collections.abc import Callable, Iterable
from functools import lru_cache

import numpy as np
from scipy import sparse


class RowStack:
    """Takes up to `n_rows` rows, a block at a time. `sparse.vstack` would hold them twice."""

    def __init__(self, n_rows: int) -> None:
        self._values, self._columns = np.empty(0, np.float32), np.empty(0, np.int32)
        self._ends, self._rows, self._width = np.zeros(n_rows + 1, np.int64), 0, 0

    def add(self, block: sparse.csr_array) -> None:
        height, self._width = block.shape
        start, rows = int(self._ends[self._rows]), self._rows + height
        stop = start + block.nnz
        if stop > len(self._values):
            # Room for all rows at the density so far, and more: what stays unused costs nothing.
            room = 3 * stop * len(self._ends) // (2 * rows)
            self._values, self._columns = (
                _moved(a[:start], room) for a in (self._values, self._columns)
            )
        self._values[start:stop], self._columns[start:stop] = block.data, block.indices
        self._ends[self._rows + 1 : rows + 1] = block.indptr[1:] + np.int64(start)
        self._rows = rows

    def joined(self) -> sparse.csr_array:
        ends = self._ends[: self._rows + 1]
        for array in (self._values, self._columns):
            array.resize(ends[-1], refcheck=False)
        return csr(self._values, self._columns, ends, self._width)


def _moved(array: np.ndarray, room: int) -> np.ndarray:
    out = np.empty(room, array.dtype)
    out[: len(array)] = array
    return out


def stack_rows(blocks: Iterable[sparse.csr_array], n_rows: int) -> sparse.csr_array:
    stack = RowStack(n_rows)
    for block in blocks:
        stack.add(block)
    return stack.joined()


def slice_rows(matrix: sparse.csr_array, rows: slice) -> sparse.csr_array:
    """Whole rows, with no copy. SciPy's own slicing tests every value's column."""
    ends = matrix.indptr[rows.start : rows.stop + 1]
    values = slice(ends[0], ends[-1])
    return csr(matrix.data[values], matrix.indices[values], ends - ends[0], matrix.shape[1])


def marked(mark: Callable[..., object], ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions that `mark(out=mask)` sets, and how many lie before each of `ends`."""
    size = int(ends[-1])
    # Padded with true values: under a tenth of those, `flatnonzero` branches on every one.
    mask = np.empty(size + size // 8, bool)
    mark(out=mask[:size])
    mask[size:] = True
    places = np.flatnonzero(mask)
    ends = np.searchsorted(places, ends)
    return places[: ends[-1]], ends


@lru_cache(maxsize=64)
def _empty(height: int, width: int) -> sparse.csr_array:
    """A matrix to make shallow copies of. SciPy's constructor takes twenty times as long."""
    rows = sparse.csr_array((height, width), dtype=np.float32)
    rows.indptr = rows.indices  # so that the cache holds nothing of the matrix's size
    return rows


def csr(values: np.ndarray, columns: np.ndarray, ends: np.ndarray, width: int) -> sparse.csr_array:
    """Float32 rows with the smallest index type, sharing the arrays that already have those."""
    with np.errstate(over="ignore"):
        values = values.astype(np.float32, copy=False)
    small = np.int32 if len(values) < 2**31 else np.int64
    # Set afterwards, since the constructor copies any view of a much larger array.
    rows = copy.copy(_empty(len(ends) - 1, width))
    rows.data, rows.indices = values[: ends[-1]], columns[: ends[-1]].astype(small, copy=False)
    rows.indptr = ends.astype(small, copy=False)
    return rows
