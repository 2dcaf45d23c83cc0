"""`tl.dha_compare` on real donors, against PyDESeq2, limma and edgeR.

python -m benchmarks.compare null planted abundance paired speed [--backed FILE]
"""

import argparse
import subprocess
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

import scdha_scanpy as sd
from scdha_scanpy._core.compare.groups import FDR, MIN_SAMPLE_CELLS
from scdha_scanpy._core.compute.runtime import options
from scdha_scanpy.get import pseudobulk

from .common import RESULTS, load, peak_memory, report, seconds

SIDES = (3, 6, 20)
HALVINGS, PLANTINGS, PEER_PLANTINGS = 100, 30, 6
R_SCRIPT = """
suppressMessages(library(edgeR))
counts <- t(read.csv("counts.csv", row.names = 1, check.names = FALSE))
design <- model.matrix(~ donor + treated, read.csv("samples.csv"))
y <- estimateDisp(calcNormFactors(DGEList(counts)), design)
last <- ncol(design)
edger <- glmQLFTest(glmQLFit(y, design), coef = last)$table
limma <- topTable(eBayes(lmFit(voom(y, design), design)), last, Inf, sort.by = "none")
write.csv(data.frame(fold = edger$logFC, p = edger$PValue, row.names = rownames(y)), "edgeR.csv")
write.csv(data.frame(fold = limma$logFC, p = limma$P.Value, row.names = rownames(y)), "limma.csv")
"""


def halvings(count: int, salt: int) -> Iterator[tuple[int, ad.AnnData, np.random.Generator]]:
    """Random donors in two made-up conditions, for each number of donors a side."""
    cells = load("yazar_onek1k")
    cells.X = sparse.csr_matrix(cells.X)
    for side in SIDES:
        for seed in range(count):
            rng = np.random.default_rng([salt, side, seed])
            donors = rng.permutation(cells.obs["batch"].cat.categories)[: 2 * side]
            adata = cells[cells.obs["batch"].isin(donors)].copy()
            adata.obs["side"] = np.where(adata.obs["batch"].isin(donors[:side]), "a", "b")
            yield side, adata, rng


def compare(adata: ad.AnnData, **given: object) -> dict:
    sd.tl.dha_compare(adata, "side", **{"sample_key": "batch", "groupby": "label", **given})
    return adata.uns["dha_compare"]


def null() -> None:
    rows = []
    for side, adata, _ in halvings(HALVINGS, 1):
        record = compare(adata)
        best = record["genes"].groupby("group", observed=True)["padj"].min().dropna()
        rows += [(side, "genes", found) for found in best < FDR]
        rows.append((side, "abundance", record["abundance"]["padj"].min() < FDR))
    table = pd.DataFrame(rows, columns=["donors a side", "test", "found"])
    report(
        "Share of null comparisons with any finding", table.pivot_table("found", *table.columns[:2])
    )


def plant(adata: ad.AnnData, rng: np.random.Generator) -> set[tuple[str, str]]:
    """Thin a tenth of each type's expressed genes, by 2 to 4 times, on one side or the other."""
    values, changed = adata.X.toarray().astype(np.int64), set()
    for group, rows in adata.obs.groupby("label", observed=True).indices.items():
        expressed = np.flatnonzero(values[rows].sum(axis=0) >= 2 * adata.obs["batch"].nunique())
        genes = rng.choice(expressed, len(expressed) // 10, replace=False)
        lowered = adata.obs["side"].to_numpy()[rows, None] == rng.choice(["a", "b"], len(genes))
        kept = np.where(lowered, 1 / rng.uniform(2, 4, len(genes)), 1)
        values[np.ix_(rows, genes)] = rng.binomial(values[np.ix_(rows, genes)], kept)
        changed |= {(group, gene) for gene in adata.var_names[genes]}
    adata.X = sparse.csr_matrix(values)
    return changed


def pydeseq2(bulks: ad.AnnData, cores: int | None = 1) -> pd.Series:
    """Adjusted p-values, with the gene filter and the settings of its own tutorial."""
    from pydeseq2.dds import DeseqDataSet
    from pydeseq2.ds import DeseqStats

    counts = bulks.to_df().loc[:, bulks.X.sum(axis=0) >= 10]
    with warnings.catch_warnings(action="ignore"):
        model = DeseqDataSet(
            counts=counts, metadata=bulks.obs[["side"]], design="~side", n_cpus=cores, quiet=True
        )
        model.deseq2()
        test = DeseqStats(model, contrast=["side", "b", "a"], n_cpus=cores, quiet=True)
        test.summary()
    return test.results_df["padj"]


def peer_findings(adata: ad.AnnData, group: str, name: str) -> set[str]:
    """PyDESeq2's genes from the same pseudobulks. It is slow, so they are kept."""
    path = RESULTS / "pydeseq2" / f"{name}_{group}.csv"
    if not path.exists():
        bulks = pseudobulk(adata, "batch", "label")
        used = (bulks.obs["label"] == group) & (bulks.obs["n_cells"] >= MIN_SAMPLE_CELLS)
        path.parent.mkdir(parents=True, exist_ok=True)
        pydeseq2(bulks[used]).to_csv(path)
    return set(pd.read_csv(path, index_col=0).query("padj < @FDR").index)


def planted() -> None:
    rows = []
    for draw, (side, adata, rng) in enumerate(halvings(PLANTINGS, 2)):
        changed, shared = plant(adata, rng), draw % PLANTINGS < PEER_PLANTINGS
        tested = compare(adata)["genes"].dropna()
        for group, genes in tested.groupby("group", observed=True):
            truth = {gene for kind, gene in changed if kind == group}
            ours = set(genes.query("padj < @FDR")["gene"])
            found = {f"scDHA, {PLANTINGS} draws": ours}
            if shared:
                found[f"scDHA, first {PEER_PLANTINGS}"] = ours
                peer = peer_findings(adata, group, f"{side}_{draw % PLANTINGS}")
                found[f"PyDESeq2, first {PEER_PLANTINGS}"] = peer
            for tool, hits in found.items():
                false = len(hits - truth) / max(1, len(hits))
                rows.append((side, tool, false, len(hits & truth) / len(truth)))
    table = pd.DataFrame(rows, columns=["donors a side", "tool", "real FDR", "recall"])
    report("Planted genes", table.groupby(["donors a side", "tool"]).mean())


def abundance() -> None:
    """Halve one type: in other donors, or in half of each donor's cells as a paired sample."""
    rows = []
    for side, adata, rng in halvings(10, 3):
        if side == SIDES[0]:
            continue
        adata = adata[:, :20].copy()
        paired = adata.copy()
        paired.obs["side"] = rng.choice(["a", "b"], adata.n_obs)
        paired.obs["sample"] = paired.obs["batch"].astype(str) + paired.obs["side"]
        designs = {"unpaired": (adata, {})}
        designs["paired"] = paired, {"sample_key": "sample", "covariates": "batch"}
        for design, (cells, given) in designs.items():
            for group in cells.obs["label"].cat.categories:
                hit = (cells.obs["label"] == group) & (cells.obs["side"] == "b")
                kept = ~hit | (rng.random(cells.n_obs) < 0.5)
                table = compare(cells[kept].copy(), **given)["abundance"].set_index("group")
                fold = table["log2_fold_change"]
                found = table.loc[group, "padj"] < FDR, fold.abs().idxmax() == group, fold[group]
                rows.append((design, side, group, *found))
    columns = ["design", "donors a side", "type", "found", "largest", "log2 fold change"]
    report("A halved type", pd.DataFrame(rows, columns=columns).groupby(columns[:3]).mean())


def paired() -> None:
    adata = load("zhao_glioblastoma")
    adata.obs["label"], adata.obs["side"] = "all", adata.obs["condition"]
    record = compare(adata, sample_key="sample", reference="ctrl", covariates="donor")
    ours, bulks, rows = record["genes"].set_index("gene"), pseudobulk(adata, "sample", "label"), {}
    with tempfile.TemporaryDirectory() as folder:
        bulks.to_df().to_csv(Path(folder, "counts.csv"))
        bulks.obs.assign(treated=1 * (bulks.obs["side"] != "ctrl")).to_csv(
            Path(folder, "samples.csv")
        )
        subprocess.run(["Rscript", "-e", R_SCRIPT], cwd=folder, check=True)
        for peer in "edgeR", "limma":
            theirs = pd.read_csv(Path(folder, f"{peer}.csv"), index_col=0).loc[list(ours.index)]
            rows[peer] = {
                "correlation of folds": np.corrcoef(theirs["fold"], ours["log2_fold_change"])[0, 1],
                "shared of the top 100": len(
                    {*theirs["p"].nsmallest(100).index} & {*ours.index[:100]}
                ),
            }
    report("zhao_glioblastoma, paired by donor", pd.DataFrame(rows).T)


def speed(groups: int = 20, genes: int = 20_000, samples: int = 24, cells: int = 20) -> None:
    """From cells for us. PyDESeq2 starts from pseudobulks, and only its first group is timed."""
    rng, blocks = np.random.default_rng(0), []
    for _ in range(groups):
        means = rng.lognormal(-1.5, 1.2, genes) * rng.gamma(20, 1 / 20, (samples, genes))
        blocks += [sparse.csr_matrix(rng.poisson(row, (cells, genes)), dtype="f4") for row in means]
    label, batch = np.divmod(np.arange(groups * samples).repeat(cells), samples)
    obs = pd.DataFrame({"label": label, "batch": batch, "side": np.where(batch % 2, "b", "a")})
    adata = ad.AnnData(sparse.vstack(blocks), obs=obs.rename(index=str))
    ours = seconds(compare, adata)
    theirs = groups * seconds(pydeseq2, pseudobulk(adata, "batch", "label")[:samples], None)
    tested = len(adata.uns["dha_compare"]["genes"]) / groups
    found = {"genes tested in a group": tested, "scDHA, s": ours, "PyDESeq2, s": theirs}
    report("Speed", pd.Series({**found, "ratio": theirs / ours}))


def backed(path: Path) -> None:
    adata = ad.read_h5ad(path, backed="r")
    adata.obs["batch"] = np.arange(adata.n_obs) * 24 // adata.n_obs
    adata.obs["side"] = np.where(adata.obs["batch"] % 2, "b", "a")
    with peak_memory() as memory:
        taken = seconds(compare, adata)
    found = {"cells": adata.n_obs, "groups": adata.obs["label"].nunique(), "seconds": taken}
    report("A backed file in 24 samples", pd.Series({**found, "added MiB": memory["added"]}))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (null, planted, abundance, paired, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--backed", type=Path, help="a file from benchmarks.simulate.write")
    arguments = parser.parse_args()
    with options(messages=False):
        for name in arguments.parts:
            parts[name]()
        if arguments.backed:
            backed(arguments.backed)
