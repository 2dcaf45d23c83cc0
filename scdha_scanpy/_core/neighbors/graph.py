"""Graphs over nearest neighbours, and their communities."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from ..compute.runtime import parallel, spans
from ..compute.stacking import slice_rows, stack_rows

if TYPE_CHECKING:
    from sklearn.cluster import KMeans

_IGRAPH_LOCK = threading.Lock()  # igraph has one random generator for the process
_BLOCK = 2**14
_MARKED_ROWS = 128
_BISECTIONS = 16  # of a range of 100,000-fold, which finds each cell's bandwidth to 0.02%


def unit_rows(points: np.ndarray) -> np.ndarray:
    return points / np.maximum(np.linalg.norm(points, axis=-1, keepdims=True), 1e-12)


def indicator(labels: np.ndarray, count: int | None = None) -> sparse.csr_array:
    """Groups by cells, with a 1 where the cell belongs. Times a matrix, it sums each group."""
    n = len(labels)
    shape = (count or int(labels.max()) + 1, n)
    return sparse.csc_array((np.ones(n, np.float32), labels, np.arange(n + 1)), shape).tocsr()


def group_means(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    sums = indicator(labels) @ points
    return sums / np.bincount(labels).clip(1)[:, None].astype(np.float32)


def neighbor_matrix(index: np.ndarray, values: np.ndarray) -> sparse.csr_array:
    n, k = index.shape
    ends = np.arange(n + 1, dtype=index.dtype) * k
    return sparse.csr_array((values.ravel(), index.ravel(), ends), shape=(n, n), copy=True)


def shared_neighbors(index: np.ndarray) -> sparse.csr_array:
    """Join neighbours, weighted by the Jaccard overlap of their neighbourhoods."""
    n, k = index.shape
    own = np.column_stack([np.arange(n, dtype=index.dtype), index])  # a cell, then its neighbours
    shared, marks = np.empty((n, k), np.uint8), np.zeros(_MARKED_ROWS * n, np.uint8)
    for rows in spans(n, _MARKED_ROWS):  # mark each cell's own, and count those of its neighbours
        starts = n * np.arange(rows.stop - rows.start)[:, None]
        marks[own[rows] + starts] = 1
        found = marks.take(own.take(index[rows], axis=0) + starts[:, :, None])
        shared[rows] = np.einsum("ijk->ij", found)
        marks[own[rows] + starts] = 0
    directed = neighbor_matrix(index, shared / (np.float32(2 * (k + 1)) - shared))
    directed.sort_indices()
    return directed.maximum(directed.T)


def fuzzy_graph(index: np.ndarray, distance: np.ndarray) -> sparse.csr_array:
    """UMAP's connectivities, which Scanpy's tools expect, without UMAP's compile time.

    An edge's two directions combine as probabilities.
    """
    blocks = spans(len(index), _BLOCK)
    weights = np.concatenate(list(parallel(lambda rows: _memberships(distance[rows]), blocks)))
    directed = neighbor_matrix(index, weights)
    reverse = directed.T.tocsr()

    def either(rows: slice) -> sparse.csr_array:
        there, back = slice_rows(directed, rows).sorted_indices(), slice_rows(reverse, rows)
        return there + back - there.multiply(back)

    return stack_rows(parallel(either, blocks), len(index))


def _memberships(distance: np.ndarray) -> np.ndarray:
    """They fall from 1 at the nearest neighbour, and sum to log2 of the neighbourhood's size."""
    closest = np.where(distance > 0, distance, distance[:, -1:]).min(axis=1, keepdims=True)
    excess = np.maximum(distance - closest, 0)
    floor = 1e-3 * distance.mean(axis=1, keepdims=True) + np.float32(1e-12)
    low, high = np.log(floor), np.log(floor * 1e5)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        weights = np.exp(excess * -np.exp(-middle))
        wide = weights.sum(axis=1, keepdims=True) > np.log2(distance.shape[1] + 1)
        low, high = np.where(wide, low, middle), np.where(wide, middle, high)
    return weights


def kmeans(points: np.ndarray, k: int, rng: np.random.Generator, starts: int = 1) -> "KMeans":
    from sklearn.cluster import KMeans

    return KMeans(k, n_init=starts, random_state=int(rng.integers(2**31))).fit(points)


@cache
def _igraph() -> Any:
    """Its import leaves a reference cycle through the calling frames, and so through their arrays.

    A new thread has none to hold.
    """
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(import_module, "igraph").result()


def leiden(graph: sparse.csr_array, resolution: float, seed: int) -> np.ndarray:
    """Modularity communities of a symmetric graph."""
    igraph, edges = _igraph(), sparse.triu(graph, 1, format="coo")
    network = igraph.Graph(graph.shape[0], zip(edges.row.tolist(), edges.col.tolist(), strict=True))
    with _IGRAPH_LOCK:
        igraph.set_random_number_generator(random.Random(seed))
        try:
            found = network.community_leiden(
                "modularity", edges.data.tolist(), resolution=resolution, n_iterations=2
            )
        finally:
            igraph.set_random_number_generator(random)
    return np.array(found.membership)


def medoid(points: np.ndarray) -> np.ndarray:
    """The point nearest to all others. Unlike a median, it cannot lie between two islands."""
    return points[cdist(points, points).sum(axis=1).argmin()]
