"""Putting a query and a reference in one space: by a joint embedding, or by a saved model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from anndata import AnnData
from scipy import sparse

from .._core.compute.runtime import info
from .._core.embed.model import Encode, fit_model, restricted_model, with_batches, with_level
from .._core.embed.settings import DEFAULT
from .._core.expression.cells import Cells, Reader, draw, shuffled
from .._core.expression.gene_filter import score_genes
from .._core.expression.gene_stats import block_sums, column_sums, gene_stats, top_genes
from .._core.expression.normalize import reduce_rows
from .embedding import read_embedding
from .genes import match_genes, other_names
from .matrix import Matrix
from .model import unpack
from .source import Source, gene_names, open_source

MIN_COMMON_GENES = 50
MIN_MODEL_SHARE = 0.5
_QUERY_SAMPLE, _REFERENCE_SAMPLE = 3_000, 5_000
# The vote is refined afterwards, so a shorter training is enough.
_JOINT = replace(DEFAULT, filter_steps=50, steps=50)


@dataclass(frozen=True)
class Space:
    encode: Encode  # takes blocks of the query into it
    sample: tuple[sparse.csr_array, np.ndarray]  # some query cells' 0-to-1 values and batches
    reference: np.ndarray  # latents
    rows: np.ndarray  # which cells of the reference those are
    values: sparse.csr_array | None  # their 0-to-1 values, on the joint route
    params: dict[str, Any]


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
    return draw(order[codes[order] >= 0], codes.clip(0).astype(int), _REFERENCE_SAMPLE)


def open_query(adata: AnnData, seed: int, transform: str | None, **reading: Any) -> Source:
    return open_source(
        adata, transform=transform or "auto", size=_QUERY_SAMPLE, seed=seed, **reading
    )


def _names(source: Source) -> list[np.ndarray]:
    return [gene_names(source.var), *other_names(source.var)]


def _too_few(problem: str, query: np.ndarray, reference: np.ndarray, remedy: str) -> ValueError:
    def examples(names: np.ndarray) -> str:
        return ", ".join(map(repr, names[:: len(names) // 4 + 1]))

    return ValueError(
        f"{problem} The query's genes are named like {examples(query)}, the reference's like "
        f"{examples(reference)}. Use one kind of name in `var_names` or in a column of "
        f"`var`{remedy}."
    )


def _depth(cells: Cells, columns: np.ndarray) -> float:
    """The depth that the median cell has in `columns` alone."""
    sample, scaling = cells.sample[:500], cells.read.scaling
    sample.data = scaling.linear(sample.data)
    shares = sample[:, columns].sum(axis=1) / (
        reduce_rows(np.add, sample.data, sample.indptr) + 1e-30
    )
    return float(f"{scaling.depth * np.median(shares):.3g}")


def joint_space(
    query: Source, reference: AnnData, rows: np.ndarray, seed: int, device: str, **reading: Any
) -> Space:
    """The paper's route: one model for the query and the reference's `rows`, on common genes."""
    known = open_source(reference, size=500, seed=seed, use_raw=None, owner="reference", **reading)
    order = known.cells.read.columns
    names, level = [n[order] for n in _names(known)], column_sums(known.cells.sample)[order]
    ours, theirs, _ = match_genes(_names(query), names, column_sums(query.cells.sample), level)
    theirs = order[theirs]
    if len(ours) < min(MIN_COMMON_GENES, max(len(order), len(query.genes))):
        problem = (
            f"Only {len(ours)} genes are in both data sets, and {MIN_COMMON_GENES} are needed."
        )
        raise _too_few(problem, query.genes, known.genes, "")
    info(f"{len(ours):,} genes are in both data sets.")
    depth = min(filter(None, [_depth(query.cells, ours), _depth(known.cells, theirs)]), default=0)

    def reader(side: Source, columns: np.ndarray) -> Reader:
        scaling = side.cells.read.scaling
        return Reader(replace(scaling, depth=depth if scaling.depth else 0, minmax=False), columns)

    old, flat = reader(known, theirs)(known.matrix.rows(rows))
    old, rows = old[~flat], rows[~flat]
    cells = replace(query.cells, read=reader(query, ours))
    new, new_batches = cells.pool()
    if len(rows) < 2 or not len(new_batches):
        raise ValueError(
            "The genes that both data sets have are not expressed. Check the matrices."
        )
    # The reference is batch 0, and stays where it is.
    batches = np.concatenate([np.zeros(len(rows), np.intp), new_batches + 1])
    rng = np.random.default_rng(seed)
    mixed = rng.permutation(len(batches))
    values, batches = sparse.vstack([old, new], format="csr")[mixed], batches[mixed]
    stats = gene_stats([block_sums(values, batches, batches.max() + 1)])
    found = score_genes(
        lambda some: (values[:, some], batches), stats, _JOINT.genes, _JOINT, rng, device
    )
    genes = top_genes(found.score, _JOINT.genes)
    model, _ = fit_model(values[:, genes], batches, found.weight[genes], _JOINT, rng, device, 0)
    old = old[:, genes]
    return Space(
        Encode(model, cells.read, genes, cells.batches + 1, device),
        (new[:, genes], new_batches + 1),
        model.latents(old, np.zeros(len(rows), np.intp), device),
        rows,
        old,
        {"reference_unit": known.params["unit"], "n_common_genes": len(ours)},
    )


def saved_space(query: Source, reference: AnnData, use_rep: str, seed: int, device: str) -> Space:
    """The saved route: the reference's own model and coordinates, with no training."""
    if not isinstance(reference, AnnData):
        raise TypeError(f"`reference` must be an AnnData, not {type(reference).__name__}.")
    embedding = read_embedding(reference, use_rep, "reference")
    if "model" not in embedding.record:
        raise ValueError(
            f"reference.obsm[{use_rep!r}] has no scDHA model. Run `tl.dha_embed` on it."
        )
    saved = unpack(embedding.record.get("model"), "The reference's model")
    ours, theirs, _ = match_genes(
        _names(query), saved.names, column_sums(query.cells.sample), saved.shares
    )
    present = np.isin(saved.positions, theirs)
    overlap = f"The query has {present.sum():,} of the model's {len(present):,} genes"
    if present.mean() < MIN_MODEL_SHARE:
        remedy = ", or use tl.dha_classify(route='joint'), which needs fewer"
        problem = f"{overlap}, and {MIN_MODEL_SHARE:.0%} are needed."
        raise _too_few(problem, query.genes, saved.names[0], remedy)
    info(f"{overlap}.")
    share = 1.0 if len(theirs) == len(saved.shares) else float(saved.shares[theirs].sum())
    scaling = query.cells.read.scaling
    if scaling.log:  # else the caller asked for the values as they are
        # A model that took its values as they were gets the query's as they are.
        base = scaling.base if saved.scaling.log else 0.0
        scaling = replace(saved.scaling, base=base, depth=saved.scaling.depth * share)
    cells = replace(query.cells, read=Reader(replace(scaling, minmax=saved.scaling.minmax), ours))
    genes = np.searchsorted(theirs, saved.positions[present])
    sample = cells.pool(genes)
    model = restricted_model(saved.model, present)
    if saved.scaling.minmax and len(theirs) < len(saved.shares):
        model = with_level(model)
    model = with_batches(model, *sample, np.random.default_rng(seed), device)
    params = {
        "n_common_genes": len(ours),
        "n_model_genes": len(present),
        "n_model_genes_found": len(genes),
        "n_members": embedding.n_members,
        "reference_model": embedding.record["model"]["checksum"],
    }
    encode = Encode(model, cells.read, genes, cells.batches, device)
    return Space(encode, sample, embedding.points, np.arange(reference.n_obs), None, params)
