"""The functions behind the files here. Release 0.1.0 wrote those by running `write.py`."""

import numpy as np

import transpile as tp

X = np.array([0.5, -1.0, 2.0])
ROWS = [X[:1], X[:0], X]


def cubes(x):
    total = 0.0
    for i in range(len(x)):
        total += x[i] ** 3
    return total


def _same(x):
    return x


def _twice(primals, tangents):
    return primals[0], 2 * tangents[0]


def _forward(x):
    return x, None


def _thrice(saved, cotangent):
    return (3 * cotangent,)


@tp.grad
def decorated(x):
    return np.sum(x**3)


def functions():
    """Every kind of transformed function, with arguments and the result for them."""
    by_jvp, by_vjp = tp.custom_jvp(_same), tp.custom_vjp(_same)
    by_jvp.defjvp(_twice)
    by_vjp.defvjp(_forward, _thrice)
    slope, curvature = 3 * X**2, np.diag(6 * X)
    return {
        "grad": (tp.grad(cubes), (X,), slope),
        "decorated": (decorated, (X,), slope),
        "value_and_grad": (tp.value_and_grad(cubes, "x"), (X,), (7.125, slope)),
        "jacfwd": (tp.jacfwd(cubes), (X,), slope),
        "jacrev": (tp.jacrev(cubes), (X,), slope),
        "hessian": (tp.hessian(cubes), (X,), curvature),
        "hvp": (tp.hvp(cubes), (X, X), 6 * X**2),
        "vmap": (tp.vmap(tp.grad(cubes), (1,), out_axes=1), (X[:, None],), slope[:, None]),
        "ragged": (tp.vmap(cubes), (tp.ragged(ROWS),), [0.125, 0, 7.125]),
        "jit": (tp.jit(tp.grad(cubes)), (X,), slope),
        "mask": (tp.mask(cubes, ["n"], ""), ([X], {"n": 2}), -0.875),
        "checkpoint": (tp.grad(tp.checkpoint(cubes)), (X,), slope),
        "custom_jvp": (tp.grad(by_jvp), (1.0,), 2),
        "custom_vjp": (tp.grad(by_vjp), (1.0,), 3),
    }
