"""The published formulas, against SciPy and against limma and edgeR where R has them."""

import shutil
import subprocess

import numpy as np
import pytest
from scipy import stats

from scdha_scanpy._core.compare import quasi
from scdha_scanpy._core.compare.design import LeastSquares, Samples, make_design
from scdha_scanpy._core.compare.groups import compare_abundance
from scdha_scanpy._core.compare.libraries import library_sizes, tmm_factors
from scdha_scanpy._core.compare.moderation import benjamini_hochberg, moderate, moderated_t

# Four donors in three conditions, with a measured covariate.
DONORS, CONDITIONS = np.divmod(np.arange(12), 3)
AGE = np.random.default_rng(0).normal(50, 10, 12)
DESIGN = make_design(Samples(CONDITIONS, (DONORS,), (AGE,)))
MATRIX = np.column_stack([np.eye(4)[DONORS], AGE, CONDITIONS == 1, CONDITIONS == 2])
SCRIPT = """
if (!suppressMessages(require(edgeR))) quit(status = 7)
y <- t(as.matrix(read.table("counts"))); design <- as.matrix(read.table("design"))
keep <- function(x, name) write(format(x, digits = 15), name)
keep(calcNormFactors(y), "tmm")
fit <- glmFit(y, design, dispersion = 0.1)
test <- glmLRT(fit, coef = 7)$table
keep(fit$deviance, "deviance"); keep(test$LR, "gain"); keep(test$logFC, "fold")
linear <- eBayes(lmFit(log2(y + 1), design))
keep(linear$p.value[, 7], "p"); keep(linear$s2.post, "posterior"); keep(linear$sigma^2, "variance")
"""


@pytest.fixture(scope="module")
def counts():
    rng = np.random.default_rng(0)
    means = np.outer(rng.uniform(0.3, 3, 12), rng.lognormal(3.5, 1, 400))
    return rng.poisson(means * rng.gamma(10, 0.1, means.shape)).astype(float)


@pytest.fixture(scope="module")
def from_r(counts, tmp_path_factory):
    folder = tmp_path_factory.mktemp("r")
    np.savetxt(folder / "counts", counts)
    np.savetxt(folder / "design", MATRIX)
    command = ["Rscript", "-e", SCRIPT]
    if not shutil.which("Rscript") or subprocess.run(command, cwd=folder).returncode == 7:
        pytest.skip("needs R with edgeR")
    return lambda name: np.loadtxt(folder / name)


def test_tmm_is_edgers(counts, from_r):
    found = tmm_factors(counts, counts.sum(axis=1))
    np.testing.assert_allclose(found, from_r("tmm"), rtol=5e-3)  # rounding breaks ties in rank


def test_the_negative_binomial_fit_is_edgers(counts, from_r):
    sizes = counts.sum(axis=1)
    means = quasi.fit(counts, sizes, DESIGN, 0.1).means
    _, df, (fold,), (gain,) = quasi.fit_genes(counts, sizes, DESIGN, 0.1, [2])
    np.testing.assert_allclose(quasi.deviance(counts, means, 0.1), from_r("deviance"), atol=1e-3)
    np.testing.assert_allclose(gain, from_r("gain"), atol=1e-3)
    np.testing.assert_allclose(fold, from_r("fold"), atol=1e-3)
    assert np.median(df) == 5


def test_the_moderated_t_is_limmas(counts, from_r):
    posterior, _ = moderate(from_r("variance"), np.full(400, 5.0))
    np.testing.assert_allclose(posterior, from_r("posterior"), rtol=1e-6)
    found = moderated_t(np.log2(counts + 1), DESIGN)[2]
    raised = posterior > from_r("variance")
    assert raised.mean() > 0.4
    np.testing.assert_allclose(found.pvalue[raised], from_r("p")[raised], rtol=1e-6)
    assert (found.pvalue[~raised] > from_r("p")[~raised]).all()


def test_absorbed_blocks_give_the_plain_weighted_fit():
    values, weights = np.random.default_rng(1).uniform(0.1, 5, (2, 12, 3))
    model = LeastSquares(DESIGN, weights)
    coefficients, fitted = model.solve(values)
    for gene, (y, w) in enumerate(zip(values.T, weights.T, strict=True)):
        solver = np.linalg.solve(MATRIX.T * w @ MATRIX, MATRIX.T * w)
        np.testing.assert_allclose(coefficients[-2:, gene], (solver @ y)[-2:])
        np.testing.assert_allclose(fitted[:, gene], MATRIX @ solver @ y)
        np.testing.assert_allclose(model.leverage()[:, gene], np.diag(MATRIX @ solver))


def test_library_sizes_resist_a_few_large_changes(counts):
    changed = counts.copy()
    changed[:6, :20] *= 50
    moved = library_sizes(changed) / library_sizes(counts)
    assert changed[:6].sum() > 2 * counts[:6].sum()
    assert moved[:6].mean() / moved[6:].mean() == pytest.approx(1, abs=0.15)


def test_the_dispersion_is_recovered_and_null_pvalues_are_not_too_small(counts):
    sizes = library_sizes(counts)
    assert quasi.common_dispersion(counts, sizes, DESIGN) == pytest.approx(0.1, rel=0.15)
    assert 0.01 < (quasi.quasi_f_test(counts, sizes, DESIGN)[1].pvalue < 0.05).mean() < 0.06


def test_a_gene_that_one_condition_lacks_has_a_finite_fold_and_fewer_degrees_of_freedom(counts):
    off = counts[:, :1] * (CONDITIONS != 2)[:, None]
    _, df, folds, _ = quasi.fit_genes(off, counts.sum(axis=1), DESIGN, 0.1, [2])
    assert df == 2
    assert -12 < folds < -5


def test_two_groups_get_the_ordinary_t_test_on_logits():
    cells = np.array([[300, 700], [420, 500], [250, 800], [600, 300], [800, 450], [500, 520]])
    (found,) = compare_abundance(cells, Samples(np.repeat([0, 1], 3)), 2)
    logits = np.log((cells[:, 0] + 0.5) / (cells[:, 1] + 0.5))
    np.testing.assert_allclose(found.effects.pvalue, stats.ttest_ind(logits[:3], logits[3:]).pvalue)


def test_a_handful_of_cells_that_agree_by_luck_are_no_finding():
    cells = np.array([[3, 997]] * 3 + [[1, 999]] * 3)
    (found,) = compare_abundance(cells, Samples(np.repeat([0, 1], 3)), 2)
    assert found.effects.pvalue[0] > 0.1


def test_benjamini_hochberg_is_scipys():
    pvalues = np.random.default_rng(0).random(50) ** 3
    found = benjamini_hochberg(np.r_[np.nan, pvalues])
    np.testing.assert_allclose(found, np.r_[np.nan, stats.false_discovery_control(pvalues)])
