"""Small groups of similar query cells, found without the reference."""

import numpy as np

from ..compute.pca import principal_axes
from ..neighbors.graph import kmeans, unit_rows
from .discriminant import Linear, squared_lengths

_COMPONENTS = 30
_NOISE_FLOOR = 0.05  # of the mean gene variance
_GROUPS_PER_ROOT = 1.8  # times the root of the number of cells: 80 groups of 25 in 2,000 cells
_LEAST_MEAN_SIZE = 8  # cells; smaller groups have means too noisy to judge


def fit_groups(profiles: np.ndarray, seed: int) -> Linear:
    """k-means on noise-weighted components. A cell belongs to the group that scores highest."""
    count = min(int(_GROUPS_PER_ROOT * len(profiles) ** 0.5), len(profiles) // _LEAST_MEAN_SIZE)
    centre = profiles.mean(axis=0)
    centred = profiles - centre
    variance = squared_lengths(centred.T) / len(centred)
    if count < 2 or variance.sum() < 1e-9:
        return Linear(np.zeros((len(centre), 1), np.float32), np.zeros(1, np.float32))
    axes, strengths = principal_axes(centred, _COMPONENTS, seed, rounds=2)
    noise = (variance - np.square(axes) @ strengths).clip(0) + _NOISE_FLOOR * variance.mean()
    centred /= np.sqrt(noise)
    axes, strengths = principal_axes(centred, _COMPONENTS, seed, rounds=2)
    # Each component is shrunk to its part above the weakest, which is noise.
    axes *= np.sqrt(1.001 - strengths[-1] / strengths.clip(1e-12))
    points = unit_rows(centred @ axes)
    count = min(count, len(np.unique(points[:, 0].round(5))))  # cells may be duplicates
    # scikit-learn would convert float32 anew for every seed that it draws.
    found = kmeans(points.astype(np.float64), count, np.random.default_rng(seed))
    directions = unit_rows(found.cluster_centers_.astype(np.float32))
    directions = directions[np.unique((points @ directions.T).argmax(axis=1))]
    weights = axes / np.sqrt(noise)[:, None] @ directions.T
    return Linear(weights, -centre @ weights)
