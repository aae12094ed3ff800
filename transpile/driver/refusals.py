"""What is left to try once a program has been refused, and how the refusal is put to the user."""

from __future__ import annotations

import inspect
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from transpile.errors import Origin, Problem, ShapeError, TranspileError, problems_of
from transpile.frontend.state import libraries
from transpile.frontend.state.machine import Machine, Refusal
from transpile.frontend.state.strategies import Request, Strategy
from transpile.limits import MANY_PASSES, MOST_DISCARDED, MOST_SPLITS
from transpile.ops.python import Named
from transpile.packages import is_installed

CONSEQUENCES = {Strategy.ALL_LIVE, Strategy.AT_ONCE, Strategy.ESCAPE}
LONGEST_SIGNATURE = 70  # characters


def try_last_resorts(m: Machine, failure: Refusal | TranspileError, is_settled: bool) -> bool:
    """Request what may get a refused program through, unless a milder strategy is on its way.

    Returns whether the cause is settled, so that the refusals of later passes only follow from it.
    """
    strategies = m.strategies
    # These only follow from keeping a call as written, and will not give it a derivative.
    pending = {request.strategy for request in strategies.requested}
    is_futile = pending <= CONSEQUENCES and isinstance(failure, TranspileError)
    if isinstance(failure, ShapeError) or (pending and (m.refused_early or not is_futile)):
        return is_settled
    asked: defaultdict[Request, list[Problem]] = defaultdict(list)
    for problem in failure.problems if isinstance(failure, Refusal) else problems_of(failure):
        if isinstance(problem.origin.resort, Request):
            asked[problem.origin.resort].append(problem)
    for requests in (
        [Strategy.FIXED_DATA.at()] if m.inputs.has_open_data else [],
        [Strategy.WATCHED.at()] if m.tried(Strategy.ALL_LIVE) else [],
        [request for request in asked if request.strategy is Strategy.READ],
        [r for r in m.last_resorts if not pending or r.strategy is Strategy.SETTINGS],
        _specialising(m, Strategy.SIZES),
        m.package_handlers.keys() & m.unlike_handlers.keys(),
        _specialising(m, Strategy.HELD_DATA),
        _specialising(m, Strategy.ALL_DATA) if strategies.form_follows_data else [],
        [request for request in asked if request.strategy is Strategy.COLD],
        strategies.spare_sides,
        m.package_handlers,
        _specialising(m, Strategy.ALL_DATA),
    ):
        if untried := {request for request in requests if request not in strategies}:
            _leave_out_handlers(m, untried)
            for side in untried & strategies.spare_sides.keys():
                strategies.cold_problems[side] = explained([strategies.spare_sides[side]])
            for request in untried & asked.keys():
                if request.strategy is Strategy.COLD:
                    strategies.cold_problems[request] = explained(asked[request])
            strategies.start_over(untried)
            return is_settled and untried == {Strategy.WATCHED.at()}
    return is_settled or bool(pending)


def _specialising(m: Machine, level: Strategy) -> list[Request]:
    is_possible = m.has_read_package and not m.inputs.any_rank
    return [Strategy.SETTINGS.at(), level.at()] if is_possible else []


def _leave_out_handlers(m: Machine, requests: set[Request]) -> None:
    for side in requests & m.package_handlers.keys():
        m.strategies.cold_problems[side] = (m.unlike_handlers.get(side, m.package_handlers[side]),)


def hasten(m: Machine, passes: int) -> None:
    """Specialise a package's code without waiting for a refusal, once it has taken many passes."""
    strategies = m.strategies
    for count, level in enumerate([Strategy.SIZES, Strategy.HELD_DATA], 1):
        is_slow = passes >= count * MANY_PASSES or m.splits > MOST_SPLITS
        untried = {request for request in _specialising(m, level) if request not in strategies}
        if strategies.requested and is_slow and untried:
            untried |= m.package_handlers.keys() & m.unlike_handlers.keys()
            _leave_out_handlers(m, untried)
            strategies.start_over(untried)
            return


def is_endless(m: Machine, passes: int) -> bool:
    """Whether a package's code has been read again so often that it is time to give up."""
    is_long = passes > MANY_PASSES and m.strategies.discarded > MOST_DISCARDED
    return is_long and m.strategies.package_statements > 0


def endless(m: Machine) -> TranspileError:
    reason = f"this code has not settled on one form within {MOST_DISCARDED:,} operations."
    return TranspileError(Problem(m.origin, reason, "Give the call a rule with tp.define."))


def explained(problems: Sequence[Problem]) -> tuple[Problem, ...]:
    """Each problem once, with the calls that lead to it and a way out that the user can take."""
    found: dict[tuple[Origin, str], Problem] = {}
    for problem in problems:
        found.setdefault((problem.origin.place, problem.reason), _explained(problem))
    return tuple(sorted(found.values(), key=_users_line))


def _users_line(problem: Problem) -> tuple[str, int]:
    origin = problem.callers[0] if problem.callers else problem.origin
    return origin.file, origin.line


def _explained(problem: Problem) -> Problem:
    origin, remedy, callers = problem.origin, problem.remedy, []
    if problem.callers:
        return problem
    if is_installed(origin.file):
        for site in _sites(origin):
            callers.append(site.place)
            if not is_installed(site.file):
                break
        remedy = _advice(problem) or remedy
    return Problem(origin.place, problem.reason, remedy, tuple(reversed(callers)))


def _sites(origin: Origin) -> Iterator[Origin]:
    """The places of the calls around this one, from the inside out."""
    last = origin
    for call in origin.call.chain() if origin.call else ():
        if call.site.file and (call.site.file, call.site.line) != (last.file, last.line):
            yield (last := call.site)


def _advice(problem: Problem) -> str | None:
    """A `tp.define` for the function that has no rule, or else for the nearest with a name."""
    if problem.culprit is not None and (named := libraries.find_name(problem.culprit)):
        return _snippet(named, problem.culprit, "its value, in plain NumPy")
    for origin in (problem.origin, *_sites(problem.origin)):
        if is_installed(origin.file) and (found := _function_at(origin)):
            return _snippet(*found, "its body, without what is refused")
    return None


def _function_at(origin: Origin) -> tuple[Named, Callable[..., object]] | None:
    """The function or method around a place, if it can be imported."""
    modules = list(sys.modules.items())
    for name, module in modules:
        if inspect.ismodule(module) and vars(module).get("__file__") == origin.file:
            holders = {f"{k}.": v for k, v in vars(module).items() if isinstance(v, type)}
            for prefix, holder in {"": module, **holders}.items():
                function = vars(holder).get(origin.function)
                if inspect.isfunction(function) and _spans(function, origin):
                    return Named(name, prefix + origin.function), function
    return None


def _spans(function: Callable[..., object], origin: Origin) -> bool:
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None or code.co_filename != origin.file:
        return False
    return code.co_firstlineno <= origin.line <= max(line or 0 for _, _, line in code.co_lines())


def _snippet(named: Named, target: Callable[..., object], body: str) -> str:
    return "\n".join(
        [
            "To get past this with no edit there, say what to read in its place:",
            f"    import {named.module}",
            f"    @tp.define({named.module}.{named.path})",
            f"    def {named.path.rpartition('.')[2]}({_parameters(target)}):",
            f"        ...  # {body}; or put @tp.custom_jvp above `def`, and give it a rule",
        ]
    )


def _parameters(target: Callable[..., object]) -> str:
    try:
        parameters = inspect.signature(target).parameters.values()
    except (TypeError, ValueError):
        return "*args"
    bare = [p.replace(annotation=p.empty) for p in parameters]
    text = str(inspect.Signature(bare))[1:-1]
    return text if len(text) <= LONGEST_SIGNATURE and "<" not in text else "*args, **kwargs"
