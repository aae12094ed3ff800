"""Microwave networks, through scikit-rf."""

import numpy as np
import skrf
from skrf import network, tlineFunctions
from skrf.media import DefinedGammaZ0

from programs.published import near, normal

BAND = skrf.Frequency(1, 3, 3, unit="GHz")
MEDIUM = DefinedGammaZ0(BAND)


@normal(3, 2, 2)
def skrf_impedance_matrix(s):
    return np.sum(np.abs(network.s2z(0.2 * s + 0.1j)))


@near(75.0, 20.0, 0.7)
def skrf_input_impedance(p):
    return np.sum(np.abs(tlineFunctions.zl_2_zin(50.0, p[0] + 1j * p[1], 1j * p[2])))


@near(2.0, 1.5)
def skrf_matching_circuit(p):
    circuit = MEDIUM.inductor(p[0] * 1e-9) ** MEDIUM.shunt_capacitor(p[1] * 1e-12)
    return np.sum(np.abs(circuit.s[:, 0, 0]))


@normal(3, 2, 2)
def skrf_network_gain(s):
    return np.sum(skrf.Network(frequency=BAND, s=0.2 * s + 0.1j).s_db[:, 1, 0])


@normal(3, 2, 2)
def skrf_chain_matrix(s):
    return np.sum(np.abs(network.s2a(0.2 * s + 0.5j)))
