"""One JAX primitive, which runs any `Operation` on the host."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from transpile.bridges.operations import (
    BatchOf,
    DerivativeOf,
    JvpOf,
    Kind,
    Operation,
    UserCall,
    VjpOf,
    filled,
    innermost,
    is_inexact,
)

primitive = Primitive("transpile")
primitive.multiple_results = True


def call(f: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    operation, operands = UserCall.of(f, args, kwargs, jax.Array)
    results = primitive.bind(*operands, operation=operation)
    return filled(operation.result, results)


def _on_host(operation: Operation, operands: Sequence[Any]) -> list[np.ndarray]:
    """Unless JAX has been told to use 64 bits, wider results are rounded."""
    results = operation.run([np.asarray(x) for x in operands])
    return [x.astype(jax.dtypes.canonicalize_dtype(x.dtype), copy=False) for x in results]


@primitive.def_impl
def _eager(*operands: Any, operation: Operation) -> list[jax.Array]:
    return [jax.device_put(x) for x in _on_host(operation, operands)]


@primitive.def_abstract_eval
def _kinds(*operands: Any, operation: Operation) -> list[Any]:
    kinds = operation.kinds([Kind(x.shape, x.dtype) for x in operands])
    return [jax.core.ShapedArray(shape, jax.dtypes.canonicalize_dtype(t)) for shape, t in kinds]


def _callback(*operands: Any, operation: Operation) -> Any:
    kinds = [jax.ShapeDtypeStruct(k.shape, k.dtype) for k in _kinds(*operands, operation=operation)]

    def run(*arrays: Any) -> list[np.ndarray]:
        results = operation.run([np.asarray(x) for x in arrays])
        return [x.astype(kind.dtype, copy=False) for x, kind in zip(results, kinds, strict=True)]

    return jax.pure_callback(run, kinds, *operands)


def _jvp(operands: Any, tangents: Any, *, operation: Operation) -> tuple[Any, Any]:
    results = primitive.bind(*operands, operation=operation)
    active = tuple(k for k, t in enumerate(tangents) if not isinstance(t, ad.Zero))
    varying = tuple(k for k, x in enumerate(results) if is_inexact(x.dtype))
    slopes = [ad.Zero(jax.typeof(x).to_tangent_aval()) for x in results]
    if active and varying:
        forward = JvpOf(operation, (len(operands), len(results)), active, varying)
        given = *operands, *jax.lax.stop_gradient(results), *(tangents[k] for k in active)
        for k, slope in zip(varying, primitive.bind(*given, operation=forward), strict=True):
            slopes[k] = slope
    return results, slopes


def _nonlinear_count(operation: Operation) -> int | None:
    inner = innermost(operation)
    return sum(inner.counts) if isinstance(inner, DerivativeOf) else None


def _transposed(operation: Operation) -> Operation:
    if isinstance(operation, BatchOf):
        inner = innermost(operation)
        assert isinstance(inner, DerivativeOf)
        linear = inner.varying if isinstance(inner, JvpOf) else inner.active
        axes = *operation.axes[: sum(inner.counts)], *(0 for _ in linear)
        return BatchOf(_transposed(operation.base), axes)
    assert isinstance(operation, DerivativeOf)
    other = VjpOf if isinstance(operation, JvpOf) else JvpOf
    return other(operation.base, operation.counts, operation.active, operation.varying)


def _transpose(cotangents: Any, *operands: Any, operation: Operation) -> list[Any]:
    count = _nonlinear_count(operation)
    if count is None or any(map(ad.is_undefined_primal, operands[:count])):
        raise TypeError("a function from tp.to_jax cannot be transposed; use jax.vjp")
    given = *operands[:count], *map(ad.instantiate_zeros, cotangents)
    found = primitive.bind(*given, operation=_transposed(operation))
    wanted = map(ad.is_undefined_primal, operands[count:])
    return [*(None for _ in range(count)), *(x if w else None for x, w in zip(found, wanted))]


def _batch(operands: Any, axes: Any, *, operation: Operation) -> tuple[Any, Any]:
    """The linear operands are all mapped, so that the transpose is a batch too."""
    size = next(x.shape[axis] for x, axis in zip(operands, axes) if axis is not None)
    count = _nonlinear_count(operation)
    leading, mapped = [], list[int | None]()
    for k, (x, axis) in enumerate(zip(operands, axes, strict=True)):
        if axis is None and count is not None and k >= count:
            x, axis = jnp.broadcast_to(x, (size, *jnp.shape(x))), 0
        leading.append(x if axis is None else jnp.moveaxis(x, axis, 0))
        mapped.append(None if axis is None else 0)
    results = primitive.bind(*leading, operation=BatchOf(operation, tuple(mapped)))
    return results, [0 for _ in results]


mlir.register_lowering(primitive, mlir.lower_fun(_callback, multiple_results=True))
ad.primitive_jvps[primitive] = _jvp
ad.primitive_transposes[primitive] = _transpose
batching.primitive_batchers[primitive] = _batch
