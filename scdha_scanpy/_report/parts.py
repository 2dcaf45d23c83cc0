"""The cells cut into parts, such that each group of several groupings is a union of parts.

The page holds each gene's level in each part. From those it works out the level in any group,
also in one that the reader has made by merging others.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .columns import Columns

# Another grouping may multiply the parts by this much, or bring them to this number. Donors run
# across all clusters, and would multiply them by far more.
_MAX_GROWTH, _FEW_PARTS = 5, 100


@dataclass(frozen=True)
class Parts:
    of_cell: np.ndarray
    sizes: np.ndarray
    groups: dict[str, np.ndarray]  # by column: the group that each part is in


def cut_into_parts(n_cells: int, columns: Columns, required: Sequence[str]) -> Parts:
    """By the `required` columns, and by those others with places on the map that fit them."""
    of_cell, count = np.zeros(n_cells, np.intp), 1
    used: list[str] = []
    optional = [key for key, labels in columns.groupings.items() if labels.named]
    for key in dict.fromkeys([*required, *optional]):
        labels = columns.labels(key)
        finer, pairs = pd.factorize(of_cell * len(labels.names) + labels.codes, sort=True)
        if key in required or not used or len(pairs) <= max(_FEW_PARTS, _MAX_GROWTH * count):
            of_cell, count = finer, len(pairs)
            used.append(key)
    member = np.empty(count, np.intp)
    member[of_cell] = np.arange(n_cells)
    groups = {key: columns.labels(key).codes[member] for key in used}
    return Parts(of_cell, np.bincount(of_cell), groups)
