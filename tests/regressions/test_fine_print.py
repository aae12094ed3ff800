"""Python's and NumPy's rules on views, dicts in loops, signed zeros and chosen objects."""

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
    dict.setdefault(bins, 2, x[0])
    return sum(bins.values())


def key_deleted_before_a_break(x):
    found = {"a": x[0], "b": x[1]}
    for key in found:
        if found[key] < 0:
            del found[key]
            break
    return sum(found.values())


class Linear:
    def response(self, value):
        return 2 * value


class Squared(Linear):
    def response(self, value):
        return super().response(value) ** 2


def super_in_a_chosen_class(x):
    model = (Linear if x[0] > 0 else Squared)()
    return model.response(x[1])


def views_of_chosen_containers(x):
    table = {"a": x[1]} if x[0] > 0 else {"a": x[2], "b": x[3]}
    items = [x[1], x[2]] if x[0] > 0 else (x[1], x[2], x[3])
    values, backwards = table.values(), reversed(items)
    return sum(values) + sum(k * item for k, item in enumerate(backwards))


def scaled(items, factor):
    for item in items:
        yield item * factor


def squares_of_doubles(items):
    doubles = [item * 2 for item in items]
    return (double**2 for double in doubles)


def generators_from_two_branches(x):
    items = scaled(np.sin(x), x[1] * 2) if x[0] > 0 else squares_of_doubles(x)
    return sum(items)


def objects_of_local_classes_from_two_branches(x):
    def make(first):
        terms = [first]
        terms.append(first**2)

        class Total:
            def value(self):
                return sum(terms)

        return Total()

    chosen = make(x[1] * 2) if x[0] > 0 else make(x[2] * 3)
    return chosen.value()


def append_to_a_chosen_list(x):
    first = [x[0]]
    chosen = first if x[0] > 0 else [x[1]]
    chosen.append(x[2])
    list.append(chosen, x[3])
    return sum(first) + 2 * sum(chosen)


def flat_write_to_a_chosen_array(x):
    first = x * 1
    chosen = first if x[0] > 0 else x * 2
    chosen.flat[1] = 2
    return first @ chosen


@pytest.mark.parametrize("check", [check_grad, check_jvp, check_vmap, check_jit_grad])
@pytest.mark.parametrize(
    "f",
    [
        below_the_branch_cut,
        reshaped_strided_vector,
        diagonal_of_a_changing_matrix,
        values_replaced_in_a_loop,
        key_deleted_before_a_break,
        super_in_a_chosen_class,
        flat_write_to_a_chosen_array,
        append_to_a_chosen_list,
        generators_from_two_branches,
        objects_of_local_classes_from_two_branches,
        views_of_chosen_containers,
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
