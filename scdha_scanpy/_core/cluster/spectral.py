"""The paper's clustering: two indices for k, kNN spectral clustering and wMetaC consensus."""

import warnings

import numpy as np
from scipy import linalg, sparse
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import eigsh
from scipy.spatial.distance import squareform
from sklearn.exceptions import ConvergenceWarning

from ..compute.runtime import parallel
from ..neighbors.graph import indicator, kmeans, neighbor_matrix, unit_rows
from ..neighbors.search import nearest

_NEIGHBORS, _SUBSETS, _SUBSET_CELLS, _DENSE_CELLS = 7, 10, 500, 1000


def spectral_consensus(
    members: list[np.ndarray], n_clusters: int | None, largest_k: int, seed: int
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Labels, and the members' mean of each index for each k."""
    largest_k = max(2, min(largest_k, len(members[0]) - 1))
    seeds = np.random.SeedSequence(seed).spawn(len(members))

    def cluster(i: int) -> tuple[np.ndarray, np.ndarray]:
        rng, points = np.random.default_rng(seeds[i]), members[i]
        draws = _SUBSETS if len(points) > _SUBSET_CELLS else 1
        found = np.array(
            [indices(rng.permutation(points)[:_SUBSET_CELLS], largest_k, rng) for _ in range(draws)]
        )
        k = n_clusters or round(float(np.mean([best_k(one) for one in found])))
        vectors = _eigenvectors(points, k, pieces=k)
        return kmeans(unit_rows(vectors), k, rng, starts=10).labels_, found.mean(axis=0)

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        labels, found = zip(*parallel(cluster, range(len(members)), "Clustering"), strict=True)
    k = n_clusters or round(float(np.mean([len(np.unique(one)) for one in labels])))
    between, spike = np.mean(found, axis=0)
    evidence = {"k": np.arange(2, largest_k + 1), "index_1": between, "index_2": spike}
    return wmetac(np.column_stack(labels), k), evidence


def indices(points: np.ndarray, largest_k: int, rng: np.random.Generator) -> np.ndarray:
    """For k from 2 up: between over total sum of squares, and the rise in within from k to k+1."""
    vectors = _eigenvectors(points, largest_k + 1, pieces=largest_k)
    within, total = [], []
    for k in range(2, largest_k + 2):
        rows = unit_rows(vectors[:, :k])
        within.append(kmeans(rows, min(k, len(rows)), rng, starts=2).inertia_ + 1e-3)
        total.append(len(rows) * rows.var(axis=0).sum() + 1e-3)
    return np.array([1 - np.divide(within, total)[:-1], np.diff(within) / within[:-1]])


def best_k(found: np.ndarray) -> float:
    """The mean of the two indices' peaks. Separate islands tie on the first: take the most."""
    tied = np.flatnonzero(found[0] >= found[0].max() - 1e-4)
    return 2 + float(tied[-1] + found[1].argmax()) / 2


def _eigenvectors(points: np.ndarray, count: int, pieces: int) -> np.ndarray:
    """Eigenvectors of the normalised Laplacian with the smallest eigenvalues, smallest first."""
    n, k = len(points), _NEIGHBORS
    while True:
        index, distance = nearest(points, k)
        reach = distance[:, -1] + 1e-6
        affinity = neighbor_matrix(index, np.exp(-(distance**2) / reach[:, None] / reach[index]))
        affinity = affinity.maximum(affinity.T).astype(np.float64)
        if k >= n - 1 or connected_components(affinity)[0] <= pieces:
            break
        k *= 2
    scale = sparse.diags_array((affinity.sum(axis=1) + 1e-12) ** -0.5)
    walk, count = scale @ affinity @ scale, min(count, n)
    if n <= _DENSE_CELLS or count > n / 10 or connected_components(affinity)[0] > 1:
        # Lanczos misses repeated eigenvalues, and each island adds one.
        return linalg.eigh(walk.toarray(), subset_by_index=[n - count, n - 1])[1][:, ::-1]
    return eigsh(walk, count, which="LA", v0=np.ones(n), tol=1e-6)[1][:, ::-1]


def cell_weights(labels: np.ndarray) -> np.ndarray:
    """Each cell's sum over cells of s(1 - s), s being the share of members that join the two.

    The sums of s and of s squared are sizes of clusters and of their pairwise overlaps, so no
    cells-by-cells matrix is needed.
    """
    members, base = labels.shape[1], int(labels.max()) + 1
    weights = np.zeros(len(labels))
    for first in labels.T:
        weights += np.bincount(first)[first] / members
        for second in labels.T:
            both = first.astype(np.int64) * base + second
            weights -= np.bincount(both)[both] / members**2
    return weights


def wmetac(labels: np.ndarray, k: int) -> np.ndarray:
    """Combine the columns of `labels`: group their clusters by weighted overlap, then vote."""
    weights = 4 * cell_weights(labels) / len(labels) + 0.01
    clusters = sparse.hstack(
        [indicator(np.unique(column, return_inverse=True)[1]).T for column in labels.T]
    ).tocsr()
    if clusters.shape[1] < 2:
        return labels[:, 0]
    shared = (clusters.T @ sparse.diags_array(weights) @ clusters).toarray()
    own = np.diag(shared)
    apart = 1 - shared / (own[:, None] + own - shared)
    tree = linkage(squareform(apart, checks=False), "ward")
    groups = cut_tree(tree, n_clusters=min(k, len(own))).ravel()
    return (clusters @ indicator(groups).T).toarray().argmax(axis=1)
