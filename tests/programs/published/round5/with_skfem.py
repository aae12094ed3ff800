"""Finite elements, through scikit-fem."""

import numpy as np
import skfem
from skfem.helpers import dot, grad
from skfem.models import poisson

from programs.published import near, normal

MESH = skfem.MeshTri().refined(1)
BASIS = skfem.Basis(MESH, skfem.ElementTriP1())


@normal(9)
def skfem_energy(u):
    return skfem.Functional(lambda w: dot(grad(w["u"]), grad(w["u"]))).assemble(BASIS, u=u)


@near(2.0, 0.5)
def skfem_load(p):
    return np.sum(skfem.LinearForm(lambda v, w: np.sin(p[0] * w.x[0] + p[1]) * v).assemble(BASIS))


@near(2.0, 0.5)
def skfem_stiffness(p):
    form = skfem.BilinearForm(lambda u, v, w: (p[0] + p[1] * w.x[0]) * dot(grad(u), grad(v)))
    return np.sum(form.assemble(BASIS).diagonal() ** 2)


@normal(2, 9)
def skfem_area(shift):
    moved = skfem.MeshTri(MESH.p + 0.02 * shift, MESH.t)
    return np.sum(skfem.Basis(moved, skfem.ElementTriP1()).dx)


@near(2.0, 0.5)
def skfem_poisson(p):
    stiffness = poisson.laplace.assemble(BASIS)
    load = poisson.unit_load.assemble(BASIS) * p[0] + p[1] ** 2
    return np.sum(skfem.solve(*skfem.condense(stiffness, load, D=MESH.boundary_nodes())) ** 2)
