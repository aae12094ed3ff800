"""Frames and trusses, through anaStruct."""

import numpy as np
from anastruct import SystemElements, Vertex
from anastruct.fem import elements
from anastruct.sectionbase import properties

from programs.published import case, near


def cantilever(stiffness, load):
    beam = SystemElements(EA=15000, EI=stiffness)
    beam.add_element([[0, 0], [4, 0]])
    beam.add_support_fixed(1)
    beam.point_load(2, Fy=load)
    beam.solve()
    return beam


@near(5.0, -10.0)
def anastruct_deflection(p):
    return cantilever(1e3 * p[0], p[1]).get_node_displacements(2)["uy"]


@near(0.6, 3.0)
def anastruct_element_stiffness(p):
    kinematic = elements.kinematic_matrix(p[0], p[0], p[1])
    constitutive = elements.constitutive_matrix(150.0, 50.0, p[1], None, False, False)
    return np.trace(elements.stiffness_matrix(constitutive, kinematic))


@near(3.0, -2.0)
def anastruct_buckling_stiffness(p):
    return np.sum(elements.geometric_stiffness_matrix(p[0], p[1], 0.3, 0.3) ** 2)


@near(0.2, 0.4)
def anastruct_section(p):
    _, axial, bending, weight = properties.rectangle_properties(b=p[0], h=p[1], E=210.0, sw=True)
    return axial + bending + weight


def direction(p):
    """The gradient in closed form. A vertex holds single precision, too coarse for differences."""
    return (p - [1.0, 0.5]) / np.linalg.norm(p - [1.0, 0.5])


@case(lambda rng: (rng.uniform(3, 4, 2),), expect=direction)
def anastruct_member_length(p):
    return (Vertex(p[0], p[1]) - Vertex(1.0, 0.5)).modulus()
