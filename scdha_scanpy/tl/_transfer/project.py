"""New cells in a reference's embedding, with no training."""

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._core.compute.device import pick_device
from ..._core.compute.pca import compactor
from ..._core.compute.runtime import one_thread
from ..._core.embed.model import encode_all
from ..._core.layout.fit import place
from ..._input.batches import BatchKey
from ..._input.fields import Seed, as_seed
from ..._input.source import refuse_flat
from ..._results import keys as _keys
from ..._results.batches import with_batch_table
from ..._results.embedding import map_id, read_obsm
from ..._results.provenance import claim, current
from .reference import open_query, saved_embedding
from .spaces import saved_space

_FRAME_CELLS = 10_000  # of the reference, whose principal axes the search uses


def dha_project(
    adata: AnnData,
    reference: AnnData,
    *,
    batch_key: BatchKey = None,
    use_rep: str = _keys.LATENT,
    layer: str | None = None,
    use_raw: bool | None = None,
    transform: str | None = None,
    device: str = "auto",
    rng: Seed = 0,
    key_added: str = _keys.REFERENCE,
    copy: bool = False,
) -> AnnData | None:
    """Put cells in a reference's embedding and on its map, with the model that it carries.

    Genes are matched by name, and the query must have 80 of the model's 1,200. It is
    treated as a new batch, and moved as far as the populations that it shares show it must.

    Parameters
    ----------
    adata
        The query.
    reference
        Has been through :func:`dha_embed`. Its matrix is not needed, and it is not changed.
    batch_key
        Column of the query's `obs`, if it holds several batches.
    use_rep
        The reference's embedding.
    layer, use_raw, transform
        How to read the query, as in :func:`dha_embed`.
    device, rng, copy
        As in :func:`dha_embed`.
    key_added
        Replaces `"dha_ref"` in the name of every field written.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Fields written:

    `obsm["X_dha_ref"]`
        Coordinates comparable with the reference's `obsm["X_dha"]`.
    `obsm["X_dha_ref_2d"]`
        Positions on the reference's map, if it has been through :func:`dha_layout`.
    `obs["dha_ref_space"]`
        Names the model and the map, so that samples projected one by one can be concatenated.
    `uns["dha_ref"]["params"]`
        With the number of genes in common.
    `uns["dha_ref"]["batches"]`
        The share of each batch's cells that found partners in the reference.

    Examples
    --------
    >>> cells = sc.datasets.pbmc68k_reduced()
    >>> reference, query = cells[:500].copy(), cells[500:].copy()
    >>> sd.tl.dha_embed(reference)
    >>> sd.tl.dha_project(query, reference)
    >>> query.obsm["X_dha_ref"].shape
    (200, 132)
    """
    own_map, column = _keys.obsm(_keys.layout(key_added)), _keys.space(key_added)
    target = claim(adata, "tl.dha_project", key_added, copy)
    seed, device = as_seed(rng), pick_device(device)
    with one_thread():
        query = open_query(
            adata, seed, transform, layer=layer, use_raw=use_raw, batch_key=batch_key
        )
        space = saved_space(query, saved_embedding(reference, use_rep), seed, device)
        latent, flat = encode_all(query.matrix, space.encode)
        refuse_flat(adata, np.flatnonzero(flat))
        obsm = {_keys.obsm(key_added): latent}
        params = {**query.params, **space.params, "rng": seed, "reference_rep": use_rep}
        stem = _keys.layout(_keys.stem_of(use_rep))
        if _keys.obsm(stem) in reference.obsm:
            drawn = read_obsm(reference, _keys.obsm(stem), "tl.dha_layout", "reference")
            current(reference, stem, "tl.dha_layout", "reference")
            compact = compactor(space.reference[:: len(drawn) // _FRAME_CELLS + 1])
            obsm[own_map] = place(compact(space.reference), drawn, compact(latent), device)
            params["reference_map"] = map_id(drawn)
    name = f"{params['reference_model']}:{params.get('reference_map', '')}"
    obs = {column: pd.Categorical.from_codes(np.zeros(adata.n_obs, np.int8), [name])}
    record = with_batch_table({"params": params}, query, space.encode.model.matched)
    return target.write(record, obsm=obsm, obs=obs)
