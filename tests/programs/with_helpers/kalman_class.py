"""A Kalman filter whose state is held in an object."""

import numpy as np


class KalmanFilter:
    def __init__(self, F, H, Q, R):
        self.F, self.H, self.Q, self.R = F, H, Q, R
        self.x = np.zeros(len(F))
        self.P = np.eye(len(F))

    def predict(self):
        self.x = self.F @ self.x
        self.P = self.F @ self.P @ self.F.T + self.Q

    def update(self, z):
        innovation = z - self.H @ self.x
        S = self.H @ self.P @ self.H.T + self.R
        K = self.P @ self.H.T @ np.linalg.inv(S)
        self.x = self.x + K @ innovation
        self.P = (np.eye(len(self.x)) - K @ self.H) @ self.P
        return 0.5 * (np.linalg.slogdet(S)[1] + innovation @ np.linalg.solve(S, innovation))


def negative_log_likelihood(log_noise, F, H, observations):
    q, r = np.exp(log_noise)
    kf = KalmanFilter(F, H, q * np.eye(len(F)), r * np.eye(len(H)))
    total = 0.0
    for z in observations:
        kf.predict()
        total += kf.update(z)
    return total


CALL = (
    negative_log_likelihood,
    (
        np.array([-1.0, -2.0]),
        np.array([[1.0, 0.1], [0.0, 1.0]]),
        np.array([[1.0, 0.0]]),
        np.sin(np.arange(20.0))[:, None],
    ),
)
