"""What differs between conditions: each sample's proportions, and each group's genes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.compare.groups import FDR
from .._input.fields import one_of, suggest, whole_number
from .._results import keys as _keys
from .._results.comparison import read_comparison
from .._results.embedding import as_names
from ._colors import palette
from ._figure import Drawn, escape, finish, get_panels, new_figure, require, settle, shorten
from ._labels import label_points
from ._map import dots

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_REFERENCE_COLOR, _UP, _DOWN, _UNCHANGED = "#555555", "#c0392b", "#2166ac", "#c4c4c4"
_MAX_PANELS = 12  # unless `groups` asks for more; those with most changed genes are drawn
_COLUMNS, _PANEL = 4, (2.7, 2.6)  # the latter in inches
_ROW_INCHES, _ABUNDANCE_WIDTH = 0.17, 5.4  # for one group in one condition; for the whole panel
_LEAST_PVALUE = 1e-300


def dha_compare(
    adata: AnnData,
    kind: str = "both",
    *,
    groups: str | Sequence[str] | None = None,
    contrast: str | None = None,
    n_genes: int = 6,
    key: str = _keys.COMPARE,
    ax: Axes | Sequence[Axes] | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Drawn:
    """Draw each sample's proportions, and a volcano plot of each group's genes.

    Without replicates, genes are drawn by their level instead of a p-value.

    Parameters
    ----------
    adata
        The result of `tl.dha_compare`.
    kind
        `"abundance"`, `"genes"` or `"both"`.
    groups
        Draw only these. By default all, but of the genes only the 12 panels with most changes.
    contrast
        Draw only this one, such as `"treated vs control"` or just `"treated"`.
    n_genes
        How many changed genes to name in each panel.
    key
        That call's `key_added`.
    ax
        One axes for the abundance, then one for each group and contrast.
    show, return_fig
        As in :func:`dha`.

    Returns
    -------
    The figure if `return_fig=True`, the axes if `show=False`, otherwise `None`.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> adata.obs["sample"] = [f"s{i % 6}" for i in range(adata.n_obs)]
    >>> adata.obs["drug"] = ["none" if i % 2 else "high" for i in range(adata.n_obs)]
    >>> sd.tl.dha_compare(adata, "drug", sample_key="sample", groupby="bulk_labels")
    >>> len(sd.pl.dha_compare(adata, groups=["Dendritic", "CD19+ B"], show=False))
    3
    """
    one_of("kind", kind, ("both", "abundance", "genes"))
    n_genes = whole_number("n_genes", n_genes, 0)
    require(adata, "uns", key, "tl.dha_compare")
    record = read_comparison(adata, key)
    chosen = _chosen(record["comparisons"], groups, contrast)
    abundance = record["abundance"].merge(chosen[["group", "contrast"]])
    abundance = abundance.iloc[:0] if kind == "genes" else abundance
    tested = chosen[(chosen["n_genes"] > 0) & (kind != "abundance")]
    shown = tested
    if groups is None:
        shown = tested.loc[(tested["n_up"] + tested["n_down"]).nlargest(_MAX_PANELS).index]
        shown = shown.sort_index()
    if abundance.empty and shown.empty:
        why = "there is only one group" if kind == "abundance" else chosen["note"].iloc[0]
        raise ValueError(f"There is nothing to draw ({why}). Choose another `kind` or `groups`.")

    dot_rows = len(abundance) + abundance["group"].nunique()
    panels = _panels(ax, dot_rows, len(shown))
    if dot_rows:
        _draw_abundance(panels[0], abundance, record)
    by_panel = record["genes"].groupby(["group", "contrast"], observed=True)
    volcanoes = panels[bool(dot_rows) :]
    named = [
        _draw_genes(panel, by_panel.get_group((row.group, row.contrast)), row).head(n_genes)
        for panel, row in zip(volcanoes, shown.itertuples(), strict=True)
    ]
    if ax is None and len(shown) < len(tested):
        panels[0].figure.supxlabel(
            f"The {len(shown)} of {len(tested)} comparisons with most changed genes", size="small"
        )
    settle(panels[0])
    for panel, genes in zip(volcanoes, named, strict=True):
        label_points(panel, genes[["x", "y"]].to_numpy(), list(genes["gene"].astype(str)))
    return finish(panels, show, return_fig)


def _chosen(
    comparisons: pd.DataFrame, groups: str | Sequence[str] | None, contrast: str | None
) -> pd.DataFrame:
    if groups is not None:
        known = list(comparisons["group"].unique())
        for name in (name for name in as_names(groups) if name not in known):
            raise KeyError(f"No group {name!r} was compared. {suggest(name, known)}")
        comparisons = comparisons[comparisons["group"].isin(as_names(groups))]
    if contrast is not None:
        asked = comparisons[["contrast", "condition"]].isin([str(contrast)]).any(axis=1)
        if not asked.any():
            near = suggest(contrast, comparisons["contrast"].unique())
            raise KeyError(f"There is no contrast {contrast!r}. {near}")
        comparisons = comparisons[asked]
    return comparisons


def _panels(ax: Axes | Sequence[Axes] | None, dot_rows: int, n_volcanoes: int) -> list[Axes]:
    """The abundance at the left, as tall as its `dot_rows` need, beside a grid for the genes."""
    height = 1.3 + _ROW_INCHES * dot_rows
    if ax is not None or not dot_rows or not n_volcanoes:
        size = _PANEL if n_volcanoes else (_ABUNDANCE_WIDTH, height)
        return get_panels(ax, bool(dot_rows) + n_volcanoes, columns=_COLUMNS, size=size)
    rows = math.ceil(n_volcanoes / (_COLUMNS - 1))
    columns = math.ceil(n_volcanoes / rows)
    widths = [_ABUNDANCE_WIDTH, _PANEL[0] * columns]
    figure = new_figure(sum(widths), max(height, _PANEL[1] * rows))
    left, right = np.ravel(np.asarray(figure.subfigures(1, 2, width_ratios=widths)))
    grid = [right.add_subplot(rows, columns, place + 1) for place in range(n_volcanoes)]
    return [left.add_subplot(), *grid]


def _draw_abundance(ax: Axes, abundance: pd.DataFrame, record: dict[str, Any]) -> None:
    """A row of dots for each group and condition, on a square-root scale for the rare groups."""
    every = list(record["params"]["conditions"])
    colors = dict(zip(every, [_REFERENCE_COLOR, *palette(len(every))[1:]], strict=True))
    conditions = pd.Index([every[0], *abundance["condition"].unique()])
    groups = pd.Index(list(abundance["group"].unique()))
    step = 0.8 / len(conditions)

    def heights(table: pd.DataFrame) -> np.ndarray:
        side = conditions.get_indexer(table["condition"]) - (len(conditions) - 1) / 2
        return groups.get_indexer(table["group"]) + step * side

    samples = record["proportions"]
    samples = samples[samples["group"].isin(groups)]
    for name in conditions:
        own = samples[samples["condition"] == name]
        spread = np.random.default_rng(0).uniform(-0.2, 0.2, len(own)) * step
        style: dict[str, Any] = {"s": 16, "color": colors[name], "alpha": 0.75, "clip_on": False}
        dots(ax, 100 * own["proportion"], heights(own) + spread, **style)
        means = own.groupby(["group", "condition"], observed=True)["proportion"].mean()
        middle = heights(means.reset_index())
        ax.vlines(100 * means, middle - step / 2, middle + step / 2, color=colors[name], lw=1.5)
    for place in range(1, len(groups), 2):
        ax.axhspan(place - 0.5, place + 0.5, color="0.95", zorder=0, lw=0)
    ax.set_xscale("function", functions=(lambda x: np.sqrt(np.abs(x)), np.square))
    ax.set_xticks([0, 1, 5, 10, 20, 40, 60, 100])
    ax.set_xlim(0, 106 * samples.loc[samples["condition"].isin(conditions), "proportion"].max())
    ax.set_yticks(range(len(groups)), [escape(shorten(name)) for name in groups])
    ax.set(ylim=(len(groups) - 0.5, -0.5), xlabel="% of each sample's cells")
    ax.tick_params(labelsize="small")
    ax.grid(False)
    style = {"loc": "lower left", "bbox_to_anchor": (0, 1), "frameon": False, "fontsize": "small"}
    ax.legend(ax.collections[::2], list(map(escape, conditions)), ncols=3, **style)
    margin: dict[str, Any] = {"transform": ax.get_yaxis_transform(), "va": "center", "size": 8}
    tests = abundance[abundance["padj"].notna()]
    for y, padj in zip(heights(tests), tests["padj"], strict=True):
        changed: dict[str, Any] = {"weight": "bold"} if padj < FDR else {"color": "0.4"}
        ax.text(1.02, y, f"{padj:.2g}" if padj >= 1e-3 else f"{padj:.0e}", **margin, **changed)
    if len(tests):
        ax.text(1.02, 1.005, "FDR", transform=ax.transAxes, va="bottom", size=8)


def _draw_genes(ax: Axes, genes: pd.DataFrame, row: Any) -> pd.DataFrame:
    """One group's genes. Returns those worth naming, best first, with their `x` and `y`."""
    fold, tested = genes["log2_fold_change"], genes["pvalue"].notna().any()
    height = -np.log10(genes["pvalue"].clip(_LEAST_PVALUE)) if tested else genes["log2_cpm"]
    changed = genes["padj"] < FDR
    for some, color in (
        (~changed, _UNCHANGED),
        (changed & (fold > 0), _UP),
        (changed & (fold < 0), _DOWN),
    ):
        dots(ax, fold[some], height[some], s=6, color=color)
    reach = 1.15 * max(1, fold.abs().max())
    ax.set_xlim(-reach, reach)
    ax.margins(y=0.1)
    ax.set_xlabel(f"log2 fold change, {escape(shorten(row.contrast))}", size="small")
    ax.set_ylabel("-log10 p" if tested else "log2 CPM", size="small")
    counts = f"{row.n_up:,} up, {row.n_down:,} down at FDR {FDR}" if tested else "no replicates"
    ax.set_title(f"{escape(shorten(row.group))}\n{counts}", size="small")
    ax.tick_params(labelsize="small")
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(False)
    # Without a test, the largest changes of rare genes are mostly counting noise.
    return genes.assign(x=fold, y=height)[changed if tested else height >= height.median()]
