"""Strings that are data, such as a sentence or a sequence of bases.

A string of the caller's is a constant at first, since most are settings. Once the program goes
through one, or through one that was made from it, it becomes a variable of the generated code.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import transpile_runtime as rt
from transpile.frontend.model import containers, dynamic_lists
from transpile.frontend.outside import opaque
from transpile.frontend.state import libraries
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.strategies import Strategy
from transpile.frontend.state.values import Keywords, Lazy, Value, is_constant
from transpile.ir import ListOf, Opaque, Type, Var
from transpile.ir.types import BOOL, INT
from transpile.limits import FEW_CHARACTERS, LONGEST_UNROLLED, MOST_CONSTANT_KEYS, MOST_UNROLLED
from transpile.ops import python

if TYPE_CHECKING:
    from transpile.frontend.outside.inputs import Inputs

TEXT = Opaque(str)
METHODS: dict[Type, str] = {  # by the type of their results
    TEXT: """capitalize casefold center ljust lower lstrip removeprefix removesuffix replace rjust
        rstrip strip swapcase title upper zfill""",
    INT: "count find index rfind rindex",
    BOOL: """endswith isalnum isalpha isdecimal isdigit islower isnumeric isspace istitle isupper
        startswith""",
    ListOf(TEXT): "rsplit split splitlines",
}
RESULTS = {name: kind for kind, names in METHODS.items() for name in names.split()}


def load(inputs: Inputs, step: int) -> Value:
    m, real = inputs.m, inputs.real(step)
    if not m.tried(Strategy.FIXED_DATA):
        if m.tried(Strategy.TEXT, inputs.route(step)):
            inputs.has_open_data = True
            inputs.observe(step, "type")
            return inputs.variable(step)
        longest = FEW_CHARACTERS if inputs.in_arguments(step) else MOST_CONSTANT_KEYS
        if len(real) > longest and not inputs.in_package(step):
            inputs.texts[id(real)] = real, (Strategy.TEXT.at(inputs.route(step)),)
    inputs.observe(step, "value")
    libraries.remember(inputs, step, real)
    return real


def note_folding(m: Machine, given: Sequence[object], result: object) -> None:
    """A call has been computed now. What it made of the caller's strings stems from them."""
    texts = m.inputs.texts
    sources = [texts[id(x)] for x in given if id(x) in texts]
    if type(result) is str and len(result) > FEW_CHARACTERS and sources:
        texts.setdefault(id(result), (result, tuple(r for _, more in sources for r in more)))
    elif type(result) is list and len(result) > LONGEST_UNROLLED:
        for text, _ in sources:
            go_through(m, text)


def go_through(m: Machine, text: object, may_unroll: bool = True) -> None:
    """The program takes this apart. Native code has no strings, and so unrolls where it can."""
    if type(text) is not str or not m.reads_program or m.in_package or m.has_read_package:
        return
    if not (m.native and may_unroll and len(text) <= MOST_UNROLLED):
        for request in m.inputs.texts.get(id(text), (text, ()))[1]:
            m.retry(request)


def call_method(m: Machine, method: Lazy, args: Sequence[Value], kwargs: Keywords) -> Value:
    """The typed result of a method of a string, or `None`."""
    owner, name = method.parts
    given = (*args, *kwargs.values())
    is_plain = all(is_constant(x) or type(x) is Var for x in given)
    if not containers.is_text(owner) or name not in RESULTS or not is_plain:
        return None
    keywords = {key: opaque.reify(m, value) for key, value in kwargs.items()}
    operands = opaque.reify(m, tuple(args))
    op = python.CONSTANT_CALL if RESULTS[name] in (INT, BOOL) else python.CALL  # text may be digits
    result = opaque.call(m, op, method, operands, RESULTS[name], keywords)
    if name.endswith("index"):  # it is also a check
        opaque.call(m, python.SINK, rt.needed, [result], None)
    return dynamic_lists.of_list(m, result) if isinstance(result.type, ListOf) else result
