"""What is kept of a sample's check: a row of figures, and enough barcodes to draw it."""

import numpy as np
import pandas as pd

from .barcodes import Barcodes
from .check import CALLS, OK, Checked

_DRAWN = 500  # barcodes of each call


def sample_row(barcodes: Barcodes, checked: Checked, n_zero: int) -> dict[str, float]:
    """`n_zero` counts the sample's barcodes that are all zero, which the others leave out."""
    numbers = dict(zip(CALLS, np.bincount(checked.calls, minlength=len(CALLS)), strict=True))
    numbers["empty"] += n_zero
    kept, ambient = barcodes[checked.calls == OK], checked.ambient
    judged = barcodes.are_counts and len(kept.counts) > 0

    def median(values: np.ndarray) -> float:
        return float(np.median(values)) if judged and values.any() else np.nan

    return {
        "n_barcodes": len(checked.calls) + n_zero,
        **numbers,
        "judged": judged,
        "median_counts": median(kept.counts),
        "median_genes": median(kept.genes),
        "median_mitochondrial": median(kept.mitochondrial_share),
        "ambient_counts": float(ambient.counts) if ambient else np.nan,
        "min_counts": float(ambient.min_counts) if ambient else np.nan,
        "sure_counts": float(ambient.sure_counts) if ambient else np.nan,
    }


def drawn_barcodes(barcodes: Barcodes, checked: Checked) -> pd.DataFrame:
    """Some of each call, by rank. Ranks are drawn on a log scale, so the first are all kept."""
    order = np.argsort(-barcodes.counts, kind="stable")
    places = []
    for call in range(len(CALLS)):
        own = np.flatnonzero(checked.calls[order] == call)
        if len(own) > _DRAWN:
            steps = np.r_[np.geomspace(1, len(own), _DRAWN // 4), np.linspace(1, len(own), _DRAWN)]
            own = own[np.unique(np.rint(steps).astype(int)) - 1]
        places.append(own)
    ranks = np.sort(np.concatenate(places))
    some = barcodes[order[ranks]]
    return pd.DataFrame(
        {
            "rank": ranks + 1,
            "counts": some.counts,
            "genes": some.genes,
            "mitochondrial": some.mitochondrial_share,
            "call": pd.Categorical.from_codes(checked.calls[order[ranks]], pd.Index(CALLS)),
        }
    )
