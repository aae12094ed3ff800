"""Linear systems, through python-control."""

import control
import numpy as np

from programs.published import near


@near(1.0, 0.4)
def control_frequency_response(p):
    system = control.tf([p[0]], [1.0, p[1], 1.0])
    return np.sum(np.abs(system(1j * np.array([0.5, 1.0, 2.0]))))


@near(2.0, 0.5)
def control_closed_loop_gain(p):
    plant = control.ss([[0.0, 1.0], [-p[0], -p[1]]], [[0.0], [1.0]], [[1.0, 0.0]], [[0.0]])
    return np.sum(control.feedback(plant, 1).A ** 2)


@near(2.0, 0.5)
def control_lyapunov(p):
    A = np.array([[0.0, 1.0], [-p[0], -p[1]]])
    return np.trace(control.lyap(A, np.eye(2), method="scipy"))


@near(2.0, 0.5)
def control_controllability(p):
    A = np.array([[0.3, 1.0], [-p[0], -p[1]]])
    return np.sum(control.ctrb(A, np.array([[0.5], [1.0]])) ** 2)


@near(0.7)
def control_pade_delay(p):
    numerator, denominator = control.pade(p[0], 3)
    return np.polyval(numerator, 0.5) / np.polyval(denominator, 0.5)
