from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from planted import ari, blobs, counts
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import adjusted_rand_score

import scdha_scanpy as sd
from scdha_scanpy._core.cluster.assign import fit_mixture
from scdha_scanpy._core.cluster.cuts import Levels, split_until, subtypes_of, types_of
from scdha_scanpy._core.cluster.hierarchy import Leaves, Rule, build_tree
from scdha_scanpy._core.cluster.null import excess_structure


def random_leaves(seed, count):
    rng = np.random.default_rng(seed)
    sizes, edges = rng.integers(1, 300, count).astype(float), rng.random((count, count)) ** 8
    distances = squareform(pdist(rng.normal(size=(count, 5)) / 3)) * np.outer(sizes, sizes)
    return Leaves(sizes, distances, edges + edges.T + 10 * np.eye(count), sizes / sizes.sum())


def families(seed=0, sizes=(500, 400, 300, 300)):
    """Groups 0 and 1 are close relatives."""
    adata = blobs(sizes, seed, scale=4)
    latent, label = adata.obsm["X_dha"], adata.obs["label"]
    latent[label == "1"] += latent[label == "0"].mean(axis=0) - latent[label == "1"].mean(axis=0)
    latent[label == "1", 0] += 8
    return adata


def test_separation_worked_by_hand():
    edges = np.array([[90.0, 10.0], [10.0, 40.0]])
    sizes, distances = np.array([60.0, 40.0]), np.array([[0, 1.5], [1.5, 0]]) * 2400
    leaves = Leaves(sizes, distances, edges, sizes / 100)
    assert build_tree(leaves, Rule()).separation == pytest.approx(1.5 / (10 / 50 + 0.04) ** 0.2)


@pytest.mark.parametrize(("share", "n_types"), [(0.006, 2), (0.2, 1)])
def test_a_gap_parts_a_rare_type_however_many_landmarks_it_has_and_else_a_subtype(share, n_types):
    sizes, distances = np.array([800.0, 200.0]), np.array([[0, 0.4], [0.4, 0]]) * 160_000
    leaves = Leaves(sizes, distances, np.diag(sizes), np.array([1 - share, share]))
    tree, levels = build_tree(leaves, Rule()), Levels(Rule().type_level, np.zeros(2, bool))
    assert len(set(types_of(tree, levels))) == n_types
    assert len(set(subtypes_of(tree, levels, Rule()))) == 2


def test_without_the_graph_the_tree_is_scipys_average_linkage():
    points = np.random.default_rng(0).normal(size=(25, 4))
    leaves = Leaves(np.ones(25), squareform(pdist(points)), np.eye(25), np.full(25, 0.04))
    tree, expected = build_tree(leaves, Rule(power=0)), hierarchy.linkage(points, "average")
    np.testing.assert_allclose(tree.heights, expected[:, 2])
    np.testing.assert_array_equal(np.sort(tree.children), expected[:, :2])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(2, 20), st.floats(0.5, 3))
def test_every_cut_is_nested_in_the_types_or_holds_them(seed, count, level):
    leaves, rule = random_leaves(seed, count), replace(Rule(), type_level=level)
    tree, levels = build_tree(leaves, rule), Levels(level, np.zeros(count, bool))
    types = types_of(tree, levels)

    def nested(fine, coarse):
        return pd.Series(coarse).groupby(fine).nunique().max() == 1

    assert nested(subtypes_of(tree, levels, rule), types)
    for k in range(1, count + 1):
        groups = split_until(k, tree, levels, rule, leaves, leaves.sizes)
        assert len(set(groups)) == k
        assert k <= types.max() or nested(groups, types)


def test_the_mixture_is_scikit_learns_discriminant():
    adata = blobs((300, 200, 100), scale=0.6)
    points, codes = adata.obsm["X_dha"], adata.obs["label"].cat.codes.to_numpy()
    expected = LinearDiscriminantAnalysis().fit(points, codes).predict(points)
    assert (
        fit_mixture(points, codes).leaves(points) == expected
    ).mean() > 0.98  # but for its ridge


def test_a_long_cloud_has_no_excess_structure_and_groups_do():
    cloud = np.random.default_rng(1).normal(size=(1200, 15)) * np.geomspace(6, 1, 15)
    groups = blobs([120] * 10, scale=1.2).obsm["X_dha"]
    found = [excess_structure(points.astype(np.float32), 0, "cpu") for points in (cloud, groups)]
    assert 0.85 < found[0] < 1.15
    assert found[1] > 2


@pytest.mark.parametrize("dimensions", [2, 10, 40])
def test_one_gaussian_cloud_is_one_type(dimensions):
    adata = blobs((1500,), dimensions=dimensions)
    adata.obsm["X_dha"][:, 0] *= 4
    sd.tl.dha_cluster(adata)
    assert adata.obs["dha_cluster"].nunique() == 1
    assert adata.obs["dha_cluster_confidence"].min() > 0.99


@pytest.mark.parametrize("dimensions", [2, 5, 10])
def test_two_clouds_that_touch_are_two_types(dimensions):
    adata = blobs((1500,), dimensions=dimensions)
    adata.obs["label"] = np.arange(1500) % 2
    adata.obsm["X_dha"][::2, 0] += 5
    sd.tl.dha_cluster(adata)
    assert adata.obs["dha_cluster"].nunique() == 2
    assert ari(adata) > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_relatives_are_one_type_with_two_subtypes(seed):
    adata = families(seed)
    sd.tl.dha_cluster(adata)
    obs, tree = adata.obs, adata.uns["dha_cluster"]["tree"]

    assert adjusted_rand_score(obs["label"].astype(int).clip(lower=1), obs["dha_cluster"]) == 1
    assert ari(adata, "dha_cluster_fine") > 0.99
    assert list(obs["dha_cluster_fine"].cat.categories) == ["0.0", "0.1", "1.0", "2.0"]
    assert list(obs["dha_cluster_fine"].str[0]) == list(obs["dha_cluster"])
    assert hierarchy.is_valid_linkage(tree["linkage"])
    cut = hierarchy.fcluster(tree["linkage"], tree["type_level"], "distance")
    assert adjusted_rand_score(cut, tree["types"]) == 1
    assert list(tree["sizes"]) == list(obs["dha_cluster_fine"].value_counts(sort=False))


def test_restrict_to_and_n_clusters_follow_the_subtypes():
    adata = families()
    sd.tl.dha_cluster(adata)
    sd.tl.dha_cluster(adata, restrict_to=("dha_cluster", ["0"]))
    sd.tl.dha_cluster(adata, n_clusters=4, key_added="four")
    for key in ("dha_cluster_R", "four"):
        assert adjusted_rand_score(adata.obs["dha_cluster_fine"], adata.obs[key]) == 1


def test_two_clusters_are_two_halves_and_not_a_crumb():
    adata = blobs((600, 500, 20))
    adata.obsm["X_dha"][adata.obs["label"] == "2"] *= 4
    sd.tl.dha_cluster(adata, n_clusters=2)
    assert ari(adata[adata.obs["label"] != "2"]) == 1


@pytest.mark.parametrize("seed", range(2))
def test_a_subtype_of_forty_cells_is_found_from_counts(seed):
    adata = counts((1200, 800, 600, 40), genes=1000, seed=seed)
    values, label = adata.X.toarray(), adata.obs["label"].to_numpy()
    values[label == "type3", :15] = values[label == "type0", :15][:40]  # its parent's markers too
    adata.X = values
    sd.tl.dha_embed(adata)
    sd.tl.dha_cluster(adata)
    assert ari(adata) > 0.99


def test_blood_cells_part_into_subtypes_and_confidence_reads_as_a_chance(real):
    runs = []
    for seed in range(2):
        adata = real("pbmc3k")
        sd.tl.dha_embed(adata, rng=seed)
        sd.tl.dha_cluster(adata, rng=seed)
        runs.append(adata.obs)
    first, second = runs
    home = pd.crosstab(first["label"], first["dha_cluster_fine"]).idxmax(axis=1)
    assert home.is_unique
    table = pd.crosstab(first["dha_cluster"], second["dha_cluster"]).to_numpy()
    stays = table.argmax(axis=1)[first["dha_cluster"].cat.codes] == second["dha_cluster"].cat.codes
    assert first["dha_cluster_confidence"].mean() == pytest.approx(stays.mean(), abs=0.08)
    assert first["dha_cluster_confidence"][first["label"] == "CD8 T"].mean() > 0.7


@pytest.mark.parametrize(
    "kinds", [["CD14+ Mono", "FCGR3A+ Mono"], ["Naive CD4 T", "Memory CD4 T", "CD8 T"]]
)
def test_close_types_still_part_when_embedded_alone(real, kinds):
    adata = real("pbmc3k")
    adata = adata[adata.obs["label"].isin(kinds)].copy()
    sd.tl.dha_embed(adata)
    sd.tl.dha_cluster(adata)
    assert ari(adata) > 0.4
