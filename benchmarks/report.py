"""The report's size, and the time to write it, open it and draw a gene.

python -m benchmarks.report [--backed FILE]

FILE is from `benchmarks.simulate.write`. Its clusters and map are planted from its labels rather
than computed, since only their shape matters here. The times in the browser need `chromium`.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.cluster.hierarchy import linkage

import scdha_scanpy as sd
from scdha_scanpy._results.provenance import claim

from . import simulate
from .common import load, report, seconds

MARKERS = 4  # genes switched on in each type, from gene MARKERS * type
# Milliseconds until the map is painted: since the page was asked for, or since a gene was typed.
_UNTIL_DRAWN = """async (gene) => {
  const [canvas, box] = [document.querySelector("canvas"), document.getElementById("gene")];
  const start = gene ? performance.now() : 0;
  if (gene) Object.assign(box, { value: gene }).dispatchEvent(new Event("input"));
  const frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  do await frame(); while (gene ? canvas.dataset.shown !== gene : !document.querySelector(".leaf"));
  return performance.now() - start;
}"""


def planted_results(n_cells, n_types, n_genes, detected=0.2):
    """Counts with clusters, a tree and a map. Each type has two subtypes, side by side."""
    rng = np.random.default_rng(0)
    types = rng.choice(n_types, n_cells, p=(shares := 1 / np.arange(2, n_types + 2)) / shares.sum())
    subtypes = 2 * types + rng.integers(2, size=n_cells)
    blocks = []
    for some in np.array_split(types, n_cells // 10_000 + 1):
        on = rng.random((len(some), n_genes), np.float32) < detected
        on |= np.arange(n_genes) // MARKERS == some[:, None]
        on[:, : MARKERS * n_types] &= np.arange(MARKERS * n_types) // MARKERS == some[:, None]
        blocks.append(block := sparse.csr_matrix(on, dtype=np.float32))
        block.data = rng.geometric(0.2, block.nnz).astype(np.float32)
    adata = ad.AnnData(sparse.vstack(blocks))
    adata.obs_names = [f"cell{i}" for i in range(n_cells)]
    adata.var_names = [f"Gene{i}" for i in range(n_genes)]
    return plant(adata, subtypes, n_types, rng)


def plant(adata, subtypes, n_types, rng):
    """Give `adata` the results for these subtypes, of which 2t and 2t + 1 make the type t."""
    types, n_cells = subtypes // 2, adata.n_obs
    side = int(np.ceil(np.sqrt(n_types)))
    centres = 20.0 * np.column_stack(np.divmod(np.arange(n_types), side)[::-1])
    centres = (centres + rng.uniform(-2, 2, centres.shape)).repeat(2, axis=0)
    centres[1::2, 0] += 4
    spots = (centres[subtypes] + rng.normal(size=(n_cells, 2))).astype(np.float32)
    adata.obsm["X_planted"] = spots
    reads, params = ["obsm/X_planted"], {"use_rep": "X_planted"}
    layout = claim(adata, "tl.dha_layout", "dha_2d", False)
    layout.write({"params": params}, reads=reads, obsm={"X_dha_2d": spots.copy()})

    names = np.arange(n_types).astype(str).astype(object)
    fine = np.array([f"{name}.{part}" for name in names for part in (0, 1)], dtype=object)
    tree = {"subtypes": fine, "types": names.repeat(2), "linkage": linkage(centres, "average")}
    tree |= {"sizes": np.bincount(subtypes, minlength=len(fine)), "type_level": 8.0}
    tree["support"] = np.linspace(0.2, 1, len(fine) - 1)
    obs = {
        "dha_cluster": pd.Categorical.from_codes(types, names),
        "dha_cluster_fine": pd.Categorical.from_codes(subtypes, fine),
        "dha_cluster_confidence": rng.random(n_cells, np.float32),
    }
    params = {**params, "method": "hierarchy", "automatic": True, "n_clusters": n_types}
    clusters = claim(adata, "tl.dha_cluster", "dha_cluster", False)
    clusters.write({"params": params, "tree": tree}, reads=reads, obs=obs)
    return adata


def pbmc3k():
    adata = load("pbmc3k")
    for tool in (sd.tl.dha_embed, sd.tl.dha_cluster, sd.tl.dha_layout):
        tool(adata)
    sd.tl.dha_annotate(adata)
    return adata


def from_labels(adata):
    rng, labels = np.random.default_rng(0), adata.obs["label"].cat
    subtypes = 2 * labels.codes.to_numpy(int) + rng.integers(2, size=adata.n_obs)
    return plant(adata, subtypes, len(labels.categories), rng)


def in_browser(path, genes):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_context(offline=True).new_page()
        page.goto(path.as_uri())
        opening, *drawing = (page.evaluate(_UNTIL_DRAWN, gene) / 1000 for gene in ["", *genes])
        cells = page.evaluate("JSON.parse(document.getElementById('gene-data').text).cells.count")
    return {"cells with genes": cells, "s to open": opening, "s for a gene, at worst": max(drawing)}


def measure(adata):
    sd.tl.dha_markers(adata)
    sd.tl.dha_markers(adata, "dha_cluster_fine", key_added="subtype_markers")
    genes = adata.uns["dha_markers"]["table"].groupby("group", observed=True)["gene"].first()
    with tempfile.TemporaryDirectory() as folder:
        path, start = Path(folder, "report.html"), time.process_time()
        row = {"cells": adata.n_obs, "subtypes": adata.obs["dha_cluster_fine"].nunique()}
        row["s to write"] = seconds(sd.report, adata, path)
        row |= {"CPU s": time.process_time() - start, "MB": path.stat().st_size / 1e6}
        return row | in_browser(path, list(genes[:5]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backed", type=Path, metavar="FILE")
    backed = parser.parse_args().backed
    rows = {"pbmc3k": measure(pbmc3k())}
    rows["200 types"] = measure(from_labels(simulate.cells(simulate.atlas(200), 30_000)))
    if backed:
        rows["backed file"] = measure(from_labels(ad.read_h5ad(backed, backed="r")))
    report("The report, with every gene", pd.DataFrame(rows).T)


if __name__ == "__main__":
    main()
