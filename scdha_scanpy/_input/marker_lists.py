"""Cell types and their markers: the built-in tree, or the user's dict, table or .gmt file."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from .._core.names import CELL_TYPES
from .._core.names.synonyms import TISSUE_SYNONYMS
from .._core.names.tree import UNKNOWN, TypeTree
from .marker_tables import EMPTY, Entry, as_text, from_file, from_frame
from .tables import tidy

Markers: TypeAlias = Mapping[Any, Any] | pd.DataFrame | str | os.PathLike[str]
Tissue: TypeAlias = str | Sequence[str] | None

MAX_LISTS, MAX_LIST_GENES, MAX_DEPTH = 5_000, 10_000, 20
_BLOOD = "blood"
_MINUS = ("-", "\N{MINUS SIGN}", "\N{EN DASH}")
_ONTOLOGY_ID = re.compile(r"CL[:_](\d{7})")


class UnknownGenes(ValueError):
    """The data's genes are not named as the built-in tree names them."""


@dataclass(frozen=True)
class MarkerLists:
    tree: TypeTree
    origin: str  # for messages
    built_in: bool = False
    by_column: bool = False  # each column of a table was taken for a type
    tissues: tuple[str, ...] = ()  # that the user has named


@dataclass
class _Type:
    genes: dict[str, bool] = field(default_factory=dict)  # whether each must be on
    parents: set[str] = field(default_factory=set)
    ids: set[str] = field(default_factory=set)
    tissues: set[str] = field(default_factory=set)


def read_marker_lists(markers: Markers | None, tissue: Tissue = None) -> MarkerLists:
    """The types in the order given, except that a parent comes before its children."""
    origin, by_column = "`markers`", False
    if markers is None:
        lists = _built_in()
        return replace(lists, tissues=_tissues(tissue, lists.tree.tissues, lists.origin))
    if isinstance(markers, Mapping | pd.Series):
        entries = list(_from_dict(markers, ""))
    elif isinstance(markers, pd.DataFrame):
        entries, by_column = from_frame(markers)
    elif isinstance(markers, str | os.PathLike):
        origin = os.fspath(markers)
        entries, by_column = from_file(Path(markers).expanduser())
    else:
        raise TypeError(
            "`markers` must be a dict such as {'B': ['CD79A', 'MS4A1']}, a DataFrame, or the path "
            f"of a table or .gmt file, not {type(markers).__name__}."
        )
    listed = [_split_tissues(entry.tissues) for entry in entries]
    tissues = _tissues(tissue, listed, origin)
    if tissues and not any(entry.parent for entry in entries):
        # A database has one name in several tissues, with other genes in each.
        pairs = zip(entries, listed, strict=True)
        entries = [entry for entry, own in pairs if not own or own.intersection(tissues)]
    tree = _tree(_gathered(entries, origin), origin)
    return MarkerLists(tree, origin, by_column=by_column, tissues=tissues)


@cache
def _built_in() -> MarkerLists:
    return MarkerLists(read_marker_lists(CELL_TYPES).tree, "the built-in tree", built_in=True)


def _split_tissues(text: str) -> frozenset[str]:
    return frozenset(filter(None, map(str.strip, re.split("[,;]", text.lower()))))


def _tissues(tissue: Tissue, listed: list[frozenset[str]], origin: str) -> tuple[str, ...]:
    """The tissues asked for, as the lists call them."""
    if tissue is None:
        return ()
    known, found = frozenset().union(*listed), []
    if not known:
        raise ValueError(f"{origin} gives its types no tissues. Leave `tissue` out.")
    if any(not own for own in listed):
        known |= {_BLOOD}  # its types are found in every tissue, so none is listed under it
    for name in sorted(_split_tissues(as_text(tissue))) or [""]:
        found.append(name if name in known else TISSUE_SYNONYMS.get(name, name))
        if found[-1] not in known:
            raise ValueError(
                f"{origin} has no tissue {name!r}. Leave `tissue` out, or pass some of: "
                f"{', '.join(sorted(known))}."
            )
    return tuple(found)


def _from_dict(markers: Any, parent: str) -> Iterator[Entry]:
    """A dict in place of genes holds the subtypes, and under "on" and "off" the type's genes."""
    for key, genes in markers.items():
        if not isinstance(genes, Mapping):
            yield Entry(tidy(key), as_text(genes), parent=parent)
            continue
        own = {"on": "", "off": ""}
        sides = {"on": "on", "positive": "on", "genes": "on", "markers": "on"}
        sides |= {"off": "off", "negative": "off"}
        for name in genes:
            if side := sides.get(str(name).lower()):
                own[side] += "," + as_text(genes[name])
        yield Entry(tidy(key), own["on"], own["off"], parent)
        below = {name: value for name, value in genes.items() if str(name).lower() not in sides}
        yield from _from_dict(below, tidy(key))


def _genes(text: str, on: bool) -> Iterator[tuple[str, bool]]:
    """Each gene, and whether it must be on. A sign after its name says so too: CD3E+, CD14-."""
    for word in re.split(r"[,;|\s\[\]]+|/{2,}|(?<=\+)(?=\w)", text):
        if word not in EMPTY and (gene := word.rstrip("+" + "".join(_MINUS))):
            yield gene, on and not word.endswith(_MINUS)


def _gathered(entries: list[Entry], origin: str) -> dict[str, _Type]:
    types: dict[str, _Type] = {}
    for entry in entries:
        if entry.parent:
            types.setdefault(entry.parent, _Type())
        found = types.setdefault(entry.type, _Type())
        for gene, on in (*_genes(entry.on, True), *_genes(entry.off, False)):
            found.genes.setdefault(gene, on)
        found.parents.add(entry.parent)
        found.ids.update(f"CL:{digits}" for digits in _ONTOLOGY_ID.findall(entry.id))
        found.tissues |= _split_tissues(entry.tissues)
    if not 1 <= len(types) <= MAX_LISTS:
        raise ValueError(
            f"{origin} has {len(types):,} marker lists. Pass 1 to {MAX_LISTS:,}: those of the "
            "types that your tissue may have."
        )
    spellings: dict[str, str] = {}
    parents = {entry.parent for entry in entries}
    for name, found in types.items():
        if name.casefold() in ("", UNKNOWN.casefold()):
            raise ValueError(f"{origin} has a list named {name!r}. Give it a type's name.")
        if (first := spellings.setdefault(name.casefold().rstrip("."), name)) != name:
            raise ValueError(
                f"{origin} has both {first!r} and {name!r}. Spell them alike if they are one "
                "type, or rename one if they are two."
            )
        if not (name not in parents) <= (count := sum(found.genes.values())) <= MAX_LIST_GENES:
            raise ValueError(
                f"{origin} has {count:,} genes for {name!r}. Give each type its best markers, "
                f"from 1 to {MAX_LIST_GENES:,}; about 10 work well."
            )
        found.parents.discard("")
        if len(found.parents) > 1:
            raise ValueError(f"{origin} puts {name!r} under {sorted(found.parents)}. Keep one.")
    return types


def _tree(types: dict[str, _Type], origin: str) -> TypeTree:
    places: dict[str, int] = {}
    for name in types:
        lineage = [name]
        while types[lineage[-1]].parents:
            lineage += types[lineage[-1]].parents
            if len(lineage) > MAX_DEPTH:
                raise ValueError(
                    f"In {origin}, the parents of {name!r} form a loop, or over {MAX_DEPTH} levels."
                )
        for kind in reversed(lineage):
            places.setdefault(kind, len(places))
    ordered = [types[name] for name in places]
    rows = [(at, *marker) for at, kind in enumerate(ordered) for marker in kind.genes.items()]
    return TypeTree(
        np.array(list(places), dtype=object),
        np.array([min(kind.ids) if len(kind.ids) == 1 else "" for kind in ordered], dtype=object),
        np.array([places[min(kind.parents)] if kind.parents else -1 for kind in ordered]),
        [frozenset(kind.tissues) for kind in ordered],
        pd.DataFrame(rows, columns=["type", "gene", "on"]),
    )
