"""The default clustering: small communities, merged until every remaining split is supported.

The evidence for keeping two groups apart is above 1 when the split is supported.
docs/method.md explains the rule and how its constants were checked.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..neighbors.graph import indicator

_CLOUD = 3.6  # in SDs: the two halves of one cloud, even a flat one, are closer than this
_GAP, _LEAK = 4.0, 0.04  # a real gap: this many SDs, and no more of the edges across it
_FRINGE = 0.25  # a group with more of its edges into another is the fringe of that one
_FULL_GAP = 4.5  # batches separate as fully as types do, so a wider gap adds nothing
# Added to the sample size, so that a handful of distinct cells counts.
_SIZE_FLOOR, _FLOOR_SHARE = 15, 1 / 6
_SMALL_SHARE, _LEAST_CELLS = 0.15, 12  # a real gap is enough between two groups like these
_RARE_CELLS = 40  # and between a group of at least this many and a large one


@dataclass(frozen=True)
class Rule:
    """A split is supported if distance times the t statistic to `power` passes `threshold`."""

    threshold: float = 2.4
    power: float = 0.3


@dataclass(frozen=True)
class Tree:
    """Merges in order: group `second` joins group `first`, both named by a leaf."""

    first: np.ndarray
    second: np.ndarray
    evidence: np.ndarray  # never falls from one merge to the next

    @property
    def n_leaves(self) -> int:
        return len(self.first) + 1

    @property
    def supported(self) -> int:
        """The number of clusters."""
        return self.count(1.0)

    def count(self, level: float) -> int:
        """The number of clusters if a split needed evidence above `level`."""
        return 1 + int((self.evidence > level).sum())

    def level(self, k: int) -> float:
        """The level nearest to 1 that leaves `k` clusters."""
        bounds = np.concatenate([[1e-3], self.evidence, [np.inf]])[max(0, self.n_leaves - k) :]
        return float(np.clip(1, bounds[0], bounds[1]))

    def cut(self, k: int) -> np.ndarray:
        """Each leaf's cluster, from 0, when `k` are left."""
        groups = np.arange(self.n_leaves)
        for step in range(self.n_leaves - min(k, self.n_leaves)):
            groups[groups == self.second[step]] = self.first[step]
        return np.unique(groups, return_inverse=True)[1]


class _Groups:
    """Sums that describe each group, and that add up when two merge."""

    def __init__(self, points: np.ndarray, leaves: np.ndarray, graph: sparse.csr_array) -> None:
        members = indicator(leaves)
        points = points.astype(np.float64)
        self.size = np.bincount(leaves).astype(float)
        self.sum = members @ points
        self.scatter = np.stack(
            [points[leaves == g].T @ points[leaves == g] for g in range(len(self.size))]
        )
        self.edges = (members @ graph @ members.T).toarray()
        self.volume = self.edges.sum(axis=1) + 1e-9

    def merge(self, i: int, j: int) -> None:
        for sums in (self.size, self.sum, self.scatter, self.volume, self.edges, self.edges.T):
            sums[i] += sums[j]

    def compare(self, i: int, others: np.ndarray, rule: Rule) -> tuple[np.ndarray, np.ndarray]:
        """The evidence for keeping `i` apart from each of `others`, and whether a gap shows."""
        n, m = self.size[i], self.size[others]
        own, centres = self.sum[i] / n, self.sum[others] / m[:, None]
        axes = centres - own
        distance = np.linalg.norm(axes, axis=1) + 1e-9
        axes /= distance[:, None]
        variance = ((axes @ self.scatter[i]) * axes).sum(axis=1) / n - (axes @ own) ** 2
        variance += (
            np.einsum("ga,ga->g", (self.scatter[others] @ axes[..., None])[..., 0], axes) / m
        )
        variance -= (centres * axes).sum(axis=1) ** 2
        gap = distance / np.sqrt(variance.clip(0) / 2 + 1e-5)
        leak = self.edges[i, others] / np.minimum(self.volume[i], self.volume[others]) + 1e-4
        t = np.minimum(gap, _FULL_GAP) * np.sqrt(
            n * m / (n + m) + min(_SIZE_FLOOR, _FLOOR_SHARE * self.size.sum())
        )
        far = distance * t**rule.power * np.minimum(gap / _CLOUD, 1) ** 2 / rule.threshold
        far *= np.sqrt(np.minimum(_FRINGE / leak, 1))
        clean = np.minimum(gap / _GAP, np.sqrt(_LEAK / leak))
        small = np.sqrt(_SMALL_SHARE * self.size.sum() / (n + m))
        # A rare group beside a large one parts as few pairs of cells as two small groups do.
        rare = np.sqrt(_SMALL_SHARE * self.size.sum() / (2 * np.sqrt(n * m)))
        small = np.maximum(small, np.minimum(rare, np.minimum(n, m) / _RARE_CELLS))
        both = np.minimum(np.minimum(clean, small), np.minimum(n, m) / _LEAST_CELLS)
        # Barely above 1, so that distance decides the order of the strongest splits.
        return np.maximum(far, (both > 1) * (both * distance + 1) ** 0.1), clean > 1


def build_tree(points: np.ndarray, leaves: np.ndarray, graph: sparse.csr_array, rule: Rule) -> Tree:
    """Merge the two groups with least evidence between them, until one is left.

    `points` have a total variance of 1, so that distance is relative to the whole data set.
    """
    groups = _Groups(points, leaves, graph)
    count = len(groups.size)
    evidence, gaps = np.full((count, count), np.inf), np.zeros((count, count), bool)

    def update(i: int, others: np.ndarray) -> None:
        evidence[i, others], gaps[i, others] = groups.compare(i, others, rule)
        evidence[others, i], gaps[others, i] = evidence[i, others], gaps[i, others]

    for i in range(count):
        update(i, np.arange(i + 1, count))
    alive, merges, any_gap = set(range(count)), [], False
    while len(alive) > 1:
        i, j = divmod(int(evidence.argmin()), count)
        merges.append((i, j, evidence[i, j]))
        any_gap |= gaps[i, j]
        groups.merge(i, j)
        alive.remove(j)
        evidence[j] = evidence[:, j] = np.inf
        update(i, np.array(sorted(alive - {i}), dtype=int))
    first, second, found = np.array(merges).reshape(-1, 3).T
    found = np.maximum.accumulate(found)
    if count > 1 and not any_gap:
        # One cloud: its halves are far apart relative to itself, but no gap lies between them.
        found *= min(1, 0.99 / max(found[-1], 1e-9))
    return Tree(first.astype(int), second.astype(int), found)
