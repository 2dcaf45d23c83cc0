"""Any gene on the map, the dot plot, and two groups side by side, in Chromium."""

import numpy as np
import pytest

import scdha_scanpy as sd
from benchmarks.report import planted_results
from scdha_scanpy._report import document

from .pages import BLUE, NOT_DETECTED, RED, download, downloaded_table, find, log_normalised

expect = pytest.importorskip("playwright.sync_api").expect


def test_a_gene_colours_the_cells_that_express_it(page):
    (t_cells, _), (b_cells, _) = find(page, RED), find(page, BLUE)
    page.locator("#gene").fill("gene0")
    expect(page.locator("canvas")).to_have_attribute("data-shown", "Gene0")
    without_t = find(page, NOT_DETECTED)[0]
    page.locator("#clusters").get_by_role("button", name="Gene4", exact=True).click()
    expect(page.locator("canvas")).to_have_attribute("data-shown", "Gene4")
    expect(page.locator("canvas")).to_be_in_viewport()
    assert find(page, NOT_DETECTED)[0] - without_t == pytest.approx(t_cells - b_cells, abs=50)


def test_the_map_never_keeps_a_gene_whose_name_was_only_the_beginning(page, analysed):
    page.locator("#gene").press_sequentially("Gene59")
    expect(page.locator("canvas")).to_have_attribute("data-shown", "Gene59")
    detected = analysed.X[:, 59].count_nonzero()
    expect(page.locator("#legend-note")).to_contain_text(f"Detected in {detected} of the 600")
    page.locator("#gene").press_sequentially("0")
    expect(page.locator("#gene-status")).to_contain_text(
        "No gene in the data has this name: Gene590"
    )
    expect(page.locator("canvas")).to_have_attribute("data-shown", "Cell type")
    expect(page.locator("#gene")).to_have_value("Gene590")
    page.locator("#gene").fill("Gene58")
    expect(page.locator("#gene-status")).to_contain_text("not detected in any cell: Gene58")
    expect(page.locator("canvas")).to_have_attribute("data-shown", "Cell type")


def test_a_proteins_name_leads_to_its_gene_and_draws_no_other(opened):
    adata = planted_results(300, 3, 40)
    adata.var_names = ["CD2", "Ms4a1", *adata.var_names[2:]]
    page = opened(adata)
    page.locator("#gene").press_sequentially("CD20")
    expect(page.locator("#gene-status")).to_contain_text("CD20 is also a name for Ms4a1")
    expect(page.locator("canvas")).to_have_attribute("data-shown", "Cluster")
    page.locator("#gene-status .gene").click()
    expect(page.locator("canvas")).to_have_attribute("data-shown", "Ms4a1")


def test_a_gene_that_the_analyst_left_out_is_not_called_undetected(analysed, opened):
    page = opened(analysed, genes=["gene3"])
    page.locator("#gene").fill("Gene3 Gene4")
    expect(page.locator("canvas")).to_have_attribute("data-shown", "Gene3")
    expect(page.locator("#gene-status")).to_contain_text("this report by the analyst: Gene4")
    expect(page.locator("#disclosure")).to_contain_text("of 1 chosen gene in 600 cells")


def test_several_genes_make_a_dot_plot_of_all_cells_even_if_few_are_drawn(opened, monkeypatch):
    monkeypatch.setattr(document, "MAX_BYTES", 300_000)
    adata = planted_results(4_000, 4, 200)
    page = opened(adata)
    page.locator("#gene").fill("Gene5, Gene150;Gene0")
    expect(page.locator("#dot-plot .dot")).to_have_count(4 * 3)
    expect(page.locator("#legend-note")).to_contain_text("drawn for fewer cells")
    expect(page.locator("#disclosure")).to_contain_text("expression of every gene in")
    page.get_by_label("Groups").select_option(label="Subtype")
    expect(page.locator("#dot-plot .dot")).to_have_count(8 * 3)
    found = downloaded_table(page, "#dot-plot").set_index("Subtype").astype(float)
    values, groups = log_normalised(adata), adata.obs["dha_cluster_fine"].to_numpy(str)
    for gene in ("Gene5", "Gene150", "Gene0"):
        share, mean = (v.groupby(groups).mean() for v in (values[gene] > 0, values[gene]))
        np.testing.assert_allclose(found[f"{gene}: share"], share, atol=0.005)
        np.testing.assert_allclose(found[f"{gene}: mean"], mean, rtol=0.04)
    figure = download(page, page.get_by_role("button", name="Save dot plot"))
    assert figure.suggested_filename.endswith("dot_plot_Gene5_Gene150_Gene0_by_Subtype.png")
    assert figure.path().read_bytes().startswith(b"\x89PNG")


def test_two_groups_get_the_genes_and_effects_that_python_finds(opened):
    adata = planted_results(900, 2, 60)
    sd.tl.dha_markers(adata)
    page = opened(adata)
    expect(page.locator("#versus-lower h3")).to_contain_text("Higher in 1")
    splits = adata.uns["dha_markers"]["splits"]
    truth = splits[splits["split"] == 2].set_index("gene")  # the last split parts the clusters
    for place, first in (("#versus-upper", 0), ("#versus-lower", 4)):
        found = downloaded_table(page, place).set_index("Gene").astype(float)[:4]
        assert set(found.index) == {f"Gene{first + i}" for i in range(4)}
        np.testing.assert_allclose(found["Effect"], truth["score"][found.index], rtol=0.03)
        np.testing.assert_allclose(found["Share here"], 1)
    page.get_by_label("Second group").select_option(label="0.1")
    rest = (adata.obs["dha_cluster_fine"] == "0.0").sum()
    expect(page.locator("#versus-upper h3")).to_have_text(f"Higher in the rest of 0 ({rest} cells)")
    page.get_by_label("First group").select_option(label="0.1")
    expect(page.locator("#versus-status")).to_contain_text("the same cells")


def test_a_split_names_its_sides_and_their_genes_with_effects_and_shares(page):
    expect(page.locator("#split .side")).to_have_count(2)
    for side in ("upper", "lower"):
        types = {int(name[-4]) for name in page.locator(f".leaf.{side} .group").all_text_contents()}
        gene, effect, here, there = page.locator(f"#split .{side} td").all_text_contents()[:4]
        assert int(gene[4:]) // 4 in types
        assert float(effect) > 0.5
        assert float(here[:-1]) > float(there[:-1]) == 0
    page.get_by_label("Split of NK (2.0) from NK (2.1)").click()
    expect(page.locator(".leaf.upper .group, .leaf.lower .group")).to_have_text(
        ["NK (2.0)", "NK (2.1)"]
    )
    expect(page.locator("#split h3")).to_contain_text("Split between subtypes (support")


def test_a_sample_of_one_type_has_genes_at_the_split_of_its_subtypes(opened):
    adata = planted_results(300, 1, 40)
    values = adata.X.toarray()
    values[:, 30] = 9 * (adata.obs["dha_cluster_fine"] == "0.1")
    adata.X = values
    page = opened(adata)
    expect(
        page.locator("#split .side", has=page.get_by_text("0.1", exact=True)).locator(".gene").first
    ).to_have_text("Gene30")


def test_without_a_map_a_gene_still_has_its_level_in_each_group(analysed, opened):
    del analysed.obsm["X_dha_2d"]
    page = opened(analysed)
    page.locator("#clusters").get_by_role("button", name="Gene4", exact=True).click()
    expect(page.locator("#dot-plot td.dots")).to_have_text(["0%", "100%", "0%", "0%"])
