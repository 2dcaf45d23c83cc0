"""Reading Cell Ranger's .h5 files, and Matrix Market folders as it, STARsolo and GEO leave them."""

import re
import warnings
import zlib
from pathlib import Path

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import scipy.io
from scipy import sparse

from .._core.compute.memory import require_memory
from .._input.tables import MISSING, is_row_numbers, read_rows

_MATRIX = r"matrix|counts?"
_GENES = r"features?|genes?"
_BARCODES = r"barcodes?|cells?"
_HEADER = r"(?i)|x|V1|0|index|\D*(gene|feature|barcode|cell|symbol|name|id)\D*"
_KINDS = ["Gene Expression", "Antibody Capture", "CRISPR Guide Capture", "Peaks"]
_PROBED = 50  # names
_ENTRY_BYTES = 32  # a row, a column and a value as read, and again as sparse rows
_STORED_BYTES = 16  # an .h5 entry's value and 64-bit index, and both again in 32 bits
_SHARED_BY_CHANCE = 0.1  # of two species' symbols, or two samples' barcodes


def read_h5(path: Path) -> ad.AnnData:
    """With every kind of feature. Cell Ranger 2 stores a matrix for each genome."""
    with h5py.File(path) as file:
        groups = {name: part for name, part in file.items() if isinstance(part, h5py.Group)}
        if "matrix" in groups:
            return _read_group(groups["matrix"], "features/id", "features/name", path)
        if "obs" in file:
            raise ValueError("it is an AnnData, so its name must end in .h5ad")
        if "umi" in file:
            raise ValueError("it lists molecules; filtered_feature_bc_matrix.h5 has the counts")
        if not groups:
            raise ValueError("it has no group 'matrix', nor one for a genome")
        return _join(
            {name: _read_group(groups[name], "genes", "gene_names", path) for name in groups}
        )


def _read_group(group: h5py.Group, ids: str, names: str, path: Path) -> ad.AnnData:
    needed = ("data", "indices", "indptr", "shape", "barcodes", ids, names)
    if lacking := [part for part in needed if part not in group]:
        raise ValueError(f"its group {group.name[1:]!r} lacks {', '.join(map(repr, lacking))}")

    def column(name: str) -> np.ndarray:
        stored = group[name]
        return (stored.asstr("utf-8") if h5py.check_string_dtype(stored.dtype) else stored)[:]

    n_genes, n_cells = group["shape"][:]
    for part, count in (("barcodes", n_cells), (ids, n_genes), (names, n_genes)):
        if len(group[part]) != count:
            raise ValueError(f"it has {len(group[part]):,} {part} for a matrix of {count:,}")
    require_memory(_STORED_BYTES * len(group["data"]), f"Reading {path}", "Convert it to .h5ad.")
    parts = (group["data"][:].astype(np.float32), group["indices"][:], group["indptr"][:])
    matrix = sparse.csr_matrix(parts, (n_cells, n_genes))
    matrix.check_format()
    var = {"gene_ids": column(ids)}
    for name, stored in group.get("features", {}).items():
        if name not in ("id", "name", "_all_tag_keys") and getattr(stored, "shape", 0) == (
            n_genes,
        ):
            var["feature_types" if name == "feature_type" else name] = column(f"features/{name}")
    obs = pd.DataFrame(index=column("barcodes"))
    return ad.AnnData(matrix, obs=obs, var=pd.DataFrame(var, column(names)))


def read_matrix_market(path: Path) -> ad.AnnData:
    """`path` is an .mtx file, its folder, or a folder of such folders, one for each genome."""
    found = [path] if path.is_file() else matrices_in(path) or _matrices_below(path)
    if not found:
        raise ValueError(f"{path} holds no .mtx file. Pass the folder that has matrix.mtx(.gz).")
    if len(found) > 1 and not holds_genomes(path):
        raise ValueError(
            f"{path} holds {len(found)} matrices, such as {found[0]} and {found[1]}. Pass one of "
            "those files, or join the samples into one .h5ad with anndata.concat."
        )
    return _join({file.parent.name: _read_one(file) for file in found})


def _matrices_below(folder: Path) -> list[Path]:
    return [file for inner in sorted(folder.glob("*/")) for file in matrices_in(inner)]


def holds_genomes(folder: Path) -> bool:
    """Whether its folders are one sample's genomes, as Cell Ranger 2 writes them.

    Samples share their genes. Genomes do not, and either prefix them or share their barcodes.
    """
    matrices = _matrices_below(folder)
    if not 2 <= len(matrices) == len({file.parent for file in matrices}):
        return False
    genes = [_names(_companion(file, _GENES)).iloc[:, :2] for file in matrices[:2]]
    first, second = (set(names.to_numpy().ravel()) for names in genes)
    if len(first & second) > _SHARED_BY_CHANCE * min(len(first), len(second)):
        return False
    if genes[0].iloc[-1, 0].startswith(f"{matrices[0].parent.name}_"):
        return True
    first, second = (set(_names(_companion(file, _BARCODES))[0]) for file in matrices[:2])
    return len(first & second) > _SHARED_BY_CHANCE * min(len(first), len(second))


def _join(genomes: dict[str | None, ad.AnnData] | dict[str, ad.AnnData]) -> ad.AnnData:
    """Side by side. Each genome lists only the barcodes that it called as cells."""
    if len(genomes) == 1:
        return next(iter(genomes.values()))
    joined = ad.concat(genomes, axis=1, join="outer", label="genome")
    joined.X = sparse.csr_matrix(joined.X)
    return joined


def _files(folder: Path, endings: str) -> list[Path]:
    """One path for each, where a file is there both zipped and not."""
    form = re.compile(rf"[^.].*\.({endings})(\.gz)?", re.IGNORECASE)
    files = sorted(file for file in folder.iterdir() if form.fullmatch(file.name))
    return list({file.name.removesuffix(".gz"): file for file in files}.values())


def matrices_in(folder: Path) -> list[Path]:
    """STARsolo puts other estimates, such as UniqueAndMult-EM.mtx, beside matrix.mtx."""
    files = _files(folder, "mtx")
    return [file for file in files if "matrix" in file.name.lower()] or files


def _sample(file: Path, role: str) -> str:
    """The file's name without its endings and the last word that tells its role."""
    stem = Path(file.name.lower().removesuffix(".gz")).stem
    return re.sub(r"[\W_]+", "", re.sub(rf"(.*)({role})", r"\1", stem))


def _companion(matrix: Path, role: str) -> Path:
    """The list of genes or barcodes with the matrix's prefix, or else the only one there is."""
    files = [f for f in _files(matrix.parent, "tsv|txt|csv") if re.search(role, f.name.lower())]
    alike = [file for file in files if _sample(file, role) == _sample(matrix, _MATRIX)]
    if not alike and (len(files) != 1 or len(matrices_in(matrix.parent)) > 1):
        name = "features.tsv" if role == _GENES else "barcodes.tsv"
        raise ValueError(f"{matrix} has no {name}(.gz) with the same prefix beside it. Add it.")
    return (alike or files)[0]


def _names(path: Path) -> pd.DataFrame:
    """A list's rows, from its first column of names."""
    names = read_rows(path, "\t;,")
    if names.shape[1] == 1 and names[0].head(_PROBED).str.contains(" ").mean() > 0.5:
        split = read_rows(path, " ")
        names = split if _mostly_distinct(split[0]) else names  # not so in "cell 1", "cell 2"
    if min(names.shape) > 1 and is_row_numbers(numbers := names[0].iloc[1:]):
        header = names.iloc[0]
        if not header.iloc[-1] and not header.iloc[0].isdecimal():  # R's, with no corner
            names.iloc[0] = header = header.shift(1, fill_value="")
        # Under a name, or with no header, larger numbers are IDs, such as Entrez's.
        if not header.iloc[0] or max(map(int, numbers)) <= len(names):
            names = names.iloc[:, 1:]
    return names.set_axis(range(names.shape[1]), axis=1)


def _mostly_distinct(column: pd.Series) -> bool:
    return 2 * column.nunique() > len(column)


def _gene_table(genes: pd.DataFrame) -> pd.DataFrame:
    """Cell Ranger lists IDs, symbols and kinds. Other tools list any of these, and numbers."""
    columns = [column for _, column in genes.items()]
    named = [
        column
        for column in columns
        if _mostly_distinct(given := column[~column.isin(MISSING)])
        and pd.to_numeric(given, errors="coerce").isna().any()
    ][:2] or columns[:1]
    ids, *symbols = sorted(named, key=lambda column: column.str.startswith("ENS").mean() < 0.5)
    names = symbols[0].mask(symbols[0].isin(MISSING), ids) if symbols else ids
    var = pd.DataFrame({"gene_ids": ids.to_numpy()}, pd.Index(names.to_numpy()))
    kinds = [column for column in columns if column.isin(_KINDS).any()]
    return var.assign(feature_types=kinds[0].to_numpy()) if kinds else var


def _lists(names: pd.DataFrame, count: int) -> bool:
    """Whether there are `count` names, with or without a header."""
    return len(names) == count or (
        len(names) == count + 1 and bool(re.fullmatch(_HEADER, str(names.iloc[0, 0])))
    )


def _read_one(path: Path) -> ad.AnnData:
    lists = _companion(path, _GENES), _companion(path, _BARCODES)
    genes, cells = map(_names, lists)
    try:
        *shape, entries = scipy.io.mminfo(path)[:3]
        require_memory(_ENTRY_BYTES * entries, f"Reading {path}", "Use a machine with more memory.")
        # SciPy warns that it will return a sparse array, which serves as well.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            matrix = sparse.csr_matrix(scipy.io.mmread(path).T, dtype=np.float32)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise ValueError(f"{path} cannot be read ({error}). Download it again.") from error

    def fits(n_genes: int, n_cells: int) -> bool:
        return _lists(genes, n_genes) and _lists(cells, n_cells)

    if not fits(*shape):
        if not fits(*shape[::-1]):
            raise ValueError(
                f"{path} is {shape[0]:,} by {shape[1]:,}, but {lists[0].name} has {len(genes):,} "
                f"lines and {lists[1].name} has {len(cells):,}. Use the three files of one sample."
            )
        matrix = matrix.T.tocsr()
    genes, cells = genes.tail(matrix.shape[1]), cells.tail(matrix.shape[0])
    columns = [pd.Index(column.to_numpy()) for _, column in cells.items()]
    barcodes = next((column for column in columns if column.is_unique), columns[0])
    adata = ad.AnnData(matrix, obs=pd.DataFrame(index=barcodes), var=_gene_table(genes))
    adata.var_names_make_unique()
    return adata
