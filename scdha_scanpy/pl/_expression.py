"""Log-normalised expression of a few genes, and their names, for plots."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique
from scipy import sparse

from .._core.expression.gene_stats import GroupStats, group_stats, log_values
from .._input.fields import loaded, suggest
from .._input.groups import Groups
from .._input.matrix import Matrix
from .._input.source import gene_names
from .._results.expression import open_expression
from ._figure import shorten


def known_genes(adata: AnnData) -> list[str]:
    return [*adata.var_names, *(() if adata.raw is None else adata.raw.var_names)]


def _symbols(adata: AnnData, gene_symbols: str | None) -> dict[str, str]:
    symbols: dict[str, str] = {}
    if gene_symbols is not None:
        tables = [adata.var, *(() if adata.raw is None else [adata.raw.var])]
        if not (tables := [var for var in tables if gene_symbols in var.columns]):
            known = suggest(gene_symbols, adata.var.columns)
            raise KeyError(f"adata.var has no column {gene_symbols!r}. {known}")
        for var in tables[::-1]:
            column = pd.Series(np.asarray(loaded(var[gene_symbols])), gene_names(var))
            symbols |= column.dropna().astype(str).to_dict()
    return symbols


def gene_labels(adata: AnnData, genes: Iterable[str], gene_symbols: str | None) -> list[str]:
    """What to write for each gene: its entry in the column `gene_symbols`, if it has one."""
    symbols = _symbols(adata, gene_symbols)
    return [shorten(symbols.get(gene) or gene) for gene in genes]


def by_symbol(adata: AnnData, names: Iterable[str], gene_symbols: str | None) -> list[str]:
    """The gene that has each of `names` in the column `gene_symbols`, or else that name."""
    genes = {symbol: gene for gene, symbol in reversed(_symbols(adata, gene_symbols).items())}
    return [genes.get(name, name) for name in names]


def _open_genes(
    adata: AnnData, genes: Sequence[str], layer: str | None, use_raw: bool | None
) -> tuple[Matrix, Callable[[sparse.csr_array], sparse.csr_array]]:
    """The matrix, and what takes a block of it to the logs of `genes`."""
    if use_raw is None and layer is None and adata.raw is not None:
        use_raw = None if set(genes) <= set(adata.var_names) else True
    source = open_expression(adata, layer, use_raw, asked=genes, quiet=True)
    names = make_index_unique(pd.Index(gene_names(source.var)))
    for gene in (gene for gene in genes if gene not in names):
        raise KeyError(f"{source.matrix.name} has no gene {gene!r}. {suggest(gene, names)}")
    columns, scaling = names.get_indexer(genes), source.cells.read.scaling
    return source.matrix, lambda block: log_values(block, scaling)[:, columns]


def read_genes(
    adata: AnnData, genes: Sequence[str], layer: str | None, use_raw: bool | None
) -> np.ndarray:
    """Cells by `genes`. Logs are taken as they are; other units are scaled to depth and logged."""
    matrix, read = _open_genes(adata, genes, layer, use_raw)
    return matrix.stack(lambda block, rows: read(block).toarray(), "Reading genes")


def gene_means(
    adata: AnnData, genes: Sequence[str], groups: Groups, layer: str | None, use_raw: bool | None
) -> GroupStats:
    """The same values, summed by group."""
    return group_stats(*_open_genes(adata, genes, layer, use_raw), groups.codes, len(groups.names))
