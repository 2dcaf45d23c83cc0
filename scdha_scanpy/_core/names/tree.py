"""Cell types with their parents and marker genes. Flat lists are a tree with no parents."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

UNKNOWN = "Unknown"


@dataclass(frozen=True)
class TypeTree:
    """Every parent comes before its children."""

    names: np.ndarray
    ids: np.ndarray  # in the Cell Ontology, or ""
    parents: np.ndarray  # positions, or -1 at the top
    tissues: list[frozenset[str]]  # where each type is found; empty if anywhere its parent is
    # A row for each marker: its `type`'s position, the `gene`, whether it must be `on` or off, and
    # once it has been looked up, its `column` in the matrix or -1.
    markers: pd.DataFrame

    @cached_property
    def children(self) -> dict[int, np.ndarray]:
        """By parent, with the top types under -1. Types with no children are left out."""
        return dict(pd.Series(self.parents).groupby(self.parents).indices)

    @property
    def nested(self) -> bool:
        return len(self.children) > 1

    @cached_property
    def within(self) -> np.ndarray:
        """Types by types: whether the first is the second, or one of its subtypes."""
        found = np.eye(len(self.names), dtype=bool)
        for parent in sorted(self.children)[1:]:
            found[self.children[parent]] |= found[parent]
        return found

    def lineage(self, kind: int) -> np.ndarray:
        """The types from the top down to `kind`."""
        return np.flatnonzero(self.within[kind])

    def related(self, kinds: int | np.ndarray) -> np.ndarray:
        """A mask of each of `kinds` with its ancestors and its descendants."""
        return self.within[kinds] | self.within[:, kinds].T

    def common_parent(self, first: int, second: int) -> int:
        """The narrowest type that holds both, or -1."""
        return int(np.flatnonzero(self.within[first] & self.within[second]).max(initial=-1))

    def count(self, rows: np.ndarray) -> np.ndarray:
        """For each type, how many of its markers are in the mask `rows`."""
        return np.bincount(self.markers["type"].to_numpy()[rows], minlength=len(self.names))

    @cached_property
    def on(self) -> dict[int, np.ndarray]:
        """For each type with any: the columns of those genes that must be on."""
        return self._columns(self.markers["on"])

    @cached_property
    def off(self) -> dict[int, np.ndarray]:
        return self._columns(~self.markers["on"])

    def _columns(self, wanted: pd.Series) -> dict[int, np.ndarray]:
        found = self.markers[wanted & (self.markers["column"] >= 0)]
        columns = found["column"].to_numpy()
        return {kind: columns[rows] for kind, rows in found.groupby("type").indices.items()}
