"""A minimum spanning tree over the centres of small groups of cells, with cells on its edges."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist

from ..neighbors.graph import group_means, kmeans

_TELLING = 4  # leading principal axes that tell duplicates from distinct cells


@dataclass(frozen=True)
class Backbone:
    edges: np.ndarray  # pairs of nodes
    lengths: np.ndarray  # of the edges
    apart: np.ndarray  # nodes by nodes, along the tree
    edge: np.ndarray  # the edge that each cell lies on
    along: np.ndarray  # how far along it: below 0 or above 1 only beyond a tip

    @property
    def offsets(self) -> np.ndarray:
        """From each cell to the two ends of its edge."""
        return abs(np.column_stack([self.along, 1 - self.along])) * self.lengths[self.edge, None]

    def distances(self, cells: np.ndarray) -> np.ndarray:
        """From each of `cells` to every cell, along the tree."""
        ends, offsets = self.edges[self.edge], self.offsets
        to_nodes = (self.apart[ends[cells]] + offsets[cells, :, None]).min(axis=1)
        found = np.minimum(*(to_nodes[:, ends[:, side]] + offsets[:, side] for side in (0, 1)))
        direct = abs(self.along[cells, None] - self.along) * self.lengths[self.edge]
        return np.where(self.edge[cells, None] == self.edge, direct, found)


def split(points: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    """Each cell's group, from 0 with none empty: `k` groups, or fewer if cells are duplicates."""
    # Rounded, so that every cell counted as distinct is distinct to k-means too.
    unique = len(np.unique(points[:, :_TELLING].round(4), axis=0))
    if unique == 1:
        return np.arange(len(points)) % 2
    return np.unique(kmeans(points, min(k, unique), rng).labels_, return_inverse=True)[1]


def scatter(points: np.ndarray, groups: np.ndarray) -> float:
    """The root mean square distance from a cell to the centre of its group."""
    return float(np.sqrt(np.square(points - group_means(points, groups)[groups]).sum(1).mean()))


def span(points: np.ndarray, centres: np.ndarray) -> Backbone:
    """The tree over at least two `centres`, with each cell on its nearest edge."""
    centres = centres.astype(np.float64)
    # To SciPy a length of 0 is no edge at all.
    tree = csgraph.minimum_spanning_tree(np.triu(cdist(centres, centres) + 1e-6, 1)).tocoo()
    edges = np.column_stack([tree.row, tree.col])
    starts, steps = centres[tree.row], centres[tree.col] - centres[tree.row]
    dots = points @ steps.T - (starts * steps).sum(axis=1)
    along = dots / tree.data**2
    inside = along.clip(0, 1)
    off = cdist(points, starts, "sqeuclidean") - 2 * inside * dots + (inside * tree.data) ** 2
    edge = off.argmin(axis=1)
    tip = (np.bincount(edges.ravel()) == 1)[edges[edge]]
    low, high = np.where(tip, [-np.inf, np.inf], [0, 1]).T
    along = along[np.arange(len(points)), edge].clip(low, high)
    apart = csgraph.shortest_path(sparse.csr_matrix(tree), directed=False)
    return Backbone(edges, tree.data, apart, edge, along)
