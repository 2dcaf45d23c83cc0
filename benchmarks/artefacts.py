"""Empty droplets, damaged cells and doublets, added to real cells. `obs["truth"]` names them."""

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse


def _joined(cells: ad.AnnData, added: sparse.csr_matrix, truth: str) -> ad.AnnData:
    obs = pd.DataFrame(
        {"label": truth, "truth": truth}, index=[f"{truth}{i}" for i in range(added.shape[0])]
    )
    own = pd.DataFrame(
        {"label": cells.obs["label"].astype(str), "truth": cells.obs.get("truth", "ok")}
    )
    counts = sparse.vstack([sparse.csr_matrix(cells.X), added], format="csr", dtype=np.float32)
    return ad.AnnData(counts, obs=pd.concat([own, obs]), var=cells.var[[]])


def thinned(counts: sparse.csr_matrix, share: np.ndarray, rng: np.random.Generator):
    """Each molecule survives with its row's `share`."""
    out = sparse.csr_matrix(counts, copy=True)
    chance = np.repeat(np.broadcast_to(share, out.shape[:1]), np.diff(out.indptr))
    out.data = rng.binomial(out.data.astype(np.int64), chance).astype(np.float32)
    out.eliminate_zeros()
    return out


def droplets(profile: np.ndarray, depths: np.ndarray, rng: np.random.Generator):
    """Rows of `depths` molecules drawn from one profile."""
    genes = rng.choice(len(profile), depths.sum(), p=profile / profile.sum()).astype(np.int32)
    rows = np.repeat(np.arange(len(depths), dtype=np.int32), depths)
    values = np.ones(len(rows), np.float32)
    return sparse.csr_matrix((values, (rows, genes)), (len(depths), len(profile)))


def with_empty(cells: ad.AnnData, depths: np.ndarray, seed: int = 0, bias: float = 0.0):
    """Ambient RNA is the cells' sum, with each gene off by a log-normal factor of SD `bias`."""
    rng = np.random.default_rng(seed)
    soup = np.asarray(cells.X.sum(axis=0), float).ravel() * rng.lognormal(0, bias, cells.n_vars)
    return _joined(cells, droplets(soup, depths, rng), "empty")


def with_damaged(cells: ad.AnnData, share: float = 0.1, seed: int = 0, left=(0.05, 0.25)):
    """A `share` of the cells leak: mitochondria stay, and a fraction `left` of the other RNA."""
    rng = np.random.default_rng(seed)
    order, count = rng.permutation(cells.n_obs), int(share * cells.n_obs)
    counts = sparse.csr_matrix(cells.X)[order[:count]]
    inside = counts.multiply(cells.var_names.str.upper().str.startswith("MT-")).tocsr()
    leaked = inside + thinned(counts - inside, rng.uniform(*left, count), rng)
    return _joined(cells[np.sort(order[count:])], leaked, "damaged")


def with_doublets(cells: ad.AnnData, share: float = 0.08, seed: int = 0) -> ad.AnnData:
    """Random pairs, of one type or two, become a `share` of the barcodes.

    Unlike the method's own sums, the two cells leave the data, and each keeps its own 50% to
    100% of its molecules.
    """
    rng = np.random.default_rng(seed)
    order, count = rng.permutation(cells.n_obs), int(share / (1 + share) * cells.n_obs)
    parts = thinned(
        sparse.csr_matrix(cells.X)[order[: 2 * count]], rng.uniform(0.5, 1, 2 * count), rng
    )
    return _joined(cells[np.sort(order[2 * count :])], parts[:count] + parts[count:], "doublet")
