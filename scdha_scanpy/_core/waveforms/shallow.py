"""The input-3-input autoencoder: a tanh bottleneck and a sigmoid output, on rows from 0 to 1."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from ..compute.runtime import one_thread
from ..compute.train import annealed, train, uniform
from .rows import unit_range

MODEL_FORMAT = 1  # of an `Autoencoder` as it is stored
_LEAST_SPREAD = 0.02  # a direction of the bottleneck, which spans -1 to 1, is dead below this SD
_JUDGED_VALUES = 2**22  # the starts are compared on at most this many inputs


@dataclass(frozen=True)
class Schedule:
    """How to train. With no `epochs`, training takes `steps` steps whatever the size."""

    n_starts: int
    epochs: int | None
    batch_size: int
    learning_rate: float
    accelerated: bool  # centred input, a start at the mean row, and a falling rate
    steps: int = 250


SCHEDULES = {
    "default": Schedule(4, None, 48, 0.03, accelerated=True),
    "report": Schedule(1, 40, 1, 0.001, accelerated=False),
}


@dataclass(frozen=True)
class Autoencoder:
    encoder: np.ndarray
    encoder_bias: np.ndarray
    decoder: np.ndarray
    decoder_bias: np.ndarray

    def encode(self, rows: np.ndarray) -> np.ndarray:
        return np.tanh(unit_range(rows) @ self.encoder + self.encoder_bias)

    def decode(self, codes: np.ndarray) -> np.ndarray:
        return expit(codes @ self.decoder + self.decoder_bias)


@dataclass(frozen=True)
class Training:
    """What each start reached. `best` indexes the one that was kept."""

    losses: np.ndarray  # steps by starts
    final_loss: np.ndarray
    live_units: np.ndarray
    best: int


def live_units(codes: np.ndarray) -> int:
    """How many independent directions the codes spread along.

    A constant unit adds none, and neither does a copy of another unit.
    """
    spread = np.linalg.svd(codes - codes.mean(axis=0), compute_uv=False) / math.sqrt(len(codes))
    return int((spread > _LEAST_SPREAD).sum())


def best_start(final_loss: np.ndarray, live: np.ndarray) -> int:
    """The lowest loss among the starts with the most live units."""
    return int(np.lexsort((final_loss, -live))[0])


@one_thread()
def fit_shallow(
    rows: np.ndarray, n_comps: int, schedule: Schedule, seed: int
) -> tuple[Autoencoder, Training]:
    """Train all starts at once with Adam on cross-entropy, and keep the best."""
    n, width = rows.shape
    if n_comps >= width:
        raise ValueError(f"`n_comps` must be below the number of variables, {width}. Lower it.")
    rng = np.random.default_rng(seed)
    scaled = unit_range(rows)
    starts = schedule.n_starts
    centre, gain, level = np.zeros(width, np.float32), 1.0, np.zeros(width, np.float32)
    if schedule.accelerated:
        centre = scaled.mean(axis=0)
        level = logit(centre.clip(1e-3, 1 - 1e-3))
        # Adam moves every weight at one pace, so wide input would saturate tanh within steps.
        gain = min(1.0, 3 / max(float(np.abs(scaled - centre).sum(axis=1).mean()), 1e-6))
    start = [
        uniform(rng, 0.05, starts, width, n_comps),
        np.zeros((starts, 1, n_comps), np.float32),
        uniform(rng, 0.05, starts, n_comps, width),
        np.tile(level, (starts, 1, 1)),
    ]

    def gradient(
        weights: list[np.ndarray], batch: np.ndarray, step: int = 0
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        return shallow_gradient(weights, (scaled[batch] - centre) * gain, scaled[batch])

    per_epoch = math.ceil(n / schedule.batch_size)
    steps = schedule.steps if schedule.epochs is None else schedule.epochs * per_epoch
    weights, losses = train(
        start,
        gradient,
        n,
        steps=steps,
        batch_size=schedule.batch_size,
        rate=annealed(schedule.learning_rate, steps, schedule.accelerated / 3),
        rng=rng,
        label="Training the autoencoder",
    )
    judged = rng.permutation(n)[: max(schedule.batch_size, _JUDGED_VALUES // width)]
    final_loss = gradient(weights, judged)[0]
    models = [
        Autoencoder(gain * encoder, bias[0] - gain * centre @ encoder, decoder, level[0])
        for encoder, bias, decoder, level in zip(*weights, strict=True)
    ]
    live = np.array([live_units(model.encode(scaled[judged])) for model in models])
    best = best_start(final_loss, live)
    return models[best], Training(losses, final_loss, live, best)


def shallow_gradient(
    weights: list[np.ndarray], inputs: np.ndarray, targets: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Each start's mean cross-entropy, and its slopes."""
    encoder, encoder_bias, decoder, decoder_bias = weights
    codes = np.tanh(inputs @ encoder + encoder_bias)
    logits = codes @ decoder + decoder_bias
    softplus = logits.clip(0) + np.log(1 + np.exp(-np.abs(logits)))
    outer = (np.exp(logits - softplus) - targets) / targets.size
    inner = outer @ decoder.mT * (1 - codes * codes)
    slopes = [inputs.T @ inner, inner.sum(axis=1), codes.mT @ outer, outer.sum(axis=1)]
    return (softplus - logits * targets).mean(axis=(1, 2)), slopes
