"""From a region of the IR to the loop IR: a loop nest for each op, which `fusion` then merges."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from transpile.backend.loops import (
    array_rules,
    contraction_rules,
    control_rules,
    draws,
    library_rules,
    list_rules,
    nests,
    recursion_rules,
    rewrites,
    scalars,
    triangles,
)
from transpile.backend.loops.array_rules import RULES
from transpile.backend.loops.nests import INT, UNNAMED, Buffer, Statement
from transpile.backend.loops.speculation import Speculation, is_global, rebuilt
from transpile.backend.loops.views import Unsupported, View, Writer, constant, filled, over
from transpile.definitions.numpy.contractions import EINSUM, is_one_pass
from transpile.ir import Array, Block, Builder, ListOf, Node, Var, control, type_of, variables
from transpile.ir.facts import Facts
from transpile.ir.sizes import Size
from transpile.ops import lists, shapes
from transpile.ops.elementwise import CAST

ATTEMPTS = 40
CONTROL = {
    control.COND: control_rules.lower_cond,
    control.LOOP: control_rules.lower_loop,
    control.MAP: control_rules.lower_map,
    control.RECURSIVE: recursion_rules.lower_recursive,
    control.RECURSE: recursion_rules.lower_recurse,
    rewrites.TRIAL: control_rules.lower_trial,
}


@dataclass
class Input:
    """How a parameter of the region reaches the kernel."""

    buffers: list[Buffer]  # a ragged list has two
    sizes: list[list[Buffer | int]]  # for each, the symbols that its axes define


@dataclass
class Program:
    """A region as loops."""

    inputs: dict[Var, Input]
    body: list[Statement]
    # For each result: its output buffers, a global size, how many arrays it exports, or none.
    results: list[tuple[str, Any]]
    speculation: Speculation


@dataclass
class _Frame:
    last_use: dict[Var, int]
    outer: frozenset[Var]  # in a loop's body, what later iterations read again
    defined: frozenset[Var]
    position: int = 0


def lower(block: Block, known: Facts, examples: Mapping[Var, Any], simd: bool = True) -> Program:
    """`known` has what is sure of the parameters' sizes, and `examples` their first values.

    With `simd`, loops that vectorise are worth a copy.
    """
    if not simd and not all(map(_suits_a_gpu, block.walk())):
        raise Unsupported("complex numbers, draws or recursion")
    block = rewrites.maps_as_loops(block, rewrites.makes_lists)
    while True:
        speculation = Speculation()
        families = list_rules.Families(block, speculation)
        inputs = {v: _declare(v, known, families) for v in block.params}
        for v, given in inputs.items():
            speculation.lengths.update(n for axes in given.sizes for n in axes if type(n) is Buffer)
            if v in examples and rewrites.is_plain(v.type):
                speculation.example.update(zip(given.sizes[0], np.shape(examples[v]), strict=False))
                if not given.sizes[0] and given.buffers[0].dtype == INT:
                    speculation.example[given.buffers[0]] = int(examples[v])
        for _ in range(ATTEMPTS):
            speculation.begin()
            program = Lowering(speculation, families, simd).region(block, inputs)
            if speculation.settled():
                return program
            if any(type(key) is Var for key in speculation.varying):
                break
        else:
            raise Unsupported("its sizes do not settle")
        block = rewrites.maps_as_loops(block, partial(_is_irregular, speculation))


def _suits_a_gpu(node: Node) -> bool:
    leaves = (list_rules.leaf_of(v.type) for v in (*node.operands, *node.results))
    is_complex = any(isinstance(kind, Array) and kind.kind == "c" for kind in leaves)
    return not is_complex and node.op is not control.RECURSIVE and node.op not in draws.METHOD_OF


def _is_irregular(speculation: Speculation, m: control.Map) -> bool:
    return m.counter in speculation.varying


def _declare(v: Any, known: Facts, families: list_rules.Families) -> Input:
    name = name_of(v) or "given"

    def array(dtype: Any, name: str, shape: Any) -> tuple[Buffer, list[Buffer | int]]:
        axes = ["len"] if len(shape) == 1 else ["rows", "cols"] if len(shape) == 2 else []
        axes = axes or [f"size_{k}" for k in range(len(shape))]
        sizes = [
            n if type(n) is int else Buffer(INT, (), f"{name}_{axis}", "input")
            for n, axis in zip(shape, axes, strict=True)
        ]
        return Buffer(dtype, (0,) * len(shape), name, "input"), sizes

    leaf, depth = list_rules.leaf_of(v.type), list_rules.depth_of(v.type)
    if not rewrites.is_readable(v.type):  # only an error message needs it
        made = []
    elif draws.is_generator(leaf):
        made = [array(INT, name, (None,) if depth else (1,))]
    elif not depth:
        made = [array(leaf.dtype, name, known.shape(v))]
    elif depth > 1 and depth + leaf.rank > 2:
        raise Unsupported("lists nested so deeply")
    else:
        made = [array(leaf.dtype, name, (None,))]
        if families.is_ragged(v):
            made.append(array(INT, f"{name}_table", (None, depth + leaf.rank)))
    return Input([buffer for buffer, _ in made], [sizes for _, sizes in made])


def name_of(v: Var) -> str:
    """The name that a variable has, or asks for."""
    *derived, root = v.namesakes()
    name = root.name or (UNNAMED + root.source[0] if root.source else "")
    for each in reversed(derived):
        name = name and each.source[0].format(name)  # type: ignore[index]
    return name if root.name or not name else UNNAMED + name.replace(UNNAMED, "")


class Lowering(Writer):
    """One attempt. It knows which buffers are still needed, and updates the others in place."""

    def __init__(self, speculation: Speculation, families: list_rules.Families, simd: bool) -> None:
        super().__init__(speculation)
        self.families, self.simd = families, simd
        self.values: dict[Var, Any] = {}
        self.holders: dict[Any, list[Var]] = defaultdict(list)
        self.frames: list[_Frame] = []
        self.function: recursion_rules.Function | None = None
        self.used_once: set[Var] = set()  # outside of loops, by an elementwise op
        self.prologue: list[Statement] = []  # what needs only global sizes, and is done first
        self.fourier_tables: dict[Size, tuple[nests.Strided, nests.Strided]] = {}
        self.triangles: dict[Var, bool] = {}  # whether each is lower
        self._reads: dict[Block, tuple[Var, ...]] = {}

    def name_of(self, v: Var, default: str = "value") -> str:
        return name_of(v) or UNNAMED + default.removeprefix(UNNAMED)

    def bind(self, v: Var, value: Any) -> None:
        self.values[v] = value
        for view in value if type(value) is tuple else (value,):
            if view.buffer is not None:
                self.holders[view.buffer].append(v)

    def operand(self, operand: Any) -> Any:
        """The operand with views for its variables and numbers."""
        kind = type(operand)
        if kind is Var:
            return self.values[operand]
        if kind is tuple or kind is list:
            return [self.operand(item) for item in operand]
        if kind is slice:
            return slice(*map(self.operand, (operand.start, operand.stop, operand.step)))
        if isinstance(operand, bool | int | float | complex | np.bool_ | np.number):
            dtype = type_of(operand).dtype  # type: ignore[union-attr]
            if dtype not in rewrites.DTYPES or (type(operand) is int and abs(operand) >= 1 << 63):
                raise Unsupported(f"the number {operand!r}")
            return filled(constant(operand, dtype), dtype)
        return operand

    def data_reads(self, block: Block) -> tuple[Var, ...]:
        """The variables from outside whose elements the block reads."""
        if block not in self._reads:
            read = [v for node in block.nodes for v in self._node_reads(node)]
            read += variables(block.results)
            self._reads[block] = tuple(v for v in dict.fromkeys(read) if v not in block.defined)
        return self._reads[block]

    def _node_reads(self, node: Node) -> list[Var]:
        inner = (v for block in node.blocks for v in self.data_reads(block))
        return [] if node.op is shapes.DIM else [*node.operands, *inner]

    def _needing(self, buffer: Buffer | None) -> list[Var]:
        """The variables in the buffer that something after the current node reads."""
        return [
            v
            for v in self.holders[buffer]
            if any(f.last_use.get(v, -1) > f.position or v in f.outer for f in self.frames)
        ]

    def is_free(self, buffer: Buffer | None) -> bool:
        return buffer is not None and buffer.role != "input" and not self._needing(buffer)

    def vacate(self, buffer: Buffer | None, also: Sequence[Var] = ()) -> None:
        """If only views of parts of a buffer are still needed, copy those and not the whole."""
        if buffer is None or buffer.role == "input":
            return
        needing = dict.fromkeys(
            [*self._needing(buffer), *(v for v in also if v in self.holders[buffer])]
        )
        views = [self.values[v] for v in needing]
        if all(type(view) is View and not view.dense for view in views):
            if self.frames[-1].defined.issuperset(needing):
                name = self.name
                for v, view in zip(needing, views, strict=True):
                    self.holders[buffer].remove(v)
                    self.name = self.name_of(v, "part")
                    self.bind(v, self.copy(view))
                self.name = name

    def writable(self, view: View) -> View:
        if not view.shape:
            return self.variable(view.value, view.dtype)
        return view if view.dense and self.is_free(view.buffer) else self.copy(view)

    def block(self, block: Block, repeats: bool = False) -> list[Any]:
        if rewrites.always_raises(block):
            self.origin = block.nodes[-1].origin
            self.require(False)
            return [self.undefined(x) for x in block.results]
        last_use = {v: k for k, node in enumerate(block.nodes) for v in self._node_reads(node)}
        last_use |= dict.fromkeys(variables(block.results), len(block.nodes))
        frame = _Frame(
            last_use, frozenset(self.data_reads(block) if repeats else ()), block.defined
        )
        self.frames.append(frame)
        try:
            for position, node in enumerate(block.nodes):
                frame.position, self.origin = position, node.origin
                self._node(node)
        finally:
            self.frames.pop()
        return [self.operand(result) for result in block.results]

    def undefined(self, v: Any) -> Any:
        kind: Any = type_of(v)
        if isinstance(kind, ListOf):
            return list_rules.empty(self, v)
        zero = filled(constant(0, kind.dtype), kind.dtype, (0,) * kind.rank)
        return replace(zero, undefined=True)

    def _node(self, node: Node) -> None:
        op = node.op
        if op in CONTROL and rewrites.is_native(node):
            CONTROL[op](self, node)
            return
        noun = "tape" if op is lists.NEW_LIST else op.name.rpartition(".")[2]
        self.name = self.name_of(node.result, NOUNS.get(noun, f"{noun}_value"))
        if op is control.UNDEFINED:
            self.bind(node.result, self.undefined(node.result))
            return
        try:
            if node.op.updates:  # now, since what a rule writes may be dropped
                target = self.operand(node.args[0])
                for view in target if type(target) is tuple else (target,):
                    self.vacate(view.buffer if view.dense else None)
            if not rewrites.is_native(node):
                raise Unsupported(op.name)
            with self.into([]) as body:
                if triangles.applies(self, node):
                    made: Any = triangles.lower(self, node)
                elif rewrites.has_rule(op):
                    rule = array_rules.elementwise if scalars.function_of(op) else RULES[op]
                    made = rule(self, node, *map(self.operand, node.args))
                else:
                    made = self._expanded(node)
            self.body += body
        except Unsupported:
            if not rewrites.is_callable(node):
                raise
            made = (self.simd and not node.blocks and library_rules.in_c(self, node)) or self._call(
                node
            )
        for v, value in zip(node.results, made if type(made) is list else [made], strict=True):
            self.bind(v, value)

    def _expanded(self, node: Node) -> list[Any]:
        if self.simd and library_rules.has_routine(node):
            return [library_rules.correlation(self, node)]
        expansion = rewrites.expansion(node)
        assert expansion is not None
        if node.op is not EINSUM or len(node.operands) < 2 or is_one_pass(node.args[0]):
            return self.block(expansion)
        if self.simd and contraction_rules.is_product(node.args[0]):
            return [contraction_rules.contract(self, node)]
        if self.simd and (pairs := contraction_rules.in_pairs(self, node)):
            return self.block(pairs)
        small = contraction_rules.suits_loops(self, node)
        return self.small_or_called(node, small, lambda: self.block(expansion, repeats=True))

    def small_or_called(self, node: Node, small: Any, make: Callable[[], list[View]]) -> list[View]:
        """Native code where the test holds, and otherwise NumPy. The op must have a shape rule."""
        birth = nests.now()
        with self.into([], conditional=True) as large:
            homes = [self.writable(x) if not x.shape else x for x in self._call(node)]
        if not all(control_rules.known_before(x.shape, birth) for x in homes):
            raise Unsupported("a result of unknown shape")
        with self.into([], conditional=True) as native:
            for home, value in zip(homes, make(), strict=True):
                self.copy_into(home, value)
        self.add(nests.If(small, native, large))
        return homes

    def _call(self, node: Node) -> list[View]:
        """Have Python run a node."""
        reads = list(dict.fromkeys(node.reads))
        given = [self.values[v] for v in reads]
        inputs = tuple(self.in_memory(x).strided() if x.shape else x.value for x in given)
        block = _called_block(node, reads)
        kinds: list[Any] = [v.type for v in node.results]
        count = sum(kind.rank for kind in kinds)
        found = _SizeRules(self, node).shapes_of() if count else [()] * len(kinds)
        if found is None:
            measured = self.empty(INT, (count,), f"{self.name}_shape")
            self.add(nests.Request("measure", block, inputs, (measured.strided(),)))
            sizes = iter([self.natural(measured.at((k,))) for k in range(count)])
        shapes = found or [tuple(next(sizes) for _ in range(kind.rank)) for kind in kinds]
        results = [
            over(Buffer(kind.dtype, shape or (1,), self.name_of(v, self.name)), shape)
            for v, kind, shape in zip(node.results, kinds, shapes, strict=True)
        ]
        outputs = tuple(view.strided() for view in results)
        if found is None:
            self.add(nests.Request("fetch", block, (measured.strided(),), outputs))
        else:
            self.add(nests.Request("call", block, inputs, outputs))
        return [list_rules.settled(self, view) for view in results]

    def region(self, block: Block, inputs: dict[Var, Input]) -> Program:
        guesses = self.speculation
        for v, given in inputs.items():
            views = []
            for buffer, axes in zip(given.buffers, given.sizes, strict=True):
                sizes = (n if isinstance(n, int) else nests.integer(n, False) for n in axes)
                buffer.shape = tuple(map(guesses.resolve, sizes))
                if draws.is_generator(v.type):
                    views.append(over(buffer).row(0))
                elif buffer.shape or buffer.dtype != INT:
                    views.append(over(buffer))
                else:
                    value = nests.integer(buffer, buffer not in guesses.natural)
                    views.append(filled(guesses.resolve(value), INT))
            self.bind(v, tuple(views) if not views or isinstance(v.type, ListOf) else views[0])
        uses = Counter(v for node in block.nodes for v in self._node_reads(node))
        plain = {v for node in block.nodes if node.op.elementwise for v in node.operands}
        self.used_once = {v for v in plain if uses[v] == 1}.difference(block.results)
        self.triangles = triangles.find(block) if self.simd else {}
        values = self.block(block)
        self.origin = self.origin._replace(statement="")
        results = [self._result(v, x) for v, x in zip(block.results, values, strict=True)]
        return Program(inputs, self.prologue + self.body, results, guesses)

    def _result(self, v: Any, value: Any) -> tuple[str, Any]:
        views = list(value) if type(value) is tuple else [value]
        self.name = self.name_of(v, "result")
        if not views:  # the exception of a trial
            return "none", None
        first = views[0]
        if (
            v.type == Array(INT, 0, True)
            and scalars.is_size(first.value)
            and is_global(first.value)
        ):
            return "size", first.value
        if not all(is_global(n) for view in views for n in view.shape):
            exported = tuple(self.in_memory(view).strided() for view in views)
            self.add(nests.Request("export", None, exported, ()))
            return "exported", len(views)
        return "buffers", [self._output(view) for view in views]

    def _output(self, view: View) -> Buffer:
        buffer = view.buffer
        if view.dense and buffer and buffer.shape == view.shape and 0 not in view.shape:
            if (
                buffer.role == "local"
                and not buffer.grows
                and buffer.room == 0
                and not buffer.swapped
            ):
                buffer.role = "output"
                return buffer
        buffer = Buffer(view.dtype, view.shape or (1,), f"{self.name}_out", "output")
        self.copy_into(over(buffer, view.shape), view)
        return buffer


NOUNS = {
    "add": "total",
    "subtract": "difference",
    "multiply": "product",
    "divide": "ratio",
    "sum": "total",
    "matmul": "product",
    "times": "product",
    "over": "ratio",
    "tape": "tape",
    "getitem": "element",
    "setitem": "updated",
    "add_at": "updated",
    "where": "chosen",
}


def _called_block(node: Node, reads: list[Var]) -> Block:
    """The node as a function. Python hands it every single number as a Python number."""
    builder = Builder(node.origin)
    params = []
    for v in reads:
        kind: Any = v.type
        if kind.rank or kind.weak:
            params.append(v)
        else:
            params.append(v.twin(Array(np.result_type(kind.dtype.type(0).item()), 0, True)))
            builder.node(CAST, (params[-1], kind.dtype), [v])
    builder.add(node)
    return Block(tuple(params), tuple(builder.nodes), node.results)


class _SizeRules(Facts):
    """Runs an op's own shape rule on a kernel's sizes. Python checks the answer."""

    def __init__(self, lowering: Lowering, node: Node) -> None:
        super().__init__()
        self.lowering, self.call = lowering, node
        for v in node.operands:
            view = lowering.values[v]
            self.shapes[v] = view.shape
            if not view.shape and scalars.is_size(view.value):
                self.values[v] = view.value

    def meet(self, m: Size, n: Size) -> Size:
        known = nests.is_computable(m) and nests.is_computable(n)
        return self.lowering.meet(m, n) if known else super().meet(m, n)

    def equate(self, m: Size, n: Size) -> Size:
        known = nests.is_computable(m) and nests.is_computable(n)
        return self.lowering.equate(m, n) if known else super().equate(m, n)

    def shapes_of(self) -> list[Any] | None:
        if control.is_structural(self.call):
            return None
        self.infer(self.call)
        found = [self.shapes[v] for v in self.call.results]
        if not all(nests.is_computable(n) for shape in found for n in shape):
            return None
        return [tuple(rebuilt(n, {}) for n in shape) for shape in found]
