"""A volatility smile, fitted to the prices of calls."""

from typing import NamedTuple

import numpy as np
from scipy.stats import norm


class Smile(NamedTuple):
    level: float
    slope: float
    skew: float
    centre: float
    width: float


def variance(smile, moneyness):
    shift = moneyness - smile.centre
    return smile.level + smile.slope * (smile.skew * shift + np.sqrt(shift**2 + smile.width**2))


def black_scholes(spot, strike, rate, expiry, volatility):
    spread = volatility * np.sqrt(expiry)
    d1 = (np.log(spot / strike) + rate * expiry) / spread + spread / 2
    d2 = d1 - spread
    return spot * norm.cdf(d1) - strike * np.exp(-rate * expiry) * norm.cdf(d2)


def misfit(smile, strikes, quotes, spot, rate, expiry):
    volatility = np.sqrt(variance(smile, np.log(strikes / spot)) / expiry)
    prices = black_scholes(spot, strikes, rate, expiry, volatility)
    return np.mean((prices - quotes) ** 2)


STRIKES = np.linspace(80, 120, 5)
CALL = (misfit, (Smile(0.02, 0.1, -0.4, 0.0, 0.2), STRIKES, 900 / STRIKES, 100.0, 0.03, 0.5))
