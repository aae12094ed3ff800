"""Staging the derivative transforms: from trees of values to blocks, and back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile import devices, structure
from transpile.api.derivatives import Grad, Hvp, Jvp, Vjp
from transpile.api.staging import Staged, Trace, as_data, choose, like, varies
from transpile.frontend import arrays, calls, columns, containers, control, opaque, trees
from transpile.frontend.machine import Machine
from transpile.frontend.values import (
    Closure,
    Columns,
    Compound,
    Intrinsic,
    Partial,
    Record,
    Stream,
    Value,
    is_array,
    is_cell,
)
from transpile.ir import Block, ListOf, Operand, Var, array_type
from transpile.ir.control import CLOSURE
from transpile.ir.nodes import rename
from transpile.ir.types import OBJECT
from transpile.ops import python
from transpile.ops.shapes import LIKE
from transpile.ops.sizes import SIZED
from transpile.records import record
from transpile.transforms import linear
from transpile.transforms.loops import replace_nodes, unwrap
from transpile.transforms.reverse import reverse

Arguments = list[Value]
Keywords = dict[str, Value]


def split_aux(m: Machine, result: Value, has_aux: bool) -> tuple[Value, Value]:
    result = settled(m, result)
    if not has_aux:
        return result, None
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
        return value

    return None if m.narrow(result) is None else m.resolve(control.splitting(m, present))


def vary_arguments(trace: Trace, places: Sequence[tuple[Any, Any, str]], what: str) -> list[Value]:
    """Put stand-ins in these places. Returns what was there."""
    m, originals = trace.m, []
    for where, key, name in places:
        before = len(trace.inputs)
        originals.append(where[key])
        where[key] = trees.tree_map(m, trace.vary, where[key])
        if len(trace.inputs) == before:
            found = ", ".join(
                dict.fromkeys(opaque.describe(m, x) for x in trees.leaves(m, originals[-1]))
            )
            raise TypeError(
                f"{what} needs a float or complex number in `{name}`, which holds "
                f"{found or 'nothing'}. Pass floats, such as 2.0 for 2, or np.asarray(x, float)."
            )
    return originals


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
    result = trees.tree_map(m, lambda path, leaf: as_data(m, leaf), result)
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
            if given.type == linear.derivative_type(primal.type)
            else columns.convert(m, given, linear.derivative_type(primal.type))
        )
    operand = arrays.read(m, arrays.asarray(m, given))
    have, want = array_type(operand), array_type(primal)
    if None not in (have.rank, want.rank) and have.rank != want.rank:
        raise ValueError(f"{name} has {have.rank} dimension(s), where {want.rank} are needed")
    if have.kind == "c" and want.kind == "f":
        raise TypeError(f"{name} is complex, but the value that it belongs to is real")
    operand = linear.fit(m, operand, primal, rank=False)
    return operand if want.rank == 0 else m.emit(LIKE, operand, linear.shape_of(m, primal), name)


def _scalar(m: Machine, value: Value) -> Operand:
    value = as_data(m, value)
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


def value_and_grad(
    m: Machine, options: Grad, function: Value, args: Arguments, kwargs: Keywords
) -> Value:
    trace, places = Trace(m), choose(m, function, options.argnums, args, kwargs)
    originals = vary_arguments(trace, places, options.suffix)

    def call() -> Any:
        value, aux = split_aux(m, calls.call(m, function, args, kwargs), options.has_aux)
        return [_scalar(m, value)], aux

    trace.run((function, *args, *kwargs.values()), call)
    (out,) = trace.outputs
    nodes, backward = reverse(trace.block, trace.inputs, [out])
    aux = trace.leave(nodes)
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
    ) else gradients[0]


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


def jvp(m: Machine, options: Jvp, function: Value, args: Arguments, kwargs: Keywords) -> Value:
    trace, tangents = Trace(m), {}
    names = list(calls.signature(m, function).parameters)

    def pair(path: str, leaf: Value, given: Value) -> Value:
        if given is None:
            return leaf
        if not varies(leaf):
            raise TypeError(
                f"`{path}` is {opaque.describe(m, leaf)}, which cannot vary, so its tangent "
                "must be None. Pass floats, such as 2.0 for 2."
            )
        tangent = matching(m, given, arrays.read(m, leaf), f"the tangent of {path}")
        made = trace.vary(path, leaf)
        tangents[trace.inputs[-1]] = tangent
        linear.name_after(tangent, trace.inputs[-1])
        linear.name_after(arrays.read(m, given) if is_array(given) else given, trace.inputs[-1])
        return made

    primals = [
        x
        if t is None
        else trees.tree_map(m, pair, x, t, path=names[k] if k < len(names) else f"primals[{k}]")
        for k, (x, t) in enumerate(zip(*args, strict=True))
    ]

    def call() -> Any:
        value, aux = split_aux(m, calls.call(m, function, primals, kwargs), options.has_aux)
        outputs, value = outputs_of(m, value)
        return outputs, (value, aux)

    trace.run((function, *primals, *kwargs.values()), call)
    from transpile.transforms.forward import forward

    block = forward(trace.block, tangents, trace.outputs)
    value, aux = trace.leave(block.nodes, block.results)
    slopes = filled(m, value, block.results[len(trace.block.results) :])
    return (value, slopes, aux) if options.has_aux else (value, slopes)


def hvp(m: Machine, options: Hvp, function: Value, args: Arguments, kwargs: Keywords) -> Value:
    at = options.place(calls.signature(m, function))
    if at >= len(args) and "v" not in kwargs:
        raise TypeError(
            "hvp's function takes the vector after the last differentiated argument: (x, v, *args)"
        )
    vector = args.pop(at) if at < len(args) else kwargs.pop("v")
    places = choose(m, function, options.argnums, args, kwargs)
    vectors = (
        tuple(containers.items(m, vector)) if isinstance(options.argnums, tuple) else (vector,)
    )
    if len(vectors) != len(places):
        raise TypeError(
            f"hvp needs a vector for each of the {len(places)} differentiated arguments"
        )

    def gradient(m: Machine, *chosen: Value) -> Value:
        for (where, key, _), value in zip(places, chosen, strict=True):
            where[key] = value
        return Staged(Grad(options.argnums, False), function).call(m, args, kwargs)

    primals = tuple(where[key] for where, key, _ in places)
    rollback = m.checkpoint()
    try:
        return jvp(m, Jvp(False), Intrinsic(gradient), [primals, vectors], {})[1]
    except TypeError as error:
        if not str(error).startswith("can't apply forward-mode"):
            raise
    rollback()  # the Hessian is symmetric, so reverse mode serves as well
    pullback = vjp(m, Vjp(False), Intrinsic(gradient), list(primals), {})[1]
    found = pullback.call(m, [vector], {})
    return found if isinstance(options.argnums, tuple) else found[0]


def vjp(m: Machine, options: Vjp, function: Value, args: Arguments, kwargs: Keywords) -> Value:
    trace = Trace(m)
    primals = [trees.tree_map(m, trace.vary, x) for x in args]
    if not trace.inputs:
        raise TypeError(
            "vjp needs a float or complex number among the primals. Pass floats, such as 2.0 for 2."
        )
    skeleton = trees.tree_map(m, lambda path, leaf: leaf, tuple(primals))

    def call() -> Any:
        value, aux = split_aux(m, calls.call(m, function, primals, kwargs), options.has_aux)
        outputs, value = outputs_of(m, value)
        return outputs, (value, aux)

    trace.run((function, *primals), call)
    nodes, backward = reverse(trace.block, trace.inputs, trace.outputs, sparse=True)
    value, aux = trace.leave(nodes)
    shapes = trees.tree_map(m, lambda path, leaf: leaf, value)
    pullback = Pullback(
        backward, backward.free, trace.outputs, shapes, filled(m, skeleton, trace.inputs)
    )
    return (value, pullback, aux) if options.has_aux else (value, pullback)


@record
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
            Var(linear.derivative_type(arrays.type_of(x)), source=("cotangent", x))
            for x in self.outputs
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
    if type(m.get(result).pattern) is not Var or not varies(node.items[0]):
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


class Items:
    """The specs of the items of a list."""

    def __init__(self, specs: Any) -> None:
        self.specs = specs


def _fitted(spec: Any, part: Any) -> Any:
    if isinstance(spec, Items):
        if part is not None and len(part) != len(spec.specs):
            raise ValueError(
                f"the cotangent has {len(part)} items, where {len(spec.specs)} are needed"
            )
        return [_fitted(s, None if part is None else part[k]) for k, s in enumerate(spec.specs)]
    part = devices.library_for([spec])[0].asarray(spec if part is None else part)
    if part.shape != spec.shape:
        raise ValueError(f"the cotangent has shape {part.shape}, where {spec.shape} is needed")
    if np.iscomplexobj(part) and not np.iscomplexobj(spec):
        raise TypeError("the cotangent is complex, but the result that it belongs to is real")
    return part.astype(spec.dtype)[()]


def make_pullback(backward: Any, layout: Any) -> Any:
    """Give a generated backward pass the checks of a public function."""
    specs, shape = structure.flatten(layout)

    def pullback(cotangent: Any) -> Any:
        parts = structure.flatten_up_to(shape, cotangent, "the cotangent")
        return backward(*[_fitted(spec, part) for spec, part in zip(specs, parts)])

    return pullback
