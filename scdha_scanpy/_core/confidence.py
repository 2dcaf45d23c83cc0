"""How far the ensemble's members agree with each cell's cluster."""

import numpy as np

from .graph import group_means, indicator
from .hierarchy import Tree
from .runtime import parallel, spans

_BLOCK, _SAMPLE = 2**13, 50_000
P = dict(soft=1.0, lo=0.7, hi=1.3)


def agreement(
    points: np.ndarray,
    n_members: int,
    labels: np.ndarray,
    leaves: np.ndarray,
    trees: list[Tree],
    level: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's confidence, and its mean for each member in each cluster.

    A member places the cell among the leaves' centres in its own latent, and groups the leaves
    its own way (`partitions`). It agrees by the Jaccard overlap of the group where the cell
    lands with the cell's cluster. So confidence falls at borders, and across whole clusters
    that the members would split or join.
    """
    import torch

    sizes = np.bincount(labels)
    centres = group_means(points, leaves)
    sample = slice(None, None, len(points) // _SAMPLE + 1)
    spread = np.square(points[sample] - centres[leaves[sample]]).mean(axis=0)
    crossed = indicator(leaves) @ indicator(labels).T
    width, views = points.shape[1] // n_members, []
    for member, tree in enumerate(trees):
        overlaps = []
        for strictness in np.geomspace(P["lo"], P["hi"], 7):
            groups = tree.cut(tree.count(level * strictness))
            shared = (indicator(groups) @ crossed).toarray()
            overlaps.append((shared / (shared.sum(axis=1, keepdims=True) + sizes - shared))[groups])
        overlap = np.mean(overlaps, axis=0, dtype=np.float32).T
        columns = slice(width * (member % n_members), width * (member % n_members + 1))
        own = centres[:, columns]
        sharpness = np.float32(P["soft"] * 4 / (spread[columns].sum() + 1e-9))
        weights = (sharpness * 2 * own.T, -sharpness * np.square(own).sum(axis=1))
        views.append((columns, *map(torch.tensor, weights), overlap.copy()))

    def score(rows: slice) -> np.ndarray:
        found = []
        for columns, weight, bias, overlap in views:
            landing = torch.addmm(bias, torch.tensor(points[rows, columns]), weight).softmax(dim=1)
            found.append(np.einsum("ij,ij->i", landing.numpy(), overlap[labels[rows]]))
        return np.column_stack(found)

    scores = np.concatenate(list(parallel(score, spans(len(points), _BLOCK)))).clip(0, 1)
    return scores.mean(axis=1), group_means(scores, labels).T
