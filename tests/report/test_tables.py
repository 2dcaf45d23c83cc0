"""The tables, on screens and on paper, in Chromium."""

import shutil
import subprocess

import numpy as np
import pytest

import scdha_scanpy as sd
from benchmarks.report import planted_results

from .pages import csv_rows, download, downloaded_table

expect = pytest.importorskip("playwright.sync_api").expect


def test_the_markers_can_be_searched(page, analysed):
    table, rows = analysed.uns["dha_markers"]["table"], page.locator("#markers tbody tr")
    expect(rows).to_have_count(len(table.groupby("group").head(5)))
    page.locator("#markers input").focus()
    page.keyboard.insert_text("gene1\r\nGENE14\r\nGene58\r\n")  # a column from a spreadsheet
    expect(rows.locator(".gene")).to_have_text(["Gene1", "Gene14"])  # and not Gene10 to Gene19
    expect(rows.last).to_contain_text("Unknown (3)")
    expect(page.locator("#markers .absent")).to_contain_text("top markers: Gene58")
    page.locator("#markers input").fill("NK")  # a group's name
    expect(rows).to_have_count(0)
    page.locator("#markers input").fill("")
    page.locator("#markers select").select_option(label="B (1)")
    expect(rows.locator(".gene")).to_have_text(list(table["gene"][table["group"] == "1"]))


def test_a_search_is_still_there_after_going_back(page, tmp_path):
    page.locator("#markers input").fill("Gene14")
    (other := tmp_path / "r.html.html").write_text("<p>elsewhere</p>")
    page.goto(other.as_uri())
    page.go_back()
    expect(page.locator("#markers input")).to_have_value("Gene14")
    expect(page.locator("#markers tbody .gene")).to_have_text(["Gene14"])


def test_subtypes_open_under_their_cluster(page):
    expect(page.locator("#clusters .subtype")).to_have_count(0)
    page.locator("#clusters").get_by_role("button", name="2 subtypes").nth(1).click()
    expect(page.locator("#clusters .subtype td:first-child")).to_have_text(["1.0", "1.1"])


def test_among_many_donors_a_cluster_from_one_stands_out_and_is_flagged(study, opened):
    page = opened(study)
    rows = page.locator("#clusters tbody")
    share = (study.obs["donor"][study.obs["dha_type"] == "NK"] == "d15").mean()
    expect(rows.nth(2).locator(".aside.flag")).to_contain_text(f"{share:.0%} from d15")
    expect(rows.nth(0).locator(".aside.soft")).to_contain_text("in 16;")
    expect(rows.nth(2)).to_contain_text("one sample")
    expect(page.locator(".leaf", has_text="one sample")).to_have_count(2)
    expect(page.locator("#quality")).to_contain_text("NK (2)")


def test_every_table_downloads_with_all_its_rows(study, opened):
    page = opened(study)
    # These tables and the folded ones are drawn later, and a plain count does not wait for them.
    for section in ("split", "versus"):
        expect(page.locator(f"#{section} .download")).to_have_count(2)
    for folded in page.locator("summary").all():
        folded.click()
    expect(page.locator(".table details:not(:has(table))")).to_have_count(0)
    expect(page.locator(".download")).to_have_count(page.locator("table").count())
    files = [download(page, button) for button in page.locator(".download").all()]
    assert len({file.suggested_filename for file in files}) == len(files)
    for rows in map(csv_rows, files):
        assert len(rows) > 1
        assert {len(row) for row in rows} == {len(rows[0])}
    found, truth = downloaded_table(page, "#markers"), study.uns["dha_markers"]["table"]
    assert list(found["Gene"]) == list(truth["gene"])
    assert list(found["Cluster: cell type"].unique()) == ["T", "B", "NK", "Unknown"]
    np.testing.assert_allclose(found["Score"].astype(float), truth["score"], rtol=1e-3)
    found, truth = downloaded_table(page, "#conditions"), study.uns["dha_compare"]["abundance"]
    np.testing.assert_allclose(found["FDR"].astype(float), truth["padj"], rtol=1e-3)
    expect(page.locator("#conditions .strip circle")).to_have_count(4 * 16)


def test_the_users_text_stays_text_on_the_page_and_in_a_spreadsheet(opened):
    text = "=</script><b>NK/T</b>, & <!-- \"µ\" '{{ 1 }}'"
    adata = planted_results(300, 3, 40)
    adata.var["symbol"] = [f'@<b>"{i}"</b>' for i in range(40)]
    adata.obs["dha_cluster"] = adata.obs["dha_cluster"].cat.rename_categories({"0": text})
    adata.obs[text] = text
    sd.tl.dha_markers(adata)
    sd.tl.dha_annotate(adata, {text: list(adata.var_names[:4])})
    page = opened(adata, title=text, color=text, gene_symbols="symbol")
    assert page.title() == page.locator("h1").text_content() == text
    expect(page.locator("#legend .name").first).to_have_text(text)
    for section in ("clusters", "names", "tree", "markers", "versus"):
        expect(page.locator(f"#{section}")).to_contain_text('<b>"0"</b>')
        expect(page.locator(f"#{section}")).to_contain_text(text)
    assert page.locator("script").count() == 4
    assert "NK/T" not in page.locator("b").all_text_contents()
    first = downloaded_table(page, "#markers").iloc[0]
    assert list(first[:2]) == [f"'{text}"] * 2
    assert first["Gene"] == f'\'@<b>"{first["Gene ID"][4:]}"</b>'


def test_a_preview_without_scripts_has_the_tables(analysed, opened):
    page = opened(analysed, scripts=False)
    expect(page.locator("#clusters tr").nth(1).locator("td").nth(1)).to_have_text("T")
    assert "Gene14" in page.locator("#markers").inner_text()


@pytest.fixture(scope="module")
def atlas():
    adata = planted_results(6_000, 120, 500)
    names = adata.obs["dha_cluster"].cat
    adata.obs["dha_cluster"] = names.rename_categories(lambda name: "Interneuron_" * 6 + name)
    sd.tl.dha_markers(adata)
    return adata


@pytest.mark.parametrize("width", [360, 1280])
def test_many_clusters_with_long_names_fit_the_window(opened, atlas, width):
    page = opened(atlas, width)
    expect(page.locator(".leaf")).to_have_count(240)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("canvas").bounding_box()["width"] > 0.6 * width
    expect(page.locator("#legend .entry")).to_have_count(120)
    tops = page.locator(".leaf").evaluate_all("all => all.map((leaf) => leaf.offsetTop)")
    assert np.diff(tops).min() >= 18
    expect(page.locator("#clusters tbody")).to_have_count(50)
    page.locator("#clusters input").fill("neuron_119")
    expect(page.locator("#clusters tbody")).to_have_count(1)


def test_on_paper_a_long_legend_ends_before_the_next_section(opened, atlas, tmp_path):
    if shutil.which("pdftotext") is None:
        pytest.skip("there is no pdftotext on PATH")
    page = opened(atlas)
    page.get_by_label("Colour by").select_option(label="Subtype")
    page.pdf(path=tmp_path / "r.pdf", format="A4")
    command = ["pdftotext", "-tsv", tmp_path / "r.pdf", "-"]
    lines = subprocess.run(command, capture_output=True, check=True, text=True).stdout.splitlines()
    found = [line.split("\t") for line in lines[1:] if line.startswith("5")]  # single words
    found.sort(key=lambda word: (int(word[1]), float(word[7])))  # by page, then downwards
    text = [word[11] for word in found]
    subtypes, heading = set(atlas.obs["dha_cluster_fine"]), text.index("Clusters")
    assert subtypes <= set(text[:heading])
    assert text[heading + 1 : heading + 4] == ["Groups", "of", "cells"]
    assert text[heading : text.index("Marker")].count("subtypes") >= 110  # not the first 50 alone
    assert max(float(word[6]) + float(word[8]) for word in found) < 595 - 35  # inside the margin
