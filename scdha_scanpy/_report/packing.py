"""Arrays as text that a browser can read back: deflated, then in base64."""

import base64
import zlib

import numpy as np

SHADES = 100  # the highest step of a colour scale; the next value stands for a missing one


def pack(*arrays: np.ndarray) -> str:
    """Little-endian integers, one array after another.

    Expression has runs of zeros but no repeated phrases. Looking for runs alone is several times
    faster than full deflate, and no larger.
    """
    deflate = zlib.compressobj(strategy=zlib.Z_RLE)
    parts = [deflate.compress(array.tobytes()) for array in arrays]
    return base64.b64encode(b"".join([*parts, deflate.flush()])).decode()


def pack_text(text: str) -> str:
    return base64.b64encode(zlib.compress(text.encode(), level=1)).decode()
