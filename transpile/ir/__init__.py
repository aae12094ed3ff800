"""The intermediate representation. It knows nothing of the rest of the compiler."""

from transpile.ir.builder import Builder
from transpile.ir.nodes import Block, Node, Operand, Var, array_type, expect, type_of, variables
from transpile.ir.op import ForEach, Op
from transpile.ir.types import Array, ListOf, Opaque, Type

__all__ = [
    "Array",
    "Block",
    "Builder",
    "ForEach",
    "ListOf",
    "Node",
    "Op",
    "Opaque",
    "Operand",
    "Type",
    "Var",
    "array_type",
    "expect",
    "type_of",
    "variables",
]
