"""Jacobians of fitted models, which are taken as one gradient for each point."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import transpile as tp

RNG = np.random.default_rng(0)
T, NOISE, GROUP = np.linspace(0.1, 5, 7), RNG.normal(size=7), RNG.integers(0, 6, 7)
DESIGN, ONE = RNG.normal(size=(7, 6)), np.array([0.8])
COLUMNS, ROWS = np.meshgrid(np.arange(4.0), np.arange(3.0), sparse=True)
P = np.linspace(0.5, 1.5, 6)


def decay(p):
    return p[0] * np.exp(-p[1] * T) + p[2] * np.sin(p[3] * T + p[4]) + p[5] - NOISE


def peaks_in_place(p):
    total = np.zeros_like(T)
    for height, centre, width in p.reshape(-1, 3):
        total += height * np.exp(-((T - centre) ** 2) / width**2)
    return total


def peaks_from_zero(p):
    total = 0
    for k in range(0, len(p), 2):
        if p[k] > 0.6:
            total = total + p[k] / (1 + (T - p[k + 1]) ** 2)
        else:
            total = total - p[k] * T
    return total


def regression(p):
    return special.expit(DESIGN @ p) * np.exp(p)[GROUP] + p @ DESIGN.T


def image(p):
    return (p[0] * np.exp(-((COLUMNS - p[1]) ** 2 + (ROWS - p[2]) ** 2) / p[3]) + p[4]).ravel()


def grid(p):
    return np.sin(p[0] * COLUMNS.T + p[1] * ROWS.T)


def density(p):
    return p[0] * stats.norm.pdf(T, p[1], p[2]) + np.where(T > p[3], p[4] * T, p[5])


def network(p):
    return np.tanh(T[:, None] * p[:3] + p[3:]).max(axis=1) + np.polyval(p, T)


def stretched(p):
    return np.exp(p[0] * ONE) * T + np.stack([p[1] * T, p[2] * T**2], axis=-1) @ p[3:5]


def filled(p):
    basis = np.ones((len(T), 2))
    basis[:, 1] = np.cos(p[0] * T)
    return basis @ p[1:3]


def normalised(p):
    return decay(p) / decay(p).sum()


def shifted(p):
    y = decay(p)
    return y[1:] - y[:-1] + y[0]


def pairs(p):
    y = decay(p)
    return np.sum(np.tanh(y[:, None] * y), axis=1)


def partly_written(p):
    y = decay(p)
    y[2] = p[0]
    return y


def own_parameter(p):
    return np.sin(p * T[:6]) * p[0]


def recurrence(p):
    y = T * p[0]
    for _ in range(3):
        y = np.sin(y) * p[1] + y[::-1] / len(y)
    return y


MODELS = [
    *(decay, peaks_in_place, peaks_from_zero, regression, image, grid, density, network, stretched),
    *(filled, normalised, shifted, pairs, partly_written, own_parameter, recurrence),
]


def differences(f, p):
    return np.stack([(f(p + h) - f(p - h)) / 2e-6 for h in 1e-6 * np.eye(len(p))], axis=-1)


@pytest.mark.parametrize("f", MODELS)
def test_it_is_the_jacobian(f):
    assert_allclose(tp.jacobian(f)(P), differences(f, P), rtol=1e-6, atol=1e-6, strict=True)


@pytest.mark.parametrize("f", [peaks_in_place, regression, image])
def test_under_jit_and_another_derivative(f):
    assert_allclose(tp.jit(tp.jacfwd(f))(P), differences(f, P), rtol=1e-6, atol=1e-7)

    def size(p):
        return np.sum(tp.jacrev(f)(p) ** 2)

    assert_allclose(tp.grad(size)(P), differences(size, P), rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("count", [0, 1, 5])
def test_trees_of_parameters_and_any_number_of_points(count):
    t, calls = np.arange(float(count)), []

    def f(p):
        calls.append(1)
        return p["gain"] * np.exp(t[:, None] * p["rates"]).sum(axis=1), "note"

    found, note = tp.jacobian(f, has_aux=True)({"gain": 2.0, "rates": np.array([0.1, -0.2])})
    terms = np.exp(t[:, None] * [0.1, -0.2])
    assert_allclose(found["gain"], terms.sum(axis=1), strict=True)
    assert_allclose(found["rates"], 2 * t[:, None] * terms, strict=True)
    assert (note, calls) == ("note", [1])


def test_no_basis_is_made():
    def f(p):
        return np.exp(-((T[:, None] - p) ** 2)).sum(axis=1)

    assert "np.eye" not in tp.source(tp.jacfwd(f), P)


def test_a_sum_over_no_terms_keeps_its_rank():
    def f(p, centres):
        return sum(p[0] * np.sin(T - c) for c in centres) + p[1]

    assert tp.jacobian(f)(P, T).shape == (7, 6)
    assert_allclose(tp.jacobian(f)(P, T[:0]), np.eye(6)[1], strict=True)
