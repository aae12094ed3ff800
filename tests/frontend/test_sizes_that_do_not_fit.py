"""A check that sizes fit is never skipped, although the arithmetic may be."""

import runpy

import numpy as np
import pytest

import transpile as tp


def product(w, X, y):
    return np.sum(X @ w - y)


def unused(w, X, y):
    X[:, 0] * y[1:]
    np.concatenate([X, w[None]])
    return np.sum(w**2)


def in_a_loop(w, X, y):
    total = 0.0
    for row in X:
        total += np.sum(row @ w) + np.sum(X[:, 1] - y)
    return total


TRANSFORMS = {
    "grad": tp.grad,
    "hessian": tp.hessian,
    "jit": tp.jit,
    "jit_grad": lambda f: tp.jit(tp.grad(f)),
    "vmap_grad": lambda f: lambda w, X, y: tp.vmap(tp.grad(f), (0, None, None))(w[None], X, y),
}


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize(("f", "length"), [(product, 4), (unused, 5), (in_a_loop, 4)])
def test_sizes_that_do_not_fit_raise(f, length, transform):
    g, X = TRANSFORMS[transform](f), np.ones((4, 2))
    g(np.ones(2), X, np.ones(length))
    for args in (np.ones(5), X, np.ones(length)), (np.ones(2), X, np.ones(7)):
        with pytest.raises(ValueError):
            f(*args)
        with pytest.raises(ValueError):
            g(*args)


def test_a_size_error_names_the_line_that_has_it():
    def layer(x, w):
        y = np.tanh(x)
        return np.sum(y @ w)

    with pytest.raises(ValueError) as caught:
        tp.grad(layer)(np.ones(3), np.ones((4, 2)))
    assert "y @ w" in str(caught.traceback[-1].statement)


def test_sizes_that_fit_share_their_code():
    g = tp.grad(product)
    g(np.ones(2), np.ones((4, 2)), np.ones(4))
    misses = tp.cache_info().misses
    np.testing.assert_allclose(g(np.ones(3), np.ones((5, 3)), np.ones(1)), 5)
    assert tp.cache_info().misses == misses


def if_alike(w, X, y):
    return np.sum(w * y) if len(w) == len(y) else np.sum(X @ w)


def exported(g, folder, *args):
    name = tp.export(g, folder / "module.py", *args)
    return runpy.run_path(str(folder / "module.py"))[name]


def test_a_path_that_is_not_taken_needs_nothing(tmp_path):
    args = np.ones(2), np.ones((4, 2)), np.ones(3)
    for g in tp.grad(if_alike), exported(tp.grad(if_alike), tmp_path, *args[:2], np.ones(2)):
        np.testing.assert_allclose(g(*args), 4)


def test_an_export_checks_sizes(tmp_path):
    g = exported(tp.grad(product), tmp_path, np.ones(2), np.ones((4, 2)), np.ones(4))
    np.testing.assert_allclose(g(np.ones(3), np.ones((5, 3)), np.ones(5)), 5)
    with pytest.raises(ValueError, match="do not fit"):
        g(np.ones(5), np.ones((4, 2)), np.ones(4))
