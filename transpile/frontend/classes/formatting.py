"""The methods by which the user's objects become text. They may change something, as any may."""

from __future__ import annotations

import types

from transpile.frontend.classes import special_methods
from transpile.frontend.flow import control
from transpile.frontend.outside import identities
from transpile.frontend.state import libraries
from transpile.frontend.state.machine import Machine, Refusal
from transpile.frontend.state.strategies import Retry, Strategy
from transpile.frontend.state.values import External, Value, is_array, is_cell, is_opaque
from transpile.frontend.syntax import iteration
from transpile.guards import paths


def _is_users(method: object) -> bool:
    is_plain = isinstance(method, types.FunctionType) and not hasattr(method, "__wrapped__")
    return is_plain and not libraries.is_library(method)


def own_text(m: Machine, value: Value, conversion: str, spec: Value = "") -> Value:
    """What the user's own method makes of an object in `{value!conversion:spec}`; or `None`."""
    if not is_cell(value, "object") or type(value.cls) is not External or m.in_package:
        return None
    names = {"r": ["repr"], "s": ["str", "repr"], "": ["format", "str", "repr"], "a": []}
    for name in names[conversion]:
        method = paths.member(value.cls.real, f"__{name}__")
        if method is getattr(object, f"__{name}__"):
            continue
        if not _is_users(method) or (spec != "" and name != "format"):
            return None
        text = special_methods.special(m, value, name, *([spec] if name == "format" else []))
        if text is None or is_array(text):
            m.throw(TypeError(f"__{name}__ returned non-string"))
        return text
    return None


def has_effects(m: Machine, value: Value) -> bool:
    """Whether making text of this value, or of an object inside it, may change something."""
    if not m.reads_program or m.in_package:
        return False
    parts = list(identities.reachable(m, value))
    if m.tried(Strategy.FORMATTING) and any(map(is_opaque, parts)):
        return True
    held = [part for part in parts if is_cell(part, "object")]

    def format_all() -> None:
        for part in held:
            for conversion in ("r", "s", ""):
                own_text(m, part, conversion)

    try:
        acts = bool(held) and iteration.with_effects(m, lambda: control.explore(m, format_all))[1]
    except Refusal:
        acts = True
    except Retry:  # the next pass may leave the object to Python, and not see its methods
        m.request(Strategy.FORMATTING.at())
        raise
    if acts:
        m.request(Strategy.FORMATTING.at())
    return acts
