"""Every field name, once. A stem is what `key_added` replaces."""

from collections.abc import Iterable

QUALITY = "dha_quality"
LAYER = "dha"
FILTER = "dha"
EMBED = "dha"
LATENT = "X_dha"
CLUSTER = "dha_cluster"
MARKERS = "dha_markers"
TYPE = "dha_type"
COMPARE = "dha_compare"
LAYOUT = "dha_2d"
NEIGHBORS = "neighbors"
PSEUDOTIME = "dha_pseudotime"
TRENDS = "dha_trends"
LABEL = "dha_label"
REFERENCE = "dha_ref"
ZSCORE = "zscore"
SHALLOW = "shallow"
PCS = "pcs"
REDUCTIONS = "reductions"

# From a stem to the name of a field.
obsm = "X_{}".format
gene_filter = "{}_filter".format
normalization = "{}_normalize".format
score = "{}_score".format
selected = "{}_selected".format
doublet = "{}_doublet".format
ontology_id = "{}_id".format
fine = "{}_fine".format
confidence = "{}_confidence".format
branch = "{}_branch".format
fates = "{}_fates".format
novel = "{}_novel".format
novelty = "{}_novelty".format
unknown = "{}_unknown".format
probabilities = "{}_probabilities".format
space = "{}_space".format
layout = "{}_2d".format
colors = "{}_colors".format


def stem_of(obsm_key: str) -> str:
    return obsm_key.removeprefix("X_")


def columns(names: Iterable[object]) -> list[str]:
    """Labels as column names that .h5ad and .zarr can store: "NK/T" becomes "NK|T"."""
    out: list[str] = []
    for name in names:
        safe = str(name).replace("/", "|").replace("\\", "|")
        while safe.casefold() in map(str.casefold, [*out, "_index", ".", ".."]):
            safe += "_"
        out.append(safe)
    return out


def graphs(stem: str) -> tuple[str, str]:
    """Scanpy's names for the distances and the connectivities."""
    prefix = "" if stem == NEIGHBORS else f"{stem}_"
    return f"{prefix}distances", f"{prefix}connectivities"


def clusters(restricted: bool) -> str:
    """Subclusters get their own column, as in `sc.tl.leiden`."""
    return f"{CLUSTER}_R" if restricted else CLUSTER
