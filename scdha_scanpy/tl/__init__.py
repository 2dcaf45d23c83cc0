"""Tools."""

from ._cluster import dha_cluster
from ._embed import dha_embed
from ._filter import dha_filter
from ._pca import pca_embed
from ._reductions import compare_reductions
from ._shallow import shallow_embed

__all__ = [
    "compare_reductions",
    "dha_cluster",
    "dha_embed",
    "dha_filter",
    "pca_embed",
    "shallow_embed",
]
