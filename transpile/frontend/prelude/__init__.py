"""Python's builtins and standard library, written in the Python that the frontend understands.

These are only ever read, like a user's functions. None of them is called.
"""

from transpile.frontend.prelude.builtins import (
    SPREAD,
    constant_order,
    copied,
    holds_numbers,
    rounded,
    unify,
)
from transpile.frontend.prelude.collections import STAND_INS, Deque, Table
from transpile.frontend.prelude.iterators import vectorized
from transpile.frontend.prelude.methods import array_attribute, count_into, cycled, harmless, refill
from transpile.frontend.prelude.syntax import (
    array_contains,
    by_index,
    by_next,
    check_at_least,
    check_count,
    check_lengths,
    compare_sequences,
    contains,
    equal_dicts,
    first_item,
    list_add,
    list_repeat,
    list_slice,
    negation,
    numbered,
    only_element,
    pop_inside,
    position_among,
    range_item,
    range_length,
    replace_slice,
    transposed,
    value_at,
    zip_around,
)
from transpile.frontend.prelude.tables import (
    ARRAY,
    COUNTER,
    DICT,
    FUNCTIONS,
    LIST,
    NOTHING,
    RAGGED,
    entry,
)
