"""The report's size, and the CPU time to write it: python -m benchmarks.report

Clusters and map are planted rather than computed, since only their shape matters here.
"""

import tempfile
import time
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.cluster.hierarchy import linkage

import scdha_scanpy as sd
from scdha_scanpy._results.provenance import claim

MARKERS = 4  # genes switched on in each type, from gene MARKERS * type


def planted_results(n_cells, n_types, n_genes, detected=0.2):
    """Counts with clusters, a tree and a map. Each type has two subtypes, side by side."""
    rng = np.random.default_rng(0)
    types = rng.choice(n_types, n_cells, p=(shares := 1 / np.arange(2, n_types + 2)) / shares.sum())
    subtypes = 2 * types + rng.integers(2, size=n_cells)
    blocks = []
    for some in np.array_split(types, n_cells // 10_000 + 1):
        on = rng.random((len(some), n_genes), np.float32) < detected
        on |= np.arange(n_genes) // MARKERS == some[:, None]
        on[:, : MARKERS * n_types] &= np.arange(MARKERS * n_types) // MARKERS == some[:, None]
        blocks.append(block := sparse.csr_matrix(on, dtype=np.float32))
        block.data = rng.geometric(0.2, block.nnz).astype(np.float32)
    adata = ad.AnnData(sparse.vstack(blocks))
    adata.obs_names = [f"cell{i}" for i in range(n_cells)]
    adata.var_names = [f"Gene{i}" for i in range(n_genes)]

    side = int(np.ceil(np.sqrt(n_types)))
    centres = 20.0 * np.column_stack(np.divmod(np.arange(n_types), side)[::-1])
    centres = (centres + rng.uniform(-2, 2, centres.shape)).repeat(2, axis=0)
    centres[1::2, 0] += 4
    spots = (centres[subtypes] + rng.normal(size=(n_cells, 2))).astype(np.float32)
    adata.obsm["X_planted"] = spots
    reads, params = ["obsm/X_planted"], {"use_rep": "X_planted"}
    layout = claim(adata, "tl.dha_layout", "dha_2d", False)
    layout.write({"params": params}, reads=reads, obsm={"X_dha_2d": spots.copy()})

    names = np.arange(n_types).astype(str).astype(object)
    fine = np.array([f"{name}.{part}" for name in names for part in (0, 1)], dtype=object)
    tree = {"subtypes": fine, "types": names.repeat(2), "linkage": linkage(centres, "average")}
    tree |= {"sizes": np.bincount(subtypes, minlength=len(fine)), "type_level": 8.0}
    tree["support"] = np.linspace(0.2, 1, len(fine) - 1)
    obs = {
        "dha_cluster": pd.Categorical.from_codes(types, names),
        "dha_cluster_fine": pd.Categorical.from_codes(subtypes, fine),
        "dha_cluster_confidence": rng.random(n_cells, np.float32),
    }
    params = {**params, "method": "hierarchy", "automatic": True, "n_clusters": n_types}
    clusters = claim(adata, "tl.dha_cluster", "dha_cluster", False)
    clusters.write({"params": params, "tree": tree}, reads=reads, obs=obs)
    return adata


def main():
    print("| cells | clusters | genes | file | genes on the map | CPU time |\n" + "|---" * 6 + "|")
    for n_cells, n_types, n_genes in [(3_000, 10, 1_000), (1_000_000, 50, 1_000)]:
        adata = planted_results(n_cells, n_types, n_genes)
        sd.tl.dha_markers(adata)
        sd.tl.dha_markers(adata, "dha_cluster_fine", key_added="subtype_markers")
        with tempfile.TemporaryDirectory() as folder:
            start = time.process_time()
            path = sd.report(adata, Path(folder, "report.html"))
            seconds, size = time.process_time() - start, path.stat().st_size
            shown = path.read_text("utf-8").count('"ramp": "gene"')
        row = f"{n_cells:,} | {n_types} | {n_genes:,} | {size / 1e6:.1f} MB | {shown}"
        print(f"| {row} | {seconds:.1f} s |")


if __name__ == "__main__":
    main()
