"""The plots of waveforms and their reductions, and the helpers that all plots share."""

import subprocess
import sys
from functools import partial

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pytest
import scanpy as sc
from matplotlib.colors import to_hex
from sklearn.decomposition import PCA
from sklearn.preprocessing import minmax_scale
from spikes import simulate_spikes

import scdha_scanpy as sd
from scdha_scanpy.pl import _figure

PLOTS = [
    (partial(sd.pl.waveforms, groupby="label", key="zscore"), "pp.zscore_rows"),
    (partial(sd.pl.pca_embed, color="label"), "tl.pca_embed"),
    (sd.pl.pca_scree, "tl.pca_embed"),
    (partial(sd.pl.shallow_embed, color="label"), "tl.shallow_embed"),
    (sd.pl.shallow_loss, "tl.shallow_embed"),
    (partial(sd.pl.shallow_reconstructions, groupby="label", n_rows=3), "tl.shallow_embed"),
    (sd.pl.compare_reductions, "tl.compare_reductions"),
]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    adata = simulate_spikes()
    sd.pp.zscore_rows(adata)
    sd.tl.pca_embed(adata)
    sd.tl.shallow_embed(adata)
    sd.tl.compare_reductions(adata, "label", methods=["unreduced", "pca"])
    path = tmp_path_factory.mktemp("plots") / "spikes.h5ad"
    adata.write_h5ad(path)
    return path


@pytest.fixture
def adata(saved):
    yield ad.read_h5ad(saved)
    plt.close("all")


@pytest.mark.parametrize(("plot", "tool"), PLOTS)
def test_plots_draw_without_writing_and_name_the_tool_they_need(adata, plot, tool):
    before = repr(adata)
    figure = plot(adata, return_fig=True)
    figure.canvas.draw()
    assert all(ax.has_data() for ax in figure.axes)
    assert repr(adata) == before
    with pytest.raises(KeyError, match=tool):
        plot(simulate_spikes())
    with pytest.raises(ValueError, match="no rows"):
        plot(adata[:0])


def test_a_lazy_anndata_draws_from_its_stored_results(adata, saved):
    lazy = ad.experimental.read_lazy(saved)
    ours, expected = (sd.pl.shallow_reconstructions(a, n_rows=1, show=False) for a in (lazy, adata))
    np.testing.assert_array_equal(ours.lines[1].get_xydata(), expected.lines[1].get_xydata())
    ours, expected = (sd.pl.compare_reductions(a, show=False) for a in (lazy, adata))
    assert str(ours.get_yticklabels()) == str(expected.get_yticklabels())


def test_importing_loads_no_heavy_library():
    code = (
        "import sys; from scdha_scanpy import pl, pp, tl;"
        "print({'matplotlib', 'scanpy', 'sklearn', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_waveform_means_use_every_row_and_labels_are_as_typed(adata):
    overall, by_class = sd.pl.waveforms(adata, "label", max_curves=5, show=False)
    np.testing.assert_allclose(overall.lines[0].get_xdata(), np.linspace(-0.5, 1, 31), atol=1e-9)
    np.testing.assert_allclose(overall.lines[0].get_ydata(), adata.X.mean(axis=0), atol=1e-3)
    expected = adata.to_df().groupby(adata.obs["label"], observed=True).mean()
    np.testing.assert_allclose([line.get_ydata() for line in by_class.lines], expected, atol=1e-3)
    texts = [text.get_text() for text in by_class.get_legend().get_texts()]
    assert texts == [r"\$5 or \$6 (40)", "NK/T (70)", "_slow (10)"]


def test_scree_shows_scikit_learns_shares(adata):
    bars, total = sd.pl.pca_scree(adata, n_comps=10, show=False)
    shares = PCA(10).fit(adata.X).explained_variance_ratio_
    np.testing.assert_allclose([bar.get_height() for bar in bars.patches], shares, atol=1e-5)
    np.testing.assert_allclose(total.lines[0].get_ydata(), shares.cumsum(), atol=1e-5)


def test_reconstructions_follow_their_rows_after_reordering(adata):
    shuffled = adata[::-2, ::-1]
    panels = sd.pl.shallow_reconstructions(shuffled, "label", n_rows=3, show=False)
    assert len({panel.get_title().split("\n")[1] for panel in panels}) == 3
    for panel in panels:
        shown, decoded = (line.get_ydata() for line in panel.lines)
        row = adata[panel.get_title().split("\n")[0]].X[0]
        np.testing.assert_allclose(shown, minmax_scale(row), atol=1e-5)
        assert np.abs(decoded - shown).mean() < 0.05


def test_stale_results_are_refused(adata):
    other = sd.tl.shallow_embed(adata, rng=1, copy=True)
    joined = ad.concat([adata, other], uns_merge="first", index_unique="-")
    with pytest.raises(ValueError, match=r"Run `tl\.shallow_embed` again"):
        sd.pl.shallow_embed(joined)
    assert sd.pl.compare_reductions(adata[::-1], show=False).has_data()
    with pytest.raises(ValueError, match=r"Run .* again"):
        sd.pl.compare_reductions(adata[:50])
    with pytest.raises(ValueError, match=r"Run .* again"):
        sd.pl.shallow_reconstructions(adata[:, :20])
    adata.X = -adata.X
    with pytest.raises(ValueError, match="Run it again"):
        sd.pl.shallow_reconstructions(adata)


def test_given_axes_are_used_and_must_suit(adata):
    figure = plt.figure()
    solid = figure.add_subplot(1, 2, 1, projection="3d")
    assert sd.pl.pca_embed(adata, ax=solid, show=False) is solid
    flat = figure.add_subplot(1, 2, 2)
    with pytest.raises(ValueError, match="projection='3d'"):
        sd.pl.pca_embed(adata, ax=flat)
    with pytest.raises(ValueError, match="2 panel"):
        sd.pl.pca_scree(adata, ax=flat)


@pytest.mark.parametrize("n", [3, 15, 25, 50])
def test_the_colours_that_scanpy_stores_are_used(adata, n):
    adata.obs["many"] = (np.arange(120) % n).astype(str)
    adata.obs["many"] = adata.obs["many"].astype("category")
    sc.pl.embedding(adata, "pcs", color="many", show=False)
    ours = _figure.categories(adata, "many")[2]
    assert ours == [to_hex(color) for color in adata.uns["many_colors"]]
    adata.uns["many_colors"] = ours[::-1]
    assert _figure.categories(adata, "many")[2] == ours[::-1]


def test_a_large_scatter_is_sampled_and_its_legend_of_50_fits(adata):
    rng = np.random.default_rng(0)
    large = ad.AnnData(rng.normal(size=(50_000, 4)))
    large.obs["label"] = [None, *(f"class {i}" for i in rng.integers(49, size=49_999))]
    sd.tl.pca_embed(large)
    ax = sd.pl.pca_embed(large, "label", show=False)
    ax.figure.canvas.draw()
    assert len(ax.collections[0].get_offsets()) <= 20_000
    assert len(ax.get_legend().get_texts()) == 50
    assert ax.figure.bbox.count_contains(ax.get_legend().get_window_extent().corners()) == 4
