"""pandas and xarray values keep their own meaning, and arrays from tables and files have types."""

import runpy
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.special
import scipy.stats
import xarray as xr

import transpile as tp
from transpile.ops import families, registry

W = np.array([0.2, 0.3, 0.5])
TABLE = np.sin(np.arange(18.0) ** 2).reshape(6, 3)
FULL = pd.DataFrame(TABLE, [5, 3, 1, 0, 2, 4], ["t", "y", "z"])
GAPS = FULL.assign(y=FULL.y.where(FULL.index != 1), site=list("ababba"))
GRID = xr.DataArray(GAPS[["t", "y", "z"]].to_numpy()[:3], dims=("time", "site"))
TIME = xr.DataArray(np.arange(3.0), dims="time")


def slopes(f, x, *args, h=1e-6):
    columns = [(f(x + h * e, *args) - f(x - h * e, *args)) / (2 * h) for e in np.eye(len(x))]
    return np.stack([np.asarray(column, float) for column in columns], axis=-1)


def check_grad(f, *args, compile=lambda g: g):
    value, slope = compile(tp.value_and_grad(f))(W, *args)
    np.testing.assert_allclose(value, f(W, *args))
    np.testing.assert_allclose(slope, slopes(f, W, *args), atol=1e-6, equal_nan=False)


def check_jit_grad(f, *args):
    check_grad(f, *args, compile=tp.jit)


def check_jvp(f, *args):
    value, slope = tp.jvp(f, (W, *args), (W[::-1], *[None] * len(args)))
    np.testing.assert_allclose(value, f(W, *args))
    np.testing.assert_allclose(slope, slopes(f, W, *args) @ W[::-1], atol=1e-6)


def check_vmap(f, *args):
    batch = np.stack([W, W[::-1] + 1])
    found = tp.vmap(f, (0, *[None] * len(args)))(batch, *args)
    np.testing.assert_allclose(found, [np.asarray(f(w, *args)) for w in batch])


def check_jit(f, *args):
    np.testing.assert_allclose(tp.jit(f)(W, *args), f(W, *args))


def fit(w, d):
    return w[0] * np.exp(-w[1] * d["t"]) + w[2] - d.y


def by_group(w, d):
    total = 0.0
    for _, rows in d.groupby("site"):
        total += (fit(w, rows) ** 2).mean() * rows["z"].std()
    return total


def by_row(w, d):
    return sum(max(w[0] * row.t, w[1] * row.z) ** 2 for row in d.itertuples())


def changed_in_place(w, d):
    r = fit(w, d)
    alias = r
    r *= w[1]
    r[r > 0.05] = 0.0
    return alias.sum()


def accumulated(w, d):
    total = 0.0
    for k in range(len(w)):
        total = total + w[k] ** 2 * d.iloc[:, k]
    return total.var()


def written_between(w, d):
    t = d["t"].copy()
    first = t.to_numpy()[0]
    t.iloc[0] = 7.0
    return w[0] * first + w[1] * t.to_numpy()[0]


def added_to_an_array(w, d):
    total = plain = np.ones(6)
    total += w[0] * d.t
    return total.var() + plain[0] * total[0]


PANDAS = {
    "sum": lambda w, d: np.sum(fit(w, d) ** 2),
    "mean": lambda w, d: fit(w, d).abs().mean(),
    "var": lambda w, d: fit(w, d).var() + np.var(fit(w, d)) + fit(w, d).std(ddof=2),
    "extremes": lambda w, d: fit(w, d).max() * np.min(fit(w, d)) + fit(w, d).prod(),
    "product": lambda w, d: (d[["t", "z", "t"]] @ w).var() + d.t @ (w[0] * d.z),
    "dot": lambda w, d: d[["t", "y", "z"]].dot(w).std() + np.dot(d.t.iloc[:3], w),
    "frame": lambda w, d: (d[["t", "y", "z"]] * w).mean().sum() + (w[0] * d[["y"]]).sum(axis=1)[3],
    "empty row": lambda w, d: (w[0] * d[["y"]]).mean(axis=1).sum(),
    "centred": lambda w, d: ((w * d.iloc[:, :3] - d.iloc[:, :3].mean()) ** 2)["y"].sum(),
    "to_numpy": lambda w, d: fit(w, d).to_numpy()[0] * np.nansum(fit(w, d).values),
    "label": lambda w, d: fit(w, d)[0] * fit(w, d).iloc[0] + fit(w, d).loc[[2, 3]].sum(),
    "mask": lambda w, d: fit(w, d)[d.t > 0].sum() + fit(w, d).dropna().to_numpy() @ np.arange(5),
    "cumsum": lambda w, d: np.cumsum(fit(w, d)).clip(-1, 1).sum(),
    "ufuncs": lambda w, d: np.maximum(scipy.special.expit(w[0] * d.y), d.z).sum(),
    "converted": lambda w, d: np.sum(scipy.stats.norm.logpdf(d.z, w[0] * d.t, w[1])),
    "where": lambda w, d: np.linalg.norm(np.where(d.t > 0, w[0] * d.t, w[1] * d.z)),
    "constant": lambda w, d: w[0] * np.sum(np.exp(d.y)) + w[1] * np.mean(d.y),
    "made": lambda w, d: (pd.Series(w, index=["t", "y", "z"]) * d.iloc[2, :3].astype(float)).std(),
    "mapped": lambda w, d: (w[0] * d.y.map(np.cos)).mean(),
    "groups": by_group,
    "rows": by_row,
    "in place": changed_in_place,
    "loop": accumulated,
    "added to an array": added_to_an_array,
    "written between": written_between,
}
XARRAY = {
    "broadcast": lambda w, t, y: np.sum((w[0] * np.exp(-w[1] * t) + w[2] - y) ** 2),
    "transposed": lambda w, t, y: ((w[0] * y.T - t).mean("site") ** 2).sum(),
    "var": lambda w, t, y: float((w * y).var()) + (w[0] * y).std("time", ddof=1).values @ w,
    "product": lambda w, t, y: ((w[0] * t) @ y.fillna(1)).max().item(),
    "isel": lambda w, t, y: ((w[0] * y).isel(site=0) * t).sum() + (w[1] * y)[0, 2],
}
CHECKS = [
    check_grad,
    *(
        pytest.param(check, marks=pytest.mark.slow)
        for check in (check_jvp, check_vmap, check_jit, check_jit_grad)
    ),
]


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("name", PANDAS)
def test_pandas_means_what_it_does_in_python(name, check):
    check(PANDAS[name], GAPS)


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("name", XARRAY)
def test_xarray_means_what_it_does_in_python(name, check):
    check(XARRAY[name], TIME, GRID)


def squares(w, t, y):
    return np.sum((w[0] * np.exp(-w[1] * t) + w[2] - y) ** 2)


def test_jit_keeps_the_meaning_of_a_series():
    check_jit(squares, GAPS.t, GAPS.y.sort_values())


@pytest.mark.parametrize("check", [check_grad, check_vmap, check_jit_grad])
def test_labels_in_another_order_are_refused_at_their_line(check):
    check(squares, FULL.t, FULL.y)
    with pytest.raises(tp.TranspileError, match=r"(?s)in squares.*np\.exp.*to_numpy"):
        check(squares, FULL.t, FULL.y.sort_values())


def test_a_handler_does_not_catch_a_refusal():
    def f(w, t, y):
        try:
            return (w[0] * t - y).sum()
        except Exception:
            return 0.0 * w[0]

    with pytest.raises(tp.TranspileError, match="to_numpy"):
        tp.grad(f)(W, FULL.t, FULL.y.sort_values())


def updates_in_place(w, d):
    r = w[0] * d.t
    r.update(d.z)
    return r.iloc[0]


class Hidden:
    """A table that the compiler cannot look into."""

    load = staticmethod(eval("lambda: GAPS.y"))


@pytest.mark.parametrize(
    "f",
    [
        lambda w, d: (w[0] * d.t).rolling(2).mean().sum(),
        lambda w, d: np.flip(w[0] * d.t)[0],
        lambda w, d: (w[0] * Hidden.load()).var(),
        updates_in_place,
    ],
)
def test_what_is_not_followed_is_refused(f):
    with pytest.raises(tp.TranspileError, match="to_numpy"):
        tp.grad(f)(W, GAPS)


def test_a_labelled_extra_result_keeps_its_labels():
    def f(w, d):
        r = fit(w, d)
        return (r**2).sum(), r

    pd.testing.assert_series_equal(tp.grad(f, has_aux=True)(W, GAPS)[1], f(W, GAPS)[1])


def numpy_functions():
    families.load("numpy")
    defined = [f for f in registry.DEFINITIONS if callable(f) and hasattr(f, "__name__")]
    own = [f for f in defined if any(getattr(m, f.__name__, None) is f for m in (np, np.linalg))]
    return sorted((f for f in own if "empty" not in f.__name__), key=lambda f: f.__name__)


@pytest.mark.slow
@pytest.mark.parametrize("data", [GAPS.y, GAPS[["t", "y"]], GRID], ids=lambda x: type(x).__name__)
def test_every_numpy_function_of_labelled_data_is_right_or_refused(data):
    wrong, followed = [], 0
    for function in numpy_functions():

        def f(w, data):
            return np.sum(np.asarray(np.var(function(w[0] * data) * 1.0)))

        with warnings.catch_warnings(action="ignore"):
            try:
                expected = f(W, data)
            except Exception:
                continue
            try:
                found = tp.jvp(f, (W, data), (W, None))[0]
            except tp.TranspileError as error:
                assert "fault of its own" not in str(error), function
                continue
        followed += 1
        if not np.allclose(found, expected, equal_nan=True):
            wrong.append(function.__name__)
    assert followed > 30 and not wrong


def residuals(w, table):
    return w[0] * np.exp(-w[1] * table["t"].to_numpy()) + w[2] - table.z.values


def test_columns_have_a_dtype_and_a_rank():
    np.testing.assert_allclose(tp.jacobian(residuals)(W, GAPS), slopes(residuals, W, GAPS))
    g = tp.jit(tp.grad(lambda w, table: np.sum(residuals(w, table) ** 2)))
    assert "uncompiled" not in tp.explain(g, W, GAPS) and "fused" in tp.explain(g, W, GAPS)


def test_new_data_in_a_table_is_read_and_generates_no_code():
    table, g = FULL.copy(), tp.jacobian(residuals)
    g(W, table)
    table["t"] = np.arange(6.0)
    misses = tp.cache_info().misses
    np.testing.assert_allclose(g(W, table), slopes(residuals, W, table), atol=1e-8)
    assert tp.cache_info().misses == misses


def test_an_export_reads_its_table(tmp_path):
    def loss(w, d):
        return np.sum(residuals(w, d) ** 2) + fit(w, d).var()

    name = tp.export(tp.grad(loss), tmp_path / "fitted.py", W, FULL)
    exported = runpy.run_path(str(tmp_path / "fitted.py"))[name]
    np.testing.assert_allclose(exported(W, GAPS), slopes(loss, W, GAPS), atol=1e-6)


def spread(w, path):
    data = np.load(path)
    data -= 1.0
    return np.std(data @ w) + np.load(path)[0] @ w


@pytest.mark.parametrize("check", [check_grad, check_jit_grad, check_vmap])
def test_a_file_is_read_at_each_call(check, tmp_path):
    path = str(tmp_path / "table {0}.npy")
    for scale in (1, 2):
        np.save(path, scale * TABLE)
        check(spread, path)
    with pytest.raises(FileNotFoundError):
        tp.grad(spread)(W, path + "x")


def test_a_file_that_the_function_writes_is_read_afterwards(tmp_path):
    def f(w, path):
        total = 0.0
        for k in range(3):
            total += np.sum(w * np.load(path))
            np.save(path, np.full(3, k + 1.0))
        return total

    path = str(tmp_path / "state.npy")
    np.save(path, np.full(3, 10.0))
    np.testing.assert_allclose(tp.grad(f)(W, path), 13.0)


ROWS = {
    "itertuples": lambda w, d: sum(
        (w[0] * r.t - r.z) ** 2 for r in d.itertuples() if r.site != "a"
    ),
    "zip": lambda w, d: sum((w[0] * t - z) ** 2 for t, z in zip(d["t"], d.z)),
    "records": lambda w, d: sum(w[0] ** 2 * row["t"] for row in d.to_dict("records")),
    "tolist": lambda w, d: sum(w[0] ** 2 * t for t in d["t"].tolist()),
    "items": lambda w, d: sum(w[k % 3] ** 2 * t for k, t in d["t"].items()),
}


@pytest.mark.parametrize("name", ROWS)
def test_the_rows_of_a_table_have_types_and_generate_no_code(name):
    f, sources = ROWS[name], set()
    g = tp.grad(f)
    for table in GAPS, GAPS[::-1][:4], pd.concat([GAPS] * 5):
        np.testing.assert_allclose(g(W, table), slopes(f, W, table), atol=1e-7)
        sources.add(tp.source(g))
    assert len(sources) == 1
    assert "rt.cast" not in sources.pop()


def test_a_list_from_a_table_is_new_each_time():
    def f(w, d):
        total = 0.0
        for k in range(len(w)):
            times = d["t"].tolist()
            times[0] += 1.0
            times.append(w[k])
            total += w[k] * sum(times)
        return total

    np.testing.assert_allclose(tp.grad(f)(W, FULL), FULL.t.sum() + 1 + 2 * W)


@pytest.mark.parametrize("count", [12, 30])
def test_columns_that_are_named_by_a_list(count):
    def f(w, d, names):
        return np.sum(w[0] * d[names].to_numpy()) + sum(w[1] * d[name].sum() for name in names)

    names = ["t", "y", "z"] * (count // 3)
    np.testing.assert_allclose(tp.grad(f)(W, FULL, names), slopes(f, W, FULL, names), atol=1e-7)


def test_a_reversed_series_goes_by_its_labels():
    def f(w, d):
        return sum(k * t * w[0] for k, t in enumerate(reversed(d["t"])))

    np.testing.assert_allclose(tp.grad(f)(W, FULL), slopes(f, W, FULL), atol=1e-7)
