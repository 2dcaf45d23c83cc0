"""The reductions that are compared by kNN accuracy. The report is about cells, and omits them."""

from .. import keys as _keys
from ..tool import Tool


def _scores(key: str) -> dict[str, list[str]]:
    return {"obsm": [_keys.obsm(key)]}


ZSCORE = Tool("pp.zscore_rows", _keys.ZSCORE, lambda key: {"layers": [key]}, sentence=None)
PCA = Tool("tl.pca_embed", _keys.PCS, _scores, sentence=None)
SHALLOW = Tool("tl.shallow_embed", _keys.SHALLOW, _scores, sentence=None)
REDUCTIONS = Tool("tl.compare_reductions", _keys.REDUCTIONS, lambda key: {}, sentence=None)
