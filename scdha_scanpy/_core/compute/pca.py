"""The one PCA, and points on their leading axes, where a search costs less."""

import operator
from collections.abc import Callable
from functools import partial, reduce

import numpy as np
from scipy import linalg

from .runtime import one_thread, parallel, spans

_BLOCK = 2**11  # rows; fixed, so that the order of the sums does not depend on the cores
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
    blocks = [data[rows] for rows in spans(n, _BLOCK)]
    times = partial(_times_gram, blocks)
    with one_thread():
        if width <= _EXACT_WIDTHS * followed:
            axes, squares = _leading(_gram(blocks), count)
        elif n <= _EXACT_WIDTHS * followed:
            span = _orthonormal(data.T @ _leading(data @ data.T, count)[0])
            axes, squares = _within(span, times, count)
        else:
            if width <= 4 * followed * (rounds + 1) and n >= _TALL * width:
                times, rounds = partial(np.matmul, _gram(blocks)), 2 * rounds
            span = np.random.default_rng(seed).standard_normal((width, followed), np.float32)
            for _ in range(rounds):
                span = linalg.lu(times(span), permute_l=True, check_finite=False)[0]
            axes, squares = _within(span, times, count)
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(count)])
    return axes, squares / n


def _within(
    span: np.ndarray, times: Callable[[np.ndarray], np.ndarray], count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Rayleigh-Ritz: the leading axes in `span`. `times` multiplies by the Gram matrix."""
    basis = _orthonormal(span)
    turn, squares = _leading(basis.T @ times(basis), count)
    return basis @ turn, squares


def _gram(blocks: list[np.ndarray]) -> np.ndarray:
    return reduce(operator.iadd, parallel(lambda block: block.T @ block, blocks))


def _times_gram(blocks: list[np.ndarray], basis: np.ndarray) -> np.ndarray:
    return reduce(operator.iadd, parallel(lambda block: block.T @ (block @ basis), blocks))


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    return linalg.qr(columns, mode="economic", check_finite=False)[0]


def _leading(gram: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvectors and eigenvalues, largest first."""
    matrix = np.asarray(gram, np.float64)
    values, vectors = linalg.eigh(matrix, subset_by_index=[len(matrix) - count, len(matrix) - 1])
    return vectors[:, ::-1].astype(np.float32, order="C"), values[::-1].clip(0).astype(np.float32)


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
