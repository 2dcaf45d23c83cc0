"""How the four files beside this were made, with version 0.4.0 installed. Never rewrite them."""

from pathlib import Path

import anndata as ad
import numpy as np
from planted import counts

import scdha_scanpy as sd
from benchmarks import simulate

MARKERS = {f"kind{kind}": [f"Gene{8 * kind + i}" for i in range(4)] for kind in range(3)}


def families():
    """Three families of three types, on the 600 genes that tell most."""
    adata = simulate.cells(simulate.atlas(9, 3, even=True, seed=7), 950)
    selected = sd.tl.dha_filter(adata, n_top_genes=600, copy=True).var["dha_selected"]
    return adata[:900, selected].copy(), adata[900:, selected].copy()


if __name__ == "__main__":
    assert sd.__version__ == "0.4.0"
    shape = {"genes": 70, "markers": 8}
    runs = {"a": counts((40, 30, 20), **shape), "b": counts((20, 20, 15), **shape, seed=2, batch=2)}
    cells = ad.concat(runs, label="run")
    cells.obs["sample"] = (np.arange(cells.n_obs) % 4).astype(str)
    cells.obs["condition"] = np.where(np.arange(cells.n_obs) % 2, "treated", "control")
    query = counts((20, 20, 20, 20), **shape, seed=1, batch=1)[:, 3:-3].copy()
    sd.pp.dha_quality(cells, sample_key="run")
    sd.pp.dha_normalize(cells)
    sd.tl.dha_filter(cells, n_top_genes=60, batch_key="run")
    sd.tl.dha_embed(cells, batch_key="run")
    sd.tl.dha_embed(cells, preset="paper", mask_var=np.arange(70) < 30, key_added="paper")
    sd.pp.dha_neighbors(cells)
    sd.tl.dha_cluster(cells)
    sd.tl.dha_cluster(cells, n_clusters=2, restrict_to=("dha_cluster", ["0"]))
    sd.tl.dha_cluster(cells, use_rep="X_paper", key_added="consensus")
    sd.tl.dha_markers(cells)
    sd.tl.dha_markers(cells, "label", key_added="by_label")
    sd.tl.dha_annotate(cells, {**MARKERS, "absent": ["Gene30", "Gene999"]})
    sd.tl.dha_compare(cells, "condition", sample_key="sample")
    sd.tl.dha_layout(cells)
    sd.tl.dha_layout(cells, use_rep="X_paper", key_added="flat")
    sd.tl.dha_pseudotime(cells, "type0", groupby="label", terminals=["type1", "type2"])
    sd.tl.dha_trends(cells, n_genes=5)
    sd.pp.zscore_rows(cells)
    sd.tl.pca_embed(cells, n_comps=10, layer="zscore")
    sd.tl.shallow_embed(cells)
    sd.tl.compare_reductions(cells, "label", seeds=[0])
    sd.tl.dha_project(query, cells)
    sd.tl.dha_project(query, cells, use_rep="X_paper", key_added="on_paper")
    sd.tl.dha_classify(query, cells, "label")
    sd.tl.dha_classify(query, cells, "label", route="saved", key_added="saved")

    atlas, newcomers = families()
    sd.tl.dha_embed(atlas, write_layer=False)
    assert atlas.uns["dha"]["params"]["n_parts"] > 1
    sd.tl.dha_project(newcomers, atlas)
    atlas.X = None
    files = {"reference": cells, "query": query, "atlas": atlas, "newcomers": newcomers}
    for name, adata in files.items():
        adata.write_h5ad(Path(__file__).with_name(f"{name}_0_4_0.h5ad"), compression="gzip")
