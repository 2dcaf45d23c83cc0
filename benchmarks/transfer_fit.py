"""Fits the constants of `_core/transfer/novelty.py`, on the tuning pairs alone.

python -m benchmarks.transfer_fit
"""

import itertools
import warnings
from collections.abc import Iterator
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import logsumexp

import scdha_scanpy as sd
from scdha_scanpy._core.compute.runtime import options
from scdha_scanpy._core.transfer import classifier, novelty

from . import simulate
from . import transfer_pairs as pairs
from .transfer_pairs import Pair

# How much each kind of run counts, for its cells of new types and of known types.
WEIGHTS = {
    "halves": (3, 4.5),
    "simulated": (0.3, 2),
    "pancreas": (3, 12),
    "harder": (0.5, 3),
    "batches": (1, 3),
    "sparing": (0.7, 3),
    "shallow": (0.3, 3),
    "protocol": (0.3, 3),
    "complete": (0, 80),  # the usual case, where any "Unknown" is a loss
    "alone": (0, 6),
    "new alone": (0.2, 0),
    "tissue": (2, 0),
    "tissue panel": (0.7, 0),
}
# At most so many of a pair's types are left out in turn, and queried as a sorted sample.
ABSENT_TYPES = {"halves": 6, "simulated": 2, "pancreas": 9, "harder": 6, "batches": 5, "sparing": 3}
SORTED_TYPES = 3
# A few cells of an absent type fall in groups of known ones. This term takes them up in the fit,
# so that they do not flatten the signs; the product has no use for it.
BACKGROUND = {"background": (-0.7, {"towards_rival": 1.7})}


def simulated() -> Iterator[Pair]:
    for n in (200, 1_000):
        reference, query = (simulate.cells(simulate.tissue(), n, seed=n + i) for i in (0, 1))
        yield Pair(f"{n} simulated", reference, query)


def sparing(some: list[Pair]) -> Iterator[Pair]:
    """Each pair with a reference of 100 cells, and with a panel of 150 well-expressed genes."""
    rng = np.random.default_rng(0)
    for pair in some:
        few = pair.reference[rng.permutation(pair.reference.n_obs)[:100]].copy()
        query = pair.query[:: pair.query.n_obs // 700 + 1].copy()
        yield Pair(f"{pair.name}, few cells", few, query)
        shared = pair.reference[:, pair.reference.var_names.intersection(query.var_names)]
        if shared.n_vars > 1_000:
            logs = shared.X.log1p()
            variance = np.ravel(logs.power(2).mean(axis=0)) - np.ravel(logs.mean(axis=0)) ** 2
            panel = rng.permutation(np.argsort(-variance)[:450])[:150]
            yield Pair(f"{pair.name}, few genes", shared[:, panel].copy(), query)


def panels(pair: Pair) -> Iterator[Pair]:
    """The pair on small panels of the query's variable genes, where chance matches are likelier."""
    common = pair.query.var_names.str.upper().isin(pair.reference.var_names.str.upper())
    logs = pair.query.X[:, common].log1p()
    variance = np.ravel(logs.power(2).mean(axis=0)) - np.ravel(logs.mean(axis=0)) ** 2
    variable = np.flatnonzero(common)[np.argsort(-variance)[:600]]
    for size in (size for size in (70, 200) if size < len(variable)):
        genes = np.random.default_rng(size).choice(variable, size, replace=False)
        yield Pair(f"{pair.name}, {size} genes", pair.reference, pair.query[:, genes].copy())


def runs() -> Iterator[tuple[str, Pair, str | None]]:
    """The kind of run, its pair, and the query's type that the reference lacks."""
    kinds = {
        "halves": list(pairs.halves(pairs.TUNING_SETS)),
        "simulated": simulated(),
        "pancreas": [pair for pair in pairs.pancreas_pairs() if pairs.TUNING_STUDY in pair.name],
        "harder": pairs.harder_pairs(),
        "batches": pairs.batch_pairs(),
    }
    kinds["sparing"] = sparing([*kinds["pancreas"], *kinds["batches"]])
    counted = [*kinds["halves"][:5], *kinds["batches"][-2:]]
    kinds["shallow"] = map(pairs.shallow, counted * 2, itertools.cycle([50, 100, 300]))
    kinds["protocol"] = (
        pairs.distorted(pair, genes)
        for pair in [*counted, *kinds["harder"][:2]]
        for genes in (1_000, 6_000)
    )
    rng = np.random.default_rng(0)
    for kind, some in kinds.items():
        for pair in some:
            yield "complete", pair, None
            types = list(rng.permutation(pair.types()))
            for absent in types[: ABSENT_TYPES.get(kind, 1)]:
                yield kind, pair.without(absent), absent
            if kind not in ("shallow", "protocol"):
                yield from (("alone", pair.alone(own), None) for own in types[:SORTED_TYPES])
            if kind in ("halves", "batches"):
                yield "new alone", pair.without(types[0]).alone(types[0]), types[0]
    for pair in pairs.other_tissues(tuning=True):
        yield "tissue", pair, "foreign"
        yield from (("tissue panel", some, "foreign") for some in panels(pair))


def measure(kind: str, pair: Pair, absent: str | None) -> pd.DataFrame:
    """Each group's measures, and its share of the run's new and known cells."""
    seen, classify = [], classifier.Classifier.__call__

    def watch(self: classifier.Classifier, values: object) -> tuple[np.ndarray, np.ndarray]:
        found = classify(self, values)
        seen.append((self, found[1]))
        return found

    # With one thread the blocks come in order.
    with patch.object(classifier.Classifier, "__call__", watch), options(threads=1, messages=False):
        sd.tl.dha_classify(pair.query.copy(), pair.reference, "label")
    table = pd.DataFrame(seen[0][0].evidence.measures).astype(float)
    groups, truth = np.concatenate([some for _, some in seen]), pair.query.obs["label"]
    known = truth.isin(pair.reference.obs["label"])
    for name, cells in {"new": truth == absent, "known": known}.items():
        table[name] = np.bincount(groups, cells, len(table)) / max(cells.sum(), 1)
    return table.assign(kind=kind, pair=pair.name, absent=str(absent))


def fit(table: pd.DataFrame) -> novelty.Signs:
    """Weighted maximum likelihood, from the present constants."""
    new, known = (
        (table[name] / table.groupby("kind")[name].transform("sum").clip(1e-9)).to_numpy()
        * table["kind"].map({kind: pair[side] for kind, pair in WEIGHTS.items()}).to_numpy()
        for side, name in enumerate(("new", "known"))
    )
    present = novelty.SIGNS | BACKGROUND
    measures = {name: table[name].to_numpy() for name in table}

    def signs(flat: np.ndarray) -> novelty.Signs:
        values = iter(flat.tolist())
        return {
            sign: (next(values), {name: next(values) for name in slopes})
            for sign, (_, slopes) in present.items()
        }

    def loss(flat: np.ndarray) -> float:
        odds = logsumexp([novelty.log_odds(measures, *sign) for sign in signs(flat).values()], 0)
        return (new + known) @ np.logaddexp(0, odds) - new @ odds + 2e-4 * flat @ flat

    start = [x for base, slopes in present.values() for x in (base, *slopes.values())]
    return signs(minimize(loss, start, tol=1e-3).x.round(1))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(*fit(pd.concat([measure(*run) for run in runs()], ignore_index=True)).items(), sep="\n")
