import anndata as ad
import numpy as np
import pytest
import torch
from scipy import special, stats
from scipy.spatial.distance import cdist
from shapes import REP, blobs, wrap
from sklearn.metrics import silhouette_score

import scdha_scanpy as sd
from benchmarks.common import knn_accuracy
from scdha_scanpy._core.layout import fit as layout
from scdha_scanpy._core.layout import forces, paper
from scdha_scanpy._core.layout.spread import spread


def paper_probabilities(distances):
    n = len(distances)
    others = distances[~np.eye(n, dtype=bool)].reshape(n, n - 1)
    return special.softmax(-stats.zscore(np.log(others), axis=1), axis=1)


def test_targets_follow_the_papers_formula():
    points = np.random.default_rng(0).normal(size=(20, 5)).astype(np.float32)
    found = paper.targets(torch.from_numpy(points)).numpy()
    expected = paper_probabilities(cdist(points, points))
    np.testing.assert_allclose(np.sort(found), np.sort(expected), rtol=1e-3)
    np.testing.assert_allclose(found[-1], expected[-1], rtol=1e-3)


def test_the_papers_preset_records_the_divergence_of_its_map():
    adata = blobs([20, 20, 20])
    sd.tl.dha_layout(adata, preset="paper", **REP)
    points, spots = adata.obsm["X_shape"], adata.obsm["X_dha_2d"]
    p = paper_probabilities(cdist(points, points))
    q = paper_probabilities(1 + cdist(spots, spots, "sqeuclidean"))
    losses = adata.uns["dha_2d"]["losses"]
    assert losses[-1] == pytest.approx(special.rel_entr(p, q).sum(axis=1).mean(), rel=0.01)
    assert losses[-1] < losses[0]


def test_the_written_gradient_is_autograds():
    rng = np.random.default_rng(0)
    edges = forces.likely_neighbors(rng.normal(size=(40, 5)).astype(np.float32), rng)
    places, mean_q = rng.normal(size=(2, 40)).astype(np.float32), np.ones(40, np.float32)
    pull = forces._attraction(places, edges.ends, edges.weights)[0]
    push = forces._repulsion(places, np.arange(40), mean_q, 0)
    spots = torch.tensor(places.T, requires_grad=True)
    q = (1 + (spots[:, None] - spots).square().sum(dim=2)) ** -0.75  # with each cell's own 1
    near = q.gather(1, torch.from_numpy(edges.ends.T.copy()))
    (q.sum(dim=1).log().sum() - (torch.from_numpy(edges.weights.T) * near.log()).sum()).backward()
    np.testing.assert_allclose(1.5 * (pull - push).T, spots.grad, atol=1e-4)


def test_the_edges_have_the_softmaxs_weights():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(200, 5)).astype(np.float32)
    squares = cdist(points, points, "sqeuclidean")
    logs = np.log(np.maximum(squares, np.sort(squares)[:, 15:16]))
    p = special.softmax(-3.5 * stats.zscore(logs, axis=1) - 1e9 * np.eye(200), axis=1)
    edges = forces.likely_neighbors(points, rng)
    np.testing.assert_allclose(edges.weights[0], p.max(axis=1), rtol=0.01)
    assert edges.entropy == pytest.approx(stats.entropy(p, axis=1).mean(), rel=0.01)
    drawn = (edges.weights.T * np.take_along_axis(logs, edges.ends.T, axis=1)).sum(axis=1)
    assert drawn.mean() == pytest.approx((p * logs).sum(axis=1).mean(), abs=0.005)


def test_the_map_separates_what_pca_cannot():
    adata = blobs([90, 70, 50, 40, 30, 30, 20, 20])
    sd.tl.dha_layout(adata, **REP)
    centred = adata.obsm["X_shape"] - adata.obsm["X_shape"].mean(axis=0)
    flat = centred @ np.linalg.svd(centred)[2][:2].T
    assert silhouette_score(flat, adata.obs["kind"]) < 0.5
    assert silhouette_score(adata.obsm["X_dha_2d"], adata.obs["kind"]) > 0.8


def test_a_small_tight_type_gets_room_and_stays_apart():
    adata, gaps = blobs([600, 500, 60, 15]), []
    for recipe in (layout.Recipe(room=0), layout.Recipe()):
        spots, _ = layout.lay_out(adata.obsm["X_shape"], np.arange(1175), recipe, 0)
        small = spots[adata.obs["kind"].isin(["2", "3"])] / np.sqrt(np.ptp(spots, axis=0).prod())
        gaps.append(np.median(np.sort(cdist(small, small))[:, 1]))
    dot = 0.01  # its width, as a share of the map's
    assert gaps[0] < dot / 4
    assert gaps[1] > dot * 3 / 4
    assert knn_accuracy(spots, adata.obs["kind"]) == 1


def test_a_lone_cell_does_not_stretch_the_map_and_a_small_group_may():
    spots = np.random.default_rng(0).random((500, 2))
    spots[0], spots[1:9] = (0.5, 3), 0.01 * spots[1:9] + (2, 0.5)
    placed = spread(spots, 0.05)
    assert placed[1:, 1].max() < placed[0, 1] < 1.06
    assert placed[1:9, 0].min() > 1.9


def test_cells_beyond_the_landmarks_join_their_type_even_a_rare_one():
    adata = blobs([3000, 2000, 985, 15])
    recipe = layout.Recipe(landmarks=(300, 300))
    spots, _ = layout.lay_out(adata.obsm["X_shape"], np.arange(6000), recipe, 0)
    assert knn_accuracy(spots, adata.obs["kind"]) == 1


def test_each_part_keeps_its_types_apart_on_landmarks_of_its_own():
    rng = np.random.default_rng(0)
    homes, kinds = rng.permutation(np.repeat([[0, 1, 1, 2, 2, 2], range(6)], 150, axis=1).T).T
    homes[0] = 3  # a part that a subset has left one cell of
    points = 30 * np.eye(60)[homes] + 8 * np.eye(60)[10 + kinds] + rng.normal(size=(900, 60))
    recipe = layout.Recipe(landmarks=(300, 300))
    spots, _ = layout.lay_out(points.astype("f"), np.arange(900), recipe, 0, homes=homes)
    assert knn_accuracy(spots, kinds) > 0.99


def test_a_cell_between_islands_is_placed_on_one_whatever_its_company():
    rng = np.random.default_rng(0)
    side = np.repeat([-1.0, 1.0], 50)[:, None]
    points = (side + rng.normal(0, 0.05, (100, 3))).astype(np.float32)
    spots = 100 * side + rng.normal(size=(100, 2))
    between = rng.normal(0, 0.02, (200, 3)).astype(np.float32)
    placed = layout.place(points, spots, between)
    assert abs(placed).min() > 95
    np.testing.assert_allclose(layout.place(points, spots, between[7:8]), placed[7:8], atol=1e-3)
    np.testing.assert_allclose(layout.place(points, spots, points), spots, atol=0.05)


def test_the_seed_decides_the_map_and_the_order_of_cells_does_not():
    adata = blobs([30, 30])
    first = sd.tl.dha_layout(adata, copy=True, key_added="map", **REP).obsm["X_map"]
    backwards = sd.tl.dha_layout(adata[::-1], copy=True, **REP).obsm["X_dha_2d"]
    np.testing.assert_array_equal(first, backwards[::-1])
    assert (sd.tl.dha_layout(adata, copy=True, rng=1, **REP).obsm["X_dha_2d"] != first).any()
    assert list(adata.obsm) == ["X_shape"]


@pytest.mark.parametrize(
    "points",
    [np.eye(3), np.ones((20, 4)), np.eye(2).repeat(30, axis=0), np.arange(9.0)[:, None]],
    ids=["three cells", "all equal", "duplicates", "one dimension"],
)
def test_degenerate_input_gives_finite_results(points):
    adata = wrap(points)
    sd.tl.dha_layout(adata, **REP)
    sd.tl.dha_pseudotime(adata, "c0", **REP)
    assert np.isfinite(adata.obsm["X_dha_2d"]).all()
    expected = cdist(adata[["c0"]].obsm["X_shape"], adata.obsm["X_shape"])[0]
    np.testing.assert_array_equal(adata.obs["dha_pseudotime"] < 1e-4, expected == 0)
    assert adata.obs["dha_pseudotime"].max() == expected.any()


@pytest.mark.parametrize("lazy", [False, True])
def test_files_on_disk_give_the_same_results(tmp_path, lazy):
    adata = blobs([30, 30])
    adata.write_h5ad(path := tmp_path / "cells.h5ad")
    stored = ad.experimental.read_lazy(path) if lazy else ad.read_h5ad(path, backed="r")
    for one in (adata, stored):
        sd.tl.dha_layout(one, **REP)
        sd.tl.dha_pseudotime(one, "0", groupby="kind", **REP)
    np.testing.assert_array_equal(stored.obsm["X_dha_2d"], adata.obsm["X_dha_2d"])
    np.testing.assert_array_equal(stored.obs["dha_pseudotime"], adata.obs["dha_pseudotime"])
    assert sd.pl.dha_pseudotime(stored, "kind", show=False).lines[-1].get_label() == "root"


@pytest.mark.parametrize(
    ("cells", "options", "error", "message"),
    [
        (2, REP, ValueError, "at least 3"),
        (9, {}, KeyError, "tl.dha_embed"),
        (9, {**REP, "preset": "fast"}, ValueError, "preset"),
        (9, {**REP, "key_added": "shape"}, ValueError, "overwrite"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(cells, options, error, message):
    adata = blobs([cells])
    with pytest.raises(error, match=message):
        sd.tl.dha_layout(adata, **options)
    assert not adata.uns


def test_an_interrupt_writes_nothing(monkeypatch):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr(forces, "train", interrupt)
    adata = blobs([20])
    with pytest.raises(KeyboardInterrupt):
        sd.tl.dha_layout(adata, **REP)
    assert not adata.uns
    assert list(adata.obsm) == ["X_shape"]


def test_real_types_stay_together(real):
    adata = real("pollen")
    sd.tl.dha_embed(adata)
    sd.tl.dha_layout(adata)
    assert knn_accuracy(adata.obsm["X_dha_2d"], adata.obs["label"]) > 0.92
    assert silhouette_score(adata.obsm["X_dha_2d"], adata.obs["label"]) > 0.7
