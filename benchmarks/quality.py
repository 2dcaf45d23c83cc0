"""`pp.dha_quality` on real cells with added artefacts: `python -m benchmarks.quality PART...`."""

import argparse
import contextlib
import io
import time
import warnings
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

import scdha_scanpy as sd
from scdha_scanpy._core.compute.runtime import options
from scdha_scanpy._input.droplets import refuse_empty_droplets
from scdha_scanpy._results.selection import open_for_fit

from .artefacts import droplets, thinned, with_damaged, with_doublets, with_empty
from .common import DATA, SEEDS, agreement, load, peak_memory, report, seconds, sets_for

# Doublets are simulated in these. The method was tuned on the first list only.
TUNED = ["pbmc3k", "baron_mouse", "zeisel_sub", "han_bladder", "haber_intestine", "lymph_node"]
LEFT_OUT = ["hepler_adipose", "marques_oligo", "shahan_root", "han_rib_cartilage", "kang_ifnb"]
LEFT_OUT += ["howick_pberghei"]
WITH_MITOCHONDRIA = ["pbmc3k", "zheng_sorted", "cellbench", "macosko_3t3"]
WITHOUT = ["baron_mouse", "han_bladder", "kang_ifnb", "lymph_node"]


def checked(adata: ad.AnnData, **arguments: object) -> pd.Series:
    sd.pp.dha_quality(adata, **arguments)
    return adata.obs["dha_quality"]


def cleaned_counts() -> list[str]:
    sets = pd.read_csv(DATA / "sets.tsv", sep="\t", index_col="name")
    return list(
        sets.index[sets["unit"].str.contains("counts") & ~sets["use"].isin(["raw", "doublets"])]
    )


def empty() -> None:
    def ari(adata: ad.AnnData, seed: int) -> float:
        sd.tl.dha_embed(adata, write_layer=False, rng=seed)
        sd.tl.dha_cluster(adata)
        real = adata.obs[adata.obs["label"] != "empty"]
        return agreement(real["label"], real["dha_cluster"])["ari"]

    cells, rows = load("pbmc3k"), {}
    for seed in SEEDS:
        raw = with_empty(cells, np.random.default_rng(seed).integers(10, 80, 10_000), seed)
        calls, is_droplet = checked(raw, rng=seed), raw.obs["truth"] == "empty"
        rows[seed] = {
            "droplets called ok": int((calls[is_droplet] == "ok").sum()),
            "cells called empty": int((calls[~is_droplet] == "empty").sum()),
            "ARI, clean": ari(cells.copy(), seed),
            "ARI, not empty": ari(raw[calls != "empty"].copy(), seed),
            "ARI, ok": ari(raw[calls == "ok"].copy(), seed),
        }
    report("pbmc3k with 10,000 droplets, by seed", pd.DataFrame(rows).T, mean=True)
    report("brain_raw", checked(load("brain_raw")).value_counts(sort=False))


def damaged() -> None:
    rows = {}
    for name in WITH_MITOCHONDRIA + WITHOUT:
        cells, found = load(name), []
        for seed in SEEDS:
            adata = with_damaged(cells, seed=seed)
            found.append((checked(adata, rng=seed) == "damaged").groupby(adata.obs["truth"]).mean())
        rows[name] = pd.DataFrame(found).mean()
    report("Share called damaged", pd.DataFrame(rows).T, mean=True)


def is_refused(adata: ad.AnnData) -> bool:
    reading = {"layer": None, "use_raw": None, "batch_key": None, "seed": 0, "mask_var": None}
    source, _ = open_for_fit(adata, "default", None, "dha", **reading)
    try:
        refuse_empty_droplets(source)
    except ValueError:
        return True
    return False


def cleaned() -> None:
    rows, rng = {}, np.random.default_rng(0)
    for name in cleaned_counts():
        adata = load(name)
        calls = checked(adata)
        kept = (calls == "ok").groupby(adata.obs["label"], observed=True).agg(["mean", "size"])
        kept = kept["mean"][kept["size"] >= 15]
        rows[name] = calls.value_counts(normalize=True, sort=False).to_dict()
        rows[name] |= {"worst type": str(kept.idxmin()), "it keeps": kept.min()}
        rows[name]["refused"] = int(is_refused(adata))
        for share in (0.3, 0.2, 0.2):  # of the molecules that are left: down to 1.2%
            adata.X = thinned(adata.X, share, rng)
            adata = adata[adata.X.getnnz(axis=1) > 0].copy()
            rows[name]["refused"] += is_refused(adata)
    report("Cleaned sets", pd.DataFrame(rows).T)


def doublets(peer: bool = True) -> None:
    from sklearn.metrics import average_precision_score

    rows = {}
    for name in sets_for("doublets") + TUNED + LEFT_OUT:
        adata = load(name)
        if "doublet" not in adata.obs:
            adata = with_doublets(adata)
            adata.obs["doublet"] = adata.obs["truth"] == "doublet"
        adata.X = sparse.csr_matrix(adata.X, dtype=np.float32)
        truth, found = adata.obs["doublet"].to_numpy(), []
        for seed in SEEDS:
            start = time.process_time()
            called = (checked(adata, rng=seed) == "doublet").to_numpy()
            found.append(
                {
                    "CPU s": time.process_time() - start,
                    "AUPRC": average_precision_score(truth, adata.obs["dha_quality_doublet"]),
                    "recall": called[truth].mean(),
                    "singlets called": called[~truth].mean(),
                }
            )
        rows[name] = pd.DataFrame(found).mean().to_dict()
        if peer:
            from pyscdblfinder import ScDblFinder

            start = time.process_time()
            with contextlib.redirect_stdout(io.StringIO()):
                ScDblFinder(adata, random_state=0).run(progress=False)
            rows[name]["peer CPU s"] = time.process_time() - start
            rows[name]["peer AUPRC"] = average_precision_score(
                truth, adata.obs["scDblFinder_score"]
            )
    report("Doublets", pd.DataFrame(rows).T, mean=True)


def raw(barcodes: int = 2_000_000, cells: int = 10_000) -> None:
    """Cells of kang_full, over a plateau of 80,000 droplets and strays of a few molecules."""
    rng, real = np.random.default_rng(0), sparse.csr_matrix(load("kang_full")[:cells].X)
    plateau = 1 + rng.lognormal(np.log(50), 0.5, barcodes // 25).astype(int)
    depths = np.r_[plateau, rng.geometric(0.4, barcodes - cells - len(plateau))]
    soup = np.asarray(real.sum(axis=0), float).ravel()
    adata = ad.AnnData(sparse.vstack([real, droplets(soup, depths, rng)], "csr", np.float32))
    with peak_memory() as memory:
        took = seconds(checked, adata)
    is_empty = (adata.obs["dha_quality"] == "empty").to_numpy()
    figures = {"seconds": took, "peak MiB": memory["peak"]}
    figures |= {
        "cells called empty": is_empty[:cells].sum(),
        "droplets kept": (~is_empty[cells:]).sum(),
    }
    report(f"{barcodes:,} barcodes", pd.Series(figures))


def backed(path: Path) -> None:
    """Each 10,000 rows of the file are a sample."""
    adata = ad.read_h5ad(path, backed="r")
    adata.obs["library"] = np.arange(adata.n_obs) // 10_000
    with peak_memory() as memory:
        took = seconds(checked, adata, sample_key="library")
    figures = {"seconds": took, "peak MiB": memory["peak"]}
    figures |= adata.obs["dha_quality"].value_counts(sort=False).to_dict()
    report(f"{adata.n_obs:,} cells, backed", pd.Series(figures))


def main() -> None:
    parts = {part.__name__: part for part in (empty, damaged, cleaned, doublets, raw)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}")
    parser.add_argument("--no-peer", action="store_true", help="leave out pyscdblfinder")
    parser.add_argument("--backed", type=Path, help="an .h5ad file, as from simulate.write")
    asked = parser.parse_args()
    parts["doublets"] = lambda: doublets(not asked.no_peer)
    warnings.filterwarnings("ignore", "Variable names are not unique")
    with options(messages=False):
        for name in asked.parts:
            parts[name]()
        if asked.backed:
            backed(asked.backed)


if __name__ == "__main__":
    main()
