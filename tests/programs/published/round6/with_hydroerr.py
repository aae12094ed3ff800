"""The skill of hydrological models, through HydroErr."""

import HydroErr
import numpy as np

from programs.published import near

OBSERVED = np.array([4.7, 6.0, 10.0, 2.5, 4.0, 6.8])
SIMULATED = 5.3, 7.0, 8.5, 2.0, 4.6, 6.0


@near(*SIMULATED)
def hydroerr_nash_sutcliffe(flow):
    return HydroErr.nse(flow, OBSERVED)


@near(*SIMULATED)
def hydroerr_kling_gupta(flow):
    return HydroErr.kge_2012(flow, OBSERVED)


@near(*SIMULATED)
def hydroerr_mielke_berry(flow):
    return HydroErr.mb_r(flow, OBSERVED)


@near(*SIMULATED)
def hydroerr_logarithmic_error(flow):
    return HydroErr.rmsle(flow, OBSERVED, remove_neg=True, remove_zero=True)


@near(*SIMULATED)
def hydroerr_refined_agreement(flow):
    return HydroErr.dr(flow, OBSERVED)
