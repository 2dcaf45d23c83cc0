import anndata as ad
import numpy as np
import pandas as pd
import pytest
from shapes import REP, fork, wrap

import scdha_scanpy as sd
from scdha_scanpy._core.trajectory.branches import grow_tree
from scdha_scanpy._core.trajectory.fates import fate_probabilities
from scdha_scanpy._core.trajectory.lineages import trace
from scdha_scanpy._core.trajectory.walk import _FATE_DRIFT, forward_walk

TIME, BRANCH, FATES = "dha_pseudotime", "dha_pseudotime_branch", "dha_pseudotime_fates"


def planted(parents, seed, n=900, noise=0.04):
    """Segments of length 1, each along an axis of its own, turned at random. `c0` is the root."""
    rng = np.random.default_rng(seed)
    part, along = np.arange(n) % len(parents), rng.random(n)
    along[0] = 0
    starts = np.zeros((len(parents), 12))
    for segment, parent in list(enumerate(parents))[1:]:
        starts[segment] = starts[parent] + np.eye(12)[parent]
    points = starts[part] + np.eye(12)[part] * along[:, None] + rng.normal(0, noise, (n, 12))
    turn = np.linalg.qr(rng.normal(size=(12, 12)))[0]
    return wrap(points @ turn, part=[f"s{one}" for one in part], along=along)


@pytest.mark.parametrize("seed", range(6))
def test_a_random_tree_is_recovered(seed):
    rng, parents = np.random.default_rng(seed), [-1]
    for _ in range(seed % 3 + 1):
        leaves = np.setdiff1d(np.arange(len(parents)), parents)
        parents += [rng.choice(leaves)] * rng.integers(2, 4)
    adata = planted(parents, seed, n=130 * len(parents))
    sd.tl.dha_pseudotime(adata, "c0", groupby="part", **REP)
    leaves = {f"s{leaf}" for leaf in np.setdiff1d(np.arange(len(parents)), parents)}
    assert set(adata.obsm[FATES]) == leaves
    middle = adata.obs[adata.obs["along"].between(0.3, 0.7)]
    shares = pd.crosstab(middle["part"], middle[BRANCH], normalize="index")
    assert shares.max(axis=1).min() > 0.9
    found, tree = shares.idxmax(axis=1), pd.DataFrame(adata.uns[TIME]["tree"])
    above = dict(zip(tree["branch"][1:], tree["branch"][tree["parent"][1:]], strict=True))
    for segment, parent in list(enumerate(parents))[1:]:
        assert above[found[f"s{segment}"]] == found[f"s{parent}"]
    assert not tree["uncertain"].any()


def test_probabilities_are_even_before_a_symmetric_fork_and_certain_after():
    adata = fork(900)
    sd.tl.dha_pseudotime(adata, "trunk", groupby="part", **REP)
    fates, obs = adata.obsm[FATES], adata.obs
    np.testing.assert_allclose(fates.sum(axis=1), 1, atol=1e-5)
    assert fates["a"][obs["time"] < 0.7].between(0.25, 0.75).all()
    for arm in "ab":
        assert fates[arm][(obs["part"] == arm) & (obs["time"] > 1.4)].min() > 0.99
    ends = pd.DataFrame(adata.uns[TIME]["fates"])
    assert list(obs.loc[ends["cell"], "part"]) == list(ends["name"]) == list(fates)
    assert list(adata.uns[TIME]["tree"]["branch"][ends["branch"]]) == list(fates)


def test_absorption_matches_walkers():
    rng = np.random.default_rng(0)
    points = rng.random((60, 2)).astype(np.float32)
    walk = forward_walk(points, points[:, 0], points[:, 0] < 0.1)
    states = [(points[:, 0] > 0.7) & side for side in (points[:, 1] < 0.5, points[:, 1] >= 0.5)]
    odds, place = (
        walk.transitions(_FATE_DRIFT).toarray().cumsum(axis=1),
        np.full(4000, points[:, 0].argmin()),
    )
    while (moving := points[place, 0] <= 0.7).any():
        place[moving] = (rng.random((moving.sum(), 1)) < odds[place[moving]]).argmax(axis=1)
    chances = walk.absorption(states)[points[:, 0].argmin()]
    assert chances[0] / chances.sum() == pytest.approx(states[0][place].mean(), abs=0.03)


def test_the_root_takes_each_fate_as_often_as_the_committed_cells_do():
    reached = np.repeat([[0.1, 0.4], [1, 0], [0, 1]], [10, 30, 10], axis=0)
    fates = fate_probabilities(reached, np.arange(50) < 10)
    np.testing.assert_allclose(fates[[0, 10, 40]], [[0.75, 0.25], [1, 0], [0, 1]], atol=1e-3)


def test_an_end_that_the_root_cannot_reach_takes_no_other_cells():
    reached = np.repeat([[0.5, 1e-300], [1, 1e-300], [1e-300, 1]], 10, axis=0)
    fates = fate_probabilities(reached, np.arange(30) < 10)
    np.testing.assert_allclose(fates[[0, 10, 20]], [[1, 0], [1, 0], [0, 1]], atol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_doublets_change_neither_the_ends_nor_the_fates(seed):
    clean = planted([-1, 0, 0, 1, 1], seed)
    points, parts = clean.obsm["X_shape"], clean.obs["part"]
    pairs = np.random.default_rng(seed).integers(900, size=(2, 72))
    mixed = wrap(np.vstack([points, points[pairs].mean(axis=0)]), part=[*parts, *["two"] * 72])
    means = []
    for adata in (clean, mixed):
        sd.tl.dha_pseudotime(adata, "s0", groupby="part", **REP)
        assert set(adata.obsm[FATES]) == {"s2", "s3", "s4"}
        means.append(adata.obsm[FATES].groupby(adata.obs["part"].to_numpy()).mean())
    assert (means[0] - means[1].drop("two")).abs().max(axis=None) < 0.1


def test_a_rare_fate_does_not_empty_the_trunk():
    fates = np.array(
        [[0.9, 0.08, 0.02], [0.85, 0.1, 0.05], [0, 0.8, 0.2], [0, 1, 0], [0.1, 0, 0.9]]
    )
    tree, codes = grow_tree(fates, np.arange(5), least=1)
    assert list(tree.parents) == [-1, 0, 0, 1, 1]
    assert list(codes) == [0, 0, 1, 3, 4]


@pytest.mark.parametrize("width", [3, 10, 30])
def test_a_thick_line_and_separate_stages_are_one_lineage(width):
    rng = np.random.default_rng(0)
    for time in (np.sort(rng.uniform(0, 20, 600)), np.repeat([0, 12, 24, 36], 150)):
        adata = wrap(rng.normal(size=(600, width)) + time[:, None] * np.eye(width)[0])
        sd.tl.dha_pseudotime(adata, "c0", **REP)
        assert set(adata.obs[BRANCH]) == {"trunk"}
        assert time[int(adata.uns[TIME]["fates"]["cell"][0][1:])] > 0.85 * time.max()


def test_a_fork_that_one_member_lacks_is_uncertain():
    adata = fork(450)
    whole, is_root = adata.obsm["X_shape"], adata.obs_names == "c0"
    folded = np.column_stack([whole[:, 0], whole[:, 1] + whole[:, 2], whole[:, 3:], 0 * is_root])
    points = np.hstack([whole, whole, whole, folded]).astype(np.float32)
    assert list(trace(points, 4, is_root - 1, None, np.arange(450), 0).support) == [1, 0.75, 0.75]


def test_a_fork_that_only_one_member_has_is_not_lost_in_silence():
    adata = fork(450)
    whole, is_root = adata.obsm["X_shape"], adata.obs_names == "c0"
    folded = np.column_stack([whole[:, 0], whole[:, 1] + whole[:, 2], whole[:, 3:], 0 * is_root])
    points = np.hstack([whole / 100, folded, folded, folded]).astype(np.float32)
    found = trace(points, 4, is_root - 1, None, np.arange(450), 0)
    assert (len(found.ends), found.most_ends) == (1, 2)


@pytest.mark.parametrize("by_cell", [False, True])
def test_terminals_are_taken_as_given_and_other_lineages_left_out(by_cell):
    adata = planted([-1, 0, 0, 0], 0, n=600)
    tips = adata.obs.groupby("part")["along"].idxmax()
    terminals = list(tips[["s3", "s1"]]) if by_cell else ["s3", "s1"]
    sd.tl.dha_pseudotime(adata, "c0", groupby="part", terminals=terminals, **REP)
    assert list(adata.obsm[FATES]) == ["s3", "s1"]
    np.testing.assert_allclose(adata.obsm[FATES].sum(axis=1), 1, atol=1e-5)
    middle = adata.obs[adata.obs["along"].between(0.3, 0.7)]
    found = middle[BRANCH].astype(object).fillna("none").groupby(middle["part"]).agg(set)
    assert list(found) == [{"trunk"}, {"s1"}, {"none"}, {"s3"}]


@pytest.mark.parametrize(
    ("label", "names"),
    [("NK/T", ["NK|T", "NK|T (2)"]), ("trunk", ["trunk (2)", "trunk (3)"]), (None, None)],
)
def test_awkward_labels_give_distinct_names_that_can_be_saved(tmp_path, label, names):
    adata = fork(300)
    adata.obs["kind"] = pd.Categorical(np.where(adata.obs["time"] < 0.2, "early", label))
    sd.tl.dha_pseudotime(adata, "early", groupby="kind", **REP)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    saved = ad.read_h5ad(tmp_path / "cells.h5ad")
    assert list(saved.obsm[FATES]) == (names or ["lineage 1", "lineage 2"])


def test_the_pancreas_forks_into_alpha_and_beta_cells_with_their_hormones(real):
    adata = real("pancreas_endocrinogenesis")
    sd.tl.dha_embed(adata)
    sd.tl.dha_pseudotime(adata, "Ductal", groupby="label")
    sd.tl.dha_trends(adata)
    usual = pd.crosstab(adata.obs["label"], adata.obs[BRANCH]).idxmax(axis=1)
    assert list(usual[["Ngn3 high EP", "Alpha", "Beta"]]) == ["trunk", "Alpha", "Beta"]
    top = adata.uns["dha_trends"]["genes"].groupby("lineage")["gene"].agg(lambda g: set(g[:10]))
    assert "Gcg" in top["Alpha"]
    assert top["Beta"] & {"Ins1", "Ins2"}
