"""What every plot shares: axes, colours, legends, text and Scanpy's way of finishing."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from .._input.fields import loaded, read_column, read_uns, suggest
from .._input.marker_lists import UNKNOWN
from .._results import keys as _keys
from .._results.provenance import current
from ._colors import MISSING_COLOR, UNKNOWN_COLOR, palette, shades

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

Drawn: TypeAlias = "Figure | Axes | list[Axes] | None"

MISSING_LABEL = "NA"
_PANEL_PAD = 0.15  # inches, so that a colour bar or legend clearly belongs to the panel on its left
_LEGEND_ROWS, _LEGEND_ENTRIES, _LABEL_LENGTH, _TICKS = 20, 60, 32, 100


def require_rows(adata: AnnData) -> None:
    if adata.n_obs == 0:
        raise ValueError("The AnnData has no rows to draw. Check the filters applied to it.")


def require(adata: AnnData, slot: str, key: str, tool: str) -> Any:
    """`adata.<slot>[key]`, or an error that names the call that writes it."""
    require_rows(adata)
    fields = getattr(adata, slot)
    names = fields.columns if slot in ("obs", "var") else fields
    if key not in names:
        raise KeyError(
            f"adata.{slot} has no {key!r}. {suggest(key, names)} Run `{tool}` first, or pass the "
            "`key` that was its `key_added`."
        )
    if slot == "uns":
        return read_uns(adata, key)
    return read_column(adata, key) if slot == "obs" else fields[key]


def require_current(adata: AnnData, key: str, tool: str) -> dict[str, Any]:
    """The record `uns[key]` of `tool`, unless it is missing or stale."""
    if key not in adata.obs.columns and _keys.obsm(key) not in adata.obsm:
        require(adata, "uns", key, tool)
    require_rows(adata)
    return current(adata, key, tool)


def get_axes(
    ax: Axes | None, *, size: tuple[float, float] | None = None, projection: str | None = None
) -> Axes:
    """The caller's axes, or those of a new figure. `size` is in inches."""
    return get_panels(ax, 1, size=size, projection=projection)[0]


def get_panels(
    ax: Axes | Sequence[Axes] | None,
    n: int,
    *,
    columns: int = 4,
    size: tuple[float, float] | None = None,
    projection: str | None = None,
) -> list[Axes]:
    """`n` axes: the caller's, or a new grid whose panels each measure `size` inches."""
    import matplotlib.pyplot as plt

    if ax is not None:
        given = list(np.ravel(np.asarray(ax, dtype=object)))
        if len(given) != n:
            raise ValueError(f"This plot has {n} panel(s), and `ax` holds {len(given)}. Pass {n}.")
        if projection is not None and any(one.name != projection for one in given):
            raise ValueError(f"Make `ax` with `figure.add_subplot(projection={projection!r})`.")
        return given
    columns = min(n, columns)
    rows = math.ceil(n / columns)
    width, height = size or plt.rcParams["figure.figsize"]
    figure = new_figure(width * columns, height * rows, _PANEL_PAD if columns > 1 else None)
    return [figure.add_subplot(rows, columns, i + 1, projection=projection) for i in range(n)]


def new_figure(width: float, height: float, pad: float | None = None) -> Figure:
    """An empty figure, in inches, that `legend` may widen."""
    import matplotlib.pyplot as plt
    from matplotlib.layout_engine import ConstrainedLayoutEngine

    figure = plt.figure(figsize=(width, height), layout=ConstrainedLayoutEngine(w_pad=pad))
    figure.set_gid(__name__)
    return figure


def settle(ax: Axes) -> None:
    """Give the axes of a figure their final sizes, for what must be measured against them."""
    figure = _figure_of(ax)
    if (engine := figure.get_layout_engine()) is not None:
        engine.execute(figure)


def finish(axes: Axes | Sequence[Axes], show: bool | None, return_fig: bool) -> Drawn:
    """As Scanpy does: return the figure if asked, else show it, else return the axes."""
    import matplotlib.pyplot as plt

    panels = list(axes) if isinstance(axes, Sequence) else [axes]
    if return_fig:
        return _figure_of(panels[0])
    if show is None:
        import scanpy as sc

        show = sc.settings.autoshow
    if show:
        plt.show()
        return None
    return panels if len(panels) > 1 else panels[0]


def _figure_of(ax: Axes) -> Any:
    return ax.figure.figure  # the second step leads from a subfigure to the whole


def escape(text: object) -> str:
    """Text that matplotlib draws as typed, where a pair of `$` would start a formula."""
    return str(text).replace("$", r"\$")


def color_map(cmap: Any) -> Any:
    """A colour map, by its name. `None` gives matplotlib's default."""
    import matplotlib as mpl

    if isinstance(cmap, str) and cmap not in mpl.colormaps:
        raise ValueError(f"{cmap!r} is not a colour map. {suggest(cmap, mpl.colormaps)}")
    return mpl.colormaps.get_cmap(cmap)


def _chosen_colors(chosen: Any, names: list[str], default: list[str]) -> list[str]:
    """Scanpy's `palette`: a colour map's name, a sequence or cycler of colours, or a dict."""
    import matplotlib as mpl

    if isinstance(chosen, str):
        colors = list(color_map(chosen)(np.linspace(0, 1, len(names))))
    elif isinstance(chosen, Mapping):
        by_name = {str(name): color for name, color in chosen.items()}
        colors = [by_name.get(name, color) for name, color in zip(names, default, strict=True)]
    else:
        colors = list(chosen.by_key()["color"] if hasattr(chosen, "by_key") else chosen)
    if not colors or not all(map(mpl.colors.is_color_like, colors)):
        raise ValueError(f"`palette` must hold colours, such as 'red' or '#1f77b4': {chosen!r}.")
    return [mpl.colors.to_hex(colors[i % len(colors)], keep_alpha=True) for i in range(len(names))]


def categories(
    adata: AnnData, key: str, chosen: Any = None
) -> tuple[np.ndarray, list[str], list[str]]:
    """Each cell's code in `obs[key]`, with the name and the colour of each code.

    Colours come from the palette `chosen`, else from `uns["<key>_colors"]` if it has enough, and
    nothing is written back. Missing values get a last, grey category.
    """
    values = pd.Categorical(read_column(adata, key))
    names = [str(name) for name in values.categories]
    stored = list(loaded(adata.uns.get(_keys.colors(key), ())))
    colors = stored[: len(names)]
    if len(stored) < len(names):
        colors = _subtype_colors(adata, key, values) or palette(len(names))
        colors = [UNKNOWN_COLOR if n == UNKNOWN else c for n, c in zip(names, colors, strict=True)]
    if chosen is not None and names:
        colors = _chosen_colors(chosen, names, colors)
    codes = values.codes.astype(np.intp)
    if (codes < 0).any():
        codes[codes < 0] = len(names)
        return codes, [*names, MISSING_LABEL], [*colors, MISSING_COLOR]
    return codes, names, colors


def _subtype_colors(adata: AnnData, key: str, subtypes: pd.Categorical) -> list[str] | None:
    """Shades of each type's colour, if `obs[key]` holds subtypes that are nested in types."""
    coarse = key.removesuffix(_keys.fine("")) if isinstance(key, str) else key
    if coarse == key or coarse not in adata.obs.columns:
        return None
    types, _, type_colors = categories(adata, coarse)
    known = subtypes.codes >= 0
    type_of = np.full(len(subtypes.categories), -1)
    type_of[subtypes.codes[known]] = types[known]
    if (type_of[subtypes.codes[known]] != types[known]).any():
        return None
    colors = np.full(len(type_of), MISSING_COLOR, object)
    for kind in np.unique(types[known]):
        colors[type_of == kind] = shades(type_colors[kind], int((type_of == kind).sum()))
    return list(colors)


def shorten(name: str) -> str:
    return name if len(name) <= _LABEL_LENGTH else f"{name[: _LABEL_LENGTH - 1]}…"


def name_ticks(axis: Axis, names: Iterable[object]) -> None:
    """A tick at 0, 1, 2... for each name, or for evenly spaced ones if there are very many."""
    shown = [escape(shorten(str(name))) for name in names]
    step = math.ceil(len(shown) / _TICKS)
    upright = axis is axis.axes.xaxis and max(map(len, shown)) > 2
    style = {"rotation": 90 * upright, "fontsize": "small" if len(shown) <= _LEGEND_ROWS else 8}
    axis.set_ticks(range(0, len(shown), step), shown[::step], **style)  # type: ignore[arg-type]


def legend(ax: Axes, names: Sequence[str], colors: Sequence[Any], title: str | None = None) -> None:
    """A legend right of `ax`, in columns. A figure made by this module widens to hold it."""
    from matplotlib.lines import Line2D

    shown = [shorten(name) for name in names]
    if len(names) > _LEGEND_ENTRIES:
        kept = _LEGEND_ENTRIES - 1
        shown, colors = [*shown[:kept], f"and {len(names) - kept} more"], [*colors[:kept], "none"]
    box = ax.legend(
        [Line2D([], [], marker="o", linestyle="", color=color) for color in colors],
        [escape(name) for name in shown],
        title=None if title is None else escape(title),
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        ncols=max(1, math.ceil(len(shown) / _LEGEND_ROWS)),
        fontsize="small" if len(shown) <= _LEGEND_ROWS // 2 else 7,
        frameon=False,
        handletextpad=0.1,
        columnspacing=0.6,
        labelspacing=0.3,
    )
    figure = _figure_of(ax)
    if figure.get_gid() == __name__:
        ax.set_anchor("E")  # else the layout misjudges the margin beside axes of fixed aspect
        grid = ax.get_subplotspec()
        if grid is None or grid.is_first_row():
            figure.set_figwidth(figure.get_figwidth() + box.get_window_extent().width / figure.dpi)
