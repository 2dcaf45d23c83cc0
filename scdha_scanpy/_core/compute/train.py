"""The one training loop. Several models train at once, stacked along their first axis.

Each model writes out its gradient: a step is a few small products, and autograd would double it.
"""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from .device import Array, fetched, library, on
from .runtime import one_thread, progress

# From the weights, a minibatch's rows and the step: each model's loss, and each weight's slope.
Gradient = Callable[[list[Array], np.ndarray, int], tuple[Array, Sequence[Array]]]

_MOMENTUM, _MEMORY, _EPSILON = 0.9, 0.999, 1e-8  # Adam's usual beta 1, beta 2 and epsilon


def uniform(rng: np.random.Generator, bound: float, *shape: int) -> np.ndarray:
    """Starting weights between -bound and bound."""
    return (rng.random(shape, dtype=np.float32) * 2 - 1) * np.float32(bound)


def train(
    start: Sequence[np.ndarray],
    gradient: Gradient,
    n_rows: int,
    *,
    steps: int,
    batch_size: int,
    rate: Callable[[int], float],
    rng: np.random.Generator,
    decay: float = 0.0,
    after_step: Callable[[list[Array], int], object] | None = None,
    device: str = "cpu",
    label: str | None = None,
) -> tuple[list[np.ndarray], np.ndarray]:
    """The weights that AdamW reaches from `start`, and the losses as steps by models.

    Minibatches run through reshuffled epochs end to end, so the last one is never short.
    """
    batch_size = min(batch_size, n_rows)
    epochs = math.ceil(steps * batch_size / n_rows)
    order = np.concatenate([rng.permutation(n_rows) for _ in range(epochs)])
    batches = order[: steps * batch_size].reshape(steps, -1)
    history = []
    with one_thread():
        # All weights are views of one vector, so that an update is a few long operations.
        flat = on(device, np.concatenate([w.ravel() for w in start], dtype=np.float32))
        ends = itertools.pairwise(np.cumsum([0, *(w.size for w in start)]).tolist())
        weights = [flat[a:b].reshape(w.shape) for w, (a, b) in zip(start, ends, strict=True)]
        xp = library(flat)
        slope, sums, squares = (xp.zeros_like(flat) for _ in range(3))
        for step in progress(range(steps), label):
            losses, slopes = gradient(weights, batches[step], step)
            xp.concatenate([some.reshape(-1) for some in slopes], out=slope)
            if decay:
                flat *= 1 - rate(step) * decay
            flat -= _adam_step(slope, sums, squares, step + 1, rate(step))
            if after_step is not None:
                after_step(weights, step)
            history.append(losses)
    return [fetched(w).copy() for w in weights], fetched(xp.stack(history))


def _adam_step(slope: Array, sums: Array, squares: Array, count: int, rate: float) -> Array:
    """Adds `slope` to its two decaying sums, and overwrites it with the step to take."""
    xp = library(slope)
    sums *= _MOMENTUM
    sums += slope
    slope *= slope
    squares *= _MEMORY
    squares += slope
    # Each sum's weights add up to this, so dividing by it gives Adam's unbiased mean.
    first, second = ((1 - beta**count) / (1 - beta) for beta in (_MOMENTUM, _MEMORY))
    xp.sqrt(squares, out=slope)
    slope += _EPSILON * math.sqrt(second)
    xp.divide(sums, slope, out=slope)
    slope *= rate * math.sqrt(second) / first
    return slope


def annealed(rate: float, steps: int, share: float) -> Callable[[int], float]:
    """A constant rate that falls to zero over the last `share` of the steps."""
    return lambda step: rate * min(1.0, (1 - step / steps) / share) if share else rate
