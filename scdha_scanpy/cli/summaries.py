"""What each command says of its results. The first line follows the number of cells."""

from collections.abc import Iterable

from anndata import AnnData

from .._core.expression.flags import FLAG_WORDS
from .._input.marker_lists import UNKNOWN
from .._results import keys as _keys
from .._results.lineages import summary as lineage_summary

_LISTED = 8
_FDR = 0.05


def _some(items: Iterable[str]) -> str:
    items = list(items)
    return ", ".join(items[:_LISTED]) + f" and {len(items) - _LISTED} more" * (len(items) > _LISTED)


def batches(adata: AnnData, new: list[str]) -> list[str]:
    """The embedding's notes name the batches that found no partners."""
    table = adata.uns[_keys.EMBED].get("batches") if _keys.EMBED in new else None
    if table is None or len(table) < 2:
        return []
    shares = " to ".join(
        dict.fromkeys(f"{share:.0%}" for share in table["matched"].agg(["min", "max"]))
    )
    return [f"In each of {len(table):,} batches, {shares} of the cells found partners in others."]


def cluster(adata: AnnData, new: list[str]) -> list[str]:
    types, subtypes = (
        adata.obs[key].nunique() for key in (_keys.CLUSTER, _keys.fine(_keys.CLUSTER))
    )
    lines = [f"in {types:,} cluster(s)" + f" and {subtypes:,} subtypes" * (subtypes > types) + "."]
    if _keys.TYPE in new:
        sizes = adata.obs[_keys.TYPE].value_counts()
        lines.append(
            f"Names: {_some(f'{name} ({size:,})' for name, size in sizes.items() if size)}."
        )
    for key, level in ((_keys.MARKERS, "Cluster"), (_keys.fine(_keys.MARKERS), "Subtype")):
        if key in new:
            flagged = adata.uns[key]["flags"].groupby("flag", observed=True, sort=False)["group"]
            lines += [
                f"{level}(s) flagged {FLAG_WORDS[flag]!r}: {_some(map(str, groups))}."
                for flag, groups in flagged
            ]
    return lines + (_comparison(adata) if _keys.COMPARE in new else [])


def _comparison(adata: AnnData) -> list[str]:
    record, lines = adata.uns[_keys.COMPARE], []
    for contrast, groups in record["comparisons"].groupby("contrast", observed=True, sort=False):
        shares = record["abundance"][record["abundance"]["contrast"] == contrast]
        genes = record["genes"]["padj"][record["genes"]["contrast"] == contrast]
        if genes.isna().all() and shares["padj"].isna().all():
            lines.append(f"{contrast}: effect sizes only, with no test.")
            continue
        moved = shares[shares["padj"] < _FDR]
        ways = ["up" if fold > 0 else "down" for fold in moved["log2_fold_change"]]
        counts = (groups["n_up"] + groups["n_down"]).set_axis(groups["group"])
        changed = counts[counts > 0].sort_values(ascending=False)
        abundance = _some(map("{} ({})".format, moved["group"], ways)) or "no group"
        expression = _some(f"{group} ({count:,})" for group, count in changed.items()) or "no group"
        lines.append(
            f"{contrast}, at an FDR of {_FDR} with each {record['params']['sample_key']!r} as a "
            f"replicate: abundance differs in {abundance}; genes differ in {expression}."
        )
    return lines


def classify(adata: AnnData, new: list[str]) -> list[str]:
    summary = f"with {adata.obs[_keys.LABEL].nunique():,} label(s)"
    if len(unknown := adata.uns[_keys.LABEL]["unknown"]):
        cells = unknown["n_cells"].sum()
        summary += f"; {cells:,} are of {len(unknown):,} type(s) that the reference lacks"
        named = unknown[unknown["suggestion"] != UNKNOWN]
        if len(named):
            likely = map("{} ({:,})".format, named["suggestion"], named["n_cells"])
            summary += f", perhaps {_some(likely)}"
    return [f"{summary}."]


def pseudotime(adata: AnnData, new: list[str]) -> list[str]:
    return [f"{lineage_summary(adata.uns[_keys.PSEUDOTIME])}."]
