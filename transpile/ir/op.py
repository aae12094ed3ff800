"""What the compiler knows about one kind of operation."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from transpile.records import mutable_record, value_record

Rule = Callable[..., Any]


@value_record
class ForEach:
    """One rule for all of an op's arguments, which takes the argument's position first."""

    rule: Rule


@mutable_record
class Op:
    """An operation and its rules.

    `infer`, `shape` and `value` are called by the compiler. The other rules are plain NumPy
    functions that the frontend reads, like a user's, and writes into the program.
    """

    name: str  # as it is printed: "np.sum", "rt.unbroadcast"
    function: Rule | None = None  # what it computes
    # (*operands, **keywords) -> a type, or a tuple of types if there are several results
    infer: Rule | None = None
    # (facts, *operands, **keywords) -> sizes, with `None` where unknown; a list for several results
    shape: Rule | None = None
    # (facts, *operands) -> the size that an integer result is equal to, or `None`
    value: Rule | None = None

    elementwise: bool = False  # the operands broadcast, and each element is computed by itself
    ufunc: Any = None  # the ufunc that does this on arrays
    partials: Rule | None = None  # (*args, out) -> one partial derivative per argument
    # Per positional argument: (tangent or cotangent, out, *args, **keywords) -> its contribution.
    # `None` refuses that argument. With no `vjp`, reverse mode transposes `jvp`. For an op with
    # several results, `out`, the cotangent and the resulting tangent are tuples.
    jvp: tuple[Rule | None, ...] | ForEach | None = None
    vjp: tuple[Rule | None, ...] | ForEach | None = None
    linear: tuple[int, ...] = ()  # the arguments in which it is jointly linear; gives `jvp`
    constant: bool = False  # the derivative is zero wherever it exists
    discards: tuple[int, ...] = ()  # the arguments of which some elements may not reach the result
    # (mapped, *args, **keywords) -> results with the batch first. `mapped` has, per argument,
    # whether it has a leading batch axis (a tuple of those for a list of arrays).
    batch: Rule | None = None
    expand: Rule | None = None  # the same in simpler ops, for passes that have no rule for it

    effect: bool = False  # never dropped, merged, hoisted, reordered or recomputed
    view: bool = False  # the result may share memory with the first operand
    put: Rule | None = None  # for a writable view: (base, new view, *other args) -> new base
    updates: bool = False  # the first result is the first operand, changed; printed in place

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """In a rule, this becomes a node, without the keywords that are `None` or `False`."""
        assert self.function is not None
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return self.name
