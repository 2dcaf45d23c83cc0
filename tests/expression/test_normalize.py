import anndata as ad
import numpy as np
import pytest
import scanpy as sc
from hypothesis import given, settings
from hypothesis import strategies as st
from planted import counts
from scipy import sparse
from sklearn.preprocessing import minmax_scale

import scdha_scanpy as sd
from scdha_scanpy._core.expression.normalize import Scaling, normalize


def test_values_worked_by_hand():
    # Totals 4, 8 and 16: the median is 8, so the rows become [0, 2, 6], [1, 3, 4] and [0, 0, 8].
    adata = ad.AnnData(np.array([[0, 1, 3], [1, 3, 4], [0, 0, 16]]))
    sd.pp.dha_normalize(adata)
    expected = [[0, np.log(3) / np.log(7), 1], [0, np.log(2) / np.log(2.5), 1], [0, 0, 1]]
    np.testing.assert_allclose(adata.layers["dha"], expected, atol=1e-6)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.floats(0.1, 8), st.integers(2, 30))
def test_sparse_blocks_follow_the_dense_formula(seed, rate, width):
    values = np.random.default_rng(seed).poisson(rate, (12, width)).astype(np.float32)
    logs = np.log1p(values * 50.0 / values.sum(axis=1, keepdims=True).clip(1))

    found, flat = normalize(sparse.csr_array(values), Scaling(depth=50, log=True))

    np.testing.assert_allclose(found.toarray(), minmax_scale(logs, axis=1), atol=1e-4)
    np.testing.assert_array_equal(flat, np.ptp(values, axis=1) == 0)


@pytest.mark.parametrize(
    ("target", "base", "unit"),
    [
        (1e6, None, "linear"),
        (10, None, "linear"),
        (1e4, np.e, "log"),
        (1e6, 2, "log"),
        (None, 10, "log"),
    ],
)
def test_rescaled_and_logged_counts_read_as_the_counts_do(target, base, unit):
    adata, expected = counts(), counts()
    sc.pp.normalize_total(adata, target_sum=target)
    if base:
        sc.pp.log1p(adata, base=base)

    sd.pp.dha_normalize(adata)
    sd.pp.dha_normalize(expected)

    assert adata.uns["dha_normalize"]["params"]["unit"] == unit
    assert sparse.issparse(adata.layers["dha"])
    np.testing.assert_allclose(
        adata.layers["dha"].toarray(), expected.layers["dha"].toarray(), atol=2e-3
    )


@pytest.mark.parametrize(
    ("name", "unit"), [("yan", "linear"), ("pollen", "linear"), ("pbmc3k", "counts")]
)
def test_real_units_and_their_logs(real, name, unit):
    adata = real(name)[:80].copy()
    logged = sc.pp.log1p(adata, copy=True)
    found = [
        sd.pp.dha_normalize(a, copy=True).uns["dha_normalize"]["params"]["unit"]
        for a in (adata, logged)
    ]
    assert found == [unit, "log"]


def test_only_the_papers_rule_leaves_shallow_counts_unlogged():
    adata = ad.AnnData(np.array([[0, 1, 3]] * 3))
    assert sd.pp.dha_normalize(adata, transform="paper", copy=True).layers["dha"][
        0, 1
    ] == pytest.approx(1 / 3)
    assert sd.pp.dha_normalize(adata, copy=True).layers["dha"][0, 1] == pytest.approx(0.5)


@pytest.mark.parametrize("zero_center", [True, False])
def test_gene_scaled_values_are_refused_or_give_way_to_raw(zero_center):
    adata = counts((400, 200))
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    logged, adata.X = adata.copy(), adata.X.toarray()
    sc.pp.scale(adata, zero_center=zero_center)
    with pytest.raises(ValueError, match=r"gene-scaled.*`layer`"):
        sd.pp.dha_normalize(adata)

    adata.raw = logged
    adata = adata[:, ::-3].copy()
    sd.pp.dha_normalize(adata)
    sd.pp.dha_normalize(logged)

    assert adata.uns["dha_normalize"]["params"]["use_raw"]
    assert sparse.csr_array(adata.layers["dha"]).has_canonical_format  # though var is reversed
    np.testing.assert_allclose(
        adata.layers["dha"].toarray(), logged[:, ::-3].layers["dha"].toarray()
    )
