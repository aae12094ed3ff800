"""Python that is kept as written. Whoever emits one of these gives the types of its results."""

from __future__ import annotations

from dataclasses import dataclass

from transpile.ir import Node, Op

# Library functions whose results have sizes that depend on the values in their arguments.
_SIZED_BY_DATA = frozenset(
    """nonzero flatnonzero argwhere where unique unique_values unique_counts unique_inverse
    unique_all setdiff1d intersect1d union1d setxor1d trim_zeros repeat bincount compress extract
    delete arange roots poly polydiv find_peaks argrelmax argrelmin argrelextrema null_space orth
    histogram histogram_bin_edges""".split()
)
# The helpers that only look at what they are given, or at objects that generated code has made.
_PRIVATE = frozenset(
    """add_slot as_array as_operand claim_slot expect find_slot free_slot has_slot instance needed
    new_slots require_scalar slot_of""".split()
)


@dataclass(frozen=True)
class Named:
    """A constant operand that generated code reaches by importing a module."""

    module: str  # "builtins" needs no import
    path: str  # dotted; empty for the module itself

    @property
    def sized_by_data(self) -> bool:
        """As `Op.sized_by_data`, for a call of this."""
        return self.path.rpartition(".")[2] in _SIZED_BY_DATA

    @property
    def is_private(self) -> bool:
        """Whether a call of this changes nothing that the caller of the program could see."""
        return self.module == "transpile_runtime" and self.path in _PRIVATE


# Each takes (function, *args, **kwargs). With several results, the function's is unpacked.
CALL = Op("pure_call")  # pure, with no known derivative
CONSTANT_CALL = Op("constant_call", constant=True)  # pure, with a zero derivative
SINK = Op("sink_call", effect=True, constant=True)  # neither keeps nor changes its arguments
EFFECT = Op("effect_call", effect=True)  # an effect that the compiler follows, such as a draw
UNKNOWN = Op("unknown_call", effect=True)  # may keep its arguments, or return what others kept
REAL_ARRAY = Op("array_call", effect=True)  # makes a real array, or a view of one
STORE = Op("store_call", effect=True)  # writes into its first argument, an object of the caller's
IN_PLACE = "iadd isub imul itruediv ifloordiv imod ipow imatmul".split()  # of `operator`
CALLS = (CALL, CONSTANT_CALL, SINK, EFFECT, UNKNOWN, REAL_ARRAY, STORE)

# part(object, kind, key): a part of an input, by the kinds of `transpile.guards.paths`. These nodes
# open the program, and are never inside a transformed block.
PART = Op("part")
# itself(array): the very object, such as one of the caller's arrays, which is never copied.
ITSELF = Op("itself")
# literal(operand): the operand as an object for others to keep. Its arrays are its own.
LITERAL = Op("literal", effect=True)
# format(*pieces): an f-string. A piece is a str or a tuple (value, conversion, specification).
FORMAT = Op("format")


def only_keeps_alive(node: Node) -> bool:
    """Whether this is `rt.needed(...)`, which keeps the code for its operands and does no more."""
    return node.op is SINK and node.args[0] == Named("transpile_runtime", "needed")
