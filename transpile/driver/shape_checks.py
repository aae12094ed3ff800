"""Proving shapes: the compiler's own inference, made strict about sizes that meet."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np

from transpile.api.specs import parse_spec
from transpile.api.transformed import Transform, Transformed
from transpile.driver import pipeline
from transpile.errors import Origin, Problem, ShapeError
from transpile.frontend.calling import calls
from transpile.frontend.flow import control
from transpile.frontend.model import arrays, static, trees
from transpile.frontend.outside import opaque
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.values import Value, is_array
from transpile.ir import Array, Block, Node, Operand, Var, expect, sizes
from transpile.ir.control import COND, MAP, RAISE, Map
from transpile.ir.sizes import Poly, Size, is_undefined, variables_of
from transpile.staging.staged import STAGES, as_data, within
from transpile.structure import Structure, unflatten
from transpile.transforms.batch.plan import always_raises
from transpile.transforms.batch.uniformity import Evenness, Meetings

Specs = tuple[tuple[str, ...], Structure]


class _Program(NamedTuple):
    block: Block  # from the leaves of the arguments to those of the result
    wanted: list[str]
    captured: dict[Var, Any]
    origin: Origin


class _Read(BaseException):
    """Ends compilation once the function has been read."""

    def __init__(self, program: _Program) -> None:
        self.program = program


@dataclass(frozen=True, eq=False)
class _Reading(Transform):
    suffix = "shapecheck"
    inputs: Specs
    outputs: Specs
    integers: tuple[int, ...]  # which leaves hold integers


def _stage(m: Machine, options: _Reading, function: Value, args: Any, kwargs: Any) -> NoReturn:
    params, results, wanted, origin = list[Var](), list[Operand](), list[str](), m.origin

    def argument(path: str, text: str) -> Value:
        dtype = np.dtype(np.int64 if len(params) in options.integers else np.float64)
        params.append(Var(Array(dtype, len(parse_spec(text)))))
        return arrays.wrap(m, params[-1], arrays.DENSE)

    def result(path: str, text: str, leaf: Value) -> None:
        if not is_array(leaf := as_data(m, leaf)):
            _fail(origin, f"`{path}` is {opaque.describe(m, leaf)}, not of shape '{text}'.")
        results.append(arrays.read(m, leaf))
        wanted.append(text)

    def body() -> None:
        del params[:], results[:], wanted[:]
        given = trees.tree_map(m, argument, static.adopt(m, unflatten(*options.inputs[::-1])))
        declared = static.adopt(m, unflatten(*options.outputs[::-1]))
        try:
            trees.tree_map(
                m, result, declared, calls.call(m, function, expect(tuple, given)), path="result"
            )
        except trees.StructureError as error:
            _fail(origin, f"the result does not fit out_shape: {error}.")

    with within(m, "vmap"):  # so that no size counts as a constant
        side = control.explore(m, body)
    block = Block(tuple(params), (*m.nodes, *side.nodes), tuple(results))
    captured = {v: m.inputs.real(step) for step, v in m.inputs.variables.items()}
    raise _Read(_Program(block, wanted, captured, origin))


STAGES[_Reading] = _stage


def _fail(origin: Origin, reason: str) -> NoReturn:
    raise ShapeError(Problem(origin, reason, "Change the function or the declared shapes."))


class _Strict(Meetings):
    """Sizes that meet must be equal for all values of the names, or one must be the constant 1."""

    def __init__(self) -> None:
        super().__init__()
        self.normal = Evenness(self, set(), hopeful=False).normal

    def same(self, m: Size, n: Size) -> bool:
        return self.normal(m) == self.normal(n) or is_undefined(m) or is_undefined(n)

    def meet(self, m: Size, n: Size) -> Size:
        return n if m == 1 else m if n == 1 else self.equate(m, n)

    def equate(self, m: Size, n: Size) -> Size:
        if not (self.same(m, n) or _is_wild(m) or _is_wild(n)):
            assert self.node is not None
            _fail(self.node.origin, self.mismatch(m, n))
        return n if _is_wild(m) or is_undefined(m) else m

    def join(self, m: Any, n: Any) -> Any:
        if m is not None and n is not None and self.normal(m) == self.normal(n):
            return m
        return super().join(m, n)

    def mismatch(self, m: Size, n: Size) -> str:
        m, n = self.normal(m), self.normal(n)
        if variables_of(m) or variables_of(n):
            known = n if variables_of(m) else m
            other = "another" if variables_of(known) else f"{known}"
            return f"a size that is known only at run time cannot be proved equal to {other}."
        return f"the sizes {m} and {n} are not equal."

    def visit(self, block: Block) -> None:
        if not always_raises(block):
            super().visit(block)

    def infer(self, node: Node) -> None:
        self.node = node
        if node.op is MAP:
            for batch in Map.of(node).mapped:
                self.equate(self.value(Map.of(node).size), (self.shape(batch) or [WILD])[0])
        super().infer(node)
        if node.op is COND and any(map(always_raises, node.blocks)):
            other = next((b for b in node.blocks if not always_raises(b)), node.blocks[0])
            for v, result in zip(node.results, other.results, strict=True):
                self.assign(v, self.shape(result))


WILD = sizes.symbol("name", "_")


def _is_wild(size: Size) -> bool:
    return isinstance(size, Poly) and WILD.atom in size.atoms


def _read(f: Any, inputs: Specs, outputs: Specs) -> _Program:
    """The arguments are taken to hold floats, or else integers where the function needs those."""
    count, failed = len(inputs[0]), []
    for integers in [(), *((k,) for k in range(count)), tuple(range(count))]:
        try:
            pipeline.generate(Transformed(_Reading(inputs, outputs, integers), f), (), {})
        except _Read as read:
            if not always_raises(read.program.block):
                return read.program
            failed.append(read.program.block)
    at = next(
        k
        for k, node in enumerate(failed[0].nodes)
        if node.op is RAISE or always_raises(Block((), (node,), ()))
    )
    told = _texts(failed[0].nodes[max(at - 1, 0) : at + 1])
    _fail(failed[0].nodes[at].origin, f"this always raises for arguments of these shapes{told}.")


def _texts(nodes: Sequence[Node]) -> str:
    return "".join(f": {arg}" for node in nodes for arg in node.args if type(arg) is str)


def prove(f: Any, inputs: Specs, outputs: Specs) -> None:
    block, wanted, captured, origin = _read(f, inputs, outputs)
    facts = _Strict()
    for v, real in captured.items():
        if isinstance(v.type, Array):
            facts.assign(v, np.shape(real))
            if facts.value(v) is not None:
                facts.values[v] = int(real)
    for v, text in zip(block.params, inputs[0], strict=True):
        facts.assign(v, [WILD if size is None else size for size in parse_spec(text)])
    facts.visit(block)
    for result, text in zip(block.results, wanted, strict=True):
        shape, spec = facts.shape(result), parse_spec(text)
        at = next((n.origin for n in block.nodes if result in n.results), origin)
        if shape is None:
            _fail(at, f"the rank of a result cannot be proved to be that of '{text}'.")
        if len(shape) != len(spec):
            _fail(at, f"a result has {len(shape)} axes, where '{text}' has {len(spec)}.")
        for axis, (have, want) in enumerate(zip(shape, spec, strict=True)):
            if want is not None and not facts.same(have, want):
                _fail(at, f"on axis {axis} of the result '{text}', {facts.mismatch(have, want)}")
