import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.text import Text
from shapes import REP, blobs

import scdha_scanpy as sd
from scdha_scanpy.pl._colors import palette, shades


@pytest.fixture(scope="module")
def mapped():
    adata = blobs([300, 200, 12, 8])
    adata.obs["kind"] = adata.obs["kind"].astype("category")
    adata.obs["depth"] = np.arange(520) * 100.0
    sd.tl.dha_layout(adata, **REP)
    return adata


def legend_of(ax):
    box = ax.get_legend()
    pairs = zip(box.texts, box.legend_handles, strict=True)
    return {text.get_text(): to_hex(handle.get_color()) for text, handle in pairs}


@pytest.mark.parametrize(
    ("palette", "expected"),
    [
        (["red", "blue"], ["#ff0000", "#0000ff", "#ff0000", "#0000ff"]),
        (mpl.cycler(color="rb"), ["#ff0000", "#0000ff", "#ff0000", "#0000ff"]),
        ({"3": "red", 2: "k", "1": "k", "0": "w"}, ["#ffffff", "#000000", "#000000", "#ff0000"]),
        ("gray", ["#000000", "#555555", "#aaaaaa", "#ffffff"]),
    ],
)
def test_every_form_of_palette(mapped, palette, expected):
    ax = sd.pl.dha(mapped, "kind", palette=palette, show=False)
    assert list(legend_of(ax).values()) == expected
    assert "kind_colors" not in mapped.uns


def test_chosen_groups_lie_over_the_rest_in_grey(mapped):
    ax = sd.pl.dha(mapped, "kind", groups="2", show=False)
    assert legend_of(ax) == {"2": "#2ca02c"}
    drawn = list(map(to_hex, ax.collections[0].get_facecolors()))
    assert drawn == ["#d3d3d3"] * 508 + ["#2ca02c"] * 12


def test_titles_columns_and_limits(mapped):
    options = {"vmin": [None, 5, np.median], "vmax": "p90", "title": ["a", "$b", "c"], "ncols": 2}
    panels = sd.pl.dha(mapped, ["depth"] * 3, show=False, **options)
    assert [ax.get_title() for ax in panels] == ["a", r"\$b", "c"]
    assert panels[0].get_subplotspec().get_topmost_subplotspec().get_geometry()[:2] == (2, 2)
    limits = [ax.collections[0].get_clim() for ax in panels]
    np.testing.assert_allclose(limits, [(0, 46_710), (5, 46_710), (25_950, 46_710)])


@pytest.mark.parametrize("own_axes", [False, True])
def test_a_colour_bar_keeps_clear_of_the_next_panel(mapped, own_axes):
    axes = plt.subplots(1, 2, figsize=(10, 4))[1] if own_axes else None
    first, second = sd.pl.dha(mapped, ["depth", "depth"], ax=axes, show=False)
    first.figure.draw_without_rendering()
    assert first.collections[0].colorbar.ax.get_tightbbox().x1 < second.get_tightbbox().x0


def test_names_on_the_map_hide_neither_small_groups_nor_each_other(mapped):
    adata = mapped.copy()
    names = ["the first large type", "the second large type", "a rare type", "the rarest type"]
    adata.obs["kind"] = adata.obs["kind"].cat.rename_categories(names)
    ax = sd.pl.dha(adata, "kind", legend_loc="on data", show=False)
    ax.figure.draw_without_rendering()
    assert [text.get_text() for text in ax.texts] == names
    boxes = [Text.get_window_extent(text) for text in ax.texts]
    rare = ax.transData.transform(adata.obsm["X_dha_2d"][adata.obs["kind"].isin(names[2:])])
    for box in boxes:
        assert box.count_contains(rare) == 0
        assert box.count_overlaps(boxes) == 1


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"groups": "7"}, KeyError, "category '7'"),
        ({"palette": "tab21"}, ValueError, "Did you mean 'tab2"),
        ({"palette": ["reddish"]}, ValueError, "colours"),
        ({"cmap": "virids"}, ValueError, "virids"),
        ({"vmax": "99%"}, ValueError, "p99"),
        ({"vmin": 9, "vmax": 1}, ValueError, "above"),
        ({"title": list("abc")}, ValueError, "3 entries for 2"),
        ({"ncols": 0}, ValueError, "ncols"),
    ],
)
def test_bad_options_open_no_figure(mapped, options, error, message):
    with pytest.raises(error, match=message):
        sd.pl.dha(mapped, ["kind", "depth"], **options)
    assert not plt.get_fignums()


def test_split_panels_hold_their_own_cells_on_shared_scales(mapped):
    adata = mapped.copy()
    adata.obs["side"] = np.where(np.arange(520) < 120, "a", "b")
    panels = sd.pl.dha(adata, ["kind", "depth"], split_by="side", show=False)
    assert [ax.get_title() for ax in panels] == ["kind: a", "kind: b", "depth: a", "depth: b"]
    assert [len(dots.get_offsets()) for dots in panels[0].collections] == [400, 120]
    assert sorted(panels[2].collections[1].get_array()) == list(adata.obs["depth"][:120])
    assert {ax.collections[1].get_clim() for ax in panels[2:]} == {(0, 51_900)}
    assert len({ax.get_xlim() for ax in panels}) == 1
    assert [ax.get_legend() is not None for ax in panels] == [False, True, False, False]
    with pytest.raises(ValueError, match="520 different values"):
        sd.pl.dha(adata, "kind", split_by="depth")


def test_no_default_colour_is_near_grey_or_white(mapped):
    colors = palette(100)
    assert len(set(colors)) == 100
    colors += [shade for color in colors for shade in shades(color, 5)]
    rgb = mpl.colors.to_rgba_array(colors)[:, :3]
    assert np.ptp(rgb, axis=1).min() > 0.2
    assert rgb.min(axis=1).max() < 0.75


def test_subtypes_get_shades_of_their_types_colour(mapped):
    adata = mapped.copy()
    adata.obs["kind_fine"] = adata.obs["kind"].astype(str) + "." + (np.arange(520) % 3).astype(str)
    adata.uns["kind_colors"] = ["red", "blue", "#00ff00", "#ffff00"]
    colors = list(legend_of(sd.pl.dha(adata, "kind_fine", show=False)).values())
    hues = mpl.colors.rgb_to_hsv(mpl.colors.to_rgba_array(colors)[:, :3])[:, 0]
    assert len(set(colors)) == 12
    np.testing.assert_allclose(hues, np.repeat([0, 4, 2, 1], 3) / 6, atol=0.01)
