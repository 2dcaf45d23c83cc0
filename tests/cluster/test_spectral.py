import numpy as np
import pytest
from scipy.sparse.csgraph import laplacian
from sklearn.metrics import adjusted_rand_score

from scdha_scanpy._core.cluster import spectral


def members(sizes, count=3, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    centres = rng.normal(0, 4, (count, len(sizes), 10))
    return list(rng.normal(centres[:, truth]).astype(np.float32)), truth


@pytest.mark.parametrize("sizes", [(40, 30), (150, 120, 20), (30,) * 6, (20,) * 9])
def test_the_number_of_planted_groups_is_found(sizes):
    latents, truth = members(sizes)
    labels, evidence = spectral.spectral_consensus(latents, None, 10, 0)
    assert adjusted_rand_score(truth, labels) == 1
    assert list(evidence["k"]) == list(range(2, 12))


@pytest.mark.parametrize("n", [2, 3, 5, 40])
def test_few_cells_and_twins_get_labels(n):
    points = np.eye(2, dtype=np.float32)[np.arange(n) % 2]
    labels, _ = spectral.spectral_consensus([points], None, 10, 0)
    assert adjusted_rand_score(np.arange(n) % 2, labels) == 1


def test_a_k_with_tied_eigenvalues_is_passed_over():
    ks, between, rise = (
        np.arange(2, 7),
        np.array([1, 0.8, 0.9, 0.7, 0.6]),
        np.array([0, 9, 0, 2, 1]),
    )
    assert spectral.best_k(ks, between, rise, np.full(5, 0.1)) == 2.5
    assert spectral.best_k(ks, between, rise, np.array([1e-4, 0.1, 0.1, 0.1, 0.1])) == 4.5


def test_lanczos_finds_every_islands_eigenvalue():
    graphs = spectral._Graphs(members((300, 250, 200), 1)[0][0], 6)
    values, vectors = graphs.spectrum(6)
    matrix = laplacian(graphs._affinity(7).toarray(), normed=True)
    np.testing.assert_allclose(values, np.linalg.eigvalsh(matrix)[:6], atol=1e-6)
    np.testing.assert_allclose(matrix @ vectors, vectors * values, atol=1e-5)
    assert np.count_nonzero(values < 1e-9) == 3
