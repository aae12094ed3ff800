"""What each public transform does inside the compiler. The driver imports this to register it."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from transpile.api.custom import Wrapper
from transpile.api.derivatives import Grad, Hvp, Jvp, ValueAndGrad, Vjp
from transpile.api.jacobians import Hessian, Jacfwd, Jacobian, Jacrev
from transpile.api.jit import Jit
from transpile.api.ragged import packed
from transpile.api.transformed import DECORATORS, Inlined, Repair, Transform, Transformed
from transpile.api.vmap import Vmap
from transpile.frontend.calling import calls
from transpile.frontend.model import arrays, dynamic_lists, static, trees
from transpile.frontend.outside.inputs import Inputs
from transpile.frontend.state.intrinsics import INTRINSICS, LOADERS, intrinsic
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.values import Cell, Intrinsic, Keywords, Value, is_array, is_constant
from transpile.ir import expect
from transpile.staging import batching, custom, differentiation, jacobians, sparse_jacobians
from transpile.staging import solving as solving  # registers its intrinsics
from transpile.staging.staged import STAGES, Staged
from transpile_runtime import Ragged


def _inlined(
    m: Machine, options: Transform, function: Value, args: list[Value], kwargs: Keywords
) -> Value:
    return calls.call(m, function, args, kwargs)


def _jit(m: Machine, options: Jit, function: Value, args: list[Value], kwargs: Keywords) -> Value:
    m.native = True
    return calls.call(m, function, args, kwargs)


def _jacobian(
    m: Machine, options: Jacrev, function: Value, args: list[Value], kwargs: Keywords
) -> Value:
    stage = sparse_jacobians.jacobian if options.sparse else jacobians.jacobian
    return stage(m, options, function, args, kwargs)


STAGES.update(
    {
        Grad: differentiation.grad,
        ValueAndGrad: differentiation.value_and_grad,
        Jvp: differentiation.jvp,
        Vjp: differentiation.vjp,
        Hvp: differentiation.hvp,
        Jacfwd: _jacobian,
        Jacrev: _jacobian,
        Jacobian: _jacobian,
        Hessian: _jacobian,
        Vmap: batching.vmap,
        Jit: _jit,
        Inlined: _inlined,
        Repair: _inlined,
    }
)


def _load(inputs: Inputs, step: int) -> Value:
    options, transform = inputs.step(step, "attribute", "_transform"), inputs.real(step)._transform
    inputs.observe(options, "value")
    if isinstance(transform, Jacrev) and transform.has_pattern:
        pattern = inputs.child(options, "attribute", "pattern")
        transform = dataclasses.replace(transform, pattern=pattern)
    return Staged(transform, inputs.child(step, "attribute", "__wrapped__"))


LOADERS.update({Transformed: _load, Wrapper: custom.load})


def _is_matrix(m: Machine, option: Value) -> bool:
    option = m.resolve(m.force(option))
    return arrays.type_of(option).rank != 0 if is_array(option) else not is_constant(option)


def _decorate(
    public: Callable[..., Any],
    m: Machine,
    function: Value = None,
    /,
    *args: Value,
    **options: Value,
) -> Value:
    """A call of `tp.grad` or the like in transformed code, with constants for options."""
    pattern = options.get("sparse")
    if has_pattern := _is_matrix(m, pattern):
        options["sparse"] = True
    given = tuple(args), m.cell("dict", trees.Fields.of(options))
    positional, keywords = static.static(m, given, "this option")
    transform = calls.fold(m, public, [len, *positional], keywords)._transform
    if has_pattern:
        transform = dataclasses.replace(transform, has_pattern=True, pattern=pattern)
    if function is None:
        return Intrinsic(lambda m, function: Staged(transform, function))
    return Staged(transform, function)


INTRINSICS.update({public: functools.partial(_decorate, public) for public in DECORATORS})


def _copies(arrays: Any) -> list[np.ndarray]:
    return [np.array(a) for a in arrays]


@intrinsic(packed)
def _ragged(m: Machine, arrays: Value) -> Value:
    """In transformed code a `Ragged` is a list, which is packed where it is mapped over."""
    held = m.get(expect(Cell, calls.call(m, _copies, [arrays])))
    content = dynamic_lists.from_items(m, held, None) if type(held) is tuple else held
    return m.cell("list", content, Ragged)
