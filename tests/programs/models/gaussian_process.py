"""The marginal likelihood of a Gaussian process, with a kernel that is an object."""

import numpy as np
import scipy.linalg


class Matern:
    def __init__(self, variance, length):
        self.variance = variance
        self.length = length

    def __call__(self, a, b):
        r = np.sqrt(3) * np.abs(a[:, None] - b[None, :]) / self.length
        return self.variance * (1 + r) * np.exp(-r)


def log_density(y, covariance):
    factor = np.linalg.cholesky(covariance)
    whitened = scipy.linalg.solve_triangular(factor, y, lower=True)
    log_determinant = 2 * np.sum(np.log(np.diag(factor)))
    return -0.5 * (whitened @ whitened + log_determinant + len(y) * np.log(2 * np.pi))


def objective(theta, x, y):
    variance, length, noise = np.exp(theta)
    kernel = Matern(variance, length)
    return -log_density(y, kernel(x, x) + noise * np.eye(len(x)))


X = np.linspace(0, 3, 6)
CALL = (objective, (np.array([0.1, -0.2, -2.0]), X, np.sin(X)))
