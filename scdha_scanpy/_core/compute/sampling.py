"""The one stratified sampler."""

import numpy as np
import pandas as pd


def stratified(order: np.ndarray, groups: np.ndarray, size: int, floor: float = 0.5) -> np.ndarray:
    """Up to `size` of the rows in the random `order`, in that order. `groups` has their codes.

    Each group gets at least `floor` of an equal share, or all its rows, and otherwise its
    proportion of the sample.
    """
    codes = groups[order]
    if len(order) <= size or not codes.any():
        return order[:size]
    sizes = np.bincount(codes)
    rank = pd.Series(codes).groupby(codes).cumcount().to_numpy()
    promised = max(1, int(floor * size / np.count_nonzero(sizes)))
    priority = np.where(rank < promised, rank - promised, (rank + 0.5) / sizes[codes])
    return order[np.sort(np.argsort(priority, kind="stable")[:size])]


def sample_rows(codes: np.ndarray, limit: int) -> np.ndarray:
    """Up to `limit` ascending rows, always the same ones, in proportion but with no class lost."""
    return np.sort(stratified(np.random.default_rng(0).permutation(len(codes)), codes, limit, 0.1))
