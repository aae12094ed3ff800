"""The methods of SciPy's own sparse matrices, whose entries are constants.

Each is that of a stand-in with the same entries. Where nothing varies, the frontend takes only the
type of the result from that, and keeps the call as it is written.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.sparse import sparray, spmatrix

from transpile.definitions.scipy.sparse.matrices import entries
from transpile.definitions.scipy.sparse.operands import form
from transpile.definitions.scipy.sparse.primitives import constant_product, operation
from transpile.ops.registry import DEFERRING, INLINED_FOR_ARRAYS, OBJECT_ATTRIBUTES, OBJECT_METHODS

METHODS = (
    "__add__ __radd__ __sub__ __rsub__ __mul__ __rmul__ __matmul__ __rmatmul__ __truediv__ __pow__ "
    "__neg__ __abs__ __getitem__ asformat astype conj conjugate copy diagonal dot getcol multiply "
    "getrow mean power sum toarray tocoo tocsc tocsr todense todia todok tolil trace transpose"
).split()


def _method(name: str, multiplies: bool) -> Any:
    def method(self, *args, **kwargs):
        if multiplies and form(args[0]) == "dense" and np.ndim(args[0]) != 0:
            return constant_product(self, args[0], name in ("__rmul__", "__rmatmul__"))
        return getattr(entries(self), name)(*args, **kwargs)

    DEFERRING.add(method)
    if multiplies or name in ("__mul__", "__rmul__"):
        INLINED_FOR_ARRAYS.add(method)
    return method


for _cls in (sparray, spmatrix):
    _products = ["__matmul__", "__rmatmul__", "dot"] + (
        ["__mul__", "__rmul__"] if _cls is spmatrix else []
    )
    OBJECT_METHODS.update({(_cls, name): _method(name, name in _products) for name in METHODS})
    OBJECT_ATTRIBUTES[_cls, "T"] = lambda self: operation(self, "T")
    OBJECT_ATTRIBUTES[_cls, "shape"] = lambda self: operation(self, "shape")
