"""Subclasses of `np.ndarray`, whose instances the function makes or is given."""

import numpy as np
import pytest

import transpile as tp
from support.python_checks import POINTS, Programs, X, every_mode

program = Programs()


class Field(np.ndarray):
    def __new__(cls, data, unit="V"):
        made = np.asarray(data).view(cls)
        made.unit = unit
        return made

    def __array_finalize__(self, source):
        self.unit = getattr(source, "unit", None)

    def amplitude(self):
        return np.abs(self.view()) * {"V": 1.0, "kV": 1e3}[self.unit]


class Rotor(np.ndarray):
    """Its product is not NumPy's."""

    def __new__(cls, parts):
        parts = np.array(parts, float)
        made = super().__new__(cls, parts.shape, float, parts)
        made.parts = parts
        return made

    def __mul__(self, other):
        (a, b), (c, d) = self, other
        return Rotor([a * c - b * d, a * d + b * c])

    def sum(self, *args, **kwargs):
        return 100 * self[0]


class Logged(np.ndarray):
    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        return 2 * ufunc(*map(np.asarray, inputs), **kwargs)


@program
def attribute_survives_arithmetic_and_slices(x):
    field = np.sin(2 * Field(x, "kV") + x)[1:].T.copy()
    return float(np.sum(field.amplitude()))


@program
def array_on_the_left_and_result_of_rank_zero(x):
    return (x * Field(x * 1j + 1, "kV")).real.amplitude().sum()


@program
def numpy_decides_which_results_are_instances(x):
    field = Field(x)
    results = [np.concatenate([field, x]), np.cumsum(field), np.asarray(field), np.dot(field, x)]
    results += [field[0], field.max(), np.outer(field, field), field @ x, np.asanyarray(field)]
    flags = sum(2**k * isinstance(result, Field) for k, result in enumerate(results))
    return np.sum(x**2) * flags * len(field) * field.shape[0]


@program
def writes_reach_the_array_beneath(x):
    y = x * x
    field = Field(y)
    field[0] = x[1]
    field += x
    return np.sum(y**2) + sum(value for value in field)


@program
def own_operator(x):
    turned = Rotor(x[:2]) * Rotor(x[2:])
    turned.parts[0] *= 3
    return turned[0] * (2.0 * turned)[1] + ((turned + 1) * turned)[1]


class Angle(np.ndarray):
    def __array_wrap__(self, array, context=None, return_scalar=False):
        turn = 3 if context and context[0] is np.add else 2
        return array[()] if return_scalar else (array % turn).view(Angle)


MEASURED = Field(np.arange(4.0), "kV")
ANGLES = np.arange(4.0).view(Angle)


@program
def instance_from_outside(x):
    return (MEASURED * x).amplitude()[1] + float(MEASURED @ x)


@program
def own_wrapping_of_results(x):
    return (ANGLES * x + np.sin(3 * x.view(Angle))).sum() + (x - ANGLES)[1]


@program
def result_of_the_class_on_the_left(x):
    results = MEASURED * x + ANGLES, ANGLES * x + MEASURED
    return x[0] * (isinstance(results[0], Field) + 2 * isinstance(results[1], Field))


@every_mode
@program.each()
def test_program(program, check):
    check(program, POINTS)


def test_instance_that_leaves_the_function():
    _, field = tp.grad(lambda x: (np.sum(x), Field(2 * x, "kV")), has_aux=True)(X)
    assert (type(field), field.unit) == (Field, "kV")
    np.testing.assert_array_equal(field, 2 * X)


def test_instance_as_the_argument():
    def f(field):
        return float((field.amplitude() ** 2).sum())

    rows = Field(np.outer([1.0, 2.0], X), "kV")
    np.testing.assert_allclose(tp.grad(f)(rows[0]), 2e6 * X)
    np.testing.assert_allclose(tp.jvp(f, (rows[0],), (rows[1],))[1], 4e6 * X @ X)
    np.testing.assert_allclose(tp.vmap(f)(rows), [f(row) for row in rows])


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.sum(Rotor(x[:2])),
        lambda x: np.sum(np.sin(x.view(Logged))),
        lambda x: np.mean(ANGLES * x),
    ],
)
def test_what_the_class_changes_in_numpy_is_refused(f):
    with pytest.raises(tp.TranspileError, match="`np.ndarray`|__array_ufunc__|__array_wrap__"):
        tp.grad(f)(X)
