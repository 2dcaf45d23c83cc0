from functools import partial

import dask.array as da
import numpy as np
import pytest
import scanpy as sc
from hypothesis import given, settings
from hypothesis import strategies as st
from planted import counts
from scipy import sparse

from scdha_scanpy._core.expression.gene_stats import (
    add_up,
    block_sums,
    gene_stats,
    group_stats,
    log_values,
)
from scdha_scanpy._core.expression.normalize import Scaling
from scdha_scanpy._input.matrix import Matrix


def assert_describes(stats, dense, groups):
    for group, size in enumerate(stats.sizes):
        rows = dense[groups == group]
        assert size == len(rows)
        rows = rows if size else np.zeros((1, dense.shape[1]))
        np.testing.assert_allclose(stats.mean[group], rows.mean(axis=0), atol=1e-4)
        np.testing.assert_allclose(stats.variance[group], rows.var(axis=0), atol=1e-3)
        np.testing.assert_allclose(stats.share[group], (rows > 0).mean(axis=0), atol=1e-6)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 60), st.integers(1, 40), st.floats(0, 1), st.integers(1, 25))
def test_sums_by_block_equal_the_dense_formula(cells, n_groups, density, height):
    rng = np.random.default_rng(cells)
    dense = (rng.normal(1, 1, (cells, 7)) * (rng.random((cells, 7)) < density)).astype(np.float32)
    groups = rng.integers(-1, n_groups, cells)
    stats = add_up(
        block_sums(sparse.csr_array(dense[i : i + height]), groups[i : i + height], n_groups)
        for i in range(0, cells, height)
    )
    assert_describes(stats, dense, groups)
    odd = np.arange(n_groups) % 2
    halves = stats.merged(np.array([odd == 0, odd == 1])).genes(np.array([5, 0]))
    assert_describes(halves, dense[:, [5, 0]], np.where(groups < 0, -1, groups % 2))


@pytest.mark.parametrize("form", ["counts", "dask", "log2"])
def test_one_pass_gives_the_statistics_of_scanpys_logs(form):
    adata = counts((900, 300, 20), genes=60)
    groups, data = adata.obs["label"].cat.codes.to_numpy(), adata.X.copy()
    sc.pp.normalize_total(adata, target_sum=1000)
    scaling = Scaling(depth=1000, log=True)
    if form == "dask":
        data = da.from_array(data.toarray(), chunks=(500, -1))
    if form == "log2":
        data, scaling = sc.pp.log1p(adata.X, base=2, copy=True), Scaling(2, 1500, True)
    stats = group_stats(Matrix(data, "X"), partial(log_values, scaling=scaling), groups, 3)
    assert_describes(stats, np.log1p(adata.X.toarray()), groups)


def test_a_block_of_many_groups_is_not_made_dense():
    block = sparse.random_array((500, 20_000), density=0.001, format="csr", dtype=np.float32)
    sums = block_sums(block, np.arange(500), 500)
    assert max(table.size for table in sums.tables) <= 2 * block.nnz


def test_gene_stats_join_the_batches():
    dense = np.random.default_rng(0).poisson(1, (50, 6)).astype(np.float32)
    batches = np.arange(50) % 3
    stats = gene_stats([block_sums(sparse.csr_array(dense), batches, 3)])
    np.testing.assert_allclose(stats.variance, dense.var(axis=0), rtol=1e-5)
    np.testing.assert_allclose(stats.centres[1], dense[batches == 1].mean(axis=0), rtol=1e-5)
    np.testing.assert_array_equal(stats.detected, (dense > 0).sum(axis=0))
