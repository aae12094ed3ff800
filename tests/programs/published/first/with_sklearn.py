"""Losses, kernels and predictions, through scikit-learn as it is published."""

import numpy as np
from sklearn import metrics, preprocessing
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.neural_network import MLPRegressor

from programs.published import case

_rng = np.random.default_rng(0)
X = _rng.normal(size=(8, 2))
Y = np.sin(X[:, 0]) + X[:, 1]
LABELS = (Y > 0).astype(int)
PROCESS = GaussianProcessRegressor(kernels.RBF(1.0), alpha=0.01, optimizer=None).fit(X, Y)
NETWORK = MLPRegressor(hidden_layer_sizes=(5,), activation="tanh", tol=10.0, random_state=0)
NETWORK.fit(X, Y)


@case(args=lambda rng: (rng.normal(size=2),))
def sklearn_mean_squared_error(w):
    return metrics.mean_squared_error(Y, X @ w)


@case(args=lambda rng: (rng.normal(size=2),))
def sklearn_log_loss(w):
    return metrics.log_loss(LABELS, 1 / (1 + np.exp(-X @ w)))


@case(args=lambda rng: (rng.normal(size=(3, 2)),))
def sklearn_rbf_kernel(points):
    return np.sum(metrics.pairwise.rbf_kernel(points, X, gamma=0.5))


@case(args=lambda rng: (rng.uniform(0.5, 1.5, 3),))
def sklearn_matern_marginal_likelihood(p):
    kernel = p[0] * kernels.Matern(length_scale=p[1], nu=1.5) + kernels.WhiteKernel(p[2])
    K = kernel(X)
    return Y @ np.linalg.solve(K, Y) + np.linalg.slogdet(K)[1]


@case(args=lambda rng: (rng.normal(size=(1, 2)),))
def sklearn_process_acquisition(x):
    mean, spread = PROCESS.predict(x, return_std=True)
    return np.sum(mean + 2 * spread)


@case(args=lambda rng: (rng.normal(size=(3, 2)),))
def sklearn_network_saliency(x):
    return np.sum(NETWORK.predict(preprocessing.normalize(x)))
