"""The normalisation of the paper."""

from anndata import AnnData

from .._core.compute.memory import require_memory
from .._core.embed.settings import DEFAULT
from .._input.source import open_source
from .._results import keys as _keys
from .._results.layer import ShownLayer
from .._results.provenance import claim


def dha_normalize(
    adata: AnnData,
    *,
    layer: str | None = None,
    use_raw: bool | None = None,
    transform: str = "auto",
    key_added: str = _keys.LAYER,
    copy: bool = False,
) -> AnnData | None:
    """Scale each cell to the median depth, take the log, and stretch it from 0 to 1.

    These are the values of the paper. The tools never read the result. It is for looking
    at: it is not expression, so do not test for marker genes on it.

    Parameters
    ----------
    adata
        Cells by genes, in memory.
    layer, use_raw, transform, key_added, copy
        As in :func:`~scdha_scanpy.tl.dha_embed`.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Fields written:

    `layers["dha"]`
        Sparse if the input is. An empty or constant cell is all 0.
    `uns["dha_normalize"]["params"]`
        With the `unit` that was found.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> sd.pp.dha_normalize(adata)
    >>> float(adata.layers["dha"].max())
    1.0
    """
    target = claim(adata, "pp.dha_normalize", key_added, copy)
    if layer == key_added:
        raise ValueError(f"The result would overwrite layers[{layer!r}]. Pass another `key_added`.")
    source = open_source(
        adata, layer=layer, use_raw=use_raw, transform=transform, size=DEFAULT.pool, seed=0
    )
    matrix, cells = source.matrix, source.cells
    if not matrix.in_memory:
        raise ValueError(
            f"{matrix.name} is not in memory, and the layer would be as large. The tools need no "
            "dha_normalize; to see the values, call it on `adata[some].to_memory()`."
        )
    stored = adata.n_vars if matrix.dense else 2 * cells.sample.nnz / len(cells.index)
    require_memory(4 * adata.n_obs * stored, "The normalised layer", "The tools do not need it.")
    layers = {key_added: ShownLayer(adata, source).fill(matrix.dense)}
    return target.write({"params": source.params}, layers=layers)
