"""Choosing which matrix of an AnnData holds the expression, and what unit it is in."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._core.compute.memory import require_memory
from .._core.compute.runtime import info
from .._core.expression.cells import Cells, Reader, draw, shuffled
from .._core.expression.gene_stats import column_sums
from .._core.expression.units import TRANSFORMS, find_unit
from .fields import one_of, read_groups, read_layer
from .matrix import Matrix

MAX_GENES = 1_000_000
MAX_BATCHES = 5_000
_CELL_BYTES = 700  # the latents, and a few numbers more
_SMALL_BATCH = 0.05


@dataclass(frozen=True)
class Source:
    matrix: Matrix
    cells: Cells
    var: Any  # of the matrix that is read: `adata.var` or `adata.raw.var`
    params: dict[str, Any]
    probe: sparse.csr_array  # a few rows, the same for every seed, to notice changed values

    @property
    def genes(self) -> np.ndarray:
        """The names of the genes, in the order in which `cells` hands them out."""
        return gene_names(self.var)[self.cells.read.columns]


def gene_names(var: Any) -> np.ndarray:
    return np.asarray(pd.Index(var.index).astype(str), dtype=object)


def open_source(
    adata: AnnData,
    *,
    layer: str | None,
    use_raw: bool | None,
    transform: str,
    size: int,
    seed: int,
    batch_key: str | None = None,
    owner: str = "adata",
) -> Source:
    """Sample up to `size` cells and read their unit. Gene-scaled `X` gives way to `.raw`."""
    one_of("transform", transform, TRANSFORMS)
    if use_raw and layer is not None:
        raise ValueError("`use_raw=True` and `layer` name two different matrices. Pass one.")
    if use_raw and adata.raw is None:
        raise ValueError(f"`use_raw=True`, but {owner}.raw is empty. Pass `use_raw=False`.")
    remedy = "Use fewer cells, or a machine with more memory."
    require_memory(
        _CELL_BYTES * adata.n_obs * (owner == "adata"), f"Embedding {adata.n_obs:,} cells", remedy
    )
    batches = read_groups(adata, batch_key, owner)
    if batches.max(initial=0) >= MAX_BATCHES:
        raise ValueError(
            f"{owner}.obs[{batch_key!r}] has {batches.max() + 1:,} different values, and the limit "
            f"is {MAX_BATCHES:,} batches. Pass the column that names donors, samples or protocols."
        )
    index = draw(shuffled(adata.obs_names.to_numpy(), seed), batches, size)
    probed = np.linspace(0, adata.n_obs - 1, min(adata.n_obs, 200)).astype(int)
    may_switch = use_raw is None and layer is None and adata.raw is not None
    for raw in (False, True) if may_switch else (bool(use_raw),):
        matrix = Matrix(adata.raw.X, f"{owner}.raw.X") if raw else read_layer(adata, layer, owner)
        if not 2 <= matrix.shape[1] <= MAX_GENES:
            raise ValueError(
                f"{matrix.name} has {matrix.shape[1]:,} gene(s); scDHA takes 2 to {MAX_GENES:,}. "
                "Check the gene filters, and that cells are in rows."
            )
        sample = matrix.rows(np.concatenate([index, probed]))
        probe = sample[len(index) :]
        sample.resize(len(index), sample.shape[1])
        unit = find_unit(sample, transform)
        if unit.name != "scaled":
            break
    else:
        raise ValueError(
            f"{matrix.name} has negative or gene-scaled values (as after sc.pp.scale), not "
            "expression. Pass the `layer` that holds counts or log-normalised values; "
            f"{owner}.layers has {[name for name in adata.layers if name is not None]}."
        )
    scaling = unit.scaling
    if scaling.depth and batches.any():
        # Deep batches are scaled down to the shallowest: scaling up would inflate its noise.
        large = np.flatnonzero(np.bincount(batches[index]) >= _SMALL_BATCH * len(index))
        depths = [find_unit(sample[batches[index] == b], transform).scaling.depth for b in large]
        scaling = replace(scaling, depth=min(filter(None, depths), default=scaling.depth))
    info(f"Reading {matrix.name} as {unit.name} values.")
    var = adata.raw.var if raw else adata.var
    columns = np.lexsort((-column_sums(sample), gene_names(var).astype(str)))
    params = {"layer": layer, "use_raw": raw, "transform": transform, "unit": unit.name}
    cells = Cells(matrix, Reader(scaling, columns), batches, index, sample)
    return Source(matrix, cells, var, {**params, "batch_key": batch_key}, probe)


def refuse_flat(adata: AnnData, flat: np.ndarray) -> None:
    """`flat` holds the positions of cells that have the same value for every gene."""
    if len(flat):
        raise ValueError(
            f"{len(flat)} cell(s), such as {adata.obs_names[flat.min()]!r}, are all zero or "
            "constant, so nothing tells their type. Remove them first, for example with "
            "sc.pp.filter_cells(adata, min_genes=1)."
        )
