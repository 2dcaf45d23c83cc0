"""What is computed from the embedding alone: the graph, the clusters and the map."""

from anndata import AnnData

from .. import keys as _keys
from ..tool import Figure, Result, Tool
from .words import among, space

_METHODS = {
    "hierarchy": "by merging small Leiden communities of their neighbour graph into a tree",
    "spectral": "by the paper's consensus of a spectral clustering of each latent space",
    "leiden": "by Leiden clustering of their neighbour graph",
}
_FITTED_MAPS = ("0.2.0", "0.3.0")  # the versions whose default map was not drawn by forces


def _clustering(adata: AnnData, result: Result) -> str:
    params, record = result.params, result.record
    method, count = params["method"], int(params["n_clusters"])
    how, where = _METHODS.get(method, f"by the method {method}"), space(params)
    part, own_tree = among(params), "provenance" not in record  # as 0.2.0 built
    if params.get("embedded_alone"):
        where = "an embedding of those cells alone, on their own genes,"
    elif part and method == "hierarchy" and not own_tree:
        how = "by cutting a tree of small Leiden communities of all cells"
    cells = f"The cells of {part}" if part else "Cells"
    chosen = "found from the data" if params["automatic"] else "set by the analyst"
    sentences = [
        f"{cells} were grouped in {where} {how}; the number of clusters, {count}, was {chosen}."
    ]
    if method != "spectral":
        sentences.append("This replaces the paper's consensus of spectral clusterings.")
    if params.get("n_models", 1) > 1:
        sentences.append("Each part of the data with a model of its own had a tree of its own.")
    if method == "hierarchy" and not (params["automatic"] or part or own_tree or "tree" in record):
        sentences.append("The tree had too few groups, so the largest were halved by k-means.")
    if (subtypes := len(record.get("tree", {}).get("subtypes", ()))) > count and not part:
        merged = ", after those with no marker gene were merged" * bool(params.get("markers"))
        sentences.append(f"A lower cut of the tree gave {subtypes} subtypes{merged}.")
    return " ".join(sentences)


def _layout(adata: AnnData, result: Result) -> str:
    how = " by forces along its neighbour graph, in place of the paper's loss"
    if result.params.get("preset") == "paper":
        how = " with the paper's loss"
    elif result.version in _FITTED_MAPS:
        how = ", keeping neighbours together"
    return f"The map lays {space(result.params)} out in two dimensions{how}."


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
