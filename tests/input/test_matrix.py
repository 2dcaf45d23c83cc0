import anndata as ad
import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from planted import ari, counts
from scipy import sparse

import scdha_scanpy as sd
from scdha_scanpy._core.compute.stacking import stack_rows
from scdha_scanpy._input import matrix as _matrix
from scdha_scanpy._input.matrix import Matrix


def wide_indices(values):
    matrix = sparse.csr_array(values)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


def split_entries(values):
    """Every value stored as two halves, in reverse order, with explicit zeros."""
    n, width = values.shape
    columns = np.tile(np.arange(width)[::-1], 2 * n)
    halves = np.hstack([values[:, ::-1]] * 2).ravel() / 2
    return sparse.csr_matrix((halves, columns, np.arange(n + 1) * 2 * width), shape=values.shape)


KINDS = {
    "dense": np.array,
    "fortran": np.asfortranarray,
    "uint16": lambda x: x.astype(np.uint16),
    "float64": lambda x: x.astype(np.float64),
    "csr_matrix": sparse.csr_matrix,
    "csc_matrix": sparse.csc_matrix,
    "csc_array_int": lambda x: sparse.csc_array(x.astype(np.int64)),
    "int64_indices": wide_indices,
    "split_entries": split_entries,
    "dask": lambda x: da.from_array(x, chunks=(50, 100)),
    "dask_by_column": lambda x: da.from_array(x, chunks=(-1, 70)),
    "dask_sparse": lambda x: da.from_array(x, chunks=(50, -1)).map_blocks(sparse.csr_matrix),
}


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.sampled_from(sorted(KINDS)), st.integers(1, 70), st.integers(1, 90), st.integers(0, 99))
def test_blocks_and_rows_equal_the_dense_values(kind, n, width, seed):
    rng = np.random.default_rng(seed)
    values = rng.poisson(0.5, (n, width)).astype(np.float32)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_matrix, "BLOCK_CELLS", 16)
        matrix = Matrix(KINDS[kind](values), "X")
    index = rng.integers(n, size=20)

    np.testing.assert_array_equal(matrix.stack(lambda block, _: block.toarray()), values)
    np.testing.assert_array_equal(matrix.rows(index).toarray(), values[index])
    assert max(height for _, height in matrix.map(lambda block, _: block.shape[0])) <= 16


@pytest.mark.usefixtures("brief_training")
def test_every_matrix_type_gives_one_embedding():
    expected = sd.tl.dha_embed(counts(), copy=True).obsm["X_dha"]
    for kind, convert in KINDS.items():
        adata = counts()
        adata.X = convert(adata.X.toarray())
        sd.tl.dha_embed(adata)
        np.testing.assert_allclose(adata.obsm["X_dha"], expected, atol=1e-5, err_msg=kind)


@pytest.mark.usefixtures("brief_training")
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
@pytest.mark.parametrize("opening", ["backed", "lazy.h5ad", "lazy.zarr"])
def test_files_on_disk_give_the_same_result_and_no_layer(tmp_path, storage, opening):
    adata = counts()
    adata.X = storage(adata.X.toarray())
    path = tmp_path / ("cells.zarr" if opening.endswith("zarr") else "cells.h5ad")
    adata.write_zarr(path) if opening.endswith("zarr") else adata.write_h5ad(path)
    opened = (
        ad.read_h5ad(path, backed="r") if opening == "backed" else ad.experimental.read_lazy(path)
    )

    for one in (adata, opened):
        sd.tl.dha_embed(one, batch_key=None)
        sd.tl.dha_cluster(one)

    np.testing.assert_allclose(opened.obsm["X_dha"], adata.obsm["X_dha"], atol=1e-5)
    assert list(np.asarray(opened.obs["dha_cluster"])) == list(adata.obs["dha_cluster"])
    assert "dha" not in opened.layers


def test_a_large_matrix_is_read_in_a_bounded_number_of_passes(monkeypatch):
    from dataclasses import replace

    from scdha_scanpy._core.embed import settings as presets

    monkeypatch.setattr(presets, "DEFAULT", replace(presets.DEFAULT, pool=300, unusual=50))
    adata, reads = counts((600, 400)), []

    def counted(block):
        reads.append(len(block))
        return block

    chunks = da.from_array(adata.X.toarray(), chunks=(100, -1))
    adata.X = chunks.map_blocks(counted, meta=np.empty((0, 0), np.float32))
    sd.tl.dha_embed(adata)
    assert sum(reads) <= 5 * adata.n_obs  # the fifth looks for types inside tight groups
    reads.clear()
    sd.tl.dha_cluster(adata)
    assert sum(reads) <= 2 * adata.n_obs  # for the subtypes' genes
    assert ari(adata) == 1


@pytest.mark.usefixtures("brief_training")
def test_a_view_is_annotated_and_its_parent_is_not():
    parent = counts()
    view = parent[parent.obs["label"] != "type2"]
    expected = sd.tl.dha_embed(view.copy(), copy=True)

    sd.tl.dha_embed(view)

    np.testing.assert_array_equal(view.obsm["X_dha"], expected.obsm["X_dha"])
    assert not parent.obsm
    assert not parent.uns


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 9), st.floats(0, 1)), min_size=1), st.integers(0, 5))
def test_stacked_blocks_of_any_density_equal_scipys(parts, spare):
    rng = np.random.default_rng(0)
    blocks = [sparse.csr_array(rng.random((n, 30)) < p, dtype=np.float32) for n, p in parts]
    stacked = stack_rows(blocks, sum(n for n, _ in parts) + spare)
    np.testing.assert_array_equal(stacked.toarray(), sparse.vstack(blocks).toarray())


def test_chunks_with_no_wanted_row_are_not_computed():
    values, computed = np.arange(600.0).reshape(200, 3), []

    def noted(chunk):
        computed.append(chunk[0, 0] // 3)
        return chunk

    lazy = da.from_array(values, (50, 3)).map_blocks(noted, meta=values[:0])
    rows = _matrix.Matrix(lazy, "X").rows(np.array([199, 50, 99]))
    np.testing.assert_array_equal(rows.toarray(), values[[199, 50, 99]])
    assert sorted(computed) == [50, 150]
