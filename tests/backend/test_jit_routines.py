"""The routines that kernels have in place of a call of NumPy, against NumPy."""

import logging

import numpy as np
import pytest

import transpile as tp
from support.kernels import agree, assert_same, complex_step


@pytest.fixture(autouse=True)
def no_kernel_declines(caplog):
    with caplog.at_level(logging.INFO, "transpile"):
        yield
    assert not [r for r in caplog.get_records("call") if "declined" in r.getMessage()]


def spectra(x, z, n):
    x, z = 2 * x, 2 * z
    return [
        *(np.fft.fft(z), np.fft.ifft(z, n, 1, "ortho"), np.fft.fft(x, axis=0, norm="forward")),
        *(np.fft.rfft(x), np.fft.rfft(x, n, 1), np.fft.irfft(z, n), np.fft.irfft(z, n, 0)),
        np.abs(np.fft.irfft2(np.fft.rfft2(x[0].T)[::-1], (n, n), norm="forward")),
    ]


@pytest.mark.parametrize("dtype", [np.float64, pytest.param(np.float32, marks=pytest.mark.slow)])
def test_fourier_transforms_of_any_length_along_any_axis(dtype, rng):
    g = tp.jit(spectra)
    shapes = [(3, 20, 64), (1, 1, 1), (2, 7, 30), (5, 33, 17), (1, 2, 1100), (26, 9, 2)]
    for shape in shapes:
        x = rng.normal(size=shape).astype(dtype)
        z = x + 1j * rng.normal(size=shape).astype(dtype)
        for n in (64, 1, 2, 6, 15, 19, 100):
            for found, expected in zip(g(x, z, n), spectra(x, z, n), strict=True):
                bound = 30 * np.finfo(dtype).eps * np.abs(expected).max()
                np.testing.assert_allclose(found, expected, rtol=0, atol=bound, strict=True)
    assert "nt.fourier(" in tp.source(g)


def filtered(x):
    spectrum = np.fft.rfft(x + 1)
    return spectrum, np.fft.irfft(spectrum * spectrum)


def test_signals_that_are_transformed_together_stay_apart(rng):
    x = rng.normal(size=(6, 48))
    x[1, 5], x[2] = np.nan, 1e100 * x[2]
    spectrum, back = tp.jit(filtered)(x)
    for found, expected in zip((spectrum, back), filtered(x), strict=True):
        np.testing.assert_allclose(found[[0, 2, 3]], expected[[0, 2, 3]], rtol=1e-11)
    assert np.isnan(back[1]).all() and not spectrum[3:, [0, -1]].imag.any()


def evidence(a, y):
    factor = np.linalg.cholesky(a @ a.T + np.eye(len(a)))
    weights = np.linalg.solve(factor.T, np.linalg.solve(factor, y))
    return y @ weights + np.sum(np.log(np.diag(factor))) + np.sum(np.linalg.inv(factor) ** 2)


def test_a_cholesky_factor_goes_to_triangular_routines(rng):
    g = tp.jit(tp.value_and_grad(evidence))
    for n in (20, 1, 3, 33):
        a, y = rng.normal(size=(n, n)), rng.normal(size=n)
        inverse = np.linalg.inv(a @ a.T + np.eye(n))
        slope = inverse / 2 - np.outer(inverse @ y, inverse @ y) - inverse @ inverse
        value, gradient = g(a, y)
        assert value == pytest.approx(evidence(a, y), rel=1e-12)
        np.testing.assert_allclose(gradient, 2 * slope @ a, rtol=0, atol=1e-11)
    assert "nt.multiply_triangular(" in tp.source(g) and "def call_inv" not in tp.source(g)


def products(a, b):
    return [
        2 * x
        for x in (a @ b, a.T.copy().T @ b, a @ b.T.copy().T, a[:, ::2] @ b[::2, ::-1], b.T @ a.T)
    ]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_products_of_sizes_that_tiles_do_not_divide(dtype, rng):
    g = tp.jit(products)
    for m, k, n in [(21, 17, 19), (2, 1, 4), (5, 0, 9), (3, 300, 17), (9, 6, 8), (70, 5, 33)]:
        a, b = (rng.integers(-9, 9, shape).astype(dtype) for shape in ((m, k), (k, n)))
        for found, expected in zip(g(a, b), products(a, b), strict=True):
            np.testing.assert_array_equal(found, expected, strict=True)


def convolutions(a, v):
    return [np.convolve(2 * a, v[::-1], mode) + 1 for mode in ("full", "same", "valid")]


def test_convolutions_of_any_lengths(rng):
    g = tp.jit(convolutions)
    for m, n in [(20, 21), (100, 7), (1, 1), (5, 90), (40, 25), (17, 2)]:
        a, v = (rng.integers(1, 9, size).astype(float) for size in (m, n))
        v[0] = np.inf if m == 40 else v[0]
        for found, expected in zip(g(a, v), convolutions(a, v), strict=True):
            np.testing.assert_array_equal(found, expected, strict=True)
    assert "nt.convolve(" in tp.source(g)


def test_a_contraction_of_many_small_matrices_calls_no_python(rng, monkeypatch):
    def chained(a, b):
        return np.einsum("nij,njk,nk->ni", a, 2 * a, b) + 1

    a, b = rng.normal(size=(3000, 3, 3)), rng.normal(size=(3000, 3))
    g, expected = tp.jit(chained), chained(a, b)
    g(a, b)
    monkeypatch.setattr("transpile_runtime.einsum", None)
    np.testing.assert_allclose(g(a, b), expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("spec", ["ir,jr,kr->ijk", "ni,ij,nj->n", "ai,ij,bj,a->ba", "ij,jk,ki->"])
def test_a_contraction_of_many_operands_goes_by_pairs(spec, rng):
    def f(first, *others):
        return np.sum(np.einsum(spec, first, *others) ** 2)

    def operands(lengths):
        terms = spec.partition("->")[0].split(",")
        return [rng.normal(size=[lengths[label] for label in term]) for term in terms]

    gradient = tp.jit(tp.grad(f))
    for sizes in ([17, 18, 19, 20, 21, 22, 23], [3, 1, 2, 4, 1, 2, 5]):
        given = operands(dict(zip("abijknr", sizes, strict=True)))
        agree(f, *given)
        assert_same(gradient(*given), complex_step(f, *given), 1e-9)
        assert "nt.matmul" in tp.source(gradient, *given)
