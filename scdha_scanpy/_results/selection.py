"""The gene selection that `dha_filter` makes and `dha_embed` uses, and the fields it fills."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from anndata import AnnData
from scipy import sparse

from .._core.embed.settings import PRESETS, Settings, settings_for
from .._core.expression.cells import Reader
from .._core.expression.rare import unusual_cells
from .._core.expression.selection import select_genes
from .._input.fields import Mask, masked_columns, one_of
from .._input.genes import positions_in
from .._input.ignore import Ignore, ignoring
from .._input.source import Source, gene_names, open_source, refuse_flat
from . import keys as _keys
from .hashes import MULTIPLIER
from .provenance import fingerprint

MIN_CELLS = 3


def open_for_fit(
    adata: AnnData, preset: str, transform: str | None, key_added: str, **options: Any
) -> tuple[Source, Settings]:
    """Check that a model can be fitted, and draw the even part of its sample."""
    one_of("preset", preset, PRESETS)
    if adata.n_obs < MIN_CELLS:
        raise ValueError(
            f"The AnnData has {adata.n_obs} cell(s), and a model needs at least {MIN_CELLS}. "
            "To label a few cells from a reference, use tl.dha_classify."
        )
    if options["layer"] in (_keys.LAYER, key_added) and options["layer"] in adata.layers:
        raise ValueError(
            f"layers[{options['layer']!r}] is where scDHA shows its own scaled values. Pass the "
            "`layer` with expression, or a `key_added` that differs from it."
        )
    ignore: Ignore = options.pop("ignore", None)
    if preset == "paper" and ignore is not None and len(ignore):
        raise ValueError("The paper has no step for `ignore`. Use the default preset with it.")
    settings = settings_for(preset, adata.n_obs)
    # Where an even sample holds half of every rare type, a search for them would add little.
    size = settings.pool - settings.unusual * (adata.n_obs > 2 * settings.pool)
    source = open_source(adata, transform=transform or settings.transform, size=size, **options)
    refuse_flat(adata, source.cells.flat_rows())
    read = source.cells.read
    read = Reader(replace(read.scaling, minmax=settings.minmax), read.columns)
    source = replace(source, cells=replace(source.cells, read=read))
    return ignoring(adata, source, ignore), settings


@dataclass(frozen=True)
class Selection:
    source: Source  # with the unusual cells added to its sample
    genes: np.ndarray  # ascending positions among `source.genes`
    weights: np.ndarray  # of those genes
    record: dict[str, Any]  # what goes to `uns`

    def var(self, adata: AnnData, stem: str) -> dict[str, np.ndarray]:
        """Which genes are used and, if the filter chose them, their scores."""
        places = var_positions(adata, self.source)
        selected = np.isin(np.arange(adata.n_vars), places[self.genes])
        if not self.record:
            return {_keys.selected(stem): selected}
        score = np.full(adata.n_vars + 1, np.nan, np.float32)  # the last takes genes not in var
        score[places] = self.record["scores"]
        return {_keys.score(stem): score[:-1], _keys.selected(stem): selected}


def var_positions(adata: AnnData, source: Source) -> np.ndarray:
    """Where each of `source.genes` is in `adata.var`, or -1 for genes that only `.raw` has."""
    columns = source.cells.read.columns
    if not source.params["use_raw"]:
        return columns
    return positions_in(gene_names(adata.var), gene_names(source.var))[columns]


def allowed_genes(adata: AnnData, source: Source, mask_var: Mask) -> np.ndarray:
    """The positions among `source.genes` that `mask_var` and the ignored programmes leave."""
    genes, ignored = np.arange(len(source.genes)), source.cells.ignored
    if mask_var is not None:
        columns = np.arange(adata.n_vars)[masked_columns(adata, mask_var)]
        genes = np.flatnonzero(np.isin(var_positions(adata, source), columns))
    for programme in ignored.programmes if ignored else ():
        genes = np.setdiff1d(genes, programme)
    if len(genes) < 2 and (ignored or mask_var is not None):
        cause = "`ignore`" if mask_var is None else "`mask_var`"
        raise ValueError(f"{cause} leaves {len(genes)} gene(s). It must leave at least 2.")
    return genes


def inputs_digest(adata: AnnData, source: Source, preset: str) -> str:
    """Changes when the cells, genes, batches, way of reading or any value of the matrix does."""
    weights = np.full(source.matrix.shape[1], MULTIPLIER)
    weights[source.cells.read.columns] = np.cumprod(weights[: len(source.genes)])
    rows = source.matrix.stack(partial(_row_hashes, weights), "Checking the matrix")
    options = [preset, *map(str, source.params.values())]
    return fingerprint(adata.obs_names, source.genes, source.cells.batches, options, rows)


def _row_hashes(weights: np.ndarray, block: sparse.csr_array, rows: slice) -> np.ndarray:
    """A polynomial hash of each row's bits, the same for any storage and order of the genes."""
    bits = block.data.view(np.uint32).astype(np.uint64)
    return sparse.csr_array((bits, block.indices, block.indptr), block.shape) @ weights


def with_rows(source: Source, rows: np.ndarray) -> Source:
    return replace(source, cells=source.cells.with_rows(rows))


def select(
    adata: AnnData,
    source: Source,
    settings: Settings,
    params: dict[str, Any],
    mask_var: Mask,
    device: str,
) -> Selection:
    """Train the gene filter. `params` has "n_top_genes", "preset" and "rng".

    With no "n_top_genes", all that `mask_var` allows are kept, and the filter only weights them.
    """
    allowed = allowed_genes(adata, source, mask_var)
    unusual = unusual_cells(source.cells, settings.pool)
    rng = np.random.default_rng([params["rng"], 1])
    scores = np.zeros(len(source.genes), np.float32)
    source = with_rows(source, unusual)
    count = params.get("n_top_genes", len(allowed))
    found, best = select_genes(source.cells, allowed, count, settings, rng, device)
    if "n_top_genes" not in params:
        return Selection(source, allowed, found.weight, {})
    scores[allowed], genes = found.score, allowed[best]
    record = {
        "params": {**source.params, **params},
        "genes": source.genes[genes],
        "positions": genes,
        "scored_genes": source.genes,
        "scores": scores,
        "weights": found.weight[best],
        "losses": found.losses,
        "unusual_cells": unusual,
    }
    if mask_var is not None:
        record["allowed"] = allowed
    return Selection(source, genes, record["weights"], record)
