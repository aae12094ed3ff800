"""Assigning to attributes, and deleting them."""

from __future__ import annotations

import dataclasses
import types

import numpy as np

from transpile.frontend import prelude
from transpile.frontend.calling import calls
from transpile.frontend.classes import (
    descriptors,
    instances,
    objects,
    special_methods,
)
from transpile.frontend.model import (
    containers,
    deferred,
    static,
)
from transpile.frontend.outside import identities, live, namespaces, opaque, stores
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.strategies import Strategy
from transpile.frontend.state.values import (
    Cell,
    Closure,
    External,
    Fields,
    Ref,
    Value,
    is_array,
    is_cell,
    is_opaque,
)
from transpile.guards import paths
from transpile.ir import Var, expect
from transpile.ops import python


def check_attached(m: Machine, target: Value) -> None:
    """Refuse a write to part of a real object that was made only to look at a stand-in."""
    while type(target) is Var and target not in m.detached:
        node = m.definers.get(target)
        if node is None or node.op not in python.CALLS:
            return
        if getattr(node.args[0], "path", "") not in ("getattr", "getitem"):
            return
        target = node.args[1]
    if type(target) is Var:
        m.resorts.append(Strategy.ESCAPE.at(m.detached[target].site))
        m.refuse(
            f"writing to this part of {opaque.describe(m, m.detached[target])} is not supported.",
            "Change a copy, and pass it to the constructor.",
        )


def delete(m: Machine, owner: Value, name: str) -> None:
    """`del owner.name`"""
    if not is_cell(owner, "object"):
        opaque.operate(m, delattr, [owner, name], None)
    elif descriptors.has_own(objects.real_of(owner.cls), "__delattr__"):
        special_methods.special(m, owner, "delattr", name)
    else:
        plain_delete(m, owner, name)


def plain_delete(m: Machine, owner: Cell, name: str) -> None:
    if descriptors.overrides_instance(owner.cls, name):
        real, load = objects.member(m, owner.cls, name)
        if descriptors.has_own(type(real), "__delete__"):
            descriptors.run(m, load(), "__delete__", owner)
        else:
            calls.call(m, _accessor(m, load("fdel"), name), [owner])
        return
    fields = m.fields(owner).items()
    if fields.pop(name, objects.MISSING) is objects.MISSING:
        m.throw(AttributeError(name))
    m.set(owner, Fields.of(fields))


def store(m: Machine, owner: Cell, name: str, value: Value) -> None:
    """Give an object an attribute of its own."""
    if owner.step is not None and live.is_live(m, owner, name, value):
        operands = [m.inputs.variable(owner.step), name, identities.publish(m, value)]
        opaque.put(m, stores.setter_of(owner), operands)
        if name not in m.fields(owner).keys:
            m.retry(Strategy.ESCAPE.at(owner.site))
    else:
        m.set(owner, Fields.of({**m.fields(owner).items(), name: value}))


def put(m: Machine, owner: Value, name: str, value: Value) -> None:
    """`owner.name = value`"""
    owner = m.resolve(owner)
    if is_cell(owner, "object") and owner.cls is prelude.Flags and not m.in_library:
        m.refuse("the flags of an array cannot be changed here.", "Set them outside the function.")
    if (objects.is_stand_in(owner) or deferred.of_stand_in(owner)) and not m.in_library:
        owner = expect(Cell, owner)
        fields = m.fields(owner).keys
        own = name in fields and not deferred.of_stand_in(owner) and "_made" not in fields
        # Otherwise the real object would do more, or differ.
        if not own and not getattr(getattr(owner.cls, name, None), "fset", None):
            m.resorts.append(Strategy.ESCAPE.at(owner.site))
            m.refuse(
                f"assigning to `.{name}` of {opaque.describe(m, owner)} is not supported.",
                "Pass it to the constructor.",
            )
    if is_cell(owner, "object"):
        cls = objects.real_of(owner.cls)
        is_frozen = getattr(getattr(cls, "__dataclass_params__", None), "frozen", False)
        if is_frozen and ("__dataclass_params__" in vars(cls) or name in cls.__dataclass_fields__):
            m.throw(dataclasses.FrozenInstanceError(f"cannot assign to field {name!r}"))
        is_generated = instances.is_generated(paths.member(cls, "__setattr__"))
        if descriptors.has_own(cls, "__setattr__") and not is_generated:
            special_methods.special(m, owner, "setattr", name, value)
        else:
            plain_put(m, owner, name, value)
    elif _takes_no_attribute(m, owner, name):
        objects.no_attribute(m, owner, name)
    elif type(owner) is Closure and owner.attributes and not name.startswith("__"):
        store(m, owner.attributes, name, value)
    elif type(owner) is Ref and name in ("flat", "real", "imag", "T"):
        containers.setitem(
            m, objects.get(m, owner, name), slice(None) if name == "flat" else ..., value
        )
    elif type(owner) is External and isinstance(owner.real, types.ModuleType):
        namespace = m.inputs.shared(m.inputs.step(owner.step, "attribute", "__dict__"))
        namespaces.write_global(m, namespace, name, value)
    elif (slot := _assigned_slot(m, owner, name)) is not None:
        namespaces.write_variable(m, slot, value)
    elif is_opaque(owner) or type(owner) is External and not callable(owner.real):
        deferred.before_write(m, owner, [value])
        operands = [opaque.reify(m, owner), name, identities.publish(m, value)]
        opaque.put(m, setattr, operands)
        identities.after_unread_write(m)
    else:
        m.refuse(
            f"assigning to `.{name}` of {opaque.describe(m, owner)} is not supported.",
            "Keep the value in a variable, or in an attribute of an object.",
        )


def plain_put(m: Machine, owner: Value, name: Value, value: Value) -> None:
    """`object.__setattr__`"""
    name = static.static(m, name)
    if not is_cell(owner, "object") or name in ("__dict__", "__class__"):
        m.refuse(f"assigning to `.{name}` in this way is not supported.", "Assign to attributes.")
    real, load = objects.member(m, owner.cls, name)
    if descriptors.has_own(type(real), "__set__"):
        descriptors.run(m, load(), "__set__", owner, value)
    elif isinstance(real, property):
        calls.call(m, _accessor(m, load("fset"), name), [owner, value])
    else:
        store(m, owner, name, value)


def _accessor(m: Machine, function: Value, name: str) -> Value:
    if function is None:
        m.throw(AttributeError(f"the property {name!r} cannot be changed"))
    return function


def _takes_no_attribute(m: Machine, owner: Value, name: str) -> bool:
    """Whether the real object has no `__dict__`, and nothing of this name."""
    if is_array(owner):
        return not any(hasattr(cls, name) for cls in (np.ndarray, np.float64, int))
    is_builtin = type(owner) in (tuple, str, type(None)) or (type(owner) is Cell and not owner.cls)
    return is_builtin and not hasattr(objects.class_of(m, owner), name)


def _assigned_slot(m: Machine, owner: Value, name: str) -> Cell | None:
    if type(owner) is not External or name not in getattr(owner.real, "__dict__", ()):
        return None
    if isinstance(owner.real, type | types.FunctionType):
        m.retry(Strategy.ASSIGNED.at(name))
    if isinstance(owner.real, type) and hasattr(vars(owner.real)[name], "__get__"):
        reason = f"the method `{name}` is replaced while the function runs."
        m.refuse(reason, "Replace it outside the function.", final=True)
    return objects.variable_of(m, owner, name)
