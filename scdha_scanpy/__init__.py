"""scDHA for Scanpy: `pp` prepares, `tl` computes, `pl` draws and `report` writes it all up."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import _core  # noqa: F401  (notes the thread limit before dask can change it)
from ._core.names import CELL_TYPES

if TYPE_CHECKING:
    from . import get, pl, pp, tl
    from ._report import report

__version__ = "0.4.0"
__all__ = ["CELL_TYPES", "get", "pl", "pp", "report", "tl"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `scdha --help` does not wait for anndata.
    if name == "report":
        return import_module("._report", __name__).report
    if name in __all__:
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
