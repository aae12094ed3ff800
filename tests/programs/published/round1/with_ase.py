"""Atoms, cells and potentials, through ASE."""

import numpy as np
from ase import Atoms, eos, geometry
from ase.calculators.lj import LennardJones
from ase.thermochemistry import HarmonicThermo

from programs.published import near

TRIMER = [0.1, 0.2, 0.1], [1.2, 0.1, 0.3], [0.5, 1.1, 0.2]


@near(3.0, 4.0, 5.0, 80.0, 95.0, 105.0)
def ase_cell_volume(p):
    return np.linalg.det(geometry.cellpar_to_cell(p))


@near(*TRIMER)
def ase_bond_angle(x):
    molecule = Atoms("H2O", positions=x)
    return molecule.get_angle(0, 2, 1) + molecule.get_distance(0, 1)


@near(*TRIMER)
def ase_lennard_jones(x):
    cluster = Atoms("Ar3", positions=x)
    cluster.calc = LennardJones()
    return cluster.get_potential_energy()


@near(-3.0, 0.6, 4.5, 16.0)
def ase_equation_of_state(p):
    return np.sum(eos.birchmurnaghan(np.linspace(14.0, 18.0, 5), *p))


@near(0.05, 0.1, 0.2)
def ase_free_energy(quanta):
    return HarmonicThermo(quanta).get_helmholtz_energy(300.0, verbose=False)
