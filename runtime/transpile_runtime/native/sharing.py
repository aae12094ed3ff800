"""Routines that share a loop among the team of `threads`.

The loop is cut into chunks that depend only on its size and the team's, so its sums are repeatable.
Each member starts with the same stretch in every loop, and so finds in its own cache what it wrote
in the last one. It then takes what others have not begun. Nobody waits for a member that is asleep.
"""

from __future__ import annotations

import numpy as np

from transpile_runtime.native import threads
from transpile_runtime.native import workspace as host
from transpile_runtime.native.primitives import (
    address_of,
    address_of_routine,
    array_at,
    atomic_add,
    atomic_load,
    atomic_store,
    call_c,
    library,
    rarely,
    require,
    settle,
    succeeds,
    truncated_quotient,
    unoptimised,
    where,
)
from transpile_runtime.native.requests import ask
from transpile_runtime.native.threads import ROW
from transpile_runtime.native.values import Value

WORTH_A_CUT = 16  # how many threads a stretch must be worth, to be cut once more
CHUNKS_PER_THREAD = 4  # evens out chunks of unequal cost, and threads that start late
LOOKS = 512  # at a word that a thread waits on, before it lets others use its core
PATIENCE = 256 * LOOKS  # and before it sleeps, or looks for a signal


def chunks(work: Value, count: Value, worth: Value) -> Value:
    """Into how many chunks to cut a loop of `count` iterations that is worth so many threads."""
    members = min(min(worth, count), work[host.THREADS])
    if members < 2:
        return 1
    each = truncated_quotient(min(truncated_quotient(worth, WORTH_A_CUT), count), members)
    return members * max(min(each, CHUNKS_PER_THREAD), 1)


def shared(work: Value, pieces: Value, count: Value, body: Value = None) -> Value:
    """`for chunk, start, stop in shared(work, pieces, count)` goes through `range(count)`.

    The translator supplies the loop's `body`.
    """
    settle()
    _share(work, body[0], address_of(body[1]), pieces, count)


@unoptimised
def _share(work: Value, body: Value, captured: Value, pieces: Value, count: Value) -> None:
    team = array_at(work[host.TEAM], np.int64)
    if pieces > 1:
        if rarely(work[host.SPACES] == 0 or team[threads.STARTED] == 0):
            ask(work, host.RECRUIT, 0, address_of_routine(_serve, team), 0)
        is_first = atomic_add(team + threads.CALLERS, 1) == 0
        if is_first:
            _lead(work, team, body, captured, pieces, count)
        atomic_add(team + threads.CALLERS, -1)
        if is_first:
            failed, work[host.FLAG] = work[host.FLAG], 0
            require(failed == 0)
            return
    for chunk in range(pieces):
        require(_run(address_of(work), body, captured, chunk, pieces, count))


def _run(
    work: Value, body: Value, captured: Value, chunk: Value, pieces: Value, count: Value
) -> Value:
    """Whether the chunk ran to its end."""
    start, stop = _fraction(count, chunk, pieces), _fraction(count, chunk + 1, pieces)
    return call_c(body, np.int64, work, chunk, start, stop, captured) == 0


def _fraction(count: Value, k: Value, n: Value) -> Value:
    """`count * k // n`, with no overflow."""
    whole = truncated_quotient(count, n)
    return whole * k + truncated_quotient((count - whole * n) * k, n)


def _lead(
    work: Value, team: Value, body: Value, captured: Value, pieces: Value, count: Value
) -> None:
    members = min(pieces, work[host.THREADS])
    for number in range(members - 1, -1, -1):
        row, end = team + ROW * number, truncated_quotient(pieces * (number + 1), members)
        own = end - truncated_quotient(pieces * number, members)
        row[threads.BODY], row[threads.CAPTURED] = body, captured
        row[threads.COUNT], row[threads.CHUNKS] = count, pieces
        row[threads.SPACES], row[threads.END] = work[host.SPACES], end
        row[threads.UNFINISHED] = own
        atomic_store(row + threads.MEMBERS, members)
        atomic_store(row + threads.UNCLAIMED, own)
        if number > 0 and atomic_load(row + threads.ASLEEP) != 0:
            atomic_store(row + threads.ASLEEP, 0)
            call_c(library("PyThread_release_lock"), None, row[threads.ALARM])
    _take_chunks(team, 0)
    for number in range(members):
        looks = 0
        while atomic_load(team + (ROW * number + threads.UNFINISHED)) != 0:
            looks = _waited(looks)
            if looks == 0:
                if not succeeds(ask, work, host.NOTHING, 0, 0, 0):
                    atomic_store(work + host.FLAG, 1)


@unoptimised
def _take_chunks(team: Value, number: Value) -> None:
    """A row describes the current loop only for as long as one holds a chunk of it."""
    members = atomic_load(team + (ROW * number + threads.MEMBERS))
    for turn in range(number, number + members):
        row = team + ROW * where(turn < members, turn, turn - members)
        while atomic_load(row + threads.UNCLAIMED) > 0:
            left = atomic_add(row + threads.UNCLAIMED, -1)
            if left > 0:
                spaces = array_at(row[threads.SPACES], np.int64)
                flag = array_at(spaces[0], np.int64) + host.FLAG
                if atomic_load(flag) == 0:
                    body, captured = row[threads.BODY], row[threads.CAPTURED]
                    chunk, pieces = row[threads.END] - left, row[threads.CHUNKS]
                    if not _run(spaces[number], body, captured, chunk, pieces, row[threads.COUNT]):
                        atomic_store(flag, 1)
                atomic_add(row + threads.UNFINISHED, -1)


@unoptimised
def _serve(row: Value) -> None:
    """What a member does all its life."""
    number, looks = row[threads.NUMBER], 0
    team = row + -ROW * number
    while True:
        if atomic_load(row + threads.UNCLAIMED) > 0:
            _take_chunks(team, number)
            looks = 0
        looks = _waited(looks)
        if looks == 0:
            atomic_store(row + threads.ASLEEP, 1)
            _take_chunks(team, number)  # of a loop that began just too soon to see that
            call_c(library("PyThread_acquire_lock"), np.int32, row[threads.ALARM], np.int32(1))


def _waited(looks: Value) -> Value:
    """Count one more look. The count goes back to 0 when patience runs out."""
    if rarely((looks + 1) & (LOOKS - 1) == 0):
        call_c(library("yield"), np.int32)
    return (looks + 1) & (PATIENCE - 1)
