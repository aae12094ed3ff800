"""The NumPy functions whose derivative is zero, and those that are refused."""

from __future__ import annotations

import numpy as np

from transpile.ops.registry import CONSTANTS, REFUSED


def _named(names: str) -> list[object]:
    """Those of the functions that this version of NumPy has."""
    return [vars(np)[name] for name in names.split() if name in vars(np)]


CONSTANTS.update(
    _named(
        """
        nonzero flatnonzero argwhere isin in1d array_equiv
        indices ix_ diag_indices diag_indices_from tril_indices tril_indices_from
        triu_indices triu_indices_from mask_indices unravel_index ravel_multi_index
        bartlett blackman hamming hanning packbits unpackbits
        common_type min_scalar_type mintypecode promote_types typename isdtype
        einsum_path iterable
        array2string array_repr array_str base_repr binary_repr
        format_float_positional format_float_scientific
        busday_count busday_offset is_busday datetime_as_string datetime_data
        """
    )
)

for _names, _reason in {
    "asmatrix bmat": "np.matrix changes what `*` means. Use arrays, `@` and np.block.",
    "frombuffer fromstring from_dlpack": "a derivative cannot follow values through raw memory.",
    "isfortran may_share_memory shares_memory nested_iters": (
        "it depends on the layout in memory, which generated code is free to change."
    ),
    "frompyfunc": "it makes arrays of objects. Use tp.vmap on the function.",
    "kaiser": "it has no derivative in `beta`. Write the window with np.i0.",
}.items():
    REFUSED.update(dict.fromkeys(_named(_names), _reason))
REFUSED[np.lib.stride_tricks.as_strided] = (
    "it depends on the layout in memory. Use np.lib.stride_tricks.sliding_window_view."
)
