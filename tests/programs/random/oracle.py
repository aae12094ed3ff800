"""Right answers for a program, from Python itself and from the complex step.

The program's twin is its own text run on complex numbers, with every decision taken on real parts.
Along one path it is analytic, so `f(x + ih).imag / h` is its derivative to rounding.
"""

from __future__ import annotations

import ast
import cmath
import operator
from dataclasses import dataclass
from functools import partial
from itertools import count

import numpy as np

from .generate import write_program
from .program import BATCH, SHAPES, Program

STEP = 1e-30
MARGIN = 1e-6  # a decision closer than this could go the other way with other rounding
LARGEST = 1e3  # of any value or slope that is compared
COMPARISONS = {
    "Lt": operator.lt,
    "LtE": operator.le,
    "Gt": operator.gt,
    "GtE": operator.ge,
    "Eq": operator.eq,
}
SPLITS = np.cumsum([np.prod(shape, dtype=int) for shape in SHAPES])


class Unusable(Exception):
    """The program has no answer that can be trusted at these inputs."""


def unpack(flat):
    """Fresh arguments `(x, w, s)` from one vector."""
    parts = np.split(flat.copy(), SPLITS[:-1])
    return tuple(part.reshape(shape).copy()[()] for part, shape in zip(parts, SHAPES, strict=True))


class Rewrite(ast.NodeTransformer):
    def visit_Import(self, node):
        return None

    def visit_Compare(self, node):
        self.generic_visit(node)
        kinds = ast.Constant(tuple(type(op).__name__ for op in node.ops))
        return ast.Call(ast.Name("compare", ast.Load()), [kinds, node.left, *node.comparators], [])

    def visit_Assign(self, node):
        """NumPy leaves some writes from overlapping memory undefined. With a copy here, such a
        program differs from its twin, and is thrown out."""
        self.generic_visit(node)
        if isinstance(node.targets[0], ast.Subscript):
            node.value = ast.Call(ast.Name("detach", ast.Load()), [node.value], [])
        return node


class Twin:
    """Also stands in for `np` in the twin's text: it makes complex arrays in place of real ones."""

    def __init__(self, program: Program):
        self.path = []
        self.add = np.add
        self.maximum, self.minimum = partial(self.choose, 1), partial(self.choose, -1)
        self.max, self.min = partial(self.extreme, 1), partial(self.extreme, -1)
        scope = {
            "np": self,
            "math": cmath,
            "compare": self.compare,
            "detach": lambda value: value.copy() if isinstance(value, np.ndarray) else value,
            "int": self.truncate,
            "abs": lambda a: self.maximum(a, -a),
            "max": self.maximum,
            "min": self.minimum,
        }
        tree = ast.fix_missing_locations(Rewrite().visit(ast.parse(str(program))))
        exec(compile(tree, "<twin>", "exec"), scope)
        self.f = scope["f"]

    def __getattr__(self, name):
        function = getattr(np, name)

        def call(*args, **kwargs):
            out = function(*args, **kwargs)
            return out.astype(complex) if type(out) is np.ndarray and out.dtype == float else out

        setattr(self, name, call)
        return call

    def compare(self, kinds, *operands):
        outcome = True
        for kind, a, b in zip(kinds, operands, operands[1:], strict=False):
            gap = np.asarray(a - b)
            if gap.dtype.kind != "i" and (abs(gap.real) < MARGIN).any():
                raise Unusable("a comparison is too close")
            outcome = outcome & COMPARISONS[kind](gap.real, 0)
        self.path.append(outcome.tobytes())
        return outcome

    def truncate(self, a):
        self.compare(("Lt",), a, round(a.real))
        self.path.append(int(a.real))
        return self.path[-1]

    def choose(self, sign, a, b):
        """A tie does no harm between values that also have the same slope."""
        gap = np.asarray(sign * (a - b), complex)
        tie = abs(gap.real) < MARGIN
        if (tie & (abs(gap.imag) > 1e-12 * STEP)).any():
            raise Unusable("a kink is too close")
        self.path.append((tie | (gap.real > 0)).tobytes())
        return np.where(gap.real > 0, a, b).astype(complex)[()]

    def extreme(self, sign, vector):
        best = vector[0]
        for value in vector[1:]:
            best = self.choose(sign, best, value)
        return best

    def argmax(self, vector):
        *_, second, first = np.argsort(vector.real)
        self.compare(("Lt",), vector[second], vector[first])
        self.path.append(first)
        return first

    def __call__(self, flat):
        self.path = []
        return complex(self.f(*unpack(flat.astype(complex))))

    def gradient(self, flat):
        return np.array([self(flat + 1j * STEP * unit).imag for unit in np.eye(len(flat))]) / STEP

    def hessian_times(self, flat, direction, step=1e-4):
        """Central differences of the gradient, extrapolated from two steps."""
        self(flat)
        path, slopes = self.path, []
        for size in (step, -step, 2 * step, -2 * step):
            slopes.append(self.gradient(flat + size * direction))
            if self.path != path:
                raise Unusable("the path changes within the step")
        near, far = (slopes[0] - slopes[1]) / (2 * step), (slopes[2] - slopes[3]) / (4 * step)
        if abs(near - far).max() > 1e-4 * (1 + abs(near).max()):
            raise Unusable("the gradient bends too fast")
        return near + (near - far) / 3


@dataclass(frozen=True)
class Example:
    flat: np.ndarray
    value: float
    after: tuple  # the arguments, as `f` leaves them
    gradient: np.ndarray


@dataclass(frozen=True)
class Case:
    """A program with its answers. Arguments that `in_axes` does not map agree in all examples."""

    program: Program
    examples: list[Example]
    direction: np.ndarray
    curvature: np.ndarray  # the Hessian of the first example, times `direction`


def plain_function(program: Program):
    scope = {}
    exec(compile(str(program), "<program>", "exec"), scope)
    return scope["f"]


def solve_example(f, twin: Twin, flat) -> Example:
    args = unpack(flat)
    value, gradient = float(f(*args)), twin.gradient(flat)
    if not max(abs(value), *abs(gradient), *abs(args[0]), abs(args[1]).max()) < LARGEST:
        raise Unusable("values grow too large")
    if abs(twin(flat).real - value) > 1e-11 * (1 + abs(value)):
        raise Unusable("the twin has another value")
    nudged = twin(flat * (1 + 1e-14) + 1j * STEP).imag / STEP
    if abs(nudged - gradient.sum()) > 1e-10 * (1 + abs(gradient).max()):
        raise Unusable("the gradient is sensitive to rounding")
    return Example(flat, value, args, gradient)


def solve(program: Program) -> Case:
    """Raises `Unusable`, or whatever the program itself raises."""
    f, twin = plain_function(program), Twin(program)
    rng = np.random.default_rng(program.seed)
    shared = np.repeat([axis is None for axis in program.in_axes], np.diff(SPLITS, prepend=0))
    direction, examples = rng.normal(size=SPLITS[-1]), []
    for flat in rng.uniform(-1.5, 1.5, (2 * BATCH, SPLITS[-1])):
        if examples:
            flat[shared] = examples[0].flat[shared]
        try:
            with np.errstate(all="raise", under="ignore"):
                example = solve_example(f, twin, flat)
                if not examples:
                    curvature = twin.hessian_times(flat, direction)
        except (Unusable, ArithmeticError) as error:
            reason = error
            continue
        examples.append(example)
        if len(examples) == BATCH:
            return Case(program, examples, direction, curvature)
    raise Unusable(str(reason))


def case_for(seed: int) -> Case:
    """The first program of this seed that the oracle can vouch for, and that has a gradient."""
    for attempt in count():
        try:
            case = solve(write_program(seed, attempt))
        except Unusable:
            continue
        if case.examples[0].gradient.any():
            return case
