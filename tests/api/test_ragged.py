import pickle

import numpy as np
import pytest

import transpile as tp


@pytest.fixture
def arrays():
    return [np.arange(2 * n, dtype=np.float32).reshape(n, 2) for n in (3, 0, 1)]


def test_holds_the_arrays_unpadded(arrays):
    r = tp.ragged(arrays)
    assert len(r) == 3 and r.lengths.tolist() == [3, 0, 1] and r.data.shape == (4, 2)
    for got, again, want in zip(r, (r[0], r[1], r[-1]), arrays, strict=True):
        np.testing.assert_array_equal(got, want, strict=True)
        np.testing.assert_array_equal(again, want, strict=True)
    assert r[::-1].lengths.tolist() == [1, 0, 3]
    with pytest.raises(IndexError, match="index 3"):
        r[3]


def test_padded():
    assert tp.ragged([[1, 2], [], [3]]).padded().tolist() == [[1, 2], [0, 0], [3, 0]]
    assert tp.ragged([]).padded().shape == (0, 0)


def test_copies_its_input_and_gives_views(arrays):
    r = tp.ragged(arrays)
    kept = r.copy()
    r[0][0] = 7
    r[2] = np.full((1, 2), 8)
    assert arrays[0][0, 0] == 0 == kept[0][0, 0]
    assert r.data[:, 0].tolist() == [7, 2, 4, 8]


def test_is_a_tree_and_pickles(arrays):
    r = pickle.loads(pickle.dumps(tp.tree.map(lambda a: 2 * a, tp.ragged(arrays))))
    assert r.lengths.tolist() == [3, 0, 1]
    np.testing.assert_array_equal(r[0], 2 * arrays[0])


@pytest.mark.parametrize(
    ("bad", "error", "message"),
    [
        (3, TypeError, "sequence of arrays"),
        ([1.0, 2.0], tp.ShapeError, r"item 0 has shape \(\)"),
        ([np.ones((2, 3)), np.ones((2, 4))], tp.ShapeError, r"\(2, 3\) and item 1 .* \(2, 4\)"),
        ([["a"]], TypeError, "item 0 has dtype"),
        ([np.ma.ones(2)], TypeError, "MaskedArray"),
    ],
)
def test_bad_input(bad, error, message):
    with pytest.raises(error, match=message):
        tp.ragged(bad)
