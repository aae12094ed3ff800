"""Measures of return and risk, through empyrical."""

import empyrical
import numpy as np

from programs.published import near

RETURNS = 0.1 * np.sin(1.7 * np.arange(1, 13)) + 0.01
MARKET = 0.08 * np.sin(1.7 * np.arange(1, 13) + 0.4)


@near(*RETURNS)
def empyrical_sharpe(returns):
    return empyrical.sharpe_ratio(returns, period="monthly")


@near(*RETURNS)
def empyrical_sortino(returns):
    return empyrical.sortino_ratio(returns, period="monthly")


@near(*RETURNS)
def empyrical_calmar(returns):
    return empyrical.calmar_ratio(returns, period="monthly")


@near(*RETURNS)
def empyrical_alpha_and_beta(returns):
    return np.sum(empyrical.alpha_beta(returns, MARKET, period="monthly"))


@near(*RETURNS)
def empyrical_rolling_volatility(returns):
    return np.sum(empyrical.roll_annual_volatility(returns, 5, period="monthly"))
