"""`batch_key` beside Harmony under Leiden, which gets its best resolution.

python -m benchmarks.batches
"""

import warnings

import anndata as ad
import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors

import scdha_scanpy as sd

from . import peers
from .common import RESULTS, SEEDS, load, report, sets_for
from .sweep import RESOLUTIONS, tuned

# Types to remove in turn from all batches but the one that has most of them.
LONE_TYPES = [("kang_ifnb", "NK"), ("cellbench", "A549"), ("pancreas", "delta")]


def open_set(name: str) -> ad.AnnData:
    if name != "pancreas":
        return load(name)
    return ad.concat([load("baron_human_quarter"), load("segerstolpe_part_sub")], index_unique="-")


def mixing(points: np.ndarray, obs: pd.DataFrame) -> float:
    """The mean inverse Simpson index of batch among 30 neighbours of the same type."""
    batches, found = pd.get_dummies(obs["batch"]).to_numpy(), []
    for rows in obs.groupby("label", observed=True).indices.values():
        if len(rows) > 30:
            index = NearestNeighbors(n_neighbors=30).fit(points[rows]).kneighbors()[1]
            found.append(1 / np.square(batches[rows][index].mean(axis=1)).sum(axis=1))
    return float(np.concatenate(found).mean())


def cases() -> dict[str, tuple[ad.AnnData, pd.Series | None]]:
    """Each set whole, and some with a type left in one batch, with that type's cells."""
    found = {name: (open_set(name), None) for name in [*sets_for("batch"), "pancreas"]}
    for name, kind in LONE_TYPES:
        adata = open_set(name)
        cells = adata.obs["label"].str.split().str[0] == kind
        kept = ~cells | (adata.obs["batch"] == adata.obs["batch"][cells].mode()[0])
        found[f"{name}, lone {kind}"] = adata[kept].copy(), cells[kept].to_numpy()
    return found


def score(adata: ad.AnnData, lone: np.ndarray | None, clusters: np.ndarray) -> float:
    """The ARI, or the F1 of the cluster that holds most of a lone type."""
    if lone is None:
        return adjusted_rand_score(adata.obs["label"], clusters)
    home = clusters == pd.Series(clusters[lone]).mode()[0]
    return 2 * (home & lone).sum() / (home.sum() + lone.sum())


def scdha(adata: ad.AnnData, seed: int) -> peers.Route:
    sd.tl.dha_embed(adata, batch_key="batch", rng=seed)
    sd.tl.dha_cluster(adata, rng=seed)
    return adata.obsm["X_dha"], lambda _: adata.obs["dha_cluster"].to_numpy()


def run(method: str) -> pd.DataFrame:
    route, resolutions = (scdha, [0]) if method == "scdha" else (peers.harmony, RESOLUTIONS)
    rows = []
    for name, (adata, lone) in cases().items():
        for seed in SEEDS:
            points, clusters = route(adata.copy(), seed)
            mixed = mixing(points, adata.obs)
            rows += [(name, r, score(adata, lone, clusters(r)), mixed) for r in resolutions]
    return pd.DataFrame(rows, columns=["set", "resolution", "score", "mixing"])


def main() -> None:
    warnings.simplefilter("ignore")
    if not (path := RESULTS / "batches_harmony.csv").exists():
        run("harmony").to_csv(path, index=False)
    ours, theirs = run("scdha").groupby("set").mean(), pd.read_csv(path)
    scores = theirs.pivot_table("score", "set", "resolution")
    whole = ~scores.index.str.contains("lone")
    table = tuned(scores[whole]).add_prefix("Harmony, ").assign(scdha=ours["score"])
    table["mixing, Harmony"] = theirs.groupby("set")["mixing"].mean()
    report("ARI and mixing", table.assign(**{"mixing, scdha": ours["mixing"]}), mean=True)
    lone = {"scdha": ours["score"], "Harmony": scores[scores[whole].mean().idxmax()]}
    report("F1 of a type that one batch has", pd.DataFrame(lone)[~whole])


if __name__ == "__main__":
    main()
