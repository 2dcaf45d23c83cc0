"""Fingerprints that tie a result to what it was computed from."""

import hashlib
from typing import Any

import numpy as np

_TAGGED_COLUMNS = 8


def row_tags(array: Any) -> np.ndarray:
    """A 32-bit hash of each row, which follows the row through subsetting and reordering."""
    array = np.asarray(array)
    array = array.reshape(len(array), -1)
    columns = np.unique(np.linspace(0, array.shape[1] - 1, _TAGGED_COLUMNS).astype(int))
    bits = np.ascontiguousarray(array[:, columns], dtype=np.float32).view(np.uint32)
    tags = np.zeros(len(array), np.uint64)
    for column in bits.T:
        tags = (tags ^ column) * np.uint64(0x9E3779B97F4A7C15)
        tags ^= tags >> np.uint64(29)
    return (tags >> np.uint64(32)).astype(np.uint32)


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
