"""Log-normalised expression of a few genes, for colouring and for trends."""

from collections.abc import Sequence

import numpy as np
from anndata import AnnData
from scipy import sparse

from .._adata import keys as _keys
from .._adata.fields import suggest
from .._adata.source import gene_names, open_source

_UNIT_SAMPLE = 500


def known_genes(adata: AnnData) -> list[str]:
    return [*adata.var_names, *(() if adata.raw is None else adata.raw.var_names)]


def read_expression(
    adata: AnnData, genes: Sequence[str], layer: str | None, use_raw: bool | None
) -> np.ndarray:
    """Cells by `genes`. Logs are taken as they are; other units are scaled to depth and logged."""
    if layer == _keys.LAYER:
        raise ValueError(
            f"layers[{layer!r}] holds the model's 0-to-1 values, not expression. Pass the `layer` "
            "with counts or log-normalised values, or none."
        )
    if use_raw is None and layer is None and adata.raw is not None:
        use_raw = None if set(genes) <= set(adata.var_names) else True
    source = open_source(
        adata, layer=layer, use_raw=use_raw, transform="auto", size=_UNIT_SAMPLE, seed=0
    )
    names = list(gene_names(source.var))
    for gene in genes:
        if gene not in names:
            raise KeyError(f"{source.matrix.name} has no gene {gene!r}. {suggest(gene, names)}")
    columns, scaling = [names.index(gene) for gene in genes], source.cells.read.scaling

    def read(block: sparse.csr_array, rows: slice) -> np.ndarray:
        values = block[:, columns].toarray()
        if scaling.base or not scaling.depth:
            return values
        return np.log1p(values * scaling.depth / block.sum(axis=1).clip(1e-12)[:, None])

    return source.matrix.stack(read, "Reading genes")
