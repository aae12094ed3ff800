"""A rectifier, solved by Newton's method at each step in time."""

import numpy as np

THERMAL_VOLTAGE = 0.02585


def diode(voltage, saturation):
    growth = np.exp(voltage / (2 * THERMAL_VOLTAGE))
    return saturation * (growth - 1), saturation * growth / (2 * THERMAL_VOLTAGE)


def settle(parts, source, previous, dt):
    conductance = parts["capacitance"] / dt + 1 / parts["load"]
    output, change = max(previous, source - 0.6), 1.0
    while abs(change) > 1e-12:
        current, slope = diode(source - output, parts["saturation"])
        residual = conductance * output - parts["capacitance"] / dt * previous - current
        change = residual / (conductance + slope)
        output -= change
    return output


def ripple(parts, sources, dt):
    outputs = [0.0]
    for source in sources:
        outputs.append(settle(parts, source, outputs[-1], dt))
    return np.std(np.array(outputs[5:]))


PARTS = {"capacitance": 0.1, "load": 20.0, "saturation": 0.01}
CALL = (ripple, (PARTS, np.sin(np.linspace(0, 12, 24)), 0.05))
