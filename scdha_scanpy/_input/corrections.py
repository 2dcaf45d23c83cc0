"""The user's own names for groups, from a dict or a table."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from .marker_tables import MAX_FILE_BYTES, as_text
from .tables import read_table

Names: TypeAlias = Mapping[Any, Any] | pd.DataFrame | str | os.PathLike[str]

LEVELS = ("name", "type", "subtype")  # each overrides those before it
_SYNONYMS = {"cluster": "type", "clusters": "type", "types": "type", "subtypes": "subtype"}
_COLUMNS = ("level", "group", "name")
_GUARDED = re.compile(r"^'(?=[=+\-@])")  # the quote that keeps a spreadsheet from running a text
_NUMBER = re.compile(r"\d+([.,]\d+)?")


@dataclass(frozen=True)
class Correction:
    level: str  # one of `LEVELS`, or "" for the finest that has this group
    group: str
    name: str
    mark: str  # of the clustering that it was made for, or ""
    where: str  # for messages


def read_corrections(names: Names | None) -> list[Correction]:
    """Those that give a name. Whether their groups exist is not checked."""
    if names is None:
        return []
    if isinstance(names, Mapping | pd.Series):
        found = [Correction("", as_text(k), as_text(v), "", "`names`") for k, v in names.items()]
    elif isinstance(names, pd.DataFrame):
        table = names.astype(object).map(as_text).set_axis(range(1, len(names) + 1))
        found = _from_table(table, "`names`")
    elif isinstance(names, str | os.PathLike):
        table = read_table(Path(names).expanduser(), _is_header, max_bytes=MAX_FILE_BYTES)
        found = _from_table(table, os.fspath(names))
    else:
        raise TypeError(
            "`names` must be a dict such as {'3': 'B cell'}, a DataFrame, or the path of a table, "
            f"not {type(names).__name__}."
        )
    return [correction for correction in found if correction.name]


def _is_header(row: list[str]) -> bool:
    return set(_COLUMNS) <= {name.lower() for name in row}


def _from_table(table: pd.DataFrame, origin: str) -> list[Correction]:
    header = [as_text(name).lower() for name in table.columns]
    if any(header.count(name) != 1 for name in _COLUMNS):
        raise ValueError(
            f"{origin} has the headers {list(table.columns)[:10]}, and needs 'level', 'group' and "
            "'name', once each. A row is such as: subtype, 3.1, Treg."
        )
    found = []
    for line, values in zip(table.index, table.to_numpy(), strict=True):
        row = {name: _GUARDED.sub("", text) for name, text in zip(header, values, strict=True)}
        level, where = _SYNONYMS.get(row["level"].lower(), row["level"].lower()), f"Row {line}"
        if row["name"] and level not in LEVELS:
            raise ValueError(
                f"{where} of {origin} has the level {row['level']!r}. Write 'type' for a group "
                "such as 3, 'subtype' for one such as 3.1, or 'name' for all with one name."
            )
        mark = row.get("clustering", "")
        found.append(Correction(level, row["group"], row["name"], mark, f"{where} of {origin}"))
    return found


def resolve(
    corrections: list[Correction], groups: Mapping[str, np.ndarray]
) -> dict[str, dict[str, str]]:
    """For each level, the new name of each corrected group. `groups` has each level's groups."""
    lookups = {level: _Lookup(groups[level]) for level in LEVELS[::-1] if level in groups}
    found: dict[str, dict[str, str]] = {level: {} for level in LEVELS if level in groups}
    for fix in corrections:
        if fix.level:
            level, group = fix.level, lookups[fix.level].as_saved(fix)
        else:
            level = next((name for name, own in lookups.items() if fix.group in own.texts), "")
            group = lookups[level].texts[fix.group] if level else None
        if group is None:
            examples = [
                list(lookups[name].texts)[:4] for name in lookups if fix.level in ("", name)
            ]
            raise ValueError(
                f"{fix.where} has {fix.group!r}, which is no {fix.level or 'group or name'} here. "
                f"Those are such as {', '.join(repr(text) for some in examples for text in some)}. "
                "If a spreadsheet has made a date of it, format that column as text."
            )
        if (first := found[level].setdefault(group, fix.name)) != fix.name:
            raise ValueError(
                f"{fix.where} calls the {level} {group!r} {fix.name!r}, and an earlier one calls "
                f"it {first!r}. Keep one of them."
            )
    return found


class _Lookup:
    def __init__(self, groups: np.ndarray) -> None:
        self.texts = {as_text(group): group for group in groups}
        self.numbers: dict[float, list[str]] = {}
        for text, group in self.texts.items():
            if _NUMBER.fullmatch(text):
                self.numbers.setdefault(_number(text), []).append(group)

    def as_saved(self, fix: Correction) -> str | None:
        """The group that a spreadsheet may have saved like this: 3.0 as 3, 0.10 as 0.1 or 0,1."""
        alike = self.numbers.get(_number(fix.group), []) if _NUMBER.fullmatch(fix.group) else []
        if len(alike) > 1 and len(fix.group) <= min(map(len, alike)):
            raise ValueError(
                f"{fix.where} has {fix.group!r}, which in a spreadsheet may be any of {alike}. "
                "Pass these names as a dict, or run `tl.dha_cluster` again, which pads the numbers."
            )
        return self.texts.get(fix.group, alike[0] if len(alike) == 1 else None)


def _number(text: str) -> float:
    return float(text.replace(",", "."))
