"""An object stays the same object in a list whose length is known only at run time."""

import numpy as np
import pytest

import transpile as tp
from support.python_checks import POINTS, Programs, X, every_mode

W = np.array([0.7, -0.4, 1.1, 0.2])
PICKS = np.array([2, 0, 2])
program = Programs()


class Body:
    def __init__(self, place):
        self.place, self.speed = place, 0.0


def bodies_at(x):
    return [Body(place) for place in x]


@program
def each_body_skips_itself(x):
    bodies = bodies_at(x)
    for a in bodies:
        for b in bodies:
            if a is not b:
                a.speed += 1 / (b.place - a.place)
    return sum(b.speed * b.place**2 for b in bodies)


@program
def objects_are_equal_only_to_themselves(x):
    bodies = bodies_at(x)
    pairs = sum(a.place * b.place for a in bodies for b in bodies if a != b)
    return pairs + sum(bodies.index(b) * b.place for b in bodies)


@program
def arrays_have_an_identity_too(x):
    points = [place * W for place in x]
    return sum(1 / np.linalg.norm(a - b) for a in points for b in points if a is not b)


@program
def a_write_through_a_sorted_copy(x):
    bodies = bodies_at(x)
    for rank, body in enumerate(sorted(bodies, key=lambda b: b.place)):
        body.speed = rank * body.place
    return sum(b.speed * w for b, w in zip(bodies, W))


@program
def an_item_that_is_picked_twice(x):
    bodies = bodies_at(x)
    bodies = [bodies[i] for i in PICKS]
    for body in bodies:
        body.place += 1
    return sum(b.place**2 for b in bodies)


@program
def objects_as_keys(x):
    bodies = bodies_at(x)
    energy = {b: b.place**2 for b in bodies}
    return sum(energy[b] * b.place for b in bodies)


@every_mode
@program.each()
def test_program(program, check):
    check(program, POINTS)


def test_a_test_of_identity_keeps_the_loops():
    source = tp.source(tp.grad(each_body_skips_itself), X)
    assert source == tp.source(tp.grad(each_body_skips_itself), np.arange(9.0))


def in_a_filtered_copy(x):
    bodies = bodies_at(x)
    ahead = [b for b in bodies if b.place > 0]
    return sum(b.place for b in bodies if b not in ahead) + x[0]


def of_numbers(x):
    numbers = list(x)
    return sum(a * b for a in numbers for b in numbers if a is not b)


def by_id(x):
    bodies = bodies_at(x)
    return sum(a.place * b.place for a in bodies for b in bodies if id(a) != id(b))


@pytest.mark.parametrize("f", [in_a_filtered_copy, of_numbers, by_id])
def test_an_identity_that_is_not_followed_is_refused(f):
    with pytest.raises(tp.TranspileError, match=r"one object|`is` cannot|no `id`"):
        tp.grad(f)(X)
    assert tp.jit(f)(X) == pytest.approx(f(X))
