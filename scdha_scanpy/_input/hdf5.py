"""Rows of a CSR matrix in an HDF5 file, read by many threads at once.

h5py holds one lock for the whole process while it inflates a gzipped chunk. Here it only fetches
the chunk, and the thread that asked inflates it with libdeflate, which is twice as fast as zlib.
"""

from contextlib import suppress
from typing import Any

import deflate
import h5py
import numpy as np
from scipy import sparse

from .._core.compute.stacking import csr

_GZIP, _SHUFFLE = h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE
_LARGEST_CHUNK = 2**24  # values; every thread holds one, so larger ones are left to h5py


class StoredRows:
    """An anndata `CSRDataset`, indexed by a slice or by ascending positions."""

    def __init__(self, matrix: Any) -> None:
        self._width = matrix.shape[1]
        self._ends = matrix.group["indptr"][...].astype(np.int64)
        self._parts = _Vector(matrix.group, "data"), _Vector(matrix.group, "indices")

    def __getitem__(self, rows: slice | np.ndarray) -> sparse.csr_array:
        index = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
        starts, stops = self._ends[index], self._ends[index + 1]
        gap = starts[1:] != stops[:-1]  # rows that touch are read as one run
        runs = np.column_stack([starts[np.r_[True, gap]], stops[np.r_[gap, True]]]).tolist()
        values, columns = (part.read(runs) for part in self._parts)
        return csr(values, columns, np.r_[0, np.cumsum(stops - starts)], self._width)


class _Vector:
    """A dataset of one dimension."""

    def __init__(self, group: h5py.Group, name: str) -> None:
        plan = group[name].id.get_create_plist()
        self._filters = [plan.get_filter(i)[0] for i in range(plan.get_nfilters())]
        access = h5py.h5p.create(h5py.h5p.DATASET_ACCESS)
        if not self._filters:  # through HDF5's cache, one row costs a whole chunk and a second copy
            access.set_chunk_cache(0, 0, 1.0)
        dataset = h5py.Dataset(h5py.h5d.open(group.id, name.encode(), access), readonly=True)
        self._dataset, self._dtype, self._length = dataset, dataset.dtype, len(dataset)
        gzipped = self._filters in ([_GZIP], [_SHUFFLE, _GZIP])
        self._chunk = dataset.chunks[0] if gzipped and dataset.chunks[0] <= _LARGEST_CHUNK else 0

    def read(self, runs: list[list[int]]) -> np.ndarray:
        """The values from each start to its stop, joined. The runs ascend."""
        if runs[-1][1] > self._length:
            raise OSError(f"{self._dataset.name} is shorter than `indptr` says: a damaged file.")
        if not self._chunk:
            pieces = [self._dataset[start:stop] for start, stop in runs]
            return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
        out = np.empty(sum(stop - start for start, stop in runs), self._dtype)
        filled, held = 0, None
        for start, stop in runs:
            for first in range(start - start % self._chunk, stop, self._chunk):
                if first != held:
                    held, chunk = first, self._inflated(first)
                piece = chunk[max(start - first, 0) : stop - first]
                out[filled : filled + len(piece)] = piece
                filled += len(piece)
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
