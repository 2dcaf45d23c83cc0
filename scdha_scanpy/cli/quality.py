"""The quality check in the command: which barcodes are cells, and which cells shape the results."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._results import keys as _keys
from .._results.provenance import claim, provenance_of

TOOL = "pp.dha_quality"
_COLUMNS = [_keys.QUALITY, _keys.doublet(_keys.QUALITY)]


def is_checked(adata: AnnData) -> bool:
    return provenance_of(adata, _keys.QUALITY).get("tool") == TOOL and _keys.QUALITY in adata.obs


def called(adata: AnnData, *calls: str) -> np.ndarray:
    """Which barcodes have one of `calls`. Without a check, all are "ok"."""
    if not is_checked(adata):
        return np.full(adata.n_obs, "ok" in calls)
    return adata.obs[_keys.QUALITY].isin(calls).to_numpy()


def forget_check(adata: AnnData) -> None:
    """Remove an earlier run's calls, by which the comparison would leave cells out."""
    if is_checked(adata):
        adata.obs = adata.obs.drop(columns=_COLUMNS, errors="ignore")
        del adata.uns[_keys.QUALITY]


def join_checks(joined: AnnData, parts: Mapping[str, AnnData], key: str) -> None:
    """Give `joined` the result of one check with `sample_key`, from those of its `parts`."""
    records = {name: part.uns[_keys.QUALITY] for name, part in parts.items()}
    said: dict[str, list[str]] = {}
    for name, record in records.items():
        for note in record["params"].get("notes", []):
            said.setdefault(note, []).append(name)
    first = next(iter(records.values()))
    merged: dict[str, Any] = {"params": {**first["params"], "sample_key": key}}
    if said:
        merged["params"]["notes"] = [
            note if len(names) == len(parts) else f"Sample {', '.join(map(repr, names))}: {note}"
            for note, names in said.items()
        ]
    for table in (name for name, value in first.items() if isinstance(value, pd.DataFrame)):
        tables = [record[table].assign(sample=name) for name, record in records.items()]
        merged[table] = pd.concat(tables, ignore_index=True)
        if isinstance(first[table]["sample"].dtype, pd.CategoricalDtype):
            merged[table]["sample"] = pd.Categorical(merged[table]["sample"], list(parts))
    obs = pd.concat([part.obs[_COLUMNS] for part in parts.values()])
    columns = {name: column.values for name, column in obs.items()}
    claim(joined, TOOL, _keys.QUALITY, False).write(merged, obs=columns)


def quality_summary(adata: AnnData) -> list[str]:
    if not is_checked(adata):
        return []
    samples = adata.uns[_keys.QUALITY]["samples"]
    if not samples["judged"].any():
        return []
    counts = ", ".join(f"{samples[call].sum():,} {call}" for call in ("ok", "empty", "damaged"))
    total, doublets = samples["n_barcodes"].sum(), samples["doublet"].sum()
    lines = [f"Quality of {total:,} barcodes: {counts}, {doublets:,} doublet(s)."]
    if len(void := samples["sample"][samples["ok"] == 0]):
        lines.append(f"No usable cell was found in {', '.join(map(repr, void))}.")
    return lines
