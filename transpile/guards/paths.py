"""Paths from a call to the things that its code depends on, and the tests that guard them.

A *step* is `(parent step, kind, key)`. A *guard* is `(step, test, argument)`. Keys and arguments
are Python literals, so both can be stored as text and written into a dispatcher.
"""

from __future__ import annotations

import ast
import functools
import gc
import hashlib
import importlib
import operator
import os
import re
import sys
from collections import OrderedDict, namedtuple
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from transpile import structure
from transpile.guards.kinds import are_distinct, is_among, item_kind
from transpile.substitutes import SUBSTITUTES, position, targets

Step = tuple[int, str, Any]
Guard = tuple[int, str, Any]

# The key of the kind "call" is its own source, the steps that fill that in, and a serial number.
# That of "column" is the kind and the key of a step that is taken from each item of a list, and
# the number of lists that lie around these items.
STEPS = {
    "self": "self",
    "argument": "args[{key!r}]",
    "keyword": "kwargs[{key!r}]",
    "module": "import_module({key!r})",
    "attribute": "getattr({0}, {key!r})",
    "item": "{0}[{key!r}]",
    "keys": "tuple({0})",
    "values": "tuple({0}.values())",
    "key list": "list({0})",
    "value list": "list({0}.values())",
    "positions": "{{key: k for k, key in enumerate({0})}}",
    "float": "float({0})",
    "type": "type({0})",
    "member": "member({0}, {key!r})",
    "registration": "REGISTRY[{0}]",
    "nested": "nested({0})[{key!r}]",
    "inherited": "member(v{key[1]}, {key[0]!r}, {0})",
    "substitute": "SUBSTITUTES[{key!r}]",
    "contents": "contents({0})",
}

# What a guard observes. The code holds as long as every observation stays the same.
# The test "holds" has its own source for a key.
TESTS = {
    "type": "type({0})",
    "identity": "{0}",
    "value": "(type({0}), {0})",
    "repr": "repr({0})",
    "digest": "digest({0})",
    "dtype": "{0}.dtype",
    "rank": "{0}.ndim",
    "size": "{0}.shape[{key!r}]",
    "size one": "{0}.shape[{key!r}] == 1",
    "layout": "layout({0})",
    "writeable": "is_writeable({0})",
    "code": "{0}.__code__",
    "length": "len({0})",
    "keys": "tuple({0})",
    "has": "{key!r} in {0}",
    "has attribute": "hasattr({0}, {key!r})",
    "has member": "member({0}, {key!r}) is not MISSING",
    "items": "item_kind({0})",
    "distinct": "are_distinct({0})",
    "among": "is_among({0}, v{key})",
    "same": "{0} is v{key}",
    "overlaps": "overlaps({0}, v{key})",
    "repeats": "repeats({0})",
    "targets": "targets()",
    "target": "position({0})",
    "must fit": "{0}",  # a condition on sizes, without which the function raises
    "may fit": "{0}",  # the same, on only some of its paths
    "registered": "type({0}) in REGISTRY",
}
MISSING = object()
NO_ARRAYS = (float, int, str, np.generic, type, FunctionType, ModuleType)


def member(cls: type, name: str, after: type | None = None) -> Any:
    """What a class or its bases define under a name, before any descriptor acts."""
    bases = cls.__mro__
    for base in bases[bases.index(after) + 1 if after else 0 :]:
        if name in base.__dict__:
            return base.__dict__[name]
    return MISSING


def nested(code: CodeType) -> list[CodeType]:
    """The code of the functions that are defined inside, at any depth."""
    inner = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return [found for each in inner for found in (each, *nested(each))]


def contents(x: Any) -> Any:
    """What an instance of a subclass of a container holds, whatever its methods say."""
    if isinstance(x, np.ndarray):
        return np.ndarray.view(x, np.ndarray)
    if isinstance(x, set):
        return frozenset(x)
    if isinstance(x, tuple):
        return tuple(tuple.__iter__(x))
    if isinstance(x, list):
        return list.copy(x)
    return dict(OrderedDict.items(x) if isinstance(x, OrderedDict) else dict.items(x))


def listed(rows: Any) -> list[Any]:
    """The items of an iterator. pandas makes a new class for its named rows at each call."""
    found = list(rows)
    if not found or not hasattr(found[0], "_fields"):
        return found
    return list(map(_row_class(type(found[0]).__name__, found[0]._fields)._make, found))


@functools.cache
def _row_class(name: str, fields: tuple[str, ...]) -> Any:
    return namedtuple(name, fields, rename=True)


def digest(a: Any) -> str:
    a = np.asarray(a)
    return f"{a.shape} {hashlib.sha256(a.tobytes()).hexdigest()}" if a.ndim else repr(a.item())


def layout(a: Any) -> str:
    return "C" if a.flags.c_contiguous else "F" if a.flags.f_contiguous else "strided"


def is_writeable(a: Any) -> bool:
    return not isinstance(a, np.ndarray) or a.flags.writeable


def overlaps(a: Any, b: Any) -> bool:
    """Whether two arrays share memory. An object or a container stands for those that it holds."""
    others = _arrays_in(b)
    return any(_share_memory(x, y) for x in _arrays_in(a) for y in others)


def _share_memory(a: Any, b: Any) -> bool:
    is_one_on_a_gpu = isinstance(a, np.ndarray) != isinstance(b, np.ndarray)
    return not is_one_on_a_gpu and bool(np.may_share_memory(a, b) and np.shares_memory(a, b))


def _arrays_in(x: Any, depth: int = 6) -> list[Any]:
    found: list[Any] = []
    level, seen = [x], set()
    for _ in range(depth):
        holders: list[Any] = []
        for item in level:
            if isinstance(item, NO_ARRAYS) or id(item) in seen:
                continue
            seen.add(id(item))
            is_array = hasattr(type(item), "strides") and hasattr(type(item), "dtype")
            (found if is_array else holders).append(item)
        if not holders:
            break
        level = gc.get_referents(*holders)
    return found


def repeats(a: Any) -> bool:
    """Whether two elements of an array may be the same memory, as in overlapping windows."""
    if a.flags.c_contiguous:
        return False
    reach = a.itemsize
    for stride, length in sorted(zip(map(abs, a.strides), a.shape, strict=True)):
        if length > 1 and stride < reach:
            return True
        reach += stride * (length - 1)
    return False


def is_literal(key: Any) -> bool:
    """Whether a step or a guard can have this as its key."""
    try:
        read = ast.literal_eval(repr(key))
        return type(read) is type(key) and read == key
    except (ValueError, SyntaxError):
        return False


HELPERS = {
    "member": member,
    "nested": nested,
    "contents": contents,
    "import_module": importlib.import_module,
    "listed": listed,
    "digest": digest,
    "layout": layout,
    "is_writeable": is_writeable,
    "overlaps": overlaps,
    "repeats": repeats,
    "item_kind": item_kind,
    "are_distinct": are_distinct,
    "is_among": is_among,
    "MISSING": MISSING,
    "REGISTRY": structure.REGISTRY,
    "SUBSTITUTES": SUBSTITUTES,
    "targets": targets,
    "position": position,
    "operator": operator,
}


def short_name(file: str) -> str:
    """A source file's name without its folder. Those that Jupyter makes up mean nothing."""
    made_up = re.search(r"ipykernel_\d+[/\\]\d+\.py$|^<ipython-input-", file)
    return "cell" if made_up else os.path.basename(file)


def step_source(step: Step) -> str:
    parent, kind, key = step
    if kind == "call":
        return key[0].format(*(f"v{number}" for number in key[1]))
    if kind == "column":
        source = _part_source("item", *key[:2])
        for whole in [*["item"] * (key[2] - 1), f"v{parent}"]:
            source = f"[{source} for item in {whole}]"
        return source
    return _part_source(f"v{parent}", kind, key)


def _part_source(whole: str, kind: str, key: Any) -> str:
    if kind == "attribute" and key.isascii() and key.isidentifier():
        return f"{whole}.{key}"
    return STEPS[kind].format(whole, key=key)


def needs(step: Step) -> list[int]:
    """The steps that this one reads."""
    parent, kind, key = step
    others = [key[1]] if kind == "inherited" else key[1] if kind == "call" else []
    return [number for number in (parent, *others) if number >= 0]


def guard_source(guard: Guard) -> str:
    step, test, key = guard
    return (key if test == "holds" else TESTS[test]).format(f"v{step}", key=key)


def describe(observed: Any) -> str:
    """An observation as text that means the same in another process."""
    if isinstance(observed, CodeType):
        parts = [observed.co_code, observed.co_linetable, observed.co_exceptiontable]
        names = (observed.co_names, observed.co_varnames, observed.co_freevars, observed.co_consts)
        place = (observed.co_filename, observed.co_qualname, observed.co_firstlineno)
        counts = (observed.co_argcount, observed.co_posonlyargcount, observed.co_kwonlyargcount)
        text = describe((names, place, counts, observed.co_flags))
        return hashlib.sha256(b"".join(parts) + text.encode(errors="replace")).hexdigest()[:20]
    if type(observed) is tuple:
        return f"({', '.join(map(describe, observed))})"
    if type(observed) is frozenset:
        return f"{{{', '.join(sorted(map(describe, observed)))}}}"
    if isinstance(observed, ModuleType):
        return f"module {observed.__name__}"
    if isinstance(observed, type):
        fields = map(describe, getattr(observed, "__dataclass_fields__", {}).values())
        digests = tuple(hashlib.sha256(field.encode()).hexdigest()[:20] for field in fields)
        shape = getattr(observed, "_fields", None), digests
        return f"{[f'{c.__module__}.{c.__qualname__}' for c in observed.__mro__]} {shape}"
    if isinstance(observed, str | bytes):
        return repr(observed)
    if callable(observed) and hasattr(observed, "__name__"):
        name = getattr(observed, "__qualname__", observed.__name__)
        home, owner = getattr(observed, "__module__", None), getattr(observed, "__self__", None)
        if getattr(sys.modules.get("scipy.special"), observed.__name__, None) is observed:
            home = "scipy.special"
        return f"{type(observed).__name__} {home}.{name} {describe(owner)}"
    text, addresses = re.subn(r" at 0x\w+", "", repr(observed))
    return f"{text} {getattr(observed, 'name', '')}" if addresses else text
