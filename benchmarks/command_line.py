"""The `scdha` command from start to exit, on small and large files.

python -m benchmarks.command_line [--folder DIR] [--million]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd

from .common import load, report
from .speed import FOLDER, simulated


def run(*words: object) -> dict[str, float]:
    start = time.perf_counter()
    command = [Path(sys.executable).with_name("scdha"), *map(str, words)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return {"seconds": time.perf_counter() - start, "peak_mb": usage.ru_maxrss / 1024}


def write_inputs(folder: Path) -> None:
    adata = load("pbmc3k")
    adata.write_h5ad(folder / "pbmc3k.h5ad")
    table = adata.to_df().astype("int32")
    table.to_csv(folder / "pbmc3k, cells in rows.csv")
    table.T.to_csv(folder / "pbmc3k, genes in rows.csv")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=FOLDER)
    parser.add_argument("--million", action="store_true")
    options = parser.parse_args()
    rows = {"--help": run("--help")}
    jobs = {
        "cluster": [],
        "classify": ["--reference", simulated(10_000, options.folder), "--label-key", "label"],
        "pseudotime": ["--root", "0", "--groupby", "label"],
    }
    with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(1) as pool:
        folder = Path(name)
        # In another process, since a command's peak memory starts at that of its parent.
        pool.submit(write_inputs, folder).result()
        output = ["-o", folder / "out" / "result.h5ad", "--force"]
        for path in sorted(folder.iterdir()):
            rows[f"cluster {path.name}"] = run("cluster", path, *output)
        for n in (1_000, 100_000, *[1_000_000] * options.million):
            for job, words in jobs.items():
                rows[f"{job} {n:,}"] = run(job, simulated(n, options.folder), *words, *output)
    report("The command line", pd.DataFrame(rows).T)


if __name__ == "__main__":
    main()
