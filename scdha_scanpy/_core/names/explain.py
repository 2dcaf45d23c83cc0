"""The tables that say why each group has its name."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .mixtures import MINORITY, is_mixed
from .naming import Naming, Nesting

_ON, _OFF = 0.4, 0.15  # the levels from which a gene is called on, and up to which off
_LISTED = 10  # names in a message, or in a cell of a table
_NO_COLUMNS = np.zeros(0, np.intp)
_REASONS = {
    "named": "Has the genes of {best} ({genes}).",
    "inherited": "Its own genes do not settle it, and they agree with its larger group's name.",
    "broader": "{best} and {runner_up} fit about equally, so it has the name that covers both.",
    "tie": "{best} and {runner_up} fit about equally.",
    "no fit": "No type's genes are clearly on.",
    "mixed": "Its cells are of more than one type{parts}.",
    "artefact": "{artefact}",
    "corrected": "Named by the analyst. Its genes suggested {suggested}.",
}


def listing(names: Iterable[str]) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(names[:_LISTED]) + ", …" * (len(names) > _LISTED)


@dataclass(frozen=True)
class Outcome:
    """What the cells of each part are called, once the user's corrections are made."""

    names: np.ndarray
    ids: np.ndarray
    corrected: np.ndarray


class Explainer:
    def __init__(
        self, naming: Naming, nesting: Nesting, outcome: Outcome, symbols: np.ndarray
    ) -> None:
        self.naming, self.nesting, self.outcome, self.tree = naming, nesting, outcome, naming.tree
        self.genes, self.levels = symbols[naming.columns], naming.scores.levels
        self.on_somewhere = self.levels[nesting.groups].max(axis=0) >= _ON
        self.has_genes = np.isin(np.arange(len(self.tree.names)), list(self.tree.on))
        # A subtype's list assumes its parent, so it fits no better than any of its ancestors.
        self.scores = naming.scores.branches.copy()
        for parent in sorted(self.tree.children)[1:]:
            children = self.tree.children[parent]
            self.scores[:, children] = self.scores[:, children].clip(max=self.scores[:, [parent]])

    def summary(
        self, rows: np.ndarray, holder: np.ndarray, names: np.ndarray, flags: pd.DataFrame
    ) -> pd.DataFrame:
        """A line for each of `rows`, which have these `names`. `holder` has each part's line.

        `flags` has the `flag` and its `evidence` for each `group`.
        """
        flagged = {name: list(own.itertuples()) for name, own in flags.groupby("group")}
        parts = pd.Series(holder).groupby(holder).indices
        return pd.DataFrame(
            {"cluster": name, **self._line(row, parts[line], flagged.get(name, []))}
            for line, (row, name) in enumerate(zip(rows, names, strict=True))
        )

    def parts(self, clusters: pd.DataFrame) -> pd.DataFrame:
        """A line for the cells with each name in each group, with their largest part's evidence."""
        naming, nesting, lines = self.naming, self.nesting, clusters.to_dict("records")
        keys = zip(nesting.group_of, naming.names[nesting.parts], self.outcome.names, strict=True)
        alike: dict[tuple[int, str, str], list[int]] = {}
        for part, key in enumerate(keys):
            alike.setdefault(key, []).append(part)
        found = []
        for (group, _, _), parts in alike.items():
            line, rows = lines[group], nesting.parts[parts]
            if (sizes := naming.stats.sizes[rows]).sum() < line["n_cells"]:
                own = self._line(rows[sizes.argmax()], np.array(parts), [])
                line = line | own | {"flags": line["flags"]}
            found.append(line)
        return pd.DataFrame(found)

    def _line(self, row: int, parts: np.ndarray, flags: list[Any]) -> dict[str, Any]:
        naming, tree, outcome = self.naming, self.tree, self.outcome
        part, verdict, cells = self._majority(row, parts)
        kind = naming.kinds[self.nesting.parts[part]]
        best, second = self._leaders(row, kind, verdict)
        lineage: list[int] = tree.lineage(best)[::-1].tolist() if best >= 0 else []
        levels, own = self.levels[row], tree.on.get(best, _NO_COLUMNS)
        names, scores = np.append(tree.names, ""), np.append(self.scores[row], np.nan)
        line = {
            "type": outcome.names[part],
            "verdict": "corrected" if outcome.corrected[part] else verdict,
            "best": names[best],
            "score": scores[best],
            "runner_up": names[second],
            "runner_up_score": scores[second],
            "genes": self._on(levels, (tree.on.get(kind, _NO_COLUMNS) for kind in lineage)),
            "against": self._on(levels, (tree.off.get(kind, _NO_COLUMNS) for kind in lineage)),
            "lacking": listing(self.genes[own[(levels[own] <= _OFF) & self.on_somewhere[own]]]),
            "id": outcome.ids[part],
            "common": self._common(parts, cells),
            "n_cells": sum(cells.values()),
            "flags": ", ".join(flag.flag for flag in flags),
            "suggested": naming.names[self.nesting.parts[part]],
        }
        shares = listing(f"{n / line['n_cells']:.0%} {name}" for name, n in cells.items())
        words = {
            "parts": f": {shares}" * (len(cells) > 1),
            "artefact": flags[0].evidence if flags else "Most of its cells are of no type.",
            "genes": line["genes"] or "several, each of them faint",
        }
        reason = _REASONS[line["verdict"]].format_map(line | words)
        is_split = len(cells) > 1 and line["verdict"] != "mixed"
        return line | {"reason": reason + f" Its cells are named {shares}." * is_split}

    def _majority(self, row: int, parts: np.ndarray) -> tuple[int, str, dict[str, int]]:
        """A part with the commonest name, the verdict, and the cells with each name."""
        naming, rows, names = self.naming, self.nesting.parts[parts], self.outcome.names[parts]
        sizes, kinds = naming.stats.sizes[rows], naming.kinds[rows]
        cells = {name: int(sizes[names == name].sum()) for name in names}
        cells = dict(sorted(cells.items(), key=lambda pair: -pair[1]))
        main = int((sizes * (names == next(iter(cells)))).argmax())
        alike = naming.names[row] == naming.names[rows[main]]
        verdict = naming.verdicts[row if alike else rows[main]]
        if len(cells) > 1 and is_mixed(kinds, sizes, self.tree):
            verdict = "mixed"
        return parts[main], verdict, cells

    def _common(self, parts: np.ndarray, cells: dict[str, int]) -> str:
        """The narrowest name that nearly all the cells have or fall under, if there is one."""
        name, enough = next(iter(cells)), (1 - MINORITY) * sum(cells.values())
        if cells[name] >= enough:
            return name
        rows = self.nesting.parts[parts[~self.outcome.corrected[parts]]]
        kinds = self.naming.kinds[rows]
        covered = (self.naming.stats.sizes[rows] * (kinds >= 0)) @ self.tree.within[kinds]
        return str(["", *self.tree.names[covered >= enough]][-1])

    def _leaders(self, row: int, kind: int, verdict: str) -> tuple[int, int]:
        """The type that fits best, and the best that is neither its parent nor its subtype."""
        tree, scores, best = self.tree, self.scores[row], kind
        if not self.has_genes.any():
            return -1, -1
        if kind < 0 or verdict == "broader" or not self.has_genes[kind]:
            below = self.has_genes & (tree.within[:, kind] | (kind < 0))
            below[kind] &= kind < 0
            best = int(np.where(below, scores, -1).argmax()) if below.any() else kind
        rivals = self.has_genes & ~tree.related(best)
        if verdict == "broader" and (rivals & tree.within[:, kind]).any():
            rivals &= tree.within[:, kind]
        return best, int(np.where(rivals, scores, -1).argmax()) if rivals.any() else -1

    def _on(self, levels: np.ndarray, lists: Iterable[np.ndarray]) -> str:
        ranked = (own[np.argsort(-levels[own], kind="stable")] for own in lists)
        return listing(gene for own in ranked for gene in self.genes[own[levels[own] >= _ON]])

    def all_scores(self, names: np.ndarray) -> pd.DataFrame:
        """Every group against every type that has genes in the data."""
        types, scores = self.tree.names[self.has_genes], self.scores[: len(names), self.has_genes]
        pairs = {"cluster": names.repeat(len(types)), "type": np.tile(types, len(names))}
        return pd.DataFrame({**pairs, "score": scores.ravel()})

    def evidence(self, summary: pd.DataFrame) -> pd.DataFrame:
        """Each marker of the best type and of the runner-up, for the groups of `summary`."""
        leaders = summary[["best", "runner_up"]].to_numpy(dtype=object).ravel()
        pairs = pd.DataFrame({"type": pd.Index(self.tree.names).get_indexer(leaders)})
        markers = self.tree.markers[self.tree.markers["column"] >= 0]
        found = pairs.reset_index(names="pair").merge(markers, on="type")
        at = rows, columns = found["pair"].to_numpy() // 2, found["column"].to_numpy()
        table = {
            "cluster": summary["cluster"].to_numpy(dtype=object)[rows],
            "type": self.tree.names[found["type"]],
            "gene": self.genes[columns],
            "sign": np.where(found["on"], "+", "-").astype(object),
            "score": self.levels[at],
            "share": self.naming.stats.share[at],
        }
        order = np.lexsort((-table["score"], ~found["on"], found["pair"]))
        return pd.DataFrame({name: values[order] for name, values in table.items()})
