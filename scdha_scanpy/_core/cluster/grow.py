"""From an embedding to everything that the cuts need, in a form that `uns` can keep."""

from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from ..neighbors.graph import leiden
from ..neighbors.landmarks import choose_landmarks
from .assign import Mixture, fit_mixture
from .cuts import Levels, find_levels
from .hierarchy import Leaves, Rule, Tree, build_tree, sum_leaves
from .network import LANDMARKS, connect
from .null import Null

_LEAF_RESOLUTION = 4.0  # fine enough that a leaf seldom holds two types
_REVISION = 2  # of the code that grows a hierarchy; raise it with any change to its results


def recipe() -> list[float]:
    """Besides its cells, what a stored hierarchy must have been grown by to be reused."""
    return [_REVISION, _LEAF_RESOLUTION, LANDMARKS, *astuple(Rule())]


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


def survey(
    points: np.ndarray, n_members: int, order: np.ndarray, seed: int, device: str
) -> tuple[Leaves, Mixture, Null]:
    """What no rule changes: the leaves of a bounded set of landmarks from the random `order`."""
    marks = choose_landmarks(points, order, LANDMARKS)
    compact, chosen = marks.points[marks.index], points[marks.index]
    graph = connect(compact, device)
    homes = leiden(graph, _LEAF_RESOLUTION, seed)
    members = np.stack(np.split(chosen - chosen.mean(axis=0), n_members, axis=1))
    spread = members[:, : marks.n_even].var(axis=1).sum(axis=1)
    members /= np.sqrt(spread)[:, None, None] + 1e-12
    null = Null(members, compact, homes, seed, device)
    return sum_leaves(members, homes, graph, marks.n_even), fit_mixture(chosen, homes), null


def grow_hierarchy(
    points: np.ndarray, n_members: int, order: np.ndarray, seed: int, device: str
) -> Hierarchy:
    leaves, mixture, null = survey(points, n_members, order, seed, device)
    tree = build_tree(leaves, rule := Rule())
    return Hierarchy(rule, leaves, tree, find_levels(tree, leaves.sizes, rule, null), mixture)
