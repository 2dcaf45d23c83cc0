"""The batches that `batch_key` names, and the ways in which they were measured differently."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._core.compute.runtime import parallel, spans
from .._core.compute.stacking import slice_rows
from .._core.expression.gaps import detections, lacking_genes
from .._core.expression.normalize import take_columns
from .fields import loaded, read_column, read_groups
from .matrix import Matrix

MAX_BATCHES = 5_000
_LOOK_CELLS, _LOOK_GENES, _LOOK_GROUPS = 1_000, 1_000, 50  # to try every column in milliseconds
BatchKey = str | Sequence[str] | None
Tally = tuple[np.ndarray, sparse.csr_array]  # each batch's cells with any count, and `detections`


@dataclass(frozen=True)
class Batches:
    key: str | list[str] | None  # as `params` records it
    codes: np.ndarray  # of each cell, from 0, in order of name
    names: list[str]

    def listed(self, some: Sequence[int] | np.ndarray) -> str:
        more = f" and {len(some) - 3} more" if len(some) > 3 else ""
        return "batch " + ", ".join(repr(self.names[batch]) for batch in some[:3]) + more


def read_batches(adata: AnnData, batch_key: BatchKey, owner: str = "adata") -> Batches:
    """With several columns, each combination of their values is a batch."""
    keys = [] if batch_key is None else list(dict.fromkeys(np.atleast_1d(batch_key).tolist()))
    codes = np.zeros(adata.n_obs, np.intp)
    if not keys:
        return Batches(None, codes, ["all"])
    for key in keys:
        pairs = codes * adata.n_obs + read_groups(adata, key, owner)
        _, first, codes = np.unique(pairs, return_index=True, return_inverse=True)
    recorded = keys if len(keys) > 1 else keys[0]
    if len(first) > MAX_BATCHES:
        raise ValueError(
            f"{owner}.obs[{recorded!r}] has {len(first):,} different values, and the limit is "
            f"{MAX_BATCHES:,} batches. Pass the column that names donors, samples or protocols."
        )
    columns = [read_column(adata, key, owner).iloc[first].map(str) for key in keys]
    return Batches(recorded, codes, [" + ".join(parts) for parts in zip(*columns, strict=True)])


def recorded_batch_keys(adata: AnnData, params: Mapping[str, Any]) -> list[str]:
    """The `batch_key` in an earlier call's `params`, while its columns are still complete."""
    given = loaded(params.get("batch_key"))
    keys = [] if given is None else [str(key) for key in np.atleast_1d(given)]
    complete = (key in adata.obs.columns and read_column(adata, key).notna().all() for key in keys)
    return keys if all(complete) else []


def likely_batches(adata: AnnData, index: np.ndarray, sample: sparse.csr_array) -> Batches:
    """Without a `batch_key`, the groups of the column that best shows an outer join, if any does.

    Any column is tried, whatever its name, if each of its groups is one run of rows, as a join
    leaves them. Clusters seldom are, and their markers must not pass for gaps.
    """
    groupings: dict[bytes, tuple[str, np.ndarray]] = {}
    rows = index[:_LOOK_CELLS]
    for key in adata.obs.columns:
        if isinstance(key, str) and getattr(adata.obs[key].dtype, "kind", "O") != "f":
            with suppress(TypeError):  # it holds lists
                codes, names = pd.factorize(read_column(adata, key).iloc[rows])
                runs = 1 + np.count_nonzero(np.diff(codes[np.argsort(rows)]))
                if 2 <= runs == len(names) <= _LOOK_GROUPS and codes.min() >= 0:
                    groupings.setdefault(codes.tobytes(), (key, codes))
    counts = {}
    if groupings:
        block = slice_rows(sample, slice(0, len(rows)))
        seen = np.bincount(block.indices[: block.nnz // 4], minlength=block.shape[1])
        block = take_columns(block, np.flatnonzero(seen >= np.sort(seen)[-_LOOK_GENES:][0]))
    for key, codes in groupings.values():
        sizes, detected = _tally(codes, codes.max() + 1, block, slice(None))
        lacking = lacking_genes(detected, sizes, declared=False)
        if lacking:
            counts[key] = sum(sizes[batch] * len(genes) for batch, genes in lacking.items())
    for key in sorted(counts, key=counts.__getitem__, reverse=True):
        with suppress(ValueError):  # other cells have no value, or too many
            return replace(read_batches(adata, key), key=None)
    return read_batches(adata, None)


def find_lacking(
    matrix: Matrix, batches: Batches, index: np.ndarray, sample: sparse.csr_array
) -> dict[int, np.ndarray]:
    """As `lacking_genes`. What the sample suggests is settled on all cells, whatever the seed."""
    count = len(batches.names)
    if count < 2:
        return {}
    tally = partial(_tally, batches.codes, count)
    parts = parallel(
        lambda rows: tally(slice_rows(sample, rows), index[rows]), spans(len(index), 1_024)
    )
    filled, detected = reduce(_added, parts)
    lacking = lacking_genes(detected, filled, declared=batches.key is not None)
    if lacking and len(index) < matrix.shape[0]:
        parts = (part for _, part in matrix.map(tally, "Comparing batches"))
        filled, detected = reduce(_added, parts)
        lacking = lacking_genes(detected, filled, declared=batches.key is not None)
    return lacking


def _added(first: Tally, second: Tally) -> Tally:
    return first[0] + second[0], first[1] + second[1]


def _tally(
    codes: np.ndarray, count: int, block: sparse.csr_array, rows: slice | np.ndarray
) -> Tally:
    filled = np.bincount(codes[rows][np.diff(block.indptr) > 0], minlength=count)
    return filled, detections(block, codes[rows], count)
