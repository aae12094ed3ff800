"""The Python function around a kernel: it checks what the kernel assumes, and makes its outputs."""

from __future__ import annotations

from typing import Any

from transpile.backend.native.kernel_source import parsed
from transpile.backend.native.loops import FLOAT, INT, Buffer
from transpile.backend.native.lowering import Program
from transpile.backend.native.speculation import SMALL
from transpile.backend.native.spelling import Speller, dtype_text, tuple_text
from transpile.ir import Block, ListOf
from transpile.ir.sizes import Size, _collect, terms_of


def wrapper(
    names: tuple[str, str, str],
    region: Block,
    program: Program,
    params: list[Buffer],
    speller: Speller,
) -> Any:
    """`names` are this function's, the kernel's, and that of the NumPy code to fall back on."""
    name, kernel, plain = names
    speller.native = False
    given, lines, tests = _inputs(program, params, speller)
    inside = []
    for kind, buffers in program.results:
        for b in buffers if kind == "buffers" else ():
            sizes = [speller.text(n) for n in b.shape]
            shape = sizes[0] if len(sizes) == 1 else tuple_text(sizes)
            dtype = "" if b.dtype == FLOAT else f", {dtype_text(b.dtype)}"
            inside.append(parsed(f"{speller.name(b)} = np.empty({shape}{dtype})"))
    args = [f"id({speller.name(b)})" if b.shape else speller.name(b) for b in params]
    exported = speller.fresh("exported")
    inside.append(parsed(f"{exported} = {kernel}({', '.join(args)})"))
    results = _results(region, program, exported, speller)
    inside.append(parsed(f"if {exported} is not None", [parsed(f"return {', '.join(results)}")]))
    body = [parsed(line) for line in lines]
    body += [parsed(f"if {' and '.join(tests)}", inside)] if tests else inside
    body.append(parsed(f"return {speller.nt}.quietly({', '.join([plain, *given])})"))
    return parsed(f"def {name}({', '.join(given)})", body)


def _inputs(program: Program, params: list[Buffer], speller: Speller) -> tuple[list[str], ...]:
    """The parameters, the lines that prepare them, and the tests that they must pass."""
    nt, name, guesses = speller.nt, speller.name, program.speculation
    given, lines, symbols = [], [], []
    ranges, equalities = [], []
    for v, source in program.inputs.items():
        if not source.buffers:
            given.append(speller.fresh(v.name))
            continue
        first, kind = source.buffers[0], v.type
        dtype = dtype_text(first.dtype)
        if isinstance(kind, ListOf):
            given.append(speller.fresh(f"{first.name}_items"))
            rank = kind.item.rank  # type: ignore[union-attr]
            made = (
                f"{nt}.pack({given[-1]}, {dtype}, {rank})"
                if rank
                else f"np.array({given[-1]}, {dtype})"
            )
            lines.append(f"{', '.join(map(name, source.buffers))} = {made}")
        elif first.shape:
            given.append(name(first))
            lines += [f"{name(first)} = {nt}.dense({name(first)}, {dtype})"] * (first in params)
        elif first.dtype.kind == "f" or kind.weak:  # type: ignore[union-attr]
            given.append(name(first))
        else:
            given.append(speller.fresh(f"given_{first.name}"))
            lines.append(f"{name(first)} = int({given[-1]})")
        if not first.shape and first.dtype == INT:
            symbols.append(first)
            limit = "2**48"
            ranges.append(
                f"{'0' if first in guesses.natural else '-' + limit} <= {name(first)} < {limit}"
            )
        for buffer, axes in zip(source.buffers, source.sizes, strict=True):
            targets = [speller.fresh("size") if isinstance(n, int) else name(n) for n in axes]
            lines += [f"{tuple_text(targets)} = {name(buffer)}.shape"] * bool(axes)
            equalities += [
                f"{t} == {n}" for t, n in zip(targets, axes, strict=True) if isinstance(n, int)
            ]
            symbols += [n for n in axes if isinstance(n, Buffer)]
    for symbol in symbols:
        if symbol in guesses.bound:
            equalities.append(f"{name(symbol)} == {speller.text(guesses.bound[symbol])}")
        elif guesses.needs_small:
            ranges.append(f"abs({name(symbol)}) < 2**{SMALL.bit_length() - 1}")
    strongest = [
        c
        for c in guesses.conditions
        if not any(isinstance(c - other, int) and c - other > 0 for other in guesses.conditions)  # type: ignore[operator]
    ]
    return given, lines, [*ranges, *(_not_negative(c, speller) for c in strongest), *equalities]


def _not_negative(size: Size, speller: Speller) -> str:
    positive = _collect((monomial, c) for monomial, c in terms_of(size).items() if c > 0)
    return f"{speller.text(positive)} >= {speller.text(positive - size)}"


def _results(region: Block, program: Program, exported: str, speller: Speller) -> list[str]:
    results, count = [], 0
    for v, (how, what) in zip(region.results, program.results, strict=True):
        kind: Any = v.type
        if how == "size":
            results.append(speller.text(what))
            continue
        if how == "exported":
            parts, count = [f"{exported}[{count + k}]" for k in range(what)], count + what
        else:
            parts = [speller.name(buffer) for buffer in what]
        if len(parts) == 2:
            results.append(f"{speller.nt}.unpack({', '.join(parts)})")
        elif isinstance(kind, ListOf):
            results.append(
                f"{parts[0]}.tolist()" if getattr(kind.item, "weak", False) else f"list({parts[0]})"
            )
        else:
            results.append(parts[0] + ("" if kind.rank else ".item()" if kind.weak else "[0]"))
    return results
