"""Reading the names of cell types, under the groups' present names."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._input.fields import read_uns
from .._input.groups import Groups, read_grouping
from .._input.marker_lists import UNKNOWN
from . import keys as _keys
from .hashes import digest
from .markers import names_now, names_of, renamed
from .provenance import current, provenance_of

_ANNOTATE = "tl.dha_annotate"


def read_names(adata: AnnData, key: str = _keys.TYPE) -> dict[str, Any]:
    """The record of `tl.dha_annotate`. Renamed clusters and types get their new names."""
    record = read_uns(adata, key) if provenance_of(adata, key).get("tool") == _ANNOTATE else None
    if record is None or (names := names_now(adata, record)) is None:
        return current(adata, key, _ANNOTATE)  # which accepts a subset, and explains the rest
    old = record["clusters"]["cluster"]
    for table in ("clusters", "scores", "evidence"):
        record[table] = renamed(record[table], ("cluster",), old, names)
    if key in adata.obs.columns:
        groups = read_grouping(adata, str(record["params"]["groupby"]))
        types = pd.Series(names_of(groups, read_grouping(adata, key)), groups.names, object)
        record["clusters"]["type"] = types[names].fillna(UNKNOWN).to_numpy()
    return record


def clustering_mark(adata: AnnData, column: str) -> str:
    """A short hash of which cells each group of `obs[column]` has, for a file of corrections.

    Only cells that passed `pp.dha_quality` count, so it holds with or without the others. It
    starts with a letter, so that a spreadsheet does not take it for a number.
    """
    groups = read_grouping(adata, column)
    if _keys.QUALITY in adata.obs.columns:
        calls = read_grouping(adata, _keys.QUALITY)
        passed = np.append(calls.names == "ok", False)[calls.codes]
        groups = Groups(np.where(passed, groups.codes, -1), groups.names)
    order = np.argsort(groups.names)
    return "c" + digest(groups.names[order], groups.tags(adata)[order])[:10]
