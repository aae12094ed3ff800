"""Every library function that the compiler knows, and what it knows of each.

A function is a primitive (`OPS`), is defined by simpler ones (`DEFINITIONS`), has a zero
derivative (`CONSTANTS`), or is refused with a reason (`REFUSED`).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

from transpile.ir import Op, Type

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

OPS: dict[Any, Op] = {}
DEFINITIONS: dict[Any, Callable[..., Any]] = {}
CONSTANTS: set[Any] = set()
REFUSED: dict[Any, str] = {}
REFUSED_METHODS: dict[str, str] = {}  # attributes and methods of arrays, by name
# Functions whose result may share memory with an argument, or that write to one. A call of one is
# always replaced by its definition; others stay as written where nothing that varies reaches them.
ALIASING: set[Any] = set()
# Definitions that serve for derivatives, batching and fusion. Other code calls the library itself.
MODELS: set[Callable[..., Any]] = set()
COMPILE_TIME: set[Any] = set()
ON_OPERANDS: set[Any] = set()
# Attributes and methods of arrays, as functions of the array. A method that is not here is the
# NumPy function of its name.
ATTRIBUTES: dict[str, Callable[..., Any]] = {}
METHODS: dict[str, Callable[..., Any]] = {}
# `np.add.reduce` and the like, by method name, as functions that take the ufunc first.
UFUNC_METHODS: dict[str, Callable[..., Any]] = {}
# Definitions of the methods of library objects, by (class, method name); `self` comes first.
OBJECT_METHODS: dict[tuple[type, str], Callable[..., Any]] = {}
OBJECT_ATTRIBUTES: dict[tuple[type, str], Callable[..., Any]] = {}
CLASS_METHODS: dict[tuple[type, str], Callable[..., Any]] = {}  # the class comes first
# Classes of ours, by the library's class that each stands for. See `stand_ins.py`.
STAND_INS: dict[type, type] = {}


@dataclass(frozen=True)
class Deferred:
    """A kind of object that gets a stand-in only once a varying value reaches it.

    The stand-in has a `recipe`, which gives a function and the arguments that make the real object.
    """

    noun: str  # for messages
    remedy: str = "Use numbers here."  # where an array is needed
    # (a stand-in's constant attribute by name, whether unread code may write to the object) -> the
    # type of the library's object in its place. Without it, the stand-in always stays.
    real_type: Callable[[Callable[[str], Any], bool], Type] | None = None
    array: str = ""  # the attribute that `np.asarray` gives, if it takes the object for an array
    writers: tuple[str, ...] = ()  # the methods that put their arguments into the object
    viewers: tuple[str, ...] = ()  # those whose array may be a view of it
    # (the real object, an operator's name) -> whether its in-place form makes a new object
    rebinds: Callable[[Any, str], bool] = lambda real, name: False


# By our classes, and by the library's classes that its objects all inherit from.
DEFERRED: dict[Any, Deferred] = {}
# The definitions that make or take such an object. Where nothing varies, a call stays as it is
# written, unless it gives an array and its definition is in the second set.
DEFERRING: set[Any] = set()
INLINED_FOR_ARRAYS: set[Any] = set()


def deferred(cls: type) -> Deferred | None:
    return next((DEFERRED[base] for base in cls.__mro__ if base in DEFERRED), None)


def primitive(op: Op, *functions: Any) -> Op:
    """Make each of the functions mean the op. They must take its arguments as they are."""
    OPS.update(dict.fromkeys(functions, op))
    return op


def defines(*functions: Any, aliasing: bool = False) -> Callable[[F], F]:
    """Give library functions a definition in simpler ones, which does the library's arithmetic.

    A call with an argument that the definition does not take is refused. The frontend deals with
    the keyword `out`. Without `aliasing`, the result counts as a new array whatever is returned.
    """

    def register(definition: F) -> F:
        DEFINITIONS.update(dict.fromkeys(functions, definition))
        if aliasing:
            ALIASING.update(functions)
        return definition

    return register


def models(*functions: Any) -> Callable[[F], F]:
    """`defines`, where the library may compute the value in another way, and is called for it.

    The result must be unique: a definition that chooses signs or an order gives its own value,
    since its derivatives hold only for that choice.
    """

    def register(model: F) -> F:
        MODELS.add(model)
        return defines(*functions)(model)

    return register


def method(*names: str) -> Callable[[F], F]:
    def register(definition: F) -> F:
        METHODS.update(dict.fromkeys(names, definition))
        return definition

    return register


def compile_time(function: F) -> F:
    """Mark a helper of rules that the compiler simply calls. Its arguments must be static."""
    COMPILE_TIME.add(function)
    return function


def on_operands(function: F) -> F:
    """Mark a helper of rules that the compiler calls with IR operands, to look at their types."""
    ON_OPERANDS.add(function)
    return function


# The frontend knows the functions below. Their bodies say what they mean in plain Python.


def static(value: T) -> T:
    """The value, which must be known at compile time. The code is specialised on an input."""
    return value


def if_static(value: T) -> T | None:
    """As `static`, but `None` for a value that is known only at run time."""
    return value


def is_static(value: Any) -> bool:
    """Whether the value is a constant of the program."""
    return True


def class_of(value: Any) -> type | None:
    """`type(value)`, or a base of it, at compile time. `None` for an object of unknown class."""
    return type(value)


def is_one(size: int) -> bool:
    """`size == 1`, for a rank that depends on it. It is static if an input's shape decides it."""
    return size == 1


def is_discontiguous(a: Any) -> bool:
    """Whether `np.ravel` copies this array, as far as the compiler follows its layout."""
    return not a.flags.c_contiguous


def is_in_c_order(a: Any) -> bool:
    """Whether the compiler knows that the plain function holds this array in C order."""
    return a.flags.c_contiguous


def may_change(value: Any) -> bool:
    """Whether this is an object of the caller's that code kept as written may change."""
    return False


def sharing(made: T, original: Any) -> T:
    """Our copy of an array that the library shares. A write to either spoils the other."""
    return made


def is_stand_in(value: Any) -> bool:
    """Whether this is an instance of one of `STAND_INS`, and not the library's own object."""
    return type(value) in STAND_INS.values()


def as_written(function: Any, results: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A call of the library's own pure function, or of a method `(owner, name)`.

    `results` is a class, a pair `(dtype, rank)`, or a list of pairs. There is no derivative.
    """
    return (getattr(*function) if isinstance(function, tuple) else function)(*args, **kwargs)


def as_constant(function: Any, results: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`as_written`, for results whose derivative is zero, such as indices."""
    return as_written(function, results, *args, **kwargs)


def unsupported(reason: str, remedy: str = "") -> NoReturn:
    """Refuse the user's call, if its arguments are differentiated. Under `vmap` it is looped."""
    raise NotImplementedError(f"{reason} {remedy}")
