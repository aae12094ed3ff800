"""Thermodynamic properties, through chemicals as it is published."""

import chemicals
import numpy as np

from programs.published import case


def near(*values):
    return lambda rng: (np.array(values) * rng.uniform(0.97, 1.03, len(values)),)


@case(args=near(-6.02, 1.26, -0.57, -1.37))
def chemicals_vapour_pressure_fit(c):
    return sum(
        np.log(chemicals.Wagner(T, 190.551, 4599200.0, c[0], c[1], c[2], c[3])) ** 2
        for T in (100.0, 130.0, 160.0)
    )


@case(args=near(1.685, 0.742, 0.532))
def chemicals_flash_vapour_fraction(K):
    return chemicals.flash_inner_loop([0.5, 0.3, 0.2], list(K))[0]


@case(args=near(330.0, 8.0))
def chemicals_water_density_iapws97(x):
    return chemicals.iapws97_rho(x[0], 1e5 * x[1])


@case(args=near(320.0, 990.0))
def chemicals_water_viscosity(x):
    return 1e6 * chemicals.mu_IAPWS(x[0], x[1])


@case(args=near(0.2, 0.5, 0.3))
def chemicals_gas_mixture_viscosity(y):
    return 1e6 * chemicals.Wilke(list(y), [1.34e-5, 9.5e-6, 1.8e-5], [64.06, 46.07, 28.01])
