"""A record of what effects gave, so that code can run again while its effects happen once.

A random draw is not stored. The generator's state is, and the draw is made again from a copy.
"""

from __future__ import annotations

import copy
import pickle
import random
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

MOST_GENERATORS = 16  # whose states are followed at once


class _State(NamedTuple):
    """The state before a draw, where it is not the one that the last draw left."""

    pickled: bytes


class Journal:
    """A position in a record. One journal writes it, and its forks read it."""

    def __init__(self) -> None:
        self.entries: dict[int, Any] = {}  # by position; most draws need none
        self.position = 0
        self.states: dict[int, bytes] = {}  # of each generator after its last draw, by its `id`
        self.copies: dict[int, Any] = {}  # of the generators, to draw from again


def _generator_of(function: Callable[..., Any]) -> Any:
    """The generator that a function draws from, if it does nothing else."""
    owner = getattr(function, "__self__", None)
    return (
        owner
        if type(owner) in (np.random.Generator, np.random.RandomState, random.Random)
        else None
    )


def _state_of(generator: Any) -> bytes:
    if isinstance(generator, np.random.Generator):
        return pickle.dumps(generator.bit_generator.state)
    if isinstance(generator, np.random.RandomState):
        return pickle.dumps(generator.get_state(legacy=False))
    return pickle.dumps(generator.getstate())


def _restore(generator: Any, state: bytes) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = pickle.loads(state)
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(pickle.loads(state))
    else:
        generator.setstate(pickle.loads(state))


def _advance(journal: Journal, key: int, generator: Any) -> None:
    if len(journal.states) >= MOST_GENERATORS:
        journal.states.clear()
        journal.copies.clear()
    journal.states[key] = _state_of(generator)
    journal.position += 1


def fork(journal: Any) -> Any:
    """A reader that starts where the journal is now. A generator is a journal of its own draws."""
    if not isinstance(journal, Journal):
        return copy.deepcopy(journal)
    reader = Journal()
    reader.entries, reader.position = journal.entries, journal.position
    reader.states = dict(journal.states)
    return reader


def note(journal: Journal, value: Any) -> None:
    """Record an object that an effect gave."""
    journal.entries[journal.position] = value
    journal.position += 1


def recall(reader: Journal) -> Any:
    """The next object that was noted."""
    reader.position += 1
    return reader.entries[reader.position - 1]


def note_array(journal: Journal, value: Any) -> None:
    """Record a value that the program may go on to write to."""
    note(journal, copy.deepcopy(value) if isinstance(value, list) else copy.copy(value))


def recall_array(reader: Journal) -> Any:
    value = recall(reader)
    return copy.deepcopy(value) if isinstance(value, list) else copy.copy(value)


def draw(journal: Journal, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """`function(*args, **kwargs)`, recorded for `redraw`."""
    generator = _generator_of(function)
    if generator is None:
        value = function(*args, **kwargs)
        note_array(journal, value)
        return value
    state = _state_of(generator)
    if state != journal.states.get(id(generator)):
        journal.entries[journal.position] = _State(state)
    value = function(*args, **kwargs)
    _advance(journal, id(generator), generator)
    return value


def redraw(reader: Journal, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """What `draw` gave. The user's generator is left as it is."""
    generator = _generator_of(function)
    if generator is None:
        return recall_array(reader)
    key, entry = id(generator), reader.entries.get(reader.position)
    if key not in reader.copies:
        reader.copies[key] = copy.deepcopy(generator)
    own = reader.copies[key]
    _restore(own, entry.pickled if entry else reader.states[key])
    value = getattr(own, function.__name__)(*args, **kwargs)
    _advance(reader, key, own)
    return value
