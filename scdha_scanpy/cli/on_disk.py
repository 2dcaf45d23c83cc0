"""Reading and writing a large .h5ad or .zarr with none of its matrices in memory.

anndata's backed mode loads every layer, and writes a matrix by loading it.
"""

import math
import os
import tempfile
import weakref
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import anndata as ad
import h5py
import zarr
from scipy import sparse

from .._core.compute.runtime import progress, spans
from .._input.hdf5 import Vector
from .._input.matrix import Matrix
from .subsets import SomeRows

JOIN_ON_DISK = "Join the samples with anndata.experimental.concat_on_disk, and pass that file."
_ANNOTATIONS = ("obs", "var", "obsm", "varm", "obsp", "varp", "uns")
_ON_DISK = (ad.abc.CSRDataset, ad.abc.CSCDataset, h5py.Dataset, zarr.Array)
_SLAB_VALUES = 2**21  # small enough that the allocator reuses its memory, which halves the time
_CHUNK_VALUES = 2**16


def open_on_disk(path: Path) -> ad.AnnData:
    """`X`, `raw.X` and the layers stay in the file; the rest is read."""

    def matrix(element: Any) -> Any:
        if hasattr(element, "shape"):
            return element
        stored = ad.io.sparse_dataset(element)
        return _Regrouped(stored) if stored.format == "csc" else stored

    def parts(group: Any) -> dict[str, Any]:
        found = {name: ad.io.read_elem(group[name]) for name in _ANNOTATIONS if name in group}
        return {**found, "X": matrix(group["X"])} if "X" in group else found

    root: Any = zarr.open_group(path, mode="r") if path.is_dir() else h5py.File(path)
    layers = {name: matrix(root["layers"][name]) for name in root.get("layers") or ()}
    raw = parts(root["raw"]) if "raw/X" in root else None
    return ad.AnnData(**parts(root), layers=layers, raw=raw)


class _Regrouped(ad.abc.CSRDataset):
    """A matrix that is stored by column, with a temporary copy by row from its first use on.

    Otherwise every tool would regroup it again.
    """

    format, backend = "csr", "hdf5"

    def __init__(self, stored: Any) -> None:
        self.stored, self.shape, self.dtype = stored, stored.shape, stored.dtype

    @cached_property
    def group(self) -> h5py.Group:
        undo = ExitStack()
        weakref.finalize(self, undo.close)
        path = Path(undo.enter_context(tempfile.TemporaryDirectory(prefix="scdha")), "rows.h5")
        with _opened(path, h5py.h5f.create) as file:
            _copy_rows(self.stored, file, "rows")
        return undo.enter_context(h5py.File(path))["rows"]

    def __getitem__(self, index: Any) -> Any:
        return ad.io.sparse_dataset(self.group)[index]

    def to_memory(self) -> Any:
        return self.stored.to_memory()


def _element(matrix: Any) -> Any:
    """The array or the group that holds `matrix` in the input."""
    matrix = matrix.stored if isinstance(matrix, _Regrouped) else matrix
    return getattr(matrix, "group", matrix)


def matrices_on_disk(adata: ad.AnnData) -> dict[str, Any]:
    """By their paths in an .h5ad file."""
    layers = {f"layers/{name}": m for name, m in adata.layers.items() if name is not None}
    found = {"X": adata.X, "raw/X": adata.raw and adata.raw.X, **layers}
    return {key: matrix for key, matrix in found.items() if isinstance(matrix, _ON_DISK)}


def copy_matrices(adata: ad.AnnData, path: Path) -> None:
    """Start an .h5ad file with the matrices that are on disk, a slab at a time."""
    with _opened(path, h5py.h5f.create) as file:
        for key, matrix in matrices_on_disk(adata).items():
            if isinstance(matrix, SomeRows):
                _copy_rows(matrix, file, key)
            else:
                _copy(_element(matrix), file, key)


def write_h5ad(adata: ad.AnnData, path: Path, attributes: Mapping[str, str] | None = None) -> None:
    """As `adata.write_h5ad`. A file at `path` is taken to be from `copy_matrices`."""
    if not path.exists():
        copy_matrices(adata, path)
    adata.strings_to_categoricals()
    with _opened(path, h5py.h5f.open) as file:
        # anndata clears the file, but HDF5 keeps what is open, so that it can be linked again.
        copied = {key: file[key] for key in matrices_on_disk(adata)}
        write_element(file, "/", _with_stand_ins(adata, copied) if copied else adata)
        for key, matrix in copied.items():
            del file[key]
            file[key] = matrix
        file.attrs.update(attributes or {})


@contextmanager
def _opened(path: Path, how: Callable[..., Any]) -> Iterator[h5py.File]:
    # HDF5 crashes if the disk fills while it flushes a dataset's cache, so it is given none.
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_sieve_buf_size(0)
    access.set_cache(0, 1, 0, 1.0)
    access.set_libver_bounds(h5py.h5f.LIBVER_EARLIEST, h5py.h5f.LIBVER_LATEST)  # as h5py.File does
    try:
        with h5py.File(how(os.fsencode(path), fapl=access)) as file:
            yield file
    except RuntimeError as error:  # from closing, which fails again after a failed write
        raise error.__context__ or OSError(str(error)) from None


def _with_stand_ins(adata: ad.AnnData, keys: Container[str]) -> ad.AnnData:
    """With empty matrices in place of those at `keys`."""

    def writable(key: str, matrix: Any) -> Any:
        return sparse.csc_matrix(matrix.shape) if key in keys else matrix

    raw = adata.raw
    return ad.AnnData(
        writable("X", adata.X),
        layers={n: writable(f"layers/{n}", m) for n, m in adata.layers.items() if n is not None},
        raw=raw and {"X": writable("raw/X", raw.X), "var": raw.var, "varm": dict(raw.varm)},
        **{name: getattr(adata, name) for name in _ANNOTATIONS},
    )


def write_element(file: h5py.File, key: str, value: Any) -> None:
    def write(
        usual: Callable[..., None], group: Any, name: str, element: Any, **options: Any
    ) -> None:
        if element is not None or name.strip("/") != "raw":  # backed mode takes a null for a raw
            usual(group, name, element, dataset_kwargs=options["dataset_kwargs"])

    with ad.settings.override(allow_write_nullable_strings=True):
        ad.experimental.write_dispatched(file, key, value, write)


def stored_bytes(matrix: Any) -> int:
    """The room that a matrix takes in a file with no compression."""
    if isinstance(matrix, ad.abc.CSRDataset | ad.abc.CSCDataset):
        return sum(stored_bytes(_element(matrix)[part]) for part in ("data", "indices"))
    if sparse.issparse(matrix):
        return matrix.nnz * (matrix.dtype.itemsize + 4)
    return 0 if matrix is None else math.prod(matrix.shape) * matrix.dtype.itemsize


def _copy_rows(source: Any, group: h5py.Group, name: str) -> None:
    for rows, block in Matrix(source, name).repaired(None).map(lambda block, _: block, "Writing"):
        if rows.start:
            ad.io.sparse_dataset(group[name]).append(sparse.csr_matrix(block))
        else:
            options = {"indptr_dtype": "int64", "chunks": (_CHUNK_VALUES,)}
            ad.io.write_elem(group, name, sparse.csr_matrix(block), dataset_kwargs=options)


def _copy(source: Any, group: h5py.Group, name: str) -> None:
    if hasattr(source, "shape"):
        target = group.create_dataset(name, source.shape, source.dtype)
        height = _SLAB_VALUES // math.prod(source.shape[1:])
        values = Vector(source) if isinstance(source, h5py.Dataset) and source.ndim == 1 else source
        for rows in progress(spans(source.shape[0], height), "Writing"):
            target[rows] = values[rows]
            if hasattr(os, "posix_fadvise"):
                # Else the copy fills the page cache, which is slow, and pushes the input out of it.
                os.posix_fadvise(group.file.id.get_vfd_handle(), 0, 0, os.POSIX_FADV_DONTNEED)
    else:
        target = group.create_group(name)
        for part in source:
            _copy(source[part], target, part)
    target.attrs.update(source.attrs)
