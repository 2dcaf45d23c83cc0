"""The input-3-input autoencoder: a tanh bottleneck and a sigmoid output, on rows from 0 to 1."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from ..compute.runtime import one_thread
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
    import torch
    from torch.nn.functional import binary_cross_entropy_with_logits

    from ..compute.train import annealed, train, uniform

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
    shift = torch.from_numpy(centre)
    weights = [
        uniform(rng, 0.05, starts, width, n_comps),
        torch.zeros(starts, 1, n_comps),
        uniform(rng, 0.05, starts, n_comps, width),
        torch.from_numpy(level).repeat(starts, 1, 1),
    ]

    def encode(batch: torch.Tensor) -> torch.Tensor:
        inputs = (batch - shift).expand(starts, -1, -1)
        return torch.baddbmm(weights[1], inputs, weights[0], alpha=gain).tanh()

    def loss(batch: torch.Tensor, step: int = 0) -> torch.Tensor:
        logits = torch.baddbmm(weights[3], encode(batch), weights[2])
        errors = binary_cross_entropy_with_logits(logits, batch.expand_as(logits), reduction="none")
        return errors.mean(dim=(1, 2))

    per_epoch = math.ceil(n / schedule.batch_size)
    steps = schedule.steps if schedule.epochs is None else schedule.epochs * per_epoch

    data = torch.from_numpy(scaled)
    losses = train(
        weights,
        loss,
        data,
        steps=steps,
        batch_size=schedule.batch_size,
        rate=annealed(schedule.learning_rate, steps, schedule.accelerated / 3),
        rng=rng,
        label="Training the autoencoder",
    )
    with one_thread():  # again, for a torch that this call has only just loaded
        judged = data[rng.permutation(n)[: max(schedule.batch_size, _JUDGED_VALUES // width)]]
        final_loss = loss(judged).numpy()
        live = np.array([live_units(codes) for codes in encode(judged).numpy()])
        best = best_start(final_loss, live)
        encoder, encoder_bias, decoder, decoder_bias = (w[best].numpy().copy() for w in weights)
        encoder *= gain
        model = Autoencoder(encoder, encoder_bias[0] - centre @ encoder, decoder, decoder_bias[0])
    return model, Training(losses, final_loss, live, best)
