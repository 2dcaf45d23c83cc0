"""From an embedding to clusters: cluster the landmarks, then let them vote for the other cells."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..compute.pca import compactor
from ..embed.settings import MANY_CELLS
from ..neighbors.graph import kmeans, leiden, shared_neighbors, vote
from ..neighbors.landmarks import Landmarks, choose_landmarks
from ..neighbors.search import nearest
from .hierarchy import Rule, Tree, build_tree

METHODS = ("hierarchy", "leiden", "spectral")
_LANDMARKS, _VOTERS = 6_000, 5
_PAPER_LIMIT, _PAPER_LANDMARKS = 5_000, 2_000
_LEAF_RESOLUTION, _LEIDEN_RESOLUTION = 3.0, 0.15
_RESAMPLES = 6


@dataclass(frozen=True)
class Hierarchy:
    leaves: np.ndarray  # of every cell
    tree: Tree
    member_trees: list[Tree]  # the same leaves as each member, or resample, would merge them


@dataclass(frozen=True)
class Network:
    """The landmarks and their shared-neighbour graph."""

    marks: Landmarks
    graph: sparse.csr_array


def connect(points: np.ndarray, order: np.ndarray, device: str) -> Network:
    """Fewer cells get fewer neighbours, so that a type of a few cells can stand alone."""
    marks = choose_landmarks(points, order, _LANDMARKS)
    n = len(marks.index)
    k = int(min(np.clip(np.sqrt(n) / 2, 5, 15), max(1, n // 3)))
    return Network(marks, shared_neighbors(nearest(marks.points[marks.index], k, device=device)[0]))


def find_leaves(network: Network, seed: int) -> np.ndarray:
    """The landmarks' small communities."""
    return leiden(network.graph, _LEAF_RESOLUTION, seed)


def grow_hierarchy(
    points: np.ndarray, n_members: int, network: Network, seed: int, device: str
) -> Hierarchy:
    marks, graph, leaves = network.marks, network.graph, find_leaves(network, seed)
    rule = Rule()
    chosen, even = points[marks.index], slice(marks.n_even)

    def member_tree(member: int) -> Tree:
        if n_members > 1:
            own = np.split(chosen, n_members, axis=1)[member]
            return build_tree(compactor(own[even])(own), leaves, graph, rule)
        # With no ensemble, each leaf's cells are drawn again with replacement.
        rng = np.random.default_rng([seed, member])
        groups = [np.flatnonzero(leaves == leaf) for leaf in range(leaves.max() + 1)]
        rows = np.concatenate([rng.choice(group, len(group)) for group in groups])
        return build_tree(marks.points[marks.index[rows]], leaves[rows], graph[rows][:, rows], rule)

    tree = build_tree(marks.points[marks.index], leaves, graph, rule)
    others = [member_tree(m) for m in range(n_members if n_members > 1 else _RESAMPLES)]
    return Hierarchy(extend(marks, leaves, device), tree, others)


def leiden_labels(network: Network, n_clusters: int | None, seed: int, device: str) -> np.ndarray:
    """Communities at a fixed resolution, or at one that gives `n_clusters`, merged if too many."""
    marks, graph, resolution = network.marks, network.graph, _LEIDEN_RESOLUTION
    labels = leiden(graph, resolution, seed)
    while n_clusters and labels.max() + 1 < n_clusters and resolution < 100:
        resolution *= 1.5
        labels = leiden(graph, resolution, seed)
    if n_clusters:
        tree = build_tree(marks.points[marks.index], labels, graph, Rule())
        labels = tree.cut(n_clusters)[labels]
    return extend(marks, labels, device)


def spectral_labels(
    points: np.ndarray,
    n_members: int,
    n_clusters: int | None,
    order: np.ndarray,
    seed: int,
    device: str,
    landmarks: int | None = None,
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The paper's consensus, and its two indices for each k."""
    from .spectral import spectral_consensus

    size = landmarks or (_PAPER_LANDMARKS if len(points) > _PAPER_LIMIT else len(points))
    marks = choose_landmarks(points, order, size, far_share=0)
    members = np.split(points[marks.index], n_members, axis=1)
    largest_k = 15 if len(points) >= MANY_CELLS else 10
    labels, evidence = spectral_consensus(
        members, n_clusters and min(n_clusters, size), largest_k, seed
    )
    return extend(marks, labels, device), evidence


def extend(marks: Landmarks, labels: np.ndarray, device: str) -> np.ndarray:
    out = np.empty(len(marks.points), np.int32)
    out[marks.index] = labels
    rest = np.delete(np.arange(len(out)), marks.index)
    if len(rest):
        index, _ = nearest(marks.points[marks.index], _VOTERS, marks.points[rest], device=device)
        out[rest] = vote(labels[index])
    return out


def exactly(points: np.ndarray, labels: np.ndarray, k: int | None, seed: int) -> np.ndarray:
    """Halve the largest clusters until there are `k`, then number them largest first."""
    from sklearn.exceptions import ConvergenceWarning

    labels = np.unique(labels, return_inverse=True)[1]
    rng = np.random.default_rng(seed)
    stuck: list[int] = []
    while k and labels.max() + 1 < k:
        sizes = np.bincount(labels)
        sizes[stuck] = 0
        if sizes.max() < 2:
            raise ValueError(
                f"Only {len(sizes)} cells differ from each other, so there cannot be {k} "
                "clusters. Lower `n_clusters`."
            )
        rows = np.flatnonzero(labels == sizes.argmax())
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            half = kmeans(points[rows], 2, rng).labels_ == 1
        if half.any() and not half.all():
            labels[rows[half]] = len(sizes)
        else:
            stuck.append(int(sizes.argmax()))
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]
