"""Reading the Python source of NumPy, SciPy and the other libraries whose calls are kept.

A call that has no definition stays as it is written, which is exact and short. Only when a
derivative proves to need it is the function, or the class, read like the user's own.
"""

from __future__ import annotations

import sys
import types
from collections.abc import Sequence

import numpy as np

from transpile.errors import Problem
from transpile.frontend import prelude
from transpile.frontend.classes import objects
from transpile.frontend.outside import purity
from transpile.frontend.state import libraries
from transpile.frontend.state.intrinsics import INTRINSICS
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.strategies import Strategy
from transpile.frontend.state.values import External, Value, is_cell, is_constant, is_lazy
from transpile.ops import registry
from transpile.packages import UNREAD, package_of

# The rest of Python's library deals with text, files and threads, where no derivative passes.
NOT_COMPUTING = sys.stdlib_module_names - {"collections", "colorsys", "numbers", "statistics"}
DISPATCHER = type(np.sum)  # what `__array_function__` puts around one of NumPy's functions


def _has_source(real: object) -> bool:
    if not isinstance(real, type | types.FunctionType | DISPATCHER):  # type: ignore[arg-type]
        return False
    if package_of(real) in UNREAD or real in registry.REFUSED:
        return False
    if package_of(real) in NOT_COMPUTING:
        return False
    if isinstance(real, type):
        return libraries.is_python_class(real) and not issubclass(real, BaseException)
    inner = real.__wrapped__ if type(real) is DISPATCHER else real  # type: ignore[attr-defined]
    return isinstance(inner, types.FunctionType) and not purity.is_random(real)


def _subject(m: Machine, function: Value) -> object:
    """The function or class to read, so that this callee becomes one with source."""
    real = objects.real_of(function)
    if isinstance(real, types.FunctionType | type | DISPATCHER):  # type: ignore[arg-type]
        return real
    owner = function.parts[0] if is_lazy(function, "method") else function
    if isinstance(objects.real_of(owner), type):
        return objects.real_of(owner)
    return objects.real_of(objects.class_of(m, owner))


def offered(m: Machine, function: Value, problems: Sequence[Problem]) -> tuple[Problem, ...]:
    """The problems of a call, with the request to read the callee if that is still to be tried."""
    subject = _subject(m, function) if m.reads_program else None
    if not _has_source(subject) or m.tried(Strategy.READ, subject):
        return tuple(problems)
    # A method that a definition calls is the user's choice, as that of a frozen distribution is.
    if m.in_definition and not is_lazy(function, "method"):
        return tuple(problems)
    if subject in prelude.FUNCTIONS or subject in INTRINSICS:
        return tuple(problems)
    if not libraries.is_library(subject) and not isinstance(subject, type):
        return tuple(problems)  # it has been read, and refused
    request, here = Strategy.READ.at(subject), m.origin.resort
    return tuple(p.with_resort(request) if p.origin.resort is here else p for p in problems)


def is_opened(m: Machine, real: object) -> bool:
    """Whether this is a class that is read like the user's, or an instance of one."""
    return m.tried(Strategy.READ, real if isinstance(real, type) else type(real))


def is_wanted(m: Machine, real: object, args: Sequence[Value]) -> bool:
    """Whether a library's function that has no definition is to be read here.

    So are the helpers of one that is being read, and the methods that a plain object inherits.
    """
    if not m.reads_program:
        return False
    if isinstance(real, types.FunctionType) and "." in real.__qualname__ and args:
        if is_cell(args[0], "object") and not objects.is_stand_in(args[0]):
            return libraries.is_library(real) and real.__name__ in dir(objects.real_of(args[0].cls))
    if isinstance(real, type) or not _has_source(real):
        return False
    return m.tried(Strategy.READ, real) or (_is_helper(m, real) and real not in registry.CONSTANTS)


def _is_helper(m: Machine, real: object) -> bool:
    if m.in_library:
        return False
    return package_of(real) == str(m.inputs.real(m.frame.module).get("__name__")).partition(".")[0]


def is_internal(m: Machine, real: object) -> bool:
    """Whether SciPy's source calls its own compiled code here, which may write to any argument."""
    is_compiled = not isinstance(real, types.FunctionType | np.ufunc | type)
    return is_compiled and m.reads_program and package_of(real) == "scipy" and _is_helper(m, real)


def open_helper_class(m: Machine, cls: type) -> None:
    """Start again, if the library code that is being read makes an object of its own."""
    if m.reads_program and _is_helper(m, cls) and _has_source(cls):
        m.retry(Strategy.READ.at(cls))


def external(m: Machine, real: object) -> External | None:
    """A library's function as one that can be read, if there is a path to it."""
    inputs = m.inputs
    step = inputs.constants.get(id(real)) if is_constant(real) else None
    if step is None and (named := libraries.find_name(real)):
        step = inputs.step(-1, "module", named.module)
        for name in named.path.split("."):
            step = inputs.step(step, "attribute", name)
    if step is not None and type(real) is DISPATCHER:
        step = inputs.step(step, "attribute", "__wrapped__")
    return None if step is None else External(step, inputs.real(step))
