"""Corrected names for an earlier output: its clusters are kept, and nothing is trained."""

from argparse import Namespace

import numpy as np
from anndata import AnnData

from .._input.batches import recorded_batch_keys
from .._results import keys as _keys
from .._results.provenance import results
from .quality import is_checked

KEPT = (_keys.gene_filter(_keys.FILTER), _keys.EMBED, _keys.LAYOUT, _keys.CLUSTER)


def keep_clusters(adata: AnnData, options: Namespace, notes: list[str]) -> None:
    """Set `options.kept`, and the samples and batches of that run, if `--names` is for these."""
    records = results(adata)
    fields = _keys.LATENT in adata.obsm and _keys.fine(_keys.CLUSTER) in adata.obs
    if not (options.names and fields and set(records).issuperset(KEPT[1:])) or options.n_clusters:
        return
    options.kept = [name for name in KEPT if name in records]
    options.batch_key = recorded_batch_keys(adata, adata.uns[_keys.EMBED]["params"])
    options.no_batches = not options.batch_key
    if is_checked(adata) and isinstance(
        key := adata.uns[_keys.QUALITY]["params"].get("sample_key"), str
    ):
        options.sample_key = options.sample_key or key
    notes.append("Kept the input's clusters, to which the names refer.")


def placed_rows(adata: AnnData) -> np.ndarray:
    """Which rows have a place in the embedding, as empty ones do not."""
    return np.isfinite(np.asarray(adata.obsm[_keys.LATENT])[:, 0])
