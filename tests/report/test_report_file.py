"""What the file holds, read without a browser."""

import base64
import json
import re
import zlib
from importlib.metadata import version
from pathlib import Path
from xml.sax.saxutils import unescape

import anndata as ad
import numpy as np
import pytest
import scanpy as sc
from planted import counts

import scdha_scanpy as sd
from benchmarks.report import planted_results
from scdha_scanpy._report import cell_map


@pytest.fixture
def written(tmp_path):
    return lambda adata, **options: sd.report(adata, tmp_path / "r.html", **options).read_text(
        "utf-8"
    )


def sections(page):
    return dict(re.findall(r'<section id="(\w+)">(.*?)</section>', page, re.S))


def words(html):
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", html), {"&#39;": "'"}).split())


def table(html):
    return [
        [words(c) for c in row.split("</td>")[:-1]]
        for row in re.findall(r"<tr.*?</tr>", html, re.S)
    ][1:]


def map_data(page):
    return json.loads(re.search(r'id="map-data">(.*?)</script>', page)[1])


def unpack(text, dtype):
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), dtype)


def layers(page):
    data = map_data(page)
    return {layer["title"]: layer for layer in data["layers"] + data["genes"]}


def test_each_dot_has_its_own_cells_place_cluster_depth_and_expression(analysed, written):
    page = written(analysed)
    data, shown = map_data(page), layers(page)
    spots = analysed.obsm["X_dha_2d"].astype(float) * [1, -1]
    spots = (spots - spots.min(axis=0)) / np.ptp(spots, axis=0).max()
    dots = np.column_stack([unpack(data[axis], "<u2") for axis in "xy"]) / 65535
    cells = np.linalg.norm(dots[:, None] - spots, axis=2).argmin(axis=1)
    assert sorted(cells) == list(range(600))

    def values(layer):
        return layer["low"] + unpack(layer["data"], np.uint8) / 100 * (layer["high"] - layer["low"])

    subtypes = np.array(shown["Subtype"]["names"])[unpack(shown["Subtype"]["data"], "<u2")]
    assert list(subtypes) == list(analysed.obs["dha_cluster_fine"].iloc[cells])
    matrix = analysed.X.toarray()[cells]
    depth = matrix.sum(axis=1)
    np.testing.assert_allclose(np.expm1(values(shown["Depth"])), depth, rtol=0.02)
    expected = np.log1p(matrix[:, 5] / depth * np.median(depth))
    np.testing.assert_allclose(values(shown["Gene5"]), expected, atol=0.03)


def test_the_cluster_table_has_sizes_names_confidence_and_markers(analysed, written):
    rows = {row[0]: row for row in table(sections(written(analysed))["clusters"])}
    assert len(rows) == 4 + 8
    for cluster, name in enumerate(["T", "B", "NK", "Unknown"]):
        cells = analysed[analysed.obs["dha_cluster"] == str(cluster)]
        sure = cells.obs["dha_cluster_confidence"].mean()
        expected = [name, str(cells.n_obs), f"{cells.n_obs / 600:.1%}", f"{sure:.2f}"]
        assert rows[str(cluster)][1:5] == expected
        assert set(rows[str(cluster)][-1].split()[:4]) == {
            f"Gene{4 * cluster + i}" for i in range(4)
        }
    assert rows["2.1"][2] == str((analysed.obs["dha_cluster_fine"] == "2.1").sum())


def test_names_come_with_their_evidence_and_the_markers_not_found(analysed, written):
    names = sections(written(analysed))["names"]
    assert table(names)[1][:2] == ["B (1)", "B"]
    assert set(table(names)[1][3].split()) == {"Gene4", "Gene5"}
    assert "no fit" in table(names)[3][1]
    assert "not in the data: Absent" in words(names)


def test_renamed_and_recoloured_groups_show_everywhere(analysed, written):
    analysed.obs["dha_type"] = analysed.obs["dha_type"].cat.rename_categories({"T": "T cells"})
    analysed.obs["dha_cluster"] = analysed.obs["dha_cluster"].cat.rename_categories({"0": "big"})
    analysed.uns["dha_cluster_colors"] = ["red", "blue", "green", "black"]
    page = written(analysed)
    for name in ("names", "tree", "markers"):
        assert "T cells (big)" in words(sections(page)[name])
    assert layers(page)["Cluster"]["colors"] == ["#ff0000", "#0000ff", "#008000", "#000000"]


def test_ensembl_ids_are_shown_as_symbols(written):
    adata = planted_results(300, 3, 40)
    adata.var["feature_name"] = adata.var_names
    adata.var_names = [f"ENSG{i:011}" for i in range(40)]
    sd.tl.dha_markers(adata)
    sd.tl.dha_annotate(adata, {"T": ["Gene0", "Gene1"]})
    page = written(adata, color="Gene39")
    assert "ENSG" not in words(page)
    assert {"Gene0", "Gene39"} <= set(layers(page))
    assert "data-gene" in sections(page)["names"]


def test_a_whole_analysis_is_described(written, brief_training):
    adata = ad.concat({"a": counts(), "b": counts((10, 60, 30), seed=1, batch=1)}, label="donor")
    sd.tl.dha_embed(adata, batch_key="donor", rng=7)
    sd.tl.dha_cluster(adata, n_clusters=3)
    sd.tl.dha_layout(adata)
    sd.tl.dha_markers(adata, "label")
    sd.tl.dha_classify(adata, counts(seed=2), "label")
    sd.tl.dha_pseudotime(adata, "type0", groupby="label")
    sd.tl.dha_trends(adata)
    page = written(adata)
    parts = sections(page)
    assert {"map", "clusters", "markers", "labels", "pseudotime", "input", "methods"} <= set(parts)
    assert {"Batch", "Label", "Pseudotime", "Branch", "label", "Gene0"} <= set(layers(page))
    for phrase in ("seed 7", "effect of donor removed", "3, was set by the analyst", "root type0"):
        assert phrase in words(parts["methods"])
    assert f"anndata {version('anndata')}" in words(parts["methods"])
    best = adata.uns["dha_trends"]["genes"].iloc[0]
    assert [best["lineage"], best["gene"], "1"] in [row[:3] for row in table(parts["pseudotime"])]
    assert f"Fate: {best['lineage']}" in layers(page)
    assert "X, read as counts" in words(parts["input"])
    first = adata.obs["donor"][adata.obs["dha_cluster"] == "0"]
    assert re.search(r'title="a: (\d+%)"', parts["clusters"])[1] == f"{(first == 'a').mean():.0%}"
    assert {row[0]: int(row[1]) for row in table(parts["labels"].split("<h3>")[0])} == (
        adata.obs["dha_label"].value_counts().loc[lambda n: n > 0].to_dict()
    )


def test_a_type_that_the_reference_lacks_is_explained(written):
    adata, reference = counts(), counts((90, 60, 0), seed=2)
    sd.tl.dha_classify(adata, reference, "label")
    name, cells, _, higher, _ = table(sections(written(adata))["labels"])[-1]
    assert (name, cells) == ("0", "30")
    assert higher.split()[0] in {f"Gene{i}" for i in range(30, 45)}


def test_it_shows_what_there_is(analysed, written):
    del analysed.obsm["X_dha_2d"], analysed.uns["dha_markers"]
    assert set(sections(written(analysed))) == {"clusters", "names", "tree", "input", "methods"}
    analysed.obsm["X_umap"] = analysed.obsm["X_planted"]
    assert "on the UMAP" in words(sections(written(analysed))["map"])


def test_without_a_matrix_it_says_what_is_missing(analysed, written):
    analysed.X = None
    page = written(analysed)
    assert "Not in this report Depth and gene expression" in words(sections(page)["input"])
    assert not map_data(page)["genes"]
    assert "Gene0" in words(sections(page)["markers"])


@pytest.mark.parametrize("reader", [ad.read_h5ad, ad.experimental.read_lazy])
def test_files_from_version_0_2(written, reader):
    folder = Path(__file__).parents[1] / "stored"
    parts = sections(written(reader(folder / "reference_0_2_0.h5ad")))
    assert set(parts) == {"map", "clusters", "pseudotime", "input", "methods"}
    assert "scdha_scanpy 0.2.0, an implementation" in words(parts["methods"])
    parts = sections(written(reader(folder / "query_0_2_0.h5ad")))
    assert "labels" in parts
    assert "on the reference's map" in words(parts["map"])


def test_backed_lazy_and_scaled_input_give_the_same_map(analysed, written, tmp_path):
    expected = map_data(written(analysed))
    analysed.write_h5ad(path := tmp_path / "cells.h5ad")
    for adata in (ad.read_h5ad(path, backed="r"), ad.experimental.read_lazy(path)):
        assert map_data(written(adata)) == expected
    analysed.raw = analysed.copy()
    sc.pp.scale(analysed, zero_center=False)
    assert map_data(written(analysed[:, :20])) == expected


def test_notes_on_the_input_are_shown_once(analysed, written):
    for key in ("dha_markers", "dha_type"):
        analysed.uns[key]["params"] |= {"notes": ["Two spike-ins."], "left_out": {"not_genes": 2}}
    page = written(analysed)
    assert page.count("Two spike-ins.") == 1
    assert "features that are not genes: 2" in words(sections(page)["input"])


def moved(adata):
    adata.obsm["X_planted"] = adata.obsm["X_planted"] + 1
    return adata


def regrouped(adata):
    adata.obs.loc[adata.obs_names[:50], "dha_cluster"] = "3"
    return adata


@pytest.mark.parametrize(
    ("change", "tool"),
    [
        (moved, "tl.dha_cluster"),
        (regrouped, "tl.dha_markers"),
        (lambda adata: adata[:300], "tl.dha_markers"),
        (lambda adata: ad.concat([adata[:300], adata[300:]]), "tl.dha_cluster"),
        (lambda adata: counts(), "tl.dha_embed"),
    ],
)
def test_stale_results_are_refused(analysed, tmp_path, change, tool):
    with pytest.raises(ValueError, match=f"Run `{tool}`"):
        sd.report(change(analysed), tmp_path / "r.html")
    assert not list(tmp_path.iterdir())


def test_a_subset_is_counted_as_it_is_now(written):
    adata = planted_results(600, 4, 60)
    subset = adata[adata.obs["dha_cluster"] != "1"]
    parts = sections(written(subset))
    assert [row[0] for row in table(parts["clusters"]) if "." not in row[0]] == ["0", "2", "3"]
    root = re.findall(r"\((\d+) cells\)", parts["tree"])[-2:]
    assert sum(map(int, root)) == subset.n_obs


def test_only_a_report_is_replaced(analysed, tmp_path):
    (own := tmp_path / "index.html").write_text("<p>mine</p>")
    with pytest.raises(FileExistsError, match="not an earlier report"):
        sd.report(analysed, own)
    with pytest.raises(ValueError, match=r"must name an \.html file"):
        sd.report(analysed, tmp_path / "cells.h5ad")
    with pytest.raises(FileNotFoundError, match="does not exist"):
        sd.report(analysed, tmp_path / "absent" / "r.html")
    assert own.read_text() == "<p>mine</p>"
    sd.report(analysed, tmp_path / "r.html", title="first")
    assert "<h1>next" in sd.report(analysed, tmp_path / "r.html", title="next").read_text("utf-8")


def test_a_write_that_fails_leaves_the_earlier_report(analysed, tmp_path):
    earlier = (path := sd.report(analysed, tmp_path / "r.html")).read_bytes()
    with pytest.raises(UnicodeEncodeError):
        sd.report(analysed, path, title="\ud800")
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == earlier


def test_cell_names_and_other_columns_stay_out_unless_asked_for(analysed, written):
    analysed.obs["patient"] = np.where(np.arange(600) % 3, "Jane Roe", None)
    analysed.obs["age"] = np.where(np.arange(600) % 2, 40, np.nan)
    before = analysed.copy()
    assert not re.search("Jane Roe|cell17", written(analysed))
    shown = layers(written(analysed, color=["patient", "age", "Gene59"]))
    assert (shown["patient"]["names"], shown["patient"]["counts"]) == (
        ["Jane Roe", "NA"],
        [400, 200],
    )
    assert (unpack(shown["age"]["data"], np.uint8) == 101).sum() == 300
    assert "Gene59" in shown
    assert analysed.obs.equals(before.obs)
    assert set(analysed.uns) == set(before.uns)
    with pytest.raises(KeyError, match="Did you mean 'patient'"):
        written(analysed, color="patients")


def test_past_the_sample_it_stays_under_10_mb_and_keeps_every_subtype(written):
    # Every cell has every gene, at random: the worst case for compression.
    adata = planted_results(cell_map.MAX_CELLS + 5_000, 50, 400, detected=1)
    sd.tl.dha_markers(adata)
    page = written(adata)
    assert len(page.encode()) < 10e6
    subtypes = layers(page)["Subtype"]
    assert len(codes := unpack(subtypes["data"], "<u2")) == cell_map.MAX_CELLS
    assert len(set(codes)) == 100
    assert sum(subtypes["counts"]) == adata.n_obs
    best = adata.uns["dha_markers"]["table"].groupby("group").head(3)["gene"]
    assert set(best) <= set(layers(page))


def test_the_methods_say_what_the_options_changed(written, brief_training):
    adata = counts()
    sd.tl.dha_embed(adata)
    both = ("label", ["type0", "type1"])
    sd.tl.dha_cluster(adata, restrict_to=both)
    sd.tl.dha_markers(adata, "label", transform="none")
    sd.tl.dha_pseudotime(adata, "type0", groupby="label", terminals="type1", restrict_to=both)
    methods = words(sections(written(adata))["methods"])
    for phrase in (
        "type1 were grouped in the embedding by cutting a tree of small Leiden communities of all",
        "ranked on the values as given",
        "among the cells of label type0, type1, from the root type0",
        "to end states set by the analyst (type1).",
    ):
        assert phrase in methods
