"""The stacked variational autoencoder, trained as an ensemble in one batch."""

import math
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from scipy.linalg import helmert
from torch import Tensor
from torch.nn.functional import normalize, selu

from ..compute.train import annealed, train, uniform
from .settings import EPOCH_STEPS, Settings
from .views import fit_views

_HIDDEN = 64
_PAPER_SAMPLES = 2  # of z, each with a decoder of its own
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

    def __call__(self, inputs: Tensor) -> np.ndarray:
        """The members' latents side by side, each centred and of length 1 in every cell."""
        weights = [torch.tensor(a, device=inputs.device) for a in vars(self).values() if a.size]
        rows = inputs.expand(len(weights[0]), -1, -1)
        latents, _ = _encode(weights, _seen(rows, *weights[-2:]) if self.view_bias.size else rows)
        latents = normalize(latents - latents.mean(dim=2, keepdim=True), dim=2)
        return latents.transpose(0, 1).flatten(1).cpu().numpy()


def _seen(rows: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Each member's view, scaled to a mean square of 1: length follows depth more than type."""
    return normalize(rows @ weight + bias, dim=2) * math.sqrt(weight.shape[2])


def _encode(weights: list[Tensor], rows: Tensor) -> tuple[Tensor, Tensor]:
    """The latent means and the hidden layer, as members by cells by dimensions."""
    hidden = selu(torch.baddbmm(weights[1], rows, weights[0]))
    means = torch.baddbmm(weights[3], hidden, weights[2])
    return means.baddbmm(rows, weights[4]) if len(weights) > 4 else means, hidden


def fit_ensemble(
    data: np.ndarray, settings: Settings, rng: np.random.Generator, device: str
) -> tuple[Encoder, np.ndarray]:
    """Train on the rows of `data`. Returns the encoders and the losses, steps by models."""
    latent, denoise, fixed = settings.latent, settings.denoise, []
    inputs = targets = _on(device, data)[None]
    if denoise:
        views = fit_views(data, rng, device)
        fixed = [views.weight, views.bias]
        inputs, targets = (
            _seen(*(_on(device, array) for array in (rows, *fixed)))
            for rows in (views.cells, views.neighborhoods)
        )
    models, width = len(inputs) if denoise else settings.models, inputs.shape[2]
    samples = 1 if denoise else _PAPER_SAMPLES

    def layer(n_in: int, n_out: int, gain: float, copies: int = 1) -> list[Tensor]:
        weight = uniform(rng, gain * math.sqrt(3 / n_in), models * copies, n_in, n_out)
        return [weight.to(device), inputs.new_zeros(models * copies, 1, n_out)]

    encoder = layer(width, _HIDDEN, 1 if denoise else 0.5) + layer(_HIDDEN, latent, 1 - denoise)
    spread, decoder = layer(_HIDDEN, latent, 0.1), layer(latent, width, 0.1, samples)
    if denoise:  # start at the linear optimum: keep the leading components
        encoder.append(torch.eye(width, latent, device=device).repeat(models, 1, 1))
        decoder[0] = encoder[-1].mT.contiguous()
    # The paper's warm-up, on the absolute error alone: a third of the steps before the snapshots.
    warm_up = 0 if denoise else (settings.steps - settings.snapshots * EPOCH_STEPS) // 3
    # Relative to the data's variance: a fixed weight erases the latent of sparse UMI counts.
    kl_weight = settings.kl_weight * float(inputs.var(dim=1).mean())

    def loss(rows: Tensor, step: int) -> Tensor:
        mu, hidden = _encode(encoder, inputs.index_select(1, rows).expand(models, -1, -1))
        log_sd = torch.baddbmm(spread[1], hidden, spread[0]) / 2 + math.log(settings.noise)
        sd = log_sd.exp()
        noise = rng.standard_normal((models, samples, len(rows), latent), dtype=np.float32)
        z = torch.addcmul(mu[:, None], sd[:, None], _on(device, noise))
        out = torch.baddbmm(decoder[1], z.flatten(0, 1), decoder[0])
        wanted = targets.index_select(1, rows)[:, None]
        error = (out if denoise else selu(out)).unflatten(0, z.shape[:2]) - wanted
        if step < warm_up:
            return error.abs().mean(dim=(1, 2, 3))
        divergence = ((mu * mu + sd * sd - 1) / 2 - log_sd).mean(dim=(1, 2))
        return (error * error).mean(dim=(1, 2, 3)) + kl_weight * divergence

    snapshots = []

    def snapshot(step: int) -> None:
        epochs_left, within = divmod(settings.steps - 1 - step, EPOCH_STEPS)
        if within == 0 and epochs_left < settings.snapshots:
            snapshots.append([w.detach().cpu().numpy().copy() for w in encoder])

    losses = train(
        [*encoder, *spread, *decoder],
        loss,
        torch.arange(inputs.shape[1], device=device),
        steps=settings.steps,
        batch_size=settings.batch_size,
        rate=annealed(settings.rate, settings.steps, settings.anneal / 2),
        decay=1e-3,
        rng=rng,
        after_step=snapshot,
        label="Training the ensemble",
    )
    weights = [np.concatenate(parts) for parts in zip(*snapshots, strict=True)]
    if denoise:  # turn the latent to sum to 0, so that centring each cell takes nothing from it
        weights[2:] = [weight @ helmert(latent + 1).astype(np.float32) for weight in weights[2:]]
    return Encoder(*weights, *fixed), losses


def _on(device: str, array: np.ndarray) -> Tensor:
    return torch.from_numpy(array).to(device)
