"""`source`, `explain` and `export`."""

from __future__ import annotations

import ast
import inspect
import os
from typing import TYPE_CHECKING, Any

import numpy as np

from transpile.api.transformed import Inlined, Transformed, compiler, variant_for
from transpile.cache import dispatch
from transpile.errors import TranspileError, problems_of
from transpile.library.masking import Masked
from transpile.wrapping import signature_of

if TYPE_CHECKING:
    from transpile.api.listing import Report, Source


def _unbound(g: Any, caller: str) -> tuple[Transformed, tuple[Any, ...]]:
    """The transformed function, and the object that it is bound to if it is a method."""
    if inspect.ismethod(g) and isinstance(g.__func__, Transformed):
        return g.__func__, (g.__self__,)
    if isinstance(g, Masked):
        return Transformed(Inlined(), g), ()
    if not isinstance(g, Transformed):
        raise TypeError(f"{caller} takes a transformed function, such as tp.grad(f), not {g!r:.80}")
    return g, ()


def _with_defaults(g: Transformed, args: Any, kwargs: Any) -> tuple[Any, Any]:
    """The same call with every default passed, unless passing one changes its meaning."""
    layer: Any = g
    while isinstance(layer, Transformed):
        if not layer._transform.differentiates and layer._transform.suffix != "jit":
            return args, kwargs
        layer = layer.__wrapped__
    try:
        bound = signature_of(g).bind(*args, **kwargs)
    except (TypeError, ValueError):  # the call itself will say what is wrong
        return args, kwargs
    bound.apply_defaults()
    return bound.args, bound.kwargs


def _variant(
    g: Transformed, owner: Any, args: Any, kwargs: Any, defaults: bool = False
) -> dispatch.Variant:
    """The code that serves such a call. Without arguments, the latest call's."""
    if not args and not kwargs:
        return g._latest or _for_any_rank(g, owner, defaults)
    call = (*owner, *args), kwargs
    return variant_for(g, *(_with_defaults(g, *call) if defaults else call))[0]


def _example_arguments(g: Any, owner: Any) -> tuple[Any, Any]:
    """An array for each parameter that has no default."""
    layer = g
    while isinstance(layer, Transformed) and layer._transform.suffix == "jit":
        layer = layer.__wrapped__
    if isinstance(layer, Transformed) and layer._transform.suffix == "jvp":
        return tuple(
            _example_arguments(layer.__wrapped__, ())[0] for _ in ("primals", "tangents")
        ), {}
    params = list(signature_of(g).parameters.values())[len(owner) :]
    params = [p for p in params if p.default is p.empty]
    args = (*owner, *(np.ones((1, 1)) for p in params if p.kind <= p.POSITIONAL_OR_KEYWORD))
    return args, {p.name: np.ones((1, 1)) for p in params if p.kind is p.KEYWORD_ONLY}


def _for_any_rank(g: Transformed, owner: Any, defaults: bool) -> dispatch.Variant:
    advice = "Pass example arguments, as in tp.source(g, x), or call the function first."
    try:
        args, kwargs = _example_arguments(g, owner)
        args, kwargs = _with_defaults(g, args, kwargs) if defaults else (args, kwargs)
        program = compiler().generate(g, args, kwargs, any_rank=True)
    except TranspileError as error:
        problems = problems_of(error)
        last = problems[-1]._replace(remedy=f"{problems[-1].remedy}\n{advice}".strip())
        raise TranspileError(*problems[:-1], last) from None
    except (TypeError, ValueError, LookupError, AttributeError) as error:
        reason = f"the code depends on the arguments: {error}"
        raise TranspileError(f"{reason}\n{advice}") from None
    main = next(n for n in ast.parse(program.text).body if isinstance(n, ast.FunctionDef))
    if isinstance(main.body[-1], ast.Raise):
        raise TranspileError(
            f"given plain arrays, {g!r} would {ast.unparse(main.body[-1])}\n{advice}"
        )
    entry = dispatch.save(program, "any rank")
    return dispatch.Variant(entry, list(program.guards.values()), args, kwargs)


def source(g: Any, /, *args: Any, **kwargs: Any) -> Source:
    """Return the code that `g` runs for such arguments, without running it.

    With no arguments, this is the code of the latest call or, before any, code for float64 arrays
    of any rank. The result is a `str` with a `.path`, and is highlighted in notebooks.
    """
    from transpile.api.listing import Source

    g, owner = _unbound(g, "source")
    if not args and not kwargs:
        return Source.of(_variant(g, owner, args, kwargs).entry)
    variant, inputs = variant_for(g, (*owner, *args), kwargs)
    return Source.of(variant.entry_for(inputs))


def explain(g: Any, /, *args: Any, **kwargs: Any) -> Report:
    """Report by source line, worst first, what is uncompiled, run per example, copied or stored.

    Given arguments, it also says how many bytes are stored for them. No loop or effect is run.
    """
    from transpile.api.listing import Report

    g, owner = _unbound(g, "explain")
    entry = _variant(g, owner, args, kwargs).entry
    notes = entry.meta["notes"]
    if args or kwargs:  # the cache knows nothing of sizes
        notes = compiler().generate(g, (*owner, *args), kwargs, sized=True).notes
    return Report.of(repr(g), entry, notes)


def export(g: Any, path: str | os.PathLike[str], /, *args: Any, **kwargs: Any) -> str:
    """Write a module that runs `g` without this library, and return the name of its function.

    The arguments choose the code, as for `source`. The function takes `g`'s arguments, and raises
    `TypeError` for a rank or dtype that it was not written for. The numbers and arrays that `g`
    reads from globals and closures are written into the module as they are now.

    A file at `path` is replaced only if it is empty or an unedited export.
    """
    from transpile.exporting import module

    g, owner = _unbound(g, "export")
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"export takes a path as its second argument, not a {type(path).__name__}")
    try:
        variant = _variant(g, owner, args, kwargs, defaults=True)
        text = module.standalone(g, owner, variant)
    except TranspileError:  # a default that cannot be passed or written may still be compiled in
        variant = _variant(g, owner, args, kwargs)
        text = module.standalone(g, owner, variant)
    module.save(os.fsdecode(path), text)
    return variant.entry.meta["name"]
