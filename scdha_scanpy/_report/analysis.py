"""The results with their columns, and which of those hold the clusters and their names."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from anndata import AnnData

from .._core.expression.flags import FLAG_WORDS
from .._results import keys as _keys
from .blocks import Column
from .columns import Columns
from .genes import GeneNames
from .results import ANNOTATE, CLUSTER, MARKERS, Results


@dataclass(frozen=True)
class Naming:
    """The keys of the columns that names are about."""

    unit: str  # the groups that each have a name: as a rule the subtypes
    cluster: str | None = None  # the level above them
    type: str | None = None  # the names that they have now
    below: str | None = None  # subtypes, where it was the clusters that were named

    @property
    def levels(self) -> list[str]:
        return [key for key in (self.cluster, self.unit, self.below) if key is not None]

    @property
    def keys(self) -> list[str]:
        return self.levels if self.type is None else [self.type, *self.levels]


@dataclass(frozen=True)
class Analysis:
    adata: AnnData
    found: Results
    columns: Columns
    genes: GeneNames

    @cached_property
    def main(self) -> str | None:
        """Our clusters, or else the groups that were named or given markers."""
        keys = [result.key for result in self.found.of(CLUSTER)]
        grouped = self.found.of(ANNOTATE) + self.found.of(MARKERS)
        keys += [str(result.params["groupby"]) for result in grouped]
        return next((key for key in keys if key in self.columns), None)

    @cached_property
    def naming(self) -> Naming | None:
        named = self.found.first(ANNOTATE)
        if named and {named.key, unit := str(named.params["groupby"])} <= set(self.columns):
            beside = str(named.params["types_key"]), _keys.fine(unit)
            above, below = (key if key in self.columns else None for key in beside)
            return Naming(unit, above, named.key, below)
        if self.main is None:
            return None
        if (fine := _keys.fine(self.main)) in self.columns:
            return Naming(fine, self.main)
        return Naming(self.main)

    @cached_property
    def flags(self) -> dict[int | str, dict[str, str]]:
        """By a group's number: each of its flags, with the evidence."""
        flags: dict[int | str, dict[str, str]] = {}
        for result in self.found.of(MARKERS):
            table = result.record["flags"]
            groups = self.columns.numbers(str(result.params["groupby"]), table["group"])
            for group, flag, why in zip(groups, table["flag"], table["evidence"], strict=True):
                flags.setdefault(group, {})[FLAG_WORDS[flag]] = str(why)
        return flags

    def groups(
        self,
        heading: str,
        key: str,
        names: Iterable[object],
        kind: str = "group",
        **options: object,
    ) -> Column:
        """A table's column of groups of `obs[key]`."""
        return Column(heading, kind, self.columns.numbers(key, names), options)

    def title(self, key: str) -> str:
        return self.columns[key].title if key in self.columns else key

    def listed(self, heading: str, listings: Iterable[object]) -> Column:
        """The genes under each row of a table, from texts such as "CD3E, Cd4"."""
        texts = (text.removesuffix(", …") if isinstance(text, str) else "" for text in listings)
        lists = [[self.genes.find(g) or g for g in text.split(", ") if g] for text in texts]
        return Column(heading, "genes", lists, {"below": True})
