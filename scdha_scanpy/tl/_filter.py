"""Gene selection by a non-negative autoencoder."""

from anndata import AnnData

from .._core.compute.device import pick_device
from .._core.compute.runtime import one_thread
from .._input.batches import BatchKey
from .._input.fields import Mask, Seed, as_seed, whole_number
from .._input.ignore import Ignore
from .._results import keys as _keys
from .._results.layer import ShownLayer
from .._results.provenance import claim
from .._results.selection import inputs_digest, open_for_fit, select


def dha_filter(
    adata: AnnData,
    *,
    n_top_genes: int | None = None,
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
    key_added: str = _keys.FILTER,
    copy: bool = False,
) -> AnnData | None:
    """Rank genes by the share of their variance that a non-negative autoencoder explains.

    :func:`dha_embed` does this itself when needed. Call it to choose how many genes to keep
    or to look at them first.

    Parameters
    ----------
    adata
        Cells by genes: counts, TPM, RPKM or log-normalised values.
    n_top_genes
        How many genes to keep: 1,200 by default, 5,000 with the paper's preset.
    batch_key
        Column of `obs`, or several, with each cell's batch. It sets the depth, and which genes
        every batch was measured on.
    ignore
        As in :func:`dha_embed`: these programmes' genes cannot be selected.
    preset, layer, use_raw, transform, write_layer, device, rng, key_added, copy
        As in :func:`dha_embed`.
    mask_var
        Boolean array or column of `var`: only these genes can be selected.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Fields written:

    `var["dha_score"]`, `var["dha_selected"]`
        Each gene's score, from 0 to 1, and whether it is kept.
    `layers["dha"]`
        The kept genes' values as the model sees them, for a matrix in memory.
    `uns["dha_filter"]`
        `params`, the kept `genes`, their `weights` in the embedding, and the training `losses`.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> sd.tl.dha_filter(adata, n_top_genes=200)
    >>> int(adata.var["dha_selected"].sum())
    200
    """
    target = claim(adata, "tl.dha_filter", key_added, copy)
    seed, device = as_seed(rng), pick_device(device)
    if n_top_genes is not None:
        whole_number("n_top_genes", n_top_genes, 2)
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
        count = int(n_top_genes or settings.genes)
        params = {"n_top_genes": count, "preset": preset, "rng": seed, "automatic": False}
        selection = select(adata, source, settings, params, mask_var, device)
        record = {**selection.record, "inputs": inputs_digest(adata, source, preset)}
        keep = write_layer and source.matrix.in_memory
        layers = {key_added: ShownLayer(adata, source, selection.genes).fill()} if keep else {}
    return target.write(record, var=selection.var(adata, key_added), layers=layers)
