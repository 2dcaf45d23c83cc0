"""Marker genes."""

from anndata import AnnData

from .. import keys as _keys
from ..tool import Figure, Result, Tool


def _markers(adata: AnnData, result: Result) -> str:
    values = "the values as given" if result.params["unit"] == "none" else "log-normalised values"
    return (
        f"Marker genes were ranked on {values} by their effect size against "
        "the closest other groups; no p-values were computed, since they are inflated "
        "after clustering."
    ) + (
        " Groups set apart by low depth, mitochondrial RNA, doublets, the cell cycle, stress, "
        "interferon, sex genes or a single sample were flagged."
    ) * ("flags" in result.record and result.params["unit"] != "none")


MARKERS = Tool(
    "tl.dha_markers",
    _keys.MARKERS,
    lambda key: {},
    _markers,
    figures={"markers": Figure("dha_markers")},
    tables={
        "markers": lambda record: record["table"],
        "flags": lambda record: record["flags"] if len(record["flags"]) else None,
    },
)
