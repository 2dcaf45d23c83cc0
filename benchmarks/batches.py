"""`batch_key` beside no key, and beside Harmony under Leiden at its best single resolution.

python -m benchmarks.batches          # accuracy; runs are kept in benchmarks/results
python -m benchmarks.batches speed
python -m benchmarks.batches ignore
"""

import sys
import warnings
from collections.abc import Callable
from itertools import product

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

import scdha_scanpy as sd
from scdha_scanpy._core.expression.programmes import in_programme, symbols_among
from scdha_scanpy._core.neighbors.search import nearest
from scdha_scanpy._input.genes import name_kinds

from . import peers, simulate
from .arrangements import ARRANGEMENTS, TUNED_ON, Arrangement, source, with_effect
from .common import RESULTS, SEEDS, load, report, seconds, sets_for, table_ari, table_f1

RESOLUTIONS = (0.1, 0.2, 0.3, 0.5, 0.8)
_NEIGHBORS = 15
_SHARE = 0.05  # of a type's cells: two types that share less in their clusters are apart
_FEWEST = 20  # cells; in a smaller type, one cell is over that share

Run = dict[str, np.ndarray]  # "clusters" (a row for each resolution) and each cell's "mixing"


def mixing(points: np.ndarray, obs: pd.DataFrame) -> np.ndarray:
    """The share of each cell's neighbours of its type that are from another batch, over chance."""
    found = np.full(len(obs), np.nan)
    batches = pd.factorize(obs["batch"])[0] if "batch" in obs else np.zeros(len(obs), int)
    for rows in obs.groupby("label", observed=True).indices.values():
        own = batches[rows]
        chance = 1 - np.square(np.bincount(own) / len(own)).sum()
        if len(rows) > 2 * _NEIGHBORS and chance > _SHARE:
            index = nearest(points[rows], _NEIGHBORS)[0]
            found[rows] = (own[index] != own[:, None]).mean(axis=1) / chance
    return found


def scdha(adata: ad.AnnData, seed: int, batch_key: str | None = "batch") -> Run:
    sd.tl.dha_embed(adata, batch_key=batch_key, write_layer=False, rng=seed)
    sd.tl.dha_cluster(adata, rng=seed)
    clusters = adata.obs["dha_cluster"].cat.codes.to_numpy()
    return {"clusters": clusters[None], "mixing": mixing(adata.obsm["X_dha"], adata.obs)}


def harmony(adata: ad.AnnData, seed: int) -> Run:
    points, clusters = peers.harmony(adata, seed)
    found = np.array([clusters(resolution).astype(int) for resolution in RESOLUTIONS])
    return {"clusters": found, "mixing": mixing(points, adata.obs)}


METHODS: dict[str, Callable[[ad.AnnData, int], Run]] = {
    "no key": lambda adata, seed: scdha(adata, seed, None),
    "Harmony": harmony,
    "scdha": scdha,
}


def run(method: str, name: str, cells: Callable[[], ad.AnnData], seed: int) -> Run:
    """Computed once: delete the method's folder to run it again."""
    path = RESULTS / "batches" / method / f"{name}, {seed}.npz"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez_compressed(path, **METHODS[method](cells(), seed))
    return dict(np.load(path))


def unrelated(name: str, seeds: tuple[int, ...] = SEEDS) -> pd.DataFrame:
    """Types by types: whether they are apart in the whole set, with no key, under every seed."""
    labels, overlaps = source(name).obs["label"].astype(str).to_numpy(), []
    for seed in seeds:
        clusters = run("no key", name, source(name).copy, seed)["clusters"][0]
        shares = pd.crosstab(labels, clusters, normalize="index")
        overlaps.append(np.minimum(shares.to_numpy()[:, None], shares.to_numpy()).sum(axis=2))
    return pd.DataFrame(np.max(overlaps, axis=0) < _SHARE, shares.index, shares.index)


def scores(
    one: Arrangement, labels: np.ndarray, clusters: np.ndarray, apart: pd.DataFrame
) -> dict[str, float]:
    """The largest share of a type in clusters whose commonest type is unrelated is `joined`."""
    table = pd.crosstab(clusters, labels)
    strayed = (table * apart.loc[table.idxmax(axis=1), table.columns].to_numpy()).sum()
    f1 = (2 * table / np.add.outer(table.sum(axis=1).to_numpy(), table.sum().to_numpy())).max()
    return {
        "ARI": table_ari(table.to_numpy()),
        "F1": table_f1(table.to_numpy()),
        "joined": (strayed / table.sum())[table.sum() >= _FEWEST].max(),
        "lone F1": f1.get(one.lone, np.nan),
        **{f"F1 of {kind}": value for kind, value in f1.items()},
    }


def measure(method: str, seeds: tuple[int, ...] = SEEDS) -> pd.DataFrame:
    """A row for each arrangement: means over seeds, at the best resolution for the published."""
    rows = []
    for one in ARRANGEMENTS:
        obs, apart = source(one.source).obs, unrelated(one.source)
        labels = obs["label"][one.arrange(obs).notna()].astype(str).to_numpy()
        # Harmony is slow, and has a target to meet only on the published batches.
        for seed in seeds[:1] if method == "Harmony" and one.kind != "published" else seeds:
            found = run(method, one.name, one.cells, seed)
            mixed = pd.Series(found["mixing"])
            shared = {"mixing": mixed.mean(), "CD14 mixing": mixed[labels == "CD14 Mono"].mean()}
            for level, clusters in enumerate(found["clusters"]):
                own = scores(one, labels, clusters, apart)
                rows.append({"name": one.name, "level": level, **shared, **own})
    table = pd.DataFrame(rows).groupby(["level", "name"], sort=False).mean()
    published = [one.name for one in ARRANGEMENTS if one.kind == "published"]
    table = table.loc[table["ARI"].unstack()[published].mean(axis=1).idxmax()]
    shared_f1 = {
        one.name: table.at[one.source, f"F1 of {one.lone}"] for one in ARRANGEMENTS if one.lone
    }
    return table.assign(**{"F1 if shared": pd.Series(shared_f1)})


def accuracy() -> None:
    tables = {method: measure(method) for method in METHODS}
    about = pd.DataFrame([vars(one) for one in ARRANGEMENTS], [one.name for one in ARRANGEMENTS])
    about.index = about.index.where(about["source"].isin(TUNED_ON), about.index + " *")

    def beside(*columns: str) -> pd.DataFrame:
        found = {f"{c}, {method}": tables[method][c] for c in columns for method in METHODS}
        return pd.DataFrame(found).loc[[one.name for one in ARRANGEMENTS]].set_axis(about.index)

    kind, effect = about["kind"], about["effect"]
    report("As published", beside("ARI", "mixing", "joined")[kind == "published"], mean=True)
    report("CD14 monocytes", beside("CD14 mixing").loc[["kang_full *"]])
    lone = beside("lone F1", "joined").assign(
        **{"F1 if shared": beside("F1 if shared").iloc[:, -1]}
    )
    report("A type in one batch", lone[kind == "lone"], mean=True)
    for title, rows in {
        "Sorted batches": kind == "sorted",
        "Cut by type, with no effect": effect == "none",
        "Cut by type, with an effect": (kind == "cut") & (effect != "none"),
    }.items():
        report(title, beside("ARI", "F1", "joined")[rows], mean=True)


def speed() -> None:
    """200 batches of 500 simulated cells, each with its own effect."""
    adata = simulate.cells(simulate.tissue(), 100_000)
    adata.obs["batch"] = pd.Categorical(np.arange(adata.n_obs) // 500)
    adata = with_effect(adata)
    sd.tl.dha_embed(adata[:2_000].copy())  # so that imports are not timed
    rows = {}
    for key in (None, "batch"):
        took = min(seconds(sd.tl.dha_embed, adata, batch_key=key) for _ in range(2))
        took += seconds(sd.tl.dha_cluster, adata)
        ari = table_ari(pd.crosstab(adata.obs["dha_cluster"], adata.obs["label"]).to_numpy())
        rows[f"batch_key={key!r}"] = {"seconds to clusters": took, "ARI": ari}
    report("200 batches of 500 cells", pd.DataFrame(rows).T)


def _phases(adata: ad.AnnData) -> float:
    """The larger share of the variance of S and of G2/M genes that lies between subtypes."""
    totals, shares = np.asarray(adata.X.sum(axis=1)), []
    for genes in (r"MCM[2-6]|PCNA|UNG|CDC6|HELLS|DTL", r"CCNB[12]|CDC20|PLK1|CENP[AEF]|UBE2C"):
        own = sparse.csr_array(adata.X)[:, adata.var_names.str.upper().str.fullmatch(genes)]
        score = pd.Series(np.log1p(own.toarray() / totals * 1e4).mean(axis=1))
        means = score.groupby(adata.obs["dha_cluster_fine"].to_numpy()).transform("mean")
        shares.append(means.var() / score.var())
    return max(shares)


def ignore() -> None:
    """`ignore="cell_cycle"` on a cycling cell line, and on the sets that have such symbols."""
    rows = []
    for name in ["macosko_3t3", *sets_for("cluster")]:
        adata = load(name)
        if not in_programme(symbols_among(name_kinds(adata.var)), "cell_cycle").any():
            continue
        for seed, ignored in product(SEEDS, (None, "cell_cycle")):
            sd.tl.dha_embed(adata, ignore=ignored, write_layer=False, rng=seed)
            sd.tl.dha_cluster(adata, rng=seed)
            table = pd.crosstab(adata.obs["dha_cluster"], adata.obs["label"]).to_numpy()
            score = _phases(adata) if name == "macosko_3t3" else table_ari(table)
            rows.append((name, str(ignored), score, adata.obs["dha_cluster_fine"].nunique()))
    table = pd.DataFrame(rows, columns=["set", "ignore", "score", "subtypes"])
    table = table.pivot_table(["score", "subtypes"], "set", "ignore")
    report("Phases in macosko_3t3's subtypes", table.loc["macosko_3t3"].unstack())
    report("ARI", table["score"].drop("macosko_3t3"), mean=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {"accuracy": accuracy, "speed": speed, "ignore": ignore}[[*sys.argv, "accuracy"][1]]()
