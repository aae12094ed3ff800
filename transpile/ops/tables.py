"""One number of a list of lists, read or written without touching the rest of its row.

The frontend takes the row out and puts it back. `transforms/tables.py` finds those steps.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from transpile.ir import Op
from transpile.ops.lists import LIST_ADD, LIST_GET, LIST_SET, ZEROS_LIKE_LIST


def _same_shape(facts: Any, table: Any, *rest: Any) -> Any:
    return facts.shape(table)


# table_get(table, i, j): table[i][j]
TABLE_GET: Op = Op(
    "table_get",
    infer=lambda table, i, j: table.type.item.item,
    shape=lambda facts, table, i, j: (),
    linear=(0,),
    vjp=(lambda g, out, table, i, j: TABLE_ADD(ZEROS_LIKE_LIST(table), i, j, g),),
    discards=(0,),
    expand=lambda table, i, j: LIST_GET(LIST_GET(table, i), j),
)
# table_set(table, i, j, x): table[i][j] = x
TABLE_SET: Op = Op(
    "table_set",
    infer=lambda table, i, j, x: table.type,
    shape=_same_shape,
    linear=(0, 3),
    vjp=(
        lambda g, out, table, i, j, x: TABLE_SET(g, i, j, np.result_type(x).type(0)),
        None,
        None,
        lambda g, out, table, i, j, x: TABLE_GET(g, i, j),
    ),
    discards=(0,),
    expand=lambda table, i, j, x: LIST_SET(table, i, LIST_SET(LIST_GET(table, i), j, x)),
    updates=True,
)
# table_add(table, i, j, x): table[i][j] += x
TABLE_ADD: Op = Op(
    "table_add",
    infer=lambda table, i, j, x: table.type,
    shape=_same_shape,
    linear=(0, 3),
    vjp=(
        lambda g, out, table, i, j, x: g,
        None,
        None,
        lambda g, out, table, i, j, x: TABLE_GET(g, i, j),
    ),
    expand=lambda table, i, j, x: LIST_SET(table, i, LIST_ADD(LIST_GET(table, i), j, x)),
    updates=True,
)
