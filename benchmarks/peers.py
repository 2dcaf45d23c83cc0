"""The peers' standard routes, split so that one embedding serves every resolution.

Each takes cells and a seed, and returns its embedding and a function from a resolution to clusters.
"""

from collections.abc import Callable

import anndata as ad
import numpy as np
from scipy import sparse

from scdha_scanpy._core.compute.runtime import n_workers

from .common import is_logged
from .pipelines import crest_graph

Route = tuple[np.ndarray, Callable[[float], np.ndarray]]


def scanpy_pca(adata: ad.AnnData, seed: int, batch_key: str | None = None) -> ad.AnnData:
    """Normalise, log1p, 2,000 variable genes and PCA, as in its tutorial. Changes `adata`."""
    import scanpy as sc

    if not is_logged(adata):
        sc.pp.normalize_total(adata)
        sc.pp.log1p(adata)
    sc.pp.highly_variable_genes(adata, n_top_genes=min(2_000, adata.n_vars), batch_key=batch_key)
    sc.pp.pca(adata, random_state=seed)
    return adata


def _scanpy_leiden(adata: ad.AnnData, seed: int) -> Route:
    import scanpy as sc

    sc.pp.neighbors(adata, use_rep="X_pca", random_state=seed)

    def clusters(resolution: float) -> np.ndarray:
        sc.tl.leiden(adata, resolution, flavor="igraph", n_iterations=2, random_state=seed)
        return adata.obs["leiden"].to_numpy()

    return adata.obsm["X_pca"], clusters


def scanpy(adata: ad.AnnData, seed: int) -> Route:
    return _scanpy_leiden(scanpy_pca(adata, seed), seed)


def harmony(adata: ad.AnnData, seed: int) -> Route:
    import harmonypy

    points = scanpy_pca(adata, seed, "batch").obsm["X_pca"]
    found = harmonypy.run_harmony(points, adata.obs, "batch", random_state=seed, verbose=False)
    adata.obsm["X_pca"] = np.array(found.Z_corr)
    return _scanpy_leiden(adata, seed)


def scranpy(adata: ad.AnnData, seed: int) -> Route:
    import mattress
    import scranpy as sp

    threads = {"num_threads": n_workers()}
    logged = mattress.initialize(adata.X.T)
    if not is_logged(adata):
        factors = sp.center_size_factors(np.asarray(adata.X.sum(axis=1), dtype=float).ravel())
        logged = sp.normalize_counts(logged, factors)
    trend = sp.model_gene_variances(logged, **threads)
    genes = sp.choose_highly_variable_genes(trend["statistics"]["residual"])
    points = sp.run_pca(logged, subset=genes, seed=seed, **threads)["components"]
    graph = sp.build_snn_graph(points, **threads)

    def clusters(resolution: float) -> np.ndarray:
        found = sp.cluster_graph(graph, multilevel_resolution=resolution, seed=seed)
        return np.asarray(found["membership"])

    return points.T, clusters


def crest(adata: ad.AnnData, seed: int) -> Route:
    import crest as cr

    frame = crest_graph(cr.BioFrame.from_anndata(adata), is_logged(adata), seed)

    def clusters(resolution: float) -> np.ndarray:
        return cr.tl.leiden(frame, resolution, random_state=seed).obs["leiden"].to_numpy()

    return np.asarray(frame.obsm["X_pca"]), clusters


def brisc(adata: ad.AnnData, seed: int) -> Route:
    """The route in its README. It takes only counts, so logs are undone and fractions rounded."""
    from brisc import SingleCell

    counts = sparse.csr_array(adata.X, dtype=np.float32)
    counts.data = np.rint(np.expm1(counts.data) if is_logged(adata) else counts.data)
    counts.eliminate_zeros()
    bare = ad.AnnData(counts.astype(np.uint32))
    held = (
        SingleCell(bare, num_threads=n_workers()).skip_qc().hvg(num_genes=min(2_000, bare.n_vars))
    )
    held = held.normalize().pca(seed=seed).neighbors(seed=seed).shared_neighbors()

    def clusters(resolution: float) -> np.ndarray:
        try:
            found = held.cluster(resolution=resolution, seed=seed)
        except ValueError:  # too many small clusters; its message advises this
            found = held.cluster(resolution=resolution, seed=seed, min_cluster_size=1)
        return found.obs["cluster"].to_numpy()

    return held.obsm["pca"], clusters
