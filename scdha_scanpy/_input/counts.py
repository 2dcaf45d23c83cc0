"""The matrix that the quality check reads: counts if the AnnData has them, and only of genes."""

from dataclasses import dataclass

import numpy as np
from anndata import AnnData

from .._core.expression.gaps import unmeasured_genes
from .._core.expression.programmes import is_mitochondrial, symbols_among
from .._core.expression.repair import Repair
from .._core.quality.barcodes import Barcodes, block_totals
from .features import other_features
from .fields import read_layer
from .genes import name_kinds
from .matrix import Matrix

_PROBE_ROWS = 500
_USUAL_GENES = 1_000  # detected in a cell; blocks of rows with fewer get more rows
_TALLEST = 32  # times the usual rows; the cells of a sorted matrix may all be in one block


@dataclass(frozen=True)
class Counts:
    matrix: Matrix  # with 0 in the columns that are not genes
    mitochondrial: np.ndarray  # a mask of the columns
    n_genes: int
    use_raw: bool
    likely_counts: bool  # by a few rows


def open_counts(adata: AnnData, layer: str | None, use_raw: bool | None) -> Counts:
    """Unlike `open_source`, it takes any values. `X` gives way to a `.raw` that alone is counts."""
    if use_raw and layer is not None:
        raise ValueError("`use_raw=True` and `layer` name two different matrices. Pass one.")
    if use_raw and adata.raw is None:
        raise ValueError("`use_raw=True`, but adata.raw is empty. Pass `use_raw=False`.")
    found = _open(adata, layer, bool(use_raw))
    if not found.likely_counts and use_raw is None and layer is None and adata.raw is not None:
        raw = _open(adata, None, True)
        return raw if raw.likely_counts else found
    return found


def _open(adata: AnnData, layer: str | None, raw: bool) -> Counts:
    matrix = Matrix(adata.raw.X, "adata.raw.X") if raw else read_layer(adata, layer)
    var = adata.raw.var if raw else adata.var
    rows = np.linspace(0, adata.n_obs - 1, min(adata.n_obs, _PROBE_ROWS)).astype(int)
    probe = matrix.repaired(None).rows(rows)
    unused = np.zeros(matrix.shape[1], bool)
    unused[other_features(var).index] = unused[unmeasured_genes(probe)] = True
    repair = Repair(matrix.name, unused if unused.any() else None)
    mitochondrial = is_mitochondrial(symbols_among(name_kinds(var))) & ~unused
    totals = Barcodes(*block_totals(mitochondrial, repair(probe, rows)).T)
    if matrix.in_memory and not matrix.dense:  # an unfiltered matrix's rows are nearly empty
        matrix = matrix.taller(min(1 + _USUAL_GENES * len(rows) // (probe.nnz + 1), _TALLEST))
    return Counts(
        matrix.repaired(repair), mitochondrial, int((~unused).sum()), raw, totals.are_counts
    )
