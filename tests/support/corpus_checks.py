"""Compare a transform of a corpus case with the plain function.

Derivatives are compared with central differences along random directions (or with the case's
`expect`), and batches with a Python loop. A transformed function is made once and called on
several examples, which take different paths.
"""

import copy
import dataclasses
import functools
import inspect
import warnings
import zlib

import numpy as np

import transpile as tp

WEIGHTS = np.array([1.0, -0.5, 2.0, 0.75])  # one per example
DIRECTIONS = 3
STEP = {1: 2e-5, 2: 4e-4}  # by order of derivative
TOLERANCE = {0: 1e-9, 1: 1e-6, 2: 1e-4}
SINGLE_TOLERANCE = 1e-3
WRITTEN = "the caller's arrays were changed"
NOT_WRITTEN = "the arguments were not left as the function leaves them"


class Wrong(AssertionError):
    """A transform gave an answer, and it is not the right one."""


class Unstable(Exception):
    """Finite differences cannot judge this example: it needs other arguments or an `expect`."""


def require(condition, message):
    if not condition:
        raise Wrong(message)


# Trees


def tree_map(f, tree, *others):
    """Apply f to the leaves of tree, and to whatever the others hold in the same places."""
    if not (isinstance(tree, (tuple, list, dict)) or dataclasses.is_dataclass(tree)):
        return f(tree, *others)
    kind = type(tree)
    for other in others:
        require(type(other) is kind, f"{type(other).__name__} in place of {kind.__name__}")
    if isinstance(tree, (tuple, list)):
        require(
            all(len(other) == len(tree) for other in others), f"{kind.__name__} of another length"
        )
        items = [tree_map(f, *parts) for parts in zip(tree, *others)]
        return kind(*items) if hasattr(tree, "_fields") else kind(items)
    if isinstance(tree, dict):
        require(all(other.keys() == tree.keys() for other in others), "dict with other keys")
        return {key: tree_map(f, tree[key], *(other[key] for other in others)) for key in tree}
    return kind(**tree_map(f, vars(tree), *map(vars, others)))


def leaves(*trees):
    """The leaves of the first tree, each in a tuple with its counterparts in the others."""
    found = []
    tree_map(lambda *parts: found.append(parts), *trees)
    return found


def varies(leaf):
    return (
        isinstance(leaf, (float, complex, np.ndarray, np.generic))
        and np.asarray(leaf).dtype.kind in "fc"
    )


def dot(v, g):
    return sum(np.sum(a * np.asarray(b)).real for a, b in leaves(v, g) if a is not None)


def same(a, b, rtol=0.0):
    """Whether two trees hold the same numbers and the same states of random generators."""
    for x, y in leaves(a, b):
        numeric = varies(x) or isinstance(x, np.ndarray)
        if numeric and not np.allclose(x, y, rtol=rtol, atol=rtol, equal_nan=True):
            return False
        if isinstance(x, np.random.Generator) and x.bit_generator.state != y.bit_generator.state:
            return False
    return True


# The oracle, which calls nothing but the plain function


class Example:
    """One set of arguments of a case, and what the plain function does with them."""

    def __init__(self, case, index, others_from=None):
        self.case = case
        self.seed = (zlib.crc32(case.f.__name__.encode()), index)
        self.args = case.args(np.random.default_rng(self.seed))
        self.x = self.pick(self.args)
        if others_from is not None:
            self.args = others_from.with_x(self.x)
        self.after = copy.deepcopy(self.args)
        self.value = case.f(*self.after)
        self.single = any(
            varies(a) and np.finfo(np.asarray(a).dtype).bits < 64 for (a,) in leaves(self.x)
        )

    def pick(self, args):
        """The differentiated part of args, shaped as `grad` returns it."""
        picked = tuple(args[i] for i in self.case.wrt)
        return picked if len(picked) > 1 else picked[0]

    def with_x(self, x):
        """A deep copy of the arguments, with x as their differentiated part."""
        parts = dict(zip(self.case.wrt, x if len(self.case.wrt) > 1 else [x]))
        return copy.deepcopy(tuple(parts.get(i, arg) for i, arg in enumerate(self.args)))

    def direction(self, k):
        rng = np.random.default_rng((*self.seed, 1 + k))

        def draw(leaf):
            if not varies(leaf):
                return None
            real, imaginary = rng.uniform(-1, 1, size=(2, *np.shape(leaf)))
            v = np.asarray(
                real + 1j * imaginary if np.iscomplexobj(leaf) else real, np.asarray(leaf).dtype
            )
            return v if isinstance(leaf, np.ndarray) else type(leaf)(v)

        return tree_map(draw, self.x)

    def moved(self, *moves):
        """The function's value, in double precision, after some (step, direction) moves."""

        def move(leaf, *vs):
            if not varies(leaf):
                return leaf
            new = leaf + sum(
                (np.float64(step) * v for (step, _), v in zip(moves, vs)), np.float64(0)
            )
            return np.asarray(new) if isinstance(leaf, np.ndarray) else new.item()

        return float(self.case.f(*self.with_x(tree_map(move, self.x, *(v for _, v in moves)))))

    def tolerance(self, order, size):
        relative = SINGLE_TOLERANCE if self.single else TOLERANCE[order]
        return relative * (abs(size) + 0.01 * (1 + abs(self.value)))

    def derivative(self, v, u=None):
        """The first derivative along v, or the second along v and u (Richardson)."""
        if self.case.expect:
            return dot(v, self.case.expect(*copy.deepcopy(self.args)))

        def central(h):
            if u is None:
                return (self.moved((h, v)) - self.moved((-h, v))) / (2 * h)
            corners = ((a, b) for a in (h, -h) for b in (h, -h))
            return sum(self.moved((a, v), (b, u)) / (4 * a * b) for a, b in corners)

        order = 1 if u is None else 2
        wide, middle, narrow = (central(STEP[order] / k) for k in (1, 2, 4))
        first, second = (4 * middle - wide) / 3, (4 * narrow - middle) / 3
        if not abs(first - second) <= self.tolerance(order, first) / 4:
            raise Unstable(
                f"two step sizes give {first:.9g} and {second:.9g} for example {self.seed[1]}"
            )
        return first

    def check_number(self, what, got, want, order):
        close = abs(got - want) <= self.tolerance(order, want)
        require(close, f"{what} is {got:.9g}, not {want:.9g}, for example {self.seed[1]}")

    def check_value(self, got):
        got, want = np.asarray(got), np.asarray(self.value)
        require(
            (got.shape, got.dtype) == ((), want.dtype),
            f"value is {got.dtype}{got.shape}, not {want.dtype}()",
        )
        self.check_number("value", got, want, 0)

    def check_layout(self, g):
        for leaf, got in leaves(self.x, g):
            if varies(leaf):
                got, want = np.asarray(got), np.asarray(leaf)
                message = f"gradient is {got.dtype}{got.shape}, not {want.dtype}{want.shape}"
                require((got.shape, got.dtype) == (want.shape, want.dtype), message)
            else:
                require(got is None, f"gradient for {leaf!r} is not None")

    def check_gradient(self, g, weight=1.0):
        self.check_layout(g)
        for v in map(self.direction, range(DIRECTIONS)):
            self.check_number("derivative", dot(v, g) / weight, self.derivative(v), 1)


def examples(case, batch=False):
    """Differently seeded examples. In a batch they share the first one's unmapped arguments."""
    first = Example(case, 0)
    return [first] + [Example(case, i, first if batch else None) for i in range(1, len(WEIGHTS))]


def applies(case, mode):
    if mode == "hvp":
        return case.expect is None
    if "vmap" in mode:  # examples that write to an argument they share are not independent
        e = Example(case, 0)
        return all(same(e.args[i], e.after[i]) for i in range(len(e.args)) if i not in case.wrt)
    return True


# The modes


def argnums(case):
    return case.wrt if len(case.wrt) > 1 else case.wrt[0]


def of_x_alone(case, args):
    """The case's function with its other arguments bound, and the arguments that are left."""
    start, stop = case.wrt[0], case.wrt[-1] + 1
    later = dict(zip(list(inspect.signature(case.f).parameters)[stop:], args[stop:]))
    f = functools.partial(case.f, *args[:start], **later) if start or later else case.f
    return f, args[start:stop]


def check_grad(case, jit=False):
    g = tp.grad(case.f, argnums=argnums(case))
    g = tp.jit(g) if jit else g
    for e in examples(case):
        args = copy.deepcopy(e.args)
        got = g(*args)
        e.check_gradient(got)
        require(same(e.args, args), WRITTEN)
        seen = [a for (a,) in leaves(args) if isinstance(a, np.ndarray)]
        for a in (a for (a,) in leaves(got) if isinstance(a, np.ndarray)):
            require(a.flags.writeable, "the gradient is read-only")
            require(not any(np.shares_memory(a, b) for b in seen), "the gradient shares memory")
            seen.append(a)


def check_jvp(case):
    for e in examples(case):
        for v in map(e.direction, range(DIRECTIONS)):
            args = copy.deepcopy(e.args)
            f, primals = of_x_alone(case, args)
            tangents = e.with_x(v)
            value, slope = tp.jvp(f, primals, tuple(tangents[i] for i in case.wrt))
            e.check_value(value)
            require(np.shape(slope) == (), f"tangent has shape {np.shape(slope)}")
            e.check_number("tangent", slope, e.derivative(v), 1)
            require(same(e.x, e.pick(args)) and same(v, e.pick(tangents)), WRITTEN)


def check_hvp(case):
    g = tp.hvp(case.f, argnums=argnums(case))
    for e in examples(case):
        args, v = copy.deepcopy(e.args), e.direction(0)
        stop = case.wrt[-1] + 1
        got = g(*args[:stop], copy.deepcopy(v), *args[stop:])
        e.check_layout(got)
        for u in map(e.direction, range(1, DIRECTIONS)):
            e.check_number("second derivative", dot(u, got), e.derivative(v, u), 2)
        require(same(e.args, args), WRITTEN)


def check_jit(case):
    g = tp.jit(case.f)
    for e in examples(case):
        args = copy.deepcopy(e.args)
        e.check_value(g(*args))
        require(same(e.after, args, e.tolerance(0, 1)), NOT_WRITTEN)


def batched(case):
    """A batch of examples, the arguments that hold all of them, and `in_axes`."""

    def stack(*parts):
        if not varies(parts[0]):
            return parts[0]
        return np.stack(parts) if len(set(map(np.shape, parts))) == 1 else tp.ragged(list(parts))

    batch = examples(case, batch=True)
    args = batch[0].with_x(tree_map(stack, *(e.x for e in batch)))
    axes = [None] * len(args)
    for i in case.wrt:
        arg = batch[0].args[i]
        whole = all(varies(a) for (a,) in leaves(arg))
        axes[i] = 0 if whole else tree_map(lambda a: 0 if varies(a) else None, arg)
    return batch, args, tuple(axes)


def unstack(batch, stacked):
    """Split a tree of batches, shaped as the differentiated arguments, into a tree per example."""
    for leaf, got in leaves(batch[0].x, stacked):
        if varies(leaf):
            require(hasattr(got, "__len__") and len(got) == len(batch), "no batch axis")
    return [
        tree_map(lambda a, b, k=k: b[k] if varies(a) else b, e.x, stacked)
        for k, e in enumerate(batch)
    ]


def check_vmap(case):
    batch, args, axes = batched(case)
    with warnings.catch_warnings(action="error", category=RuntimeWarning):  # the loop emits none
        got = tp.vmap(case.f, in_axes=axes)(*args)
    require(np.shape(got) == (len(batch),), f"result has shape {np.shape(got)}")
    for e, value, x in zip(batch, got, unstack(batch, batch[0].pick(args))):
        e.check_value(value)
        require(same(e.pick(e.after), x, e.tolerance(0, 1)), NOT_WRITTEN)


def weighted_sum(f):
    def total(*args):
        return np.sum(WEIGHTS * f(*args))

    return total


def check_batched_grad(case, grad_outside):
    batch, args, axes = batched(case)
    if grad_outside:
        g = tp.grad(weighted_sum(tp.vmap(case.f, in_axes=axes)), argnums=argnums(case))
    else:
        g = tp.vmap(tp.grad(case.f, argnums=argnums(case)), in_axes=axes)
    gradients = unstack(batch, g(*args))
    for e, weight, got, x in zip(batch, WEIGHTS, gradients, unstack(batch, batch[0].pick(args))):
        e.check_gradient(got, weight if grad_outside else 1.0)
        require(same(e.x, x), WRITTEN)


CHECKS = {
    "grad": check_grad,
    "jvp": check_jvp,
    "hvp": check_hvp,
    "vmap": check_vmap,
    "vmap_grad": functools.partial(check_batched_grad, grad_outside=False),
    "grad_vmap": functools.partial(check_batched_grad, grad_outside=True),
    "jit": check_jit,
    "jit_grad": functools.partial(check_grad, jit=True),
}
