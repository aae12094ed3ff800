"""Optimisation test problems, through pymoo as it is published."""

import numpy as np
from pymoo.decomposition.aasf import AASF
from pymoo.problems import get_problem

from programs.published import case

ACKLEY = get_problem("ackley", n_var=4)
ZDT1 = get_problem("zdt1", n_var=5)
DTLZ2 = get_problem("dtlz2", n_var=6, n_obj=3)
BEAM = get_problem("welded_beam")


@case(args=lambda rng: (rng.uniform(-2, 2, 4),))
def pymoo_ackley(x):
    return ACKLEY.evaluate(x)[0]


@case(args=lambda rng: (rng.uniform(0.1, 0.9, (3, 5)),))
def pymoo_zdt1(population):
    return np.sum(ZDT1.evaluate(population) ** 2)


@case(args=lambda rng: (rng.uniform(0.1, 0.9, (2, 6)),))
def pymoo_dtlz2(population):
    return np.sum(DTLZ2.evaluate(population))


@case(args=lambda rng: (rng.uniform(1.0, 3.0, 4),))
def pymoo_welded_beam(x):
    objectives, constraints = BEAM.evaluate(x, return_values_of=["F", "G"])
    return np.sum(objectives) + np.sum(constraints**2)


@case(args=lambda rng: (rng.uniform(0.1, 0.9, (4, 2)),))
def pymoo_scalarised_objectives(objectives):
    return np.sum(AASF(rho=0.01).do(objectives, weights=np.array([0.3, 0.7])))
