"""Games, through Nashpy."""

import nashpy
import numpy as np
from nashpy import repeated_games
from nashpy.learning import replicator_dynamics

from programs.published import near

PAYOFF = [3.0, 0.5], [1.0, 2.0]
MIXED = np.array([0.3, 0.7])


@near(*PAYOFF)
def nashpy_utilities(a):
    return np.sum(nashpy.Game(a, a.T)[MIXED, MIXED])


@near(*PAYOFF)
def nashpy_mixed_equilibrium(a):
    return next(nashpy.Game(a).support_enumeration())[0][0]


@near(*PAYOFF)
def nashpy_fitness(a):
    return replicator_dynamics.get_derivative_of_fitness(MIXED, 0.0, a)[0]


@near(*PAYOFF)
def nashpy_repeated_game(a):
    return np.sum(repeated_games.obtain_repeated_game(nashpy.Game(a), 1).payoff_matrices[0] ** 2)


@near(*PAYOFF)
def nashpy_indifference(a):
    return nashpy.algorithms.support_enumeration.solve_indifference(a, (0, 1), (0, 1))[0]
