"""Writing names beside groups or points, without covering small groups or one another."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.neighbors.graph import medoid
from ._figure import escape, shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Distances are in points. Costs are relative to that of hiding one whole group.
_MARGIN = 2
_RINGS, _DIRECTIONS = (3, 8, 14, 22, 32, 45, 62), 16
_MOVING = 0.004  # for each point that a label moves from its group
_LEAVING = 0.12  # for leaving the middle of its group, where it may hide this share of it
_OVERLAP = 4
_CELLS = 100  # of each group, to judge what a label would hide
_MAX_LABELS, _CROWDED = 200, 25  # above the latter, the type is smaller
_LINE = {"arrowstyle": "-", "lw": 0.5, "color": "0.2", "shrinkA": 0, "shrinkB": 0}


def label_points(ax: Axes, spots: np.ndarray, names: Sequence[str]) -> None:
    """Name single points, each as a group of its own."""
    label_groups(ax, spots, np.arange(len(spots)), names, size=7)


def label_groups(
    ax: Axes, spots: np.ndarray, codes: np.ndarray, names: Sequence[str], size: int = 8
) -> None:
    """A large group's name goes on it. A small one's goes beside it, with a line to it.

    Call this once the axes have their final size. `spots` are in random order, and cells with
    the code -1 are not named.
    """
    from matplotlib.patheffects import withStroke
    from matplotlib.text import Text

    sizes = np.bincount(codes[codes >= 0])
    present = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), _MAX_LABELS)]
    if not len(present):
        return
    ax.autoscale_view()
    points = 72 / ax.figure.dpi
    frame = ax.bbox.get_points() * points
    groups = [ax.transData.transform(spots[codes == code][:_CELLS]) * points for code in present]
    cells = np.concatenate(groups)
    weights = np.concatenate([np.full(len(group), 1 / len(group)) for group in groups])
    angles = np.linspace(0, 2 * np.pi, _DIRECTIONS, endpoint=False)
    ways = np.tile(np.column_stack([np.cos(angles), np.sin(angles)]), (len(_RINGS), 1))
    gaps = np.repeat(_RINGS, _DIRECTIONS)
    style: dict[str, Any] = {"ha": "center", "va": "center"}
    style["size"] = size if len(present) <= _CROWDED else min(size, 7)
    style["path_effects"] = [withStroke(linewidth=2, foreground="white")]
    taken = np.empty((0, 2, 2))  # the centre and the half sides of each label so far
    for code, group in zip(present, groups, strict=True):
        anchor = medoid(group)
        text = escape(shorten(names[code]))
        trial = Text(text=text, figure=ax.figure, **style)
        half = np.array(trial.get_window_extent().size) * points / 2 + _MARGIN
        to_edge = 1 / (abs(ways) / half).max(axis=1)
        offsets = np.vstack([[0, 0], ways * (to_edge + gaps)[:, None]])
        centres = anchor + offsets
        cost = (abs(centres[:, None] - cells) < half).all(axis=2) @ weights
        cost[1:] += _LEAVING + _MOVING * gaps
        shared = (half + taken[:, 1] - abs(centres[:, None] - taken[:, 0])).clip(0, 2 * half)
        cost += _OVERLAP * np.sqrt(shared.prod(axis=2) / (4 * half.prod())).sum(axis=1)
        cost += _OVERLAP * ((centres - half < frame[0]) | (centres + half > frame[1])).any(axis=1)
        best = int(cost.argmin())
        taken = np.concatenate([taken, [[centres[best], half]]])
        if best:  # the line ends at the nearest cell that is not a stray
            far = np.linalg.norm(group - anchor, axis=1)
            inner = group[far <= np.quantile(far, 0.75)]
            anchor = inner[np.linalg.norm(inner - centres[best], axis=1).argmin()]
        ax.annotate(
            text,
            tuple(ax.transData.inverted().transform(anchor / points)),
            tuple(centres[best] - anchor),
            textcoords="offset points",
            arrowprops=_LINE if best else None,
            in_layout=False,
            **style,
        )
