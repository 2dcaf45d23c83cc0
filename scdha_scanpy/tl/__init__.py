"""Tools."""

from ._annotate import dha_annotate
from ._cluster import dha_cluster
from ._compare import dha_compare
from ._embed import dha_embed
from ._filter import dha_filter
from ._layout import dha_layout
from ._markers import dha_markers
from ._pca import pca_embed
from ._pseudotime import dha_pseudotime
from ._reductions import compare_reductions
from ._shallow import shallow_embed
from ._transfer.classify import dha_classify
from ._transfer.project import dha_project
from ._trends import dha_trends

__all__ = [
    "compare_reductions",
    "dha_annotate",
    "dha_classify",
    "dha_cluster",
    "dha_compare",
    "dha_embed",
    "dha_filter",
    "dha_layout",
    "dha_markers",
    "dha_project",
    "dha_pseudotime",
    "dha_trends",
    "pca_embed",
    "shallow_embed",
]
