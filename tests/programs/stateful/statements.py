"""Random expressions and statements over places that hold vectors of three, or numbers."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass, field
from itertools import count
from random import Random
from string import Formatter

from ..random.program import Block, Statement
from .program import Try

# In a form, each field is filled by the method of `Writer` that has its name. A field with a
# digit, such as `{place1}`, has one value throughout the form.
VECTORS = [
    *["{read} * {number}", "{read} + {read}", "{read} - {constant} * {read}", "{read} * {read}"],
    *["np.sin({read})", "np.tanh({read}) * {constant}", "{read}.copy()", "{read} + {number}"],
    *["np.where({read} > {threshold}, {read}, {constant})", "np.cumsum({read})", "2 * {read}"],
]
SCALARS = [
    *["{read}[{index}]", "{read}[{index}] * {number}", "{read}.sum()", "np.mean({read})"],
    *["np.tanh({read} @ {read})", "float({read}[{index}])", "{number} * {constant}"],
    *["np.sin({number}) + {read}[{index}]", "max({read}[{index}], {threshold})"],
]
ALIASES = [*["{place}"] * 7, "{place}[::-1]", "{place}[:]", "np.asarray({place})"]
ALIASES += ["{place}.reshape(3)", "{place}.ravel()", "{place}.astype(float, copy=False)"]
CONDITIONS = [*["{read}[{index}] > {threshold}"] * 3, "{read}.sum() < {threshold}"]
CONDITIONS += ["{number} > {threshold}", "np.any({read} > 1.13)", "{counter} % 2 == 0"]
WRITES = [
    *["{place}[{index}] = {scalar}", "{place}[{index}] += {scalar}", "{place}[:] = {vector}"],
    *["{place}[1:] = {read}[:-1]", "{place}[:2] *= {constant}", "{place}.fill({constant})"],
    *["{place1}[{place1} > {threshold}] = {constant}", "np.copyto({place}, {vector})"],
    *["np.add({read}, {read}, out={place})", "np.multiply({read}, {number}, {place})"],
    *["np.sin({place1}, out={place1})", "np.add.at({place}, [0, 0, 2], {read})"],
    *["{place1}[0], {place1}[2] = {place1}[2], {place1}[0]", "{place}[...] -= {read}"],
]
UPDATES = ["{place} += {vector}", "{place} -= {constant} * {read}", "{place} *= {constant}"]
REBINDS = ["{place1} = {place1} + {vector}", "{place} = {vector}", "{place1} = {place1} * {number}"]
STORES = [
    *["{place} = {alias}", "{place1} = {place2} = {vector}"],
    *["{place1}, {place2} = {place2}, {place1}", "{place1}, {place2} = {vector}, {place1}"],
]
NUMBERS = [
    *["{cell} += {scalar}", "{cell1} = {cell1} * {constant} + {scalar}", "{cell} = {scalar}"],
    *["{cell} *= {constant}", "{cell} = 1", "{counter} += 1", "{counter} += int({condition})"],
    *["{cell} += {counter} / 2", "{cell1}, {cell2} = {cell2}, {cell1}"],
]
LISTS = [
    *["{sequence}.append({alias})", "{sequence}.append({vector})", "{sequence}.reverse()"],
    *[
        "{sequence1}.append({vector})\n{place} = {sequence1}.pop(0)",
        "{sequence}.insert(0, {alias})",
    ],
    *["{sequence}[{counter} % 2][{index}] += {scalar}", "{sequence}.extend([{vector}])"],
    "{cell} += len({sequence})",
]
DICTS = [
    *['{mapping}["w"] = {alias}', '{mapping}["w"] = {vector}', '{mapping}.pop("w", None)'],
    *[
        '{mapping}.setdefault("w", np.zeros(3))[{index}] += {scalar}',
        "{mapping}.update(u={vector})",
    ],
    *[
        '{mapping1}["hits"] = {mapping1}.get("hits", 0) + 1',
        '{mapping1}["u"] = {mapping1}.pop("u")',
    ],
    'if "w" not in {mapping1}:\n    {mapping1}["w"] = {vector}\n{place}[:] += {mapping1}["w"]',
]
RANK_ZERO = [
    *["{point}[...] = {scalar}", "{point}[()] += {scalar}", "{cell} = {point}"],
    *["{point1}[{point1} > {threshold}] = {constant}", "np.add({point1}, {number}, out={point1})"],
    *["{cell} = np.array({scalar})", "{cell} = np.where({condition}, {scalar}, 0.0)"],
]
INTEGERS = [
    *["{integers}[{index}] += 1", "{integers}[{index}] = 3 * {scalar}", "{place} = {integers} / 2"],
    *["{integers}[:] += {read} > {threshold}", "{integers}[np.argmax({read} + [0, 0.1, 0.3])] = 2"],
    *["{integers1} = {integers1} + 1", "{integers1} = {integers1} * {constant}"],
]
SINGLES = ["{place} = {read}.astype(np.float32)", "{cell} = np.float32({scalar})"]
# Expressions that raise for some data, and what they raise.
RISKS = [
    ("{read}[int(3 * abs({read}[{index}]))]", "IndexError"),
    ("{read}[{counter} + 2]", "IndexError"),
    ("math.sqrt({read}[{index}] + 0.37)", "ValueError"),
    ("np.max({read1}[{read1} > 0.63])", "ValueError"),
    ("np.sum({read1}[{read1} > -0.63] * {read})", "ValueError"),
    ("1.0 / int(2 * {read}[{index}])", "ZeroDivisionError"),
    ("np.linalg.cholesky(np.diag({read} + 0.87))[1, 1]", "np.linalg.LinAlgError"),
    ("np.linalg.solve(np.diag(1.0 * ({read} > -0.87)), {read})[0]", "np.linalg.LinAlgError"),
]
# Under `vmap`, changes to shared state whose outcome is the same in any order of the examples.
TALLIES = [
    *["stats.calls += 1", "stats.total = stats.total + {read}", "stats.sum += float({scalar})"],
    *["stats.best = max(stats.best, float({scalar}))", 'tally["n"] = tally.get("n", 0) + 1'],
    "stats.scratch = {place1}\n{place1}[{index}] *= 0.5\n{cell} += stats.scratch.sum()\n"
    "stats.scratch = None",
]


@dataclass
class Scope:
    """What a statement may mention, as source text, by the use that can be made of it."""

    places: list[str] = field(default_factory=list)  # hold vectors; may be written or rebound
    frozen: list[str] = field(default_factory=list)  # vectors that are only read
    cells: list[str] = field(default_factory=list)  # hold numbers
    counters: list[str] = field(default_factory=list)
    points: list[str] = field(default_factory=list)  # arrays of rank 0
    integers: list[str] = field(default_factory=list)  # vectors that start as integers
    lists: list[str] = field(default_factory=list)  # of two vectors or more
    dicts: list[str] = field(default_factory=list)
    calls: list[str] = field(default_factory=list)  # forms
    returns: str = ""  # the last statement, which is known only in `f`
    depth: int = 0
    in_loop: bool = False


class Writer:
    def __init__(self, rng: Random, batched: bool):
        self.rng, self.batched = rng, batched
        self.scope, self.serial, self.budget = Scope(), count(1), 0
        self.single = rng.random() < 0.2
        # Each program leans on its own mix, so that rare constructs also meet one another.
        self.taste: dict[int, float] = {}

    def fill(self, *forms: str) -> str:
        text, chosen = "", {}
        for literal, name, _, _ in Formatter().parse(self.rng.choice(forms)):
            text += literal
            if name:
                kind = name.rstrip("12")
                if kind == name or name not in chosen:
                    chosen[name] = getattr(self, kind)()
                text += chosen[name]
        return text

    def constant(self) -> str:
        return self.rng.choice(["0.5", "0.25", "-0.75", "1.5", "-0.5"])  # exact in binary

    def threshold(self) -> str:
        return self.rng.choice(["0.13", "-0.21", "0.43"])  # never met exactly

    def index(self) -> str:
        return self.rng.choice(["0", "1", "2", "-1"])

    def place(self) -> str:
        return self.rng.choice(self.scope.places)

    def read(self) -> str:
        return self.rng.choice(self.scope.places + self.scope.frozen + self.scope.integers)

    def cell(self) -> str:
        return self.rng.choice(self.scope.cells)

    def number(self) -> str:
        return self.rng.choice([*self.scope.cells, *self.scope.points, "s"])

    def counter(self) -> str:
        return self.rng.choice(self.scope.counters)

    def point(self) -> str:
        return self.rng.choice(self.scope.points)

    def integers(self) -> str:
        return self.rng.choice(self.scope.integers)

    def sequence(self) -> str:
        return self.rng.choice(self.scope.lists)

    def mapping(self) -> str:
        return self.rng.choice(self.scope.dicts)

    def vector(self) -> str:
        return self.fill(*VECTORS)

    def scalar(self) -> str:
        return self.fill(*SCALARS)

    def alias(self) -> str:
        return self.fill(*ALIASES)

    def condition(self) -> str:
        return self.fill(*self.possible(CONDITIONS))

    def possible(self, forms):
        return [form for form in forms if self.scope.counters or "{counter" not in form]

    def line(self, *forms: str) -> Block:
        return (Statement(self.fill(*self.possible(forms))),)

    def block(self, most: int = 2, *, places=(), loop: bool = False) -> Block:
        """A nested block. The names that it binds are not used after it."""
        outer, self.scope = self.scope, deepcopy(self.scope)
        self.scope.depth += 1
        self.scope.places += 3 * [*places]
        self.scope.in_loop |= loop
        block = sum((self.statement() for _ in range(self.rng.randint(1, most))), ())
        self.scope = outer
        return block

    def statement(self) -> Block:
        self.budget -= 1
        scope = self.scope
        nests, in_f = scope.depth < 2 and self.budget > 1, bool(scope.returns)
        kinds = [
            (3, True, WRITES),
            (3, True, UPDATES),
            (2, True, REBINDS),
            (2, True, STORES),
            (2.5, True, NUMBERS),
            (2, scope.lists, LISTS),
            (2, scope.dicts, DICTS),
            (2.5, scope.points, RANK_ZERO),
            (2.5, scope.integers, INTEGERS),
            (1, self.single, SINGLES),
            (4, scope.calls, scope.calls),
            (2, self.batched and in_f, TALLIES),
            (2.5, True, self.new_name),
            (1.5, in_f, self.log),
            (2.5, nests, self.branch),
            (2, nests, self.loop),
            (2, nests, self.attempt),
            (0.3 if self.batched else 0.7, in_f, self.escape),
            (0.4, in_f, self.early_return),
            (1.5, scope.in_loop, ["if {condition}:\n    break", "if {condition}:\n    continue"]),
        ]
        weights = [
            weight * bool(allowed) * self.taste.setdefault(k, self.rng.choice([0.1, 1, 1, 2.5]))
            for k, (weight, allowed, _) in enumerate(kinds)
        ]
        _, _, maker = self.rng.choices(kinds, weights)[0]
        return maker() if callable(maker) else self.line(*maker)

    def new_name(self) -> Block:
        name = f"v{next(self.serial)}"
        value = self.fill("{alias}", "{alias}", "{vector}", "{vector}", "np.zeros(3)")
        block = (Statement(f"{name} = {value}"),)
        if self.rng.random() < 0.4:
            block += self.line(f"{{place}} = {name}")
        self.scope.places += [name, name]
        return block

    def logged(self, form: str) -> Block:
        return self.line(f"LOG.append((s, {next(self.serial)}, {form}))")

    def log(self) -> Block:
        return self.logged(self.rng.choice(["{scalar}", "{cell}", "{place}", "{read}.copy()"]))

    def branch(self) -> Block:
        head, body = self.fill("if {condition}:"), self.block()
        return (Statement(head, body, self.block() if self.rng.random() < 0.4 else ()),)

    def loop(self) -> Block:
        k = next(self.serial)
        forms = [f"for i{k} in range({stop}):" for stop in ("2", "3", "1 + int({condition})")]
        forms += [f"i{k} = 0\nwhile i{k} < 3 and {{condition}}:\n    i{k} += 1"]
        if self.rng.random() < 0.7:
            return (Statement(self.fill(*forms), self.block(loop=True)),)
        items = self.fill("({place}, {place})", *(f"{name}[:3]" for name in self.scope.lists))
        return (Statement(f"for row{k} in {items}:", self.block(places=[f"row{k}"], loop=True)),)

    def risk(self) -> tuple[str, str]:
        risks = RISKS + [(f'{name}["w"][0]', "KeyError") for name in self.scope.dicts]
        form = self.rng.choice(self.possible([form for form, _ in risks]))
        return form, dict(risks)[form]

    def failure(self) -> tuple[Block, str]:
        """A statement of the program's own that may raise, and what it raises."""
        if self.rng.random() < 0.3:
            return self.line('assert {condition}, "out of range"'), "AssertionError"
        return self.line('if {condition}:\n    raise ValueError("too large")'), "ValueError"

    def escape(self) -> Block:
        """Arithmetic that nothing needs may be skipped outside `try`, so its value is logged."""
        return self.failure()[0] if self.rng.random() < 0.5 else self.logged(self.risk()[0])

    def attempt(self) -> Block:
        if self.rng.random() < 0.3:
            risky, error = self.failure()
        else:
            form, error = self.risk()
            uses = ["", "{cell} = ", "{cell} += ", "{place}[{index}] = "]
            risky = self.line(*(use + form for use in uses))
        before, after = (self.block(1) if self.rng.random() < 0.6 else () for _ in range(2))
        body = before + risky + after
        if self.rng.random() < (0.04 if self.batched else 0.12):
            return (Try("try:", body, self.block(1)),)
        block: Block = (Try("try:", body, self.block(1), f"except {error}:"),)
        for clause, chance in [("else:", 0.15), ("finally:", 0.3)]:
            if self.rng.random() < chance:
                block += (Statement(clause, self.block(1)),)
        return block

    def early_return(self) -> Block:
        return (Statement(f"if {self.condition()}:\n    {self.scope.returns}"),)
