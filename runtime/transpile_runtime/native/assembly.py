"""Writing LLVM's assembly language, which llvmlite parses."""

from __future__ import annotations

import itertools
import re
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager

_REGION = re.compile(r" ; region (\d+)")  # ends a load or a store
UNLIKELY = '!prof !{!"branch_weights", i32 1, i32 2000}'


class Module:
    def __init__(self, vector_bits: int) -> None:
        self.vector_bits = vector_bits  # of the processor's widest registers
        self.declarations: dict[str, str] = {}  # by symbol
        self.functions: dict[Hashable, Function] = {}  # by what each was made for
        self.metadata: list[str] = []
        self.regions = 1  # of memory. Most arrays are in the first.
        self.imported: set[str] = set()  # the functions of `libraries` that the code looks up

    def define(
        self, key: Hashable, name: str, result: str, params: Sequence[str], attributes: str = ""
    ) -> Function:
        """Start a function that only this module can call."""
        symbol = f"{name}.{len(self.functions)}"
        self.functions[key] = Function(self, symbol, result, params, attributes)
        return self.functions[key]

    def text(self) -> str:
        functions = map(str, self.functions.values())
        body = "\n".join([*self.declarations.values(), *functions])
        tags = [self._tags(region) for region in range(self.regions)]
        body = _REGION.sub(lambda found: tags[int(found[1])], body)
        return "\n".join([body, *self.metadata])

    def _tags(self, region: int) -> str:
        """Two regions differ in some bit of their numbers. Each bit has an alias scope for 0 and
        one for 1, so the lists stay short."""
        bits = [region >> k & 1 for k in range((self.regions - 1).bit_length())]
        if not bits:
            return ""
        lists = []
        for flip in (0, 1):
            scopes = (f'!{{!"{k}={bit ^ flip}", !{{!"bit {k}"}}}}' for k, bit in enumerate(bits))
            lists.append(f"!{len(self.metadata)}")
            self.metadata.append(f"{lists[-1]} = !{{{', '.join(scopes)}}}")
        return f", !alias.scope {lists[0]}, !noalias {lists[1]}"

    def loop(self, hints: Sequence[str]) -> str:
        """What marks the jump back to the head of a loop that has these hints."""
        node = f"!{len(self.metadata)}"
        self.metadata.append(f"{node} = distinct !{{{', '.join([node, *hints])}}}")
        return f"!llvm.loop {node}"


class Function:
    """A function under construction. Instructions go at the end of its latest block."""

    def __init__(
        self, module: Module, name: str, result: str, params: Sequence[str], attributes: str
    ) -> None:
        self.module, self.result, self.attributes = module, result, attributes
        self.name, self.linkage = name, "internal"
        self.args = [f"%arg{k}" for k in range(len(params))]
        self.params = [f"{kind} {arg}" for kind, arg in zip(params, self.args, strict=True)]
        self.prologue: list[str] = []
        self.lines: list[str] = []
        self.numbers = itertools.count()
        self.is_open = True  # whether the latest block still lacks its last instruction
        self.may_give_up = False
        self.checks = ""  # the place of a flag that says whether all of them have passed

    @property
    def symbol(self) -> str:
        return f'@"{self.name}"'

    def __str__(self) -> str:
        head = f"define {self.linkage} {self.result} {self.symbol}({', '.join(self.params)})"
        failure = ["give_up:", "ret i64 1"] if self.may_give_up else []
        body = "\n".join([*self.prologue, *self.lines, *failure])
        return f"{head} nounwind {self.attributes} {{\n{body}\n}}"

    def do(self, instruction: str) -> None:
        self.lines.append(instruction)

    def compute(self, instruction: str) -> str:
        register = f"%v{next(self.numbers)}"
        self.lines.append(f"{register} = {instruction}")
        return register

    def call(self, name: str, result: str, args: Sequence[tuple[str, str]]) -> str:
        """Call a pure function of LLVM or libm. Each argument is a type and a value."""
        kinds = ", ".join(kind for kind, _ in args)
        declaration = f"declare {result} @{name}({kinds}) nounwind willreturn memory(none)"
        self.module.declarations[name] = declaration
        return self.compute(f"call {result} @{name}({', '.join(map(' '.join, args))})")

    def stack(self, kind: str, count: int) -> str:
        """Room that lasts until the function returns."""
        place = f"%v{next(self.numbers)}"
        self.prologue.append(f"{place} = alloca [{count} x {kind}], align 8")
        return place

    def variable(self, kind: str, first: str = "zeroinitializer") -> str:
        place = f"%v{next(self.numbers)}"
        self.prologue += [f"{place} = alloca {kind}", f"store {kind} {first}, ptr {place}"]
        return place

    def label(self) -> str:
        return f"b{next(self.numbers)}"

    def begin(self, label: str) -> None:
        """Start a block, into which an open one runs on."""
        self.jump(label)
        self.lines.append(f"{label}:")
        self.is_open = True

    def end(self, instruction: str) -> None:
        if self.is_open:
            self.lines.append(instruction)
            self.is_open = False

    def jump(self, label: str) -> None:
        self.end(f"br label %{label}")

    def branch(self, test: str, then: str, otherwise: str, unlikely: bool = False) -> None:
        hint = f", {UNLIKELY}" if unlikely else ""
        self.end(f"br i1 {test}, label %{then}, label %{otherwise}{hint}")

    @contextmanager
    def rarely(self, test: str) -> Iterator[None]:
        then, after = self.label(), self.label()
        self.branch(test, then, after, unlikely=True)
        self.begin(then)
        yield
        self.begin(after)

    def give_up_if(self, test: str) -> None:
        after, self.may_give_up = self.label(), True
        self.branch(test, "give_up", after, unlikely=True)
        self.begin(after)
