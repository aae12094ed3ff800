"""What a variable would best be called, and what else will do before a counter is needed."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from transpile.backend.python.outlining import CALLS, PACK, RESTORE, function_of
from transpile.backend.python.tapes import POP_ROW
from transpile.ir import Node, Operand, Var, array_type, variables
from transpile.ir.nodes import NegativeOf, TapeOf, frozen
from transpile.ir.types import INT
from transpile.ops import python
from transpile.ops.elementwise import ADD, DIVIDE, MAX, MULTIPLY, OVER, POWER, SUBTRACT, TIMES
from transpile.ops.indexing import ADD_AT, GETITEM
from transpile.ops.lists import APPEND, LIST_GET, POP
from transpile.ops.products import MATMUL
from transpile.ops.registry import OPS
from transpile.ops.scalar_math import ROOT
from transpile.ops.shapes import DIM, SHAPE
from transpile.origins import Call, Callee

LONGEST_PHRASE = 22
MOST_TOLD_APART = 16
# What rules call things, which would say nothing in generated code.
VAGUE = frozenset("made found result value best item".split())
# What to call a value that the user did not name, by its op. `{}` is its first operand's name.
NOUNS = {
    "add": "total",
    "subtract": "diff",
    "multiply": "product",
    "times": "product",
    "matmul": "product",
    "divide": "ratio",
    "over": "ratio",
    "floor_divide": "quotient",
    "negative": "minus_{}",
    "absolute": "abs_{}",
    "sum": "total",
    "where": "chosen",
    "cond": "chosen",
    "dim": "{}_size",
    "max": "largest",
    "min": "smallest",
    "shape": "{}_shape",
    "broadcast_size": "size",
    "slice_length": "size",
    "broadcast_to": "filled",
    "transpose": "{}_t",
    "stack": "stacked",
    "concatenate": "joined",
    "new_list": "items",
    "loop": "state",
    "pack": "saved",
    "format": "text",
    "inv": "{}_inverse",
    "solve": "solution",
    "eye": "identity",
    "tri": "triangle",
    "arange": "indices",
    "asarray_chkfinite": "{}",
    **{op.name: "result" for op in python.CALLS},
    "literal": "result",
    "recurse": "result",
    "recursive": "result",
    "undefined": "value",
    "closure": "backward",
    **dict.fromkeys(
        ["reshape", "cast", "copy", "barrier", "like", "unbroadcast", "to_python", "sized"], "{}"
    ),
    **dict.fromkeys(["setitem", "add_at", "append", "pop", "list_set", "list_add"], "{}"),
    **{name: f"{name}_{{}}" for name in "exp log sqrt sin cos tan tanh sinh cosh sign".split()},
}
# What to call the result of two operands that have names.
PHRASES = {
    ADD: "{}_plus_{}",
    SUBTRACT: "{}_minus_{}",
    MULTIPLY: "{}_times_{}",
    TIMES: "{}_times_{}",
    MATMUL: "{}_dot_{}",
    DIVIDE: "{}_over_{}",
    OVER: "{}_over_{}",
}
# The same, by the Python function that is called.
RESULTS = {
    "find_key": "position",
    "find_slot": "slot",
    "slot_of": "slot",
    "has_slot": "is_known",
    "add_slot": "slot",
    "claim_slot": "slot",
    "new_slots": "slots",
    "iter": "iterator",
    "next": "item",
    "getitem": "item",
    "len": "size",
}
# What to call a value after its part in a later operation, by that op and the operand's position.
ROLES = {
    (DIVIDE, 0): "numerator",
    (DIVIDE, 1): "denominator",
    (POWER, 1): "exponent",
    (OPS[np.exp], 0): "exponent",
}
GENERIC = frozenset("total diff product ratio chosen".split())
ORDINALS = {0: "first", 1: "second", 2: "third", -1: "last", -2: "penultimate"}
SLICES = {(1, None): "tail", (None, -1): "head", (1, -1): "inner"}


class Wishes:
    """`local` gives a variable from outside the function the name that it would have inside."""

    def __init__(
        self, definers: Mapping[Var, Node], local: Callable[[Var], Var], settled: dict[Var, str]
    ) -> None:
        self.definers, self.local = definers, local
        self.counters: set[Var] = set()
        self.stops: set[Var] = set()
        self.settled = settled  # the names given so far, by the first of all twins
        self.primals: dict[str, Var] = {}  # what the first derivative of each name belongs to
        self.fields: dict[str, set[str]] = defaultdict(set)  # `a_x` and `b_x` by `x`
        self.calls: dict[Callee, list[Node]] = defaultdict(list)  # those that save something
        self.sums: dict[Var, Var] = {}  # the derivative that a value is added to
        self.uses = Counter(v for node in set(definers.values()) for v in node.operands)
        self.roles: dict[Var, str] = {}
        self.contents: dict[Var, Var] = {}  # something that is appended to each list
        for node in dict.fromkeys(definers.values()):
            for k, x in enumerate(node.args):
                if type(x) is Var and (node.op, k) in ROLES and not node.origin.backward:
                    self.roles.setdefault(x, ROLES[node.op, k])
            if node.op is APPEND and type(node.args[1]) is Var:
                self.contents[node.result] = node.args[1]
            if node.op in (ADD, SUBTRACT, ADD_AT) and node.result.primal is not node.result:
                self.sums.update(
                    dict.fromkeys(variables((node.args[0], node.args[-1])), node.result)
                )
            if node.op in CALLS and function_of(node).saves:
                self.calls[function_of(node).call.callee].append(node)

    def meet(self, names: Iterable[Var]) -> None:
        """Learn which variables the function has."""
        for long, short in filter(None, (_qualified(v.primal) for v in names)):
            self.fields[short].add(long)

    def of(self, v: Var) -> list[str]:
        """In order of preference."""
        if v.primal is not v:
            made = self.definers.get(v)
            total = self.sums.get(v)
            if made and made.op in CALLS and total and total.is_named:
                if (not v.is_named and self.uses[v] == 1) or v.primal.first is total.primal.first:
                    return self._part_of_sum(self.called(total), made)
            name = self.called(v)
            is_first = self.primals.setdefault(name, v.primal.first) is v.primal.first
            if is_first or v.primal.first in self.settled:
                return [name, f"{name}_term"]
            qualified = _qualified(v.primal)  # it belongs to another value of that name
            return [name, *([f"d_{qualified[0]}"] if qualified else [])]
        node = self.definers.get(v)
        is_restored = node and (node.origin.backward or node.op in (POP, POP_ROW, RESTORE))
        before = [self.settled[v.first]] if is_restored and v.first in self.settled else []
        if node and node.op in CALLS and function_of(node).saves and v is node.results[-1]:
            return self._saved(node)
        if qualified := _qualified(v):
            is_shared = len(self.fields[qualified[1]]) > 1
            return [*before, *qualified] if is_shared else [*before, *reversed(qualified)]
        if node and node.op is python.PART and v.name:
            return [v.name, f"{self.called(node.args[0])}_{v.name}"]
        if node and node.op is PACK:
            return ["saved"]
        if isinstance(source := v.source, TapeOf):
            return [*before, "tape", "inner_tape", f"{self.called(source.saved)}_tape"]
        name = self.called(v, anew=True)
        if v in self.counters and not v.is_named:
            return [*before, *"ijk", "index"]
        if v.is_named:
            return [*before, name, f"new_{name}"]
        if isinstance(source, NegativeOf):
            return [*before, name]
        if v in self.sums and self.sums[v].is_named and node and node.op.elementwise:
            return [*before, f"{self.called(self.sums[v])}_term", name]
        if self._hint(v) and v.first.made_by and not v.first.made_by.blocks:
            return [*before, name, self._noun([v], 0)]
        made = list(v.namesakes())[-1].first.made_by
        made = None if made and made.origin.scope and not made.origin.scope.callee.place else made
        target = made and re.match(r"(?:\w+\.)*(\w+)(?:\[.*?\])? \S?= ", made.origin.statement)
        role = self.roles.get(v, "") if name in GENERIC else ""
        nouns = [role, name] if role else [name]
        owners = [*([target[1]] if target else []), *self._words_in(v)]
        longer = [f"{o}_{n}" for o in owners for n in nouns if o not in n]
        return [*before, *nouns, *longer]

    def _part_of_sum(self, total: str, call: Node) -> list[str]:
        """For what a helper adds to a cotangent: after that, and the way by which it comes."""
        ways = [x.primal for x in call.operands if x.primal is not x and x.is_named]
        return [total, f"{total}_term", *(f"{total}_via_{self.called(x)}" for x in ways[:1])]

    def _words_in(self, v: Var, depth: int = 2) -> list[str]:
        """The user's names among what a value is computed from."""
        made = self.definers.get(v)
        if made is None or made.blocks or made.origin.backward or not depth:
            return []
        own = [self.called(x) for x in made.operands if x.name]
        return own or [word for x in made.operands for word in self._words_in(x, depth - 1)]

    def of_list(self, group: Iterable[Var]) -> list[str]:
        """For a list that the source has no name for: after what it holds."""
        items = (self.contents[v] for v in group if v in self.contents)
        return [f"{self.called(item)}_list" for item in items if item.is_named][:1]

    def _saved(self, node: Node) -> list[str]:
        """After the function or, if that has several calls, after what tells this one apart."""
        callee = function_of(node).call.callee
        by_function = "saved" if callee.is_step else f"saved_{callee.name.strip('_<>')}"
        calls = self.calls[callee]
        if 1 < len(calls) <= MOST_TOLD_APART:
            for column in zip(*((*n.results[:-1], *n.args) for n in calls)):
                words = [
                    (self.called(x) if x.is_named else x.first.name) if type(x) is Var else ""
                    for x in column
                ]
                if all(words) and len(set(words)) == len(words):
                    return [f"saved_{words[calls.index(node)]}", by_function]
        return [by_function]

    def called(self, v: Var, depth: int = 0, anew: bool = False) -> str:
        """A derivative is called after the name that its value has been given."""
        line = list(v.namesakes())
        last = line[-1]
        patterns = [u.source[0] for u in line[:-1] if u.source and u.source[0] != "{}"]
        if isinstance(last.source, NegativeOf) and not last.name and len(line) == 1:
            return f"minus_{self.called(last.source.negated, depth + 1)}"
        name = "" if anew and not patterns else self.settled.get(last.first, "")
        if not name and (qualified := _qualified(last)) and len(self.fields[qualified[1]]) > 1:
            name = qualified[0]
        name = name or last.name or self._hint(last) or self._noun(line, depth)
        for pattern in reversed(patterns):
            name = pattern.format(name)
        return re.sub(r"^(d_){2,}", lambda match: "d" * (len(match[0]) // 2) + "_", name)

    def _hint(self, v: Var) -> str:
        hint = v.source[0] if v.source else ""
        known = [name for call, name in v.aliases.items() if call.callee.place or not name]
        return (
            hint
            if hint in known
            or (hint == "result" and "" in known)
            or (len(hint) > 3 and hint not in VAGUE)
            else ""
        )

    def _noun(self, line: list[Var], depth: int) -> str:
        v = line[-1]
        if not self.counters.isdisjoint(line):
            return "i"
        node = next((self.definers[u] for u in line if u in self.definers), None)
        node = node if node and node.op in (DIM, SHAPE) else self.definers.get(v)
        if node and node.op in CALLS and len(node.results) == 1 + function_of(node).saves:
            return _result_of(function_of(node).call)
        node = node if node and node.op in (DIM, SHAPE) else v.first.made_by or node
        if node is None:
            return "i" if v.type == INT else "value"
        kind = "norm" if node.op is ROOT else node.op.name.rpartition(".")[2]
        if v.type == INT and node.op.elementwise:
            return "size" if node.op is MAX else "stop" if v in self.stops else "index"
        if array_type(v).kind == "b" and node.op.elementwise:
            return "mask" if array_type(v).rank else "test"
        if node.op in python.CALLS and isinstance(node.args[0], python.Named):
            function = node.args[0].path.rpartition(".")[2].strip("_")
            is_test = array_type(v).kind == "b" and array_type(v).rank == 0
            return "test" if is_test else RESULTS.get(function, f"{function}_result")
        if len(phrase := self._phrase(node)) in range(1, LONGEST_PHRASE + 1):
            return phrase
        first = (
            self.called(self.local(node.operands[0]), depth + 1)
            if node.operands and depth < 3
            else ""
        )
        if node.op in (GETITEM, LIST_GET):
            word = self._index(node)
            return f"{first}_{'item' if word == first else word}".strip("_")
        return NOUNS.get(kind, kind).format(first).strip("_") or "value"

    def _phrase(self, node: Node) -> str:
        if node.op is not POWER and node.op not in PHRASES:
            return ""
        left, right = map(self._word, node.args)
        if node.op is POWER:
            return (
                f"{left}_squared"
                if left and type(node.args[1]) is int and node.args[1] == 2
                else ""
            )
        if node.op is MULTIPLY and len(node.operands) == 1 and (left or right):
            return f"scaled_{left or right}"
        return PHRASES[node.op].format(left, right) if left and right else ""

    def _word(self, x: Operand) -> str:
        if type(x) is not Var:
            return "one" if x == 1 else ""
        x = self.local(x)
        return self.called(x) if x.name else ""

    def _index(self, node: Node) -> str:
        def word(part: Operand) -> str:
            if type(part) is slice and part.step is None:
                return SLICES.get((part.start, part.stop), "")
            if type(part) is int:
                return ORDINALS.get(part, "")
            made = part.first.made_by if type(part) is Var and not part.name else None
            if made and made.op in (ADD, SUBTRACT) and frozen(made.args[1]) == frozen(1):
                return "next" if made.op is ADD else "previous"
            return self._word(part) if type(part) is Var else ""

        words = [word(part) for part in (node.args[1] if node.op is GETITEM else node.args[1:])]
        if words and all(words) and (len(words) == 1 or len("".join(words)) < 8):
            return "_".join(words)
        return "part" if array_type(node.result).rank else "item"


def _qualified(v: Var) -> tuple[str, str] | None:
    """For a field of an object: its name with that of the object, and without."""
    name, hint = v.name or v.first.name, v.first.source
    if hint and name and hint[1].first is v.first and hint[0].endswith(f"_{name}"):
        return hint[0], name
    return None


def _result_of(call: Call) -> str:
    return f"{call.callee.name.strip('_<>')}_result"
