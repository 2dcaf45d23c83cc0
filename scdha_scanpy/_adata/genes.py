"""Matching the genes of two data sets by name."""

import itertools
import re
from typing import Any

import numpy as np
import pandas as pd

_ENSEMBL = r"ENS[A-Z]*G\d+"
_NAME_COLUMN = re.compile(r"gene|symbol|ensembl|feature|name|id", re.IGNORECASE)


def _text(values: Any) -> np.ndarray:
    column = pd.Series(np.asarray(values, dtype=object), dtype=object)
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


def _keys(names: np.ndarray, level: np.ndarray) -> pd.Series:
    """Each gene's position, under its plain name and its rank by `level` among namesakes."""
    plain = pd.Series(names, dtype=object).str.strip().str.upper()
    plain = plain.str.replace(rf"^({_ENSEMBL})\.\d+$", r"\1", regex=True)
    plain = plain.iloc[np.argsort(-level, kind="stable")].loc[lambda name: name != ""]
    return pd.Series(plain.index, plain + "\t" + plain.groupby(plain).cumcount().astype(str))


def match_genes(
    query: list[np.ndarray],
    query_level: np.ndarray,
    known: list[np.ndarray],
    known_level: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Positions of the common genes on each side, in the order of `known`.

    Each side lists its kinds of name, and the pair of kinds with most matches is used. Letter
    case and Ensembl versions are ignored. Genes of one name pair up in order of expression.
    """
    sides = [_keys(names, query_level) for names in query], [_keys(n, known_level) for n in known]
    tables = (pd.concat(pair, axis=1, join="inner") for pair in itertools.product(*sides))
    best = max(tables, key=len).to_numpy(dtype=np.intp)
    best = best[np.argsort(best[:, 1])]
    return best[:, 0], best[:, 1]
