"""Loans and cash flows, through NumPy-Financial."""

import numpy as np
import numpy_financial as npf

from programs.published import near


@near(0.05, 20.0)
def numpy_financial_payment(p):
    return npf.pmt(p[0], p[1], 100.0)[()]


@near(0.05, 20.0)
def numpy_financial_interest(p):
    return np.sum(npf.ipmt(p[0], np.arange(1, 5), p[1], 100.0))


@near(-100.0, 39.0, 59.0, 55.0)
def numpy_financial_internal_rate(flows):
    return npf.irr(flows)


@near(-100.0, 39.0, 59.0, 55.0)
def numpy_financial_modified_rate(flows):
    return npf.mirr(flows, 0.1, 0.12)


@near(10.0, 35.0)
def numpy_financial_rate(p):
    return npf.rate(p[0], 0.0, -p[1], 100.0, tol=1e-12)
