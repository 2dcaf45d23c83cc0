"""From counts to named blood cells, a figure and a report.

It reads pbmc3k.h5ad from $SCDHA_DATA, and otherwise the 700 cells that ship with Scanpy. Both
sets are from 10x Genomics.
"""

import os
import time
from pathlib import Path

import matplotlib.pyplot as plt
import scanpy as sc

import scdha_scanpy as sd

path = Path(os.environ.get("SCDHA_DATA", "data"), "pbmc3k.h5ad")
adata = sc.read_h5ad(path) if path.exists() else sc.datasets.pbmc68k_reduced()
start = time.perf_counter()
sd.tl.dha_embed(adata)
sd.tl.dha_cluster(adata)
sd.tl.dha_markers(adata)
sd.tl.dha_annotate(adata)
print(f"{adata.n_obs:,} cells clustered and named in {time.perf_counter() - start:.1f} s:")
print(adata.obs["dha_type"].value_counts(sort=False).to_string(header=False))
sd.tl.dha_layout(adata)

figure, (left, right) = plt.subplots(
    1, 2, figsize=(11.5, 4.4), width_ratios=(2, 3), layout="constrained"
)
sd.pl.dha(adata, "dha_type", legend_loc="on data", title="Cell types", ax=left, show=False)
sd.pl.dha_markers(adata, 2, ax=right, show=False)
Path("figures").mkdir(exist_ok=True)
figure.savefig("figures/demo.png", dpi=110, bbox_inches="tight")
print("Saved figures/demo.png and", sd.report(adata, "figures/demo.html", title="Blood cells"))
