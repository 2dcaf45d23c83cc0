"""Simulated UMI counts whose gene levels, fold changes and depth come from a real set.

No real cell is copied. Each type takes the fold changes of a real type and deals them to
other genes of similar level; a subtype adds a small part of another such draw to its parent.
Each cell mixes its type with continuous programmes, and its molecules arrive in bursts.

`atlas` is a plainer model, for hundreds of types in families.

    python -m benchmarks.simulate 100000 cells.h5ad [--types 500]
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import anndata as ad
import h5py
import numpy as np
import pandas as pd
from scipy import sparse

from .common import load

GENES, DETECTED = 20_000, 1_500
_TABLE, _BLOCK, _PROGRAMMES, _BURST = 2**18, 2_000, 4, 0.85


@dataclass
class Population:
    tables: np.ndarray  # for each type and programme, genes repeated in proportion to their rate
    shares: np.ndarray
    molecules: float
    depth_sd: float
    genes: int = GENES


def fit(shares: np.ndarray, parents: np.ndarray, seed: int = 0) -> Population:
    """Types with the given shares of the cells. Types with the same parent are subtypes."""
    rng = np.random.default_rng(seed)
    real = load("baron_human1")
    depth = np.asarray(real.X.sum(axis=1)).ravel()
    rates = sparse.diags_array(1 / depth) @ real.X
    large = real.obs["label"].value_counts().loc[lambda n: n >= 50].index
    profiles = np.vstack([rates[(real.obs["label"] == t).to_numpy()].mean(axis=0) for t in large])
    profiles = np.asarray(profiles)[:, np.argsort(-np.asarray(profiles).mean(axis=0))[:GENES]]
    logs = np.log(profiles.astype(np.float64) + 3e-6)
    base, changes = logs.mean(axis=0), logs - logs.mean(axis=0)

    def draw(part: float) -> np.ndarray:
        similar = np.argsort(np.arange(GENES) // 2_000 + rng.random(GENES))
        return changes[rng.integers(len(changes)), similar].clip(-4, 4) * (rng.random(GENES) < part)

    families = {parent: draw(1.0) for parent in np.unique(parents)}
    order = rng.permutation(GENES).astype(np.int32)
    tables = np.empty((len(shares), _PROGRAMMES, _TABLE), np.int32)
    programmes = [0.5 * draw(0.3) for _ in range(_PROGRAMMES)]
    for kind, parent in enumerate(parents):
        own = base + families[parent] + (draw(0.3) if (parents == parent).sum() > 1 else 0)
        for p, programme in enumerate(programmes):
            rate = np.exp(own + programme)
            steps = (np.arange(_TABLE) + 0.5) / _TABLE
            tables[kind, p] = order[np.searchsorted(np.cumsum(rate / rate.sum()), steps)]
    grid = np.geomspace(DETECTED, 10 * DETECTED, 60).astype(int)
    detected = [
        np.mean([len(np.unique(rng.choice(table.ravel(), n))) for table in tables[:8]])
        for n in grid
    ]
    molecules = float(np.interp(DETECTED, detected, grid))
    return Population(tables, shares / shares.sum(), molecules, float(np.log(depth).std()))


def tissue(seed: int = 0) -> Population:
    """20 types in 12 families, from a quarter of the cells down to 0.2%."""
    parents = np.random.default_rng(seed).permutation([*range(12), 0, 0, 1, 2, 3, 3, 4, 5])
    return fit(np.geomspace(0.25, 0.0022, 20), parents, seed)


def atlas(n_types: int, n_families: int = 0, even: bool = False, seed: int = 0) -> Population:
    """Families that each change 8% of 12,000 genes, and types that change 1.5% more.

    Folds are log-normal with an SD of 1.5, and a cell has 3,000 counts. Unless they are `even`,
    families differ in their number of types, 12 on average, and types up to tenfold in size.
    """
    rng, genes, slots = np.random.default_rng(seed), 12_000, _TABLE // 2
    n_families = n_families or max(2, round(n_types / 12))
    parents = np.arange(n_types) % n_families
    if not even:
        odds = rng.dirichlet(np.full(n_families, 4.0))
        parents[n_families:] = rng.choice(n_families, n_types - n_families, p=odds)

    def folds(share: float) -> np.ndarray:
        return rng.normal(0, 1.5, genes) * (rng.random(genes) < share)

    base = rng.normal(0, 1.5, genes)
    families = [base + folds(0.08) for _ in range(n_families)]
    tables, steps = np.empty((n_types, 1, slots), np.int16), (np.arange(slots) + 0.5) / slots
    for kind, parent in enumerate(parents):
        rate = np.exp(families[parent] + folds(0.015))
        tables[kind, 0] = np.searchsorted(np.cumsum(rate / rate.sum()), steps)
    shares = np.ones(n_types) if even else 10 ** rng.random(n_types)
    return Population(tables, shares / shares.sum(), 3_000 * _BURST, 0.3, genes)


def blocks(
    population: Population, n: int, seed: int = 0, tenfold: bool = False
) -> Iterator[tuple[sparse.csr_array, np.ndarray]]:
    """Counts and types, a block of cells at a time. `tenfold` spreads the depth that widely."""
    rng = np.random.default_rng(seed)
    (_, programmes, length), genes = population.tables.shape, population.genes
    for start in range(0, n, _BLOCK):
        size = min(_BLOCK, n - start)
        types = rng.choice(len(population.shares), size, p=population.shares)
        spread = (
            rng.uniform(-1.15, 1.15, size) if tenfold else rng.normal(0, population.depth_sd, size)
        )
        mix = rng.dirichlet(np.full(programmes, 2.0), size)
        drawn = rng.poisson(population.molecules * np.exp(spread)[:, None] * mix)
        first = (types[:, None] * programmes + np.arange(programmes)).astype(np.int32) * length
        slots = np.repeat(first.ravel(), drawn.ravel())
        slots += rng.integers(length, size=len(slots), dtype=np.int32)
        keys = np.repeat(np.arange(size, dtype=np.int32) * genes, drawn.sum(axis=1))
        keys = np.sort(keys + population.tables.ravel()[slots])
        edges = np.flatnonzero(np.diff(keys, prepend=-1, append=-1))
        bursts, keys = np.diff(edges), keys[edges[:-1]]
        counts = bursts + rng.poisson(bursts * (1 / _BURST - 1))
        ends = np.searchsorted(keys, np.arange(size + 1) * genes).astype(np.int32)
        yield (
            sparse.csr_array((counts.astype(np.float32), keys % genes, ends), (size, genes)),
            types,
        )


def _annotations(types: np.ndarray, genes: int = GENES) -> dict[str, pd.DataFrame]:
    cells = [f"cell{i}" for i in range(len(types))]
    return {
        "obs": pd.DataFrame({"label": pd.Categorical(types.astype(str))}, index=cells),
        "var": pd.DataFrame(index=[f"gene{i}" for i in range(genes)]),
    }


def cells(population: Population, n: int, seed: int = 0, tenfold: bool = False) -> ad.AnnData:
    counts, types = zip(*blocks(population, n, seed, tenfold), strict=True)
    matrix = sparse.csr_matrix(sparse.vstack(counts, format="csr"))
    return ad.AnnData(matrix, **_annotations(np.concatenate(types), population.genes))


def equal_types(count: int, size: int, fold: float, seed: int, genes: int = 5_000) -> ad.AnnData:
    """Gamma-Poisson types, each with a random 4% of the genes `fold` times up or down."""
    rng = np.random.default_rng(seed)
    changes = rng.choice([-1, 0, 1], (count, genes), p=[0.02, 0.96, 0.02])
    rates = rng.lognormal(0, 1.5, genes) * float(fold) ** changes
    parts = []
    for rate in rates:
        means = np.outer(rng.lognormal(np.log(4_000), 0.3, size), rate / rate.sum())
        parts.append(sparse.csr_matrix(rng.poisson(rng.gamma(10, means / 10)), dtype=np.float32))
    obs = _annotations(np.repeat(np.arange(count), size))["obs"]
    return ad.AnnData(sparse.vstack(parts, format="csr"), obs=obs)


def write(path: Path, n: int, compression: str | None = None, n_types: int = 0) -> Path:
    """Write `n` cells of `atlas(n_types)`, or else `tissue()`, to an .h5ad, block by block."""
    if path.exists():
        return path
    population = atlas(n_types) if n_types else tissue()
    partial, types = path.with_suffix(".partial"), []
    with h5py.File(partial, "w") as file:
        for counts, some in blocks(population, n):
            if types:
                ad.io.sparse_dataset(file["X"]).append(counts)
            else:
                options = {"indptr_dtype": "int64", "compression": compression, "chunks": (2**16,)}
                ad.io.write_elem(file, "X", counts, dataset_kwargs=options)
            types.append(some)
        for name, table in _annotations(np.concatenate(types), population.genes).items():
            ad.io.write_elem(file, name, table)
        file.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
    return partial.rename(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write simulated counts to an .h5ad file.")
    parser.add_argument("cells", type=int)
    parser.add_argument("path", type=Path)
    parser.add_argument("--compression", choices=["gzip"])
    parser.add_argument("--types", type=int, default=0, help="of an atlas; else a tissue of 20")
    arguments = parser.parse_args()
    write(arguments.path, arguments.cells, arguments.compression, arguments.types)
