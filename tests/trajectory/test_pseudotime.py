import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist
from shapes import REP, fork, wrap

import scdha_scanpy as sd
from scdha_scanpy._core.trajectory.backbone import place_nodes, span

TIME, BRANCH = "dha_pseudotime", "dha_pseudotime_branch"


def test_distances_go_round_the_corner_and_beyond_the_tips():
    centres = np.array([[0.0, 0], [4, 0], [4, 3]])
    cells = np.array([[1, 0.2], [3, -0.1], [4.1, 2], [4, 5], [-1, 0]])
    found = span(cells, centres).distances(np.array([0, 3]))
    np.testing.assert_allclose(found, [[0, 2, 5, 8, 2], [8, 6, 3, 0, 10]], atol=1e-4)


@pytest.mark.parametrize("nodes", [2, 9, 60])
def test_the_tree_is_scipys(nodes):
    centres = np.random.default_rng(nodes).normal(size=(nodes, 5))
    tree = csgraph.minimum_spanning_tree(cdist(centres, centres))
    expected = csgraph.shortest_path(tree, directed=False)
    found = span(centres, centres).distances(np.arange(nodes))
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_nodes_find_planted_centres_however_unequal():
    rng = np.random.default_rng(0)
    planted = 20 * np.eye(4, dtype=np.float32)
    points = np.repeat(planted, [900, 300, 100, 50], axis=0) + rng.normal(size=(1350, 4))
    four, six = place_nodes(points, [4, 6], rng)
    assert (len(four), len(six)) == (4, 6)
    assert cdist(planted, four).min(axis=1).max() < 1


@pytest.mark.parametrize("distinct", [1, 3])
def test_duplicate_cells_give_fewer_nodes_but_a_tree(distinct):
    points = np.repeat(np.arange(distinct, dtype=np.float32), 20)[:, None]
    (centres,) = place_nodes(points, [8], np.random.default_rng(0))
    assert len(centres) == max(2, distinct)
    found = span(points, centres).distances(np.array([0]))
    np.testing.assert_allclose(found, points.T, atol=1e-4)


@pytest.mark.parametrize("n", [600, 9_000], ids=["all cells", "landmarks"])
def test_a_fork_gives_its_times_and_branches(n):
    obs = sd.tl.dha_pseudotime(fork(n), "c0", copy=True, **REP).obs
    assert obs.loc["c0", TIME] == 0
    assert obs[TIME].max() == 1
    assert obs[TIME].corr(obs["time"]) > 0.98
    assert list(obs[BRANCH].cat.categories) == ["trunk", "lineage 1", "lineage 2"]
    shares = pd.crosstab(obs["part"], obs[BRANCH], normalize="index")
    assert shares.max(axis=1).min() > 0.85
    assert shares.idxmax(axis=1).is_unique
    assert shares.loc["trunk"].idxmax() == "trunk"


def test_a_spiral_is_followed_and_has_no_branches():
    rng = np.random.default_rng(0)
    angle = np.sqrt(np.linspace(4, 200, 1500))
    points = angle[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    adata = wrap(points + rng.normal(0, 0.1, points.shape), length=angle**2)
    sd.tl.dha_pseudotime(adata, "c0", **REP)
    assert adata.obs[TIME].corr(adata.obs["length"]) > 0.99
    assert set(adata.obs[BRANCH]) == {"trunk"}


def test_a_group_starts_at_its_earliest_cell_despite_a_mislabelled_one():
    adata = fork(island=5)
    adata.obs["early"] = (adata.obs["time"] < 0.3) | (adata.obs_names == "c600")
    sd.tl.dha_pseudotime(adata, "True", groupby="early", **REP)
    first = adata.obs.loc[adata.uns[TIME]["root_cell"]]
    assert first[TIME] == 0
    assert first["time"] < 0.08
    names = adata.obs_names[adata.obs["early"]]
    by_name = sd.tl.dha_pseudotime(adata[::-1], names, copy=True, key_added="t", **REP)
    np.testing.assert_array_equal(by_name.obs["t"][::-1], adata.obs[TIME])
    assert "t_branch" in by_name.obs


def test_a_root_group_in_two_batches_starts_in_both():
    rng = np.random.default_rng(0)
    time, minor = rng.random(1000), np.arange(1000) % 4 == 0
    points = rng.normal(0, 0.02, (1000, 5))
    points[:, :2] += np.column_stack([time, 2 * minor])
    adata = wrap(points, time=time, minor=minor, early=time < 0.25)
    sd.tl.dha_pseudotime(adata, "True", groupby="early", **REP)
    assert adata.obs[TIME].corr(adata.obs["time"]) > 0.95
    first = adata.obs.loc[adata.uns[TIME]["root_cell"]]
    assert first[TIME] == 0
    assert not first["minor"]


@pytest.mark.parametrize("size", [4, 40])
def test_a_small_root_group_starts_beside_a_large_one(size):
    adata = fork(900)
    obs = adata.obs
    obs["group"] = np.where(obs["part"] == "trunk", "large", "none")
    obs.loc[obs.query("part == 'a'").nlargest(2 * size, "time").index[::2], "group"] = "small"
    sd.tl.dha_pseudotime(adata, ["small", "large"], groupby="group", **REP)
    assert adata.obs[TIME][obs["group"] == "small"].median() < 0.15
    assert adata.obs.loc[adata.obs[TIME].idxmax(), "part"] == "b"


def test_restriction_leaves_the_others_out():
    adata = fork()
    sd.tl.dha_pseudotime(adata, "c0", restrict_to=("part", ["trunk", "a"]), **REP)
    left_out = adata.obs["part"] == "b"
    assert (adata.obs[[TIME, BRANCH]].isna().to_numpy() == left_out.to_numpy()[:, None]).all()
    assert set(adata.obs[BRANCH].dropna()) == {"trunk"}
    np.testing.assert_array_equal(
        adata.obsm[f"{TIME}_fates"]["lineage 1"], np.where(left_out, np.nan, 1)
    )


@pytest.mark.parametrize(
    ("root", "options", "error", "message"),
    [
        ("C10", {}, KeyError, "Did you mean 'c10'"),
        ("trunk", {}, KeyError, "groupby"),
        ("trunc", {"groupby": "part"}, KeyError, "Did you mean 'trunk'"),
        ([], {}, ValueError, "empty"),
        ("c0", {"restrict_to": ("part", ["a"])}, ValueError, "No root cell"),
        ("c0", {"terminals": []}, ValueError, "names 0 end states"),
        ("c0", {"terminals": ["c4", "C5"]}, KeyError, "Did you mean 'c5'"),
        ("c0", {"terminals": ["c4", "c4"]}, ValueError, "shares cells"),
        ("trunk", {"groupby": "part", "terminals": "c3"}, ValueError, "shares cells"),
        ("trunk", {"groupby": "part", "terminals": "fra"}, KeyError, "Did you mean 'far'"),
        ("c0", {"terminals": "c1", "restrict_to": ("part", "trunk")}, ValueError, "not within"),
        ("c30", {"restrict_to": ("part", ["far"])}, ValueError, "at least 3"),
    ],
)
def test_bad_roots_are_refused_and_nothing_is_written(root, options, error, message):
    adata = fork(30, island=2)
    with pytest.raises(error, match=message):
        sd.tl.dha_pseudotime(adata, root, **options, **REP)
    assert not adata.uns
    assert TIME not in adata.obs


def test_embryo_stages_are_ordered(real):
    adata = real("yan")
    sd.tl.dha_embed(adata)
    sd.tl.dha_pseudotime(adata, "zygote", groupby="label")
    assert adata.obs[TIME].corr(adata.obs["stage"]) ** 2 > 0.9
    assert adata.obs.groupby("stage")[TIME].median().is_monotonic_increasing
