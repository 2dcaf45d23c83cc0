import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scdha_scanpy._core.compute.pca import principal_axes
from scdha_scanpy._core.compute.sampling import stratified


@pytest.mark.parametrize(
    "shape", [(2500, 30), (40, 900), (2500, 400), (2500, 500), (3, 8), (3, 900)]
)
def test_axes_match_the_singular_value_decomposition(shape):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(shape[0], 8)) * 0.8 ** np.arange(8) @ rng.normal(size=(8, shape[1]))
    data = signal + rng.normal(0, 0.3, shape)
    _, singular, expected = np.linalg.svd(data, full_matrices=False)

    axes, squares = principal_axes(data, 6)

    count = min(6, *shape)
    np.testing.assert_allclose(squares, singular[:count] ** 2 / shape[0], rtol=1e-3)
    np.testing.assert_allclose(abs(expected[:count] @ axes), np.eye(count), atol=2e-3)
    assert (axes.max(axis=0) > -axes.min(axis=0)).all()


@pytest.mark.parametrize("shape", [(50, 10), (10, 900), (400, 400), (900, 300)])
def test_data_with_no_spread_still_has_orthonormal_axes(shape):
    axes, squares = principal_axes(np.zeros(shape), 5)
    np.testing.assert_allclose(axes.T @ axes, np.eye(5), atol=1e-5)
    assert not squares.any()


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 300), min_size=1, max_size=6), st.integers(6, 400))
def test_a_sample_keeps_small_groups_and_the_proportions_of_the_rest(sizes, size):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    order = np.random.default_rng(0).permutation(len(groups))

    rows = stratified(order, groups, size)

    assert len(rows) == min(size, len(groups))
    assert list(rows) == [row for row in order if row in set(rows)]
    taken, sizes = np.bincount(groups[rows], minlength=len(sizes)), np.array(sizes)
    floor = max(1, size // (2 * len(sizes)))
    assert (taken >= np.minimum(sizes, floor)).all()
    free = taken > floor
    assert not free.any() or ((taken - 1) / sizes)[free].max() <= ((taken + 1) / sizes).min()
