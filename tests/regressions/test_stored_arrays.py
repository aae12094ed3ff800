"""An array that has been stored outside the function sees the writes that come later."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_equal

import transpile as tp

X = np.array([0.5, -1.25, 0.75, 2.0])
TRANSFORMS = {
    "grad": lambda f, x, state: tp.value_and_grad(lambda x: f(x, state))(x)[0],
    "jit": lambda f, x, state: tp.jit(lambda x: f(x, state))(x),
    "vmap": lambda f, x, state: tp.vmap(lambda x: f(x, state))(x[None])[0],
}


def after_nested_loops(x, state):
    for _ in range(5):
        for _ in range(5):
            state.u = state.u * 0.5
    state.u[0] = 2
    return state.u @ x


def through_a_view_from_a_loop(x, state):
    for _ in range(int(3 + x[0])):
        state.u = (state.u * 0.5)[::-1]
    state.u[0] = 2
    return state.u @ x


def under_a_stored_diagonal(x, state):
    square = np.outer(x, x)
    state.u = np.diag(square)
    square[0] = 3
    return square[0] @ x


def under_a_chosen_view(x, state):
    w = x * 2
    state.u = w if x[0] > 0 else w[::-1]
    w[0] = 3
    return w @ x


def after_unread_code_has_kept_it(x, state):
    w = x * 2
    for _ in range(int(3 + x[0])):
        w = w * 0.5
        state.keep(w)
    w[0] = 1
    return w @ x


def from_a_slice_of_a_list(x, state):
    for row in state.rows[:3]:
        state.u = row
    return state.u @ x


def make_state():
    log, rows = [], [np.zeros(4), np.arange(4.0)]
    keep = eval("lambda array: log.append(array)", {"log": log})  # it has no source
    return SimpleNamespace(u=np.ones(4), log=log, keep=keep, rows=rows)


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize(
    "f",
    [
        after_nested_loops,
        through_a_view_from_a_loop,
        under_a_stored_diagonal,
        under_a_chosen_view,
        after_unread_code_has_kept_it,
        from_a_slice_of_a_list,
    ],
)
def test_the_state_is_that_of_the_plain_call(f, transform):
    plain, state = make_state(), make_state()
    assert TRANSFORMS[transform](f, X, state) == f(X, plain)
    assert_equal([state.u, state.log, state.rows], [plain.u, plain.log, plain.rows])
    assert (state.u is state.rows[1]) == (plain.u is plain.rows[1])


def held_by_two_lists(x, state):
    rows = []
    for i in range(int(3 + x[0])):
        row = x * i
        state.log.append(row)
        rows.append(row)
    rows[0][1] = 5
    return rows[1] @ x


def test_a_write_that_cannot_be_traced_to_a_stored_array_is_not_lost():
    plain, state = make_state(), make_state()
    with pytest.raises(tp.TranspileError, match="may be the same object"):
        TRANSFORMS["grad"](held_by_two_lists, X, make_state())
    assert TRANSFORMS["jit"](held_by_two_lists, X, state) == held_by_two_lists(X, plain)
    assert_equal(state.log, plain.log)


@pytest.mark.parametrize("transform", ["grad", "jit"])
def test_the_callers_list_keeps_its_arrays_when_two_change_places(transform):
    def swap(x, state):
        rows, i = state.rows, int(x[0] > 0)
        rows[i], rows[5] = rows[5], rows[i]
        return rows[i] @ x

    before = [np.full(4, float(k)) for k in range(40)]
    plain, state = (SimpleNamespace(rows=list(before)) for _ in range(2))
    assert TRANSFORMS[transform](swap, X, state) == swap(X, plain)
    assert list(map(id, state.rows)) == list(map(id, plain.rows))


def test_the_writes_of_examples_to_the_items_of_a_shared_list_are_kept():
    rows = [np.ones(2) for _ in range(70)]

    def f(x):
        rows[int(x > 0)][0] += 1
        return x

    tp.vmap(f)(X)
    assert_equal(rows[:3], [[2, 1], [4, 1], [1, 1]])


def test_examples_do_not_write_to_a_shared_array_that_a_branch_has_chosen():
    def f(x, first, second):
        chosen = first if x > 0 else second
        chosen[0] += 1
        return chosen.sum()

    with pytest.raises(tp.TranspileError, match="shared by the examples"):
        tp.vmap(f, (0, None, None))(X, np.ones(2), np.zeros(2))


def test_a_write_after_a_loop_is_refused_only_if_the_loop_has_not_replaced_the_shared_array():
    def f(x, start):
        w = start
        while w[0] < 10:
            w = w * (2 + x * x)
        w[0] += 1
        return w.sum()

    batched = tp.vmap(f, (0, None))
    assert_equal(batched(X, np.ones(2)), [f(x, np.ones(2)) for x in X])
    with pytest.raises(tp.TranspileError, match="shared by the examples"):
        batched(X, np.full(2, 11.0))


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_labelled_data_shares_the_array_that_it_has_not_copied(transform):
    pd, xr = pytest.importorskip("pandas"), pytest.importorskip("xarray")

    def f(x, state):
        w = x * 2
        labelled = pd.Series(w), pd.Series(w, copy=False), xr.DataArray(w, dims="time")
        w[0] = 5
        return sum(k * np.sum(np.asarray(data)) for k, data in enumerate(labelled, 1))

    assert TRANSFORMS[transform](f, X, None) == f(X, None)


def test_a_write_to_an_object_through_a_dict_that_is_left_to_python_is_not_lost():
    def f(x, state):
        nodes = [SimpleNamespace(value=value) for value in x]
        state.index = {}
        for key, node in enumerate(nodes):
            state.index[key] = node
        state.index[int(x[0] > 0)].value *= 2
        return sum(node.value**2 for node in nodes)

    expected = f(X, make_state())
    assert TRANSFORMS["jit"](f, X, make_state()) == expected
    with pytest.raises(tp.TranspileError, match="changed an object"):
        TRANSFORMS["vmap"](f, X, make_state())


def test_a_library_writes_to_the_array_that_a_branch_has_chosen():
    def f(x):
        first = np.arange(4.0)
        np.random.default_rng(0).shuffle(first if x[0] > 0 else np.ones(4))
        return first @ x

    assert tp.jit(f)(X) == f(X)


def test_a_write_by_a_library_to_an_item_of_a_list_of_unknown_length_is_not_lost():
    def f(x):
        rows = [np.arange(4.0) for _ in range(int(3 + x[0]))]
        np.random.default_rng(0).shuffle(rows[1])
        return rows[1] @ x

    np.testing.assert_array_equal(tp.grad(f)(X), np.random.default_rng(0).permutation(4))
