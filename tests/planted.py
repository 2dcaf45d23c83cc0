"""Counts with a known answer."""

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse


def counts(sizes=(90, 60, 30), genes=300, seed=0, markers=15, depth=1500, spread=0.3, batch=None):
    """Shuffled Poisson cells. Type `t` has `markers` genes from `t * markers` switched on.

    The gene levels are the same for every seed. `batch` seeds a fold change for every gene.
    """
    rng = np.random.default_rng(seed)
    base = np.random.default_rng(99).lognormal(0, 1, genes)
    rates = np.tile(base, (len(sizes), 1))
    rates[:, : len(sizes) * markers] = 0.1
    for kind in range(len(sizes)):
        rates[kind, kind * markers : (kind + 1) * markers] = 4
    if batch is not None:
        rates = rates * np.random.default_rng(batch).lognormal(0, 0.6, genes)
    rates /= rates.sum(axis=1, keepdims=True)
    types = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    depths = depth * np.exp(rng.uniform(-spread, spread, len(types)))
    values = rng.poisson(rates[types] * depths[:, None]).astype(np.float32)
    cells = [f"cell{seed}_{i}" for i in range(len(types))]
    return ad.AnnData(
        sparse.csr_matrix(values),
        obs=pd.DataFrame({"label": pd.Categorical([f"type{t}" for t in types])}, index=cells),
        var=pd.DataFrame(index=[f"Gene{i}" for i in range(genes)]),
    )


def blobs(sizes=(60, 40, 20), seed=0, scale=5, dimensions=15):
    """Gaussian groups in `obsm["X_dha"]`, with no matrix to speak of."""
    rng = np.random.default_rng(seed)
    truth = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    centres = rng.normal(scale=scale, size=(len(sizes), dimensions))
    latent = centres[truth] + rng.normal(size=(len(truth), dimensions))
    adata = ad.AnnData(np.zeros((len(truth), 1)), obsm={"X_dha": latent})
    adata.obs["label"] = pd.Categorical(truth.astype(str))
    return adata


def ari(adata, key="dha_cluster"):
    from sklearn.metrics import adjusted_rand_score

    return adjusted_rand_score(adata.obs["label"], adata.obs[key])
