"""Print the results of `run.py --json FILE` as the table of docs/performance.md."""

import argparse
import json
from pathlib import Path

from workloads import SETS

COLUMNS = {
    "jit/jax": "`jit` over JAX",
    "jit/jax first": "its first call, empty cache",
    "jit/jax first_cached": "full cache",
    "transpile/torch": "no `jit`, over PyTorch",
    "transpile/autograd": "over Autograd",
}


def figure(value):
    return "" if value is None else f"{float(f'{value:.2g}'):g}"


def rows(results):
    yield ["workload", "`jit`, ms", *COLUMNS.values()]
    yield ["---", *["--:"] * (1 + len(COLUMNS))]
    for title, members in SETS.items():
        for name in filter(results["times"].__contains__, () if title == "all" else members):
            seconds = results["times"][name].get("jit", {}).get("time")
            ratios = (results["ratios"][name].get(key) for key in COLUMNS)
            yield [name, figure(seconds and 1e3 * seconds), *map(figure, ratios)]
        if means := results["means"].get(title):
            cells = (
                f"**{figure(means[key]['ratio'])}**" if key in means else "" for key in COLUMNS
            )
            yield [f"**geometric mean, {title}**", "", *cells]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the JSON file from run.py")
    try:
        lines = list(rows(json.loads(parser.parse_args().results.read_text())))
    except (KeyError, OSError, ValueError) as error:
        parser.error(f"cannot read the results: {error!r}")
    for cells in lines:
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
