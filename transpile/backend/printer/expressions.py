"""The text of gast expressions and patterns, as pieces that know where they can break."""

import math
from collections.abc import Sequence
from typing import Any

import gast

from transpile.backend.printer.layout import WIDTH, Bare, Brackets, Chain, Items, Literal, Row

Node = Any

(YIELD, NAMED, LAMBDA, TERNARY, OR, AND, NOT, COMPARE) = range(8)
(BIT_OR, BIT_XOR, BIT_AND, SHIFT, SUM, PRODUCT, SIGN, POWER, AWAIT, ATOM) = range(8, 18)

OPERATORS: dict[type, tuple[str, int]] = {
    gast.Or: ("or", OR),
    gast.And: ("and", AND),
    gast.Not: ("not ", NOT),
    gast.Eq: ("==", COMPARE),
    gast.NotEq: ("!=", COMPARE),
    gast.Lt: ("<", COMPARE),
    gast.LtE: ("<=", COMPARE),
    gast.Gt: (">", COMPARE),
    gast.GtE: (">=", COMPARE),
    gast.Is: ("is", COMPARE),
    gast.IsNot: ("is not", COMPARE),
    gast.In: ("in", COMPARE),
    gast.NotIn: ("not in", COMPARE),
    gast.BitOr: ("|", BIT_OR),
    gast.BitXor: ("^", BIT_XOR),
    gast.BitAnd: ("&", BIT_AND),
    gast.LShift: ("<<", SHIFT),
    gast.RShift: (">>", SHIFT),
    gast.Add: ("+", SUM),
    gast.Sub: ("-", SUM),
    gast.Mult: ("*", PRODUCT),
    gast.Div: ("/", PRODUCT),
    gast.FloorDiv: ("//", PRODUCT),
    gast.Mod: ("%", PRODUCT),
    gast.MatMult: ("@", PRODUCT),
    gast.UAdd: ("+", SIGN),
    gast.USub: ("-", SIGN),
    gast.Invert: ("~", SIGN),
    gast.Pow: ("**", POWER),
}
_LONGEST_FIELD = 60

Printed = tuple[str, int]
"""A piece of text, and how tightly it binds."""


def escape(character: str) -> str:
    """One character as it stands in a literal, quotes aside."""
    if character.isprintable() and character != "\\":
        return character
    return character.encode("unicode_escape").decode()


def _real(value: float) -> Printed:
    # `float("inf")` would depend on what the name `float` means in that place.
    if math.isnan(value):
        return "1e999 * 0", PRODUCT
    text = repr(value).replace("inf", "1e999").replace("e+", "e").replace("e-0", "e-")
    return text, SIGN if text[0] == "-" else ATOM


def _complex(value: complex) -> Printed:
    real, size = _real(value.real)[0], _real(abs(value.imag))[0].removesuffix(".0")
    negative_zero = "-0.0" in (repr(value.real), repr(value.imag))
    if real == "-0.0" and value.imag < 0:
        return f"-{size}j", SIGN
    if negative_zero or value != value:  # no sum of literals has these parts
        return f"(0j).__class__({real}, {_real(value.imag)[0]})", ATOM
    if value.real == 0 and value.imag >= 0:
        return f"{size}j", ATOM
    return f"{real.removesuffix('.0')} {'-' if value.imag < 0 else '+'} {size}j", SUM


def _is_simple(node: Node, *, attributes: bool) -> bool:
    """Whether ruff leaves out the spaces around a `**` or a slice's `:` beside this."""
    while type(node) is gast.UnaryOp and type(node.op) is not gast.Not:
        node = node.operand
    if type(node) is gast.Constant:
        return not (attributes and isinstance(node.value, str | bytes))
    while attributes and type(node) is gast.Attribute:
        node = node.value
    return type(node) is gast.Name


def _edge(piece: str, side: int) -> str:
    while isinstance(piece, Row | Chain):
        piece = (piece.parts if isinstance(piece, Row) else piece.links)[side]
    return piece


def _are_terms(chain: Chain) -> bool:
    """Whether it is a sum, of which each term would fit on a line."""
    return chain.links[-1][:2] in ("+ ", "- ") and max(map(len, chain.links)) < WIDTH * 0.85


def _breaks_at_an_end(chain: Chain) -> bool:
    """Whether the chain is two operands that start with a bracket, or end with one of a call."""
    first, last = _edge(chain, 0), _edge(chain, -1)
    if len(chain.links) != 2 or _are_terms(chain):
        return False
    return isinstance(first, Brackets) or (isinstance(last, Brackets) and last.left == "(")


class Expressions:
    """Prints expressions. Unlike astor's visitors it marks no node, so nodes can be shared."""

    def __init__(self, quote: str = '"') -> None:
        self.quote = quote

    def text(self, node: Node, context: int = LAMBDA) -> str:
        """The expression, in parentheses if it binds less tightly than `context`."""
        if type(node) is gast.Name:
            return node.id
        piece, strength = getattr(self, "print_" + type(node).__name__)(node)
        return piece if strength >= context else Brackets("(", piece, ")")

    def whole(self, node: Node, context: int = LAMBDA, *, bare_tuple: bool = False) -> str:
        """An expression that stands directly in a statement, outside any brackets."""
        if type(node) is gast.Tuple and bare_tuple and len(node.elts) > 1:
            return Bare(self._items(node.elts, is_display=True))
        piece = self.text(node, context)
        if type(node) in (gast.Starred, gast.Name) or isinstance(piece, Brackets):
            return piece
        return Bare(piece, try_without=not isinstance(piece, Chain) or _breaks_at_an_end(piece))

    def target(self, node: Node) -> str:
        return self.whole(node, bare_tuple=True) if type(node) is gast.Tuple else self.text(node)

    def _items(self, nodes: Sequence[Node], *, is_display: bool, is_tuple: bool = False) -> Items:
        return Items([self.text(node) for node in nodes], is_display=is_display, is_tuple=is_tuple)

    # Constants

    def print_Constant(self, node: Node) -> Printed:
        value, kind = node.value, type(node.value)
        if kind is int:
            text = repr(value) if value.bit_length() < 2000 else hex(value)
            return text, SIGN if value < 0 else ATOM
        if kind is float:
            return _real(value)
        if kind is complex:
            return _complex(value)
        if kind is str:
            return self._literal("", [escape(character) for character in value]), ATOM
        if kind is bytes:
            units = [escape(chr(byte)) if byte < 128 else f"\\x{byte:02x}" for byte in value]
            return self._literal("b", units), ATOM
        if kind is tuple:
            return self.print_Tuple(gast.Tuple([gast.Constant(item, None) for item in value]))
        if value is None or kind is bool:
            return repr(value), ATOM
        if value is Ellipsis:
            return "...", ATOM
        raise TypeError(f"a {kind.__name__} has no literal: {value!r}")

    def _literal(self, prefix: str, units: list[str]) -> Literal:
        quote = self.quote
        if quote == '"' and not prefix.strip("b") and units.count('"') > units.count("'"):
            quote = "'"
        return Literal(prefix, quote, ["\\" + unit if unit == quote else unit for unit in units])

    def print_JoinedStr(self, node: Node) -> Printed:
        units = self._fields(node.values)
        fields = [unit for unit in units if unit[0] == "{" and unit != "{{"]
        # Before Python 3.12 a field cannot hold a backslash or the quote that encloses it.
        if all(len(f) <= _LONGEST_FIELD and "\\" not in f and self.quote not in f for f in fields):
            return self._literal("f", units), ATOM
        template, arguments = "", []
        for part in node.values:
            if type(part) is gast.Constant:
                template += part.value.replace("{", "{{").replace("}", "}}")
                continue
            spec = [part.format_spec] if getattr(part, "format_spec", None) else []
            template += "{" + self._conversion(part) + ":{}" * len(spec) + "}"
            arguments += [part.value, *spec]
        method = gast.Attribute(gast.Constant(template, None), "format")
        return self.print_Call(gast.Call(method, arguments, []))

    def print_TemplateStr(self, node: Node) -> Printed:
        return self._literal("t", self._fields(node.values)), ATOM

    def _conversion(self, field: Node) -> str:
        code = getattr(field, "conversion", None)
        return "" if code in (None, -1) else f"!{code:c}"

    def _fields(self, parts: Sequence[Node], *, in_spec: bool = False) -> list[str]:
        inside = Expressions("'" if self.quote == '"' else '"')
        braces = {"{": "\\x7b", "}": "\\x7d"} if in_spec else {"{": "{{", "}": "}}"}
        units = []
        for part in parts:
            if type(part) is gast.Constant:
                units += [braces.get(character) or escape(character) for character in part.value]
                continue
            text = inside.text(part.value, TERNARY)
            if type(part.value) is gast.IfExp and "lambda" in text:
                text = f"({text})"
            text = (f" {text} " if text[0] == "{" else text) + self._conversion(part)
            if spec := getattr(part, "format_spec", None):
                values = [spec] if type(spec) is gast.Constant else spec.values
                text += ":" + "".join(self._fields(values, in_spec=True))
            units.append("{" + text + "}")
        return units

    # Operators

    def print_BinOp(self, node: Node) -> Printed:
        symbol, strength = OPERATORS[type(node.op)]
        if strength == POWER:
            base, exponent = self.text(node.left, AWAIT), self.text(node.right, SIGN)
            simple = all(_is_simple(side, attributes=True) for side in (node.left, node.right))
            if simple and base[0] != "(" and exponent[0] != "(":
                return Row(base, "**", exponent), POWER
            return Chain([base, Row("** ", exponent)]), POWER
        links: list[str] = []
        while type(node) is gast.BinOp and OPERATORS[type(node.op)][1] == strength:
            symbol = OPERATORS[type(node.op)][0]
            links.append(_led_by(symbol + " ", self.text(node.right, strength + 1)))
            node = node.left
        links.append(self.text(node, strength))
        return Chain(links[::-1]), strength

    def print_BoolOp(self, node: Node) -> Printed:
        symbol, strength = OPERATORS[type(node.op)]
        first, *rest = (self.text(value, strength + 1) for value in node.values)
        return Chain([first, *(_led_by(symbol + " ", piece) for piece in rest)]), strength

    def print_Compare(self, node: Node) -> Printed:
        links = [self.text(node.left, BIT_OR)]
        for op, right in zip(node.ops, node.comparators):
            links.append(_led_by(OPERATORS[type(op)][0] + " ", self.text(right, BIT_OR)))
        return Chain(links), COMPARE

    def print_UnaryOp(self, node: Node) -> Printed:
        symbol, strength = OPERATORS[type(node.op)]
        # ruff writes -(x**2), so that nobody has to remember which binds first.
        power = type(node.operand) is gast.BinOp and type(node.operand.op) is gast.Pow
        context = ATOM if power and strength == SIGN else strength
        return _led_by(symbol, self.text(node.operand, context)), strength

    def print_IfExp(self, node: Node) -> Printed:
        links = []
        lead = ""
        while type(node) is gast.IfExp:
            links += [_led_by(lead, self.text(node.body, OR)), Row("if ", self.text(node.test, OR))]
            node, lead = node.orelse, "else "
        return Chain([*links, Row("else ", self.text(node))]), TERNARY

    def print_NamedExpr(self, node: Node) -> Printed:
        return Row(node.target.id, " := ", self.text(node.value)), NAMED

    def print_Lambda(self, node: Node) -> Printed:
        parameters = ", ".join(self.parameters(node.args))
        return Row(f"lambda {parameters}".rstrip() + ": ", self.text(node.body)), LAMBDA

    def print_Starred(self, node: Node) -> Printed:
        return Row("*", self.text(node.value, BIT_OR)), ATOM

    def print_Await(self, node: Node) -> Printed:
        return Row("await ", self.text(node.value, ATOM)), AWAIT

    def print_Yield(self, node: Node) -> Printed:
        value = getattr(node, "value", None)
        return "yield" if value is None else Row("yield ", self.text(value)), YIELD

    def print_YieldFrom(self, node: Node) -> Printed:
        return Row("yield from ", self.text(node.value)), YIELD

    # Attributes, calls and subscripts

    def _followed_by(self, node: Node, trailer: str) -> Printed:
        piece = self.text(node, ATOM)
        if type(node) is gast.Constant and trailer[0] == "." and piece[0].isdigit():
            piece = f"({piece})"
        if type(piece) is str and type(trailer) is str:
            return piece + trailer, ATOM
        return Row(piece, trailer), ATOM

    def print_Attribute(self, node: Node) -> Printed:
        return self._followed_by(node.value, "." + node.attr)

    def print_Call(self, node: Node) -> Printed:
        keywords = getattr(node, "keywords", ())
        if len(node.args) == 1 and not keywords and type(node.args[0]) is gast.GeneratorExp:
            return self._followed_by(node.func, self.text(node.args[0]))
        return self._followed_by(node.func, self.arguments(node.args, keywords))

    def arguments(self, positional: Sequence[Node], keywords: Sequence[Node]) -> Brackets:
        items = [self.text(node) for node in positional]
        items += [_led_by(k.arg + "=" if k.arg else "**", self.text(k.value)) for k in keywords]
        inner = items[0] if len(items) == 1 else Items(items, is_display=False)
        return Brackets("(", inner, ")")

    def print_Subscript(self, node: Node) -> Printed:
        if type(node.slice) is gast.Tuple and node.slice.elts:
            index: str = self._items(node.slice.elts, is_display=False, is_tuple=True)
        else:
            index = self.text(node.slice)
        return self._followed_by(node.value, Brackets("[", index, "]"))

    def print_Slice(self, node: Node) -> Printed:
        bounds = [getattr(node, field, None) for field in ("lower", "upper", "step")]
        simple = all(bound is None or _is_simple(bound, attributes=False) for bound in bounds)
        lower, upper, step = ("" if b is None else self.text(b, TERNARY) for b in bounds)
        gap = "" if simple else " "
        parts = [lower, gap * bool(lower) + ":" + gap * bool(upper), upper]
        if step:
            parts += [gap * bool(upper) + ":" + gap, step]
        return Row(*parts), ATOM

    def parameters(self, node: Node) -> list[str]:
        def parameter(name: Node, default: Node = None, stars: str = "") -> str:
            parts = [stars + name.id]
            if annotation := getattr(name, "annotation", None):
                parts += [": ", self.text(annotation)]
            if default is not None:
                parts += [" = " if annotation else "=", self.text(default)]
            return Row(*parts)

        only, defaults = getattr(node, "posonlyargs", []), getattr(node, "defaults", [])
        names, by_keyword = [*only, *node.args], getattr(node, "kwonlyargs", [])
        items = list(map(parameter, names, [None] * (len(names) - len(defaults)) + defaults))
        if only:
            items.insert(len(only), "/")
        if getattr(node, "vararg", None):
            items.append(parameter(node.vararg, stars="*"))
        elif by_keyword:
            items.append("*")
        items += map(parameter, by_keyword, getattr(node, "kw_defaults", []))
        if getattr(node, "kwarg", None):
            items.append(parameter(node.kwarg, stars="**"))
        return items

    # Displays and comprehensions

    def print_Tuple(self, node: Node) -> Printed:
        return Brackets("(", self._items(node.elts, is_display=True, is_tuple=True), ")"), ATOM

    def print_List(self, node: Node) -> Printed:
        return Brackets("[", self._items(node.elts, is_display=True), "]"), ATOM

    def print_Set(self, node: Node) -> Printed:
        if not node.elts:
            return "{*()}", ATOM
        return Brackets("{", self._items(node.elts, is_display=True), "}"), ATOM

    def _pair(self, key: Node, value: Node) -> str:
        if key is None:
            return Row("**", self.text(value, BIT_OR))
        return Row(self.text(key, TERNARY), ": ", self.text(value))

    def print_Dict(self, node: Node) -> Printed:
        pairs = list(map(self._pair, node.keys, node.values))
        return Brackets("{", Items(pairs, is_display=True), "}"), ATOM

    def _comprehension(self, brackets: str, element: str, node: Node) -> Printed:
        links = [element]
        for clause in node.generators:
            lead = "async for " if getattr(clause, "is_async", 0) else "for "
            links.append(Row(lead, self.target(clause.target), " in ", self.text(clause.iter, OR)))
            links += [Row("if ", self.text(test, OR)) for test in getattr(clause, "ifs", ())]
        return Brackets(brackets[0], Chain(links), brackets[1]), ATOM

    def print_ListComp(self, node: Node) -> Printed:
        return self._comprehension("[]", self.text(node.elt), node)

    def print_SetComp(self, node: Node) -> Printed:
        return self._comprehension("{}", self.text(node.elt), node)

    def print_GeneratorExp(self, node: Node) -> Printed:
        return self._comprehension("()", self.text(node.elt), node)

    def print_DictComp(self, node: Node) -> Printed:
        return self._comprehension("{}", self._pair(node.key, node.value), node)

    # Patterns

    def print_MatchValue(self, node: Node) -> Printed:
        return self.text(node.value), ATOM

    def print_MatchSingleton(self, node: Node) -> Printed:
        return repr(node.value), ATOM

    def print_MatchSequence(self, node: Node) -> Printed:
        return Brackets("[", self._items(node.patterns, is_display=True), "]"), ATOM

    def print_MatchMapping(self, node: Node) -> Printed:
        items = list(map(self._pair, node.keys, node.patterns))
        items += ["**" + node.rest] if node.rest else []
        return Brackets("{", Items(items, is_display=True), "}"), ATOM

    def print_MatchClass(self, node: Node) -> Printed:
        keywords = list(map(gast.keyword, node.kwd_attrs, node.kwd_patterns))
        return self._followed_by(node.cls, self.arguments(node.patterns, keywords))

    def print_MatchStar(self, node: Node) -> Printed:
        return "*" + (node.name or "_"), ATOM

    def print_MatchAs(self, node: Node) -> Printed:
        if node.pattern is None:
            return node.name or "_", ATOM
        return Row(self.text(node.pattern, BIT_OR), " as ", node.name), LAMBDA

    def print_MatchOr(self, node: Node) -> Printed:
        first, *rest = (self.text(pattern, ATOM) for pattern in node.patterns)
        return Chain([first, *(Row("| ", piece) for piece in rest)]), BIT_OR


def _led_by(lead: str, piece: str) -> str:
    return lead + piece if type(piece) is str else Row(lead, piece) if lead else piece
