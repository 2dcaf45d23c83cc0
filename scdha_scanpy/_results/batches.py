"""What the alignment did with each batch, as it is stored and told."""

from typing import Any

import numpy as np
import pandas as pd

from .._core.compute.runtime import notice
from .._input.source import Source


def with_batch_table(
    record: dict[str, Any], source: Source, matched: dict[int, float]
) -> dict[str, Any]:
    """`record` with the table "batches", and a note that names those that found no partners."""
    batches = source.batches
    if not matched:
        return record
    shares = np.array([matched.get(batch, 0.0) for batch in range(len(batches.names))])
    sizes = np.bincount(batches.codes)
    table = pd.DataFrame({"batch": batches.names, "n_cells": sizes, "matched": shares})
    table.index = table.index.astype(str)
    params = record["params"]
    if len(alone := np.flatnonzero(shares == 0)):
        who = batches.listed(alone) if batches.key else "the query"
        note = (
            f"Left {who} uncorrected: it takes two populations in common with the other cells to "
            "tell a batch effect from a difference of type. Cells that lie apart may show either."
        )
        notice(note)
        params = {**params, "notes": [*params.get("notes", []), note]}
    return {**record, "params": params, "batches": table}
