"""Telling a group of cells from one population: by a valley, or against a Gaussian cloud."""

from dataclasses import dataclass, field

import numpy as np

from ..neighbors.graph import indicator, leiden
from .network import connect

_NULL_CELLS = 1_500  # on which a group is compared with its null
_WINDOW = 0.125  # half its width, in distances between the two centres
_BETWEEN = (0.35, 0.5, 0.65)  # where a valley is looked for


@dataclass(frozen=True)
class Null:
    """The landmarks. Groups of them are named by masks over the leaves."""

    members: np.ndarray  # members by cells by dimensions
    compact: np.ndarray
    homes: np.ndarray
    seed: int
    device: str
    _known: dict[bytes, float] = field(default_factory=dict)

    def valley(self, first: np.ndarray, second: np.ndarray) -> float:
        """The density between two groups over that at their centres, in the member with the most.

        A single population has at least 1. Two standard errors are added, so that chance makes no
        valley among few cells.
        """
        found = []
        for member in self.members:
            near, far = member[first[self.homes]], member[second[self.homes]]
            origin, axis = near.mean(axis=0), far.mean(axis=0) - near.mean(axis=0)
            places = (np.vstack([near, far]) - origin) @ axis / (axis @ axis + 1e-12)
            counts = (np.abs(places[:, None] - [0, 1, *_BETWEEN]) < _WINDOW).sum(axis=0)
            low = counts[2:].min() + 1
            found.append((low + 2 * np.sqrt(low)) / max(1, counts[:2].min()))
        return float(max(found))

    def excess(self, group: np.ndarray) -> float:
        if (key := group.tobytes()) not in self._known:
            points = self.compact[group[self.homes]]
            self._known[key] = excess_structure(points, self.seed, self.device)
        return self._known[key]


def excess_structure(points: np.ndarray, seed: int, device: str) -> float:
    """How many times nearer to a modularity of 1 `points` come than a Gaussian cloud does.

    The cloud has their number and covariance, so a population that is merely long or flat gets 1.
    """
    points = points[:_NULL_CELLS]
    variances = np.linalg.eigvalsh(np.atleast_2d(np.cov(points.T))).clip(0)
    cloud = np.random.default_rng(seed).standard_normal(points.shape) * np.sqrt(variances)
    return _shortfall(cloud.astype(np.float32), seed, device) / _shortfall(points, seed, device)


def _shortfall(points: np.ndarray, seed: int, device: str) -> float:
    """1 less the modularity of the Leiden communities."""
    graph = connect(points, device)
    join = indicator(leiden(graph, 1.0, seed))
    shares = (join @ graph @ join.T).toarray() / (graph.sum() + 1e-9)
    return float(1 - np.trace(shares) + np.square(shares.sum(axis=0)).sum())
