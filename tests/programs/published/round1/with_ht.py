"""Heat transfer, through ht."""

import ht

from programs.published import near


@near(5.0, 1.2)
def ht_pipe_convection(p):
    return ht.Nu_conv_internal(Re=p[0] * 1e4, Pr=p[1], eD=1e-4)


@near(5.2, 1.45, 3041.0)
def ht_exchanger_duty(p):
    return ht.effectiveness_NTU_method(
        mh=p[0],
        mc=p[1],
        Cph=1860.0,
        Cpc=1900.0,
        subtype="crossflow, mixed Cmax",
        Tci=15.0,
        Thi=130.0,
        UA=p[2],
    )["Q"]


@near(0.05, 0.04)
def ht_insulated_pipe(p):
    return ht.cylindrical_heat_transfer(
        Ti=453.0, To=301.0, hi=1e3, ho=22.7, Di=0.078, ts=[0.005, p[0]], ks=[56.0, p[1]]
    )["Q"]


@near(4.9, 0.68)
def ht_nucleate_boiling(p):
    return ht.h_nucleic(
        Te=p[0],
        rhol=957.0,
        rhog=0.6,
        mul=2.8e-4,
        kl=p[1],
        Cpl=4217.0,
        Hvap=2.257e6,
        sigma=0.0589,
        Method="Rohsenow",
    )


@near(5.2, 3041.0)
def ht_shell_and_tube(p):
    return ht.P_NTU_method(
        m1=p[0], m2=1.45, Cp1=1860.0, Cp2=1900.0, subtype="E", Ntp=4, T2i=15.0, T1i=130.0, UA=p[1]
    )["Q"]
