"""Opening a query, and a reference by its matrix or by what `dha_embed` stored in it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from ..._core.compute.sampling import stratified
from ..._core.expression.cells import shuffled
from ..._core.expression.gene_stats import column_sums
from ..._core.expression.normalize import Scaling
from ..._core.transfer.keep import true_scaling
from ..._input.fields import read_column
from ..._input.matrix import Matrix
from ..._input.source import Source, open_source
from ..._results.embedding import Embedding, read_embedding
from ..._results.kept_cells import labelled, unpack_cells
from .common_genes import Genes

MAX_CLASSES = 2_000
_QUERY_SAMPLE, _REFERENCE_SAMPLE = 5_000, 5_000  # cells to fit on
_UNIT_SAMPLE = 500  # cells that show a reference's unit
_LEAST_KEPT = 100  # cells; a subset that holds fewer of them is better served by its latents


@dataclass(frozen=True)
class Known:
    """Cells of the reference as they are stored, and the row of `reference.obs` for each."""

    values: sparse.csr_array
    scaling: Scaling
    genes: Genes
    rows: np.ndarray


def open_query(adata: AnnData, seed: int, transform: str | None, **reading: Any) -> Source:
    return open_source(
        adata, transform=transform or "auto", size=_QUERY_SAMPLE, seed=seed, **reading
    )


def reading_of(source: Source) -> Scaling:
    """The paper's rule leaves some counts unlogged, so two sides under it may not be comparable."""
    scaling = source.cells.read.scaling
    paper = source.params["transform"] == "paper"
    return true_scaling(source.cells.sample, scaling) if paper else scaling


def _require_anndata(reference: AnnData) -> None:
    if not isinstance(reference, AnnData):
        raise TypeError(f"`reference` must be an AnnData, not {type(reference).__name__}.")


def read_labels(reference: AnnData, key: str) -> pd.Categorical:
    _require_anndata(reference)
    labels = pd.Categorical(read_column(reference, key, "reference"))
    blank = [name for name in labels.categories if str(name).strip().lower() in ("", "nan")]
    labels = labels.remove_categories(blank).remove_unused_categories()
    if (labels.codes >= 0).sum() < 2 or len(labels.categories) > MAX_CLASSES:
        raise ValueError(
            f"reference.obs[{key!r}] labels {(labels.codes >= 0).sum():,} cell(s) with "
            f"{len(labels.categories):,} name(s). Pass a column that gives at least 2 cells a "
            f"type, with at most {MAX_CLASSES:,} types."
        )
    return labels


def has_matrix(reference: AnnData, layer: str | None) -> bool:
    """Whether expression is there. People drop it as `None`, as zeros or with the genes."""
    if layer is not None:
        return True
    try:
        matrix = reference.X
    except KeyError:  # how anndata says so for a file that is still open
        return False
    if matrix is None or reference.n_vars == 0:
        return False
    return Matrix(matrix, "reference.X").rows(np.arange(min(100, reference.n_obs))).nnz > 0


def voters(reference: AnnData, codes: np.ndarray, seed: int) -> np.ndarray:
    """A bounded sample of the labelled rows, in which small classes stay whole."""
    order = shuffled(reference.obs_names.to_numpy(), seed)
    return stratified(order[codes[order] >= 0], codes.clip(0).astype(int), _REFERENCE_SAMPLE)


def from_matrix(
    reference: AnnData, rows: np.ndarray, seed: int, **reading: Any
) -> tuple[Known, str]:
    """The cells at `rows`, and their unit."""
    source = open_source(
        reference, size=_UNIT_SAMPLE, seed=seed, use_raw=None, owner="reference", **reading
    )
    known = Known(source.matrix.rows(rows), reading_of(source), Genes.of(source), rows)
    return known, source.params["unit"]


def saved_embedding(reference: AnnData, use_rep: str) -> Embedding:
    _require_anndata(reference)
    embedding = read_embedding(reference, use_rep, "reference")
    if "model" not in embedding.record:
        raise ValueError(
            f"reference.obsm[{use_rep!r}] has no scDHA model. Run `tl.dha_embed` on it."
        )
    return embedding


def from_kept_cells(embedding: Embedding, codes: np.ndarray, voters: np.ndarray) -> Known | None:
    """The cells stored with the model, or `None` if the reference has too few of them left."""
    if (kept := unpack_cells(embedding.record)) is None:
        return None
    cells, rows = labelled(kept, embedding.points, codes, voters)
    if len(np.unique(cells)) < min(_LEAST_KEPT, len(voters) / 4):
        return None
    genes = Genes(np.arange(kept.values.shape[1]), kept.names, column_sums(kept.values))
    return Known(kept.values[cells], kept.scaling, genes, rows)
