"""The stacked variational autoencoder, trained as an ensemble in one batch."""

import math
from dataclasses import dataclass, field

import numpy as np
import torch
from scipy.linalg import helmert
from torch import Tensor
from torch.nn.functional import normalize, selu

from ..compute.train import annealed, train, uniform
from ..neighbors.graph import unit_rows
from ..neighbors.search import nearest, neighborhood_size
from .components import balancing_weights
from .settings import EPOCH_STEPS, Settings

_HIDDEN = 64
_PAPER_SAMPLES = 2  # of z, each with a decoder of its own
_NEIGHBORS = 10  # whose mean a cell is trained to reconstruct
_TRAINING_CELLS = 3_000


@dataclass(frozen=True)
class Encoder:
    """Each array has one entry for each member along its first axis."""

    hidden_weight: np.ndarray
    hidden_bias: np.ndarray
    mean_weight: np.ndarray
    mean_bias: np.ndarray
    # A linear path around the hidden layer. An encoder that has one reads only directions.
    skip_weight: np.ndarray = field(default_factory=lambda: np.empty(0, np.float32))

    def __call__(self, inputs: Tensor) -> np.ndarray:
        """The members' latents side by side, each centred and of length 1 in every cell."""
        weights = [torch.tensor(a, device=inputs.device) for a in vars(self).values() if a.size]
        rows = _directions(inputs) if self.skip_weight.size else inputs
        latents, _ = _encode(weights, rows.expand(len(weights[0]), -1, -1))
        latents = normalize(latents - latents.mean(dim=2, keepdim=True), dim=2)
        return latents.transpose(0, 1).flatten(1).cpu().numpy()


def _directions(rows: Tensor) -> Tensor:
    """Rows with a mean square of 1. Their length follows depth more than type."""
    return normalize(rows, dim=1) * math.sqrt(rows.shape[1])


def _encode(weights: list[Tensor], rows: Tensor) -> tuple[Tensor, Tensor]:
    """The latent means and the hidden layer, as members by cells by dimensions."""
    hidden = selu(torch.baddbmm(weights[1], rows, weights[0]))
    means = torch.baddbmm(weights[3], hidden, weights[2])
    return means.baddbmm(rows, weights[4]) if len(weights) > 4 else means, hidden


def fit_ensemble(
    data: np.ndarray, settings: Settings, rng: np.random.Generator, device: str
) -> tuple[Encoder, np.ndarray]:
    """Train on the rows of `data`. Returns the encoders and the losses, steps by models."""
    models, width, latent, denoise = (
        settings.models,
        data.shape[1],
        settings.latent,
        settings.denoise,
    )
    inputs, targets = _denoising_pairs(data, rng, device) if denoise else [_on(device, data)] * 2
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
    kl_weight = settings.kl_weight * float(inputs.var(dim=0).mean())
    copies = models if denoise else 1  # denoising members differ by the cells that they see

    def loss(rows: Tensor, step: int) -> Tensor:
        rows = rows.view(copies, -1)
        mu, hidden = _encode(encoder, inputs[rows].expand(models, -1, -1))
        log_sd = torch.baddbmm(spread[1], hidden, spread[0]) / 2 + math.log(settings.noise)
        sd = log_sd.exp()
        noise = rng.standard_normal((models, samples, rows.shape[1], latent), dtype=np.float32)
        z = torch.addcmul(mu[:, None], sd[:, None], _on(device, noise))
        out = torch.baddbmm(decoder[1], z.flatten(0, 1), decoder[0])
        error = (out if denoise else selu(out)).unflatten(0, z.shape[:2]) - targets[rows][:, None]
        if step < warm_up:
            return error.abs().mean(dim=(1, 2, 3))
        divergence = ((mu * mu + sd * sd - 1) / 2 - log_sd).mean(dim=(1, 2))
        return (error * error).mean(dim=(1, 2, 3)) + kl_weight * divergence

    snapshots = []

    def snapshot(step: int) -> None:
        epochs_left, within = divmod(settings.steps - 1 - step, EPOCH_STEPS)
        if within == 0 and epochs_left < settings.snapshots:
            snapshots.append([w.detach().cpu().numpy().copy() for w in encoder])

    size = settings.batch_size * copies
    losses = train(
        [*encoder, *spread, *decoder],
        loss,
        torch.arange(max(size, len(inputs)) if denoise else len(inputs), device=device)
        % len(inputs),
        steps=settings.steps,
        batch_size=size,
        rate=annealed(settings.rate, settings.steps, settings.anneal / 2),
        decay=1e-3,
        rng=rng,
        after_step=snapshot,
        label="Training the ensemble",
    )
    weights = [np.concatenate(parts) for parts in zip(*snapshots, strict=True)]
    if denoise:  # turn the latent to sum to 0, so that centring each cell takes nothing from it
        weights[2:] = [weight @ helmert(latent + 1).astype(np.float32) for weight in weights[2:]]
    return Encoder(*weights), losses


def _on(device: str, array: np.ndarray) -> Tensor:
    return torch.from_numpy(array).to(device)


def _denoising_pairs(data: np.ndarray, rng: np.random.Generator, device: str) -> list[Tensor]:
    """Cells, drawn so that rare ones repeat, and the mean of each one's neighbours.

    Neighbours share a cell's state but not its noise, so only the state can be learned from them.
    """
    marks = (np.arange(_TRAINING_CELLS) + rng.random()) / _TRAINING_CELLS
    rows = np.searchsorted(np.cumsum(balancing_weights(data), dtype=float), marks)
    drawn, repeats = np.unique(rows.clip(max=len(data) - 1), return_inverse=True)
    points = unit_rows(data) * np.float32(math.sqrt(data.shape[1]))
    k = neighborhood_size(len(data), _NEIGHBORS)
    index, _ = nearest(points, k + 1, points[drawn], device=device)
    return [_on(device, part[repeats]) for part in (points[drawn], points[index].mean(axis=1))]
