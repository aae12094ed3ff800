"""Where a piece of generated code comes from: a place in the source, and the calls that led there.

The frontend inlines every call, so all passes work on one block. Each node remembers its call,
from which the Python backend makes functions again (`backend/python/outlining.py`).
"""

from __future__ import annotations

import enum
from collections.abc import Container, Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple


class Origin(NamedTuple):
    """The place in the user's source that a piece of generated code stands for."""

    file: str = ""
    line: int = 0
    function: str = ""
    text: str = ""  # that line of source, with its indentation
    span: tuple[int, int] | None = None  # the columns to underline
    statement: str = ""  # the whole statement on one line, for comments
    errstate: tuple[tuple[str, str], ...] = ()  # the `np.errstate` that is in force
    backward: bool = False  # whether the code belongs to a backward pass
    call: Call | None = None  # the innermost one that the code is part of
    unpacks: int = 0  # if the code carries out `a, b = items`: how many targets there are
    fills_gaps: bool = False  # whether the code only keeps masked NaNs out of a product
    resort: Hashable = None  # what the frontend can still try, if this code is refused

    @property
    def place(self) -> Origin:
        """The same for every call that leads here."""
        return self._replace(call=None, resort=None)

    @property
    def path(self) -> tuple[Call, ...]:
        """The calls around this place that are to stay functions, the outermost first."""
        return tuple(call for call in self.call.chain() if call.kept)[::-1] if self.call else ()

    @property
    def scope(self) -> Call | None:
        """The innermost call, as the source has it, that is to stay a function."""
        return self.call.original.scope if self.call else None


class Pass(enum.Enum):
    """What a transform has made of a function. The value ends the generated function's name."""

    BACKWARD = "backward"
    TANGENT = "jvp"
    BATCHED = "vmap"


class Callee(NamedTuple):
    """A function that has been inlined."""

    name: str
    owner: str  # the class, if it is a method
    place: str  # "model.py:12"; empty for a definition of ours
    definition: object  # tells functions of one name apart
    parameters: tuple[str, ...]
    is_step: bool = False  # it is no function, but the body of a loop that has been unrolled


@dataclass(eq=False)
class Call:
    """One call of a function, or what a transform has made of one."""

    callee: Callee
    site: Origin
    passes: tuple[Pass, ...] = ()
    primal: Call | None = None  # the call that a transform made this one from
    repeats: Call | None = None  # the call that was read, if this is a copy of its nodes
    running: bool = False  # the frontend is still reading it
    kept: bool = False  # it is to stay a function
    constants: dict[str, int | float] = field(default_factory=dict)  # among its arguments
    holders: dict[str | int, str] = field(default_factory=dict)  # the parameter with each field

    @property
    def original(self) -> Call:
        return self.primal.original if self.primal else self

    @property
    def as_read(self) -> Call:
        """The call that the frontend saw, under which values have their names."""
        return self.original.repeats or self.original

    def again(self, site: Origin, passes: tuple[Pass, ...]) -> Call:
        return Call(self.callee, site, passes, primal=self, kept=self.kept)

    def follows(self, other: Call) -> bool:
        """Whether this is a later pass of the same call, which may read the other's values."""
        later = self.passes.count(Pass.BACKWARD) > other.passes.count(Pass.BACKWARD)
        return later and self.original is other.original

    def chain(self) -> Iterator[Call]:
        """This call, then each that it is inside."""
        call: Call | None = self
        while call is not None:
            yield call
            call = call.site.call

    @property
    def scope(self) -> Call | None:
        call: Call | None = self
        while call is not None and not call.kept:
            call = call.site.call
        return call

    def __repr__(self) -> str:
        return "_".join([self.callee.name, *(step.value for step in self.passes)])


def encloses(outer: Call | None, inner: Call | None) -> bool:
    """Whether a call is the other, or has it inside. `None` stands for the whole program."""
    return outer is None or outer is inner or (inner is not None and outer in inner.chain())


class Derived:
    """The calls that one run of a transform makes of the calls that it goes through."""

    def __init__(self, step: Pass, unchanged: Container[Call] = ()) -> None:
        self.step, self.unchanged = step, unchanged
        self.calls: dict[Call, Call] = {}

    def origin(self, origin: Origin) -> Origin:
        call = origin.call
        if call is not None and not call.running:  # else the transform is inside that call
            if call not in self.calls:
                passes = call.passes if call in self.unchanged else (*call.passes, self.step)
                self.calls[call] = call.again(self.origin(call.site), passes)
            call = self.calls[call]
        return origin._replace(call=call, backward=self.step is Pass.BACKWARD)
