"""The Python function around a kernel: it checks what the kernel assumes, and makes its outputs."""

from __future__ import annotations

from typing import Any

import gast

from transpile.backend.cpu.kernel_source import parsed
from transpile.backend.cpu.trials import has_attempts
from transpile.backend.loops.draws import is_generator
from transpile.backend.loops.list_rules import depth_of, leaf_of
from transpile.backend.loops.lowering import Program
from transpile.backend.loops.nests import FLOAT, INT, Buffer
from transpile.backend.loops.speculation import SMALL
from transpile.backend.loops.spelling import Speller, dtype_text, tuple_text
from transpile.ir import Block, ListOf, type_of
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
    given, lines, tests = spell_inputs(program, params, speller)
    fallback = f"{speller.nt}.quietly({', '.join([plain, *given])})"
    if has_attempts(region):
        tests.append(f"not {speller.nt}.numpy_may_raise()")
        fallback = f"{plain}({', '.join(given)})"
    inside = []
    for kind, buffers in program.results:
        for b in buffers if kind == "buffers" else ():
            sizes = [speller.text(n) for n in b.shape]
            shape = sizes[0] if len(sizes) == 1 else tuple_text(sizes)
            dtype = "" if b.dtype == FLOAT else f", {dtype_text(b.dtype)}"
            inside.append(parsed(f"{speller.name(b)} = np.empty({shape}{dtype})"))
    args = [f"id({speller.name(b)})" if b.shape else speller.name(b) for b in params]
    exported = speller.fresh("exported")
    generators = [
        f"*{name}" if isinstance(v.type, ListOf) else name
        for v, name in zip(program.inputs, given, strict=True)
        if is_generator(leaf_of(v.type))
    ]
    if generators:
        kernel, args = f"{speller.nt}.drawing", [f"[{', '.join(generators)}]", kernel, *args]
    inside.append(parsed(f"{exported} = {kernel}({', '.join(args)})"))
    results = spell_results(region, program, exported, speller)
    inside.append(parsed(f"if {exported} is not None", [parsed(f"return {', '.join(results)}")]))
    body = [parsed(line) for line in lines]
    body += [parsed(f"if {' and '.join(tests)}", inside)] if tests else inside
    # An input may not have the dtype that was inferred, and an output may get a negative size.
    attempt = gast.parse(f"try: pass\nexcept {speller.nt}.UNFIT: pass").body[0]
    attempt.body = body
    return parsed(f"def {name}({', '.join(given)})", [attempt, parsed(f"return {fallback}")])


def spell_inputs(program: Program, params: list[Buffer], speller: Speller) -> tuple[list[str], ...]:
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
        if is_generator(leaf_of(kind)):
            given.append(speller.fresh(f"given_{first.name}"))
            listed = given[-1] if isinstance(kind, ListOf) else f"[{given[-1]}]"
            lines.append(f"{name(first)} = {nt}.addresses({listed})")
        elif isinstance(kind, ListOf):
            given.append(speller.fresh(f"{first.name}_items"))
            rank = leaf_of(kind).rank + depth_of(kind) - 1
            made = (
                f"{nt}.pack({given[-1]}, {dtype}, {rank})"
                if rank
                else f"{nt}.numbers({given[-1]}, {dtype})"
            )
            lines.append(f"{', '.join(map(name, source.buffers))} = {made}")
        elif first.shape:
            given.append(name(first))
            lines += [f"{name(first)} = {nt}.dense({name(first)}, {dtype})"] * (first in params)
        elif first.dtype.kind in "fc" or kind.weak:  # type: ignore[union-attr]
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


def spell_results(region: Block, program: Program, exported: str, speller: Speller) -> list[str]:
    """An expression for each result. `exported` names the tuple that the kernel has returned."""
    results, count = [], 0
    for v, (how, what) in zip(region.results, program.results, strict=True):
        kind: Any = type_of(v)
        if how in ("size", "none"):
            results.append(speller.text(what))
            continue
        if how == "exported":
            parts, count = [f"{exported}[{count + k}]" for k in range(what)], count + what
        else:
            parts = [speller.name(buffer) for buffer in what]
        if isinstance(kind, ListOf):
            items = f"{speller.nt}.unpack({', '.join(parts)})" if len(parts) == 2 else parts[0]
            depth, weak = depth_of(kind), leaf_of(kind).weak
            if depth > 1:
                results.append(f"{speller.nt}.listed({items}, {depth}, {weak})")
            elif len(parts) == 2:
                results.append(items)
            else:
                results.append(f"{items}.tolist()" if weak else f"list({items})")
        else:
            results.append(parts[0] + ("" if kind.rank else ".item()" if kind.weak else "[0]"))
    return results
