"""The 2-D map of the embedding."""

from anndata import AnnData

from .._core.compute.device import pick_device
from .._core.compute.runtime import one_thread
from .._core.expression.cells import shuffled
from .._core.layout.fit import RECIPES, lay_out
from .._input.fields import Seed, as_seed, one_of
from .._results import keys as _keys
from .._results.embedding import read_embedding
from .._results.provenance import claim
from .._results.selection import MIN_CELLS


def dha_layout(
    adata: AnnData,
    *,
    preset: str | None = None,
    use_rep: str = _keys.LATENT,
    device: str = "auto",
    rng: Seed = 0,
    key_added: str = _keys.LAYOUT,
    copy: bool = False,
) -> AnnData | None:
    """Lay the cells out in two dimensions, keeping each cell's likely neighbours near it.

    Draw the result with :func:`scdha_scanpy.pl.dha` or `sc.pl.embedding(adata, "dha_2d")`.

    Parameters
    ----------
    adata
        Cells with an embedding.
    preset
        `"default"`, or `"paper"` for the published loss, which blurs similar types together.
        By default it is the preset of the embedding.
    use_rep
        Entry of `obsm` to read, such as `"X_pca"`.
    device, rng, copy
        As in :func:`dha_embed`.
    key_added
        Replaces `"dha_2d"` in the name of every field written.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Fields written:

    `obsm["X_dha_2d"]`
        Each cell's place on the map.
    `uns["dha_2d"]`
        `params`, and the `losses`: the KL divergence at each step, estimated from a sample.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> sd.tl.dha_layout(adata, use_rep="X_pca")
    >>> adata.obsm["X_dha_2d"].shape
    (700, 2)
    """
    target = claim(adata, "tl.dha_layout", key_added, copy)
    seed, device = as_seed(rng), pick_device(device)
    embedding = read_embedding(adata, use_rep)
    if preset is None:
        preset = embedding.record.get("params", {}).get("preset", "default")
    one_of("preset", preset, RECIPES)
    if adata.n_obs < MIN_CELLS:
        raise ValueError(
            f"The AnnData has {adata.n_obs} cell(s), and a map needs at least {MIN_CELLS}. To put "
            "a few cells on a reference's map, use tl.dha_project."
        )
    if key_added == _keys.stem_of(use_rep):
        raise ValueError(
            f"key_added={key_added!r} would overwrite obsm[{use_rep!r}], which the map is made "
            "from. Pass another `key_added`."
        )
    with one_thread():
        order = shuffled(adata.obs_names.to_numpy(), seed)
        coordinates, losses = lay_out(
            embedding.points, order, RECIPES[preset], seed, device, embedding.parts()[0]
        )
    record = {"params": {"preset": preset, "use_rep": use_rep, "rng": seed}, "losses": losses}
    obsm = {_keys.obsm(key_added): coordinates}
    return target.write(record, reads=[f"obsm/{use_rep}"], obsm=obsm)
