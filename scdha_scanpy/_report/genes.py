"""The genes' names: those in the data, the symbols that a reader knows, and which were meant."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.expression.programmes import symbols_among
from .._input.fields import loaded, suggest
from .._input.genes import name_kinds
from .._input.source import gene_names

# Where Scanpy's 10x reader, CELLxGENE and common pipelines keep the symbols of Ensembl IDs.
_SYMBOL_COLUMNS = ("gene_symbols", "gene_symbol", "feature_name", "gene_name", "symbol")


@dataclass(frozen=True)
class GeneNames:
    known: list[str]  # in `var` and in `.raw`
    symbols: dict[str, str]  # for those that have one

    def symbol(self, gene: str) -> str:
        return self.symbols.get(gene, gene)

    @cached_property
    def _exact(self) -> dict[str, str]:
        by_symbol = {symbol: gene for gene, symbol in reversed(self.symbols.items())}
        return by_symbol | dict(zip(self.known, self.known, strict=True))

    @cached_property
    def _any_case(self) -> dict[str, str]:
        return {name.upper(): gene for name, gene in reversed(self._exact.items())}

    def find(self, name: str) -> str | None:
        """The data's name for a gene, which may be given by its symbol or in another case."""
        return self._exact.get(name) or self._any_case.get(name.upper())

    def require(self, names: Sequence[str], what: str, others: Sequence[str] = ()) -> list[str]:
        """As `find`, with an error for a name that is not `what`, nor one of the `others`."""
        found = [self.find(str(name)) for name in names]
        for name in (name for name, gene in zip(names, found, strict=True) if gene is None):
            near = suggest(name, [*others, *map(self.symbol, self.known)])
            raise KeyError(f"{name!r} is {what}. {near}")
        return [gene for gene in found if gene is not None]


def read_gene_names(adata: AnnData, column: str | None) -> GeneNames:
    """Nobody reads Ensembl IDs, so by default they give way to a column of symbols."""
    tables = [adata.var, *(() if adata.raw is None else [adata.raw.var])]
    known = list(dict.fromkeys(gene for var in tables for gene in gene_names(var).tolist()))
    columns = [name for var in tables for name in var.columns]
    probed = known[:: len(known) // 100 + 1]
    has_ids = sum(gene.startswith("ENS") for gene in probed) > len(probed) / 2
    if column is None and has_ids:
        column = next((name for name in _SYMBOL_COLUMNS if name in columns), None)
    if column is not None and column not in columns:
        raise KeyError(f"adata.var has no column {column!r}. {suggest(column, columns)}")
    symbols: dict[str, str] = {}
    for var in tables[::-1]:
        if column in var.columns:
            values = np.asarray(loaded(var[column]))
        elif column is None and has_ids:
            values = symbols_among(name_kinds(var))  # as the names of cell types find them
        else:
            continue
        given = pd.Series(values, gene_names(var)).dropna().astype(str)
        symbols |= given[(given != "") & (given != given.index)].to_dict()
    return GeneNames(known, symbols)
