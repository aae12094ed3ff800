"""Molecular geometry and melting, through Biopython."""

import numpy as np
from Bio.PDB import vectors
from Bio.SeqUtils import IsoelectricPoint, MeltingTemp
from Bio.SVDSuperimposer import SVDSuperimposer

from programs.published import near

ATOMS = [0.1, 1.2, 0.3], [0.4, 0.2, 0.5], [1.6, 0.3, 0.2], [2.1, 1.1, 1.2]


@near(*ATOMS)
def biopython_dihedral(atoms):
    return vectors.calc_dihedral(*[vectors.Vector(atom) for atom in atoms])


@near(0.7, 0.2, 0.5, 0.9)
def biopython_rotation(p):
    turn = vectors.rotaxis(p[0], vectors.Vector(p[1:]))
    return vectors.Vector(1.0, 2.0, 3.0).left_multiply(turn)[0]


@near(*ATOMS)
def biopython_superposition(atoms):
    fit = SVDSuperimposer()
    fit.set(np.array(ATOMS)[::-1], atoms)
    fit.run()
    return fit.get_rms()


@near(50.0, 1.5, 25.0)
def biopython_melting(p):
    return MeltingTemp.Tm_NN("CGTTCCAAAGATGTGGGCATGAGC", Na=p[0], Mg=p[1], dnac1=p[2] + 20)


@near(6.5)
def biopython_charge(ph):
    return IsoelectricPoint.IsoelectricPoint("PETERHKC").charge_at_pH(ph[0])
