"""Making sure, before any work, that what was read can be written as .h5ad."""

import io
from typing import Any

import h5py
import pandas as pd
from anndata import AnnData

from .._input.features import gene_names
from .._results import keys as _keys
from .on_disk import write_element


def make_savable(adata: AnnData, notes: list[str]) -> dict[str, str]:
    """Mend the names that .h5ad cannot hold, then try a write. Returns `obs`'s new column names."""
    tables = {"obs": adata.obs, "var": adata.var}
    if adata.raw is not None:
        tables["raw.var"] = adata.raw.var
    others = {
        f"{slot}[{name!r}]": value
        for slot in ("obsm", "varm", "uns")
        for name, value in getattr(adata, slot).items()
        if slot == "uns" or isinstance(value, pd.DataFrame)
    }
    for table in tables.values():
        _use_index_column(table)
    for slot, names in (("obsm", adata.obs_names), ("varm", adata.var_names)):
        for where, value in others.items():
            if where.startswith(slot):
                value.index = names
    renamed = {where: _mend(value) for where, value in {**tables, **others}.items()}
    for where, names in renamed.items():
        if names:
            listed = ", ".join(f"{old!r} to {new!r}" for old, new in names.items())
            notes.append(f"Renamed in {where}, since .h5ad cannot hold the name: {listed}.")
    adata.strings_to_categoricals()
    for where, value in {**tables, **others}.items():
        try:
            with h5py.File(io.BytesIO(), "w") as file:
                write_element(file, "trial", value)
        except Exception as error:
            raise ValueError(
                f"The input's {where} could not be saved with the results ({error}). Remove or "
                "convert that part, and save the input again."
            ) from error
    return renamed["obs"]


def _use_index_column(table: Any) -> None:
    """anndata reserves the name `_index`, under which SeuratDisk leaves the names as a column."""
    if "_index" in table.columns:
        table.index = pd.Index(gene_names(table))
        if (table["_index"].astype(str) == table.index).all():
            del table["_index"]


def _mend(value: Any) -> dict[str, str]:
    """Rename the columns of every table in `value`, in place."""
    if isinstance(value, dict):
        return {old: new for part in value.values() for old, new in _mend(part).items()}
    if not isinstance(value, pd.DataFrame):
        return {}
    renamed: dict[str, str] = {}
    for name in value.columns:
        if not name or _keys.columns([name]) != [name]:
            others = [other for other in value.columns if other != name]
            renamed[name] = _keys.columns([*others, *renamed.values(), name or "_"])[-1]
    value.rename(columns=renamed, inplace=True)
    if (name := value.index.name) is not None and (
        name in value.columns or _keys.columns([name]) != [name]
    ):
        value.index.name = None
    return renamed
