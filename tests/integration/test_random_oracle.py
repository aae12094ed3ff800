"""The oracle, judge and shrinker of the random programs, tested without the compiler."""

from types import SimpleNamespace

import numpy as np
import pytest

from programs.random.check import check, shrink
from programs.random.generate import write_program
from programs.random.oracle import case_for, plain_function, unpack


def differences(function, flat, directions, step):
    pairs = [(function(flat + step * d), function(flat - step * d)) for d in directions]
    return np.array([(high - low) / (2 * step) for high, low in pairs])


@pytest.mark.parametrize("seed", range(15))
def test_the_oracle_agrees_with_differences_of_the_plain_program(seed):
    case = case_for(seed)
    f, example = plain_function(case.program), case.examples[0]

    def gradient(flat, step=1e-5):
        return differences(lambda flat: f(*unpack(flat)), flat, np.eye(len(flat)), step)

    curvature = differences(gradient, example.flat, [case.direction], 1e-4)[0]
    for got, expected, tolerance in [
        (example.gradient, gradient(example.flat, 1e-6), 1e-6),
        (case.curvature, curvature, 1e-3),
    ]:
        np.testing.assert_allclose(got, expected, 0, tolerance * (1 + abs(expected).max()))


def test_programs_are_repeatable_and_use_every_construct():
    texts = [str(write_program(seed, 0)) for seed in range(200)]
    assert texts[:20] == [str(write_program(seed, 0)) for seed in range(20)]
    constructs = ["while ", "break", "continue", "nonlocal", "lambda", ".append(", "np.add.at("]
    constructs += ["def update", "def descend", "range(int(", "[::-1]", "out=", "idx", "else:"]
    assert [word for word in constructs if not any(word in text for text in texts)] == []


class Refusal(Exception):
    pass


def compiler_whose_jit_is(jit):
    return SimpleNamespace(jit=jit, TranspileError=Refusal)


def raising(error):
    def jit(f):
        raise error

    return jit


@pytest.mark.parametrize(
    ("jit", "status"),
    [
        (lambda f: f, "ok"),
        (lambda f: lambda *args: f(*args) + 1e-4, "wrong"),
        (lambda f: lambda *args: f(*args) * np.nan, "wrong"),
        (raising(Refusal()), "refused"),
        (raising(KeyError()), "crashed"),
    ],
)
def test_outcomes(jit, status, tmp_path):
    assert check(compiler_whose_jit_is(jit), case_for(0), "jit", tmp_path).status == status


def test_shrinking_keeps_only_what_the_failure_needs(tmp_path):
    def jit(f):
        if "at" in f.__code__.co_names:
            raise Refusal
        return f

    tp = compiler_whose_jit_is(jit)
    cases = (case_for(seed) for seed in range(200) if "add.at" in str(write_program(seed, 0)))
    case = next(case for case in cases if check(tp, case, "jit", tmp_path).status == "refused")
    small, outcome = shrink(tp, case, "jit", tmp_path, check(tp, case, "jit", tmp_path))
    assert outcome.status == "refused"
    assert "np.add.at" in str(small.program)
    assert len(small.program.definitions[-1].body) <= 5 < len(case.program.definitions[-1].body)
