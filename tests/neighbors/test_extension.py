import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from scdha_scanpy._core.neighbors.landmarks import choose_landmarks, extend
from scdha_scanpy._core.neighbors.vote import vote, vote_shares


def test_votes_by_hand():
    labels = np.array([[2, 0, 0, 2], [1, 0, 0, 0]])
    weights = np.array([[1.0, 1, 1, 1], [5, 1, 1, 1]])
    assert list(vote(labels)) == [0, 0]
    assert list(vote(labels, weights)) == [0, 1]
    assert vote_shares(labels, weights, 3).tolist() == [[0.5, 0, 0.5], [0.375, 0.625, 0]]


@pytest.mark.parametrize("size", [100, 400])
def test_extension_is_scikit_learns_weighted_knn(size):
    rng = np.random.default_rng(0)
    marks = choose_landmarks(rng.normal(size=(400, 4)), rng.permutation(400), size)
    codes, numbers = rng.integers(3, size=size), rng.normal(size=(size, 2))

    all_codes, all_numbers = extend(marks, codes, numbers)

    known, how = marks.points[marks.index], {"weights": lambda distance: (distance + 1e-6) ** -2}
    expected = KNeighborsClassifier(5, **how).fit(known, codes).predict(marks.points)
    assert (all_codes == expected).all()
    expected = KNeighborsRegressor(5, **how).fit(known, numbers).predict(marks.points)
    np.testing.assert_allclose(all_numbers, expected, atol=1e-3)
