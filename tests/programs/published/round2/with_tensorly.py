"""Tensor decompositions, through TensorLy."""

import numpy as np
import tensorly
from tensorly import decomposition, metrics, tenalg

from programs.published import normal

CUBE = np.random.default_rng(0).normal(size=(3, 3, 3))


@normal(3, 3, 2)
def tensorly_cp_residual(f):
    return tensorly.norm(tensorly.cp_to_tensor((np.ones(2), [f[0], f[1], f[2]])) - CUBE)


@normal(3, 2, 3)
def tensorly_tucker_product(f):
    return np.sum(tensorly.tucker_to_tensor((CUBE, [f[0], f[1], f[2]])) ** 2)


@normal(3, 2)
def tensorly_khatri_rao(a):
    return np.sum(tenalg.khatri_rao([a, a**2]) ** 2)


@normal(3, 3, 3)
def tensorly_tensor_train(x):
    return np.sum(decomposition.tensor_train(x, rank=[1, 2, 2, 1]).to_tensor() * CUBE)


@normal(3, 3, 3)
def tensorly_error_metrics(x):
    return metrics.RMSE(CUBE, x) + metrics.regression.correlation(CUBE, x)
