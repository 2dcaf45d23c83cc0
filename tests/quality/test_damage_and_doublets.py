"""Damaged cells and doublets, and the cells that only look like them."""

import numpy as np
import pytest
from planted import counts
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

from benchmarks.artefacts import with_damaged, with_doublets
from benchmarks.quality import checked
from scdha_scanpy._core.quality import check, doublets


def shares(adata, call, by="truth"):
    return (checked(adata) == call).groupby(adata.obs[by], observed=True).mean()


def scaled(adata, rows, genes):
    """Redraw `rows` with each gene's level times `genes`."""
    values = adata.X.toarray()
    mean = values[rows].mean(axis=0) * genes
    values[rows] = np.random.default_rng(0).poisson(mean, (rows.sum(), len(mean)))
    adata.X = sparse.csr_matrix(values)


def test_sound_cells_pass(tissue):
    assert (checked(tissue) == "ok").mean() > 0.98
    assert "notes" not in tissue.uns["dha_quality"]["params"]


@pytest.mark.parametrize("share", [0.05, 0.3])
def test_damaged_cells_are_called_even_when_common(tissue, share):
    called = shares(with_damaged(tissue, share), "damaged")
    assert called["damaged"] > 0.95
    assert called["ok"] < 0.02


def test_damage_is_called_without_mitochondrial_genes_and_says_so(tissue, capsys):
    adata = with_damaged(tissue)
    adata = adata[:, ~adata.var_names.str.startswith("MT-")].copy()
    assert shares(adata, "damaged")["damaged"] > 0.9
    assert "No mitochondrial genes" in adata.uns["dha_quality"]["params"]["notes"][0]
    assert "No mitochondrial genes" in capsys.readouterr().err


def test_mitochondrial_genes_are_found_behind_ids(tissue):
    tissue.var["gene_symbols"] = ["Mki67", *tissue.var_names[1:].str.lower()]
    tissue.var_names = [f"ENSMUSG{i:011}" for i in range(tissue.n_vars)]
    checked(tissue)
    assert 0.01 < tissue.uns["dha_quality"]["samples"].loc[0, "median_mitochondrial"] < 0.1


@pytest.mark.parametrize(
    ("mitochondrial", "others"), [(15, 1), (0.2, 0.2), (3, 0.3), (4, 4)], ids=str
)
def test_a_type_that_is_rich_in_mitochondria_small_or_large_is_kept(tissue, mitochondrial, others):
    genes = np.where(tissue.var_names.str.startswith("MT-"), mitochondrial, others)
    scaled(tissue, (tissue.obs["label"] == "type2").to_numpy(), genes)
    assert shares(tissue, "ok", "label").min() > 0.9


def test_a_few_red_cells_are_kept(tissue):
    is_red, genes = np.arange(tissue.n_obs) < 3, np.full(tissue.n_vars, 0.03)
    genes[-3:] = 400
    scaled(tissue, is_red, genes)
    assert (checked(tissue)[is_red] == "ok").all()


def test_a_rare_small_type_is_kept_though_few_of_it_are_fitted(tissue, monkeypatch):
    monkeypatch.setattr(check, "_FITTED_CELLS", 250)
    is_rare = (tissue.obs["label"] == "type2").to_numpy()
    scaled(tissue, is_rare, 0.25)
    adata = tissue[~is_rare | (np.cumsum(is_rare) <= 15)].copy()
    assert shares(adata, "ok", "label").min() > 0.9


@pytest.mark.parametrize("fitted", [4_000, 500], ids=["all fitted", "some extended"])
def test_doublets_of_two_types_are_called(fitted, monkeypatch):
    monkeypatch.setattr(check, "_FITTED_CELLS", fitted)
    adata = with_doublets(counts((200,) * 6, genes=600, seed=3))
    called = shares(adata, "doublet")
    assert called["doublet"] > 0.7  # one in six is of a single type
    assert called["ok"] < 0.01
    probability = adata.obs["dha_quality_doublet"]
    assert probability.between(0, 1).all()
    assert probability.mean() == pytest.approx(0.08, abs=0.025)


def test_the_regression_is_scikit_learns():
    rng = np.random.default_rng(0)
    features = rng.normal(3, [1, 10, 0.1], (3_000, 3))
    positive = (features - 3) @ [1, -0.1, 5] + rng.logistic(size=3_000) > 0
    standard = (features - features.mean(axis=0)) / features.std(axis=0)
    expected = LogisticRegression(C=1 / doublets._RIDGE).fit(standard, positive)
    slopes = doublets._logistic(features, positive)
    found = features @ slopes[:-1] + slopes[-1]
    np.testing.assert_allclose(found, expected.decision_function(standard), atol=0.02)


@pytest.mark.parametrize(("name", "least"), [("stoeckius_doublets", 0.37), ("cimseq_lines", 0.86)])
def test_doublets_known_from_the_experiment(real, name, least):
    adata = real(name)
    checked(adata)
    assert average_precision_score(adata.obs["doublet"], adata.obs["dha_quality_doublet"]) > least


def test_real_blood_keeps_its_types_and_loses_its_damaged_cells(real):
    adata = with_damaged(real("pbmc3k"))
    kept = shares(adata, "ok", "label")
    assert kept["damaged"] < 0.1
    assert kept.drop("damaged").min() > 0.7
