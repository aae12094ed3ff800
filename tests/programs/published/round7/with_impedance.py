"""Electrochemical impedance, through impedance.py."""

import numpy as np
from impedance import validation
from impedance.models.circuits import CustomCircuit, elements, fitting

from programs.published import near

HERTZ = np.logspace(-1, 3, 8)
MEASURED = 0.02 + 0.05 / (1 + 0.1j * HERTZ)


@near(0.02, 0.05, 0.3)
def impedance_randles(p):
    arc = elements.p([elements.R([p[1]], HERTZ), elements.C([p[2]], HERTZ)])
    return fitting.rmse(elements.s([elements.R([p[0]], HERTZ), arc]), MEASURED)


@near(0.4, 2.0)
def impedance_warburg(p):
    return np.sum(np.abs(elements.Wo(list(p), HERTZ)))


@near(0.5, 0.3, 0.2, 0.01)
def impedance_porous_electrode(p):
    return np.sum(elements.T(list(p), HERTZ).real)


@near(0.02, 0.05, 0.3, 0.9)
def impedance_circuit(p):
    circuit = CustomCircuit("R0-p(R1,CPE1)", initial_guess=list(p))
    return np.sum(np.abs(circuit.predict(HERTZ, use_initial=True)))


@near(0.1, 1000.0)
def impedance_time_constants(ends):
    return np.sum(np.log(validation.get_tc_distribution(ends, 5)))
