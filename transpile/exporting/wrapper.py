"""The exported function: it checks its arguments, and supplies the hidden ones.

A step is *live* if the exported module evaluates it at each call, and is otherwise *frozen*: its
value at export is written into the module, and its guards are dropped.
"""

from __future__ import annotations

import ast
import contextlib
import inspect
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from transpile.cache.dispatch import Variant
from transpile.errors import TranspileError
from transpile.exporting.bundle import Bundle, is_ours
from transpile.exporting.support import portable
from transpile.exporting.values import Unwritable, ValueWriter
from transpile.guards import matching, paths
from transpile.wrapping import signature_of
from transpile_runtime import Ragged

COMPILED_IN = ("member", "inherited", "registration")  # what a class does is part of the code
# Python's numbers pass for NumPy's of the same dtype and the reverse, and 1 passes for 1.0.
INTERCHANGEABLE = {cls: cls.__name__ for cls in (float, int, complex)} | {
    cls: f"np.{cls.__name__}" for cls in (np.float64, np.int64, np.complex128)
}
MOST_CHECKS_IN_PLACE = 4
SUBJECTS = {"dtype": "the dtype of", "rank": "the rank of", "type": "the type of"}


class EntryPoint:
    def __init__(self, g: Any, owner: Sequence[Any], variant: Variant, bundle: Bundle) -> None:
        """`owner` holds the object that `g` is bound to, if there is one."""
        meta = variant.entry.meta
        self.g, self.owner, self.variant, self.bundle = g, owner, variant, bundle
        self.steps: list[paths.Step] = ast.literal_eval(meta["steps"])
        self.guards = dict(zip(ast.literal_eval(meta["guards"]), variant.observed, strict=True))
        self.hidden: list[int] = meta["parameters"]
        self.speller = ValueWriter(bundle)
        self.constants: list[str] = []
        self.aliases: dict[str, str] = {}
        self.roots: dict[int, str] = {}  # steps that have a name in the exported module
        self.scope = {**paths.HELPERS, "self": g, "args": owner}
        self.parameters = list(self._parameters())

    def _parameters(self) -> Iterator[inspect.Parameter]:
        P = inspect.Parameter
        try:
            declared = dict(signature_of(self.g).parameters)
        except (TypeError, ValueError):
            declared = {}
        positional = [p for p in declared.values() if p.kind <= P.POSITIONAL_OR_KEYWORD]
        extra = self.variant.count > len(positional)
        for k in range(len(self.owner), self.variant.count):
            if k >= len(positional):
                parameter = P(self.bundle.fresh("arg"), P.POSITIONAL_ONLY)
            else:
                default, kind = positional[k].default, positional[k].kind
                kind, default = (P.POSITIONAL_ONLY, P.empty) if extra else (kind, default)
                parameter = P(positional[k].name, kind, default=default)
            self.roots[self.steps.index((-1, "argument", k))] = parameter.name
            yield parameter
        for key in self.variant.keywords:
            self.roots[self.steps.index((-1, "keyword", key))] = key
            yield P(key, P.KEYWORD_ONLY, default=getattr(declared.get(key), "default", P.empty))

    def _real(self, step: int) -> Any:
        """The present value of a frozen step."""
        if f"v{step}" not in self.scope:
            parent, kind, key = self.steps[step]
            if kind == "type" and (parent, "type", None) in self.guards:
                self.scope[f"v{step}"] = self.guards[parent, "type", None]
            elif self._live(step) and (step, "identity", None) in self.guards:
                self.scope[f"v{step}"] = self.guards[step, "identity", None]
            else:
                for needed in paths.needs(self.steps[step]):
                    self._real(needed)
                self.scope[f"v{step}"] = eval(paths.step_source(self.steps[step]), self.scope)
        return self.scope[f"v{step}"]

    def _live(self, step: int) -> str | None:
        """The expression for a step, if it is live."""
        parent, kind, key = self.steps[step]
        if kind == "call":  # a table or a file is read at each call
            needed = {k: self._live(k) or self._fixed(k) for k in paths.needs(self.steps[step])}
            return self._fill(paths.step_source(self.steps[step]), needed)
        if step in self.roots or parent < 0 or kind in COMPILED_IN:
            return self.roots.get(step)
        whole = self._live(parent)
        return whole and self._fill(paths.step_source(self.steps[step]), {parent: whole})

    def _fixed(self, step: int) -> str:
        """The expression for a frozen step that a live one reads."""
        parent, _, key = self.steps[step]
        real = self._real(step)
        if is_ours(getattr(real, "__module__", None) or ""):
            return self.bundle.copy(real.__module__, real.__name__)
        if inspect.ismethod(real):
            return f"{self._fixed(parent)}.{key}"
        self.roots[step] = self._constant(self._name(step), real)
        return self.roots[step]

    def _fill(self, source: str, steps: dict[int, str]) -> str:
        """Source from `paths`, with expressions for its steps and with its helpers copied."""
        tree = ast.parse(source, mode="eval")
        known = {f"v{step}": text for step, text in steps.items()}
        for node in ast.walk(tree):
            if isinstance(node, ast.Name) and node.id in paths.HELPERS:
                node.id = self.bundle.copy(paths.__name__, node.id)
            elif isinstance(node, ast.Name):
                node.id = known.get(node.id) or self._global(node.id)
        return ast.unparse(tree)

    def _global(self, name: str) -> str:
        """A global's name, or another for it if a parameter hides that one."""
        if name not in self.aliases and any(p.name == name for p in self.parameters):
            self.aliases[name] = self.bundle.fresh(f"{name}_")
            self.constants.append(f"{self.aliases[name]} = {name}\n")
        return self.aliases.get(name, name)

    def _name(self, step: int) -> str:
        parent, kind, key = self.steps[step]
        if key == "cell_contents":
            function = self._real(self.steps[self.steps[parent][0]][0])
            return function.__code__.co_freevars[self.steps[parent][2]]
        if parent >= 0 and self.steps[parent][2] == "__defaults__":
            function = self._real(self.steps[parent][0])
            names = function.__code__.co_varnames[: function.__code__.co_argcount]
            return names[key - len(function.__defaults__)]
        return key.strip("_") if isinstance(key, str) and key.isidentifier() else "value"

    @contextlib.contextmanager
    def _writing(self, what: str) -> Iterator[None]:
        try:
            yield
        except Unwritable as reason:
            raise TranspileError(
                f"{self.g!r} cannot be exported: it needs {what} when it runs, which cannot be "
                f"written to a file ({reason}).\n"
                "Define it at the top level of a module that can be imported, or pass it as an "
                "argument."
            ) from None

    def _constant(self, name: str, value: Any) -> str:
        with self._writing(f"`{name}`"):
            text = self.speller.spell(value)
        if re.fullmatch(r"[\w.]+", text) and not isinstance(value, int | float):
            first, dot, rest = text.partition(".")
            return self._global(first) + dot + rest
        name = self.bundle.fresh(name.upper())
        self.constants.append(f"{name} = {text}\n")
        return name

    def _module_of(self, step: int) -> str | None:
        if self.steps[step][1:] == ("attribute", "__globals__"):
            return self._real(step).get("__name__", "")
        return None

    def _freeze(self) -> None:
        """Give each hidden argument a name. Data comes last: it may be in a module by then."""
        frozen = [step for step in sorted(self.hidden) if self._live(step) is None]
        for step in frozen:
            if (module := self._module_of(step)) is not None:
                with self._writing("the globals of its module"):
                    self.roots[step] = f"{self._global('vars')}({self.speller.module(module)})"
            elif callable(self._real(step)):
                self.roots[step] = self._constant(self._name(step), self._real(step))
        for step in range(len(self.steps)):  # imported code may change its module's globals
            if self._live(step) is None and self._module_of(step) in self.speller.modules:
                self.roots[step] = (
                    f"{self._global('vars')}({self.speller.module(self._module_of(step) or '')})"
                )
        self._freeze_views([step for step in frozen if self._live(step) is None])
        for step in frozen:
            if self._live(step) is None:
                self.roots[step] = self._constant(self._name(step), self._real(step))

    def _freeze_views(self, steps: list[int]) -> None:
        """Arrays that share memory go on doing so, as views of one constant."""
        arrays = {step: x for step in steps if type(x := self._real(step)) is np.ndarray}
        wholes: dict[int, str] = {}
        for step, x in arrays.items():
            whole = x.base if type(x.base) is np.ndarray else x
            is_shared = any(other != step and paths.overlaps(x, y) for other, y in arrays.items())
            if not is_shared or not whole.flags.c_contiguous:
                continue
            if id(whole) not in wholes:
                wholes[id(whole)] = self._constant(f"{self._name(step)}_memory", whole)
            offset, dtype = x.ctypes.data - whole.ctypes.data, self.speller.spell(x.dtype)
            view = f"{x.shape}, {dtype}, {wholes[id(whole)]}, {offset}, {x.strides}"
            self.roots[step] = self.bundle.fresh(self._name(step).upper())
            self.constants.append(f"{self.roots[step]} = np.ndarray({view})\n")

    def _require_current(self, guard: paths.Guard, expected: Any) -> None:
        step, test, key = guard
        try:
            self._real(step), self._real(key if test in matching.ON_TWO_STEPS else step)
            same = paths.describe(eval(paths.guard_source(guard), self.scope)) == paths.describe(
                expected
            )
        except Exception:
            same = False
        if not same:
            raise TranspileError(
                f"something that {self.g!r} reads has changed since its latest call.\n"
                "Pass example arguments, as in tp.export(g, path, x)."
            )

    def _is_imported(self, step: int) -> bool:
        """Whether the step is read from the globals of a module that the export imports."""
        while step >= 0 and step not in self.roots:
            step = self.steps[step][0]
        return step >= 0 and self._module_of(step) is not None

    def _checks(self, guards: Sequence[paths.Guard]) -> Iterator[str]:
        arrays = set()
        for guard in guards:
            expected = self.guards[guard]
            step, test, key = guard
            if test in ("must fit", "may fit"):
                if test == "must fit" and any(map(self._live, paths.needs(self.steps[step]))):
                    yield f"{self.bundle.support('check_sizes')}({self._live(step)})"
                continue
            involved = [step, key] if test in matching.ON_TWO_STEPS else [step]
            live = {each: text for each in involved if (text := self._live(each))}
            if not live:
                self._require_current(guard, expected)
            elif len(live) < len(involved):
                parent, _, route = self.steps[step]
                internal = route == "__globals__" or self.steps[parent][2] == "__closure__"
                internal |= self.steps[next(iter(live))][1] == "type"  # its name has been checked
                if expected and not internal:
                    raise TranspileError(
                        f"{self.g!r} cannot be exported: `{live.popitem()[1]}` is also reached "
                        "through a global or a closure.\nPass a copy of it."
                    )
            elif test == "type" and expected in (np.ndarray, np.memmap):
                arrays.add(step)
                dtype, rank = (self.guards.get((step, t, None)) for t in ("dtype", "rank"))
                name, check = live[step], self.bundle.support("check_array")
                yield f"{check}({name!r}, {name}, {str(dtype)!r}, {rank})"
            elif test != "registered" and not (step in arrays and test in ("dtype", "rank")):
                yield from self._check(guard, expected, live)

    def _check(self, guard: paths.Guard, expected: Any, live: dict[int, str]) -> Iterator[str]:
        step, test, _ = guard
        name, check = live[step], self.bundle.support("check")
        if self.steps[step][1] == "type":  # the class's name has been checked
            return
        if test == "type" and expected is Ragged:
            if step in self.roots:
                yield f"{name} = {self.bundle.support('as_ragged')}({name!r}, {name})"
                return
            test = f"{self._global('isinstance')}({name}, {self.bundle.support('Ragged')})"
            yield f"{check}({test!r}, {test}, 'True')"
            return
        if test == "identity":
            with contextlib.suppress(Unwritable):  # a class of a script is known by its name
                first, dot, rest = self.speller.spell(expected).partition(".")
                same = f"{name} is {self._global(first)}{dot}{rest}"
                if re.fullmatch(r"[\w.]+", first + dot + rest):
                    yield f"{check}({same!r}, {same}, 'True')"
                    return
        source = name if test == "value" else self._fill(paths.guard_source(guard), live)
        subject = f"{SUBJECTS[test]} {name}" if test in SUBJECTS else source
        wanted = portable(expected[1] if test == "value" else expected)
        root, keys = self._items_to(step)
        if test != "type" or expected not in INTERCHANGEABLE or root is None:
            yield f"{check}({subject!r}, {source}, {wanted!r})"
            return
        yield f"{self.bundle.support('check_number')}({name!r}, {name}, {wanted!r})"
        first, dot, rest = INTERCHANGEABLE[expected].partition(".")
        cls = self._global(self.bundle.imported("numpy") if dot else first) + dot + rest
        if keys:
            yield f"{root} = {self.bundle.support('converted')}({root}, {keys!r}, {cls})"
        else:
            yield f"{root} = {cls}({root})"

    def _items_to(self, step: int) -> tuple[str | None, tuple[Any, ...]]:
        """The argument and the keys that lead to a step, if its containers may be copied."""
        parent, kind, key = self.steps[step]
        if step in self.roots:
            return self.roots[step], ()
        is_plain = self.guards.get((parent, "type", None)) in (dict, list, tuple)
        if kind != "item" or not is_plain or parent in self.variant.entry.meta["shared"]:
            return None, ()
        root, keys = self._items_to(parent)
        return root, (*keys, key)

    def _default(self, parameter: inspect.Parameter) -> inspect.Parameter:
        value = parameter.default
        if value is parameter.empty:
            return parameter
        simple = value is None or type(value) in (bool, int, float, str)
        text = self.speller.spell(value) if simple else self._constant(parameter.name, value)
        return parameter.replace(default=_Verbatim(text))

    def write(self, name: str, inner: str, doc: str) -> tuple[str, str]:
        """The function's source, and that of its checks if they are too many to stand in it.

        Afterwards `constants` has the assignments that it needs.
        """
        others = [guard for guard in self.guards if not self._live(guard[0])]
        checks = list(self._checks(list(self.guards)))
        signature = inspect.Signature(list(map(self._default, self.parameters)))
        self._freeze()
        on_data = (guard for guard in others if guard[1] in ("value", "rank", "length"))
        checks += self._checks([guard for guard in on_data if self._is_imported(guard[0])])
        call = f"return {inner}({', '.join(str(self._live(step)) for step in self.hidden)})"
        if len(checks) <= MOST_CHECKS_IN_PLACE:
            return _definition(f"{name}{signature}", doc, *checks, call), ""
        names = [parameter.name for parameter in self.parameters]
        head = f"{self.bundle.fresh('check_arguments')}({', '.join(names)})"
        converted = ", ".join(n for n in names if any(c.startswith(f"{n} = ") for c in checks))
        if converted:
            checks.append(f"return {converted}")
        checked = f"{converted} = {head}" if converted else head
        purpose = "Refuse arguments of another form than the code was written for."
        return _definition(f"{name}{signature}", doc, checked, call), _definition(
            head, purpose, *checks
        )


def _definition(head: str, doc: str, *body: str) -> str:
    return f"def {head}:\n" + "".join(f"    {line}\n" for line in (repr(doc), *body))


class _Verbatim(str):
    def __repr__(self) -> str:
        return str(self)
