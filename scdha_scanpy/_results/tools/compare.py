"""What differs between conditions."""

from .. import keys as _keys
from ..tool import Tool

COMPARE = Tool("tl.dha_compare", _keys.COMPARE, lambda key: {}, sentence=None)
