"""Names of cell types."""

from anndata import AnnData

from .. import keys as _keys
from ..tool import Figure, Result, Tool


def _names(adata: AnnData, result: Result) -> str:
    return (
        "Groups were named from lists of markers given by the analyst, and "
        "called “Unknown” if they fitted none, or two equally."
    )


ANNOTATE = Tool(
    "tl.dha_annotate",
    _keys.TYPE,
    lambda key: {"obs": [key]},
    _names,
    figures={"types": Figure("dha", {"color": _keys.TYPE})},
    tables={"types": lambda record: record["clusters"]},
)
