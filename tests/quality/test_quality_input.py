"""What `pp.dha_quality` reads, what it records, and its plot."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from planted import counts
from scipy import sparse

import scdha_scanpy as sd
from benchmarks.artefacts import with_damaged, with_doublets, with_empty
from benchmarks.quality import checked


@pytest.fixture
def study(tissue):
    depths = np.random.default_rng(0).integers(0, 60, 1_500)
    adata = with_empty(with_doublets(with_damaged(tissue)), depths)
    adata.obs["sample"] = np.resize(["b", "a/$1$"], adata.n_obs)
    return adata


def notes(adata):
    return " ".join(adata.uns["dha_quality"]["params"].get("notes", []))


@pytest.mark.parametrize("unit", ["TPM", "logs", "scaled"])
def test_values_that_are_not_counts_are_skipped_with_a_note(unit):
    adata = counts()
    adata.layers["counts"], values = adata.X, adata.X.toarray()
    values = values / values.sum(axis=1, keepdims=True) * 1e6
    values = {"TPM": values, "logs": np.log1p(values), "scaled": values - values.mean(axis=0)}[unit]
    values[0] = 0
    adata.X = values
    assert checked(adata).tolist() == ["empty"] + ["ok"] * 179
    assert adata.obs["dha_quality_doublet"][1:].isna().all()
    assert "needs counts" in notes(adata)
    assert "['counts']" in notes(adata)
    assert len(sd.pl.dha_quality(adata, show=False)) == 3


def test_counts_are_read_from_raw_or_a_layer(study):
    expected = checked(study.copy())
    study.raw, study.layers["counts"], study.X = study.copy(), study.X, study.X.log1p()
    assert checked(study).equals(expected)
    assert study.uns["dha_quality"]["params"]["use_raw"]
    assert checked(study, layer="counts").equals(expected)


def test_a_panel_and_a_small_sample_get_notes():
    adata = counts()
    adata.obs["plate"] = ["large"] * 170 + ["small"] * 10
    assert not (checked(adata, sample_key="plate") == "damaged").any()
    assert "a panel" in notes(adata)
    assert "in sample small" in notes(adata)


def test_antibodies_are_not_molecules_of_rna(study):
    tags = ad.AnnData(np.full((study.n_obs, 2), 900, np.float32), obs=study.obs[[]])
    tags.X, tags.var_names = sparse.csr_matrix(tags.X), ["CD3_TotalSeqB", "CD4_TotalSeqB"]
    assert checked(ad.concat([study, tags], axis=1)).equals(checked(study))


def test_order_storage_and_other_samples_change_nothing(study, tmp_path):
    study.write_h5ad(tmp_path / "study.h5ad")
    expected, rng = checked(study.copy(), sample_key="sample"), np.random.default_rng(0)
    for other in (
        study[rng.permutation(study.n_obs)][:, rng.permutation(study.n_vars)].copy(),
        study[study.obs["sample"] == "b"].copy(),
        ad.read_h5ad(tmp_path / "study.h5ad", backed="r"),
    ):
        found = checked(other, sample_key="sample")
        assert found.equals(expected[found.index])


@pytest.mark.parametrize(
    "values",
    [
        np.zeros((60, 20)),
        np.ones((60, 20)),
        np.ones((1, 1)),
        np.eye(80),
        np.c_[np.full((80, 19), 5), np.zeros(80)],
        np.random.default_rng(0).poisson(np.geomspace(0.01, 500, 300)[:, None], (300, 20)),
    ],
    ids=["zeros", "twins", "one value", "one molecule each", "only mitochondria", "any depth"],
)
def test_degenerate_matrices_get_calls(values):
    adata = ad.AnnData(values.astype(np.float32))
    if values[0, 0] == 5:
        adata.var_names = [f"MT-{i}" for i in range(20)]
    calls = checked(adata)
    assert (calls[~values.any(axis=1)] == "empty").all()
    assert (calls[values.sum(axis=1) > values.sum(axis=1).max() / 5] == "ok").all()
    assert len(sd.pl.dha_quality(adata, show=False)) == 3


def test_the_table_and_the_plot_count_every_barcode_also_after_a_subset(study):
    calls = checked(study, sample_key="sample")
    expected = pd.crosstab(study.obs["sample"], calls)
    table = study.uns["dha_quality"]["samples"].set_index("sample")
    np.testing.assert_array_equal(table[list(expected.columns)], expected)
    assert (expected.to_numpy() > 0).all()

    kept = study[calls == "ok"].copy()
    axes = sd.pl.dha_quality(kept, show=False)
    axes[0].figure.canvas.draw()
    assert len(axes) == 4
    assert f"{expected.loc['b', 'empty']} empty" in [
        t.get_text() for t in axes[1].get_legend().texts
    ]
    assert sd.pl.dha_quality(kept, samples="b", show=False)[0].get_title() == "b"
    with pytest.raises(KeyError, match="no sample 'c'"):
        sd.pl.dha_quality(kept, samples=["c"])
