"""Programs at the edge of what can be transformed. None may come out wrong."""

import numpy as np

from programs.corpus import case

DERIVATIVES = "grad", "jvp", "hvp", "vmap_grad", "grad_vmap", "jit_grad"


@case(args=lambda rng: (rng.normal(size=3),))
def alias_chosen_by_the_data(x):
    gains, losses = np.sin(x), np.cos(x)
    account = gains if x[0] > 0 else losses
    account *= x[1]
    return np.sum(gains**2) + np.sum(losses**3)


@case(args=lambda rng: (rng.normal(size=(2, 2)) + 0.7 * np.eye(2),))
def fall_back_when_not_positive_definite(A):
    S = A + A.T
    try:
        return np.log(np.diag(np.linalg.cholesky(S))).sum()
    except np.linalg.LinAlgError:
        return np.sum(S**2)


def iterates(x, n):
    for _ in range(n):
        x = np.cos(x)
        yield x


@case(args=lambda rng: (rng.normal(size=3),))
def generator_function(x):
    return sum(v @ x for v in iterates(x, 4))


current_scale = 1.0


def scaled(v):
    return current_scale * v


@case(args=lambda rng: (rng.normal(size=3),), may_refuse=("vmap_grad", "grad_vmap"))
def parameter_passed_through_a_global(x):
    global current_scale
    current_scale = np.exp(x[0])
    return np.sum(scaled(x) ** 2)


@case(args=lambda rng: (rng.normal(size=3),), may_refuse=DERIVATIVES)
def round_trip_through_bytes(x):
    return x @ np.frombuffer(np.sin(x).tobytes())
