"""The per-cell values that colour the map and fill the tables, under the titles a reader sees."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from anndata import AnnData

from .._input.batches import MAX_BATCHES, read_batches, recorded_batch_keys
from .._input.fields import loaded, read_column
from .._input.groups import Groups
from .._results import keys as _keys
from ..pl._colors import palette
from ..pl._figure import categories
from .results import (
    ANNOTATE,
    CLASSIFY,
    CLUSTER,
    COMPARE,
    EMBED,
    MARKERS,
    PSEUDOTIME,
    QUALITY,
    Result,
    Results,
)

MAX_CATEGORIES = MAX_BATCHES
_MAX_FATES = 12
BATCH = "/batch"  # no column of `obs` that a file can store has this key
_HEX_COLOR = re.compile("#[0-9a-fA-F]{6}")


@dataclass(frozen=True)
class Labels:
    title: str
    codes: np.ndarray
    names: list[str]
    colors: list[str]
    named: bool = True  # whether its groups are places on the map, where names can stand
    splits: bool = False  # whether the map can be split into a panel for each group

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.names))

    def commonest(self, other: "Labels") -> np.ndarray:
        """For each group, the group of `other` with most of its cells."""
        own, theirs = (Groups(c.codes, np.array(c.names, dtype=object)) for c in (self, other))
        return own.commonest(theirs)


@dataclass(frozen=True)
class Numbers:
    title: str
    values: np.ndarray
    note: str = ""
    scale: str = "linear"  # or "log", or "share" for 0 to 1


class Columns(dict[str, Labels | Numbers]):
    """By key in `obs`, in the order of the map's menu.

    The groups of all columns are numbered in one run. A table names a group by that number, which
    lets the page pick it out on the map and show the reader's name for it.
    """

    @property
    def groupings(self) -> dict[str, Labels]:
        return {key: column for key, column in self.items() if isinstance(column, Labels)}

    def labels(self, key: str) -> Labels:
        if not isinstance(labels := self[key], Labels):
            raise TypeError(
                f"adata.obs[{key!r}] has been turned into numbers. Make it a column of groups "
                "again, with .astype('category')."
            )
        return labels

    def first_number(self, key: str) -> int:
        before = list(self.groupings.values())[: list(self.groupings).index(key)]
        return sum(len(labels.names) for labels in before)

    def numbers(self, key: str, names: Iterable[object]) -> list[int | str]:
        """The numbers of these groups of `key`. One that has no cells here keeps its name."""
        known: dict[str, int] = {}
        if key in self:
            numbered = enumerate(self.labels(key).names, self.first_number(key))
            known = {name: number for number, name in numbered}
        return [known.get(name, name) for name in map(str, names)]


def read_columns(adata: AnnData, found: Results, extra: Sequence[str]) -> Columns:
    """`extra` names columns of the user's."""
    columns = Columns()
    for tool in (ANNOTATE, CLUSTER, CLASSIFY, PSEUDOTIME, QUALITY):
        for result in found.of(tool):
            suffix = "" if result.is_default or len(found.of(tool)) == 1 else f" ({result.key})"
            for key, column in _written(adata, result):
                columns.setdefault(key, replace(column, title=column.title + suffix))
    for key in _recorded(adata, found, "groupby", ANNOTATE, MARKERS, COMPARE):
        if key not in columns:
            columns[key] = _labels(adata, key, key)
    samples = _recorded(adata, found, "sample_key", COMPARE, QUALITY, MARKERS)
    study = _recorded(adata, found, "condition_key", COMPARE) + samples
    batches = batch_keys(adata, found) or samples[:1]
    if batches:
        columns[BATCH] = replace(_batches(adata, batches), named=False, splits=True)
    for key in (key for key in study if [key] != batches and key not in columns):
        columns[key] = replace(_labels(adata, key, key), named=False, splits=True)
    for key in (key for key in extra if key not in columns):
        column = _column(adata, key, key)
        columns[key] = replace(column, splits=True) if isinstance(column, Labels) else column
    return columns


def batch_keys(adata: AnnData, found: Results) -> list[str]:
    """The columns that the embedding, or else the labelling, took as batches."""
    result = found.first(EMBED) or found.first(CLASSIFY)
    return [] if result is None else recorded_batch_keys(adata, result.params)


def _recorded(adata: AnnData, found: Results, parameter: str, *tools: str) -> list[str]:
    """The columns that this parameter named in any call of these tools."""
    given = [result.params.get(parameter) for tool in tools for result in found.of(tool)]
    return [key for key in given if isinstance(key, str) and key in adata.obs.columns]


def _written(adata: AnnData, result: Result) -> Iterator[tuple[str, Labels | Numbers]]:
    key, sure = result.key, _keys.confidence(result.key)
    groupby = str(result.params.get("groupby"))  # whose names, the root's too, stand on the map
    titles = {
        ANNOTATE: {key: "Cell type"},
        CLUSTER: {key: "Cluster", _keys.fine(key): "Subtype", sure: "Cluster confidence"},
        CLASSIFY: {
            key: "Label",
            sure: "Label confidence",
            _keys.novel(key): "Unlike the reference",
        },
        PSEUDOTIME: {key: "Pseudotime", groupby: groupby, _keys.branch(key): "Branch"},
        QUALITY: {key: "Quality", _keys.doublet(key): "Chance of a doublet"},
    }[result.tool]
    notes = {sure: "From 0 (uncertain) to 1 (certain).", key: "From 0 at the root to 1."}
    for name in (name for name in titles if name in adata.obs.columns):
        column = _column(adata, name, titles[name])
        if isinstance(column, Numbers):
            if not np.isnan(column.values).all():
                yield name, replace(column, note=notes.get(name, ""), scale="share")
        elif result.tool != QUALITY:
            yield name, column
        elif len(column.names) > 1:
            yield name, replace(column, named=False)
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
    if (count := read_column(adata, key).nunique()) > MAX_CATEGORIES:
        raise ValueError(
            f"adata.obs[{key!r}] has {count:,} different values, and the report colours by at "
            f"most {MAX_CATEGORIES:,}. Pass a column of groups or of numbers as `color`."
        )
    codes, names, colors = categories(adata, key)
    present = np.bincount(codes, minlength=len(names)) > 0
    used, codes = np.flatnonzero(present), (present.cumsum() - 1)[codes]
    return Labels(title, codes, [names[i] for i in used], [_hex(colors[i]) for i in used])


def _hex(color: object) -> str:
    if isinstance(color, str) and _HEX_COLOR.fullmatch(color):
        return str(color)
    from matplotlib.colors import to_hex

    return to_hex(color)  # type: ignore[arg-type]


def _batches(adata: AnnData, keys: list[str]) -> Labels:
    if len(keys) == 1:
        return _labels(adata, keys[0], keys[0])
    batches = read_batches(adata, keys)
    return Labels(", ".join(keys), batches.codes, batches.names, palette(len(batches.names)))
