"""Functions that a CPU kernel reaches in C or in a routine, where it would else call Python.

Each rule returns `None` for a node that is not its own.
"""

from __future__ import annotations

import math
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from transpile.backend.loops import nests
from transpile.backend.loops.array_rules import converted
from transpile.backend.loops.dependence import VECTOR_FUNCTIONS
from transpile.backend.loops.formulas import Number
from transpile.backend.loops.indexing import as_size
from transpile.backend.loops.nests import FLOAT, Apply, Expr, Index
from transpile.backend.loops.speculation import is_global, larger, quotient
from transpile.backend.loops.triangles import by_triangle
from transpile.backend.loops.views import View, over
from transpile.definitions.numpy import fft
from transpile.definitions.numpy.calculus import CONVOLVE
from transpile.definitions.numpy.correlation import CORRELATE, WINDOW_SUMS
from transpile.ir import Node, array_type, sizes
from transpile.ir.sizes import Size
from transpile.ops.common import with_size
from transpile_runtime.native.libraries import word_for
from transpile_runtime.native.workspace import LONGEST_SIGNAL, MOST_LANES, NORMS

if TYPE_CHECKING:
    from transpile.backend.loops.lowering import Lowering

IN_LIBM: dict[Any, str] = {math.lgamma: "lgamma", math.gamma: "tgamma"}
CORRELATIONS = {CORRELATE: "correlate", WINDOW_SUMS: "window_sums"}
SIGNS = {fft.FFT: 1, fft.RFFT: 1, fft.IFFT: -1, fft.IRFFT: -1}


def in_c(w: Lowering, node: Node) -> View | None:
    args = [w.operand(x) for x in node.args]
    if node.op in SIGNS:
        return _fourier(w, node, *args)
    if node.op is CONVOLVE:
        return _convolution(w, node, *args)
    if len(node.results) > 1 or not all(isinstance(x, View) and x.dtype.kind != "c" for x in args):
        return None
    return _special(w, node, args) or _triangular(w, node, args)


def _convolution(w: Lowering, node: Node, a: View, v: View, mode: str) -> View | None:
    dtype = array_type(node.result).dtype
    if dtype is None or dtype.kind != "f":
        return None
    a, v = (x if x.dense else w.copy(x) for x in (converted(w, a, dtype), converted(w, v, dtype)))
    (m,), (n,) = a.shape, v.shape
    w.at_least(m, 1)
    w.at_least(n, 1)
    if mode == "full":
        length = m + n - 1
    else:
        length = (m - n if w.speculation.decides(m - n) else larger(m - n, n - m)) + 1
    result = w.empty(dtype, (length,))
    w.add(nests.Request("convolve", None, (a.strided(), v.strided()), (result.strided(),)))
    return result


def has_routine(node: Node) -> bool:
    """Whether this correlates matrices of floats. Other ranks and dtypes go by the op's loops."""
    kind = array_type(node.result) if node.op in CORRELATIONS else None
    return kind is not None and kind.rank == 2 and kind.kind == "f"


def correlation(w: Lowering, node: Node) -> View:
    kind: Any = node.result.type
    given = [converted(w, w.operand(x), kind.dtype) for x in node.args[:2]]
    a, kernel = (x if x.dense else w.copy(x) for x in given)
    shape = tuple(n - k + 1 for n, k in zip(a.shape, kernel.shape, strict=True))
    for size in shape:
        w.at_least(size, 0)
    result = w.empty(kind.dtype, shape)
    inputs = a.strided(), kernel.strided(), *node.args[2:]
    w.add(nests.Request(CORRELATIONS[node.op], None, inputs, (result.strided(),)))
    return result


def _fourier(w: Lowering, node: Node, a: View, length: View | None = None) -> View | None:
    axis, dtype = (node.kwargs.get("axis") or -1) % len(a.shape), array_type(node.result).dtype
    norm, is_real = node.kwargs.get("norm") or "backward", node.op is fft.RFFT
    if norm not in NORMS or (is_real and a.dtype.kind == "c"):
        return None
    n = a.shape[axis] if length is None else as_size(w, length)
    w.speculation.take_natural(n)
    w.at_least(n, 1)
    a = converted(w, a, np.finfo(dtype).dtype if is_real else np.result_type(dtype, 1j))
    result = w.empty(dtype, with_size(a.shape, axis, quotient(n, 2) + 1 if is_real else n))

    def in_three_axes(x: View) -> nests.Strided:
        assert x.buffer is not None
        shape = math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])
        return over(x.buffer, shape).strided()

    source, (table, room) = in_three_axes(a if a.dense else w.copy(a)), _fourier_tables(w, n)
    inputs = source, n, SIGNS[node.op], NORMS.index(norm), table
    w.add(nests.Request("fourier", None, inputs, (room, in_three_axes(result))))
    return result


def _fourier_tables(w: Lowering, n: Size) -> tuple[nests.Strided, nests.Strided]:
    """The roots of unity, and room to work in. For a global length they are made only once."""
    if n in w.fourier_tables:
        return w.fourier_tables[n]
    length = sizes.clamp(n - sizes.clamp(n - LONGEST_SIGNAL))
    table = w.empty(np.dtype(complex), (length,), "roots").strided()
    room = w.empty(FLOAT, (4 * MOST_LANES * (length + 1),), "rows").strided()
    filling = nests.Request("roots", None, (), (table,))
    if is_global(n):
        w.prologue.append(filling)
        w.fourier_tables[n] = table, room
    else:
        w.add(filling)
    return table, room


def _name_in_special(node: Node) -> str:
    name, module = getattr(node.op.ufunc, "__name__", ""), sys.modules.get("scipy.special")
    return name if name and getattr(module, name, None) is node.op.ufunc else ""


def is_vector_function(node: Node) -> bool:
    return _name_in_special(node) in VECTOR_FUNCTIONS and array_type(node.result).kind == "f"


def _special(w: Lowering, node: Node, args: list[View]) -> View | None:
    """An integer is left alone, since many of these have another routine for it."""
    op, name = node.op, _name_in_special(node)
    dtype = array_type(node.result).dtype
    if not op.elementwise or node.kwargs or dtype is None or dtype.kind != "f":
        return None
    if is_vector_function(node):
        x = converted(w, args[0], dtype)
        return w.build(dtype, x.shape, lambda at: Apply(name, (x.at(at),), dtype))
    if dtype != FLOAT:
        return None
    leading: tuple[str, ...]
    if op.function in IN_LIBM:
        name, leading = IN_LIBM[op.function], ()
    elif name and (len(args) == 1 or all(x.dtype == FLOAT for x in args)):
        name, leading = "special", (name,)
        if not word_for(f"special_{len(args)}_{leading[0]}"):
            return None
    else:
        return None
    shape = w.common_shape(*(x.shape for x in args))
    views = [converted(w, x, FLOAT).broadcast(shape) for x in args]

    def element(at: Index) -> Expr:
        value: Expr = Apply(name, (*leading, *(x.at(at) for x in views)), FLOAT)
        if not leading:  # where the result is not finite, `math` raises
            value = w.hold(value, FLOAT)
            w.check((abs(Number(value, FLOAT)) < math.inf).expr)
        return value

    return w.build(FLOAT, shape, element)


def _triangular(w: Lowering, node: Node, args: list[View]) -> View | None:
    """By NumPy's BLAS, since the idle threads of SciPy's would slow the products around it."""
    function = getattr(sys.modules.get("scipy.linalg"), "solve_triangular", None)
    dtype, lower = array_type(node.result).dtype, node.kwargs.get("lower", False)
    if (
        function is None
        or node.op.function is not function
        or node.kwargs.get("check_finite", True)
    ):
        return None
    a, b = (converted(w, x, dtype) for x in args)
    if len(a.shape) != 2 or len(b.shape) > 2 or type(lower) is not bool or not word_for("dtrsm"):
        return None
    n = w.equate(*a.shape)
    w.nest((n,), lambda at: w.check(Number(a.at((*at, *at)), dtype).test("not_equal", 0).expr))
    return by_triangle(w, "solve_triangular", a, b, lower)
