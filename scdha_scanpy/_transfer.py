"""Putting a query and a reference in one space: by a joint embedding, or by a saved model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from anndata import AnnData
from scipy import sparse

from ._core.cells import Cells, Reader, draw, read_rows, shuffled
from ._core.embed import Encode, encode_all, fit_model, restricted_model, with_batches
from ._core.gene_filter import score_genes
from ._core.gene_stats import column_sums, top_genes
from ._core.normalize import reduce_rows
from ._core.runtime import info
from ._core.settings import DEFAULT
from ._embedding import read_embedding
from ._genes import match_genes, other_names
from ._model import unpack
from ._source import Source, gene_names, open_source

MIN_COMMON_GENES = 50
MIN_MODEL_SHARE = 0.5
_QUERY_SAMPLE, _REFERENCE_SAMPLE = 3_000, 5_000


@dataclass(frozen=True)
class Shared:
    """Latents of both sides in one space."""

    query: np.ndarray
    reference: np.ndarray
    rows: np.ndarray  # which cells of the reference these are
    flat: np.ndarray  # query cells with no expression in the common genes
    n_members: int
    params: dict[str, Any]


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
        f"{examples(reference)}. Use one kind of name in `var_names` or in a column of `var`{remedy}."
    )


def _depth(cells: Cells, columns: np.ndarray) -> float:
    """The depth that the median cell has in `columns` alone."""
    sample, scaling = cells.sample[:500], cells.read.scaling
    sample.data = scaling.linear(sample.data)
    shares = sample[:, columns].sum(axis=1) / (
        reduce_rows(np.add, sample.data, sample.indptr) + 1e-30
    )
    return float(f"{scaling.depth * np.median(shares):.3g}")


def embed_jointly(
    query: Source, reference: AnnData, codes: np.ndarray, seed: int, device: str, **reading: Any
) -> Shared:
    """The paper's route: one model for both, on their common genes. `codes` is -1 if unlabelled."""
    known = open_source(reference, size=500, seed=seed, owner="reference", **reading)
    levels = [column_sums(side.cells.sample) for side in (query, known)]
    order = known.cells.read.columns
    ours, theirs = match_genes(
        _names(query), levels[0], [n[order] for n in _names(known)], levels[1][order]
    )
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
        return Reader(replace(scaling, depth=depth if scaling.depth else 0), columns)

    labelled = shuffled(reference.obs_names.to_numpy(), seed)
    labelled = labelled[codes[labelled] >= 0]
    rows = draw(labelled, codes.clip(0), _REFERENCE_SAMPLE)
    read, new = reader(known, theirs), replace(query.cells, read=reader(query, ours))
    old_values, flat = read(read_rows(known.matrix, rows))
    old_values, rows = old_values[~flat], rows[~flat]
    new_values, new_batches = new.pool()
    if not len(rows) or not len(new_batches):
        raise ValueError(
            "The genes that both data sets have are not expressed. Check the matrices."
        )
    values = sparse.vstack([old_values, new_values], format="csr")
    batches = np.concatenate([np.zeros(len(rows), np.intp), new_batches + 1])
    rng = np.random.default_rng(seed)
    mixed = rng.permutation(len(batches))
    values, batches = values[mixed], batches[mixed]
    genes = top_genes(
        score_genes(values, batches, DEFAULT.genes, DEFAULT, rng, device)[0], DEFAULT.genes
    )
    model, _ = fit_model(values[:, genes], batches, DEFAULT, rng, device, first=0)
    latent, flat, _ = encode_all(
        query.matrix, Encode(model, new.read, genes, new.batches + 1, device)
    )
    voters = model.latents(old_values[:, genes], np.zeros(len(rows), np.intp), device)
    params = {"reference_unit": known.params["unit"], "n_common_genes": len(ours)}
    return Shared(latent, voters, rows, flat, DEFAULT.models, params)


def embed_by_model(
    query: Source, reference: AnnData, use_rep: str, seed: int, device: str
) -> Shared:
    """The saved route: the reference's own model and coordinates, with no training."""
    embedding = read_embedding(reference, use_rep, "reference")
    if not embedding.record:
        raise ValueError(
            f"reference.obsm[{use_rep!r}] has no scDHA model. Run `tl.dha_embed` on it."
        )
    saved = unpack(embedding.record.get("model"), "The reference's model")
    ours, theirs = match_genes(
        _names(query), column_sums(query.cells.sample), saved.names, saved.shares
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
        scaling = replace(saved.scaling, base=scaling.base, depth=saved.scaling.depth * share)
    cells = replace(query.cells, read=Reader(scaling, ours))
    genes = np.searchsorted(theirs, saved.positions[present])
    model = restricted_model(saved.model, present)
    model = with_batches(model, *cells.pool(genes), np.random.default_rng(seed), device)
    latent, flat, _ = encode_all(
        query.matrix, Encode(model, cells.read, genes, cells.batches, device)
    )
    params = {
        "n_common_genes": len(ours),
        "n_model_genes": len(present),
        "model_share": present.mean(),
    }
    rows = np.arange(reference.n_obs)
    return Shared(latent, embedding.points, rows, flat, embedding.n_members, params)
