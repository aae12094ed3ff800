"""The careful ways of reading a program, which the frontend takes only where it has to.

A pass over the program starts with the cheapest reading of everything. Where that proves wrong, it
requests a strategy for the place that made the choice, and the next pass applies all the requests.

Restarting ends because each restart adds a request to a set that never shrinks, and a program has
finitely many: a place is a position in the source under a chain of calls of bounded depth, or a
path into the inputs that the program has followed. A last resort does take back some others, but
is itself taken back at most once. `MOST_STATEMENTS` bounds the work of all the passes together.
"""

from __future__ import annotations

import enum
from collections.abc import Hashable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from transpile.errors import Problem
    from transpile.frontend.state.values import Columns

# Names the same thing in every pass: `Machine.site`, `Inputs.route`, a name, or `None` for all.
Place = Hashable


class Strategy(enum.Enum):
    """Each value says what is done differently at the place."""

    # Joins
    EXACT_BRANCH = "a branch keeps the objects of its two sides apart, as a choice"
    EXACT_LOOP = "the head of a loop keeps the objects of its iterations apart, as a choice"
    EXACT_TYPES = "a join keeps numbers or arrays of these two types apart, as a choice"
    EXACT_EXIT = "after a loop that may not have run, its variables may have their first types"
    LOOPS_RUN = "whether a loop runs at all is decided for this call, as a result's rank needs"
    PEEL = "the first iteration of a loop is read by itself"
    UNROLL = "every iteration of a loop is read by itself"
    GROWING = "a loop over a list asks for its length at each item"
    # Calls
    RECURSION = "a call that may recur stays a call"
    BY_SIZES = "a recursion is inlined, with its tests on sizes decided for this call"
    MEMO = "a memoised function keeps its results: it recurs, has effects or reads changing data"
    YIELDING = "a generator notes when it waits, so that its handlers leave the loop's errors alone"
    GENERATOR = "a generator function is called as it is written"
    AS_WRITTEN = "a library call in a loop stays as written, since unrolling did not help"
    # Containers and arrays
    FIXED_LENGTH = "the code is specialised on the length of one of the caller's lists"
    TEXT = "a string of the caller's is a variable, since the program goes through it"
    READ_WHOLE = "a large container of the caller's is read item by item, since it is a tree"
    ROW_FORM = "an empty list starts with the form of the items that it is given later"
    EVEN_ROWS = "a list inside a list may change its length, so its items get one type"
    SELECT = "an index picks among unlike items by tests, since unrolling did not help"
    LOOKUP = "a dict is searched at run time"
    TABLE = "a dict has keys that are known only at run time"
    REAL_SETS = "no set is a constant"
    COMPLEX_ROOT = "a fractional power of a Python float may be a complex number"
    BY_LAYOUT = "the layout of the inputs decides whether any reshaped array is a view"
    LIVE_VIEW = "a read-only view is made again at each use, since its base is written to"
    STAND_IN = "a library's object has a stand-in, since it or an array in it is written to"
    EXPOSED = "making or reading such an object is an effect, since unread code may change it"
    # The world outside
    AT_ONCE = (
        "under `jit` too, each write to the caller's objects is made where the program makes it"
    )
    SAME_ARRAY = "an array that the inputs hold twice is one object, since it is written to"
    IDENTITIES = "joins keep track of which of the caller's objects a name stands for"
    TAKEN = "an array that is read from a real list is looked up at once, since the list changes"
    VERIFIED = "an object that unread code keeps is checked to be unchanged after that code has run"
    COPIED = "a derivative stores a copy of an argument, since it goes on to write to that"
    MODELLED_LIST = "one of the caller's lists is followed as it changes, and not left to Python"
    READ_IN_PLACE = "tables and files are read where the program reads them, and not ahead"
    ESCAPE = "an object is a real one that unread code may keep, so each access is an effect"
    LIVE = "an attribute or a variable of the caller's is read and written where the program does"
    UNTYPED = "it is read as an unknown object, since the program stores another type there"
    CHANGING = (
        "a library's object is read where the program reads it, since kept code may change it"
    )
    CAUGHT = "an exception is made by unread code, since a handler may reach the objects in it"
    PATCHED = "what is taken from a library's module is checked not to have been replaced"
    ALL_LIVE = (
        "all attributes and variables are live, since unread code of the user's may change any"
    )
    PACKAGES_WATCHED = "such code is checked to leave the state of installed packages alone"
    ASSIGNED = "attributes of this name on classes and functions are variables"
    FORMATTING = "making text of an object that is left to Python may change something"
    IMMUTABLE = "the target of `+=` that comes from unread code is checked to be a number"
    # Last resorts, which the driver requests in this order once the program has been refused
    FIXED_DATA = "the caller's strings are constants, and lists of objects are read item by item"
    WATCHED = "unread code is checked to leave alone what the program reads, and so none is live"
    READ = "a library's function or class is read like the user's"
    SETTINGS = "every test on one number or one size among the inputs is decided for this call"
    SIZES = "where a package's code is read, the sizes of the inputs are constants"
    HELD_DATA = "so are tests on the globals and closure variables that no transform follows"
    COLD = "one side of a branch is left out, and raises TranspileError"
    ALL_DATA = "tests on such arguments are constants too, and no side is left out at first"

    def at(self, place: Place = None) -> Request:
        return Request(self, place)


class Request(NamedTuple):
    strategy: Strategy
    place: Place


# What to try at the same place if a strategy was not enough.
NEXT = {
    Strategy.EXACT_BRANCH: Strategy.UNROLL,  # the branch may be the test of a peeled iteration
    Strategy.EXACT_LOOP: Strategy.PEEL,
    Strategy.PEEL: Strategy.UNROLL,
}


# What a refusal brings about, and so may no longer be needed after a last resort.
FALLBACKS = frozenset(
    Strategy[name]
    for name in "GENERATOR AS_WRITTEN SELECT LOOKUP TABLE REAL_SETS ESCAPE".split()
    + ["ALL_LIVE", "CHANGING", "PACKAGES_WATCHED"]
)


class Retry(BaseException):
    """This pass cannot go on without a strategy that it has requested."""


class Strategies:
    """The strategies in force, and those that this pass has requested for the next."""

    def __init__(self) -> None:
        self.in_force: set[Request] = set()
        self.requested: set[Request] = set()
        self.row_forms: dict[Place, Columns] = {}  # for `ROW_FORM`
        self.cold_problems: dict[Request, tuple[Problem, ...]] = {}  # for `COLD`
        # In packages, for refused joins: the side that could go, and whether the test was on data
        self.spare_sides: dict[Request, Problem] = {}
        self.form_follows_data = False
        self.statements = self.package_statements = 0  # that all the passes have read
        self.discarded = 0  # operations that the passes so far have written

    def __contains__(self, request: Request | None) -> bool:
        return request in self.in_force

    def untried(self, request: Request) -> Request | None:
        """This request or the next at its place, unless all are in force."""
        while request in self.in_force:
            if request.strategy not in NEXT:
                return None
            request = NEXT[request.strategy].at(request.place)
        return request

    def start_over(self, last_resorts: set[Request]) -> None:
        self.in_force = {r for r in self.in_force if r.strategy not in FALLBACKS}
        self.requested = last_resorts
        self.spare_sides, self.form_follows_data = {}, False
        if Strategy.ALL_DATA.at() in last_resorts:  # no side may need to be left out now
            self.in_force -= self.cold_problems.keys()
            self.cold_problems = {}

    def advance(self) -> bool:
        """Put the requests in force. Returns whether there were any, so that a pass must follow."""
        again = bool(self.requested)
        self.in_force |= self.requested
        self.requested = set()
        return again
