"""Sparse and bounded results equal dense and unbounded ones, on corpus and random programs."""

import copy
import importlib
import pkgutil
import sys

import numpy as np
import pytest

import transpile as tp
from programs import corpus
from programs.random.oracle import case_for, unpack
from support import corpus_checks
from support.corpus_checks import leaves, same, varies
from support.large import PLENTY, suggested_memory, tight_schedules

for module in pkgutil.iter_modules(corpus.__path__):
    importlib.import_module(f"programs.corpus.{module.name}")

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def assert_close(got, expected):
    for a, b in leaves(expected, got):
        if varies(a):
            precision = np.finfo(np.asarray(a).dtype).eps ** 0.7
            scale = 1 + np.max(np.abs(a), initial=0, where=np.isfinite(a))
            np.testing.assert_allclose(b, a, rtol=0, atol=precision * scale, strict=True)


def compare(ours, plain, calls):
    """Both leave their arguments alike too, generators included."""
    for args in calls:
        first, second = copy.deepcopy(args), copy.deepcopy(args)
        assert_close(ours(*first), plain(*second))
        assert same(first, second)


def bounded_grad(f, argnums, calls):
    ours, plain = tp.value_and_grad(f, argnums, memory=PLENTY), tp.value_and_grad(f, argnums)
    compare(ours, plain, calls[:1])
    for nested in (False, True):
        with tight_schedules(nested=nested):
            compare(ours, plain, calls)


def bounded_jit_grad(f, argnums, calls):
    pytest.importorskip("llvmlite")
    with tight_schedules():
        compare(tp.jit(tp.grad(f, argnums, memory=PLENTY)), tp.grad(f, argnums), calls)


def first_array(argnums, args):
    chosen = argnums if isinstance(argnums, tuple) else (argnums,)
    found = next((k for k in chosen if isinstance(args[k], np.ndarray)), None)
    if found is None:
        pytest.skip("no argument is one array")
    return found


def bounded_hessian(f, argnums, calls):
    k = first_array(argnums, calls[0])
    with tight_schedules():
        compare(tp.hessian(f, k, memory=PLENTY), tp.hessian(f, k), calls)


def sparse_like_dense(sparse, dense, k, calls):
    def ours(*args):
        return sparse(*args).toarray().reshape(args[k].shape * 2)

    compare(ours, dense, calls)


def sparse_hessian(f, argnums, calls):
    k = first_array(argnums, calls[0])
    sparse_like_dense(tp.hessian(f, k, sparse=True), tp.hessian(f, k), k, calls)


def sparse_rows(f, argnums, calls):
    k = first_array(argnums, calls[0])
    sparse = tp.jacrev(tp.grad(f, k), k, sparse=True)
    sparse_like_dense(sparse, tp.jacrev(tp.grad(f, k), k), k, calls)


MODES = [bounded_grad, bounded_jit_grad, bounded_hessian, sparse_hessian, sparse_rows]
QUICK = [bounded_grad, sparse_hessian]


def with_marks(items, every):
    """The default run has every so many of the items, in two of the modes."""
    for k, (name, item) in enumerate(items):
        for mode in MODES:
            marks = [] if mode in QUICK and k % every == 0 else [pytest.mark.slow]
            yield pytest.param(item, mode, id=f"{mode.__name__}-{name}", marks=marks)


@pytest.mark.parametrize("case, mode", list(with_marks(corpus.CASES.items(), 60)))
def test_corpus(case, mode):
    calls = [example.args for example in corpus_checks.examples(case)]
    try:
        mode(case.f, corpus_checks.argnums(case), calls)
    except tp.TranspileError:
        if not case.may_refuse:
            raise


@pytest.mark.parametrize("seed, mode", list(with_marks(enumerate(range(100)), 100)))
def test_random_programs(seed, mode, tmp_path):
    case = case_for(seed)
    module = case.program.load(tmp_path, tp)
    try:
        mode(module.f, (0, 1, 2), [unpack(example.flat) for example in case.examples])
    finally:
        del sys.modules[module.__name__]


@pytest.mark.slow
@pytest.mark.parametrize("case", corpus.CASES.values(), ids=corpus.CASES)
def test_corpus_in_blocks(case):
    if case.may_refuse or not corpus_checks.applies(case, "vmap"):
        pytest.skip("the examples are not independent")
    _, args, axes = corpus_checks.batched(case)

    def transform(memory):
        return tp.vmap(case.f, axes, memory=memory)

    memory = suggested_memory(transform, *copy.deepcopy(args))
    compare(transform(memory), tp.vmap(case.f, axes), [args])
