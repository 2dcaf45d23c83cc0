"""Recognising our fields where they have no provenance record.

Files from version 0.2.0 have none, and `anndata.concat` drops `uns`, the records with it.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from anndata import AnnData

from .._input.fields import loaded, read_layer
from .registry import TOOLS

_PROBED_ROWS = 16  # enough to tell what kind of values a field holds
_GENES = "var/{0}_score var/{0}_selected layers/{0} uns/{0}_filter"
_LABELS = "obs/{0}_confidence obs/{0}_novel obs/{0}_novelty obsm/{0}_probabilities"
# By tool, in 0.2.0: entries that no later row's record has, the other fields written with that
# record, and the result that its tags cover.
_VERSION_0_2 = {
    "tl.dha_embed": ("model cell_tags", f"obsm/X_{{0}} {_GENES}", "obsm/X_{0}"),
    "tl.dha_filter": ("scored_genes", _GENES, ""),
    "tl.dha_cluster": ("hierarchy agreement", "obs/{0} obs/{0}_confidence", "obs/{0}_confidence"),
    "tl.dha_pseudotime": ("root_cell", "obs/{0} obs/{0}_branch", "obs/{0}"),
    "tl.dha_layout": ("losses cell_tags", "obsm/X_{0}", "obsm/X_{0}"),
    "tl.dha_project": ("cell_tags", "obsm/X_{0} obsm/X_{0}_2d", "obsm/X_{0}"),
    "tl.dha_classify": ("classes", f"obs/{{0}} {_LABELS}", ""),
    "tl.shallow_embed": ("live_units", "obsm/X_{0}", "obsm/X_{0}"),
    "tl.pca_embed": ("row_tags", "obsm/X_{0}", "obsm/X_{0}"),
    "tl.compare_reductions": ("labels_digest", "", ""),
}


def version_0_2(name: str, record: Mapping[str, Any]) -> dict[str, Any] | None:
    """The provenance of `uns[name]`, if version 0.2.0 wrote it."""
    if not isinstance(params := record.get("params"), Mapping):
        return None
    if name.endswith("_normalize") and "unit" in params:
        key = name.removesuffix("_normalize")
        return {"tool": "pp.dha_normalize", "key": key, "fields": [f"uns/{name}", f"layers/{key}"]}
    for tool, (entries, fields, result) in _VERSION_0_2.items():
        if set(entries.split()) <= set(record):
            key = name.removesuffix("_filter") if tool == "tl.dha_filter" else name
            found: dict[str, Any] = {"tool": tool, "key": key, "version": "0.2.0"}
            found["fields"] = [f"uns/{name}", *(field.format(key) for field in fields.split())]
            if result:
                found["reads"] = (
                    [f"obsm/{loaded(params['use_rep'])}"] if "use_rep" in params else []
                )
                found |= {"result": result.format(key), "eight_columns": True}
                found["cell_tags"] = record.get("cell_tags", record.get("row_tags"))
            if "labels_digest" in record:
                found["reads"] = [f"obs/{loaded(params.get('label_key'))}"]
                found["all_cells"] = record["labels_digest"]
            return found
    return None


def tagged_in_0_2(values: np.ndarray) -> np.ndarray:
    """The eight columns that version 0.2.0 hashed."""
    return values[:, np.unique(np.linspace(0, values.shape[1] - 1, 8).astype(int))]


def looks_written(adata: AnnData, tool: str, key: str, record: Any) -> bool:
    """Whether fields with no provenance are `tool`'s, which they can be only under its default key.

    `record` is what `uns` has in the place of the tool's record.
    """
    if tool == "pp.dha_neighbors":  # Scanpy's own graphs too: it exists to replace them
        return record is None or key == "neighbors" or "connectivities_key" in _entries(record)
    if not TOOLS[tool].is_default(key) or not (record is None or "params" in _entries(record)):
        return False
    # Users have layers called "zscore" of their own, so that name alone is not enough.
    return tool != "pp.zscore_rows" or record is not None or _is_row_scaled(adata, key)


def _entries(record: Any) -> list[str]:
    return list(record) if isinstance(record, Mapping) else []


def _is_row_scaled(adata: AnnData, layer: str) -> bool:
    rows = read_layer(adata, layer).rows(np.arange(min(adata.n_obs, _PROBED_ROWS))).toarray()
    rows = rows[rows.any(axis=1)]
    return len(rows) > 0 and np.allclose([rows.mean(axis=1) + 1, rows.std(axis=1)], 1, 1e-4)
