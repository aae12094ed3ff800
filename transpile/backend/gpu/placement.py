"""Where each value lives, and the rewrites after which NumPy's meaning holds in CuPy.

Arrays are on the device, and Python numbers on the host. A NumPy scalar may be either a number on
the host or a 0-d array on the device. Those differ: the array is no index, and may be a view.
"""

from __future__ import annotations

import inspect
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from transpile.backend.python.ownership import is_view
from transpile.errors import Problem, refuse_all
from transpile.ir import (
    Array,
    Block,
    ListOf,
    Node,
    Op,
    Operand,
    Var,
    array_type,
    control,
    variables,
)
from transpile.ir.nodes import map_variables, rename, substitute, type_of
from transpile.ir.types import INT, OBJECT, Opaque
from transpile.ops import lists, python, shapes
from transpile.ops.elementwise import CAST, MAX, MIN, OPERATORS, TO_PYTHON, WHERE
from transpile.ops.indexing import ADD_AT, GETITEM, POSITION, SETITEM, is_mask, may_repeat
from transpile.ops.products import MATMUL
from transpile.ops.python import Named
from transpile_runtime.gpu import functions as xp
from transpile_runtime.scipy import sparse

# Put before the module of a `Named`: NumPy's or SciPy's own function, and the one in `xp`.
HOST, ADAPTED = "host", "adapted"
LIBRARIES = {"np": "numpy", "special": "scipy.special", "scipy": "scipy"}
# The operands that Python itself needs as integers.
INTEGERS: dict[Op, slice] = {
    control.LOOP: slice(1, 4),
    **dict.fromkeys([lists.LIST_GET, lists.LIST_SET, lists.LIST_ADD], slice(1, 2)),
    **dict.fromkeys([shapes.BROADCAST_TO, shapes.RESHAPE, shapes.UNBROADCAST], slice(1, 2)),
    **dict.fromkeys([shapes.SLICE_LENGTH, shapes.BROADCAST_SIZE, POSITION], slice(None)),
}
EXPECT = Named("transpile_runtime", "expect")  # reads an array that unknown code can reach
RT_CAST = replace(CAST)  # without the form that would call a NumPy scalar type
RT_WRITE = Op("rt.write", updates=True)
UPLOAD = Op("rt.to_device", shape=lambda facts, x: facts.shape(x), view=True)
APART = Op("rt.apart", view=True)
RT_ADD_AT = Op("rt.add_at", updates=True)
RAISING = (("linalg", "raise"),)  # it makes the host wait, so it is only for a `try`


def _is_helper(function: Operand) -> bool:
    return type(function) is Named and function.module == "transpile_runtime"


def _calls_helper(op: Op) -> bool:
    """A helper may give a device array for operands that are all on the host."""
    module = getattr(op.function, "__module__", None) or ""
    return module.startswith("transpile_runtime.") and op not in (shapes.COPY, shapes.BARRIER)


def _adapted(dotted: str) -> Named:
    return Named(ADAPTED, dotted)


def upload(block: Block, on_host: Collection[Var]) -> Block:
    """The block, working on device copies of some of its inputs."""
    used = {v for node in block.walk() for v in node.operands} | set(variables(block.results))
    used.update(v for n in block.walk() for inner in n.blocks for v in variables(inner.results))
    copies = {v: v.twin() for v in on_host if v in used and isinstance(v.type, Array | ListOf)}
    count = next(
        (k for k, n in enumerate(block.nodes) if n.op is not python.PART), len(block.nodes)
    )
    moves = [Node(UPLOAD, (v,), {}, (copy,)) for v, copy in copies.items()]
    rest = rename(Block((), block.nodes[count:], block.results), copies)
    return Block(block.params, (*block.nodes[:count], *moves, *rest.nodes), rest.results)


def place(block: Block) -> Block:
    placer = _Placer(block)
    block = placer.block(block, returns=True)
    refuse_all(placer.problems)
    return block


def waits(node: Node) -> bool:
    """Whether, as a call of CuPy's or of Python's, it has the host wait for device operands."""
    if node.op in (SETITEM, ADD_AT):
        return any(map(is_mask, node.args[1]))
    return node.op in (MAX, MIN)


def _is_scalar(x: Operand) -> bool:
    """Whether it is a NumPy scalar to the compiler."""
    kind = array_type(x)
    return kind.rank == 0 and not kind.weak


def _is_python_number(v: Var) -> bool:
    """`1j * x` is one for a NumPy float, but not for a 0-d array."""
    return array_type(v).weak and array_type(v).kind != "c"


def perhaps_on_device(block: Block) -> set[Var]:
    found: set[Var] = set()
    edges: list[tuple[Any, Var]] = []
    functions: dict[object, Block] = {}
    for node in block.walk():
        if control.is_structural(node):
            edges += control.flows(node, functions)
        else:
            edges += [(node.operands, v) for v in node.results]
        is_input_or_kernel = (
            node.op.infer is None and not node.blocks and node.op not in python.CALLS
        )
        given = is_input_or_kernel or _calls_helper(node.op)
        found.update(node.results if given else ())
        found.update(node.blocks[0].params if node.op is control.CLOSURE else ())
        found.update(v for v in (*node.operands, *node.results) if array_type(v).rank != 0)
    found = {v for v in (*found, *block.params) if not _is_python_number(v)}
    readers: dict[Var, list[Var]] = {}
    for source, target in edges:
        for v in variables(source):
            readers.setdefault(v, []).append(target)
    pending = list(found)
    while pending:
        for v in readers.get(pending.pop(), ()):
            if v not in found and not _is_python_number(v):
                found.add(v)
                pending.append(v)
    return found


def _function(node: Node) -> str | None:
    """The full name of the NumPy or SciPy function that a node calls."""
    op = node.op
    if op in python.CALLS:
        named = node.args[0]
        known = type(named) is Named and named.module.partition(".")[0] in ("numpy", "scipy")
        return f"{named.module}.{named.path}" if known else None
    head, _, rest = op.name.partition(".")
    is_operator = op.ufunc in OPERATORS and op.function is OPERATORS[op.ufunc]
    return f"{LIBRARIES[head]}.{rest}" if head in LIBRARIES and not is_operator else None


def _is_stack_times_matrix(a: Operand, b: Operand) -> bool:
    return (array_type(a).rank or 0) > 2 and array_type(b).rank == 2


def _may_be_singular(node: Node) -> bool:
    """Whether NumPy or SciPy could raise `LinAlgError` here."""
    return ".linalg." in (_function(node) or "") or _calls_helper(node.op)


def _objection(dotted: str, function: Any, args: Any, kwargs: Any) -> str | None:
    """Why CuPy cannot take a call."""
    if function is None:
        return f"CuPy has no {dotted}."
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return None
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        return f"CuPy's version of {dotted} does not take these arguments: {error}."
    return None


class _Placer:
    def __init__(self, block: Block) -> None:
        self.perhaps = perhaps_on_device(block)
        self.fresh: set[Var] = set()  # 0-d device arrays that share memory with nothing
        self.writes = any(
            n.op.updates or n.op in (python.STORE, python.UNKNOWN) for n in block.walk()
        )
        self.parameters = set(block.params)
        self.definers = {v: node for node in block.walk() for v in node.results}
        self.problems: list[Problem] = []

    def on_device(self, x: Operand) -> bool:
        return type(x) is Var and (x in self.fresh or bool(array_type(x).rank))

    def on_host(self, operand: Operand) -> bool:
        return self.perhaps.isdisjoint(variables(operand))

    def block(self, block: Block, returns: bool = False, tried: bool = False) -> Block:
        nodes: list[Node] = []
        for position, node in enumerate(block.nodes):
            closure, trying = node.op is control.CLOSURE, tried or node.op is control.ATTEMPT
            node = node.map_blocks(partial(self.block, returns=closure, tried=trying))
            errstate = RAISING if tried and _may_be_singular(node) else ()
            node = node.replace(origin=node.origin._replace(errstate=errstate))
            if node.op is SETITEM or (node.op is ADD_AT and may_repeat(node.args[1])):
                *copies, node = self.without_overlap(node)
                nodes += copies
            shares = node.op is GETITEM or (node.op.view and not self.on_host(node.args))
            if shares and self.writes and _is_scalar(node.result) and _outlives(block, position):
                view = Var(node.result.type)
                self.perhaps.add(view)
                nodes += self.node(node.replace(results=(view,)))
                nodes.append(Node(shapes.COPY, (view,), {}, node.results, origin=node.origin))
            else:
                nodes += self.node(node)
        unshared = set(self.fresh)

        def own(x: Operand) -> Operand:
            """A scalar is returned as a device array of its own."""
            if type(x) is dict:
                return {key: own(part) for key, part in x.items()}
            if isinstance(x, tuple | list):
                return type(x)(map(own, x))
            is_0d = _is_scalar(x) or getattr(x, "type", None) == Opaque(np.ndarray)
            if not is_0d or x in unshared:
                unshared.discard(x if type(x) is Var else None)  # type: ignore[arg-type]
                return x
            made = Var(type_of(x), source=("{}", x) if type(x) is Var else None)
            nodes.append(Node(python.CALL, (_adapted("numpy.array"), x), {}, (made,)))
            return made

        results = tuple(map(own, block.results)) if returns else block.results
        return Block(block.params, tuple(nodes), results)

    def without_overlap(self, write: Node) -> list[Node]:
        """NumPy copies an operand that overlaps the array that is written. CuPy does not."""
        target, *others = write.args
        doubtful = (v for v in variables(others) if self.may_overlap(v, target))
        copies = {v: Var(v.type) for v in doubtful}
        return [
            *(Node(APART, (v, target), {}, (x,), origin=write.origin) for v, x in copies.items()),
            write.replace(args=(target, *substitute(others, copies))),
        ]

    def may_overlap(self, v: Var, target: Var) -> bool:
        if array_type(v).rank == 0:
            return False
        while v is not target and v not in self.parameters:
            node = self.definers.get(v)
            if node is None or node.blocks or any(type(x.type) is ListOf for x in node.operands):
                return True  # it may be any array that flows here
            if not is_view(node):
                return False
            if node.op in python.CALLS:
                return True
            if type(v := node.args[0]) is not Var:
                return False
        return v is target

    def node(self, node: Node) -> list[Node]:
        before: list[Node] = []

        def integer(v: Var) -> Var:
            if v not in self.perhaps or not _is_scalar(v):
                return v
            before.append(Node(TO_PYTHON, (v, int), {}, (Var(INT),), origin=node.origin))
            return before[-1].result

        op, args = node.op, list(node.args)
        is_sparse = getattr(op.function, "__module__", None) == sparse.__name__
        if is_sparse or str(_function(node)).startswith("scipy.sparse"):
            reason = "CuPy's version of scipy.sparse is not supported."
            self.problems.append(Problem(node.origin, reason, "Use dense arrays, or NumPy's."))
        if op in INTEGERS:
            args[INTEGERS[op]] = map_variables(integer, args[INTEGERS[op]])
            node = node.replace(args=tuple(args))
        if op is GETITEM and not self.on_device(args[0]) and array_type(node.result).rank != 0:
            whole = Var(type_of(args[0]))  # `x[None]` of a number
            before.append(Node(python.CALL, (_adapted("numpy.asarray"), args[0]), {}, (whole,)))
            node = node.replace(args=(whole, *args[1:]))
        elif op is SETITEM and may_repeat(args[1]) and array_type(args[2]).rank != 0:
            node = node.replace(op=RT_WRITE)
        elif op is ADD_AT and may_repeat(args[1]):
            plain = array_type(args[0]).dtype in (np.float32, np.float64)
            node = node if plain else node.replace(op=RT_ADD_AT)
        elif op is CAST and array_type(args[0]).rank == 0 and not self.on_host(args[0]):
            node = node.replace(op=RT_CAST)
        elif op is MATMUL and _is_stack_times_matrix(*args):  # one product, in place of a batch
            node = node.replace(op=python.CALL, args=(Named("numpy", "dot"), *args))
        elif (dotted := _function(node)) is not None:
            return before + self.call(node, dotted)
        elif op in (python.CALL, python.CONSTANT_CALL) and type(args[0]) is Var:
            method = (Named("transpile_runtime", "call_method"), *args)
            return before + self.uploaded(node.replace(args=method))
        elif op in python.CALLS and (args[0] == EXPECT or not _is_helper(args[0])):
            return before + self.uploaded(node)
        elif op.ufunc is not None and any(map(self.on_device, node.operands)):
            self.fresh.update(node.results)
        if op.ufunc is not None and len(args) == 2 and array_type(node.result).rank == 0:
            if not self.on_host(node.results):  # `x += y` would change a 0-d array in place
                node = node.replace(op=replace(node.op, elementwise=False))
        return [*before, node]

    def uploaded(self, node: Node) -> list[Node]:
        """A call that may give NumPy arrays, such as a random draw."""
        arrays = [v for v in node.results if isinstance(v.type, Array) and v.type.rank != 0]
        made = {v: Var(OBJECT) for v in arrays}
        function = Named("transpile_runtime", "to_device")
        return [
            node.replace(results=tuple(made.get(v, v) for v in node.results)),
            *(
                Node(python.CALL, (function, x), {}, (v,), origin=node.origin)
                for v, x in made.items()
            ),
        ]

    def call(self, node: Node, dotted: str) -> list[Node]:
        op, kept = node.op, node.op in python.CALLS
        args = node.args[kept:]
        scalars = all(array_type(v).rank == 0 for v in node.results)
        from_host = self.on_host((args, dict(node.kwargs)))

        def calling(named: Named) -> Node:
            return node.replace(op=op if kept else python.CALL, args=(named, *args))

        if op is WHERE and scalars:
            alike = all(type(x) is not Var or x.type == node.result.type for x in args[1:])
            if alike and self.on_host(args[0]):
                return [node]  # printed as a conditional expression
            if not from_host:
                return [calling(_adapted(dotted))]
        if op in (shapes.BROADCAST_TO, shapes.STACK) and not scalars and not node.kwargs:
            if op is shapes.STACK or array_type(args[0]).rank is not None:
                return [node]  # these have forms of their own, which take numbers
        function = xp.SUPPLIED.get(dotted) or xp.counterpart(dotted)
        objection = _objection(dotted, function, args, node.kwargs)
        if objection and not _objection(dotted, xp.EXTENDED.get(dotted), args, node.kwargs):
            return [calling(_adapted(dotted))]
        module, _, path = dotted.rpartition(".")
        host = (
            Named(f"{HOST}.{node.args[0].module}", node.args[0].path)
            if kept
            else Named(f"{HOST}.{module}", path)
        )
        for_host = objection or dotted.startswith("scipy.")  # such as the design of a filter
        if dotted.startswith("numpy.random.") or (from_host and for_host):
            return self.uploaded(calling(host))
        if from_host and scalars and (kept or op.elementwise) and op is not WHERE:
            return [calling(host)]
        if objection:
            remedy = "Write it with functions that CuPy has, or pass NumPy arrays."
            self.problems.append(Problem(node.origin, objection, remedy))
        if from_host and scalars:  # the rest of the program takes it to be on the host
            made = [Var(v.type) for v in node.results]
            function = Named("transpile_runtime", "to_host")
            back = [Node(python.CALL, (function, x), {}, (v,)) for x, v in zip(made, node.results)]
            return [calling(_adapted(dotted)).replace(results=tuple(made)), *back]
        if not op.view and not kept and any(map(self.on_device, node.operands)):
            self.fresh.update(v for v in node.results if _is_scalar(v))
        is_adapted = dotted in xp.SUPPLIED or xp.needs_elements(dotted)
        if op.ufunc is not None or (not is_adapted and self.suits(function, args, node.kwargs)):
            return [node]
        return [calling(_adapted(dotted))]

    def suits(self, function: Any, args: Any, kwargs: Any) -> bool:
        """Whether CuPy's function takes these operands as they are."""
        names = xp.parameters(function, len(args))
        for k, (name, x) in enumerate([*zip(names, args), *kwargs.items()]):
            if name in xp.COUNTS:
                fits = all(array_type(v).weak for v in variables(x))
            elif name in xp.SEQUENCES and type(x) in (tuple, list):
                fits = all(map(self.on_device, x))
            elif k == 0 or name in xp.ARRAYS or name == "*":
                fits = self.on_device(x)
            else:
                fits = all(isinstance(v.type, Array) for v in variables(x))
            if not fits:
                return False
        return True


def _outlives(block: Block, position: int) -> bool:
    """Whether a node's result may be read after some array has been written to."""
    v, written = block.nodes[position].result, False
    for node in block.nodes[position + 1 :]:
        if v in node.reads and (written or (node.op.ufunc is None and node.op is not TO_PYTHON)):
            return True
        written = written or node.op.updates or node.has_effect or bool(node.blocks)
    return v in variables(block.results)
