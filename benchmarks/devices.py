"""CUDA against the CPU: the same clusters, and the seconds that each takes.

python -m benchmarks.devices [CELLS ...]
"""

import sys

import pandas as pd
import torch
from sklearn.metrics import adjusted_rand_score

import scdha_scanpy as sd

from . import simulate
from .common import load, report, seconds


def main() -> None:
    sets = {"warm-up": load("baron_human1"), "baron_human1": load("baron_human1")}
    sets |= {
        f"{int(n):,}": simulate.cells(simulate.tissue(), int(n)) for n in sys.argv[1:] or [100_000]
    }
    rows = {}
    for name, adata in sets.items():
        for device in ("cpu", "cuda"):
            adata.uns.clear()
            tools = (sd.tl.dha_embed, sd.pp.dha_neighbors, sd.tl.dha_cluster, sd.tl.dha_layout)
            row = {tool.__name__: seconds(tool, adata, device=device) for tool in tools}
            adata.obs[device] = adata.obs["dha_cluster"]
            for other in ("label", "cpu"):
                row[f"ARI with {other}"] = adjusted_rand_score(adata.obs[other], adata.obs[device])
            rows[name, device] = row
    report(f"Seconds on {torch.cuda.get_device_name()}", pd.DataFrame(rows).T.drop("warm-up"))


if __name__ == "__main__":
    main()
