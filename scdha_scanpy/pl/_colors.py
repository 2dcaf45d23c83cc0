"""Default colours for categories. They need no matplotlib, so the report can use them."""

import colorsys
from functools import cache

import numpy as np

MISSING_COLOR, UNKNOWN_COLOR = "#d3d3d3", "#b0b0b0"
# Matplotlib's ten, without the grey, which would pass for "Unknown".
_FIRST = ["#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd"]
_FIRST += ["#8c564b", "#e377c2", "#bcbd22", "#17becf"]
_DISTINCT = 100  # more could not be told apart
_LIGHTNESS, _MIN_CHROMA = (0.35, 0.82), 0.09  # in Oklab: neither near black, white nor grey
_SHADE_RANGE, _SHADE_STEP = (0.3, 0.72), 0.17  # in HLS lightness
_SHADE_TURN = 0.035  # of the hue circle, to either side, where lightness alone has too few steps
_SHADE_SATURATION = 0.5  # at least, so that a pale shade is not grey
# Björn Ottosson's Oklab: linear sRGB to cone responses, and their cube roots to L, a and b.
_CONES = [[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.6300]]
_OKLAB = [[0.2105, 0.7936, -0.0041], [1.9780, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]]


def palette(n: int) -> list[str]:
    """`n` colours, none near white or grey. A longer palette starts with the shorter ones."""
    colors = _FIRST if n <= len(_FIRST) else _distinct_colors()
    return [colors[i % len(colors)] for i in range(n)]


@cache
def _distinct_colors() -> list[str]:
    """Each is the allowed colour farthest from the earlier ones (Glasbey et al. 2007)."""
    steps = np.linspace(0.05, 0.95, 13)
    grid = np.stack(np.meshgrid(steps, steps, steps), axis=-1).reshape(-1, 3)
    seen = _oklab(grid)
    allowed = np.hypot(seen[:, 1], seen[:, 2]) >= _MIN_CHROMA
    allowed &= (_LIGHTNESS[0] <= seen[:, 0]) & (seen[:, 0] <= _LIGHTNESS[1])
    grid, seen, colors = grid[allowed], seen[allowed], list(_FIRST)
    taken = _oklab(np.array([_rgb(color) for color in (*colors, UNKNOWN_COLOR)]))
    gaps = np.linalg.norm(seen[:, None] - taken, axis=2).min(axis=1)
    while len(colors) < _DISTINCT:
        best = gaps.argmax()
        colors.append(_hex(grid[best]))
        gaps = np.minimum(gaps, np.linalg.norm(seen - seen[best], axis=1))
    return colors


def shades(color: str, n: int) -> list[str]:
    """`n` shades of `color`, from dark to light."""
    if n == 1:
        return [color]
    hue, lightness, saturation = colorsys.rgb_to_hls(*_rgb(color))
    saturation = saturation and max(saturation, _SHADE_SATURATION)
    low, high = _SHADE_RANGE
    span = min(high - low, _SHADE_STEP * (n - 1))
    levels = np.clip(lightness - span / 2, low, high - span) + np.linspace(0, span, n)
    turns = np.resize([0, 1, -1], n) * _SHADE_TURN * (n > 3)
    return [
        _hex(colorsys.hls_to_rgb((hue + turn) % 1, level, saturation))
        for turn, level in zip(turns, levels, strict=True)
    ]


def _rgb(color: str) -> tuple[float, ...]:
    if color.startswith("#") and len(color) >= 7:
        return tuple(byte / 255 for byte in bytes.fromhex(color[1:7]))
    from matplotlib.colors import to_rgb  # for a name that the user stored, such as "red"

    return to_rgb(color)


def _hex(rgb: np.ndarray | tuple[float, ...]) -> str:
    return "#" + bytes(round(255 * part) for part in rgb).hex()


def _oklab(rgb: np.ndarray) -> np.ndarray:
    return np.cbrt(rgb**2.2 @ np.transpose(_CONES)) @ np.transpose(_OKLAB)
