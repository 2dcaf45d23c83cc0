"""Whether subtypes have markers in counts that did not find them.

python -m benchmarks.subtypes

Each count is split binomially. One half is clustered, and `dha_markers` scores the other.
"""

import warnings

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

import scdha_scanpy as sd

from .common import SEEDS, load, report, sets_for

LEAST_SCORE = 0.5


def halves(adata: ad.AnnData, seed: int) -> tuple[ad.AnnData, ad.AnnData]:
    counts = sparse.csr_matrix(adata.X, dtype=np.float32)
    first = counts.copy()
    first.data[:] = np.random.default_rng(seed).binomial(counts.data.astype(np.int64), 0.5)
    first.eliminate_zeros()
    second = counts - first
    kept = (first.getnnz(axis=1) > 0) & (second.getnnz(axis=1) > 0)
    obs, var = adata.obs.loc[kept, []], adata.var[[]]
    return ad.AnnData(first[kept], obs.copy(), var.copy()), ad.AnnData(second[kept], obs, var)


def best_scores(found: ad.AnnData, held_out: ad.AnnData) -> np.ndarray:
    """Each subtype's best score. A single subtype has nothing to be compared with, and no entry."""
    held_out.obs["subtype"] = subtypes = found.obs["dha_cluster_fine"]
    if subtypes.nunique() < 2:
        return np.empty(0)
    sd.tl.dha_markers(held_out, "subtype")
    best = held_out.uns["dha_markers"]["table"].groupby("group")["score"].max()
    return best.reindex(subtypes.cat.categories, fill_value=0).to_numpy()


def main() -> None:
    rows = []
    for name in sets_for("cluster"):
        if "counts" not in (adata := load(name)).uns["published_unit"]:
            continue
        for seed in SEEDS:
            first, second = halves(adata, seed)
            for cells in ("whole set", "largest type alone"):
                sd.tl.dha_embed(first, rng=seed, write_layer=False)
                sd.tl.dha_cluster(first, rng=seed)
                scores = best_scores(first, second)
                rows.append(
                    (cells, name, len(scores), (scores >= LEAST_SCORE).sum(), not len(scores))
                )
                largest = first.obs["dha_cluster"] == "0"
                first, second = first[largest].copy(), second[largest].copy()
    table = pd.DataFrame(rows, columns=["cells", "set", "subtypes", "marked", "undivided"])
    report("By set, over the seeds", table.groupby(["cells", "set"], sort=False).sum())
    totals = table.drop(columns="set").groupby("cells").sum()
    report("In all", totals.assign(share=totals["marked"] / totals["subtypes"]))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
