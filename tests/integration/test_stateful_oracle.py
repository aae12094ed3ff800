"""The oracle, judge and shrinker of the random programs with state, tested without the compiler."""

from copy import deepcopy
from dataclasses import replace
from functools import partial
from types import FunctionType, SimpleNamespace

import numpy as np
import pytest

from programs.random.program import Statement
from programs.stateful.check import MODES, check, shrink
from programs.stateful.generate import write_program
from programs.stateful.oracle import case_for, solve, stack


class Refusal(Exception):
    pass


def twin(f):
    """`f` on a copy of its module's state as it is now."""
    memo, scope = {}, {}
    for name, value in f.__globals__.items():
        if isinstance(value, FunctionType) and value.__closure__:
            cells = tuple(type(c)(deepcopy(c.cell_contents, memo)) for c in value.__closure__)
            value = FunctionType(value.__code__, scope, closure=cells)
        elif isinstance(value, np.ndarray | list | dict) or name == "box":
            value = value if name.startswith("__") else deepcopy(value, memo)
        scope[name] = value
    return FunctionType(f.__code__, scope)


def leaves(result):
    return list(result) if isinstance(result, tuple) else [result]


def differences(f, args, has_aux):
    """The Jacobian, or None if `f` raises."""

    def output(flat):
        result = twin(f)(flat[:3].copy(), flat[3:6].copy(), float(flat[6]))
        return np.hstack(leaves(result[0] if has_aux else result))

    flat = np.hstack(args)
    try:
        return np.array([output(flat + h) - output(flat - h) for h in 1e-6 * np.eye(7)]).T / 2e-6
    except (ValueError, LookupError, ZeroDivisionError, AssertionError):
        return None


def on_copies(f, args):
    """Call `f` on copies of the arguments that it changes."""
    trial = deepcopy(args)
    try:
        twin(f)(*trial)
    except (ValueError, LookupError, ZeroDivisionError, AssertionError):
        pass
    return f(*(a if np.all(a == b) else a.copy() for a, b in zip(args, trial)))


def vjp(f, *args, has_aux=False):
    jacobian = differences(f, args, has_aux)
    result = on_copies(f, args)

    def pullback(cotangent):
        flat = np.hstack(leaves(cotangent)) @ jacobian
        return flat[:3].copy(), flat[3:6].copy(), flat[6]

    return (result[0], pullback, result[1]) if has_aux else (result, pullback)


def jvp(f, args, tangents, has_aux=False):
    jacobian = differences(f, args, has_aux)
    result = on_copies(f, args)
    out, *aux = result if has_aux else [result]
    flat = iter(jacobian @ np.hstack([np.zeros(3) if t is None else t for t in tangents]))
    slopes = [np.fromiter(flat, float, np.size(a)).reshape(np.shape(a)) for a in leaves(out)]
    return out, slopes, *aux


def value_and_grad(f, argnums, has_aux=False):
    def function(*args):
        out, pullback, *aux = vjp(f, *args, has_aux=has_aux)
        return (out, *aux) if aux else out, [pullback(1.0)[k] for k in argnums]

    return function


def vmap(f, in_axes):
    def function(*args):
        example = lambda k: [a if axis is None else a[k] for a, axis in zip(args, in_axes)]
        results = {k: f(*example(k)) for k in (1, 2, 0)}
        return stack([results[k] for k in range(3)])

    return function


def python(**faults):
    """Plain Python and differences in the role of the compiler."""
    modes = dict(value_and_grad=value_and_grad, jvp=jvp, vjp=vjp, vmap=vmap, jit=lambda f: f)
    return SimpleNamespace(TranspileError=Refusal, **modes | faults)


def suits_python(case):
    """Differences need double precision, `twin` cannot copy views, and a loop refuses nothing."""
    if case.program.mode in ("jit", "vmap"):
        return not any(call.writes_shared for call in case.calls)
    arrays = [view for call in case.calls for view in call.after.sharing.values()]
    return "float32" not in str(case.program) and "share memory" not in arrays


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "seeds", [range(20), pytest.param(range(20, 300), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_plain_python_is_right(mode, seeds, tmp_path):
    cases = [case for seed in seeds if suits_python(case := case_for(seed, mode))]
    assert len(cases) > len(seeds) / 3
    outcomes = {case.program.seed: check(python(), case, tmp_path) for case in cases}
    assert {seed: found for seed, found in outcomes.items() if found.status != "ok"} == {}


def test_programs_are_repeatable_and_use_every_construct():
    texts = [str(write_program(seed, mode, 0)) for mode in ("jit", "vmap") for seed in range(100)]
    assert texts[:20] == [str(write_program(seed, "jit", 0)) for seed in range(20)]
    constructs = ["while ", "break", "nonlocal", "global ", "finally:", "except KeyError", "out="]
    constructs += ["@dataclass", "box.step(", "level[", "np.float32", "counts[", "stats.calls +="]
    assert [word for word in constructs if not any(word in text for text in texts)] == []


SMALL = """
box = SimpleNamespace(a=np.zeros(3), b=None, count=0)

def arguments(x, y, s):
    return x, y, s

def between():
    pass

def f(x, y, s):
    box.a += x
    box.b = box.a
    box.count += 1
    x[0] = s * y[0]
    LOG.append((s, x[1]))
    {last}
    return box.a @ x
"""


def small_case(mode, last=""):
    text = SMALL.format(last=last)
    program = write_program(0, mode, 0)
    return solve(replace(program, definitions=(Statement(text),), varied=(0, 1, 2), has_aux=False))


def with_fault(fault):
    """A `jit` that runs a statement after the plain function."""

    def function(f, x, y, s):
        scope = f.__globals__ | {"x": x, "result": f(x, y, s), "Refusal": Refusal}
        exec(fault, scope)
        return scope["result"]

    return python(jit=lambda f: partial(function, f))


@pytest.mark.parametrize(
    ("fault", "status", "kind"),
    [
        ("pass", "ok", ""),
        ("result += 1e-6", "wrong", "result: value"),
        ("result *= np.nan", "wrong", "result: value"),
        ("result = np.array(result)", "wrong", "result: array or scalar"),
        ("x[0] = 0", "wrong", "state: value"),
        ("box.count = float(box.count)", "wrong", "state: dtype"),
        ("LOG.append(LOG[-1])", "wrong", "state: structure"),
        ("box.b = box.a.copy()", "wrong", "arrays that are one array are separate"),
        ("box.b = box.a[::-1]", "wrong", "state: value"),
        ("box.a = box.b = box.a.copy()", "wrong", "arrays that are one array are separate"),
        ("raise Refusal('no')", "refused", "no"),
        ("box.a[:] = 0; raise Refusal('no')", "wrong", "a refusal changes the state by halves"),
        ("raise Refusal('a fault of its own')", "crashed", "Refusal: a fault of its own"),
        ("raise KeyError", "crashed", "KeyError: "),
    ],
)
def test_planted_faults(fault, status, kind, tmp_path):
    outcome = check(with_fault(fault), small_case("jit"), tmp_path)
    assert (outcome.status, outcome.kind) == (status, kind)


def test_an_exception_must_come_out_and_leave_the_writes_before_it(tmp_path):
    case = small_case("jit", 'raise ValueError("too large")')
    assert check(python(), case, tmp_path).status == "ok"
    assert check(python(jit=lambda f: lambda *_: 0.0), case, tmp_path).kind == "exception: none"
    assert check(python(jit=twin), case, tmp_path).status == "wrong"


def test_a_derivative_must_be_right_and_leave_its_arguments_alone(tmp_path):
    def writing(f, *args, has_aux):
        found = vjp(f, *args)
        args[0][0] = 7
        return found

    def steeper(f, *args, has_aux):
        out, pullback = vjp(f, *args)
        return out, lambda cotangent: pullback(1.01 * cotangent)

    case = small_case("vjp")
    kinds = [check(python(vjp=fault), case, tmp_path).kind for fault in (vjp, writing, steeper)]
    assert kinds == ["", "state: value", "gradient: value"]


def test_a_write_to_a_shared_array_must_be_refused(tmp_path):
    def refuse(f, in_axes):
        raise Refusal

    case = small_case("vmap")
    assert check(python(), case, tmp_path).status == "wrong"
    assert check(python(vmap=refuse), case, tmp_path).status == "ok"


def test_shrinking_keeps_only_what_the_failure_needs(tmp_path):
    def jit(f):
        if "copyto" in f.__code__.co_names:
            raise Refusal
        return f

    tp = python(jit=jit)
    cases = (case_for(seed, "jit") for seed in range(200))
    case = next(case for case in cases if check(tp, case, tmp_path).status == "refused")
    small, outcome = shrink(tp, case, tmp_path, check(tp, case, tmp_path))
    assert outcome.status == "refused"
    assert "np.copyto" in str(small.program)
    assert len(small.program.definitions[-1].body) <= 3 < len(case.program.definitions[-1].body)
