"""Scaling each row of a dense array by itself. A constant row becomes zeros."""

import numpy as np


def zscore(rows: np.ndarray) -> np.ndarray:
    """Mean 0 and population standard deviation 1."""
    rows = rows.astype(np.float64)
    return _rescale(rows, rows.mean(axis=1), rows.std(axis=1))


def unit_range(rows: np.ndarray) -> np.ndarray:
    """Smallest value 0 and largest 1."""
    rows = rows.astype(np.float64)
    return _rescale(rows, rows.min(axis=1), np.ptp(rows, axis=1))


def _rescale(rows: np.ndarray, origin: np.ndarray, unit: np.ndarray) -> np.ndarray:
    rows -= origin[:, None]
    rows /= np.where(unit > 0, unit, 1)[:, None]
    return rows.astype(np.float32)
