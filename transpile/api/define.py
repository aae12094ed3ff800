"""`define`."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TypeVar

from transpile import substitutes

F = TypeVar("F", bound=Callable[..., object])
_lock = threading.Lock()


def define(target: Callable[..., object], /) -> Callable[[F], F]:
    """Return a decorator: transformed code reads the decorated function in place of `target`.

    This holds wherever `target` is called, in anyone's source. The decorated function may be plain
    NumPy, a `custom_jvp` or a `custom_vjp`; inside it, `target` is itself. Code that is not
    transformed is not affected. A later definition for the same target replaces this one.
    """
    if not callable(target):
        raise TypeError(f"define takes the function to be replaced, not {type(target).__name__}")

    def register(substitute: F) -> F:
        if not callable(substitute):
            raise TypeError(f"define decorates a function, not {type(substitute).__name__}")
        with _lock:
            if (k := substitutes.position(target)) is not None:
                substitutes.SUBSTITUTES[k] = substitute
            else:
                substitutes.SUBSTITUTES.append(substitute)
                substitutes.TARGETS.append(target)
        return substitute

    return register
