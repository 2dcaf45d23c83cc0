"""From an embedding to everything that the cuts need, in a form that `uns` can keep."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..neighbors.graph import leiden
from ..neighbors.landmarks import choose_landmarks
from .assign import Mixture, fit_mixture
from .cuts import Levels, find_levels
from .hierarchy import Leaves, Rule, Tree, build_tree, sum_leaves
from .network import LANDMARKS, connect, excess_structure

_LEAF_RESOLUTION = 4.0  # fine enough that a leaf seldom holds two types


@dataclass(frozen=True)
class Hierarchy:
    rule: Rule
    leaves: Leaves
    tree: Tree
    levels: Levels
    mixture: Mixture

    def pack(self) -> dict[str, Any]:
        parts = {name: vars(self)[name] for name in _PARTS}
        return {n: {f: getattr(p, f) for f in p.__dataclass_fields__} for n, p in parts.items()}


_PARTS = {"rule": Rule, "leaves": Leaves, "tree": Tree, "levels": Levels, "mixture": Mixture}


def unpack(stored: Any) -> Hierarchy:
    return Hierarchy(**{name: kind(**stored[name]) for name, kind in _PARTS.items()})


def grow_hierarchy(
    points: np.ndarray, n_members: int, order: np.ndarray, seed: int, device: str
) -> Hierarchy:
    """Cluster a bounded set of landmarks, which come first in the random `order`."""
    marks = choose_landmarks(points, order, LANDMARKS)
    compact, chosen = marks.points[marks.index], points[marks.index]
    graph = connect(compact, device)
    homes = leiden(graph, _LEAF_RESOLUTION, seed)
    members = (chosen - chosen.mean(axis=0)).reshape(len(chosen), n_members, -1)
    members /= np.sqrt(members[: marks.n_even].var(axis=0).sum(axis=1, keepdims=True)) + 1e-12
    leaves = sum_leaves(members.swapaxes(0, 1), homes, graph)
    tree = build_tree(leaves, rule := Rule())
    levels = find_levels(
        tree, leaves.sizes, rule, lambda bulk: excess_structure(compact[bulk[homes]], seed, device)
    )
    return Hierarchy(rule, leaves, tree, levels, fit_mixture(chosen, homes))
