"""Real tissues joined into one matrix, as in an atlas."""

import anndata as ad
import numpy as np
from scipy import sparse

from .common import load

# Joined on their shared gene symbols, in upper case.
BY_NAME = {
    "blood, pancreas": "pbmc3k baron_human1",
    "seven tissues": (
        "pbmc3k baron_mouse darmanis zeisel_sub deng cellbench pancreas_endocrinogenesis"
    ),
    "sorted blood, pancreas, brain": "zheng_sorted baron_mouse darmanis",
    "four small tissues": "lymph_node baron_human1 darmanis deng",
    "stimulated blood, brain": "kang_full zeisel_sub",
    "five tissues": "kang_ifnb baron_human1 zeisel_sub lymph_node cellbench",
}
# These share too few names, so genes are paired by their level.
BY_LEVEL = {
    "bladder, parasite, brain, blood": "han_bladder howick_pberghei zeisel_sub pbmc3k",
    "cord blood, glia, cartilage": "cbmc_cite marques_oligo han_rib_cartilage",
    "gut, fat, blood, cortex": "haber_intestine hepler_adipose pbmc10k_cite chen_snare_cortex",
}
JOINS = BY_NAME | BY_LEVEL
_TISSUE_SD = 1.0  # of a gene's log level between two tissues


def join(name: str) -> ad.AnnData:
    """`obs["tissue"]` names each cell's set."""
    tissues = {tissue: load(tissue) for tissue in JOINS[name].split()}
    width, rng = min(adata.n_vars for adata in tissues.values()), np.random.default_rng(0)
    for tissue, adata in tissues.items():
        adata.X, adata.obs = sparse.csr_matrix(adata.X, dtype=np.float32), adata.obs[["label"]]
        if name in BY_NAME:
            adata.var_names = adata.var_names.str.upper()
            tissues[tissue] = adata[:, ~adata.var_names.duplicated()].copy()
            continue
        level = np.log(np.asarray(adata.X.mean(axis=0)).ravel() + 1e-9)
        kept = np.argsort(-level)[:width]
        order = np.argsort(level[kept] + rng.normal(0, _TISSUE_SD, width))
        tissues[tissue] = adata[:, kept[order]].copy()
        tissues[tissue].var_names = [f"gene{i}" for i in range(width)]
    joined = ad.concat(tissues, label="tissue", index_unique="-")
    return joined[np.diff(joined.X.indptr) > 0].copy()
