"""Pipe flow, drag and the atmosphere, through fluids as it is published."""

import fluids
import numpy as np

from programs.published import case


def near(*values):
    return lambda rng: (np.array(values) * rng.uniform(0.95, 1.05, len(values)),)


@case(args=near(1.2, 0.05))
def fluids_pipe_pressure_drop(x):
    return fluids.one_phase_dP(m=x[0], rho=998.0, mu=1e-3, D=x[1], roughness=5e-5, L=100.0)


@case(args=near(0.6, 0.1, 0.05))
def fluids_two_phase_friedel(x):
    return fluids.two_phase_dP(
        m=x[0],
        x=x[1],
        rhol=915.0,
        rhog=2.67,
        mul=180e-6,
        mug=14e-6,
        sigma=0.0487,
        D=x[2],
        L=1.0,
        Method="Friedel",
    )


@case(args=near(0.7, 2.6))
def fluids_terminal_velocity(x):
    return fluids.v_terminal(D=1e-3 * x[0], rhop=1e3 * x[1], rho=1000.0, mu=1e-3)


@case(args=near(5000.0, 3.0))
def fluids_standard_atmosphere(x):
    air = fluids.ATMOSPHERE_1976(x[0], dT=x[1])
    return air.rho * air.v_sonic


@case(args=near(2.0, 5.0, 0.8))
def fluids_tank_volume(x):
    tank = fluids.TANK(
        D=x[0],
        L=x[1],
        horizontal=True,
        sideA="ellipsoidal",
        sideB="ellipsoidal",
        sideA_a=0.4,
        sideB_a=0.4,
    )
    return tank.V_from_h(x[2])
