"""The ensemble's input: principal components of the genes, weighted by their noise."""

import numpy as np
from scipy import sparse

from ..compute.pca import principal_axes
from ..compute.runtime import parallel, spans
from ..compute.stacking import slice_rows
from ..expression.gene_stats import column_sums
from ..neighbors.graph import unit_rows

_FEWEST_COMPONENTS, _CELLS_PER_COMPONENT = 10, 3
_ROUNDS = 3  # of subspace iteration
_BLOCK = 256
_WHITENING = 0.5  # components are divided by their SD to this power, so small types count too
_DENSITY_CELLS, _DENSITY_COMPONENTS = 500, 20
_DENSITY_WIDTH = 0.25  # of the kernel, in cosine distance
_BALANCE = 0.7  # 0 weighs all cells alike; 1 weighs all regions of the data alike


def fit_components(
    values: sparse.csr_array,
    weights: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centre, the basis (genes by components), and `(values - centre) @ basis`.

    The centre is a mean over regions rather than cells: the ensemble reads directions, and would
    tear apart a dominant type at the centre.
    """
    mean = column_sums(values) / values.shape[0]
    data = np.empty(values.shape, np.float32)

    def fill(rows: slice) -> None:
        block = slice_rows(values, rows).toarray(out=data[rows])
        block -= mean
        block *= weights

    list(parallel(fill, spans(len(data), _BLOCK)))
    most = max(_FEWEST_COMPONENTS, min(data.shape) // _CELLS_PER_COMPONENT)
    count = min(count, most, max(2, len(data) - 2))
    axes, variances = principal_axes(data, count, int(rng.integers(2**31)), rounds=_ROUNDS)
    scores = np.concatenate(list(parallel(lambda rows: data[rows] @ axes, spans(len(data), 1_024))))
    shares = balancing_weights(scores)
    # Each component is shrunk to its part above the weakest, which stands for noise. So 50 types
    # get the components that they need, and 3 types are not drowned in the rest.
    variances = variances + np.float32(1e-12)
    gain = np.sqrt((1 - variances[-1] / variances).clip(1e-3) * variances**-_WHITENING)
    gain /= np.sqrt(np.mean(variances * gain**2))
    basis, centre = axes * weights[:, None] * gain, mean + shares @ data / weights
    return centre, basis, scores * gain + (mean - centre)[None] @ basis


def balancing_weights(points: np.ndarray) -> np.ndarray:
    """Weights that sum to 1, and fall with the density around a cell. `points` are shuffled."""
    directions = unit_rows(points[:, :_DENSITY_COMPONENTS])

    def density(rows: slice) -> np.ndarray:
        cosines = directions[rows] @ directions[:_DENSITY_CELLS].T
        return np.exp((cosines - 1) / _DENSITY_WIDTH).sum(axis=1)

    weights = (np.concatenate([*map(density, spans(len(points), _BLOCK))]) + 1) ** -_BALANCE
    return weights / weights.sum()
