"""Simulated spike waveforms whose classes differ in width."""

import numpy as np
from anndata import AnnData


def simulate_spikes(sizes=(70, 40, 10), seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    time = np.linspace(-0.5, 1.0, 31)
    width = (0.06 + 0.08 * truth + rng.normal(0, 0.004, len(truth)))[:, None]
    rebound, lead = rng.uniform(0.1, 0.4, (2, len(truth), 1))
    shape = (
        -np.exp(-((time / width) ** 2))
        + rebound * np.exp(-(((time - 0.6) / 0.2) ** 2))
        + lead * np.exp(-(((time + 0.4) / 0.1) ** 2))
    )
    values = rng.normal(shape, 0.005) * rng.uniform(50, 300, (len(truth), 1))
    adata = AnnData(values.astype(np.float32))
    adata.var_names = [f"{t:.2f}" for t in time]
    adata.obs["label"] = np.array(["NK/T", "$5 or $6", "_slow"])[truth]
    return adata
