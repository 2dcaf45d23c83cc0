"""How the number of clusters behaves on simulated counts and on sets left out of the tuning.

python -m benchmarks.number_of_clusters
"""

import itertools

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import scdha_scanpy as sd
from scdha_scanpy._core.cluster.hierarchy import Rule, build_tree
from scdha_scanpy._core.cluster.labels import connect, extend, find_leaves
from scdha_scanpy._core.expression.cells import shuffled

from . import simulate
from .common import RESULTS, SEEDS, load, report, sets_for

# Each power gets thresholds that are equally strict for a typical split, whose t is 40.
RULES = [
    Rule(round(strictness * 40**power, 2), power)
    for power, strictness in itertools.product((0.2, 0.3, 0.4), (0.7, 0.75, 0.8, 0.85, 0.9))
]


def simulated() -> None:
    rare = np.array([0.4, 0.25, 0.2, 0.1, 0.048, 0.002])
    cases = {
        "one population, tenfold depth": (np.ones(1), 4_000),
        "50 types": (np.ones(50), 5_000),
        "6 types, the last 0.2% of 50,000": (rare, 50_000),
    }
    rows = {}
    for (name, (shares, n)), seed in itertools.product(cases.items(), SEEDS):
        population = simulate.fit(shares, np.arange(len(shares)), seed)
        adata = simulate.cells(population, n, seed, tenfold=len(shares) == 1)
        sd.tl.dha_embed(adata, rng=seed, write_layer=False)
        sd.tl.dha_cluster(adata, rng=seed)
        found, last = adata.obs["dha_cluster"], adata.obs["label"] == str(len(shares) - 1)
        home = found == found[last].mode()[0]
        f1 = 2 * (home & last).sum() / (home.sum() + last.sum())
        rows[name, f"seed {seed}"] = {"clusters": found.nunique(), "F1 of the last type": f1}
    report("Simulated counts", pd.DataFrame(rows).T)


def left_out() -> None:
    """Choose the rule's two constants on eleven sets, and score the twelfth."""
    rows = []
    for name, seed in itertools.product(sets_for("cluster"), SEEDS):
        adata = sd.tl.dha_embed(load(name), rng=seed, write_layer=False, copy=True)
        order = shuffled(adata.obs_names.to_numpy(), seed)
        network = connect(adata.obsm["X_dha"], order, "cpu")
        marks, graph, leaves = network.marks, network.graph, find_leaves(network, seed)
        everyone = extend(marks, leaves, "cpu")
        for rule in RULES:
            tree = build_tree(marks.points[marks.index], leaves, graph, rule)
            labels = tree.cut(tree.supported)[everyone]
            rows.append(
                (name, rule.power, rule.threshold, adjusted_rand_score(adata.obs["label"], labels))
            )
    table = pd.DataFrame(rows, columns=["set", "power", "threshold", "ari"])
    table = table.pivot_table("ari", "set", ["power", "threshold"])
    scores = pd.DataFrame(
        {"left out": {n: table.loc[n, table.drop(n).mean().idxmax()] for n in table.index}}
    )
    for peer in ("scanpy", "scranpy"):
        if (path := RESULTS / f"clustering_{peer}.csv").exists():
            scores[f"lead over {peer}"] = (
                scores["left out"] - pd.read_csv(path).groupby("set")["ari"].mean()
            )
    report("ARI with the constants chosen on the other sets", scores, mean=True)
    report("Mean ARI for each pair of constants", table.mean().rename("ari"))


if __name__ == "__main__":
    simulated()
    left_out()
