"""How far unrelated cells, or doublets, move the fate probabilities of the real types.

python -m benchmarks.fates
"""

import argparse
from functools import cache

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import scdha_scanpy as sd

from .common import SEEDS, load, report
from .pseudotime import FATES, NEGATIVE_LOGS

ADDED = "added"
LIMIT = 0.1
SIZES = np.geomspace(15, 300, 10).round().astype(int)  # of the unrelated group, in ten draws
DOUBLETS = 0.08
FIBROBLASTS = "3T3"
MARROW = ("paul15", "olsson_myeloid")


@cache
def study(name: str) -> ad.AnnData:
    adata = load(name)
    values = adata.X.toarray() if sparse.issparse(adata.X) else adata.X
    labels = FIBROBLASTS if name == "macosko_3t3" else adata.obs["label"].astype(str)
    obs = pd.DataFrame({"label": labels}, adata.obs_names)
    return ad.AnnData(values.astype(np.float32), obs, pd.DataFrame(index=adata.var_names))


def unrelated(name: str, size: int, rng: np.random.Generator) -> np.ndarray:
    """Mouse cells of one type from another study. Genes that it lacks are 0."""
    kinds = ["endothelial", "quiescent_stellate", "beta" if name in MARROW else "macrophage"]
    islets = study("baron_mouse").obs["label"].value_counts()
    kind = rng.choice([FIBROBLASTS, *(kind for kind in kinds if islets[kind] >= size)])
    other = study("macosko_3t3" if kind == FIBROBLASTS else "baron_mouse")
    values = other.to_df().reindex(columns=study(name).var_names, fill_value=0).to_numpy()
    if name == NEGATIVE_LOGS:  # logs that are centred for each gene
        values = np.log2(1 + 1e6 * values / other.X.sum(axis=1, keepdims=True))
        values += study(name).X.min(axis=0)  # a gene's lowest value stands for no reads
    return values[rng.choice(np.flatnonzero(other.obs["label"] == kind), size, replace=False)]


def doublets(name: str, rng: np.random.Generator) -> np.ndarray:
    values = study(name).X
    one, other = values[rng.integers(len(values), size=(2, round(DOUBLETS * len(values))))]
    return np.logaddexp2(one, other) - 1 if name == NEGATIVE_LOGS else one + other


def embedded(name: str, change: str, draw: int) -> ad.AnnData:
    """The set as it is ("clean"), or with "unrelated" cells or "doublets". Seeds take turns."""
    adata, rng = study(name).copy(), np.random.default_rng([draw, len(name)])
    if change != "clean":
        size = SIZES[draw % len(SIZES)]
        values = doublets(name, rng) if change == "doublets" else unrelated(name, size, rng)
        obs = pd.DataFrame({"label": ADDED}, [f"{ADDED}{i}" for i in range(len(values))])
        adata = ad.concat([adata, ad.AnnData(values.astype(np.float32), obs, adata.var)])
    transform = "none" if name == NEGATIVE_LOGS else "auto"
    sd.tl.dha_embed(adata, transform=transform, write_layer=False, rng=draw % len(SEEDS))
    return adata


def mean_fates(name: str, change: str, draw: int) -> pd.DataFrame:
    """Real types by end states."""
    adata = embedded(name, change, draw)
    sd.tl.dha_pseudotime(adata, FATES[name][0], groupby="label", rng=draw % len(SEEDS))
    means = adata.obsm["dha_pseudotime_fates"].groupby(adata.obs["label"].to_numpy()).mean()
    return means.drop(ADDED, errors="ignore")


def shifts(clean: pd.DataFrame, changed: pd.DataFrame) -> dict[str, float]:
    """The largest change for any type and end state. A missing end state has probability 0.

    End states are paired by their probabilities, or by their names, which flip in a mixed state.
    """
    one, other = (
        np.pad(table, ((0, 0), (0, rest.shape[1])))
        for table, rest in ((clean, changed), (changed, clean))
    )
    pairs = linear_sum_assignment(cdist(one.T, other.T, "sqeuclidean"))[1]
    named = clean.sub(changed, fill_value=0).abs().max(axis=None)
    return {"paired": abs(one - other[:, pairs]).max(), "by name": named}


def main(first: int) -> None:
    rows, draws = {}, range(first, first + len(SIZES))
    for name in FATES:
        clean = [mean_fates(name, "clean", seed) for seed in SEEDS]
        for change in ("unrelated", "doublets"):
            found = pd.DataFrame(
                shifts(clean[draw % len(SEEDS)], mean_fates(name, change, draw)) for draw in draws
            ).astype(float)
            within = (found <= LIMIT).sum().astype(str)
            rows[name, change] = {
                f"draws within {LIMIT}": within["paired"],
                "median": found["paired"].median(),
                "worst": found["paired"].max(),
                "within, by name": within["by name"],
            }
    report("Largest change in a type's mean fate probability", pd.DataFrame(rows).T)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Measure how stable the fate probabilities are.")
    parser.add_argument("--first", type=int, default=20, help="draws 0 to 19 were used for tuning")
    main(parser.parse_args().first)
