"""Routines by which a kernel gets memory and Python's help. `workspace` serves them."""

from __future__ import annotations

import numpy as np

from transpile_runtime.native import workspace as host
from transpile_runtime.native.calls import DEEPEST
from transpile_runtime.native.primitives import (
    Outlined,
    address_of,
    apart,
    array_at,
    call_c,
    described,
    is_below,
    is_known,
    library,
    moved,
    own_array,
    rarely,
    require,
    settle,
    size_of,
    stack,
    unoptimised,
)
from transpile_runtime.native.values import Value

STACK_ELEMENTS = 64
MOST_ELEMENTS = 1 << 56
POLL_COST = 100_000_000  # the work between two looks for a signal, in additions


@unoptimised
def ask(work: Value, request: Value, number: Value, address: Value, length: Value) -> None:
    """Run Python's signal handlers, and then have it serve a request. Gives up if either fails.

    What they raise is kept in the workspace, until the kernel has returned.
    """
    require(array_at(work[host.CANCELLED], np.int64)[0] == 0)
    work[host.REQUEST], work[host.REQUEST + 1] = request, number
    work[host.REQUEST + 2], work[host.REQUEST + 3] = address, length
    thread = call_c(library("PyGILState_Ensure"), np.int32)
    raised = call_c(library("PyErr_CheckSignals"), np.int32) != 0
    if not raised and request != host.NOTHING:
        result = call_c(library("PyObject_CallNoArgs"), np.int64, work[host.SERVER])
        call_c(library("Py_DecRef"), None, result)
        raised = result == 0
    if raised:
        error = work + host.ERROR
        call_c(library("PyErr_Fetch"), None, error, error + 1, error + 2)
    call_c(library("PyGILState_Release"), None, thread)
    require(not raised and work[host.REQUEST] == host.NOTHING)


def poll(work: Value, cost: Value) -> None:
    """Count the cost of one turn of a loop, and from time to time let Ctrl-C stop it."""
    work[host.SPENT] += cost
    if rarely(not is_below(work[host.SPENT], POLL_COST)):
        work[host.SPENT] = 0
        settle()
        ask(work, host.NOTHING, 0, 0, 0)


def descend(work: Value, depth: Value, cost: Value) -> None:
    """Start a call of a recursive function."""
    require(depth < DEEPEST)
    poll(work, cost)


@Outlined
def _reserve(work: Value, slot: Value, count: Value, size: Value, request: Value) -> None:
    require(is_below(count, MOST_ELEMENTS))
    if count * size >= work[host.FIRST_SLOT + 2 * slot + 1]:
        ask(work, request, slot, 0, count * size + 1)


def scratch(work: Value, slot: int, count: Value, dtype: type) -> Value:
    """Room for `count` elements."""
    if is_known(slot) and is_known(count) and count >= 0 and count <= STACK_ELEMENTS:
        return stack(count, dtype)
    settle()  # the count may come from a number that has failed a check
    _reserve(work, slot, count, size_of(dtype), host.REPLACE)
    return own_array(work + (host.FIRST_SLOT + 2 * slot), dtype)


def tape(work: Value, slot: int, count: Value, dtype: type) -> Value:
    """Room for `count` elements that can `grow`."""
    settle()
    _reserve(work, slot, count, size_of(dtype), host.REPLACE)
    return apart(array_at(work[host.FIRST_SLOT + 2 * slot], dtype))


def grow(work: Value, slot: int, count: Value, array: Value) -> Value:
    """The slot's array, with room for `count` elements."""
    place, size = work + (host.FIRST_SLOT + 2 * slot), size_of(array.dtype)
    if rarely(not is_below(count, MOST_ELEMENTS) or count * size >= place[1]):
        settle()
        _reserve(work, slot, count, size, host.ENLARGE)
        return moved(array, place[0])
    return array + 0


def send(work: Value, request: int, number: int, operands: tuple[Value, ...]) -> None:
    settle()
    words, length = described(operands)
    ask(work, request, number, address_of(words), length)


def call(work: Value, number: int, operands: tuple[Value, ...]) -> None:
    """Run one of the kernel's `calls`. The operands are its arguments, then room for results."""
    send(work, host.CALL, number, operands)


def measure(work: Value, number: int, operands: tuple[Value, ...]) -> None:
    """As `call`, with room for the sizes of the results."""
    send(work, host.MEASURE, number, operands)


def fetch(work: Value, number: int, operands: tuple[Value, ...]) -> None:
    """After `measure`: the operands are those sizes, then room for the results."""
    send(work, host.FETCH, number, operands)


def export(work: Value, number: int, operands: tuple[Value, ...]) -> None:
    """Have the kernel return copies of these."""
    send(work, host.EXPORT, number, operands)
