import dataclasses
import functools
import pickle
from collections import OrderedDict, defaultdict, namedtuple

import numpy as np
import pytest

from transpile import tree

Point = namedtuple("Point", "x y")


@dataclasses.dataclass(frozen=True, slots=True)
class Layer:
    w: float
    b: float = 0.0


@dataclasses.dataclass
class Scaled:
    w: float

    def __post_init__(self):
        self.w = 2 * self.w
        self.extra = 5.0

    @functools.cached_property
    def square(self):
        return self.w**2


class Box:
    def __init__(self, value, label):
        self.value, self.label = value, label


tree.register(Box, lambda box: ([box.value], box.label), lambda label, items: Box(*items, label))


@pytest.mark.parametrize(
    "value, leaves, text",
    [
        (1.0, [1.0], "*"),
        (None, [], "None"),
        (("ab",), ["ab"], "(*,)"),
        ({"z": 1, "a": [2, None]}, [1, 2], "{'z': *, 'a': [*, None]}"),
        (OrderedDict(b=1), [1], "OrderedDict({'b': *})"),
        (defaultdict(list, b=1), [1], "defaultdict({'b': *})"),
        (Point(1, Layer(2, 3)), [1, 2, 3], "Point(x=*, y=Layer(w=*, b=*))"),
        ([Layer], [Layer], "[*]"),
    ],
)
def test_round_trip(value, leaves, text):
    found, structure = tree.flatten(value)
    assert found == tree.leaves(value) == leaves
    assert repr(structure) == text
    assert repr(tree.unflatten(structure, leaves)) == repr(value)
    assert {structure: 1}[pickle.loads(pickle.dumps(structure))] == 1


def test_a_dataclass_is_not_initialised_again():
    before = Scaled(1.0)
    assert before.square == 4
    after = tree.map(lambda x: x + 1, before)
    assert (after.w, after.extra, after.square) == (3, 6, 9)


def test_map_matches_dicts_by_key_and_takes_subtrees():
    got = tree.map(lambda a, b: (a, b), {"z": 1, "a": 2}, {"a": [3], "z": None})
    assert list(got.items()) == [("z", (1, None)), ("a", (2, [3]))]


def test_registered_class():
    box = tree.map(lambda a, b: a + b, Box((1, 2), "m"), Box((3, 4), "m"))
    assert (box.value, box.label) == ((4, 6), "m")


@pytest.mark.parametrize(
    "first, second, message",
    [
        ({"a": [1, 2]}, {"a": [1]}, "at tree['a']: expected [*, *], got [*]"),
        ([Point(1, (2,))], [Point(1, 2)], "at tree[0].y: expected (*,), got a leaf of type int"),
        (Layer({"a": 1}), Layer({"b": 1}), "at tree.w: expected {'a': *}, got {'b': *}"),
        ((1,), [1], "at tree: expected (*,), got [*]"),
        (Box(1, "m"), Box(1, "s"), "expected the static data 'm', got 's'"),
    ],
)
def test_a_mismatch_names_the_place(first, second, message):
    with pytest.raises(ValueError) as caught:
        tree.map(max, first, second)
    assert message in str(caught.value)


def test_ravel_restores_shapes_and_dtypes():
    value = {"w": np.float32([[1, 2], [3, 4]]), "z": 5j, "n": np.arange(2), "e": np.ones((0, 3))}
    vector, unravel = tree.ravel(value)
    np.testing.assert_array_equal(vector, [1, 2, 3, 4, 5j, 0, 1])
    for key, got in unravel(vector).items():
        np.testing.assert_array_equal(got, np.asarray(value[key]), strict=True)
        assert not np.shares_memory(got, vector)


def test_ravel_of_one_dtype_follows_the_vector():
    assert tree.ravel([1, 2])[1](np.array([0.5, 1.5])) == [0.5, 1.5]
    vector, unravel = tree.ravel({"a": None})
    assert vector.shape == (0,) and unravel(vector) == {"a": None}


def test_bad_calls():
    loop = []
    loop.append(loop)
    with pytest.raises(ValueError, match="contains itself"):
        tree.flatten(loop)
    with pytest.raises(ValueError, match="has 2 leaves, but got 1"):
        tree.unflatten(tree.flatten([1, 2])[1], [1])
    with pytest.raises(TypeError, match="structure from flatten first"):
        tree.unflatten(*tree.flatten([1, 2]))
    with pytest.raises(ValueError, match=r"shape \(2,\), not \(3,\)"):
        tree.ravel([1.0, 2.0])[1](np.ones(3))
    with pytest.raises(TypeError, match="numbers or arrays"):
        tree.ravel([1.0, "relu"])
    with pytest.raises(ValueError, match="already registered"):
        tree.register(dict, max, max)
    with pytest.raises(TypeError, match="takes a class"):
        tree.register(Box(1, ""), max, max)
