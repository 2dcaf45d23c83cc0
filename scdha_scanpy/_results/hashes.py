"""Hashes of rows and of whole arrays. They are stored in files, so they must never change."""

import hashlib
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._core.compute.runtime import parallel, spans

_BLOCK_ROWS = 2**15
_CACHED_ROWS = 2**9  # so many stay in the processor's cache while they are transposed
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing: 2**64 over the golden ratio


def as_rows(values: Any) -> np.ndarray:
    """An entry of `obsm` or a column of `obs` as a 2-D array in memory."""
    if isinstance(values, pd.DataFrame) and all(kind.kind in "biuf" for kind in values.dtypes):
        values = values.to_numpy(np.float32, na_value=np.nan)  # nullable columns would be objects
    array = np.asarray(values.toarray() if sparse.issparse(values) else values)
    return array.reshape(len(array), -1)


def row_tags(values: Any) -> np.ndarray:
    """A 32-bit hash of each row, which follows the row through subsetting and reordering."""
    array = as_rows(values)
    tags = np.zeros(len(array), np.uint64)

    def mix(rows: slice) -> None:
        block = np.empty((array.shape[1], rows.stop - rows.start), np.float32)
        for some in spans(block.shape[1], _CACHED_ROWS):
            block[:, some] = array[rows][some].T
        if np.isnan(block.min(initial=0)):
            block[np.isnan(block)] = -1  # NaN has many bit patterns
        state = tags[rows]
        for column in block.view(np.uint32):
            state ^= column
            state *= MULTIPLIER
            state ^= state >> np.uint64(29)

    list(parallel(mix, spans(len(array), _BLOCK_ROWS)))
    return (tags >> np.uint64(32)).astype(np.uint32)


def label_tags(labels: pd.Series) -> np.ndarray:
    """A 64-bit hash of each cell's name together with its label, as text."""
    tags = np.empty(len(labels), np.uint64)
    for rows in spans(len(labels), _BLOCK_ROWS):  # pandas encodes all it is given at once
        tags[rows] = pd.util.hash_pandas_object(labels.iloc[rows].astype(str))
    return tags


def digest(*arrays: Any) -> str:
    """A hash of whole arrays, of numbers or names, in their order."""
    state = hashlib.sha256()
    for array in map(np.asarray, arrays):
        if array.dtype.kind not in "biuf":
            array = array.ravel()
            state.update("\0".join(map(str, array.tolist())).encode())
        else:
            state.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        state.update(repr(array.shape).encode())
    return state.hexdigest()[:32]
