"""The linear model of a study, and its weighted least squares for many genes at once."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

_COLLINEAR = 1e-8  # a column with less than this share of its length left is spanned by the others
_RIDGE = 1e-10  # keeps a gene solvable when a whole condition has no counts


@dataclass(frozen=True)
class Samples:
    """One entry for each sample."""

    conditions: np.ndarray  # codes, where 0 is the reference
    factors: tuple[np.ndarray, ...] = ()  # covariates with levels, as codes
    numbers: tuple[np.ndarray, ...] = ()  # covariates with a linear effect

    def take(self, rows: np.ndarray) -> Samples:
        factors, numbers = (tuple(c[rows] for c in kind) for kind in (self.factors, self.numbers))
        return Samples(self.conditions[rows], factors, numbers)


@dataclass(frozen=True)
class Design:
    """An intercept for each block of samples, plus `columns`.

    The covariate with most levels gives the blocks. They are absorbed by centring (the
    Frisch-Waugh-Lovell theorem), so a thousand paired donors cost no more than their samples.
    """

    blocks: np.ndarray
    columns: np.ndarray  # terms by samples, of full rank
    terms: np.ndarray  # the condition that each column stands for, or 0 for a covariate
    estimable: frozenset[int]  # the conditions that can be told from the reference

    @property
    def residual_df(self) -> int:
        return len(self.blocks) - int(self.blocks.max()) - 1 - len(self.columns)

    def column_of(self, condition: int) -> int:
        return int(np.flatnonzero(self.terms == condition)[0])

    def without(self, condition: int) -> Design:
        """The null model, in which `condition` is like the reference."""
        kept = self.terms != condition
        return replace(self, columns=self.columns[kept], terms=self.terms[kept])


def make_design(samples: Samples) -> Design:
    factors = sorted(map(_recoded, samples.factors), key=lambda codes: -codes.max())
    blocks = factors[0] if factors else np.zeros(len(samples.conditions), np.intp)
    covariates = [codes == level for codes in factors[1:] for level in range(1, codes.max() + 1)]
    covariates += [(values - values.mean()) / (values.std() or 1) for values in samples.numbers]
    present = np.setdiff1d(samples.conditions, [0])
    columns = np.array([*covariates, *(samples.conditions == c for c in present)], float)
    columns = columns.reshape(-1, len(blocks))
    terms = np.concatenate([np.zeros(len(covariates), np.intp), present])
    centred = columns - _BlockMeans(blocks, np.ones((len(blocks), 1)))(columns.T).T
    kept = _independent(centred)
    estimable = (c for c in present if _independent(centred[terms != c]).sum() < kept.sum())
    return Design(blocks, columns[kept], terms[kept], frozenset(map(int, estimable)))


def _recoded(codes: np.ndarray) -> np.ndarray:
    return np.unique(codes, return_inverse=True)[1]


def _independent(columns: np.ndarray) -> np.ndarray:
    """Which columns the earlier ones do not span, by Gram-Schmidt."""
    left, kept = columns.copy(), np.zeros(len(columns), bool)
    for place, column in enumerate(left):
        length = np.linalg.norm(column)
        if length > _COLLINEAR * np.sqrt(len(column)):
            kept[place] = True
            left[place + 1 :] -= np.outer(left[place + 1 :] @ column, column / length**2)
    return kept


class _BlockMeans:
    """Replaces each sample's values by the weighted mean of its block."""

    def __init__(self, blocks: np.ndarray, weights: np.ndarray) -> None:
        self._blocks = blocks
        self._members = sparse.csr_array((np.ones(len(blocks)), (blocks, np.arange(len(blocks)))))
        self.shares = weights / (self._members @ weights)[blocks]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return (self._members @ (self.shares * values))[self._blocks]


class LeastSquares:
    """A design with one set of `weights`: samples by genes, or one column for all genes."""

    def __init__(self, design: Design, weights: np.ndarray) -> None:
        self._means = _BlockMeans(design.blocks, weights)
        centred = [column[:, None] - self._means(column[:, None]) for column in design.columns]
        self._centred = np.reshape(centred, (len(centred), *weights.shape))
        self._weighted = self._centred * weights
        information = np.einsum("isg,jsg->gij", self._weighted, self._centred)
        information += _RIDGE * np.eye(len(centred))
        # Genes by terms by terms: the coefficients' covariance for a residual variance of 1.
        self.covariance = 1 / information if len(centred) == 1 else np.linalg.inv(information)

    def solve(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients, as terms by genes, and the fitted values."""
        scores = np.einsum("isg,sg->ig", self._weighted, values)
        coefficients = np.einsum("gij,jg->ig", self.covariance, scores)
        effects = np.einsum("isg,ig->sg", self._centred, coefficients)
        return coefficients, self._means(values) + effects

    def leverage(self) -> np.ndarray:
        """The diagonal of the hat matrix, as samples by genes."""
        spread = np.einsum("gij,jsg->isg", self.covariance, self._centred)
        return self._means.shares + np.einsum("isg,isg->sg", self._weighted, spread)
