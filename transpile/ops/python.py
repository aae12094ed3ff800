"""Python that is kept as written. Whoever emits one of these gives the types of its results."""

from __future__ import annotations

from transpile.ir import Op
from transpile.records import value_record


@value_record
class Named:
    """A constant operand that generated code reaches by importing a module."""

    module: str  # "builtins" needs no import
    path: str  # dotted; empty for the module itself


# Each takes (function, *args, **kwargs). With several results, the function's is unpacked.
CALL = Op("call")  # pure, with no known derivative
CONSTANT_CALL = Op("call", constant=True)  # pure, with a zero derivative
SINK = Op("call", effect=True, constant=True)  # an effect that neither keeps nor changes arguments
EFFECT = Op("call", effect=True)  # an effect that the compiler follows, such as a store or a draw
UNKNOWN = Op("call", effect=True)  # may do anything: keep its arguments, or return what others kept
STORE = Op("call", effect=True)  # writes into one of the caller's objects, its first argument
CALLS = (CALL, CONSTANT_CALL, SINK, EFFECT, UNKNOWN, STORE)

# part(object, kind, key): a part of an input, by the kinds of `transpile.cache.paths`. These nodes
# open the program, and are never inside a transformed block.
PART = Op("part")
# literal(operand): the operand as an object for others to keep. Its arrays are its own.
LITERAL = Op("literal", effect=True)
# format(*pieces): an f-string. A piece is a str or a tuple (value, conversion, specification).
FORMAT = Op("format")
