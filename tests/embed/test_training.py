"""Each trained stage against the same stage untrained."""

from dataclasses import replace

import anndata as ad
import numpy as np
import pytest
from sklearn.decomposition import FactorAnalysis
from sklearn.metrics import silhouette_score

import scdha_scanpy as sd
from scdha_scanpy._core.embed import settings


def faint_types(seed):
    """Eight types that differ by a little in 200 of 2,000 genes."""
    rng = np.random.default_rng(seed)
    labels, changes = rng.integers(8, size=1200), rng.normal(0, 0.4, (8, 2000))
    changes[:, 200:] = 0
    rates = rng.lognormal(0, 0.5, 2000) * np.exp(changes)
    # The other genes come in bursts, so they vary as much, but not together.
    bursts = np.where(np.arange(2000) < 200, 1, rng.gamma(5, 0.2, (1200, 2000)))
    adata = ad.AnnData(rng.poisson(rates[labels] * bursts).astype(np.float32))
    adata.obs["label"] = labels
    return adata


@pytest.mark.parametrize("seed", range(2))
def test_a_trained_filter_finds_more_of_the_informative_genes(seed, monkeypatch):
    def found():
        adata = sd.tl.dha_filter(faint_types(seed), n_top_genes=200, copy=True)
        return adata.var["dha_selected"].iloc[:200].mean()

    trained = found()
    monkeypatch.setattr(settings, "DEFAULT", replace(settings.DEFAULT, filter_rate=0.0))
    assert trained > 0.75 > 0.5 > found()


@pytest.mark.parametrize("seed", range(2))
def test_a_trained_ensemble_draws_types_together(seed, monkeypatch):
    def tightness():
        adata = sd.tl.dha_embed(faint_types(seed), copy=True)
        return silhouette_score(adata.obsm["X_dha"], adata.obs["label"])

    trained = tightness()
    monkeypatch.setattr(settings, "DEFAULT", replace(settings.DEFAULT, rate=0.0))
    assert trained > 1.5 * tightness()


def test_weights_follow_the_noise_that_factor_analysis_finds():
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(2000, 4)) @ rng.normal(size=(4, 400))
    values = 12 + signal + rng.normal(size=signal.shape) * rng.uniform(0.5, 2, 400)
    adata = ad.AnnData(values.clip(0).astype(np.float32))
    sd.tl.dha_filter(adata, transform="none")
    record = adata.uns["dha_filter"]
    noise = FactorAnalysis(4).fit(adata[:, record["genes"]].X).noise_variance_
    assert np.corrcoef(record["weights"] ** -2, noise)[0, 1] > 0.95
