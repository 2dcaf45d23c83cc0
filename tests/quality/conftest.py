import numpy as np
import pytest
from planted import counts


@pytest.fixture(scope="session")
def _tissue():
    adata = counts((400, 250, 100), genes=3_200, markers=60, depth=2_500)
    # The ten most abundant genes hold about 4% of the molecules, as mitochondrial ones do.
    names = adata.var_names.to_numpy().copy()
    names[np.argsort(-np.ravel(adata.X.sum(axis=0)))[:10]] = [f"MT-{i}" for i in range(10)]
    adata.var_names = names
    return adata


@pytest.fixture
def tissue(_tissue):
    """750 sound cells of three types, with a whole transcriptome."""
    return _tissue.copy()
