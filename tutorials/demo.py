"""The main job on the 700 real blood cells that ship with Scanpy (10x Genomics' PBMC 68k)."""

import time
from pathlib import Path

import scanpy as sc
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

import scdha_scanpy as sd

adata = sc.datasets.pbmc68k_reduced()  # X is scaled, so the genes are read from .raw
start = time.perf_counter()
sd.tl.dha_embed(adata)
sd.tl.dha_cluster(adata)
seconds = time.perf_counter() - start
sd.tl.dha_layout(adata)

published, found = adata.obs["bulk_labels"], adata.obs["dha_cluster"]
print(f"{adata.n_obs} cells in {found.nunique()} clusters, in {seconds:.1f} s")
print(f"Agreement with the {published.nunique()} published labels:", end=" ")
print(f"ARI {adjusted_rand_score(published, found):.2f},", end=" ")
print(f"NMI {normalized_mutual_info_score(published, found):.2f}")

path = Path("figures/demo.png")
path.parent.mkdir(exist_ok=True)
figure = sd.pl.dha(adata, color=["dha_cluster", "bulk_labels"], return_fig=True)
figure.savefig(path, dpi=110, bbox_inches="tight")
print(f"Saved {path}")
