"""Every field name, once. A stem is what `key_added` replaces."""

from collections.abc import Iterable

LAYER = "dha"
FILTER = "dha"
EMBED = "dha"
LATENT = "X_dha"
CLUSTER = "dha_cluster"
MARKERS = "dha_markers"
TYPE = "dha_type"
LAYOUT = "dha_2d"
PSEUDOTIME = "dha_pseudotime"
TRENDS = "dha_trends"
LABEL = "dha_label"
REFERENCE = "dha_ref"
ZSCORE = "zscore"
SHALLOW = "shallow"
PCS = "pcs"
REDUCTIONS = "reductions"


def obsm(stem: str) -> str:
    return f"X_{stem}"


def stem_of(obsm_key: str) -> str:
    return obsm_key.removeprefix("X_")


def gene_filter(stem: str) -> str:
    return f"{stem}_filter"


def normalization(stem: str) -> str:
    return f"{stem}_normalize"


def score(stem: str) -> str:
    return f"{stem}_score"


def selected(stem: str) -> str:
    return f"{stem}_selected"


def fine(stem: str) -> str:
    return f"{stem}_fine"


def confidence(stem: str) -> str:
    return f"{stem}_confidence"


def branch(stem: str) -> str:
    return f"{stem}_branch"


def fates(stem: str) -> str:
    return f"{stem}_fates"


def novel(stem: str) -> str:
    return f"{stem}_novel"


def novelty(stem: str) -> str:
    return f"{stem}_novelty"


def columns(names: Iterable[object]) -> list[str]:
    """Labels as column names that .h5ad and .zarr can store: "NK/T" becomes "NK|T"."""
    out: list[str] = []
    for name in names:
        safe = str(name).replace("/", "|").replace("\\", "|")
        while safe.casefold() in map(str.casefold, [*out, "_index", ".", ".."]):
            safe += "_"
        out.append(safe)
    return out


def probabilities(stem: str) -> str:
    return f"{stem}_probabilities"


def space(stem: str) -> str:
    return f"{stem}_space"


def layout(stem: str) -> str:
    return f"{stem}_2d"


def colors(column: str) -> str:
    return f"{column}_colors"


def neighbors(stem: str | None) -> tuple[str, str, str]:
    """Scanpy's names for the record, the distances and the connectivities."""
    if stem is None:
        return "neighbors", "distances", "connectivities"
    return stem, f"{stem}_distances", f"{stem}_connectivities"


def clusters(restricted: bool) -> str:
    """Subclusters get their own column, as in `sc.tl.leiden`."""
    return f"{CLUSTER}_R" if restricted else CLUSTER
