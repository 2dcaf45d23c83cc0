"""Labels for new cells from a labelled reference."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._core.compute.device import pick_device
from ..._core.compute.memory import require_memory
from ..._core.compute.runtime import one_thread
from ..._core.neighbors.graph import group_means
from ..._core.transfer.labeller import NOVEL
from ..._input.batches import BatchKey
from ..._input.fields import Seed, as_seed, one_of, read_column
from ..._input.marker_lists import UNKNOWN
from ..._input.source import Source
from ..._results import keys as _keys
from ..._results.provenance import claim
from ..._results.tools.transfer import label_columns
from .labelling import Labelling, label_cells, with_votes
from .reference import (
    from_kept_cells,
    from_matrix,
    has_matrix,
    open_query,
    read_labels,
    saved_embedding,
    voters,
)
from .spaces import joint_space, saved_space, vote_cells

_NO_CELLS = (
    "The reference has too few of the cells that `tl.dha_embed` stores with a model: it is from "
    "version 0.2.0, or a small subset. Its labels are given by a plain vote, and types that it "
    "lacks cannot be found. Run `tl.dha_embed` on it again, or use route='joint'."
)


def dha_classify(
    adata: AnnData,
    reference: AnnData,
    label_key: str,
    *,
    route: str = "auto",
    unknown: str | None = UNKNOWN,
    refine: bool = True,
    majority_by: str | None = None,
    batch_key: BatchKey = None,
    use_rep: str = _keys.LATENT,
    layer: str | None = None,
    use_raw: bool | None = None,
    transform: str | None = None,
    reference_layer: str | None = None,
    reference_transform: str | None = None,
    device: str = "auto",
    rng: Seed = 0,
    key_added: str = _keys.LABEL,
    copy: bool = False,
) -> AnnData | None:
    """Label each cell from a reference, or as "Unknown" if the reference lacks its type.

    Genes are matched by name, and each side's unit is read from its own values, so UMI counts
    can be labelled from RPKM or mouse from human.

    Parameters
    ----------
    adata
        The query.
    reference
        Labelled cells. Those with no label are left out. It is not changed.
    label_key
        Column of `reference.obs` with the labels.
    route
        `"joint"` reads the reference's matrix. `"saved"` uses what :func:`dha_embed` stored in
        it. `"auto"` is joint, unless the reference has no matrix.
    unknown
        The label for cells of a type that the reference lacks. `None` gives them their likeliest
        known label.
    refine
        Classify on the genes, by linear discriminant analysis. `False` gives the paper's plain
        vote among neighbours in an scDHA embedding, which is slower.
    majority_by
        Column of the query's `obs`, such as `"dha_cluster"`: each of its groups gets the label
        that most of its cells have.
    batch_key
        Column of the query's `obs`, if it holds several protocols or conditions.
    use_rep
        The reference's embedding, on the saved route.
    layer, use_raw, transform
        How to read the query, as in :func:`dha_embed`.
    reference_layer, reference_transform
        How to read the reference, on the joint route.
    device, rng, copy
        As in :func:`dha_embed`.
    key_added
        Replaces `"dha_label"` in the name of every field written.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Fields written:

    `obs["dha_label"]`, `obs["dha_label_confidence"]`
        The label, and the probability that it is right. A cell that expresses no common gene has
        no label.
    `obs["dha_label_novelty"]`, `obs["dha_label_novel"]`
        The probability that the reference lacks the cell's type, and whether that is over 0.5.
    `obs["dha_label_unknown"]`
        For novel cells, which of the unknown types they belong to: "0" is the largest.
    `obsm["dha_label_probabilities"]`
        A table of cells by known labels, given that the cell's type is among them.
    `uns["dha_label"]["unknown"]`
        A table of the unknown types: `n_cells`, the `suggestion` of the built-in tree of types,
        the `confidence` that the reference lacks the type, the `closest` known label, and the
        genes that are `higher` and `lower` than in it.
    `uns["dha_label"]["params"]`
        With the `route` taken and the number of genes in common.

    Examples
    --------
    >>> cells = sc.datasets.pbmc68k_reduced()
    >>> reference, query = cells[:500].copy(), cells[500:].copy()
    >>> sd.tl.dha_classify(query, reference, "bulk_labels")
    >>> bool((query.obs["dha_label"].astype(str) == query.obs["bulk_labels"]).mean() > 0.7)
    True
    """
    columns, table_key = label_columns(key_added), _keys.probabilities(key_added)
    target = claim(adata, "tl.dha_classify", key_added, copy)
    one_of("route", route, ("auto", "joint", "saved"))
    if unknown is not None and not (isinstance(unknown, str) and unknown.strip()):
        raise ValueError(f"`unknown` must be a label, such as 'Unknown', or None, not {unknown!r}.")
    seed, device = as_seed(rng), pick_device(device)
    labels = read_labels(reference, label_key)
    groups = None if majority_by is None else pd.factorize(read_column(adata, majority_by))[0]
    remedy = "Use a coarser `label_key`, or label the query in parts."
    require_memory(24 * adata.n_obs * len(labels.categories), "The table of probabilities", remedy)
    if route == "auto":
        route = "joint" if has_matrix(reference, reference_layer) else "saved"
    reading = {"layer": reference_layer, "transform": reference_transform or "auto"}
    with one_thread():
        query = open_query(
            adata, seed, transform, layer=layer, use_raw=use_raw, batch_key=batch_key
        )
        found = _label(query, reference, labels, route, refine, use_rep, reading, seed, device)

    probabilities, novel = found.probabilities, found.novelty > NOVEL
    probabilities[found.empty] = 1 / probabilities.shape[1]
    # The last column is the unknown label.
    chances = np.column_stack([probabilities * (1 - found.novelty[:, None]), found.novelty])
    codes = probabilities.argmax(axis=1)
    if unknown is not None:
        codes[novel] = probabilities.shape[1]
    codes[found.empty] = -1
    if groups is not None:
        codes = _majority(codes, groups, chances[:, : -1 if unknown is None else None])
    values = (
        _named(codes, labels.dtype, unknown),
        chances[np.arange(len(codes)), codes] * ~found.empty,
        found.novelty,
        novel,
        pd.Categorical.from_codes(found.types, found.table.index),
    )
    params = {"label_key": label_key, "route": route, "unknown": unknown, "rng": seed}
    params |= {"majority_by": majority_by, **query.params, **found.params}
    classes = labels.categories.astype(str).to_numpy(dtype=object)
    table = pd.DataFrame(probabilities, adata.obs_names, _keys.columns(labels.categories))
    return target.write(
        {"params": params, "classes": classes, "unknown": found.table},
        obs=dict(zip(columns, values, strict=True)),
        obsm={table_key: table},
    )


def _label(
    query: Source,
    reference: AnnData,
    labels: pd.Categorical,
    route: str,
    refine: bool,
    use_rep: str,
    reading: dict[str, Any],
    seed: int,
    device: str,
) -> Labelling:
    """New types are always found on the genes; the vote replaces only the probabilities."""
    rows = voters(reference, labels.codes, seed)
    params: dict[str, Any] = {}
    found: Labelling | None
    if route == "joint":
        cells, params["reference_unit"] = from_matrix(reference, rows, seed, **reading)
        found = label_cells(query, cells, labels, seed, "")
    else:
        embedding = saved_embedding(reference, use_rep)
        kept = from_kept_cells(embedding, labels.codes, rows)
        remedy = ", or route='joint', which has all the reference's genes"
        found = None if kept is None else label_cells(query, kept, labels, seed, remedy)
    params["refine"] = refine and found is not None
    if found is None or not refine:
        if route == "joint":
            space = joint_space(query, cells, seed, device)
        else:
            space = saved_space(query, embedding, seed, device).only(rows)
        if found is None:
            warnings.warn(_NO_CELLS, stacklevel=3)
        found = with_votes(found, *vote_cells(query, space, labels, device), space.params)
    found.params.update(params)
    return found


def _named(codes: np.ndarray, kinds: pd.CategoricalDtype, unknown: str | None) -> pd.Categorical:
    """The code after the reference's own is `unknown`, which it may already use as a label."""
    if unknown is None or not (codes == len(kinds.categories)).any():
        return pd.Categorical.from_codes(codes, dtype=kinds)
    places, names = pd.factorize(np.array([*map(str, kinds.categories), unknown], dtype=object))
    return pd.Categorical.from_codes(np.append(places, -1)[codes], names, kinds.ordered)


def _majority(codes: np.ndarray, groups: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Probabilities break ties. Cells with no group or no label keep what they have."""
    voting = (groups >= 0) & (codes >= 0)
    if voting.any():
        ballots = probabilities[voting] * 1e-3
        ballots[np.arange(len(ballots)), codes[voting]] += 1
        codes[voting] = group_means(ballots, groups[voting]).argmax(axis=1)[groups[voting]]
    return codes
