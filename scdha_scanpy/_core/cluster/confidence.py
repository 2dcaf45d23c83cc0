"""How far the ensemble's members agree with each cell's cluster."""

import numpy as np

from ..compute.runtime import parallel, spans
from ..neighbors.graph import group_means, indicator
from .hierarchy import Tree

_BLOCK, _SAMPLE = 2**13, 50_000
_STRICTNESS = np.geomspace(1, 1.5, 5)


def agreement(
    points: np.ndarray,
    n_members: int,
    labels: np.ndarray,
    leaves: np.ndarray,
    trees: list[Tree],
    level: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's confidence, and its mean for each member in each cluster.

    A member places the cell among the leaves' centres in its own latent, and cuts its own tree
    at `level` and somewhat above. It agrees by the Jaccard overlap of the group where the cell
    lands with the cell's cluster, so agreement falls across a cluster that is barely supported.
    Confidence is agreement times the root of the cell's margin over the next cluster's centre.
    """
    import torch

    sizes = np.bincount(labels)
    centres = group_means(points, leaves)
    sample = slice(None, None, len(points) // _SAMPLE + 1)
    spread = np.square(points[sample] - centres[leaves[sample]]).mean(axis=0)
    crossed = indicator(leaves) @ indicator(labels).T
    width = points.shape[1] // n_members
    views: list[tuple[slice, torch.Tensor, torch.Tensor, np.ndarray]] = []
    for member, tree in enumerate(trees):
        overlaps = []
        for strictness in _STRICTNESS:
            groups = tree.cut(tree.count(level * strictness))
            shared = (indicator(groups) @ crossed).toarray()
            overlaps.append((shared / (shared.sum(axis=1, keepdims=True) + sizes - shared))[groups])
        overlap = np.stack(overlaps).mean(axis=0).astype(np.float32).T
        columns = slice(width * (member % n_members), width * (member % n_members + 1))
        own = centres[:, columns]
        sharpness = np.float32(1.6 / (spread[columns].sum() + 1e-9))
        weights = (sharpness * 2 * own.T, -sharpness * np.square(own).sum(axis=1))
        views.append((columns, torch.tensor(weights[0]), torch.tensor(weights[1]), overlap.copy()))

    cluster_centres = torch.tensor(group_means(points, labels))

    def score(rows: slice) -> np.ndarray:
        distance = torch.cdist(torch.tensor(points[rows]), cluster_centres).numpy()
        own = (np.arange(len(distance)), labels[rows])
        home, distance[own] = distance[own], np.inf
        found = [np.sqrt((1 - home / (distance.min(axis=1) + 1e-9)).clip(0.01))]
        for columns, weight, bias, overlap in views:
            landing = torch.addmm(bias, torch.tensor(points[rows, columns]), weight).softmax(dim=1)
            found.append(np.einsum("ij,ij->i", landing.numpy(), overlap[labels[rows]]))
        return np.column_stack(found)

    blocks = parallel(score, spans(len(points), _BLOCK), "Weighing confidence")
    scores = np.concatenate(list(blocks)).clip(0, 1)
    return scores[:, 0] * scores[:, 1:].mean(axis=1), group_means(scores[:, 1:], labels).T
