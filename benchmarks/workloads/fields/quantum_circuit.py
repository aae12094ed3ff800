"""Gradient of an energy after 6 layers of rotations and phases on 10 qubits."""

import numpy as np


def energy(angles, spins, couplings):
    layers, qubits = angles.shape
    state = np.full(2**qubits, 2 ** (-qubits / 2), complex)
    for layer in range(layers):
        state = state * np.exp(-0.3j * couplings)
        for qubit in range(qubits):
            c, s = np.cos(angles[layer, qubit] / 2), np.sin(angles[layer, qubit] / 2)
            pairs = state.reshape(2**qubit, 2, -1)
            up, down = pairs[:, 0], pairs[:, 1]
            state = np.stack([c * up - 1j * s * down, c * down - 1j * s * up], axis=1).ravel()
    return np.sum(np.abs(state) ** 2 * (couplings + spins.sum(axis=1)))


primal = energy


def inputs(rng, qubits=10, layers=6):
    spins = 1.0 - 2 * (np.arange(2**qubits)[:, None] >> np.arange(qubits) & 1)
    couplings = (spins * np.roll(spins, 1, axis=1)) @ rng.normal(size=qubits)
    return rng.normal(size=(layers, qubits)), spins, couplings


def with_transpile(tp, *args):
    return tp.grad(energy), args


def with_jax(*args):
    import jax
    import jax.numpy as jnp

    def expectation(angles, spins, couplings):
        qubits = angles.shape[1]

        def layer(state, row):
            state = state * jnp.exp(-0.3j * couplings)
            for qubit in range(qubits):
                c, s = jnp.cos(row[qubit] / 2), jnp.sin(row[qubit] / 2)
                pairs = state.reshape(2**qubit, 2, -1)
                up, down = pairs[:, 0], pairs[:, 1]
                state = jnp.stack([c * up - 1j * s * down, c * down - 1j * s * up], axis=1).ravel()
            return state, None

        state = jax.lax.scan(layer, jnp.full(2**qubits, 2 ** (-qubits / 2), complex), angles)[0]
        return jnp.sum((state.real**2 + state.imag**2) * (couplings + spins.sum(axis=1)))

    yield "scan", jax.grad(expectation), args
