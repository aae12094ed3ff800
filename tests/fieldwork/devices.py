"""Motors, converters, gears, machining, concrete, fire, lighting, textiles, drones and sonar."""

import cmath
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial
from scipy import linalg, optimize, signal, special, stats
from scipy.integrate import cumulative_trapezoid, quad
from scipy.interpolate import CubicSpline, PchipInterpolator
from scipy.spatial.transform import Rotation

from fieldwork import case

rng = np.random.default_rng(88213)


# Electric motors: duty-weighted efficiency of a cage induction motor with self-heating


@dataclass(frozen=True)
class InductionMotor:
    r1: float
    x1: float
    r2: float
    x2: float
    xm: float
    r_core: float

    def at_temperature(self, celsius):
        return replace(self, r1=self.r1 * (235 + celsius) / 255, r2=self.r2 * (225 + celsius) / 245)

    def operate(self, slip, volts=400 / math.sqrt(3)):
        rotor = complex(self.r2 / slip, self.x2)
        shunt = 1 / (1 / self.r_core + 1 / (1j * self.xm) + 1 / rotor)
        i1 = volts / (self.r1 + 1j * self.x1 + shunt)
        i2 = i1 * shunt / rotor
        shaft = 3 * abs(i2) ** 2 * self.r2 * (1 - slip) / slip - 110 * (1 - slip) ** 2.5
        return shaft, 3 * volts * abs(i1) * math.cos(cmath.phase(i1))


@case(
    InductionMotor(0.42, 0.95, 0.31, 1.25, 38.0, 620.0),
    [(0.25, 900), (0.5, 2100), (0.75, 2600), (1.0, 1100)],
)
def induction_motor_efficiency(motor, duty, rated=11e3, ambient=40.0, kelvin_per_watt=0.062):
    delivered = drawn = 0.0
    for load, hours in duty:
        winding = ambient
        for _ in range(50):
            hot = motor.at_temperature(winding)
            breakdown = hot.r2 / math.hypot(hot.r1, hot.x1 + hot.x2)
            slip = optimize.brentq(
                lambda s: hot.operate(s)[0] - load * rated, 1e-5, 0.7 * breakdown, xtol=1e-15
            )
            shaft, electrical = hot.operate(slip)
            previous, winding = winding, ambient + kelvin_per_watt * (electrical - shaft)
            if math.isclose(winding, previous, rel_tol=1e-12):
                break
        delivered += hours * shaft
        drawn += hours * electrical
    return 100 * delivered / drawn


# Power electronics: periodic steady state of a synchronous boost converter


@case({"L": 47e-6, "C": 68e-6, "duty": 0.58, "fsw": 150e3, "esr": 0.018, "rds": 0.022}, 20.0, 16.0)
def boost_loss_and_ripple(design, vin, load, samples=24):
    L, C, esr = design["L"], design["C"], design["esr"]
    series = design["rds"] + 3.5 * np.sqrt(L)
    share = load / (load + esr)
    on = np.array([[-series / L, 0], [0, -share / (load * C)]])
    off = np.array([[-(series + share * esr) / L, -share / L], [share / C, -share / (load * C)]])
    source = np.array([[vin / L], [0.0]])
    period = 1 / design["fsw"]
    phases = [
        (on, design["duty"] * period, [0, share]),
        (off, (1 - design["duty"]) * period, [share * esr, share]),
    ]
    steps = [
        linalg.expm(np.block([[A, source], [np.zeros((1, 3))]]) * span / samples)
        for A, span, _ in phases
    ]
    cycle = np.linalg.matrix_power(steps[1], samples) @ np.linalg.matrix_power(steps[0], samples)
    state = np.append(np.linalg.solve(np.eye(2) - cycle[:2, :2], cycle[:2, 2]), 1.0)
    time, current, vout, start = [], [], [], 0.0
    for step, (_, span, output) in zip(steps, phases):
        trace = [state]
        for _ in range(samples):
            trace.append(step @ trace[-1])
        state, trace = trace[-1], np.array(trace)
        time.extend(np.linspace(start, start + span, samples + 1))
        current.extend(trace[:, 0])
        vout.extend(trace[:, :2] @ output)
        start += span
    conduction = series * np.trapezoid(np.square(current), time) / period
    switching = 0.5 * np.mean(vout) * (max(current) * 18e-9 + min(current) * 12e-9) / period
    flux_swing = L * np.ptp(current) / (18 * 52e-6)
    core = 3.2 * design["fsw"] ** 1.46 * (flux_swing / 2) ** 2.75 * 3e-6
    return conduction + switching + core + 4.0 * np.ptp(vout)


# Gear design: peak flash temperature along the path of contact of a profile-shifted spur pair


def involute(angle):
    return math.tan(angle) - angle


def inverse_involute(value):
    angle = (3 * value) ** (1 / 3)
    while abs(error := involute(angle) - value) > 1e-15:
        angle -= error / math.tan(angle) ** 2
    return angle


class SpurGear:
    def __init__(self, teeth, module, shift, alpha):
        self.pitch = teeth * module / 2
        self.base = self.pitch * math.cos(alpha)
        self.tip = self.pitch + module * (1 + shift)
        self._half_angle = (math.pi / 2 + 2 * shift * math.tan(alpha)) / teeth + involute(alpha)

    @property
    def tip_roll(self):
        return math.sqrt(self.tip**2 - self.base**2)

    @property
    def top_land(self):
        return 2 * self.tip * (self._half_angle - involute(math.acos(self.base / self.tip)))


@case([3.0, 0.32, -0.11, 20.0, 34.0], (19, 53), 210.0, 1450.0)
def spur_gear_scuffing(geometry, teeth, torque, rpm):
    module, *shifts, pressure_angle, width = geometry
    alpha = math.radians(pressure_angle)
    pinion, wheel = (SpurGear(z, module, x, alpha) for z, x in zip(teeth, shifts))
    working = inverse_involute(involute(alpha) + 2 * math.tan(alpha) * sum(shifts) / sum(teeth))
    line = (pinion.base + wheel.base) * math.tan(working)
    start, end = line - wheel.tip_roll, pinion.tip_roll
    base_pitch = math.pi * module * math.cos(alpha)
    rho1 = np.linspace(start, end, 81)
    rho2 = line - rho1
    sharing = np.interp(rho1, [start, end - base_pitch, start + base_pitch, end], [0.3, 1, 1, 0.3])
    line_load = sharing * 1e3 * torque / pinion.base / width
    omega = rpm * math.pi / 30
    v1, v2 = omega * rho1 / 1e3, omega * teeth[0] / teeth[1] * rho2 / 1e3
    curvature = 1 / rho1 + 1 / rho2
    flash = 2.52 * 0.06 * line_load**0.75 * curvature**0.25 * abs(np.sqrt(v1) - np.sqrt(v2)) * 8
    pointed = sum(max(0.0, 0.6 * module - gear.top_land) ** 2 for gear in (pinion, wheel))
    return flash.max() + 200 * pointed


# Machining: chatter-free depth of cut in milling from the zero-order stability lobes


class Mode(NamedTuple):
    hertz: float
    damping: float
    stiffness: float


def receptance(modes, hertz):
    return sum(
        1 / (m.stiffness * (1 - (hertz / m.hertz) ** 2 + 2j * m.damping * hertz / m.hertz))
        for m in modes
    )


@case(
    {
        "x": [Mode(720.0, 0.035, 1.6e7), Mode(1150.0, 0.025, 3.1e7)],
        "y": [Mode(780.0, 0.04, 1.9e7)],
        "kt": 8.1e8,
        "kr": 0.31,
        "immersion": 0.6,
    },
    np.array([6500.0, 8200.0, 9900.0, 12500.0]),
)
def milling_stable_depth(setup, spindle_speeds, flutes=4):
    kr = setup["kr"]

    def directional(phi):
        c, s = np.cos(2 * phi), np.sin(2 * phi)
        return 0.5 * np.array(
            [
                [c - 2 * kr * phi + kr * s, -s - 2 * phi + kr * c],
                [-s + 2 * phi + kr * c, -c - 2 * kr * phi - kr * s],
            ]
        )

    alpha = directional(np.pi) - directional(np.arccos(2 * setup["immersion"] - 1))
    hertz = np.linspace(550, 1500, 400)
    frf = np.stack([receptance(setup[axis], hertz) for axis in "xy"], axis=-1)
    roots = -1 / np.linalg.eigvals(alpha * frf[:, None, :])
    roots = np.take_along_axis(roots, np.argsort(np.abs(roots), axis=1), axis=1)
    limit = np.full(len(spindle_speeds), np.inf)
    for root in roots.T:
        unstable = root.real < 0
        kappa = root.imag[unstable] / root.real[unstable]
        depth = -2 * np.pi * root.real[unstable] * (1 + kappa**2) / (flutes * setup["kt"])
        waves = 0.5 - np.arctan(kappa) / np.pi
        for lobe in range(4):
            rpm = 60 * hertz[unstable] / (flutes * (lobe + waves))
            order = rpm.argsort()
            on_lobe = np.interp(spindle_speeds, rpm[order], depth[order], left=np.inf, right=np.inf)
            limit = np.minimum(limit, on_lobe)
    return 1e3 * limit[np.isfinite(limit)].mean()


# Concrete: curvature ductility of a reinforced beam section by fibre analysis


def concrete_stress(strain, fck):
    fcm = fck + 8
    peak = min(0.7 * fcm**0.31, 2.8) / 1000
    k = 1.05 * 22e3 * (fcm / 10) ** 0.3 * peak / fcm
    eta = np.clip(strain, 0, None) / peak
    return fcm * (k * eta - eta**2) / (1 + (k - 2) * eta)


def rebar_stress(strain, fy, modulus=200e3, hardening=0.008):
    if abs(strain) <= fy / modulus:
        return modulus * strain
    return math.copysign(fy + hardening * modulus * (abs(strain) - fy / modulus), strain)


@case(
    {
        "b": 300.0,
        "h": 550.0,
        "fck": 32.0,
        "fy": 500.0,
        "bars": [{"depth": 48.0, "area": 402.0}, {"depth": 495.0, "area": 1470.0}],
    },
    120e3,
)
def beam_section_ductility(section, axial):
    nodes, weights = np.polynomial.legendre.leggauss(12)
    deepest = max(bar["depth"] for bar in section["bars"])

    def resultants(neutral, curvature):
        y = neutral * (nodes + 1) / 2
        stress = concrete_stress(curvature * (neutral - y), section["fck"])
        forces = list(stress * section["b"] * weights * neutral / 2)
        depths = list(y)
        for bar in section["bars"]:
            strain = curvature * (neutral - bar["depth"])
            forces.append(bar["area"] * rebar_stress(strain, section["fy"]))
            depths.append(bar["depth"])
        return math.fsum(forces), np.dot(forces, section["h"] / 2 - np.array(depths))

    def limit_state(curvature_at):
        found = optimize.root_scalar(
            lambda c: resultants(c, curvature_at(c))[0] - axial,
            bracket=[20, 0.52 * deepest],
            xtol=1e-12,
        )
        curvature = curvature_at(found.root)
        return curvature, resultants(found.root, curvature)[1]

    phi_y, m_y = limit_state(lambda c: section["fy"] / 200e3 / (deepest - c))
    phi_u, m_u = limit_state(lambda c: 0.0035 / c)
    return phi_u / (phi_y * m_u / m_y)


# Fire safety: smoke filling of a hall with a sprinkler, and the time left for escape


@case((0.047, 90.0, 68.0, 0.035, 1.8), 320.0, 5.0)
def available_safe_egress_time(scenario, floor_area, ceiling, dt=1.0):
    growth, rti, link_rating, soot_yield, extract = scenario
    ambient, cp, rho0 = 293.0, 1.0, 1.2
    link, smoke_mass, enthalpy, soot = ambient, 1.0, 0.0, 0.0
    interface, activated, margin, t = ceiling, None, 1.0, 0.0
    while t < 1200:
        t += dt
        q = growth * min(t, activated or t) ** 2
        if activated is None:
            jet_temp = ambient + 5.38 * (q / 2.5) ** (2 / 3) / ceiling
            jet_speed = 0.195 * q ** (1 / 3) * ceiling**0.5 / 2.5 ** (5 / 6)
            rate = math.sqrt(jet_speed) / rti * (jet_temp - link)
            if link + rate * dt >= link_rating + 273.15:
                activated = t + (link_rating + 273.15 - link) / rate
            link += rate * dt
        convective = 0.7 * q
        plume = 0.071 * convective ** (1 / 3) * interface ** (5 / 3) + 0.0018 * convective
        layer_temp = ambient + enthalpy / (cp * smoke_mass)
        density = rho0 * ambient / layer_temp
        vented = min(extract * density / smoke_mass, 0.05)
        smoke_mass += dt * (plume - vented * smoke_mass)
        enthalpy += dt * (0.6 * convective - vented * enthalpy)
        soot += dt * (soot_yield * q / 20e3 - vented * soot)
        interface = max(ceiling - smoke_mass / (density * floor_area), 0.1)
        visibility = 3 / (8700 * soot * density / smoke_mass)
        before = margin
        margin = min(max(interface / 2.0 - 1, visibility / 10 - 1), 1 - (layer_temp - 273) / 200)
        if margin < 0:
            return t - dt * margin / (margin - before)
    return t


# Lighting design: maintained illuminance and uniformity on an office working plane

intensity_table = PchipInterpolator(
    np.arange(0, 91, 10), [420, 416, 398, 362, 301, 214, 112, 43, 12, 0]
)
luminaire_plan = np.array([[x, y] for x in (1.5, 4.0, 6.5) for y in (1.4, 4.1)])


@case(
    {
        "plan": luminaire_plan + rng.normal(0, 0.12, (6, 2)),
        "klm": rng.uniform(3.6, 4.4, 6),
        "mounting": 2.05,
        "reflectance": np.array([0.72, 0.5, 0.22]),
    },
    (8.0, 5.5),
)
def office_lighting_score(scheme, room, target=500.0, maintenance=0.8):
    length, width = room
    height = scheme["mounting"]
    gx, gy = np.mgrid[0.25:length:0.5, 0.25:width:0.5]
    points = np.dstack([gx, gy, np.zeros_like(gx)])
    lamps = np.column_stack([scheme["plan"], np.full(len(scheme["plan"]), height)])
    rays = lamps[:, None, None, :] - points
    distance = np.linalg.norm(rays, axis=-1)
    cosine = rays[..., 2] / distance
    candela = intensity_table(np.rad2deg(np.arccos(cosine)))
    direct = np.einsum("l,lij->ij", scheme["klm"], candela * cosine / distance**2)

    # ceiling, walls and working plane exchange the reflected flux
    floor, walls = length * width, 2 * height * (length + width)
    x, y = length / height, width / height
    opposite = np.log(np.sqrt((1 + x**2) * (1 + y**2) / (1 + x**2 + y**2)))
    for a, b in ((x, y), (y, x)):
        opposite += a * np.sqrt(1 + b**2) * np.arctan(a / np.sqrt(1 + b**2)) - a * np.arctan(a)
    opposite *= 2 / (np.pi * x * y)
    side = floor * (1 - opposite) / walls
    form = np.array(
        [[0, 1 - opposite, opposite], [side, 1 - 2 * side, side], [opposite, 1 - opposite, 0]]
    )
    first = [0.0, (1e3 * scheme["klm"].sum() - direct.mean() * floor) / walls, direct.mean()]
    total = np.linalg.solve(np.identity(3) - form * scheme["reflectance"], first)
    lux = maintenance * (direct + total[2] - first[2])
    task = lux[1:-1, 1:-1]
    uniformity = task.min() / task.mean()
    return float((task.mean() / target - 1) ** 2 - uniformity + 0.01 * scheme["klm"].sum())


# Textile engineering: tenacity of a twisted staple yarn from fibre tests and the weakest link

fibre_strain = np.linspace(0, 0.16, 9)
fibre_curve = np.array([0.0, 9.5, 16.0, 22.5, 29.5, 36.0, 41.0, 44.5, 46.5])


@case(
    {"curve": fibre_curve, "twist": 780.0, "friction": 0.27, "break_strain": 0.075, "weibull": 4.2},
    25.0,
    rng.normal(28, 4, 40),
)
def staple_yarn_tenacity(fibre, tex, staple_mm, gauge_mm=500.0):
    stress = CubicSpline(fibre_strain, fibre["curve"], bc_type="natural")
    packing = 0.62 * (1 - np.exp(-fibre["twist"] * np.sqrt(tex) / 1500))
    radius = np.sqrt(tex * 1e-6 / (np.pi * 1520 * packing))
    surface_angle = np.arctan(2 * np.pi * radius * fibre["twist"])
    shell = np.linspace(0, 1, 21)
    helix = np.arctan(shell * np.tan(surface_angle))
    slip_length = np.sqrt(2 * 0.007 * 4.0 / fibre["friction"]) * 7 / np.sin(surface_angle)
    gripped = np.where(
        staple_mm > 2 * slip_length, 1 - slip_length / staple_mm, staple_mm / (4 * slip_length)
    )
    scale = fibre["break_strain"] / special.gamma(1 + 1 / fibre["weibull"])

    extension = np.linspace(0.005, 0.12, 47)
    local = np.outer(extension, np.cos(helix) ** 2 - 0.4 * np.sin(helix) ** 2)
    intact = stats.weibull_min.sf(local, fibre["weibull"], scale=scale)
    load = np.trapezoid(2 * shell * stress(local) * intact * np.cos(helix) ** 2, shell, axis=1)
    top = int(load.argmax())
    parabola = Polynomial.fit(extension[top - 1 : top + 2], load[top - 1 : top + 2], 2)
    bundle = parabola(parabola.deriv().roots()[0]) * np.average(gripped, weights=staple_mm)

    links = gauge_mm / (2 * slip_length)
    weakest, _ = quad(
        lambda z: (
            z
            * links
            * math.exp(-z * z / 2)
            / math.sqrt(2 * math.pi)
            * special.ndtr(-z) ** (links - 1)
        ),
        -8,
        4,
        epsabs=1e-12,
    )
    irregularity = 1.06 / math.sqrt(tex / 0.17)
    return bundle * (1 + irregularity * weakest)


# Drone control: cascaded position and attitude loops flying a step in gusty wind


class PID:
    def __init__(self, kp, ki, kd, windup=1.5):
        self.kp, self.ki, self.kd, self.windup = kp, ki, kd, windup
        self.integral = np.zeros(3)

    def __call__(self, error, rate, dt):
        self.integral = np.clip(self.integral + error * dt, -self.windup, self.windup)
        return self.kp * error + self.ki * self.integral - self.kd * rate


def unit(vector):
    return vector / np.linalg.norm(vector)


@case(
    {"position": (4.5, 0.8, 3.4), "attitude": (110.0, 6.0, 17.0), "arm": 0.16},
    np.array([1.0, -0.6, 0.8]),
    signal.lfilter([0.3], [1, -0.95], rng.normal(0, 1, (48, 3)), 0),
)
def quadrotor_step_cost(tuning, waypoint, gusts, mass=1.1, dt=0.025):
    inertia = np.array([0.011, 0.012, 0.021])
    arm, gravity = tuning["arm"], np.array([0, 0, -9.81])
    mixer = np.array([[1, 1, 1, 1], [0, arm, 0, -arm], [-arm, 0, arm, 0], [0.02, -0.02] * 2])
    allocate = np.linalg.inv(mixer)
    outer, inner = PID(*tuning["position"]), PID(*tuning["attitude"])
    pos, vel, omega = np.zeros(3), np.zeros(3), np.zeros(3)
    attitude = Rotation.identity()
    rotors = np.full(4, mass * 9.81 / 4)
    cost = 0.0
    for k, wind in enumerate(gusts):
        R = attitude.as_matrix()
        force = mass * (outer(waypoint - pos, vel, dt) - gravity)
        z_body = unit(force)
        y_body = unit(np.cross(z_body, [1, 0, 0]))
        wanted = np.column_stack([np.cross(y_body, z_body), y_body, z_body])
        skew = R.T @ wanted - wanted.T @ R
        torque = inertia * inner(0.5 * skew[[2, 0, 1], [1, 2, 0]], omega, dt)
        command = np.clip(allocate @ np.hstack([force @ R[:, 2], torque]), 0.2, 6.5)
        rotors += (command - rotors) * (1 - math.exp(-dt / 0.03))
        wrench = mixer @ rotors
        vel += dt * (gravity + (wrench[0] * R[:, 2] + 0.25 * (wind - vel)) / mass)
        pos += dt * vel
        omega += dt * (wrench[1:] - np.cross(omega, inertia * omega)) / inertia
        attitude = attitude * Rotation.from_rotvec(omega * dt)
        cost += dt * (k * dt * np.linalg.norm(waypoint - pos) + 0.05 * rotors.var())
    return cost


# Sonar: passive detection of a tonal in a shallow-water waveguide by normal modes


@case(
    {
        "anomaly": np.array([21.0, 17.0, -1.0, -7.0, -5.0]),
        "source_depth": 37.3,
        "array_depth": 52.6,
        "source_level": 128.0,
        "bottom_loss": 0.004,
    },
    110.0,
    np.linspace(1e3, 15e3, 57),
)
def passive_sonar_coverage(scene, hertz, ranges, water_depth=100.0, n=80):
    z, dz = np.linspace(0, water_depth, n + 2, retstep=True)
    z = z[1:-1]
    speed = 1500 + np.interp(z, [0, 15, 35, 60, 100], scene["anomaly"])
    omega = 2 * np.pi * hertz
    k2, shapes = linalg.eigh_tridiagonal((omega / speed) ** 2 - 2 / dz**2, np.ones(n - 1) / dz**2)
    trapped = k2 > (omega / 1700.0) ** 2
    k, shapes = np.sqrt(k2[trapped]), shapes[:, trapped] / np.sqrt(dz)
    khz2 = (hertz / 1e3) ** 2
    thorp = (0.11 * khz2 / (1 + khz2) + 44 * khz2 / (4100 + khz2)) / 8686
    decay = thorp + scene["bottom_loss"] * (shapes[-6:] ** 2).sum(axis=0) * dz
    modes = CubicSpline(z, shapes)
    phones = scene["array_depth"] + 3.0 * np.arange(-4, 5)
    spreading = special.hankel1(0, np.outer(k, ranges)) * np.exp(-np.outer(decay, ranges))
    field = np.pi * (modes(phones) * modes(scene["source_depth"])) @ spreading
    shading = signal.windows.hamming(len(phones))
    beam = shading @ field / shading.sum()
    loss = -20 * np.log10(np.abs(beam))
    noise = 10 * np.log10(sum(10 ** (level / 10) for level in (71.0, 64.5, 58.0)))
    array_gain = 10 * np.log10(shading.sum() ** 2 / np.sum(shading**2))
    excess = scene["source_level"] - loss - (noise - array_gain) - 3.0
    detection = stats.norm.cdf(excess, scale=6.0)
    swept = cumulative_trapezoid(2 * np.pi * ranges * detection, ranges)
    return np.sqrt(swept[-1] / np.pi) / 1e3
