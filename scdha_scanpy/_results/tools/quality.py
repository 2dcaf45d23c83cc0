"""Empty, damaged and doubled barcodes."""

from .. import keys as _keys
from ..tool import Tool

QUALITY = Tool(
    "pp.dha_quality", _keys.QUALITY, lambda key: {"obs": [key, _keys.doublet(key)]}, sentence=None
)
