"""A minimum spanning tree over the centres of small groups of cells, with cells on its edges."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster.vq import vq
from scipy.spatial.distance import cdist

_SAMPLED = 100  # cells for each node; with fewer, a rare type seldom gets a node
_CANDIDATES = 4  # for each k-means++ seed; the best is kept, so that few seeds fall on outliers
_ROUNDS = 6  # of Lloyd's algorithm: the trees are averaged, so none needs to converge


@dataclass(frozen=True)
class Backbone:
    edges: np.ndarray  # pairs of nodes
    lengths: np.ndarray  # of the edges
    apart: np.ndarray  # nodes by nodes, along the tree
    edge: np.ndarray  # the edge that each cell lies on
    along: np.ndarray  # how far along it: below 0 or above 1 only beyond a tip

    def distances(self, cells: np.ndarray, to: np.ndarray | slice = slice(None)) -> np.ndarray:
        """From each of `cells` to each of the cells `to`, along the tree."""
        ends, offsets = self._ends(cells)
        to_nodes = (self.apart[ends] + offsets[:, :, None]).min(axis=0)
        ends, offsets = self._ends(to)
        found = (to_nodes[:, ends] + offsets).min(axis=1)
        direct = abs(self.along[cells, None] - self.along[to]) * self.lengths[self.edge[to]]
        return np.where(self.edge[cells, None] == self.edge[to], direct, found)

    def _ends(self, cells: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        """The two nodes of each cell's edge, and the cell's distance from each."""
        edge, along = self.edge[cells], self.along[cells]
        return self.edges[edge].T, abs(np.stack([along, 1 - along])) * self.lengths[edge]


def place_nodes(
    points: np.ndarray, sizes: Sequence[int], rng: np.random.Generator
) -> list[np.ndarray]:
    """The k-means centres of a sample of the cells, for each k in `sizes`. Duplicates give fewer.

    On runs this small, scikit-learn's `KMeans` spends most of its time in setting up.
    """
    sample = points[rng.permutation(len(points))[: _SAMPLED * max(sizes)]]
    found = []
    for size, seeds in zip(sizes, _seeds(sample, len(sizes), max(sizes), rng), strict=True):
        centres = sample[seeds[:size]]
        for _ in range(_ROUNDS):
            owned = vq(sample, centres, check_finite=False)[0] == np.arange(len(centres))[:, None]
            shares = owned[owned.any(axis=1)].astype(sample.dtype)
            centres = shares @ sample / shares.sum(axis=1, keepdims=True)
        found.append(centres if len(centres) > 1 else centres[[0, 0]])
    return found


def _seeds(points: np.ndarray, runs: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Greedy k-means++, for all `runs` at once: `count` rows of `points` for each."""
    norms, each = np.square(points).sum(axis=1), np.arange(runs)
    drawn = rng.integers(len(points), size=(runs, 1))
    nearest, seeds = np.full((runs, len(points)), np.inf, points.dtype), []
    for _ in range(count):
        squares = norms + norms[drawn, None] - 2 * points[drawn] @ points.T
        squares = squares.clip(0, nearest[:, None])
        best = squares.sum(axis=2).argmin(axis=1)
        seeds.append(drawn[each, best])
        nearest = squares[each, best]
        totals = nearest.cumsum(axis=1)[:, None]
        drawn = (totals >= rng.random((runs, _CANDIDATES, 1)) * totals[..., -1:]).argmax(axis=2)
    return np.column_stack(seeds)


def scatter(points: np.ndarray, centres: np.ndarray) -> float:
    """The mean square distance from a cell to the nearest of `centres`."""
    return float(np.square(vq(points, centres)[1]).mean())


def span(points: np.ndarray, centres: np.ndarray) -> Backbone:
    """The tree over at least two `centres`, with each cell on its nearest edge."""
    centres = centres.astype(np.float64)
    edges, apart = _prim(cdist(centres, centres) + 1e-6)  # twin nodes still need an edge's length
    lengths = apart[*edges.T]
    starts, steps = centres[edges[:, 0]], centres[edges[:, 1]] - centres[edges[:, 0]]
    on_steps, on_starts = np.split(np.vstack([steps, starts]).astype(points.dtype) @ points.T, 2)
    dots, squares = on_steps - (starts * steps).sum(axis=1)[:, None], np.square(lengths)[:, None]
    along = dots / squares
    inside = along.clip(0, 1)
    # The square distance from each edge, less the cell's own square length.
    off = np.square(starts).sum(axis=1)[:, None] - 2 * on_starts
    edge = (off + inside * (inside * squares - 2 * dots)).argmin(axis=0)
    low, high = np.where((np.bincount(edges.ravel()) == 1)[edges], [-np.inf, np.inf], [0, 1]).T
    along = along[edge, np.arange(len(points))].clip(low[edge], high[edge])
    return Backbone(edges, lengths, apart, edge, along)


def _prim(distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The edges of the minimum spanning tree, and the distances between all nodes along it."""
    edges, apart = [], np.zeros_like(distances)
    joined = np.arange(len(distances)) == 0
    for _ in range(len(distances) - 1):
        crossing = np.where(joined[:, None] > joined, distances, np.inf)
        old, new = divmod(int(crossing.argmin()), len(distances))
        apart[new] = apart[:, new] = joined * (apart[old] + distances[old, new])
        joined[new] = True
        edges.append((old, new))
    return np.array(edges), apart
