import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from matplotlib.colors import to_hex
from scipy import stats
from shapes import REP, blobs

import scdha_scanpy as sd
from benchmarks.pseudotime import fork as counts_on_a_fork

TIME, BRANCH = "dha_pseudotime", "dha_pseudotime_branch"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def analysed():
    adata = counts_on_a_fork(300, 0, genes=300)
    adata.var_names = [f"g{i}" for i in range(300)]
    sd.tl.dha_embed(adata)
    sd.tl.dha_cluster(adata, n_clusters=3)
    sd.tl.dha_layout(adata)
    sd.tl.dha_pseudotime(adata, adata.obs["stage"].idxmin())
    return adata


@pytest.fixture
def cells(analysed):
    return analysed.copy()


def drawn_cells(dots, spots):
    """The row of `spots` that each dot stands for."""
    rows = {tuple(spot): row for row, spot in enumerate(np.asarray(spots, float))}
    return np.array([rows[tuple(spot)] for spot in np.asarray(dots.get_offsets())])


def texts(artists):
    return [artist.get_text() for artist in artists]


def logged(adata, gene):
    adata = ad.AnnData(adata.X.copy(), var=adata.var[[]])
    sc.pp.normalize_total(adata)
    return np.log1p(adata[:, gene].X.toarray().ravel())


def test_the_map_has_scanpys_colours_and_writes_nothing(cells):
    ours = sd.pl.dha(cells, "dha_cluster", show=False).collections[0]
    assert "dha_cluster_colors" not in cells.uns
    sc.pl.embedding(cells, "dha_2d", color="dha_cluster", show=False)
    rows = drawn_cells(ours, cells.obsm["X_dha_2d"])
    expected = np.array(cells.uns["dha_cluster_colors"])[cells.obs["dha_cluster"].cat.codes]
    assert sorted(rows) == list(range(300))
    assert list(map(to_hex, ours.get_facecolors())) == list(expected[rows])


@pytest.mark.parametrize("form", ["counts", "logs", "scaled"])
def test_genes_are_drawn_log_normalised(cells, form):
    expected = logged(cells, "g7")
    if form != "counts":
        sc.pp.normalize_total(cells)
        sc.pp.log1p(cells)
    if form == "scaled":
        cells.raw, cells.X = cells.copy(), stats.zscore(cells.X.toarray() + np.eye(300))
    gene, stage = sd.pl.dha(cells, ["g7", "stage"], show=False)
    for ax, values in ((gene, expected), (stage, cells.obs["stage"].to_numpy())):
        rows = drawn_cells(ax.collections[0], cells.obsm["X_dha_2d"])
        np.testing.assert_allclose(ax.collections[0].get_array(), values[rows], atol=0.01)


def test_fifty_awkward_names_are_drawn_as_typed_inside_the_figure(cells):
    names = [f"$T/NK_{i}^$" for i in range(50)]
    cells.obs["kind"] = pd.Categorical.from_codes(np.arange(300) % 50, names)
    ax = sd.pl.dha(cells, "kind", show=False)
    ax.figure.canvas.draw()
    assert [text.replace("\\$", "$") for text in texts(ax.get_legend().texts)] == names
    assert ax.get_legend().get_window_extent().x1 <= ax.figure.bbox.x1
    assert len(sd.pl.dha(cells, "kind", legend_loc="on data", show=False).texts) == 50


def test_large_maps_are_rasterised(cells):
    assert not sd.pl.dha(cells, show=False).collections[0].get_rasterized()
    with pytest.warns(UserWarning, match="not unique"):
        many = cells[np.arange(3_000) % 300].copy()
    assert sd.pl.dha(many, show=False).collections[0].get_rasterized()


def test_gene_scores_name_the_top(cells):
    sd.tl.dha_filter(cells, n_top_genes=40)
    ax = sd.pl.dha_filter(cells, 5, show=False)
    best = cells.var["dha_score"].sort_values(ascending=False)
    assert texts(ax.texts) == list(best.index[:5])
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), best[:40])
    np.testing.assert_array_equal(ax.lines[1].get_ydata(), best[40:])


def test_each_model_has_a_falling_curve(cells):
    losses = cells.uns["dha"]["losses"]
    curves = np.array([line.get_ydata() for line in sd.pl.dha_embed(cells, show=False).lines])
    np.testing.assert_allclose(curves.mean(axis=1), losses.mean(axis=0), rtol=0.02)
    assert (curves[:, -1] < curves[:, 0]).all()


@pytest.mark.parametrize(
    ("method", "curves"), [("hierarchy", ["support"]), ("spectral", ["index_1", "index_2"])]
)
def test_evidence_and_agreement(method, curves):
    adata = blobs([50, 40, 30])
    sd.tl.dha_cluster(adata, method=method, **REP)
    record, lines = adata.uns["dha_cluster"], sd.pl.dha_cluster(adata, show=False).lines
    for line, name in zip(lines, curves, strict=False):
        np.testing.assert_array_equal(line.get_ydata(), record["evidence"][name][:14])
    assert lines[-1].get_xdata()[0] == adata.obs["dha_cluster"].nunique()
    ax = sd.pl.dha_agreement(adata, show=False)
    np.testing.assert_array_equal(ax.images[0].get_array(), record["agreement"]["members"])
    assert texts(ax.get_xticklabels()) == list(adata.obs["dha_cluster"].cat.categories)


def test_stages_show_each_cell_and_each_median(cells):
    cells.obs["day"] = (cells.obs["stage"] * 4).astype(int) * 5
    ax = sd.pl.dha_stages(cells, "day", show=False)
    dots, bars = ax.collections
    assert texts(ax.get_yticklabels()) == ["0", "5", "10", "15"]
    found = sorted((x, 5 * round(y)) for x, y in dots.get_offsets())
    assert found == sorted(zip(cells.obs[TIME], cells.obs["day"], strict=True))
    medians = cells.obs.groupby("day")[TIME].median()
    np.testing.assert_allclose([bar[0, 0] for bar in bars.get_segments()], medians)
    assert f"{stats.spearmanr(cells.obs[TIME], cells.obs['day'])[0]:.2f}" in ax.get_title()


def test_label_dots_hold_shares_and_confidence():
    obs = {
        "truth": list("xxxxyy"),
        "dha_label": pd.Categorical(["T/NK", "T/NK", "T/NK", "B", "B", None]),
        "dha_label_confidence": [1, 0.8, 0.6, 0.5, 0.9, 0],
    }
    adata = ad.AnnData(obs=pd.DataFrame(obs, index=list("abcdef")))
    ax = sd.pl.dha_classify(adata, "truth", show=False)
    dots, labels = ax.collections[0], texts(ax.get_xticklabels())
    assert labels == ["T/NK", "B", "NA"]
    assert texts(ax.get_yticklabels()) == ["x (4)", "y (2)"]
    assert dots.get_offsets().tolist() == [[1, 0], [0, 0], [1, 1], [2, 1]]
    np.testing.assert_allclose(
        dots.get_sizes() / dots.get_sizes().sum() * 2, [0.25, 0.75, 0.5, 0.5]
    )
    np.testing.assert_allclose(dots.get_array(), [0.5, 0.8, 0.9, 0])


def test_the_query_lies_over_the_map_it_was_placed_on(cells):
    query = ad.AnnData(cells.X[:40], cells.obs[["label"]][:40].copy(), cells.var[[]])
    sd.tl.dha_project(query, cells)
    below, above = sd.pl.dha_project(query, cells, "label", show=False).collections
    assert len(drawn_cells(below, cells.obsm["X_dha_2d"])) == 300
    assert len(drawn_cells(above, query.obsm["X_dha_ref_2d"])) == 40
    sd.tl.dha_layout(cells, rng=1)
    with pytest.raises(ValueError, match=r"tl\.dha_project` again"):
        sd.pl.dha_project(query, cells)


READERS = [
    (sd.pl.dha, (), "dha_layout"),
    (sd.pl.dha_cluster, (), "dha_cluster"),
    (sd.pl.dha_agreement, (), "dha_cluster"),
    (sd.pl.dha_pseudotime, (), "dha_pseudotime"),
    (sd.pl.dha_stages, ("label",), "dha_pseudotime"),
    (sd.pl.dha_trends, ("g1",), "dha_pseudotime"),
]
OTHERS = [
    (sd.pl.dha_filter, (), "dha_filter"),
    (sd.pl.dha_embed, (), "dha_embed"),
    (sd.pl.dha_classify, ("kind",), "dha_classify"),
    (sd.pl.dha_project, (None,), "dha_project"),
]


@pytest.mark.parametrize(("plot", "arguments", "tool"), READERS + OTHERS)
def test_a_missing_field_names_the_tool(plot, arguments, tool):
    with pytest.raises(KeyError, match=f"Run `tl.{tool}`"):
        plot(blobs([5]), *arguments)


@pytest.mark.parametrize(("plot", "arguments", "tool"), READERS)
def test_a_stale_field_names_the_tool(cells, plot, arguments, tool):
    cells.obsm["X_dha"] = -cells.obsm["X_dha"]
    with pytest.raises(ValueError, match=f"Run `tl.{tool}` again"):
        plot(cells, *arguments)


def test_unknown_colours_and_the_models_layer_are_refused(cells):
    with pytest.raises(KeyError, match="Did you mean 'label'"):
        sd.pl.dha(cells, "lable")
    with pytest.raises(ValueError, match="not expression"):
        sd.pl.dha_trends(cells, "g1", layer="dha")
    assert not plt.get_fignums()
