"""The neighbour graph that Scanpy's own tools read."""

from anndata import AnnData
from scipy import sparse

from .._core.compute.device import pick_device
from .._core.compute.memory import require_memory
from .._core.compute.runtime import one_thread
from .._core.neighbors.graph import fuzzy_graph, neighbor_matrix
from .._core.neighbors.search import nearest
from .._input.fields import whole_number
from .._results import keys as _keys
from .._results.embedding import read_embedding
from .._results.provenance import claim


def dha_neighbors(
    adata: AnnData,
    *,
    n_neighbors: int = 15,
    use_rep: str = _keys.LATENT,
    device: str = "auto",
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Build the graph for `sc.tl.umap`, `leiden`, `paga` and `diffmap` from the embedding.

    scDHA's own tools do not need it. The search is exact up to 30,000 cells. Above that it
    is approximate, and goes on until a sample of cells has 96% of its true neighbours.

    Parameters
    ----------
    adata
        Cells with an embedding.
    n_neighbors
        Size of a neighbourhood. As in Scanpy, it counts the cell itself.
    use_rep
        Entry of `obsm` to read.
    device, copy
        As in :func:`~scdha_scanpy.tl.dha_embed`.
    key_added
        As in `sc.pp.neighbors`: the name in `uns`, and the prefix of the two matrices.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Writes `obsp["distances"]`,
    `obsp["connectivities"]` and `uns["neighbors"]`, as `sc.pp.neighbors` does.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> sd.tl.dha_embed(adata)
    >>> sd.pp.dha_neighbors(adata)
    >>> adata.obsp["distances"].nnz // adata.n_obs
    14
    """
    key = _keys.NEIGHBORS if key_added is None else key_added
    distances_key, graph_key = _keys.graphs(key)
    target = claim(adata, "pp.dha_neighbors", key, copy)
    n_neighbors = min(whole_number("n_neighbors", n_neighbors, 2), adata.n_obs)
    if adata.n_obs < 2:
        raise ValueError("The AnnData has one cell, and a graph needs at least 2.")
    require_memory(80 * adata.n_obs * n_neighbors, "The graph", "Lower `n_neighbors`.")
    points = read_embedding(adata, use_rep).points
    device = pick_device(device)
    with one_thread():
        index, distance = nearest(points, n_neighbors - 1, device=device)
        graph = fuzzy_graph(index, distance)
    params = {
        "n_neighbors": n_neighbors,
        "method": "umap",
        "metric": "euclidean",
        "use_rep": use_rep,
    }
    obsp = {
        # Scanpy finds neighbours among the non-zeros, so twins stay a hair apart.
        distances_key: sparse.csr_matrix(neighbor_matrix(index, distance.clip(1e-12))),
        graph_key: sparse.csr_matrix(graph),
    }
    record = {"connectivities_key": graph_key, "distances_key": distances_key, "params": params}
    return target.write(record, reads=[f"obsm/{use_rep}"], obsp=obsp)
