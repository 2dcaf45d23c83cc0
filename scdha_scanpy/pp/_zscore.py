"""Standardising each row."""

from anndata import AnnData

from .._core.compute.memory import require_memory
from .._core.waveforms.rows import zscore
from .._input.dense import DenseRows
from .._input.fields import read_layer
from .._results import keys as _keys
from .._results.provenance import claim


def zscore_rows(
    adata: AnnData,
    *,
    layer: str | None = None,
    key_added: str = _keys.ZSCORE,
    copy: bool = False,
) -> AnnData | None:
    """Give each row mean 0 and standard deviation 1.

    Spike waveforms then differ by shape and not by amplitude. `scanpy.pp.scale` does the
    same to columns.

    Parameters
    ----------
    adata
        Units by time samples, or any other rows.
    layer
        Entry of `adata.layers` to read instead of `X`.
    key_added
        Name of the new layer.
    copy
        Annotate a copy instead of `adata`.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Fields written:

    `layers[key_added]` : dense float32
        The z-scores, by the population standard deviation. A constant row becomes zeros.
    `uns[key_added]`
        `params`.

    Examples
    --------
    >>> import anndata as ad, numpy as np, scdha_scanpy as sd
    >>> adata = ad.AnnData(np.array([[1.0, 3.0], [50.0, 10.0]]))
    >>> sd.pp.zscore_rows(adata)
    >>> adata.layers["zscore"].tolist()
    [[-1.0, 1.0], [1.0, -1.0]]
    """
    target = claim(adata, "pp.zscore_rows", key_added, copy)
    rows = DenseRows(read_layer(adata, layer))
    require_memory(
        4 * adata.n_obs * adata.n_vars, "A layer of z-scores", "Select fewer variables or rows."
    )
    layers = {key_added: rows.apply(zscore, "Standardising rows")}
    return target.write({"params": {"layer": layer}}, layers=layers)
