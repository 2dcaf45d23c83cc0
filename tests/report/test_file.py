"""What the file holds, read without a browser."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import anndata as ad
import numpy as np
import pytest
import scanpy as sc
from planted import counts
from scipy import sparse

import scdha_scanpy as sd
from benchmarks.report import planted_results
from scdha_scanpy._report import cell_map, document, gene_data

from .pages import cell_values, data, layers, log_normalised, sections, tables, unpack, words


def test_each_dot_has_its_own_cells_place_cluster_depth_and_genes(analysed, written, monkeypatch):
    monkeypatch.setattr(gene_data, "_CHUNK_VALUES", 1_000)
    page = written(analysed)
    shown, spots = layers(page), analysed.obsm["X_dha_2d"].astype(float) * [1, -1]
    dots = np.column_stack([unpack(data(page)["map"][axis], "<u2") for axis in "xy"]) / 65535
    np.testing.assert_allclose(
        dots, (spots - spots.min(0)) / np.ptp(spots, axis=0).max(), atol=1e-4
    )
    subtypes = np.array(shown["Subtype"]["names"])[unpack(shown["Subtype"]["data"], "<u2")]
    assert list(subtypes) == list(analysed.obs["dha_cluster_fine"])
    depth = shown["Depth"]
    logs = depth["low"] + unpack(depth["data"], np.uint8) / 100 * (depth["high"] - depth["low"])
    np.testing.assert_allclose(np.expm1(logs), analysed.X.toarray().sum(axis=1), rtol=0.02)
    found, truth = cell_values(page), log_normalised(analysed).drop(columns="Gene58")
    np.testing.assert_allclose(found, truth, atol=0.03)
    assert ((found.to_numpy() > 0) == (truth.to_numpy() > 0)).all()


def test_the_cluster_table_has_sizes_confidence_and_markers(analysed, written):
    rows = tables(written(analysed))["clusters"].set_index("Cluster")
    assert list(rows.index[:4]) == ["0", "0.0", "0.1", "1"]
    for cluster in range(4):
        row, cells = rows.loc[str(cluster)], analysed.obs["dha_cluster"] == str(cluster)
        expected = [cells.sum(), cells.mean(), analysed.obs["dha_cluster_confidence"][cells].mean()]
        assert list(row[["Cells", "Share", "Mean confidence"]]) == pytest.approx(expected, 1e-3)
        assert set(row["Top markers"][:4]) == {f"Gene{4 * cluster + i}" for i in range(4)}
    assert rows.loc["2.1", "Cells"] == (analysed.obs["dha_cluster_fine"] == "2.1").sum()


def test_names_come_with_their_evidence_and_the_markers_not_found(analysed, written):
    page = written(analysed)
    rows = tables(page)["names"].set_index("Subtype")
    row, truth = (
        rows.loc["1.0"],
        analysed.uns["dha_type"]["clusters"].set_index("cluster").loc["1.0"],
    )
    assert (row["Runner-up"], row["Score"]) == (
        truth["runner_up"],
        pytest.approx(truth["score"], 1e-3),
    )
    assert rows.loc["3.0", "Remark"]  # why it is Unknown
    assert set(row["For"]) == {"Gene4", "Gene5", "Gene6", "Gene7"}
    assert "not in the data: Absent" in words(sections(page)["names"])


def test_groups_renamed_and_recoloured_in_python_keep_their_results(analysed, written):
    analysed.obs["dha_type"] = analysed.obs["dha_type"].cat.rename_categories({"T": "T cells"})
    analysed.obs["dha_cluster"] = analysed.obs["dha_cluster"].cat.rename_categories({"0": "big"})
    analysed.uns["dha_cluster_colors"] = ["red", "blue", "green", "black"]
    page = written(analysed)
    assert "big T cells" in words(sections(page)["clusters"])
    assert tables(page)["markers by Cluster"]["Cluster"][0] == "big"
    assert layers(page)["Cluster"]["colors"] == ["#ff0000", "#0000ff", "#008000", "#000000"]


def test_ensembl_ids_are_shown_as_symbols(written):
    adata = planted_results(300, 3, 40)
    adata.var["feature_name"] = adata.var_names
    adata.var_names = [f"ENSG{i:011}" for i in range(40)]
    sd.tl.dha_markers(adata)
    sd.tl.dha_annotate(adata, {"T": ["Gene0", "Gene1", "Gene2"]})
    page = written(adata, color="Gene39", genes=["gene0"])
    assert "ENSG" not in words(page)
    assert list(cell_values(page)) == list(adata.var_names[[0, 39]])
    assert set(tables(page)["names"]["For"][0]) == set(adata.var_names[:3])


def test_genes_limits_what_the_file_discloses(analysed, written):
    record = analysed.uns["dha_markers"]
    named = {*record["table"]["gene"], *record["splits"]["gene"]}
    assert set(cell_values(written(analysed, genes="markers"))) == named < set(analysed.var_names)
    nothing = data(written(analysed, genes=[]), "gene-data")
    assert (nothing["cells"], nothing["levels"]) == (None, None)
    with pytest.raises(KeyError, match="'Gene77' is not a gene"):
        written(analysed, genes=["Gene1", "Gene77"])


def test_a_type_that_the_reference_lacks_is_explained(written):
    adata, reference = counts(), counts((90, 60, 0), seed=2)
    sd.tl.dha_classify(adata, reference, "label")
    found = tables(written(adata))
    assert dict(found["labels"][["Label", "Cells"]].to_numpy()) == dict(
        adata.obs["dha_label"].value_counts().loc[lambda n: n > 0]
    )
    row = found["unknown types"].iloc[0]
    assert (row["Cells"], row["Suggested name"]) == (30, "Unknown")  # its genes have no symbols
    assert row["Higher than in it"][0] in {f"Gene{i}" for i in range(30, 45)}


def test_a_batch_that_found_no_partners_is_named(written, brief_training):
    other = counts(seed=3)
    other.X = other.X[:, ::-1]  # unrelated types
    adata = ad.concat({"a": counts(), "b": counts(seed=1), "odd": other}, label="run")
    sd.tl.dha_embed(adata, batch_key="run")
    page, truth = written(adata), adata.uns["dha"]["batches"].set_index("batch")["matched"]
    rows = tables(page)["batches"].set_index("Batch")
    assert rows["Matched"].to_dict() == pytest.approx(truth.to_dict(), abs=1e-3)
    assert rows["Remark"].to_dict() == {"odd": ["left alone"], "a": [], "b": []}
    assert "odd" in words(page.split("</header>")[0])


def test_quality_counts_the_barcodes_that_were_removed(written):
    adata = counts()
    adata.X = sparse.csr_matrix(adata.X.multiply(np.arange(180)[:, None] >= 7))
    sd.pp.dha_quality(adata)
    good = adata[adata.obs["dha_quality"] == "ok"].copy()
    sd.tl.dha_markers(good, "label")
    page = written(good)
    row = tables(page)["quality by sample"].iloc[0]
    assert list(row[["Barcodes", "Good cells", "Empty"]]) == [180, good.n_obs, 7]
    assert f"failed the quality check: {180 - good.n_obs}" in words(sections(page)["input"])


def test_notes_lose_their_advice_about_python(analysed, written):
    note = "Left out 2 cells that pp.dha_quality called bad. See adata.uns['x']. They are few."
    analysed.uns["dha_markers"]["params"]["notes"] = [note]
    assert "that the quality check called bad. They are few." in words(written(analysed))


def test_it_shows_what_there_is(analysed, written):
    del analysed.obsm["X_dha_2d"], analysed.uns["dha_markers"]
    page = written(analysed)
    assert {"clusters", "names", "tree"} <= set(sections(page))
    assert "markers" not in sections(page)
    assert "<canvas" not in page
    analysed.obsm["X_umap"] = analysed.obsm["X_planted"]
    assert "on the UMAP" in words(sections(written(analysed))["map"])


def test_a_missing_tree_is_explained(analysed, written):
    del analysed.uns["dha_cluster"]["tree"]
    assert "There is no tree: the analyst asked for" in words(sections(written(analysed))["tree"])


def test_without_a_matrix_it_says_what_is_missing(analysed, written):
    analysed.X = None
    page = written(analysed)
    assert "Not in this report Depth and gene expression" in words(sections(page)["input"])
    assert cell_values(page).empty
    assert "Gene0" in words(sections(page)["markers"])


@pytest.mark.parametrize("reader", [ad.read_h5ad, ad.experimental.read_lazy])
def test_files_from_version_0_2(written, reader):
    folder = Path(__file__).parents[1] / "stored"
    parts = sections(written(reader(folder / "reference_0_2_0.h5ad")))
    assert set(parts) >= {"map", "clusters", "pseudotime", "input", "methods"}
    assert "scdha_scanpy 0.2.0, which" in words(parts["methods"])
    assert "from the root, type0, towards" in words(parts["pseudotime"])
    parts = sections(written(reader(folder / "query_0_2_0.h5ad")))
    assert "labels" in parts
    assert "on the reference's map" in words(parts["map"])


def test_backed_lazy_and_scaled_input_give_the_same_map(analysed, written, tmp_path):
    def map_data(page):
        return layers(page), data(page, "gene-data")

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


def test_all_stale_results_are_named_at_once(study, written):
    with pytest.raises(ValueError, match="results are out of date") as error:
        written(regrouped(moved(study)))
    for tool in ("dha_cluster", "dha_layout", "dha_markers"):
        assert f"Run `tl.{tool}` again" in str(error.value)


def test_a_subset_is_counted_as_it_is_now(written):
    adata = planted_results(600, 4, 60)
    subset = adata[adata.obs["dha_cluster"] != "1"]
    rows = tables(written(subset))["clusters"].set_index("Cluster")["Cells"]
    assert [name for name in rows.index if "." not in name] == ["0", "2", "3"]
    assert rows.sum() == 2 * subset.n_obs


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
    assert analysed.obs.equals(before.obs)
    assert set(analysed.uns) == set(before.uns)
    with pytest.raises(KeyError, match="Did you mean 'patient'"):
        written(analysed, color="patients")


def test_past_the_limit_genes_are_drawn_for_fewer_cells_of_every_subtype(written, monkeypatch):
    monkeypatch.setattr(cell_map, "MAX_CELLS", 4_000)
    monkeypatch.setattr(document, "MAX_BYTES", 600_000)
    adata = planted_results(5_000, 20, 300, detected=1)  # the worst case for compression
    page = written(adata)
    assert 550_000 < len(page.encode()) <= 600_000
    subtypes, values = layers(page)["Subtype"], cell_values(page)
    codes = unpack(subtypes["data"], "<u2")
    assert len(codes) == 4_000
    assert sum(subtypes["counts"]) == adata.n_obs
    assert values.shape[1] == 300
    assert len(set(codes[values.index])) == 40 < len(values) < 4_000
    np.testing.assert_array_equal(values["Gene4"] > 0, codes[values.index] // 2 == 1)


def test_cells_far_apart_and_negative_values_are_packed_rightly(written):
    adata = planted_results(3_000, 2, 30)
    values = adata.X.toarray()
    values[:, 20], values[:, 21] = 0, -1
    values[[0, 257, 2_999], 20], values[5, 21] = [1, 2, 4], 3
    adata.X = sparse.csr_matrix(values)
    sd.tl.dha_markers(adata, transform="none")
    np.testing.assert_allclose(
        cell_values(written(adata))[["Gene20", "Gene21"]], values[:, 20:22].clip(0)
    )


def test_pbmc3k_with_every_gene_is_under_6_mb(real, written):
    adata = real("pbmc3k")
    adata.obsm["X_umap"] = np.random.default_rng(0).normal(size=(adata.n_obs, 2))
    sd.tl.dha_markers(adata, "label")
    page = written(adata)
    assert len(page.encode()) < 6e6
    values = cell_values(page)
    assert values.shape == (adata.n_obs, (adata.X.sum(axis=0) > 0).sum())
    for gene in ("CD4", "CD19", "FOXP3"):
        np.testing.assert_array_equal(values[gene] > 0, adata[:, gene].X.toarray().ravel() > 0)


def test_a_checkout_with_crlf_gives_the_same_page_and_loads_no_plotting(
    analysed, written, tmp_path
):
    copy = shutil.copytree(Path(sd.__file__).parent, tmp_path / "scdha_scanpy")
    for file in (file for file in (copy / "_report" / "page").rglob("*") if file.is_file()):
        file.write_bytes(file.read_bytes().replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"))
    analysed.write_h5ad(tmp_path / "cells.h5ad")
    script = (
        "import sys, anndata, scdha_scanpy as sd;"
        "sd.report(anndata.read_h5ad('cells.h5ad'), 'crlf.html');"
        "print(sd.__file__, {'matplotlib', 'scanpy', 'sklearn', 'torch'} & set(sys.modules))"
    )
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.stdout.strip() == f"{copy / '__init__.py'} set()", run.stderr
    assert (tmp_path / "crlf.html").read_bytes().decode() == written(
        ad.read_h5ad(tmp_path / "cells.h5ad")
    )
