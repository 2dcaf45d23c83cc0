"""Going back from an embedding to the expression that it was fitted on."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.cluster.marked import Evidence
from .._core.compute.runtime import info
from .._core.embed.descend import Recipe, embed_alone
from .._core.embed.settings import Settings
from .._core.expression.cells import Reader
from .._input.batches import recorded_batch_keys
from .._input.ignore import ignoring
from .._input.source import open_source
from .embedding import Embedding, count_members, stored_parts
from .selection import allowed_genes

ALLOWED = "allowed_genes"  # in the embedding's record, if the user limited the choice
_UNIT_SAMPLE = 100  # cells; enough to tell the unit and the median depth
_LEAST_GENES = 0.5  # of the model's; a matrix with fewer is not the one that it was fitted on


@dataclass(frozen=True)
class Expression(Evidence):
    allowed: np.ndarray  # the genes that a model may choose from


def reopen(adata: AnnData, embedding: Embedding) -> Expression | None:
    """`None` if the embedding is not from `dha_embed`, or its matrix is no longer there."""
    record = embedding.record
    if "model" not in record:
        return None
    params, model = record["params"], record["model"]
    try:
        source = open_source(
            adata,
            layer=params.get("layer"),
            use_raw=bool(params.get("use_raw")) or None,
            transform="auto" if params["transform"] == "paper" else params["transform"],
            size=_UNIT_SAMPLE,
            seed=0,
            batch_key=recorded_batch_keys(adata, params) or None,
            asked=list(model["genes"]) if ALLOWED in record else (),
            quiet=True,
        )
        source = ignoring(adata, source, params.get("ignore"), quiet=True)
    except (KeyError, ValueError) as error:
        info(f"Clustering without the genes: {error}")
        return None
    cells, genes = source.cells, pd.Index(source.genes)
    known = np.concatenate(
        [model["positions"], *(part["positions"] for part in stored_parts(model))]
    )
    known = model["all_genes"][np.unique(known)]
    used = np.flatnonzero(genes.isin(known))
    if len(used) < _LEAST_GENES * len(known) or not cells.sample.nnz:
        return None
    allowed = allowed_genes(adata, source, None)
    if ALLOWED in record:
        allowed = np.flatnonzero(genes.isin(model["all_genes"][record[ALLOWED]]))
    read = Reader(replace(cells.read.scaling, minmax=False), cells.read.columns)
    return Expression(replace(cells, read=read), used, False, allowed)


def embedded_alone(
    expression: Expression,
    rows: np.ndarray | slice,
    order: np.ndarray,
    settings: Settings,
    seed: int,
    device: str,
) -> tuple[Evidence, Embedding]:
    """Only these `rows`, in the random `order`, with an embedding that is kept nowhere."""
    cells = expression.cells
    recipe = Recipe(settings, expression.allowed, settings.genes, seed, device)
    cells, genes, latent, parts = embed_alone(
        cells, np.arange(len(cells.batches))[rows], order, recipe
    )
    places = [{"parent": part.parent, "anchor": part.place.anchor} for part in parts]
    record = {"model": {"parts": {str(number): one for number, one in enumerate(places, 1)}}}
    genes = np.unique(np.concatenate([genes, *(part.genes for part in parts)]))
    return Evidence(cells, genes, True), Embedding(latent, count_members(latent), record)
