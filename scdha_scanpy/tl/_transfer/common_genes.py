"""A query and a reference on the genes that they share."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..._core.compute.runtime import info
from ..._core.expression.gene_stats import column_sums
from ..._input.genes import Match, is_numbered, match_genes, name_kinds
from ..._input.source import Source

MIN_COMMON_GENES = 50
_LEAST_AGREEMENT = 0.3  # rank correlation of gene totals; even two tissues have more, chance has 0


@dataclass(frozen=True)
class Genes:
    """The genes of one side: their columns in its matrix, names of each kind, and totals."""

    columns: np.ndarray
    names: list[np.ndarray]
    levels: np.ndarray

    @classmethod
    def of(cls, source: Source) -> "Genes":
        columns = source.cells.read.columns
        names = [kind[columns] for kind in name_kinds(source.var)]
        return cls(columns, names, column_sums(source.cells.sample)[columns])

    def readable(self) -> np.ndarray:
        """The kind of name to show: the index, unless it only numbers the genes."""
        return next((kind for kind in self.names if not is_numbered(kind)), self.names[0])

    def only(self, positions: np.ndarray) -> "Genes":
        names = [kind[positions] for kind in self.names]
        return Genes(self.columns[positions], names, self.levels[positions])


def shared_genes(query: Genes, known: Genes, remedy: str = "") -> tuple[Genes, Genes]:
    """Both sides' common genes, in the reference's order. `remedy` is one more if they are few."""
    match = match_genes(query.names, known.names, query.levels, known.levels)
    count, sizes = len(match.query), (len(query.columns), len(known.columns))
    if count < min(MIN_COMMON_GENES, max(sizes)):
        raise too_few(
            f"Only {count} genes are in both data sets, and {MIN_COMMON_GENES} are needed.",
            query,
            known,
            count,
            remedy,
        )
    check_numbers(match, query, known)
    info(f"{count:,} genes are in both data sets.")
    return query.only(match.query), known.only(match.known)


def check_numbers(match: Match, query: Genes, known: Genes) -> None:
    """Refuse to pair genes by serial number alone, unless the genes' levels agree."""
    if not match.numbered:
        return
    ranks = pd.DataFrame({0: query.levels[match.query], 1: known.levels[match.known]}).rank()
    least = _LEAST_AGREEMENT
    if len(ranks) == len(query.columns) == len(known.columns):
        # One list on both sides may hold only markers, whose levels depend on the cells.
        least = min(least, 2 / len(ranks) ** 0.5)  # two standard errors above chance
    if ranks.corr().to_numpy()[0, 1] < least:
        raise ValueError(
            f"Both data sets only number their genes ({_examples(query.names[0])}), and equal "
            "numbers are not the same genes: their levels do not agree. Put the genes' names in "
            "`var_names` or in a column of `var`."
        )


def _examples(names: np.ndarray) -> str:
    return ", ".join(map(repr, names[:: len(names) // 4 + 1]))


def too_few(problem: str, query: Genes, known: Genes, count: int, remedy: str) -> ValueError:
    """The names are suspected only if next to none matched. Otherwise the panels just differ."""
    sizes = len(query.columns), len(known.columns)
    if count > min(sizes) // 100:
        return ValueError(
            f"{problem} The query has {sizes[0]:,} genes and the reference {sizes[1]:,}. Use data "
            f"with more genes in common, as from before genes were selected{remedy}."
        )
    return ValueError(
        f"{problem} The query's genes are named like {_examples(query.readable())}, the "
        f"reference's like {_examples(known.readable())}. Use one kind of name in `var_names` or "
        "in a column of `var`."
    )
