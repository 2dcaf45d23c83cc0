"""From the selected genes to the latents: fit on the sample, then stream every cell through."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from ..compute.device import fetched, on
from ..compute.pca import principal_axes
from ..compute.rows import Rows
from ..expression.cells import Reader
from .align import Alignment, align_batches, align_onto
from .components import balancing_weights, fit_components
from .ignored import Unwanted, projection
from .settings import DEFAULT, Settings
from .shift import Shift, apply_shifts
from .vae import Encoder, fit_ensemble

_LANDMARKS = 3_000
_RIDGE = 0.05
_LEVEL_AXES, _LEVELS = 20, (0.4, 2.5)


@dataclass(frozen=True)
class Model:
    centre: np.ndarray  # each gene's mean
    basis: np.ndarray  # genes by components; no columns if the ensemble reads the genes
    encoder: Encoder
    landmarks: np.ndarray  # some cells' components, for new batches to be moved onto
    shifts: dict[int, Shift] = field(default_factory=dict)
    level: np.ndarray | None = None  # a cell's values times this estimate its scale factor
    matched: dict[int, float] = field(default_factory=dict)  # as in `Alignment`

    def inputs(self, values: sparse.csr_array, batches: np.ndarray, device: str) -> np.ndarray:
        """What the ensemble reads, for normalised values of the model's genes."""
        inputs, centre = values.toarray(), self.centre
        if self.level is not None:
            inputs /= (inputs @ self.level).clip(*_LEVELS)[:, None]
        if self.basis.size:
            inputs = fetched(on(device, inputs) @ on(device, self.basis))
            centre = centre @ self.basis
        inputs -= centre
        return apply_shifts(inputs, batches, self.shifts)

    def latents(self, values: sparse.csr_array, batches: np.ndarray, device: str) -> np.ndarray:
        return self.encoder(self.inputs(values, batches, device), device)


@dataclass(frozen=True)
class Encode:
    """The work on one block. It is all that a worker needs, and it can be pickled."""

    model: Model
    read: Reader
    genes: np.ndarray
    batches: np.ndarray
    device: str
    extra: Callable[[sparse.csr_array], Any] | None = None  # more work on the normalised values

    def __call__(self, block: sparse.csr_array, rows: slice) -> tuple[np.ndarray, np.ndarray, Any]:
        """The latents, which cells are flat, and the result of `extra`."""
        values, flat = self.read(block, self.genes)
        latents = self.model.latents(values, self.batches[rows], self.device)
        return latents, flat, None if self.extra is None else self.extra(values)


@dataclass(frozen=True)
class Inputs:
    """The sample as the ensemble reads it, and the steps of a `Model` that lead there."""

    data: np.ndarray
    centre: np.ndarray
    basis: np.ndarray
    shifts: dict[int, Shift]
    matched: dict[int, float] = field(default_factory=dict)  # as in `Alignment`


def fit_inputs(
    values: sparse.csr_array,
    batches: np.ndarray,
    weights: np.ndarray,
    settings: Settings,
    rng: np.random.Generator,
    first: int | None = None,
    unwanted: Unwanted | None = None,
    movable: np.ndarray | slice = slice(None),
) -> Inputs:
    """Fit on the sample's values of the selected genes, with their `weights`.

    The other batches are moved onto the batch `first`, by default the largest. The components
    hold all variation: within batches alone, the axes between sorted types would be lost. Batches
    whose cells are not `movable` take no part in that.
    """
    apart = rng.spawn(1)[0]  # so that batches that need no shift give the result of none
    if not settings.components:
        data = values.toarray()
        found = _align_genes(data, batches, apart, first)
        centre, basis = np.zeros_like(data[0]), np.empty((data.shape[1], 0), np.float32)
        data = apply_shifts(data, batches, found.shifts)
        return Inputs(data, centre, basis, found.shifts, found.matched)
    centre, basis, data = fit_components(values, weights, settings.components, rng)
    if unwanted is not None:
        kept = projection(data, unwanted, apart)
        basis, data = basis @ kept, data @ kept
    found = align_batches(data[movable], batches[movable], apart, first)
    inputs = Inputs(data, centre, basis, found.shifts, found.matched)
    return _moved_and_centred(inputs, batches) if found.shifts else inputs


def _align_genes(
    data: np.ndarray, batches: np.ndarray, rng: np.random.Generator, first: int | None
) -> Alignment:
    """For an ensemble that reads the genes. Anchors are still matched on principal components."""
    if not batches.any():
        return Alignment()
    centre = data.mean(axis=0)
    axes = principal_axes(data - centre, DEFAULT.components)[0]
    found = align_batches((data - centre) @ axes, batches, rng, first)
    return replace(found, shifts={b: s.lifted(centre, axes) for b, s in found.shifts.items()})


def _moved_and_centred(inputs: Inputs, batches: np.ndarray) -> Inputs:
    """The centre lay between the batches. Left there, it would make all directions alike."""
    data = apply_shifts(inputs.data, batches, inputs.shifts)
    middle = (balancing_weights(data) @ data).astype(np.float32)
    step = np.linalg.lstsq(inputs.basis.T, middle, rcond=None)[0]
    middle = step @ inputs.basis
    shifts = {batch: shift.centred(middle) for batch, shift in inputs.shifts.items()}
    return replace(inputs, data=data - middle, centre=inputs.centre + step, shifts=shifts)


def fit_model(
    inputs: Inputs, settings: Settings, rng: np.random.Generator, device: str
) -> tuple[Model, np.ndarray]:
    """Train the ensemble. Returns its losses too."""
    encoder, losses = fit_ensemble(inputs.data, settings, rng, device)
    marks = rng.permutation(len(inputs.data))[: _LANDMARKS * bool(inputs.basis.size)]
    model = Model(inputs.centre, inputs.basis, encoder, inputs.data[marks])
    return replace(model, shifts=inputs.shifts, matched=inputs.matched), losses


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
    """Estimates a cell's scale factor when its top gene is missing, for models with min-max.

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
    """The model with a shift for each new batch, fitted on a sample of its normalised values."""
    if not len(model.landmarks) or not len(batches):
        return model
    found = align_onto(model.landmarks, model.inputs(values, batches, device), batches, rng)
    return replace(model, shifts=found.shifts, matched=found.matched)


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
