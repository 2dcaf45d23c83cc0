"""Principal components, by number or by the share of variance that they explain."""

from dataclasses import dataclass

import numpy as np

from ..compute.pca import principal_axes

_SPECTRUM = 50  # components found at first, so that a scree plot shows those left out
_ROUNDS = 7  # of subspace iteration for wide input, as scikit-learn's PCA takes


@dataclass(frozen=True)
class Components:
    mean: np.ndarray
    axes: np.ndarray  # the kept components, by variables
    variance_ratio: np.ndarray  # of every component found, kept or not

    def encode(self, rows: np.ndarray) -> np.ndarray:
        return (rows - self.mean) @ self.axes.T


def fit_pca(rows: np.ndarray, n_comps: float, seed: int) -> Components:
    """Keep `n_comps` components or, if it is below 1, the fewest that explain that share."""
    most = min(rows.shape)
    if n_comps > most:
        raise ValueError(
            f"{rows.shape[0]} rows of {rows.shape[1]} variables have at most {most} principal "
            f"components. Lower `n_comps` from {n_comps}."
        )
    if not np.ptp(rows, axis=0).any():
        raise ValueError("All rows are the same, so PCA has no variance to explain. Check `layer`.")
    mean = rows.mean(axis=0, dtype=np.float64).astype(np.float32)
    centred = rows - mean
    total = np.square(centred).sum(dtype=np.float64) / len(rows)
    found = max(_SPECTRUM, int(n_comps))
    while True:
        axes, variances = principal_axes(centred, found, seed, _ROUNDS)
        explained = np.cumsum(variances / total)
        if n_comps >= 1 or explained[-1] >= n_comps or found >= most:
            break
        found *= 4
    kept = int(n_comps if n_comps >= 1 else np.searchsorted(explained, n_comps) + 1)
    return Components(mean, axes.T[:kept].copy(), variances / float(total))
