"""Normalisation, the gene filter and the embedding."""

import numpy as np
from anndata import AnnData

from ..._input.fields import read_uns
from .. import keys as _keys
from ..tool import Result, Tool
from .words import read_as, text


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
    sentences = [
        f"The input was read as {read_as(params)}. {chooser} selected {genes:,} genes, from which "
        f"variational autoencoders embedded the cells in {params['n_members']} latent spaces "
        f"({params['preset']} settings, seed {params['rng']})."
    ]
    if params["preset"] != "paper" and "provenance" in result.record:
        steps = ["scale each cell to one depth before the log"] * (params["unit"] != "none")
        steps += ["select fewer genes"] * selected
        sentences.append(
            f"Unlike the paper, the defaults {', '.join(steps)}{' and ' * bool(steps)}train the "
            "ensemble on principal components to reconstruct each cell's neighbourhood."
        )
    if parts := params.get("n_parts"):
        sentences.append(
            f"{parts} part(s) of the data that this model had no room for were embedded again on "
            "their own genes, which the paper does not do."
        )
    if params.get("ignore") is not None:
        sentences.append(
            f"The variation that goes with {text(params['ignore'])} within populations was "
            "projected out, which the paper does not do."
        )
    if params.get("batch_key") is not None:
        sentences.append(_alignment(result))
    return " ".join(sentences)


def _alignment(result: Result) -> str:
    table = result.record.get("batches", {"batch": [], "matched": []})
    alone = np.asarray(table["batch"])[np.asarray(table["matched"]) == 0]
    return (
        f"Batches ({text(result.params['batch_key'])}) were aligned through cells with close "
        "partners in another batch, a step that the paper does not have"
        + (f"; {text(alone)} found none and were left alone." if len(alone) else ".")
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
