"""Parts of the data that have a model of their own, and their place in the whole embedding.

Each member's latents lie on a sphere. A part's own sphere, one dimension lower, is shrunk and set
around the part's centre on its parent's. Distances within the part are then its own model's, to
scale, and the embedding keeps its width and form however many parts there are.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg, sparse

from ..cluster.assign import Mixture
from ..expression.cells import Cells, Reader
from ..neighbors.graph import unit_rows
from .model import Encode, Model, restricted_model

# Of a part's sphere, in its parent's. Its types then lie half as far apart as unrelated ones.
_RADIUS = 0.5
_GENES_PER_COMPONENT = 2  # that new cells must have, to be placed within a part


@dataclass(frozen=True)
class Place:
    """An affine map for each member, from a model's latents to the whole embedding."""

    anchor: np.ndarray  # members by dimensions; at right angles to `frame`
    frame: np.ndarray  # members by own dimensions by dimensions; a scaled rotation

    @classmethod
    def whole(cls, members: int, size: int) -> "Place":
        frame = np.tile(np.eye(size, dtype=np.float32), (members, 1, 1))
        return cls(np.zeros((members, size), np.float32), frame)

    def __call__(self, latents: np.ndarray) -> np.ndarray:
        members = latents.reshape(len(latents), len(self.anchor), -1).swapaxes(0, 1)
        return (
            (members @ self.frame + self.anchor[:, None]).swapaxes(0, 1).reshape(len(latents), -1)
        )

    def around(self, centre: np.ndarray, rng: np.random.Generator) -> "Place":
        """The place of a part whose cells have their mean at `centre` of the whole embedding.

        It is turned at random, so that two parts with close centres do not overlap.
        """
        anchors, frames = [], []
        size = self.frame.shape[1]
        members = centre.reshape(self.anchor.shape) - self.anchor
        for mean, frame in zip(members, self.frame, strict=True):
            pole = unit_rows(frame @ mean)
            axes = np.column_stack([np.ones(size), pole, rng.normal(size=(size, size - 2))])
            free = np.linalg.qr(axes)[0][:, 2:]  # latents sum to 0, and stay clear of the pole
            anchors.append(math.sqrt(1 - _RADIUS**2) * pole @ frame)
            frames.append(_RADIUS * linalg.helmert(size - 1).T @ free.T @ frame)
        return Place(self.anchor + np.array(anchors, np.float32), np.array(frames, np.float32))


@dataclass(frozen=True)
class Part:
    parent: int  # its position among the parts, counted from 1; 0 is the whole
    router: Mixture  # over leaves of the parent's cells
    leaves: np.ndarray  # which of those are in this part
    genes: np.ndarray  # positions among the reader's columns
    depth: float  # to which its cells are scaled, over that of the whole
    model: Model
    place: Place

    def reader(self, whole: Reader) -> Reader:
        return replace(
            whole, scaling=replace(whole.scaling, depth=whole.scaling.depth * self.depth)
        )

    def latents(
        self, block: sparse.csr_array, whole: Reader, batches: np.ndarray, device: str
    ) -> np.ndarray:
        """In the whole embedding."""
        values, _ = self.reader(whole)(block, self.genes)
        return self.place(self.model.latents(values, batches, device))


@dataclass(frozen=True)
class EncodeNested(Encode):
    """Takes each cell of a block through the whole's model, and on through those of its parts."""

    parts: tuple[Part, ...] = ()

    def __call__(self, block: sparse.csr_array, rows: slice) -> tuple[np.ndarray, np.ndarray, Any]:
        latents, flat, extra = super().__call__(block, rows)
        descent, batches = Descent(latents), self.batches[rows]
        for number, part in enumerate(self.parts, 1):
            if len(own := descent.enter(number, part)):
                latents[own] = part.latents(block[own], self.read, batches[own], self.device)
        return latents, flat, extra


class Descent:
    """Follows cells into parts, parents first. The caller updates `latents` as they enter."""

    def __init__(self, latents: np.ndarray) -> None:
        self._latents, self._homes = latents, np.zeros(len(latents), np.intp)
        self._leaves: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def enter(self, number: int, part: Part) -> np.ndarray:
        """The rows of the cells in `part`."""
        if part.parent not in self._leaves:
            rows = np.flatnonzero(self._homes == part.parent)
            self._leaves[part.parent] = rows, part.router.leaves(self._latents, rows)
        rows, leaves = self._leaves[part.parent]
        rows = rows[part.leaves[leaves]]
        self._homes[rows] = number
        return rows


Align = Callable[[Model, sparse.csr_array, np.ndarray], Model]


def with_parts(
    whole: Encode, parts: Sequence[Part], known: np.ndarray, cells: Cells, align: Align
) -> Encode:
    """`whole` for new `cells`, extended to a saved model's `parts`.

    The cells' columns are the genes at the ascending positions `known`. `align(model, values,
    batches)` moves a sample of them onto a model. Cells stay outside a part that lacks its genes.
    """
    if not parts:
        return whole
    batches = cells.batches[cells.index]
    latents = whole.model.latents(cells.read(cells.sample, whole.genes)[0], batches, whole.device)
    descent, adapted = Descent(latents), []
    for number, part in enumerate(parts, 1):
        present = np.isin(part.genes, known)
        if present.sum() < min(_GENES_PER_COMPONENT * part.model.basis.shape[1], len(present) / 2):
            part = replace(part, leaves=np.zeros_like(part.leaves))
        else:
            genes = np.searchsorted(known, part.genes[present])
            part = replace(part, genes=genes, model=restricted_model(part.model, present))
        if len(rows := descent.enter(number, part)):
            block = cells.sample[rows]
            values, _ = part.reader(cells.read)(block, part.genes)
            part = replace(part, model=align(part.model, values, batches[rows]))
            latents[rows] = part.latents(block, cells.read, batches[rows], whole.device)
        adapted.append(part)
    return EncodeNested(**vars(whole), parts=tuple(adapted))
