"""What each command computes. All that can be refused is refused before the training."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pandas as pd
from anndata import AnnData

from .. import pl, tl
from .._adata import keys as _keys
from .files import read

Figures = dict[str, Callable[..., Any]]


@dataclass(frozen=True)
class Findings:
    summary: str
    figures: Figures
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)


def _common(options: Namespace) -> dict[str, Any]:
    return {"rng": options.seed, "device": options.device}


def reading(options: Namespace) -> dict[str, Any]:
    batch_key = options.batch_key or None
    return {"layer": options.layer, "batch_key": batch_key, "transform": options.transform}


def _embed(adata: AnnData, options: Namespace, **settings: Any) -> None:
    tl.dha_embed(adata, write_layer=False, **reading(options), **settings, **_common(options))
    tl.dha_layout(adata, **_common(options))


def cluster(adata: AnnData, options: Namespace) -> Findings:
    _embed(adata, options, preset=options.preset)
    tl.dha_cluster(adata, n_clusters=options.n_clusters, **_common(options))
    figures: Figures = {"map": partial(pl.dha, color=_keys.CLUSTER), "evidence": pl.dha_cluster}
    return Findings(f"in {adata.obs[_keys.CLUSTER].nunique()} cluster(s)", figures)


def classify(adata: AnnData, options: Namespace) -> Findings:
    reference = read(
        options.reference,
        options.reference_genes_in,
        options.reference_obs,
        [options.label_key],
        "reference-",
    )
    settings = {"route": options.route, **reading(options), **_common(options)}
    tl.dha_classify(adata, reference, options.label_key, **settings)
    summary = f"with {adata.obs[_keys.LABEL].nunique()} label(s)"
    return Findings(summary, {"confidence": pl.dha_label_confidence})


def pseudotime(adata: AnnData, options: Namespace) -> Findings:
    from ..tl._pseudotime import root_cells

    root_cells(adata, options.root, options.groupby)
    _embed(adata, options)
    tl.dha_pseudotime(adata, options.root, groupby=options.groupby, **_common(options))
    return Findings("ordered", {"pseudotime": pl.dha_pseudotime})


COMMANDS = {"cluster": cluster, "classify": classify, "pseudotime": pseudotime}
