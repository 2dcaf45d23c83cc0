"""One pass over the matrix: each cell's depth, each gene's sums in each part, and some cells."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique
from scipy import sparse

from .._core.compute.sampling import sample_rows
from .._core.compute.stacking import csr, stack_rows
from .._core.expression.gene_stats import GroupStats, Sums, add_up, block_sums, log_values
from .._core.expression.normalize import Scaling, reduce_rows, take_columns
from .._input.fields import read_column
from .._input.source import Source, gene_names
from .._results.expression import open_expression, summed_before
from .columns import Numbers
from .genes import GeneNames
from .parts import Parts
from .results import CLASSIFY, EMBED, MARKERS, PROJECT, Results

DEPTH, DETECTED = "/depth", "/detected"
_DEPTH_COLUMNS = ("total_counts", "n_counts")  # where Scanpy's QC leaves the depth
_MAX_VALUES = 16_000_000  # of single cells; at 1.5 bytes or more each, no more fit the file
_MAX_SUMS = 2**25  # parts times genes, at 12 bytes each


@dataclass(frozen=True)
class Expression:
    names: GeneNames
    limited: bool = False  # whether the analyst chose the genes
    problem: str = ""  # why the matrix could not be read
    as_given: bool = False  # whether the values were taken as they are, rather than as logs
    columns: dict[str, Numbers] = field(default_factory=dict)
    genes: Sequence[str] = ()  # those that were read
    stats: GroupStats | None = None  # of `genes` in pools, each of which is one or more parts
    pools: np.ndarray | None = None  # each part's row of `stats`
    values: sparse.csr_array | None = None  # some of the map's cells by `genes`
    cells: np.ndarray | None = None  # their ascending positions on the map
    strata: np.ndarray | None = None  # their groups, for a smaller sample


def read_expression(
    adata: AnnData,
    found: Results,
    names: GeneNames,
    asked: Sequence[str],
    wanted: Sequence[str] | None,
    parts: Parts,
    rows: np.ndarray,
    strata: np.ndarray,
) -> Expression:
    """Of the genes `asked` for by name, and of the `wanted` ones or else all.

    `rows` are the map's cells, ascending, and `strata` their groups.
    """
    readers = [result for tool in (MARKERS, EMBED, CLASSIFY, PROJECT) for result in found.of(tool)]
    params = readers[0].params if readers else {}
    transform = str(params.get("transform", "auto")).replace("paper", "auto")
    try:
        layer, use_raw = params.get("layer"), bool(params.get("use_raw")) or None
        source = open_expression(adata, layer, use_raw, transform, asked=asked, quiet=True)
    except (KeyError, ValueError):
        # A saved reference has no matrix, and its results are still worth showing.
        if asked:
            raise
        return Expression(names, problem="The matrix that was analysed is not with the results.")
    genes = make_index_unique(pd.Index(gene_names(source.var), dtype=object))
    read = np.sort(source.cells.read.columns)
    if wanted is not None:
        read = read[genes[read].isin([*asked, *wanted])]
    if not len(read):
        depths = source.matrix.stack(lambda block, _: _totals(block).T, "Reading depths")
        return Expression(names, limited=True, columns=_depths(adata, source, *depths.T))
    sample = source.cells.sample
    per_cell = np.bincount(sample.indices, minlength=len(genes))[read].sum() / sample.shape[0]
    cells = sample_rows(strata, int(_MAX_VALUES / max(1, per_cell)))
    pools = _pools(parts, len(read))
    taken = None if len(read) == len(genes) else read
    pooled, count = pools[parts.of_cell].astype(np.int32), pools.max() + 1
    as_given, scaling = source.params["unit"] == "none", source.cells.read.scaling
    # Values as given may be negative. Other tools sum those, and the page reads them as 0.
    if known := None if as_given else summed_before(source, pooled, count):
        pooled[known.codes >= 0], scaling = -1, known.scaling
    work = partial(_scan, scaling, taken, rows[cells], pooled, count)
    totals, blocks = np.empty((2, adata.n_obs), np.float32), {}

    def sums() -> Iterator[Sums]:
        if known:
            yield _as_sums(known.stats.genes(read))
        for span, (depths, values, part) in source.matrix.map(work, "Reading genes"):
            totals[:, span], blocks[span.start] = depths, values
            yield part

    stats = add_up(sums())
    return Expression(
        names,
        limited=wanted is not None,
        as_given=as_given,
        columns=_depths(adata, source, *totals),
        genes=genes[read].tolist(),
        stats=stats,
        pools=pools,
        values=stack_rows((blocks.pop(start) for start in sorted(blocks)), len(cells)),
        cells=cells,
        strata=strata[cells],
    )


def _pools(parts: Parts, n_genes: int) -> np.ndarray:
    """Each part alone, or where that is too much, joined across the last groupings."""
    groups = list(parts.groups.values())
    while groups:
        pools = np.unique(groups, axis=1, return_inverse=True)[1].ravel()
        if (pools.max() + 1) * n_genes <= _MAX_SUMS:
            return pools
        groups.pop()
    return np.zeros(len(parts.sizes), np.intp)


def _scan(
    scaling: Scaling,
    genes: np.ndarray | None,
    rows: np.ndarray,
    pools: np.ndarray,
    n_pools: int,
    block: sparse.csr_array,
    span: slice,
) -> tuple[np.ndarray, sparse.csr_array, Sums]:
    """The totals of all cells, the logs of the cells at `rows`, and the sums of those in a pool."""
    kept = rows[slice(*np.searchsorted(rows, [span.start, span.stop]))] - span.start
    totals, pools = _totals(block), pools[span]
    if len(needed := np.union1d(kept, np.flatnonzero(pools >= 0))) < len(pools):
        block, pools, kept = block[needed], pools[needed], np.searchsorted(needed, kept)
    logs = log_values(block, scaling)
    logs = logs if genes is None else take_columns(logs, genes)
    if logs.nnz and logs.data.min() <= 0:
        logs = csr(logs.data.clip(0), logs.indices.copy(), logs.indptr.copy(), logs.shape[1])
        logs.eliminate_zeros()
    values = logs if len(kept) == logs.shape[0] else logs[kept]
    return totals, values, block_sums(logs, pools, n_pools)


def _as_sums(stats: GroupStats) -> Sums:
    tables = tuple(table[stats.sizes > 0] for table in (stats.detected, stats.sums, stats.squares))
    return Sums(stats.sizes, stats.sums.shape[1], None, tables)


def _totals(block: sparse.csr_array) -> np.ndarray:
    """Each cell's sum, and its number of values above 0."""
    absent = np.searchsorted(np.flatnonzero(block.data <= 0), block.indptr)
    return np.array([reduce_rows(np.add, block.data, block.indptr), np.diff(block.indptr - absent)])


def _depths(
    adata: AnnData, source: Source, totals: np.ndarray, detected: np.ndarray
) -> dict[str, Numbers]:
    columns = {}
    if source.params["unit"] == "counts":
        columns[DEPTH] = Numbers("Depth", totals, "Counts in the cell.", "log")
    elif stored := [key for key in _DEPTH_COLUMNS if key in adata.obs.columns]:
        depth = pd.to_numeric(read_column(adata, stored[0]), errors="coerce").to_numpy(float)
        columns[DEPTH] = Numbers("Depth", depth, f"From {stored[0]}.", "log")
    columns[DETECTED] = Numbers("Genes detected", detected, "Genes above 0 in the cell.", "log")
    return columns
