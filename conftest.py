import matplotlib
import matplotlib.pyplot as plt
import pytest

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(autouse=True, scope="session")
def _names_for_examples(doctest_namespace):
    import scanpy as sc

    import scdha_scanpy as sd

    doctest_namespace.update(sc=sc, sd=sd)
