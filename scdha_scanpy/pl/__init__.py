"""Plots."""

from ._classify import dha_classify
from ._cluster import dha_agreement, dha_cluster
from ._compare import dha_compare
from ._label_confidence import dha_label_confidence
from ._map import dha, dha_project
from ._markers import dha_markers
from ._pca import pca_embed, pca_scree
from ._pseudotime import dha_fates, dha_pseudotime, dha_stages
from ._quality import dha_quality
from ._reductions import compare_reductions
from ._shallow import shallow_embed, shallow_loss, shallow_reconstructions
from ._training import dha_embed, dha_filter
from ._tree import dha_tree
from ._trends import dha_trends
from ._waveforms import waveforms

__all__ = [
    "compare_reductions",
    "dha",
    "dha_agreement",
    "dha_classify",
    "dha_cluster",
    "dha_compare",
    "dha_embed",
    "dha_fates",
    "dha_filter",
    "dha_label_confidence",
    "dha_markers",
    "dha_project",
    "dha_pseudotime",
    "dha_quality",
    "dha_stages",
    "dha_tree",
    "dha_trends",
    "pca_embed",
    "pca_scree",
    "shallow_embed",
    "shallow_loss",
    "shallow_reconstructions",
    "waveforms",
]
