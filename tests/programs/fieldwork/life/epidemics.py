"""Epidemics and immunity."""

import logging
import math
from collections import deque, namedtuple

import numpy as np
from scipy import integrate, stats
from scipy.special import gammaln

from programs.fieldwork import case, draws

# Veterinary epidemiology: between-farm transmission kernel of a foot-and-mouth outbreak

Farm = namedtuple("Farm", "east north cattle sheep infected culled")
outbreak = []
rng = draws(31975, 8754)
for farm_id in range(60):
    onset = 1.5 * farm_id + rng.uniform(0, 1) if farm_id < 18 else math.inf
    outbreak.append(
        Farm(
            *rng.normal(0, 3 if farm_id < 18 else 7, 2),
            int(rng.integers(5, 250)),
            int(rng.integers(0, 700)),
            onset,
            onset + rng.uniform(8, 12),
        )
    )


@case(
    {
        "beta": 2e-5,
        "kernel": (1.4, 2.3),
        "cattle_ratio": (5.7, 2.4),
        "herd_power": 0.55,
        "spark": 2e-4,
        "ban": 0.45,
    },
    outbreak,
)
def farm_outbreak_likelihood(theta, farms, latent=3.0, ban_day=14.0, last_day=45.0):
    d0, tail = theta["kernel"]
    susceptible, infectious = (
        {
            farm: ratio * farm.cattle ** theta["herd_power"] + farm.sheep ** theta["herd_power"]
            for farm in farms
        }
        for ratio in theta["cattle_ratio"]
    )
    sources = sorted((f for f in farms if math.isfinite(f.infected)), key=lambda f: f.infected)
    loglik = 0.0
    for farm in farms:
        if farm is sources[0]:
            continue
        at_risk_until = min(farm.infected, last_day)
        hazard, exposure = theta["spark"], theta["spark"] * at_risk_until
        for source in sources:
            start, stop = source.infected + latent, min(source.culled, at_risk_until)
            if start >= at_risk_until:
                break
            km = math.dist(farm[:2], source[:2])
            rate = theta["beta"] * susceptible[farm] * infectious[source] / (1 + (km / d0) ** tail)
            restricted = max(0.0, stop - max(start, ban_day))
            exposure += rate * (stop - start - (1 - theta["ban"]) * restricted)
            if farm.infected < source.culled:
                hazard += rate * (theta["ban"] if farm.infected > ban_day else 1)
        loglik -= exposure
        if farm.infected < last_day:
            loglik += math.log(hazard)
    return -loglik


logger = logging.getLogger(__name__)
rng = draws(0, 1214, spare=1039787539)


@case({"r0": 2.4, "lockdown": 0.4, "dispersion": 8.0}, rng.poisson(20, 25))
def renewal_epidemic(p, cases, population=1e4):
    weights = np.array([0.1, 0.3, 0.3, 0.2, 0.1])
    recent = deque([10.0] * len(weights), maxlen=len(weights))
    susceptible, loglik = population, 0.0
    for day, y in enumerate(cases):
        R = p["r0"] * (p["lockdown"] if 7 <= day < 21 else 1)
        pressure = sum(w * i for w, i in zip(weights, reversed(recent)))
        new = susceptible * -np.expm1(-R * pressure / population)
        susceptible -= new
        recent.append(new)
        k = p["dispersion"]
        loglik += gammaln(y + k) - gammaln(k) - math.lgamma(y + 1)
        loglik += k * np.log(k / (k + new)) + y * np.log(new / (k + new))
        if day % 10 == 0:
            logger.debug("day %d: R=%.2f new=%.1f", day, R, new)
    return -loglik


# Virology: influenza in a host with an eclipse phase and interferon, fitted to censored titres.


def infection(y, t, beta, eclipse, death, production, clearance, interferon):
    target, *stages, infectious, virus, ifn = y
    k = len(stages) / eclipse
    infected = beta * target * virus
    inflow = [infected] + [k * e for e in stages[:-1]]
    return [
        -infected,
        *(gain - k * e for gain, e in zip(inflow, stages)),
        k * stages[-1] - death * infectious,
        production * infectious / (1 + interferon * ifn) - clearance * virus,
        infectious - 2.0 * ifn,
    ]


rng = draws(31958, 0)


@case(
    np.log10([3.0e-5, 0.3, 2.6, 4.0e6, 4.5, 12.0, 0.08, 0.55]),
    np.arange(1.0, 9.0),
    np.maximum(rng.normal([2.6, 5.3, 5.0, 4.1, 3.0, 1.9, 0.8, 0.0], 0.5, (6, 8)), 0.7),
)
def influenza_titre_fit(log_params, days, titres):
    *rates, inoculum, sigma = 10**log_params
    y0 = np.zeros(7)
    y0[0], y0[-2] = 1.0, inoculum
    path = integrate.odeint(
        infection,
        y0,
        np.insert(days, 0, 0.0),
        args=tuple(rates),
        rtol=1e-12,
        atol=1e-18,
        mxstep=5000,
    )
    predicted = np.broadcast_to(np.log10(path[1:, -2]), titres.shape)
    detected = titres > 0.7
    loglik = stats.norm.logpdf(titres[detected], predicted[detected], sigma).sum()
    loglik += stats.norm.logcdf(0.7, predicted[~detected], sigma).sum()
    return -loglik


# Immunology: CD8 response to an acute infection, with titres below the detection limit


def cd8_infection(t, y, beta, delta, burst, kill, expand):
    target, infected, virus, effector = y
    new = beta * target * virus
    return [
        -new,
        new - delta * infected - kill * effector * infected,
        burst * infected - 4.0 * virus,
        expand * effector * infected / (infected + 0.005) - 0.15 * effector,
    ]


@case(
    np.log([2.2, 0.6, 9.0, 0.8, 1.3, 0.4]),
    np.array([1.0, 2, 3, 4, 5, 7, 9, 11]),
    np.array([3.1, 4.0, 4.9, 5.5, 5.6, 4.6, 2.0, 2.0]),
    {5.0: 0.3, 7.0: 2.4, 11.0: 4.1},
)
def cd8_response(log_theta, days, log_titre, tetramer):
    *rates, sigma = np.exp(log_theta)
    sol = integrate.solve_ivp(
        cd8_infection,
        (0, days[-1]),
        [1.0, 0.0, 2e-3, 0.01],
        args=tuple(rates),
        t_eval=days,
        method="DOP853",
        rtol=1e-10,
        atol=1e-13,
    )
    if not sol.success:
        return np.inf
    predicted = 6 + np.log10(np.maximum(sol.y[2], 1e-9))
    censored = log_titre <= 2.0
    loglik = stats.norm.logpdf(log_titre[~censored], predicted[~censored], sigma).sum()
    loglik += stats.norm.logcdf((2.0 - predicted[censored]) / sigma).sum()
    for day, percent in tetramer.items():
        effector = sol.y[3, np.searchsorted(days, day)]
        loglik -= 0.5 * (np.log(effector / percent) / 0.35) ** 2
    return -loglik
