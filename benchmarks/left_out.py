"""The merge rule's constants, chosen on all sets but one and scored on that one.

    python -m benchmarks.left_out

The peers get the same: the resolution that is best on the other sets.
"""

import itertools
import warnings
from dataclasses import astuple, dataclass, replace

import anndata as ad
import numpy as np
import pandas as pd

import scdha_scanpy as sd
from scdha_scanpy._core.cluster import cuts
from scdha_scanpy._core.cluster.grow import survey
from scdha_scanpy._core.cluster.hierarchy import Leaves, Rule, build_tree
from scdha_scanpy._core.cluster.null import Null
from scdha_scanpy._core.expression.cells import shuffled

from .common import SEEDS, load, report, sets_for, table_ari, table_f1
from .sweep import left_out, sweep

SHAPES = list(
    itertools.product((0.1, 0.15, 0.2, 0.25, 0.35), (0.02, 0.04, 0.08))
)  # power and floor
SIZE_POWERS = (0.0, 0.075, 0.15, 0.225)
STEPS = np.geomspace(0.8, 1.25, 11)  # of a level, around the one that gives the rule's usual size


@dataclass
class Run:
    """What one embedding needs to be cut by any rule."""

    leaves: Leaves
    null: Null
    table: np.ndarray  # leaves by labels

    def tables(self, rules: list[Rule]) -> list[list[np.ndarray]]:
        """Types and subtypes by labels, for rules that share a power and a floor."""
        tree, found = build_tree(self.leaves, rules[0]), []
        for rule in rules:
            levels = cuts.find_levels(tree, self.leaves.sizes, rule, self.null)
            groups = cuts.types_of(tree, levels), cuts.subtypes_of(tree, levels, rule)
            found.append([np.eye(g.max() + 1)[g].T @ self.table for g in groups])
        return found


def prepare(adata: ad.AnnData, seed: int) -> Run:
    sd.tl.dha_embed(adata, rng=seed, write_layer=False)
    points, members = adata.obsm["X_dha"], adata.uns["dha"]["params"]["n_members"]
    order = shuffled(adata.obs_names.to_numpy(), seed)
    leaves, mixture, null = survey(points, members, order, seed, "cpu")
    labels = pd.factorize(adata.obs["label"])[0]
    table = np.zeros((len(leaves.sizes), labels.max() + 1))
    np.add.at(table, (mixture.leaves(points), labels), 1)
    return Run(leaves, null, table)


def candidates(power: float, floor: float) -> tuple[list[Rule], list[Rule]]:
    """Rules that vary the types' level, and rules that vary the subtypes' constants."""
    usual = Rule()
    scale = (0.02 + floor) ** -power / (0.02 + usual.floor) ** -usual.power
    base = replace(usual, power=power, floor=floor, type_level=usual.type_level * scale)
    types = [replace(base, type_level=base.type_level * step) for step in STEPS]
    subtypes = [
        replace(base, size_power=q, subtype_level=usual.subtype_level * scale * step * shift)
        for q in SIZE_POWERS
        for shift in [100 ** (q - usual.size_power)]
        for step in STEPS
    ]
    return types, subtypes


def main() -> None:
    warnings.simplefilter("ignore")
    names, rows = sets_for("cluster"), []
    runs = {(name, seed): prepare(load(name), seed) for name in names for seed in SEEDS}
    for ((name, _), run), shape in itertools.product(runs.items(), SHAPES):
        types, subtypes = candidates(*shape)
        for rule, (table, _) in zip(types, run.tables(types), strict=True):
            rows.append(("ari", name, astuple(rule), table_ari(table)))
        for rule, (_, table) in zip(subtypes, run.tables(subtypes), strict=True):
            rows.append(("subtype F1", name, astuple(rule), table_f1(table)))
    found, columns = pd.DataFrame(rows, columns=["score", "set", "rule", "value"]), {}
    for score, part in found.groupby("score"):
        scores = part.pivot_table("value", "set", "rule")
        columns[f"scdha {score}"] = left_out(scores)
        print(score, "is best over all sets at", scores.mean().idxmax(), scores.mean().max())
    for peer in ("scanpy", "scranpy"):
        for score in ("ari", "macro_f1"):
            columns[f"{peer} {score}"] = left_out(
                sweep(peer).pivot_table(score, "set", "resolution")
            )
    table = pd.DataFrame(columns).loc[names]
    report("Constants or resolution chosen on the other sets", table, mean=True)
    report("The paper's sets", table.loc[sets_for("paper")].mean())


if __name__ == "__main__":
    main()
