"""Labels for new cells from a labelled reference."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata import AnnData

from .._adata import keys as _keys
from .._adata.fields import Seed, as_seed, one_of, read_column
from .._adata.provenance import claim
from .._adata.source import Source
from .._core.compute.memory import require_memory
from .._core.compute.runtime import one_thread, pick_device
from .._core.neighbors.graph import group_means
from .._core.transfer.vote import NOVEL, judge, vote_labels

if TYPE_CHECKING:
    from .._adata.transfer import Space

MAX_CLASSES = 2_000


def dha_classify(
    adata: AnnData,
    reference: AnnData,
    label_key: str,
    *,
    route: str = "auto",
    refine: bool = True,
    majority_by: str | None = None,
    batch_key: str | None = None,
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
    """Label each cell by its nearest neighbours in a reference.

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
        `"joint"` trains one embedding on both sides' common genes. `"saved"` uses the model
        that :func:`dha_embed` left in the reference, with no training. `"auto"` is joint,
        unless the reference has no matrix.
    refine
        On the joint route, correct the vote with linear models on the genes. `False` gives
        the paper's plain vote.
    majority_by
        Column of the query's `obs`, such as `"dha_cluster"`: each of its groups gets the label
        that most of its cells have.
    batch_key
        Column of the query's `obs`, if it holds several batches.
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
        The label and its probability. A cell that expresses no common gene has no label.
    `obs["dha_label_novelty"]`, `obs["dha_label_novel"]`
        How many times farther the cell is from the reference than from other query cells, and
        whether that is over 2.5. Do not trust the label of a novel cell.
    `obsm["dha_label_probabilities"]`
        A table of cells by labels.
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
    from .._adata.transfer import has_matrix, joint_space, open_query, saved_space, voters

    columns = [name(key_added) for name in (str, _keys.confidence, _keys.novelty, _keys.novel)]
    tables = [_keys.probabilities(key_added)]
    target = claim(adata, "tl.dha_classify", key_added, copy, obs=columns, obsm=tables)
    one_of("route", route, ("auto", "joint", "saved"))
    seed, device = as_seed(rng), pick_device(device)
    labels = _labels(reference, label_key)
    groups = None if majority_by is None else pd.factorize(read_column(adata, majority_by))[0]
    remedy = "Use a coarser `label_key`, or label the query in parts."
    require_memory(24 * adata.n_obs * len(labels.categories), "The table of probabilities", remedy)
    if route == "auto":
        route = "joint" if has_matrix(reference, reference_layer) else "saved"
    with one_thread():
        query = open_query(
            adata, seed, transform, layer=layer, use_raw=use_raw, batch_key=batch_key
        )
        rows = voters(reference, labels.codes, seed)
        if route == "joint":
            reading = {"layer": reference_layer, "transform": reference_transform or "auto"}
            space = joint_space(query, reference, rows, seed, device, **reading)
        else:
            space = saved_space(query, reference, use_rep, seed, device)
            space = replace(space, reference=space.reference[rows], rows=rows)
        labels = labels[space.rows].remove_unused_categories()
        probabilities, distance, flat = _predict(
            query, space, labels.codes.astype(int), refine, device
        )

    probabilities[flat] = 1 / probabilities.shape[1]
    codes = np.where(flat, -1, probabilities.argmax(axis=1))
    if groups is not None:
        codes = _majority(codes, groups, probabilities)
    obs = {
        key_added: pd.Categorical.from_codes(codes, dtype=labels.dtype),
        _keys.confidence(key_added): probabilities[np.arange(len(codes)), codes] * ~flat,
        _keys.novelty(key_added): distance,
        _keys.novel(key_added): (distance > NOVEL) | flat,
    }
    table = pd.DataFrame(probabilities, adata.obs_names, _keys.columns(labels.categories))
    params = {"label_key": label_key, "route": route, "majority_by": majority_by, "rng": seed}
    params |= {**query.params, **space.params, "refine": refine and route == "joint"}
    record = {"params": params, "classes": labels.categories.astype(str).to_numpy(dtype=object)}
    obsm = {_keys.probabilities(key_added): table}
    return target.write(record, obs=obs, obsm=obsm)


def _labels(reference: AnnData, key: str) -> pd.Categorical:
    if not isinstance(reference, AnnData):
        raise TypeError(f"`reference` must be an AnnData, not {type(reference).__name__}.")
    labels = pd.Categorical(read_column(reference, key, "reference"))
    blank = [name for name in labels.categories if str(name).strip().lower() in ("", "nan")]
    labels = labels.remove_categories(blank).remove_unused_categories()
    if (labels.codes >= 0).sum() < 2 or len(labels.categories) > MAX_CLASSES:
        raise ValueError(
            f"reference.obs[{key!r}] labels {(labels.codes >= 0).sum():,} cell(s) with "
            f"{len(labels.categories):,} name(s). Pass a column that gives at least 2 cells a "
            f"type, with at most {MAX_CLASSES:,} types."
        )
    return labels


def _predict(
    query: Source, space: "Space", codes: np.ndarray, refine: bool, device: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every cell's probabilities and novelty, and which cells are flat."""
    from .._core.compute.pca import compactor
    from .._core.embed.model import encode_all
    from .._core.transfer.refine import fit_refinement

    known, refinement = space.reference, None
    sample = space.encode.model.latents(*space.sample, device)
    if refine and space.values is not None:
        own, votes = (vote_labels(known, codes, cells, device) for cells in (None, sample))
        refinement = fit_refinement(space.values, codes, own, space.sample[0], votes)
    scores: list[np.ndarray] = []
    latent, flat = encode_all(query.matrix, replace(space.encode, extra=refinement), scores.append)
    compact = compactor(np.vstack([known, sample]))
    known, sample, latent = compact(known), compact(sample), compact(latent)
    probabilities, novelty = judge(known, codes, sample, latent, device)
    if refinement is not None:
        probabilities = refinement.combine(probabilities, np.concatenate(scores))
    return probabilities, novelty, flat


def _majority(codes: np.ndarray, groups: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Probabilities break ties. Cells with no group or no label keep what they have."""
    voting = (groups >= 0) & (codes >= 0)
    if voting.any():
        ballots = probabilities[voting] * 1e-3
        ballots[np.arange(len(ballots)), codes[voting]] += 1
        codes[voting] = group_means(ballots, groups[voting]).argmax(axis=1)[groups[voting]]
    return codes
