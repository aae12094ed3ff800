"""Custom rules, trees and lazy batches, with what lies around them."""

import functools
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline

import transpile as tp
from support.python_checks import POINTS, X, check_grad


@dataclass
class Model:
    w: np.ndarray

    @functools.cached_property
    def energy(self):
        return self.w @ self.w


def test_a_cached_property_follows_its_fields_in_every_call():
    model, g = Model(X), tp.grad(lambda model: model.energy)
    for _ in range(2):
        assert_allclose(g(model).w, 2 * X)


def test_a_rule_that_forgets_its_tangent_is_refused():
    square = tp.custom_jvp(lambda x: x * x)
    square.defjvp(lambda primals, tangents: (primals[0] ** 2, 2 * primals[0]))
    with pytest.raises(tp.TranspileError, match="does not depend"):
        tp.grad(square)(2.0)


def test_a_rule_may_give_zero():
    frozen = tp.custom_jvp(lambda x: x * x)
    frozen.defjvp(lambda primals, tangents: (primals[0] ** 2, 0 * primals[0]))
    assert tp.grad(lambda x: frozen(x) * x)(2.0) == 4


def test_a_backward_rule_sees_a_buffer_as_it_was():
    scaled = tp.custom_vjp(lambda w, x: w * x, nondiff_argnums=(0,))
    scaled.defvjp(lambda w, x: (w * x, None), lambda w, saved, g: (w * g,))

    def f(x):
        rng, w, total = np.random.default_rng(0), np.empty(4), 0.0
        for _ in range(3):
            rng.random(out=w)
            total += scaled(w, x).sum()
        return total

    check_grad(f, POINTS)


def test_stop_gradient_gives_new_containers_with_or_without_a_derivative():
    def f(x):
        state = [x.copy()]
        before = tp.stop_gradient(state)
        state[0] = 2 * state[0]
        return before[0] @ x

    assert_allclose([f(X), tp.value_and_grad(f)(X)[0], tp.vmap(f)(POINTS)[0]], X @ X)


def test_the_vector_of_hvp_has_the_name_in_its_signature():
    assert tp.hvp(lambda x, v=2.0: v * x**3)(1.0, vector=0.5, v=3.0) == 9


def test_a_lazy_batch_does_not_drop_imaginary_parts():
    da = pytest.importorskip("dask.array")
    root = tp.vmap(lambda k: np.emath.sqrt(k))
    with pytest.raises(TypeError, match="complex128"):
        root(da.from_array(np.array([1.0, 4, -1, -4]), 2)).compute()


def test_a_lazy_batch_has_a_spline_as_it_was():
    da = pytest.importorskip("dask.array")
    spline = CubicSpline(np.arange(4.0), X)
    expected = spline(POINTS[2])
    lazy = tp.vmap(lambda t: spline(t))(da.from_array(POINTS[2], 2))
    spline.c[...] = 0
    assert_allclose(lazy.compute(), expected)
