"""Attributes, classes and their instances."""

from __future__ import annotations

import collections
import functools
import operator
import types
from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile import devices, structure
from transpile.cache import paths
from transpile.frontend import (
    arrays,
    builtins,
    calls,
    containers,
    dicts,
    instances,
    libraries,
    library_calls,
    namespaces,
    opaque,
    operators,
    prelude,
    sparse,
    static,
)
from transpile.frontend.machine import Machine
from transpile.frontend.values import (
    UNBOUND,
    Cell,
    Closure,
    External,
    Fields,
    Intrinsic,
    Lazy,
    Partial,
    Record,
    Ref,
    Stream,
    Value,
    is_array,
    is_cell,
    is_constant,
    is_lazy,
    is_opaque,
)
from transpile.ir import Var
from transpile.ops import families, python, registry

MISSING = paths.MISSING
PYTHON_CLASSES = {"b": bool, "i": int, "f": float, "c": complex}


def real_of(value: Value) -> Any:
    return value.real if type(value) is External else value


def stands_for(cell: Cell) -> type | None:
    """The library's class, if this is an object that `transpile.ops` makes in its place."""
    return vars(cell.cls).get("_stands_for") if isinstance(cell.cls, type) else None


def is_stand_in(value: Value) -> bool:
    return type(value) is Cell and stands_for(value) is not None


def _real_has(owner: Value, name: str) -> bool:
    real = stands_for(owner) if type(owner) is Cell else None
    return real is not None and paths.member(real, name) is not MISSING


def class_of(m: Machine, value: Value) -> Value:
    """`type(value)`, or `None` if that is known only at run time."""
    if sparse.is_vague(value) and not m.in_library:
        return None
    if is_array(value):
        kind = arrays.type_of(value)
        if kind.rank is None or (kind.dtype is None and type(value) is not Ref):
            return None
        if type(value) is Ref:
            return np.ndarray
        return PYTHON_CLASSES[kind.kind] if kind.weak else kind.dtype.type
    if type(value) is Var:
        step = m.inputs.step_of.get(value) if m.inputs else None
        return value.type.cls if step is None else m.inputs.child(step, "type")  # type: ignore[union-attr]
    if type(value) is External:
        return m.inputs.child(value.step, "type")
    if type(value) is Cell and type(value.cls) is not Lazy:
        cls = stands_for(value) or prelude.STAND_INS.get(value.cls, value.cls)
        return cls or {"list": list, "dict": dict}[value.kind]
    if type(value) is Record:
        return value.cls
    if type(value) is Lazy or type(value) is Cell:
        return builtins.CLASSES.get(
            getattr(value.cls if type(value) is Cell else value, "kind", ""), object
        )
    others = {Closure: types.FunctionType, Partial: functools.partial, Stream: types.GeneratorType}
    return types.FunctionType if type(value) is Intrinsic else others.get(type(value), type(value))


def known_class(m: Machine, value: Value) -> Any:
    """The class, as rules see it: whatever is a number or an array is an `np.ndarray`."""
    return np.ndarray if is_array(value) else real_of(class_of(m, value))


def has_member(m: Machine, cls: Value, name: str) -> bool:
    if type(cls) is External:
        return m.inputs.observe(cls.step, "has member", name)
    return paths.member(cls, name) is not MISSING


def _member(m: Machine, cls: Value, name: str, after: Value = None) -> tuple[Any, Any]:
    """(the real member of a class, a function that loads it or one of its attributes)"""
    if type(cls) is not External:
        real = paths.member(cls, name, real_of(after))
        return real, lambda part=None: static.adopt(m, getattr(real, part) if part else real)
    if not has_member(m, cls, name):
        return MISSING, None
    inputs = m.inputs
    step = (
        inputs.step(after.step, "inherited", (name, cls.step))
        if after
        else inputs.step(cls.step, "member", name)
    )
    inputs.observe(step, "type")
    return inputs.real(
        step
    ), lambda part=None: inputs.child(step, "attribute", part) if part else inputs.load(step, name)


def bind(m: Machine, owner: Value, cls: Value, name: str, after: Value = None) -> Value:
    """A class's member, as its instance `owner` sees it. `owner` is `None` for the class itself."""
    real, load = _member(m, cls, name, after)
    if real is MISSING:
        return MISSING
    if isinstance(real, staticmethod | classmethod):
        return (
            load("__func__")
            if isinstance(real, staticmethod)
            else Partial(load("__func__"), (cls,))
        )
    if owner is None:
        return load()
    if isinstance(real, property):
        return calls.call(m, load("fget"), [owner])
    if isinstance(real, functools.cached_property):
        store(m, owner, name, value := calls.call(m, load("func"), [owner]))
        return value
    if isinstance(real, types.MemberDescriptorType):
        return MISSING
    if real is object.__init__:
        return Intrinsic(lambda m: None)
    if type(real) is Closure or (callable(real) and hasattr(type(real), "__get__")):
        return Partial(load(), (owner,))
    if hasattr(type(real), "__get__"):
        m.refuse(f"`{name}` is a descriptor of a kind that is not supported.", "Use a property.")
    return load()


def library_method(m: Machine, owner: Value, name: str) -> Value:
    """A method of a library's object that `transpile.ops` defines, or `None`."""
    if type(owner) is types.ModuleType:
        return None
    if isinstance(owner, type):
        libraries.load_rules(owner)
        if (owner, name) in registry.CLASS_METHODS:
            definition = registry.CLASS_METHODS[owner, name]
            return Partial(Intrinsic(library_calls.defined_method), (definition, name, owner))
    if type(owner) is External or is_constant(owner):
        cls = type(real_of(owner))
    elif is_opaque(owner) and getattr(owner.type, "cls", None):
        cls = owner.type.cls
    else:
        return None
    libraries.load_rules(cls)
    for base in cls.__mro__:
        if name in vars(base) and not libraries.is_library(base):
            return None  # the user's subclass has its own
        if (base, name) in registry.OBJECT_ATTRIBUTES:
            return calls.call(m, registry.OBJECT_ATTRIBUTES[base, name], [owner])
        if (base, name) in registry.OBJECT_METHODS:
            return Partial(
                Intrinsic(library_calls.defined_method),
                (registry.OBJECT_METHODS[base, name], name, owner),
            )
    return None


def get(m: Machine, owner: Value, name: str) -> Value:
    """`owner.name`"""
    value = find(m, owner, name)
    if value is MISSING:
        m.throw(AttributeError(f"{opaque.describe(m, owner)} has no attribute {name!r}"))
    return value


def find(m: Machine, owner: Value, name: str) -> Value:
    owner = m.resolve(owner)
    if name == "__class__" and (cls := class_of(m, owner)) is not None:
        return cls
    if is_array(owner):
        return _of_array(m, owner, name)
    if is_cell(owner, "object"):
        return _of_instance(m, owner, name)
    if type(owner) is Record:
        return _of_record(m, owner, name)
    if type(owner) is Cell or type(owner) is tuple:
        return _of_container(m, owner, name)
    if (method := library_method(m, owner, name)) is not None:
        return method
    if type(owner) is External:
        return _of_external(m, owner, name)
    if is_opaque(owner):
        cls = getattr(owner.type, "cls", None)
        if cls is not None and libraries.is_library(cls) and callable(getattr(cls, name, None)):
            return Lazy("method", (owner, name))
        return opaque.operate(m, getattr, [owner, name])
    if is_lazy(owner, "super"):
        instance, after = owner.parts
        on_class = isinstance(real_of(instance), type)
        return bind(
            m,
            None if on_class else instance,
            instance if on_class else class_of(m, instance),
            name,
            after,
        )
    if type(owner) is slice or containers.is_range(owner):
        parts = (owner.start, owner.stop, owner.step) if type(owner) is not Lazy else owner.parts
        if name in ("start", "stop", "step"):
            return parts[("start", "stop", "step").index(name)]
    if type(owner) is Closure and owner.attributes and name in m.get(owner.attributes).keys:
        return find(m, owner.attributes, name)
    if type(owner) is Closure and name in ("__name__", "__wrapped__"):
        if owner.wrapped is not None:
            return owner.wrapped if name == "__wrapped__" else get(m, owner.wrapped, name)
        return owner.definition.name if name == "__name__" else MISSING
    if type(owner) is Closure and owner.wrapped is None and not hasattr(find, name):
        return MISSING
    if not is_constant(owner):
        m.refuse(
            f"`.{name}` of {opaque.describe(m, owner)} is not supported.", "Do without it here."
        )
    if isinstance(owner, np.ufunc):
        families.load_named(name)
        if name in registry.UFUNC_METHODS:
            return Partial(Intrinsic(library_calls.ufunc_method), (owner, name))
    if m.inputs is not None and not libraries.is_library(type(owner)):  # a member of an enum
        return m.inputs.child(m.inputs.constants[id(owner)], "attribute", name)
    if type(owner) is frozenset and hasattr(set, name) and not hasattr(owner, name):
        m.retry(containers.REAL_SETS)
    real = getattr(owner, name, MISSING)
    if isinstance(owner, types.ModuleType):
        if m.inputs is not None and type(real) in (list, dict, set):  # such as `sys.argv`
            return m.inputs.child(m.inputs.step(-1, "module", owner.__name__), "attribute", name)
        libraries.note_name(owner, name, real)
        real = devices.as_numpy(m.inputs, real)
    elif callable(real) and not isinstance(real, type) and not libraries.find_name(real):
        return Lazy("method", (owner, name))
    return static.adopt(m, real)


def _of_array(m: Machine, owner: Value, name: str) -> Value:
    kind = arrays.type_of(owner)
    if kind.weak and not m.in_library and not hasattr(PYTHON_CLASSES[kind.kind], name):
        if not (type(owner) is Var and m.transforms):  # a differentiated float acts as NumPy's
            return MISSING
    if (found := arrays.attribute(m, owner, name)) is not None:
        return found
    if name in registry.ATTRIBUTES:
        return calls.call(m, registry.ATTRIBUTES[name], [owner])
    if callable(getattr(float if kind.weak and hasattr(float, name) else np.ndarray, name, None)):
        return Lazy("method", (owner, name))
    if name in ("nbytes", "device"):
        return calls.call(m, prelude.array_attribute, [owner, name])
    if hasattr(np.ndarray, name):
        m.refuse(
            f"`.{name}` depends on where the array lies in memory, which transforms do not keep.",
            "Do without it, or look at it outside the transformed function.",
        )
    return MISSING


def _of_instance(m: Machine, owner: Cell, name: str) -> Value:
    fields = m.get(owner).items()
    if name == "__dict__":
        return _attributes(m, owner)
    if name in fields:
        value = m.force(fields[name])
        if owner.step is not None:
            return m.inputs.live(owner.step, "attribute", name, value)
        return value
    if (slot := _slot(m, owner.cls, name)) is not None:
        return m.inputs.live(*slot.cls, m.get(slot))
    found = bind(m, owner, owner.cls, name)
    if found is MISSING and has_member(m, owner.cls, "__getattr__"):
        return special(m, owner, "getattr", name)
    if found is MISSING and stands_for(owner) and name not in libraries.CHANGING:
        real = opaque.reify(m, owner)
        if callable(getattr(stands_for(owner), name, None)):
            return Lazy("method", (real, name))
        found = opaque.operate(m, getattr, [real, name])
        m.detached[found] = owner
        return found
    if found is MISSING and hasattr(stands_for(owner) or prelude.STAND_INS.get(owner.cls), name):
        m.resorts.append(("escape", owner.site))
        m.refuse(
            f"`.{name}` of {opaque.describe(m, owner)} is not supported.", "Write it as a loop."
        )
    return found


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
        m.resorts.append(("escape", m.detached[target].site))
        m.refuse(
            f"writing to this part of {opaque.describe(m, m.detached[target])} is not supported.",
            "Change a copy, and pass it to the constructor.",
        )


def _attributes(m: Machine, owner: Cell) -> Cell:
    """`owner.__dict__`. A change to it is a change to the object."""
    table = m.cell("dict", containers.content(m, owner), name="__dict__")

    def put_back(m: Machine) -> Cell:
        content = m.heap[table]
        m.set(owner, content)
        m.heap[table] = content
        return owner

    table.home = put_back
    m.heap.link(table, owner, None)
    return table


def delete(m: Machine, owner: Value, name: str) -> None:
    """`del owner.name`"""
    if not is_cell(owner, "object"):
        opaque.operate(m, delattr, [owner, name], None)
        return
    fields = m.get(owner).items()
    if fields.pop(name, MISSING) is MISSING:
        m.throw(AttributeError(name))
    m.set(owner, Fields.of(fields))


def _of_record(m: Machine, owner: Record, name: str) -> Value:
    names = real_of(owner.cls)._fields
    if name in names:
        return owner.items[names.index(name)]
    if name == "_fields":
        return names
    if name == "_asdict":
        return Intrinsic(lambda m: dicts.new(m, dict(zip(names, owner.items))))
    if name == "_replace":
        return Intrinsic(
            lambda m, **new: instances.record(m, owner.cls, [], dict(zip(names, owner.items)) | new)
        )
    return bind(m, owner, owner.cls, name)


def _of_container(m: Machine, owner: Value, name: str) -> Value:
    cls = real_of(class_of(m, owner))
    if cls is rt.Ragged and name in prelude.RAGGED:
        bound = Partial(prelude.RAGGED[name], (owner,))
        return calls.call(m, bound, []) if name == "lengths" else bound
    if not hasattr(cls, name):
        return MISSING
    kind = "tuple" if type(owner) is tuple else owner.kind
    defined = prelude.DICT if kind == "dict" else prelude.LIST
    method = builtins.METHODS.get((kind, name)) or defined.get(name)
    method = prelude.COUNTER.get(name, method) if cls is collections.Counter else method
    if method is None:
        m.resorts += [("escape", owner.site)] if type(owner) is Cell else []
        m.refuse(f"{cls.__name__}.{name} is not supported.", "Write it as a loop.")
    return Partial(method, (owner,))


def _of_external(m: Machine, owner: External, name: str) -> Value:
    real, inputs = owner.real, m.inputs
    if isinstance(real, types.ModuleType):
        namespace = inputs.shared(inputs.step(owner.step, "attribute", "__dict__"))
        value = namespaces.read_global(m, namespace, name)
        return MISSING if value is UNBOUND else value
    if name == "_make" and structure.is_namedtuple(real):
        return Intrinsic(
            lambda m, items: instances.record(
                m, owner, containers.unpack(m, items, len(real._fields)), {}
            )
        )
    if instances.is_enum(owner) and name in real.__members__:
        return inputs.child(owner.step, "attribute", name)
    if type(real) is np.recarray and not hasattr(np.recarray, name):
        if (column := opaque.field(m, owner, name)) is not None:
            return column
    if (slot := _slot(m, owner, name)) is not None:
        return inputs.live(*slot.cls, m.get(slot))
    if isinstance(real, type) and not name.startswith("__") or name == "__init__":
        return bind(m, None, owner, name)
    if not inputs.observe(owner.step, "has attribute", name):
        return MISSING
    if callable(getattr(type(real), name, None)):
        return Lazy("method", (owner, name))
    if callable(real) or m.in_library:
        return inputs.child(owner.step, "attribute", name)
    return opaque.operate(m, getattr, [owner, name])


def _slot(m: Machine, owner: Value, name: str) -> Cell | None:
    """The variable for an attribute of a class or function, if the program assigns to it."""
    if type(owner) is not External or not m.tried("assigned", name):
        return None
    step, inputs = owner.step, m.inputs
    if isinstance(owner.real, type):
        holders = [k for k, base in enumerate(owner.real.__mro__) if name in vars(base)]
        if not holders or hasattr(type(paths.member(owner.real, name)), "__get__"):
            return None
        step = inputs.step(inputs.step(step, "attribute", "__mro__"), "item", holders[0])
    elif not isinstance(owner.real, types.FunctionType) or name not in vars(owner.real):
        return None
    return inputs.slot(inputs.shared(step), "attribute", name, name)


def store(m: Machine, owner: Cell, name: str, value: Value) -> None:
    """`object.__setattr__`"""
    if owner.step is not None and m.inputs.is_live(owner.step, name):
        operands = [m.inputs.variable(owner.step), name, opaque.stored(m, value)]
        opaque.call(m, python.UNKNOWN, object.__setattr__, operands, None)
        if name not in m.get(owner).keys:
            m.retry(("escape", owner.site))
    else:
        m.set(owner, Fields.of({**m.get(owner).items(), name: value}))


def put(m: Machine, owner: Value, name: str, value: Value) -> None:
    """`owner.name = value`"""
    owner = m.resolve(owner)
    if (is_stand_in(owner) or sparse.role(owner)) and not m.in_library:
        fields = m.get(owner).keys
        own = name in fields and not sparse.role(owner) and "_made" not in fields
        # Otherwise the real object would do more, or differ.
        if not own and not getattr(getattr(owner.cls, name, None), "fset", None):
            m.resorts.append(("escape", owner.site))
            m.refuse(
                f"assigning to `.{name}` of {opaque.describe(m, owner)} is not supported.",
                "Pass it to the constructor.",
            )
    if is_cell(owner, "object"):
        real, load = _member(m, owner.cls, name)
        if getattr(getattr(real_of(owner.cls), "__dataclass_params__", None), "frozen", False):
            m.throw(AttributeError(f"cannot assign to field {name!r}"))
        if isinstance(paths.member(real_of(owner.cls), "__setattr__"), types.FunctionType):
            special(m, owner, "setattr", name, value)
        elif isinstance(real, property):
            calls.call(m, load("fset"), [owner, value])
        else:
            store(m, owner, name, value)
    elif type(owner) is Closure and owner.attributes and not name.startswith("__"):
        store(m, owner.attributes, name, value)
    elif type(owner) is Ref and name in ("flat", "real", "imag", "T"):
        containers.setitem(m, get(m, owner, name), slice(None) if name == "flat" else ..., value)
    elif type(owner) is External and isinstance(owner.real, types.ModuleType):
        namespace = m.inputs.shared(m.inputs.step(owner.step, "attribute", "__dict__"))
        namespaces.write_global(m, namespace, name, value)
    elif (slot := _assigned_slot(m, owner, name)) is not None:
        namespaces.write_variable(m, slot, value)
    elif is_opaque(owner) or type(owner) is External and not callable(owner.real):
        sparse.before_write(m, owner, [value])
        operands = [opaque.reify(m, owner), name, opaque.stored(m, value)]
        opaque.call(m, python.UNKNOWN, setattr, operands, None)
    else:
        m.refuse(
            f"assigning to `.{name}` of {opaque.describe(m, owner)} is not supported.",
            "Keep the value in a variable, or in an attribute of an object.",
        )


def _assigned_slot(m: Machine, owner: Value, name: str) -> Cell | None:
    if type(owner) is not External or name not in getattr(owner.real, "__dict__", ()):
        return None
    if isinstance(owner.real, type | types.FunctionType):
        m.retry(("assigned", name))
    return _slot(m, owner, name)


def special(m: Machine, owner: Value, name: str, *args: Value) -> Value:
    """Call the method `__name__` of an object's class."""
    is_instance = is_cell(owner, "object") or type(owner) is Record
    method = bind(m, owner, owner.cls, f"__{name}__") if is_instance else MISSING
    if method is MISSING and _real_has(owner, f"__{name}__"):
        method = get(m, owner, f"__{name}__")
    if method is MISSING:
        m.throw(TypeError(f"{opaque.describe(m, owner)} does not support `__{name}__`"))
    return calls.call(m, method, args)


def overloaded(m: Machine, name: str, a: Value, b: Value) -> Value:
    """An operator by the methods of its operands' classes, or `NotImplemented`."""
    plain = name.rstrip("_")
    for owner, method, other in ((a, plain, b), (b, operators.REFLECTED.get(name, f"r{plain}"), a)):
        found = (
            library_method(m, owner, f"__{method}__") if type(owner) in (External, Var) else None
        )
        if found is not None:
            return calls.call(m, found, [other])
        if not (is_cell(owner, "object") or type(owner) is Record):
            continue
        if name == "ne" and not isinstance(_member(m, owner.cls, "__ne__")[0], types.FunctionType):
            equal = overloaded(m, "eq", a, b)
            return equal if equal is NotImplemented else calls.call(m, prelude.negation, [equal])
        if isinstance(_member(m, owner.cls, f"__{method}__")[0], types.FunctionType):
            if (result := special(m, owner, method, other)) is not NotImplemented:
                return result
        elif _real_has(owner, f"__{method}__"):
            return opaque.operate(m, getattr(operator, name), [a, b])
    return NotImplemented
