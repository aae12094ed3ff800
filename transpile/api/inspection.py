"""`source` and `explain`."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np

from transpile.api.listing import Report, Source
from transpile.api.transformed import Transformed
from transpile.cache import dispatch, store
from transpile.errors import Problem, TranspileError, problems_of


def entry_for(g: Any, args: Any, kwargs: Any, caller: str) -> store.Entry:
    """The cache entry that serves such a call. Without arguments, the latest call's."""
    if inspect.ismethod(g) and isinstance(g.__func__, Transformed):
        g, args = g.__func__, (g.__self__, *args) if args or kwargs else ()
    if not isinstance(g, Transformed):
        raise TypeError(f"{caller} takes a transformed function, such as tp.grad(f), not {g!r:.80}")
    if args or kwargs:
        return dispatch.find(g, args, kwargs)[0].entry
    return g._latest.entry if g._latest else _for_any_rank(g)


def _for_any_rank(g: Transformed) -> store.Entry:
    from transpile.api.pipeline import generate

    params = [p for p in inspect.signature(g).parameters.values() if p.default is p.empty]
    args = tuple(np.ones((1, 1)) for p in params if p.kind <= p.POSITIONAL_OR_KEYWORD)
    kwargs = {p.name: np.ones((1, 1)) for p in params if p.kind is p.KEYWORD_ONLY}
    advice = "Pass example arguments, as in tp.source(g, x), or call the function first."
    try:
        program = generate(g, args, kwargs, any_rank=True)
    except TranspileError as error:
        raise TranspileError(*(Problem(p.origin, p.reason, f"{p.remedy}\n{advice}") for p in problems_of(error))) from None
    except (TypeError, ValueError) as error:
        raise TranspileError(f"the code depends on the arguments: {error}\n{advice}") from None
    return dispatch.save(program, "any rank")


def source(g: Any, /, *args: Any, **kwargs: Any) -> Source:
    """Return the code that `g` runs for such arguments, without running it.

    With no arguments, this is the code of the latest call or, before any, code for float64 arrays
    of any rank. The result is a `str` with a `.path`, and is highlighted in notebooks.
    """
    entry = entry_for(g, args, kwargs, "source")
    functions = [tuple(function) for function in entry.meta["functions"]]
    return Source(entry.text, path=entry.path, origins=entry.meta["origins"], functions=functions)


def explain(g: Any, /, *args: Any, **kwargs: Any) -> Report:
    """Report by source line what is fused, uncompiled, run once per example, stored or copied."""
    entry = entry_for(g, args, kwargs, "explain")
    notes = entry.meta["notes"]
    quiet = "" if notes else ": plain array code, with nothing stored or copied in a loop"
    return Report(f"{g!r}{quiet}", notes)
