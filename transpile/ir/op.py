"""What the compiler knows about one kind of operation."""

from __future__ import annotations

from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Any

Rule = Callable[..., Any]


@dataclass(frozen=True)
class ForEach:
    """One rule for all of an op's arguments, which takes the argument's position first."""

    rule: Rule


@dataclass(frozen=True)
class Singularity:
    """A kind of point at which derivative rules leave a term out. See `transforms/limits.py`."""

    order: int  # of the lowest derivative that needs the term
    name: str  # of the generated function that adds it
    reason: str  # the error where it cannot be added


@dataclass(frozen=True)
class Limit:
    """How to find the term for one op. Both rules end with (out, *args, **keywords)."""

    singularity: Singularity
    # (whether each result is differentiated, ...) -> whether this is such a point. Without it, the
    # op is displaced only along with others.
    reached: Rule | None
    # (probes, changes, ...) -> (split, pole), each with an array or `None` for each result.
    # A change is 0, with the derivative of its argument. For a constant both are `None`.
    displacements: Rule


@dataclass(eq=False)
class Op:
    """An operation and its rules.

    `infer`, `shape` and `value` are called by the compiler. The other rules are plain NumPy
    functions that the frontend reads, like a user's, and writes into the program.
    """

    name: str  # as it is printed: "np.sum", "rt.unbroadcast". No pass decides by it.
    function: Rule | None = None  # what it computes
    # (*operands, **keywords) -> a type, or a tuple of types if there are several results
    infer: Rule | None = None
    # (facts, *operands, **keywords) -> sizes, with `None` where unknown; a list for several results
    shape: Rule | None = None
    # (facts, *operands) -> the size that an integer result is equal to, or `None`
    value: Rule | None = None

    elementwise: bool = False  # the operands broadcast, and each element is computed by itself
    ufunc: Any = None  # the ufunc that does this on arrays
    on_python_numbers: bool = False  # it takes and returns Python's numbers, as `math` does
    partials: Rule | None = None  # (*args, out) -> one partial derivative per argument
    # Per positional argument: (tangent or cotangent, out, *args, **keywords) -> its contribution.
    # `None` refuses that argument. With no `vjp`, reverse mode transposes `jvp`. For an op with
    # several results, `out`, the cotangent and the resulting tangent are tuples.
    jvp: tuple[Rule | None, ...] | ForEach | None = None
    vjp: tuple[Rule | None, ...] | ForEach | None = None
    linear: tuple[int, ...] = ()  # the arguments in which it is jointly linear; gives `jvp`
    constant: bool = False  # the derivative is zero wherever it exists
    limit: Limit | None = None
    # Forward mode gives NaN to elements that have no derivative, since it cannot know whether they
    # are used. If one reaches a result, the op's last argument is the message of the error.
    spoils: bool = False
    jumps: bool = False  # it is not continuous, although it is not `constant`
    discards: tuple[int, ...] = ()  # the arguments of which some elements may not reach the result
    # The arguments that `vjp` multiplies the cotangent by, if its rules may be given ones for the
    # NaNs in those and in the result. See `transforms/missing.py`.
    factors: Container[int] | None = None
    # (mapped, *args, **keywords) -> results with the batch first. `mapped` has, per argument,
    # whether it has a leading batch axis (a tuple of those for a list of arrays).
    batch: Rule | None = None
    # For packed batches, whose examples are runs of rows. A reduction has `by_rows(data, lengths)`.
    by_rows: Rule | None = None
    along_axis: bool = False  # it keeps the shape, and mixes elements only along `axis`
    sized_by_data: bool = False  # the sizes of its results depend on the values in its operands
    # For sparse Jacobians: simpler code whose result, once broadcast, depends on the same elements.
    # Without it they use `expand`, or else take every element to depend on every other.
    pattern: Rule | None = None
    expand: Rule | None = None  # the same in simpler ops, for passes that have no rule for it

    effect: bool = False  # never dropped, merged, hoisted, reordered or recomputed
    view: bool = False  # the result may share memory with the first operand
    read_only: bool = False  # a view that sees later writes to its base, and takes none itself
    put: Rule | None = None  # for a writable view: (base, new view, *other args) -> new base
    updates: bool = False  # the first result is the first operand, changed; printed in place

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """In a rule, this becomes a node, without the keywords that are `None` or `False`."""
        assert self.function is not None
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return self.name
