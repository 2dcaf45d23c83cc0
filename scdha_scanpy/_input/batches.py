"""The batches that `batch_key` names, and the ways in which they were measured differently."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
from anndata import AnnData
from scipy import sparse

from .._core.compute.runtime import parallel, spans
from .._core.compute.stacking import slice_rows
from .._core.expression.gaps import detections, lacking_genes
from .fields import loaded, read_column, read_groups
from .matrix import Matrix

MAX_BATCHES = 5_000
_JOIN_COLUMNS = ("batch", "dataset", "study", "sample", "orig.ident")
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


def likely_batches(adata: AnnData) -> Batches:
    """Without a `batch_key`, those of a column that is named as people name it when joining."""
    for key in (key for key in _JOIN_COLUMNS if key in adata.obs.columns):
        with suppress(ValueError):  # it has missing values, or too many
            if len((found := read_batches(adata, key)).names) > 1:
                return replace(found, key=None)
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
    lacking = lacking_genes(detected, filled, only_lists=batches.key is None)
    if lacking and len(index) < matrix.shape[0]:
        parts = (part for _, part in matrix.map(tally, "Comparing batches"))
        filled, detected = reduce(_added, parts)
        lacking = lacking_genes(detected, filled, only_lists=batches.key is None)
    return lacking


def _added(first: Tally, second: Tally) -> Tally:
    return first[0] + second[0], first[1] + second[1]


def _tally(
    codes: np.ndarray, count: int, block: sparse.csr_array, rows: slice | np.ndarray
) -> Tally:
    filled = np.bincount(codes[rows][np.diff(block.indptr) > 0], minlength=count)
    return filled, detections(block, codes[rows], count)
