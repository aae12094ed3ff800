"""Draws from a `np.random.Generator`, by the C functions that its methods call.

So the numbers are NumPy's, and the generator is left as NumPy would leave it. Parameters that NumPy
would refuse make the kernel give up, and its wrapper then puts the generator back.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from transpile.backend.loops import indexing, nests
from transpile.backend.loops.array_rules import checked_shape, rule
from transpile.backend.loops.formulas import Number
from transpile.backend.loops.nests import FLOAT, INT, Apply, Buffer, Expr, Index, Load
from transpile.backend.loops.scalars import cast
from transpile.backend.loops.views import Unsupported, View, test
from transpile.ir import Array, Block, Builder, Node, Op, Opaque, Type, Var, array_type
from transpile.ops import python
from transpile.optimize.dead import remove_dead
from transpile.transforms.loops import replace_nodes
from transpile_runtime.native.libraries import word_for

if TYPE_CHECKING:
    from transpile.backend.loops.lowering import Lowering

Check = Callable[[Number], Number]
REQUIRED = object()
LARGEST_RATE = 9e18  # of `poisson`


def _is_finite(x: Number) -> Number:
    return abs(x) < math.inf


def _is_scale(x: Number) -> Number:
    return (x.like(1).apply("copysign", x) > 0) & (x < math.inf)


def _is_positive(x: Number) -> Number:
    return (x > 0) & (x < math.inf)


def _is_chance(x: Number) -> Number:
    return _is_scale(x) & x.test("less_equal", 1)


@dataclass(frozen=True)
class Parameter:
    name: str
    is_valid: Check
    default: Any = REQUIRED
    dtype: Any = FLOAT


LOC, SCALE = Parameter("loc", _is_finite, 0.0), Parameter("scale", _is_scale, 1.0)
SHAPE, DEGREES = Parameter("shape", _is_scale), Parameter("df", _is_positive)
# By method, the parameters before `size`.
METHODS: dict[str, tuple[Parameter, ...]] = {
    **dict.fromkeys(["random", "standard_normal", "standard_exponential", "standard_cauchy"], ()),
    **dict.fromkeys(["normal", "laplace", "logistic", "gumbel"], (LOC, SCALE)),
    **dict.fromkeys(["exponential", "rayleigh"], (SCALE,)),
    **dict.fromkeys(["chisquare", "standard_t"], (DEGREES,)),
    **dict.fromkeys(["pareto", "power"], (Parameter("a", _is_positive),)),
    "uniform": (Parameter("low", _is_finite, 0.0), Parameter("high", _is_finite, 1.0)),
    "lognormal": (Parameter("mean", _is_finite, 0.0), Parameter("sigma", _is_scale, 1.0)),
    "standard_gamma": (SHAPE,),
    "gamma": (SHAPE, SCALE),
    "beta": (Parameter("a", _is_positive), Parameter("b", _is_positive)),
    "weibull": (Parameter("a", _is_scale),),
    "wald": (Parameter("mean", _is_positive), Parameter("scale", _is_positive)),
    "vonmises": (Parameter("mu", _is_finite), Parameter("kappa", _is_scale)),
    "poisson": (Parameter("lam", lambda x: _is_scale(x) & (x < LARGEST_RATE), 1.0),),
    "geometric": (Parameter("p", lambda x: _is_chance(x) & (x > 0)),),
    "binomial": (Parameter("n", lambda n: n > -1, dtype=INT), Parameter("p", _is_chance)),
    "integers": (
        Parameter("low", lambda n: n > -(2**62), dtype=INT),
        Parameter("high", lambda n: n < 2**62, None, INT),
    ),
    "choice": (Parameter("a", _is_positive),),
}
# op(generator, *parameters, size), as the method is called. `choice` has (a, size, replace, p).
DRAWS = {name: Op(f"np.random.Generator.{name}", effect=True) for name in METHODS}
METHOD_OF = {op: name for name, op in DRAWS.items()}


def is_generator(kind: Type) -> bool:
    return isinstance(kind, Opaque) and kind.cls is np.random.Generator


def name_draws(block: Block) -> Block:
    """The block with an op in place of each call of a generator's method that has native code."""
    methods: dict[Var, tuple[Var, str]] = {}
    for node in block.walk():
        if node.op is python.CALL and node.args[0] == python.Named("builtins", "getattr"):
            owner, name = node.args[1:3]
            if type(owner) is Var and is_generator(owner.type) and name in METHODS:
                methods[node.result] = owner, name
    if not methods or not word_for("random_standard_uniform"):
        return block

    def rewrite(b: Builder, node: Node) -> bool:
        if node.op is not python.EFFECT or type(node.args[0]) is not Var:
            return False
        generator, name = methods.get(node.args[0], (None, ""))
        args = name and _by_position(name, node.args[1:], dict(node.kwargs))
        if args:
            b.add(node.replace(op=DRAWS[name], args=(generator, *args), kwargs={}))
        return bool(args)

    return remove_dead(replace_nodes(block, rewrite))


def _by_position(name: str, args: tuple[Any, ...], keywords: dict[str, Any]) -> list[Any] | None:
    defaults = {p.name: p.default for p in METHODS[name]} | {"size": None}
    if name == "choice":
        defaults |= {"replace": True, "p": None}
    given = dict(zip(defaults, args, strict=False))
    if len(args) > len(defaults) or not keywords.keys() <= defaults.keys() - given.keys():
        return None
    bound = defaults | given | keywords
    if any(x is REQUIRED for x in bound.values()) or bound.get("replace", True) is not True:
        return None
    return list(bound.values())


def _draw(w: Lowering, generator: View, name: str, dtype: Any, *args: Number) -> Number:
    result = Buffer(dtype, (), w.name)
    w.add(nests.Draw(result, name, generator.value, tuple(x.expr for x in args)))
    return Number(nests.integer(result) if dtype == INT else Load(result), dtype)


def _shape(w: Lowering, size: Any) -> Index:
    return checked_shape(w, size if isinstance(size, list) else [size])


@rule(*(op for name, op in DRAWS.items() if name != "choice"))
def draw(w: Lowering, node: Node, generator: View, *args: Any) -> View:
    name, dtype, (*given, size) = METHOD_OF[node.op], array_type(node.result).dtype, args
    if name == "integers" and given[1] is None:
        given = [w.operand(0), given[0]]
    pairs = list(zip(given, METHODS[name], strict=True))
    if not all(isinstance(x, View) and np.can_cast(x.dtype, p.dtype) for x, p in pairs):
        raise Unsupported("a draw with these parameters")
    shape = w.common_shape(*(x.shape for x in given)) if size is None else _shape(w, size)
    if any(len(x.shape) > len(shape) for x in given):
        raise Unsupported("a draw of this size")
    views = [w.stretch(x, shape) for x in given]

    def element(at: Index) -> Expr:
        numbers = []
        for view, parameter in zip(views, METHODS[name], strict=True):
            x = cast(w, view.at(at), Array(view.dtype, 0), parameter.dtype)
            numbers.append(Number(w.hold(x, parameter.dtype, parameter.name), parameter.dtype))
            if not _is_usual(x, parameter):
                w.require(parameter.is_valid(numbers[-1]).expr)
        if name == "uniform":
            w.require(_is_scale(numbers[1] - numbers[0]).expr)
        if name == "integers":
            w.require((numbers[0] < numbers[1]).expr)
        return _draw(w, generator, name, dtype, *numbers).expr

    if shape and given:  # NumPy checks the parameters even if it draws nothing
        w.at_least(math.prod(shape), 1)
    return w.build(dtype, shape, element)


def _is_usual(x: Expr, parameter: Parameter) -> bool:
    """Whether it is a constant that needs no check."""
    return type(x) in (int, float) and (0 < x <= 1 or repr(x) == repr(parameter.default))


@rule(DRAWS["choice"])
def choice(w: Lowering, node: Node, generator: View, a: Any, size: Any, _: Any, p: Any) -> View:
    if not isinstance(a, View) or len(a.shape) > 1 or not (p is None or isinstance(p, View)):
        raise Unsupported("a choice with these parameters")
    count = a.shape[0] if a.shape else indexing.as_size(w, a)
    w.at_least(count, 1)
    shares = None if p is None else _cumulative_shares(w, p, count)

    def element(at: Index) -> Expr:
        if shares is None:
            k = _draw(w, generator, "integers", INT, Number(0, INT), Number(count, INT)).expr
        else:
            chance, k = _draw(w, generator, "random", FLOAT), w.natural(0, "chosen")
            with w.counting(shares.shape[0]) as i:
                is_passed = test("less_equal", shares.at((i,)), chance.expr)
                w.assign(k, Apply("add", (k, Apply("cast", (is_passed,), INT)), INT))
        return a.at((k,)) if a.shape else k

    return w.build(array_type(node.result).dtype, () if size is None else _shape(w, size), element)


def _cumulative_shares(w: Lowering, p: View, count: Any) -> View:
    if len(p.shape) != 1 or p.dtype != FLOAT:
        raise Unsupported("a choice with these probabilities")
    w.equate(p.shape[0], count)
    sums, total = w.empty(FLOAT, p.shape, "shares"), w.variable(0.0, FLOAT, "total")
    with w.counting(p.shape[0]) as i:
        w.require(test("greater_equal", p.at((i,)), 0.0))
        w.store(total, (), Apply("add", (total.value, p.at((i,))), FLOAT))
        w.store(sums, (i,), total.value)
    w.require((abs(Number(total.value, FLOAT) - 1) < 1e-8).expr)
    return w.build(FLOAT, p.shape, lambda at: Apply("divide", (sums.at(at), total.value), FLOAT))
