"""The default map: a cell's likely neighbours attract it, and a sample of all cells repels it."""

from dataclasses import dataclass

import numpy as np

from ..compute.train import annealed, train
from ..neighbors.search import nearest

SAME = 1e-5  # added to squared distances, whose mean is 2, so that duplicates have a logarithm
_SHARPNESS = 3.5  # multiplies the z-scores in the embedding before the softmax
_EQUALS, _EQUALS_SHARE = 15, 12  # nearest cells that count alike; at most a twelfth of all cells
_PROBES = 256  # cells from which the z-scores and the rest of the softmax are estimated
_FAR_EDGES = 15  # drawn from that rest
_TAIL = 0.75  # Q falls as this power of 1 + d²
_ATTRACTION = 2.0  # 1 is the plain KL divergence; more draws each type together
_STEPS, _RATE = 110, 0.8
_TURNS = 3  # each step takes a third of the edges
_REPELLERS = 32  # cells in one step
_MEMORY = 0.7  # of the running mean of each cell's sum of Q


@dataclass(frozen=True)
class Edges:
    """P, cut down to a few edges for each cell. The arrays are edges by cells."""

    ends: np.ndarray
    weights: np.ndarray  # they sum to 1 for each cell
    entropy: float  # of the whole P, for the mean cell


def likely_neighbors(points: np.ndarray, rng: np.random.Generator, device: str = "cpu") -> Edges:
    """Each cell's equals, and others drawn by the softmax of minus the z-scored log distances."""
    n, cells = len(points), np.arange(len(points))[:, None]
    near, distance = nearest(points, max(1, min(_EQUALS, n // _EQUALS_SHARE)), device=device)
    probes, lengths = rng.permutation(n)[:_PROBES], np.square(points).sum(axis=1)
    squares = lengths[:, None] + lengths[probes] - 2 * points @ points[probes].T
    beyond = np.log((squares.clip(0) + SAME) / (np.square(distance[:, -1:]) + SAME)).clip(0)
    scores = beyond * (-_SHARPNESS / (beyond.std(axis=1, keepdims=True) + 1e-3))
    odds = np.exp(scores) * (beyond > 1e-5) * np.float32(n / len(probes))  # an equal's are 1
    # Systematic sampling, of all rows at once.
    running = odds.cumsum(axis=1)
    rest = running[:, -1:]
    marks = (np.arange(_FAR_EDGES) + rng.random((n, 1))) / _FAR_EDGES
    drawn = np.searchsorted((running / rest.clip(1e-30) + cells).ravel(), marks + cells)
    far = probes[(drawn - cells * len(probes)).clip(0, len(probes) - 1)]
    if len(probes) < n:  # a probe stands for the cells around it, or it would become a hub
        far = near[far, rng.integers(near.shape[1], size=far.shape)]
    total = near.shape[1] + rest
    weights = np.hstack([np.ones_like(distance), rest.repeat(_FAR_EDGES, axis=1) / _FAR_EDGES])
    entropy = np.log(total[:, 0]) - np.einsum("ij,ij->i", odds, scores) / total[:, 0]
    return Edges(np.hstack([near, far]).T, (weights / total).T, float(entropy.mean()))


def fit_forces(
    points: np.ndarray, start: np.ndarray, rng: np.random.Generator, device: str = "cpu"
) -> tuple[np.ndarray, np.ndarray]:
    """The map, and at each step an estimate of KL(P||Q), without the extra attraction."""
    n, edges = len(points), likely_neighbors(points, rng, device)
    turns = [
        (edges.ends[turn::_TURNS].copy(), _TURNS * edges.weights[turn::_TURNS].copy())
        for turn in range(_TURNS)
    ]
    mean_q = np.ones(n, np.float32)

    def gradient(
        weights: list[np.ndarray], rows: np.ndarray, step: int
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        pull, spread = _attraction(weights[0], *turns[step % _TURNS])
        push = _repulsion(weights[0], rows, mean_q, _MEMORY * (step > 0))
        divergence = _TAIL * spread + np.log(n * mean_q).mean(keepdims=True) - edges.entropy
        return divergence, [_ATTRACTION * pull - push]

    (spots,), losses = train(
        [start.T],
        gradient,
        n,
        steps=_STEPS,
        batch_size=_REPELLERS,
        rate=annealed(_RATE, _STEPS, 0.7),
        rng=rng,
        label="Laying out",
    )
    return spots.T.copy(), losses[:, 0]


def _attraction(
    places: np.ndarray, ends: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, float]:
    """Half the gradient of the sum of P log(1 + d²), and that sum for the mean cell."""
    gaps = places[:, None] - places.take(ends, axis=1)
    stretch = 1 + gaps[0] * gaps[0] + gaps[1] * gaps[1]
    gaps *= weights / stretch
    pull = gaps.sum(axis=1)
    for axis, forces in zip(pull, gaps, strict=True):
        axis -= np.bincount(ends.ravel(), forces.ravel(), len(axis))
    return pull, float(np.vdot(weights, np.log(stretch))) / places.shape[1]


def _repulsion(
    places: np.ndarray, some: np.ndarray, mean_q: np.ndarray, memory: float
) -> np.ndarray:
    """The same for Q's normalisers, estimated from `some` cells. It updates `mean_q` too."""
    n = places.shape[1]
    terms = np.vstack([places, np.ones(n, np.float32), np.square(places).sum(axis=0)])
    x, y, one, square = own = terms[:, some]
    closeness = 1 / (np.column_stack([-2 * x, -2 * y, square + 1, one]) @ terms).clip(1)
    closeness[np.arange(len(some)), some] = 0
    q = np.sqrt(closeness * np.sqrt(closeness))  # to the power `_TAIL`
    mean_q += np.float32(1 - memory) * (one @ q / len(some) + np.float32(1 / n) - mean_q)
    # Each pair repels twice: under the cell's own normaliser, and under the other's.
    sums = np.vstack([own[:3], own[:3] / mean_q[some]]) @ (q * closeness)
    sums = (sums[:3] / mean_q + sums[3:]) / len(some)
    return places * sums[2] - sums[:2]
