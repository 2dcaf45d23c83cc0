"""Pseudotime, and the genes along its lineages."""

from anndata import AnnData

from .. import keys as _keys
from ..tool import Figure, Result, Tool
from .words import among, space, text


def _pseudotime(adata: AnnData, result: Result) -> str:
    params = result.params
    part, ends = among(params), params.get("terminals")
    walked = len(result.record.get("fates", {}).get("name", ())) > 1
    return (
        f"Pseudotime was measured through {space(params)}"
        + (f", among the cells of {part}," if part else "")
        + f" from the root {text(params['root'])}"
        + ("." if ends is None else f" to end states set by the analyst ({text(ends)}).")
        + " It is the distance along minimum spanning trees of k-means centres, where the paper"
        " uses one tree of all cells."
        + " Fate probabilities come from a random walk, which the paper does not have."
        * walked
    )


def _trends(adata: AnnData, result: Result) -> str:
    if len(result.record["lineages"]) == 1:
        return "Genes were ranked by their change along the lineage."
    if (result.record["genes"]["kind"] == "along").all():
        return "Genes were ranked by their change along each lineage."
    return "Genes were ranked by their change along each lineage, and between lineages."


PSEUDOTIME = Tool(
    "tl.dha_pseudotime",
    _keys.PSEUDOTIME,
    lambda key: {"obs": [key, _keys.branch(key)], "obsm": [_keys.fates(key)]},
    _pseudotime,
    figures={
        "pseudotime": Figure("dha_pseudotime"),
        "fates": Figure("dha_fates", when=lambda record: len(record["fates"]["name"]) > 1),
    },
)
TRENDS = Tool(
    "tl.dha_trends",
    _keys.TRENDS,
    lambda key: {},
    _trends,
    figures={"trends": Figure("dha_trends")},
    tables={"trends": lambda record: record["genes"]},
)
