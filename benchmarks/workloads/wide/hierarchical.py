"""Value and gradient of a multilevel model's log density, written with `scipy.stats`.

50,000 test scores with Student's t errors, from 400 schools in 20 districts.
"""

import numpy as np
from scipy import stats

from .. import using


def log_density(p, data):
    tau_district, tau_school, tau_slope, sigma = np.exp(p["log_scales"])
    freedom = 2 + np.exp(p["log_freedom"])
    lp = stats.norm.logpdf(p["beta"], 0, 5).sum()
    lp += stats.cauchy.logpdf(np.exp(p["log_scales"]), 0, 2.5).sum() + p["log_scales"].sum()
    lp += stats.gamma.logpdf(freedom, 2, scale=10) + p["log_freedom"]
    lp += stats.norm.logpdf(p["district"], 0, tau_district).sum()
    lp += stats.norm.logpdf(p["school"], p["district"][data["district"]], tau_school).sum()
    lp += stats.norm.logpdf(p["slope"], 0, tau_slope).sum()

    school = data["school"]
    mean = p["school"][school] + p["slope"][school] * data["income"] + data["x"] @ p["beta"]
    return lp + stats.t.logpdf(data["score"], freedom, loc=mean, scale=sigma).sum()


primal = log_density


def inputs(rng, n=50_000, schools=400, districts=20):
    sizes = {"beta": 4, "log_scales": 4, "district": districts, "school": schools, "slope": schools}
    p = {name: 0.5 * rng.normal(size=size) for name, size in sizes.items()}
    p["log_freedom"] = np.float64(1.2)
    data = {
        "district": rng.integers(0, districts, schools),
        "school": rng.integers(0, schools, n),
        "income": rng.normal(size=n),
        "x": rng.normal(size=(n, 4)),
        "score": rng.standard_t(5, n),
    }
    return p, data


def with_transpile(tp, *args):
    return tp.value_and_grad(log_density), args


def with_jax(*args):
    import jax
    import jax.scipy.stats

    density = using(jax.numpy, log_density, stats=jax.scipy.stats)
    yield "as written", jax.value_and_grad(density), args
