"""Plots."""

from ._pca import pca_embed, pca_scree
from ._reductions import compare_reductions
from ._shallow import shallow_embed, shallow_loss, shallow_reconstructions
from ._waveforms import waveforms

__all__ = [
    "compare_reductions",
    "pca_embed",
    "pca_scree",
    "shallow_embed",
    "shallow_loss",
    "shallow_reconstructions",
    "waveforms",
]
