"""Fisheries, forests, crops, genes, proteins, hearts, radiotherapy, immunity, EEG and toxicity."""

import math
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
from scipy import integrate, linalg, ndimage, optimize, signal, special, stats

from fieldwork import case

rng = np.random.default_rng(1)

# Fisheries: statistical catch-at-age assessment conditioned on landings

LANDINGS = np.array([210, 260, 340, 420, 510, 560, 530, 450, 380, 300, 260, 240], dtype=float)
SURVEY_INDEX = np.linspace(3.1, 1.7, 12) * rng.lognormal(0, 0.12, 12)
AGE_SAMPLES = rng.multinomial(120, [0.03, 0.12, 0.22, 0.21, 0.15, 0.1, 0.06, 0.11], size=12)


def solve_baranov(catch, biomass, sel, M):
    F = catch / (biomass @ sel)
    for _ in range(50):
        Z = M + F * sel
        predicted = np.sum(biomass * F * sel / Z * (1 - np.exp(-Z)))
        if abs(predicted / catch - 1) < 1e-13:
            break
        F = min(F * catch / predicted, 3.0)
    return F


@case(
    {"log_R0": 7.6, "h": 0.72, "M": 0.22, "a50": 2.8, "devs": rng.normal(0, 0.2, 12)},
    LANDINGS,
    SURVEY_INDEX,
    AGE_SAMPLES,
)
def cod_assessment(par, landings, index, age_samples):
    nyears, nages = age_samples.shape
    ages = np.arange(1, nages + 1)
    weight = 1e-5 * (85 * (1 - np.exp(-0.24 * (ages + 0.3)))) ** 3
    fecundity = weight * np.array([0, 0.1, 0.5, 0.9, 1, 1, 1, 1])
    sel = 1 / (1 + np.exp(-np.log(19) * (ages - par["a50"]) / 1.6))
    R0, h, M = np.exp(par["log_R0"]), par["h"], par["M"]
    N = np.zeros((nyears + 1, nages))
    N[0] = R0 * np.exp(-M * (ages - 1))
    N[0, -1] /= 1 - np.exp(-M)
    ssb0 = N[0] @ fecundity
    nll = 0.5 * np.sum((par["devs"] / 0.5) ** 2)
    for y in range(nyears):
        F = solve_baranov(landings[y], N[y] * weight, sel, M) * sel
        survivors = N[y] * np.exp(-M - F)
        caught = (N[y] - survivors) * F / (F + M)
        nll -= 0.3 * age_samples[y] @ np.log(caught / caught.sum())
        ssb = N[y] @ fecundity
        N[y + 1, 0] = 4 * h * R0 * ssb / (ssb0 * (1 - h) + ssb * (5 * h - 1))
        N[y + 1, 0] *= np.exp(par["devs"][y] - 0.125)
        N[y + 1, 1:] = survivors[:-1]
        N[y + 1, -1] += survivors[-1]
    resid = np.log(index / (N[:-1] @ (weight * sel)))
    return nll + nyears * np.log(resid.std())


# Forestry: individual-tree growth, a low thinning, and the land expectation value


class Stand:
    def __init__(self, dbh, stems):
        self.dbh = np.array(dbh)
        self.stems = np.full(len(dbh), stems / len(dbh))

    @property
    def basal_area(self):
        return np.pi * (self.dbh / 200) ** 2 * self.stems

    def grow(self, b, years=5):
        order = np.argsort(-self.dbh)
        ba = self.basal_area[order]
        larger = np.empty_like(ba)
        larger[order] = np.cumsum(ba) - ba
        log_inc = b[0] + b[1] * np.log(self.dbh) - b[2] * self.dbh - b[3] * larger
        self.dbh += years * np.exp(log_inc) * ba.sum() ** -0.2
        self.stems *= special.expit(5.2 + 0.04 * self.dbh - 0.05 * larger) ** years

    def fell(self, share):
        height = 1.3 + (self.dbh / (1.4 + 0.165 * self.dbh)) ** 2
        volume = 0.46 * self.basal_area * height * share
        price = np.interp(self.dbh, [8, 16, 24, 40], [8, 22, 54, 62])
        self.stems = self.stems * (1 - share)
        return np.dot(volume, price)


@case((np.array([-1.25, 0.55, 0.028, 0.018]), 0.35, 0.025), 6 + 8 * rng.weibull(2.6, 40))
def spruce_rotation(params, cruise_dbh):
    growth, intensity, rate = params
    stand = Stand(cruise_dbh, stems=1700)
    cash = {0: -1400.0}
    for age in range(30, 80, 5):
        stand.grow(growth)
        if age in (40, 55):
            qmd = np.sqrt(np.average(stand.dbh**2, weights=stand.stems))
            cash[age] = stand.fell(np.clip(intensity * (qmd / stand.dbh) ** 2, 0, 0.9)) - 250
    cash[75] = stand.fell(1.0) - 500
    npv = sum(amount / (1 + rate) ** age for age, amount in cash.items())
    return npv / (1 - (1 + rate) ** -75)


# Crop modelling: water-limited wheat yield with a tipping-bucket soil


@dataclass
class Cultivar:
    rue: float = 1.45
    sla: float = 0.021
    extinction: float = 0.55
    tt_anthesis: float = 905.0
    tt_fill: float = 640.0
    uptake: float = 0.07


WEATHER = list(
    zip(
        np.linspace(8, 21, 140) + rng.normal(0, 2, 140),
        rng.uniform(9, 24, 140),
        rng.exponential(7, 140) * (rng.random(140) < 0.22),
    )
)


@case(Cultivar(), WEATHER, [28.0, 42.0, 55.0])
def wheat_yield(cv, weather, capacity):
    water = [0.8 * c for c in capacity]
    tt, lai, grain, stem = 0.0, 0.08, 0.0, 2.0
    for tmean, radiation, rain in weather:
        for i, cap in enumerate(capacity):
            water[i] += rain
            rain = max(water[i] - cap, 0.0)
            water[i] -= rain
        cover = 1 - math.exp(-cv.extinction * lai)
        pet = 0.0135 * (tmean + 17.8) * radiation / 2.45
        water[0] -= 0.5 * pet * (1 - cover) * (water[0] / capacity[0]) ** 2
        supply = [cv.uptake * w for w in water]
        transpired = min(sum(supply), pet * cover)
        water = [w - transpired * s / sum(supply) for w, s in zip(water, supply)]
        growth = cv.rue * radiation * transpired / pet
        tt += max(tmean, 0.0)
        if tt < cv.tt_anthesis:
            to_leaf = 0.6 * (1 - tt / cv.tt_anthesis)
            lai += cv.sla * to_leaf * growth
            stem += (1 - to_leaf) * growth
        else:
            stage = (tt - cv.tt_anthesis) / cv.tt_fill
            if stage >= 1:
                break
            moved = 0.008 * stem * (1 - stage)
            stem -= moved
            grain += growth * (1 - stage**4) + moved
            lai *= 1 - 0.12 * stage
    return grain / 100 / 0.86


# Genomics: HKY + gamma likelihood of an alignment on a fixed tree

ANCESTOR = rng.choice(list("ACGT"), 150, p=[0.3, 0.2, 0.2, 0.3])
ALIGNMENT = {
    name: "".join(np.where(rng.random(150) < d, rng.choice(list("ACGT-"), 150), ANCESTOR))
    for name, d in [("human", 0.04), ("chimp", 0.05), ("mouse", 0.2), ("rat", 0.22)]
}
BRANCHES = {"human": 0.03, "chimp": 0.04, "mouse": 0.13, "rat": 0.16, "primates": 0.05}


@case(
    {"kappa": 2.4, "shape": 0.8, "freq": np.array([0.2, -0.1, -0.2, 0.15]), "t": BRANCHES},
    ALIGNMENT,
    ("root", [("primates", [("human", []), ("chimp", [])]), ("mouse", []), ("rat", [])]),
)
def phylogeny_loglik(model, alignment, tree):
    pi = special.softmax(model["freq"])
    Q = np.tile(pi, (4, 1))
    for i, j in [(0, 2), (2, 0), (1, 3), (3, 1)]:
        Q[i, j] *= model["kappa"]
    np.fill_diagonal(Q, 0)
    Q -= np.diag(Q.sum(axis=1))
    Q /= -pi @ np.diag(Q)
    rates = stats.gamma.ppf((np.arange(4) + 0.5) / 4, model["shape"])
    rates /= rates.mean()
    code = dict(zip("ACGT", np.eye(4)), **{"-": np.ones(4)})

    def prune(node, rate):
        name, children = node
        if not children:
            return np.array([code[base] for base in alignment[name]])
        partial = 1.0
        for child in children:
            P = linalg.expm(Q * rate * model["t"][child[0]])
            partial = partial * (prune(child, rate) @ P.T)
        return partial

    per_site = np.mean([prune(tree, r) @ pi for r in rates], axis=0)
    return np.log(per_site).sum()


# Protein structure: backbone built from torsions and scored against a template


def place_atom(a, b, c, length, angle, torsion):
    bc = (c - b) / np.linalg.norm(c - b)
    n = np.cross(b - a, bc)
    n /= np.linalg.norm(n)
    local = [-np.cos(angle), np.sin(angle) * np.cos(torsion), np.sin(angle) * np.sin(torsion)]
    return c + length * np.column_stack([bc, np.cross(n, bc), n]) @ local


def kabsch_rmsd(mobile, target):
    p, q = mobile - mobile.mean(0), target - target.mean(0)
    u, _, vt = np.linalg.svd(p.T @ q)
    if np.linalg.det(u @ vt) < 0:
        u[:, -1] *= -1
    return np.sqrt(((p @ u @ vt - q) ** 2).sum() / len(p))


TURN = np.radians(100) * np.arange(13)
TEMPLATE_CA = np.c_[2.3 * np.cos(TURN), 2.3 * np.sin(TURN), 1.5 * np.arange(13)]


@case(rng.normal([-62.0, -43.0], 12.0, (12, 2)), TEMPLATE_CA)
def backbone_refinement(torsions, template):
    atoms = [np.array([-0.53, 1.36, 0.0]), np.zeros(3), np.array([1.525, 0.0, 0.0])]
    for phi, psi in np.deg2rad(torsions):
        for length, angle, chi in ((1.329, 116.2, psi), (1.458, 121.7, np.pi), (1.525, 111.2, phi)):
            atoms.append(place_atom(*atoms[-3:], length, math.radians(angle), chi))
    xyz = np.array(atoms)
    i, j = np.triu_indices(len(xyz), k=5)
    gaps = np.linalg.norm(xyz[i] - xyz[j], axis=1)
    clash = np.sum((4.0 - gaps[gaps < 4.0]) ** 2)
    rama = np.sum(1 - np.cos(np.deg2rad(torsions - [-63, -42])))
    return kabsch_rmsd(xyz[1::3], template) + 0.2 * clash + 0.5 * rama


# Cardiology: elastance ventricle on a Windkessel, matched to cuff pressure and echo

Circulation = namedtuple("Circulation", "e_max e_min resistance compliance z_aorta p_atrium")


def activation(t, period):
    x = (t % period) / period
    rise, fall = (x / 0.27) ** 1.32, (x / 0.45) ** 21.9
    return 1.67 * rise / (1 + rise) / (1 + fall)


def circulation_rhs(t, state, c, period):
    volume, p_art = state
    p_lv = (c.e_min + (c.e_max - c.e_min) * activation(t, period)) * (volume - 10)
    mitral = (c.p_atrium - p_lv) / 0.012 if c.p_atrium > p_lv else 0.0
    aortic = (p_lv - p_art) / c.z_aorta if p_lv > p_art else 0.0
    return np.array([mitral - aortic, (aortic - p_art / c.resistance) / c.compliance])


@case(Circulation(2.3, 0.07, 1.1, 1.4, 0.045, 8.5), 72, {"sbp": 128, "dbp": 79, "ef": 0.58})
def haemodynamic_misfit(c, heart_rate, measured):
    period, steps = 60 / heart_rate, 160
    dt = period / steps
    state = np.array([120.0, 80.0])
    for beat in range(6):
        trace = np.empty((steps, 2))
        for k in range(steps):
            slope = circulation_rhs(k * dt, state, c, period)
            state += dt * circulation_rhs((k + 0.5) * dt, state + 0.5 * dt * slope, c, period)
            trace[k] = state
    volume, pressure = trace.T
    model = {"sbp": pressure.max(), "dbp": pressure.min(), "ef": np.ptp(volume) / volume.max()}
    return sum((model[key] / value - 1) ** 2 for key, value in measured.items())


# Radiotherapy: fluence-map objective for a five-field prostate slice

GY, GX = np.mgrid[-16:17, -16:17] * 0.6
STRUCTURES = {
    "body": (GX / 9.5) ** 2 + (GY / 8) ** 2 < 1,
    "ptv": np.hypot(GX, GY) < 2.5,
    "rectum": np.hypot(GX, GY + 4) < 1.5,
}


def beam_dose(fluence, gantry):
    theta = np.radians(gantry)
    across = GX * np.cos(theta) + GY * np.sin(theta)
    depth = np.maximum(9 - GX * np.sin(theta) + GY * np.cos(theta), 0)
    edges = np.linspace(-3.5, 3.5, len(fluence) + 1)
    profile = -0.5 * np.diff(special.erf((across[..., None] - edges) / 0.45), axis=-1)
    return (profile @ fluence) * np.exp(-0.047 * depth) * (1 - np.exp(-2.2 * depth))


@case(
    22 + 4 * np.sin(1.7 * np.arange(40)).reshape(5, 8), [0, 72, 144, 216, 288], STRUCTURES, 74.0, 37
)
def imrt_objective(fluence, gantry_angles, masks, prescription, fractions):
    primary = sum(beam_dose(f, g) for f, g in zip(fluence, gantry_angles))
    dose = 0.88 * primary + 0.12 * ndimage.gaussian_filter(primary, sigma=2.0)
    dose[~masks["body"]] = 0
    target = dose[masks["ptv"]]
    d95, d2 = np.percentile(target, [5, 98])
    cost = np.mean((target - prescription) ** 2) + 4 * max(0.97 * prescription - d95, 0) ** 2
    cost += 20 * (d2 - d95) / np.median(target)
    rectum = dose[masks["rectum"]]
    eqd2 = rectum * (rectum / fractions + 3) / 5
    geud = np.mean(eqd2 ** (1 / 0.09)) ** 0.09
    ntcp = stats.norm.cdf((geud - 76.9) / (0.13 * 76.9))
    spill = np.clip(dose[masks["body"] & ~masks["ptv"]] - 45, 0, None)
    return cost + 300 * ntcp + 0.1 * np.mean(spill**2) + 0.05 * np.abs(np.diff(fluence)).sum()


# Immunology: CD8 response to an acute infection, with titres below the detection limit


def infection(t, y, beta, delta, burst, kill, expand):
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
        infection,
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


# EEG analysis: a spatial filter tuned for alpha power and locking to a flicker

EEG_TIME = np.arange(512) / 128
EEG_EPOCHS = rng.normal(0, 4, (6, 8, 512)) + 0.4 * rng.normal(size=(6, 8, 512)).cumsum(-1)
EEG_EPOCHS += np.linspace(-1, 3, 8)[:, None] * np.sin(2 * np.pi * 10 * EEG_TIME + 0.6)


@case(
    {"weights": np.linspace(-0.6, 1, 8) + rng.normal(0, 0.2, 8), "centre": 10.3, "width": 1.8},
    EEG_EPOCHS,
    128,
)
def alpha_entrainment(p, epochs, fs):
    epochs = signal.detrend(epochs - epochs.mean(axis=1, keepdims=True))
    w = p["weights"] / np.linalg.norm(p["weights"])
    source = np.einsum("c,ect->et", w, epochs)

    freqs, psd = signal.welch(source, fs=fs, nperseg=128)
    psd = psd.mean(axis=0)
    alpha = (freqs >= 8) & (freqs <= 13)
    flanks = (freqs >= 2) & (freqs <= 40) & ~alpha
    aperiodic = np.polyfit(np.log10(freqs[flanks]), np.log10(psd[flanks]), 1)
    excess = np.log10(psd[alpha]) - np.polyval(aperiodic, np.log10(freqs[alpha]))

    f = np.fft.rfftfreq(source.shape[1], 1 / fs)
    gain = np.exp(-0.5 * ((f - p["centre"]) / p["width"]) ** 2)
    narrow = np.fft.irfft(np.fft.rfft(source) * gain)
    phase = np.angle(signal.hilbert(narrow))[:, fs // 2 : -fs // 2]
    flicker = 2 * np.pi * 10 * EEG_TIME[fs // 2 : -fs // 2]
    plv = np.abs(np.exp(1j * (phase - flicker)).mean(axis=1))
    return np.trapezoid(excess, freqs[alpha]) + np.arctanh(plv).mean()


# Toxicology: benchmark dose from a litter study, penalised by the fit

LITTER_DOSE = np.repeat([0.0, 10.0, 30.0, 100.0, 300.0], 8)
LITTER_SIZE = rng.integers(8, 15, 40)
MALFORMED = rng.binomial(LITTER_SIZE, 0.04 + 0.6 * LITTER_DOSE / (LITTER_DOSE + 140))


def liver_dose(dose, vmax, km):
    b = km + vmax - dose
    return 0.5 * (np.sqrt(b * b + 4 * km * dose) - b)


def malformation_risk(dose, theta):
    background, q1, q2, vmax, km = theta[:5]
    x = liver_dose(dose, vmax, km) / 100
    return background - (1 - background) * np.expm1(-q1 * x - q2 * x**2)


@case([0.05, 0.42, 0.03, 35.0, 22.0, 0.08], LITTER_DOSE, LITTER_SIZE, MALFORMED)
def benchmark_dose(theta, dose, pups, affected, bmr=0.1):
    p, rho = malformation_risk(dose, theta), theta[-1]
    a, b = p * (1 / rho - 1), (1 - p) * (1 / rho - 1)
    loglik = np.sum(
        np.log(special.comb(pups, affected))
        + special.betaln(affected + a, pups - affected + b)
        - special.betaln(a, b)
    )
    p0 = malformation_risk(0.0, theta)
    bmd = optimize.brentq(
        lambda d: (malformation_risk(d, theta) - p0) / (1 - p0) - bmr, 1e-3, dose.max(), xtol=1e-13
    )
    return -loglik + 8.0 * math.log(bmd)
