"""Parts of the data that get a model of their own."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from planted import ari, counts
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist
from sklearn.metrics import adjusted_rand_score

import scdha_scanpy as sd
from benchmarks import simulate
from scdha_scanpy._core.cluster.nested import locate
from scdha_scanpy._core.embed.parts import Place
from scdha_scanpy._core.embed.tissues import drift
from scdha_scanpy._core.expression.gene_stats import GroupStats
from scdha_scanpy._core.neighbors.graph import unit_rows
from scdha_scanpy._results.embedding import read_embedding

FAMILIES = simulate.atlas(12, 3, even=True, seed=7)


@pytest.fixture(scope="module")
def _atlas():
    adata = simulate.cells(FAMILIES, 1_500)
    sd.tl.dha_embed(adata, write_layer=False)
    sd.tl.dha_cluster(adata)
    sd.tl.dha_layout(adata)
    return adata


@pytest.fixture
def atlas(_atlas):
    """Three families of four types."""
    return _atlas.copy()


def family(adata):
    return adata.obs["label"].astype(int).to_numpy() % 3


def same_type_nearest(points, labels, queries=None, own=None):
    from sklearn.neighbors import NearestNeighbors

    index = NearestNeighbors(n_neighbors=5).fit(points).kneighbors(queries)[1]
    return (np.asarray(labels)[index] == np.asarray(labels if own is None else own)[:, None]).mean()


def sphere(rng, n, members, size):
    points = rng.normal(size=(n, members, size))
    return unit_rows(points - points.mean(axis=2, keepdims=True)).reshape(n, -1).astype(np.float32)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(2, 4), st.integers(8, 33))
def test_nested_parts_keep_their_distances_to_scale_and_are_known_by_their_place(
    seed, members, size
):
    rng, place = np.random.default_rng(seed), Place.whole(members, size)
    placed, anchors = [sphere(rng, 30, members, size)], []
    for level in (1, 2, 3):
        place = place.around(placed[-1][:5].mean(axis=0), rng)
        own = sphere(rng, 30, members, size - level)
        placed.append(place(own))
        anchors.append(place.anchor)
        np.testing.assert_allclose(pdist(placed[-1]), pdist(own) / 2**level, atol=1e-5)
    points = np.vstack(placed)
    latents = points.reshape(len(points), members, size)
    np.testing.assert_allclose(np.square(latents).sum(axis=2), 1, atol=1e-5)
    np.testing.assert_allclose(latents.sum(axis=2), 0, atol=1e-5)
    homes = locate(points, np.array(anchors), np.arange(3))
    np.testing.assert_array_equal(homes, np.repeat(np.arange(4), 30))


def test_drift_ignores_depth_and_genes_that_are_switched_off():
    sums = np.full((3, 80), 100, np.float32)
    sums[1] *= 7
    sums[1, :40] = 0
    sums[2] *= np.exp(np.resize([0.6, 0, -0.6, 0.6, -0.6], 80))
    detected = np.where(sums > 0, np.arange(80), 0).astype(np.float32)
    found = drift(GroupStats(np.full(3, 100), detected, sums, sums))
    np.testing.assert_allclose(found[0], [0, 0, 0.6], atol=1e-4)


def test_every_type_of_every_family_is_found_in_one_tree(atlas):
    tree = atlas.uns["dha_cluster"]["tree"]
    assert atlas.uns["dha"]["params"]["n_parts"] >= 2
    assert ari(atlas) > 0.99
    assert hierarchy.is_valid_linkage(tree["linkage"])
    assert hierarchy.is_monotonic(tree["linkage"])
    cut = hierarchy.fcluster(tree["linkage"], tree["type_level"], "distance")
    assert adjusted_rand_score(cut, tree["types"]) == 1
    assert list(tree["sizes"]) == list(atlas.obs["dha_cluster_fine"].value_counts(sort=False))


def test_those_types_are_apart_among_neighbours_and_on_the_map(atlas):
    sd.pp.dha_neighbors(atlas)
    rows, columns = atlas.obsp["connectivities"].nonzero()
    labels = atlas.obs["label"].to_numpy()
    assert (labels[rows] == labels[columns]).mean() > 0.99
    assert same_type_nearest(atlas.obsm["X_dha_2d"], labels) > 0.98


@pytest.mark.parametrize("k", [1, 3, 7, 12, 30])
def test_n_clusters_cuts_the_joined_tree(atlas, k):
    sd.tl.dha_cluster(atlas, n_clusters=k)
    found = atlas.obs["dha_cluster"]
    assert found.nunique() == k
    assert k != 3 or adjusted_rand_score(family(atlas), found) == 1
    assert k < 12 or atlas.obs["label"].groupby(found, observed=True).nunique().max() == 1
    if k <= 12:
        tree = atlas.uns["dha_cluster"]["tree"]
        cut = hierarchy.fcluster(tree["linkage"], tree["type_level"], "distance")
        assert adjusted_rand_score(cut, tree["types"]) == 1


def test_a_subset_with_no_matrix_keeps_its_parts(atlas):
    kept = np.flatnonzero((family(atlas) < 2) | (np.arange(atlas.n_obs) < 12))[::-1]
    bare = ad.AnnData(obs=atlas.obs[["label"]], obsm={"X_dha": atlas.obsm["X_dha"]})
    bare.uns["dha"] = atlas.uns["dha"]
    bare = bare[kept].copy()
    sd.tl.dha_cluster(bare)
    assert ari(bare) > 0.98


def test_a_saved_reference_places_new_cells_within_its_parts(atlas, tmp_path):
    atlas.write_h5ad(tmp_path / "atlas.h5ad")
    reference, query = ad.read_h5ad(tmp_path / "atlas.h5ad"), simulate.cells(FAMILIES, 400, seed=1)
    query = query[:, np.random.default_rng(0).permutation(query.n_vars)[:9_000]].copy()
    sd.tl.dha_project(query, reference)
    points, labels = reference.obsm["X_dha"], reference.obs["label"]
    assert same_type_nearest(points, labels, query.obsm["X_dha_ref"], query.obs["label"]) > 0.98

    reference.uns["dha"]["model"]["parts"]["1"]["frame"][0, 0, 0] += 1
    with pytest.raises(ValueError, match="damaged"):
        sd.tl.dha_project(query, reference)


@pytest.mark.parametrize("storage", ["backed", "dask"])
def test_parts_are_the_same_from_any_storage(atlas, storage, tmp_path):
    other = ad.AnnData(atlas.X, atlas.obs[["label"]], atlas.var[[]])
    if storage == "backed":
        other.write_h5ad(tmp_path / "atlas.h5ad")
        other = ad.read_h5ad(tmp_path / "atlas.h5ad", backed="r")
    else:
        other.X = pytest.importorskip("dask.array").from_array(atlas.X, (700, -1), asarray=False)
    sd.tl.dha_embed(other)
    sd.tl.dha_cluster(other)
    np.testing.assert_allclose(other.obsm["X_dha"], atlas.obsm["X_dha"], atol=1e-4)
    pd.testing.assert_series_equal(other.obs["dha_cluster_fine"], atlas.obs["dha_cluster_fine"])


def test_batches_are_aligned_within_parts():
    adata = simulate.cells(FAMILIES, 2_000, seed=2)
    adata.obs["batch"] = np.where(np.arange(adata.n_obs) % 2, "a", "b")
    rng, values = np.random.default_rng(0), adata.X.tocoo()
    kept = np.minimum(1, rng.lognormal(-0.3, 0.4, adata.n_vars))[values.col]
    values.data = np.where(values.row % 2, rng.binomial(values.data.astype(int), kept), values.data)
    adata.X = values.tocsr()
    sd.tl.dha_embed(adata, batch_key="batch", write_layer=False)
    sd.tl.dha_cluster(adata)
    assert adata.uns["dha"]["params"]["n_parts"] >= 2
    assert ari(adata) > 0.97
    assert same_type_nearest(adata.obsm["X_dha"], adata.obs["batch"]) < 0.7


def test_parts_use_only_the_genes_that_the_user_allowed(atlas):
    allowed = np.asarray(atlas.X.sum(axis=0)).ravel() > 300
    sd.tl.dha_embed(atlas, mask_var=allowed, write_layer=False)
    model = atlas.uns["dha"]["model"]
    assert model["parts"]
    for part in model["parts"].values():
        assert set(model["all_genes"][part["positions"]]) <= set(atlas.var_names[allowed])


def test_restrict_to_finds_types_that_the_whole_model_has_no_genes_for():
    adata = counts((300, 300, 300), genes=3_000, markers=700)
    inside = np.flatnonzero(adata.obs["label"] == "type0")
    values, halves = adata.X.toarray(), np.arange(len(inside)) % 2
    for half in (0, 1):
        genes = slice(2_900 + 10 * half, 2_910 + 10 * half)
        values[inside[halves == half], genes] += np.random.default_rng(half).poisson(4, (150, 10))
    adata.X = values
    sd.tl.dha_embed(adata)
    before = adata.obsm["X_dha"].copy()
    sd.tl.dha_cluster(adata, restrict_to=("label", ["type0"]))
    assert adata.uns["dha_cluster_R"]["params"]["embedded_alone"]
    assert adjusted_rand_score(halves, adata.obs["dha_cluster_R"].iloc[inside]) > 0.95
    np.testing.assert_array_equal(adata.obsm["X_dha"], before)


def test_a_model_that_parts_all_its_types_is_the_only_one():
    adata = counts([250] * 4, genes=600, markers=100)
    sd.tl.dha_embed(adata)
    assert adata.uns["dha"]["params"]["n_parts"] == 0


def test_a_single_tissue_has_one_model_and_keeps_its_types_beside_another(real):
    blood = real("pbmc3k")
    both = ad.concat(
        {"blood": blood, "pancreas": real("baron_human1")}, label="tissue", index_unique="-"
    )
    alone = both[both.obs["tissue"] == "blood"].copy()
    for adata in (alone, both):
        sd.tl.dha_embed(adata, write_layer=False)
        sd.tl.dha_cluster(adata)
    assert not read_embedding(alone, "X_dha").parts()[0].any()
    assert ari(both[alone.obs_names]) > ari(alone) - 0.07
    assert both.obs.loc[alone.obs_names, "dha_cluster"].nunique() >= 7


def test_every_subtype_that_has_a_sibling_has_a_marker(real):
    """A whole type is never merged, even if it is a resting one with no gene of its own."""

    def weakest(cells):
        sd.tl.dha_markers(cells, "dha_cluster_fine")
        best = cells.uns["dha_markers"]["table"].groupby("group")["score"].max()
        assert len(best) == cells.obs["dha_cluster_fine"].nunique()
        return min(best[best.index.str.split(".").str[0].duplicated(keep=False)], default=np.inf)

    adata = real("pbmc3k")
    adata = adata[adata.obs["label"].str.endswith(" T")].copy()
    sd.tl.dha_embed(adata)
    sd.tl.dha_cluster(adata)
    assert weakest(adata) > 0.45

    bare = ad.AnnData(obs=adata.obs[[]], obsm=dict(adata.obsm), uns={"dha": adata.uns["dha"]})
    sd.tl.dha_cluster(bare)
    assert bare.obs["dha_cluster_fine"].nunique() > adata.obs["dha_cluster_fine"].nunique()
    assert weakest(ad.AnnData(adata.X, obs=bare.obs, var=adata.var[[]])) < 0.45


@pytest.mark.parametrize("n_outside", [1, 2, 3])
def test_a_few_cells_outside_every_part_are_clustered_too(atlas, n_outside):
    homes, _ = read_embedding(atlas, "X_dha").parts()
    others = np.flatnonzero(homes != 1)[:n_outside]
    some = atlas[np.r_[np.flatnonzero(homes == 1), others]].copy()
    sd.tl.dha_cluster(some)
    assert ari(some[:-n_outside]) > 0.99
    assert not set(some.obs["dha_cluster"][-n_outside:]) & set(some.obs["dha_cluster"][:-n_outside])
