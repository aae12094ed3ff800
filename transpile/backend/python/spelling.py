"""Operands and pure nodes as Python expressions."""

from __future__ import annotations

import ast
import keyword
import math
import unicodedata
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import gast
import numpy as np

from transpile.backend.python.idioms import DIFF_TRANSPOSED
from transpile.backend.python.names import Names
from transpile.backend.python.outlining import CALLS, PACK, Function, Signature, function_of
from transpile.backend.python.recurrences import EACH_ROW
from transpile.backend.python.schedule import Schedule
from transpile.backend.python.trees import TREE
from transpile.ir import Array, ListOf, Node, Op, Operand, Var, array_type, control, expect
from transpile.ir.types import as_fraction
from transpile.ops import python
from transpile.ops.elementwise import ADD, CAST, NEGATIVE, NOT, OPERATORS, TO_PYTHON, WHERE
from transpile.ops.indexing import GETITEM
from transpile.ops.lists import LIST_GET, NEW_LIST, ZEROS_LIKE_LIST
from transpile.ops.products import MATMUL
from transpile.ops.python import Named
from transpile.ops.reductions import ALL, AMAX, AMIN, ANY, SUM
from transpile.ops.registry import OPS
from transpile.ops.shapes import (
    BROADCAST_SIZE,
    BROADCAST_TO,
    COPY,
    DIM,
    LIKE,
    RESHAPE,
    SHAPE,
    STACK,
    TRANSPOSE,
    UNBROADCAST,
)
from transpile.ops.tables import TABLE_GET

if TYPE_CHECKING:
    from transpile.backend.python.module import Module

Expression = Any
# By the names of the functions in `operator`.
BINARY = {
    "add": gast.Add,
    "sub": gast.Sub,
    "mul": gast.Mult,
    "truediv": gast.Div,
    "floordiv": gast.FloorDiv,
    "mod": gast.Mod,
    "pow": gast.Pow,
    "matmul": gast.MatMult,
    "and_": gast.BitAnd,
    "or_": gast.BitOr,
    "xor": gast.BitXor,
    "lshift": gast.LShift,
    "rshift": gast.RShift,
}
COMPARISONS = {
    "eq": gast.Eq,
    "ne": gast.NotEq,
    "lt": gast.Lt,
    "le": gast.LtE,
    "gt": gast.Gt,
    "ge": gast.GtE,
    "is_": gast.Is,
    "is_not": gast.IsNot,
}
UNARY = {"neg": gast.USub, "invert": gast.Invert, "pos": gast.UAdd}
MODULES = {"np": "numpy", "rt": "transpile_runtime", "special": "scipy.special"}


def name(text: str) -> Expression:
    return gast.Name(text, gast.Load(), None, None)


def constant(value: Any) -> Expression:
    return gast.Constant(value, None)


def call(function: Expression, /, *args: Expression, **keywords: Expression) -> Expression:
    named = [gast.keyword(k, v) for k, v in keywords.items() if is_identifier(k)]
    if odd := {k: v for k, v in keywords.items() if not is_identifier(k)}:
        named.append(gast.keyword(None, gast.Dict([*map(constant, odd)], [*odd.values()])))
    return gast.Call(name(function) if isinstance(function, str) else function, list(args), named)


def attribute(owner: Expression, text: str) -> Expression:
    return gast.Attribute(owner, text, gast.Load())


def subscript(owner: Expression, index: Expression) -> Expression:
    return gast.Subscript(owner, index, gast.Load())


def _of_element(node: Node, index: Any) -> Any:
    """With `...`, NumPy gives one element as a view, which a later write would change."""
    if getattr(node.result.type, "rank", None) != 0:
        return index
    return tuple(part for part in index if part is not Ellipsis)


def several(items: Any) -> Expression:
    items = list(items)
    return items[0] if len(items) == 1 else gast.Tuple(items, gast.Load())


def negation(test: Expression) -> Expression:
    if type(test) is gast.UnaryOp and type(test.op) is gast.Not:
        return test.operand
    if type(test) is gast.Compare and type(test.ops[0]) is gast.Is:
        return gast.Compare(test.left, [gast.IsNot()], test.comparators)
    return gast.UnaryOp(gast.Not(), test)


def is_identifier(text: Any) -> bool:
    plain = isinstance(text, str) and text.isidentifier() and not keyword.iskeyword(text)
    return plain and unicodedata.normalize("NFKC", text) == text


def operation(kind: str, parts: list[Expression]) -> Expression:
    """The syntax for a function of `operator`, or `None`."""
    if kind in BINARY:
        return gast.BinOp(parts[0], BINARY[kind](), parts[1])
    if kind in COMPARISONS:
        return gast.Compare(parts[0], [COMPARISONS[kind]()], [parts[1]])
    if kind == "contains":
        return gast.Compare(parts[1], [gast.In()], [parts[0]])
    return gast.UnaryOp(UNARY[kind](), parts[0]) if kind in UNARY else None


class Speller:
    def __init__(
        self,
        module: Module,
        schedule: Schedule,
        names: Names,
        signatures: Mapping[Function, Signature],
    ) -> None:
        self.module, self.schedule, self.names = module, schedule, names
        self.signatures = signatures

    def __call__(self, x: Any) -> Expression:
        kind = type(x)
        if kind is Var:
            return (
                self.node(self.schedule.definers[x])
                if x in self.schedule.folded
                else name(self.names[x])
            )
        if kind is tuple or kind is list:
            return (gast.Tuple if kind is tuple else gast.List)([*map(self, x)], gast.Load())
        if kind is dict:
            return gast.Dict([*map(self, x)], [*map(self, x.values())])
        if kind is slice:
            bounds = [x.start, x.stop] + [x.step] * (x.step is not None)
            return call(
                "slice", *map(self, bounds[1:] if len(bounds) == 2 and x.start is None else bounds)
            )
        if kind is Named:
            return self.module.reference(x)
        if isinstance(x, np.dtype) and x.kind == "V" and (x.names or x.subdtype):
            return call(self(Named("numpy", "dtype")), self(ast.literal_eval(str(x))))
        if isinstance(x, np.dtype):
            plain = x.kind in "biufc" and x.isnative
            home = "ml_dtypes" if x.type.__module__ == "ml_dtypes" else "numpy"
            return (
                self(Named(home, x.type.__name__)) if plain or home != "numpy" else constant(x.str)
            )
        if isinstance(x, np.generic) and not isinstance(x, np.character):
            return call(self(x.dtype), self.number(x))
        if isinstance(x, type):
            return self(Named(x.__module__, x.__qualname__))
        if kind is float and (not math.isfinite(x) or abs(x) in (math.pi, math.e)):
            known = self(
                Named("numpy", {math.inf: "inf", math.pi: "pi", math.e: "e"}.get(abs(x), "nan"))
            )
            return gast.UnaryOp(gast.USub(), known) if x < 0 else known
        if kind is float and len(repr(x)) > 12 and (fraction := as_fraction(x)):
            return operation("truediv", [*map(constant, fraction)])
        return constant(str(x) if isinstance(x, str) else x)

    def number(self, x: Operand) -> Expression:
        """An operand whose dtype does not matter."""
        if not isinstance(x, np.generic) or isinstance(x, np.character):
            return self(x)
        value = float(x) if x.dtype.kind in "fV" else x.item()
        whole = (
            isinstance(value, float)
            and value.is_integer()
            and abs(value) < 1e6
            and str(value) != "-0.0"
        )
        return self(int(value) if whole else value)

    def folded(self, x: Operand, *ops: Op) -> Node | None:
        node = self.schedule.definers[x] if type(x) is Var and x in self.schedule.folded else None
        return node if node is not None and node.op in ops else None

    def test(self, x: Operand) -> Expression:
        """An operand of which only the truth matters."""
        inner = self.folded(x, TO_PYTHON, CAST)
        return (
            self.test(inner.args[0]) if inner and array_type(inner.args[0]).kind == "b" else self(x)
        )

    def index(self, index: Any) -> Expression:
        def part(p: Operand) -> Expression:
            if type(p) is not slice:
                return self(p)
            start = None if type(p.start) is int and p.start == 0 and p.step is None else p.start
            return gast.Slice(*(None if b is None else self(b) for b in (start, p.stop, p.step)))

        if type(index) is not tuple:
            return part(index)
        return several(map(part, index)) if index else self(())

    def shape(self, shape: Operand) -> list[Expression]:
        """A shape, as the arguments of `reshape`."""
        sizes = [self.folded(n, DIM) for n in shape] if type(shape) is tuple else []
        if sizes and all(n and n.args == (sizes[0].args[0], k) for k, n in enumerate(sizes)):  # type: ignore[union-attr]
            whole = sizes[0].args[0]  # type: ignore[union-attr]
            if getattr(whole.type, "rank", None) == len(sizes):
                return [attribute(self(whole), "shape")]
        return [*map(self, expect(tuple, shape))] if sizes else [self(shape)]

    def node(self, node: Node) -> Expression:
        op = node.op
        special = FORMS.get(op)
        found = special(self, node, *node.args) if special else None
        if found is not None:
            return found
        if op.ufunc in OPERATORS and op.function is OPERATORS[op.ufunc]:
            strong = [
                x.type.dtype
                for x in node.operands
                if not array_type(x).weak and isinstance(x.type, Array)
            ]
            parts = [
                self(x.item())
                if isinstance(x, np.float64) and any(d == x.dtype for d in strong if d is not None)
                else self(x)
                for x in node.args
            ]
            return operation(op.function.__name__, parts) or call("abs", *parts)  # type: ignore[union-attr]
        keywords = {key: self(value) for key, value in node.kwargs.items()}
        args = [*map(self, node.args)]
        if op in (UNBROADCAST, LIKE, DIFF_TRANSPOSED):
            args[1] = self.whole_shape(node.args[1])
        return call(self.function(op.name), *args, **keywords)

    def whole_shape(self, shape: Operand) -> Expression:
        parts = self.shape(shape)
        is_size = len(parts) > 1 or (
            type(shape) is tuple and shape and type(parts[0]) is not gast.Attribute
        )
        return gast.Tuple(parts, gast.Load()) if is_size else parts[0]

    def function(self, dotted: str) -> Expression:
        head, _, rest = dotted.partition(".")
        if head == "scipy":
            return self(Named(*dotted.rsplit(".", 1)))
        if rest and (head in MODULES or head == "math"):
            return self(Named(MODULES.get(head, head), rest))
        return attribute(name(head), rest) if rest else name(head)


FORMS: dict[Op, Callable[..., Expression]] = {}


def form(*ops: Op) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        FORMS.update(dict.fromkeys(ops, function))
        return function

    return register


def _is_array(x: Operand) -> bool:
    return bool(array_type(x).rank)


FORMS |= {
    MATMUL: lambda s, node, a, b: operation("matmul", [s(a), s(b)]),
    NOT: lambda s, node, x: negation(s.test(x)),
    GETITEM: lambda s, node, a, index: subscript(s(a), s.index(_of_element(node, index))),
    LIST_GET: lambda s, node, xs, i: subscript(s(xs), s(i)),
    TABLE_GET: lambda s, node, table, i, j: subscript(subscript(s(table), s(i)), s(j)),
    NEW_LIST: lambda s, node, items, kind: s(items),
    TO_PYTHON: lambda s, node, x, cls: call(cls.__name__, s(x)),
    SHAPE: lambda s, node, x: attribute(s(x), "shape") if _is_array(x) else None,
    python.LITERAL: lambda s, node, x: s(x),
    python.ITSELF: lambda s, node, x: s(x),
    TREE: lambda s, node, x: s(x),
    PACK: lambda s, node, *items: s(items),
}


@form(*CALLS)
def _helper(s: Speller, node: Node, *args: Operand) -> Expression:
    return call(s.signatures[function_of(node)].title, *map(s, args))


@form(EACH_ROW)
def _each_row(s: Speller, node: Node, rows: Var, matrix: Var, none: Var) -> Expression:
    return gast.IfExp(call("len", s(rows)), operation("matmul", [s(rows), s(matrix)]), s(none))


@form(DIM)
def _dim(s: Speller, node: Node, x: Var, axis: int) -> Expression:
    return subscript(attribute(s(x), "shape"), constant(axis)) if axis else call("len", s(x))


@form(ADD)
def _add(s: Speller, node: Node, x: Operand, y: Operand) -> Expression:
    """`x - y` for `x + -y`, where the sign comes from a helper that is written out."""
    inner = s.folded(y, NEGATIVE)
    if inner is None or array_type(y).kind not in "fc":
        return None
    return operation("sub", [s(x), s(inner.args[0])])


@form(NEGATIVE)
def _negative(s: Speller, node: Node, x: Operand) -> Expression:
    """`-2 * x / y` for `-(2 * x / y)`."""
    whole = first = s(x)
    while type(first) is gast.BinOp and type(first.op) in (gast.Mult, gast.Div):
        last, first = first, first.left
    if (
        first is whole
        or not node.origin.backward
        or array_type(x).kind not in "fc"
        or type(first) is not gast.Constant
    ):
        return gast.UnaryOp(gast.USub(), whole)
    last.left = gast.UnaryOp(gast.USub(), first)
    return whole


@form(BROADCAST_SIZE)
def _broadcast_size(s: Speller, node: Node, *sizes: Operand) -> Expression:
    while inner := s.folded(sizes[0], BROADCAST_SIZE):
        sizes = (*inner.args, *sizes[1:])
    return call(s.function(node.op.name), *map(s, sizes))


@form(COPY)
def _copy(s: Speller, node: Node, x: Var) -> Expression:
    return call(attribute(s(x), "copy")) if _is_array(x) else call(s.function("rt.copy"), s(x))


@form(CAST)
def _cast(s: Speller, node: Node, x: Operand, dtype: Any) -> Expression:
    kind = array_type(x)
    if (
        type(dtype) is Var
        or kind.dtype is None
        or kind.rank is None
        or kind.kind == "c"
        and dtype.kind != "c"
    ):
        return None
    return call(attribute(s(x), "astype"), s(dtype)) if kind.rank else call(s(dtype), s.number(x))


@form(WHERE)
def _where(s: Speller, node: Node, test: Operand, a: Operand, b: Operand) -> Expression:
    kind = array_type(node.result)
    if (inner := s.folded(test, OPS[np.logical_not])) and kind.rank != 0:
        return call(s.function(node.op.name), s(inner.args[0]), s(b), s(a))
    if (
        kind.rank != 0
        or kind.dtype is None
        or any(type(x) is Var and x.type != kind for x in (a, b))
    ):
        return None
    sides = (x if type(x) is Var else kind.dtype.type(x) for x in (a, b))
    return _if_else(s.test(test), *map(s, sides))


def _if_else(test: Expression, then: Expression, otherwise: Expression) -> Expression:
    if type(test) is gast.UnaryOp and type(test.op) is gast.Not:
        return gast.IfExp(test.operand, otherwise, then)
    return gast.IfExp(test, then, otherwise)


@form(RESHAPE)
def _reshape(s: Speller, node: Node, x: Operand, shape: Operand) -> Expression:
    return call(attribute(s(x), "reshape"), *s.shape(shape)) if _is_array(x) else None


@form(TRANSPOSE)
def _transpose(s: Speller, node: Node, x: Var, axes: Any) -> Expression:
    if axes is None or not _is_array(x):
        return None
    order = tuple(range(len(axes)))
    if axes in (order[::-1], (*order[:-2], *order[:-3:-1])):
        return (
            attribute(s(x), "T")
            if axes == order[::-1]
            else call(attribute(s(x), "swapaxes"), s(-1), s(-2))
        )
    return call(attribute(s(x), "transpose"), *map(s, axes))


@form(BROADCAST_TO)
def _broadcast(s: Speller, node: Node, x: Any, shape: Operand) -> Expression:
    if array_type(x).rank != 0:
        return call(s.function("np.broadcast_to"), s(x), s.whole_shape(shape))
    dtype, size = array_type(x).dtype, several(s.shape(shape))
    if type(x) is Var:
        return call(s.function("np.full"), size, s(x))
    typed = [] if dtype == np.float64 else [s(dtype)]
    if x in (0, 1) and str(x) != "-0.0":
        return call(s.function("np.ones" if x else "np.zeros"), size, *typed)
    return call(s.function("np.full"), size, s.number(x) if typed else s(float(x)), *typed)


@form(STACK)
def _stack(s: Speller, node: Node, items: Any) -> Expression:
    dtype = array_type(node.result).dtype

    def item(x: Operand) -> Expression:
        inner = s.folded(x, STACK)
        if inner and not inner.kwargs and array_type(inner.result).dtype == dtype:
            return gast.List([*map(item, inner.args[0])], gast.Load())
        return s(x.item() if isinstance(x, np.float64 | np.int64) else x)

    rows = gast.List([*map(item, items)], gast.Load())
    return None if node.kwargs else call(s.function("np.array"), rows)


@form(ZEROS_LIKE_LIST)
def _zeros_like_list(s: Speller, node: Node, items: Var) -> Expression:
    kind = expect(ListOf, node.result.type).item
    if not isinstance(kind, Array) or kind.rank != 0 or kind.dtype is None:
        return None
    return operation("mul", [s([kind.dtype.type(0)]), call("len", s(items))])


@form(SUM, AMAX, AMIN, ANY, ALL)
def _reduction(s: Speller, node: Node, x: Operand) -> Expression:
    """The method is twice as quick on small arrays, and reads as well after a name."""
    operand = s(x)
    if not _is_array(x) or type(operand) not in (gast.Name, gast.Subscript, gast.Attribute):
        return None
    keywords = {key: s(value) for key, value in node.kwargs.items()}
    return call(attribute(operand, node.op.name.removeprefix("np.")), **keywords)


@form(control.UNDEFINED)
def _undefined(s: Speller, node: Node) -> Expression:
    kind = node.result.type
    if not isinstance(kind, Array):
        return s([] if isinstance(kind, ListOf) else None)
    dtype = np.dtype(float) if kind.dtype is None else kind.dtype
    if not kind.rank:
        return s(dtype.type(0).item() if kind.weak else dtype.type(0))
    return call(
        s.function("np.empty"),
        several(map(s, (0,) * kind.rank)),
        *([s(dtype)] if dtype != np.float64 else []),
    )


@form(control.COND)
def _conditional(s: Speller, node: Node, test: Operand) -> Expression:
    then, otherwise = (block.results[0] for block in node.blocks)
    if (
        array_type(node.result).kind == "b"
        and array_type(node.result).rank == 0
        and (type(then) is Var) != (type(otherwise) is Var)
    ):
        rest, settled = (then, otherwise) if type(then) is Var else (otherwise, then)
        first = s.test(test) if (type(then) is Var) != bool(settled) else negation(s.test(test))
        kind, second = gast.Or if settled else gast.And, s.test(rest)
        more = (
            second.values if type(second) is gast.BoolOp and type(second.op) is kind else [second]
        )
        early = first.values if type(first) is gast.BoolOp and type(first.op) is kind else [first]
        return gast.BoolOp(kind(), [*early, *more])
    return gast.IfExp(s.test(test), s(then), s(otherwise))


@form(python.PART)
def _part(s: Speller, node: Node, whole: Var, how: str, key: Any) -> Expression:
    if how == "column":
        column = _part_of(s, name("item"), *key[:2])
        for items in [*[name("item")] * (key[2] - 1), s(whole)]:
            column = gast.ListComp(column, [gast.comprehension(name("item"), items, [], 0)])
        return column
    return _part_of(s, s(whole), how, key)


def _part_of(s: Speller, whole: Expression, how: str, key: Any) -> Expression:
    if how == "item":
        return subscript(whole, s(key))
    if how == "float":
        return call("float", whole)
    if how in ("key list", "value list"):
        return call("list", whole if how == "key list" else call(attribute(whole, "values")))
    return attribute(whole, key) if is_identifier(key) else call("getattr", whole, s(key))


# What the runtime's helpers do with the dict that has the position of each key.
ON_SLOTS: dict[str, Callable[..., Expression]] = {
    "new_slots": lambda: gast.Dict([], []),
    "has_slot": lambda slots, key: operation("contains", [slots, key]),
    "slot_of": subscript,
    "find_slot": lambda slots, key: call(attribute(slots, "get"), key, constant(-1)),
    "claim_slot": lambda slots, key: call(attribute(slots, "setdefault"), key, call("len", slots)),
}


@form(*python.CALLS)
def _call(s: Speller, node: Node, function: Operand, *args: Operand) -> Expression:
    if function == Named("builtins", "getattr") and len(args) == 2:
        return _part_of(s, s(args[0]), "attribute", args[1])
    if function == Named("operator", "getitem"):
        return subscript(
            s(args[0]),
            s.index(args[1]) if type(args[1]) is not tuple or len(args[1]) > 1 else s(args[1]),
        )
    parts = [*map(s, args)]
    if type(function) is Named and function.is_private and function.path in ON_SLOTS:
        return ON_SLOTS[function.path](*parts)
    if type(function) is Named and function.module == "operator":
        if (found := operation(function.path, parts)) is not None:
            return found
    return call(s(function), *parts, **{key: s(value) for key, value in node.kwargs.items()})


@form(python.FORMAT)
def _format(s: Speller, node: Node, *pieces: Any) -> Expression:
    def field(value: Operand, conversion: str, spec: Operand) -> Expression:
        inner = [] if spec == "" else [constant(spec) if type(spec) is str else field(spec, "", "")]
        return gast.FormattedValue(
            s(value),
            ord(conversion) if conversion else -1,
            gast.JoinedStr(inner) if inner else None,
        )

    if all(type(piece) is str for piece in pieces):
        return constant("".join(pieces))
    return gast.JoinedStr([constant(p) if type(p) is str else field(*p) for p in pieces])
