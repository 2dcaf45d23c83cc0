"""Labels from a reference, and projection into its space."""

import pandas as pd
from anndata import AnnData

from .. import keys as _keys
from ..tool import Figure, Record, Result, Tool

_COLUMNS = (str, _keys.confidence, _keys.novelty, _keys.novel, _keys.unknown)


def label_columns(key: str) -> list[str]:
    return [name(key) for name in _COLUMNS]


def _labels(adata: AnnData, result: Result) -> str:
    common = result.params.get("n_common_genes")
    return (
        f"Labels ({result.params['label_key']}) were transferred from a reference with "
        f"{len(result.record['classes'])} classes"
        + (f", with which the cells share {common:,} genes." if common else ".")
    )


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
