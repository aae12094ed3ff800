"""Random programs of slices, shifts and reductions, whose launches merge in many ways."""

import random

import numpy as np
import pytest

import transpile as tp
from support import devices

NAMES = "uvw"


@pytest.fixture(scope="module", params=devices.DEVICES)
def cp(request):
    with devices.device(request.param) as cupy:
        yield cupy


def window(draw, name, margins):
    """A slice that is shorter than the array by the margins."""
    starts = [draw.randint(0, margin) for margin in margins]
    ends = (f"{start or ''}:{start - margin or ''}" for start, margin in zip(starts, margins))
    return f"{name}[{', '.join(ends)}]"


def expression(draw, margins):
    def term():
        name = draw.choice(NAMES)
        if not any(margins) and draw.random() < 0.3:
            return f"np.roll({name}, {draw.choice([-1, 2])}, {draw.randrange(2)})"
        return window(draw, name, margins)

    forms = ["0.4 * {} - 0.3 * {}", "0.5 * {} * {}", "np.sin({}) * 0.5 - 0.2 * {}", "0.1 * s * {}"]
    return draw.choice(forms).format(term(), term())


def statement(draw):
    a, b, c = (draw.choice(NAMES) for _ in range(3))
    margins, axis = (draw.randint(0, 2), draw.randint(0, 2)), draw.randrange(2)
    edge, other = draw.choice([("0", "1"), ("-1", "-2"), (":, 0", ":, -1"), ("1, 2", "0, 0")])
    first, second = draw.sample(NAMES, 2)
    return draw.choice(
        [
            f"{window(draw, a, margins)} += {expression(draw, margins)}",
            f"{window(draw, a, margins)} = {expression(draw, margins)}",
            f"{a} = {expression(draw, (0, 0))}",
            f"f = {expression(draw, (1, 0))}; {a}[1:-1] += f[1:] - f[:-1]",
            f"{a}[{edge}] = 0.5 * {b}[{other}]",
            f"{a}[{edge}] = 0.25",
            f"{a} = {b} - np.mean({c} * {b}, {axis}, keepdims=True)",
            f"s = 0.5 * s + np.mean({expression(draw, margins)})",
            f"{first}, {second} = {second}, {first}",
        ]
    )


def program(seed):
    draw = random.Random(seed)
    lines = ["u, v, w, s = x * 1, np.cos(x), x * x, 0.5", statement(draw)]
    body = [statement(draw) for _ in range(draw.randint(2, 4))]
    lines += ["for _ in range(steps):", *(f"    {line}" for line in body)] if seed % 2 else body
    lines.append("return np.sum(u * v + w * x) + s")
    return "import numpy as np\ndef f(x, steps):\n" + "".join(f"    {line}\n" for line in lines)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(60))
def test_value_and_gradient(cp, write_module, rng, seed):
    f = write_module(program(seed)).f
    g = tp.jit(tp.value_and_grad(f))
    for shape, steps in [((9, 12), 3), ((3, 40), 2)]:
        x, v = rng.uniform(size=(2, *shape))
        value, gradient = devices.through_device(cp, g)(x, steps)
        np.testing.assert_allclose(value, f(x, steps), 1e-10)
        np.testing.assert_allclose(np.sum(gradient * v), f(x + 1e-30j * v, steps).imag * 1e30, 1e-9)
    assert "uncompiled" not in tp.explain(g)
