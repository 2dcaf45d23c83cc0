"""Points on the leading principal axes of a sample, where a search costs less."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .runtime import parallel, spans

_DIMENSIONS, _BLOCK = 40, 2**14


def compactor(sample: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """The projection that gives `sample` a variance of 1. Members repeat each other's axes."""
    centre = sample.mean(axis=0, dtype=np.float64)
    centred = sample - centre
    if sample.shape[1] > len(sample):
        axes = np.linalg.svd(centred, full_matrices=False)[2].T
    else:
        axes = np.linalg.eigh(centred.T @ centred)[1][:, ::-1]
    axes = axes[:, :_DIMENSIONS] / (np.sqrt(centred.var(axis=0).sum()) or 1)
    return partial(_project, centre.astype(np.float32), axes.astype(np.float32))


def _project(centre: np.ndarray, axes: np.ndarray, points: np.ndarray) -> np.ndarray:
    out = np.empty((len(points), axes.shape[1]), np.float32)

    def turn(rows: slice) -> None:
        out[rows] = (points[rows] - centre) @ axes

    list(parallel(turn, spans(len(points), _BLOCK)))
    return out
