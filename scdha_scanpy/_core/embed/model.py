"""From the selected genes to the latents: fit on the sample, then stream every cell through."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from ..compute.stacking import map_rows
from ..expression.cells import Reader, Rows
from ..neighbors.graph import group_means, unit_rows
from .align import Shift, apply_shifts, fit_shift, fit_shifts
from .settings import Settings
from .vae import Encoder, fit_ensemble

_LANDMARKS = 3_000
_RIDGE = 0.05
_LEVEL_AXES, _LEVELS = 20, (0.4, 2.5)
_BREAK, _NOISE_KEPT = 2.0, 0.1
_BALANCE = 0.8  # 0 weighs all cells alike; 1 weighs all regions of the data alike
_GENE_SCALING = 0.15  # genes are divided by their SD to this power
_DENSITY_CELLS, _DENSITY_COMPONENTS, _DENSITY_WIDTH = 1_000, 20, 0.25


@dataclass(frozen=True)
class Model:
    centre: np.ndarray  # each gene's mean
    basis: np.ndarray  # genes by components; no columns if the ensemble reads the genes
    encoder: Encoder
    landmarks: np.ndarray  # some cells' components, for new batches to be moved onto
    shifts: dict[int, Shift] = field(default_factory=dict)
    level: np.ndarray | None = None  # reads off a cell's values how much too large they all are

    def inputs(self, values: sparse.csr_array, batches: np.ndarray, device: str) -> np.ndarray:
        """What the ensemble reads, for 0-to-1 values of the model's genes."""
        inputs = torch.from_numpy(values.toarray()).to(device)
        if self.level is not None:
            inputs /= (inputs @ torch.tensor(self.level, device=device)).clamp_(*_LEVELS)[:, None]
        inputs -= torch.tensor(self.centre, device=device)
        if self.basis.size:
            inputs = inputs @ torch.tensor(self.basis, device=device)
        return apply_shifts(inputs.cpu().numpy(), batches, self.shifts)

    def latents(self, values: sparse.csr_array, batches: np.ndarray, device: str) -> np.ndarray:
        return self.encoder(torch.from_numpy(self.inputs(values, batches, device)).to(device))


@dataclass(frozen=True)
class Encode:
    """The work on one block. It is all that a worker needs, and it can be pickled."""

    model: Model
    read: Reader
    genes: np.ndarray
    batches: np.ndarray
    device: str
    extra: Callable[[sparse.csr_array], Any] | None = None  # more work on the 0-to-1 values

    def __call__(self, block: sparse.csr_array, rows: slice) -> tuple[np.ndarray, np.ndarray, Any]:
        """The latents, which cells are flat, and the result of `extra`."""
        values, flat = self.read(block, self.genes)
        latents = self.model.latents(values, self.batches[rows], self.device)
        return latents, flat, None if self.extra is None else self.extra(values)


def fit_model(
    values: sparse.csr_array,
    batches: np.ndarray,
    settings: Settings,
    rng: np.random.Generator,
    device: str,
    first: int | None = None,
) -> tuple[Model, np.ndarray]:
    """Fit on the sample's 0-to-1 values of the selected genes. Returns the losses too.

    The other batches are moved onto the batch `first`, by default the largest.
    """
    data = values.toarray()
    rows = np.arange(len(data))
    centre, basis = np.zeros(data.shape[1], np.float32), np.empty((data.shape[1], 0), np.float32)
    if settings.components:
        centre, basis, rows = _components(data, batches, settings, rng)
        data = map_rows(lambda block: block.sorted_indices() @ basis, values) - centre @ basis
    shifts = fit_shifts(data, batches, rng, first)
    data = apply_shifts(data, batches, shifts)
    encoder, losses = fit_ensemble(torch.from_numpy(data[rows]).to(device), settings, rng)
    landmarks = rng.permutation(data)[: _LANDMARKS * bool(basis.size)]
    return Model(centre, basis, encoder, landmarks, shifts), losses


def restricted_model(model: Model, present: np.ndarray) -> Model:
    """The model for data that has only the `present` genes: the rest are inferred from those."""
    if present.all():
        return model
    if not model.basis.size:
        # Training on the genes themselves centres nothing, so a missing gene reads as 0.
        encoder = replace(model.encoder, hidden_weight=model.encoder.hidden_weight[:, present])
        return replace(
            model, centre=model.centre[present], basis=model.basis[present], encoder=encoder
        )
    # The least-squares position in the basis' span, as seen through the present genes.
    axes, weights = np.linalg.qr(model.basis)
    seen = axes[present]
    ridge = _RIDGE * np.eye(axes.shape[1], dtype=np.float32)
    basis = seen @ np.linalg.solve(seen.T @ seen + ridge, (1 + _RIDGE) * weights)
    return replace(model, centre=model.centre[present], basis=basis.astype(np.float32))


def with_level(model: Model) -> Model:
    """The model for data that may lack a cell's top gene, which scales all its 0-to-1 values.

    Off the leading axes every cell looks like the centre, so the scale can be read there.
    """
    if not model.basis.size:
        return model
    axes = np.linalg.qr(model.basis[:, : min(_LEVEL_AXES, len(model.basis) // 10)])[0]
    rest = model.centre - axes @ (axes.T @ model.centre)
    return replace(model, level=(rest / (rest @ rest + 1e-12)).astype(np.float32))


def with_batches(
    model: Model,
    values: sparse.csr_array,
    batches: np.ndarray,
    rng: np.random.Generator,
    device: str,
) -> Model:
    """The model with a shift for each new batch, fitted on a sample of its 0-to-1 values."""
    if not len(model.landmarks) or not len(batches):
        return model
    inputs = model.inputs(values, batches, device)
    shifts = {
        int(b): fit_shift(inputs[batches == b], model.landmarks, rng) for b in np.unique(batches)
    }
    return replace(model, shifts=shifts)


def _components(
    data: np.ndarray, batches: np.ndarray, settings: Settings, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centre, the basis, and rows to train on in which rare cells repeat. Overwrites `data`.

    The components describe variation within batches, with rare cells given more weight.
    """

    def svd(count: int, rounds: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        seed = int(rng.integers(2**31))
        count = min(count, *data.shape)
        return randomized_svd(data, count, n_oversamples=16, n_iter=rounds, random_state=seed)

    detected = np.count_nonzero(data, axis=1)
    # A batch too small to have a mean of its own takes that of all cells.
    sizes, overall = np.bincount(batches)[:, None], data.mean(axis=0)
    means = np.where(sizes >= 10, group_means(data, batches), overall)
    data -= means[batches] if len(means) > 1 else means
    variance = np.einsum("ij,ij->j", data, data) / len(data)
    scale = (variance + np.float32(1e-5)) ** (-_GENE_SCALING / 2)
    data *= scale
    left, strength, _ = svd(_DENSITY_COMPONENTS, 1)
    by_depth = unit_rows(detected - detected.mean()) @ left
    directions = unit_rows(left * strength)
    closeness = np.exp((directions @ directions[:_DENSITY_CELLS].T - 1) / _DENSITY_WIDTH)
    weights = (closeness.sum(axis=1) + 1) ** -_BALANCE
    weights /= weights.sum()
    drift = weights @ data
    data -= drift
    data *= np.sqrt(weights)[:, None]
    count = min(settings.components, max(10, min(data.shape) // 3), max(2, len(data) - 2))
    _, strength, axes = svd(count, 3)
    # Each component is shrunk to the part of it that stands above noise.
    # So 50 types get the components that they need, and 3 types are not drowned in the rest.
    keep = np.sqrt(_signal_shares(strength**2, by_depth))
    basis = axes.T * scale[:, None] * keep / (np.sqrt(np.mean((strength * keep) ** 2)) + 1e-6)
    marks = (np.arange(3 * len(data)) + 0.5) / (3 * len(data))
    rows = np.searchsorted(np.cumsum(weights, dtype=float), marks).clip(max=len(data) - 1)
    return overall + drift / scale, np.ascontiguousarray(basis), rows


def _signal_shares(variances: np.ndarray, by_depth: np.ndarray) -> np.ndarray:
    """The share of each component's variance to keep: what it has over the weakest one.

    Real spectra fade slowly into noise. If one breaks off instead, all after the break is
    noise, which the ensemble would otherwise stretch to the size of the signal. The exception
    is a signal that follows depth (`by_depth` has the correlations): alone, it would look like
    a row of types.
    """
    variances = variances + 1e-12
    shares = 1 - variances[-1] / variances
    if len(variances) >= 8:
        # Noise falls in a line against rank to the power 2/3; at rank 0 that gives its ceiling.
        tail = np.arange(len(variances) - max(4, len(variances) // 4), len(variances))
        ceiling = np.exp(np.polyfit(tail ** (2 / 3), np.log(variances[tail]), 1)[1])
        signal = int((variances[:-1] > 1.5 * ceiling).sum())
        breaks = signal and variances[signal - 1] > _BREAK * variances[signal]
        if breaks and np.square(by_depth[:signal]).sum() < 0.25:
            shares[signal:] *= _NOISE_KEPT
    return shares.clip(1e-3)


def encode_all(
    matrix: Rows, work: Encode, collect: Callable[[Any], object] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """One pass: every cell's latents, and which are flat. `collect` gets each extra in order."""
    n, (members, _, size) = matrix.shape[0], work.model.encoder.mean_bias.shape
    latent, flat = np.empty((n, members * size), np.float32), np.empty(n, bool)
    waiting, turn = {}, 0
    for rows, found in matrix.map(work, "Embedding cells"):
        latent[rows], flat[rows], extra = found
        waiting[rows.start] = rows.stop, extra
        while collect and turn in waiting:
            turn, extra = waiting.pop(turn)
            collect(extra)
    return latent, flat
