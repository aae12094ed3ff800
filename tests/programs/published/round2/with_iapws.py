"""Properties of water, through iapws."""

import iapws
from iapws import iapws97

from programs.published import near


@near(400.0, 5.0)
def iapws_liquid_enthalpy(p):
    return iapws97._Region1(p[0], p[1])["h"]


@near(400.0, 5.0)
def iapws_state(p):
    return iapws.IAPWS97(T=p[0], P=p[1]).rho


@near(998.0, 298.0)
def iapws_viscosity(p):
    return 1e3 * iapws._Viscosity(p[0], p[1])


@near(250.0, 50.0)
def iapws_ice(p):
    return iapws._Ice(p[0], p[1])["rho"]


@near(1.0, 3000.0)
def iapws_temperature_from_enthalpy(p):
    return iapws97._Backward2_T_Ph(p[0], p[1])
