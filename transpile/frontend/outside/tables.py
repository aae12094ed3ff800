"""Looking into tables and files of data while compiling, to learn the types of what they hold.

A look is *read ahead* if nothing that the program has done can change its result. It is then a step
of the inputs, taken before each call and guarded like an argument. Any other look stays in the
code. Tried on the first item of each loop, it gives an *example*, whose class the code checks.
"""

from __future__ import annotations

import operator
import os
import pathlib
import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile.frontend.calling import calls
from transpile.frontend.model import arrays, dicts, static
from transpile.frontend.outside import columns, namespaces
from transpile.frontend.state import libraries
from transpile.frontend.state.machine import Access, Machine
from transpile.frontend.state.strategies import Strategy
from transpile.frontend.state.values import (
    UNBOUND,
    Cell,
    Columns,
    External,
    Keywords,
    Ref,
    Value,
    is_cell,
    is_constant,
    is_lazy,
)
from transpile.guards import paths
from transpile.ir import Node, Operand, Var, expect
from transpile.ir.control import COND
from transpile.ir.nodes import map_variables
from transpile.ir.types import is_numeric
from transpile.limits import FEW_ITERATIONS
from transpile.ops import python
from transpile.ops.elementwise import OPERATORS
from transpile.ops.lists import LIST_GET
from transpile.packages import package_of

PACKAGES = ("pandas", "xarray")
# Methods of their objects that only read.
METHODS = frozenset(
    """abs add all any asfreq assign astype between bfill clip copy corr count cov cumprod cumsum
    diff div dot drop drop_duplicates dropna ewm expanding ffill fillna first get get_group groupby
    head interpolate isel isin isna isnull item items iterrows itertuples last loc max mean median
    min mul notna notnull nunique pct_change pivot pow prod quantile rank reindex rename resample
    reset_index rolling round sel set_index shift sort_index sort_values sortby squeeze stack std
    sub sum tail to_dict to_frame to_list to_numpy to_series tolist total_seconds transpose unique
    unstack var where""".split()
)
# These call the user's code, so they are never tried. Mostly they give an object like their own.
MAPPING_METHODS = frozenset("apply map pipe transform".split())
# Functions that read a file, given its path.
LOADERS = {
    "numpy": frozenset("fromfile genfromtxt load loadtxt".split()),
    "pandas": frozenset("read_csv read_excel read_feather read_parquet read_table".split()),
    "xarray": frozenset("load_dataarray load_dataset".split()),
}
NOT_READING = frozenset("allow_pickle chunksize converters inplace iterator mmap_mode out".split())
LOOKS = (
    getattr,
    len,
    list,
    np.asarray,
    operator.getitem,
    operator.and_,
    operator.or_,
    operator.invert,
)
ITERATING = (enumerate, iter, list, next, reversed, rt.unpack, tuple, zip)


class _Unknown(Exception):
    pass


def _is_table(real: Any) -> bool:
    """Whether this is a table, a part of one, or a way to a file."""
    if isinstance(real, np.lib.npyio.NpzFile | pathlib.PurePath):
        return True
    from_packages = any(package_of(base) in PACKAGES for base in type(real).__mro__)
    return from_packages and not hasattr(type(real), "__next__")


def _is_loader(function: Any) -> bool:
    return getattr(function, "__name__", None) in LOADERS.get(package_of(function), ())


def _only_reads(function: Any, args: Sequence[Any], kwargs: Keywords) -> bool:
    """Whether this call on real objects is one of those that are listed."""
    if not NOT_READING.isdisjoint(kwargs):
        return False
    if _is_loader(function):
        is_path = len(args) == 1 and isinstance(args[0], str | os.PathLike)
        return is_path and os.path.isfile(args[0])
    if _is_table(getattr(function, "__self__", None)):
        return function.__name__ in METHODS and not any(map(callable, args[1:]))
    if isinstance(function, np.ufunc):
        return len(args) == function.nin and any(map(_is_table, args))
    return function in (*LOOKS, *OPERATORS.values()) and any(map(_is_table, args))


def variables_of_query(m: Machine, function: Value, args: Sequence[Value]) -> Keywords:
    """The keyword with the variables that pandas would look for in its caller's frame."""
    owner, name = function.parts if is_lazy(function, "method") else (None, "")
    if getattr(function, "__name__", "") == "eval" and package_of(function) == "pandas":
        pattern = r"[^\W\d]\w*"
    elif name in ("query", "eval") and _is_table(example(m, owner)):
        pattern = r"(?<=@)\w+"
    else:
        return {}
    words = re.findall(pattern, static.static(m, args[0], "this expression")) if args else ()
    cells = {word: namespaces.find_cell(m, word) for word in words}
    found = {
        word: m.get(cell) if cell else namespaces.read_global(m, m.frame.module, word)
        for word, cell in cells.items()
    }
    known = {word: value for word, value in found.items() if value is not UNBOUND}
    return {"local_dict": dicts.new(m, known)} if known else {}


# Reading ahead


def _is_disturbed(m: Machine) -> bool:
    """Whether the program may have changed a table or a file."""
    writes = m.accesses[Access.ANYTHING] or m.accesses[Access.BLIND_WRITE]
    return bool(writes) or any(c.kind == "array" and c.step is not None for c in m.written)


def _list_behind(m: Machine, value: Value) -> Any:
    """The list among the inputs that this is an item of, or `None`."""
    node = m.definers.get(value) if type(value) is Var else None
    step = m.inputs.step_of.get(node.args[0]) if node and node.op is LIST_GET else None
    return None if step is None else m.inputs.real(step)


def _is_listed_text(m: Machine, value: Value) -> bool:
    items = _list_behind(m, value)
    return bool(items) and type(items[0]) is str and len(items) <= FEW_ITERATIONS


class _Call:
    """A call as the source of a step, with `{k}` for the steps that it reads."""

    def __init__(self, m: Machine) -> None:
        self.m = m
        self.steps: list[int] = []

    def step(self, number: int) -> tuple[Any, str]:
        self.steps.append(number)
        return self.m.inputs.real(number), f"{{{len(self.steps) - 1}}}"

    def function(self, function: Value) -> tuple[Any, str]:
        if is_lazy(function, "method") and type(function.parts[0]) is External:
            (owner, source), name = self.operand(function.parts[0]), function.parts[1]
            if name in METHODS and _is_table(owner):
                return getattr(owner, name), f"{source}.{name}"
        elif callable(function) and (named := libraries.find_name(function)):
            number = self.m.inputs.step(-1, "module", named.module)
            for name in named.path.split("."):
                number = self.m.inputs.step(number, "attribute", name)
            return self.step(number)
        raise _Unknown

    def operand(self, value: Value) -> tuple[Any, str]:
        m = self.m
        value = m.resolve(m.force(value))
        if type(value) is External and _is_table(value.real):
            return self.step(value.step)
        if type(value) is Var and value in m.inputs.step_of and hasattr(value.type, "rank"):
            return self.step(m.inputs.step_of[value])
        if type(value) is Ref and not value.path and type(m.get(value.cell)) is Var:
            return self.operand(m.get(value.cell))
        if type(value) is slice:
            parts, source = self.operand((value.start, value.stop, value.step))
            return slice(*parts), f"slice{source}"
        if is_cell(value, "list") and value.step is not None and value not in m.written:
            if type(m.get(value)) is Columns:
                return self.step(value.step)
        if _is_listed_text(m, value):  # such as the name of a column, which unrolling would show
            m.retry(Strategy.FIXED_DATA.at())
        if type(value) is tuple or is_cell(value, "list"):
            return self._sequence(value)
        if value is float or value is int or value is np.float64 or value is np.float32:
            value = np.dtype(value).name
        is_finite = type(value) is float and np.isfinite(value)
        if value is None or is_finite or type(value) in (str, int, bool):
            return value, repr(value).replace("{", "{{").replace("}", "}}")
        raise _Unknown

    def constant(self, value: Value) -> str:
        """The source for a literal, or for a class or a function that has a name."""
        value = self.m.resolve(value)
        if type(value) is External and isinstance(value.real, type):
            return self.step(value.step)[1]
        if not is_constant(value):
            raise _Unknown
        if paths.is_literal(value):
            return repr(value).replace("{", "{{").replace("}", "}}")
        return self.function(value)[1]

    def _sequence(self, value: Value) -> tuple[Any, str]:
        items = value if type(value) is tuple else self.m.get(expect(Cell, value))
        if type(items) is not tuple:
            raise _Unknown
        parts = [self.operand(item) for item in items]
        reals, source = [real for real, _ in parts], "".join(f"{text}, " for _, text in parts)
        return (reals, f"[{source}]") if type(value) is Cell else (tuple(reals), f"({source})")


def constant_call(
    m: Machine, function: External, args: Sequence[Value], kwargs: Keywords
) -> int | None:
    """The step that makes this call before the function runs, if its arguments are constants."""
    call = _Call(m)
    try:
        texts = [call.constant(arg) for arg in args]
        texts += [f"**{{{{{call.constant(k)}: {call.constant(v)}}}}}" for k, v in kwargs.items()]
        source = f"{call.step(function.step)[1]}({', '.join(texts)})"
        return m.inputs.step(function.step, "call", (source, tuple(call.steps), 0))
    except Exception:  # the program will raise it, if it comes here
        return None


def read_ahead(m: Machine, function: Value, args: Sequence[Value], kwargs: Keywords) -> Value:
    """The result of a look into a table or a file, as an input; or `None`."""
    parts = [*args, function.parts[0]] if is_lazy(function, "method") else args
    is_look = any(type(x) is External and _is_table(x.real) for x in parts)
    if not m.reads_program or not (is_look or _is_loader(function)):
        return None
    if m.tried(Strategy.READ_IN_PLACE) or _is_disturbed(m):
        return None
    call = _Call(m)
    try:
        real, callee = call.function(function)
        given = [call.operand(arg) for arg in args]
        named = {key: call.operand(value) for key, value in kwargs.items() if key.isidentifier()}
    except _Unknown:
        return None
    if len(named) < len(kwargs) or not _only_reads(real, [x for x, _ in given], dict(named)):
        return None
    texts = [*(text for _, text in given), *(f"{key}={x[1]}" for key, x in named.items())]
    source = f"{callee}({', '.join(texts)})"
    if real is operator.getitem:
        source = f"{texts[0]}[{texts[1]}]"
    elif real is getattr and given[1][0].isascii() and given[1][0].isidentifier():
        source = f"{texts[0]}.{given[1][0]}"
    if is_iterator := getattr(real, "__name__", "") in ("items", "itertuples"):
        source = f"listed({source})"
    try:
        step = m.inputs.step(-1, "call", (source, tuple(call.steps), len(m.inputs.routes)))
    except Exception:  # the program will raise it, if it comes here
        return None
    is_list = type(m.inputs.real(step)) is list
    if not (columns.are_worthwhile(m.inputs, step) if is_list else _is_data(m.inputs.real(step))):
        return None
    m.inputs.reads_ahead_in_blocks |= bool(m.open)
    name = _name(m, given, call.steps)
    m.inputs.names[step] = f"{name}_values" if real is np.asarray else name
    value = m.inputs.load(step)
    if type(value) is Ref and (_is_loader(real) or kwargs.get("copy") is True):
        return arrays.fresh(m, arrays.read(m, value), arrays.layout_of(value))
    if is_list and not is_iterator and type(m.inputs.real(step)[0]) is not dict:
        return calls.call(m, list, [value])  # the program's own, to change as it likes
    return calls.call(m, iter, [value]) if is_iterator else value


def as_items(m: Machine, value: Value) -> Value:
    """What to loop over in place of this. For a column of a table, that is a list of its items."""
    is_column = type(value) is External and _is_table(value.real)
    if is_column and getattr(expect(External, value).real, "ndim", None) == 1:
        return read_ahead(m, list, [value], {}) or value
    return value


def _is_data(real: Any) -> bool:
    if isinstance(real, np.ndarray | np.number):
        return libraries.is_array(np.asanyarray(real)) and is_numeric(real.dtype)
    is_shape = type(real) is tuple and all(type(size) is int for size in real)
    return is_shape or type(real) in (int, float) or _is_table(real)


def _name(m: Machine, given: Sequence[tuple[Any, str]], steps: Sequence[int]) -> str:
    """A column is named after its key, and anything else after the table that it comes from."""
    keys = [x for x, _ in given[1:] if type(x) is str and x not in ("values", "iloc", "loc", "T")]
    if keys:
        return keys[0]
    tables = [step for step in steps if _is_table(m.inputs.real(step))]
    return m.inputs.name(tables[0]) if tables else "data"


def check_reads(m: Machine) -> None:
    """Have the looks stay in the code if a write may come before one, or goes through one."""
    inputs = m.inputs
    changed = [c.step for c in inputs.cells if c in m.written and c.kind != "variable"]
    is_written = any(
        step is not None and inputs.route(step)[0][0] == "call"
        for step in (*changed, *inputs.left_to_python)
    )
    if is_written or (inputs.reads_ahead_in_blocks and _is_disturbed(m)):
        m.request(Strategy.READ_IN_PLACE.at())


# Examples


def example(m: Machine, value: Value) -> Any:
    """A real object like the one that this unknown object will be, or `None`."""
    if type(value) is External:
        return value.real
    if type(value) is not Var or not m.reads_program:
        return None
    if value not in m.inputs.examples:
        m.inputs.examples[value] = _find_example(m, value)
    return m.inputs.examples[value]


def _find_example(m: Machine, var: Var) -> Any:
    if var in m.inputs.step_of:
        return m.inputs.real(m.inputs.step_of[var])
    if getattr(var.type, "rank", None) == 0:
        return 0 if var.type.kind == "i" else 1.0  # type: ignore[union-attr]
    node = m.definers.get(var)
    if node is None or hasattr(var.type, "rank"):
        return None
    if items := _list_behind(m, var):
        return items[0]
    if node.op is COND:
        sides = (example(m, block.results[node.results.index(var)]) for block in node.blocks)
        return next((found for found in sides if found is not None), None)
    if node.op not in python.CALLS:  # such as a list of tables, or an item of one
        return example(m, node.operands[0]) if node.operands and not node.blocks else None
    try:
        with warnings.catch_warnings(action="ignore"):
            found = _tried(m, node)
    except Exception:
        return None
    return found[node.results.index(var)] if len(node.results) > 1 and found else found


def _tried(m: Machine, node: Node) -> Any:
    """The result of a kept call on examples, if it only reads tables."""
    parts, keywords = node.args, dict(node.kwargs)
    if parts[0] == libraries.find_name(rt.call_reading):
        callee, given, keywords = m.definers[parts[1]].args[0]
        parts = (callee, *given)
    function, *args = _real(m, parts)
    kwargs = _real(m, keywords)
    if function in ITERATING:
        return _first_items(m, function, node, args)
    if _is_table(owner := getattr(function, "__self__", None)):
        if function.__name__ == "apply" and kwargs.get("axis") in (1, "columns"):
            return function.__self__.iloc[:, 0]
        if function.__name__ in MAPPING_METHODS:
            return owner
    if function in (getattr, operator.getitem) and isinstance(args[0], tuple | list):
        return function(*args)  # a row, or a group with its name
    if not _only_reads(function, args, kwargs):
        return None
    try:
        return function(*args, **kwargs)
    except Exception:  # an array that is not known has `None` for its example
        is_elementwise = isinstance(function, np.ufunc) or function in OPERATORS.values()
        if is_elementwise or (function is operator.getitem and args[1] is None):
            return next(filter(_is_table, args))
        raise


def _first_items(m: Machine, function: Any, node: Node, args: list[Any]) -> Any:
    """An iterator's example is the list of its first item, so that nothing is used up."""
    source = node.args[1]
    is_own = type(source) is Var and source not in m.inputs.step_of
    if not (_is_table(args[0]) or isinstance(args[0], list | tuple) or is_own):
        return None
    if function is next:
        return args[0][0]
    if function in (tuple, rt.unpack):
        return tuple(args[0])
    return [next(iter(args[0] if function in (iter, list) else function(*args)))]


def _real(m: Machine, operand: Operand) -> Any:
    return libraries.resolve_names(map_variables(lambda var: example(m, var), operand))
