"""Groups that no cells lead to, and lineages that cross a gap."""

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from shapes import REP, fork, wrap

import scdha_scanpy as sd
from scdha_scanpy._results.lineages import summary

TIME, BRANCH, FATES = "dha_pseudotime", "dha_pseudotime_branch", "dha_pseudotime_fates"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def beside_a_fork(centre, size, n=600):
    shape = fork(n)
    far = np.random.default_rng(size).normal(np.pad(centre, (0, 6 - len(centre))), 0.03, (size, 6))
    columns = {"part": [*shape.obs["part"], *["far"] * size]}
    return wrap(np.vstack([shape.obsm["X_shape"], far]), **columns)


def stages(count=4, size=30):
    stage = np.repeat(np.arange(count), size)
    noise = np.random.default_rng(0).normal(size=(len(stage), 5))
    return wrap(noise + 15 * stage[:, None], stage=stage.astype(str))


def mean_fates(adata):
    sd.tl.dha_pseudotime(adata, "trunk", groupby="part", **REP)
    return adata.obsm[FATES].groupby(adata.obs["part"].to_numpy()).mean()


@pytest.mark.parametrize(
    ("centre", "size", "n"),
    [
        ([0, 2.5], 15, 600),
        ([0, 0, 1.6], 60, 600),
        ([-1, 0, 0, 1], 300, 600),
        ([0, 0, 0, 30], 900, 600),
        ([0, 2.5], 100, 6_000),
    ],
    ids=["beyond a tip", "near a tip", "by the root", "most cells", "landmarks"],
)
def test_a_group_that_no_cells_lead_to_draws_no_fate(centre, size, n):
    clean, changed = mean_fates(fork(n)), mean_fates(adata := beside_a_fork(centre, size, n))
    np.testing.assert_allclose(changed.loc[clean.index, clean.columns], clean, atol=0.05)
    far = (adata.obs["part"] == "far").to_numpy()
    np.testing.assert_allclose(adata.obsm[FATES]["far"], far, atol=1e-6)
    np.testing.assert_allclose(adata.obsm[FATES].sum(axis=1), 1, atol=1e-5)
    assert list(adata.obs[BRANCH] == "far") == list(far)
    assert adata.obs[TIME][~far].max() == 1


def test_every_output_says_that_a_group_is_not_connected(tmp_path, capsys):
    adata = fork(300, island=30)
    adata.X = np.column_stack([np.round(9 * adata.obs["time"]), np.full(330, 50)]).astype(
        np.float32
    )
    sd.tl.dha_pseudotime(adata, "c0", groupby="part", **REP)
    assert "No cells lead across the gap from the root to: far" in capsys.readouterr().err
    sd.tl.dha_layout(adata, **REP)
    sd.tl.dha_trends(adata)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    adata = ad.read_h5ad(tmp_path / "cells.h5ad")
    record = adata.uns[TIME]
    assert list(record["fates"]["connected"]) == [True, True, False]
    tree = pd.DataFrame(record["tree"])
    assert list(tree["branch"][tree["across_gap"]]) == ["far"]
    assert ["far" in note for note in record["params"]["notes"]] == [True]
    assert summary(record).startswith("on 2 lineage(s)")
    assert summary(record).endswith("no cells lead to 'far'")
    assert set(adata.uns["dha_trends"]["lineages"]) == {"a", "b"}
    ax = sd.pl.dha_pseudotime(adata, show=False)
    assert {text.get_text() for text in ax.texts} == {"a", "b", "far (not connected)"}
    assert "far" not in {line.get_label() for line in ax.lines}
    assert "not connected" in sd.pl.dha_fates(adata, "far", show=False).get_title()


def test_a_single_lineage_keeps_its_end_beside_such_a_group():
    adata = fork(island=30)
    only = ("part", ["trunk", "a", "far"])
    sd.tl.dha_pseudotime(adata, "c0", groupby="part", restrict_to=only, **REP)
    assert list(adata.obsm[FATES]) == ["a", "far"]
    assert list(adata.uns[TIME]["tree"]["branch"]) == ["trunk", "far"]
    assert list(adata.uns[TIME]["fates"]["branch"]) == [0, 1]


def test_a_named_terminal_is_reached_across_a_gap_and_says_so():
    adata = fork(island=30)
    sd.tl.dha_pseudotime(adata, "c0", groupby="part", terminals=["far", "b"], **REP)
    obs, tree = adata.obs, pd.DataFrame(adata.uns[TIME]["tree"])
    far = obs["part"] == "far"
    assert obs[TIME][far].min() > obs[TIME][~far].max()
    assert list(tree["branch"][tree["across_gap"]]) == ["far"]
    assert set(obs[BRANCH][far]) == {"far"} == set(obs[BRANCH][obs["part"] == "a"].mode())
    assert summary(adata.uns[TIME]) == "on 2 lineage(s), to 'far' (across a gap), 'b'"


def test_a_group_that_is_no_terminal_is_on_no_branch():
    adata = fork(island=30)
    sd.tl.dha_pseudotime(adata, "c0", groupby="part", terminals=["a", "b"], **REP)
    assert list(adata.obs[BRANCH].isna()) == list(adata.obs["part"] == "far")
    np.testing.assert_allclose(adata.obsm[FATES].sum(axis=1), 1, atol=1e-5)
    assert "30 cell(s) lead to none" in adata.uns[TIME]["params"]["notes"][-1]


def test_separate_stages_are_joined_and_every_output_calls_it_a_guess(capsys):
    adata = stages()
    sd.tl.dha_pseudotime(adata, "0", groupby="stage", **REP)
    assert "guess" in capsys.readouterr().err
    sd.tl.dha_layout(adata, **REP)
    assert summary(adata.uns[TIME]) == "on 1 lineage(s), to '3' (across a gap)"
    assert "gap" in adata.uns[TIME]["params"]["notes"][0]
    assert sd.pl.dha_pseudotime(adata, show=False).texts[0].get_text() == "3 (across a gap)"
    assert sd.pl.dha_fates(adata, show=False).get_title().endswith("(across a gap)")


def test_a_whole_path_has_no_notes():
    adata = fork()
    sd.tl.dha_pseudotime(adata, "c0", **REP)
    assert not adata.uns[TIME]["params"]["notes"]


def test_a_few_doublets_do_not_bridge_a_gap():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(806, 10))
    points[:, 0] += [*[0] * 400, *[30] * 400, *np.linspace(8, 22, 6)]
    adata = wrap(points)
    sd.tl.dha_pseudotime(adata, "c0", **REP)
    assert list(adata.uns[TIME]["tree"]["across_gap"]) == [True]
