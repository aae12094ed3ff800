"""Giving a derivative to what SciPy has computed. The compiler reads this as a user's code.

A solver's value is always SciPy's. Beside it stands a *model*: code with the same derivatives, of
which only those are ever computed.
"""

import numpy as np

import transpile_runtime as rt
from transpile.api.custom import custom_jvp
from transpile.api.solving import open_closure
from transpile.frontend import prelude
from transpile.ir import Array, Op, array_type
from transpile.ops.common import lift, same_shape, same_type
from transpile.ops.elementwise import TIMES
from transpile.ops.registry import is_static, unsupported
from transpile.staging.callbacks import left_closed, outside, underived
from transpile_runtime.scipy.solvers import LARGEST_DENSE

# solved(x, ok, reason): `x`, whose derivative raises unless `ok`. A cotangent of zero passes, so
# that a program may test for success and go another way.
SOLVED: Op = Op(
    "rt.solved",
    rt.solved,
    same_type,
    same_shape,
    jvp=(lambda t, out, x, ok, reason, always=False: SOLVED(t, ok, reason, always=True),),
    vjp=(lambda g, out, x, ok, reason, always=False: SOLVED(g, ok, reason),),
    batch=lambda mapped, x, ok, reason, always=False: SOLVED(
        *_lifted(mapped, x, ok), reason, always=always
    ),
    view=True,
)
# The same where only some elements are `ok`.
PARTLY_SOLVED: Op = Op(
    "rt.depending",
    rt.depending,
    same_type,
    same_shape,
    jvp=(lambda t, out, x, ok, reason: _spoiled(t, ok),),
    vjp=(lambda g, out, x, ok, reason: _UNUSED(g, ok, reason),),
    batch=lambda mapped, x, ok, reason: PARTLY_SOLVED(*_lifted(mapped, x, ok), reason),
    spoils=True,
    view=True,
)
_UNUSED: Op = Op(
    "rt.solved",
    rt.solved,
    same_type,
    same_shape,
    jvp=(lambda t, out, g, ok, reason: _UNUSED(t, ok, reason),),
    vjp=(lambda t, out, g, ok, reason: _spoiled(t, ok),),
    batch=lambda mapped, g, ok, reason: _UNUSED(*_lifted(mapped, g, ok), reason),
    view=True,
)
# apply(operator, x, size, dtype): a constant linear map from the last axis of `x` to that size.
APPLY: Op = Op(
    "rt.apply_linear",
    rt.apply_linear,
    lambda operator, x, size, dtype, transposed=False: Array(np.dtype(dtype), array_type(x).rank),
    lambda facts, operator, x, size, *_, **__: (*facts.shape(x)[:-1], facts.value(size)),
    linear=(1,),
    vjp=(
        None,
        lambda g, out, operator, x, size, dtype, transposed=False: APPLY(
            operator, g, x.shape[-1], x.dtype, transposed=not transposed
        ),
    ),
    batch=lambda mapped, *args, **options: APPLY(*args, **options),
)


def _lifted(mapped, x, ok):
    x = x if mapped[0] else np.broadcast_to(x, (len(ok), *np.shape(x)))
    return x, lift(mapped[1], ok, x.ndim - 1)


def _spoiled(t, ok):
    return TIMES(t, np.where(ok, 1.0, np.nan))


def carried(value, model):
    """`value`, with the derivatives of `model`."""
    chosen = custom_jvp(lambda value, model: value)
    chosen.defjvp(lambda primals, tangents: (carried(*primals), tangents[1]))
    return chosen(value, model)


def sloped(value, slopes, inputs):
    """`value`, with these partial derivatives in the inputs: Jacobians, or factors of its rank."""

    def rule(primals, tangents):
        terms = [
            s @ t if s.ndim > np.ndim(value) else s * t for s, t in zip(primals[1], tangents[2])
        ]
        return sloped(*primals), sum(terms[1:], terms[0])

    chosen = custom_jvp(lambda value, slopes, inputs: value)
    chosen.defjvp(rule)
    return chosen(value, slopes, inputs)


def mapped_from(value, operator, vector):
    """`value`, whose only derivative is the operator's map from a change of the vector."""

    def rule(primals, tangents):
        change = APPLY(operator, tangents[1], value.size, value.dtype).reshape(value.shape)
        return mapped_from(primals[0], operator, primals[1]), change

    chosen = custom_jvp(lambda value, vector: value)
    chosen.defjvp(rule)
    return chosen(value, vector)


def may_be_large(x):
    """Whether a vector may have so many unknowns that their Jacobian should be sparse."""
    return not (is_static(len(x)) and len(x) <= LARGEST_DENSE)


def constant_in(model, sources, what):
    """The model, refused if any of the sources is differentiated."""
    remedy = "Write tp.stop_gradient on it if it should count as a constant."
    return model + underived(0.0, sources, f"this solver has no derivative in {what}.", remedy)


def real(x):
    """What the user has given or returned, as an array of doubles."""
    x = np.asarray(x)
    if is_static(x.dtype) and np.iscomplexobj(x):
        unsupported("this solver has a derivative only for real numbers.", "Split them in two.")
    return np.asarray(x, np.float64)


def double(x):
    """The same, where complex numbers will do."""
    x = np.asarray(x)
    return np.asarray(x, np.complex128) if is_static(x.dtype) and np.iscomplexobj(x) else real(x)


def as_tuple(args):
    return args if isinstance(args, tuple) else (args,)


def part(result, key, rank=0, dtype=np.float64):
    """An attribute or an item of a solver's result, or all of it, as a constant array."""
    return outside(((dtype, rank),), rt.found, result, key, dtype)


def opened(function, examples, others):
    """All that moves in a traced function and in `others`, as one real vector.

    Returns that, the function with such a vector as its first argument, a function from such a
    vector to the others, and what the function still closes over.
    """
    general, captured = open_closure(function, examples)
    parts = [double(x) for x in (*captured, *others)]
    halves = [h for x in parts for h in ((x.real, x.imag) if np.iscomplexobj(x) else (x,))]
    pieces = [h.ravel() if h.ndim else np.array([h]) for h in halves]
    vector = np.concatenate(pieces) if pieces else np.zeros(0)

    def split(vector):
        found, at = [], 0
        for x in parts:
            piece = vector[at] if x.ndim == 0 else vector[at : at + x.size]
            at = at + x.size
            if np.iscomplexobj(x):
                piece = piece + 1j * (vector[at] if x.ndim == 0 else vector[at : at + x.size])
                at = at + x.size
            found.append(piece.reshape(x.shape) if x.ndim > 1 else piece)
        return tuple(found)

    return (
        vector,
        lambda vector, *args: general(split(vector)[: len(captured)], *args),
        lambda vector: split(vector)[len(captured) :],
        left_closed(function),
    )


class Result:
    """SciPy's result object, with some attributes replaced by values that have derivatives."""

    def __init__(self, found, source, **fields):
        self._found, self._source, self._fields = found, source, fields

    def __getattr__(self, name):
        if name in self._fields:
            return self._fields[name]
        if name in ("success", "converged"):
            return bool(part(self._found, name, 0, np.bool_))
        if name in ("status", "nit", "nfev", "njev", "nlu", "iterations", "function_calls"):
            return int(part(self._found, name, 0, np.int64))
        value = outside(None, getattr, self._found, name)
        if name in ("message", "flag", "method", "active_mask"):
            return value
        return without_derivative(value, self._source, f"`{name}`")

    def __getitem__(self, name):
        return getattr(self, name)

    def recipe(self):
        plain = {name: value for name, value in self._fields.items() if name != "sol"}
        return rt.amended, without_derivative(self._found, self._source, "the result"), plain


def without_derivative(value, source, what):
    reason = f"{what} of this solver has no derivative."
    return underived(value, source, reason, "Compute it from the solution.")


prelude.STAND_INS[Result] = object
