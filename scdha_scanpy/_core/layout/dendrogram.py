"""Where the nodes and branches of a tree lie, for plots and for the report alike."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Dendrogram:
    """Nodes are numbered as in SciPy: the n leaves first, then one for each row of the linkage."""

    children: np.ndarray  # the two nodes that each row joins
    place: np.ndarray  # of each node across the tree; the leaves are at 0 to n - 1
    height: np.ndarray  # of each node; the leaves are at 0
    members: np.ndarray  # nodes by leaves: true where the leaf is under the node

    @property
    def order(self) -> np.ndarray:
        """The leaves, from the first place to the last."""
        return np.argsort(self.place[: self.members.shape[1]])


def dendrogram(linkage: np.ndarray, even: bool = False) -> Dendrogram:
    """Lay out a SciPy linkage matrix, which may have no rows.

    With `even`, each node is one step above its higher child. Every branch then has a stretch
    one step long and one place wide to itself, where a label fits.
    """
    linkage = np.asarray(linkage, float).reshape(-1, 4)
    children, n = linkage[:, :2].astype(np.intp), len(linkage) + 1
    members, height = np.eye(2 * n - 1, n, dtype=bool), np.zeros(2 * n - 1)
    for node, pair in enumerate(children, n):
        members[node] = members[pair].any(axis=0)
        height[node] = height[pair].max() + 1 if even else linkage[node - n, 2]
    place = np.zeros(2 * n - 1)  # at first, the place of the node's first leaf
    for node, (first, second) in reversed(list(enumerate(children, n))):
        place[first], place[second] = place[node], place[node] + members[first].sum()
    for node, pair in enumerate(children, n):
        place[node] = place[pair].mean()
    return Dendrogram(children, place, height, members)


def fold(
    linkage: np.ndarray, wanted: np.ndarray | None, most: int
) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """The smallest branch with the `wanted` leaves, cut to its highest splits and `most` leaves.

    Returns the old leaves under each new one, the rows of `linkage` kept, and the new linkage.
    """
    shape = dendrogram(linkage)
    n = shape.members.shape[1]
    top = 2 * n - 2 if wanted is None else int(shape.members[:, wanted].all(axis=1).argmax())
    inside = ~(shape.members[n:] & ~shape.members[top]).any(axis=1)
    rows = np.flatnonzero(inside)[::-1][: most - 1][::-1]
    tips = np.setdiff1d(np.append(shape.children[rows], top), rows + n)
    numbers = np.zeros(2 * n - 1)
    numbers[np.concatenate([tips, rows + n])] = np.arange(len(tips) + len(rows))
    kept = np.column_stack([numbers[shape.children[rows]], linkage[rows, 2:]])
    return [np.flatnonzero(shape.members[tip]) for tip in tips], rows, kept
