"""What we emit, against the real CuPy and NVRTC. Neither needs a GPU for this."""

import ast
import importlib
import inspect
import operator
import pathlib
import re
import sys

import numpy as np
import pytest

import transpile as tp
import transpile_runtime as rt
from support import devices
from support.device_double.streams import activity

sys.path.append(str(pathlib.Path(__file__).parents[2] / "benchmarks"))
workloads = importlib.import_module("workloads")


def numpy_calls(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Call) and (text := ast.unparse(node.func)).startswith("np."):
            if text.replace(".", "").isidentifier():
                yield text.removeprefix("np."), node


def test_the_helpers_call_only_what_the_real_cupy_takes():
    files = {inspect.getfile(x) for x in vars(rt).values() if inspect.isfunction(x)}
    with devices.device("installed"):
        xp = importlib.import_module("transpile_runtime.gpu.functions")
        calls = [call for file in files for call in numpy_calls(pathlib.Path(file))]
        assert len(calls) > 100
        for name, call in calls:
            operator.attrgetter(name)(xp)
            function = (xp.SUPPLIED | xp.EXTENDED).get(f"numpy.{name}") or xp.counterpart(
                f"numpy.{name}"
            )
            if inspect.isfunction(function):
                keywords = [k.arg for k in call.keywords if k.arg]
                inspect.signature(function).bind_partial(*call.args, **dict.fromkeys(keywords))


def assert_compiles(sources):
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc", reason="NVRTC is not installed")
    for source in sources:
        _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
        options = [b"--gpu-architecture=sm_80", b"--std=c++11", b"--fmad=false"]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
        nvrtc.nvrtcGetProgramLog(program, log)
        nvrtc.nvrtcDestroyProgram(program)
        assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode() + source


NAMES = dict.fromkeys([*workloads.NAMES, "transformer", "long_rows"])
QUICK = ("elementwise", "kepler")


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[] if n in QUICK else pytest.mark.slow) for n in NAMES]
)
def test_workload_kernels_compile_with_nvrtc(name):
    workload = workloads.load(name)
    g, args = workload.with_transpile(tp, *workload.inputs(np.random.default_rng(0)))
    with devices.device("double") as cp:
        text = tp.source(tp.jit(g), *devices.moved(args, lambda x: devices.to_device(cp, x)))
        prelude = importlib.import_module("transpile_runtime.gpu.prelude").PRELUDE
    sources = re.findall(r'gpu.\w+\("\w+", """(.*?)"""\)', text, re.DOTALL)
    assert sources
    assert_compiles([prelude + "".join(sources)])
    with devices.device("installed") as cupy:
        for dotted in set(re.findall(r"\bcp\.([\w.]+)", text)):
            operator.attrgetter(dotted)(cupy)


def every_function(x, y, k):
    a = np.sin(x) + np.cos(x) + np.tan(x) + np.sinh(x) + np.cosh(x) + np.tanh(x) + np.arctan(x)
    a += np.arcsin(y) + np.arccos(y) + np.arcsinh(x) + np.arccosh(1 + y) + np.arctanh(y)
    a += np.exp(x) + np.exp2(x) + np.expm1(x) + np.log(y) + np.log2(y) + np.log10(y) + np.log1p(y)
    a += np.sqrt(y) + np.cbrt(x) + np.hypot(x, y) + np.arctan2(x, y) + y**x + np.logaddexp(x, y)
    b = x // y + x % y + np.fmod(x, y) + np.copysign(y, x) + np.floor(x) + np.ceil(x) + np.rint(x)
    b += np.maximum(x, y) + np.minimum(x, 0) + abs(x) + np.sign(x) + np.isfinite(x) + np.trunc(x)
    c = k // 3 + k % -3 + (k * k) ** 2 + (1 << (k & 7)) + (k >> 1) + (k ^ 5) + (k | 2) + ~k
    return a, b, c + np.maximum(k, 0), (x > y) & ~(k == 2), np.where(x > 0, -np.inf, np.nan)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_every_elementwise_function_compiles_and_agrees(dtype, rng):
    args = (
        rng.normal(size=9).astype(dtype),
        rng.uniform(0.2, 0.9, 9).astype(dtype),
        np.arange(-4, 5),
    )
    with devices.device("double") as cp:
        activity.clear()
        found = devices.through_device(cp, tp.jit(every_function))(*args)
    for actual, expected in zip(found, every_function(*args), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=300 * np.finfo(dtype).eps, strict=True)
    assert len(activity.kernels) == 1
    assert_compiles(launch.source for launch in activity.kernels)
