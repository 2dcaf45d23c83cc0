"""From an embedding to everything that the cuts need, in a form that `uns` can keep."""

from dataclasses import astuple, dataclass, replace
from typing import Any

import numpy as np

from ..compute.subset import picked
from ..neighbors.graph import leiden
from ..neighbors.landmarks import CANDIDATES, choose_landmarks
from .assign import Mixture, fit_mixture
from .cuts import Levels, find_levels
from .hierarchy import Leaves, Rule, Tree, build_tree, sum_leaves
from .network import LANDMARKS, connect
from .null import Null

_LEAF_RESOLUTION = 4.0  # fine enough that a leaf seldom holds two types
_REVISION = 5  # of the code that grows a hierarchy; raise it with any change to its results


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


@dataclass(frozen=True)
class Context:
    """A larger set, beside which some cells are judged."""

    spread: np.ndarray  # each member's variance
    share: float  # of its cells that they are


def survey(
    points: np.ndarray,
    n_members: int,
    order: np.ndarray,
    seed: int,
    device: str,
    landmarks: int = LANDMARKS,
    context: Context | None = None,
) -> tuple[Leaves, Mixture, Null]:
    """What no rule changes: the leaves of a bounded set of landmarks from the random `order`."""
    points = picked(points, order[:CANDIDATES])
    marks = choose_landmarks(points, np.arange(len(points)), landmarks)
    compact, chosen = marks.points[marks.index], points[marks.index]
    graph = connect(compact, device)
    homes = leiden(graph, _LEAF_RESOLUTION, seed)
    members = np.stack(np.split(chosen - chosen.mean(axis=0), n_members, axis=1))
    context = context or Context(members[:, : marks.n_even].var(axis=1).sum(axis=1), 1)
    members /= np.sqrt(context.spread)[:, None, None] + 1e-12
    null = Null(members, compact, homes, seed, device)
    leaves = sum_leaves(members, homes, graph, marks.n_even)
    return replace(leaves, shares=leaves.shares * context.share), fit_mixture(chosen, homes), null


def grow_hierarchy(
    points: np.ndarray,
    n_members: int,
    order: np.ndarray,
    seed: int,
    device: str,
    context: Context | None = None,
) -> Hierarchy:
    leaves, mixture, null = survey(points, n_members, order, seed, device, context=context)
    tree = build_tree(leaves, rule := Rule())
    levels = Levels(rule.type_level, np.zeros(tree.n_leaves, bool))
    if context is None:
        levels = find_levels(tree, leaves.sizes, rule, null)
    return Hierarchy(rule, leaves, tree, levels, mixture)
