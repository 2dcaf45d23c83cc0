"""Matching the genes of two data sets by name."""

import itertools
import re
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

_ENSEMBL = r"ENS[A-Z]*G\d+"
_VERSIONED = re.compile(rf"^({_ENSEMBL})\.\d+$", re.IGNORECASE)
_NUMBERED = re.compile(r"(\D*)\d+(\.0)?")
_NUMBERED_WORTH = 0.05  # a match of serial numbers counts as this much of a match of names
_NAME_COLUMN = re.compile(r"gene|symbol|ensembl|feature|name|id", re.IGNORECASE)


def _text(values: Any) -> np.ndarray:
    names = np.asarray(values, dtype=object)
    if pd.api.types.infer_dtype(names, skipna=False) == "string":
        return names
    column = pd.Series(names, dtype=object)
    return column.where(column.notna(), "").map(str).to_numpy(dtype=object)


def other_names(var: Any) -> list[np.ndarray]:
    """Columns of `var` that name the genes another way, most promising first.

    Such a column is text with mostly distinct values. The best holds Ensembl IDs if the index
    does not, and otherwise does not hold them.
    """

    def is_ensembl(names: np.ndarray) -> bool:
        return bool(pd.Series(names[:: len(names) // 100 + 1]).str.match(_ENSEMBL).mean() > 0.5)

    index, found = _text(var.index), []
    for column in var.columns:
        if var[column].dtype.kind in "OUT":
            names = _text(var[column])
            if len(set(names)) > len(names) / 4 and (names != index).mean() > 0.5:
                merit = (
                    is_ensembl(names) != is_ensembl(index),
                    bool(_NAME_COLUMN.search(str(column))),
                )
                found.append((merit, names))
    return [names for _, names in sorted(found, key=lambda pair: pair[0], reverse=True)]


def positions_in(known: Any, wanted: Any) -> np.ndarray:
    """Where each name of `wanted` is in `known`, or -1. Repeated names pair up in their order."""

    def numbered(names: Any) -> pd.MultiIndex:
        names = pd.Series(np.asarray(names, dtype=object), dtype=object)
        return pd.MultiIndex.from_arrays([names, names.groupby(names).cumcount()])

    return numbered(known).get_indexer(numbered(wanted))


def name_kinds(var: Any) -> list[np.ndarray]:
    """Every way in which `var` names its genes, the index first."""
    return [_text(var.index), *other_names(var)]


def is_numbered(names: np.ndarray) -> bool:
    """Whether these are serial numbers, such as "17" or "gene_17", which may mean any gene."""
    found = [_NUMBERED.fullmatch(str(name)) for name in names[:: len(names) // 100 + 1]]
    prefixes = {match[1].upper() if match else None for match in found}
    # Accessions such as ENSG00000000003 have more digits than any list of genes needs.
    short = all(match and len(match[0]) - len(match[1]) < 8 for match in found)
    return len(prefixes) == 1 and short


def _plain(names: np.ndarray) -> list[str]:
    plain = [name.strip() for name in names.tolist()]
    return [_VERSIONED.sub(r"\1", name) if name[:1] in "Ee" else name for name in plain]


def _keys(names: dict[int, str], level: np.ndarray | None) -> dict[str, int]:
    """Each gene's position, under its name. Namesakes are told apart by rank in `level`."""
    keys = dict(zip(names.values(), names, strict=True))
    if len(keys) < len(names):
        twins = np.array(list(names))[pd.Index(names.values(), dtype=object).duplicated(keep=False)]
        seen: Counter[str] = Counter()
        for position in twins if level is None else twins[np.argsort(-level[twins], kind="stable")]:
            if name := names[position]:
                keys[f"{name}\t{seen[name]}" if seen[name] else name] = position
                seen[name] += 1
    keys.pop("", None)
    return keys


def _pairs(names: list[list[str]], levels: list[np.ndarray | None]) -> np.ndarray:
    """Rows of two positions. Exact names pair first, since in the fly Dl and dl are two genes."""
    unpaired, pairs = [dict(enumerate(side)) for side in names], []
    for _ in ("as written", "in capitals"):
        ours, theirs = map(_keys, unpaired, levels)
        for key in ours.keys() & theirs.keys():
            pairs.append((ours[key], theirs[key]))
            del unpaired[0][ours[key]], unpaired[1][theirs[key]]
        if not all(unpaired):
            break
        unpaired = [{at: name.upper() for at, name in side.items()} for side in unpaired]
    return np.array(pairs, np.intp).reshape(-1, 2)


class Match(NamedTuple):
    query: np.ndarray  # positions of the common genes
    known: np.ndarray  # ascending
    numbered: bool  # whether only serial numbers matched


def match_genes(
    query: list[np.ndarray],
    known: list[np.ndarray],
    query_level: np.ndarray | None = None,
    known_level: np.ndarray | None = None,
) -> Match:
    """Positions of the common genes on each side, in the order of `known`.

    Each side lists its kinds of name. The pair of kinds with most matches is used, but serial
    numbers give way to real names. Ensembl versions are ignored, and so is letter case for a name
    with no exact match. Genes of one name pair up in order of their expression levels, or else
    as they are stored.
    """
    if np.array_equal(query[0], known[0]) and not is_numbered(known[0]):
        names = set(known[0])
        if len(names) == len(known[0]) and "" not in names:  # the usual case, and no work
            return Match(np.arange(len(names)), np.arange(len(names)), False)
    sides = [[(_plain(names), is_numbered(names)) for names in kinds] for kinds in (query, known)]
    matches = []
    for (ours, our_numbers), (theirs, their_numbers) in itertools.product(*sides):
        here, there = _pairs([ours, theirs], [query_level, known_level]).T
        order = np.argsort(there)
        matches.append(Match(here[order], there[order], our_numbers and their_numbers))
    return max(matches, key=lambda m: len(m.query) * (_NUMBERED_WORTH if m.numbered else 1))
