"""The one way in: any matrix that AnnData can hold, as float32 CSR blocks of rows."""

import copy
import itertools
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from .._core.compute.runtime import one_thread, parallel, progress, spans
from .._core.compute.stacking import csr, marked, slice_rows, stack_rows
from .._core.expression.repair import Repair
from .hdf5 import StoredRows

Result = TypeVar("Result")

BLOCK_CELLS = 512
BLOCK_VALUES = 2**25  # a block has fewer cells when the matrix is wider than 65,536


class Matrix:
    """A dense, sparse, backed or dask matrix. `name` is how errors refer to it."""

    def __init__(self, data: Any, name: str) -> None:
        if data is None:
            raise ValueError(f"{name} is empty (None). Pass the `layer` that holds the values.")
        if np.dtype(data.dtype).kind not in "biuf":
            raise TypeError(f"{name} holds {data.dtype} values. Convert it to real numbers.")
        self.name = name
        self.shape: tuple[int, int] = (int(data.shape[0]), int(data.shape[1]))
        self.in_memory = isinstance(data, np.ndarray) or sparse.issparse(data)
        self.dense = isinstance(data, np.ndarray)
        self._height = max(1, min(BLOCK_CELLS, BLOCK_VALUES // max(1, self.shape[1])))
        if sparse.issparse(data):
            data = data.tocsr()
        elif _stored_by_column(data):
            data = _RowFiles(data)
        elif getattr(data, "backend", None) == "hdf5":
            data = StoredRows(data)
        self._data = data
        self._repair: Repair | None = Repair(name)

    def repaired(self, repair: Repair | None) -> "Matrix":
        """The same matrix, with each block passed through `repair`. `None` lets even NaN pass."""
        other = copy.copy(self)
        other._repair = repair
        return other

    def taller(self, factor: int) -> "Matrix":
        """The same matrix in blocks of `factor` times the rows, for work that cuts them up."""
        other = copy.copy(self)
        other._height *= factor
        return other

    def map(
        self, work: Callable[[sparse.csr_array, slice], Result], label: str | None = None
    ) -> Iterator[tuple[slice, Result]]:
        """One pass: yield each block's rows and `work(block, rows)`, in no fixed order.

        `work` must not change its block. For a dask matrix it runs where the chunks are.
        """
        return self._map(work, label, lambda rows: True)

    def _map(
        self,
        work: Callable[[sparse.csr_array, slice], Result],
        label: str | None,
        needed: Callable[[slice], bool],
    ) -> Iterator[tuple[slice, Result]]:
        """As `map`, but chunks that are not `needed` are not read."""
        if _is_dask(self._data):
            return self._map_chunks(work, label, needed)
        height = getattr(self._data, "height", self._height)
        task = partial(_run_blocks, work, self._repair, self._height)
        blocks = parallel(
            lambda rows: task(_slice_rows(self._data, rows), rows.start),
            list(filter(needed, spans(self.shape[0], height))),
            label,
        )
        return (pair for pairs in blocks for pair in pairs)

    def stack(
        self, work: Callable[[sparse.csr_array, slice], np.ndarray], label: str | None = None
    ) -> np.ndarray:
        """One pass, for `work` that returns one row of results for each cell."""
        out = np.empty(0)
        for rows, result in self.map(work, label):
            if not len(out):
                out = np.empty((self.shape[0], *result.shape[1:]), result.dtype)
            out[rows] = result
        return out

    def rows(self, index: np.ndarray) -> sparse.csr_array:
        """The rows at the positions `index`, in that order."""
        ascending, places = np.unique(index, return_inverse=True)
        if _is_dask(self._data) or isinstance(self._data, _RowFiles):
            found = self._map(
                partial(_pick_rows, ascending), "Sampling cells", partial(_holds, ascending)
            )
            parts = sorted(found, key=lambda pair: pair[0].start)
            return stack_rows((part for _, part in parts), len(ascending))[places]
        wanted = index if self.in_memory else ascending  # HDF5 reads rows only in order
        blocks = parallel(
            lambda some: _repaired(
                _take_rows(self._data, wanted[some]), wanted[some], self._repair
            ),
            spans(len(wanted), self._height),
            "Sampling cells",
        )
        taken = stack_rows(blocks, len(wanted))
        return taken if np.array_equal(wanted, index) else taken[places]

    def _map_chunks(
        self,
        work: Callable[[sparse.csr_array, slice], Result],
        label: str | None,
        needed: Callable[[slice], bool],
    ) -> Iterator[tuple[slice, Result]]:
        import dask

        data = self._data.rechunk({1: -1})
        chunks = itertools.starmap(
            slice, itertools.pairwise(np.cumsum([0, *data.chunks[0]]).tolist())
        )
        # One shared node, so that the model travels to each worker once.
        task = dask.delayed(partial(_run_blocks, work, self._repair, self._height), traverse=False)
        tasks = [
            dask.delayed(_call)(task, chunk, rows.start)
            for chunk, rows in zip(data.to_delayed().ravel(), chunks, strict=True)
            if needed(rows)
        ]
        client = _active_client()
        if client is None:
            for pairs in parallel(lambda t: t.compute(scheduler="synchronous"), tasks, label):
                yield from pairs
            return
        from distributed import as_completed

        # as_completed holds the only references: leaving the loop cancels what is left.
        for future in progress(as_completed(client.compute(tasks)), label, len(tasks)):
            yield from future.result()


def _call(task: Callable[..., Result], *arguments: Any) -> Result:
    return task(*arguments)


def _run_blocks(
    work: Callable[[sparse.csr_array, slice], Result],
    repair: Repair | None,
    height: int,
    chunk: Any,
    start: int,
) -> list[tuple[slice, Result]]:
    chunk = chunk.tocsr() if sparse.issparse(chunk) else chunk
    results = []
    with one_thread():
        for local in spans(chunk.shape[0], height):
            rows = slice(start + local.start, start + local.stop)
            results.append((rows, work(_repaired(_slice_rows(chunk, local), rows, repair), rows)))
    return results


def _holds(index: np.ndarray, rows: slice) -> bool:
    return bool(np.searchsorted(index, rows.start) < np.searchsorted(index, rows.stop))


def _pick_rows(index: np.ndarray, block: sparse.csr_array, rows: slice) -> sparse.csr_array:
    first, last = np.searchsorted(index, [rows.start, rows.stop])
    return block[index[first:last] - rows.start]


def _slice_rows(data: Any, rows: slice) -> Any:
    return slice_rows(data, rows) if sparse.issparse(data) else data[rows]


def _take_rows(data: Any, index: np.ndarray) -> Any:
    if not sparse.issparse(data) or data.indptr.dtype == data.indices.dtype:
        return data[index]
    return StoredRows(data)[index]  # SciPy would convert every index, as their two types differ


def _repaired(part: Any, rows: slice | np.ndarray, repair: Repair | None) -> sparse.csr_array:
    return _as_block(part) if repair is None else repair(_as_block(part), rows)


def _as_block(part: Any) -> sparse.csr_array:
    if sparse.issparse(part):
        part = part.tocsr()
        values, columns, ends = part.data, part.indices, part.indptr
    else:
        flat, starts = np.asarray(part).ravel(), np.arange(part.shape[0] + 1) * part.shape[1]
        columns, ends = marked(partial(np.not_equal, flat, 0), starts)
        values = flat.take(columns)
        columns -= np.repeat(starts[:-1], np.diff(ends))
    block = csr(values, columns, ends, part.shape[1])
    if sparse.issparse(part) and not block.has_canonical_format:
        block = block.copy()
        block.sum_duplicates()
    return block


def _is_dask(data: Any) -> bool:
    return hasattr(data, "to_delayed")


def _active_client() -> Any:
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].get_client()
    except ValueError:
        return None


def _stored_by_column(data: Any) -> bool:
    if _is_dask(data):
        return data.numblocks[0] == 1 and data.numblocks[1] > 1
    return getattr(data, "format", None) == "csc"


class _RowFiles:
    """A column-ordered matrix on disk, regrouped by rows into temporary files in one pass.

    Reading rows from it directly would read all of it again for every block.
    """

    height = 16 * BLOCK_CELLS

    def __init__(self, data: Any) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="scdha")
        width = data.chunksize[1] if _is_dask(data) else 8 * BLOCK_VALUES // max(1, data.shape[0])
        self._strips = spans(data.shape[1], width)
        for columns in progress(self._strips, "Regrouping by cell"):
            strip = data[:, columns]
            strip = _as_block(strip.compute() if _is_dask(strip) else strip)
            for rows in spans(data.shape[0], self.height):
                sparse.save_npz(self._path(rows, columns), strip[rows], compressed=False)

    def _path(self, rows: slice, columns: slice) -> Path:
        return Path(self._folder.name, f"{rows.start}_{columns.start}.npz")

    def __getitem__(self, rows: slice) -> sparse.csr_array:
        parts = [sparse.load_npz(self._path(rows, columns)) for columns in self._strips]
        return sparse.hstack(parts, format="csr")
