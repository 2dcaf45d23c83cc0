"""Pseudotime and branches from the embedding."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from anndata import AnnData

from .._adata import keys as _keys
from .._adata.embedding import (
    Restriction,
    as_names,
    in_groups,
    read_embedding,
    restricted_rows,
    restriction_params,
)
from .._adata.fields import Seed, as_seed, suggest
from .._adata.provenance import claim
from .._adata.selection import MIN_CELLS
from .._core.compute.runtime import info, one_thread, pick_device
from .._core.expression.cells import shuffled
from .._core.trajectory.pseudotime import trace


def dha_pseudotime(
    adata: AnnData,
    root: str | Iterable[str],
    *,
    groupby: str | None = None,
    restrict_to: Restriction = None,
    use_rep: str = _keys.LATENT,
    device: str = "auto",
    rng: Seed = 0,
    key_added: str = _keys.PSEUDOTIME,
    copy: bool = False,
) -> AnnData | None:
    """Order the cells by their distance from a root along a spanning tree, and name its branches.

    Parameters
    ----------
    adata
        Cells with an embedding.
    root
        The name of a cell, or several names. With `groupby`, one or several groups. Of several
        cells, time starts at the earliest: the one farthest from the rest of the data.
    groupby
        Column of `obs` whose values `root` names.
    restrict_to
        `(column, categories)`: order only those cells, and leave the others NaN.
    use_rep
        Entry of `obsm` to read, such as `"X_pca"`.
    device, rng, copy
        As in :func:`dha_embed`.
    key_added
        Replaces `"dha_pseudotime"` in the name of every field written.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Fields written:

    `obs["dha_pseudotime"]`
        From 0 at the root to 1.
    `obs["dha_pseudotime_branch"]`
        `"trunk"` up to the first fork, then `"lineage 1"` and so on. Cells joined only across a
        long gap are `"island 1"` and so on: they are ordered too, but no cells show the way there.
    `uns["dha_pseudotime"]`
        `params`, the `root_cell` where time is 0, and the `tree`: each `branch` with its `parent`,
        the time of its `start`, and whether it lies `across_gap`.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> sd.tl.dha_pseudotime(adata, "CD34+", groupby="bulk_labels", use_rep="X_pca")
    >>> adata.obs["dha_pseudotime"].agg(["min", "max"]).tolist()
    [0.0, 1.0]
    """
    columns = [key_added, _keys.branch(key_added)]
    target = claim(adata, "tl.dha_pseudotime", key_added, copy, obs=columns)
    seed, device = as_seed(rng), pick_device(device)
    embedding = read_embedding(adata, use_rep)
    rows = restricted_rows(adata, restrict_to)
    roots = as_names(root if isinstance(root, str) or not isinstance(root, Iterable) else [*root])
    is_root = root_cells(adata, roots, groupby)[rows]
    if not is_root.any():
        raise ValueError("No root cell is among the cells of `restrict_to`. Add the root's group.")
    if len(is_root) < MIN_CELLS:
        raise ValueError(
            f"There are {len(is_root)} cell(s) to order, and a tree needs at least {MIN_CELLS}. "
            "Check the filters and `restrict_to`."
        )
    names = adata.obs_names.to_numpy()[rows]
    times, codes = np.full(adata.n_obs, np.nan, np.float32), np.full(adata.n_obs, -1)
    with one_thread():
        points, order = embedding.points[rows], shuffled(names, seed)
        times[rows], tree, first = trace(points, embedding.n_members, is_root, order, seed, device)
    codes[rows] = tree.codes
    if tree.gaps.any():
        info(f"{tree.gaps.sum()} island(s) join the tree only across a long gap.")

    params = {"root": np.array(roots, dtype=object), "groupby": groupby, "rng": seed}
    record = {
        "params": {**params, "use_rep": use_rep, "restrict_to": restriction_params(restrict_to)},
        "root_cell": str(names[first]),
        "tree": {
            "branch": np.array(tree.names, dtype=object),
            "parent": tree.parents,
            "start": tree.starts,
            "across_gap": tree.gaps,
        },
    }
    obs = {key_added: times, _keys.branch(key_added): pd.Categorical.from_codes(codes, tree.names)}
    return target.write(record, reads=[f"obsm/{use_rep}"], obs=obs)


def root_cells(adata: AnnData, names: list[str], groupby: str | None) -> np.ndarray:
    """Which cells have one of `names`, or are in one of those groups."""
    if groupby is not None:
        return in_groups(adata, groupby, names)
    if not names:
        raise ValueError("`root` is empty. Name a cell, or a group together with `groupby`.")
    cells = pd.Index(adata.obs_names)
    found = cells.isin(names)
    for name in pd.Index(names).difference(cells[found])[:1]:
        raise KeyError(
            f"adata.obs_names has no cell {name!r}. {suggest(name, cells)} If it is a group, "
            "pass the column of `obs` that holds it as `groupby`."
        )
    return found
