"""Gene selection by a non-negative autoencoder."""

from anndata import AnnData
from scipy import sparse

from .._adata import keys as _keys
from .._adata.fields import Mask, Seed, as_seed, check_target, whole_number, write
from .._adata.selection import open_for_fit, select
from .._core.compute.runtime import one_thread, pick_device
from .._core.compute.stacking import stack_rows


def dha_filter(
    adata: AnnData,
    *,
    n_top_genes: int | None = None,
    batch_key: str | None = None,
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
    """Rank genes by the spread of their weights in a non-negative autoencoder.

    :func:`dha_embed` does this itself when needed. Call it to choose how many genes to keep
    or to look at them first.

    Parameters
    ----------
    adata
        Cells by genes: counts, TPM, RPKM or log-normalised values.
    n_top_genes
        How many genes to keep: 1,500 by default, 5,000 with the paper's preset.
    batch_key
        Column of `obs` with each cell's batch. Differences between batches then earn no score.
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
        `params`, the kept `genes` and the training `losses`.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> sd.tl.dha_filter(adata, n_top_genes=200)
    >>> int(adata.var["dha_selected"].sum())
    200
    """
    check_target(adata, key_added, copy)
    seed, device = as_seed(rng), pick_device(device)
    if n_top_genes is not None:
        whole_number("n_top_genes", n_top_genes, 2)
    reading = {"layer": layer, "use_raw": use_raw, "batch_key": batch_key, "seed": seed}
    with one_thread():
        source, settings = open_for_fit(adata, preset, transform, key_added, **reading)
        count = int(n_top_genes or settings.genes)
        params = {"n_top_genes": count, "preset": preset, "rng": seed, "automatic": False}
        selection = select(adata, source, settings, params, mask_var, device)
        layers = {}
        if write_layer and source.matrix.in_memory:
            spread, read = selection.spread(adata), source.cells.read
            found = source.matrix.map(
                lambda block, _: spread(read(block, selection.genes)[0]), "Normalising"
            )
            layers[key_added] = sparse.csr_matrix(
                stack_rows((block for _, block in found), adata.n_obs)
            )
    return write(
        adata,
        copy,
        var=selection.var(adata, key_added),
        layers=layers,
        uns={_keys.gene_filter(key_added): selection.record},
        drop={"layers": key_added},
    )
