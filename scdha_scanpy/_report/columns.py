"""The per-cell values that colour the map and fill the tables, under the titles a reader sees."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from anndata import AnnData

from .._input.batches import MAX_BATCHES, read_batches, recorded_batch_keys
from .._input.fields import loaded, read_column
from .._input.groups import Groups
from .._results import keys as _keys
from ..pl._figure import categories, palette
from .results import ANNOTATE, CLASSIFY, CLUSTER, EMBED, MARKERS, PSEUDOTIME, Result, Results

MAX_CATEGORIES = MAX_BATCHES
_MAX_FATES = 12
BATCH = "/batch"  # no column of `obs` that a file can store has this key
_PICK = "Click a name to pick it out."


@dataclass(frozen=True)
class Labels:
    title: str
    codes: np.ndarray
    names: list[str]
    colors: list[str]
    note: str = _PICK
    named: bool = True  # whether its groups are places on the map, where names can stand

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.names))

    @property
    def groups(self) -> Groups:
        return Groups(self.codes, np.array(self.names, dtype=object))

    def table(self, other: "Labels") -> pd.Series:
        """The cells in each pair of groups that has any, by ("own", "other"), commonest first."""
        return pd.DataFrame({"own": self.codes, "other": other.codes}).value_counts()


@dataclass(frozen=True)
class Numbers:
    title: str
    values: np.ndarray
    note: str = ""
    scale: str = "linear"  # or "log", or "share" for 0 to 1


Columns = dict[str, Labels | Numbers]


def read_columns(adata: AnnData, found: Results, extra: Sequence[str]) -> Columns:
    """By key in `obs`, in the order of the map's menu. `extra` names columns of the user's."""
    columns: Columns = {}
    for tool in (ANNOTATE, CLUSTER, CLASSIFY, PSEUDOTIME):
        for result in found.of(tool):
            suffix = "" if result.is_default or len(found.of(tool)) == 1 else f" ({result.key})"
            for key, column in _written(adata, result):
                columns[key] = replace(column, title=column.title + suffix)
    if batches := batch_keys(adata, found):
        columns[BATCH] = _batches(adata, batches)
    grouped = [str(result.params["groupby"]) for result in found.of(ANNOTATE) + found.of(MARKERS)]
    for key in (key for key in grouped if key in adata.obs.columns and key not in columns):
        columns[key] = _labels(adata, key, key)
    for key in (key for key in extra if key not in columns):
        columns[key] = _column(adata, key, key)
    return columns


def batch_keys(adata: AnnData, found: Results) -> list[str]:
    """The columns that the embedding, or else the labelling, took as batches."""
    result = found.first(EMBED) or found.first(CLASSIFY)
    return [] if result is None else recorded_batch_keys(adata, result.params)


def _written(adata: AnnData, result: Result) -> Iterator[tuple[str, Labels | Numbers]]:
    key, sure = result.key, _keys.confidence(result.key)
    titles = {
        ANNOTATE: {key: "Cell type"},
        CLUSTER: {key: "Cluster", _keys.fine(key): "Subtype", sure: "Cluster confidence"},
        CLASSIFY: {
            key: "Label",
            sure: "Label confidence",
            _keys.novel(key): "Unlike the reference",
        },
        PSEUDOTIME: {key: "Pseudotime", _keys.branch(key): "Branch"},
    }[result.tool]
    notes = {sure: "From 0 (uncertain) to 1 (certain).", key: "From 0 at the root to 1."}
    for name in (name for name in titles if name in adata.obs.columns):
        column = _column(adata, name, titles[name])
        if isinstance(column, Numbers):
            column = replace(column, note=notes.get(name, ""), scale="share")
        yield name, column
    if len(result.record.get("unknown", ())) and (name := _keys.unknown(key)) in adata.obs.columns:
        yield name, replace(_labels(adata, name, "Unknown type"), named=False)
    if result.tool == PSEUDOTIME and (name := _keys.fates(key)) in adata.obsm:
        for fate, chance in list(loaded(adata.obsm[name]).items())[:_MAX_FATES]:
            note = "The probability of ending in this state."
            yield f"{name}/{fate}", Numbers(f"Fate: {fate}", chance.to_numpy(), note, "share")


def _column(adata: AnnData, key: str, title: str) -> Labels | Numbers:
    values = read_column(adata, key)
    if values.dtype.kind in "iuf":
        return Numbers(title, values.to_numpy(float, na_value=np.nan))
    return replace(_labels(adata, key, title), named=values.dtype.kind != "b")


def _labels(adata: AnnData, key: str, title: str) -> Labels:
    """With the colours of the plots, and without the groups that have no cells."""
    from matplotlib.colors import to_hex

    if (count := read_column(adata, key).nunique()) > MAX_CATEGORIES:
        raise ValueError(
            f"adata.obs[{key!r}] has {count:,} different values, and the report colours by at "
            f"most {MAX_CATEGORIES:,}. Pass a column of groups or of numbers as `color`."
        )
    codes, names, colors = categories(adata, key)
    used, codes = np.unique(codes, return_inverse=True)
    return Labels(title, codes, [names[i] for i in used], [to_hex(colors[i]) for i in used])


def _batches(adata: AnnData, keys: list[str]) -> Labels:
    if len(keys) == 1:
        return replace(_labels(adata, keys[0], "Batch"), named=False)
    batches = read_batches(adata, keys)
    return Labels("Batch", batches.codes, batches.names, palette(len(batches.names)), named=False)
