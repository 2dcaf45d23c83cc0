"""Lineages and pseudotime against known end states and stages, beside Palantir and DPT.

python -m benchmarks.pseudotime real --peers peers.csv
python -m benchmarks.pseudotime simulated
python -m benchmarks.pseudotime speed
"""

import argparse
import contextlib
import io
import time
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse, stats

import scdha_scanpy as sd
from scdha_scanpy._results.lineages import read_lineages

from .common import SEEDS, load, matched, r_package, report, sets_for
from .layout import collect, standard

FORK_AT = 0.4
# Each set's root and end states. They are model-labelled, from the published cell types.
FATES = {
    "pancreas_endocrinogenesis": ("Ductal", ["Alpha", "Beta"]),
    "paul15": ("Multipotent progenitors", ["Erythrocyte", "Monocytes", "Neutrophils"]),
    "haber_intestine": ("Stem", ["Enterocyte.Mature.Proximal", "Goblet", "Tuft", "Endocrine"]),
    "olsson_myeloid": ("HSPC-1", ["Gran", "Mono", "Meg"]),
}
NEGATIVE_LOGS = "olsson_myeloid"
# Each segment's parent.
SHAPES = {
    "line": [-1],
    "long line": [-1, 0, 1],
    "three arms": [-1, 0, 0, 0],
    "two forks": [-1, 0, 0, 1, 1],
    "three forks": [-1, 0, 0, 1, 1, 2, 2],
}
# Palantir's diffusion components and waypoints: those of its tutorial, and its defaults.
PALANTIR = {"Palantir": (5, 500), "Palantir, defaults": (10, 1_200)}


def first_cell(adata: ad.AnnData, name: str = "") -> str:
    """The first cell of the root group, or of the earliest stage."""
    obs = adata.obs
    return (obs["label"] == FATES[name][0]).idxmax() if name in FATES else obs["stage"].idxmin()


def order_scores(times: pd.Series, obs: pd.DataFrame) -> dict:
    """DPT is infinite for cells that it cannot reach. They are scored as tied for last."""
    if "stage" not in obs:
        return {}
    values = times.to_numpy(float)
    reached = np.isfinite(values)
    values = np.where(reached, values, 1.01 * values[reached].max())
    squared = stats.pearsonr(values, obs["stage"])[0] ** 2
    return {"R²": squared, "Spearman": stats.spearmanr(values, obs["stage"])[0]}


def pair_scores(name: str, labels: pd.Series, codes: np.ndarray, leads_to: np.ndarray) -> dict:
    """Count the pairs of end states whose commonest branches lead to no end in common."""
    if name not in FATES:
        return {}
    ahead = [leads_to[np.bincount(codes[labels == end]).argmax()] for end in FATES[name][1]]
    return {"pairs": sum(not (one & other).any() for one, other in combinations(ahead, 2))}


def run_palantir(adata: ad.AnnData, root: str, method: str, seed: int) -> float:
    """From `X_pca` and a cell or a group. Returns the CPU seconds."""
    import palantir

    components, waypoints = PALANTIR[method]
    start = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):
        palantir.utils.run_diffusion_maps(adata, n_components=components, seed=seed)
        palantir.utils.determine_multiscale_space(adata)
        if root not in adata.obs_names:
            options = {"fallback_seed": seed}
            root = palantir.utils.early_cell(adata, root, celltype_column="label", **options)
        palantir.core.run_palantir(adata, root, num_waypoints=waypoints, n_jobs=1, seed=seed)
    return time.process_time() - start


def palantir_pca(adata: ad.AnnData, name: str, seed: int) -> ad.AnnData:
    """The preprocessing of Palantir's tutorial, in place."""
    import palantir
    import scanpy as sc

    if name != NEGATIVE_LOGS:
        sc.pp.filter_genes(adata, min_cells=1)
        sc.pp.normalize_total(adata)
        palantir.preprocess.log_transform(adata)
    if adata.n_vars > 1_500:
        sc.pp.highly_variable_genes(adata, n_top_genes=1_500, flavor="cell_ranger")
    sc.pp.pca(adata, random_state=seed)
    return adata


def roots(adata: ad.AnnData, name: str) -> dict[str, str]:
    return {"cell": first_cell(adata, name)} | ({"group": FATES[name][0]} if name in FATES else {})


def peers(name: str, seed: int) -> list[dict]:
    import scanpy as sc

    rows, adata = [], palantir_pca(load(name), name, seed)
    for method in PALANTIR:
        for kind, root in roots(adata, name).items():
            row = {"method": method, "root": kind}
            row["seconds"] = run_palantir(adata, root, method, seed)
            # It has no branches, so each cell is given to its likeliest fate, however early it is.
            fates = adata.obsm["palantir_fate_probabilities"].to_numpy()
            fates = fates if fates.shape[1] else np.ones((adata.n_obs, 1))
            own = np.eye(fates.shape[1], dtype=bool)
            row |= pair_scores(name, adata.obs["label"], fates.argmax(axis=1), own)
            row |= order_scores(adata.obs["palantir_pseudotime"], adata.obs)
            rows.append({**row, "ends": len(own)})
    if "stage" in adata.obs:
        adata = standard(load(name), seed)
        adata.uns["iroot"] = adata.obs_names.get_loc(first_cell(adata, name))
        sc.tl.diffmap(adata, random_state=seed)
        sc.tl.dpt(adata)
        scores = order_scores(adata.obs["dpt_pseudotime"], adata.obs)
        rows.append({"method": "DPT", "root": "cell", **scores})
    return rows


def run_ours(adata: ad.AnnData, root: str, seed: int, **options: str) -> float:
    """From the embedding and a cell or a group. Returns the CPU seconds."""
    start = time.process_time()
    sd.tl.dha_pseudotime(adata, root, groupby="label", rng=seed, **options)
    return time.process_time() - start


def ours(name: str, seed: int) -> list[dict]:
    rows, adata = [], load(name)
    sd.tl.dha_embed(adata, transform="none" if name == NEGATIVE_LOGS else "auto", rng=seed)
    for kind, root in roots(adata, name).items():
        row = {"method": "scDHA", "root": kind, "seconds": run_ours(adata, root, seed)}
        found = read_lineages(adata, "dha_pseudotime")
        row |= pair_scores(name, adata.obs["label"], found.codes, found.paths.T)
        row |= order_scores(adata.obs["dha_pseudotime"], adata.obs)
        rows.append({**row, "ends": len(found.ends), "names": ", ".join(found.ends["name"])})
    if name == "pancreas_endocrinogenesis":
        sd.tl.dha_trends(adata)
        top = adata.uns["dha_trends"]["genes"].groupby("lineage")["gene"]
        rows[-1]["genes"] = "; ".join(f"{end}: {' '.join(genes[:10])}" for end, genes in top)
    return rows


def real(store: Path | None) -> None:
    names = list(dict.fromkeys([*sets_for("trajectory"), *FATES]))
    own = collect(ours, names, SEEDS)
    table = pd.concat([own, collect(peers, names, SEEDS[:1], store)])
    by_cell = table[table["root"] == "cell"]
    pairs = table.pivot_table("pairs", "set", ["root", "method"], sort=False)
    pairs.columns = [f"{method}, from a {root}" for root, method in pairs.columns]
    pairs.insert(
        0, "pairs", {name: float(len(e) * (len(e) - 1) // 2) for name, (_, e) in FATES.items()}
    )
    report("Pairs of end states apart", pd.concat([pairs, pairs.sum().to_frame("all").T]))
    last = own.drop_duplicates(["set", "seed"], keep="last")
    report("End states found, by seed", last.pivot(index="set", columns="seed", values="names"))
    report("Top genes of the pancreas, by seed", last.set_index("seed")["genes"].dropna())
    squared = by_cell.pivot_table("R²", "set", "method", sort=False)
    squared["R package"] = r_package()["pseudotime_r2"]
    report("Squared Pearson correlation", squared)
    ranks = by_cell.pivot_table("Spearman", "set", "method", sort=False)
    ranks.loc["mean without deng"] = ranks.drop("deng").mean()
    report("Spearman correlation", ranks)
    seconds = by_cell.pivot_table("seconds", "set", "method", "median", sort=False)
    report("CPU seconds", seconds.assign(ratio=seconds["Palantir"] / seconds["scDHA"]))


def counts(
    progress: np.ndarray, rng: np.random.Generator, genes: int, depth: int
) -> sparse.csr_matrix:
    """Negative binomial counts, given how far each cell has come through each segment.

    In each segment, a tenth of the genes switch up or down at times of their own.
    """
    logs = np.tile(rng.normal(0, 1.2, genes), (len(progress), 1))
    for segment in progress.T:
        change = rng.normal(0, 1.5, genes) * (rng.random(genes) < 0.1)
        onset = rng.uniform(-0.25, 0.75, genes)
        logs += change * ((segment.clip(0, 1)[:, None] - onset) * 2).clip(0, 1)
    rates = np.exp(logs)
    rates *= depth * rng.lognormal(0, 0.3, (len(rates), 1)) / rates.sum(axis=1, keepdims=True)
    return sparse.csr_matrix(
        rng.poisson(rates * rng.gamma(5, 1 / 5, rates.shape)), dtype=np.float32
    )


def _cells(stage: np.ndarray, label: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"stage": stage, "label": label}, [f"cell{i}" for i in range(len(stage))])


def fork(n: int, seed: int, genes: int = 2_000, depth: int = 3_000) -> ad.AnnData:
    """A trunk that forks into two unequal lineages."""
    rng = np.random.default_rng(seed)
    stage = rng.random(n)
    segment = np.where(stage < FORK_AT, 0, rng.choice([1, 2], n, p=[0.6, 0.4]))
    past = (stage - FORK_AT) / (1 - FORK_AT)
    progress = np.column_stack([stage / FORK_AT, past * (segment == 1), past * (segment == 2)])
    labels = np.array(["trunk", "a", "b"])[segment]
    return ad.AnnData(counts(progress, rng, genes, depth), _cells(stage, labels))


def tree(parents: Sequence[int], n: int, seed: int) -> ad.AnnData:
    """Segments of equal length, with unequal shares of the cells."""
    rng = np.random.default_rng([seed, len(parents)])
    before = np.zeros((len(parents), len(parents)))
    for segment, parent in list(enumerate(parents))[1:]:
        before[segment] = before[parent] + np.eye(len(parents))[parent]
    segments = rng.choice(len(parents), n, p=rng.dirichlet(np.full(len(parents), 8.0)))
    progress = before[segments] + np.eye(len(parents))[segments] * rng.random((n, 1))
    labels = np.where(segments == 0, "trunk", segments.astype(str))
    return ad.AnnData(counts(progress, rng, 2_000, 3_000), _cells(progress.sum(axis=1), labels))


def recovery(name: str, seed: int) -> list[dict]:
    """A branch counts for one true segment at most, so the trunk cannot stand in for a lineage."""
    shape, size = name.rsplit(" ", 1)
    parents = SHAPES.get(shape, [-1, 0, 0])
    adata = fork(int(size), seed) if shape == "fork" else tree(parents, int(size), seed)
    sd.tl.dha_embed(adata, rng=seed)
    run_ours(adata, first_cell(adata), seed)
    obs, ends = adata.obs, len(set(range(len(parents))).difference(parents))
    row = {"right number of ends": float(adata.obsm["dha_pseudotime_fates"].shape[1] == ends)}
    if ends > 1:
        right = matched(obs["label"], obs["dha_pseudotime_branch"]) == obs["label"]
        row["right past the trunk"] = right[obs["label"] != "trunk"].mean()
        row["right on the trunk"] = right[obs["label"] == "trunk"].mean()
    return [{**row, "Spearman": order_scores(obs["dha_pseudotime"], obs)["Spearman"]}]


def simulated() -> None:
    names = ["fork 500", "fork 3000", "line 500", *(f"{shape} 2000" for shape in SHAPES)]
    table = collect(recovery, names, SEEDS).drop(columns="seed")
    report("Simulated shapes, by cells", table.groupby("set", sort=False).mean())


def speed(sizes: Sequence[int]) -> None:
    """On a fork in a made-up embedding of 132 columns. Palantir gets its first 50."""
    rows = {}
    for n in (500, *sizes):  # the first is the warm-up
        rng = np.random.default_rng(0)
        arm, along = rng.integers(3, size=n), rng.random(n)
        points = 0.1 * rng.standard_normal((n, 132), np.float32)
        points[np.arange(n), arm] += 3 * np.where(arm == 0, along - 1, along)
        adata = ad.AnnData(
            obs=_cells(along + (arm > 0), pd.Categorical(arm)), obsm={"X_all": points}
        )
        rows[n] = {"scDHA": run_ours(adata, first_cell(adata), 0, use_rep="X_all")}
        if n <= 100_000:
            adata.obsm["X_pca"] = points[:, :50]
            rows[n]["Palantir"] = run_palantir(adata, first_cell(adata), "Palantir", 0)
    table = pd.DataFrame(rows).T.loc[list(sizes)]
    report("CPU seconds, by cells", table.assign(ratio=table["Palantir"] / table["scDHA"]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Measure lineages and pseudotime.")
    parser.add_argument("part", choices=["real", "simulated", "speed"])
    parser.add_argument("--peers", type=Path, help="a CSV file that keeps the peers' scores")
    parser.add_argument("--cells", type=int, nargs="+", default=[3_000, 20_000, 1_000_000])
    arguments = parser.parse_args()
    if arguments.part == "real":
        real(arguments.peers)
    elif arguments.part == "simulated":
        simulated()
    else:
        speed(arguments.cells)
