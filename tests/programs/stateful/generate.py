"""Whole programs: their state, helpers and methods, `f`, and what the caller does around it."""

from __future__ import annotations

import re
from random import Random

from ..random.program import Block, Statement
from .program import DERIVATIVES, Program
from .statements import Scope, Writer

INIT = """\
def __init__(self, a, b):
    self.a, self.b = a, b
    self.scale, self.count = {scale}, 0"""
FIELDS = "a: np.ndarray\nb: np.ndarray\nscale: float = {scale}\ncount: int = 0"
ACCUMULATOR = """\
def accumulator(kept):
    def add(v):
        nonlocal kept
        {update}
        return kept

    return add"""
SHARED = """\
stats = SimpleNamespace(calls=0, sum=0.0, best=-9.0, total=np.zeros(3), scratch=None)
tally = {}"""
REBOUND = ("field", "total", "steps", "counts")  # variables that need a `global` statement
CONTAINERS = ("box", "table", "rows")


class Author(Writer):
    """Under `vmap` the state is made inside `f`: examples may not write to shared arrays."""

    def __init__(self, seed: int, mode: str, attempt: int):
        super().__init__(Random(f"{seed} {mode} {attempt}"), batched=mode == "vmap")
        self.seed, self.mode = seed, mode
        self.definitions: list[Statement] = []
        self.setup: list[Statement] = []

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def literal(self) -> str:
        values = [self.rng.randint(-10, 10) / 8 for _ in range(3)]
        dtype = ", np.float32" if self.single and self.chance(0.4) else ""
        return f"np.array({values}{dtype})"

    def initial(self) -> str:
        if self.batched and self.chance(0.5):
            return self.rng.choice(["x.copy()", "x * s", "np.sin(y)", "weights * x", "x"])
        if self.scope.places and self.chance(0.06):
            return self.fill("{place}", "{place}", "{place}[::-1]")
        return "np.zeros(3)" if self.chance(0.2) else self.literal()

    def zero(self) -> str:
        return self.rng.choice(["0.0", "0.5", "0.5", "0", "np.float64(0.25)"])

    def declare(self, form: str) -> None:
        self.setup += self.line(form)

    def function(self, name: str, parameters: str, scope: Scope, call: str) -> Statement:
        """A helper or a method, and in the current scope a form that calls it."""
        outer, self.scope, self.budget = self.scope, scope, 3
        body = self.block(3)
        result, use = self.rng.choice(
            [("", ""), ("{scalar}", "{cell} += "), ("{place}", "{place} = ")]
        )
        if result:
            body += self.line(f"return {result}")
        self.scope = outer
        self.scope.calls.append(use + call)
        return Statement(f"def {name}({parameters}):", body)

    def add_box(self) -> None:
        if self.chance(0.25):
            self.declare("box = SimpleNamespace(a={initial}, b={initial}, scale={zero}, count=0)")
        else:
            head, start = self.rng.choice(
                [("class Box:", INIT), ("class Box:", INIT), ("@dataclass\nclass Box:", FIELDS)]
            )
            members = [Statement(start.format(scale=self.zero()))]
            for name in ["step", "mix"][: self.rng.randint(0, 2)]:
                scope = Scope(["self.a", "self.b", "v"], [], ["self.scale"], ["self.count"])
                call = f"box.{name}({{place}}, {{scalar}})"
                members.append(self.function(name, "self, v, s", scope, call))
            self.definitions.append(Statement(head, tuple(members)))
            self.declare("box = Box({initial}, {initial})")
        self.scope.places += ["box.a", "box.b"]
        self.scope.cells.append("box.scale")
        self.scope.counters.append("box.count")

    def add_table(self) -> None:
        self.declare('table = {{"u": {initial}, "v": {initial}, "rate": {zero}}}')
        self.scope.places += ['table["u"]', 'table["v"]']
        self.scope.cells.append('table["rate"]')
        self.scope.dicts.append("table")

    def add_rows(self) -> None:
        self.declare("rows = [{initial}, {initial}]")
        self.scope.places += ["rows[0]", "rows[-1]"]
        self.scope.lists.append("rows")

    def add_variables(self) -> None:
        self.declare("field = {initial}")
        self.declare("total, steps = {zero}, 0")
        self.scope.places += ["field", "field"]
        self.scope.cells.append("total")
        self.scope.counters.append("steps")

    def add_grid(self) -> None:
        self.declare("grid = np.stack([{literal}, {literal}])")
        self.scope.places += ["grid[0]", "grid[1]"]

    def add_level(self) -> None:
        self.declare("level = np.array({constant})")
        self.scope.points.append("level")

    def add_counts(self) -> None:
        self.declare(
            "counts = np.array([1, 0, 2], np.int32)" if self.single else "counts = np.arange(3)"
        )
        self.scope.integers.append("counts")

    def add_closure(self) -> None:
        update = self.rng.choice(["kept += v", "kept = 0.5 * kept + v", "kept[0] = v[1]"])
        self.definitions.append(Statement(ACCUMULATOR.format(update=update)))
        self.declare("add = accumulator({initial})")
        self.scope.calls += ["{place} = add({read})", "{cell} += add({read})[0]"]

    def add_helper(self) -> None:
        call = "update({place}, {place}, {scalar})"
        self.definitions.append(
            self.function("update", "u, v, s", Scope(["u", "v"], [], ["s"]), call)
        )

    def add_state(self) -> None:
        kinds = [self.add_box, self.add_table, self.add_rows, self.add_variables]
        for add in self.rng.sample(kinds, self.rng.choice([1, 1, 2, 2, 3])):
            add()
        extras = [self.add_grid, self.add_level, self.add_counts, self.add_closure, self.add_helper]
        for add, probability in zip(extras, [0.12, 0.25, 0.2, 0.1, 0.35], strict=True):
            if self.chance(probability):
                add()

    def define(self, head: str, body: Block) -> Statement:
        text = "\n".join(map(str, body))
        names = [name for name in REBOUND if re.search(rf"\b{name}\b", text)]
        if names and not self.batched:
            head += f"\n    global {', '.join(names)}"
        return Statement(head, body)

    def between(self) -> Statement:
        if self.batched:
            forms = ["weights[{index}] = {constant}", "stats.calls = 10"]
        else:
            forms = ["{place}[{index}] += 0.25", "{place} = {literal}"]
            forms += [f"{cell} = {{constant}}" for cell in self.scope.cells]
        return self.define("def between():", self.line(*forms) if self.chance(0.6) else ())

    def arguments(self, passed: str) -> Statement:
        forms = ["y = y.astype(np.float32)"] if self.single and self.mode not in DERIVATIVES else []
        if self.mode == "jit":
            forms += ["y = x", "y = x[::-1]", "y = {place}", "s = np.array(s)"]
        body = self.line(*forms) if forms and self.chance(0.2) else ()
        return Statement("def arguments(x, y, s):", (*body, Statement(f"return {passed}")))

    def result(self, has_aux: bool) -> str:
        if self.mode == "value_and_grad":
            result = "out"
        else:
            forms = ["out", "(out, {place})", "(out, {place}, {place})", "{place}"]
            if self.mode not in DERIVATIVES:
                forms += ["(out, {cell})", '{{"out": out, "state": {read}}}']
            result = self.fill(*forms)
        return (
            f"return {result}, {self.fill('{place}', '{cell}')}" if has_aux else f"return {result}"
        )

    def program(self) -> Program:
        self.add_state()
        scope = self.scope
        held = [name for name in CONTAINERS if any(p.startswith(name) for p in scope.places)]
        # The contract does not say what a derivative does with a container that it is passed.
        passed = [name for name in held if self.mode == "jit" and self.chance(0.5)]
        parameters = ", ".join(["x", "y", "s", *passed])
        around = [self.arguments(parameters), self.between()]

        varied = (0, 1, 2) if self.chance(0.7) else (0, 2)
        has_aux = self.mode in DERIVATIVES and self.chance(0.25)
        scope.places.append("x")
        (scope.frozen if self.batched and 1 not in varied else scope.places).append("y")
        scope.frozen += ["x", "weights"] if self.batched else ["x"]
        scope.cells.append("out")
        scope.returns = self.result(has_aux)

        body = self.line("out = s * x[{index}]")
        self.budget = self.rng.randint(3, 10)
        while self.budget > 0:
            body += self.statement()
        if self.batched and self.chance(0.02):
            body += self.line("weights[0] += {scalar}", "stats.total += {read}")
        for _ in range(2):
            body += self.line("out = out + np.sin({place}) @ {read}", "out = out + {cell} * s")
        body += (Statement(scope.returns),)

        if self.batched:
            body = (*self.setup, *body)
            self.setup = [Statement(SHARED), *self.line("weights = {literal}")]
        f = self.define(f"def f({parameters}):", body)
        definitions = (*self.definitions, *self.setup, *around, f)
        return Program(self.seed, self.mode, definitions, varied, has_aux)


def write_program(seed: int, mode: str, attempt: int) -> Program:
    return Author(seed, mode, attempt).program()
