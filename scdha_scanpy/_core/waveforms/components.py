"""Principal components, by number or by the share of variance that they explain."""

from dataclasses import dataclass

import numpy as np

from ..compute.runtime import one_thread

_SPECTRUM = 50  # components found at first, so that a scree plot shows those left out


@dataclass(frozen=True)
class Components:
    mean: np.ndarray
    axes: np.ndarray  # the kept components, by variables
    variance_ratio: np.ndarray  # of every component found, kept or not

    def encode(self, rows: np.ndarray) -> np.ndarray:
        return (rows - self.mean) @ self.axes.T


def fit_pca(rows: np.ndarray, n_comps: float, seed: int) -> Components:
    """Keep `n_comps` components or, if it is below 1, the fewest that explain that share."""
    from sklearn.decomposition import PCA

    most = min(rows.shape)
    if n_comps > most:
        raise ValueError(
            f"{rows.shape[0]} rows of {rows.shape[1]} variables have at most {most} principal "
            f"components. Lower `n_comps` from {n_comps}."
        )
    if not np.ptp(rows, axis=0).any():
        raise ValueError("All rows are the same, so PCA has no variance to explain. Check `layer`.")
    # Centred here: scikit-learn's covariance solver loses float32 digits to a large mean.
    mean = rows.mean(axis=0, dtype=np.float64).astype(np.float32)
    centred = rows - mean
    found = max(_SPECTRUM, int(n_comps))
    while True:
        with one_thread():
            pca = PCA(min(found, most), random_state=seed % 2**32).fit(centred)
        explained = np.cumsum(pca.explained_variance_ratio_)
        if n_comps >= 1 or explained[-1] >= n_comps or found >= most:
            break
        found *= 4
    kept = int(n_comps if n_comps >= 1 else np.searchsorted(explained, n_comps) + 1)
    return Components(mean, pca.components_[:kept].copy(), pca.explained_variance_ratio_)
