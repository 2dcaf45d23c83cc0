"""Normalisation, the gene filter and the embedding."""

from anndata import AnnData

from ..._input.fields import read_uns
from .. import keys as _keys
from ..tool import Result, Tool
from .words import UNITS, text


def _selection(key: str) -> dict[str, list[str]]:
    return {"var": [_keys.score(key), _keys.selected(key)], "layers": [key]}


def _embedding(adata: AnnData, result: Result) -> str:
    params, genes = result.params, len(result.record["model"]["genes"])
    selection = _keys.gene_filter(result.key)
    if "provenance" in result.record:  # which lists no selection if `mask_var` fixed the genes
        selected = f"uns/{selection}" in list(result.record["provenance"]["fields"])
    else:
        stored = (read_uns(adata, selection) or {}).get("genes", ())
        selected = set(stored) == set(result.record["model"]["genes"])
    chooser = "A non-negative autoencoder" if selected else "The analyst"
    batches = params.get("batch_key")
    return (
        f"The input was read as {UNITS.get(params['unit'], params['unit'])}. {chooser} selected "
        f"{genes:,} genes, from which variational autoencoders embedded the cells in "
        f"{params['n_members']} latent spaces ({params['preset']} settings, seed {params['rng']})"
        + ("." if batches is None else f", with the effect of {text(batches)} removed.")
    )


NORMALIZE = Tool(
    "pp.dha_normalize",
    _keys.LAYER,
    lambda key: {"uns": [_keys.normalization(key)], "layers": [key]},
    sentence=None,
)
FILTER = Tool(
    "tl.dha_filter",
    _keys.FILTER,
    lambda key: {"uns": [_keys.gene_filter(key)], **_selection(key)},
    sentence=None,
)
EMBED = Tool(
    "tl.dha_embed",
    _keys.EMBED,
    lambda key: {
        "uns": [key, _keys.gene_filter(key)],
        "obsm": [_keys.obsm(key)],
        **_selection(key),
    },
    _embedding,
)
