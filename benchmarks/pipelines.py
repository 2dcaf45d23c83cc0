"""Scanpy's and scranpy's standard routes from counts to clusters, with their default settings."""

import time
from collections.abc import Callable

import anndata as ad
import numpy as np


class Stopwatch(dict[str, float]):
    """Seconds for each stage: call it with a stage's name when that stage ends."""

    def __init__(self) -> None:
        super().__init__()
        self._last = time.perf_counter()

    def __call__(self, stage: str) -> None:
        self[stage], self._last = time.perf_counter() - self._last, time.perf_counter()


def scanpy_pca(adata: ad.AnnData, seed: int, lap: Callable[[str], None] = print) -> ad.AnnData:
    """Normalise, log1p, 2,000 variable genes and PCA. Changes `adata`."""
    import scanpy as sc

    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    sc.pp.highly_variable_genes(adata, n_top_genes=min(2_000, adata.n_vars))
    lap("genes")
    sc.pp.pca(adata, random_state=seed)
    lap("embedding")
    return adata


def scanpy(adata: ad.AnnData, seed: int, lap: Stopwatch) -> tuple[np.ndarray, np.ndarray]:
    import scanpy as sc

    scanpy_pca(adata, seed, lap)
    sc.pp.neighbors(adata, random_state=seed)
    sc.tl.leiden(adata, flavor="igraph", n_iterations=2, random_state=seed)
    lap("clustering")
    return adata.obs["leiden"].to_numpy(), adata.obsm["X_pca"]


def scranpy(adata: ad.AnnData, seed: int, lap: Stopwatch) -> tuple[np.ndarray, np.ndarray]:
    import mattress
    import scranpy as sp

    from scdha_scanpy._core.compute.runtime import n_workers

    threads = {"num_threads": n_workers()}
    factors = sp.center_size_factors(np.asarray(adata.X.sum(axis=1), dtype=float).ravel())
    logged = sp.normalize_counts(mattress.initialize(adata.X.T), factors)
    trend = sp.model_gene_variances(logged, **threads)
    genes = sp.choose_highly_variable_genes(trend["statistics"]["residual"])
    lap("genes")
    points = sp.run_pca(logged, subset=genes, seed=seed, **threads)["components"]
    lap("embedding")
    found = sp.cluster_graph(sp.build_snn_graph(points, **threads), seed=seed)
    lap("clustering")
    return np.asarray(found["membership"]), points.T


def scdha(
    adata: ad.AnnData, seed: int, lap: Stopwatch, preset: str = "default"
) -> tuple[np.ndarray, np.ndarray]:
    import scdha_scanpy as sd

    sd.tl.dha_filter(adata, preset=preset, rng=seed)
    lap("genes")
    sd.tl.dha_embed(adata, preset=preset, rng=seed)
    lap("embedding")
    sd.tl.dha_cluster(adata, rng=seed)
    lap("clustering")
    return adata.obs["dha_cluster"].to_numpy(), adata.obsm["X_dha"]


def paper(adata: ad.AnnData, seed: int, lap: Stopwatch) -> tuple[np.ndarray, np.ndarray]:
    return scdha(adata, seed, lap, "paper")


PIPELINES = {"scdha": scdha, "paper": paper, "scanpy": scanpy, "scranpy": scranpy}
