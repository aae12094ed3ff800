"""What two calls of a program must do, from plain Python and from central differences.

Where the contract leaves a choice, nothing is compared: whether the result of a derivative or of
`vmap` shares memory, and what the examples of a batch have done when one of them raises.

A derivative leaves its arguments unchanged. So an argument that `f` changes counts as having been
copied first, and whatever `f` stored or returned is that copy. So may one that it would change on
another path (`with_copies`). Any other argument is itself.
"""

from __future__ import annotations

import traceback
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count, product

import numpy as np

from ..random.check import Wrong
from ..random.oracle import LARGEST, Unusable
from .generate import write_program
from .observe import Snapshot, expect_snapshot, expect_values, values, variables, walk
from .program import DERIVATIVES, Program

BATCH = 3
OWNERS = np.array([0, 0, 0, 1, 1, 1, 2])  # the argument that each number of the input goes to
STEP = 1e-6
SLOPE_TOLERANCE = 2e-5
ESCAPES = (ValueError, LookupError, ZeroDivisionError, AssertionError)
NEVER_SKIPPED = ("raise ", "assert ", "LOG.append(")


def unpack(program: Program, flat: np.ndarray) -> tuple:
    """Fresh `(x, y, s)` from one vector, or a batch of them from the rows of a matrix."""
    x, y, s = (flat[..., OWNERS == k].copy() for k in range(3))
    if program.mode != "vmap":
        return x, y, s.item()
    return x, (y if 1 in program.varied else y[0].copy()), s[:, 0].copy()


def stack(results: list):
    first = results[0]
    if isinstance(first, dict):
        return {key: stack([result[key] for result in results]) for key in first}
    if isinstance(first, tuple):
        return tuple(stack(list(column)) for column in zip(*results, strict=True))
    return np.stack(results)


class Caller:
    """Holds on to every argument, to each array of the state, and to the results of `jit`."""

    def __init__(self, program: Program, scope: dict):
        self.program, self.scope = program, scope
        self.kept: dict[str, object] = {}
        self.calls = 0

    def prepare(self, flat: np.ndarray) -> tuple:
        if self.calls:
            self.scope["between"]()
        self.calls += 1
        args = self.scope["arguments"](*unpack(self.program, flat))
        self.kept |= {self.label(name): arg for name, arg in zip("xys", args, strict=False)}
        return args

    def label(self, name: str) -> str:
        return f"({name} of call {self.calls})"

    def keep_state(self) -> None:
        state = variables(self.scope)
        del state["LOG"]
        for path, value in walk(state):
            if isinstance(value, np.ndarray):
                self.kept[f"({path} before call {self.calls})"] = value

    def receive(self, result) -> dict[str, object]:
        found = values({"result": result})
        if self.program.mode == "jit":
            self.kept[self.label("result")] = result
            return found
        return {path: v if isinstance(v, str) else np.asarray(v) for path, v in found.items()}

    def roots(self) -> dict[str, object]:
        roots = variables(self.scope) | self.kept
        if self.program.mode == "vmap":
            roots["LOG"] = sorted(roots["LOG"], key=lambda entry: entry[0])
        return roots

    def snapshot(self) -> Snapshot:
        return Snapshot.of(self.roots(), identities=self.program.mode != "vmap")


@dataclass
class Call:
    result: dict[str, object] = field(default_factory=dict)
    errors: list[Exception] = field(default_factory=list)  # any one of them may come out
    after: Snapshot | None = None  # None if the contract does not say
    writes_shared: bool = False
    jacobian: np.ndarray | None = None  # of the result without its `aux`, in all the input


Copied = tuple[tuple[int, ...], ...]  # the arguments, for each call


class Plain:
    """Runs a program as Python does, each time from a fresh copy of its state."""

    def __init__(self, program: Program, text: str, copied: Copied = ((), ())):
        self.program, self.lines, self.copied = program, text.splitlines(), copied
        self.code = compile(text, "<program>", "exec", dont_inherit=True)

    def start(self) -> Caller:
        scope = {"__name__": __name__}
        exec(self.code, scope)
        return Caller(self.program, scope)

    def attempt(self, caller: Caller, args: tuple, errors: list[Exception]):
        try:
            return caller.scope["f"](*args)
        except ESCAPES as error:
            frames = traceback.walk_tb(error.__traceback__)
            *_, line = (n for frame, n in frames if frame.f_code.co_filename == "<program>")
            if not self.lines[line - 1].lstrip().startswith(NEVER_SKIPPED):
                raise Unusable("what raises may be skipped") from error
            errors.append(error.with_traceback(None))
            return None

    def call(self, caller: Caller, args: tuple, order=range(BATCH)) -> Call:
        call = Call()
        if self.program.mode == "vmap":
            shared = variables(caller.scope) | ({} if 1 in self.program.varied else {"y": args[1]})
            del shared["LOG"]
            before = [(a, a.copy()) for _, a in walk(shared) if isinstance(a, np.ndarray)]
            results = {}
            for k in order:
                example = [a[k] if n in self.program.varied else a for n, a in enumerate(args)]
                results[k] = self.attempt(caller, tuple(example), call.errors)
            call.writes_shared = any((array != old).any() for array, old in before)
            result = None if call.errors else stack([results[k] for k in range(BATCH)])
        else:
            before = [(array, array.copy()) for array in args[:2]]
            copied = self.copied[caller.calls - 1]
            args = tuple(a.copy() if k in copied else a for k, a in enumerate(args))
            result = self.attempt(caller, args, call.errors)
            for name, (array, old) in zip("xy", before, strict=True):
                if self.program.mode in DERIVATIVES and (array != old).any():
                    caller.kept[caller.label(name)] = old
        if not call.errors:
            call.result = caller.receive(result)
        return call

    def observe(self, inputs: np.ndarray, order=range(BATCH)) -> list[Call]:
        caller, calls = self.start(), []
        for flat in inputs:
            args = caller.prepare(flat)
            caller.keep_state()
            calls.append(call := self.call(caller, args, order))
            if self.program.mode == "vmap" and (call.errors or call.writes_shared):
                break
            call.after = caller.snapshot()
        return calls

    def output(self, earlier: np.ndarray, flat: np.ndarray) -> np.ndarray:
        caller = self.start()
        for each in [*earlier, flat]:
            call = self.call(caller, caller.prepare(each))
        if call.errors:
            raise Unusable("an exception is too close")
        return np.concatenate([leaf.ravel() for leaf in differentiated(self.program, call)])

    def jacobian(self, earlier: np.ndarray, flat: np.ndarray) -> np.ndarray:
        steps = STEP * np.eye(len(flat))
        middle = self.output(earlier, flat)
        up = np.array([self.output(earlier, flat + step) - middle for step in steps]).T / STEP
        down = np.array([middle - self.output(earlier, flat - step) for step in steps]).T / STEP
        if not abs(up - down).max() <= SLOPE_TOLERANCE * (1 + min(abs(up).max(), LARGEST)):
            raise Unusable("a kink or a jump is too close")
        return (up + down) / 2


def differentiated(program: Program, call: Call) -> list[np.ndarray]:
    """The arrays of a result, without its `aux`."""
    prefix = "result[0]" if program.has_aux else "result"
    found = [v for path, v in call.result.items() if path.startswith(prefix)]
    return [leaf for leaf in found if isinstance(leaf, np.ndarray)]


@dataclass(frozen=True)
class Case:
    program: Program
    plain: Plain
    inputs: np.ndarray  # one vector for each call, or under `vmap` one matrix
    calls: list[Call]
    tolerance: float


def widened(found: dict[str, object]) -> dict[str, object]:
    single = np.dtype(np.float32)
    return {
        k: v.astype(float) if getattr(v, "dtype", "") is single else v for k, v in found.items()
    }


def insist_alike(first: list[Call], second: list[Call], tolerance: float, reason: str) -> None:
    try:
        for a, b in zip(first, second, strict=True):
            if {type(e) for e in a.errors} != {type(e) for e in b.errors}:
                raise Unusable(reason)
            expect_values("result", widened(a.result), widened(b.result), tolerance)
            if a.after and b.after:
                one, other = (Snapshot(widened(c.after.values), {}) for c in (a, b))
                expect_snapshot(one, other, tolerance)
    except (Wrong, ValueError) as error:
        raise Unusable(reason) from error


@np.errstate(all="raise", under="ignore")
def solve(program: Program, copied: Copied = ((), ())) -> Case:
    """Raises `Unusable`, or whatever the program raises by mistake."""
    text, rng = str(program), np.random.default_rng(program.seed)
    shape = (2, BATCH, len(OWNERS)) if program.mode == "vmap" else (2, len(OWNERS))
    inputs, single = rng.uniform(-1.5, 1.5, shape).round(4), "np.float32" in text
    plain = double = Plain(program, text, copied)
    calls = plain.observe(inputs)
    for call in calls:
        if call.errors and call.writes_shared:
            raise Unusable("either error may come first")
        if program.mode != "jit" and not call.errors:
            kinds = {leaf.dtype.kind for leaf in differentiated(program, call)}
            if not kinds or (program.mode in DERIVATIVES and kinds != {"f"}):
                raise Unusable("the result is not made of floats")
        found = call.result | (call.after.values if call.after else {})
        if not all(isinstance(v, str) or np.abs(v).max() < LARGEST for v in found.values()):
            raise Unusable("values grow too large")

    nudge = 1e-6 * rng.normal(size=shape)
    for nudged in (inputs + nudge, inputs - nudge):
        insist_alike(calls, plain.observe(nudged), 1e-3, "a decision is too close")
    if single:
        double = Plain(program, text.replace("np.float32", "np.float64"), copied)
        insist_alike(calls, double.observe(inputs), 2e-6, "single precision matters")
    tolerance = 5e-5 if single else 1e-9
    if program.mode == "vmap" and not any(call.writes_shared for call in calls):
        backwards = plain.observe(inputs, range(BATCH)[::-1])
        insist_alike(calls, backwards, tolerance / 10, "the order of examples matters")
    if program.mode in DERIVATIVES:
        for k, call in enumerate(calls):
            if not call.errors:
                call.jacobian = double.jacobian(inputs[:k], inputs[k])
    return Case(program, plain, inputs, calls, tolerance)


def with_copies(case: Case) -> Iterator[Case]:
    """The case again, where a derivative has copied arguments that other paths write to."""
    if case.program.mode in DERIVATIVES:
        for copied in list(product([(), (0,), (1,), (0, 1)], repeat=2))[1:]:
            with suppress(Unusable, FloatingPointError):
                yield solve(case.program, copied)


def case_for(seed: int, mode: str) -> Case:
    """The first program of this seed that the oracle can vouch for."""
    for attempt in count():
        try:
            return solve(write_program(seed, mode, attempt))
        except (Unusable, FloatingPointError, TypeError):  # such as floats added into integers
            continue
