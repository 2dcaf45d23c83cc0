"""Stratified splits and folds that accept classes of any size."""

import math
import warnings

import numpy as np


def holdout(codes: np.ndarray, test_size: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Ascending training and test rows. A class of one stays in training."""
    from sklearn.model_selection import train_test_split

    sizes = np.bincount(codes)
    shared = np.flatnonzero(sizes[codes] > 1)
    classes = np.count_nonzero(sizes > 1)
    # scikit-learn wants at least as many rows as classes on each side.
    n_test = int(np.clip(math.ceil(test_size * len(codes)), classes, len(shared) - classes))
    _, test = train_test_split(
        shared, test_size=n_test, stratify=codes[shared], random_state=seed % 2**32
    )
    return np.setdiff1d(np.arange(len(codes)), test), np.sort(test)


def folds(codes: np.ndarray, n_folds: int, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Stratified folds, no more than the largest class has members: none if that is one."""
    from sklearn.model_selection import StratifiedKFold

    n_folds = min(n_folds, np.bincount(codes).max())
    if n_folds < 2:
        return []
    with warnings.catch_warnings():
        # A class with fewer members than folds is simply absent from some folds.
        warnings.filterwarnings("ignore", "The least populated class|The number of unique classes")
        splitter = StratifiedKFold(n_folds, shuffle=True, random_state=seed % 2**32)
        return list(splitter.split(codes, codes))
