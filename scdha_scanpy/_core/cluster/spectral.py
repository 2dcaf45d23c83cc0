"""The paper's clustering: two indices for k, kNN spectral clustering and wMetaC consensus."""

import itertools
import math
import warnings

import numpy as np
from scipy import linalg, sparse
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import aslinearoperator, eigsh
from scipy.spatial.distance import squareform
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from ..compute.runtime import parallel
from ..neighbors.graph import indicator, kmeans, neighbor_matrix, unit_rows
from ..neighbors.search import nearest

# The R package's numbers, where the paper gives none.
_NEIGHBORS = 7  # of each cell, at first
_SUBSETS, _SUBSET_CELLS = 10, 500  # on which the indices are computed
_PLAIN_CELLS, _PLAIN_K = 1_000, 4  # below both, k-means runs on the latent itself (R: k below 5)
# A k counts only if its eigengap is at least this over k squared. Both indices favour coarse
# splits, so those must show the clearest gap.
_LEAST_GAP = 0.05
_LEAST_SHARE = 0.02  # nor if another k is over fifty times as clear by that measure
_STABLE = 0.9  # mean adjusted Rand index between members, from which a partition is reproducible
_ISLAND_NEIGHBORS = 100  # pieces that this many neighbours do not join are left apart
_DENSE_CELLS = 600  # up to here, a dense eigensolver is faster than Lanczos


def spectral_consensus(
    members: list[np.ndarray], n_clusters: int | None, largest_k: int, seed: int
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Labels, and the members' mean of each index for each k."""
    ks = np.arange(2, max(2, min(largest_k, len(members[0]) - 2)) + 2)
    seeds = np.random.SeedSequence(seed).spawn(len(members))

    def cluster(i: int) -> tuple[list[np.ndarray], np.ndarray]:
        rng, points = np.random.default_rng(seeds[i]), members[i]
        draws = _SUBSETS if len(points) > _SUBSET_CELLS else 1
        found = [indices(rng.permutation(points)[:_SUBSET_CELLS], ks, rng) for _ in range(draws)]
        k = n_clusters or min(len(points), float(np.mean([best_k(ks, *one) for one in found])))
        graphs, both = _Graphs(points, math.ceil(k)), (math.floor(k), math.ceil(k))
        partitions = {count: _partition(graphs, count, rng) for count in sorted(set(both))}
        return [partitions[count] for count in both], np.mean(found, axis=0)

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        pairs, found = zip(*parallel(cluster, range(len(members)), "Clustering"), strict=True)
    # The mean of the predictions is seldom whole. It is rounded up if the members then agree;
    # otherwise both roundings vote, and the coarser wins a tie.
    coarser, finer = zip(*pairs, strict=True)
    scores = [adjusted_rand_score(*two) for two in itertools.combinations(finer, 2)]
    labels = np.array(finer if scores and np.mean(scores) >= _STABLE else coarser + finer)
    k = n_clusters or int(np.mean([len(np.unique(one)) for one in labels]) + 0.5)
    between, rise, _ = np.mean(found, axis=0)
    return wmetac(labels.T, k), {"k": ks, "index_1": between, "index_2": rise}


def indices(points: np.ndarray, ks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Index 1, index 2 and the eigengap, each for every k.

    In the first k eigenvectors, index 1 is the between over the total sum of squares, and index 2
    is the relative rise in the within sum of squares since k - 1.
    """
    graphs, table = _Graphs(points, ks[-1] + 1), []
    for k in ks:
        values, vectors = graphs.spectrum(k)
        rows = unit_rows(vectors[:, :k])
        within = kmeans(rows, min(k, len(rows)), rng, starts=3).inertia_
        gap = values[k] - values[k - 1] if k < len(values) else 0
        table.append([within, len(rows) * rows.var(axis=0).sum(), gap])
    within, total, gap = np.transpose(table)
    within, total = within + 1e-3, total + 1e-3  # separate islands have no spread at all
    return np.array([1 - within / total, np.r_[0, np.diff(within) / within[:-1]], gap])


def best_k(ks: np.ndarray, between: np.ndarray, rise: np.ndarray, gap: np.ndarray) -> float:
    """The mean of the two indices' peaks, among the k that the spectrum can tell from k + 1.

    Where eigenvalues k and k + 1 are nearly tied, the first k eigenvectors are an arbitrary choice
    among equally good splits, and their indices mean nothing.
    """
    clarity = (gap * ks**2)[:-1]
    clear = np.flatnonzero(
        clarity >= np.clip(_LEAST_GAP, _LEAST_SHARE * clarity.max(), clarity.max())
    )
    tied = clear[between[clear] >= between[clear].max() - 1e-4]  # islands tie: take the most
    return float(ks[tied[-1]] + ks[clear[rise[clear + 1].argmax()] + 1]) / 2


class _Graphs:
    """Nearest-neighbour graphs of one set of points, with the first `count` eigenpairs of each."""

    def __init__(self, points: np.ndarray, count: int) -> None:
        self.points, self._count = points, min(count, len(points))
        self._found = np.empty((len(points), 0), np.int32), np.empty((len(points), 0), np.float32)
        self._pieces: dict[int, np.ndarray] = {}
        self._spectra: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def spectrum(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """For k clusters: that of the sparsest graph in one piece, or in fewer than k - 1."""
        size = _NEIGHBORS
        while True:
            if size not in self._pieces:
                self._pieces[size] = connected_components(self._affinity(size))[1]
            if self._pieces[size].max() < (k if size >= _ISLAND_NEIGHBORS else max(1, k - 2)):
                break
            size += size if size >= _ISLAND_NEIGHBORS else max(2, size // 16 * 4)
        if size not in self._spectra:
            self._spectra[size] = _spectrum(self._affinity(size), self._pieces[size], self._count)
        return self._spectra[size]

    def _affinity(self, size: int) -> sparse.csr_array:
        """Gaussian weights, scaled by each end's last neighbour, as in self-tuning clustering."""
        if self._found[0].shape[1] < min(size, len(self.points) - 1):
            self._found = nearest(self.points, 2 * size)
        index, distance = self._found[0][:, :size], self._found[1][:, :size]
        pearson = np.square(distance, dtype=float)  # between unit-length latents, twice 1 - r
        reach = pearson[:, -1] + 1e-12
        exponent = (pearson**2 / reach[:, None] / reach[index]).clip(max=30)  # an edge stays one
        affinity = neighbor_matrix(index, np.exp(-exponent))
        return affinity.maximum(affinity.T)


def _spectrum(
    affinity: sparse.csr_array, pieces: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The normalised Laplacian's smallest eigenvalues, ascending, and their eigenvectors."""
    n, root = len(pieces), np.sqrt(affinity.sum(axis=1))
    walk = sparse.diags_array(1 / root) @ affinity @ sparse.diags_array(1 / root)
    if n <= _DENSE_CELLS or count > n / 10:
        values, vectors = linalg.eigh(walk.toarray(), subset_by_index=[n - count, n - 1])
        return 1 - values[::-1], vectors[:, ::-1]
    # Lanczos misses repeated eigenvalues, so each piece's known eigenvector is deflated.
    known = unit_rows(indicator(pieces).toarray() * root).T
    if known.shape[1] >= count:
        return np.zeros(count), known
    rest = aslinearoperator(walk) - aslinearoperator(known) @ aslinearoperator(2 * known.T)
    start = np.random.default_rng(0).normal(size=n)
    values, vectors = eigsh(rest, count - known.shape[1], which="LA", v0=start, tol=1e-6)
    return np.r_[np.zeros(known.shape[1]), 1 - values[::-1]], np.hstack([known, vectors[:, ::-1]])


def _partition(graphs: _Graphs, k: int, rng: np.random.Generator) -> np.ndarray:
    """A few clusters of few cells are too coarse for a graph of 7 neighbours to show."""
    plain = len(graphs.points) < _PLAIN_CELLS and k < _PLAIN_K
    rows = graphs.points if plain else unit_rows(graphs.spectrum(k)[1][:, :k])
    return kmeans(rows, k, rng, starts=10).labels_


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
    """Combine the columns of `labels`: group their clusters by weighted overlap, then vote.

    A tie goes to the group that the earlier columns made.
    """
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
