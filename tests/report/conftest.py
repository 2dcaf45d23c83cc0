import pytest

import scdha_scanpy as sd
from benchmarks.report import planted_results


@pytest.fixture(scope="package")
def _analysed():
    adata = planted_results(600, 4, 60)
    sd.tl.dha_markers(adata)
    lists = {"T": ["Gene0", "Gene1"], "B": ["Gene4", "Gene5", "Absent"], "NK": ["Gene8", "Gene9"]}
    with pytest.warns(UserWarning, match="Absent"):
        sd.tl.dha_annotate(adata, lists)
    return adata


@pytest.fixture
def analysed(_analysed):
    """Four planted clusters with a tree, a map and markers; they are T, B, NK and Unknown."""
    return _analysed.copy()
