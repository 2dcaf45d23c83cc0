"""Where arrays live. The CPU computes with NumPy and a GPU with torch, through the same lines.

On the small products of our models NumPy is the faster, and it spares torch's import.
"""

import ctypes
import sys
import warnings
from functools import cache
from typing import Any

import numpy as np

Array = Any  # a NumPy array or a torch tensor, used only in ways that both have

_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"


def library(array: Array) -> Any:
    """The module that `array` is from."""
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def on(device: str, array: np.ndarray) -> Array:
    if device == "cpu":
        return array
    import torch

    return torch.tensor(np.ascontiguousarray(array), device=device)


def fetched(array: Array) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.cpu().numpy()


def pick_device(device: str) -> str:
    """Turn "auto", "cpu", "cuda" or "cuda:1" into a device that works."""
    kind, _, number = str(device).partition(":")
    if device != "auto" and (kind not in ("cpu", "cuda") or not (number or "0").isdigit()):
        raise ValueError(f"device={device!r} is not known. Use 'auto', 'cpu' or 'cuda'.")
    if device == "cpu" or (device == "auto" and "torch" not in sys.modules and not _has_driver()):
        return "cpu"
    import torch

    if device == "auto":
        return "cuda" if torch.cuda.is_available() and _why_unusable("cuda") is None else "cpu"
    if kind == "cuda" and int(number or 0) >= torch.cuda.device_count():
        raise ValueError(
            f"device={device!r} was asked for, but torch finds no such GPU. Use 'cpu'."
        )
    if kind == "cuda" and (cause := _why_unusable(str(device))):
        raise ValueError(
            f"device={device!r} was asked for, but this torch cannot run on it ({cause}). Use "
            "'cpu', or install a build of torch for that card."
        )
    return str(device)


@cache
def _has_driver() -> bool:
    """Without NVIDIA's, torch would take a second to import and then find no GPU."""
    try:
        ctypes.CDLL(_DRIVER)
    except OSError:
        return False
    return True


def _why_unusable(device: str) -> str | None:
    """Try one small product. torch calls a card available even if it has no kernels for it."""
    import torch

    try:
        with warnings.catch_warnings(action="ignore"):
            ones = torch.ones(2, 2, device=device)
            (ones @ ones).sum().item()
    except RuntimeError as error:
        return str(error).partition("\n")[0]
    return None
