import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from planted import blobs, counts
from scipy.cluster import hierarchy

import scdha_scanpy as sd
from scdha_scanpy._core.layout.dendrogram import dendrogram
from scdha_scanpy._results.markers import read_tree


def with_tree(adata, linkage, types):
    """Give cells whose `label` is "type<leaf>" a clustering with this tree."""
    adata.obsm["X_dha"] = blobs([adata.n_obs]).obsm["X_dha"]
    sd.tl.dha_cluster(adata, n_clusters=2)
    leaves = adata.obs["label"].str.removeprefix("type").astype(int).to_numpy()
    types = np.array(types, dtype=object)
    subtypes = (types + "." + pd.Series(types).groupby(types).cumcount().astype(str)).to_numpy()
    adata.obs["dha_cluster"] = pd.Categorical(types[leaves], list(dict.fromkeys(types)))
    adata.obs["dha_cluster_fine"] = pd.Categorical.from_codes(leaves, subtypes)
    tree = {"subtypes": subtypes, "types": types, "sizes": np.bincount(leaves), "type_level": 1.5}
    tree |= {"linkage": np.array(linkage, float), "support": np.linspace(0.5, 1, len(linkage))}
    adata.uns["dha_cluster"]["tree"] = tree
    return adata


@pytest.fixture
def cells():
    """Types 0 and 1 are subtypes, which share Gene0 to Gene4. The tree's order is 2, 0, 1."""
    adata = counts()
    values = adata.X.toarray()
    family = (adata.obs["label"] != "type2").to_numpy()
    values[:, :5] = np.random.default_rng(0).poisson(40, (180, 5)) * family[:, None]
    adata.X = values
    return with_tree(adata, [[0, 1, 1, 2], [2, 3, 2, 3]], ["0", "0", "1"])


def texts(artists):
    return [artist.get_text() for artist in artists]


def numbers(genes):
    return {int(gene[4:]) for gene in genes}


@pytest.mark.parametrize("leaves", [2, 3, 30])
def test_the_geometry_is_scipys(leaves):
    linkage = hierarchy.linkage(np.random.default_rng(0).normal(size=(leaves, 3)), "average")
    shape, theirs = dendrogram(linkage), hierarchy.dendrogram(linkage, no_plot=True)
    assert list(shape.order) == theirs["leaves"]
    expected = np.stack([theirs["dcoord"], (np.array(theirs["icoord"]) - 5) / 10], axis=-1)
    elbows = expected[np.argsort(expected[:, 1, 0])]  # child, corner, corner, child
    nodes = np.column_stack([shape.height, shape.place])
    np.testing.assert_allclose(nodes[shape.children], elbows[:, [0, 3]])
    np.testing.assert_allclose(shape.height[leaves:], elbows[:, 1, 0])
    np.testing.assert_array_equal(shape.members[leaves:].sum(axis=1), linkage[:, 3])


@pytest.mark.parametrize("groupby", ["dha_cluster", "dha_cluster_fine", "label"])
def test_each_split_has_the_genes_of_its_sides(cells, groupby):
    sd.tl.dha_markers(cells, groupby)
    (first, second), (outgroup, family) = read_tree(cells).genes.values()
    assert numbers(first) == set(range(5, 15))
    assert numbers(second) < set(range(15, 30))
    assert numbers(outgroup) < set(range(30, 45))
    assert numbers(family[:5]) == set(range(5))


def test_the_tree_shows_both_levels_sizes_genes_and_names(cells):
    sd.tl.dha_markers(cells)
    sd.tl.dha_annotate(cells, {"T": ["Gene0", "Gene1"], "B": ["Gene30"]})
    ax = sd.pl.dha_tree(cells, show=False)
    row_of = {text.get_text(): text.get_position()[1] for text in ax.texts}
    assert [row_of[name] for name in ("1.0", "30", "0.0", "90", "0.1", "60")] == [0, 0, 1, 1, 2, 2]
    assert (row_of["1: B"], row_of["0: T"]) == (0, 1.5)
    for genes, row in zip(read_tree(cells).genes[0], (1, 2), strict=True):
        assert abs(row_of[genes[0]] - row) < 0.3
    assert [len(line.get_xdata()) for line in ax.lines] == [1, 0, 1]


def test_renamed_clusters_show_everywhere(cells):
    sd.tl.dha_markers(cells)
    cells.uns["dha_cluster"]["agreement"]["clusters"] = np.array(["0", "1"], dtype=object)
    cells.obs["dha_cluster"] = cells.obs["dha_cluster"].map({"0": "T $", "1": "B"}).astype(str)
    cells.rename_categories("dha_cluster_fine", ["naive", "memory", "plasma"])
    drawn = set(texts(sd.pl.dha_tree(cells, show=False).texts))
    assert {r"T \$", "B", "naive", "memory", "plasma", read_tree(cells).genes[0][0][0]} <= drawn
    assert texts(sd.pl.dha_markers(cells, show=False).get_yticklabels()) == ["B", r"T \$"]
    assert texts(sd.pl.dha_agreement(cells, show=False).get_xticklabels()) == [r"T \$", "B"]


@pytest.mark.parametrize("names", [["z", "a", "m"], ["0.1", "0.0", "1.0"], ["0.0", "x", "1.0"]])
def test_renamed_subtypes_keep_their_leaves_in_any_order_of_categories(cells, names):
    fine = cells.obs["dha_cluster_fine"]
    cells.obs["dha_cluster_fine"] = fine.cat.rename_categories(names).astype(str)
    tree = read_tree(cells)
    assert list(tree.subtypes) == names
    np.testing.assert_array_equal(tree.cells.codes, fine.cat.codes)


def test_renamed_clusters_show_without_a_tree():
    adata = blobs()
    sd.tl.dha_cluster(adata, n_clusters=3, method="leiden")
    adata.obs["dha_cluster"] = adata.obs["dha_cluster"].cat.rename_categories([*"zam"]).astype(str)
    assert texts(sd.pl.dha_agreement(adata, show=False).get_xticklabels()) == [*"zam"]


def test_the_tree_of_dha_cluster_gets_the_planted_genes(embedded):
    sd.tl.dha_cluster(embedded, n_clusters=3)
    sd.tl.dha_markers(embedded)
    tree = read_tree(embedded)
    shape = dendrogram(tree.linkage)
    for row in (len(tree.linkage) - 1, len(tree.linkage) - 2):
        for node, genes in zip(shape.children[row], tree.genes[row], strict=True):
            inside = embedded.obs["label"][shape.members[node][tree.cells.codes]]
            assert {f"type{number // 15}" for number in numbers(genes)} <= set(inside)


def test_genes_of_another_tree_are_not_drawn(cells):
    sd.tl.dha_markers(cells)
    cells.uns["dha_cluster"]["tree"]["linkage"][0, :2] = 1, 0
    assert not read_tree(cells).genes


def test_dots_follow_the_tree_and_hold_shares_and_means(cells, tmp_path):
    sd.tl.dha_markers(cells, "label")
    cells.var["symbol"] = cells.var_names.str.lower()
    cells.write_h5ad(tmp_path / "cells.h5ad")
    lazy = ad.experimental.read_lazy(tmp_path / "cells.h5ad")
    ax = sd.pl.dha_markers(lazy, 2, scale=False, gene_symbols="symbol", show=False)
    rows, genes = texts(ax.get_yticklabels()), [g.title() for g in texts(ax.get_xticklabels())]
    assert rows == ["type2", "type0", "type1"]
    assert [int(gene[4:]) // 15 for gene in genes] == [2, 2, 0, 0, 1, 1]
    totals = cells.X.sum(axis=1)
    logs = np.log1p(cells.to_df()[genes].div(totals, axis=0) * np.median(totals))
    dots, label = ax.collections[-1], cells.obs["label"].astype(str)
    means, shares = (part.groupby(label).mean().loc[rows] for part in (logs, logs > 0))
    np.testing.assert_allclose(dots.get_array(), means.to_numpy().ravel(), atol=0.01)
    areas = dots.get_sizes() / dots.get_sizes().max()
    np.testing.assert_allclose(areas, shares.to_numpy().ravel(), atol=1e-5)
    assert "Gene0" not in texts(sd.pl.dha_tree(lazy, gene_symbols="symbol", show=False).texts)


@pytest.mark.parametrize("plot", [sd.pl.dha_tree, sd.pl.dha_markers])
def test_no_labels_overlap_with_fifty_clusters(plot):
    linkage = hierarchy.linkage(np.random.default_rng(0).normal(size=(50, 4)), "average")
    types = hierarchy.fcluster(linkage, 20, "maxclust").astype(str)
    adata = with_tree(counts([8] * 50, markers=3), linkage, types)
    sd.tl.dha_markers(adata, "dha_cluster_fine")
    ax = plot(adata, show=False)
    ax.figure.draw_without_rendering()
    labels = ax.texts if plot is sd.pl.dha_tree else ax.get_xticklabels() + ax.get_yticklabels()
    boxes = [label.get_window_extent() for label in labels]
    assert len(boxes) >= 100
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert all(ax.figure.bbox.count_contains(box.padded(-0.5).corners()) == 4 for box in boxes)


def test_a_tree_of_one_cluster_is_drawn_and_a_missing_one_names_the_remedy():
    adata = with_tree(counts([30]), np.empty((0, 4)), ["0"])
    assert {"0.0", "30", "0"} <= set(texts(sd.pl.dha_tree(adata, show=False).texts))
    del adata.uns["dha_cluster"]["tree"]
    with pytest.raises(ValueError, match=r"Run `tl\.dha_cluster` again"):
        sd.pl.dha_tree(adata)
    with pytest.raises(KeyError, match=r"Run `tl\.dha_markers` first"):
        sd.pl.dha_markers(adata)


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"restrict_to": ("label", ["0", "1"])}, "without `restrict_to`"),
        ({"method": "leiden"}, "method='hierarchy'"),
        ({"n_clusters": 100}, "a lower `n_clusters`"),
    ],
)
def test_a_clustering_with_no_tree_names_its_own_remedy(options, remedy):
    adata = blobs()
    sd.tl.dha_cluster(adata, key_added="mine", **options)
    with pytest.raises(ValueError, match=remedy):
        sd.pl.dha_tree(adata, key="mine")


def test_your_own_genes_are_drawn_from_counts_as_scanpy_would_from_logs():
    adata = counts()
    adata.var["symbol"] = adata.var_names.str.replace("Gene", "S")
    genes = {"first": ["S0", "S1"], "second": "S20"}
    options = {"groupby": "label", "gene_symbols": "symbol", "scale": False, "show": False}
    ax = sd.pl.dha_markers(adata, genes=genes, **options)
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    logs = sc.get.obs_df(adata, ["label", "Gene0", "Gene1", "Gene20"]).groupby(
        "label", observed=True
    )
    dots = ax.collections[-1]
    np.testing.assert_allclose(dots.get_array(), logs.mean().to_numpy().ravel(), atol=0.01)
    shares = logs.agg(lambda values: (values > 0).mean()).to_numpy().ravel()
    np.testing.assert_allclose(
        dots.get_sizes() / dots.get_sizes().max(), shares / shares.max(), 1e-5
    )
    assert texts(ax.get_xticklabels()) == ["S0", "S1", "S20"]
    assert texts(ax.texts) == ["first", "second"]
    with pytest.raises(KeyError, match="Did you mean 'Gene20'"):
        sd.pl.dha_markers(adata, genes="gene20", groupby="label")


def test_flags_stand_beside_the_groups(cells):
    cells.obs["donor"] = np.where(cells.obs["dha_cluster"] == "1", "a", "b")
    sd.tl.dha_markers(cells, sample_key="donor")
    assert "1 [one sample]" in texts(sd.pl.dha_markers(cells, show=False).get_yticklabels())
    assert "1 [one sample]" in texts(sd.pl.dha_tree(cells, show=False).texts)


def test_hundreds_of_types_fit_on_a_page_and_any_can_be_opened():
    adata = counts([6] * 150, genes=700, markers=4, depth=4_000)
    linkage = hierarchy.linkage(np.random.default_rng(0).normal(size=(150, 3)), "average")
    with_tree(adata, linkage, [str(leaf) for leaf in range(150)])
    sd.tl.dha_markers(adata)
    rows = [text for text in sd.pl.dha_tree(adata, show=False).texts if text.get_weight() == "bold"]
    assert len(rows) == 80
    assert sum(1 + int(t.split()[2]) if " " in t else 1 for t in texts(rows)) == 150
    pair = [str(int(leaf)) for leaf in linkage[0, :2]]
    opened = sd.pl.dha_tree(adata, groups=pair, show=False).texts
    assert texts(text for text in opened if text.get_weight() == "bold") == pair

    assert len(sd.pl.dha_markers(adata, show=False).get_yticklabels()) == 60
    ax = sd.pl.dha_markers(adata, 4, groups="149", show=False)
    assert numbers(texts(ax.get_xticklabels())) == set(range(596, 600))
    assert "149" in texts(ax.get_yticklabels())


def test_a_type_whose_subtypes_have_two_names_shows_the_one_that_covers_both(real):
    adata = real("pbmc3k")
    for tool in (sd.tl.dha_embed, sd.tl.dha_cluster, sd.tl.dha_markers, sd.tl.dha_annotate):
        tool(adata)
    cluster = adata.obs["dha_cluster"][adata.obs["label"] == "B"].mode()[0]
    labels = texts(sd.pl.dha_markers(adata, show=False).get_yticklabels())
    assert f"{cluster}: B cell" in labels
