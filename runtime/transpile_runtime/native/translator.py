"""From the source of a kernel to LLVM instructions.

Kernels are written in a small part of Python: assignments, `if`, `while`, `for` over a `range`,
arithmetic, indexing and calls. `nt.side_by_side` is a `range` whose loop is vectorised whatever
LLVM expects to gain. The body of a `for` over `nt.shared` is a function that threads call: it has
a `work` of its own, and what it assigns is its own too.

A variable keeps the type of its first value. A call of a `Primitive` emits instructions. Any other
function is a *routine* in the same language, and is written out in place. A test that is known
while compiling leaves only the side that it picks.

A kernel *gives up* by returning a status other than 0. Its caller then runs NumPy instead.
"""

from __future__ import annotations

import ast
import builtins
import linecache
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from types import FunctionType
from typing import Any

import numpy as np

from transpile_runtime.native import arithmetic, complexes, primitives, values
from transpile_runtime.native.assembly import Function
from transpile_runtime.native.primitives import Outlined, Primitive
from transpile_runtime.native.values import ADDRESS, BOOL, INT, Complex, Number, Pointer, Value

SHORT_STEP = 1 << 16  # a longer one may take a counter past the end of the integers
# Unrolling a loop of unknown length costs much time to compile, and gains little.
LOOP_HINTS = ['!{!"llvm.loop.unroll.runtime.disable"}']
# So does taking several vectors a turn, unless the body is short.
IN_PAIRS = '!{!"llvm.loop.interleave.count", i32 2}'
SHORT_BODY = 120  # instructions
SYMBOLS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.LShift: "<<",
    ast.RShift: ">>",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.BitXor: "^",
    ast.And: "&",
    ast.Or: "|",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}
ROUTINES = {"//": arithmetic.floor_divide, "%": arithmetic.remainder, "**": arithmetic.power}
BUILTINS: dict[Any, Any] = {
    abs: arithmetic.absolute,
    complex: primitives.make_complex,
    max: primitives.maximum,
    min: primitives.minimum,
}


@dataclass
class Definition:
    tree: ast.FunctionDef
    assignments: Counter[str]  # how often each local name is bound
    mentioned: list[str]


@lru_cache(maxsize=16)
def _definitions(text: str) -> dict[str, ast.FunctionDef]:
    return {node.name: node for node in ast.parse(text).body if isinstance(node, ast.FunctionDef)}


@lru_cache(maxsize=256)
def _definition(function: FunctionType, text: str) -> Definition:
    text = text or "".join(linecache.getlines(function.__code__.co_filename, function.__globals__))
    if function.__name__ not in _definitions(text):
        raise OSError(f"the source of {function.__name__} cannot be read")
    return _counted(_definitions(text)[function.__name__])


def _counted(tree: ast.FunctionDef) -> Definition:
    bound = Counter(arg.arg for arg in tree.args.args)
    mentioned: dict[str, None] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            mentioned[node.id] = None
            if isinstance(node.ctx, ast.Store):
                bound[node.id] += 1
        elif isinstance(node, ast.Nonlocal):
            bound.update(node.names)
    return Definition(tree, bound, list(mentioned))


@dataclass
class Variable:
    """A value on the stack, which LLVM moves to registers."""

    like: Value
    places: list[Number]  # each has the dtype of what it holds

    @staticmethod
    def of(f: Function, value: Value) -> Variable:
        parts = values.leaves(f, value)
        return Variable(value, [Number(f.variable(x.kind), x.dtype) for x in parts])

    def read(self, f: Function) -> Value:
        parts = [Number(f.compute(f"load {x.kind}, ptr {x.ref}"), x.dtype) for x in self.places]
        return values.rebuild(self.like, iter(parts))

    def write(self, f: Function, value: Value) -> None:
        if not isinstance(value, Pointer | tuple):
            dtype = values.dtype_of(self.like)
            if values.common_dtype(Number("", dtype), value) != dtype:
                raise TypeError(f"a {values.dtype_of(value)} is assigned to a {dtype} variable")
            value = values.convert(f, value, dtype)
        for part, place in zip(values.leaves(f, value), self.places, strict=True):
            f.do(f"store {place.kind} {part.ref}, ptr {place.ref}")


@dataclass(eq=False)
class Closure:
    """A function inside a kernel. It takes integers, and is handed what it uses of its caller's."""

    function: Function
    read: list[str]
    nonlocals: list[str]


class Translator:
    """Writes calls into one LLVM function. `scope` and `source` are the kernel module's."""

    def __init__(self, f: Function, scope: dict[str, Any], source: str) -> None:
        self.f, self.scope, self.source = f, scope, source

    def call(self, callee: Any, *args: Value) -> Value:
        callee = BUILTINS.get(callee, callee)
        if isinstance(callee, Primitive):
            return callee.emit(self, *args)
        if isinstance(callee, Outlined):
            return self.call_outlined(self.outline(callee, args), args)
        if isinstance(callee, type):
            return values.convert(self.f, args[0], np.dtype(callee))
        source = self.source if callee.__globals__ is self.scope else ""
        return Frame(self, _definition(callee, source), callee.__globals__, {}).run(args)

    def outline(self, routine: Outlined, args: Sequence[Value]) -> Function:
        """The function by itself, for arguments of these types. It returns a status.

        A kernel's arrays do not overlap, and it is compiled for the Python numbers that it gets.
        """
        function = routine.function
        is_kernel = function.__globals__ is self.scope
        given = values.leaves(self.f, tuple(args), constants=not is_kernel)
        key = function, repr(values.rebuild(tuple(args), (x.dtype for x in given), not is_kernel))
        if key not in self.f.module.functions:
            work, *others = (x.kind for x in given)
            if is_kernel:
                others = [kind.replace("ptr", "ptr noalias") for kind in others]
            inner = self.f.module.define(
                key, function.__name__, "i64", [work, *others], routine.attributes
            )
            params = (Number(ref, x.dtype) for ref, x in zip(inner.args, given, strict=True))
            translator = Translator(inner, self.scope, self.source)
            translator.call(function, *values.rebuild(tuple(args), params, not is_kernel))
            translator.finish()
        return self.f.module.functions[key]

    def finish(self) -> None:
        if self.f.checks:
            self.call(primitives.settle)
        self.f.end("ret i64 0")

    def call_outlined(
        self, callee: Function, args: Sequence[Value], constants: bool = True
    ) -> None:
        given = ", ".join(map(str, values.leaves(self.f, tuple(args), constants)))
        status = self.f.compute(f"call i64 {callee.symbol}({given})")
        self.f.give_up_if(self.f.compute(f"icmp ne i64 {status}, 0"))

    def operate(self, symbol: str, a: Value, b: Value, may_wrap: bool = True) -> Value:
        if isinstance(a, str) and symbol == "+":
            return a + b
        if isinstance(a, Pointer):
            return Pointer(values.advance(self.f, a, b), a.dtype, (), a.region)
        if isinstance(a, Complex | complex) or isinstance(b, Complex | complex):
            return self.call(complexes.OPERATORS[symbol], a, b)
        if symbol in values.COMPARISONS:
            return values.compare(self.f, symbol, a, b)
        if symbol == "//" and type(a) is int and type(b) is int and b > 0:
            return a // b
        if symbol in ROUTINES:
            dtype = values.common_dtype(a, b)
            return self.call(ROUTINES[symbol], *(values.real(self.f, x, dtype) for x in (a, b)))
        return values.arithmetic(self.f, symbol, a, b, may_wrap)


class Frame:
    """One call of a kernel or a routine."""

    def __init__(
        self,
        translator: Translator,
        definition: Definition,
        scope: dict[str, Any],
        names: dict[str, Value],
    ) -> None:
        self.translator, self.f = translator, translator.f
        self.definition, self.globals, self.names = definition, scope, names
        self.depth = 0  # of loops and branches
        self.in_index = False  # where arithmetic is known not to overflow
        self.exits: list[str] = []  # the label after each open loop
        self.has_returned = False
        self.result: Value = None
        self.end = ""  # the label that an early `return` jumps to

    def run(self, args: Sequence[Value]) -> Value:
        for param, value in zip(self.definition.tree.args.args, args, strict=True):
            self.bind(param.arg, value)
        self.block(self.definition.tree.body)
        if self.end:
            self.f.begin(self.end)
        return self.result.read(self.f) if isinstance(self.result, Variable) else self.result

    def bind(self, name: str, value: Value) -> None:
        if name not in self.names:
            is_visible_everywhere = not self.depth or isinstance(value, values.CONSTANTS)
            if self.definition.assignments[name] == 1 and is_visible_everywhere:
                self.names[name] = value
                return
            self.names[name] = Variable.of(self.f, value)
        self.names[name].write(self.f, value)

    def block(self, body: list[ast.stmt]) -> None:
        for statement in body:
            if self.f.is_open and not self.has_returned:
                try:
                    self.statement(statement)
                except (TypeError, NameError) as error:
                    error.add_note(f"in {self.definition.tree.name}, line {statement.lineno}")
                    raise

    def nested(self, label: str, body: Callable[[], None], then: str) -> None:
        self.f.begin(label)
        self.depth += 1
        body()
        self.depth -= 1
        self.f.jump(then)

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign([target], value):
                self.assign(target, self.evaluate(value))
            case ast.AugAssign(target, op, value):
                self.assign(target, self.evaluate(ast.BinOp(target, op, value)))
            case ast.Expr(value):
                self.evaluate(value)
            case ast.If():
                self.branch(node)
            case ast.For(ast.Name(name), ast.Call(ast.Name("range"), bounds), body):
                self.count(name, [self.evaluate(bound) for bound in bounds], body)
            case ast.For(ast.Name(name), ast.Call(ast.Attribute(_, "side_by_side"), bounds), body):
                width = f'!{{!"llvm.loop.vectorize.width", i32 {self.f.module.vector_bits // 64}}}'
                self.count(name, [self.evaluate(bound) for bound in bounds], body, width)
            case ast.For(ast.Tuple(), ast.Call(routine, args)):
                given = [self.evaluate(arg) for arg in args]
                self.call(self.evaluate(routine), [*given, self.loop_body(node)])
            case ast.While(test, body):
                self.repeat(lambda: self.evaluate(test), lambda: self.block(body))
            case ast.Break():
                self.f.jump(self.exits[-1])
            case ast.Return(value):
                self.leave(value and self.evaluate(value))
            case ast.FunctionDef():
                self.define(node)
            case ast.Pass() | ast.Nonlocal():
                pass
            case _:
                raise SyntaxError(f"a kernel cannot hold `{ast.unparse(node)}`")

    def define(self, node: ast.FunctionDef) -> None:
        definition = _counted(node)
        nonlocals = [name for s in node.body if isinstance(s, ast.Nonlocal) for name in s.names]
        read = self.read_by(definition)
        outer = [self.evaluate(ast.Name(name)) for name in read]
        leaves = [*self.captured(read, nonlocals), *(Number("", INT) for _ in node.args.args)]
        inner = self.f.module.define(node, node.name, "i64", [x.kind for x in leaves])
        self.names[node.name] = Closure(inner, read, nonlocals)
        params = (Number(ref, x.dtype) for ref, x in zip(inner.args, leaves, strict=True))
        names = dict(zip(read, values.rebuild(tuple(outer), params, False), strict=True))
        for name in nonlocals:
            variable = self.names[name]
            places = [Number(next(params).ref, place.dtype) for place in variable.places]
            names[name] = Variable(variable.like, places)
        names[node.name] = self.names[node.name]
        translator = Translator(inner, self.translator.scope, self.translator.source)
        Frame(translator, definition, self.globals, names).run(list(params))
        translator.finish()

    def loop_body(self, node: Any) -> Value:
        """The body of a shared loop as a function, in which the arrays do not overlap."""
        own = [ast.arg(name) for name in ("work", *(name.id for name in node.target.elts))]
        params = ast.arguments([], own, None, [], [], None, [])
        definition = _counted(ast.FunctionDef("loop", params, node.body, []))  # type: ignore[call-overload]
        read = self.read_by(definition)
        outer = tuple(self.evaluate(ast.Name(name)) for name in read)
        captured = {x.ref: x for x in values.leaves(self.f, outer, False)}
        kinds = [x.kind.replace("ptr", "ptr noalias") for x in captured.values()]
        inner = self.f.module.define(
            object(), "loop", "i64", ["ptr", "i64", "i64", "i64", *kinds], "noinline"
        )
        passed = dict(zip(captured, inner.args[len(own) :], strict=True))
        parts = (Number(passed[x.ref], x.dtype) for x in values.leaves(self.f, outer, False))
        names = dict(zip(read, values.rebuild(outer, parts, False), strict=True))
        work = Pointer(Number(inner.args[0], ADDRESS), INT)
        translator = Translator(inner, self.translator.scope, self.translator.source)
        frame = Frame(translator, definition, self.globals, names)
        frame.run([work, *(Number(ref, INT) for ref in inner.args[1 : len(own)])])
        translator.finish()
        return primitives.loop_body(self.translator, inner, list(captured.values()))

    def read_by(self, inner: Definition) -> list[str]:
        """The names of this frame that a function inside it reads."""
        return [n for n in inner.mentioned if n in self.names and n not in inner.assignments]

    def captured(self, read: list[str], nonlocals: list[str]) -> list[Number]:
        given = tuple(self.evaluate(ast.Name(name)) for name in read)
        places = (place for name in nonlocals for place in self.names[name].places)
        return [*values.leaves(self.f, given, False), *(Number(p.ref, ADDRESS) for p in places)]

    def call(self, callee: Any, args: list[Value]) -> Value:
        if not isinstance(callee, Closure):
            return self.translator.call(callee, *args)
        given = [*self.captured(callee.read, callee.nonlocals), *args]
        return self.translator.call_outlined(callee.function, given)

    def assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name(name) if name != "_":
                self.bind(name, value)
            case ast.Tuple(targets):
                for each, item in zip(targets, value, strict=True):
                    self.assign(each, item)
            case ast.Subscript(array, index):
                values.store(self.f, self.evaluate(array), self.index(index), value)

    def leave(self, value: Value) -> None:
        if not self.depth and not self.end:
            self.result, self.has_returned = value, True
            return
        self.end = self.end or self.f.label()
        if value is not None:
            self.result = self.result or Variable.of(self.f, value)
            self.result.write(self.f, value)
        self.f.jump(self.end)

    def branch(self, node: ast.If) -> None:
        f, test = self.f, self.evaluate(node.test)
        if isinstance(test, bool) and self.globals is not self.translator.scope:
            self.block(node.body if test else node.orelse)
            return
        # A kernel may read, under another test, a variable that only an untaken side assigns.
        then, otherwise, after = f.label(), f.label(), f.label()
        f.branch(values.real(f, test, BOOL).ref, then, otherwise if node.orelse else after)
        self.nested(then, lambda: self.block(node.body), after)
        if node.orelse:
            self.nested(otherwise, lambda: self.block(node.orelse), after)
        f.begin(after)

    def repeat(self, test: Callable[[], Value], body: Callable[[], None], *given: str) -> None:
        f = self.f
        head, inside, after = f.label(), f.label(), f.label()
        f.begin(head)
        f.branch(values.real(f, test(), BOOL).ref, inside, after)
        self.exits.append(after)
        latch, before = f.label(), len(f.lines)
        self.nested(inside, body, latch)
        f.begin(latch)
        hints = [*LOOP_HINTS, *given, *[IN_PAIRS] * (len(f.lines) - before <= SHORT_BODY)]
        f.end(f"br label %{head}, {f.module.loop(hints)}")
        self.exits.pop()
        f.begin(after)

    def count(self, name: str, bounds: list[Value], body: list[ast.stmt], *hints: str) -> None:
        f = self.f
        start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
        position = Variable.of(f, 0)
        position.write(f, start)

        def test() -> Value:
            now = position.read(f)
            if isinstance(step, int):
                return values.compare(f, "<" if step > 0 else ">", now, stop)
            sides = (values.compare(f, symbol, now, stop) for symbol in "<>")
            return values.select(f, values.compare(f, ">", step, 0), *sides)

        def turn() -> None:
            self.bind(name, position.read(f))
            self.block(body)
            if not f.is_open:
                return
            now = position.read(f)
            if isinstance(step, int) and abs(step) <= SHORT_STEP:
                following = values.arithmetic(f, "+", now, step, may_wrap=False)
            else:
                terms = [("i64", values.real(f, x, INT).ref) for x in (now, step)]
                following = Number(f.call("llvm.sadd.sat.i64", "i64", terms), INT)
            position.write(f, following)

        self.repeat(test, turn, *hints)

    def index(self, node: ast.expr) -> Value:
        outer, self.in_index = self.in_index, True
        index = self.evaluate(node)
        self.in_index = outer
        return index

    def evaluate(self, node: ast.expr) -> Value:
        operate = self.translator.operate
        match node:
            case ast.Name(name):
                if name in self.names:
                    value = self.names[name]
                    return value.read(self.f) if isinstance(value, Variable) else value
                if name in self.definition.assignments:
                    raise NameError(f"{name} is read before it is assigned")
                return self.globals[name] if name in self.globals else getattr(builtins, name)
            case ast.Constant(value):
                return value
            case ast.BinOp(left, op, right):
                a, b = self.evaluate(left), self.evaluate(right)
                return operate(SYMBOLS[type(op)], a, b, not self.in_index)
            case ast.Subscript(array, index):
                whole, at = self.evaluate(array), self.index(index)
                return values.load(self.f, whole, at) if isinstance(whole, Pointer) else whole[at]
            case ast.Tuple(items):
                return tuple(map(self.evaluate, items))
            case ast.Call(function, args, []):
                return self.call(self.evaluate(function), [self.evaluate(arg) for arg in args])
            case ast.Attribute(owner, name):
                value = self.evaluate(owner)
                if isinstance(value, Number) and name in ("real", "imag"):
                    return value if name == "real" else 0
                return getattr(value, name)
            case ast.Compare(left, [op], [right]):
                return operate(SYMBOLS[type(op)], self.evaluate(left), self.evaluate(right))
            case ast.BoolOp(op, terms):
                return self.connect(op, terms)
            case ast.UnaryOp(op, operand):
                return self.unary(op, self.evaluate(operand))
        raise SyntaxError(f"a kernel cannot hold `{ast.unparse(node)}`")

    def connect(self, op: ast.boolop, terms: list[ast.expr]) -> Value:
        """`and` and `or` skip their other terms only after one that is known while compiling."""
        decisive = isinstance(op, ast.Or)
        result: Value = not decisive
        for term in map(self.evaluate, terms):
            if term is decisive:
                return decisive
            result = self.translator.operate(SYMBOLS[type(op)], result, term)
        return result

    def unary(self, op: ast.unaryop, x: Value) -> Value:
        operate = self.translator.operate
        if isinstance(op, ast.Not):
            return operate("==", x, False)
        if isinstance(op, ast.Invert):
            return operate("^", x, -1)
        if isinstance(x, values.CONSTANTS):
            return -x
        if isinstance(x, Complex):
            return Complex(self.unary(op, x.real), self.unary(op, x.imag))
        if x.dtype.kind == "f":
            return Number(self.f.compute(f"fneg {x}"), x.dtype)
        return operate("-", 0, x, not self.in_index)
