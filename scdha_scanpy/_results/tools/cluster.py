"""What is computed from the embedding alone: the graph, the clusters and the map."""

from anndata import AnnData

from .. import keys as _keys
from ..tool import Figure, Result, Tool
from .words import among, space

_METHODS = {
    "hierarchy": "by merging small Leiden communities of their neighbour graph into a tree",
    "spectral": "by the consensus of a spectral clustering of each latent space",
    "leiden": "by Leiden clustering of their neighbour graph",
}


def _clustering(adata: AnnData, result: Result) -> str:
    params, record = result.params, result.record
    how = _METHODS.get(params["method"], f"by the method {params['method']}")
    part, own_tree = among(params), "provenance" not in record  # as 0.2.0 built
    if part and params["method"] == "hierarchy" and not own_tree:
        how = "by cutting a tree of small Leiden communities of all cells"
    cells = f"The cells of {part}" if part else "Cells"
    count = "found from the data" if params["automatic"] else "set by the analyst"
    subtypes = len(record.get("tree", {}).get("subtypes", ()))
    finer = subtypes > params["n_clusters"] and not part
    return (
        f"{cells} were grouped in {space(params)} {how}; the number of clusters, "
        f"{params['n_clusters']}, was {count}."
    ) + f" A lower cut of the tree gave {subtypes} subtypes." * finer


def _layout(adata: AnnData, result: Result) -> str:
    return (
        f"The map lays {space(result.params)} out in two dimensions, keeping neighbours together."
    )


NEIGHBORS = Tool(
    "pp.dha_neighbors", _keys.NEIGHBORS, lambda key: {"obsp": _keys.graphs(key)}, sentence=None
)
CLUSTER = Tool(
    "tl.dha_cluster",
    _keys.CLUSTER,
    lambda key: {"obs": [key, _keys.confidence(key), _keys.fine(key)]},
    _clustering,
    figures={
        "map": Figure("dha", {"color": _keys.CLUSTER}),
        "tree": Figure("dha_tree", when=lambda r: "tree" in r and r["params"]["n_clusters"] > 1),
        "evidence": Figure("dha_cluster"),
    },
    other_keys=(_keys.clusters(restricted=True),),
)
LAYOUT = Tool("tl.dha_layout", _keys.LAYOUT, lambda key: {"obsm": [_keys.obsm(key)]}, _layout)
