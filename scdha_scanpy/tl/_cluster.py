"""Cell types from the embedding."""

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.cluster import grow, nested
from .._core.cluster import labels as core
from .._core.cluster.marked import Evidence
from .._core.cluster.partition import Partition, partition, split_strengths
from .._core.compute.device import pick_device
from .._core.compute.runtime import info, one_thread
from .._core.embed.settings import settings_for
from .._core.expression.cells import shuffled
from .._input.fields import (
    Seed,
    as_seed,
    one_of,
    read_column,
    read_uns,
    whole_number,
)
from .._results import keys as _keys
from .._results.embedding import (
    Restriction,
    read_embedding,
    restricted_rows,
    restriction_params,
)
from .._results.hashes import row_tags
from .._results.provenance import claim, fingerprint, results
from .._results.reopen import embedded_alone, reopen

MAX_CLUSTERS = 2_000
_REFIT_CELLS = 50  # fewer cannot train a model, and are split by the tree of all cells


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
    """Group the cells into types, and into subtypes nested in them, with nothing to tune.

    Each part that :func:`dha_embed` gave a model of its own is cut at its own scale. Subtypes with
    no marker gene are merged, if the matrix that was embedded is still there.

    Parameters
    ----------
    adata
        Cells with an embedding.
    n_clusters
        Exactly this many clusters. The tree of an earlier call is cut again, not rebuilt.
    method
        `"hierarchy"` merges small communities into a tree, and cuts it at two levels.
        `"spectral"` is the paper's consensus, and the default after `preset="paper"`.
        `"leiden"` is Leiden at a fixed low resolution. Those two find no subtypes.
    restrict_to
        `(column, categories)`: embed those cells alone, on their own genes, and split them into
        the subtypes found there. With no matrix, they get the subtypes of the tree of all cells.
        As in `sc.tl.leiden`, they are named like `"2,0"`, the others keep their names, and
        `key_added` defaults to `"dha_cluster_R"`. `obsm` is not changed.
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
        The types: categories from `"0"`, largest first.
    `obs["dha_cluster_fine"]`
        The subtypes, such as `"3.0"` and `"3.1"` in type `"3"`, or `"3.00"` to `"3.10"` if it has
        more than ten. Not with `restrict_to`.
    `obs["dha_cluster_confidence"]`
        The chance that the cell stays with its type under another seed. NaN outside
        `restrict_to`.
    `uns["dha_cluster"]`
        `params`, the `tree` over the subtypes, the `evidence` for each number of clusters, each
        cluster's `agreement` with jittered trees, and the `hierarchy` that later calls reuse.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> sd.tl.dha_embed(adata)
    >>> sd.tl.dha_cluster(adata, n_clusters=3)
    >>> list(adata.obs["dha_cluster"].cat.categories)
    ['0', '1', '2']
    """
    restricted = restrict_to is not None
    key = _keys.clusters(restricted) if key_added is None else key_added
    target = claim(adata, "tl.dha_cluster", key, copy)
    seed, device = as_seed(rng), pick_device(device)
    embedding = read_embedding(adata, use_rep)
    rows = restricted_rows(adata, restrict_to)
    order = shuffled(adata.obs_names.to_numpy(), seed)
    own_order = shuffled(adata.obs_names.to_numpy()[rows], seed) if restricted else order
    preset = embedding.record.get("params", {}).get("preset", "default")
    settings = settings_for(preset, len(own_order))
    method = settings.clustering if method is None else method
    one_of("method", method, core.METHODS)
    n_clusters = _check_count(n_clusters, len(own_order))

    with one_thread():
        expression = reopen(adata, embedding) if method == "hierarchy" else None
        genes: Evidence | None = expression
        refitted = False
        if restricted and expression and settings.components and len(own_order) >= _REFIT_CELLS:
            genes, embedding = embedded_alone(expression, rows, own_order, settings, seed, device)
            order, refitted = own_order, True
        points, members, (homes, parents) = embedding.points, embedding.n_members, embedding.parts()
        nests = method == "hierarchy" and refitted == restricted
        if nests:
            blocks = nested.blocks_of(points, members, homes, parents, order)
        else:  # one tree, over the models that the cells are in
            blocks = [nested.Block(order[np.isin(homes, homes[rows])[order]], None)]
        inputs = fingerprint(
            row_tags(points), *(b.rows for b in blocks), [members, seed], grow.recipe()
        )
        grown = _stored(adata, inputs) or nested.grow_each(points, blocks, members, seed, device)
        if nests:
            found, tree = nested.cut_all(points, blocks, grown, n_clusters, seed, genes)
            found = nested.flattened(found) if restricted and n_clusters is None else found
            evidence = _evidence(nested.strengths(grown))
        else:
            how = method, n_clusters, own_order, restricted, seed, device
            (found, evidence), tree = _one_level(points[rows], members, grown[0], *how), None
    k = int(found.types.max()) + 1
    info(f"Found {k} clusters, with {len(found.parents)} subtypes.")

    column, types = _column(adata, found.types, rows, restrict_to)
    confidence = np.full(adata.n_obs, np.nan, np.float32)
    confidence[rows] = found.confidence
    obs = {key: column, _keys.confidence(key): confidence}
    params = {"n_clusters": k, "automatic": n_clusters is None, "method": method, "rng": seed}
    params |= {"n_models": len(blocks), "embedded_alone": refitted, "markers": genes is not None}
    record = {
        "inputs": inputs,
        "params": {**params, "use_rep": use_rep, "restrict_to": restriction_params(restrict_to)},
        "evidence": evidence,
        "agreement": {"clusters": types, "members": found.agreement},
        "hierarchy": {str(number): one.pack() for number, one in enumerate(grown)},
    }
    if not restricted:
        subtypes = _subtype_names(types, found.parents)
        obs[_keys.fine(key)] = pd.Categorical.from_codes(found.subtypes, list(subtypes))
        if tree is not None:
            record["tree"] = {
                "subtypes": subtypes,
                "types": types[found.parents],
                "sizes": np.bincount(found.subtypes),
                **tree,
            }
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


def _one_level(
    points: np.ndarray,
    members: int,
    hierarchy: grow.Hierarchy,
    method: str,
    k: int | None,
    order: np.ndarray,
    restricted: bool,
    seed: int,
    device: str,
) -> tuple[Partition, dict[str, np.ndarray]]:
    """Clusters with no subtypes, and the evidence for their number."""
    labels, evidence = None, _evidence(split_strengths(hierarchy, points if restricted else None))
    if method == "spectral":
        labels, evidence = core.spectral_labels(points, members, k, order, seed, device)
    elif method == "leiden":
        labels = core.leiden_labels(points, k, order, seed, device)
    return partition(points, hierarchy, k, seed, restricted=restricted, labels=labels), evidence


def _evidence(strengths: np.ndarray) -> dict[str, np.ndarray]:
    return {"k": np.arange(len(strengths)) + 2, "support": strengths}


def _stored(adata: AnnData, inputs: str) -> list[grow.Hierarchy] | None:
    """The trees of any earlier call on the same embedding, cells and seed, by the same rule."""
    for name, provenance in results(adata).items():
        if provenance["tool"] == "tl.dha_cluster":
            record = read_uns(adata, name)
            if record.get("inputs") == inputs:
                trees = record["hierarchy"]
                return [grow.unpack(trees[str(number)]) for number in range(len(trees))]
    return None


def _subtype_names(types: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """Numbers within a type have one width: a spreadsheet reads "0.1" and "0.10" as one number."""
    names = [
        f"{name}.{rank:0{len(str(count - 1))}}"
        for name, count in zip(types, np.bincount(parents), strict=True)
        for rank in range(count)
    ]
    return np.array(names, dtype=object)


def _column(
    adata: AnnData, labels: np.ndarray, rows: np.ndarray | slice, restrict_to: Restriction
) -> tuple[pd.Categorical, np.ndarray]:
    """The column for `obs`, and the names of the new clusters in it."""
    names = [str(i) for i in range(labels.max() + 1)]
    if restrict_to is None:
        return pd.Categorical.from_codes(labels, names), np.array(names, dtype=object)
    parent = pd.Categorical(read_column(adata, restrict_to[0])).rename_categories(str)
    split = list(parent[rows].remove_unused_categories().categories)
    names = [f"{'-'.join(split)},{name}" for name in names]
    values = np.asarray(parent, dtype=object)
    values[rows] = np.array(names, dtype=object)[labels]
    listed = [n for old in parent.categories for n in (names if old in split else [old])]
    column = pd.Categorical(values, list(dict.fromkeys(listed))).remove_unused_categories()
    return column, np.array(names, dtype=object)
