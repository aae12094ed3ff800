"""Random statements, functions and whole programs."""

from __future__ import annotations

from itertools import count
from random import Random

from .expressions import Expressions, Scope
from .program import Block, Program, Statement

MAX_DEPTH = 3
IN_AXES = [(0, 0, 0), (0, None, 0), (0, None, None), (None, 0, 0), (None, None, 0)]


class Writer(Expressions):
    """Each method that takes a scope and returns a statement also adds the names that it binds."""

    def __init__(self, rng: Random):
        super().__init__(rng)
        self.numbers = count(1)
        self.budget = 0
        # Each program leans on its own mix, so that rare constructs also meet one another.
        self.taste = [rng.choice([0.0, 1.0, 1.0, 2.5]) for _ in range(17)]

    def name(self, stem: str) -> str:
        return f"{stem}{next(self.numbers)}"

    def block(self, scope: Scope, most: int = 3) -> Block:
        return tuple(self.statement(scope) for _ in range(self.rng.randint(1, most)))

    def statement(self, scope: Scope) -> Statement:
        self.budget -= 1
        nests = (scope.depth < MAX_DEPTH and self.budget > 0) / (1 + 0.3 * scope.depth)
        kinds = [
            (3, self.new_value),
            (3, self.write_element),
            (3, self.write_slice),
            (1.5, self.write_scattered),
            (1.5, self.new_view),
            (1.5, self.rebind),
            (1.2, self.swap),
            (2 if scope.constants or scope.indices else 0.8, self.constant),
            (2.5 if scope.lists or scope.stacks else 1.5, self.container),
            (3 * bool(scope.writers or scope.effects), self.call),
            (3 * nests, self.branch),
            (3 * nests, self.for_loop),
            (1.5 * nests, self.while_loop),
            (1.0 * (scope.depth == 0), self.closure),
            (3 * scope.in_loop, self.leave_loop),
            (0.7, self.early_return),
            (1.5 * bool(scope.matrices), self.whole_matrix),
        ]
        weights = [weight * taste for (weight, _), taste in zip(kinds, self.taste, strict=True)]
        makers = [self.assign_scalar, *(maker for _, maker in kinds)]
        made = self.rng.choices(makers, [3, *weights])[0](scope)
        return Statement(made) if isinstance(made, str) else made

    def bind_scalar(self, scope: Scope) -> str:
        scope.scalars.append(name := self.name("a"))
        scope.assignable.add(name)
        return name

    def bind_vector(self, scope: Scope, length: int) -> str:
        scope.vectors[name := self.name("v")] = length
        scope.assignable.add(name)
        return name

    def assignable_scalar(self, scope: Scope) -> str:
        return self.one(name for name in scope.scalars if name in scope.assignable)

    def store(self, target: str, value: str) -> str:
        forms = ["{} = {}"] * 4 + ["{} += {}", "{} += {}", "{} -= {}", "{} *= np.cos({})"]
        return self.one([*forms, "{} /= 1.5 + np.sin({})"]).format(target, value)

    def assign_scalar(self, scope: Scope) -> str:
        return self.store(self.assignable_scalar(scope), self.scalar(scope))

    def new_value(self, scope: Scope) -> str:
        if self.rng.random() < 0.4:
            value = self.scalar(scope)
            return f"{self.bind_scalar(scope)} = {value}"
        length = self.rng.choice([3, 4, 4])
        value = self.pick(
            (5, lambda: self.vector(scope, length)),
            (1, lambda: f"np.{self.one(['zeros', 'ones'])}({length})"),
            (1, lambda: f"np.zeros_like({self.view(scope, length)})"),
            (1, lambda: f"{self.view(scope, length)}.copy()"),
        )
        return f"{self.bind_vector(scope, length)} = {value}"

    def new_view(self, scope: Scope) -> str:
        if scope.matrices and self.rng.random() < 0.2:
            form = self.one(["{}[::-1]", "{}[:, ::-1]", "{}.T.T", "{}.copy()", "np.sin({})"])
            value = form.format(self.one(scope.matrices))
            scope.matrices.append(name := self.name("m"))
            return f"{name} = {value}"
        length = self.rng.choice([3, 3, 4])
        value = self.view(scope, length)
        return f"{self.bind_vector(scope, length)} = {value}"

    def rebind(self, scope: Scope) -> str:
        names = [name for name in scope.vectors if name in scope.assignable]
        if not names:
            return self.write_slice(scope)
        name = self.one(names)
        return self.store(name, self.vector(scope, scope.vectors[name]))

    def write_element(self, scope: Scope) -> str:
        value = self.scalar(scope) if self.rng.random() < 0.9 else self.number()
        return self.store(self.element(scope), value)

    def write_slice(self, scope: Scope) -> str:
        length, name = self.rng.choice([2, 3, 4]), self.one(scope.vectors)
        target = self.view(scope, length)
        target += "[:]" * (target in scope.vectors)
        filled = target + "[:]" * (target.partition("[")[0] in (*scope.stacks, *scope.dicts))
        first, second = self.rng.sample([f"{name}[1:]", f"{name}[:-1]"], 2)

        def block_of_matrix() -> str:
            matrix = self.one(scope.matrices)
            return self.pick(
                (1, lambda: self.store(f"{matrix}[1:]", f"{matrix}[:-1]")),
                (1, lambda: self.store(f"{matrix}[:, :3]", f"{matrix}[:, :3].T")),
                (1, lambda: self.store(f"{matrix}[:2]", self.vector(scope, 4, 1))),
            )

        def ufunc() -> str:
            return f"np.multiply({self.vector(scope, length, 0)}, 0.7, out={target})"

        return self.pick(
            (5, lambda: self.store(target, self.vector(scope, length, self.rng.randint(0, 2)))),
            (1, lambda: self.store(filled, self.scalar(scope, 1))),
            (2, lambda: self.store(first, second)),
            (1, lambda: self.store(first, self.arithmetic(second, first))),
            (0.5, lambda: self.store(f"{name}[:]", f"{name}[::-1]")),
            (0.5, ufunc),
            (bool(scope.matrices), block_of_matrix),
        )

    def whole_matrix(self, scope: Scope) -> str:
        value = self.matrix(scope)
        if self.rng.random() < 0.7:
            return self.store(self.one(scope.matrices) + "[:]", value)
        scope.matrices.append(name := self.name("m"))
        return f"{name} = {value}"

    def write_scattered(self, scope: Scope) -> str:
        name, length = self.one(scope.vectors), self.rng.choice([3, 4])
        index, value = self.repeated(scope, length), self.vector(scope, length, 1)
        return self.pick(
            (3, lambda: self.store(f"{name}[{index}]", value)),
            (2, lambda: f"np.add.at({name}, {index}, {value})"),
            (1.5, lambda: self.store(f"{name}[{name} > 0.213]", self.scalar(scope, 0))),
        )

    def swap(self, scope: Scope) -> str:
        def names(candidates) -> str:
            found = [name for name in candidates if name in scope.assignable]
            if len(found) < 2:
                return elements()
            return "{0}, {1} = {1}, {0}".format(*self.rng.sample(found, 2))

        def elements() -> str:
            return "{0}, {1} = {1}, {0}".format(self.element(scope), self.element(scope))

        return self.pick(
            (1, elements),
            (1, lambda: names(scope.scalars)),
            (2, lambda: names(name for name, n in scope.vectors.items() if n == 4)),
        )

    def constant(self, scope: Scope) -> str:
        """Make an array that no derivative reaches, or use one and then change it."""

        def new_floats() -> str:
            scope.constants.append(name := self.name("c"))
            return f"{name} = np.array([{', '.join(self.number() for _ in range(4))}])"

        def new_indices() -> str:
            scope.indices.append(name := self.name("idx"))
            return f"{name} = np.array({[self.rng.randrange(3) for _ in range(4)]})"

        def change_floats() -> str:
            name = self.one(scope.constants)
            change = self.one([f"[{self.index(scope, 4)}] = ", "[:] *= ", "[1:] += "])
            use = f"{self.assignable_scalar(scope)} += np.sum({name} * {self.view(scope, 4)})"
            return f"{use}\n{name}{change}{self.number()}"

        def change_indices() -> str:
            name = self.one(scope.indices)
            change = self.one([f"[{self.index(scope, 4)}] = 1", f"[:] = ({name} + 1) % 3"])
            use = f"np.sum(np.sin({self.one(scope.vectors)}[{name}]))"
            return f"{self.assignable_scalar(scope)} += {use}\n{name}{change}"

        return self.pick(
            (1, new_floats),
            (0.5, new_indices),
            (6 * bool(scope.constants), change_floats),
            (4 * bool(scope.indices), change_indices),
        )

    def container(self, scope: Scope) -> str:
        value = self.scalar(scope, 1)

        def new_list() -> str:
            scope.lists.append(name := self.name("items"))
            return f"{name} = [{value}]"

        def new_dict() -> str:
            vector = self.vector(scope, 4, 1)
            scope.dicts.append(name := self.name("state"))
            return f'{name} = {{"a": {value}, "v": {vector}}}'

        def history() -> str:
            """A list of arrays that grows in a loop."""
            rows, start = self.name("rows"), self.vector(scope, 4, 1)
            step = self.arithmetic(f"{rows}[-1]", self.vector(scope, 4, 0))
            return (
                f"{rows} = [{start}]\nfor _ in range({self.trip_count(scope)}):\n"
                f"    {rows}.append({step})\n"
                f"{self.bind_vector(scope, 4)} = np.mean(np.stack({rows}), axis=0)"
            )

        def snapshot() -> str:
            return self.one([f"{self.view(scope, 4)}.copy()", self.vector(scope, 4, 1)])

        def new_stack() -> str:
            first = snapshot()
            scope.stacks.append(name := self.name("stack"))
            return f"{name} = [{first}]"

        return self.pick(
            (1.5, new_stack),
            (8 * bool(scope.stacks), lambda: f"{self.one(scope.stacks)}.append({snapshot()})"),
            (2, new_list),
            (0.6, new_dict),
            (0.6, history),
            (10 * bool(scope.lists), lambda: f"{self.one(scope.lists)}.append({value})"),
        )

    def call(self, scope: Scope) -> str:
        value = self.scalar(scope, 1)
        call = self.pick(
            (len(scope.writers), lambda: f"{self.one(scope.writers)}({self.view(scope, 4)}, "),
            (2 * len(scope.effects), lambda: f"{self.one(scope.effects)}("),
        )
        target = self.assignable_scalar(scope)
        forms = ["{1}", "{0} = {1}", "{0} = {2} + np.sin({1})"]
        return self.one(forms).format(target, f"{call}{value})", self.scalar(scope, 0))

    def branch(self, scope: Scope) -> Statement:
        head, sides = f"if {self.condition(scope)}:", [scope.inner(), scope.inner()]
        body = self.block(sides[0])
        orelse = self.block(sides[1], 2) if self.rng.random() < 0.6 else ()
        if self.rng.random() < 0.25:  # a name that is first bound on both sides
            if self.rng.random() < 0.5:
                values, name = [self.scalar(side, 1) for side in sides], self.bind_scalar(scope)
            else:
                values = [self.vector(side, 4, self.rng.choice([0, 1, 1])) for side in sides]
                name = self.bind_vector(scope, 4)
            body += (Statement(f"{name} = {values[0]}"),)
            orelse += (Statement(f"{name} = {values[1]}"),)
        return Statement(head, body, orelse)

    def trip_count(self, scope: Scope) -> str:
        return self.pick(
            (4, lambda: self.one("2334")),
            (2, lambda: self.computed_integer(scope)),
            (1.5 * bool(scope.integers), lambda: self.one(scope.integers)),
            (1.5, lambda: f"len({self.one(scope.vectors)})"),
        )

    def loop(self, head: str, scope: Scope, inner: Scope) -> Statement:
        orelse = self.block(scope.inner(), 1) if self.rng.random() < 0.08 else ()
        return Statement(head, self.block(inner, 4), orelse)

    def for_loop(self, scope: Scope) -> Statement:
        inner, i, item = scope.inner(loop=True), self.name("i"), self.name("e")
        kind = self.rng.random()
        if kind < 0.75:
            form = self.one(["range({})"] * 4 + ["range(1, {})", "reversed(range({}))"])
            inner.integers[i] = 4
            return self.loop(f"for {i} in {form.format(self.trip_count(scope))}:", scope, inner)
        if kind < 0.82 and scope.matrices:
            inner.vectors[item] = 4
            return self.loop(f"for {item} in {self.one(scope.matrices)}:", scope, inner)
        inner.scalars.append(item)
        if kind < 0.9:
            return self.loop(f"for {item} in {self.view(scope, 3)}:", scope, inner)
        inner.integers[i] = 4
        return self.loop(f"for {i}, {item} in enumerate({self.view(scope, 4)}):", scope, inner)

    def while_loop(self, scope: Scope) -> Statement:
        kind = self.rng.random()
        if kind < 0.35:
            t = self.name("t")
            head = f"{t} = 1.5 + np.sin({self.scalar(scope, 1)})\nwhile {t} > 0.713:"
            head += f"\n    {t} = {t} * (0.55 + 0.1 * np.cos({self.scalar(scope, 0)}))"
            scope.scalars.append(t)
        else:
            k = self.name("k")
            if kind < 0.85:
                head = f"{k} = 0\nwhile {k} < 3 and {self.condition(scope)}:\n    {k} += 1"
            else:
                head = f"{k} = 0\nwhile True:\n    if {k} == 3:\n        break\n    {k} += 1"
            scope.integers[k] = 4
        return self.loop(head, scope, scope.inner(loop=True))

    def leave(self, scope: Scope, exit: str) -> Statement:
        first = (self.statement(scope.inner()),) if self.rng.random() < 0.3 else ()
        return Statement(f"if {self.condition(scope)}:", (*first, Statement(exit)))

    def leave_loop(self, scope: Scope) -> Statement:
        return self.leave(scope, self.one(["break", "continue"]))

    def early_return(self, scope: Scope) -> Statement:
        """Seldom taken, so that what follows it is tested too."""
        result = f"{self.scalar(scope, 1)} + np.sum(np.sin({self.view(scope, 4)}))"
        test = f"np.sin(3.0 * {self.scalar(scope, 0)}) > 0.713"
        return Statement(f"if {test}:", (Statement(f"return {result}"),))

    def closure(self, scope: Scope) -> Statement | str:
        name, parameter, inner = self.name("g"), self.name("p"), scope.inner()
        if self.rng.random() < 0.4:
            scope.functions.append(name)
            return (
                f"{name} = lambda {parameter}: {self.arithmetic(parameter, self.scalar(inner, 1))}"
            )
        shared = self.assignable_scalar(scope)
        inner.scalars.append(parameter)
        inner.assignable, inner.depth = {parameter}, MAX_DEPTH - 1
        head = f"def {name}({parameter}):"
        if self.rng.random() < 0.5:
            head += f"\n    nonlocal {shared}"
            inner.assignable.add(shared)
        body = self.block(inner)
        result = Statement(f"return {self.arithmetic(parameter, self.scalar(inner, 1))}")
        scope.effects.append(name)
        return Statement(head, (*body, result))

    def helper(self, module: Scope) -> Statement:
        """A function of the module: one that writes to its array argument, or a recursive one."""
        if self.rng.random() < 0.2:
            module.functions.append(name := self.name("descend"))
            stop = self.one(["n == 0", "n == 0 or p > 0.513"])
            return Statement(
                f"def {name}(p, n=3):\n    if {stop}:\n        return p\n"
                f"    return {self.arithmetic('p', f'{name}(np.sin(p) + 0.2, n - 1)')}"
            )
        scope = module.inner()
        scope.scalars, scope.vectors, scope.assignable = ["p"], {"u": 4}, {"p", "u"}
        self.budget = 4
        write = self.one([self.write_element, self.write_slice])(scope)
        body = (Statement(write), *self.block(scope), Statement(f"return {self.scalar(scope)}"))
        module.writers.append(name := self.name("update"))
        return Statement(f"def {name}(u, p):", body)

    def main(self, scope: Scope, in_axes: tuple[int | None, ...]) -> Statement:
        head = "def f(x, w, s):"
        for name, axis in zip("xw", in_axes, strict=False):
            if axis is None or self.rng.random() < 0.6:
                head += f"\n    {name} = {name}.copy()"
        scope.scalars, scope.vectors, scope.matrices = ["s"], {"x": 4}, ["w"]
        scope.assignable = {"s", "x"}
        self.budget = self.rng.choice([4, 8, 12, 20])
        body = []
        while self.budget > 0:
            body.append(self.statement(scope))
        arrays = [*scope.vectors, *(f'{name}["v"]' for name in scope.dicts)]
        arrays += [f"sum({name})" for name in scope.stacks]
        terms = [
            *(f"np.sin({name})" for name in scope.scalars),
            *(f"np.sum(np.sin({name} + np.arange(len({name}))))" for name in arrays),
            *(f"np.sum(np.cos({name}) * np.arange(1, 5))" for name in scope.matrices),
            *map(self.list_summary, scope.lists),
        ]
        totals = [Statement(f"out += {term}") for term in terms if self.rng.random() < 0.85]
        start = Statement("out = 0.0")
        return Statement(head, (*body, start, *totals, Statement("return out")))


def write_program(seed: int, attempt: int) -> Program:
    rng = Random(f"{seed}.{attempt}")
    writer, module, in_axes = Writer(rng), Scope(), rng.choice(IN_AXES)
    helpers = [writer.helper(module) for _ in range(rng.choice([0, 0, 1, 1, 2]))]
    return Program(seed, in_axes, (*helpers, writer.main(module, in_axes)))
