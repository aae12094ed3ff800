"""Statements and expressions."""

import contextlib
import io
import math
import warnings

import numpy as np

from support.python_checks import POINTS, Programs, every_mode

program = Programs()


@program
def elif_and_conditional_expressions(x):
    total = 0
    for v in x:
        if v < -1:
            total += v * v
        elif -1 <= v < 0.5 and not v == 0:
            total -= np.sin(v)
        else:
            total *= v if v < 2 or total < 0 else 2 / v
    return total


@program
def and_or_give_operands(x):
    scale = None or x[0]
    return (scale and x[1]) * (0.0 or x[2]) + (x[3] > 0 and x[3] or -2 * x[3])


@program
def loop_else(x):
    for i, v in enumerate(x):
        if v > 0.5:
            continue
        if v < 0:
            break
    else:
        return np.sum(x**3)
    n = 0
    while n < i:
        n += 1
        v = v * x[n]
    else:
        v = v + x[0]
    return v * i


@program
def return_from_nested_loops(x):
    for i in range(4):
        for j in range(i):
            while x[i] * x[j] < 0:
                return x[i] ** 2 * x[j]
    return x.prod()


@program
def walrus(x):
    total, r = 0.0, x @ x
    while (r := r / 2) > 0.3:
        total += r
    return total + sum(y for v in x if (y := v**3) > 0) + y


@program
def match_values_and_guards(x):
    match int(x[0] > 0) + int(x[1] > 0), "sum":
        case 0, _:
            return x[0]
        case ((1 | 5), kind) if x[3] > 0 and kind == "sum":
            return x.sum() ** 2
        case n, _:
            return n * x[2] ** 2


@program
def match_structures(x):
    match {"shape": "disc", "sizes": [x[0], x[1], x[2]]}:
        case {"shape": "square"}:
            return 0.0
        case {"sizes": [first, *rest], **others}:
            return first * sum(rest) * len(others)


@program
def unpacking(x):
    a, *middle, z = x
    (p, q), [r] = x[:2], x[3:]
    a, z = z, a * z
    first = second = [*middle, *(p, q)]
    first[0] = r
    return a * z + second[0] * second[1]


@program
def annotations_and_del(x):
    total: float = 0.0
    unused: int  # noqa: F842
    parts = {"a": x[0], "b": x[1]}
    items = list(x)
    del parts["a"], items[0]
    del items[-1:]
    return total + sum(parts.values()) * items[-1]


@program
def comprehensions(x):
    table = {name: v * v for name, v in zip("abcd", x)}
    pairs = [a * b for i, a in enumerate(x) for b in x[:i] if a > b]
    nested = [[a * b for a in x] for b in x]
    return table["c"] * sum(pairs) + np.trace(np.array(nested)) + len({k % 2 for k in range(5)})


@program
def late_binding_of_lambdas(x):
    late = [lambda: x[i] for i in range(3)]
    early = [lambda i=i: x[i] for i in range(3)]
    return sum(f() ** 2 for f in late) + sum(f() ** 3 for f in early)


@program
def errstate(x):
    with np.errstate(divide="ignore", invalid="ignore"):
        y = np.where(x > 0, np.log(x), 0.0)
    return y.sum()


@program
def ignoring_warnings(x):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        y = np.nansum(np.sqrt(x))
    return y


@program
def redirected_output(x):
    with contextlib.redirect_stdout(io.StringIO()) as text:
        print("hello")
        y = np.sum(x**2)
    return y * len(text.getvalue())


class Scaled:
    def __init__(self, state, factor):
        self.state, self.factor = state, factor

    def __enter__(self):
        self.saved = self.state["scale"]
        self.state["scale"] = self.saved * self.factor
        return self.state

    def __exit__(self, *error):
        self.state["scale"] = self.saved


@program
def own_context_manager(x):
    state = {"scale": x[0]}
    with Scaled(state, x[1]) as inner:
        if x[3] < 0:
            return inner["scale"] * x[3]
        y = inner["scale"] * x[2]
    return y + state["scale"] ** 2


@contextlib.contextmanager
def shifted(a, by):
    a += by
    try:
        yield a
    finally:
        a -= by


@program
def generator_context_manager(x):
    y = x * 2
    with shifted(y, x[0]) as z:
        total = np.sum(z**2)
    return total + y[1]


@program
def try_finally(x):
    state = [x[0]]
    for v in x:
        try:
            if v < -1.5:
                break
            if v < 0:
                continue
            state[0] = state[0] * v
        finally:
            state[0] += v
    return state[0]


@program
def try_with_a_fallback(x):
    try:
        factor = np.linalg.cholesky(np.diag(x[:2]))
    except np.linalg.LinAlgError:
        return x[0] * x[1]
    else:
        return factor.sum()


@program
def try_with_math_errors(x):
    total = 0.0
    for v in x:
        try:
            total += math.log(v)
        except (ValueError, OverflowError):
            total -= v * v
    return total


class TooLarge(Exception):
    pass


def checked(v):
    if v > 1.5:
        raise TooLarge(f"{v} is too large")
    return v**2


@program
def own_exception_caught(x):
    total = 0.0
    for v in x:
        try:
            square = checked(v)
            total += square
        except TooLarge:
            total += v
    return total


@program
def try_around_a_loop(x):
    try:
        total = 0.0
        for v in x:
            total += checked(v)
    except TooLarge:
        return x[0] ** 3
    return total


@program
def missing_key_caught(x):
    options = {"a": x[0]}
    try:
        return options["b"]
    except KeyError:
        return options["a"] ** 2


@program
def suppress(x):
    y = x[0]
    with contextlib.suppress(ValueError):
        y = math.sqrt(x[1])
    return y


@program
def asserts_that_hold(x):
    assert x.shape == (4,), f"bad shape {x.shape}"
    assert np.all(np.isfinite(x)) and isinstance(x, np.ndarray)
    if x.ndim != 1:
        raise ValueError("need a vector, got %d axes" % x.ndim)  # noqa: UP031
    return x @ x


@program
def imports_inside(x):
    import numpy.linalg
    import scipy.special as sp
    from numpy import sin as s

    return s(x).sum() + numpy.linalg.norm(x) + sp.expit(x[0])


@program
def text_decides(x):
    mode = "Soft-Plus".lower().replace("-", "")
    label = "positive" if x[0] > 0 else "negative"
    if mode.startswith("soft") and label == "positive":
        return np.log1p(np.exp(x)).sum()
    return x[1] * {"positive": 1.0, "negative": x[2]}[label]


@program
def starts_as_none(x):
    best = previous = None
    for v in x:
        if previous is not None and (best is None or v - previous > best):
            best = v - previous
        previous = v
    return best


@program
def infinite_loop_with_break(x):
    a = x @ x
    root = a
    while True:
        new = (root + a / root) / 2
        if abs(new - root) < 1e-13:
            break
        root = new
    return new


@program
def writes(x):
    a, b = np.zeros((2, 4)), np.ones(4)
    a[0], a[1, ::2] = x, x[:2]
    a[a < 0] *= 3
    a[[0, 1], [1, 3]] += x[2:]
    np.multiply(a[0], x, out=b)
    np.add.at(b, [0, 0, 2], x[1:])
    row = a.T[1]
    row **= 2
    a.flat[5] = x.flat[0]
    return np.sum(a @ b)


@program
def arrays_of_rank_zero(x):
    total, other = np.zeros(()), np.array(2.0)
    same, also = total, other
    total += x[0]
    other[...] = x[1]
    for v in x:
        total *= v
    return same * also


@every_mode
@program.each()
def test_program(program, check):
    check(program, POINTS)
