"""Tools."""

from ._pca import pca_embed
from ._reductions import compare_reductions
from ._shallow import shallow_embed

__all__ = [
    "compare_reductions",
    "pca_embed",
    "shallow_embed",
]
