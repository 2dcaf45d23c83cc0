"""The tables of *Dimensionality Reduction on Neural Data*, beside ours.

Run as `python -m benchmarks.waveforms`, after `python -m data_fetch waveforms_sofroniew`.
"""

import time
from collections.abc import Iterable
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from sklearn.metrics import mean_squared_error
from sklearn.preprocessing import minmax_scale

import scdha_scanpy as sd
from data_fetch import data_folder
from scdha_scanpy._core.waveforms.shallow import Autoencoder

from .common import report

SPLITS, MANY_SPLITS, PRESET_SEEDS = range(20), range(200), range(5)

# Tables 1 to 3 of the report.
REPORT = pd.DataFrame(
    [
        ("unreduced", 42, 1, 0.968, 1.0, 3.29),
        ("unreduced", 66, 3, 1.0, 0.985, 4.08),
        ("unreduced", 123, 2, 0.903, 0.993, 3.77),
        ("pca", 42, 3, 0.968, 0.982, 3.60),
        ("pca", 66, 4, 1.0, 0.974, 4.33),
        ("pca", 123, 3, 0.903, 0.985, 3.35),
        ("shallow", 42, 1, 0.968, 1.0, 2.21),
        ("shallow", 66, 1, 0.968, 1.0, 2.03),
        ("shallow", 123, 1, 0.903, 1.0, 2.10),
    ],
    columns=["method", "seed", "k", "test_accuracy", "train_accuracy", "seconds"],
)


def compare(adata: ad.AnnData, label_key: str, seeds: Iterable[int], **options: Any) -> dict:
    sd.tl.compare_reductions(adata, label_key, seeds=seeds, layer="zscore", **options)
    return adata.uns["reductions"]


def summarise(table: pd.DataFrame) -> pd.DataFrame:
    return table.groupby("method", sort=False).agg(
        test_accuracy=("test_accuracy", "mean"),
        standard_error=("test_accuracy", "sem"),
        balanced_accuracy=("balanced_accuracy", "mean"),
        longest_seconds=("seconds", "max"),
    )


def beside_the_report(adata: ad.AnnData) -> pd.DataFrame:
    ours = compare(adata, "label", REPORT["seed"].unique())["table"]
    both = REPORT.merge(ours, on=["method", "seed"], suffixes=("_report", ""))
    paired = [name + side for name in REPORT.columns[2:] for side in ("_report", "")]
    return both.set_index("method")[["seed", *paired]]


def cell_types(adata: ad.AnnData) -> tuple[pd.DataFrame, float]:
    result = compare(adata, "label", MANY_SPLITS)
    table = result["table"]
    summary = summarise(table[table["seed"].isin(SPLITS)])
    summary.insert(0, "report", REPORT.groupby("method")["test_accuracy"].mean())
    summary[f"accuracy_in_{len(MANY_SPLITS)}_splits"] = summarise(table)["test_accuracy"]
    return summary, result["chance"]


def presets(adata: ad.AnnData) -> pd.DataFrame:
    """Both presets fitted on all rows, as in the report, and scored on the same splits."""
    rows, scaled = [], minmax_scale(adata.X, axis=1)
    for preset in ("report", "default"):
        for seed in PRESET_SEEDS:
            start = time.process_time()
            sd.tl.shallow_embed(adata, preset=preset, rng=seed)
            seconds = time.process_time() - start
            fit, codes = adata.uns["shallow"], adata.obsm["X_shallow"]
            decoded = Autoencoder(**fit["model"]["weights"]).decode(codes)
            table = compare(adata, "label", SPLITS, methods="X_shallow")["table"]
            rows.append(
                {
                    "preset": preset,
                    "cpu_seconds": seconds,
                    "cross_entropy": fit["final_loss"][fit["best"]],
                    "rms_error": np.sqrt(mean_squared_error(scaled, decoded)),
                    "weakest_direction_sd": np.sqrt(np.linalg.eigvalsh(np.cov(codes.T))[0]),
                    "test_accuracy": table["test_accuracy"].mean(),
                }
            )
    return pd.DataFrame(rows).groupby("preset", sort=False).mean()


def subjects(adata: ad.AnnData) -> tuple[pd.DataFrame, float]:
    result = compare(adata, "subject", SPLITS)
    summary = summarise(result["table"]).drop(columns="longest_seconds")
    shuffled, tables = adata.copy(), []
    for seed in SPLITS:
        shuffled.obs["subject"] = np.random.default_rng(seed).permutation(adata.obs["subject"])
        tables.append(compare(shuffled, "subject", [seed])["table"])
    summary["shuffled_subjects"] = summarise(pd.concat(tables))["test_accuracy"]
    return summary, result["chance"]


def check(target: str, value: float, met: bool) -> dict:
    return {"target": target, "measured": value, "met": "yes" if met else "NO"}


def targets(types: pd.DataFrame, fits: pd.DataFrame) -> pd.DataFrame:
    accuracy, slowest = types["test_accuracy"], types["longest_seconds"].max()
    drop = accuracy["unreduced"] - accuracy.drop("unreduced").min()
    speed = fits.loc["report", "cpu_seconds"] / fits.loc["default", "cpu_seconds"]
    gain = fits.loc["default", "test_accuracy"] - fits.loc["report", "test_accuracy"]
    rows = [
        check(
            f"{method} accuracy of at least {least:.3f}",
            accuracy[method],
            accuracy[method] >= least,
        )
        for method, least in types["report"].items()
    ]
    rows += [
        check("largest drop from unreduced of at most 0.01", drop, drop <= 0.01),
        check("search and test in at most 0.1 s", slowest, slowest <= 0.1),
        check("default training at least 20 times faster", speed, speed >= 20),
        check("default accuracy minus the report preset's of at least 0", gain, gain >= 0),
    ]
    return pd.DataFrame(rows).set_index("target")


def main() -> None:
    """Print the tables as Markdown, or a line saying that the set is missing."""
    path = data_folder() / "waveforms_sofroniew.h5ad"
    if not path.exists():
        print(f"{path} is missing. Run `python -m data_fetch waveforms_sofroniew`.")
        return
    adata = ad.read_h5ad(path)
    sd.pp.zscore_rows(adata)
    report("The report's three seeds", beside_the_report(adata))
    types, chance = cell_types(adata)
    report(f"Cell types over {len(SPLITS)} splits (always the largest class: {chance:.3f})", types)
    fits = presets(adata)
    report(f"Autoencoder presets, mean of {len(PRESET_SEEDS)} seeds", fits)
    mice, chance = subjects(adata)
    guess = 1 / adata.obs["subject"].nunique()
    report(f"Subjects (a uniform guess: {guess:.3f}; always the largest: {chance:.3f})", mice)
    report("Targets", targets(types, fits))


if __name__ == "__main__":
    main()
