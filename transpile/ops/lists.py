"""Lists whose length is known only at run time: the user's, and the tapes of reverse mode.

A list is a value like an array. Its tangent or cotangent is a list of the same length.
"""

from __future__ import annotations

from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile.ir import Array, ListOf, Op, array_type, type_of
from transpile.ir.facts import axes
from transpile.ir.sizes import UNDEFINED_SIZE
from transpile.ops.common import aligned
from transpile.ops.registry import on_operands


def _item_shape(facts: Any, item: Any) -> Any:
    return facts.shape(item) or ()


def _holding(facts: Any, length: Any, shape: Any, *others: Any) -> Any:
    for other in others:
        shape = tuple(map(facts.join, shape, other))
    return (length, *shape)


def _new_shape(facts: Any, items: Any, item: Any) -> Any:
    nothing = (UNDEFINED_SIZE,) * (axes(item) or 0)
    return _holding(facts, len(items), nothing, *(_item_shape(facts, x) for x in items))


def _grown(facts: Any, xs: Any, x: Any) -> Any:
    return _holding(facts, facts.shape(xs)[0] + 1, facts.shape(xs)[1:], _item_shape(facts, x))


def _first(xs: Any, *rest: Any) -> Any:
    return xs.type


def _same(facts: Any, xs: Any, *rest: Any) -> Any:
    return facts.shape(xs)


# new_list([a, b], item=their type)
NEW_LIST: Op = Op(
    "new_list",
    None,
    lambda items, item: ListOf(item),
    _new_shape,
    linear=(0,),
    vjp=(lambda g, out, items, item: [LIST_GET(g, k) for k in range(len(items))],),
)
APPEND: Op = Op(
    "append",
    None,
    _first,
    _grown,
    linear=(0, 1),
    vjp=(lambda g, out, xs, x: POP(g)[0], lambda g, out, xs, x: POP(g)[1]),
    updates=True,
)
# pop(xs) -> (the rest, the last item)
POP: Op = Op(
    "pop",
    None,
    lambda xs: (xs.type, xs.type.item),
    lambda facts, xs: [(facts.shape(xs)[0] - 1, *facts.shape(xs)[1:]), facts.shape(xs)[1:]],
    linear=(0,),
    vjp=(lambda g, out, xs: APPEND(g[0], g[1]),),
    updates=True,
)
# The transforms turn the cotangent of a read into `LIST_ADD`.
LIST_GET: Op = Op(
    "list_get",
    None,
    lambda xs, i: xs.type.item,
    lambda facts, xs, i: facts.shape(xs)[1:],
    linear=(0,),
    vjp=(lambda g, out, xs, i: LIST_ADD(ZEROS_LIKE_LIST(xs), i, g),),
    discards=(0,),
    view=True,
    put=lambda xs, new, i: LIST_SET(xs, i, new),
)
LIST_SET: Op = Op(
    "list_set",
    None,
    _first,
    lambda facts, xs, i, x: (facts.shape(xs)[0], *_grown(facts, xs, x)[1:]),
    linear=(0, 2),
    vjp=(
        lambda g, out, xs, i, x: LIST_SET(g, i, zeros_like_item(LIST_GET(xs, i))),
        None,
        lambda g, out, xs, i, x: LIST_GET(g, i),
    ),
    discards=(0,),
    updates=True,
)
# list_add(xs, i, x): xs[i] = xs[i] + x, where x has the shape of xs[i]
LIST_ADD: Op = Op(
    "list_add",
    None,
    _first,
    _same,
    linear=(0, 2),
    vjp=(lambda g, out, xs, i, x: g, None, lambda g, out, xs, i, x: LIST_GET(g, i)),
    updates=True,
)
ZEROS_LIKE_LIST: Op = Op("rt.zeros_like_list", rt.zeros_like_list, _first, _same, constant=True)
# The sum, item by item.
ADD_LISTS: Op = Op(
    "rt.add_lists",
    rt.add_lists,
    _first,
    _same,
    linear=(0, 1),
    vjp=(lambda g, out, xs, ys: g, lambda g, out, xs, ys: g),
)
# np.array(xs), for a list of numbers or of arrays of one shape.
STACK_LIST: Op = Op(
    "np.array",
    None,
    lambda xs: Array(xs.type.item.dtype, None if (r := xs.type.item.rank) is None else r + 1),
    lambda facts, xs: facts.shape(xs),
    linear=(0,),
    vjp=(lambda g, out, xs: UNSTACK(g),),
)
# list(a), for an array.
UNSTACK: Op = Op(
    "list",
    list,
    lambda a: ListOf(Array(a.type.dtype, a.type.rank and a.type.rank - 1)),
    _same,
    linear=(0,),
    vjp=(lambda g, out, a: STACK_LIST(g).reshape(a.shape),),
    view=True,
)


def zeros_like_item(x: Any) -> Any:
    return ZEROS_LIKE_LIST(x) if is_list(x) else np.zeros_like(x)


@on_operands
def is_list(x: Any) -> bool:
    return isinstance(type_of(x), ListOf)


# For `sorted`: row_order(*columns, reverse=False), with an array for each part of the keys
ROW_ORDER: Op = Op(
    "rt.row_order",
    rt.row_order,
    lambda *columns, **_: Array(np.dtype(np.intp), max(array_type(c).rank or 1 for c in columns)),
    lambda facts, *columns, **_: facts.broadcast(*map(facts.shape, columns)),
    constant=True,
    batch=lambda mapped, *columns, **options: ROW_ORDER(*aligned(mapped, columns), **options),
)
