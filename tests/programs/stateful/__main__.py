"""Check transforms on random programs with state, and print a small one for each kind of failure.

The exit status is 1 if any is wrong or crashes, or if a mode refuses more than 10%.
"""

import faulthandler
import os
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from ..random.__main__ import HANG, parse, print_counts, print_kinds
from .check import MODES, check, shrink
from .oracle import Case, case_for, unpack


def call_text(case: Case) -> str:
    program = case.program
    aux = ", has_aux=True" if program.has_aux else ""
    axes = tuple(0 if k in program.varied else None for k in range(3))
    tangents = ", ".join(
        text if k in program.varied else "None"
        for k, text in enumerate(["np.ones(3)", "np.ones(3)", "1.0"])
    )
    return {
        "value_and_grad": f"tp.value_and_grad(f, {program.varied}{aux})(*args)",
        "jvp": f"tp.jvp(f, args, ({tangents}){aux})",
        "vjp": f"tp.vjp(f, *args{aux})",
        "vmap": f"tp.vmap(f, {axes})(*args)",
        "jit": "tp.jit(f)(*args)",
    }[program.mode]


def show(case: Case) -> None:
    """Print a script that makes the two calls."""
    print(f"import transpile as tp\n{case.program}")
    for number, (flat, call) in enumerate(zip(case.inputs, case.calls, strict=False)):
        args = unpack(case.program, flat)
        texts = [str(a) if isinstance(a, float) else f"np.array({a.tolist()})" for a in args]
        if number:
            print("between()")
        print(f"args = arguments({', '.join(texts)})")
        if call.errors:
            print(f"try:\n    {call_text(case)}\nexcept Exception as error:")
            print(f"    print(repr(error))  # Python: {call.errors[0]!r}")
        else:
            print(f"print({call_text(case)})")


def run(options, folder: Path) -> bool:
    os.environ["TRANSPILE_CACHE_DIR"] = str(folder / "cache")
    import transpile as tp

    counts, failures = defaultdict(Counter), defaultdict(list)
    for done, seed in enumerate(range(options.start, options.start + options.count), 1):
        faulthandler.dump_traceback_later(HANG, exit=True)
        for mode in options.modes:
            case = case_for(seed, mode)
            outcome = check(tp, case, folder)
            counts[mode][outcome.status] += 1
            if outcome.status != "ok":
                failures[outcome.status, outcome.kind].append((len(str(case.program)), seed, mode))
            if outcome.status in ("wrong", "crashed"):
                print(f"seed {seed}, {mode}: {outcome.status}: {outcome.kind}", flush=True)
        if done % 100 == 0:
            print(f"{done} seeds: {dict(sum(counts.values(), Counter()))}", flush=True)
    faulthandler.cancel_dump_traceback_later()

    print_counts(counts)
    kinds = print_kinds(failures, lambda _, seed, mode: f"{seed} {mode}")
    for kind in kinds[: options.shrink]:
        _, seed, mode = min(failures[kind])
        case = case_for(seed, mode)
        case, outcome = shrink(tp, case, folder, check(tp, case, folder))
        print(f"\n# seed {seed}, {mode}: {outcome.status}: {outcome.kind}")
        show(case)
        print("\n".join(f"# {line}" for line in outcome.detail.splitlines()), flush=True)
    return any(
        count["wrong"] or count["crashed"] or count["refused"] > 0.1 * options.count
        for count in counts.values()
    )


def main() -> int:
    options = parse(__package__, __doc__, MODES)
    if options.show is not None:
        for mode in options.modes:
            print(f"\n# seed {options.show}, {mode}")
            show(case_for(options.show, mode))
        return 0
    faulthandler.enable()
    sys.dont_write_bytecode = True
    with tempfile.TemporaryDirectory() as folder:
        return int(run(options, Path(folder)))


if __name__ == "__main__":
    sys.exit(main())
