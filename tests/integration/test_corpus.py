"""Every program of the corpus under every transform."""

import contextlib
import importlib
import pkgutil
import warnings

import pytest

import transpile as tp
from programs import corpus
from support.corpus_checks import CHECKS, applies

for module in pkgutil.iter_modules(corpus.__path__):
    importlib.import_module(f"programs.corpus.{module.name}")


def parameters():
    seen = set()
    for name, case in corpus.CASES.items():
        group = case.f.__module__.removeprefix("programs.corpus.")
        # Compiling takes seconds, so the default run compiles only each module's first program.
        compile_by_default = group not in seen
        seen.add(group)
        for mode in CHECKS:
            with contextlib.redirect_stdout(None), warnings.catch_warnings(action="ignore"):
                if not applies(case, mode):
                    continue
            slow = "jit" in mode and not compile_by_default
            marks = [pytest.mark.slow] if slow else []
            yield pytest.param(case, mode, id=f"{mode}-{group}.{name}", marks=marks)


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "error:jit could not compile")
@pytest.mark.parametrize("case, mode", list(parameters()))
def test_transform_agrees_with_the_plain_function(case, mode):
    try:
        CHECKS[mode](case)
    except tp.TranspileError:
        if mode not in case.may_refuse:
            raise
