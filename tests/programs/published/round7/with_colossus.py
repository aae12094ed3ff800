"""Cosmology and dark matter halos, through Colossus."""

import numpy as np
from colossus.cosmology import cosmology
from colossus.halo import concentration, mass_so, profile_nfw
from colossus.lss import bias

from programs.published import near

COSMOS = cosmology.setCosmology("planck18", persistence="")


@near(0.3, 1.0, 2.5)
def colossus_expansion(z):
    return np.sum(COSMOS.Ez(z) * COSMOS.Om(z))


@near(1.0, 0.5)
def colossus_virial_radius(p):
    return mass_so.M_to_R(1e12 * p[0], p[1], "vir")


@near(1.0, 6.0)
def colossus_profile(p):
    halo = profile_nfw.NFWProfile(M=1e13 * p[0], c=p[1], z=0.2, mdef="200c")
    return np.sum(np.log(halo.density(np.array([10.0, 100.0, 400.0]))))


@near(1.0, 20.0)
def colossus_concentration(mass):
    return np.sum(concentration.concentration(1e12 * mass, "200c", 0.5, model="dutton14"))


@near(0.8, 2.0)
def colossus_bias(height):
    return np.sum(bias.haloBiasFromNu(height, z=0.3, mdef="vir", model="tinker10"))
