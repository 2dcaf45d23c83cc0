"""Rows of a CSR matrix in an HDF5 file, read by many threads at once.

h5py holds one lock for the whole process while it waits for the disk or inflates a gzipped chunk.
Here it only finds a plain chunk, or fetches a gzipped one. The thread that asked then reads the
first from the file, or inflates the second with libdeflate, which is twice as fast as zlib.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import deflate
import h5py
import numpy as np
from scipy import sparse

from .._core.compute.runtime import parallel, spans
from .._core.compute.stacking import csr

Runs = list[list[int]]  # ascending starts and stops

_GZIP, _SHUFFLE = h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE
_TASK_VALUES = 2**20  # enough to outweigh the cost of handing them to a thread
_LARGEST_CHUNK = 2**24  # values; every thread holds one, so larger ones are left to h5py


class StoredRows:
    """A CSR matrix or a `CSRDataset`, indexed by a slice or by positions: for a file, ascending."""

    def __init__(self, matrix: Any) -> None:
        self._width = matrix.shape[1]
        self._readers: list[Callable[[Runs], np.ndarray]]
        if sparse.issparse(matrix):
            self._ends = matrix.indptr
            self._readers = [partial(_joined, part) for part in (matrix.data, matrix.indices)]
        else:
            self._ends = matrix.group["indptr"][...].astype(np.int64)
            self._readers = [Vector(matrix.group[part]).read for part in ("data", "indices")]

    def __getitem__(self, rows: slice | np.ndarray) -> sparse.csr_array:
        index = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
        starts, stops = self._ends[index], self._ends[index + 1]
        gap = starts[1:] != stops[:-1]  # rows that touch are read as one run
        runs = np.column_stack([starts[np.r_[True, gap]], stops[np.r_[gap, True]]]).tolist()
        values, columns = (read(runs) for read in self._readers)
        return csr(values, columns, np.r_[0, np.cumsum(stops - starts)], self._width)


def _joined(values: Any, runs: Runs) -> np.ndarray:
    pieces = [values[start:stop] for start, stop in runs]
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


class Vector:
    """A dataset of one dimension."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self._dataset, self._dtype, self._length = dataset, dataset.dtype, len(dataset)
        plan = dataset.id.get_create_plist()
        self._filters = [plan.get_filter(i)[0] for i in range(plan.get_nfilters())]
        self._chunk = dataset.chunks[0] if dataset.chunks else _LARGEST_CHUNK
        self._offsets = {} if self._filters else _chunk_offsets(dataset, self._chunk)
        gzipped = self._filters in ([_GZIP], [_SHUFFLE, _GZIP])
        self._by_chunk = (gzipped or bool(self._offsets)) and self._chunk <= _LARGEST_CHUNK

    def __getitem__(self, span: slice) -> np.ndarray:
        return self.read([[span.start, span.stop]])

    def whole(self) -> np.ndarray:
        out = np.empty(self._length, self._dtype)

        def fill(span: slice) -> None:
            out[span] = self[span]

        height = self._chunk * max(1, _TASK_VALUES // self._chunk)
        list(parallel(fill, spans(self._length, height), "Reading"))
        return out

    def read(self, runs: Runs) -> np.ndarray:
        """The values from each start to its stop, joined."""
        if runs[-1][1] > self._length:
            raise OSError(f"{self._dataset.name} is shorter than `indptr` says: a damaged file.")
        if not self._by_chunk:
            return _joined(self._dataset, runs)
        out = np.empty(sum(stop - start for start, stop in runs), self._dtype)
        file = self._dataset.file.id.get_vfd_handle() if self._offsets else -1
        filled, held = 0, None
        for start, stop in runs:
            for first in range(start - start % self._chunk, stop, self._chunk):
                low, high = max(start - first, 0), min(stop - first, self._chunk)
                piece = out[filled : (filled := filled + high - low)]
                if self._offsets:
                    at = self._offsets[first] + low * out.itemsize
                    if os.preadv(file, [piece.data], at) < piece.nbytes:
                        raise OSError(f"{self._dataset.name} is cut short: a damaged file.")
                    continue
                if first != held:
                    held, chunk = first, self._inflated(first)
                piece[:] = chunk[low:high]
        return out

    def _inflated(self, first: int) -> np.ndarray:
        """The chunk that starts at `first`."""
        # h5py deals with a chunk that was never written, skipped a filter, or is damaged.
        with suppress(RuntimeError, OSError, deflate.DeflateError):
            skipped, stored = self._dataset.id.read_direct_chunk((first,))
            size = self._chunk * self._dtype.itemsize
            if not skipped and len(raw := deflate.zlib_decompress(stored, size)) == size:
                if _SHUFFLE in self._filters:
                    planes = np.frombuffer(raw, np.uint8).reshape(self._dtype.itemsize, -1)
                    return np.stack(list(planes), axis=1).view(self._dtype).ravel()
                return np.frombuffer(raw, self._dtype)
        return self._dataset[first : first + self._chunk]


def _chunk_offsets(dataset: h5py.Dataset, chunk: int) -> dict[int, int]:
    """Where in the file each chunk's first value lies. Empty unless all are surely there."""
    file, firsts, found = dataset.file, range(0, len(dataset), chunk), dict[int, int]()
    is_plain = (file.driver, file.mode, file.userblock_size) == ("sec2", "r", 0)
    as_in_memory = dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype)
    if not (is_plain and as_in_memory and hasattr(os, "preadv")):
        return {}
    if (start := dataset.id.get_offset()) is not None:  # in one piece
        return {first: start + first * dataset.dtype.itemsize for first in firsts}
    if dataset.chunks and hasattr(dataset.id, "chunk_iter"):
        dataset.id.chunk_iter(lambda one: found.update({one.chunk_offset[0]: one.byte_offset}))
    return found if len(found) == len(firsts) else {}
