import numpy as np
import pytest
import scanpy as sc
from hypothesis import given, settings
from hypothesis import strategies as st
from planted import blobs
from sklearn.metrics import homogeneity_score, silhouette_score
from sklearn.neighbors import NearestNeighbors

import scdha_scanpy as sd
from scdha_scanpy._core.compute import runtime
from scdha_scanpy._core.neighbors import ivf as region_search
from scdha_scanpy._core.neighbors import search as neighbors
from scdha_scanpy._core.neighbors.graph import shared_neighbors
from scdha_scanpy._core.neighbors.search import nearest


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(2, 80), st.integers(1, 20), st.booleans())
def test_exact_search_matches_scikit_learn(seed, n, k, own):
    points, queries = np.random.default_rng(seed).normal(100, 1, (2, n, 5)).astype(np.float32)
    queries = None if own else queries
    expected = NearestNeighbors(n_neighbors=min(k, n - own)).fit(points).kneighbors(queries)[0]
    np.testing.assert_allclose(nearest(points, k, queries)[1], expected, atol=1e-3)


@pytest.mark.parametrize(("n", "k"), [(200, 1), (997, 5), (3_001, 14)])
def test_exact_search_among_many_points_names_the_same_ones(n, k):
    points = np.random.default_rng(n).normal(size=(n, 6)).astype(np.float32)
    expected = NearestNeighbors(n_neighbors=k).fit(points).kneighbors()[1]
    assert (nearest(points, k)[0] == expected).mean() > 0.999


@pytest.mark.parametrize("own", [True, False], ids=["graph", "queries"])
def test_the_search_that_a_gpu_takes_names_the_same_ones(own):
    points, queries = np.random.default_rng(0).normal(5, 1, (2, 301, 6)).astype(np.float32)
    queries = None if own else queries
    distance, index = NearestNeighbors(n_neighbors=7).fit(points).kneighbors(queries)
    found = nearest(points, 7, queries, device="cpu:0")  # any name but "cpu" goes through torch
    assert (found[0] == index).mean() > 0.999
    np.testing.assert_allclose(found[1], distance, atol=1e-3)


@pytest.mark.parametrize("twins", [8, 700, 1_000])
def test_exact_search_among_duplicates_gives_distinct_others(twins):
    points = np.random.default_rng(0).normal(size=(1_000, 6)).astype(np.float32)
    points[:twins] = points[0]
    index, distance = nearest(points, 5)
    expected = NearestNeighbors(n_neighbors=5).fit(points).kneighbors()[0]
    np.testing.assert_allclose(distance, expected, atol=2e-3)
    assert (np.diff(np.sort(np.column_stack([np.arange(1_000), index]))) > 0).all()


@pytest.mark.parametrize("own", [True, False], ids=["graph", "queries"])
@pytest.mark.parametrize(
    ("twins", "dimensions", "k"), [(0, 8, 15), (600, 8, 15), (0, 50, 15), (0, 3, 300)]
)
def test_approximate_search_finds_95_percent(monkeypatch, twins, dimensions, k, own):
    points = blobs((3000, 2000, 990, 10), dimensions=dimensions).obsm["X_dha"].astype(np.float32)
    points[:twins] = points[0]
    queries = None if own else points[::4] + np.float32(0.1)
    expected = NearestNeighbors(n_neighbors=k).fit(points).kneighbors(queries)[0]
    monkeypatch.setattr(neighbors, "_EXACT_POINTS", 0)
    monkeypatch.setattr(region_search, "_REGION_POINTS", 50)
    monkeypatch.setattr(region_search, "_ROW_BITS", 10)
    monkeypatch.setattr(region_search, "_PENDING", 5_000)
    monkeypatch.setattr(region_search, "_SLAB", 1_990)

    index, distance = nearest(points, k, queries)

    assert (distance <= expected[:, -1:] + 1e-3).mean() > 0.95
    assert (np.diff(np.sort(index)) > 0).all()
    assert not own or (index != np.arange(len(points))[:, None]).all()
    true = np.linalg.norm(points[index] - (points if own else queries)[:, None], axis=2)
    np.testing.assert_allclose(distance, true, atol=2e-2)


def recall(points, k, rows, queries=None):
    """The share of the neighbours found for `rows` that are as near as the true `k`th."""
    asked = (points if queries is None else queries)[rows]
    true = NearestNeighbors(n_neighbors=k + (queries is None)).fit(points).kneighbors(asked)[0]
    index = nearest(points, k, queries)[0][rows]
    return (np.linalg.norm(points[index] - asked[:, None], axis=2) <= true[:, -1:] * 1.0001).mean()


HARD = {
    "noise": lambda rng: rng.normal(size=(6000, 80)),
    "a_line": lambda rng: rng.random((6000, 1)),
    "few_axes_of_many": lambda rng: rng.normal(size=(6000, 10)) @ rng.normal(size=(10, 132)),
    "far_from_zero": lambda rng: rng.normal(1e6, 1, (6000, 12)),
    "tight_islands": lambda rng: rng.normal(size=(6000, 2)) + 300 * rng.integers(2, size=(6000, 2)),
    "tiny": lambda rng: rng.normal(0, 1e-8, (6000, 12)),
    "heavy_tails": lambda rng: rng.standard_t(2, (6000, 12)),
    "whole_numbers": lambda rng: rng.poisson(1, (6000, 12)).astype(float),
    "all_the_same": lambda rng: np.ones((6000, 12)),
}


@pytest.mark.parametrize("kind", HARD)
def test_recall_holds_on_any_shape_of_data(monkeypatch, kind):
    points = HARD[kind](np.random.default_rng(1))
    monkeypatch.setattr(neighbors, "_EXACT_POINTS", 0)
    assert recall(points, 14, slice(None, None, 5)) > 0.95
    assert recall(points[:4000], 1, slice(None), queries=3 * points[4000:]) > 0.95


def test_a_rare_type_off_the_leading_axes_keeps_its_own_neighbours(monkeypatch):
    rng = np.random.default_rng(0)
    points = np.hstack([rng.normal(size=(20_000, 8)), np.zeros((20_000, 30))])
    points[:8, 20] = 12  # too few cells to draw an axis, or to be among those checked
    monkeypatch.setattr(neighbors, "_EXACT_POINTS", 0)
    assert (nearest(points, 5)[0][:8] < 8).all()


def test_the_approximate_search_repeats_on_any_number_of_cores(monkeypatch):
    points = np.random.default_rng(0).normal(size=(5000, 10)).astype(np.float32)
    monkeypatch.setattr(neighbors, "_EXACT_POINTS", 0)
    monkeypatch.setattr(region_search, "_ROW_BITS", 9)
    found = []
    for workers in (1, 3):
        monkeypatch.setattr(runtime, "n_workers", lambda workers=workers: workers)
        found.append(nearest(points, 10))
    np.testing.assert_array_equal(*found)


def test_the_graph_is_scanpys_and_its_tools_work_on_it(embedded):
    theirs = sc.pp.neighbors(embedded, use_rep="X_dha", copy=True)
    sd.pp.dha_neighbors(embedded)
    for key in ("connectivities", "distances"):
        assert abs(embedded.obsp[key] - theirs.obsp[key]).sum() < 0.01 * theirs.obsp[key].sum()

    sc.tl.leiden(embedded, resolution=3, flavor="igraph", n_iterations=2)
    sc.tl.umap(embedded)
    sc.tl.paga(embedded, groups="leiden")

    assert homogeneity_score(embedded.obs["label"], embedded.obs["leiden"]) == pytest.approx(1)
    assert silhouette_score(embedded.obsm["X_umap"], embedded.obs["label"]) > 0.6
    kind = embedded.obs.groupby("leiden", observed=True)["label"].first().to_numpy()
    first, second = embedded.uns["paga"]["connectivities"].nonzero()
    assert len(first) > 0
    assert (kind[first] == kind[second]).all()


@pytest.mark.parametrize(("n", "k"), [(5, 1), (130, 10), (300, 40)])
def test_shared_neighbours_are_weighted_by_the_jaccard_index_of_sets(n, k):
    index, _ = nearest(np.random.default_rng(n).normal(size=(n, 3)).astype(np.float32), k)
    sets, truth = [{cell, *near} for cell, near in enumerate(index.tolist())], np.zeros((n, n))
    for cell, near in enumerate(index):
        for other in near:
            first, second = sets[cell], sets[other]
            truth[cell, other] = truth[other, cell] = len(first & second) / len(first | second)
    np.testing.assert_allclose(shared_neighbors(index).toarray(), truth, rtol=1e-6)
