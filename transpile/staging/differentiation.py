"""Staging the derivative transforms: from trees of values to blocks, and back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile.api.derivatives import Grad, Hvp, Jvp, Vjp, paired
from transpile.api.memory import Memory
from transpile.api.pullbacks import Items, make_pullback
from transpile.errors import NoForwardMode, refuse_all
from transpile.frontend.calling import calls, ranks
from transpile.frontend.classes import array_classes
from transpile.frontend.flow import control
from transpile.frontend.model import arrays, containers, dynamic_lists, labelled, trees
from transpile.frontend.outside import opaque
from transpile.frontend.state import widening
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.strategies import Strategy
from transpile.frontend.state.values import (
    Cell,
    Choice,
    Closure,
    Columns,
    Compound,
    Intrinsic,
    Partial,
    Record,
    Ref,
    Stream,
    Value,
    is_array,
    is_cell,
    is_unknown,
)
from transpile.ir import Block, ListOf, Operand, Var, array_type, expect
from transpile.ir.control import CLOSURE
from transpile.ir.nodes import rename
from transpile.ir.types import OBJECT
from transpile.ops import python
from transpile.ops.shapes import LIKE
from transpile.ops.sizes import SIZED
from transpile.staging.blocks import sharing
from transpile.staging.staged import Staged, StagedCall, as_data, choose, like, varies
from transpile.transforms import linear
from transpile.transforms.bounded import reverse_within
from transpile.transforms.loops import replace_nodes, unwrap
from transpile.transforms.reverse import Linearized, reverse

Arguments = list[Value]
Keywords = dict[str, Value]


def split_aux(m: Machine, result: Value, has_aux: bool) -> tuple[Value, Value]:
    result = settled(m, result)
    if not has_aux:
        return result, None
    if is_unknown(result):
        result = tuple(containers.unpack(m, result, 2))
    if (
        not (type(result) in (tuple, Record) or is_cell(result, "list"))
        or containers.length(m, result) != 2
    ):
        raise TypeError(
            f"with has_aux=True the function must return (value, aux), "
            f"not {opaque.describe(m, result)}"
        )
    first, second = containers.items(m, result)
    return settled(m, first), second


def settled(m: Machine, result: Value) -> Value:
    """A result that is `None` on only some paths is an error on those."""

    def present() -> Value:
        if (value := m.resolve(result)) is None:
            m.throw(TypeError("the function returned None on this path, and a value on others"))
        value = array_classes.beneath(m, labelled.numbers(m, value))
        return ranks.of_any_rank(m, value) if _differs_in_rank(m, result) else value

    if _differs_in_rank(m, m.narrow(result)):
        m.retry(Strategy.LOOPS_RUN.at())
    return None if m.narrow(result) is None else m.resolve(control.splitting(m, present))


def _differs_in_rank(m: Machine, result: Value) -> bool:
    """Whether this is an array whose rank depends on the path, as after `squeeze`."""

    def ranks_of(value: Value) -> set[int | None]:
        if type(value) is Choice:
            return ranks_of(value.first) | ranks_of(value.second)
        return {arrays.type_of(value).rank if is_array(value) else None}

    found = ranks_of(result)
    return len(found) > 1 and None not in found


def vary_arguments(
    staged: StagedCall, places: Sequence[tuple[Any, Any, str]], what: str
) -> list[Value]:
    """Put new variables in these places. Returns what was there, as it is now."""
    m, originals = staged.m, []
    for where, key, name in places:
        before = len(staged.inputs)
        originals.append(_skeleton(m, where[key]))
        where[key] = staged.in_place_of(where[key], trees.tree_map(m, staged.vary, where[key]))
        if len(staged.inputs) == before:
            found = ", ".join(
                dict.fromkeys(opaque.describe(m, x) for x in trees.leaves(m, originals[-1]))
            )
            raise TypeError(
                f"{what} needs a float or complex number in `{name}`, which holds "
                f"{found or 'nothing'}. Pass floats, such as 2.0 for 2, or np.asarray(x, float)."
            )
    return originals


def _skeleton(m: Machine, tree: Value) -> Value:
    """A copy of the containers, as they are now, with plain arrays for leaves."""
    return trees.tree_map(m, lambda path, leaf: array_classes.beneath(m, leaf), tree)


def filled(m: Machine, tree: Value, operands: Sequence[Operand], other: Any = None) -> Value:
    """A tree with these operands where it can vary, and `None` or `other(leaf)` elsewhere."""
    remaining = iter(operands)
    return trees.tree_map(
        m,
        lambda path, leaf: (
            like(m, next(remaining), leaf) if varies(leaf) else other and other(leaf)
        ),
        tree,
    )


def outputs_of(m: Machine, result: Value) -> tuple[list[Operand], Value]:
    """The operands of a result that can vary, and a copy of the result."""
    tree, depth = result, len(m.open)

    def leaf_of(path: str, leaf: Value) -> Value:
        leaf = as_data(m, leaf)  # what a join has kept apart merges again, as a copy
        is_one_side = type(leaf) is Ref and len(m.open) > depth
        return arrays.fresh(m, arrays.read(m, leaf)) if is_one_side else leaf

    result = control.splitting(m, lambda: trees.tree_map(m, leaf_of, tree))
    found = trees.leaves(m, result)
    for leaf in found:
        if is_cell(leaf, "object") or isinstance(leaf, Closure | Partial | Stream):
            raise TypeError(
                f"the function returns {opaque.describe(m, leaf)}, which is not a tree of numbers. "
                "Return its arrays, or register its class with tp.tree.register."
            )
    return [arrays.read(m, leaf) for leaf in found if varies(leaf)], result


def matching(m: Machine, given: Value, primal: Operand, name: str) -> Operand:
    """A tangent or cotangent from the user, in the shape and the dtype that it must have."""
    if isinstance(arrays.type_of(primal), ListOf):
        return (
            given
            if arrays.type_of(given) == linear.derivative_type(arrays.type_of(primal))
            else dynamic_lists.convert(m, given, linear.derivative_type(arrays.type_of(primal)))
        )
    operand = arrays.read(m, arrays.asarray(m, given))
    have, want = array_type(operand), array_type(primal)
    if None not in (have.rank, want.rank) and have.rank != want.rank:
        raise ValueError(f"{name} has {have.rank} dimension(s), where {want.rank} are needed")
    if have.kind == "c" and want.kind == "f":
        raise TypeError(f"{name} is complex, but the value that it belongs to is real")
    operand = linear.fit(m, operand, primal, rank=False)
    return operand if want.rank == 0 else m.emit(LIKE, operand, linear.shape_of(m, primal), name)


def _without_arrays(m: Machine, result: Value) -> Value:
    """A real scalar on only some paths, as after `squeeze`, is an error on the rest."""

    def alternative() -> Value:
        value = m.resolve(result)
        if is_array(value) and arrays.type_of(value).rank:
            m.throw(TypeError("grad needs a function whose result is a real scalar, not an array"))
        if is_array(value) and arrays.type_of(value).kind == "c":
            m.throw(TypeError("grad needs a function whose result is a real scalar, not complex"))
        return arrays.read(m, value)

    if is_array(whole := m.narrow(result)) and arrays.type_of(whole).kind == "c":
        widening.tell(m, whole, widening.in_dtype)
    return control.splitting(m, alternative) if type(m.narrow(result)) is Choice else result


def _scalar(m: Machine, value: Value) -> Operand:
    value = as_data(m, value)
    if value is None:  # an attribute's default, perhaps
        refuse_all(m.unread_changes)
    kind = arrays.type_of(value) if is_array(value) else None
    if kind is None or kind.rank or kind.kind in "cb":
        raise TypeError(
            f"grad needs a function whose result is a real scalar, "
            f"not {opaque.describe(m, value)}. Use tp.jacobian or tp.vjp for other results, or "
            "has_aux=True for extra ones."
        )
    operand = arrays.read(m, value)
    if kind.rank is None or kind.dtype is None:
        opaque.call(m, python.SINK, rt.require_scalar, [operand], None)
    return operand


def _reverse(staged: StagedCall, memory: Memory | None, sparse: bool = False) -> Linearized:
    call = staged.block, staged.inputs, staged.outputs
    if memory is None:
        return reverse(*call, sparse=sparse, is_fused=staged.m.native)
    return reverse_within(memory, *call, native=staged.m.native, sparse=sparse).linearized


def value_and_grad(
    m: Machine, options: Grad, function: Value, args: Arguments, kwargs: Keywords
) -> tuple[Any, ...]:
    staged, places = StagedCall(m), choose(m, function, options.argnums, args, kwargs)
    originals = vary_arguments(staged, places, options.suffix)

    def call() -> Any:
        result = _without_arrays(m, calls.call(m, function, args, kwargs))
        value, aux = split_aux(m, result, options.has_aux)
        return [_scalar(m, value)], aux

    with sharing(m, options.memory):
        staged.run((*args, *kwargs.values()), call)
    (out,) = staged.outputs
    nodes, backward = _reverse(staged, options.memory)
    aux = staged.leave(nodes)
    dtype = array_type(out).dtype
    seed = linear.fit(m, 1, out, rank=False) if dtype is None else dtype.type(1)
    found = run_backward(m, backward, [seed])
    if "vmap" in m.transforms:
        primals = [arrays.read(m, x) for x in trees.leaves(m, tuple(originals)) if varies(x)]
        found = tuple(_sized(m, g, x) for g, x in zip(found, primals, strict=True))
    gradients = filled(m, tuple(originals), found)
    value = arrays.wrap(m, out)
    return (value, aux) if options.has_aux else value, gradients if isinstance(
        options.argnums, tuple
    ) else expect(tuple, gradients)[0]


def _sized(m: Machine, gradient: Operand, primal: Operand) -> Operand:
    """A gradient has its argument's shape, however many paths it has come by."""
    if type(gradient) is not Var or not array_type(primal).rank:
        return gradient
    return m.node(SIZED, (gradient, *linear.shape_of(m, primal)), [gradient.twin()])[0]


def grad(m: Machine, options: Grad, function: Value, args: Arguments, kwargs: Keywords) -> Value:
    value, gradients = value_and_grad(m, options, function, args, kwargs)
    return (gradients, value[1]) if options.has_aux else gradients


def run_backward(m: Machine, backward: Block, cotangents: Sequence[Operand]) -> tuple[Operand, ...]:
    if m.transforms.count("derivative") <= 1 and m.transforms[-1:] == ["derivative"]:
        backward = replace_nodes(backward, unwrap)
    results = m.splice(backward, *cotangents)
    for v in results:
        if type(v) is Var:
            v.fixed = False
    return results


def jvp(
    m: Machine, options: Jvp, function: Value, args: Arguments, kwargs: Keywords
) -> tuple[Any, ...]:
    if len(args) != 2:
        raise TypeError(f"jvp(f) takes 2 arguments, primals and tangents, not {len(args)}")
    args = list(expect(tuple, calls.call(m, paired, args)))
    staged, tangents = StagedCall(m), {}
    names = list(calls.signature(m, function).parameters)

    def pair(path: str, leaf: Value, given: Value) -> Value:
        if given is None:
            return leaf
        if array_classes.is_instance(leaf):
            held = pair(path, array_classes.beneath(m, leaf), given)
            return array_classes.with_array(m, leaf, held)
        if not varies(leaf):
            raise TypeError(
                f"`{path}` is {opaque.describe(m, leaf)}, which cannot vary, so its tangent "
                "must be None. Pass floats, such as 2.0 for 2."
            )
        tangent = matching(m, given, arrays.read(m, leaf), f"the tangent of {path}")
        made = staged.vary(path, leaf)
        tangents[staged.inputs[-1]] = tangent
        linear.name_after(tangent, staged.inputs[-1])
        linear.name_after(arrays.read(m, given) if is_array(given) else given, staged.inputs[-1])
        return made

    primals = [
        x
        if t is None
        else staged.in_place_of(
            x, trees.tree_map(m, pair, x, t, path=names[k] if k < len(names) else f"primals[{k}]")
        )
        for k, (x, t) in enumerate(zip(*args, strict=True))
    ]

    def call() -> Any:
        value, aux = split_aux(m, calls.call(m, function, primals, kwargs), options.has_aux)
        outputs, value = outputs_of(m, value)
        return outputs, (value, aux)

    staged.run((*primals, *kwargs.values()), call)
    from transpile.transforms.forward import forward

    block = forward(staged.block, tangents, staged.outputs)
    value, aux = staged.leave(block.nodes, block.results)
    slopes = filled(m, value, block.results[len(staged.block.results) :])
    return (value, slopes, aux) if options.has_aux else (value, slopes)


def hvp(m: Machine, options: Hvp, function: Value, args: Arguments, kwargs: Keywords) -> Value:
    signature = calls.signature(m, function)
    at, name = options.place(signature), options.vector_name(signature)
    if at >= len(args) and name not in kwargs:
        raise TypeError(
            "hvp's function takes the vector after the last differentiated argument: (x, v, *args)"
        )
    vector = args.pop(at) if at < len(args) else kwargs.pop(name)
    places = choose(m, function, options.argnums, args, kwargs)
    vectors = (
        tuple(containers.items(m, vector)) if isinstance(options.argnums, tuple) else (vector,)
    )
    if len(vectors) != len(places):
        raise TypeError(
            f"hvp needs a vector for each of the {len(places)} differentiated arguments"
        )

    memory = options.memory and options.memory.held(2)  # each value has a tangent

    def gradient(m: Machine, *chosen: Value) -> Value:
        for (where, key, _), value in zip(places, chosen, strict=True):
            where[key] = value
        return Staged(Grad(options.argnums, False, memory), function).call(m, args, kwargs)

    primals = tuple(where[key] for where, key, _ in places)
    rollback = m.checkpoint()
    try:
        return jvp(m, Jvp(False), Intrinsic(gradient), [primals, vectors], {})[1]
    except NoForwardMode:
        rollback()  # the Hessian is symmetric, so reverse mode serves as well
    pullback = vjp(m, Vjp(False, options.memory), Intrinsic(gradient), list(primals), {})[1]
    found = pullback.call(m, [vector], {})
    return found if isinstance(options.argnums, tuple) else found[0]


def vjp(
    m: Machine, options: Vjp, function: Value, args: Arguments, kwargs: Keywords
) -> tuple[Any, ...]:
    staged = StagedCall(m)
    primals = [staged.in_place_of(x, trees.tree_map(m, staged.vary, x)) for x in args]
    if not staged.inputs:
        raise TypeError(
            "vjp needs a float or complex number among the primals. Pass floats, such as 2.0 for 2."
        )
    skeleton = _skeleton(m, tuple(primals))

    def call() -> Any:
        value, aux = split_aux(m, calls.call(m, function, primals, kwargs), options.has_aux)
        outputs, value = outputs_of(m, value)
        return outputs, (value, aux)

    with sharing(m, options.memory):
        staged.run(tuple(primals), call)
    # The pullback keeps its tapes and checkpoints for the next call, while it makes others.
    memory = options.memory and options.memory.held(2)
    nodes, backward = _reverse(staged, memory, sparse=True)
    value, aux = staged.leave(nodes)
    shapes = trees.tree_map(m, lambda path, leaf: leaf, value)
    pullback = Pullback(
        backward, backward.free, staged.outputs, shapes, filled(m, skeleton, staged.inputs)
    )
    return (value, pullback, aux) if options.has_aux else (value, pullback)


@dataclass(frozen=True, eq=False)
class Pullback(Compound):
    """A backward pass, with the values that it reads."""

    STATIC = 1
    backward: Block
    saved: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    result: Value  # for its structure
    primals: Value  # likewise

    def call(self, m: Machine, args: Arguments, kwargs: Keywords) -> Value:
        if len(args) != 1 or kwargs:
            m.throw(TypeError("a pullback takes one argument, the cotangent of the result"))
        cotangents: list[Operand] = []

        def pair(path: str, leaf: Value, given: Value) -> Value:
            if varies(leaf):
                out = self.outputs[len(cotangents)]
                cotangents.append(
                    linear.zeros_like(m, out) if given is None else matching(m, given, out, path)
                )
            return leaf

        trees.tree_map(m, pair, self.result, args[0], path="the cotangent")
        block = rename(self.backward, dict(zip(self.backward.free, self.saved, strict=True)))
        return filled(m, self.primals, m.splice(block, *cotangents))

    def reify(self, m: Machine, seen: Any) -> Operand:
        """A Python closure over its own copies of what the backward pass reads."""
        params = [
            Var(linear.derivative_type(kind), source=("cotangent", Var(kind)))
            for kind in map(arrays.type_of, self.outputs)
        ]

        def body() -> Value:
            block = rename(self.backward, dict(zip(self.backward.free, self.saved, strict=True)))
            return opaque.reify(m, filled(m, self.primals, m.splice(block, *params)))

        side = control.explore(m, lambda: (body(),))
        block = Block(tuple(params), tuple(side.nodes), side.value)
        (function,) = m.node(CLOSURE, [], [OBJECT], blocks=[block])
        layout = _layout(m, self.result, list(self.outputs))
        return opaque.call(
            m, python.CALL, make_pullback, [function, opaque.reify(m, layout)], OBJECT
        )


def _layout(m: Machine, result: Value, outputs: list[Operand]) -> Value:
    """The result's tree, with a `_spec` for each output. A list of any length is one leaf."""
    node = trees.level(m, result, open_lists=True)
    if node is None:
        return _spec(m, outputs.pop(0)) if varies(result) else None
    if node.kind is not Columns:
        return node.rebuild([_layout(m, item, outputs) for item in node.items])
    columns = expect(Columns, m.get(expect(Cell, result)))
    if type(columns.pattern) is not Var or not varies(node.items[0]):
        m.refuse(
            "vjp's function returns a list of unknown length whose items are not floats or arrays.",
            "Return one list or array for each part of the items.",
            final=True,
        )
    return opaque.call(m, python.CALL, Items, [linear.zeros_like(m, outputs.pop(0))], OBJECT)


def _spec(m: Machine, x: Operand) -> Var:
    """An array of the right shape and dtype that takes no memory."""
    zero = linear.fit(m, 0, x, rank=False)
    return opaque.call(
        m, python.CONSTANT_CALL, np.broadcast_to, [zero, linear.shape_of(m, x)], OBJECT
    )
