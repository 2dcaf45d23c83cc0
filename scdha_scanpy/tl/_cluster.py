"""Cell types from the embedding."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._adata import keys as _keys
from .._adata.embedding import (
    Restriction,
    read_embedding,
    restricted_rows,
    restriction_params,
)
from .._adata.fields import (
    Seed,
    as_seed,
    one_of,
    read_column,
    read_uns,
    whole_number,
)
from .._adata.provenance import claim, fingerprint
from .._core.cluster import labels as core
from .._core.cluster.confidence import agreement
from .._core.cluster.hierarchy import Tree
from .._core.compute.runtime import info, one_thread, pick_device
from .._core.embed.settings import settings_for
from .._core.expression.cells import shuffled

MAX_CLUSTERS = 2_000


def dha_cluster(
    adata: AnnData,
    *,
    n_clusters: int | None = None,
    method: str | None = None,
    restrict_to: Restriction = None,
    use_rep: str = _keys.LATENT,
    device: str = "auto",
    rng: Seed = 0,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Group the cells, finding the number of clusters unless it is given.

    Parameters
    ----------
    adata
        Cells with an embedding.
    n_clusters
        Exactly this many clusters. The hierarchy of an earlier call is cut again, not rebuilt.
    method
        `"hierarchy"` merges small communities until every remaining split is supported.
        `"spectral"` is the paper's consensus, and the default after `preset="paper"`.
        `"leiden"` is Leiden at a fixed low resolution.
    restrict_to
        `(column, categories)`: cluster only those cells. As in `sc.tl.leiden`, they are named
        like `"2,0"`, the others keep their names, and `key_added` defaults to
        `"dha_cluster_R"`.
    use_rep
        Entry of `obsm` to read, such as `"X_pca"`.
    device, rng, copy
        As in :func:`dha_embed`.
    key_added
        Replaces `"dha_cluster"` in the name of every field written.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Fields written:

    `obs["dha_cluster"]`
        Categories from `"0"`, largest first.
    `obs["dha_cluster_confidence"]`
        From 0 to 1: how far the ensemble's members agree with the cell's cluster. NaN outside
        `restrict_to`.
    `uns["dha_cluster"]`
        `params`, the `evidence` for each number of clusters, the members' `agreement` with each
        cluster, and the `hierarchy`.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> sd.tl.dha_embed(adata)
    >>> sd.tl.dha_cluster(adata, n_clusters=3)
    >>> list(adata.obs["dha_cluster"].cat.categories)
    ['0', '1', '2']
    """
    key = _keys.clusters(restrict_to is not None) if key_added is None else key_added
    target = claim(adata, "tl.dha_cluster", key, copy, obs=[key, _keys.confidence(key)])
    seed, device = as_seed(rng), pick_device(device)
    embedding = read_embedding(adata, use_rep)
    rows = restricted_rows(adata, restrict_to)
    points, members = embedding.points[rows], embedding.n_members
    preset = embedding.record.get("params", {}).get("preset", "default")
    method = settings_for(preset, len(points)).clustering if method is None else method
    one_of("method", method, core.METHODS)
    n_clusters = _check_count(n_clusters, len(points))

    order = shuffled(adata.obs_names.to_numpy()[rows], seed)
    record: dict[str, Any] = {"inputs": fingerprint(points, order, [members, seed])}
    with one_thread():
        network = cache(lambda: core.connect(points, order, device))
        hierarchy = _stored_hierarchy(read_uns(adata, key), record["inputs"])
        hierarchy = hierarchy or core.grow_hierarchy(points, members, network(), seed, device)
        tree = hierarchy.tree
        evidence = {"k": np.arange(2, tree.n_leaves + 1), "support": tree.evidence[::-1].copy()}
        if method == "spectral":
            labels, evidence = core.spectral_labels(
                points, members, n_clusters, order, seed, device
            )
        elif method == "leiden":
            labels = core.leiden_labels(network(), n_clusters, seed, device)
        else:
            labels = tree.cut(n_clusters or tree.supported)[hierarchy.leaves]
        labels = core.exactly(points, labels, n_clusters, seed)
        k = int(labels.max()) + 1
        confidence = np.full(adata.n_obs, np.nan, np.float32)
        confidence[rows], by_member = agreement(
            points, members, labels, hierarchy.leaves, hierarchy.member_trees, tree.level(k)
        )
    info(f"Found {k} clusters.")

    column, names = _column(adata, labels, rows, restrict_to)
    params = {"n_clusters": k, "automatic": n_clusters is None, "method": method, "rng": seed}
    record |= {
        "params": {**params, "use_rep": use_rep, "restrict_to": restriction_params(restrict_to)},
        "evidence": evidence,
        "agreement": {"clusters": np.array(names, dtype=object), "members": by_member},
        "hierarchy": _pack(hierarchy),
    }
    obs = {key: column, _keys.confidence(key): confidence}
    return target.write(record, reads=[f"obsm/{use_rep}"], obs=obs)


def _check_count(n_clusters: int | None, n_cells: int) -> int | None:
    if n_cells < 2:
        raise ValueError("There is one cell to cluster, and clustering needs at least 2.")
    if n_clusters is None:
        return None
    if whole_number("n_clusters", n_clusters) > min(n_cells, MAX_CLUSTERS):
        raise ValueError(
            f"n_clusters={n_clusters} is more than the {n_cells:,} cells, or the limit of "
            f"{MAX_CLUSTERS:,}. Ask for fewer clusters."
        )
    return int(n_clusters)


def _pack(hierarchy: core.Hierarchy) -> dict[str, np.ndarray]:
    """Row 0 of each table is the tree of the whole embedding; the members' follow."""
    trees = [vars(tree) for tree in (hierarchy.tree, *hierarchy.member_trees)]
    tables = {name: np.stack([tree[name] for tree in trees]) for name in trees[0]}
    return {"leaves": hierarchy.leaves, **tables}


def _stored_hierarchy(record: Any, inputs: str) -> core.Hierarchy | None:
    if not isinstance(record, Mapping) or record.get("inputs") != inputs:
        return None
    stored = record["hierarchy"]
    tree, *others = map(Tree, stored["first"], stored["second"], stored["evidence"])
    return core.Hierarchy(stored["leaves"], tree, others)


def _column(
    adata: AnnData, labels: np.ndarray, rows: np.ndarray | slice, restrict_to: Restriction
) -> tuple[pd.Categorical, list[str]]:
    """The column for `obs`, and the names of the new clusters in it."""
    names = [str(i) for i in range(labels.max() + 1)]
    if restrict_to is None:
        return pd.Categorical.from_codes(labels, names), names
    parent = pd.Categorical(read_column(adata, restrict_to[0])).rename_categories(str)
    split = list(parent[rows].remove_unused_categories().categories)
    names = [f"{'-'.join(split)},{name}" for name in names]
    values = np.asarray(parent, dtype=object)
    values[rows] = np.array(names, dtype=object)[labels]
    listed = [n for old in parent.categories for n in (names if old in split else [old])]
    return pd.Categorical(values, list(dict.fromkeys(listed))).remove_unused_categories(), names
