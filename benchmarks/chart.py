"""Draw the results of `run.py --json FILE` as an SVG (or any format that Matplotlib writes).

The axis is logarithmic and centred on 1, so a loss is as long as the win by the same factor. A
workload that failed keeps its row.
"""

import argparse
import json
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from workloads import SETS

PANELS = {
    "jit/best": "With jit, over the\nfastest peer",
    "jit/jax first": "First call with jit, cold,\nover JAX's first call",
}
FASTER, SLOWER, INK = "#2166ac", "#d6600a", "#222222"


def rows_of(results):
    """(label, is a mean, {key: ratio, or a word on why there is none})."""
    for title, members in SETS.items():
        for name in filter(results["times"].__contains__, () if title == "all" else members):
            cells = {}
            for key in PANELS:
                ours = results["times"][name].get(key.partition("/")[0], {})
                missing = "no peer" if "time" in ours else "failed" if ours else "not run"
                cells[key] = results["ratios"][name].get(
                    key, "wrong" if "wrong" in ours else missing
                )
            yield name, False, cells
        if means := results["means"].get(title):
            yield f"geometric mean, {title}", True, {k: mean["ratio"] for k, mean in means.items()}


def draw_panel(axes, key, rows):
    cells = [cells.get(key, "") for _, _, cells in rows]
    reach = max([4, *(max(c, 1 / c) for c in cells if not isinstance(c, str))]) ** 1.5
    for y, (cell, (_, is_mean, _)) in enumerate(zip(cells, rows, strict=True)):
        if isinstance(cell, str):
            text, at, colour = cell, 1, SLOWER if cell in ("failed", "wrong") else "grey"
        else:
            text, at, colour = f"{float(f'{cell:.2g}'):g}", cell, INK
            axes.barh(y, cell - 1, 0.7, 1, color=FASTER if cell < 1 else SLOWER)
        axes.annotate(
            text,
            (at, y),
            (-3 if at < 1 else 3, 0),
            textcoords="offset points",
            ha="right" if at < 1 else "left",
            va="center",
            color=colour,
            weight="bold" if is_mean else "normal",
        )
        if is_mean:
            axes.axhspan(y - 0.5, y + 0.5, color="#eeeeee", zorder=0)
    axes.axvline(1, color=INK, linewidth=0.8)
    axes.set(
        xscale="log", xlim=(1 / reach, reach), title=PANELS[key], xlabel="← faster    slower →"
    )
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    axes.tick_params(left=False)
    axes.spines[["left", "right", "top"]].set_visible(False)


def draw(results, path):
    rows = list(rows_of(results))
    settings = {"font.size": 9, "axes.titlesize": 10, "svg.hashsalt": "", "svg.fonttype": "none"}
    with matplotlib.rc_context(settings):
        figure = Figure((9.5, 1.6 + 0.24 * len(rows)), layout="constrained")
        keys = [
            k for k in PANELS if any(cells.get(k, "not run") != "not run" for *_, cells in rows)
        ]
        panels = figure.subplots(1, len(keys), sharey=True, squeeze=False)[0]
        for axes, key in zip(panels, keys, strict=True):
            draw_panel(axes, key, rows)
        panels[0].set_yticks(range(len(rows)), [label for label, _, _ in rows])
        panels[0].set_ylim(len(rows) - 0.5, -0.5)
        caption = ", ".join(f"{key} {value}" for key, value in results["versions"].items())
        if results["busy"]:
            caption += (
                f"\nOther processes held some of the cores in {len(results['busy'])} of these."
            )
        measure = "CPU time on one core" if results.get("cpu_time") else "time"
        figure.supxlabel(f"Ratios of {measure}. {caption}", size=8, parse_math=False)
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the JSON file from run.py")
    parser.add_argument("chart", type=Path, help="the file to write")
    options = parser.parse_args()
    try:
        results = json.loads(options.results.read_text())
        draw(results, options.chart)
    except KeyError as error:
        parser.error(f"{options.results} is not from run.py: it has no {error}")
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
