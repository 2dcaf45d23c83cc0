from functools import partial

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from planted import ari, blobs, counts
from sklearn.metrics import adjusted_rand_score, roc_auc_score

import scdha_scanpy as sd
from benchmarks.simulate import equal_types
from scdha_scanpy._core.cluster import grow as cluster
from scdha_scanpy._core.cluster.spectral import cell_weights, wmetac
from scdha_scanpy._core.neighbors.landmarks import choose_landmarks
from scdha_scanpy.tl._cluster import _subtype_names

METHODS = ["hierarchy", "spectral", "leiden"]


@pytest.mark.parametrize("method", METHODS)
def test_planted_groups_come_out_largest_first(method):
    adata = blobs()
    sd.tl.dha_cluster(adata, method=method)
    assert list(adata.obs["dha_cluster"]) == list(adata.obs["label"])
    assert list(adata.obs["dha_cluster"].cat.categories) == ["0", "1", "2"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("k", [1, 2, 7, 40])
def test_n_clusters_is_exact(method, k):
    adata = blobs((20, 12, 8))
    sd.tl.dha_cluster(adata, n_clusters=k, method=method)
    assert adata.obs["dha_cluster"].nunique() == k
    assert adata.obs["dha_cluster_confidence"].between(0, 1).all()


@pytest.mark.parametrize("method", METHODS)
def test_landmarks_vote_for_the_other_cells(method):
    adata = blobs((4000, 2000, 1000))
    sd.tl.dha_cluster(adata, method=method, n_clusters=3)
    assert ari(adata) == 1


def test_another_k_cuts_the_stored_hierarchy(embedded, monkeypatch):
    fresh = sd.tl.dha_cluster(embedded, n_clusters=5, copy=True)
    sd.tl.dha_cluster(embedded)
    with monkeypatch.context() as patch:
        patch.delattr(cluster, "grow_hierarchy")
        sd.tl.dha_cluster(embedded, n_clusters=5)
    pd.testing.assert_frame_equal(embedded.obs, fresh.obs)

    part = embedded[embedded.obs["label"] != "type0"][::-1].copy()
    sd.tl.dha_cluster(part)
    assert ari(part) == 1


def test_a_tree_that_another_rule_grew_is_not_reused(monkeypatch):
    adata = blobs()
    with monkeypatch.context() as patch:
        patch.setattr(cluster, "Rule", partial(cluster.Rule, type_level=1e9))
        sd.tl.dha_cluster(adata)
    assert adata.obs["dha_cluster"].nunique() == 1
    sd.tl.dha_cluster(adata)
    assert ari(adata) == 1


@pytest.mark.parametrize(("count", "last"), [(10, "0.9"), (11, "0.10"), (101, "0.100")])
def test_no_two_subtypes_are_one_number(count, last):
    names = _subtype_names(np.array(["0", "1"]), np.repeat([0, 1], [count, 2]))
    assert list(names[-3:]) == [last, "1.0", "1.1"]
    assert len(set(map(float, names))) == count + 2


def test_the_evidence_passes_1_up_to_the_chosen_k(embedded):
    sd.tl.dha_cluster(embedded)
    evidence = embedded.uns["dha_cluster"]["evidence"]
    assert list(evidence["k"][evidence["support"] > 1]) == [2, 3]


@pytest.mark.parametrize("n", [80, 1500])
def test_one_population_with_tenfold_depth_is_one_cluster(n):
    adata = counts((n,), genes=1000, spread=1.15)
    sd.tl.dha_embed(adata)
    sd.tl.dha_cluster(adata)
    assert adata.obs["dha_cluster"].nunique() == 1


def test_fifty_types_are_found():
    adata = counts([50] * 50, genes=1500, depth=3000)
    sd.tl.dha_embed(adata)
    sd.tl.dha_cluster(adata)
    assert 48 <= adata.obs["dha_cluster"].nunique() <= 52
    assert ari(adata) > 0.95


def test_types_too_faint_for_the_filters_units_are_still_found():
    adata = equal_types(50, 200, fold=3, seed=1)
    sd.tl.dha_embed(adata, rng=1)
    sd.tl.dha_cluster(adata)
    assert 48 <= adata.obs["dha_cluster"].nunique() <= 52
    assert ari(adata) > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_subtype_parts_from_its_large_parent_across_a_wide_gap(seed):
    adata = blobs((800, 800, 800, 40), seed, scale=8)
    latent, label = adata.obsm["X_dha"], adata.obs["label"]
    latent[label == "3"] += latent[label == "0"].mean(axis=0) - latent[label == "3"].mean(axis=0)
    latent[label == "3", 0] += 10
    sd.tl.dha_cluster(adata)
    assert ari(adata) == 1


@pytest.mark.parametrize("seed", range(3))
def test_every_rare_type_gets_more_than_its_share_of_landmarks(seed):
    adata = blobs((30_000, 20_000, *[150] * 6), seed)
    points, types = adata.obsm["X_dha"], adata.obs["label"].cat.codes.to_numpy()
    points[types == 2] *= 10  # the farthest type must not take all the places
    marks = choose_landmarks(points.astype(np.float32), np.arange(len(points)), 2_000)
    assert np.bincount(types[marks.index])[2:].min() >= 25  # an even share is 6


def test_wrong_cells_have_lower_confidence():
    adata = blobs((300, 300), scale=0.7)
    sd.tl.dha_cluster(adata, n_clusters=2)
    right = adata.obs["dha_cluster"].astype(str) == adata.obs["label"].astype(str)
    right = right if right.mean() > 0.5 else ~right
    assert roc_auc_score(right, adata.obs["dha_cluster_confidence"]) > 0.8


def test_restrict_to_names_subclusters_as_scanpy_does():
    adata = blobs()
    adata.obs["coarse"] = np.where(adata.obs["label"] == "2", "B", "T")
    sd.tl.dha_cluster(adata, restrict_to=("coarse", ["T"]))

    expected = adata.obs["label"].map({"0": "T,0", "1": "T,1", "2": "B"})
    assert list(adata.obs["dha_cluster_R"]) == list(expected)
    assert list(adata.obs["dha_cluster_R_confidence"].isna()) == list(expected == "B")
    with pytest.raises(KeyError, match="no cell in 'NK'"):
        sd.tl.dha_cluster(adata, restrict_to=("coarse", ["NK"]))


def test_duplicate_cells_stay_together():
    adata = blobs((1, 1, 1))
    adata = ad.concat([adata] * 30, index_unique="-")
    sd.tl.dha_cluster(adata)
    assert ari(adata) == 1
    with pytest.raises(ValueError, match="cells differ"):
        sd.tl.dha_cluster(adata, n_clusters=80)


@pytest.mark.parametrize("k", [0, 2.5, 121])
def test_an_impossible_k_is_refused(k):
    with pytest.raises(ValueError, match="n_clusters"):
        sd.tl.dha_cluster(blobs(), n_clusters=k)


@pytest.mark.parametrize("merge", [None, "first"])
@pytest.mark.parametrize("tool", [sd.tl.dha_cluster, sd.pp.dha_neighbors])
@pytest.mark.usefixtures("brief_training")
def test_separately_embedded_samples_are_refused(embedded, merge, tool):
    joined = ad.concat([embedded, sd.tl.dha_embed(counts(seed=1), copy=True)], uns_merge=merge)
    with pytest.raises(ValueError, match=r"Run `tl\.dha_embed` again"):
        tool(joined)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(1, 5))
def test_wmetac_weights_equal_the_papers_dense_sum(seed, members):
    labels = np.random.default_rng(seed).integers(4, size=(30, members))
    together = (labels[:, None] == labels[None]).mean(axis=2)
    np.testing.assert_allclose(
        cell_weights(labels), (together * (1 - together)).sum(axis=1), atol=1e-9
    )


def test_wmetac_outvotes_each_members_mistakes():
    rng = np.random.default_rng(0)
    truth = np.repeat([0, 1, 2], [50, 30, 20])
    noisy = np.where(rng.random((100, 9)) < 0.15, rng.integers(3, size=(100, 9)), truth[:, None])
    renamed = np.column_stack([rng.permutation(3)[column] for column in noisy.T])
    assert adjusted_rand_score(truth, wmetac(renamed, 3)) == 1


def test_a_restricted_clustering_has_the_evidence_of_its_own_cells():
    adata = blobs()
    for labels in (["0"], ["0", "1"], ["0", "1", "2"]):
        sd.tl.dha_cluster(adata, restrict_to=("label", labels))
        evidence = adata.uns["dha_cluster_R"]["evidence"]
        assert (evidence["support"] > 1).sum() == len(labels) - 1
        assert sd.pl.dha_cluster(adata, key="dha_cluster_R", show=False).lines


def test_a_stale_clustering_names_its_key():
    adata = blobs()
    sd.tl.dha_cluster(adata, key_added="mine")
    adata.obsm["X_dha"] = adata.obsm["X_dha"][::-1].copy()
    with pytest.raises(ValueError, match="again, with key_added='mine'"):
        sd.pl.dha_cluster(adata, key="mine")


@pytest.mark.parametrize("seed", range(3))
def test_the_phases_of_a_cycling_cell_line_are_subtypes_of_one_type(real, seed):
    adata = real("macosko_3t3")
    sd.tl.dha_embed(adata, rng=seed)
    sd.tl.dha_cluster(adata, rng=seed)
    assert adata.obs["dha_cluster"].value_counts(normalize=True).max() >= 0.85
    assert adata.obs["dha_cluster_fine"].nunique() > 1
