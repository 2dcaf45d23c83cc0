"""The stacked variational autoencoder, trained as an ensemble in one batch."""

import math
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy.linalg import helmert

from ..compute.device import Array, fetched, library, on
from ..compute.train import annealed, train, uniform
from .settings import EPOCH_STEPS, Settings
from .views import fit_views

_HIDDEN = 64
_PAPER_SAMPLES = 2  # of z, each with a decoder of its own
_SELU_SLOPE, _SELU_FLOOR = 1.0507009873554805, 1.7580993408473766  # its lambda, and lambda alpha
_ABSENT = partial(np.empty, 0, np.float32)


@dataclass(frozen=True)
class Encoder:
    """Each array has one entry for each member along its first axis."""

    hidden_weight: np.ndarray
    hidden_bias: np.ndarray
    mean_weight: np.ndarray
    mean_bias: np.ndarray
    # Denoising members only: a linear path around the hidden layer, and each one's view.
    skip_weight: np.ndarray = field(default_factory=_ABSENT)
    view_weight: np.ndarray = field(default_factory=_ABSENT)
    view_bias: np.ndarray = field(default_factory=_ABSENT)

    def __call__(self, inputs: np.ndarray, device: str) -> np.ndarray:
        """The members' latents side by side, each centred and of length 1 in every cell."""
        weights, rows = [on(device, a) for a in vars(self).values() if a.size], on(device, inputs)
        latents, _ = _encode(weights, _seen(rows, *weights[-2:]) if self.view_bias.size else rows)
        latents -= latents.mean(axis=2, keepdims=True)
        members, n, size = latents.shape
        return fetched(_of_length(1, latents).swapaxes(0, 1).reshape(n, members * size))


def _of_length(length: float, rows: Array) -> Array:
    """Scales them in place."""
    xp = library(rows)
    rows *= (length / xp.sqrt(xp.einsum("mij,mij->mi", rows, rows)).clip(1e-12))[..., None]
    return rows


def _affine(rows: Array, weight: Array, bias: Array) -> Array:
    out = rows @ weight
    out += bias
    return out


def _seen(rows: Array, weight: Array, bias: Array) -> Array:
    """Each member's view, scaled to a mean square of 1: length follows depth more than type."""
    return _of_length(math.sqrt(weight.shape[2]), _affine(rows, weight, bias))


def _selu(values: Array) -> Array:
    """In place."""
    below = values.clip(max=0)
    values -= below
    values *= _SELU_SLOPE
    library(below).exp(below, out=below)
    below -= 1
    below *= _SELU_FLOOR
    values += below
    return values


def _selu_slope(outputs: Array) -> Array:
    slope = outputs.clip(max=0)
    slope += _SELU_FLOOR
    slope -= (outputs > 0) * np.float32(_SELU_FLOOR - _SELU_SLOPE)
    return slope


def _encode(weights: list[Array], rows: Array) -> tuple[Array, Array]:
    """The latent means and the hidden layer, as members by cells by dimensions."""
    hidden = _selu(_affine(rows, *weights[:2]))
    means = _affine(hidden, *weights[2:4])
    if len(weights) > 4:
        means += rows @ weights[4]
    return means, hidden


@dataclass(frozen=True)
class Loss:
    """The reconstruction error, plus `kl_weight` times the divergence from the prior."""

    kl_weight: float
    noise: float  # a latent's SD where its layer gives 0
    linear: bool  # else the decoder ends in a SELU
    absolute: bool = False  # the absolute error alone, in place of the squared one and the prior

    def gradient(
        self, weights: list[Array], rows: Array, wanted: Array, draws: Array
    ) -> tuple[Array, list[Array]]:
        """Each member's loss, and the slopes of the encoder's, spread's and decoder's `weights`.

        `draws` are standard normal, as members by samples by cells by dimensions.
        """
        xp = library(rows)
        *encoder, spread, spread_bias, decoder, decoder_bias = weights
        mean, hidden = _encode(encoder, rows)
        log_sd = _affine(hidden, spread / 2, spread_bias / 2 + math.log(self.noise))
        sd = xp.exp(log_sd)
        jitter = sd[:, None] * draws
        z = mean[:, None] + jitter
        out = _affine(z, decoder, decoder_bias)
        error = (out if self.linear else _selu(out)) - wanted[:, None]

        at_out = (xp.sign(error) if self.absolute else error) * (1 / math.prod(error.shape[1:]))
        losses = _inner(at_out, error)
        if not self.absolute:
            at_out *= 2
        if not self.linear:
            at_out *= _selu_slope(out)
        at_z = at_out @ decoder.mT
        at_mean, at_log_sd = at_z.sum(axis=1), (at_z * jitter).sum(axis=1)
        if not self.absolute:
            weight, excess = self.kl_weight / math.prod(mean.shape[1:]), sd * sd - 1
            losses += weight * (_inner(mean, mean) / 2 + (excess / 2 - log_sd).sum(axis=(1, 2)))
            at_mean += weight * mean
            at_log_sd += weight * excess
        at_spread = at_log_sd / 2
        at_hidden = at_mean @ encoder[2].mT
        at_hidden += at_spread @ spread.mT
        at_hidden *= _selu_slope(hidden)

        ones = xp.ones_like(hidden[0, :, 0])
        slopes = [rows.mT @ at_hidden, ones @ at_hidden, hidden.mT @ at_mean, ones @ at_mean]
        slopes += [rows.mT @ at_mean] if len(encoder) > 4 else []
        slopes += [hidden.mT @ at_spread, ones @ at_spread, z.mT @ at_out, ones @ at_out]
        return losses, slopes


def _inner(first: Array, second: Array) -> Array:
    """For each member, the sum of their products."""
    return (first.reshape(len(first), 1, -1) @ second.reshape(len(first), -1, 1))[:, 0, 0]


def _starting_weights(
    models: int, samples: int, width: int, settings: Settings, rng: np.random.Generator
) -> list[np.ndarray]:
    latent, denoise = settings.latent, settings.denoise

    def layer(n_in: int, n_out: int, gain: float, *copies: int) -> list[np.ndarray]:
        weight = uniform(rng, gain * math.sqrt(3 / n_in), models, *copies, n_in, n_out)
        return [weight, np.zeros((models, *copies, 1, n_out), np.float32)]

    encoder = layer(width, _HIDDEN, 1 if denoise else 0.5) + layer(_HIDDEN, latent, 1 - denoise)
    spread, decoder = layer(_HIDDEN, latent, 0.1), layer(latent, width, 0.1, samples)
    if denoise:  # start at the linear optimum: keep the leading components
        encoder.append(np.tile(np.eye(width, latent, dtype=np.float32), (models, 1, 1)))
        decoder[0] = encoder[-1].mT[:, None]
    return encoder + spread + decoder


def fit_ensemble(
    data: np.ndarray, settings: Settings, rng: np.random.Generator, device: str
) -> tuple[Encoder, np.ndarray]:
    """Train on the rows of `data`. Returns the encoders and the losses, steps by models."""
    latent, denoise, fixed = settings.latent, settings.denoise, []
    inputs = targets = data[None]
    if denoise:
        views = fit_views(data, rng, device)
        fixed = [views.weight, views.bias]
        inputs, targets = (_seen(rows, *fixed) for rows in (views.cells, views.neighborhoods))
    models, samples = (len(inputs), 1) if denoise else (settings.models, _PAPER_SAMPLES)
    start = _starting_weights(models, samples, inputs.shape[2], settings, rng)
    # The paper's warm-up, on the absolute error alone: a third of the steps before the snapshots.
    warm_up = 0 if denoise else (settings.steps - settings.snapshots * EPOCH_STEPS) // 3
    # Relative to the data's variance: a fixed weight erases the latent of sparse UMI counts.
    kl_weight = settings.kl_weight * float(inputs.var(axis=1, ddof=1).mean())
    n_rows, snapshots = inputs.shape[1], []
    shape = models, samples, min(settings.batch_size, n_rows), latent
    inputs, targets = on(device, inputs), on(device, targets)

    def gradient(weights: list[Array], rows: np.ndarray, step: int) -> tuple[Array, list[Array]]:
        loss = Loss(kl_weight, settings.noise, denoise, step < warm_up)
        draws = on(device, rng.standard_normal(shape, np.float32))
        return loss.gradient(weights, inputs[:, rows], targets[:, rows], draws)

    def snapshot(weights: list[Array], step: int) -> None:
        epochs_left, within = divmod(settings.steps - 1 - step, EPOCH_STEPS)
        if within == 0 and epochs_left < settings.snapshots:
            snapshots.append([fetched(w).copy() for w in weights[:-4]])

    _, losses = train(
        start,
        gradient,
        n_rows,
        steps=settings.steps,
        batch_size=settings.batch_size,
        rate=annealed(settings.rate, settings.steps, settings.anneal / 2),
        decay=1e-3,
        rng=rng,
        after_step=snapshot,
        device=device,
        label="Training the ensemble",
    )
    weights = [np.concatenate(parts) for parts in zip(*snapshots, strict=True)]
    if denoise:  # turn the latent to sum to 0, so that centring each cell takes nothing from it
        weights[2:] = [weight @ helmert(latent + 1).astype(np.float32) for weight in weights[2:]]
    return Encoder(*weights, *fixed), losses
