"""The `scdha` command from start to exit, on small and large files and on a study.

python -m benchmarks.command_line [--folder DIR] [--million]
python -m benchmarks.command_line --small
python -m benchmarks.command_line --study [--folder DIR]
python -m benchmarks.command_line --file SIMULATED.h5ad
"""

import argparse
import gzip
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import scipy.io
from scipy import sparse

from .common import load, report
from .speed import FOLDER, simulated

# A raw matrix of 10x's second chemistry: cells, droplets of ambient RNA, and stray reads.
_BARCODES, _CELLS, _DROPLETS, _STRAYS = 737_280, 5_000, 70_000, 200_000


def run(*words: object, program: str = "scdha") -> dict[str, float]:
    start = time.perf_counter()
    command = [Path(sys.executable).with_name(program), *map(str, words)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return {"seconds": time.perf_counter() - start, "peak_mb": usage.ru_maxrss / 1024}


def write_pbmc3k(path: Path) -> None:
    load("pbmc3k").write_h5ad(path)


def write_inputs(folder: Path, large: Path) -> None:
    write_pbmc3k(folder / "pbmc3k.h5ad")
    cells = ad.read_h5ad(large)
    cells.write_h5ad(folder / f"{cells.n_obs:,}, gzipped.h5ad", compression="gzip")
    cells.X = cells.X.tocsc()
    cells.write_h5ad(folder / f"{cells.n_obs:,}, by gene.h5ad")
    cells = load("pbmc3k")
    cells.X = cells.X.toarray()
    cells.write_h5ad(folder / "pbmc3k, dense.h5ad")
    table = load("pbmc3k").to_df().astype("int32")
    table.to_csv(folder / "pbmc3k, cells in rows.csv")
    table.T.to_csv(folder / "pbmc3k, genes in rows.csv")


def raw_sample(cells: sparse.csr_matrix, rng: np.random.Generator) -> sparse.csr_matrix:
    """Some of `cells`, each with 90% of its molecules, among empty barcodes."""
    cells = cells[rng.choice(cells.shape[0], _CELLS, replace=False)]
    cells.data = rng.binomial(cells.data.astype(int), 0.9)
    soup = np.asarray(cells.sum(axis=0), float).ravel()
    depths = np.r_[rng.lognormal(np.log(40), 0.4, _DROPLETS), rng.geometric(0.6, _STRAYS)]
    rows = np.repeat(np.arange(len(depths)), depths.astype(int))
    genes = rng.choice(len(soup), len(rows), p=soup / soup.sum())
    empty = sparse.csr_matrix((np.ones_like(rows), (rows, genes)), (_BARCODES - _CELLS, len(soup)))
    matrix = sparse.vstack([cells, empty], format="csr")[rng.permutation(_BARCODES)]
    matrix.eliminate_zeros()
    return matrix.astype(np.int32)


def write_study(folder: Path) -> None:
    """Eight raw samples from kang_full's two conditions, half as 10x folders and half as .h5."""
    kang, rng = load("kang_full"), np.random.default_rng(0)
    letters = np.array(list("ACGT"))[np.arange(_BARCODES)[:, None] >> np.arange(0, 32, 2) & 3]
    barcodes = np.char.add(letters.view("U16").ravel(), "-1")
    ids = [f"ENSG{i:011}" for i in range(kang.n_vars)]
    features = pd.DataFrame({"id": ids, "name": kang.var_names, "feature_type": "Gene Expression"})
    sheet = {f"s{i}": kang.obs["batch"].cat.categories[i // 4] for i in range(8)}
    (folder / "samples").mkdir(parents=True, exist_ok=True)
    for i, (name, condition) in enumerate(sheet.items()):
        matrix = raw_sample(sparse.csr_matrix(kang[kang.obs["batch"] == condition].X), rng)
        path = folder / "samples" / name
        if i % 2:
            parts = {part: getattr(matrix, part) for part in ("data", "indices", "indptr")}
            parts |= {"shape": matrix.shape[::-1], "barcodes": barcodes.astype("S")}
            parts |= {f"features/{key}": np.array(text, "S") for key, text in features.items()}
            with h5py.File(path.with_suffix(".h5"), "w") as file:
                for key, values in parts.items():
                    file.create_dataset(f"matrix/{key}", data=values, compression=1, shuffle=True)
            continue
        path.mkdir(exist_ok=True)
        with gzip.open(path / "matrix.mtx.gz", "wb", 1) as file:
            scipy.io.mmwrite(file, matrix.T)
        for role, table in (("features", features), ("barcodes", pd.Series(barcodes))):
            zipped = {"method": "gzip", "compresslevel": 1}
            plain = {"sep": "\t", "header": False, "index": False}
            table.to_csv(path / f"{role}.tsv.gz", compression=zipped, **plain)
    pd.Series(sheet, name="condition").rename_axis("sample").to_csv(folder / "sheet.csv")


def write_markers(source: Path, path: Path) -> None:
    """Simulated genes have no real names, so the types are named from their own best genes."""
    cells = ad.read_h5ad(source, backed="r")[:10_000].to_memory()
    labels = pd.get_dummies(cells.obs["label"], dtype=float)
    means = (labels / labels.sum()).to_numpy().T @ cells.X.log1p()
    lead = means - np.sort(means, axis=0)[-2]
    best = cells.var_names.to_numpy()[np.argsort(-lead, axis=1)[:, :10]]
    pd.DataFrame(best.T, columns=[f"type {name}" for name in labels]).to_csv(path, index=False)


def beside_imports() -> None:
    """The best of three runs on pbmc3k, and of only importing what it cannot do without."""
    with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(1) as pool:
        pool.submit(write_pbmc3k, path := Path(name, "pbmc3k.h5ad")).result()
        output = ["-o", Path(name, "result.h5ad"), "--force", "--quiet"]
        runs = [
            {
                "import anndata, torch": run("-c", "import anndata, torch", program="python"),
                "cluster pbmc3k.h5ad": run("cluster", path, *output),
            }
            for _ in range(3)
        ]
    table = pd.concat(pd.DataFrame(rows).T for rows in runs).groupby(level=0, sort=False).min()
    report("Beside the imports", table.assign(ratio=table["seconds"] / table["seconds"].iloc[0]))


def one_job(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(1) as pool:
        if options.study:
            study, title = options.folder / "study", "8 raw samples of 5,000 cells"
            if not (study / "sheet.csv").exists():
                pool.submit(write_study, study).result()
            words = [study / "samples", "--samples", study / "sheet.csv", "--compare", "condition"]
        else:
            words, title = [options.file, "--markers", Path(name, "types.csv")], options.file.name
            pool.submit(write_markers, options.file, words[-1]).result()
        row = run("cluster", *words, "-o", Path(name, "result.h5ad"))
    report("To a named report", pd.DataFrame({title: row}).T)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=FOLDER)
    parser.add_argument("--million", action="store_true")
    parser.add_argument("--study", action="store_true", help="only eight raw samples")
    parser.add_argument("--file", type=Path, help="only this file of benchmarks.simulate.write")
    parser.add_argument("--small", action="store_true", help="only pbmc3k, beside the imports")
    options = parser.parse_args()
    if options.small:
        return beside_imports()
    if options.study or options.file:
        return one_job(options)
    rows = {"--help": run("--help")}
    with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(1) as pool:
        # In another process, since a command's peak memory starts at that of its parent.
        def cells(n: int) -> Path:
            return pool.submit(simulated, n, options.folder).result()

        pool.submit(write_inputs, folder := Path(name), cells(50_000)).result()
        output = ["-o", folder / "out" / "result.h5ad", "--force"]
        for path in sorted(folder.iterdir()):
            rows[f"cluster {path.name}"] = run("cluster", path, *output)
        jobs = {
            "cluster": [],
            "classify": ["--reference", cells(10_000), "--label-key", "label"],
            "pseudotime": ["--root", "0", "--groupby", "label"],
        }
        for n in (1_000, 100_000, *[1_000_000] * options.million):
            for job, words in jobs.items():
                rows[f"{job} {n:,}"] = run(job, cells(n), *words, *output)
    report("The command line", pd.DataFrame(rows).T)


if __name__ == "__main__":
    main()
