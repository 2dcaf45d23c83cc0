"""Pseudotime, end states and branches from the embedding."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.compute.device import pick_device
from .._core.compute.runtime import notice, one_thread
from .._core.expression.cells import shuffled
from .._core.trajectory.ends import MOST_ENDS
from .._core.trajectory.lineages import Lineages, trace
from .._input.fields import Seed, as_seed, read_column, suggest
from .._results import keys as _keys
from .._results.embedding import (
    Restriction,
    as_names,
    in_groups,
    read_embedding,
    restricted_rows,
    restriction_params,
)
from .._results.provenance import claim
from .._results.selection import MIN_CELLS

_TRUNK = "trunk"
_MOST_ROOTS = 10  # groups that each get a start of their own; further ones count as one
_LISTED = 3  # end states that the name of a shared branch spells out


def dha_pseudotime(
    adata: AnnData,
    root: str | Iterable[str],
    *,
    groupby: str | None = None,
    terminals: str | Iterable[str] | None = None,
    restrict_to: Restriction = None,
    use_rep: str = _keys.LATENT,
    device: str = "auto",
    rng: Seed = 0,
    key_added: str = _keys.PSEUDOTIME,
    copy: bool = False,
) -> AnnData | None:
    """Order the cells from a root, and find the end states and each cell's chance of each.

    Parameters
    ----------
    adata
        Cells with an embedding.
    root
        The name of a cell, or several names. With `groupby`, one or several groups. Of several
        cells, time starts at the earliest: the one farthest from the rest of the data. Groups that
        lie apart each get a start.
    groupby
        Column of `obs` whose values `root` and `terminals` name. End states are named after
        their commonest value in it.
    terminals
        The end states, if you know them: a cell for each, or with `groupby` a group. By default
        they are found.
    restrict_to
        `(column, categories)`: order only those cells, and leave the others NaN.
    use_rep
        Entry of `obsm` to read, such as `"X_pca"`.
    device, rng, copy
        As in :func:`dha_embed`.
    key_added
        Replaces `"dha_pseudotime"` in the name of every field written.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Fields written:

    `obs["dha_pseudotime"]`
        From 0 at the root to 1. It is 1 in a group that no cells lead to.
    `obs["dha_pseudotime_branch"]`
        `"trunk"` up to the first fork, then the end state that the cell is bound for, or several,
        as in `"Alpha + Beta"`. NaN for cells that lead to none of the `terminals`.
    `obsm["dha_pseudotime_fates"]`
        A table with each cell's probability of each end state. A group that no cells lead to is
        the end state of its own cells, and of no others.
    `uns["dha_pseudotime"]`
        `params`, the `root_cell` where time is 0, the `fates` with whether each is `connected` to
        the root, and the `tree` of branches, which says whether one is `uncertain` or leads
        `across_gap`. `params["notes"]` says the same in words.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> sd.tl.dha_pseudotime(adata, "CD34+", groupby="bulk_labels", use_rep="X_pca")
    >>> adata.obs["dha_pseudotime"].agg(["min", "max"]).tolist()
    [0.0, 1.0]
    """
    branch_key, fates_key = _keys.branch(key_added), _keys.fates(key_added)
    target = claim(adata, "tl.dha_pseudotime", key_added, copy)
    seed, device = as_seed(rng), pick_device(device)
    embedding = read_embedding(adata, use_rep)
    rows = restricted_rows(adata, restrict_to)
    roots, given = _listed(root), None if terminals is None else _listed(terminals)
    groups = _root_groups(adata, roots, groupby)[rows]
    if not (is_root := groups >= 0).any():
        raise ValueError("No root cell is among the cells of `restrict_to`. Add the root's group.")
    if len(is_root) < MIN_CELLS:
        raise ValueError(
            f"There are {len(is_root)} cell(s) to order, and a tree needs at least {MIN_CELLS}. "
            "Check the filters and `restrict_to`."
        )
    ends = None if given is None else terminal_cells(adata, given, groupby, is_root, rows)
    cells = adata.obs_names.to_numpy()[rows]
    with one_thread():
        points, order = embedding.points[rows], shuffled(cells, seed)
        found = trace(points, embedding.n_members, groups, ends, order, seed, device)

    labels = None if groupby is None else read_column(adata, groupby).iloc[rows]
    fates = _fate_names(found, labels, ends)
    branches = _branch_names(found.tree.leads_to, fates)
    times, codes = np.full(adata.n_obs, np.nan, np.float32), np.full(adata.n_obs, -1)
    chances = np.full((adata.n_obs, len(fates)), np.nan, np.float32)
    times[rows], codes[rows], chances[rows] = found.times, found.codes, found.fates
    notes = _notes(found, np.array(fates), branches, searched=given is None)
    for note in notes:
        notice(note)

    params = {"root": np.array(roots, dtype=object), "groupby": groupby, "rng": seed}
    params["terminals"] = None if given is None else np.array(given, dtype=object)
    record = {
        "params": {
            **params,
            "use_rep": use_rep,
            "restrict_to": restriction_params(restrict_to),
            "notes": notes,
        },
        "root_cell": str(cells[found.root]),
        "fates": {
            "name": np.array(fates, dtype=object),
            "cell": np.array([str(cells[end[0]]) for end in found.ends], dtype=object),
            "branch": np.arange(len(branches) - len(fates), len(branches)),
            "connected": found.connected,
        },
        "tree": {
            "branch": branches,
            "parent": found.tree.parents,
            "start": found.starts,
            "across_gap": found.gaps,
            "support": found.support,
            "uncertain": found.support < 1,
        },
    }
    return target.write(
        record,
        reads=[f"obsm/{use_rep}"],
        obs={key_added: times, branch_key: pd.Categorical.from_codes(codes, branches)},
        obsm={fates_key: pd.DataFrame(chances, adata.obs_names, fates)},
    )


def _notes(found: Lineages, fates: np.ndarray, branches: np.ndarray, searched: bool) -> list[str]:
    """What the cells do not show. The end states were `searched` for, or else given."""
    notes = []
    if len(apart := fates[~found.connected]):
        notes.append(
            f"No cells lead across the gap from the root to: {', '.join(apart)}. Such a group is "
            "the end state of its own cells alone, and its pseudotime of 1 means nothing. If it "
            "belongs to a lineage, name it among the terminals."
        )
    if len(guessed := branches[found.gaps & ~np.isin(branches, apart)]):
        notes.append(
            "These branches cross a gap where no cells show the way, so their course is a guess: "
            f"{', '.join(guessed)}. Unrelated cell types would be joined in the same way."
        )
    if len(uncertain := branches[found.support < 1]):
        notes.append(f"Not every repeat finds these branches: {', '.join(uncertain)}.")
    if searched and found.most_ends > found.connected.sum():
        notes.append(
            f"A fork may be missing: a repeat finds {found.most_ends} end states, not "
            f"{found.connected.sum()}. If you know them, name them as terminals."
        )
    if count := (found.codes < 0).sum():
        notes.append(f"{count:,} cell(s) lead to none of the terminals, and have no branch.")
    return notes


def _root_groups(adata: AnnData, names: list[str], groupby: str | None) -> np.ndarray:
    """Each root cell's group, counted from 0, and -1 for the others. Named cells are one group."""
    numbers = root_cells(adata, names, groupby).astype(np.intp) - 1
    if groupby is not None and not pd.Index(adata.obs_names)[numbers == 0].isin(names).all():
        groups = pd.factorize(read_column(adata, groupby)[numbers == 0], sort=True)[0]
        numbers[numbers == 0] = groups.clip(max=_MOST_ROOTS - 1)
    return numbers


def root_cells(adata: AnnData, names: list[str], groupby: str | None) -> np.ndarray:
    """Which cells are in one of the groups `names`, or else have one of those names."""
    if not names:
        raise ValueError("`root` is empty. Name a cell, or a group together with `groupby`.")
    cells = pd.Index(adata.obs_names)
    if groupby is not None:
        groups = set(map(str, read_column(adata, groupby).dropna().unique()))
        if groups.intersection(names) or not cells.isin(names).any():
            return in_groups(adata, groupby, names)
    found = cells.isin(names)
    for name in pd.Index(names).difference(cells[found])[:1]:
        raise KeyError(
            f"adata.obs_names has no cell {name!r}. {suggest(name, cells)} If it is a group, "
            "pass the column of `obs` that holds it as `groupby`."
        )
    return found


def terminal_cells(
    adata: AnnData,
    names: list[str],
    groupby: str | None,
    is_root: np.ndarray,
    rows: np.ndarray | slice = slice(None),
) -> np.ndarray:
    """For each of the cells `rows`, the position of its terminal in `names`, or -1."""
    if not 0 < len(names) <= MOST_ENDS:
        raise ValueError(
            f"`terminals` names {len(names):,} end states, and there can be 1 to {MOST_ENDS}. Give "
            "one cell or group for each, or leave it out to have them found."
        )
    numbers = np.full(len(is_root), -1)
    for number, name in enumerate(names):
        chosen = root_cells(adata, [name], groupby)[rows]
        if not chosen.any():
            raise ValueError(f"The terminal {name!r} is not within `restrict_to`. Add its group.")
        if (chosen & (is_root | (numbers >= 0))).any():
            raise ValueError(
                f"The terminal {name!r} shares cells with the root or with another terminal. "
                "Name each end state once, and none that holds the root."
            )
        numbers[chosen] = number
    return numbers


def _listed(names: str | Iterable[str]) -> list[str]:
    return as_names(
        names if isinstance(names, str) or not isinstance(names, Iterable) else [*names]
    )


def _fate_names(found: Lineages, labels: pd.Series | None, given: np.ndarray | None) -> list[str]:
    """The commonest label in each end state, numbered where two share one."""
    names: list[str] = []
    for number, cells in enumerate(found.ends):
        own = cells if given is None else np.flatnonzero(given == number)
        common = () if labels is None else labels.iloc[own].mode().to_numpy()
        stem = _keys.columns(common[:1])[0] if len(common) else f"lineage {number + 1}"
        taken, name, copies = {taken.casefold() for taken in (_TRUNK, "", *names)}, stem, 1
        while name.casefold() in taken:
            name = f"{stem} ({(copies := copies + 1)})"
        names.append(name)
    return names


def _branch_names(leads_to: np.ndarray, fates: list[str]) -> np.ndarray:
    names = [_TRUNK]
    for ahead in leads_to[1:]:
        own = [fates[fate] for fate in np.flatnonzero(ahead)]
        if len(own) > _LISTED:
            own = [*own[: _LISTED - 1], f"{len(own) - _LISTED + 1} more"]
        name = " + ".join(own)
        names.append(f"{name} (shared)" if len(own) > 1 and name in fates else name)
    return np.array(names, dtype=object)
