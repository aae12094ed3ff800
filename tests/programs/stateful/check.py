"""Run one transform on one program, twice, and judge it against the oracle."""

from __future__ import annotations

import linecache
import sys
import traceback
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from ..random.check import Outcome, Wrong, gist, minimize
from ..random.program import import_text
from .observe import expect_snapshot, expect_values, values, walk
from .oracle import (
    OWNERS,
    SLOPE_TOLERANCE,
    Call,
    Caller,
    Case,
    differentiated,
    solve,
    unpack,
    widened,
    with_copies,
)
from .program import DERIVATIVES

MODES = (*DERIVATIVES, "vmap", "jit")


def weights(size: int) -> np.ndarray:
    """Tangents and cotangents: all different, and exact in single precision."""
    return (np.cos(1 + 2.3 * np.arange(size)) * 64).round() / 64


def like(leaves: list[np.ndarray], flat: np.ndarray) -> list[np.ndarray]:
    parts = np.split(flat, np.cumsum([leaf.size for leaf in leaves])[:-1])
    return [p.reshape(a.shape).astype(a.dtype) for p, a in zip(parts, leaves, strict=True)]


class Transformed:
    """Calls `f` through one transform. A mode gives the result and a check of its derivative."""

    def __init__(self, tp, case: Case, caller: Caller):
        self.tp, self.case, self.caller, self.program = tp, case, caller, case.program
        self.f, self.function = caller.scope["f"], None
        self.varies = np.isin(OWNERS, self.program.varied)

    def expect_slopes(self, what: str, got, expected: list[np.ndarray], call: Call) -> None:
        leaves = [np.asarray(v) for _, v in walk({what: got}) if not isinstance(v, str)]
        scale = 1 + abs(call.jacobian).max()
        tolerance = scale * max(SLOPE_TOLERANCE, 4 * self.case.tolerance)
        expect_values(what, values({what: leaves}), values({what: expected}), tolerance)

    def expect_gradient(self, got, cotangent: np.ndarray, call: Call) -> None:
        parts = unpack(self.program, cotangent @ call.jacobian)
        self.expect_slopes(
            "gradient", got, [np.asarray(parts[k]) for k in self.program.varied], call
        )
        reachable = [value for _, value in walk(self.caller.roots())]
        for k, slope in enumerate(got):
            if isinstance(slope, np.ndarray):
                others = [a for a in [*reachable, *got[:k]] if isinstance(a, np.ndarray)]
                if not slope.flags.writeable or any(np.shares_memory(slope, a) for a in others):
                    raise Wrong("gradient: not an array of its own", f"gradient[{k}]")

    def value_and_grad(self, args: tuple, call: Call):
        self.function = self.function or self.tp.value_and_grad(
            self.f, self.program.varied, has_aux=self.program.has_aux
        )
        result, gradient = self.function(*args)
        return result, lambda: self.expect_gradient(gradient, np.ones(1), call)

    def jvp(self, args: tuple, call: Call):
        direction = weights(len(OWNERS)) * self.varies
        given = unpack(self.program, direction)
        tangents = tuple(t if k in self.program.varied else None for k, t in enumerate(given))
        out, slope, *aux = self.tp.jvp(self.f, args, tangents, has_aux=self.program.has_aux)

        def check_tangent():
            expected = like(differentiated(self.program, call), call.jacobian @ direction)
            given_leaves = (v for _, v in walk({"": slope}) if not isinstance(v, str))
            expected = [a.astype(np.result_type(a, b)) for a, b in zip(expected, given_leaves)]
            self.expect_slopes("tangent", slope, expected, call)
            untouched = values({"tangents": unpack(self.program, direction)})
            expect_values("tangents afterwards", values({"tangents": given}), untouched, 0)

        return ((out, *aux) if aux else out), check_tangent

    def vjp(self, args: tuple, call: Call):
        out, pullback, *aux = self.tp.vjp(self.f, *args, has_aux=self.program.has_aux)

        def check_pullback():
            cotangent = weights(len(call.jacobian))
            parts = [part[()] for part in like(differentiated(self.program, call), cotangent)]
            got = pullback(tuple(parts) if isinstance(out, tuple) else parts[0])
            self.expect_gradient([got[k] for k in self.program.varied], cotangent, call)

        return ((out, *aux) if aux else out), check_pullback

    def vmap(self, args: tuple, call: Call):
        in_axes = tuple(0 if k in self.program.varied else None for k in range(len(args)))
        self.function = self.function or self.tp.vmap(self.f, in_axes)
        return self.function(*args), lambda: None

    def jit(self, args: tuple, call: Call):
        self.function = self.function or self.tp.jit(self.f)
        return self.function(*args), lambda: None


def moments(case: Case, number: int) -> list[dict[str, object]]:
    """Each state that Python passes through in one call."""
    caller, found = case.plain.start(), []

    def trace(frame, event, arg):
        if frame.f_code.co_filename != "<program>":
            return None
        found.append(values(caller.roots()) | constant)
        return trace

    for k in range(number + 1):
        args = caller.prepare(case.inputs[k])
        caller.keep_state()
        names = map(caller.label, "xy") if case.program.mode in DERIVATIVES else ()
        constant = values({name: caller.kept[name] for name in names})
        previous = sys.gettrace()
        sys.settrace(trace if k == number else previous)
        try:
            case.plain.call(caller, args)
        finally:
            sys.settrace(previous)
    return found


def expect_nothing_by_halves(case: Case, caller: Caller, before: dict[str, object]) -> None:
    """A refusal leaves the state as it was, or as Python has it at some line of the call."""
    if "finally:" in str(case.program):  # it runs on the way out, as for any exception
        return
    after = values(caller.roots())
    if case.program.mode == "vmap":  # the examples may each have got to another line
        shared = [path for path in before if path.endswith(f"before call {caller.calls})")]
        before, after = ({path: found[path] for path in shared} for found in (before, after))
    try:
        expect_values("state", after, before, 0)
    except Wrong as change:
        for moment in [] if case.program.mode == "vmap" else moments(case, caller.calls - 1):
            try:
                return expect_values("state", after, moment, case.tolerance)
            except Wrong:
                continue
        raise Wrong("a refusal changes the state by halves", change.args[1]) from None


def expect_error(error: Exception, call: Call) -> None:
    alike = [expected for expected in call.errors if type(expected) is type(error)]
    if not alike:
        raise error
    is_own = all(str(expected) in ("too large", "out of range") for expected in alike)
    if is_own and error.args not in [expected.args for expected in alike]:
        raise Wrong("exception: message", f"Python raises {alike[0]!r}, and not {error!r}")


def expect_result(case: Case, got: dict[str, object], call: Call) -> None:
    """Where paths differ in precision, a transformed result has the higher on all of them."""
    expected = call.result
    if case.program.mode != "jit":
        wide = widened(expected)
        is_double = {path for path, v in got.items() if getattr(v, "dtype", None) == "float64"}
        expected = {path: (wide if path in is_double else expected)[path] for path in expected}
    expect_values("result", got, expected, case.tolerance)


def is_refusal(tp, error: Exception) -> bool:
    return isinstance(error, tp.TranspileError) and "fault of its own" not in str(error)


def play(tp, case: Case, caller: Caller) -> None:
    run = getattr(Transformed(tp, case, caller), case.program.mode)
    derivative_checks: list[Callable[[], None]] = []
    for flat, call in zip(case.inputs, case.calls, strict=False):
        args = caller.prepare(flat)
        caller.keep_state()
        before = values(caller.roots())
        try:
            result, check_derivative = run(args, call)
        except Exception as error:
            if is_refusal(tp, error):
                expect_nothing_by_halves(case, caller, before)
                if call.writes_shared:
                    return
            expect_error(error, call)
        else:
            if call.writes_shared:
                raise Wrong("a write to a shared array is accepted", "expected a TranspileError")
            if call.errors:
                raise Wrong("exception: none", f"Python raises {call.errors[0]!r}")
            expect_result(case, caller.receive(result), call)
            derivative_checks.append(check_derivative)
        for check_derivative in derivative_checks:  # the first must outlast the second call
            check_derivative()
        if call.after:
            expect_snapshot(caller.snapshot(), call.after, case.tolerance)


def check(tp, case: Case, folder: Path) -> Outcome:
    outcome = judge(tp, case, folder)
    if outcome.status == "wrong" and outcome.kind.endswith("are separate"):
        others = (judge(tp, other, folder) for other in with_copies(case))
        return next((other for other in others if other.status != "wrong"), outcome)
    return outcome


def judge(tp, case: Case, folder: Path) -> Outcome:
    module = import_text(str(case.program), f"stateful_{case.program.seed}", folder)
    caller = Caller(case.program, vars(module))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.filterwarnings("error", "jit could not compile")
            play(tp, case, caller)
    except Wrong as error:
        return Outcome("wrong", error.args[0], f"call {caller.calls}: {': '.join(error.args)}")
    except Exception as error:
        if is_refusal(tp, error):
            return Outcome("refused", gist(error), f"call {caller.calls}: {error}")
        detail = f"call {caller.calls}: {traceback.format_exc(limit=-4)}"
        return Outcome("crashed", f"{type(error).__name__}: {gist(error)}", detail)
    finally:
        del sys.modules[module.__name__]
        linecache.cache.pop(module.__file__, None)
        Path(module.__file__).unlink()
    return Outcome("ok")


def shrink(tp, case: Case, folder: Path, outcome: Outcome) -> tuple[Case, Outcome]:
    return minimize(case, outcome, solve, partial(check, tp, folder=folder))
