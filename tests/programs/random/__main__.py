"""Check transforms on random programs, and print a minimal program for each kind of failure.

The exit status is 1 if any is wrong or crashes, or if a mode refuses more than 5%.
"""

import argparse
import faulthandler
import os
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from .check import MODES, check, shrink
from .oracle import case_for, unpack

STATUSES = ("wrong", "crashed", "refused", "ok")
HANG = 300  # seconds on one program, after which the run ends with a traceback


def parse(package, description, modes):
    parser = argparse.ArgumentParser(prog=f"python -m {package}", description=description)
    parser.add_argument("--count", metavar="N", type=int, default=100, help="programs (100)")
    parser.add_argument("--start", metavar="SEED", type=int, default=0, help="first seed (0)")
    parser.add_argument("--modes", nargs="+", default=list(modes), help=", ".join(modes))
    parser.add_argument("--show", metavar="SEED", type=int, help="print this program and stop")
    parser.add_argument("--shrink", metavar="N", type=int, default=3, help="kinds to shrink (3)")
    options = parser.parse_args()
    options.modes = ",".join(options.modes).split(",")
    if unknown := set(options.modes) - set(modes):
        parser.error(f"no mode {', '.join(sorted(unknown))}; there are {', '.join(modes)}")
    if options.count < 1 or min(options.start, options.show or 0, options.shrink) < 0:
        parser.error("--count must be at least 1, and the other numbers at least 0")
    return options


def show(case):
    print(case.program)
    for name, value in zip("xws", unpack(case.examples[0].flat), strict=True):
        print(f"{name} = np.array({value.tolist()})" if value.ndim else f"{name} = {value}")


def print_counts(counts):
    print(f"{'':14}" + "".join(f"{status:>9}" for status in STATUSES))
    for mode, count in counts.items():
        print(f"{mode:14}" + "".join(f"{count[status]:9}" for status in STATUSES))


def print_kinds(failures, label):
    """List the kinds of failure, worst and commonest first, and return them in that order."""
    kinds = sorted(failures, key=lambda kind: (STATUSES.index(kind[0]), -len(failures[kind])))
    for status, kind in kinds:
        found = failures[status, kind]
        seeds = ", ".join(label(*failure) for failure in found[:6])
        print(f"{len(found):5} {status}: {kind}\n      seeds: {seeds}", flush=True)
    return kinds


def run(options, folder):
    os.environ.setdefault("TRANSPILE_CACHE_DIR", str(folder / "cache"))
    import transpile as tp

    counts, failures = defaultdict(Counter), defaultdict(list)
    for done, seed in enumerate(range(options.start, options.start + options.count), 1):
        faulthandler.dump_traceback_later(HANG, exit=True)
        case = case_for(seed)
        for mode in options.modes:
            outcome = check(tp, case, mode, folder)
            counts[mode][outcome.status] += 1
            if outcome.status != "ok":
                failures[outcome.status, outcome.kind].append((mode, case, outcome))
                print(f"seed {seed}, {mode}: {outcome.status}: {outcome.kind}", flush=True)
        if done % 100 == 0:
            print(f"{done} programs: {dict(sum(counts.values(), Counter()))}", flush=True)
    faulthandler.cancel_dump_traceback_later()

    print_counts(counts)
    kinds = print_kinds(failures, lambda mode, case, _: f"{case.program.seed} {mode}")
    for kind in kinds[: options.shrink]:
        mode, case, outcome = min(failures[kind], key=lambda found: len(str(found[1].program)))
        case, outcome = shrink(tp, case, mode, folder, outcome)
        print(f"\n# seed {case.program.seed}, {mode}: {outcome.status}")
        show(case)
        print(f"\n{outcome.detail}", flush=True)
    return any(
        count["wrong"] or count["crashed"] or count["refused"] > 0.05 * options.count
        for count in counts.values()
    )


def main():
    options = parse(__package__, __doc__, MODES)
    if options.show is not None:
        show(case_for(options.show))
        return 0
    faulthandler.enable()
    with tempfile.TemporaryDirectory() as folder:
        return int(run(options, Path(folder)))


if __name__ == "__main__":
    sys.exit(main())
