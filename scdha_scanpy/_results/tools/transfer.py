"""Labels from a reference, and projection into its space."""

import pandas as pd
from anndata import AnnData

from .. import keys as _keys
from ..tool import Figure, Record, Result, Tool

_COLUMNS = (str, _keys.confidence, _keys.novelty, _keys.novel, _keys.unknown)


def label_columns(key: str) -> list[str]:
    return [name(key) for name in _COLUMNS]


def _labels(adata: AnnData, result: Result) -> str:
    params, common = result.params, result.params.get("n_common_genes")
    parts = [
        f"Labels ({params['label_key']}) were transferred from a reference with "
        f"{len(result.record['classes'])} classes"
        + (f", with which the cells share {common:,} genes." if common else ".")
    ]
    if "unknown" not in result.record:  # version 0.2.0 had another classifier
        return parts[0]
    if params["refine"]:
        parts.append(
            "The classifier was a linear discriminant on marker and variable genes, in place of "
            "the paper's nearest-neighbour vote in an embedding."
        )
    else:
        space = "trained on both data sets" if params["route"] == "joint" else "the reference's own"
        parts.append(
            "As in the paper, each cell's ten nearest reference cells voted in an scDHA "
            f"embedding, {space}."
        )
    if params.get("unknown") is not None and len(result.record["unknown"]):
        parts.append(f'Cells of a type that the reference lacks were called "{params["unknown"]}".')
    if params.get("majority_by") is not None:
        parts.append(f"Each group ({params['majority_by']}) then took its commonest label.")
    return " ".join(parts)


def _unknown_types(record: Record) -> pd.DataFrame | None:
    table = record["unknown"]
    return table.reset_index(names=_keys.unknown(_keys.LABEL)) if len(table) else None


CLASSIFY = Tool(
    "tl.dha_classify",
    _keys.LABEL,
    lambda key: {"obs": label_columns(key), "obsm": [_keys.probabilities(key)]},
    _labels,
    figures={"confidence": Figure("dha_label_confidence")},
    tables={"unknown": _unknown_types},
)
PROJECT = Tool(
    "tl.dha_project",
    _keys.REFERENCE,
    lambda key: {
        "obsm": [_keys.obsm(key), _keys.obsm(_keys.layout(key))],
        "obs": [_keys.space(key)],
    },
    lambda adata, result: "Cells were projected into the space of a reference's trained model.",
)
