"""The stacked variational autoencoder, trained as an ensemble in one batch."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, selu

from ..compute.runtime import parallel
from ..compute.train import annealed, train, uniform
from .settings import EPOCH_STEPS, Settings

_HIDDEN, _SAMPLES, _BLOCK = 64, 2, 1_024


@dataclass(frozen=True)
class Encoder:
    """Each array has one entry for each member along its first axis."""

    hidden_weight: np.ndarray
    hidden_bias: np.ndarray
    mean_weight: np.ndarray
    mean_bias: np.ndarray

    def means(self, inputs: Tensor) -> Tensor:
        """The latent means, as members by cells by dimensions."""
        w1, b1, w2, b2 = (torch.tensor(a, device=inputs.device) for a in vars(self).values())
        return torch.baddbmm(b2, selu(torch.baddbmm(b1, inputs.expand(len(w1), -1, -1), w1)), w2)

    def __call__(self, inputs: Tensor) -> np.ndarray:
        """The members' latents side by side, each centred and of length 1 in every cell."""
        latents = self.means(inputs)
        latents = normalize(latents - latents.mean(dim=2, keepdim=True), dim=2)
        return latents.transpose(0, 1).flatten(1).cpu().numpy()


def fit_ensemble(
    data: Tensor, settings: Settings, rng: np.random.Generator
) -> tuple[Encoder, np.ndarray]:
    """Train on the rows of `data`. Returns the encoders and the losses, steps by models."""
    models, width, latent = settings.models, data.shape[1], settings.latent

    def layer(inputs: int, outputs: int, gain: float = 1.0, copies: int = 1) -> list[Tensor]:
        weight = uniform(rng, gain * math.sqrt(3 / inputs), models * copies, inputs, outputs)
        return [weight.to(data.device), data.new_zeros(models * copies, 1, outputs)]

    hidden, mean = layer(width, _HIDDEN, 0.5), layer(_HIDDEN, latent)
    spread = layer(_HIDDEN, latent, 0.1)
    if settings.deep_decoder:
        decoder = [layer(latent, _HIDDEN), layer(_HIDDEN, width)]
    else:
        decoder = [layer(latent, width, 0.1, copies=_SAMPLES)]
    warm_up = _warm_up(settings)
    # Relative to the data's variance: a fixed weight erases the latent of sparse UMI counts.
    kl_weight = settings.kl_weight * float(data.var(dim=0).mean())

    def apply(weights: list[Tensor], inputs: Tensor) -> Tensor:
        return torch.baddbmm(weights[1], inputs, weights[0])

    def loss(rows: Tensor, step: int) -> Tensor:
        features = selu(apply(hidden, rows.expand(models, -1, -1)))
        mu, log_sd = apply(mean, features), apply(spread, features) / 2 + math.log(settings.noise)
        sd = log_sd.exp()
        noise = rng.standard_normal((models, _SAMPLES, len(rows), latent), dtype=np.float32)
        z = torch.addcmul(mu[:, None], sd[:, None], torch.from_numpy(noise).to(rows.device))
        out = selu(apply(decoder[0], z.view(len(decoder[0][0]), -1, latent)))
        if settings.deep_decoder:
            out = apply(decoder[1], out)
        error = out.view(models, _SAMPLES, -1, width) - rows
        if step < warm_up:
            return (error.abs() if settings.l1_warm_up else error * error).mean(dim=(1, 2, 3))
        divergence = ((mu * mu + sd * sd - 1) / 2 - log_sd).mean(dim=(1, 2))
        return (error * error).mean(dim=(1, 2, 3)) + kl_weight * divergence

    snapshots = []

    def snapshot(step: int) -> None:
        epochs_left, within = divmod(settings.steps - 1 - step, EPOCH_STEPS)
        if within == 0 and epochs_left < settings.snapshots:
            snapshots.append([w.detach().cpu().numpy().copy() for w in hidden + mean])

    losses = train(
        [*hidden, *mean, *spread, *(w for weights in decoder for w in weights)],
        loss,
        data,
        steps=settings.steps,
        batch_size=settings.batch_size,
        rate=annealed(settings.rate, settings.steps, settings.anneal / 3),
        decay=1e-3,
        rng=rng,
        after_step=snapshot,
        label="Training the ensemble",
    )
    encoder = Encoder(*(np.concatenate(parts) for parts in zip(*snapshots, strict=True)))
    return (_anchored(encoder, data, settings.anchor) if settings.anchor else encoder), losses


def _warm_up(settings: Settings) -> int:
    """Steps without the KL term: a third of those before the snapshots."""
    return (settings.steps - (settings.snapshots > 1) * settings.snapshots * EPOCH_STEPS) // 3


def _anchored(encoder: Encoder, data: Tensor, anchor: float) -> Encoder:
    """Centre each latent on the data, and add a constant coordinate as large as its radius.

    Pearson distance sees only direction, so without the constant it would tear apart a type
    that sits near the centre. The added axis is turned to survive each cell's centring.
    """
    latents = torch.cat(list(parallel(encoder.means, data.split(_BLOCK))), dim=1).cpu().numpy()
    centre, size = latents.mean(axis=1, keepdims=True), latents.shape[2]
    radius = np.sqrt(latents.var(axis=1).sum(axis=1))[:, None, None] + 1e-6
    # Orthonormal rows that each sum to zero: `size` for the latent and one for the constant.
    axes = np.linalg.qr(np.tri(size + 2, size + 2))[0].T[1:].astype(np.float32)
    bias = (encoder.mean_bias - centre) @ axes[1:] + np.float32(anchor) * radius * axes[0]
    return Encoder(encoder.hidden_weight, encoder.hidden_bias, encoder.mean_weight @ axes[1:], bias)
