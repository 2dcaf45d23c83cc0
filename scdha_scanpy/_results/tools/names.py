"""Names of cell types."""

from anndata import AnnData

from .. import keys as _keys
from ..tool import Figure, Result, Tool


def _names(adata: AnnData, result: Result) -> str:
    params, verdicts = result.params, set(result.record["clusters"]["verdict"])
    origin = "lists of markers given by the analyst"
    if params.get("built_in"):
        origin = "the package's tree of human and mouse cell types, whose markers are model-written"
    tissues = ", ".join(map(str, params.get("tissue", ())))
    return (
        f"Groups were named from {origin}{f' (tissue: {tissues})' * bool(tissues)}; this step is "
        "not in the paper. A group that fitted two types equally got their common parent's name "
        "if they had one, and was otherwise called “Unknown”, as was one that fitted none."
        + " Groups of doublets or of damaged cells were called so." * ("artefact" in verdicts)
        + " The analyst then named some groups." * ("corrected" in verdicts)
    )


ANNOTATE = Tool(
    "tl.dha_annotate",
    _keys.TYPE,
    lambda key: {"obs": [key, _keys.ontology_id(key)]},
    _names,
    figures={"types": Figure("dha", {"color": _keys.TYPE})},
    tables={"types": lambda record: record["clusters"]},
)
