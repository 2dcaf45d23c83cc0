"""The classifier's parts, against formulas and scikit-learn."""

import numpy as np
from scipy import sparse
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import NearestCentroid

from scdha_scanpy._core.expression.normalize import Scaling
from scdha_scanpy._core.transfer import keep
from scdha_scanpy._core.transfer.discriminant import Metric, fit_metric, fit_temperature
from scdha_scanpy._core.transfer.profiles import DEPTH_FACTOR, thinned
from scdha_scanpy._results.hashes import row_tags
from scdha_scanpy._results.kept_cells import KeptCells, labelled


def test_the_scores_are_those_of_gaussians_with_the_metrics_covariance():
    rng = np.random.default_rng(0)
    scale, axes = rng.uniform(0.5, 2, 8), np.linalg.qr(rng.normal(size=(8, 2)))[0]
    strengths, means, cells = (
        np.array([9.0, 4.0]),
        rng.normal(size=(3, 8)),
        rng.normal(size=(20, 8)),
    )
    covariance = np.outer(scale, scale) * (np.eye(8) + axes * (strengths - 1) @ axes.T)
    expected = np.column_stack([multivariate_normal(m, covariance).logpdf(cells) for m in means])
    scores = Metric(scale, axes, 1 - strengths**-0.5).discriminant(means)(cells)
    np.testing.assert_allclose(softmax(scores, axis=1), softmax(expected, axis=1), atol=1e-9)


def test_a_strong_shared_factor_does_not_hide_the_classes():
    rng = np.random.default_rng(0)
    codes, factor = np.arange(2000) % 2, rng.normal(size=60)
    means = np.stack([np.zeros(60), factor * 0.5 + rng.normal(size=60) * 0.5])
    cells = (
        means[codes] + rng.normal(size=(2000, 60)) + rng.normal(size=(2000, 1)) * 3 * factor
    ).astype("f4")
    found = (
        fit_metric(cells - means[codes].astype("f4"), 0).discriminant(means)(cells).argmax(axis=1)
    )
    models = NearestCentroid(), LinearDiscriminantAnalysis()
    blind, exact = (model.fit(cells, codes).score(cells, codes) for model in models)
    assert (found == codes).mean() - blind > 0.8 * (exact - blind) > 0.2


def test_the_temperature_undoes_a_known_exaggeration():
    rng = np.random.default_rng(0)
    odds = rng.normal(scale=2, size=(5000, 3))
    codes = (odds + rng.gumbel(size=odds.shape)).argmax(axis=1)
    assert abs(fit_temperature(6 * odds, codes, np.zeros(5000)) / 6 - 1) < 0.1


def test_kept_values_fit_their_budget_and_favour_rare_and_variable_genes(monkeypatch):
    rng = np.random.default_rng(0)
    rates = np.ones((200, 150))
    rates[:100, 0], rates[:, 1], rates[0, 1] = 30, 0, 30
    logs = np.log1p(rng.poisson(rates)).astype("f4")
    monkeypatch.setattr(keep, "_VALUES", 3000)
    genes = keep.worthwhile_genes(sparse.csr_array(logs), 200)
    kept = keep.rounded(sparse.csr_array(logs[:, genes]))
    assert {0, 1} <= set(genes)
    assert 2800 < len(kept.levels) <= 3000
    np.testing.assert_allclose(
        kept.values(len(genes)).toarray(), logs[:, genes], atol=logs.max() / 500
    )


def test_a_class_with_no_kept_cell_borrows_the_nearest():
    points = np.arange(20, dtype="f4")[:, None] ** 2
    kept = KeptCells(sparse.csr_array((10, 1)), Scaling(), [], row_tags(points[::2]), 1, False)
    codes = np.where(np.arange(20) == 7, 1, 0)
    cells, rows = labelled(kept, points, codes, np.arange(20))
    assert list(zip(cells, rows, strict=True)) == [*((i, 2 * i) for i in range(10)), (3, 7)]


def test_thinning_gives_the_counts_of_a_shallower_run():
    deep = np.random.default_rng(0).poisson(2, (400, 200))
    logs = sparse.csr_array(np.log1p(DEPTH_FACTOR * 0.5 * deep, dtype="f4"))
    left = np.expm1(thinned(logs, 0.5, 0).toarray()) / DEPTH_FACTOR
    found = left.mean(), left.var(), (left == 0).mean()
    np.testing.assert_allclose(found, [1, 1, np.exp(-1)], rtol=0.05)  # Poisson with a mean of 1
