"""What a solver that is written in plain Python asks of the compiler.

`staging/solving.py` carries these out in transformed code. Their bodies say what they mean where
no derivative is taken.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]


def levels() -> tuple[None, ...]:
    """An item for each derivative that will be taken of what is being written."""
    return ()


def moves(x: Any) -> bool:
    """Whether a differentiated value may reach a leaf of the tree."""
    return False


def is_typed(array: Any) -> bool:
    """Whether the dtype and rank are known before the call, which is not so after unread code."""
    return True


def open_closure(f: Function, args: tuple[Any, ...]) -> tuple[Function, tuple[Any, ...]]:
    """`(g, captured)`, where `g(captured, *args)` is `f(*args)`.

    `g` closes over nothing that moves, and takes only arguments of the same types as `args`.
    """
    return (lambda captured, *given: f(*given)), ()


def without_effects(f: Function, args: tuple[Any, ...]) -> tuple[Function | None, bool]:
    """`f` as it stands now, printing and changing nothing; and whether `f` changes anything.

    The function is `None` if the result of `f` depends on random draws.
    """
    return f, False


def has_switch(f: Function, args: tuple[Any, ...]) -> bool:
    """Whether a test or a rounding in `f` depends on an argument or on something that moves."""
    return False


def has_forward_mode(f: Function, args: tuple[Any, ...]) -> bool:
    """Whether `f` is free of `custom_vjp` rules."""
    return True


def as_constant(f: Callable[[], Any]) -> Any:
    """`stop_gradient(f())`, where `f` does not count the derivatives around it as its `levels`."""
    return f()


def read_once(f: Function, args: tuple[Any, ...]) -> Function:
    """`f`, which has no effects. The compiler reads it here, and not at each pass over a loop."""
    return f
