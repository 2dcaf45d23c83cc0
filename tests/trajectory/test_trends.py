import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.spatial import KDTree
from shapes import REP, fork, wrap

import scdha_scanpy as sd

TIME, BRANCH = "dha_pseudotime", "dha_pseudotime_branch"
PLANTED = ["early", "pulse", "late", "only a", "$only$ b"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def traced():
    """Log-normalised counts of five planted genes and 200 that never change, on a fork."""
    shape = fork(600)
    time, part = shape.obs["time"].to_numpy(), shape.obs["part"].to_numpy()
    past, pulse = (time - 1).clip(0), np.exp(-np.square((time - 0.7) / 0.15))
    levels = [(1 - time).clip(0), pulse, past, past * (part == "a"), past * (part == "b")]
    rates = np.column_stack(
        [0.1 + 12 * np.array(levels).T, np.tile(np.geomspace(0.02, 9, 200), (600, 1))]
    )
    logs = np.log1p(np.random.default_rng(0).poisson(rates)).astype(np.float32)
    adata = ad.AnnData(logs, shape.obs, obsm=shape.obsm)
    adata.var_names = [*PLANTED, *(f"flat{i}" for i in range(200))]
    sd.tl.dha_pseudotime(adata, "c0", groupby="part", **REP)
    sd.tl.dha_layout(adata, **REP)
    sd.tl.dha_trends(adata)
    return adata


def named_lines(adata):
    lines = sd.pl.dha_pseudotime(adata, show=False).lines
    return {line.get_label(): line.get_xydata() for line in lines if line.get_label()[0] != "_"}


def test_planted_genes_are_found_with_their_peaks_and_flat_ones_are_not(traced):
    table = traced.uns["dha_trends"]["genes"].set_index("gene")
    for lineage, own in (("a", "only a"), ("b", "$only$ b")):
        along, between = (
            table.query(f"lineage == '{lineage}' & kind == '{kind}'")
            for kind in ("along", "between")
        )
        assert set(along.index) == {"early", "pulse", "late", own}
        np.testing.assert_allclose(along["peak"][PLANTED[:3]], [0, 0.35, 1], atol=0.1)
        assert between.index[0] == own
        assert between["score"].iloc[1] < between["score"].iloc[0] / 5


def test_the_fold_change_is_that_of_the_later_halves(traced):
    obs, values = traced.obs, traced[:, "only a"].X.ravel()
    late = obs[TIME] > obs.groupby(BRANCH, observed=True)[TIME].transform("median")
    means = [values[late & (obs[BRANCH] == arm)].mean() for arm in "ab"]
    row = traced.uns["dha_trends"]["genes"].query("lineage == 'a'").iloc[0]
    assert row["log2_fold_change"] == pytest.approx((means[0] - means[1]) / np.log(2), rel=0.03)


def test_the_heatmap_of_a_saved_file_is_in_order_of_peaks(traced, tmp_path):
    traced.copy().write_h5ad(tmp_path / "cells.h5ad")
    panels = sd.pl.dha_trends(ad.read_h5ad(tmp_path / "cells.h5ad"), n_genes=8, show=False)
    (panel,) = (one for one in panels if one.get_title() == "a")
    labels = {label.get_text(): label.get_fontweight() for label in panel.get_yticklabels()}
    assert [name for name in labels if name in PLANTED[:3]] == PLANTED[:3]
    assert (labels["only a"], labels["pulse"]) == ("bold", "normal")
    assert (np.diff(panel.images[0].get_array().argmax(axis=1)) >= 0).all()
    panel.figure.canvas.draw()


def test_trends_are_refused_once_the_cells_have_changed(traced):
    with pytest.raises(ValueError, match="dha_trends` again"):
        sd.pl.dha_trends(traced[:300])
    with pytest.raises(ValueError, match="n_genes"):
        sd.tl.dha_trends(traced, n_genes=0)
    with pytest.raises(KeyError, match="dha_pseudotime` first"):
        sd.tl.dha_trends(fork(30))


def test_one_lineage_of_flat_genes_has_an_empty_table(traced, tmp_path):
    adata = traced[:, 5:].copy()
    sd.tl.dha_pseudotime(adata, "c0", restrict_to=("part", ["trunk", "a"]), **REP)
    sd.tl.dha_trends(adata)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    assert adata.uns["dha_trends"]["genes"].empty
    assert "No gene" in sd.pl.dha_trends(adata, show=False).texts[0].get_text()


def test_lines_stay_on_their_cells_and_move_forward_in_any_order_and_subset(traced):
    whole, spots = named_lines(traced), traced.obsm["X_dha_2d"]
    np.testing.assert_array_equal(whole.pop("root"), traced[["c0"]].obsm["X_dha_2d"])
    assert set(whole) == {"trunk", "a", "b"}
    for name, line in whole.items():
        distance, under = KDTree(spots).query(line)
        assert np.median(distance) < 0.01 * np.ptp(spots)
        assert traced.obs["part"].iloc[under].mode()[0] == name
        assert np.corrcoef(traced.obs["time"].iloc[under], range(len(line)))[0, 1] > 0.9
    np.testing.assert_array_equal(named_lines(traced[::-1])["a"], whole["a"])
    assert set(named_lines(traced[traced.obs[BRANCH] != "trunk"])) == {"a", "b"}
    assert {text.get_text() for text in sd.pl.dha_pseudotime(traced, show=False).texts} == {
        "a",
        "b",
    }


def test_a_line_visits_each_stage_and_is_not_solid_between_them():
    stage = np.repeat(np.arange(4), 30)
    adata = wrap(np.random.default_rng(0).normal(size=(120, 5)) + 15 * stage[:, None], stage=stage)
    sd.tl.dha_pseudotime(adata, "c0", **REP)
    sd.tl.dha_layout(adata, **REP)
    dashed, solid = (
        line.get_xydata() for line in sd.pl.dha_pseudotime(adata, show=False).lines[:2]
    )
    drawn = np.isfinite(solid[:, 0])
    under = KDTree(adata.obsm["X_dha_2d"]).query(dashed[drawn])[1]
    assert list(adata.obs["stage"].iloc[under].unique()) == [0, 1, 2, 3]
    assert not drawn.all()


def test_fates_colour_each_cell_by_its_probability(traced):
    ax = sd.pl.dha_fates(traced, "b", show=False)
    dots = ax.collections[0]
    rows = KDTree(traced.obsm["X_dha_2d"]).query(dots.get_offsets())[1]
    np.testing.assert_array_equal(dots.get_array(), traced.obsm[f"{TIME}_fates"]["b"].iloc[rows])
    assert {line.get_label() for line in ax.lines} & {"trunk", "a", "b"} == {"trunk", "b"}
    with pytest.raises(KeyError, match="no end state 'c'"):
        sd.pl.dha_fates(traced, "c")


def test_a_named_gene_has_a_curve_for_each_lineage_from_the_root(traced):
    adata = traced.copy()
    adata.X[:, 0] = adata.obs[TIME] + (adata.obs[TIME] - 0.5).clip(0) * (adata.obs["part"] == "a")
    ax = sd.pl.dha_trends(adata, "early", show=False)
    assert sorted(text.get_text() for text in ax.get_legend().get_texts()) == ["a", "b"]
    for dotted, solid in zip(ax.lines[::2], ax.lines[1::2], strict=True):
        time, level = solid.get_data()
        assert time[0] < 0.02
        assert time[-1] > 0.9
        expected = time + (time - 0.5).clip(0) * (dotted.get_label() == "a")
        np.testing.assert_allclose(level, expected, atol=0.08)


def test_a_falling_gene_has_a_negative_fold_change(traced):
    table = traced.uns["dha_trends"]["genes"].query("lineage == 'a' & kind == 'along'")
    change = table.set_index("gene")["log2_fold_change"]
    full = np.log2(13.1 / 1.1)  # from a mean of 0.1 counts to 12.1, each plus 1
    np.testing.assert_allclose(change[PLANTED[:4]], [-full, full, full, full], rtol=0.25)


def test_a_shared_branch_lends_no_genes_to_a_fate_that_its_cells_hardly_take():
    """A rare type hangs on a thread from the middle of the way to two common ones."""
    rng, axes = np.random.default_rng(0), np.eye(8)
    segments = {  # start, direction and cells
        "stem": (-axes[0], axes[0], 300),
        "red": (0 * axes[0], axes[1], 300),
        "myeloid": (0 * axes[0], axes[2], 300),
        "granulocyte": (axes[2], axes[3], 300),
        "monocyte": (axes[2], axes[4], 300),
        "B": (0.7 * axes[2] + 0.4 * axes[5], 0.3 * axes[5], 40),
    }
    points = np.vstack([at + rng.random((n, 1)) * way for at, way, n in segments.values()])
    part = np.repeat(list(segments), [n for *_, n in segments.values()])
    adata = wrap(points + rng.normal(0, 0.03, points.shape), part=part)
    myeloid = adata.obs["part"].isin(["myeloid", "granulocyte", "monocyte"])
    rates = 0.1 + np.column_stack([60 * myeloid, 8 * (adata.obs["part"] == "B")])
    adata = ad.AnnData(np.log1p(rng.poisson(rates)).astype("f4"), adata.obs, obsm=adata.obsm)
    adata.var_names = ["LYZ", "CD79A"]
    terminals = ["red", "granulocyte", "monocyte", "B"]
    sd.tl.dha_pseudotime(adata, "stem", groupby="part", terminals=terminals, **REP)
    sd.tl.dha_trends(adata, transform="log")
    best = adata.uns["dha_trends"]["genes"].query("kind == 'along'").groupby("lineage")["gene"]
    assert list(best.first()[["B", "granulocyte", "monocyte"]]) == ["CD79A", "LYZ", "LYZ"]


def test_the_names_of_ends_that_lie_together_do_not_overlap(traced):
    adata = traced.copy()
    cells = adata.obs.query("part == 'a'").nlargest(2, "time").index
    sd.tl.dha_pseudotime(adata, "c0", terminals=cells, **REP)
    one, other = (
        text.get_window_extent() for text in sd.pl.dha_pseudotime(adata, show=False).texts
    )
    assert not one.overlaps(other)
