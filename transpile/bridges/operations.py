"""A function, its derivatives and its batches, each from a tuple of arrays to a tuple of arrays.

A framework asks for the derivative of an operation, and gets another operation. So it can nest its
transforms to any depth. The compiler reads `results` and `alone` as it reads a user's code.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from transpile import tree
from transpile.api.derivatives import jvp, vjp
from transpile.api.transformed import Inlined, Transformed
from transpile.api.vmap import vmap
from transpile.errors import ShapeError
from transpile.ops.registry import compile_time, static
from transpile.structure import children
from transpile_runtime import Ragged

Arrays = tuple[Any, ...]
Positions = tuple[int, ...]


class Kind(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype


class Operation:
    def results(self, *operands: Any) -> Arrays:
        """The results. This may write to the operands."""
        raise NotImplementedError

    def alone(self, *operands: Any) -> Any:
        """The results, with the operands left as they were."""
        return self.results(*operands)

    def run(self, operands: Sequence[np.ndarray]) -> list[np.ndarray]:
        return owned(_generated(self, *map(_unwrapped, operands)), operands)

    def kinds(self, operands: Sequence[Kind]) -> list[Kind]:
        """The shapes and dtypes of the results, with nothing computed."""
        raise NotImplementedError


def _alone(operation: Operation, *operands: Any) -> Any:
    return operation.alone(*operands)


def _vjp(call: UserCall, active: Positions, *operands: Any) -> Any:
    return vjp(_OfActive(call.whole, operands, active), *[operands[k] for k in static(active)])


def _empty_batch(call: UserCall, *operands: Any) -> Any:
    return vmap(call.alone, axis_size=0)(*operands)


# The operation is an argument of these, so that the compiler treats what it holds as arguments.
_generated = Transformed(Inlined(), _alone)
_generated_vjp = Transformed(Inlined(), _vjp)
_generated_batch = Transformed(Inlined(), _empty_batch)


def _unwrapped(x: np.ndarray) -> Any:
    """The frameworks have no numbers, so an array of rank 0 is taken for one."""
    return x[()] if x.ndim == 0 else x


def owned(results: Sequence[Any], operands: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Arrays that a framework can take over: it would not know of memory that they shared."""
    found: list[np.ndarray] = []
    for x in map(np.asarray, results):
        shared = any(np.may_share_memory(x, other) for other in (*operands, *found))
        usable = x.flags.writeable and min(x.strides, default=1) > 0
        found.append(x if usable and not shared else x.copy())
    return found


class Slot:
    """The class itself marks the place of an array in a tree. Slots are filled in order."""


def _is_numeric(leaf: object) -> bool:
    return isinstance(leaf, (np.ndarray, np.generic, bool, int, float, complex))


def _numeric_leaves(result: Any) -> Arrays:
    return tuple([leaf for leaf in tree.leaves(result) if _is_numeric(leaf)])


class UserCall(Operation):
    """The user's function. Its operands are the framework's arrays among the arguments."""

    def __init__(self, f: Callable[..., Any], arguments: Any) -> None:
        self.f, self.arguments = f, arguments  # `(args, kwargs)`, with a `Slot` for each operand
        self.result: Any = None  # once it is known: the result, with a `Slot` for each array

    @staticmethod
    def of(
        f: Callable[..., Any], args: Any, kwargs: Any, array: type
    ) -> tuple[UserCall, list[Any]]:
        """The operation for a call, and its operands, which are the instances of `array`."""
        arguments, operands = _with_slots((args, kwargs), lambda leaf: isinstance(leaf, array))
        return UserCall(f, arguments), operands

    def whole(self, *operands: Any) -> Any:
        """The function's result, as a tree."""
        args, kwargs = filled(self.arguments, operands)
        return self.f(*args, **kwargs)

    def results(self, *operands: Any) -> Arrays:
        return _numeric_leaves(self.whole(*operands))

    def alone(self, *operands: Any) -> Any:
        """A derivative along no tangent copies just the operands that are written to."""
        return jvp(self.whole, operands, (None,) * len(operands))[0]

    def run(self, operands: Sequence[np.ndarray]) -> list[np.ndarray]:
        return owned(self.learn(_generated(self, *map(_unwrapped, operands))), operands)

    def run_with_pullback(
        self, operands: Sequence[np.ndarray], active: Positions
    ) -> tuple[list[np.ndarray], Callable[[Arrays], Arrays]]:
        """The results, and the map from their cotangents to those of the active operands."""
        result, pullback = _generated_vjp(self, active, *map(_unwrapped, operands))
        leaves = self.learn(result)

        def pull(cotangents: Arrays) -> Arrays:
            supply = iter(cotangents)
            spread = [next(supply) if is_inexact(np.asarray(x).dtype) else None for x in leaves]
            return pullback(filled(tree.map(_if_slot, self.result), spread))

        return owned(leaves, operands), pull

    def kinds(self, operands: Sequence[Kind]) -> list[Kind]:
        """They are those of a batch of no examples."""
        batches = [np.empty((0, *kind.shape), kind.dtype) for kind in operands]
        result = _generated_batch(self, *batches)
        rows = tree.leaves(result)
        some_empty = any(0 in kind.shape for kind in operands)
        if _holds_ragged(result) or any(0 in np.shape(x)[1:] and not some_empty for x in rows):
            raise ShapeError(
                f"the shape of the result of `{getattr(self.f, '__name__', self.f)}` is known only "
                "once it has run, but it is needed before.\n"
                "State it in the function, as in np.asarray(y, float).reshape(len(x)), and pass "
                "the integers that decide it as static arguments."
            )
        return [Kind(x.shape[1:], x.dtype) for x in self.learn(result)]

    def learn(self, result: Any) -> Arrays:
        """Remember the form of the result, and return its arrays."""
        self.result, arrays = _with_slots(result, _is_numeric)
        return tuple(arrays)


def _with_slots(whole: Any, is_taken: Callable[[Any], bool]) -> tuple[Any, list[Any]]:
    taken = list(filter(is_taken, tree.leaves(whole)))
    return tree.map(lambda leaf: Slot if is_taken(leaf) else leaf, whole), taken


def _if_slot(leaf: object) -> object:
    return leaf if leaf is Slot else None


def _holds_ragged(result: Any) -> bool:
    level = None if isinstance(result, Ragged) else children(result)
    return isinstance(result, Ragged) or any(map(_holds_ragged, level[0] if level else ()))


def filled(template: Any, arrays: Sequence[Any]) -> Any:
    leaves, structure = tree.flatten(template)
    rest = list(arrays)
    return tree.unflatten(structure, [rest.pop(0) if leaf is Slot else leaf for leaf in leaves])


@compile_time
def is_inexact(dtype: Any) -> bool:
    return np.dtype(dtype).kind not in "biu"


class _OfActive:
    """A function of some of its operands, with the others held."""

    def __init__(self, function: Callable[..., Any], operands: Arrays, active: Positions) -> None:
        self.function, self.active = function, active
        self.operands = tuple([None if k in static(active) else x for k, x in enumerate(operands)])

    def __call__(self, *chosen: Any) -> Any:
        # The function may write to them. The compiler drops the copies of the others.
        operands = [x.copy() if isinstance(x, np.ndarray) else x for x in self.operands]
        for k, x in zip(static(self.active), chosen):
            operands[k] = x
        return self.function(*operands)


class DerivativeOf(Operation):
    """Its operands are those of `base`, then the results of `base`, then the linear ones.

    It runs `base` again, and checks that the results are the same. `active` are the positions of
    the operands that vary, and `varying` those of the results.
    """

    def __init__(
        self, base: Operation, counts: tuple[int, int], active: Positions, varying: Positions
    ) -> None:
        self.base, self.counts, self.active, self.varying = base, counts, active, varying

    def split(self, operands: Arrays) -> tuple[Arrays, Arrays, Arrays]:
        given, results = static(self.counts)
        return operands[:given], operands[given : given + results], operands[given + results :]


class JvpOf(DerivativeOf):
    """From the tangents of the active operands to those of the varying results."""

    def results(self, *operands: Any) -> Arrays:
        primals, before, tangents = self.split(operands)
        chosen = tuple([primals[k] for k in static(self.active)])
        results, slopes = jvp(_OfActive(self.base.results, primals, self.active), chosen, tangents)
        _require_same(results, before)
        return tuple([slopes[k] for k in static(self.varying)])

    def kinds(self, operands: Sequence[Kind]) -> list[Kind]:
        results = self.split(tuple(operands))[1]
        return [results[k] for k in self.varying]


class VjpOf(DerivativeOf):
    """From the cotangents of the varying results to those of the active operands."""

    pullback: Callable[[Arrays], Arrays] | None = None  # if the forward pass has saved one

    def results(self, *operands: Any) -> Arrays:
        primals, before, cotangents = self.split(operands)
        chosen = [primals[k] for k in static(self.active)]
        results, pullback = vjp(_OfActive(self.base.results, primals, self.active), *chosen)
        _require_same(results, before)
        spread: list[Any] = [None] * len(results)
        for k, cotangent in zip(static(self.varying), cotangents):
            spread[k] = cotangent
        return pullback(tuple(spread))

    def run(self, operands: Sequence[np.ndarray]) -> list[np.ndarray]:
        if self.pullback is None:
            return super().run(operands)
        return owned(self.pullback(self.split(tuple(operands))[2]), operands)

    def kinds(self, operands: Sequence[Kind]) -> list[Kind]:
        return [operands[k] for k in self.active]


def _require_same(results: Arrays, before: Arrays) -> None:
    for new, old in zip(results, before):
        if is_inexact(np.asarray(old).dtype):
            rounding = _tolerance(np.asarray(old).dtype)
            if np.any(np.abs(new - old) > rounding * (1 + np.sum(np.abs(old)))):
                raise RuntimeError(
                    "the function gave another result when it was run again for its derivative. "
                    "Pass random numbers, and whatever else changes, to it as arguments."
                )


@compile_time
def _tolerance(dtype: np.dtype) -> float:
    return float(np.finfo(dtype if dtype.kind in "fc" else np.float16).eps) ** 0.5


class BatchOf(Operation):
    """`base` for each example. The mapped operands, and all results, have the batch first."""

    def __init__(self, base: Operation, axes: tuple[int | None, ...]) -> None:
        self.base, self.axes = base, axes

    def results(self, *operands: Any) -> Arrays:
        return _numeric_leaves(self.whole(*operands))

    def whole(self, *operands: Any) -> Any:
        return vmap(self.base.alone, static(self.axes))(*operands)

    def alone(self, *operands: Any) -> Any:
        return self.whole(*operands)

    def run(self, operands: Sequence[np.ndarray]) -> list[np.ndarray]:
        result = _generated(self, *map(_unwrapped, operands))
        if _holds_ragged(result):
            raise ShapeError(
                "the length of a result depends on the example.\nPad it to one length."
            )
        base = innermost(self)
        return owned(base.learn(result) if isinstance(base, UserCall) else result, operands)

    def kinds(self, operands: Sequence[Kind]) -> list[Kind]:
        size = next(kind.shape[0] for kind, axis in zip(operands, self.axes) if axis == 0)
        examples = [
            kind if axis is None else Kind(kind.shape[1:], kind.dtype)
            for kind, axis in zip(operands, self.axes, strict=True)
        ]
        return [Kind((size, *kind.shape), kind.dtype) for kind in self.base.kinds(examples)]


def innermost(operation: Operation) -> Operation:
    """The operation for one example."""
    return innermost(operation.base) if isinstance(operation, BatchOf) else operation
