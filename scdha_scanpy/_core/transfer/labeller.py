"""From a reference's cells and a sample of the query to a function that labels any block."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ..expression.cells import Cells, Reader
from ..expression.gene_stats import GroupStats, add_up, block_sums
from .classifier import Classifier, Reference, fit_classifier
from .profiles import DEPTH_FACTOR, at_one_depth, depth_within
from .unknown import UnknownType, unknown_types

NOVEL = 0.5  # the probability of a new type above which a cell is unknown
_LEAST_BATCH = 100  # sampled cells; smaller batches are too few to judge apart, and are pooled


@dataclass(frozen=True)
class Labeller:
    """A classifier for each large batch. Their groups are numbered in one series."""

    read: Reader
    models: list[Classifier]
    parts: np.ndarray  # each cell's classifier

    @property
    def novelty(self) -> np.ndarray:
        return np.concatenate([model.novelty for model in self.models]).astype(np.float32)

    @property
    def closest(self) -> np.ndarray:
        return np.concatenate([model.evidence.classes for model in self.models])

    def __call__(self, block: sparse.csr_array, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's probabilities and its group, which is -1 if it has no common gene."""
        values, parts = self.read.logs(block), self.parts[rows]
        starts = np.cumsum([0, *(len(model.novelty) for model in self.models)])
        probabilities = np.empty((len(parts), len(self.models[0].classes.intercepts)), np.float32)
        groups = np.empty(len(parts), np.int32)
        for part in np.unique(parts):
            inside = parts == part
            found = self.models[part](values if inside.all() else values[inside])
            probabilities[inside], groups[inside] = found[0], found[1] + starts[part]
        return probabilities, np.where(_filled(values), groups, -1)


@dataclass(frozen=True)
class Training:
    """A labeller, and what it was fitted on, as logs on the common genes."""

    labeller: Labeller
    classes: np.ndarray  # the reference's codes that have cells, which number the probabilities
    known: GroupStats  # of those classes
    sample: sparse.csr_array
    sampled: np.ndarray  # its rows of the query

    def unknown_types(self, groups: np.ndarray) -> list[UnknownType]:
        """The types that the reference lacks, largest first. `groups` has each query cell's."""
        labeller, count = self.labeller, len(self.labeller.novelty)
        if not (novel := labeller.novelty > NOVEL).any():
            return []
        stats = add_up([block_sums(self.sample, groups[self.sampled], count)])
        found = unknown_types(stats, novel, labeller.closest, self.known, labeller.models[0].genes)
        sizes = np.bincount(groups[groups >= 0], minlength=count)
        return sorted(found, key=lambda kind: -sizes[kind.groups].sum())


def fit_labeller(
    query: Cells, known: sparse.csr_array, read_known: Reader, codes: np.ndarray, seed: int
) -> Training:
    """Both readers pick the common genes in one order. `codes` label the rows of `known`."""
    readers = query.read, read_known
    sides = [(v, r.scaling, r.columns) for v, r in zip((query.sample, known), readers, strict=True)]
    depths = [depth_within(*side) for side in sides]
    read, read_known = (
        replace(reader, scaling=scaling)
        for reader, scaling in zip(readers, at_one_depth(*sides, factor=DEPTH_FACTOR), strict=True)
    )
    sample, sampled = _expressing(read.logs(query.sample), query.index)
    values, codes = _expressing(read_known.logs(known), codes)
    if len(codes) < 2 or not len(sampled):
        raise ValueError(
            "The genes that both data sets have are not expressed. Check the matrices."
        )
    classes, codes = np.unique(codes, return_inverse=True)
    reference = Reference.of(values, codes, min(1, depths[0] / depths[1]) if all(depths) else 1)
    parts = _parts(query.batches, sampled)
    models = [
        fit_classifier(reference, sample[parts[sampled] == part] if parts.any() else sample, seed)
        for part in range(parts.max() + 1)
    ]
    return Training(Labeller(read, models, parts), classes, reference.classes, sample, sampled)


def _expressing(values: sparse.csr_array, rows: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
    filled = _filled(values)
    return (values, rows) if filled.all() else (values[filled], rows[filled])


def _filled(values: sparse.csr_array) -> np.ndarray:
    values.eliminate_zeros()
    return np.diff(values.indptr) > 0


def _parts(batches: np.ndarray, sampled: np.ndarray) -> np.ndarray:
    """Which classifier each cell gets. A batch with no sampled cell takes the first."""
    sizes = np.bincount(batches[sampled], minlength=batches.max() + 1)
    part = np.where(sizes >= _LEAST_BATCH, np.arange(len(sizes)), -1)
    used = np.unique(part[sizes > 0])
    return np.searchsorted(used, part).astype(np.int16)[batches]
