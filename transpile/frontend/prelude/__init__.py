"""Python's builtins and standard library, written in the Python that the frontend understands.

These are only ever read, like a user's functions. None of them is called.
"""

import inspect

import numpy as np

from transpile.frontend.prelude.builtins import (
    SPREAD,
    constant_order,
    copied,
    extreme_of,
    key_columns,
    rounded,
)
from transpile.frontend.prelude.deques import Deque
from transpile.frontend.prelude.dicts import DICT_VIEWS, TABLES, double_of, is_number, values_of
from transpile.frontend.prelude.iterators import (
    gathered,
    is_written_later,
    vectorized,
    vectorized_as,
)
from transpile.frontend.prelude.methods import (
    array_attribute,
    count_into,
    cycled,
    drawn_item,
    drawn_rows,
    harmless,
    is_that_nan,
    refill,
)
from transpile.frontend.prelude.objects import (
    INHERITED,
    Flags,
    Namespace,
    as_dict,
    attribute_or_nothing,
    c_strides,
    growing,
    is_in_c_order,
    is_writeable,
    item_or_missing,
    read_name,
    strided,
    write_name,
)
from transpile.frontend.prelude.signatures import (
    BoundArguments,
    Parameter,
    Signature,
    bound_arguments,
)
from transpile.frontend.prelude.syntax import (
    array_contains,
    by_index,
    by_index_error,
    by_next,
    check_at_least,
    check_count,
    check_iterable,
    check_lengths,
    compare_sequences,
    contains,
    ends_at_length,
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
    range_contains,
    range_item,
    range_length,
    repeat_in_place,
    replace_slice,
    stepwise,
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
    STAND_INS,
    entry,
)

# Stand-ins that have only some of the members of the class, and cannot be made real.
PARTIAL_MODELS = {
    BoundArguments: inspect.BoundArguments,
    Flags: type(np.empty(0).flags),
    Namespace: dict,
    Parameter: inspect.Parameter,
    Signature: inspect.Signature,
}
STAND_INS.update(PARTIAL_MODELS)
