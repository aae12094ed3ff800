"""Comparing a transformed call with the plain one: value, dtype, shape, exception and sharing."""

from __future__ import annotations

import faulthandler
import linecache
import sys
import warnings
from contextlib import contextmanager
from functools import cache

import numpy as np

import transpile as tp
from support.op_table.checks import leaves
from support.sweep import unspecified, variants

LONGEST = 300  # seconds. A loop in C ignores signals, so a call that hangs ends the process.
TOLERANCES = {2: 3e-2, 4: 1e-3, 8: 1e-7}


@cache
def _code(text):
    file = f"<sweep {hash(text)}>"
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    return compile(text, file, "exec")


def function_of(call, extra=""):
    """The call as a user would write it."""
    text, namespace = call.source()
    exec(_code(text + extra), namespace)
    return namespace


def outcome(function, arrays):
    """What a call returns and leaves in its arguments, or what it raises."""
    arrays = [np.array(x) for x in arrays]
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        try:
            return function(*arrays), arrays
        except Exception as error:
            return error


def _numbers(tree):
    parts = leaves(list(tree.values()) if type(tree) is dict else tree)
    flat = [leaf for part in parts for leaf in (_numbers(part) if type(part) is dict else [part])]
    return [np.asarray(leaf) for leaf in flat if leaf is not None]


def _differs(found, expected, given):
    """In what way, or `None`. Each value counts to within rounding at the size of the largest."""
    if (found.shape, found.dtype) != (expected.shape, expected.dtype):
        return f"{found.dtype}{list(found.shape)} for {expected.dtype}{list(expected.shape)}"
    if expected.dtype.kind not in "fc":
        return None if np.array_equal(found, expected) else f"{found} for {expected}"
    finite = np.isfinite(expected)
    precisions = [x.real.itemsize for x in (expected, *given) if x.dtype.kind in "fc"]
    a, b = found.astype(complex)[finite], expected.astype(complex)[finite]
    sizes = [np.max(abs(x[np.isfinite(x)]), initial=0) for x in given if x.dtype.kind in "fc"]
    # A result that cancels to nothing is compared at the size of the rounding in the arguments.
    scale = max(np.max(abs(b), initial=0), 1e-4 * min(sizes, default=1))
    close = abs(a - b) <= TOLERANCES[min(precisions)] * scale
    same = np.all(close) and not np.isfinite(found[~finite]).any()
    return None if same else f"{found.ravel()[:6]} for {expected.ravel()[:6]}"


def difference(found, expected, given):
    """How two outcomes differ, or `None`. A refusal is no wrong result."""
    if isinstance(found, tp.TranspileError):
        return None
    if isinstance(expected, Exception):
        return None if isinstance(found, type(expected)) else f"{found!r:.80} for {expected!r:.120}"
    if isinstance(found, Exception):
        return f"{found!r:.200} for a result"
    found, expected = _numbers(found), _numbers(expected)
    if len(found) != len(expected):
        return f"{len(found)} arrays for {len(expected)}"
    return next(filter(None, (_differs(a, b, given) for a, b in zip(found, expected))), None)


def _first_example(tree):
    if isinstance(tree, dict):
        return {key: _first_example(value) for key, value in tree.items()}
    if isinstance(tree, tuple | list):
        return [_first_example(part) for part in tree]
    return tree if tree is None or isinstance(tree, str) else tree[0]


def batched(function):
    """As a batch of one, which computes our definition and never the library's own value."""
    mapped = tp.vmap(function)
    return lambda *arrays: _first_example(mapped(*[x[None] for x in arrays]))


def differentiated(function):
    """The value that comes with a derivative, which must have that value's shape and dtype."""

    def value(*arrays):
        tangents = tuple(np.ones_like(x) if x.dtype.kind in "fc" else None for x in arrays)
        out, slopes = tp.jvp(function, arrays, tangents)
        varied = [x for x in _numbers(out) if x.dtype.kind in "fc"]
        kinds = [[(x.shape, x.dtype) for x in xs] for xs in (varied, _numbers(slopes))]
        assert kinds[0] == kinds[1], f"the values are {kinds[0]}, and the tangents {kinds[1]}"
        return out

    return value


def compare(call, cases, transform):
    """The faults in `cases`, which are described calls that differ from `call` in data alone."""
    plain = function_of(call)["call"]
    transformed = transform(plain)
    for description, case in cases:
        expected = outcome(plain, case.arrays)
        if case is call and not _is_numeric(expected):
            return
        if description.endswith(("tiny", "huge")) and not _is_finite(expected):
            continue  # the library has overflowed
        found = outcome(transformed, case.arrays)
        overwrites = any(key.startswith("overwrite") for key in call.kwargs)
        if transform is differentiated or overwrites:  # the arguments stay, or may be anything
            found, expected = (x if isinstance(x, Exception) else x[0] for x in (found, expected))
        if transform is differentiated and _has_no_derivative(found):
            continue
        if fault := difference(found, expected, case.arrays):
            yield f"{transform.__name__} {call}{description and f' ({description})'}: {fault}"


def _has_no_derivative(found):
    """Whether a rule has said so, as it may at a singular matrix or an infinite one."""
    causes = {RuntimeError: "derivative", np.linalg.LinAlgError: "ingular", ValueError: "infs"}
    return any(isinstance(found, cls) and text in str(found) for cls, text in causes.items())


def _is_numeric(result):
    return not isinstance(result, Exception) and all(
        x.dtype.kind in "biufc" for x in _numbers(result)
    )


def _is_finite(result):
    return _is_numeric(result) and all(np.isfinite(x).all() for x in _numbers(result))


SHARING = """
def written(*arrays):
    arrays = [x.copy() for x in arrays]
    result = call(*arrays)
    for x in arrays:
        if x.dtype.kind == "f" and x.ndim:
            x += 1
    return result
"""


def sharing_faults(call):
    """A result sees a later write to an argument just if the library's does."""
    plain = function_of(call, SHARING)["written"]
    expected = outcome(plain, call.arrays)
    if _is_numeric(expected):
        if fault := difference(outcome(batched(plain), call.arrays), expected, call.arrays):
            yield f"written after {call}: {fault}"


@contextmanager
def watched():
    faulthandler.dump_traceback_later(LONGEST, exit=True, file=sys.__stderr__)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()


def data_faults(call, rng):
    cases = [("", call), *variants.with_other_data(call, rng)]
    cases = [
        case for case in cases if not case[0].endswith(unspecified.DATA.get(call.function, ()))
    ]
    with watched():
        return [*compare(call, cases, batched), *compare(call, cases, differentiated)]


def form_faults(call):
    forms = [
        *variants.with_other_dtypes(call),
        *variants.with_each_keyword(call),
        *variants.in_other_forms(call),
        *variants.with_out(call),
    ]
    with watched():
        faults = [fault for form in forms for fault in compare(form, [("", form)], batched)]
        return [*faults, *sharing_faults(call)]
