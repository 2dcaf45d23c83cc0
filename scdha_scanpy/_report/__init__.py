"""The HTML report. `contents` gathers what it shows, and `document` fills `page/`."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from anndata import AnnData

from .._core.compute.runtime import one_thread
from .._results.embedding import as_names
from ..pl._figure import require_rows
from .contents import gather
from .document import check_path, render, write


def report(
    adata: AnnData,
    path: str | PathLike[str],
    *,
    title: str = "Single-cell analysis",
    color: str | Sequence[str] | None = None,
    gene_symbols: str | None = None,
    genes: str | Sequence[str] | None = None,
) -> Path:
    """Write the results in `adata` as one HTML file that opens in a browser, offline.

    It shows whichever results are there, and refuses those that no longer belong to the cells.
    `adata` is not changed. Unless `genes` limits it, the file holds the expression of every gene
    in the cells that it draws, so share it as you would share the data.

    Parameters
    ----------
    adata
        Cells with results of `tl`. The matrix, which may be backed or lazy, is read once.
    path
        Ends in `.html`. An earlier report there is replaced; any other file is refused.
    title
        The heading of the page.
    color
        More columns of `obs`, or genes, to colour the map by. It can be split by those of groups.
    gene_symbols
        Column of `var` with the names to show for the genes. By default, Ensembl IDs give way to
        a column such as `"gene_symbols"` or `"feature_name"`.
    genes
        The genes whose expression the file holds, beside those in `color`: by default all;
        `"markers"` for those that its tables name; or a list, which may be empty.

    Returns
    -------
    The path of the file.

    Examples
    --------
    >>> import tempfile
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> sd.tl.dha_cluster(adata, use_rep="X_pca")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     sd.report(adata, f"{folder}/blood.html", color=["phase", "CD3E"]).name
    'blood.html'
    """
    if not isinstance(adata, AnnData):
        raise TypeError(f"Expected an AnnData, not {type(adata).__name__}.")
    path = Path(path).expanduser()
    require_rows(adata)
    check_path(path)
    with one_thread():
        contents = gather(adata, [] if color is None else as_names(color), gene_symbols, genes)
        page = render(title, contents)
    write(path, page)
    return path
