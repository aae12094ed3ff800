"""Equations of state and activity models, through thermo."""

import thermo
from thermo import nrtl, wilson

from programs.published import near


@near(400.0, 1.0)
def thermo_peng_robinson(p):
    return thermo.PR(Tc=507.6, Pc=3025000.0, omega=0.2975, T=p[0], P=p[1] * 1e6).H_dep_l


@near(115.0, 0.5)
def thermo_mixture_fugacity(p):
    mixture = thermo.SRKMIX(
        T=p[0],
        P=1e6,
        Tcs=[126.1, 190.6],
        Pcs=[33.94e5, 46.04e5],
        omegas=[0.04, 0.011],
        zs=[p[1], 1 - p[1]],
        kijs=[[0.0, 0.0], [0.0, 0.0]],
    )
    return mixture.phis_l[0]


@near(0.252, 0.2, 1.9)
def thermo_nrtl(p):
    return sum(
        nrtl.NRTL_gammas([p[0], 1 - p[0]], [[0.0, -p[1]], [p[2], 0.0]], [[0.0, 0.3], [0.3, 0.0]])
    )


@near(0.252, 0.154, 0.888)
def thermo_wilson(p):
    return sum(wilson.Wilson_gammas([p[0], 1 - p[0]], [[1.0, p[1]], [p[2], 1.0]]))


@near(343.0, 0.252)
def thermo_uniquac(p):
    model = thermo.UNIQUAC(
        T=p[0],
        xs=[p[1], 1 - p[1]],
        rs=[2.1, 0.92],
        qs=[1.97, 1.4],
        tau_bs=[[0.0, -87.5], [-55.3, 0.0]],
    )
    return model.GE() + model.gammas()[0]
