"""The contract of grad, value_and_grad, vjp, jvp and hvp."""

import functools
import inspect
import math
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import transpile as tp
from support.differences import gradient

X = np.array([0.3, -1.2, 0.8, 1.5])


def bowl(x, y, scale=2.0):
    """A bowl."""
    return scale * np.sum(x**2 * y)


def test_argnums_by_index_name_and_tuple():
    y = X[::-1].copy()
    assert_allclose(tp.grad(bowl, 1)(X, y), 2 * X**2)
    assert_allclose(tp.grad(bowl, "y")(X, y=y), 2 * X**2)
    assert_allclose(tp.grad(bowl, -1)(X, y, 3.0), np.sum(X**2 * y))
    d_scale, d_x = tp.grad(bowl, ("scale", 0))(X, y)
    assert_allclose(d_scale, np.sum(X**2 * y))
    assert_allclose(d_x, 4 * X * y)


@pytest.mark.parametrize("argnums", [5, "z", (0, "x"), 1.5, ()])
def test_bad_argnums(argnums):
    with pytest.raises((TypeError, ValueError), match="argnums"):
        tp.grad(bowl, argnums)(X, X)


def test_decorator_keeps_name_docstring_and_signature():
    g = tp.grad(argnums=1)(bowl)
    assert (g.__name__, g.__doc__, g.__wrapped__) == ("bowl", "A bowl.", bowl)
    assert inspect.signature(g) == inspect.signature(bowl)
    assert list(inspect.signature(tp.hvp(bowl)).parameters) == ["x", "v", "y", "scale"]


def test_binds_as_a_method():
    class Spring:
        stiffness = 3.0

        @tp.grad(argnums="x")
        def force(self, x):
            return 0.5 * self.stiffness * x**2

    assert Spring().force(2.0) == 6.0


def test_aux_is_passed_through():
    def f(x):
        h = np.sin(x)
        return h @ h, {"hidden": h, "count": len(x), "tag": "a"}

    (value, aux), g = tp.value_and_grad(f, has_aux=True)(X)
    assert_allclose(value, np.sum(np.sin(X) ** 2))
    assert_allclose(g, np.sin(2 * X))
    assert_allclose(aux.pop("hidden"), np.sin(X))
    assert aux == {"count": 4, "tag": "a"}


@pytest.mark.parametrize("x", [2, np.arange(3), {"n": 1}])
def test_integers_are_refused(x):
    with pytest.raises(TypeError, match="[Pp]ass floats"):
        tp.grad(lambda x: 1.0)(x)


@pytest.mark.parametrize("f", [lambda x: x * 2, lambda x: (x[0], x[1]), lambda x: 1j * x[0]])
def test_result_must_be_a_real_scalar(f):
    with pytest.raises(TypeError, match="jacobian.*vjp"):
        tp.grad(f)(X)


Point = namedtuple("Point", "x y")


@dataclass(frozen=True)
class Layer:
    weight: np.ndarray
    name: str
    width: int


def test_gradient_has_the_structure_of_its_argument():
    def f(p):
        return np.sum(p["layer"].weight ** 2) + p["at"].x * p["at"].y + sum(p["list"])

    tree = {"layer": Layer(X.astype("f"), "a", 3), "at": Point(2.0, 5), "list": [1.0], "no": None}
    g = tp.grad(f)(tree)
    assert list(g) == list(tree)
    assert (g["at"], g["list"], g["no"]) == (Point(5.0, None), [1.0], None)
    assert (g["layer"].name, g["layer"].width) == (None, None)
    assert_allclose(g["layer"].weight, 2 * X.astype("f"), strict=True)


def test_long_list_of_tuples_keeps_its_length_open():
    def f(points):
        return sum(a * b**2 for a, b in points)

    g = tp.grad(f)
    g([(1.0, 2.0)] * 20)
    misses = tp.cache_info().misses
    points = [(float(k), 0.5 * k) for k in range(30)]
    assert g(points) == [(b**2, 2 * a * b) for a, b in points]
    assert tp.cache_info().misses == misses


def test_gradients_share_memory_with_nothing():
    def f(xs, y):
        return np.sum(np.sin(np.stack(xs).sum(axis=0) + y))

    (a, b), c = tp.grad(f, (0, 1))([X, X], X)
    for first, second in [(a, b), (a, c), (b, c), (a, X)]:
        assert not np.shares_memory(first, second)
    assert a.flags.writeable


def test_arguments_are_untouched_even_when_the_function_raises():
    def f(x, scratch):
        x[0] = 5.0
        scratch[:] = x
        if x[1] < 0:
            raise KeyError("negative")
        return x.sum()

    x, scratch = X.copy(), np.zeros(4)
    with pytest.raises(KeyError, match="negative"):
        tp.grad(f)(x, scratch)
    assert_array_equal(x, X)
    assert not scratch.any()


def test_inputs_that_share_memory_and_are_written():
    def f(x, y):
        x[0] = 0.0
        return x @ y

    x = X.copy()
    assert_allclose(tp.grad(f)(x, X), [0, *X[1:]])
    with pytest.raises(tp.TranspileError, match="`x`.*`y`"):
        tp.grad(f)(x, x[::-1])


@pytest.mark.parametrize("dtype", ["float16", "float32", "bfloat16"])
def test_narrow_floats_stay_narrow(dtype):
    dtype = pytest.importorskip("ml_dtypes").bfloat16 if dtype == "bfloat16" else np.dtype(dtype)

    def f(x):
        total = 0
        for v in x:
            total = total + np.tanh(v) * v
        return total

    value, g = tp.value_and_grad(f)(X.astype(dtype))
    assert value.dtype == g.dtype == dtype
    assert_allclose(g.astype(float), np.tanh(X) + X / np.cosh(X) ** 2, rtol=0.03)


def test_complex_gradient_is_dx_minus_i_dy():
    z = 1.5 - 0.5j
    assert_allclose(tp.grad(lambda z: abs(z) ** 2 + 3 * z.imag)(z), 2 * z.conjugate() - 3j)


def test_python_floats_do_not_raise_in_derivative_code():
    with np.errstate(divide="ignore"):
        assert tp.grad(lambda x: x**0.5)(0.0) == np.inf
        assert tp.grad(lambda x: math.sqrt(x))(0.0) == np.inf


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.sum(np.sqrt(x)[1:]),
        lambda x: np.sum(np.where(x > 0, np.sqrt(x), 0)),
        lambda x: sum(r for r in np.sqrt(x) if r > 0),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_thrown_away_elements_contribute_zero(f):
    assert_array_equal(tp.grad(f)(np.array([0.0, 4.0])), [0, 0.25])


def test_jvp_over_trees_with_constant_arguments():
    def f(p, y):
        return {"a": p[0] * y, "b": (np.sin(p[1]), 3)}

    out, tangent = tp.jvp(f, ((X, 2.0), X), ((np.ones(4), 0.5), None))
    assert_allclose(out["a"], X * X)
    assert_allclose(tangent["a"], X)
    assert_allclose(tangent["b"][0], 0.5 * np.cos(2.0))
    assert tangent["b"][1] is None


def test_jvp_refuses_a_tangent_that_does_not_fit():
    with pytest.raises(ValueError, match="shape"):
        tp.jvp(np.sin, (X,), (np.ones(1),))
    with pytest.raises(TypeError, match="structure"):
        tp.jvp(lambda p: p[0], ((X, X),), ((X,),))


def smear(x):
    y = np.exp(x)
    for i in range(1, len(y)):
        y[i] *= np.sin(y[i - 1]) * x[i]
    return y


def test_pullback_can_be_called_again_and_ignores_later_writes():
    x, w = X.copy(), np.array([1.0, 2.0, -1.0, 0.5])
    out, pullback = tp.vjp(smear, x)
    assert_allclose(out, smear(X))
    x[:], out[:] = 9.0, 9.0
    for _ in range(2):
        assert_allclose(pullback(w)[0], gradient(lambda x: w @ smear(x), X), rtol=1e-6)
    assert_array_equal(w, [1.0, 2.0, -1.0, 0.5])
    with pytest.raises(ValueError, match="shape"):
        pullback(np.ones(3))


def test_pullback_of_a_tree_with_parts_that_cannot_vary():
    def f(a):
        return a.reshape(-1, 1), {"n": len(a), "flat": a.flatten()}

    _, pullback = tp.vjp(f, np.eye(2))
    (g,) = pullback((np.ones((4, 1)), {"n": None, "flat": np.arange(4.0)}))
    assert_array_equal(g, [[1, 2], [3, 4]])


def test_pullback_under_vmap_gives_the_jacobian():
    _, pullback = tp.vjp(smear, X)
    rows = [gradient(lambda x, k=k: smear(x)[k], X) for k in range(4)]
    assert_allclose(tp.vmap(pullback)(np.eye(4))[0], rows, rtol=1e-6, atol=1e-9)


def total(x):
    return np.sum(smear(x) ** 2)


def test_second_derivatives_of_an_in_place_loop_in_every_mix():
    v = np.array([0.5, 1.0, -2.0, 0.25])
    expected = gradient(lambda x: gradient(total, x, step=1e-4) @ v, X, step=1e-4)
    found = [
        tp.hvp(total)(X, v),
        tp.grad(lambda x: tp.grad(total)(x) @ v)(X),
        tp.grad(lambda x: tp.jvp(total, (x,), (v,))[1])(X),
        tp.grad(lambda x: tp.vjp(total, x)[1](1.0)[0] @ v)(X),
        [tp.jvp(lambda x: tp.jvp(total, (x,), (v,))[1], (X,), (e,))[1] for e in np.eye(4)],
    ]
    for result in found:
        assert_allclose(result, expected, rtol=1e-5)


def power(x, n):
    return 1.0 if n == 0 else x * power(x, n - 1)


def newton(a):
    x = a
    while abs(x * x - a) > 1e-14 * a:
        x = (x + a / x) / 2
    return x


@pytest.mark.parametrize(
    ("f", "args", "expected"),
    [
        (lambda x: np.sin(2 * x), (0.3,), 16 * np.sin(0.6)),
        (power, (1.5, 6), 360 * 1.5**2),
        (newton, (4.0,), -15 / 16 * 4**-3.5),
    ],
)
def test_fourth_derivatives(f, args, expected):
    fourth = functools.reduce(lambda g, _: tp.grad(g), range(4), f)
    assert_allclose(fourth(*args), expected, rtol=1e-6)


def test_nested_derivatives_do_not_confuse_their_variables():
    assert tp.grad(lambda x: x * tp.grad(lambda y: x + y)(1.0))(1.0) == 1.0
    assert tp.grad(lambda x: tp.grad(lambda y: x * y * y)(x))(3.0) == 12.0


def test_gradient_through_steps_of_gradient_descent():
    def tuned(rate, w):
        for _ in range(5):
            w = w - rate * tp.grad(lambda w: np.sum(w**2))(w)
        return np.sum(w)

    assert_allclose(tp.grad(tuned)(0.1, X), -10 * 0.8**4 * X.sum())


def test_hvp_as_scipy_calls_it():
    y = X[::-1].copy()
    assert_allclose(tp.hvp(bowl)(X, np.ones(4), y), 4 * y)
    d_x, d_y = tp.hvp(bowl, (0, 1))(X, y, (np.ones(4), np.zeros(4)))
    assert_allclose([d_x, d_y], [4 * y, 4 * X])


def test_new_sizes_that_broadcast_generate_no_new_code():
    g = tp.grad(bowl, (0, 1))
    g(X, X)
    misses = tp.cache_info().misses
    d_x, d_y = g(np.array([2.0]), np.arange(3.0))
    assert_allclose(d_x, [24.0], strict=True)
    assert_allclose(d_y, [8.0] * 3, strict=True)
    assert tp.cache_info().misses == misses


@pytest.mark.parametrize("steps", [0, 1, 3])
def test_state_that_broadcasting_stretches_in_the_first_step(steps):
    def f(u, force):
        for _ in range(steps):
            u = np.sin(u) + force
        return np.sum(u**2)

    u = np.array([0.4])
    assert_allclose(tp.grad(f)(u, X), gradient(f, u, X), rtol=1e-6, strict=True)


def test_view_made_in_a_branch_is_not_read_outside_it():
    def f(a):
        if a.shape[1] == 1:
            a = a[:, 0]
        return np.sum(a**2)

    assert tp.grad(f)(np.ones((3, 0))).shape == (3, 0)
    assert_array_equal(tp.grad(f)(np.ones((3, 1))), np.full((3, 1), 2.0))


def test_every_place_without_a_derivative_is_named():
    special = pytest.importorskip("scipy.special")

    def energy(r):
        near = np.sum(special.kolmogorov(r))
        return near + np.sum(special.modfresnelp(r)[0].real)

    with pytest.raises(tp.TranspileError) as caught:
        tp.grad(energy)(X)
    first, second = str(caught.value).split("\n\n")
    assert f"test_derivatives.py:{energy.__code__.co_firstlineno + 1}, in energy" in first
    assert "scipy.special.kolmogorov" in first and "tp.custom_jvp" in first and "^^^" in first
    assert "modfresnelp" in second


def test_pullback_of_a_list_whose_length_depends_on_the_data():
    def powers(x):
        found = [x]
        while found[-1] < 10:
            found.append(found[-1] * x)
        return found

    out, pullback = tp.vjp(powers, 2.0)
    assert out == [2, 4, 8, 16]
    assert pullback([1.0, 0.0, 1.0, 1.0]) == (1 + 12 + 32,)
    with pytest.raises(ValueError, match="items"):
        pullback([1.0])


def test_a_fault_of_the_compiler_names_the_function_and_leaves_jit_working(monkeypatch):
    from transpile.driver import pipeline

    def broken(block):
        raise KeyError("oops")

    monkeypatch.delenv("TRANSPILE_VERIFY")
    monkeypatch.setattr(pipeline, "simplify", broken)
    with pytest.raises(tp.TranspileError, match="test_derivatives.py.*fault of its own"):
        tp.grad(lambda x: 5 * x)(1.0)
    pytest.importorskip("llvmlite")
    assert tp.jit(lambda x: 7 * x)(1.0) == 7.0


def test_like_names_in_two_nested_arguments_stay_apart():
    def f(a, b):
        return a["w"][0]["k"] * b["w"][0]["k"] + a["w"][1]["k"] * np.sin(b["w"][1]["k"])

    def tree(first, second):
        return {"w": [{"k": first}, {"k": second}]}

    value, slopes = tp.value_and_grad(f, (0, 1))(tree(1.0, 2.0), tree(3.0, 4.0))
    assert value == pytest.approx(3 + 2 * np.sin(4))
    found = [item["k"] for slope in slopes for item in slope["w"]]
    assert found == pytest.approx([3, np.sin(4), 1, 2 * np.cos(4)])
    b = tree(3.0, 4.0)
    out = tp.jvp(lambda a: f(a, b), (tree(1.0, 2.0),), (tree(5.0, 7.0),))
    assert out == pytest.approx((3 + 2 * np.sin(4), 15 + 7 * np.sin(4)))


def test_an_unused_item_of_a_tuple_overwrites_no_argument():
    def f(__, items):
        return __ * items[0] * items[2]

    assert tp.value_and_grad(f)(2.0, (3.0, 4.0, 5.0)) == (30, 15)
