"""Each tool's route from a file to clusters, as its own docs have it: a reader and a job.

This module imports none of them, so that a fresh process pays only for the one that it runs.
"""

import time
from functools import partial
from pathlib import Path
from typing import Any


def read_anndata(path: str, **options: Any) -> Any:
    import anndata

    return anndata.read_h5ad(path, **options)


def read_crest(path: str) -> Any:
    import crest

    return crest.read_h5ad(path)


def scdha(adata: Any, **options: Any) -> Any:
    import scdha_scanpy as sd

    sd.tl.dha_embed(adata, **options)
    sd.tl.dha_cluster(adata)
    return adata.obs["dha_cluster"].to_numpy()


def crest_graph(frame: Any, logged: bool = False, seed: int = 0) -> Any:
    import crest

    if not logged:
        crest.pp.normalize_total(frame, target_sum=1e4)
        crest.pp.log1p(frame)
    crest.pp.highly_variable_genes(frame, n_top_genes=2_000, flavor="seurat")
    crest.pp.scale(frame, max_value=10)
    crest.tl.pca(frame, n_comps=50)
    return crest.pp.neighbors(frame, n_neighbors=15, random_state=seed)


def crest(frame: Any) -> Any:
    import crest

    return crest.tl.leiden(crest_graph(frame), resolution=1.0).obs["leiden"].to_numpy()


def scdha_rest(adata: Any) -> None:
    import scdha_scanpy as sd

    sd.tl.dha_markers(adata)
    sd.tl.dha_layout(adata)


def read_brisc(path: str) -> Any:
    """In a list, since each step gives a new object."""
    from brisc import SingleCell

    return [SingleCell(path).skip_qc()]


def brisc(held: Any) -> Any:
    held[0] = held[0].hvg().normalize().pca().neighbors().shared_neighbors().cluster()
    return held[0].obs["cluster"].to_numpy()


def brisc_rest(held: Any) -> None:
    held[0].find_markers("cluster")
    held[0].pacmap()


def peer(name: str, adata: Any) -> Any:
    from . import peers

    return getattr(peers, name)(adata, 0)[1](1.0)


PIPELINES = {
    "scdha": (read_anndata, scdha),
    "scdha, no layer": (read_anndata, partial(scdha, write_layer=False)),
    "scdha, backed": (partial(read_anndata, backed="r"), scdha),
    "crest": (read_crest, crest),
    "brisc": (read_brisc, brisc),
    "scanpy": (read_anndata, partial(peer, "scanpy")),
    "scranpy": (read_anndata, partial(peer, "scranpy")),
}
MARKERS_AND_MAP = {"scdha": scdha_rest, "brisc": brisc_rest}


def run(method: str, path: str, repeats: int) -> dict[str, Any]:
    """Read and cluster the file once, with the peak memory; then time the job alone, warm."""
    read, job = PIPELINES[method]
    clusters, found = job(read(path)), {"done": time.time(), "warm": [], "whole": []}
    # getrusage would report the parent's peak, which a new process inherits.
    status = Path("/proc/self/status").read_text()
    found["peak"] = int(status.partition("VmHWM:")[2].split()[0]) / 2**10
    for _ in range(repeats):
        data = read(path)
        start = time.perf_counter()
        job(data)
        found["warm"].append(time.perf_counter() - start)
        if method in MARKERS_AND_MAP:
            MARKERS_AND_MAP[method](data)
            found["whole"].append(time.perf_counter() - start)
        del data
    return found | {"clusters": [str(name) for name in clusters]}
