"""Types among many others: real tissues joined, and simulated families of types.

python -m benchmarks.atlas [joined] [families] [peers]
python -m benchmarks.atlas FILE   # time and memory, on a backed file from benchmarks.simulate
"""

import sys
import time
import warnings
from collections.abc import Iterator

import anndata as ad
import numpy as np
import pandas as pd

from . import peers as routes
from . import simulate
from .clustering import clustered
from .common import SEEDS, agreement, peak_memory, report
from .joins import JOINS, join

SCORES = ["macro_f1", "ari", "clusters"]
RESOLUTIONS = (0.5, 1.0, 2.0, 4.0, 10.0, 20.0, 50.0)
# Types, families (0: a twelfth as many), whether all are of one size, and cells.
ATLASES = {
    "20 types": (20, 5, False, 4_000),
    "60 types": (60, 0, False, 9_000),
    "180 even types": (180, 15, True, 54_000),
    "500 types": (500, 0, False, 75_000),
    "1,000 types": (1_000, 0, False, 150_000),
}


def by_tissue(adata: ad.AnnData, found: np.ndarray) -> pd.Series:
    """Scores within each tissue, averaged over the tissues."""
    groups = adata.obs.assign(found=found).groupby("tissue", observed=True)
    return pd.DataFrame(agreement(obs["label"], obs["found"]) for _, obs in groups)[SCORES].mean()


def joined() -> None:
    rows = {}
    for name in JOINS:
        adata = join(name)
        for seed in SEEDS:
            alone = np.empty(adata.n_obs, int)
            for own in adata.obs.groupby("tissue", observed=True).indices.values():
                tissue = ad.AnnData(adata.X[own], adata.obs.iloc[own, :0], adata.var[[]])
                alone[own] = clustered(tissue, seed).obs["dha_cluster"].cat.codes
            together = clustered(adata, seed).obs["dha_cluster"].cat.codes
            scores = {"alone": by_tissue(adata, alone), "joined": by_tissue(adata, together)}
            rows[name, seed] = pd.concat(scores)
    means = pd.DataFrame(rows).T.groupby(level=0, sort=False).mean()
    report("Tissues alone and joined", means, mean=True)


def simulated(names: list[str], seed: int) -> Iterator[tuple[str, ad.AnnData]]:
    for name in names:
        types, families, even, cells = ATLASES[name]
        yield name, simulate.cells(simulate.atlas(types, families, even, seed), cells, seed)


def families(names: tuple[str, ...] = tuple(ATLASES), seeds: tuple[int, ...] = SEEDS) -> None:
    rows = {}
    for seed in seeds:
        for name, adata in simulated(list(names), seed):
            obs = clustered(adata, seed).obs
            rows[name, seed] = agreement(obs["label"], obs["dha_cluster"])
            rows[name, seed]["parts"] = adata.uns["dha"]["params"]["n_parts"]
    report("Simulated families", pd.DataFrame(rows).T[[*SCORES, "parts"]])


def peers() -> None:
    """With one seed, on the joins and on the first three atlases."""
    rows = {}
    for name, adata in [*((name, join(name)) for name in JOINS), *simulated(list(ATLASES)[:3], 0)]:
        kind = "joins" if name in JOINS else "atlases"
        adata.obs["tissue"] = adata.obs.get("tissue", "one")
        for peer in ("brisc", "scanpy"):  # the second changes `adata`
            _, clusters = getattr(routes, peer)(adata, 0)
            for resolution in RESOLUTIONS:
                rows[kind, peer, resolution, name] = by_tissue(adata, clusters(resolution))
    for (kind, peer), table in pd.DataFrame(rows).T.groupby(level=[0, 1]):
        table = table.droplevel([0, 1])
        best = table["macro_f1"].groupby(level=0).mean().idxmax()
        report(f"{peer} on the {kind}, at its best resolution, {best}", table.loc[best], mean=True)


def large(path: str) -> None:
    with peak_memory() as memory:
        start = time.perf_counter()
        obs = (adata := clustered(ad.read_h5ad(path, backed="r"), 0)).obs
        seconds = time.perf_counter() - start
    found = pd.Series(agreement(obs["label"], obs["dha_cluster"].cat.codes))[SCORES].to_dict()
    found |= {"parts": adata.uns["dha"]["params"]["n_parts"], "seconds": seconds}
    report(f"{adata.n_obs:,} cells", pd.Series(found | {"peak MiB": memory["peak"]}))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in sys.argv[1:] or ["joined", "families", "peers"]:
        large(part) if part.endswith(".h5ad") else globals()[part]()
