"""Option prices, through vollib."""

from vollib import black, black_scholes, black_scholes_merton
from vollib.black_scholes import implied_volatility
from vollib.black_scholes.greeks import analytical

from programs.published import near


@near(100.0, 0.25)
def vollib_price(p):
    return black_scholes.black_scholes("c", p[0], 90.0, 0.5, 0.01, p[1])


@near(100.0, 0.25)
def vollib_dividends(p):
    return black_scholes_merton.black_scholes_merton("p", p[0], 90.0, 0.5, 0.01, p[1], 0.02)


@near(100.0, 0.25)
def vollib_greeks(p):
    return analytical.delta("c", p[0], 90.0, 0.5, 0.01, p[1]) + analytical.theta(
        "c", p[0], 90.0, 0.5, 0.01, p[1]
    )


@near(14.0)
def vollib_implied_volatility(p):
    return implied_volatility.implied_volatility(p[0], 100.0, 90.0, 0.5, 0.01, "c")


@near(100.0, 0.25)
def vollib_future(p):
    return black.black("p", p[0], 110.0, 0.5, 0.01, p[1])
