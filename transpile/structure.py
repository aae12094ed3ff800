"""What counts as a tree, and how one is taken apart and put together again."""

import dataclasses
import functools
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

Flatten = Callable[[Any], tuple[Iterable[Any], Any]]
Unflatten = Callable[[Any, Any], Any]

REGISTRY: dict[type, tuple[Flatten, Unflatten]] = {}
"""The user's classes: `flatten(node)` gives `(children, aux)`, for `unflatten(aux, children)`."""

_MAPPINGS = (dict, OrderedDict, defaultdict)
BUILT_IN = (type(None), tuple, list, *_MAPPINGS)


def is_namedtuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_fields")


def is_derived(cls: type, name: str) -> bool:
    """Whether an attribute follows from the others, and so is no part of a tree."""
    return isinstance(getattr(cls, name, None), functools.cached_property)


def attribute_names(node: Any) -> tuple[str, ...]:
    """A dataclass's fields that are set, then the other attributes that it has been given."""
    names = [field.name for field in dataclasses.fields(node) if hasattr(node, field.name)]
    for name in getattr(node, "__dict__", ()):
        if name not in names and not is_derived(type(node), name) and name != "__orig_class__":
            names.append(name)
    return tuple(names)


def children(node: Any) -> tuple[list[Any], Any] | None:
    """One level of a tree as `(children, aux)`, or None for a leaf.

    `aux` is the keys of a dict, `(default_factory, keys)` of a defaultdict, the attribute names of
    a dataclass, whatever a registered class gives, and otherwise None.
    """
    cls = type(node)
    if cls is tuple or cls is list:
        return list(node), None
    if cls is dict or cls is OrderedDict:
        return list(node.values()), tuple(node)
    if cls is defaultdict:
        return list(node.values()), (node.default_factory, tuple(node))
    if node is None:
        return [], None
    if cls in REGISTRY:
        parts = REGISTRY[cls][0](node)
        if not (isinstance(parts, tuple) and len(parts) == 2 and isinstance(parts[0], Iterable)):
            raise TypeError(
                f"the flatten function of {cls.__name__} must return (children, aux), "
                f"not {parts!r:.80}"
            )
        return list(parts[0]), parts[1]
    if is_namedtuple(cls):
        return list(node), None
    if hasattr(cls, "__dataclass_fields__"):
        names = attribute_names(node)
        return [getattr(node, name) for name in names], names
    return None


def rebuild(cls: Any, aux: Any, items: Sequence[Any]) -> Any:
    """The inverse of `children`. No `__init__`, `__post_init__` or custom `__new__` is run."""
    if cls is tuple or cls is list:
        return cls(items)
    if cls is dict or cls is OrderedDict:
        return cls(zip(aux, items))
    if cls is defaultdict:
        return defaultdict(aux[0], zip(aux[1], items))
    if cls is type(None):
        return None
    if cls in REGISTRY:
        return REGISTRY[cls][1](aux, tuple(items))
    if is_namedtuple(cls):
        return tuple.__new__(cls, items)
    node = object.__new__(cls)
    for name, item in zip(aux, items):
        object.__setattr__(node, name, item)
    return node


def steps(cls: Any, aux: Any, count: int) -> list[str]:
    """How each child is reached from its node, for messages: `[0]`, `['w']` or `.bias`."""
    if cls in _MAPPINGS:
        return [f"[{key!r}]" for key in _keys(cls, aux)]
    if cls in BUILT_IN or cls in REGISTRY:
        return [f"[{i}]" for i in range(count)]
    return [f".{name}" for name in (cls._fields if is_namedtuple(cls) else aux)]


def _keys(cls: type, aux: Any) -> tuple[Any, ...]:
    return aux[1] if cls is defaultdict else aux


@dataclasses.dataclass(frozen=True, slots=True)
class Structure:
    """A tree without its leaves. `cls` is None at a leaf."""

    cls: type | None
    aux: Any = None
    children: tuple["Structure", ...] = ()
    num_leaves: int = 1

    def __repr__(self) -> str:
        if self.cls is None:
            return "*"
        if self.cls is type(None):
            return "None"
        parts = [repr(child) for child in self.children]
        if self.cls is list:
            return f"[{', '.join(parts)}]"
        if self.cls is tuple:
            return f"({', '.join(parts)}{',' * (len(parts) == 1)})"
        if self.cls in _MAPPINGS:
            keys = _keys(self.cls, self.aux)
            text = "{" + ", ".join(f"{key!r}: {part}" for key, part in zip(keys, parts)) + "}"
            return text if self.cls is dict else f"{self.cls.__name__}({text})"
        if self.cls not in REGISTRY:
            names = steps(self.cls, self.aux, len(parts))
            parts = [f"{name[1:]}={part}" for name, part in zip(names, parts)]
        return f"{self.cls.__name__}({', '.join(parts)})"


LEAF = Structure(None)


def flatten(tree: Any) -> tuple[list[Any], Structure]:
    """Return the leaves of `tree` in order, and its structure."""
    leaves: list[Any] = []
    return leaves, _flatten(tree, leaves, set())


def _flatten(node: Any, leaves: list[Any], enclosing: set[int]) -> Structure:
    level = children(node)
    if level is None:
        leaves.append(node)
        return LEAF
    if id(node) in enclosing:
        raise ValueError(f"this {type(node).__name__} contains itself, so it is not a tree")
    enclosing.add(id(node))
    before = len(leaves)
    inner = tuple([_flatten(item, leaves, enclosing) for item in level[0]])
    enclosing.remove(id(node))
    return Structure(type(node), level[1], inner, len(leaves) - before)


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    """Return the tree with this structure and these leaves."""
    if not isinstance(structure, Structure):
        raise TypeError(
            f"unflatten(structure, leaves) takes the structure from flatten first, "
            f"not a {type(structure).__name__}"
        )
    leaves = list(leaves)
    if len(leaves) != structure.num_leaves:
        raise ValueError(
            f"the structure {structure} has {structure.num_leaves} leaves, but got {len(leaves)}"
        )
    return _unflatten(structure, iter(leaves))


def _unflatten(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure.cls is None:
        return next(leaves)
    items = [_unflatten(child, leaves) for child in structure.children]
    return rebuild(structure.cls, structure.aux, items)


def flatten_up_to(structure: Structure, tree: Any, name: str = "tree") -> list[Any]:
    """Return the parts of `tree` that lie where `structure` has leaves. Dicts match by key."""
    parts: list[Any] = []
    _collect(structure, tree, name, parts)
    return parts


def _collect(structure: Structure, node: Any, path: str, parts: list[Any]) -> None:
    if structure.cls is None:
        parts.append(node)
        return
    items = _matching_children(structure, node)
    if items is None:
        found = flatten(node)[1]
        got = f"a leaf of type {type(node).__name__}" if found is LEAF else f"{found!r:.200}"
        expected = f"{structure!r:.200}"
        if got == expected:
            expected, got = f"the static data {structure.aux!r:.200}", f"{found.aux!r:.200}"
        raise ValueError(f"tree structures differ at {path}: expected {expected}, got {got}")
    labels = steps(structure.cls, structure.aux, len(items))
    for child, item, label in zip(structure.children, items, labels):
        _collect(child, item, path + label, parts)


def _matching_children(structure: Structure, node: Any) -> list[Any] | None:
    cls = type(node)
    level = children(node) if cls is structure.cls else None
    if level is None or len(level[0]) != len(structure.children):
        return None
    if cls in _MAPPINGS:
        keys = _keys(cls, structure.aux)
        return [node[key] for key in keys] if all(key in node for key in keys) else None
    return level[0] if level[1] is structure.aux or level[1] == structure.aux else None
