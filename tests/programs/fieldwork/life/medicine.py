"""Physiology, drugs and treatment."""

import itertools
import math
from collections import Counter, defaultdict, namedtuple
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, ndimage, optimize, signal, special, stats
from scipy.integrate import odeint
from scipy.linalg import expm
from scipy.spatial.transform import Rotation

from programs.fieldwork import case, draws


# Respiratory physiology: the PaO2/FiO2 ratio of a lung with ventilation-perfusion mismatch.
def oxygen_content(po2, hb, p50):
    virtual = po2 * 26.8 / p50
    saturation = 1 / (23400 / (virtual**3 + 150 * virtual) + 1)
    return 1.34 * hb * saturation + 0.003 * po2


Patient = namedtuple("Patient", "log_sd shunt ventilation cardiac_output hb p50 pvo2")


@case(Patient(0.85, 0.06, 5.2, 5.6, 13.5, 27.2, 38.0), 0.28)
def oxygenation_ratio(pt, fio2):
    barometric, water_vapour = 760.0, 47.0
    inspired = fio2 * (barometric - water_vapour)
    z = np.linspace(-3, 3, 25)
    perfusion = special.softmax(-0.5 * z**2)
    ratio = np.exp(pt.log_sd * z)
    ratio *= pt.ventilation / (pt.cardiac_output * (1 - pt.shunt) * (perfusion @ ratio))
    venous = oxygen_content(pt.pvo2, pt.hb, pt.p50)

    def imbalance(po2):
        return ratio * (inspired - po2) - 8.63 * (oxygen_content(po2, pt.hb, pt.p50) - venous)

    alveolar = optimize.newton(imbalance, np.full(z.size, pt.pvo2), tol=1e-11, maxiter=100)
    capillary = perfusion @ oxygen_content(alveolar, pt.hb, pt.p50)
    arterial = (1 - pt.shunt) * capillary + pt.shunt * venous
    pao2 = optimize.brentq(lambda p: oxygen_content(p, pt.hb, pt.p50) - arterial, 10, inspired)
    return pao2 / fio2


# Bone mechanics: failure load of a femoral shaft from one calibrated CT slice.
CT_Y, CT_X = 0.8 * (np.indices((48, 48)) - 23.5)
CORTEX = (np.hypot(CT_X / 14, CT_Y / 16) < 1) & (np.hypot((CT_X - 1) / 8, (CT_Y + 1.5) / 9) > 1)
rng = draws(91807, 0)
CT_SLICE = ndimage.gaussian_filter(1500.0 * CORTEX, 0.8) + rng.normal(0, 25, (48, 48))


@case(
    {"calibration": (0.00079, 0.012), "modulus": (10.5, 2.29), "offset": np.array([38.0, 11.0])},
    CT_SLICE,
    0.8,
)
def femoral_failure_load(p, hounsfield, pixel_mm):
    mask = ndimage.binary_opening(hounsfield > 300)
    slope, intercept = p["calibration"]
    coefficient, exponent = p["modulus"]
    ash = slope * hounsfield[mask] + intercept
    young = 1e3 * coefficient * ash**exponent
    xy = np.argwhere(mask)[:, ::-1] * pixel_mm
    xy = xy - np.average(xy, axis=0, weights=young)
    axial = young.sum() * pixel_mm**2
    bending = axial * np.cov(xy.T, aweights=young, bias=True)
    curvature = np.linalg.inv(bending) @ p["offset"]
    strain = -1 / axial - xy @ curvature
    utilisation = np.where(strain > 0, strain / 0.0073, -strain / 0.0104)
    worst = np.sort(utilisation)[-int(0.02 * mask.sum()) :]
    return 1e-3 / worst.mean()


# Nutrition: half a year of body composition on a meal plan, with protein quality and iron

FOODS = {  # per 100 g: protein, fat, carbohydrate, lysine (g), iron, vitamin C, phytate (mg)
    "oats": (13.2, 6.5, 57.6, 0.55, 4.3, 0, 900),
    "lentils": (9.0, 0.4, 12.2, 0.63, 3.3, 1.5, 270),
    "rice": (2.7, 0.3, 27.8, 0.10, 0.2, 0, 40),
    "yoghurt": (3.5, 3.3, 4.7, 0.31, 0.1, 0.5, 0),
    "broccoli": (2.4, 0.4, 3.9, 0.14, 0.7, 65, 15),
    "bread": (12.4, 3.5, 36.7, 0.33, 2.5, 0, 520),
    "olive oil": (0, 100, 0, 0, 0.6, 0, 0),
    "egg": (12.6, 10.6, 1.1, 0.90, 1.2, 0, 0),
}
NUTRIENTS = ("protein", "fat", "carbohydrate", "lysine", "iron", "vitamin_c", "phytate")


@case(
    {
        "breakfast": {"oats": 70.0, "yoghurt": 220.0},
        "lunch": {"bread": 150.0, "egg": 110.0, "olive oil": 12.0},
        "dinner": {"rice": 260.0, "lentils": 210.0, "broccoli": 160.0, "olive oil": 18.0},
    },
    {"fat": 29.0, "lean": 52.0, "activity": 1.55, "goal": 73.0},
)
def meal_plan_penalty(plan, client):
    daily = Counter()
    for foods in plan.values():
        meal = defaultdict(float)
        for food, grams in foods.items():
            for nutrient, content in zip(NUTRIENTS, FOODS[food]):
                meal[nutrient] += content * grams / 100
        inhibition = 10 ** (-0.3 * math.log10(1 + meal["phytate"]))
        enhancement = 1 + 0.01 * meal["vitamin_c"] * (1 + math.log10(1 + meal["phytate"]) / 3)
        meal["absorbed_iron"] = 0.22 * meal["iron"] * min(1.0, inhibition * enhancement)
        daily.update(meal)
    kcal = 4 * (daily["protein"] + daily["carbohydrate"]) + 9 * daily["fat"]

    def balance(body, day):
        fat, lean = body
        resting = 370 + 21.6 * lean + 3.2 * fat
        adaptation = 0.14 * (kcal - 2400) * (1 - np.exp(-day / 14))
        surplus = 0.9 * kcal - 0.9 * client["activity"] * resting - adaptation
        to_lean = 2.0 / (2.0 + fat)
        return [(1 - to_lean) * surplus / 9440, to_lean * surplus / 1816]

    course = odeint(
        balance, [client["fat"], client["lean"]], np.arange(0, 183, 14), rtol=1e-11, atol=1e-11
    )
    weight = course.sum(axis=1)
    usable_protein = daily["protein"] * min(1, daily["lysine"] / daily["protein"] / 0.057)
    protein_risk = stats.norm.sf(usable_protein / weight.mean(), loc=0.8, scale=0.12)
    iron_risk = stats.lognorm.sf(daily["absorbed_iron"], 0.4, scale=1.4)
    return (weight[-1] - client["goal"]) ** 2 / 4 + 10 * protein_risk + 5 * iron_risk


# Sleep science: two-process model against a week of diary bed and rise times


@dataclass
class Sleeper:
    tau_wake: float
    tau_sleep: float
    upper: float
    lower: float
    amplitude: float
    acrophase: float

    def threshold(self, hour, asleep):
        angle = 2 * math.pi * (hour - self.acrophase) / 24
        drive = sum(a * math.sin(k * angle) for k, a in enumerate((0.97, 0.22, 0.07, 0.03), 1))
        return (self.lower if asleep else self.upper) + self.amplitude * drive

    def relax(self, pressure, hours, asleep):
        if asleep:
            return pressure * math.exp(-hours / self.tau_sleep)
        return 1 - (1 - pressure) * math.exp(-hours / self.tau_wake)


def sleep_transitions(person, hour, pressure, step=0.1):
    asleep = False
    while True:
        gap = pressure - person.threshold(hour, asleep)
        ahead = person.relax(pressure, step, asleep)
        next_gap = ahead - person.threshold(hour + step, asleep)
        if gap * next_gap < 0:
            part = step * gap / (gap - next_gap)
            hour, pressure = hour + part, person.relax(pressure, part, asleep)
            asleep = not asleep
            yield hour
        else:
            hour, pressure = hour + step, ahead


rng = draws(31975, 9014)
sleep_diary = 24 * np.arange(7)[:, None] + [23.2, 31.1] + rng.normal(0, 0.4, (7, 2))


@case(Sleeper(18.2, 4.2, 0.64, 0.17, 0.11, 9.3), sleep_diary)
def sleep_diary_misfit(person, diary):
    events = itertools.islice(sleep_transitions(person, 8.0, 0.12), diary.size)
    predicted = np.fromiter(events, float).reshape(-1, 2)
    duration_error = np.diff(predicted).ravel() - np.diff(diary).ravel()
    midsleep, reported = (
        stats.circmean(x.mean(axis=1), high=12, low=-12) for x in (predicted, diary)
    )
    return np.sqrt(np.mean(duration_error**2)) + (midsleep - reported) ** 2


def emax_sensitivities(dose, emax, ed50, hill):
    occupancy = dose**hill / (ed50**hill + dose**hill)
    slope = emax * occupancy * (1 - occupancy)
    return np.c_[np.ones(len(dose)), occupancy, -slope * hill / ed50, slope * np.log(dose / ed50)]


@case(
    (np.array([1.5, 11.0, 27.0, 62.0, 145.0]), np.array([0.4, -0.1, 0.15, -0.3, 0.35])),
    np.log([12.0, 25.0, 1.4]),
    np.array([[0.09, 0.03, 0], [0.03, 0.25, -0.02], [0, -0.02, 0.06]]),
)
def dose_finding_design(design, prior_mean, prior_cov, patients=240):
    """Bayesian compound criterion: D-optimality against the worst prediction variance."""
    doses, logits = design
    allocation = patients * np.exp(logits - special.logsumexp(logits))
    nodes, weights = np.polynomial.hermite_e.hermegauss(3)
    weights = weights / weights.sum()
    root = np.linalg.cholesky(prior_cov)
    grid = np.logspace(0, np.log10(150), 20)
    utility = 0.0
    for idx in itertools.product(range(3), repeat=3):
        theta = np.exp(prior_mean + root @ nodes[list(idx)])
        F = emax_sensitivities(doses, *theta)
        completers = allocation * (1 - 0.25 * special.expit((doses - 110) / 20))
        information = F.T @ np.diag(completers / 6.5**2) @ F
        sign, logdet = np.linalg.slogdet(information)
        if sign <= 0:
            return -np.inf
        G = emax_sensitivities(grid, *theta)
        variance = np.einsum("ij,jk,ik->i", G, np.linalg.inv(information), G)
        utility += weights[list(idx)].prod() * (logdet / 4 - 0.3 * np.log(variance.max()))
    return utility


# Anaesthesia: depth of hypnosis under a propofol and remifentanil plan


class Compartments:
    def __init__(self, volumes, clearances, ke0, dt):
        (v1, v2, v3), (cl, q2, q3) = volumes, clearances
        system = np.zeros((5, 5))
        system[0] = [-(cl + q2 + q3) / v1, q2 / v1, q3 / v1, 0, 1 / v1]
        system[1, :2] = q2 / v2, -q2 / v2
        system[2, [0, 2]] = q3 / v3, -q3 / v3
        system[3, 0], system[3, 3] = ke0, -ke0
        self.transition = expm(system * dt)[:4]
        self.state = np.zeros(4)

    def infuse(self, rate):
        self.state = self.transition @ np.append(self.state, rate)
        return self.state[3]


@case(
    {
        "propofol": np.array([110.0, 14.0, 10.0, 8.0]),
        "remi": np.array([45.0, 16.0, 13.0, 9.0]),
        "ke0": 0.456,
        "c50": (4.47, 19.3),
        "steepness": 1.43,
        "synergy": 1.1,
    },
    {"age": 58, "weight": 81.0, "height": 176.0},
    [0.0, 1.0, 8.0, 18.0, 30.0],
)
def hypnosis_score(plan, patient, changes, dt=0.25):
    age, kg, cm = patient["age"], patient["weight"], patient["height"]
    lean = 1.1 * kg - 128 * (kg / cm) ** 2
    clearance = 1.89 + 0.0456 * (kg - 77) - 0.0681 * (lean - 59) + 0.0264 * (cm - 177)
    pumps = {
        "propofol": Compartments(
            (4.27, 18.9 - 0.391 * (age - 53), 238.0),
            (clearance, 1.29 - 0.024 * (age - 53), 0.836),
            plan["ke0"],
            dt,
        ),
        "remi": Compartments((5.1, 9.0, 5.42), (2.45, 1.5, 0.056), 0.47, dt),
    }
    t = np.arange(0, 45, dt)
    effect = defaultdict(list)
    for phase in np.searchsorted(changes, t, side="right") - 1:
        for drug, pump in pumps.items():
            effect[drug].append(pump.infuse(plan[drug][phase] if phase < 4 else 0.0))
    up, ur = (np.divide(effect[drug], c50) for drug, c50 in zip(pumps, plan["c50"]))
    potency = (up + ur + plan["synergy"] * up * ur) ** plan["steepness"]
    bis = np.convolve(97.4 / (1 + potency), np.ones(3) / 3, mode="same")
    surgery = (t > 3) & (t < changes[-1])
    error = (bis[surgery] - 50) / 50 * 100
    wobble = np.median(np.abs(error - np.median(error)))
    k = next(k for k in range(len(t)) if t[k] > changes[-1] and bis[k] > 75)
    waking = t[k] - dt * (bis[k] - 75) / (bis[k] - bis[k - 1]) - changes[-1]
    return np.median(np.abs(error)) + wobble + waking


rng = draws(0, 1206, spare=1039787539)


@case(np.log([1.1, 0.2, 12.0]), [(0.0, 100), (12.0, 100), (24.0, 50)], rng.uniform(2, 9, 8))
def pharmacokinetics(theta, doses, observed):
    ka, ke, volume = np.exp(theta)
    times = [1, 2, 4, 8, 13, 18, 25, 36]
    events = [(t, "dose", amount) for t, amount in doses]
    events += [(t, "sample", y) for t, y in zip(times, observed)]
    events.sort(key=lambda e: e[0])
    gut = central = now = 0.0
    residuals = []
    for t, kind, value in events:
        h = t - now
        a, e = math.exp(-ka * h), math.exp(-ke * h)
        central = central * e + gut * ka / (ka - ke) * (e - a)
        gut *= a
        now = t
        if kind == "dose":
            gut += value
        else:
            residuals.append(np.log(value) - np.log(central / volume))
    return np.square(residuals).sum()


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


# Toxicology: benchmark dose from a litter study, penalised by the fit

LITTER_DOSE = np.repeat([0.0, 10.0, 30.0, 100.0, 300.0], 8)
rng = draws(1, 52029)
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


# Biomechanics: EMG-driven Hill muscles against the measured ankle moment

GAIT_TIME = np.linspace(0, 1.1, 111)
ANKLE = 0.2 * np.sin(2 * np.pi * GAIT_TIME / 1.1) - 0.1 * np.sin(4 * np.pi * GAIT_TIME / 1.1)
PUSH_OFF = np.exp(-(((GAIT_TIME - 0.48) / 0.15) ** 2))
rng = draws(3, 0)
RAW_EMG = {name: (0.03 + 0.6 * PUSH_OFF) * rng.normal(size=111) for name in ("soleus", "gastroc")}
Muscle = namedtuple("Muscle", "f_max l_opt slack pennation arm")


def muscle_force(m, act, length, time):
    along = length - m.slack
    fibre = np.hypot(along, m.l_opt * np.sin(m.pennation))
    stretch = fibre / m.l_opt
    v = np.gradient(stretch, time) / 10
    fv = np.where(v < 0, (1 + v) / (1 + 4 * np.abs(v)), 1.5 - 0.5 / (1 + 10 * np.abs(v)))
    passive = np.expm1(4 * np.maximum(stretch - 1, 0) / 0.6) / np.expm1(4)
    return m.f_max * (act * np.exp(-((stretch - 1) ** 2) / 0.45) * fv + passive) * along / fibre


@case(
    {
        "muscles": {
            "soleus": Muscle(3500.0, 0.05, 0.25, 0.44, 0.046),
            "gastroc": Muscle(2200.0, 0.06, 0.39, 0.25, 0.05),
        },
        "tau": 0.045,
        "shape": -1.2,
    },
    GAIT_TIME,
    ANKLE,
    RAW_EMG,
    115 * PUSH_OFF,
)
def ankle_moment_error(subject, time, angle, emg, measured):
    rest_length = {"soleus": 0.295, "gastroc": 0.447}
    b, a = signal.butter(2, 6, fs=100)
    pole = np.exp(-(time[1] - time[0]) / subject["tau"])
    moment = 0
    for name, muscle in subject["muscles"].items():
        envelope = signal.filtfilt(b, a, np.abs(emg[name]))
        drive = signal.lfilter([1 - pole], [1, -pole], envelope)
        act = (np.exp(subject["shape"] * drive) - 1) / (np.exp(subject["shape"]) - 1)
        length = rest_length[name] + muscle.arm * angle
        moment += muscle.arm * muscle_force(muscle, act, length, time)
    return np.sqrt(np.mean((moment - measured) ** 2))


# Dialysis: standard weekly Kt/V from two-pool urea kinetics in the periodic steady state.


@dataclass
class Prescription:
    blood_flow: float  # mL/min
    dialysate_flow: float
    koa: float
    minutes: float
    ultrafiltration: float

    def clearance(self):
        qb, qd = 0.86 * self.blood_flow, self.dialysate_flow
        e = math.exp(self.koa / qb * (1 - qb / qd))
        diffusive = qb * (e - 1) / (e - qb / qd)
        return diffusive + self.ultrafiltration * (1 - diffusive / qb)


@case(
    (
        Prescription(350.0, 600.0, 950.0, 235.0, 9.0),
        {"litres": 38.0, "transfer": 620.0, "renal": 1.1, "generation": 6.4},
    ),
    (2, 2, 3),
)
def standard_weekly_ktv(inputs, gaps_in_days):
    rx, patient = inputs
    outer, inner = 1000 * patient["litres"] * np.array([1 / 3, 2 / 3])
    kc = patient["transfer"]

    def propagator(dialyser, minutes):
        A = np.zeros((3, 3))
        A[0] = np.array([-(kc + dialyser + patient["renal"]), kc, patient["generation"]]) / outer
        A[1, :2] = kc / inner, -kc / inner
        return linalg.expm(A * minutes)

    after_weekend = replace(rx, ultrafiltration=1.4 * rx.ultrafiltration)
    cycles = []
    for session, days in zip((after_weekend, rx, rx), gaps_in_days):
        on = propagator(session.clearance(), session.minutes)
        cycles.append(propagator(0.0, 1440 * days - session.minutes) @ on)
    week = np.linalg.multi_dot(cycles[::-1])
    state = np.append(np.linalg.solve(np.eye(2) - week[:2, :2], week[:2, 2]), 1.0)
    predialysis = []
    for cycle in cycles:
        predialysis.append(state[0])
        state = cycle.dot(state)
    return 10080 * patient["generation"] / np.mean(predialysis) / (outer + inner)


# Orthopaedics: wear of a polyethylene hip cup over one gait cycle, on an elastic foundation.

GAIT = np.linspace(0, 2 * np.pi, 24, endpoint=False)


@case(
    {
        "head_radius": 16.0,
        "clearance": 0.09,
        "liner": 7.5,
        "modulus": 850.0,
        "cup_angles": np.array([43.0, 17.0]),
        "body_weight": 780.0,
    },
    np.column_stack(
        [0.25 * np.sin(GAIT), np.full(24, 0.3), 0.4 + 2.1 * np.clip(np.sin(GAIT), 0, None) ** 0.5]
    ),
    np.column_stack([6 * np.sin(GAIT + 0.8), 23 * np.cos(GAIT), 7 * np.sin(GAIT)]),
)
def hip_cup_wear(implant, load_bw, joint_angles):
    R, nu = implant["head_radius"], 0.45
    polar, azimuth = np.meshgrid((np.arange(14) + 0.5) * np.pi / 28, np.arange(28) * np.pi / 14)
    normals = np.dstack(
        [np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)]
    ).reshape(-1, 3)
    area = R**2 * np.sin(polar).ravel() * (np.pi / 28) * (np.pi / 14)
    cup = Rotation.from_euler("xz", implant["cup_angles"] * [-1, 1], degrees=True)
    normals = cup.apply(normals)
    stiffness = implant["modulus"] * (1 - nu) / ((1 + nu) * (1 - 2 * nu) * implant["liner"])
    turns = np.radians(np.roll(joint_angles, -1, axis=0) - joint_angles)
    depth = np.zeros(len(area))
    for force, turn in zip(load_bw * implant["body_weight"], turns):
        offset = force / np.linalg.norm(force) * (implant["clearance"] + 0.03)
        for _ in range(40):
            overlap = normals @ offset - implant["clearance"]
            pressure = stiffness * np.where(overlap > 0, overlap, 0.0)
            imbalance = force - (pressure * area) @ normals
            if np.linalg.norm(imbalance) < 1e-9:
                break
            touching = normals[overlap > 0]
            tangent = np.einsum("n,ni,nj->ij", stiffness * area[overlap > 0], touching, touching)
            offset += np.linalg.solve(tangent, imbalance)
        sliding = R * np.linalg.norm(np.cross(turn, normals), axis=1)
        depth += 2.0e-9 * (1 + pressure) ** -0.4 * pressure * sliding
    return 1e6 * (depth @ area + 100 * depth.max())
