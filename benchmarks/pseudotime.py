"""Pseudotime against known stages and diffusion pseudotime, and branches on a simulated fork.

python -m benchmarks.pseudotime --peers peers.csv
"""

import argparse
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse, stats

import scdha_scanpy as sd

from .common import SEEDS, load, matched, r_package, report, sets_for
from .layout import collect, standard

FORK_AT = 0.4


def first_cell(adata: ad.AnnData) -> int:
    return int(np.argmin(adata.obs["stage"].to_numpy()))


def scores(method: str, times: pd.Series, stages: pd.Series) -> list[dict]:
    """DPT is infinite for cells that it cannot reach. They are scored as tied for last."""
    values = times.to_numpy(float)
    reached = np.isfinite(values)
    values = np.where(reached, values, 1.01 * values[reached].max())
    squared = stats.pearsonr(values, stages)[0] ** 2
    return [{"method": method, "R²": squared, "Spearman": stats.spearmanr(values, stages)[0]}]


def dpt(name: str, seed: int) -> list[dict]:
    import scanpy as sc

    adata = standard(load(name), seed)
    adata.uns["iroot"] = first_cell(adata)
    sc.tl.diffmap(adata, random_state=seed)
    sc.tl.dpt(adata)
    return scores("DPT", adata.obs["dpt_pseudotime"], adata.obs["stage"])


def traced(adata: ad.AnnData, seed: int) -> ad.AnnData:
    sd.tl.dha_embed(adata, rng=seed)
    sd.tl.dha_pseudotime(adata, adata.obs_names[first_cell(adata)], rng=seed)
    return adata


def ours(name: str, seed: int) -> list[dict]:
    obs = traced(load(name), seed).obs
    return scores("scDHA", obs["dha_pseudotime"], obs["stage"])


def fork(n: int, seed: int, genes: int = 2_000, depth: int = 3_000) -> ad.AnnData:
    """Negative binomial counts along a trunk that forks into two unequal lineages.

    In each of the three segments, a tenth of the genes switch up or down at times of their own.
    """
    rng = np.random.default_rng(seed)
    time = rng.random(n)
    segment = np.where(time < FORK_AT, 0, rng.choice([1, 2], n, p=[0.6, 0.4]))
    past = (time - FORK_AT) / (1 - FORK_AT)
    logs = np.tile(rng.normal(0, 1.2, genes), (n, 1))
    for progress in (time / FORK_AT, past * (segment == 1), past * (segment == 2)):
        change = rng.normal(0, 1.5, genes) * (rng.random(genes) < 0.1)
        onset = rng.uniform(-0.25, 0.75, genes)
        logs += change * ((progress.clip(0, 1)[:, None] - onset) * 2).clip(0, 1)
    rates = np.exp(logs)
    rates *= depth * rng.lognormal(0, 0.3, (n, 1)) / rates.sum(axis=1, keepdims=True)
    counts = rng.poisson(rates * rng.gamma(5, 1 / 5, rates.shape)).astype(np.float32)
    obs = pd.DataFrame(
        {"stage": time, "label": np.array(["trunk", "a", "b"])[segment]},
        index=[f"cell{i}" for i in range(n)],
    )
    return ad.AnnData(sparse.csr_matrix(counts), obs)


def branches(size: str, seed: int) -> list[dict]:
    """A branch counts for one true segment at most, so the trunk cannot stand in for a lineage."""
    obs = traced(fork(int(size), seed), seed).obs
    right = matched(obs["label"], obs["dha_pseudotime_branch"]) == obs["label"]
    return [
        {
            "right past the fork": right[obs["stage"] >= FORK_AT].mean(),
            "right on the trunk": right[obs["stage"] < FORK_AT].mean(),
            "branches": float(obs["dha_pseudotime_branch"].nunique()),
            "Spearman": stats.spearmanr(obs["dha_pseudotime"], obs["stage"])[0],
        }
    ]


def main(store: Path | None) -> None:
    names = sets_for("trajectory")
    table = pd.concat([collect(ours, names, SEEDS), collect(dpt, names, SEEDS, store)])
    squared = table.pivot_table("R²", "set", "method", sort=False)
    squared["R package"] = r_package()["pseudotime_r2"]
    report("Squared Pearson correlation with the stage", squared)
    ranks = table.pivot_table("Spearman", "set", "method", sort=False)
    report("Spearman correlation", ranks.assign(lead=ranks["scDHA"] - ranks["DPT"]), mean=True)
    forks = collect(branches, ["500", "3000"], SEEDS).set_index(["set", "seed"])
    report("Simulated fork, by cells and seed", forks, mean=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Measure pseudotime and branches.")
    parser.add_argument("--peers", type=Path, help="a CSV file that keeps DPT's scores")
    main(parser.parse_args().peers)
