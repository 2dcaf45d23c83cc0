"""Seconds and added memory of each public function and plot, at each size.

python -m benchmarks.functions [--sizes 1000 10000 100000 1000000] [--folder DIR]
                               [--form sparse|dense|backed]

Above 100,000 cells the file is always opened backed. The waveform tools get 53 columns.
"""

import argparse
import io
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import scdha_scanpy as sd

from . import simulate
from .common import RESULTS, longest_silence, peak_memory, report, seconds
from .speed import FOLDER, simulated

FLOORS = {"s": 0.01, "MiB": 1}  # smaller readings are noise


def draw(plot: Callable, *arguments: object, **options: object) -> None:
    plot(*arguments, **options, return_fig=True).savefig(io.BytesIO(), format="png")
    plt.close("all")


def calls(adata: ad.AnnData, reference: ad.AnnData) -> dict[str, Callable[[], object]]:
    pp, tl, pl = sd.pp, sd.tl, sd.pl
    cells = np.arange(adata.n_obs)
    for key, codes in {"run": cells // 10_000, "sample": cells % 8, "condition": cells % 2}.items():
        adata.obs[key] = pd.Categorical(codes.astype(str))
    narrow = ad.AnnData(obs=adata.obs[["label"]], shape=(adata.n_obs, 53))

    top = reference.uns["dha_markers"]["table"].groupby("group", observed=True).head(10)
    lists = top.groupby("group", observed=True)["gene"].agg(list).to_dict()

    def fill() -> None:
        narrow.X = adata.obsm["X_dha"][:, :53].copy()

    def tool(function: Callable, *arguments: object, **options: object) -> tuple[str, Callable]:
        slot = function.__module__.split(".")[1]
        name = " ".join([f"{slot}.{function.__name__}", options.get("route", "")]).strip()
        return name, partial(*([draw] if slot == "pl" else []), function, *arguments, **options)

    return dict(
        [
            *([] if adata.isbacked else [tool(pp.dha_normalize, adata)]),
            tool(pp.dha_quality, adata, sample_key="run"),
            tool(tl.dha_filter, adata),
            tool(tl.dha_embed, adata),
            tool(pp.dha_neighbors, adata),
            tool(tl.dha_cluster, adata),
            tool(tl.dha_markers, adata),
            tool(tl.dha_annotate, adata, lists),
            tool(tl.dha_compare, adata, "condition", sample_key="sample"),
            tool(tl.dha_layout, adata),
            tool(tl.dha_pseudotime, adata, "0", groupby="label"),
            tool(tl.dha_trends, adata),
            tool(tl.dha_project, adata, reference),
            tool(tl.dha_classify, adata, reference, "label", route="saved"),
            tool(tl.dha_classify, adata, reference, "label", route="joint"),
            ("", fill),
            tool(pp.zscore_rows, narrow),
            tool(tl.pca_embed, narrow),
            tool(tl.shallow_embed, narrow),
            tool(tl.compare_reductions, narrow, "label"),
            tool(pl.dha, adata, "dha_cluster"),
            *(
                tool(plot, adata)
                for plot in (pl.dha_filter, pl.dha_embed, pl.dha_cluster, pl.dha_agreement)
            ),
            tool(pl.dha_quality, adata),
            tool(pl.dha_compare, adata),
            tool(pl.dha_tree, adata),
            tool(pl.dha_markers, adata),
            tool(pl.dha_pseudotime, adata),
            tool(pl.dha_fates, adata),
            tool(pl.dha_stages, adata, "label"),
            tool(pl.dha_trends, adata, ["gene0", "gene1"]),
            tool(pl.dha_classify, adata, "label"),
            tool(pl.dha_label_confidence, adata),
            tool(pl.dha_project, adata, reference),
            ("report", partial(sd.report, adata, RESULTS / "functions.html")),
            tool(pl.waveforms, narrow, "label"),
            *(
                tool(plot, narrow)
                for plot in (pl.pca_embed, pl.pca_scree, pl.shallow_embed, pl.shallow_loss)
            ),
            tool(pl.shallow_reconstructions, narrow),
            tool(pl.compare_reductions, narrow),
        ]
    )


def measure(path: Path, reference: ad.AnnData, form: str) -> pd.DataFrame:
    adata = ad.read_h5ad(path, backed="r")
    if adata.n_obs <= 100_000 and form != "backed":
        adata = adata.to_memory()
    if form == "dense":
        adata.X = adata.X.toarray()
    rows = {}
    for name, call in calls(adata, reference).items():
        with peak_memory() as memory, longest_silence() as silence:
            spent = seconds(call)
        rows[name] = {"s": spent, "MiB": memory["added"], "deaf": silence["seconds"]}
        print(adata.n_obs, name, rows[name], file=sys.stderr)
    return pd.DataFrame(rows).T.drop("")


def main() -> None:
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--sizes", type=int, nargs="+", default=[10**power for power in range(3, 7)]
    )
    parser.add_argument("--form", choices=["sparse", "dense", "backed"], default="sparse")
    parser.add_argument("--folder", type=Path, default=FOLDER)
    options = parser.parse_args()
    RESULTS.mkdir(exist_ok=True)
    reference = simulate.cells(simulate.tissue(), 5_000, seed=1)
    sd.tl.dha_embed(reference)
    sd.tl.dha_layout(reference)
    sd.tl.dha_markers(reference, "label")
    measure(simulated(1_000, options.folder), reference, options.form)  # warm
    tables = {
        f"{n:,}": measure(simulated(n, options.folder), reference, options.form)
        for n in options.sizes
    }
    titles = {
        "s": "Seconds",
        "MiB": "Peak MiB above the start of the call",
        "deaf": "Longest wait for a signal, such as Ctrl-C, to be noticed: seconds",
    }
    for column, title in titles.items():
        table = pd.DataFrame({size: found[column] for size, found in tables.items()})
        if len(tables) > 1 and column != "deaf":
            table["last step"] = table.iloc[:, -1] / table.iloc[:, -2].clip(lower=FLOORS[column])
        report(title, table.reindex(next(iter(tables.values())).index))


if __name__ == "__main__":
    main()
