"""Random expressions over the names in a scope.

Every function is used well inside its domain, and a product nearly always has a bounded factor, so
values stay moderate. Conditions carry an odd offset, so that they seldom sit on a tie.
"""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from random import Random
from typing import TypeVar

T = TypeVar("T")

BOUNDED = (
    "np.sin({0})",
    "np.cos({0})",
    "np.tanh({0})",
    "np.arctan({0})",
    "np.exp(np.sin({0}))",
    "np.log(2.0 + np.cos({0}))",
    "(1.0 / (1.0 + ({0}) ** 2))",
)
SMOOTH = (*BOUNDED, "np.sqrt(1.0 + ({0}) ** 2)", "(-{0})", "np.tanh({0}) ** 3")


@dataclass
class Scope:
    """The names that are certain to be bound at one place."""

    scalars: list[str] = field(default_factory=list)
    vectors: dict[str, int] = field(default_factory=dict)  # name: length, 3 or 4
    matrices: list[str] = field(default_factory=list)  # 3 x 4
    integers: dict[str, int] = field(default_factory=dict)  # name: n, where 0 <= value < n
    constants: list[str] = field(default_factory=list)  # 4 floats that ignore the arguments
    indices: list[str] = field(default_factory=list)  # 4 integers below 3
    lists: list[str] = field(default_factory=list)  # of scalars, never empty
    stacks: list[str] = field(default_factory=list)  # lists of 4 floats each, never empty
    dicts: list[str] = field(default_factory=list)  # {"a": scalar, "v": 4 floats}
    functions: list[str] = field(default_factory=list)  # scalar -> scalar, without effects
    effects: list[str] = field(default_factory=list)  # scalar -> scalar, with effects
    writers: list[str] = field(default_factory=list)  # (4 floats, scalar) -> scalar, with effects
    assignable: set[str] = field(default_factory=set)
    in_loop: bool = False
    depth: int = 0

    def inner(self, loop: bool = False) -> Scope:
        scope = deepcopy(self)
        scope.depth += 1
        scope.in_loop |= loop
        return scope


class Expressions:
    def __init__(self, rng: Random):
        self.rng = rng

    def pick(self, *options: tuple[float, Callable[[], T]]) -> T:
        """Run one of the (weight, maker) pairs."""
        weights, makers = zip(*options, strict=True)
        return self.rng.choices(makers, weights)[0]()

    def one(self, names) -> str:
        return self.rng.choice(list(names))

    def number(self) -> str:
        return str(self.rng.choice([-1, 1, 1]) * self.rng.randint(2, 14) / 10)

    def index(self, scope: Scope, length: int) -> str:
        if not scope.integers or self.rng.random() < 0.35:
            return str(self.rng.randrange(-1, length))
        name = self.one(scope.integers)
        if scope.integers[name] > length:
            return f"{name} % {length}"
        return self.one([name, name, name, f"{name} - 1", f"({name} + 1) % {length}"])

    def repeated(self, scope: Scope, length: int) -> str:
        """An index of `length` integers below 3, likely to name an element twice."""
        if scope.indices and self.rng.random() < 0.6:
            return self.one(scope.indices) + ("" if length == 4 else f"[:{length}]")
        values = [self.rng.randrange(3) for _ in range(length)]
        return self.one([f"{values}", f"np.array({values})"])

    def computed_integer(self, scope: Scope) -> str:
        """An integer below 4 that depends on the data."""
        return self.pick(
            (3, lambda: f"int(2.05 + 1.9 * np.sin({self.scalar(scope, 1)}))"),
            (1, lambda: f"np.argmax({self.view(scope, 4)} + np.linspace(0.0, 0.1, 4))"),
            (1, lambda: f"(3 if {self.condition(scope)} else 1)"),
        )

    def view(self, scope: Scope, length: int) -> str:
        """`length` floats of an existing array, to be read or written."""
        whole = [name for name, n in scope.vectors.items() if n == length]
        longer = [(name, n) for name, n in scope.vectors.items() if n > length]

        def part() -> str:
            name, n = self.rng.choice(longer)
            start = self.rng.randint(0, n - length)
            if (n, length) == (4, 2) and self.rng.random() < 0.3:
                return name + self.one(["[::2]", "[1::2]"])
            return f"{name}[{start or ''}:{start + length - n or ''}]"

        def line() -> str:
            name = self.one(scope.matrices)
            if length == 4:
                return f"{name}[{self.index(scope, 3)}]"
            return f"{name}[{'1:' if length == 2 else ':'}, {self.index(scope, 4)}]"

        return self.pick(
            (6 * bool(whole), lambda: self.one(whole)),
            (0.7 * bool(whole), lambda: f"{self.one(whole)}[::-1]"),
            (4 * bool(longer), part),
            (2 * bool(scope.matrices), line),
            (
                1.5 * bool(scope.stacks) * (length == 4),
                lambda: f"{self.one(scope.stacks)}[{self.one([0, -1])}]",
            ),
            (2 * bool(scope.dicts) * (length == 4), lambda: f'{self.one(scope.dicts)}["v"]'),
        )

    def element(self, scope: Scope) -> str:
        """One float of a container, to be read or written."""
        name = self.one(scope.vectors)

        def entry() -> str:
            return f"{self.one(scope.matrices)}[{self.index(scope, 3)}, {self.index(scope, 4)}]"

        return self.pick(
            (5, lambda: f"{name}[{self.index(scope, scope.vectors[name])}]"),
            (1.5 * bool(scope.matrices), entry),
            (1.5 * bool(scope.lists), lambda: f"{self.one(scope.lists)}[{self.one([0, -1])}]"),
            (1.5 * bool(scope.dicts), lambda: f'{self.one(scope.dicts)}["a"]'),
        )

    def arithmetic(self, left: str, right: str) -> str:
        return self.pick(
            (3, lambda: f"({left} {self.one('+-')} {self.number()} * {right})"),
            (3, lambda: f"{left} * {self.one(BOUNDED).format(right)}"),
            (1, lambda: f"np.sin({left} * {right})"),
            (0.5, lambda: f"(0.3 * {left} * {right})"),
            (1, lambda: f"({left} / (1.5 + np.sin({right})))"),
        )

    def scalar(self, scope: Scope, depth: int = 2) -> str:
        if depth == 0:
            return self.pick(
                (4, lambda: self.one(scope.scalars)),
                (5, lambda: self.element(scope)),
                (bool(scope.constants), lambda: f"{self.one(scope.constants)}[{self.one('0123')}]"),
                (0.4 * bool(scope.integers), lambda: f"(0.3 * {self.one(scope.integers)} + 0.1)"),
            )
        length = self.rng.choice([3, 4, 4])

        def a() -> str:
            return self.scalar(scope, self.rng.randrange(depth))

        def v() -> str:
            return self.vector(scope, length, self.rng.randrange(depth))

        reductions = ["np.sum({0})", "({0}).sum()", "np.mean({0})", "np.prod(np.cos({0}))"]
        return self.pick(
            (8, lambda: self.arithmetic(a(), a())),
            (2, lambda: self.one(SMOOTH).format(a())),
            (2, lambda: self.one(reductions).format(v())),
            (
                1,
                lambda: self.one(["np.dot({}, np.sin({}))", "(({}) @ np.cos({}))"]).format(
                    v(), v()
                ),
            ),
            (0.3, lambda: f"np.{self.one(['max', 'min'])}({v()})"),
            (0.3, lambda: f"math.{self.one(['sin', 'cos', 'tanh'])}({a()})"),
            (0.6, lambda: f"({a()} if {self.condition(scope, 0)} else {a()})"),
            (0.5, lambda: f"{self.one(['max', 'min'])}({a()}, {a()} + 0.07)"),
            (0.3, lambda: f"abs({a()} - 0.03)"),
            (0.2, lambda: f"sum(np.sin(e * {a()}) for e in {self.view(scope, length)})"),
            (0.4 * bool(scope.integers), lambda: f"np.sum(({v()})[:{self.one(scope.integers)}])"),
            (1.5 * bool(scope.lists), lambda: self.list_summary(self.one(scope.lists))),
            (2 * bool(scope.functions), lambda: f"{self.one(scope.functions)}({a()})"),
        )

    def list_summary(self, name: str) -> str:
        forms = ["(sum({0}) / len({0}))", "np.mean(np.array({0}))", "np.sin(sum({0}))"]
        return self.one(forms).format(name)

    def vector(self, scope: Scope, length: int, depth: int = 2) -> str:
        """At depth 0 it may be a view; deeper, it is always a new array."""
        if depth == 0:
            cut = "" if length == 4 else f"[:{length}]"
            return self.pick(
                (8, lambda: self.view(scope, length)),
                (1, lambda: f"{self.one(scope.vectors)}[{self.repeated(scope, length)}]"),
                (2 * bool(scope.constants), lambda: f"(1.0 * {self.one(scope.constants)}{cut})"),
            )

        def a() -> str:
            return self.scalar(scope, 0)

        def v(n: int = length) -> str:
            return self.vector(scope, n, self.rng.randrange(depth))

        def product() -> str:
            if length == 3:
                return f"({self.one(scope.matrices)} @ np.tanh({v(4)}))"
            return f"(np.tanh({v(3)}) @ {self.one(scope.matrices)})"

        def scaled() -> str:
            return f"{self.one(scope.constants)} * {v()}"

        def reduced() -> str:
            form = self.one(["({}).sum(axis={})", "np.mean({}, axis={})"])
            return form.format(self.matrix(scope), 4 - length)

        def piled() -> str:
            forms = [
                "np.mean(np.array({0}), axis=0)",
                "np.sin(sum({0}))",
                "(1.0 * {0}[len({0}) // 2])",
            ]
            return self.one(forms).format(self.one(scope.stacks))

        return self.pick(
            (0.8 * bool(scope.matrices) * (length > 2), reduced),
            (2 * bool(scope.stacks) * (length == 4), piled),
            (6, lambda: self.arithmetic(v(), v())),
            (3, lambda: self.arithmetic(*self.rng.sample([v(), a()], 2))),
            (2, lambda: self.one(SMOOTH).format(v())),
            (3 * bool(scope.constants) * (length == 4), scaled),
            (1.5 * bool(scope.matrices) * (length > 2), product),
            (0.8, lambda: f"np.where({v()} > 0.113, {v()}, {self.one([v(), a(), '0.0'])})"),
            (0.5, lambda: f"np.{self.one(['maximum', 'minimum'])}({v()}, {a()} + 0.07)"),
            (0.5, lambda: f"np.array([{', '.join(a() for _ in range(length))}])"),
            (0.2, lambda: f"np.array([np.sin(e) * {a()} for e in {self.view(scope, length)}])"),
            (0.5 * (length == 4), lambda: f"np.concatenate([{v(2)}, {v(2)}])"),
            (0.3, lambda: self.one(["np.cumsum({})", "np.roll({}, 1)"]).format(v())),
        )

    def matrix(self, scope: Scope) -> str:
        """A new 3 x 4 array, from one that is in scope."""
        name = self.one(scope.matrices)

        def v(length: int) -> str:
            return self.vector(scope, length, 0)

        def stretched() -> str:
            forms = ["{}[:1]", "{}[:, -1:]", "{}[::-1]", "{}.mean(axis=1, keepdims=True)"]
            forms += [v(4), f"{v(3)}[:, None]", "{}.T.reshape(3, 4)"]
            return self.arithmetic(*self.rng.sample([name, self.one(forms).format(name)], 2))

        def by_rows() -> str:
            rows = name + self.one(["", "[::-1]"])
            return f"np.array([{self.arithmetic('row', v(4))} for row in {rows}])"

        return self.pick(
            (3, stretched),
            (2, by_rows),
            (1, lambda: f"np.outer({v(3)}, np.sin({v(4)}))"),
            (1, lambda: f"np.stack([{v(4)}, {v(4)}, {v(4)}])"),
            (0.5, lambda: f"np.where({name} > 0.113, {name}, {v(4)})"),
            (0.5, lambda: f"np.cumsum({name}, axis={self.one('01')})"),
            (0.5, lambda: f"(np.tanh({name} @ {name}.T) @ {name})"),
        )

    def condition(self, scope: Scope, depth: int = 1) -> str:
        def a() -> str:
            return self.scalar(scope, self.rng.randint(0, depth))

        def joined() -> str:
            word = self.one(["and", "or", "and not"])
            return f"({self.condition(scope, 0)} {word} {self.condition(scope, 0)})"

        def counted() -> str:
            return self.one(scope.integers) + self.one([" % 2 == 0", " == 1", " > 1"])

        return self.pick(
            (4, lambda: f"{a()} {self.one('<>')} {self.rng.randint(-4, 4) / 10 + 0.013:.3f}"),
            (3, lambda: f"{a()} {self.one(['<', '>', '<=', '>='])} {a()} + 0.037"),
            (0.5, lambda: f"-0.513 < {a()} < 0.613"),
            (0.4, lambda: f"np.{self.one(['any', 'all'])}({self.view(scope, 3)} > -0.213)"),
            (2 * bool(scope.integers), counted),
            (1.5 * depth, joined),
        )
