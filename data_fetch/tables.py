"""The sets that are published as text tables."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

_UNIT_COLUMNS = ["cellType", "layer", "spkWidth", "spkAmp", "waveformSNR", "numSpikes"]
_CELL_TYPES = ["FastSpiker", "IntermediateSpiker", "RegularSpiker"]


def read_montoro(paths: Sequence[Path]) -> AnnData:
    """GEO's counts, genes by cells. A cell's name is its mouse, barcode and type."""
    table = pd.read_csv(paths[0], sep="\t", index_col=0, keep_default_na=False)
    labels = table.columns.str.extract(r"^[^_]+_[ACGT]+[^_]*_(.+)$", expand=False)
    if labels.empty or labels.isna().any():
        raise ValueError("its cells are not all named mouse_barcode_type")
    adata = AnnData(sparse.csr_matrix(table.to_numpy(np.float32).T))
    adata.obs_names, adata.var_names = table.columns, table.index.astype(str).rename(None)
    adata.obs["label"] = labels
    return adata


def read_waveforms(paths: Sequence[Path]) -> AnnData:
    """Each subject's waveforms.csv then units.csv, joined by source ID. Times are in ms."""
    subjects = [_read_subject(*pair) for pair in zip(paths[::2], paths[1::2], strict=True)]
    times = subjects[0][0].columns
    for (waveforms, _), path in zip(subjects, paths[::2], strict=True):
        if len(waveforms.columns) != len(times):
            raise ValueError(f"{path} has {len(waveforms.columns)} samples, not {len(times)}")
        if not waveforms.columns.equals(times):
            warnings.warn(f"{path} has other times than {paths[0]}, which are used.", stacklevel=2)
    values = np.concatenate([waveforms for waveforms, _ in subjects], dtype=np.float32)
    obs = pd.concat([units for _, units in subjects]).rename(columns={"cellType": "label"})
    return AnnData(values, obs=obs, var=pd.DataFrame(index=times))


def _read_subject(waveforms_path: Path, units_path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    waveforms, units = _by_source(waveforms_path, []), _by_source(units_path, _UNIT_COLUMNS)
    numbers = np.vstack([waveforms.columns, waveforms]).astype(float)
    if not np.isfinite(numbers).all():
        raise ValueError(f"{waveforms_path} has missing values")
    waveforms.columns = pd.Index([f"{time:z.3f}" for time in numbers[0]])
    units = units.reindex(waveforms.index)[_UNIT_COLUMNS]
    units = units.astype(dict.fromkeys(_UNIT_COLUMNS[2:], float))
    if len(untyped := units.index[~units["cellType"].isin(_CELL_TYPES)]):
        raise ValueError(
            f"{units_path} gives sourceId {untyped[0]} none of the types {_CELL_TYPES}"
        )
    subject = waveforms_path.parent.parent.name
    units.index = pd.Index([f"{subject}_{source}" for source in units.index])
    return waveforms, units.assign(subject=subject)


def _by_source(path: Path, needed: list[str]) -> pd.DataFrame:
    table = pd.read_csv(path).dropna(how="all")
    if missing := [name for name in ("sourceId", *needed) if name not in table]:
        raise ValueError(f"{path} is not a comma-separated table with a {missing[0]} column")
    sources = pd.to_numeric(table.pop("sourceId"), errors="coerce")
    if table.empty or sources.duplicated().any() or not (sources % 1 == 0).all():
        raise ValueError(f"{path} needs rows that each have their own whole sourceId")
    return table.set_index(sources.astype(int))
