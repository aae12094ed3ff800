"""Stand-ins for the classes of `inspect`. Annotations are not kept."""

from __future__ import annotations

import inspect
from typing import Any

from transpile.ops.registry import unsupported

P = inspect.Parameter


class Parameter:
    POSITIONAL_ONLY, POSITIONAL_OR_KEYWORD = P.POSITIONAL_ONLY, P.POSITIONAL_OR_KEYWORD
    VAR_POSITIONAL, KEYWORD_ONLY, VAR_KEYWORD = P.VAR_POSITIONAL, P.KEYWORD_ONLY, P.VAR_KEYWORD
    empty = P.empty

    def __init__(self, name: str, kind: int, default: object) -> None:
        self.name, self.kind, self.default = name, kind, default


class Annotations:
    """They are not kept, so any look at them is refused."""

    def __getattr__(self, name: str) -> None:
        unsupported("annotations cannot be looked at here.", "Look them up outside the function.")

    __len__ = __iter__ = __getitem__ = __contains__ = lambda self, *args: self.items


class Signature:
    empty = P.empty

    def __init__(self, parameters: dict[str, Parameter]) -> None:
        self.parameters = parameters

    def bind(self, /, *args: object, **kwargs: object) -> BoundArguments:
        return BoundArguments(self, bound_arguments(self._kinds(), False, *args, **kwargs))

    def bind_partial(self, /, *args: object, **kwargs: object) -> BoundArguments:
        return BoundArguments(self, bound_arguments(self._kinds(), True, *args, **kwargs))

    def _kinds(self) -> tuple[tuple[str, int, bool], ...]:
        return tuple((p.name, p.kind, p.default is not P.empty) for p in self.parameters.values())


def bound_arguments(kinds: object, partial: bool, /, *args: object, **kwargs: object) -> Any:
    """The value of each parameter that is given. The frontend does this itself."""
    raise NotImplementedError


class BoundArguments:
    def __init__(self, signature: Signature, arguments: dict[str, Any]) -> None:
        self.signature, self.arguments = signature, arguments

    def apply_defaults(self) -> None:
        arguments = {}
        for name, parameter in self.signature.parameters.items():
            if name in self.arguments:
                arguments[name] = self.arguments[name]
            elif parameter.kind == P.VAR_POSITIONAL:
                arguments[name] = ()
            elif parameter.kind == P.VAR_KEYWORD:
                arguments[name] = {}
            elif parameter.default is not P.empty:
                arguments[name] = parameter.default
        self.arguments = arguments

    def _by_position(self) -> list[str]:
        names = []
        for name, parameter in self.signature.parameters.items():
            if parameter.kind >= P.KEYWORD_ONLY or name not in self.arguments:
                break
            names.append(name)
        return names

    @property
    def args(self) -> tuple[object, ...]:
        values: list[object] = []
        for name in self._by_position():
            is_starred = self.signature.parameters[name].kind == P.VAR_POSITIONAL
            values += self.arguments[name] if is_starred else [self.arguments[name]]
        return tuple(values)

    @property
    def kwargs(self) -> dict[str, object]:
        values: dict[str, object] = {}
        placed = self._by_position()
        for name, parameter in self.signature.parameters.items():
            if name in self.arguments and name not in placed:
                is_starred = parameter.kind == P.VAR_KEYWORD
                values.update(self.arguments[name] if is_starred else {name: self.arguments[name]})
        return values
