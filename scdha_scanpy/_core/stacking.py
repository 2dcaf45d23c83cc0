"""Cutting and joining blocks of sparse rows without holding the values twice."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse


class RowStack:
    """Takes float32 blocks one at a time. `sparse.vstack` needs them all, and then copies them."""

    def __init__(self) -> None:
        # A bytearray grows in place, where an array would be copied.
        self._values, self._columns = bytearray(), bytearray()
        self._lengths, self._width = [np.zeros(1, np.int64)], 0

    def add(self, block: sparse.csr_array) -> None:
        self._values += np.ascontiguousarray(block.data, np.float32).data
        self._columns += np.ascontiguousarray(block.indices, np.int32).data
        self._lengths.append(np.diff(block.indptr))
        self._width = block.shape[1]

    def joined(self) -> sparse.csr_array:
        values = np.frombuffer(self._values, np.float32)
        ends = np.concatenate(self._lengths).cumsum()
        return csr(values, np.frombuffer(self._columns, np.int32), ends, self._width)


def stack_rows(blocks: Iterable[sparse.csr_array]) -> sparse.csr_array:
    stack = RowStack()
    for block in blocks:
        stack.add(block)
    return stack.joined()


def slice_rows(matrix: sparse.csr_array, rows: slice) -> sparse.csr_array:
    """Whole rows, with no copy. SciPy's own slicing tests every value's column."""
    ends = matrix.indptr[rows.start : rows.stop + 1]
    values = slice(ends[0], ends[-1])
    return csr(matrix.data[values], matrix.indices[values], ends - ends[0], matrix.shape[1])


def csr(values: np.ndarray, columns: np.ndarray, ends: np.ndarray, width: int) -> sparse.csr_array:
    """Float32 rows with the smallest index type, sharing the arrays that already have those."""
    with np.errstate(over="ignore"):
        values = values.astype(np.float32, copy=False)
    small = np.int32 if len(values) < 2**31 else np.int64
    indices = columns.astype(small, copy=False), ends.astype(small, copy=False)
    return sparse.csr_array((values, *indices), shape=(len(ends) - 1, width))
