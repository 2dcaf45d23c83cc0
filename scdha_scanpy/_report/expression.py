"""One pass over the matrix: every cell's depth, and a few genes in the cells that are drawn."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique
from scipy import sparse

from .._core.expression.gene_stats import log_values
from .._core.expression.normalize import Scaling
from .._input.fields import read_column, suggest
from .._input.source import gene_names
from .._results.expression import open_expression
from .columns import Numbers
from .results import CLASSIFY, EMBED, MARKERS, PROJECT, Results

DEPTH, DETECTED = "/depth", "/detected"
_MAX_GENES = 1_000  # bounds the memory for the drawn cells' values
_DEPTH_COLUMNS = ("total_counts", "n_counts")  # where Scanpy's QC leaves the depth


@dataclass(frozen=True)
class Expression:
    columns: dict[str, Numbers] = field(default_factory=dict)
    genes: Sequence[str] = ()
    values: sparse.csc_array | None = None  # the drawn cells by `genes`
    problem: str = ""  # why the matrix could not be read


def read_expression(
    adata: AnnData, found: Results, asked: Sequence[str], markers: Sequence[str], rows: np.ndarray
) -> Expression:
    """For the ascending `rows`: the genes `asked` for, then the `markers` that the matrix has."""
    readers = [result for tool in (MARKERS, EMBED, CLASSIFY, PROJECT) for result in found.of(tool)]
    params = readers[0].params if readers else {}
    transform = str(params.get("transform", "auto")).replace("paper", "auto")
    try:
        layer, use_raw = params.get("layer"), bool(params.get("use_raw")) or None
        source = open_expression(adata, layer, use_raw, transform, asked=asked, quiet=True)
    except (KeyError, ValueError) as error:
        # A saved reference has no matrix, and its results are still worth showing.
        if asked:
            raise
        return Expression(problem=str(error.args[0]))
    names = make_index_unique(pd.Index(gene_names(source.var)))
    for name in pd.Index(asked).difference(names):
        near = suggest(name, [*adata.obs.columns, *names])
        raise KeyError(f"{name!r} is neither a column of adata.obs nor a gene. {near}")
    wanted = names.get_indexer(list(dict.fromkeys([*asked, *markers])))
    wanted = wanted[wanted >= 0][:_MAX_GENES]

    totals, parts = np.empty((2, adata.n_obs), np.float32), {}
    work = partial(_scan, source.cells.read.scaling, rows, wanted)
    for span, (sums, values) in source.matrix.map(work, "Reading genes"):
        totals[:, span], parts[span.start] = sums, values
    columns = {DETECTED: Numbers("Genes detected", totals[1], "Genes above 0 in the cell.", "log")}
    stored = [key for key in _DEPTH_COLUMNS if key in adata.obs.columns]
    if source.params["unit"] == "counts":
        columns = {DEPTH: Numbers("Depth", totals[0], "Counts in the cell.", "log"), **columns}
    elif stored:
        depth = pd.to_numeric(read_column(adata, stored[0]), errors="coerce").to_numpy(float)
        columns = {DEPTH: Numbers("Depth", depth, f"From {stored[0]}.", "log"), **columns}
    values = sparse.vstack([parts[start] for start in sorted(parts)], format="csc")
    return Expression(columns, list(names[wanted]), values)


def _scan(
    scaling: Scaling, rows: np.ndarray, genes: np.ndarray, block: sparse.csr_array, span: slice
) -> tuple[np.ndarray, sparse.csr_array]:
    drawn = block[rows[slice(*np.searchsorted(rows, [span.start, span.stop]))] - span.start]
    sums = np.stack([block.sum(axis=1), (block > 0).sum(axis=1)])
    return sums, log_values(drawn, scaling)[:, genes]
