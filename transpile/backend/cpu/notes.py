"""What `explain` says of the lines of a function under `jit`."""

from __future__ import annotations

from collections.abc import Iterator

from transpile.backend.cpu.trials import hopeful
from transpile.backend.loops import nests, rewrites
from transpile.backend.loops.list_rules import leaf_of
from transpile.ir import Array, Node, Var, control
from transpile.origins import Origin

Note = tuple[Origin, str, str]  # with its kind and its text
LONGEST = 60  # characters of quoted source


def _quoted(origin: Origin) -> str:
    text = (origin.text[slice(*origin.span)] if origin.span else origin.text).strip()
    return f"`{text}`" if len(text) <= LONGEST else f"`{text[: LONGEST - 3]}...`"


def _described(v: Var) -> str:
    leaf = leaf_of(v.type)
    if not isinstance(leaf, Array):
        what = f"a `{leaf.cls.__name__}`" if leaf.cls else "a Python object"
    elif leaf.dtype is None or leaf.rank is None:
        what = "an array whose dtype or rank is not known in advance"
    else:
        what = f"of dtype {leaf.dtype}"
    return (
        f"`{v.name}`, which is {what}" if v.name else what.replace("of dtype", "a value of dtype")
    )


def _runs(origin: Origin) -> str:
    """The two passes of one loop may run in different ways."""
    return "its backward pass runs" if origin.backward else "runs"


def _reason(cause: Node, line: int) -> str:
    where = _quoted(cause.origin)
    if cause.origin.line != line:
        where += f" on line {cause.origin.line}"
    if cause.op is control.ATTEMPT:
        return f"{where} has an effect inside `try`"
    if rewrites.traps(cause):
        return f"{where} is under an `np.errstate` that does not ignore errors"
    if cause.has_effect and not cause.blocks:
        return f"{where} has an effect, or calls code that cannot be read"
    inner = (v for block in cause.blocks for v in block.params)
    for v in (*cause.operands, *inner, *cause.results):
        if not rewrites.is_storable(v.type):
            return f"{where} involves {_described(v)}"
    if cause.op is control.RECURSIVE:
        return f"{where} starts a recursion inside another"
    return f"{where} always raises" if cause.blocks else f"{where} has no native code"


def of_python_loop(node: Node) -> Iterator[Note]:
    """For a loop, a map or a recursion that is in no kernel."""
    if (cause := rewrites.obstacle(hopeful(node))) is not None:
        yield (
            node.origin,
            "uncompiled",
            f"{_runs(node.origin)} in Python: {_reason(cause, node.origin.line)}",
        )


def of_numpy(node: Node) -> Note:
    return node.origin, "library", f"{_quoted(node.origin)} runs in NumPy or SciPy, in no kernel"


def of_kernel(body: list[nests.Statement], repeated: bool = False) -> Iterator[Note]:
    for statement in body:
        origin = statement.origin
        match statement:
            case nests.Loop():
                yield origin, "native", f"{_runs(origin)} as a native loop"
            case nests.Recursion():
                yield origin, "native", "runs as a native function"
            case nests.Launch():
                yield origin, "native", "is shared among threads if large"
            case nests.For():
                for inner in statement.body:
                    yield inner.origin, "fused", "is fused into a native loop"
            case nests.Request("matmul" | "solve_triangular" | "multiply_triangular"):
                yield (
                    origin,
                    "library",
                    f"the kernel calls BLAS for {_quoted(origin)}, unless it is small or narrow",
                )
            case nests.Request("convolve" | "correlate" | "window_sums"):
                yield origin, "native", "runs as a native loop"
            case nests.Request("fourier"):
                yield origin, "native", "is a native FFT, if its length suits"
            case nests.If(_, small, [nests.Request("call"), *_]) if any(map(_factorises, small)):
                yield (
                    origin,
                    "library",
                    f"the kernel calls LAPACK for {_quoted(origin)}, if it is large",
                )
                continue
            case nests.Request("call" | "measure"):
                text = f"the kernel calls NumPy or SciPy for {_quoted(origin)}"
                yield (
                    (origin, "uncompiled", f"{text} at each step")
                    if repeated
                    else (origin, "library", text)
                )
        repeats = isinstance(statement, nests.For | nests.Loop | nests.Recursion)
        for inner_body in statement.bodies:
            yield from of_kernel(inner_body, repeated or repeats)


def _factorises(statement: nests.Statement) -> bool:
    return isinstance(statement, nests.Request) and statement.block is None
