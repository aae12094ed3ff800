"""Tuples, lists, dicts and ranges: their length, their items, and changes to them."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import transpile_runtime as rt
from transpile.frontend import prelude
from transpile.frontend.calling import calls
from transpile.frontend.classes import assigning, instances, objects, special_methods
from transpile.frontend.flow import control
from transpile.frontend.model import (
    arrays,
    deferred,
    dicts,
    dynamic_lists,
    indexing,
    operators,
    settings,
    static,
    strings,
    writes,
)
from transpile.frontend.outside import columns, identities, opaque, stores, unknown_calls
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.strategies import Strategy
from transpile.frontend.state.values import (
    UNBOUND,
    Cell,
    Choice,
    Columns,
    External,
    Fields,
    Lazy,
    Record,
    Ref,
    Value,
    is_array,
    is_cell,
    is_constant,
    is_lazy,
    is_number,
    is_opaque,
    is_unknown,
    may_be_unbound,
)
from transpile.ir import ListOf, Opaque, Var, expect
from transpile.ir.types import BOOL, INT, OBJECT, can_vary
from transpile.limits import FEW_ITERATIONS, LONGEST_CHAIN
from transpile.ops import python
from transpile.ops.shapes import SHAPE


def content(m: Machine, cell: Cell) -> Any:
    """All that a list, a dict or an object holds."""
    held = m.get(cell)
    if type(held) is not Fields:
        return held
    values = (m.resolve(v) if may_be_unbound(v) else m.force(v) for v in held.values)
    return Fields.of({key: v for key, v in zip(held.keys, values) if v is not UNBOUND})


def new_list(m: Machine, values: Any = ()) -> Value:
    held: Any = tuple(values)
    if not held and m.tried(Strategy.ROW_FORM, m.site):
        held = dynamic_lists.from_items(m, (), None, m.strategies.row_forms[m.site])
    return opaque.escaped(m, m.cell("list", held))


def range_bounds(value: Value) -> tuple[Any, ...]:
    if isinstance(value, range | slice):
        return value.start, value.stop, value.step
    return expect(Lazy, value).parts


def is_range(value: Value) -> bool:
    return type(value) is range or is_lazy(value, "range")


def is_text(value: Value) -> bool:
    return type(value) is str or getattr(value, "type", None) == Opaque(str)


def items(m: Machine, value: Value) -> list[Value]:
    """The items, whose number must be known at compile time."""
    value = m.resolve(value)
    if type(value) is Record and not special_methods.overrides(m, value, "iter"):
        return list(value.items)
    if type(value) in (tuple, str, range, bytes) and isinstance(value, Iterable):
        return list(value)
    if type(value) is Ref or is_range(value):
        count = static.static(m, length(m, value), "the length of this array")
        return [getitem(m, value, k) for k in range(count)]
    if not is_cell(value, "list"):
        value = dynamic_lists.map_items(m, value, lambda item: item)
    held = m.listed(value)
    if type(held) is not Columns:
        return list(held)
    dynamic_lists.fix_length(m, held)
    return [dynamic_lists.get(m, held, k, value) for k in range(static.length(m, held))]


def inner_items(m: Machine, values: Iterable[Value]) -> list[Value]:
    """The items of those values that are tuples, or lists of a known length."""
    held = (m.get(value) if is_cell(value, "list") else value for value in values)
    return [item for parts in held if type(parts) is tuple for item in parts]


def unpack(m: Machine, value: Value, count: int) -> list[Value]:
    """The items, for an assignment to so many targets."""
    value = m.resolve(value)
    if is_unknown(value):
        made = opaque.operate(m, tuple, [value], Opaque(tuple))
        return list(opaque.call(m, python.CALL, rt.unpack, [made, count], (OBJECT,) * count))
    if type(value) is Record:
        value = tuple(items(m, value))
    if type(value) not in (tuple, Ref, str) and not is_cell(value, "list"):
        value = dynamic_lists.map_items(m, value, lambda item: item)
    held = m.get(value) if type(value) is Cell else None
    dynamic_lists.fix_length(m, held)
    if is_vector := type(value) is Ref and value.type.rank == 1:
        value = arrays.wrap(m, arrays.read(m, value)) if value.path else value
    origin, m.origin = m.origin, m.origin._replace(unpacks=count if is_vector else 0)
    try:
        if type(found := length(m, value)) is not int or found != count:
            calls.call(m, prelude.check_count, [found, count])
        return [getitem(m, value, k) for k in range(count)]
    finally:
        m.origin = origin


def length(m: Machine, value: Value) -> Value:
    value = m.resolve(value)
    if type(value) is Record and not special_methods.overrides(m, value, "len"):
        return len(value.items)
    if type(value) is tuple:
        return len(value)
    if type(value) is Ref and value.type.rank != 0:
        return arrays.size(m, arrays.read(m, value), 0)
    if type(value) is Cell and value.kind != "object":
        held = m.get(expect(Cell, columns.listing(m, value, "value list") or value))
        if type(held) is Columns:
            return dynamic_lists.length(m, held)
        return len(held.keys if type(held) is Fields else expect(tuple, held))
    if is_lazy(value, "range"):
        return calls.call(m, prelude.range_length, value.parts)
    if is_lazy(value, "flat"):
        return arrays.attribute(m, value.parts[0], "size")
    if type(value) is External and (found := objects.library_method(m, value, "__len__")):
        return calls.call(m, found, [])
    if is_unknown(value):
        return opaque.operate(m, len, [value], INT)
    if is_array(value):
        m.throw(TypeError("len() of unsized object"))
    return (
        calls.fold(m, len, [value])
        if is_constant(value)
        else special_methods.special(m, value, "len")
    )


def getitem(m: Machine, value: Value, index: Value) -> Value:
    value = m.resolve(value)
    index = as_key(m, value, index)
    if is_array(value):
        return indexing.getitem(m, value, index)
    if is_lazy(value, "flat"):
        picked = indexing.getitem(m, indexing.flat(m, value.parts[0]), index)
        return arrays.wrap(m, arrays.read(m, picked))
    if is_cell(value, "dict"):
        return dicts.get(m, value, index)
    if special_methods.overrides(m, value, "getitem"):
        return special_methods.special(m, value, "getitem", index)
    if is_cell(value, "list") or type(value) in (tuple, Record):
        return _item(m, value, index)
    if is_range(value) and not (is_constant(value) and is_constant(index)):
        return calls.call(m, prelude.range_item, [*range_bounds(value), index])
    if (found := objects.library_method(m, value, "__getitem__")) is not None:
        return calls.call(m, found, [index])
    if is_constant(value) and is_constant(index):
        return calls.fold(m, operator.getitem, [value, index])
    if is_cell(value, "object"):
        return special_methods.special(m, value, "getitem", index)
    if instances.is_enum(value) and type(index) is str:
        calls.fold(m, operator.getitem, [value.real, index])
        return m.inputs.child(value.step, "attribute", index)
    if (found := opaque.field(m, value, index)) is not None:
        return found
    strings.go_through(m, value, may_unroll=False)
    is_shape = type(value) is Var and getattr(m.definers.get(value), "op", None) is SHAPE
    kind = (Opaque(tuple) if type(index) is slice else INT) if is_shape else OBJECT
    return opaque.operate(
        m, operator.getitem, [value, index], Opaque(str) if is_text(value) else kind
    )


def _item(m: Machine, value: Value, index: Value) -> Value:
    cell = value if type(value) is Cell else None
    held = m.listed(cell) if cell else expect(tuple, getattr(value, "items", value))
    if type(index) is slice:
        part = expect(slice, settings.specialised(m, index)) if type(held) is tuple else index
        if type(held) is tuple and (cell is None or is_constant(part)):
            picked = held[static.static(m, part, "this slice")]
            return new_list(m, picked) if cell else picked
        made = calls.call(m, prelude.list_slice, [value, part.start, part.stop, part.step])
        if type(made) is Cell and dynamic_lists.can_fix_length(held) and is_constant(part):
            if type(taken := m.heap[made]) is Columns:
                m.heap[made] = replace(taken, site=held.site)  # one length would show the other
        return made
    place = indexing.as_integer(m, index)
    if type(held) is Columns:
        return dynamic_lists.get(m, held, place, cell)
    if not isinstance(place, Var) or not held:
        if isinstance(place, Var) or not -len(held) <= place < len(held):
            m.throw(IndexError(f"{'list' if cell else 'tuple'} index out of range"))
        return held[place]
    return _item_at_run_time(m, value, held, place)


def _item_at_run_time(m: Machine, value: Value, held: tuple[Value, ...], index: Var) -> Value:
    select = Strategy.SELECT.at(m.site)
    if select in m.strategies:
        return _select(m, held, index)
    if len(held) > FEW_ITERATIONS and all(type(item) is str for item in held):
        return opaque.call(m, python.CALL, operator.getitem, [held, index], Opaque(str))
    if type(value) is Cell and not identities.is_visible(m, value):
        if value.born >= m.shared_before and dynamic_lists.are_alike(m, held):
            m.heap[value] = columns = dynamic_lists.from_items(m, held, select)
            return dynamic_lists.get(m, columns, index, value)
    if dynamic_lists.are_alike(m, held):
        owner = value if type(value) is Cell else None
        return dynamic_lists.get(m, dynamic_lists.from_items(m, held, select), index, owner)
    return _select(m, held, index)


def _select(m: Machine, held: tuple[Value, ...], index: Value) -> Value:
    """One of a few unlike items, by a chain of tests."""
    if type(index) is not Var:
        return _item(m, held, index)
    try:
        return _item(m, held, static.evaluate(m, index))
    except static.NotStatic:
        if m.loop_began and not m.tried(
            Strategy.SELECT, m.site
        ):  # unrolling reads better than a choice
            m.resorts.append(Strategy.SELECT.at(m.site))
            static.static(m, index)

    def from_item(k: int) -> Value:
        if k == len(held):
            m.throw(IndexError("index out of range"))
        here = operators.binary(
            m, "or_", *(operators.compare(m, "eq", index, n) for n in (k, k - len(held)))
        )
        return control.branch(m, here, lambda: held[k], lambda: from_item(k + 1))

    return from_item(0)


def setitem(m: Machine, target: Value, index: Value, value: Value) -> None:
    target, index = m.resolve(target), m.resolve(index)
    if is_array(target):
        writes.setitem(m, target, index, value)
    elif is_lazy(target, "flat"):
        flat = indexing.flat(m, target.parts[0])
        writes.setitem(
            m, flat, index, calls.call(m, prelude.cycled, [value, indexing.getitem(m, flat, index)])
        )
    elif is_cell(target, "dict"):
        dicts.put(m, target, index, value)
    elif is_cell(target, "list"):
        _replace(m, target, index, value)
    elif is_cell(target, "object"):
        special_methods.special(m, target, "setitem", index, value)
    elif is_unknown(target):
        deferred.before_write(m, target, [value])
        unknown_calls.before_write(m, target)
        assigning.check_attached(m, target)
        operands = [opaque.reify(m, target), opaque.reify(m, index), identities.publish(m, value)]
        opaque.put(m, operator.setitem, operands)
        if getattr(target, "type", None) not in (Opaque(list), Opaque(dict)):
            identities.after_unread_write(m)
    else:
        m.throw(TypeError(f"{opaque.describe(m, target)} does not support item assignment"))


def _replace(m: Machine, cell: Cell, index: Value, value: Value) -> None:
    held = m.get(cell)
    if type(index) is slice and type(held) is Columns and index.step is None:
        calls.call(m, prelude.replace_slice, [cell, index.start, index.stop, value])
        return
    if type(index) is slice:
        changed = items(m, cell)
        calls.fold(m, operator.setitem, [changed, static.static(m, index), items(m, value)])
        resize(m, cell, tuple(changed))
        return
    index = indexing.as_integer(m, index)
    if type(held) is tuple and not held:
        m.throw(IndexError("list assignment index out of range"))
    if type(held) is tuple and type(index) is not Var:
        changed = list(held)
        calls.fold(m, operator.setitem, [changed, index, value])
        m.set(cell, tuple(changed))
    else:
        held = (
            held
            if type(held) is Columns
            else dynamic_lists.from_items(m, expect(tuple, held), None)
        )
        held = dynamic_lists.put(m, held, index, value)
        m.set(cell, held, _on_real_list(m, cell, held, operator.setitem, index, value))


def _on_real_list(
    m: Machine, cell: Cell, after: Columns, method: Any, *args: Value
) -> Callable[[], None] | None:
    """How to repeat a change to a list of arrays, where storing them all would store copies."""
    if not dynamic_lists.holds_arrays(after):
        return None
    return functools.partial(stores.repeat_on_list, m, cell, method, *args)


def delitem(m: Machine, target: Value, index: Value) -> None:
    target = m.resolve(target)
    if is_cell(target, "dict"):
        dicts.delete(m, target, index)
    elif is_cell(target, "object"):
        special_methods.special(m, target, "delitem", index)
    elif is_cell(target, "list") and type(index) is not slice:
        pop(m, target, index)
    elif is_cell(target, "list") and type(index) is slice:
        if index.step is None:
            _replace(m, target, index, ())
        else:
            rest = items(m, target)
            del rest[static.static(m, index)]
            resize(m, target, tuple(rest))
    else:
        opaque.operate(m, operator.delitem, [target, index], None)


def resize(m: Machine, cell: Cell, held: Any, repeat: Callable[[], None] | None = None) -> None:
    m.resized[cell] += 1
    m.set(cell, held, repeat)


def append(m: Machine, target: Value, item: Value) -> None:
    if type(target) is not Cell:
        calls.call(m, Lazy("method", (target, "append")), [item])
        return
    if target.step is not None:
        stores.before_list_change(m, target, resizes=True)
    if not m.in_library and target.depth < len(m.open) and _is_settled(m, item):
        m.resorts.append(Strategy.ESCAPE.at(target.site))  # a real list holds anything
    held, item = m.listed(target), _joined(m, item)
    if is_cell(item, "list") and m.heap[item] == ():
        m.empty_rows.append(item.site)
    if type(held) is Columns and target.home:
        _foresee(m, held, item)
    if type(item) is Choice and target.born < m.loop_began:
        m.retry(m.loop_results.get(item.flag))  # as in a sum of arrays that may be empty
        if type(held) is tuple:
            dynamic_lists.require_alike(m, None, 0)
    longer = dynamic_lists.append(m, held, item) if type(held) is Columns else (*held, item)
    resize(m, target, longer, lambda: stores.repeat_on_list(m, target, list.append, item))


def _joined(m: Machine, value: Value) -> Value:
    """One variable for a choice among strings, or among numbers."""

    def alternatives(value: Value) -> list[Value]:
        if type(value := m.narrow(value)) is Choice:
            return [*alternatives(value.first), *alternatives(value.second)]
        return [value]

    if len(options := alternatives(value)) == 1:
        return options[0]
    if all(type(option) is str for option in options):
        return control.splitting(
            m, lambda: m.node(python.FORMAT, [m.resolve(value)], [Opaque(str)])[0]
        )
    if len(options) == 2 and all(map(is_number, options)):
        return control.splitting(m, lambda: m.resolve(value))
    return m.narrow(value)


def as_key(m: Machine, owner: Value, key: Value) -> Value:
    """The index for a container. A table needs no choice among keys to be made now."""
    return m.resolve(_joined(m, key) if dicts.is_table(owner) else key)


def _foresee(m: Machine, row: Columns, item: Value) -> None:
    """Start again, if a row that began as `[]` inside a list turns out to hold tuples or arrays."""
    parts = item if type(item) is tuple else [item]
    is_blank = getattr(row.pattern, "type", None) == ListOf(BOOL)
    if is_blank and not is_number(item) and all(map(is_array, parts)):
        for site in reversed(m.empty_rows):
            if not m.tried(Strategy.ROW_FORM, site):
                m.strategies.row_forms[site] = dynamic_lists.from_items(m, [item], None)
                m.retry(Strategy.ROW_FORM.at(site))


def _is_settled(m: Machine, item: Value) -> bool:
    """Whether an item is plainly made of things that no transform follows."""
    if type(item) is tuple:
        return all(_is_settled(m, part) for part in item)
    content = m.heap[item.cell] if type(item) is Ref else item
    if type(content) is Var:
        return content.fixed or not can_vary(content.type)
    return is_constant(item)


def pop(m: Machine, cell: Cell, index: Value = -1) -> Value:
    held, index = m.get(cell), indexing.as_integer(m, index)
    if type(held) is tuple and type(index) is not Var:
        rest = list(held)
        item = calls.fold(m, list.pop, [rest, index])
        resize(m, cell, tuple(rest))
    elif type(index) is not Var and index == -1:
        held, item = dynamic_lists.pop(m, expect(Columns, held), cell)
        resize(m, cell, held, _on_real_list(m, cell, held, list.pop))
    else:
        item = calls.call(m, prelude.pop_inside, [cell, index])
    return item


def contains(m: Machine, container: Value, item: Value) -> Value:
    container, item = m.resolve(container), m.resolve(item)
    if is_cell(container, "dict"):
        return dicts.contains(m, container, item)
    if is_constant(container) and is_constant(item):
        return calls.fold(m, operator.contains, [container, item])
    if is_range(container) and type(item) is Var and item.type == INT:
        return calls.call(m, prelude.range_contains, [*range_bounds(container), item])
    if type(container) is Ref:
        return calls.call(m, prelude.array_contains, [container, item])
    if special_methods.defines(m, container, "contains"):
        return special_methods.special(m, container, "contains", item)
    if type(container) is frozenset and len(container) > LONGEST_CHAIN:
        m.retry(Strategy.REAL_SETS.at())
    if is_opaque(container) or type(container) in (External, str):
        return opaque.operate(m, operator.contains, [container, item], BOOL)
    searched = container.items if type(container) is Record else container
    return calls.call(m, prelude.contains, [searched, item])
