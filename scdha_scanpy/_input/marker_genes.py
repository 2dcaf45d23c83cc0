"""Finding each marker among the data's genes."""

from dataclasses import replace

import numpy as np

from .._core.names.synonyms import spellings
from .._core.names.tree import TypeTree
from .genes import match_genes
from .marker_lists import MarkerLists, UnknownGenes
from .marker_tables import unrecognised

# The built-in tree names about 6% of human genes. Fly, worm and plant genes match far fewer.
_LEAST_FOUND, _LEAST_SHARE, _GENOME = 5, 0.01, 20_000


def locate_markers(
    lists: MarkerLists, kinds: list[np.ndarray], symbols: np.ndarray, level: np.ndarray, matrix: str
) -> TypeTree:
    """The tree with each marker's `column` in `kinds`, the data's kinds of gene name, or -1.

    `symbols` is the most readable kind. Of two genes with one name, the higher `level` is taken.
    """
    markers = lists.tree.markers
    columns = _columns(list(markers["gene"].unique()), kinds, level)
    markers = markers.assign(column=markers["gene"].map(columns))
    markers = markers[(markers["column"] < 0) | ~markers.duplicated(["type", "column"])]
    found = markers[markers["on"] & (markers["column"] >= 0)]
    if lists.built_in:
        _require_symbols(found["column"].unique(), symbols, matrix)
    elif lists.by_column and _is_misread(lists.tree, found["type"].unique(), kinds, level):
        raise ValueError(
            f"{unrecognised(lists.origin, list(lists.tree.names))} Read in the second way, it "
            f"gives genes that {matrix} lacks. Its genes are such as {list(kinds[0][:3])}."
        )
    elif not len(found):
        raise ValueError(
            f"No marker is a gene of {matrix}. The markers are such as "
            f"{list(markers['gene'][:3])}, and the genes such as {list(kinds[0][:3])}. Use the "
            "same kind of name, or add it as a column of adata.var."
        )
    return replace(lists.tree, markers=markers.reset_index(drop=True))


def _columns(names: list[str], kinds: list[np.ndarray], level: np.ndarray) -> dict[str, int]:
    options = {name: spellings(name) for name in names}
    wanted = np.array(list(dict.fromkeys(o for some in options.values() for o in some)), object)
    # Matching all genes would take longer than the pass over a small matrix.
    stems = set(_stems(wanted))
    near = np.flatnonzero(np.any([list(map(stems.__contains__, _stems(k))) for k in kinds], axis=0))
    if not len(near):
        return dict.fromkeys(names, -1)
    match = match_genes([wanted], [kind[near] for kind in kinds], known_level=level[near])
    exact = dict(zip(wanted[match.query], near[match.known].tolist(), strict=True))
    # Matching is one to one, and a table for two species has both CD3D and Cd3d.
    found = {name.upper(): column for name, column in exact.items()} | exact

    def first(some: list[str]) -> int:
        return next((found[key] for o in some for key in (o, o.upper()) if key in found), -1)

    return {name: first(some) for name, some in options.items()}


def _stems(names: np.ndarray) -> list[str]:
    """In capitals, and with no version: names that may match have the same stem."""
    return [name.partition(".")[0].strip().upper() for name in names.tolist()]


def _is_misread(
    tree: TypeTree, usable: np.ndarray, kinds: list[np.ndarray], level: np.ndarray
) -> bool:
    """Under unknown headers or none, a column of types is read as a list of no genes."""
    if len(usable) == len(tree.names):
        return False
    headers = np.array(list(_columns(list(tree.names), kinds, level).values()))
    return 2 * len(usable) <= len(tree.names) or (0 not in usable and (headers >= 0).mean() >= 0.5)


def _require_symbols(found: np.ndarray, symbols: np.ndarray, matrix: str) -> None:
    examples = ", ".join(map(repr, symbols[:: len(symbols) // 3 + 1]))
    if len(found) < max(_LEAST_FOUND, _LEAST_SHARE * min(len(symbols), _GENOME)):
        raise UnknownGenes(
            f"The built-in cell types need human or mouse gene symbols, and the genes of {matrix} "
            f"are such as {examples}. For IDs or placeholders, add the symbols as a column of "
            "adata.var. For another species, pass your own `markers`."
        )
    if np.mean([symbol.islower() for symbol in symbols[found]]) > 0.5:
        raise UnknownGenes(
            f"The built-in cell types are human and mouse, and the genes of {matrix} are in lower "
            f"case, as in fish and frogs: {examples}. Pass your own `markers`, or "
            "`markers=sd.CELL_TYPES` to use the built-in ones all the same."
        )
