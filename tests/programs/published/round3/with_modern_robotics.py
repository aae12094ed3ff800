"""Robot arms, through the code of Modern Robotics."""

import modern_robotics as mr
import numpy as np

from programs.published import near, normal

SCREWS = np.array([[1, 0, 1, 0, 1, 0], [0, 1, 0, -0.089, 0, 0], [0, 1, 0, -0.089, 0, 0.425]]).T
LINKS = np.array([mr.RpToTrans(np.eye(3), [0.0, 0.1 * k, 0.2]) for k in range(4)])
INERTIAS = np.array([np.diag([0.1, 0.2, 0.1, m, m, m]) for m in (3.7, 8.4, 2.3)])
GRAVITY = np.array([0.0, 0.0, -9.8])


@normal(3)
def modern_robotics_kinematics(angles):
    return np.sum(mr.FKinSpace(LINKS[1], SCREWS, angles))


@normal(3)
def modern_robotics_jacobian(angles):
    return np.sum(mr.JacobianBody(SCREWS, angles) ** 2)


@normal(3, 3)
def modern_robotics_torques(s):
    return np.sum(
        mr.InverseDynamics(s[0], s[1], s[2], GRAVITY, np.ones(6), LINKS, INERTIAS, SCREWS)
    )


@normal(3, 3)
def modern_robotics_acceleration(s):
    return np.sum(
        mr.ForwardDynamics(s[0], s[1], s[2], GRAVITY, np.ones(6), LINKS, INERTIAS, SCREWS)
    )


@near(0.3, 0.5, 0.9)
def modern_robotics_trajectory(p):
    end = mr.MatrixExp6(mr.VecTose3(np.r_[p, p]))
    return np.sum(mr.ScrewTrajectory(np.eye(4), end, 5.0, 4, 3)[1])
