"""The embedding by an ensemble of variational autoencoders."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from anndata import AnnData

from .._core.compute.device import pick_device
from .._core.compute.runtime import one_thread
from .._core.embed.descend import Recipe, descend
from .._core.embed.model import Encode, encode_all
from .._core.embed.settings import Settings
from .._core.embed.whole import fit_whole
from .._core.expression.cells import shuffled
from .._input.batches import BatchKey
from .._input.droplets import refuse_empty_droplets
from .._input.fields import Mask, Seed, as_seed, read_uns
from .._input.ignore import Ignore
from .._input.source import Source, refuse_flat
from .._results import kept_cells
from .._results import keys as _keys
from .._results.batches import with_batch_table
from .._results.layer import ShownLayer
from .._results.model import SHARE_CELLS, pack
from .._results.provenance import claim
from .._results.reopen import ALLOWED
from .._results.selection import (
    Selection,
    inputs_digest,
    open_for_fit,
    select,
    with_rows,
)


def dha_embed(
    adata: AnnData,
    *,
    batch_key: BatchKey = None,
    ignore: Ignore = None,
    preset: str = "default",
    layer: str | None = None,
    use_raw: bool | None = None,
    mask_var: Mask = None,
    transform: str | None = None,
    write_layer: bool = True,
    device: str = "auto",
    rng: Seed = 0,
    key_added: str = _keys.EMBED,
    copy: bool = False,
) -> AnnData | None:
    """Embed the cells with an ensemble of variational autoencoders.

    Genes are selected first, unless :func:`dha_filter` has run on the same cells, genes, matrix
    and batches. The matrix may be dense, sparse, backed or dask, and is never changed. One that
    still holds its empty droplets is refused: see :func:`~scdha_scanpy.pp.dha_quality`.

    A part of the data that the model has no room for, such as one of several tissues or a family
    of close types, then gets genes and a model of its own.

    Parameters
    ----------
    adata
        Cells by genes: counts, TPM, RPKM or log-normalised values.
    batch_key
        Column of `obs`, or several, with each cell's batch, donor or protocol. Each batch is
        moved only as far as the populations that it shares with the others show it must; one that
        shares fewer than two stays where it is, and is named.
    ignore
        Variation that must not shape the embedding, one or a list: `"cell_cycle"`, `"stress"`,
        `"interferon"`, `"sex"` or `"mitochondrial"`, which are known by human or mouse gene
        symbols, or numeric columns of `obs`. A programme's genes are not used, even with
        `mask_var`, and what goes with it in the other genes is projected out.
    preset
        `"default"`, or `"paper"` for the published settings, which are far slower.
    layer
        Layer to read instead of `X`.
    use_raw
        Whether to read `.raw`. By default it is read only if `X` is gene-scaled.
    mask_var
        Boolean array or column of `var`: use exactly these genes, which the filter then only
        weights. It may name columns that are otherwise left out, such as antibodies.
        `var["dha_selected"]` then marks them.
    transform
        What the values are. `"auto"` (the default) reads it from them; `"linear"` is counts,
        TPM or RPKM; `"log"` is log(x + 1); both read a few stray negatives as 0. `"none"` skips
        depth scaling and the log, as centred logs need. `"paper"` (that preset's default) takes
        the log only if a value is over 100.
    write_layer
        Whether to keep the values that the model saw in `layers["dha"]`.
    device
        `"cpu"`, `"cuda"`, or `"auto"` for CUDA where there is one.
    rng
        Seed or generator for this call only.
    key_added
        Replaces `"dha"` in the name of every field written.
    copy
        Annotate a copy instead of `adata`.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Fields written, with those of :func:`dha_filter`
    if genes were selected:

    `obsm["X_dha"]`
        The members' latents side by side. Euclidean distance in it ranks as their mean Pearson
        distance does.
    `uns["dha"]`
        `params`, `losses` and the `model`, which :func:`dha_project` applies to new cells; and
        `kept_cells`, a sample of expression that :func:`dha_classify` uses on the saved route.
        `params["n_parts"]` counts the parts with a model of their own. With `batch_key`, the table
        `batches` has each batch's `n_cells` and the share of them that are `matched` with partners.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> sd.tl.dha_embed(adata)
    >>> adata.obsm["X_dha"].shape
    (700, 132)
    """
    latent_key, filter_key = _keys.obsm(key_added), _keys.gene_filter(key_added)
    target = claim(adata, "tl.dha_embed", key_added, copy)
    seed, device = as_seed(rng), pick_device(device)
    reading = {
        "layer": layer,
        "use_raw": use_raw,
        "batch_key": batch_key,
        "ignore": ignore,
        "seed": seed,
        "mask_var": mask_var,
    }
    with one_thread():
        source, settings = open_for_fit(adata, preset, transform, key_added, **reading)
        refuse_empty_droplets(source)
        params = {"preset": preset, "rng": seed}
        selection = _genes(adata, source, settings, params, mask_var, key_added, device)
        del source  # and with it the first sample
        recipe = Recipe(settings, *_choice(selection, mask_var), seed, device)
        whole = fit_whole(selection.source.cells, selection.genes, selection.weights, recipe)
        selection = _with_few_cells(selection, SHARE_CELLS)
        source, cells = selection.source, selection.source.cells
        keep = write_layer and source.matrix.in_memory
        work = Encode(whole.model, cells.read, selection.genes, cells.batches, device)
        shown = ShownLayer(adata, source, selection.genes)
        if keep:
            work = replace(work, extra=shown.spread)
        latent, flat = encode_all(source.matrix, work, shown.add if keep else None)
        refuse_flat(adata, np.flatnonzero(flat))
        order = partial(shuffled, adata.obs_names.to_numpy(), seed)
        parts = descend(cells, latent, whole.found, order, recipe)
    members = len(whole.model.encoder.mean_bias)
    record = {
        "params": {**source.params, **params, "n_members": members, "n_parts": len(parts)},
        "losses": whole.losses,
        "model": pack(whole.model, parts, source, selection.genes),
        kept_cells.KEY: kept_cells.pack_cells(*whole.kept, latent),
    }
    if len(recipe.allowed) < len(cells.read.columns):
        record[ALLOWED] = recipe.allowed
    return target.write(
        with_batch_table(record, source, whole.model.matched),
        obsm={latent_key: latent},
        var=selection.var(adata, key_added),
        layers={key_added: shown.matrix()} if keep else {},
        uns={filter_key: selection.record} if selection.record else {},
    )


def _with_few_cells(selection: Selection, count: int) -> Selection:
    """Lets go of the rest of its sample, before the latents and the layer need the room."""
    cells = selection.source.cells.first(count)
    cells = replace(cells, sample=cells.sample.copy())
    return replace(selection, source=replace(selection.source, cells=cells))


def _choice(selection: Selection, mask_var: Mask) -> tuple[np.ndarray, int]:
    """The genes that a part may choose from, and how many it keeps: as the whole could, and did."""
    if mask_var is not None:
        return selection.genes, len(selection.genes)
    allowed = selection.record.get("allowed", np.arange(len(selection.source.genes)))
    return allowed, int(selection.record["params"]["n_top_genes"])


def _genes(
    adata: AnnData,
    source: Source,
    settings: Settings,
    params: dict[str, Any],
    mask_var: Mask,
    stem: str,
    device: str,
) -> Selection:
    """Fixed genes, or those that the user selected on these same inputs, or a new selection."""
    earlier = read_uns(adata, _keys.gene_filter(stem)) or {}
    if mask_var is not None:
        fixed = select(adata, source, settings, params, mask_var, device)
        same = np.array_equal(earlier.get("scored_genes", []), source.genes) and np.array_equal(
            earlier.get("positions", []), fixed.genes
        )
        return replace(fixed, record=earlier if same else {})
    if "inputs" in earlier and earlier["inputs"] == inputs_digest(adata, source, params["preset"]):
        source = with_rows(source, earlier["unusual_cells"])
        return Selection(source, earlier["positions"], earlier["weights"], earlier)
    params = {**params, "n_top_genes": settings.genes, "automatic": True}
    return select(adata, source, settings, params, None, device)
