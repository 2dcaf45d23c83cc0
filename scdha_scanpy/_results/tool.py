"""What the registry knows of a tool, and one stored result of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from anndata import AnnData

Record = Mapping[str, Any]  # what a call left in `uns`


@dataclass(frozen=True)
class Figure:
    """A picture of the result under the default key, which the command saves."""

    plot: str  # a function of `pl`
    options: Mapping[str, Any] = field(default_factory=dict)
    when: Callable[[Record], bool] = lambda record: True


@dataclass(frozen=True)
class Tool:
    name: str  # such as "tl.dha_cluster"
    key: str  # the default of `key_added`
    # From `key_added` to all that a call may write, by slot. `uns` defaults to the key itself,
    # and its first name is the record.
    fields: Callable[[str], Mapping[str, Sequence[str]]]
    # For the report's methods. The report leaves out a tool with `None`.
    sentence: Callable[[AnnData, "Result"], str] | None
    # By the ending of their file's name. A table of `None` is not written.
    figures: Mapping[str, Figure] = field(default_factory=dict)
    tables: Mapping[str, Callable[[Record], pd.DataFrame | None]] = field(default_factory=dict)
    other_keys: tuple[str, ...] = ()  # defaults too, with some arguments

    def claims(self, key: str) -> list[str]:
        """The fields of a call with this `key_added`, such as "obs/dha_cluster", record first."""
        slots = {"uns": [key], **self.fields(key)}
        return [f"{slot}/{name}" for slot, names in slots.items() for name in names]

    def is_default(self, key: str) -> bool:
        return key in (self.key, *self.other_keys)


@dataclass(frozen=True)
class Result:
    entry: Tool
    key: str
    version: str
    record: Record

    @property
    def tool(self) -> str:
        return self.entry.name

    @property
    def params(self) -> Record:
        return self.record.get("params", {})

    @property
    def is_default(self) -> bool:
        return self.key == self.entry.key
