"""Each peer's scores at every resolution, on every set, kept for the other benchmarks.

python -m benchmarks.sweep scanpy scranpy crest brisc
"""

import sys
import warnings

import numpy as np
import pandas as pd

from . import peers
from .common import RESULTS, SEEDS, agreement, load, purity, sets_for

RESOLUTIONS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.6, 0.8, 1.0, 1.5, 2.0)


def sweep(method: str) -> pd.DataFrame:
    """One row for each seed, set and resolution; computed once."""
    path = RESULTS / f"sweep_{method}.csv"
    done = [pd.read_csv(path)] if path.exists() else []
    have = {(row.seed, row.set) for table in done for row in table.itertuples()}
    RESULTS.mkdir(exist_ok=True)
    for seed in SEEDS:
        for name in (name for name in sets_for("cluster") if (seed, name) not in have):
            adata = load(name)
            points, clusters = getattr(peers, method)(adata, seed)
            truth = adata.obs["label"]
            run = {"set": name, "seed": seed, "purity": purity(points, truth)}
            rows = [run | {"resolution": r} | agreement(truth, clusters(r)) for r in RESOLUTIONS]
            done.append(pd.DataFrame(rows))
            pd.concat(done).to_csv(path, index=False)
    return pd.concat(done)


def left_out(scores: pd.DataFrame) -> pd.Series:
    """For sets by settings: each set's score at the setting that is best on the other sets."""
    others = scores.sum().to_numpy() - scores.to_numpy()
    return pd.Series(scores.to_numpy()[np.arange(len(scores)), others.argmax(axis=1)], scores.index)


def tuned(scores: pd.DataFrame) -> pd.DataFrame:
    """From sets by resolutions: the scores under four ways of choosing the resolution."""
    best = scores.mean().idxmax()
    columns = {"default": scores[1.0], "left out": left_out(scores), f"best ({best})": scores[best]}
    return pd.DataFrame({**columns, "with labels": scores.max(axis=1)})


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:]:
        sweep(name)
