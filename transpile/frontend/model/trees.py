"""Trees of values: walking them for the transforms, and `tp.tree` inside transformed code."""

from __future__ import annotations

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from transpile import structure
from transpile.frontend.calling import calls
from transpile.frontend.classes import objects, subclasses
from transpile.frontend.model import containers, dynamic_lists, static
from transpile.frontend.outside import opaque
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.strategies import Strategy
from transpile.frontend.state.values import (
    Cell,
    Columns,
    External,
    Fields,
    Marker,
    Record,
    Value,
    is_cell,
    is_unknown,
)
from transpile.ir import ListOf, Opaque, Var, expect

LEAF = Marker("leaf")
CONTAINERS = [Opaque(cls) for cls in (tuple, list, dict, OrderedDict, defaultdict)]


class Node:
    """One level of a tree."""

    def __init__(
        self,
        kind: Any,
        labels: list[str],
        items: Iterable[Value],
        rebuild: Callable[[list[Value]], Value],
    ) -> None:
        self.kind, self.labels, self.items, self.rebuild = kind, labels, list(items), rebuild


def level(m: Machine, value: Value, open_lists: bool = False) -> Node | None:
    """The children of a value, or `None` for a leaf.

    With `open_lists`, a list of unknown length has its columns, which are IR lists, as children.
    """

    def numbered(items: Any) -> list[str]:
        return [f"[{k}]" for k in range(len(items))]

    if type(value) is Var and value.type in CONTAINERS and m.reads_program:
        if (found_at := m.inputs.step_of.get(value)) is not None:
            m.retry(Strategy.READ_WHOLE.at(m.inputs.route(found_at)))
    if value is None:
        return Node(None, [], [], lambda new: None)
    if type(value) is tuple:
        return Node(tuple, numbered(value), value, tuple)
    if type(value) is Record:
        cls = objects.real_of(value.cls)
        return Node(
            cls,
            [f".{n}" for n in cls._fields],
            value.items,
            lambda new: Record(value.cls, tuple(new)),
        )
    if is_cell(value, "list"):
        held = m.listed(value)
        if type(held) is Columns and open_lists:
            has_integers = any(v in m.widened for v in dynamic_lists.leaves(held.pattern))
            if has_integers or dynamic_lists.holds_leaf_objects(held.pattern):
                dynamic_lists.fix_length(m, held)
            m.get(held.items)
            columns, found = held, dynamic_lists.leaves(held.pattern)

            def with_columns(new: list[Value]) -> Value:
                if any(type(column) is not Var for column in new):  # such as `None` for integers
                    pattern = dynamic_lists.with_leaves(columns.pattern, new)
                    if not dynamic_lists.leaves(pattern):
                        return m.cell("list", (pattern,) * static.length(m, columns))
                pattern = dynamic_lists.with_leaves(columns.pattern, new)
                return m.cell(
                    "list",
                    Columns(pattern, m.cell("items", None), object(), columns.site),
                    value.cls,
                )

            return Node(Columns, ["[:]"] * len(found), found, with_columns)
        items = containers.items(m, value)
        return Node(list, numbered(items), items, lambda new: m.cell("list", tuple(new)))
    if is_cell(value, "dict"):
        entries = containers.content(m, value)
        return Node(
            dict,
            [f"[{k!r}]" for k in entries.keys],
            entries.values,
            lambda new: m.cell("dict", Fields(entries.keys, tuple(new)), value.cls),
        )
    cls = (
        objects.real_of(value.cls)
        if is_cell(value, "object")
        else type(value.real)
        if type(value) is External
        else None
    )
    if cls is None:
        return None
    step = getattr(value, "step", None)
    if m.inputs.observe(step, "registered") if step is not None else cls in structure.REGISTRY:
        owner = objects.class_of(m, value)
        split, join = expect(tuple, m.inputs.child(expect(External, owner).step, "registration"))
        children, aux = containers.unpack(m, calls.call(m, split, [value]), 2)
        items = containers.items(m, children)
        return Node(cls, numbered(items), items, lambda new: calls.call(m, join, [aux, tuple(new)]))
    if not hasattr(cls, "__dataclass_fields__") or type(value) is External:
        return None
    instance = expect(Cell, value)
    held = containers.content(m, instance).items()
    fields = Fields.of({k: v for k, v in held.items() if not structure.is_derived(cls, k)})
    return Node(
        cls,
        [f".{k}" for k in fields.keys],
        fields.values,
        lambda new: m.cell("object", Fields(fields.keys, tuple(new)), instance.cls),
    )


def require_leaf(m: Machine, value: Value, path: str) -> None:
    """Refuse to take a container that is not followed for something that cannot vary."""
    if type(value) is Var and isinstance(value.type, ListOf) and value in m.inputs.step_of:
        # a column of integers or labels
        return
    is_subclass = is_cell(value, "object") and subclasses.items_of(m, value) is not value
    cls = objects.real_of(objects.class_of(m, value)) if is_unknown(value) or is_subclass else None
    if cls is None or issubclass(cls, str | bytes | np.ndarray | np.generic):
        return
    if hasattr(cls, "__array__") or issubclass(cls, Mapping | Sequence):
        convert = ".to_numpy()" if hasattr(cls, "to_numpy") else "a dict, a list or an array"
        m.refuse(
            f"{f'`{path}` of ' if path else ''}the differentiated argument is a {cls.__name__} "
            "whose numbers cannot be followed.",
            f"Pass {convert} in its place, or leave it out of the differentiated argument.",
            final=True,
        )


def tree_map(
    m: Machine,
    change: Callable[..., Value],
    tree: Value,
    *others: Value,
    path: str = "",
    open_lists: bool = True,
    depth: int = 0,
) -> Value:
    """`change(path, leaf, *the parts of the others there)`. `None` in another covers a subtree."""
    tree, rest = m.resolve(tree), [m.resolve(other) for other in others]
    if depth > 100:
        raise ValueError(f"{path[:40]}... contains itself, so it is not a tree")
    lists = [v for v in (tree, *rest) if is_cell(v, "list")]
    opened = open_lists and all(type(m.get(v)) is Columns for v in lists)
    node = level(m, tree, opened)
    if node is None:
        return change(path, tree, *rest)
    rows = [node.items]
    for other in rest:
        found = level(m, other, opened)
        if other is None:
            rows.append([None] * len(node.items))
        elif (
            found is None or found.kind != node.kind or sorted(found.labels) != sorted(node.labels)
        ):
            raise StructureError(path, _summary(m, tree, node), _summary(m, other, found))
        else:
            by_label = dict(zip(found.labels, found.items, strict=True))
            rows.append([by_label[k] for k in node.labels] if node.kind is dict else found.items)
    return node.rebuild(
        [
            tree_map(m, change, *row, path=path + label, open_lists=open_lists, depth=depth + 1)
            for label, row in zip(node.labels, zip(*rows, strict=True), strict=True)
        ]
    )


class StructureError(TypeError, ValueError):
    def __init__(self, path: str, expected: str, found: str) -> None:
        super().__init__(
            f"tree structures differ at {path or 'the root'}: expected {expected}, got {found}"
        )

    def __reduce__(self) -> Any:
        return TypeError, self.args


def _summary(m: Machine, value: Value, node: Node | None) -> str:
    if node is None or node.kind is None:
        return "None" if value is None else opaque.describe(m, value)
    name = "list" if node.kind is Columns else node.kind.__name__
    return f"a {name} with {', '.join(node.labels) or 'no items'}"


def leaves(m: Machine, tree: Value, open_lists: bool = True) -> list[Value]:
    found: list[Value] = []

    def note(path: str, leaf: Value) -> Value:
        found.append(leaf)
        return leaf

    tree_map(m, note, tree, open_lists=open_lists)
    return found


# `transpile.structure`, inside transformed code


def _skeleton(m: Machine, given: Value) -> Value:
    """A tree with the structure that the caller has passed in."""
    cls, aux = (objects.get(m, given, name) for name in ("cls", "aux"))
    items = [_skeleton(m, child) for child in expect(tuple, objects.get(m, given, "children"))]
    real = objects.real_of(cls)
    if cls is None or real is type(None):
        return LEAF if cls is None else None
    if real is tuple or structure.is_namedtuple(real):
        return tuple(items) if real is tuple else Record(cls, tuple(items))
    if real is list:
        return m.cell("list", tuple(items))
    if real in structure.REGISTRY:
        m.refuse(
            f"a structure that holds a {real.__name__} cannot be rebuilt here.",
            "Flatten the tree inside the function.",
        )
    fields = Fields(static.static(m, aux), tuple(items))
    return m.cell(
        "dict" if issubclass(real, dict) else "object", fields, None if real is dict else cls
    )


class _Shape:
    """What `flatten` found, so that the tree can be built again without looking at it."""

    def __init__(self, m: Machine, tree: Value, found: list[Value]) -> None:
        tree = m.resolve(tree)
        self.node = level(m, tree)
        found += [tree] if self.node is None else []
        self.children = [_Shape(m, item, found) for item in self.node.items] if self.node else []

    def build(self, items: list[Value]) -> Value:
        return (
            items.pop()
            if self.node is None
            else self.node.rebuild([c.build(items) for c in self.children])
        )

    def parts(self, m: Machine, tree: Value, path: str) -> list[Value]:
        if self.node is None:
            return [tree]
        found, labels = level(m, m.resolve(tree)), self.node.labels
        if found is None or found.kind != self.node.kind or sorted(found.labels) != sorted(labels):
            m.throw(
                ValueError(
                    str(StructureError(path, _summary(m, 0, self.node), _summary(m, tree, found)))
                )
            )
        by_label = dict(zip(found.labels, found.items, strict=True))
        return [
            x
            for c, k in zip(self.children, labels, strict=True)
            for x in c.parts(m, by_label[k], path + k)
        ]


def _shape_of(m: Machine, given: Value) -> _Shape:
    return given if type(given) is _Shape else _Shape(m, _skeleton(m, given), [])


def _flatten(m: Machine, tree: Value) -> Value:
    found: list[Value] = []
    shape = _Shape(m, tree, found)
    return m.cell("list", tuple(found)), shape


def _unflatten(m: Machine, given: Value, items: Value) -> Value:
    shape, remaining = _shape_of(m, given), containers.items(m, items)[::-1]
    count = len(remaining)
    try:
        tree = shape.build(remaining)
    except IndexError:
        remaining = [None]
    if remaining:
        m.throw(ValueError(f"the structure does not have {count} leaves"))
    return tree


INTRINSICS: dict[Any, Callable[..., Value]] = {
    structure.flatten: _flatten,
    structure.unflatten: _unflatten,
    structure.flatten_up_to: lambda m, given, tree, name="tree": m.cell(
        "list", tuple(_shape_of(m, given).parts(m, tree, name))
    ),
}
