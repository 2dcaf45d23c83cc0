"""The one PCA, and points on their leading axes, where a search costs less."""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce

import numpy as np
from scipy import linalg

from .runtime import one_thread, parallel, spans

_BLOCK = 2**11  # rows at most; the cores do not set it, and so not the order of the sums
_SMALLEST_BLOCK = 2**19  # values; a smaller one is not worth a thread
_OVERSAMPLING = 16  # extra directions, which let the last wanted ones converge
_EXACT_WIDTHS = 10  # up to this many times the directions followed, the Gram matrix costs less
_TALL = 3  # rows for each column, from which a round on the Gram matrix is much the cheaper
_SEARCH_DIMENSIONS = 40  # the members repeat each other's axes, so more add little


def principal_axes(
    centred: np.ndarray, count: int, seed: int = 0, rounds: int = 4
) -> tuple[np.ndarray, np.ndarray]:
    """The `count` leading axes of `centred` as columns, and the mean square along each.

    It is exact, from the Gram matrix, if either side is short. Otherwise it takes `rounds` of
    randomised subspace iteration, or twice as many on the Gram matrix if that costs no more.
    Each axis points the way of its largest loading.
    """
    data = np.asarray(centred, np.float32)
    count = min(count, *data.shape)
    (n, width), followed = data.shape, count + _OVERSAMPLING
    pairs = math.ceil(n / (2 * _BLOCK))
    blocks = np.array_split(data, 2 * pairs if data.size >= 2 * _SMALLEST_BLOCK else 1)
    with one_thread():
        if width <= _EXACT_WIDTHS * followed:
            axes, squares = _leading(_gram(blocks), count)
        elif n <= _EXACT_WIDTHS * followed:
            span = data.T @ _leading(data @ data.T, count)[0]
            axes, squares = _within(span, partial(_seen_gram, blocks), count)
        else:
            times, seen = partial(_times_gram, blocks), partial(_seen_gram, blocks)
            if width <= 4 * followed * (rounds + 1) and n >= _TALL * width:
                gram, rounds = _gram(blocks), 2 * rounds
                times, seen = partial(np.matmul, gram), partial(_in_basis, gram)
            span = np.random.default_rng(seed).standard_normal((width, followed), np.float32)
            for _ in range(rounds):
                span = linalg.lu(times(span), permute_l=True, check_finite=False)[0]
            axes, squares = _within(span, seen, count)
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(count)])
    return axes, squares / n


def _within(
    span: np.ndarray, seen: Callable[[np.ndarray], np.ndarray], count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Rayleigh-Ritz: the leading axes in `span`. `seen` gives the Gram matrix in a basis."""
    basis = linalg.qr(span, mode="economic", check_finite=False)[0]
    turn, squares = _leading(seen(basis), count)
    return basis @ turn, squares


def _in_basis(gram: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return basis.T @ gram @ basis


def _gram(blocks: list[np.ndarray]) -> np.ndarray:
    return reduce(operator.iadd, parallel(lambda block: block.T @ block, blocks))


def _times_gram(blocks: list[np.ndarray], basis: np.ndarray) -> np.ndarray:
    return reduce(operator.iadd, parallel(lambda block: block.T @ (block @ basis), blocks))


def _seen_gram(blocks: list[np.ndarray], basis: np.ndarray) -> np.ndarray:
    scores = np.concatenate(list(parallel(lambda block: block @ basis, blocks)))
    return scores.T @ scores


def _leading(gram: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvectors and eigenvalues, largest first."""
    values, vectors = linalg.eigh(gram, subset_by_index=[len(gram) - count, len(gram) - 1])
    return vectors[:, ::-1].copy(), values[::-1].clip(0)


def compactor(sample: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """The projection on the leading axes of `sample`, scaled to a total variance of 1."""
    centre = sample.mean(axis=0, dtype=np.float64).astype(np.float32)
    centred = sample - centre
    spread = np.sqrt(np.square(centred).sum(dtype=np.float64) / len(sample)) or 1
    return partial(_project, centre, principal_axes(centred, _SEARCH_DIMENSIONS)[0] / float(spread))


def _project(centre: np.ndarray, axes: np.ndarray, points: np.ndarray) -> np.ndarray:
    out = np.empty((len(points), axes.shape[1]), np.float32)

    def turn(rows: slice) -> None:
        out[rows] = (points[rows] - centre) @ axes

    list(parallel(turn, spans(len(points), 8 * _BLOCK)))
    return out
