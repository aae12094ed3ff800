"""Shapes written as text, such as `'(m, 2 * n)'`."""

from __future__ import annotations

import ast
import operator
from typing import Any, NoReturn

from transpile import structure
from transpile.errors import ShapeError
from transpile.ir.sizes import Size, symbol, terms_of
from transpile.ops.registry import compile_time

LONGEST, MOST_TERMS = 400, 100
OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}


class ShapeSpec(tuple[Size | None, ...]):
    """A polynomial in named sizes for each axis, or `None` for one written `_`."""

    text = ""

    def __repr__(self) -> str:
        return f"ShapeSpec({', '.join('_' if size is None else repr(size) for size in self)})"


def parse_spec(text: str, /) -> ShapeSpec:
    """Parse a shape: sizes between commas, made of names, integers, `+`, `-` and `*`, or `_`."""
    if isinstance(text, ShapeSpec):
        return text
    if not isinstance(text, str):
        raise TypeError(f"a shape is written as a string such as '(m, n)', not {text!r:.80}")
    if len(text) > LONGEST:
        raise ShapeError(f"a shape can be at most {LONGEST} characters long, not {len(text)}.")
    line = " ".join(text.split())

    def fail(reason: str, start: int, stop: int) -> NoReturn:
        marks = " " * start + "^" * max(stop - start, 1)
        raise ShapeError(
            f"cannot read this shape: {reason}.\n    {line}\n    {marks}\n"
            "Write sizes between commas, from names, integers, `+`, `-` and `*`, or `_`."
        ) from None

    def size(node: ast.expr) -> Size:
        start, stop = (
            len(line.encode()[:k].decode()) for k in (node.col_offset, node.end_col_offset)
        )
        match node:
            case ast.Name("_"):
                fail("`_` stands for a whole size", start, stop)
            case ast.Name(name):
                return symbol("name", name)
            case ast.Constant(value) if type(value) is int:
                return value
            case ast.BinOp(left, op, right) if type(op) in OPERATORS:
                found: Size = OPERATORS[type(op)](size(left), size(right))
                if len(terms_of(found)) > MOST_TERMS:
                    fail(f"it has more than {MOST_TERMS} terms", start, stop)
                if isinstance(found, int) and found < 0:
                    fail("a size cannot be negative", start, stop)
                return found
        fail("this is not a size", start, stop)

    for k, character in enumerate(line):
        if not (f"a{character}".isidentifier() or character in " ()+-*,"):
            fail(f"{character!r} has no meaning here", k, k + 1)
    try:
        tree = ast.parse(line or "()", mode="eval").body
    except SyntaxError as error:
        at = (error.offset or len(line) + 1) - 1
        fail("the text does not make sense from here", at, at + 1)
    parts = tree.elts if isinstance(tree, ast.Tuple) else [tree]
    spec = ShapeSpec(None if isinstance(p, ast.Name) and p.id == "_" else size(p) for p in parts)
    spec.text = line
    return spec


def spec_leaves(shapes: Any, arguments: bool = False) -> tuple[tuple[str, ...], Any]:
    """The texts in a tree of shapes, each of which can be parsed, and the tree's structure."""
    if arguments and type(shapes) not in (list, tuple):
        raise TypeError(
            "in_shapes is a list with a shape for each argument, such as ['(m, n)', 'n']"
        )
    leaves, found = structure.flatten(tuple(shapes) if arguments else shapes)
    return tuple([_as_text(leaf) for leaf in leaves]), found


@compile_time
def _as_text(shape: Any) -> str:
    parse_spec(shape)
    return shape.text if isinstance(shape, ShapeSpec) else str(shape)
