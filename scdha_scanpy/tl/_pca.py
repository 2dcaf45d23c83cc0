"""Principal components, chosen by number or by share of variance."""

from anndata import AnnData

from .._core.waveforms.components import fit_pca
from .._input.dense import DenseRows, count_or_share, input_params
from .._input.fields import Mask, Seed, as_seed, masked_columns, read_layer
from .._results import keys as _keys
from .._results.provenance import claim


def pca_embed(
    adata: AnnData,
    *,
    n_comps: float = 3,
    layer: str | None = None,
    mask_var: Mask = None,
    rng: Seed = 0,
    key_added: str = _keys.PCS,
    copy: bool = False,
) -> AnnData | None:
    """Project rows on a few principal components, or on enough to explain a share of variance.

    The components are fitted on at most 100,000 random rows (fewer if there are over
    671 variables), and every row is projected. The fields of `scanpy.pp.pca` are left alone.

    Parameters
    ----------
    adata
        Units by time samples, or any other rows.
    n_comps
        How many components to keep or, between 0 and 1, the share of variance to explain.
    layer
        Entry of `adata.layers` to read instead of `X`; `"zscore"` for waveforms.
    mask_var
        The variables to use: a boolean array, or the name of one in `adata.var`.
    rng
        Seed for this call only.
    key_added
        Stem of the fields written.
    copy
        Annotate a copy instead of `adata`.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Fields written:

    `obsm["X_pcs"]` : float32
        The scores on the components kept.
    `uns["pcs"]` : dict
        `params`; the `components` kept, with their `mean` and `var_names`; and `variance_ratio`,
        which runs on past them.

    Examples
    --------
    >>> import anndata as ad, numpy as np, scdha_scanpy as sd
    >>> noise = np.random.default_rng(0).normal(size=(200, 4))
    >>> adata = ad.AnnData(noise * [10, 10, 1, 1])
    >>> sd.tl.pca_embed(adata, n_comps=0.9)
    >>> adata.obsm["X_pcs"].shape
    (200, 2)
    """
    target = claim(adata, "tl.pca_embed", key_added, copy)
    n_comps, seed = count_or_share(n_comps), as_seed(rng)
    rows = DenseRows(read_layer(adata, layer), masked_columns(adata, mask_var))
    fitted = fit_pca(rows.sample(seed), n_comps, seed)
    scores = rows.apply(fitted.encode, "Projecting")
    record = {
        "params": {"n_comps": n_comps, **input_params(layer, mask_var), "rng": seed},
        "components": fitted.axes,
        "mean": fitted.mean,
        "var_names": adata.var_names[rows.columns].to_numpy(object),
        "variance_ratio": fitted.variance_ratio,
    }
    return target.write(record, obsm={_keys.obsm(key_added): scores})
