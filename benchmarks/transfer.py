"""Label transfer beside CellTypist, an SVM, ingest and the paper's tree baselines.

python -m benchmarks.transfer [pancreas] [harder] [novelty] [saved] [--ours]
"""

import itertools
import logging
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial

import anndata as ad
import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.svm import LinearSVC

import scdha_scanpy as sd

from . import simulate
from .common import load, report, seconds, sets_for

Pair = tuple[str, ad.AnnData, ad.AnnData]  # name, reference, query
Method = Callable[[ad.AnnData, ad.AnnData], np.ndarray]


def pancreas_set(name: str) -> ad.AnnData:
    """Baron's two kinds of stellate cell are one type in the other sets."""
    adata = load(name)
    adata.obs["label"] = adata.obs["label"].str.replace(r".*_stellate", "stellate", regex=True)
    return adata


def pancreas_pairs(names: list[str] | None = None) -> Iterator[Pair]:
    sets = {
        name.split("_")[0]: pancreas_set(name)
        for name in (sets_for("pancreas") if names is None else names)
    }
    for (a, reference), (b, query) in itertools.permutations(sets.items(), 2):
        if len(reference.var_names.intersection(query.var_names)) >= 100:
            yield f"{a} > {b}", reference, query


def held_out(name: str, column: str) -> Iterator[Pair]:
    """Each value of a column is labelled from all the others."""
    adata = load(name)
    for value in sorted(adata.obs[column].unique()):
        inside = (adata.obs[column] == value).to_numpy()
        yield f"{name} > {value}", adata[~inside].copy(), adata[inside].copy()


def harder_pairs() -> Iterator[Pair]:
    mouse, human = pancreas_set("baron_mouse"), pancreas_set("baron_human_quarter")
    yield from [("mouse > human", mouse, human), ("human > mouse", human, mouse)]
    yield from held_out("kang_ifnb", "batch")


def ours(reference: ad.AnnData, query: ad.AnnData, **options: object) -> np.ndarray:
    sd.tl.dha_classify(query, reference, "label", **options)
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


def celltypist(reference: ad.AnnData, query: ad.AnnData) -> np.ndarray:
    import celltypist

    logging.getLogger("celltypist.logger").setLevel(logging.ERROR)
    reference, query = prepared(reference, query)
    model = celltypist.train(reference, "label", check_expression=False)
    return celltypist.annotate(query, model).predicted_labels["predicted_labels"].to_numpy()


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
    "plain vote": partial(ours, refine=False),
    "celltypist": celltypist,
    "svm": partial(learner, LinearSVC, None),
    "ingest": ingest,
    "forest": partial(learner, RandomForestClassifier, 2_000),
    "boosting": partial(
        learner, partial(HistGradientBoostingClassifier, max_iter=30, l2_regularization=1), 300
    ),
}


def score(method: Method, reference: ad.AnnData, query: ad.AnnData) -> dict[str, float]:
    """Over the query cells whose type the reference has."""
    truth, query = query.obs["label"].astype(str).to_numpy(), query.copy()
    start = time.perf_counter()
    found = method(reference, query).astype(str)
    spent = time.perf_counter() - start
    known = np.isin(truth, reference.obs["label"].astype(str))
    truth, found = truth[known], found[known]
    f1 = f1_score(truth, found, labels=np.unique(truth), average="macro")
    return {"accuracy": (truth == found).mean(), "macro_f1": f1, "seconds": spent}


def compare(title: str, pairs: list[Pair], methods: dict[str, Method]) -> None:
    for method in methods.values():
        score(method, *min(pairs, key=lambda pair: pair[1].X.nnz + pair[2].X.nnz)[1:])  # warm
    table = pd.DataFrame(
        {(m, name): score(methods[m], *sides) for name, *sides in pairs for m in methods}
    ).T
    by_method = table.groupby(level=0, sort=False)
    report(title, by_method.mean().assign(worst=by_method["accuracy"].min()))
    for column in ("accuracy", "seconds"):
        report(f"{title}: {column}", table[column].unstack(0)[list(methods)])


def novelty() -> None:
    """Each type with a tenth of the cells on both sides is removed from the reference in turn."""
    pairs = [pair for pair in pancreas_pairs() if "baron" in pair[0]] + [
        *held_out("kang_ifnb", "batch")
    ]
    rows = []
    for name, reference, query in pairs:
        shares = pd.concat(
            [side.obs["label"].value_counts(normalize=True) for side in (reference, query)], axis=1
        )
        for kind in shares.index[(shares >= 0.1).all(axis=1)]:
            rest = reference[reference.obs["label"] != kind].copy()
            new = (query.obs["label"] == kind).to_numpy()
            known = query.obs["label"].isin(rest.obs["label"]).to_numpy()
            for route in ("joint", "saved") if name.startswith("kang") else ("joint",):
                if route == "saved":
                    sd.tl.dha_embed(rest)
                ours(rest, query, route=route)
                distance, flag = (
                    query.obs[f"dha_label_{k}"].to_numpy() for k in ("novelty", "novel")
                )
                auroc = roc_auc_score(new[new | known], distance[new | known])
                rows.append((route, name, auroc, flag[new].mean(), flag[known].mean()))
    table = pd.DataFrame(rows, columns=["route", "pair", "auroc", "new flagged", "known flagged"])
    report("Novelty by pair", table.groupby(["route", "pair"], sort=False).mean())
    report("Novelty", table.drop(columns="pair").groupby("route").mean())


def saved() -> None:
    splits = {"kang_ifnb": "batch", "cellbench": "protocol", "baron_human_quarter": "batch"}
    rows, shares = {}, {}
    for name, reference, query in itertools.chain(*itertools.starmap(held_out, splits.items())):
        sd.tl.dha_embed(reference)
        rows[name] = {
            r: score(partial(ours, route=r), reference, query)["accuracy"]
            for r in ("joint", "saved")
        }
        shares[name] = fewer_genes(reference, query)
    report("Saved against joint: accuracy", pd.DataFrame(rows).T, mean=True)
    report(
        "Saved route by the share of genes that the query has", pd.DataFrame(shares).T, mean=True
    )
    reference, query = (simulate.cells(simulate.tissue(), n, seed=n) for n in (5_000, 100_000))
    sd.tl.dha_embed(reference)
    spent = {route: seconds(ours, reference, query, route=route) for route in ("saved", "joint")}
    report("Seconds for 100,000 simulated cells", pd.Series(spent, name="seconds"))


def fewer_genes(reference: ad.AnnData, query: ad.AnnData) -> dict[str, float]:
    """With the refusal lifted, to show where it belongs."""
    from unittest.mock import patch

    order = np.random.default_rng(0).permutation(query.n_vars)
    found = {}
    with patch("scdha_scanpy._adata.transfer.MIN_MODEL_SHARE", 0):
        for share in (0.9, 0.7, 0.5, 0.3, 0.1):
            part = query[:, order[: int(share * len(order))]]
            found[f"{share:.0%}"] = score(partial(ours, route="saved"), reference, part)["accuracy"]
    return found


def main() -> None:
    warnings.simplefilter("ignore")
    methods = dict(list(METHODS.items())[:2]) if "--ours" in sys.argv else METHODS
    parts = {
        "pancreas": lambda: compare("Pancreas pairs", list(pancreas_pairs()), methods),
        "harder": lambda: compare("Species and stimulation", list(harder_pairs()), methods),
        "novelty": novelty,
        "saved": saved,
    }
    for name in [word for word in sys.argv[1:] if word != "--ours"] or parts:
        parts[name]()


if __name__ == "__main__":
    main()
