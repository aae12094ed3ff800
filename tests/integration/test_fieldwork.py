"""Each program of `fieldwork`, against finite differences or a loop."""

import copy
import dataclasses
import importlib
import pkgutil

import numpy as np
import pytest

import transpile as tp
from programs import fieldwork

for module in pkgutil.walk_packages(fieldwork.__path__, "programs.fieldwork."):
    importlib.import_module(module.name)


def each(change, tree, *others):
    if dataclasses.is_dataclass(tree):
        return type(tree)(**each(change, *map(vars, (tree, *others))))
    if isinstance(tree, dict):
        return {key: each(change, tree[key], *(o[key] for o in others)) for key in tree}
    if isinstance(tree, list | tuple):
        items = [each(change, *row) for row in zip(tree, *others)]
        return tree._make(items) if hasattr(tree, "_make") else type(tree)(items)
    return change(tree, *others)


def inner(a, b):
    terms = []
    each(lambda x, y: terms.append(np.sum(x * y)), a, b)
    return sum(terms)


def direction(tree, rng):
    """In proportion to each parameter, since some are rates of 1e-17."""

    return each(lambda x: (abs(x) + 0.01 * (x == 0)) * rng.normal(size=np.shape(x) or None), tree)


def moved(tree, step, by):
    return each(lambda x, d: x + by * d, tree, step)


def slope(f, tree, data, step):
    ahead, behind = (f(moved(tree, step, h), *copy.deepcopy(data)) for h in (1e-6, -1e-6))
    return pytest.approx((ahead - behind) / 2e-6, rel=1e-4, abs=1e-8 * abs(ahead))


def grad(f, tree, data, rng, wrap=lambda g: g):
    value, gradient = wrap(tp.value_and_grad(f))(tree, *copy.deepcopy(data))
    assert value == pytest.approx(f(*copy.deepcopy((tree, *data))), rel=1e-9)
    for _ in range(3):
        step = direction(tree, rng)
        assert inner(gradient, step) == slope(f, tree, data, step)


def jit_grad(f, tree, data, rng):
    pytest.importorskip("llvmlite")
    grad(f, tree, data, rng, tp.jit)


def jvp(f, tree, data, rng):
    step = direction(tree, rng)
    _, tangent = tp.jvp(lambda p: f(p, *data), (tree,), (step,))
    assert tangent == slope(f, tree, data, step)


def vmap(f, tree, data, rng):
    examples = [moved(tree, direction(tree, rng), 0.01) for _ in range(3)]
    batch = each(lambda *rows: np.array(rows), *examples)
    expected = [f(*copy.deepcopy((example, *data))) for example in examples]
    np.testing.assert_allclose(tp.vmap(lambda p: f(p, *data))(batch), expected, rtol=1e-8)


REFUSED = {
    "statistics.isotonic_calibration": "`top` may be the same object as `below`",
    "ice.storm_slab_danger": "`self` may be the same object as `layer`",
    "populations.settlement_hierarchy_fit": "shortest_path has no derivative",
    "epidemics.farm_outbreak_likelihood": "`is` cannot be decided",
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_is_not_supported_is_refused(name, rng):
    with pytest.raises(tp.TranspileError, match=REFUSED[name]):
        grad(*fieldwork.CASES[name], rng)


def parameters():
    for k, name in enumerate(name for name in fieldwork.CASES if name not in REFUSED):
        for mode in (grad, jvp, vmap, jit_grad):
            marks = [] if mode is grad and k % 25 == 0 else [pytest.mark.slow]
            yield pytest.param(name, mode, id=f"{mode.__name__}-{name}", marks=marks)


@pytest.mark.parametrize("name, mode", list(parameters()))
def test_program(name, mode, rng):
    mode(*fieldwork.CASES[name], rng)
