"""How the two files beside this were made, with version 0.2.0 installed. Never rewrite them."""

from pathlib import Path

import numpy as np
from planted import counts

import scdha_scanpy as sd

if __name__ == "__main__":
    assert sd.__version__ == "0.2.0"
    cells = counts((50, 40, 30), genes=70, markers=8)
    query = counts((20, 20, 20), genes=70, markers=8, seed=1, batch=1)[:, 3:-3].copy()
    sd.pp.dha_normalize(cells)
    sd.tl.dha_filter(cells, n_top_genes=60)
    sd.tl.dha_embed(cells)
    sd.tl.dha_embed(cells, preset="paper", mask_var=np.arange(70) < 30, key_added="paper")
    sd.pp.dha_neighbors(cells)
    sd.tl.dha_cluster(cells)
    sd.tl.dha_cluster(cells, n_clusters=2, restrict_to=("dha_cluster", ["0"]))
    sd.tl.dha_cluster(cells, use_rep="X_paper", key_added="consensus")
    sd.tl.dha_layout(cells)
    sd.tl.dha_layout(cells, use_rep="X_paper", key_added="flat")
    sd.tl.dha_pseudotime(cells, "type0", groupby="label")
    sd.pp.zscore_rows(cells)
    sd.tl.pca_embed(cells, n_comps=10, layer="zscore")
    sd.tl.shallow_embed(cells)
    sd.tl.compare_reductions(cells, "label", seeds=[0])
    sd.tl.dha_project(query, cells)
    sd.tl.dha_project(query, cells, use_rep="X_paper", key_added="on_paper")
    sd.tl.dha_classify(query, cells, "label")
    cells.write_h5ad(Path(__file__).with_name("reference_0_2_0.h5ad"))
    query.write_h5ad(Path(__file__).with_name("query_0_2_0.h5ad"))
