"""Renaming and merging in Chromium, and the file that brings it back to Python."""

import anndata as ad
import pytest
from planted import counts

import scdha_scanpy as sd
from benchmarks.report import planted_results
from scdha_scanpy.cli import main

from .conftest import LISTS
from .pages import BLUE, RED, csv_rows, download, downloaded_table, find

expect = pytest.importorskip("playwright.sync_api").expect


def rename(page, old, new):
    page.get_by_label("Group to rename").select_option(label=old)
    page.get_by_role("button", name="Rename…").click()
    page.get_by_label("New name").fill(new)
    page.keyboard.press("Enter")


def saved(page, path):
    download(page, page.get_by_role("button", name="Save corrections")).save_as(path)
    return path


def test_a_new_name_shows_everywhere_and_outlasts_a_reload(study, opened):
    page = opened(study)
    page.locator("#clusters").get_by_label("Rename B (1)").click()
    page.get_by_label("New name").fill("Plasma <cell>")
    page.keyboard.press("Enter")
    for _ in range(2):
        for section in ("map", "clusters", "names", "conditions", "markers", "versus", "tree"):
            expect(page.locator(f"#{section}")).to_contain_text("Plasma <cell>")
        expect(page.get_by_text("B (1)").locator("visible=true")).to_have_count(0)
        assert "Plasma <cell>" in set(downloaded_table(page, "#markers")["Cluster: cell type"])
        page.reload()
    page.get_by_role("button", name="Undo", exact=True).click()
    expect(page.get_by_text("Plasma <cell>").locator("visible=true")).to_have_count(0)


def test_one_name_for_two_groups_merges_them(page, analysed):
    both = find(page, RED)[0] + find(page, BLUE)[0]
    rename(page, "B", "T")
    cells = analysed.obs["dha_type"].isin(["T", "B"]).sum()
    expect(page.locator("#legend .entry").first).to_have_text(f"T{cells}")
    assert (find(page, RED)[0], find(page, BLUE)[0]) == (both, 0)
    expect(page.locator("#versus-upper h3")).to_have_text(f"Higher in T ({cells} cells)")


def test_a_test_of_a_type_that_was_since_merged_says_what_it_was_of(study, opened):
    page = opened(study)
    rename(page, "B", "T")
    groups = page.locator("#conditions table").first.locator(".group")
    expect(groups).to_have_text(["T (was T)", "T (was B)", "NK", "Unknown"])


def test_another_analysis_at_the_same_address_does_not_get_the_corrections(page, opened):
    rename(page, "B", "Plasma")
    expect(page.locator("#legend")).to_contain_text("Plasma")
    other = planted_results(601, 4, 60)
    sd.tl.dha_annotate(other, LISTS)
    expect(opened(other).locator("#legend .name")).to_have_text(["T", "B", "NK", "Unknown"])


def names_on(page):
    names, counts = (page.locator(f"#legend .{c}").all_text_contents() for c in ("name", "count"))
    return dict(zip(names, map(int, counts), strict=True))


def names_from(adata, path):
    sd.tl.dha_annotate(adata, LISTS, names=path)
    return adata.obs["dha_type"].value_counts().to_dict()


def test_saved_corrections_give_python_the_pages_names_in_each_round(analysed, opened, tmp_path):
    page = opened(analysed)
    rename(page, "T (0.0)", "=Treg, \u00e9")
    rename(page, "NK (2)", "B")
    assert names_from(analysed, saved(page, tmp_path / "first.csv")) == names_on(page)
    assert set(analysed.obs["dha_type"][analysed.obs["dha_cluster_fine"] == "0.0"]) == {"=Treg, é"}
    page = opened(analysed)
    expect(page.locator("#corrections-list li")).to_have_count(0)
    rename(page, "Unknown", "Mast")
    assert names_from(analysed, saved(page, tmp_path / "second.csv")) == names_on(page)
    assert set(names_on(page)) == {"T", "=Treg, é", "B", "Mast"}
    with pytest.raises(ValueError, match="another clustering"):
        names_from(planted_results(601, 4, 60), tmp_path / "second.csv")


def test_the_command_takes_the_file_that_its_report_saves(browser, tmp_path, brief_training):
    counts().write_h5ad(tmp_path / "in.h5ad")
    command = ["cluster", str(tmp_path / "in.h5ad"), "--no-figures", "-o"]
    assert not main([*command, str(tmp_path / "a.h5ad")])
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.goto((tmp_path / "a_report.html").as_uri())
        rename(page, "1", "Mast")
        path = saved(page, tmp_path / "names.csv")
    assert not main([*command, str(tmp_path / "b.h5ad"), "--names", str(path)])
    obs = ad.read_h5ad(tmp_path / "b.h5ad").obs
    assert list(obs["dha_type"] == "Mast") == list(obs["dha_cluster"] == "1")


def test_renaming_a_type_spares_the_other_cells_of_a_subtype_that_it_shares(opened, tmp_path):
    adata = planted_results(900, 4, 60)
    shared = adata.obs["dha_cluster_fine"] == "1.0"
    adata.obs.loc[shared, ["dha_cluster", "dha_cluster_fine"]] = "0", "0.1"
    sd.tl.dha_annotate(adata, LISTS)
    assert set(adata.obs["dha_type"][adata.obs["dha_cluster_fine"] == "0.1"]) == {"T", "B"}
    before, page = adata.obs["dha_type"].value_counts(), opened(adata)
    rename(page, "B", "Plasma")
    assert names_on(page) == before.rename({"B": "Plasma"}).to_dict()
    assert names_from(adata, saved(page, tmp_path / "names.csv")) == names_on(page)
    page = opened(adata)  # a second round keeps the first
    rename(page, "NK", "Killer")
    assert names_from(adata, saved(page, tmp_path / "next.csv")) == names_on(page)
    assert {"Plasma", "Killer"} < set(names_on(page))


def test_clusters_that_the_analysis_did_not_name_can_be_named(opened, tmp_path):
    adata = planted_results(600, 4, 60)
    page = opened(adata)
    rename(page, "3", "Mast")
    expect(page.locator("#legend .name")).to_have_text(["0", "1", "2", "Mast (3)"])
    rows = csv_rows(download(page, page.get_by_role("button", name="Save corrections")))
    assert [row[:3] for row in rows[1:]] == [["subtype", "3.0", "Mast"], ["subtype", "3.1", "Mast"]]
