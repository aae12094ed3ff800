"""A value that the library computes, with the derivatives of our model of that function."""

from __future__ import annotations

from transpile.ir import Op, type_of

# modelled(model, value): two computations of one array. `value` is the library's own call, which
# has no derivative. Only one of them is left in the end: see `transforms/library_values.py`.
MODELLED = Op(
    "modelled",
    infer=lambda model, value: type_of(model),
    shape=lambda facts, model, value: facts.shape(model),
    jvp=(lambda t, out, model, value: t,),
    vjp=(lambda g, out, model, value: g,),
)
