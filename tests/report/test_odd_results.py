"""Old, partial and unusual results: every control of their page works, in Chromium."""

from pathlib import Path

import anndata as ad
import numpy as np
import pytest

import scdha_scanpy as sd
from scdha_scanpy._report import expression

expect = pytest.importorskip("playwright.sync_api").expect
STORED = Path(__file__).parents[1] / "stored"
ANALYSES = sorted([*STORED.glob("reference_*.h5ad"), *STORED.glob("query_*.h5ad")])
# Errors reach the fixture `opened`, which fails the test.
TRY_EVERYTHING = """async () => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const settle = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  HTMLAnchorElement.prototype.click = () => {};
  await settle();
  for (const details of all("details")) details.open = true;
  for (const button of all(".pencil").slice(0, 1)) {
    button.click();
    document.getElementById("rename-to").value = "New";
    document.querySelector("#rename .primary").click();
  }
  for (const box of all("#gene")) box.value = "Gene1 Gene9", box.dispatchEvent(new Event("input"));
  for (const select of all("select")) {
    for (const place of new Set([select.length - 1, select.length >> 1, 0])) {
      select.selectedIndex = place;
      if (select.length) select.dispatchEvent(new Event("change"));
    }
  }
  await settle();
  const some = all("section").flatMap((part) => part.querySelector("td button") ?? []);
  const always = ".node, .opener, .download, .to-map, #map-save, #corrections-save";
  for (const button of [...some, ...all(always)]) if (!button.hidden) button.click();
  await settle();
  return document.body.innerText;
}"""


def stored(name):
    return lambda _: ad.read_h5ad(STORED / f"{name}.h5ad")


def no_matrix(adata):
    adata.X = None
    return adata


def subset(adata):
    del adata.uns["dha_markers"]
    return adata[adata.obs["dha_cluster_fine"].isin(["0.0", "0.1", "2.1"])]


def one_cell(adata):
    return subset(adata)[:1]


def own_clusters_with_gaps(adata):
    labels = adata.obs["dha_cluster"].where(np.arange(adata.n_obs) % 9 > 0)
    bare = ad.AnnData(adata.X, labels.to_frame("leiden"), obsm={"X_umap": adata.obsm["X_planted"]})
    bare.var_names = [f"Gene{i % 50}" for i in range(60)]  # some twice
    sd.tl.dha_markers(bare, "leiden")
    return bare


def named_by_cluster(adata):
    sd.tl.dha_annotate(adata, {"T": ["Gene0", "Gene1", "Gene2"]}, groupby="dha_cluster")
    return adata


CASES = {
    **{path.stem: stored(path.stem) for path in ANALYSES},
    **{
        change.__name__: change
        for change in (no_matrix, subset, one_cell, own_clusters_with_gaps, named_by_cluster)
    },
}


@pytest.mark.parametrize("case", CASES)
def test_every_control_works(analysed, opened, case):
    text = opened(CASES[case](analysed)).evaluate(TRY_EVERYTHING)
    assert "Methods" in text
    assert [word for word in ("undefined", "NaN", "null", "[object") if word in text] == []


def test_with_too_many_subtypes_the_levels_are_those_of_clusters(analysed, opened, monkeypatch):
    monkeypatch.setattr(expression, "_MAX_SUMS", 5 * 60)
    page = opened(analysed)
    page.locator("#gene").fill("Gene4")
    expect(page.locator("#dots-by option")).to_have_text(["Cell type", "Cluster"])
    expect(page.locator("#dot-plot td.dots")).to_have_text(["0%", "100%", "0%", "0%"])
