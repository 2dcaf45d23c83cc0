"""Putting a query and a reference in one space: by a joint embedding, or by a saved model."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..._core.compute.pca import compactor
from ..._core.compute.runtime import info, notice
from ..._core.embed.early_formats import with_early_batches
from ..._core.embed.joint import fit_joint
from ..._core.embed.model import Encode, encode_all, restricted_model, with_batches, with_level
from ..._core.embed.parts import Align, with_parts
from ..._core.expression.cells import Reader
from ..._core.expression.normalize import Scaling
from ..._core.transfer.profiles import at_one_depth, median_total
from ..._core.transfer.vote import vote_labels
from ..._input.genes import match_genes
from ..._input.source import Source
from ..._results.embedding import Embedding
from ..._results.kept_cells import unpack_cells
from ..._results.model import Saved, unpack
from .common_genes import Genes, check_numbers, shared_genes, too_few
from .reference import Known, reading_of

# Of a model's genes. Min-max makes every value depend on the genes that are missing.
_LEAST_SHARE, _LEAST_SHARE_MINMAX = 0.25, 0.5
_GENES_PER_COMPONENT = 1.25  # a few more equations than unknowns
_SAMPLE = 3_000  # query cells that set a batch's shift
_SAME_TOTAL = 2  # within this factor, two matrices are taken to be scaled alike


@dataclass(frozen=True)
class Space:
    encode: Encode  # takes blocks of the query into it
    reference: np.ndarray  # latents
    rows: np.ndarray  # which cells of the reference those are
    params: dict[str, Any]

    def only(self, positions: np.ndarray) -> "Space":
        return replace(self, reference=self.reference[positions], rows=self.rows[positions])


def vote_cells(
    query: Source, space: Space, labels: pd.Categorical, device: str
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's votes for all the `labels` of the reference, and which cells are flat."""
    latent, flat = encode_all(query.matrix, space.encode)
    compact = compactor(np.vstack([space.reference, latent[query.cells.index]]))
    codes, count = labels.codes[space.rows].astype(int), len(labels.categories)
    return vote_labels(compact(space.reference), codes, count, compact(latent), device), flat


def joint_space(query: Source, known: Known, seed: int, device: str) -> Space:
    """The paper's route: one model for the query and the reference, on their common genes."""
    ours, theirs = shared_genes(Genes.of(query), known.genes)
    scalings = at_one_depth(
        (query.cells.sample, reading_of(query), ours.columns),
        (known.values, known.scaling, theirs.columns),
    )
    scalings = [replace(scaling, minmax=False) for scaling in scalings]
    old, flat = Reader(scalings[1], theirs.columns)(known.values)
    old, rows = old[~flat], known.rows[~flat]
    cells = replace(query.cells.first(_SAMPLE), read=Reader(scalings[0], ours.columns))
    new, new_batches = cells.pool()
    if len(rows) < 2 or not len(new_batches):
        raise ValueError(
            "The genes that both data sets have are not expressed. Check the matrices."
        )
    model, genes = fit_joint(old, new, new_batches, np.random.default_rng(seed), device)
    encode = Encode(model, cells.read, genes, cells.batches + 1, device)
    latents = model.latents(old[:, genes], np.zeros(len(rows), np.intp), device)
    return Space(encode, latents, rows, {"n_common_genes": len(ours.columns)})


def saved_space(query: Source, embedding: Embedding, seed: int, device: str) -> Space:
    """The saved route: the reference's own model and coordinates, with no training."""
    saved = unpack(embedding.record.get("model"), "The reference's model")
    asked, known = Genes.of(query), Genes(np.arange(len(saved.shares)), saved.names, saved.shares)
    match = match_genes(asked.names, known.names, asked.levels, known.levels)
    ours, theirs = asked.columns[match.query], match.known
    present = np.isin(saved.positions, theirs)
    overlap = f"The query has {present.sum():,} of the model's {len(present):,} genes"
    if present.sum() < (least := _fewest_genes(saved)):
        remedy = ", or tl.dha_classify(route='joint'), which needs fewer"
        problem = f"{overlap}, and {least:,} are needed."
        raise too_few(problem, asked, known, len(ours), remedy)
    check_numbers(match, asked, known)
    if present.mean() < _LEAST_SHARE:
        notice(f"{overlap}. Unless they were chosen as markers, close types will mix.")
    else:
        info(f"{overlap}.")
    share = 1.0 if len(theirs) == len(saved.shares) else float(saved.shares[theirs].sum())
    scaling = _as_the_model_read(query, saved.scaling, embedding)
    scaling = replace(scaling, depth=scaling.depth * share)
    cells = replace(query.cells.first(_SAMPLE), read=Reader(scaling, ours))
    genes = np.searchsorted(theirs, saved.positions[present])
    sample = cells.pool(genes)
    model = restricted_model(saved.model, present)
    if saved.scaling.minmax and len(theirs) < len(saved.shares):
        model = with_level(model)
    rng = np.random.default_rng(seed)
    align: Align = partial(with_batches, rng=rng, device=device)
    if saved.version < 3:
        centred = not saved.scaling.minmax
        align = partial(with_early_batches, rng=rng, device=device, centred=centred)
    model = align(model, *sample)
    params = {
        "n_common_genes": len(ours),
        "n_model_genes": len(present),
        "n_model_genes_found": len(genes),
        "n_members": embedding.n_members,
        "reference_model": embedding.record["model"]["checksum"],
    }
    encode = Encode(model, cells.read, genes, cells.batches, device)
    encode = with_parts(encode, saved.parts, theirs, cells, align)
    return Space(encode, embedding.points, np.arange(len(embedding.points)), params)


def _fewest_genes(saved: Saved) -> int:
    """A share of the model's genes, or enough to solve for its components by least squares."""
    genes, components = saved.model.basis.shape
    if saved.scaling.minmax or not components:
        return math.ceil(_LEAST_SHARE_MINMAX * genes)
    return math.ceil(min(_LEAST_SHARE * genes, _GENES_PER_COMPONENT * components))


def _as_the_model_read(query: Source, model: Scaling, embedding: Embedding) -> Scaling:
    """The scaling that takes the query's values to those that the model was trained on."""
    own = reading_of(query)
    if not own.log:  # the caller asked for the values as they are
        return replace(own, minmax=model.minmax)
    kept = None if model.depth else unpack_cells(embedding.record)
    if kept is not None and kept.scaling.depth:
        # The model took its matrix with no scaling for depth, so the query must match that matrix.
        ratio = median_total(query.cells.sample[:500], own) / kept.total
        if kept.logged != bool(own.base) or not 1 / _SAME_TOTAL < ratio < _SAME_TOTAL:
            return replace(model, base=own.base, depth=kept.total, log=model.log or kept.logged)
    return replace(model, base=own.base if model.log else 0.0)
