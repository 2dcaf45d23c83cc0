"""Preprocessing."""

from ._zscore import zscore_rows

__all__ = [
    "zscore_rows",
]
