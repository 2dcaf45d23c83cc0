"""Log-normalised expression of a few genes, and their names, for plots."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._core.expression.gene_stats import log_values
from .._input.fields import loaded, suggest
from .._input.source import gene_names
from .._results.expression import open_expression
from ._figure import shorten


def known_genes(adata: AnnData) -> list[str]:
    return [*adata.var_names, *(() if adata.raw is None else adata.raw.var_names)]


def gene_labels(adata: AnnData, genes: Iterable[str], gene_symbols: str | None) -> list[str]:
    """What to write for each gene: its entry in the column `gene_symbols`, if it has one."""
    symbols: dict[str, str] = {}
    if gene_symbols is not None:
        tables = [adata.var, *(() if adata.raw is None else [adata.raw.var])]
        if not (tables := [var for var in tables if gene_symbols in var.columns]):
            known = suggest(gene_symbols, adata.var.columns)
            raise KeyError(f"adata.var has no column {gene_symbols!r}. {known}")
        for var in tables[::-1]:
            column = pd.Series(np.asarray(loaded(var[gene_symbols])), gene_names(var))
            symbols |= column.dropna().astype(str).to_dict()
    return [shorten(symbols.get(gene) or gene) for gene in genes]


def read_genes(
    adata: AnnData, genes: Sequence[str], layer: str | None, use_raw: bool | None
) -> np.ndarray:
    """Cells by `genes`. Logs are taken as they are; other units are scaled to depth and logged."""
    if use_raw is None and layer is None and adata.raw is not None:
        use_raw = None if set(genes) <= set(adata.var_names) else True
    source = open_expression(adata, layer, use_raw, asked=genes, quiet=True)
    names = list(gene_names(source.var))
    for gene in genes:
        if gene not in names:
            raise KeyError(f"{source.matrix.name} has no gene {gene!r}. {suggest(gene, names)}")
    columns, scaling = np.array([names.index(gene) for gene in genes]), source.cells.read.scaling

    def read(block: sparse.csr_array, rows: slice) -> np.ndarray:
        return log_values(block, scaling)[:, columns].toarray()

    return source.matrix.stack(read, "Reading genes")
