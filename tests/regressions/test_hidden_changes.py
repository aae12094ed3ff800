"""Changes that an exception, a join, a text method or a mask could hide."""

import enum
import math
from types import SimpleNamespace
from unittest import mock

import attrs
import numpy as np
import pytest
from scipy import signal, special

import transpile as tp
from programs.stateful.check import check as check_program
from programs.stateful.oracle import case_for
from support.python_checks import POINTS, X, check_grad, check_jit_grad, check_jvp, check_vmap


class Counted:
    def __init__(self):
        self.shown = 0

    def __repr__(self):
        self.shown += 1
        return "counted"


class Part(enum.IntFlag):
    REAL = 1
    IMAGINARY = 2


@attrs.frozen
class Spring:
    stiffness: float = attrs.field(validator=attrs.validators.gt(0), converter=float)
    rest: float = 0.5


def counted_texts(x):
    counted = Counted()
    text = f"{counted}" + str(counted) + repr(counted)
    return x[0] * counted.shown + len(text)


def best_iterate(x):
    w = x * 1
    best, lowest = w, math.inf
    for _ in range(int(x[2] > 0) + 4):
        w -= 0.9 * np.sin(3 * w)
        if np.sum(w**2) < lowest:
            best, lowest = w.copy(), np.sum(w**2)
    return best @ x


def parts_of_a_complex_number(x):
    far, signed = complex(x[0], math.inf), complex(-0.0 * abs(x[2]), x[1])
    return far.real * x[1] + math.copysign(1, signed.real) * x[3]


def masked_constants(x):
    data = np.ma.array([1.0, 2.0, 3.0, 4.0], mask=[0, 1, 0, 0])
    return np.sum(data) * x[0] + np.mean(data) + data.filled(0) @ x


def matrix_constants(x):
    square = np.matrix([[1.0, 2.0], [3.0, 4.0]])
    return (square * square)[0, 1] * x[0]


def union_of_flags(x):
    return x[Part(3)] * (Part.REAL in Part(3))


def mantissa_and_exponent(x):
    mantissa, exponent = math.frexp(x[0])
    return math.ldexp(mantissa, exponent + 1)


def attrs_class(x):
    spring = Spring(x[0] ** 2 + 1)
    return spring.stiffness * (x[1] - spring.rest) ** 2


@pytest.mark.parametrize("check", [check_grad, check_jvp, check_vmap, check_jit_grad])
@pytest.mark.parametrize(
    "f",
    [
        counted_texts,
        best_iterate,
        parts_of_a_complex_number,
        masked_constants,
        matrix_constants,
        union_of_flags,
        mantissa_and_exponent,
        attrs_class,
    ],
)
@pytest.mark.filterwarnings("ignore:the matrix subclass")
def test_it_has_the_plain_value(f, check):
    check(f, POINTS)


@pytest.mark.parametrize(
    "seed, mode",
    [(seed, "jvp") for seed in (40293, 41520, 52148, 53350)]
    + [(50380, "vmap"), (51748, "vmap"), (60561, "jit"), (70951, "value_and_grad")],
)
def test_program_with_state(seed, mode, tmp_path):
    assert check_program(tp, case_for(seed, mode), tmp_path).status == "ok"


@pytest.mark.parametrize("log", [None, []])
def test_vmap_keeps_what_the_failing_example_wrote(log):
    def f(row):
        row[0] = 7.0
        if log is not None:
            log.append(len(log))
        assert row[1] > 0
        row[1] = 8.0

    batch = np.array([[1.0, -1.0]])
    with pytest.raises(AssertionError):
        tp.vmap(f)(batch)
    np.testing.assert_array_equal(batch, [[7.0, -1.0]])


def test_a_derivative_that_raises_leaves_an_argument_that_it_wrote_to_in_try():
    def halve_twice(y):
        y /= 2
        y /= 2

    def f(x, y):
        try:
            halve_twice(y)
        except ZeroDivisionError:
            pass
        assert y[0] > 1
        return x @ y

    y = np.ones(4)
    with pytest.raises(AssertionError):
        tp.grad(f)(X, y)
    np.testing.assert_array_equal(y, np.ones(4))


def test_a_return_in_finally_does_not_hide_a_refusal():
    def f(x):
        out = SimpleNamespace(value=x[1])
        try:
            if x[0] > 0:
                out.value = special.kolmogorov(x[0])
        finally:
            return out.value  # noqa: B012

    np.testing.assert_array_equal(tp.grad(f)(-np.ones(2)), [0, 1])
    with pytest.raises(tp.TranspileError, match="kolmogorov"):
        tp.grad(f)(np.ones(2))


def test_a_write_through_copies_of_a_list_reaches_the_argument():
    def f(x):
        rows = list(([x] * (int(x[2] > 0) + 2))[::-1])
        rows[0][0] = 5
        return x.sum()

    assert tp.jit(f)(np.ones(3)) == 7


def test_a_method_that_is_replaced_is_refused():
    class Scale:
        def factor(self):
            return 1.0

    def replace():
        Scale.factor = lambda self: 2.0

    def f(x):
        replace()
        return x * Scale().factor()

    with pytest.raises(tp.TranspileError, match="`factor` is replaced"):
        tp.grad(f)(1.0)
    assert tp.jit(f)(1.0) == 2


def test_jit_takes_a_masked_array_from_unread_code():
    def f(x):
        return np.mean(np.ma.masked_less(x, 0))

    assert tp.jit(f)(np.array([-1.0, 2.0, 4.0])) == 3


def test_arrays_of_objects():
    numbers, rows = np.array([1.0, 2, 3, 4], object), np.empty(2, object)
    rows[0], rows[1] = np.ones(2), np.ones(2)
    np.testing.assert_array_equal(tp.grad(lambda x: float(np.sum(numbers * x)))(X), [1, 2, 3, 4])
    with pytest.raises(tp.TranspileError, match="an array of arrays"):
        tp.grad(lambda x: np.sum(np.sum(rows * x[0])))(X)


def test_a_filter_needs_a_leading_coefficient_under_jit():
    with pytest.raises(ValueError, match=r"a\[0\]"):
        tp.jit(lambda a: signal.lfilter([1.0], a, np.ones(3)))(np.array([0.0, 1.0]))


@pytest.mark.parametrize("transform", [tp.grad, tp.jit, lambda f: lambda x: tp.vmap(f)(x[None])[0]])
@pytest.mark.parametrize(
    "show",
    [
        lambda thing: "%r" % (thing,),  # noqa: UP031
        lambda thing: "{}".format(thing),  # noqa: UP032
        lambda thing: f"{[thing]}",
        lambda thing: str({"key": thing}),
        lambda thing: print([thing]),
    ],
)
def test_a_text_method_acts_wherever_it_is_called(transform, show):
    counted = Counted()

    def f(x):
        show(counted)
        return x * counted.shown

    assert transform(f)(np.float64(1)) == counted.shown == 1


RATE = 2.0


def doubled(x):
    return 2 * x


def test_a_patched_constant_is_followed():
    def f(x):
        with mock.patch(f"{__name__}.RATE", 5.0):
            inside = RATE * x[0]
        return inside + RATE * x[1]

    np.testing.assert_array_equal(tp.grad(f)(np.ones(2)), [5, 2])
    np.testing.assert_array_equal(tp.vmap(f)(np.ones((2, 2))), [7, 7])


def test_a_patched_function_or_method_is_refused():
    class Scale:
        def apply(self, x):
            return 2 * x

    def function(x):
        with mock.patch(f"{__name__}.doubled", abs):
            return doubled(x)

    def method(x):
        with mock.patch.object(Scale, "apply", abs):
            return Scale().apply(x)

    for f, name in [(function, "doubled"), (method, "apply")]:
        with pytest.raises(tp.TranspileError, match=f"replaced `{name}`"):
            tp.grad(f)(-1.0)
        assert tp.jit(f)(-1.0) == 1


def test_a_write_shows_in_the_elements_that_share_its_memory():
    def f(windows):
        windows[0, 1] += 1
        return windows.sum()

    def windows():
        return np.lib.stride_tricks.sliding_window_view(np.zeros(4), 2, writeable=True)

    assert tp.jit(f)(windows()) == f(windows()) == 2
    with pytest.raises(tp.TranspileError, match="its elements share memory"):
        tp.grad(f)(windows())


def test_the_size_of_a_complex_root():
    assert tp.grad(lambda x: abs(float(x) ** 0.5))(-4.0) == pytest.approx(-0.25)


def unread(x):
    return eval("x")


@pytest.mark.parametrize("shape", [(3,), (3, 2)])
def test_an_item_of_unknown_rank_is_a_number_or_a_view(shape):
    data = np.arange(1.0, 1 + math.prod(shape)).reshape(shape)

    def f(x):
        a = x * unread(data)
        a[0], a[2] = a[2], a[0]
        return np.sum(a[2])

    value, slope = tp.value_and_grad(f)(1.0)
    assert value == slope == f(1.0) == tp.jit(f)(1.0)


def test_an_array_of_unknown_rank_stays_an_array():
    box = SimpleNamespace()

    def f(x):
        box.level = np.array(x * unread(2.0))
        return x

    tp.grad(f)(1.0)
    assert type(box.level) is np.ndarray


@pytest.mark.parametrize("seed, mode", [(82144, "vjp"), (82254, "value_and_grad")])
def test_random_programs_with_values_of_unknown_rank(seed, mode, tmp_path):
    assert check_program(tp, case_for(seed, mode), tmp_path).status == "ok"


def test_a_result_that_is_complex_only_for_other_arguments():
    def f(x):
        root = x**0.5
        return root + root.real

    assert tp.value_and_grad(f)(4.0) == (4, 0.5)
    with pytest.raises(TypeError, match="real scalar"):
        tp.grad(f)(-4.0)
