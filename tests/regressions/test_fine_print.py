"""Python's and NumPy's rules on views, dicts in loops and signed zeros."""

import cmath
import math

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import transpile as tp
from support.python_checks import POINTS, X, check_grad, check_jit_grad, check_jvp, check_vmap

TRANSFORMS = [tp.grad, tp.jit, lambda f: lambda x: tp.vmap(f)(x[None])]


def below_the_branch_cut(x):
    z = complex(-abs(x[0]), -0.0)
    return np.angle(z) * x[1] + cmath.sqrt(z).imag + abs(complex(x[2], x[3]))


def reshaped_strided_vector(x):
    y = (x * 2)[::-1]
    y.reshape(4)[0] = 3
    y.reshape(-1)[1] *= x[0]
    return y @ x


def diagonal_of_a_changing_matrix(x):
    a = np.outer(x, x)
    diagonal, total = np.diag(a), 0.0
    for i in range(4):
        a[i] *= 2
        total += diagonal.sum()
    np.einsum("ii->i", a)[0] = 1
    return total + a.sum()


def values_replaced_in_a_loop(x):
    bins = {}
    for value in x:
        bins[int(value > 0)] = value
    for key, value in bins.items():
        bins[key] = value * x[key]
    return sum(bins.values())


def key_deleted_before_a_break(x):
    found = {"a": x[0], "b": x[1]}
    for key in found:
        if found[key] < 0:
            del found[key]
            break
    return sum(found.values())


@pytest.mark.parametrize("check", [check_grad, check_jvp, check_vmap, check_jit_grad])
@pytest.mark.parametrize(
    "f",
    [
        below_the_branch_cut,
        reshaped_strided_vector,
        diagonal_of_a_changing_matrix,
        values_replaced_in_a_loop,
        key_deleted_before_a_break,
    ],
)
def test_it_has_the_plain_value(f, check):
    check(f, POINTS)


def test_a_root_of_a_float_is_complex_only_if_that_is_negative():
    def real(x):
        root = (float(x[1]) + 3) ** 0.5
        return root.real + abs(root) + math.sin(root)

    check_grad(lambda x: ((float(x[1]) - 3) ** 0.5).imag, POINTS)
    check_grad(real, POINTS)


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize(
    "view", [np.diag, np.diagonal, np.imag, lambda a: sliding_window_view(a, 2, 0)]
)
def test_a_read_only_view_takes_no_write(view, transform):
    def f(x):
        a = np.outer(x, x)
        view(a)[0] = 1.0
        return a.sum()

    for version in (f, transform(f)):
        with pytest.raises(ValueError, match="read-only"):
            version(X)


def growing(x):
    found = {"a": x[0]}
    for key, value in found.items():
        found[key + "b"] = value
    return sum(found.values())


def shrinking(x):
    bins = {}
    for value in x:
        bins[int(value > 0)] = value
    for _, key in enumerate(bins):
        del bins[key]
    return x[0]


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("f", [growing, shrinking])
def test_a_dict_keeps_its_size_in_a_loop_over_it(f, transform):
    for version in (f, transform(f)):
        with pytest.raises(RuntimeError, match="changed size"):
            version(X)
