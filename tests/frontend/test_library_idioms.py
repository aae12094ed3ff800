"""Idioms of published scientific libraries, each reduced to a few lines."""

import collections.abc
import functools
import importlib
import sys
import textwrap
import warnings

import numpy as np
import pytest
import scipy.interpolate
import scipy.ndimage
import scipy.signal
import scipy.spatial
import scipy.stats

import transpile as tp

X = np.array([0.3, 0.7, 1.1])


def check_grad(f, x=X):
    steps = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
    want = np.reshape([(f(x + h) - f(x - h)) / 2e-6 for h in steps], x.shape)
    np.testing.assert_allclose(tp.grad(f)(x), want, rtol=1e-6, atol=1e-7)


def module_from(folder, monkeypatch, name, text):
    (folder / f"{name}.py").write_text(textwrap.dedent(text))
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setitem(sys.modules, name, None)
    del sys.modules[name]
    return importlib.import_module(name)


# Other people's Python


def test_python_function_of_any_package(tmp_path, monkeypatch):
    text = """
        import numpy as np

        def bump(x):
            return np.sum(np.exp(-x * x))
    """
    library = module_from(tmp_path, monkeypatch, "astropy", text)

    def f(x):
        return library.bump(x)

    check_grad(f)


def test_python_function_of_scipy_without_a_rule():
    shape = np.array([[0.0, 0.0], [1.0, 0.2], [0.3, 1.1]])

    def f(x):
        return scipy.spatial.procrustes(shape, np.column_stack([x, x**3]))[2]

    check_grad(f)


def test_compiled_function_reached_through_its_module(tmp_path, monkeypatch):
    pytest.importorskip("numba")
    text = """
        import numba

        @numba.njit
        def cube(x):
            return (x**3).sum()
    """
    library = module_from(tmp_path, monkeypatch, "compiled_helpers", text)

    def f(x):
        return library.cube(x)

    check_grad(f)


# Settings, which are worked out when the code is generated


class Registry(collections.abc.MutableMapping):
    def __init__(self, **entries):
        self.entries = entries

    def __getitem__(self, name):
        return self.entries[name.lower()]

    def __setitem__(self, name, value):
        self.entries[name.lower()] = value

    def __delitem__(self, name):
        del self.entries[name.lower()]

    def __iter__(self):
        return iter(self.entries)

    def __len__(self):
        return len(self.entries)


def cubes(x, scale=1.0):
    return scale * np.sum(x**3)


METHODS = Registry(cubes=cubes)


def test_function_looked_up_in_a_mapping_class():
    def f(x):
        return METHODS["Cubes"](x)

    check_grad(f)


class Backend:
    def __getattr__(self, name):
        return getattr(importlib.import_module("numpy"), name)


xp = Backend()


def test_array_module_found_by_import_module():
    def f(x):
        return xp.sum(xp.sin(x))

    check_grad(f)


def renamed(old_name, new_name):
    def decorate(function, old=old_name, new=new_name):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            if old in kwargs:
                kwargs[new] = kwargs.pop(old)
            return function(*args, **kwargs)

        return wrapper

    return decorate


@renamed("factor", "scale")
def scaled(x, scale=1.0):
    return scale * np.sum(x**2) * (2.0 if x.flags.c_contiguous else 3.0)


def test_refusal_behind_a_decorator_names_its_cause():
    def f(x):
        return scaled(x, scale=2.0)

    check_grad(f)
    with pytest.raises(tp.TranspileError, match="flags"):
        tp.grad(f)(np.repeat(X, 2)[::2])


class Problem:
    def __init__(self):
        self.constraints = 0

    def evaluate(self, x):
        wanted = ["F"]
        if self.constraints > 0:
            wanted.append("G")
        out = {name: None for name in wanted}
        out["F"] = x**2
        return {name: value.reshape(-1, 1) for name, value in out.items() if value is not None}


PROBLEM = Problem()


def test_keys_chosen_by_an_integer_setting():
    def f(x):
        return np.sum(PROBLEM.evaluate(x)["F"])

    check_grad(f)


def test_axis_computed_from_a_default():
    def rows(a, axis=-1):
        target = axis - 1 if axis < 0 else axis + 1
        return np.moveaxis(a, -1, target)

    def f(x):
        return np.sum(rows(np.outer(x, x**2))[0])

    check_grad(f)


# Lines that do not run, or do not matter


def test_globals_in_a_branch_that_is_not_taken():
    def f(x):
        if x[0] > 35 and "warned" not in globals():
            print("too large")
        return np.sum(x**2)

    check_grad(f)


def test_seterr_saved_and_restored():
    def f(x):
        saved = np.seterr(invalid="ignore")
        y = np.sum(x**2)
        np.seterr(**saved)
        return y

    check_grad(f)


def test_naming_a_result_if_it_is_a_series():
    def f(x):
        y = x**2
        try:
            y.name = "squares"
        except AttributeError:
            pass
        return np.sum(y)

    check_grad(f)


def test_warnings_silenced_inside_try():
    def f(x):
        try:
            y = np.arctan(x / x[0])
        except NameError:
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("error")
                    y = np.arctan(x * 2)
            except RuntimeWarning:
                y = x
        return np.sum(y)

    check_grad(f)


class Orbit:
    pass


def test_attribute_set_after_an_early_return():
    def advance(orbit, e):
        if e >= 1.0:
            return 0.0
        orbit.last = e
        return e**2

    def f(x):
        orbit = Orbit()
        orbit.e = x[0]
        return advance(orbit, orbit.e) * orbit.e

    check_grad(f)


class Quiet:
    depth = 0

    def __enter__(self):
        Quiet.depth += 1

    def __exit__(self, *details):
        Quiet.depth -= 1


def reciprocal(x):
    if np.any(x == 0):
        warnings.warn("division by zero", stacklevel=1)
    return 1 / x


def test_callee_that_may_warn_inside_with():
    def f(x):
        with Quiet():
            y = reciprocal(x)
        return np.sum(y)

    check_grad(f)


H = np.array([[1.0, 0.0]])


def correct(x, P, z):
    S = np.dot(np.dot(H, P), H.T) + 0.5
    try:
        K = np.dot(np.dot(P, H.T), np.linalg.inv(S))
    except Exception:
        K = np.dot(np.dot(P, H.T), 1.0 / S)
    KH = np.dot(K, H)
    try:
        rest = np.eye(KH.shape[0]) - KH
    except Exception:
        rest = np.array([1 - KH])
    return x + np.dot(K, z - np.dot(H, x)), np.dot(np.dot(rest, P), rest.T)


def test_handler_of_another_rank_inside_a_loop():
    def f(q):
        x, P = np.zeros(2), np.eye(2)
        for z in np.arange(6.0):
            x, P = correct(x, P + q[0] * np.eye(2), z)
        return np.sum(x**2)

    check_grad(f)
    assert "left out" in tp.explain(tp.grad(f), X)


def test_where_of_unknown_dtype_on_scalars():
    constants = Settings(a=0.2)

    def f(x):
        return np.sum(np.where(x[0] <= 1, x[0] ** 2, constants.a * np.log(x[0])))

    check_grad(f)


# Keywords and functions


def test_require_with_requirements():
    def f(x):
        return np.sum(np.require(x, dtype=float, requirements=["W"]) ** 2)

    check_grad(f)


def test_gaussian_filter_with_output_none():
    def f(x):
        return np.sum(scipy.ndimage.gaussian_filter(x, 1.0, output=None) ** 2)

    check_grad(f)


def test_frames_by_strides():
    def f(x):
        frames = np.lib.stride_tricks.as_strided(x, (len(x) - 1, 2), x.strides * 2)
        return np.sum(frames[:, 0] * frames[:, 1])

    check_grad(f)


def test_normal_density_that_allows_singular():
    def f(x):
        return scipy.stats.multivariate_normal.logpdf(X, None, np.diag(x), True)

    check_grad(f)


def test_arcsin_of_emath():
    def f(x):
        return np.sum(np.emath.arcsin(x / (2 + 0.1j)).real)

    check_grad(f)


class Settings(dict):
    def __getattr__(self, name):
        if name not in self:
            raise AttributeError(name)
        return self[name]


def test_bivariate_spline_evaluated_from_its_knots():
    knots = np.array([0.0, 0.0, 2.0, 2.0])

    def f(x):
        return scipy.interpolate.bisplev(x[0], x[1], [knots, knots, np.arange(4.0) ** 2, 1, 1])

    check_grad(f)


def test_subclass_of_dict_for_settings():
    def f(x):
        return np.sum(Settings(depth=x).depth ** 2)

    check_grad(f)


@pytest.mark.parametrize(
    "apply",
    [
        lambda x: scipy.signal.detrend(x, bp=[2]),
        lambda x: scipy.signal.resample(x, 3, window="hann"),
        lambda x: scipy.signal.resample_poly(x, 3, 2, padtype="line"),
        lambda x: scipy.signal.resample_poly(x, 2, 3, padtype="reflect"),
        lambda x: scipy.signal.resample_poly(x, 3, 2, padtype="mean"),
        lambda x: scipy.ndimage.convolve1d(x, [1.0, 2.0], -1, None, "wrap"),
        lambda x: scipy.ndimage.gaussian_filter(x, 1.0, output=np.empty(5)),
    ],
    ids=["detrend", "resample", "line", "reflect", "mean", "by_position", "output"],
)
def test_keywords_that_a_definition_lacks(apply):
    check_grad(lambda x: np.sum(apply(x) ** 2), np.array([-1.0, 2, 3, -4, 5]))


def test_write_through_ravel_of_a_fortran_array():
    def f(a):
        a.ravel()[0] = 0
        return np.sum(a * a)

    a = np.asfortranarray(np.arange(1.0, 7).reshape(2, 3))
    np.testing.assert_allclose(tp.grad(f)(a), 2 * a)


def test_frames_by_strides_cannot_be_written_through():
    def f(x):
        frames = np.lib.stride_tricks.as_strided(x, (len(x) - 1, 2), x.strides * 2)
        frames[0, 1] = 0.0
        return np.sum(frames**2)

    with pytest.raises(tp.TranspileError):
        tp.grad(f)(X)


def test_result_type_of_a_filtered_array():
    def widest(dtype):
        if isinstance(dtype, tuple):
            return np.result_type(*(widest(d) for d in dtype))
        return np.dtype(dtype)

    def f(x):
        smooth = scipy.ndimage.gaussian_filter(x, 1.0, output=None)
        return np.sum(smooth.astype(widest(smooth.dtype)) ** 2)

    check_grad(f)


# Memoised functions


@functools.cache
def cached_square(x):
    return x * x


def test_cached_helper_of_an_importable_module():
    assert tp.grad(lambda x: cached_square(x) + x)(1.5) == 4


def test_cached_function_keeps_its_first_result():
    settings = {"scale": 2.0}

    @functools.cache
    def first_scale():
        return settings["scale"]

    def f(x):
        return first_scale() * x

    f(1.0)
    settings["scale"] = 7.0
    assert tp.grad(f)(1.0) == 2
