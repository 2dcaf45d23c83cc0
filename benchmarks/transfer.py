"""Label transfer beside CellTypist, an SVM, ingest and the paper's tree baselines.

python -m benchmarks.transfer [pancreas] [harder] [complete] [unknown] [alone] [protocols] [panels]

`--ours` leaves out the peers, and `--quick` takes one seed.
"""

import itertools
import logging
import sys
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import anndata as ad
import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.metrics import f1_score
from sklearn.svm import LinearSVC

import scdha_scanpy as sd
from scdha_scanpy._core.compute.runtime import options

from . import transfer_pairs as pairs
from .common import SEEDS, report
from .transfer_pairs import Pair

Method = Callable[[ad.AnnData, ad.AnnData], np.ndarray]  # of the reference and the query
ROUTES = ("joint", "saved")
UNKNOWN = "Unknown"
_CELLTYPIST_GENES = 300  # its feature selection refuses data with no more than this


def ours(reference: ad.AnnData, query: ad.AnnData, **settings: object) -> np.ndarray:
    sd.tl.dha_classify(query, reference, "label", **settings)
    return query.obs["dha_label"].astype(str).to_numpy()


def prepared(reference: ad.AnnData, query: ad.AnnData) -> list[ad.AnnData]:
    """Common genes, 10,000 counts a cell and log1p, as CellTypist and ingest ask."""
    import scanpy as sc

    sides = [reference.copy(), query.copy()]
    for side in sides:
        side.var_names = side.var_names.str.upper()
        side.var_names_make_unique()
    common = sides[0].var_names.intersection(sides[1].var_names)
    sides = [side[:, common].copy() for side in sides]
    for side in sides:
        sc.pp.normalize_total(side, target_sum=1e4)
        sc.pp.log1p(side)
    return sides


def celltypist(reference: ad.AnnData, query: ad.AnnData, reject: bool = False) -> np.ndarray:
    """With `reject`, a cell that no type claims at a probability of 0.5 is unknown."""
    import celltypist

    logging.getLogger("celltypist.logger").setLevel(logging.ERROR)
    reference, query = prepared(reference, query)
    select = reference.n_vars > _CELLTYPIST_GENES
    model = celltypist.train(reference, "label", check_expression=False, feature_selection=select)
    found = celltypist.annotate(query, model, mode="prob match" if reject else "best match")
    # Where it gives several labels, the likeliest counts.
    best = found.probability_matrix.idxmax(axis=1)
    return best.mask(found.predicted_labels["predicted_labels"] == "Unassigned", UNKNOWN).to_numpy()


def ingest(reference: ad.AnnData, query: ad.AnnData) -> np.ndarray:
    import scanpy as sc

    reference, query = prepared(reference, query)
    sc.pp.highly_variable_genes(reference, n_top_genes=min(2_000, reference.n_vars))
    sc.pp.pca(reference)
    sc.pp.neighbors(reference)
    sc.tl.ingest(query, reference, obs="label", embedding_method="pca")
    return query.obs["label"].to_numpy()


def learner(
    make: Callable, genes: int | None, reference: ad.AnnData, query: ad.AnnData
) -> np.ndarray:
    """A scikit-learn classifier, on the reference's most variable `genes` if that is given."""
    known, new = (side.X.toarray() for side in prepared(reference, query))
    keep = np.argsort(-known.var(axis=0))[:genes]
    return make(random_state=0).fit(known[:, keep], reference.obs["label"]).predict(new[:, keep])


METHODS: dict[str, Method] = {
    "scdha": ours,
    "scdha, unknown=None": partial(ours, unknown=None),
    "plain vote": partial(ours, refine=False, unknown=None),
    "celltypist": celltypist,
    "svm": partial(learner, LinearSVC, None),
    "ingest": ingest,
    "forest": partial(learner, RandomForestClassifier, 2_000),
    "boosting": partial(
        learner, partial(HistGradientBoostingClassifier, max_iter=30, l2_regularization=1), 300
    ),
}


def score(method: Method, pair: Pair) -> dict[str, float]:
    """Over the query cells whose type the reference has."""
    reference, query = pair.reference, pair.query.copy()
    truth = query.obs["label"].astype(str).to_numpy()
    start = time.process_time()
    found = method(reference, query).astype(str)
    spent = time.process_time() - start
    known = np.isin(truth, reference.obs["label"].astype(str))
    truth, found = truth[known], found[known]
    f1 = f1_score(truth, found, labels=np.unique(truth), average="macro")
    return {"accuracy": (truth == found).mean(), "macro_f1": f1, "seconds": spent}


def compare(title: str, some: list[Pair], methods: dict[str, Method]) -> None:
    for method in methods.values():
        score(method, min(some, key=lambda pair: pair.reference.X.nnz + pair.query.X.nnz))  # warm
    table = pd.DataFrame(
        {(m, pair.name): score(methods[m], pair) for pair in some for m in methods}
    ).T
    by_method = table.groupby(level=0, sort=False)
    report(title, by_method.mean().assign(worst=by_method["accuracy"].min()))
    for column in ("accuracy", "seconds"):
        report(f"{title}: {column}", table[column].unstack(0)[list(methods)])


_EMBEDDED: dict[tuple[object, ...], ad.AnnData] = {}


def saved(reference: ad.AnnData, seed: int) -> ad.AnnData:
    """As it is shared, with no matrix. The genes that it keeps come from its own cells alone."""
    key = (seed, reference.n_vars, *reference.obs_names, *reference.obs["label"])
    if key not in _EMBEDDED:
        embedded = sd.tl.dha_embed(reference, write_layer=False, rng=seed, copy=True)
        _EMBEDDED[key] = embedded[:, :0].copy()
    return _EMBEDDED[key]


def outcome(pair: Pair, route: str, seed: int) -> pd.DataFrame:
    """For each query cell: its `truth`, its `label`, and for ours its `guess` and `confidence`."""
    query = pair.query.copy()
    cells = pd.DataFrame({"truth": query.obs["label"]})
    cells["known"] = cells["truth"].isin(pair.reference.obs["label"])
    if route == "celltypist":
        return cells.assign(label=celltypist(pair.reference, query, reject=True))
    reference = saved(pair.reference, seed) if route == "saved" else pair.reference
    return cells.assign(
        label=ours(reference, query, route=route, rng=seed),
        guess=query.obsm["dha_label_probabilities"].idxmax(axis=1),
        confidence=query.obs["dha_label_confidence"],
    )


def calibration_error(cells: pd.DataFrame) -> float:
    """The expected calibration error in ten bins. "Unknown" is right for a type that is absent."""
    if "confidence" not in cells:
        return np.nan
    gaps = cells["confidence"] - (cells["label"] == cells["truth"].where(cells["known"], UNKNOWN))
    return gaps.groupby(
        (cells["confidence"] * 10).astype(int).clip(upper=9)
    ).sum().abs().sum() / len(gaps)


def suites(seed: int) -> dict[str, Iterable[Pair]]:
    pancreas = list(pairs.pancreas_pairs())
    return {
        "within a study": pairs.halves(pairs.HELD_OUT_SETS, seed),
        "pancreas, held out": [pair for pair in pancreas if pairs.TUNING_STUDY not in pair.name],
        "pancreas, tuning": [pair for pair in pancreas if pairs.TUNING_STUDY in pair.name],
    }


def complete(seeds: Iterable[int]) -> None:
    rows = []
    for seed, route in itertools.product(seeds, ROUTES):
        for suite, some in suites(seed).items():
            for pair in some:
                cells = outcome(pair, route, seed)
                known = cells[cells["known"]]
                right = [(known[name] == known["truth"]).mean() for name in ("label", "guess")]
                rows.append((suite, route, *right, calibration_error(cells)))
    names = ["suite", "route", "accuracy", "unknown=None", "calibration error"]
    table = pd.DataFrame(rows, columns=names)
    both = table[table["suite"].str.startswith("pancreas")].assign(suite="pancreas, all 16")
    runs = pd.concat([table, both]).groupby(names[:2], sort=False)
    report("Whole references", runs.mean().assign(worst=runs["accuracy"].min()))


def unknown(seeds: Iterable[int], peers: bool) -> None:
    """Each type is left out of the reference in turn. The peer runs on the first seed."""
    rows, pooled = [], defaultdict(list)
    runs = [*itertools.product(seeds, ROUTES), *[(SEEDS[0], "celltypist")] * peers]
    for seed, route in runs:
        cases = [
            (suite, pair.without(kind), kind)
            for suite, some in suites(seed).items()
            for pair in some
            for kind in pair.types()
        ]
        cases += [("another tissue", pair, "foreign") for pair in pairs.other_tissues(tuning=False)]
        for suite, pair, kind in cases:
            try:
                cells = outcome(pair, route, seed)
            except ValueError as refusal:  # too few of the genes that a saved reference keeps
                print(f"{pair.name}, {route}: {refusal}")
                continue
            pooled[suite, route].append(cells)
            called = cells["label"] == UNKNOWN
            shares = called[cells["truth"] == kind].mean(), called[cells["known"]].mean()
            rows.append((suite, route, f"{pair.name}: {kind}", *shares, calibration_error(cells)))
    names = ["suite", "route", "case", "absent cells", "known cells", "calibration error"]
    table = pd.DataFrame(rows, columns=names)
    errors = {
        key: calibration_error(pd.concat(some, ignore_index=True)) for key, some in pooled.items()
    }
    means = table.drop(columns="case").groupby(names[:2]).mean()
    report('Called "Unknown"', means.assign(pooled=pd.Series(errors)))
    found = table[table["route"] == "joint"].groupby(["suite", "case"])["absent cells"].mean()
    report(f"Types of which under 70% are found, out of {len(found)}", found[found < 0.7])


def alone(seeds: Iterable[int]) -> None:
    """Each type as a sorted sample, against its accuracy in the whole query."""
    rows = []
    for seed, route in itertools.product(seeds, ROUTES):
        for suite, some in suites(seed).items():
            for pair in some:
                mixed = outcome(pair, route, seed)
                for kind in pair.types():
                    both = mixed[mixed["truth"] == kind], outcome(pair.alone(kind), route, seed)
                    right = [(cells["label"] == kind).mean() for cells in both]
                    rows.append((suite, route, f"{pair.name}: {kind}", *right))
    names = ["suite", "route", "case", "mixed", "alone"]
    table = pd.DataFrame(rows, columns=names).groupby(names[:3]).mean()
    change = table["alone"] - table["mixed"]
    table = table.assign(lower=change < -0.05, higher=change > 0.05)
    by_suite = table.groupby(names[:2])
    counts = by_suite[["lower", "higher"]].sum().assign(types=by_suite.size())
    report("A type alone", by_suite[names[3:]].mean().join(counts))
    report("Types that change by over 0.05", table.loc[change.abs() > 0.05, names[3:]])


def protocols(seeds: Iterable[int]) -> None:
    """Nuclei from whole cells, and queries thinned to few counts. No type is absent."""
    rows = []
    for seed, route in itertools.product(seeds, ROUTES):
        some = [pairs.nuclei()]
        for pair in pairs.halves(pairs.HELD_OUT_SETS, seed):
            some += [pairs.shallow(pair, depth, seed) for depth in (50, 100, 300)]
        for pair in some:
            try:
                cells = outcome(pair, route, seed).query("known")
            except ValueError as refusal:
                print(f"{pair.name}, {route}: {refusal}")
                continue
            shares = (cells["label"] == cells["truth"]).mean(), (cells["label"] == UNKNOWN).mean()
            rows.append((pair.name, route, *shares, calibration_error(cells)))
    names = ["query", "route", "accuracy", "unknown", "calibration error"]
    report(
        "Other protocols and depths", pd.DataFrame(rows, columns=names).groupby(names[:2]).mean()
    )


def panels() -> None:
    """Queries with a random part of the genes, and queries from other donors and protocols."""
    table = {}
    for pair in pairs.batch_pairs():
        order = np.random.default_rng(0).permutation(pair.query.n_vars)
        for route, count in itertools.product(ROUTES, (None, 3_000, 1_000)):
            cells = outcome(replace(pair, query=pair.query[:, order[:count]]), route, 0)
            right = (cells["label"] == cells["truth"])[cells["known"]].mean()
            table[pair.name, f"{route}, {count or 'all'}"] = right
    report("Accuracy by the query's genes", pd.Series(table).unstack(sort=False), mean=True)


def main() -> None:
    warnings.simplefilter("ignore")
    peers, seeds = "--ours" not in sys.argv, SEEDS[:1] if "--quick" in sys.argv else SEEDS
    methods = METHODS if peers else dict(list(METHODS.items())[:2])
    parts = {
        "pancreas": lambda: compare("Pancreas pairs", list(pairs.pancreas_pairs()), methods),
        "harder": lambda: compare("Species and stimulation", pairs.harder_pairs(), methods),
        "complete": lambda: complete(seeds),
        "unknown": lambda: unknown(seeds, peers),
        "alone": lambda: alone(seeds),
        "protocols": lambda: protocols(seeds),
        "panels": panels,
    }
    with options(messages=False):
        for name in [word for word in sys.argv[1:] if not word.startswith("--")] or parts:
            parts[name]()


if __name__ == "__main__":
    main()
