"""Attributes, classes and their instances."""

from __future__ import annotations

import collections
import enum
import functools
import os
import types
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, TypeGuard

import numpy as np

import transpile_runtime as rt
from transpile import devices, structure
from transpile.frontend import prelude
from transpile.frontend.calling import calls, library_calls, memoised, reading
from transpile.frontend.classes import (
    array_classes,
    assigning,
    descriptors,
    instances,
    special_methods,
    subclasses,
)
from transpile.frontend.model import (
    arrays,
    builtins,
    containers,
    deferred,
    dicts,
    indexing,
    labelled,
    layouts,
    static,
)
from transpile.frontend.outside import library_objects, live, namespaces, opaque, tables
from transpile.frontend.state import libraries
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.strategies import Request, Strategy
from transpile.frontend.state.values import (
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
    may_be_unbound,
    opaque_class,
)
from transpile.frontend.syntax import iteration
from transpile.guards import kinds, paths
from transpile.ir import Node, Var, expect
from transpile.ir.types import ANY_ARRAY, INT
from transpile.ops import families, python, registry
from transpile.ops.elementwise import POWER, TO_PYTHON

MISSING = paths.MISSING
CLASS_ATTRIBUTES = ("__dict__", "__doc__", "__module__")  # which a class does not inherit
PYTHON_CLASSES = {"b": bool, "i": int, "f": float, "c": complex}


def real_of(value: Value) -> Any:
    return value.real if type(value) is External else value


def stands_for(cell: Cell) -> type | None:
    """The library's class, if this is an object that `transpile.ops` makes in its place."""
    return vars(cell.cls).get("_stands_for") if isinstance(cell.cls, type) else None


def is_stand_in(value: Value) -> TypeGuard[Cell]:
    return type(value) is Cell and stands_for(value) is not None


def number_class(kind: Any) -> type:
    return PYTHON_CLASSES[kind.kind] if kind.weak else kind.dtype.type


def class_of(m: Machine, value: Value) -> Value:
    """`type(value)`, or `None` if that is known only at run time."""
    value = m.resolve(value)
    if deferred.of_vague(value) and not m.in_library:
        return None
    if is_array(value):
        kind = arrays.type_of(value)
        if kind.rank is None or (kind.dtype is None and type(value) is not Ref):
            return None
        if type(value) is Ref:
            return np.ndarray
        return number_class(kind)
    if type(value) is Var:
        step = m.inputs.step_of.get(value) if m.reads_program else None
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
    return paths.member(real_of(cls), name) is not MISSING


def member(m: Machine, cls: Value, name: str, after: Value = None) -> tuple[Any, Any]:
    """(the real member of a class, a function that loads it or one of its attributes)"""
    if type(cls) is not External:
        real = paths.member(real_of(cls), name, real_of(after))
        return real, lambda part=None: static.adopt(m, getattr(real, part) if part else real)
    if not has_member(m, cls, name):
        return MISSING, None
    inputs = m.inputs
    step = (
        inputs.step(_class_step(m, cls, after), "inherited", (name, cls.step))
        if after
        else inputs.step(cls.step, "member", name)
    )
    inputs.observe(step, "type")
    return inputs.real(
        step
    ), lambda part=None: inputs.child(step, "attribute", part) if part else inputs.load(step, name)


def _class_step(m: Machine, cls: External, base: Value) -> int:
    """A path to one of the bases of a class."""
    if type(base) is External:
        return base.step
    bases = m.inputs.step(cls.step, "attribute", "__mro__")
    return m.inputs.step(bases, "item", cls.real.__mro__.index(base))


def bind(m: Machine, owner: Value, cls: Value, name: str, after: Value = None) -> Value:
    """A class's member, as its instance `owner` sees it. `owner` is `None` for the class itself."""
    real, load = member(m, cls, name, after)
    if real is MISSING:
        return MISSING
    if type(cls) is External and not _is_class_data(real, name):
        live.require_member(m, cls, name, real)
    if name == "__new__" and isinstance(real, types.BuiltinFunctionType):
        return Intrinsic(descriptors.blank)
    if real is type.__dict__["__call__"]:
        return Intrinsic(
            lambda m, /, *args, **kwargs: descriptors.construct(m, owner, args, kwargs)
        )
    if isinstance(real, staticmethod | classmethod):
        return (
            load("__func__")
            if isinstance(real, staticmethod)
            else Partial(load("__func__"), (cls,))
        )
    if descriptors.has_own(type(real), "__get__") and not libraries.is_library(type(real)):
        return descriptors.run(m, load(), "__get__", owner, cls)
    if type(cls) is External and after is None and _is_class_data(real, name):
        holder = getattr(owner, "step", None)
        return live.read(m, cls.step if holder is None else holder, "attribute", name, load())
    if owner is None:
        return load()
    if getattr(real, "__objclass__", None) is np.ndarray and array_classes.is_instance(owner):
        return array_classes.member(m, owner, real)
    if subclasses.is_inherited(real) and real.__name__ not in OBJECT_HOOKS:
        return subclasses.bound(owner, real.__name__)
    if name in OBJECT_HOOKS and not isinstance(real, types.FunctionType | Closure):
        return Partial(Intrinsic(OBJECT_HOOKS[name]), (owner,))
    if isinstance(real, functools.partialmethod):
        keywords = containers.content(m, load("keywords"))
        return Partial(load("func"), (owner, *load("args")), keywords)
    if type(real) is types.GetSetDescriptorType and name == "__dict__":
        return _attributes(m, expect(Cell, owner))
    if isinstance(real, property):
        return calls.call(m, load("fget"), [owner])
    if isinstance(real, functools.cached_property):
        value = calls.call(m, load("func"), [owner])
        assigning.store(m, expect(Cell, owner), name, value)
        return value
    if isinstance(real, types.MemberDescriptorType):
        return MISSING
    if real is object.__init__:
        if descriptors.has_own(real_of(cls), "__new__") or array_classes.is_class(real_of(cls)):
            return Intrinsic(lambda m, /, *args, **kwargs: None)  # `__new__` has taken them
        return Intrinsic(lambda m: None)
    if type(real) is Closure or (callable(real) and hasattr(type(real), "__get__")):
        return Partial(load(), (owner,))
    if hasattr(type(real), "__get__"):
        m.refuse(f"`{name}` is a descriptor of a kind that is not supported.", "Use a property.")
    return load()


def _is_class_data(real: Any, name: str) -> bool:
    is_fixed = name.startswith("__") or callable(real) or isinstance(real, enum.Enum)
    return not is_fixed and not hasattr(type(real), "__get__")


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
    elif (known := opaque_class(owner)) is not None:
        cls = known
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
        no_attribute(m, owner, name)
    return value


def no_attribute(m: Machine, owner: Value, name: str) -> NoReturn:
    is_untyped = is_array(owner) and arrays.type_of(owner) == ANY_ARRAY
    if is_untyped and not (m.in_library or m.in_package or m.attempts):
        m.refuse("this may be an item of an object array.", "Use a list.", True)
    m.throw(AttributeError(f"{opaque.describe(m, owner)} has no attribute {name!r}"))


def _is_method(cls: type, name: str) -> bool:
    """An accessor, such as `Series.dt`, is a class when it is read from its owner's."""
    member = getattr(cls, name, None)
    return callable(member) and not isinstance(member, type)


def find(m: Machine, owner: Value, name: str) -> Value:
    owner = m.resolve(owner)
    if name == "__class__" and (cls := class_of(m, owner)) is not None:
        return cls
    if name in ("__cause__", "__context__") and not m.in_package:
        m.refuse(f"`{name}` of an exception is not kept.", "Keep that exception in a variable.")
    if name == "f_locals" and not m.in_package:
        m.refuse("a frame would be one of the generated code.", "Pass the variables.", final=True)
    if is_array(owner):
        return _of_array(m, owner, name)
    if is_cell(owner, "object"):
        if descriptors.has_own(real_of(owner.cls), "__getattribute__"):
            return special_methods.special(m, owner, "getattribute", name)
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
        cls = type(tables.example(m, owner)) if labelled.is_labelled(m, owner) else cls
        if cls is not None and libraries.is_library(cls) and _is_method(cls, name):
            return Lazy("method", (owner, name))
        return opaque.operate(m, getattr, [owner, name])
    if is_lazy(owner, "super"):
        instance, after = owner.parts
        on_class = isinstance(real_of(instance), type) and not issubclass(real_of(after), type)
        return bind(
            m,
            None if on_class else instance,
            instance if on_class else class_of(m, instance),
            name,
            after,
        )
    if type(owner) is slice or containers.is_range(owner):
        parts = containers.range_bounds(owner)
        if name in ("start", "stop", "step"):
            return parts[("start", "stop", "step").index(name)]
    if type(owner) is Closure and owner.attributes and name in m.fields(owner.attributes).keys:
        return find(m, owner.attributes, name)
    if type(owner) is Closure and name in ("__name__", "__wrapped__"):
        if owner.wrapped is not None:
            return owner.wrapped if name == "__wrapped__" else get(m, owner.wrapped, name)
        return owner.definition.name if name == "__name__" else MISSING
    if type(owner) is Closure and owner.wrapped is None and not hasattr(find, name):
        return MISSING
    if type(owner) is Stream or is_lazy(owner, "range", *iteration.ITERATORS):
        if not any(hasattr(cls, name) for cls in (types.GeneratorType, range)):
            return MISSING
    if not is_constant(owner):
        m.refuse(
            f"`.{name}` of {opaque.describe(m, owner)} is not supported.", "Do without it here."
        )
    if isinstance(owner, np.ufunc):
        families.load("numpy")
        if name in registry.UFUNC_METHODS:
            return Partial(Intrinsic(library_calls.ufunc_method), (owner, name))
    if m.reads_program and not libraries.is_library(type(owner)):  # a member of an enum
        return m.inputs.child(m.inputs.constants[id(owner)], "attribute", name)
    if type(owner) is frozenset and hasattr(set, name) and not hasattr(owner, name):
        m.retry(Strategy.REAL_SETS.at())
    real = getattr(owner, name, MISSING)
    if isinstance(owner, types.ModuleType):
        is_mutable = type(real) in (list, dict, set) or real is os.environ  # such as `sys.argv`
        if m.reads_program and (is_mutable or reading.is_opened(m, real)):
            return m.inputs.child(m.inputs.step(-1, "module", owner.__name__), "attribute", name)
        libraries.note_name(owner, name, real)
        live.require_unpatched(m, owner, name)
        real = devices.as_numpy(m.inputs, real) if m.reads_program else real
    elif callable(real) and not isinstance(real, type) and not libraries.find_name(real):
        return Lazy("method", (owner, name))
    return static.adopt(m, real)


def _of_array(m: Machine, owner: Value, name: str) -> Value:
    kind = arrays.type_of(owner)
    if hasattr(type, name) and not has_member(m, np.ndarray, name):  # only classes have this
        return MISSING
    if kind.weak and not m.in_library and not hasattr(PYTHON_CLASSES[kind.kind], name):
        # A float that the caller passes acts as NumPy's, but not one that the program makes.
        made = any(n.op is TO_PYTHON or n.op.on_python_numbers for n in _makers(m, owner))
        if made or not (type(owner) is Var and m.transforms):
            return MISSING
    if kind.weak and name in ("real", "imag"):
        for request in roots_behind(m, owner):
            m.request(request)
    if (found := arrays.attribute(m, owner, name)) is not None:
        return found
    if name in registry.ATTRIBUTES:
        return calls.call(m, registry.ATTRIBUTES[name], [owner])
    if name in ("flags", "strides"):
        return layouts.attribute(m, owner, name)
    if callable(getattr(float if kind.weak and hasattr(float, name) else np.ndarray, name, None)):
        return Lazy("method", (owner, name))
    if name in ("nbytes", "device"):
        return calls.call(m, prelude.array_attribute, [owner, name])
    if hasattr(np.ndarray, name):
        m.refuse(
            f"`.{name}` depends on where the array lies in memory, which transforms do not keep.",
            "Do without it, or look at it outside the transformed function.",
        )
    return _of_number(m, owner, name)


def _of_number(m: Machine, owner: Value, name: str) -> Value:
    """A member that arrays lack, and that a number's own class may have."""
    cls = class_of(m, owner)
    if not any(hasattr(c, name) for c in ([cls] if cls else [int, np.int64, np.float64])):
        return MISSING
    if cls is None or name not in ("bit_length", "bit_count"):
        return opaque.operate(m, getattr, [owner, name])
    if is_constant(owner):
        return Intrinsic(lambda m: getattr(owner, name)())
    operand = indexing.as_integer(m, owner)
    return Intrinsic(
        lambda m: opaque.call(m, python.CONSTANT_CALL, getattr(cls, name), [operand], INT)
    )


def roots_behind(m: Machine, number: Value) -> list[Request]:
    """What would follow the fractional powers that may have made a Python float complex."""
    powers = (node for node in _makers(m, number) if node.op is POWER)
    roots = (node.origin for node in powers if arrays.type_of(node.args[1]).kind == "f")
    return [Strategy.COMPLEX_ROOT.at((origin.file, origin.line)) for origin in roots]


def settle_powers(m: Machine, number: Value) -> None:
    """This is about to get the dtype of its type, which a power of ints may not have."""
    for node in _makers(m, number):
        if node.op is POWER and type(node.args[1]) is Var and node.result.type == INT:
            m.request(Strategy.COMPLEX_ROOT.at((node.origin.file, node.origin.line)))


def _makers(m: Machine, number: Value) -> Iterator[Node]:
    """The arithmetic on Python numbers that has led to this one."""
    seen, stack = set(), [number]
    while stack:
        node = m.definers.get(stack.pop())
        if node is not None and node not in seen and node.op.elementwise:
            seen.add(node)
            yield node
            stack += [v for v in node.operands if getattr(v.type, "weak", False)]


def _of_instance(m: Machine, owner: Cell, name: str) -> Value:
    fields = m.fields(owner).items()
    if name == "__dict__":
        return _attributes(m, owner)
    if (
        name in fields
        and not descriptors.hides_instance(owner.cls, name)
        and _is_there(m, fields[name])
    ):
        value = m.force(fields[name])
        if owner.step is not None:
            return live.read(m, owner.step, "attribute", name, value)
        return value
    if (slot := variable_of(m, owner.cls, name)) is not None:
        return live.current(m, slot, m.get(slot))
    found = bind(m, owner, owner.cls, name)
    if found is MISSING and has_member(m, owner.cls, "__getattr__"):
        return special_methods.special(m, owner, "getattr", name)
    if found is MISSING and owner.step is not None and not m.in_library:
        live.require_absent(m, owner.step, name)
    if found is MISSING and labelled.is_stand_in(owner):
        return labelled.missing_member(m, owner, name)
    if found is MISSING and stands_for(owner) and name not in libraries.CHANGING:
        real = opaque.reify(m, owner)
        if callable(getattr(stands_for(owner), name, None)):
            return Lazy("method", (real, name))
        found = opaque.operate(m, getattr, [real, name])
        m.detached[found] = owner
        return found
    if found is MISSING and hasattr(stands_for(owner) or prelude.STAND_INS.get(owner.cls), name):
        m.resorts.append(Strategy.ESCAPE.at(owner.site))
        m.refuse(
            f"`.{name}` of {opaque.describe(m, owner)} is not supported.", "Write it as a loop."
        )
    return found


def _is_there(m: Machine, value: Value) -> bool:
    """Whether an attribute has been assigned on this path."""
    return not may_be_unbound(m.narrow(value)) or m.resolve(value) is not UNBOUND


def _attributes(m: Machine, owner: Cell) -> Cell:
    """`owner.__dict__`. A change to it is a change to the object."""
    fields = containers.content(m, owner).items()
    hidden = {
        k: fields.pop(k)
        for k in (subclasses.ITEMS, *kinds.slots(real_of(owner.cls)))
        if k in fields
    }
    table = m.cell("dict", Fields.of(fields), name="__dict__")

    def put_back(m: Machine) -> Cell:
        content = m.heap[table]
        m.set(owner, Fields.of(hidden | expect(Fields, content).items()))
        m.heap[table] = content
        return owner

    table.home = put_back
    m.heap.link(table, owner, None)
    return table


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
    if not has_member(m, cls, name):
        return MISSING
    kind = owner.kind if type(owner) is Cell else "tuple"
    defined = prelude.DICT if kind == "dict" else prelude.LIST
    method = builtins.METHODS.get((kind, name)) or defined.get(name)
    method = prelude.COUNTER.get(name, method) if cls is collections.Counter else method
    if method is None:
        m.resorts += [Strategy.ESCAPE.at(owner.site)] if type(owner) is Cell else []
        m.refuse(f"{cls.__name__}.{name} is not supported.", "Write it as a loop.")
    return Partial(method, (owner,))


def _of_external(m: Machine, owner: External, name: str) -> Value:
    real, inputs = owner.real, m.inputs
    if isinstance(real, types.ModuleType):
        namespace = inputs.shared(inputs.step(owner.step, "attribute", "__dict__"))
        value = namespaces.read_global(m, namespace, name)
        if _is_there(m, value):
            return value
        is_there = inputs.observe(owner.step, "has attribute", name)  # it may load lazily
        return inputs.child(owner.step, "attribute", name) if is_there else MISSING
    if name == "_make" and structure.is_namedtuple(real):
        return Intrinsic(
            lambda m, items: instances.record(
                m, owner, containers.unpack(m, items, len(real._fields)), {}
            )
        )
    if instances.is_enum(owner) and name in real.__members__:
        return inputs.child(owner.step, "attribute", name)
    if name == "cache_info" and type(real) is memoised.MEMOISED:  # it counts the real calls
        m.retry(Strategy.GENERATOR.at(real))
    if type(real) is np.recarray and not hasattr(np.recarray, name):
        if (column := opaque.field(m, owner, name)) is not None:
            return column
    if (slot := variable_of(m, owner, name)) is not None:
        return live.current(m, slot, m.get(slot))
    if isinstance(real, type) and name not in CLASS_ATTRIBUTES and has_member(m, owner, name):
        return bind(m, None, owner, name)
    if descriptors.is_descriptor(real) and has_member(m, class_of(m, owner), name):
        if isinstance(paths.member(type(real), name), types.FunctionType):
            return bind(m, owner, class_of(m, owner), name)
    if not inputs.observe(owner.step, "has attribute", name):
        may_appear = not m.in_library and library_objects.may_change(m, owner)
        return opaque.operate(m, getattr, [owner, name]) if may_appear else MISSING
    if _is_method(type(real), name):
        return Lazy("method", (owner, name))
    if callable(real) or m.in_library or descriptors.is_descriptor(real):
        return library_objects.attribute(m, owner, name)
    return library_objects.look_up(m, owner, name)


def variable_of(m: Machine, owner: Value, name: str) -> Cell | None:
    """The variable for an attribute of a class or function, if the program assigns to it."""
    if type(owner) is not External or not m.tried(Strategy.ASSIGNED, name):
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


def plain_get(m: Machine, owner: Value, name: Value) -> Value:
    """`object.__getattribute__`"""
    name = static.static(m, name)
    if not is_cell(owner, "object"):
        m.refuse("`__getattribute__` of this object is not supported.", "Use `getattr`.")
    if (found := _of_instance(m, owner, name)) is MISSING:
        m.throw(AttributeError(f"{opaque.describe(m, owner)} has no attribute {name!r}"))
    return found


OBJECT_HOOKS: dict[str, Callable[..., Value]] = {
    "__getattribute__": plain_get,
    "__setattr__": assigning.plain_put,
    "__delattr__": lambda m, owner, name: assigning.plain_delete(m, owner, static.static(m, name)),
}
