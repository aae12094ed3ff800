"""The `transpile` command."""

from __future__ import annotations

import argparse
import ast
import contextlib
import functools
import importlib.machinery
import importlib.util
import os
import re
import sys
import traceback
from collections.abc import Sequence
from typing import Any

import numpy as np

import transpile as tp
from transpile.wrapping import signature_of

EXAMPLES = """examples:
  transpile grad model.py:loss
  transpile grad model.py:loss "f64[3]" "f64[8,3]" 10 --argnums w
  transpile vmap model.py:step "f32[8,3]" 0.1 --in-axes 0,None --jit --explain
  transpile grad model.py:loss "f64[3]" --output loss_grad.py"""
SUMMARIES = {
    "grad": "print the gradient of a function",
    "jvp": "print a function with its directional derivative",
    "vjp": "print a function with its pullback",
    "jacobian": "print the Jacobian of a function",
    "hessian": "print the Hessian of a function",
    "vmap": "print a function for a batch of examples",
}
BY_ARGNUMS = {"grad": tp.grad, "jacobian": tp.jacobian, "hessian": tp.hessian}
SHORT_DTYPES = {"f": "float", "i": "int", "u": "uint", "c": "complex"}


class Failure(Exception):
    """A message for the user."""


def _example(text: str) -> Any:
    """An array such as `f64[3,4]`, a Python literal, or a tuple, list or dict of these."""

    def value(node: Any) -> Any:
        if isinstance(node, ast.Subscript) and isinstance(node.value, ast.Name):
            dtype = re.sub(r"^[fiuc](?=\d)", lambda short: SHORT_DTYPES[short[0]], node.value.id)
            return np.zeros(ast.literal_eval(node.slice), dtype)
        if isinstance(node, ast.Tuple | ast.List):
            return (tuple if isinstance(node, ast.Tuple) else list)(map(value, node.elts))
        if isinstance(node, ast.Dict):
            return dict(zip(map(value, node.keys), map(value, node.values)))
        return ast.literal_eval(node)

    try:
        return value(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, TypeError, ValueError, MemoryError):
        raise argparse.ArgumentTypeError(
            f"{text!r} is neither an array, such as f64[3,4], nor a Python literal"
        ) from None


def _argnums(text: str) -> Any:
    parts = [int(p) if re.fullmatch(r"-?\d+", p) else p for p in text.replace(",", " ").split()]
    return parts[0] if len(parts) == 1 else tuple(parts)


def _parser() -> argparse.ArgumentParser:
    layout: Any = dict(epilog=EXAMPLES, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser = argparse.ArgumentParser("transpile", description=tp.__doc__, **layout)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in SUMMARIES.items():
        command = commands.add_parser(name, help=summary, description=summary, **layout)
        add = command.add_argument
        add("target", metavar="FILE.py:FUNC", help="the file is imported, so its top level runs")
        add(
            "examples",
            nargs="*",
            metavar="ARG",
            type=_example,
            help="an example of each argument: an array such as f64[3,4], or a Python literal "
            "(default: float64 arrays of any rank)",
        )
        if name == "vmap":
            add("--in-axes", type=_example, default=0, metavar="AXES", help="such as 0,None")
        elif name != "vjp":
            add("--argnums", type=_argnums, help="indices or names, such as 0,1 or w,b")
        add("--jit", action="store_true", help="compile to native loops")
        instead = command.add_mutually_exclusive_group().add_argument
        instead("--explain", action="store_true", help="print a report by line instead")
        instead("-o", "--output", metavar="OUT.py", help="export a standalone module instead")
    cache = commands.add_parser("cache", help="show or clear the cache")
    cache.add_argument("action", nargs="?", choices=["info", "clear"], default="info")
    return parser


def _import(path: str) -> Any:
    """Import a file as Python would from its own folder, or from above its package."""
    folder, filename = os.path.split(os.path.abspath(path))
    name = os.path.splitext(filename)[0].replace(".", "_")
    while os.path.isfile(os.path.join(folder, "__init__.py")) and os.path.basename(folder):
        folder, package = os.path.split(folder)
        name = f"{package}.{name}"
    sys.path[:0] = [folder, os.path.dirname(os.path.abspath(path))]
    name = f"{name}_" if name in sys.modules else name
    loader = importlib.machinery.SourceFileLoader(name, os.path.abspath(path))
    spec: Any = importlib.util.spec_from_loader(name, loader)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            exec(loader.source_to_code(loader.get_data(loader.path), loader.path), vars(module))
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == loader.path]
        place = f"{path}:{frames[-1].lineno}" if frames else path
        raise Failure(f"importing {place} failed with {type(error).__name__}: {error}") from None
    return module


def _function(target: str) -> Any:
    path, _, name = target.rpartition(":")
    if not path or not all(map(str.isidentifier, name.split("."))):
        raise Failure(f"name a file and a function, as in model.py:loss, not {target!r}")
    if not os.path.isfile(path):
        raise Failure(f"there is no file {path}")
    module = _import(path)
    try:
        return functools.reduce(getattr, name.split("."), module)
    except AttributeError:
        own = [
            n
            for n, f in vars(module).items()
            if callable(f) and getattr(f, "__module__", "") == module.__name__
        ]
        raise Failure(
            f"{path} has no `{name}`. It defines: {', '.join(own) or 'no functions'}"
        ) from None


def _forward(function: Any, examples: list[Any], argnums: Any) -> tuple[Any, list[Any]]:
    """`jvp` as a function of primals and tangents, with examples of both."""
    names = list(signature_of(function).parameters)
    chosen = argnums if isinstance(argnums, tuple) else (argnums,)
    if unknown := {*chosen} - {None, *names, *range(len(names))}:
        raise Failure(f"--argnums names {unknown.pop()!r}, which is not a parameter")

    def tangent(leaf: Any) -> Any:
        return leaf if np.asarray(leaf).dtype.kind in "fc" else None

    tangents = [
        tp.tree.map(tangent, x) if argnums is None or {k, *names[k : k + 1]} & {*chosen} else None
        for k, x in enumerate(examples)
    ]
    return tp.jvp(function), [tuple(examples), tuple(tangents)] if examples else []


def _show(code: str) -> None:
    if os.environ.get("FORCE_COLOR") or sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        from pygments import highlight
        from pygments.formatters.terminal import TerminalFormatter
        from pygments.lexers.python import PythonLexer

        code = highlight(code, PythonLexer(), TerminalFormatter())
    print(code.rstrip("\n"))


def _transform(options: argparse.Namespace) -> None:
    function, examples = _function(options.target), options.examples
    if derivative := BY_ARGNUMS.get(options.command):
        g = derivative(function, 0 if options.argnums is None else options.argnums)
    elif options.command == "vjp":
        g = tp.vjp(function)
    elif options.command == "vmap":
        g = tp.vmap(function, options.in_axes)
    else:
        g, examples = _forward(function, examples, options.argnums)
    g = tp.jit(g) if options.jit else g
    if options.output:
        print(f"Wrote {tp.export(g, options.output, *examples)} to {options.output}")
    elif options.explain:
        print(tp.explain(g, *examples))
    else:
        _show(tp.source(g, *examples))


def _cache(action: str) -> None:
    info = tp.cache_info()
    if action == "clear":
        tp.clear_cache()
        print(f"Removed {info.entries} entries from {info.directory}")
    else:
        print(f"directory: {info.directory}\nentries: {info.entries}\nbytes: {info.bytes}")


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    if hasattr(sys.stdout, "reconfigure") and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")  # as Python reads source
    try:
        if options.command == "cache":
            _cache(options.action)
        else:
            _transform(options)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        expected = isinstance(error, Failure | tp.TranspileError | OSError | ImportError)
        message = str(error) if expected else f"{type(error).__name__}: {error}"
        advice = 'Give an example of each argument after the function, such as "f64[3,4]" or 10.'
        message = re.sub(r"Pass example arguments, as in tp\.source.*", advice, message)
        print(f"transpile: error: {message}", file=sys.stderr)
        return 1
    return 0
