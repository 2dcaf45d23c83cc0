"""The other ways to clusters: Leiden at a fixed resolution, and the paper's consensus."""

import warnings

import numpy as np

from ..embed.settings import MANY_CELLS
from ..neighbors.graph import kmeans, leiden
from ..neighbors.landmarks import choose_landmarks, extend
from .hierarchy import Rule, build_tree, sum_leaves
from .network import LANDMARKS, connect

METHODS = ("hierarchy", "leiden", "spectral")
_PAPER_LIMIT, _PAPER_LANDMARKS = 5_000, 2_000
_LEIDEN_RESOLUTION = 0.15


def leiden_labels(
    points: np.ndarray, n_clusters: int | None, order: np.ndarray, seed: int, device: str
) -> np.ndarray:
    """Communities at a fixed resolution, or at one that gives `n_clusters`, merged if too many."""
    marks, resolution = choose_landmarks(points, order, LANDMARKS), _LEIDEN_RESOLUTION
    graph = connect(chosen := marks.points[marks.index], device)
    labels = leiden(graph, resolution, seed)
    while n_clusters and labels.max() + 1 < n_clusters and resolution < 100:
        resolution *= 1.5
        labels = leiden(graph, resolution, seed)
    if n_clusters:
        tree = build_tree(sum_leaves(chosen[None], labels, graph, marks.n_even), Rule())
        labels = tree.cut(np.arange(tree.n_leaves - 1) >= tree.n_leaves - n_clusters)[labels]
    return extend(marks, labels, device=device)[0]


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
    return extend(marks, labels, device=device)[0], evidence


def by_size(labels: np.ndarray) -> np.ndarray:
    """Renumbered from 0 with no gaps, largest first."""
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]


def halve_until(points: np.ndarray, labels: np.ndarray, k: int | None, seed: int) -> np.ndarray:
    """Halve the largest clusters by k-means until there are `k`; number them largest first."""
    labels = by_size(labels)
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
        with warnings.catch_warnings(action="ignore"):  # fewer distinct cells than halves
            half = kmeans(points[rows], 2, rng).labels_ == 1
        if half.any() and not half.all():
            labels[rows[half]] = len(sizes)
        else:
            stuck.append(int(sizes.argmax()))
    return by_size(labels)
