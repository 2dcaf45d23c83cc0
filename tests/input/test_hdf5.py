import os

import anndata as ad
import h5py
import numpy as np
import pytest
from scipy import sparse

from scdha_scanpy._input import matrix as _matrix
from scdha_scanpy._input.matrix import Matrix

GZIP = {"compression": "gzip", "chunks": (37,)}
LAYOUTS = {
    "contiguous": {},
    "chunked": {"chunks": (37,)},
    "gzip": GZIP,
    "chunks_of_many_rows": {**GZIP, "chunks": (1000,)},
    "shuffled": {**GZIP, "shuffle": True},
    "checksummed": {**GZIP, "fletcher32": True},
    "lzf": {**GZIP, "compression": "lzf"},
}


@pytest.fixture
def values(monkeypatch):
    monkeypatch.setattr(_matrix, "BLOCK_CELLS", 16)
    values = np.random.default_rng(0).poisson(0.7, (150, 40))
    values[[0, 7, 149]] = values[30:70] = 0
    return values


@pytest.fixture
def file(tmp_path):
    with h5py.File(tmp_path / "cells.h5ad", "w", userblock_size=512) as file:
        yield file


def stored(file, values, options, dtype="f4"):
    matrix, group = sparse.csr_array(values), file.create_group("X")
    group.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0"})
    group.attrs["shape"], group["indptr"] = values.shape, matrix.indptr
    group.create_dataset("data", data=matrix.data.astype(dtype), **options)
    group.create_dataset("indices", data=matrix.indices.astype(np.int64), **options)
    return group


def whole(group):
    return Matrix(ad.io.sparse_dataset(group), "X").stack(lambda block, _: block.toarray())


@pytest.mark.parametrize("dtype", ["f4", ">f8", "u2", "bool"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_values_written(file, values, layout, dtype):
    group = stored(file, values, LAYOUTS[layout], dtype)
    matrix, values = Matrix(ad.io.sparse_dataset(group), "X"), values.astype(dtype)

    np.testing.assert_array_equal(whole(group), values)
    for index in (np.random.default_rng(1).integers(150, size=60), [149], [31, 40], range(150)):
        np.testing.assert_array_equal(matrix.rows(np.array(index)).toarray(), values[index])


@pytest.mark.parametrize("layout", ["gzip", "shuffled"])
def test_gzipped_chunks_are_not_inflated_under_h5pys_lock(file, values, layout, monkeypatch):
    matrix = Matrix(ad.io.sparse_dataset(stored(file, values, LAYOUTS[layout])), "X")
    monkeypatch.delattr(h5py.Dataset, "__getitem__")
    np.testing.assert_array_equal(matrix.stack(lambda block, _: block.toarray()), values)


@pytest.mark.parametrize("userblock", [0, 512])
@pytest.mark.parametrize("dtype", ["f4", ">f8", "bool"])
@pytest.mark.parametrize("layout", ["contiguous", "chunked"])
def test_plain_values_are_read_straight_from_the_file(
    tmp_path, values, monkeypatch, layout, dtype, userblock
):
    with h5py.File(tmp_path / "cells.h5ad", "w", userblock_size=userblock) as file:
        stored(file, values, LAYOUTS[layout], dtype)
    monkeypatch.setattr("scdha_scanpy._input.hdf5._LARGEST_CHUNK", 100)
    with h5py.File(tmp_path / "cells.h5ad") as file:
        matrix, values = Matrix(ad.io.sparse_dataset(file["X"]), "X"), values.astype(dtype)
        if hasattr(os, "preadv") and not userblock and dtype != "bool":
            monkeypatch.delattr(h5py.Dataset, "__getitem__")
        np.testing.assert_array_equal(matrix.stack(lambda block, _: block.toarray()), values)
        for index in (np.random.default_rng(1).integers(150, size=60), [149], [31, 40]):
            np.testing.assert_array_equal(matrix.rows(np.array(index)).toarray(), values[index])


def test_plain_chunks_left_unwritten_read_as_in_h5py(tmp_path, values):
    with h5py.File(tmp_path / "cells.h5ad", "w") as file:
        group = stored(file, values, {})
        data = group.pop("data")[...]
        group.create_dataset("data", data.shape, "f4", fillvalue=9, chunks=(37,))[74:] = data[74:]
    values.flat[np.flatnonzero(values)[:74]] = 9
    with h5py.File(tmp_path / "cells.h5ad") as file:
        np.testing.assert_array_equal(whole(file["X"]), values)


def test_chunks_left_unwritten_or_uncompressed_read_as_in_h5py(file, values):
    group = stored(file, values, GZIP)
    data = group.pop("data")[...]
    group.create_dataset("data", data.shape, data.dtype, fillvalue=9, **GZIP)[74:] = data[74:]
    group["data"].id.write_direct_chunk((0,), data[:37].tobytes(), filter_mask=1)
    values.flat[np.flatnonzero(values)[37:74]] = 9

    np.testing.assert_array_equal(whole(group), values)


def test_a_damaged_chunk_is_an_error(file, values):
    group = stored(file, values, GZIP)
    chunk = group["data"].id.read_direct_chunk((37,))[1]
    group["data"].id.write_direct_chunk((37,), chunk[:-4] + bytes(4))  # its checksum
    with pytest.raises(OSError, match=r"filter|inflate"):
        whole(group)


@pytest.mark.parametrize("layout", ["chunked", "gzip"])
def test_missing_values_are_an_error(file, values, layout):
    group = stored(file, values, LAYOUTS[layout])
    group["data"].resize((len(group["data"]) - 1,))
    with pytest.raises(OSError, match="damaged"):
        whole(group)
