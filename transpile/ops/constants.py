"""The NumPy functions whose derivative is zero, and those that are refused."""

from __future__ import annotations

import numpy as np

from transpile.ops.registry import (
    ATTRIBUTES,
    CONSTANTS,
    METHODS,
    REFUSED,
    REFUSED_METHODS,
)


def _named(names: str) -> list[object]:
    """Those of the functions that this version of NumPy has."""
    return [vars(np)[name] for name in names.split() if name in vars(np)]


CONSTANTS.update(
    _named(
        """
        nonzero flatnonzero argwhere in1d array_equiv
        indices tril_indices triu_indices mask_indices
        bartlett blackman hamming hanning packbits unpackbits
        common_type min_scalar_type mintypecode promote_types typename isdtype
        einsum_path iterable
        base_repr binary_repr
        busday_count busday_offset is_busday datetime_as_string datetime_data
        """
    )
)

_LAYOUT = "it depends on the layout in memory, which generated code is free to change"
_TEXT = "a derivative cannot follow values through text"
_BYTES = "a derivative cannot follow values through raw memory"

for _names, _reason in {
    "asmatrix bmat": "np.matrix changes what `*` means; use arrays, `@` and np.block",
    "frombuffer fromstring from_dlpack": _BYTES,
    "isfortran may_share_memory shares_memory nested_iters": _LAYOUT,
    "array2string array_repr array_str": _TEXT,
    "format_float_positional format_float_scientific": _TEXT,
    "frompyfunc": "it makes arrays of objects; use np.vectorize or tp.vmap",
}.items():
    REFUSED.update(dict.fromkeys(_named(_names), _reason))

for _names, _reason in {
    "base ctypes data setflags": _LAYOUT,
    "flags strides": f"{_LAYOUT}, unless the array is known to be in C order",
    "byteswap dump dumps getfield setfield tobytes tofile tostring view": _BYTES,
    "resize": "it changes the size of an array in place; use np.resize or np.pad",
}.items():
    REFUSED_METHODS.update(dict.fromkeys(_names.split(), _reason))

ATTRIBUTES.update(nbytes=lambda a: a.size * a.itemsize, device=lambda a: "cpu")
METHODS.update(to_device=lambda a, device, /: a)
