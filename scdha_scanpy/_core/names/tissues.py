"""Which tissues a sample is from, and what that means for the types that belong to one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .tree import TypeTree

_SHOWN = 0.6  # the sum of its types' best scores that shows a tissue: one clear type, or two weak
_OUT_OF_PLACE = 0.5  # of its score is left to a type from another tissue than those shown


@dataclass(frozen=True)
class Habitats:
    names: list[str]
    found_in: np.ndarray  # types by tissues, with the parent's where a type lists none
    bound: np.ndarray  # the types that list their tissues
    # Those whose genes are mostly other tissues' types' too, such as a fibroblast that is called
    # a stellate cell in the pancreas. Only the tissue can tell them.
    lookalike: np.ndarray

    @classmethod
    def of(cls, tree: TypeTree) -> "Habitats":
        names = sorted(frozenset().union(*tree.tissues))
        found_in = np.array([[name in own for name in names] for own in tree.tissues], bool)
        bound = np.array(list(map(bool, tree.tissues)))
        for kind in np.flatnonzero(~bound & (tree.parents >= 0)):
            found_in[kind] = found_in[tree.parents[kind]]
        lookalike = np.zeros_like(bound)
        if tree.nested:
            on = tree.markers[tree.markers["on"]]
            types, genes = on["type"].to_numpy(), on["gene"].factorize()[0]
            for kind in np.intersect1d(np.flatnonzero(bound), types):
                foreign = ~found_in[:, found_in[kind]].any(axis=1) & ~tree.within[:, kind]
                shared = np.zeros(len(genes), bool)
                shared[genes[foreign[types]]] = True
                lookalike[kind] = shared[genes[types == kind]].mean() > 0.5
        return cls(names, found_in, bound, lookalike)

    def shown_by(self, scores: np.ndarray) -> list[str]:
        """The fewest tissues that explain the types found. `scores` has each one's best, or 0."""
        scores, found = scores.copy(), []
        while self.names and (support := scores @ self.found_in).max() >= _SHOWN:
            found.append(self.names[support.argmax()])
            scores[self.found_in[:, support.argmax()]] = 0
        return found

    def weights(self, tissues: Sequence[str], given: bool) -> np.ndarray:
        """What is left of each type's score. A tissue that is `given` rules the others out."""
        elsewhere = self.bound & ~self.found_in[:, np.isin(self.names, tissues)].any(axis=1)
        left = 0.0 if given else _OUT_OF_PLACE if len(tissues) else 1.0
        return np.where(elsewhere, left * ~self.lookalike, 1).astype(np.float32)
