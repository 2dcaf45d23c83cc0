"""Preprocessing."""

from ._neighbors import dha_neighbors
from ._normalize import dha_normalize
from ._quality import dha_quality
from ._zscore import zscore_rows

__all__ = [
    "dha_neighbors",
    "dha_normalize",
    "dha_quality",
    "zscore_rows",
]
