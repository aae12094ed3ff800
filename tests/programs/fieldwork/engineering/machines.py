"""Gears, bearings, rotors, tools and vehicles."""

import math
from collections import namedtuple
from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial
from scipy import linalg, optimize, special, stats
from scipy.integrate import odeint, quad
from scipy.interpolate import CubicSpline

from programs.fieldwork import case, draws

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


# Textile engineering: tenacity of a twisted staple yarn from fibre tests and the weakest link

fibre_strain = np.linspace(0, 0.16, 9)
fibre_curve = np.array([0.0, 9.5, 16.0, 22.5, 29.5, 36.0, 41.0, 44.5, 46.5])
rng = draws(88213, 18)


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


@dataclass
class Impeller:
    r1_hub: float
    r1_tip: float
    r2: float
    b2: float
    backsweep: float
    clearance: float

    @property
    def inlet_area(self):
        return math.pi * (self.r1_tip**2 - self.r1_hub**2)


@case(Impeller(0.022, 0.062, 0.105, 0.0085, 35.0, 3.5e-4), 38000.0, 1.15, 18)
def compressor_efficiency(imp, rpm, mdot, blades, T01=293.15, p01=101325.0):
    """Mean-line total-to-total efficiency of a centrifugal impeller."""
    cp, R, gamma = 1005.0, 287.05, 1.4
    k = gamma / (gamma - 1)
    omega = rpm * math.pi / 30
    rho1 = p01 / (R * T01)
    for _ in range(25):
        c1 = mdot / (rho1 * imp.inlet_area)
        rho1 = p01 / (R * T01) * (1 - c1**2 / (2 * cp * T01)) ** (k - 1)
    u2, w1 = omega * imp.r2, math.hypot(c1, omega * imp.r1_tip)
    beta2 = math.radians(imp.backsweep)
    slip = 1 - math.sqrt(math.cos(beta2)) / blades**0.7
    rho2, previous = 1.5 * rho1, 0.0
    while abs(rho2 - previous) > 1e-12:
        cm2 = mdot / (rho2 * 2 * math.pi * imp.r2 * imp.b2)
        ct2 = slip * u2 - cm2 * math.tan(beta2)
        work, w2 = u2 * ct2, math.hypot(cm2, u2 - ct2)
        ratio = imp.r1_tip / imp.r2
        loading = 0.75 * work / u2**2 * w2 / w1 / (blades / math.pi * (1 - ratio) + 2 * ratio)
        losses = {
            "blade loading": 0.05 * (1 - w2 / w1 + loading) ** 2 * u2**2,
            "skin friction": 0.012 * imp.r2 / imp.b2 * ((w1 + w2) / 2) ** 2,
            "clearance": 0.3 * imp.clearance / imp.b2 * work,
            "separation": 0.5 * (w1 - 1.4 * w2) ** 2 if w1 > 1.4 * w2 else 0.0,
        }
        useful = work - sum(losses.values())
        T02 = T01 + work / cp
        T2 = T02 - (cm2**2 + ct2**2) / (2 * cp)
        p2 = p01 * (1 + useful / (cp * T01)) ** k * (T2 / T02) ** k
        previous, rho2 = rho2, p2 / (R * T2)
    disc_friction = 0.002 * (rho1 + rho2) / 2 * imp.r2**2 * u2**3 / (4 * mdot)
    return useful / (work + disc_friction)


def shaft_element(L, d, E=211e9, rho=7810.0):
    k = np.array(
        [
            [12, 6 * L, -12, 6 * L],
            [6 * L, 4 * L**2, -6 * L, 2 * L**2],
            [-12, -6 * L, 12, -6 * L],
            [6 * L, 2 * L**2, -6 * L, 4 * L**2],
        ]
    )
    m = np.array(
        [
            [156, 22 * L, 54, -13 * L],
            [22 * L, 4 * L**2, 13 * L, -3 * L**2],
            [54, 13 * L, 156, -22 * L],
            [-13 * L, -3 * L**2, -22 * L, 4 * L**2],
        ]
    )
    return E * np.pi * d**4 / 64 / L**3 * k, rho * np.pi * d**2 / 4 * L / 420 * m


@case((np.array([0.05, 0.062, 0.066, 0.052]), [(8e6, 9e3), (1.1e7, 7e3)], 2.5e5), 0.28, 620.0)
def rotor_log_decrement(design, element_length, speed):
    """Log decrement of the first forward whirl mode, in complex coordinates."""
    diameters, bearings, cross_coupling = design
    n = 2 * (len(diameters) + 1)
    M, K, C = np.zeros((n, n)), np.zeros((n, n), complex), np.zeros((n, n), complex)
    for e, d in enumerate(diameters):
        dofs = np.ix_(range(2 * e, 2 * e + 4), range(2 * e, 2 * e + 4))
        ke, me = shaft_element(element_length, d)
        K[dofs] += ke
        M[dofs] += me
    for dof, (kb, cb) in zip((0, n - 2), bearings):
        K[dof, dof] += kb
        C[dof, dof] += cb
    for node, mass, polar in [(1, 18.0, 0.21), (2, 31.0, 0.48)]:
        M[2 * node, 2 * node] += mass
        M[2 * node + 1, 2 * node + 1] += polar / 2
        C[2 * node + 1, 2 * node + 1] -= 1j * speed * polar
    K[4, 4] -= 1j * cross_coupling
    lu = linalg.cho_factor(M)
    A = np.block(
        [[np.zeros((n, n)), np.eye(n)], [-linalg.cho_solve(lu, K), -linalg.cho_solve(lu, C)]]
    )
    roots = linalg.eigvals(A)
    forward = roots[roots.imag > 0.5 * np.abs(roots)]
    first = forward[np.argmin(forward.imag)]
    return -2 * np.pi * first.real / first.imag


@case(np.array([0.62, 48e-6, 0.028, 0.04]), 0.025, 3000.0)
def journal_bearing_friction(p, radius, rpm):
    """Friction coefficient from the Reynolds equation, by red-black SOR with cavitation."""
    ecc, clearance, viscosity, width = p
    nt, nz = 36, 11
    theta, dt = np.linspace(0, 2 * np.pi, nt + 1, retstep=True)
    dz = width / radius / (nz - 1)
    H = (1 + ecc * np.cos(theta))[:, None]
    Hf = 0.5 * (H[1:] + H[:-1])
    aE, aW, aZ = Hf[1:] ** 3 / dt**2, Hf[:-1] ** 3 / dt**2, H[1:-1] ** 3 / dz**2
    wedge = np.diff(Hf, axis=0) / dt
    P = np.zeros((nt + 1, nz))
    inner = P[1:-1, 1:-1]
    red = np.indices(inner.shape).sum(axis=0) % 2 == 0
    for sweep in range(600):
        old = P.copy()
        for colour in (red, ~red):
            new = aE * P[2:, 1:-1] + aW * P[:-2, 1:-1] + aZ * (P[1:-1, 2:] + P[1:-1, :-2]) - wedge
            new /= aE + aW + 2 * aZ
            inner[colour] = np.clip(inner + 1.55 * (new - inner), 0, None)[colour]
        if np.abs(P - old).max() < 1e-13:
            break
    else:
        raise RuntimeError("pressure field did not converge")
    U = rpm * np.pi / 30 * radius
    pressure = 6 * viscosity * U * radius / clearance**2 * P
    line_load = np.trapezoid(pressure, dx=dz * radius, axis=1)
    load = np.hypot(*(np.trapezoid(line_load * f(theta), radius * theta) for f in (np.cos, np.sin)))
    h = clearance * H
    shear = viscosity * U / h + h / 2 * np.gradient(pressure, dt * radius, axis=0)
    return np.trapezoid(np.trapezoid(shear, dx=dz * radius), dx=dt * radius) / load


# vehicle dynamics


@dataclass
class Tyre:
    B: float
    C: float
    mu: float
    E: float

    def lateral_force(self, slip, load):
        x = self.B * slip
        peak = self.mu * load * (1 - 0.1 * (load / 4000.0 - 1))
        return peak * math.sin(self.C * math.atan(x - self.E * (x - math.atan(x))))


@dataclass
class Car:
    mass: float
    yaw_inertia: float
    front_length: float
    cg_height: float
    roll_share: float
    tyres: tuple


@case(
    Car(1480.0, 2450.0, 1.18, 0.54, 0.58, (Tyre(9.0, 1.4, 1.0, -0.5), Tyre(11.5, 1.4, 1.05, -0.4))),
    25.0,
    2.7,
)
def lane_change_sideslip(car, speed, wheelbase):
    """RMS body slip angle (degrees) during a sine steer, with lateral load transfer."""
    arms = (car.front_length, car.front_length - wheelbase)
    static = [9.81 * car.mass * abs(arm) / wheelbase / 2 for arm in reversed(arms)]

    def motion(state, t):
        v, yaw_rate, *forces = state
        steer = math.radians(3.0) * math.sin(math.pi * t)
        transfer = sum(forces) * car.cg_height / 1.56
        lag = []
        for axle, share in enumerate((car.roll_share, 1 - car.roll_share)):
            slip = (steer if axle == 0 else 0.0) - math.atan2(v + arms[axle] * yaw_rate, speed)
            loads = [max(static[axle] + side * share * transfer, 0.0) for side in (-1, 1)]
            steady = sum(car.tyres[axle].lateral_force(slip, load) for load in loads)
            lag.append((steady - forces[axle]) * speed / 0.6)
        front, rear = forces[0] * math.cos(steer), forces[1]
        return [
            (front + rear) / car.mass - speed * yaw_rate,
            (arms[0] * front + arms[1] * rear) / car.yaw_inertia,
            *lag,
        ]

    history = odeint(motion, np.zeros(4), np.linspace(0, 1.5, 61), rtol=1e-13, atol=1e-12)
    beta = np.rad2deg(np.arctan(history[:, 0] / speed))
    return np.sqrt(np.mean(beta**2))


class PlatoonCar:
    count = 0

    def __init__(self, x, v, leader=None):
        self.x, self.v, self.leader = x, v, leader
        PlatoonCar.count += 1

    def acceleration(self, p):
        free = 1 - (self.v / p.v0) ** 4
        if self.leader is None:
            return p.a * free
        closing = self.v - self.leader.v
        wanted = 2 + max(0, self.v * p.T + self.v * closing / (2 * math.sqrt(p.a * p.b)))
        return p.a * (free - (wanted / (self.leader.x - self.x - 5)) ** 2)


@case({"v0": 30.0, "T": 1.5, "a": 1.0, "b": 2.0})
def platoon(settings, n=4, h=0.25):
    p = SimpleNamespace(**settings)
    cars = []
    for k in range(n):
        cars.append(PlatoonCar(-25.0 * k, 10.0 + k, cars[-1] if cars else None))
    for _ in range(40):
        pulls = [car.acceleration(p) for car in cars]
        for car, pull in zip(cars, pulls):
            car.v = max(0.0, car.v + h * pull)
            car.x += h * car.v
    return np.std([car.v for car in cars]) - cars[-1].x / 100


# Railway dynamics: hunting speed of a two-axle bogie

Bogie = namedtuple("Bogie", ["kx", "ky", "conicity", "wheelbase", "yaw_damper", "creep"])


def bogie_state_matrix(b, V):
    gauge, radius, arm, a = 0.75, 0.46, 1.0, b.wheelbase / 2
    M = np.diag([1500.0, 800.0, 1500.0, 800.0, 2600.0, 2400.0])
    K, C = np.zeros((6, 6)), np.zeros((6, 6))
    f11, f22 = b.creep
    for y, side in ((0, 1), (2, -1)):
        psi = y + 1
        lateral, yaw = np.zeros(6), np.zeros(6)
        lateral[[y, 4, 5]] = 1, -1, -side * a
        yaw[[psi, 5]] = 1, -1
        K += 2 * b.ky * np.outer(lateral, lateral) + 2 * b.kx * arm**2 * np.outer(yaw, yaw)
        K[y, y] += 1.2e5 * b.conicity / gauge
        K[y, psi] -= 2 * f22
        K[psi, y] += 2 * f11 * b.conicity * gauge / radius
        C[y, y] += 2 * f22 / V
        C[psi, psi] += 2 * f11 * gauge**2 / V
    K[4:, 4:] += np.diag([3.5e5, 4e5])
    C[4:, 4:] += np.diag([4e4, b.yaw_damper])
    Minv = np.linalg.inv(M)
    return np.block([[np.zeros((6, 6)), np.eye(6)], [-Minv @ K, -Minv @ C]])


@case(Bogie(4.5e6, 3.8e6, 0.22, 2.56, 3.0e4, (9.5e6, 8.2e6)), 0.02)
def hunting_speed(bogie, margin):
    def spare_damping(V):
        poles = np.linalg.eigvals(bogie_state_matrix(bogie, V))
        poles = poles[poles.imag > 1e-6]
        return np.min(-poles.real / abs(poles)) - margin

    V = 15.0
    while spare_damping(V + 10) > 0:
        V += 10
        if V > 250:
            raise RuntimeError("no hunting below 900 km/h")
    return 3.6 * optimize.brentq(spare_damping, V, V + 10, xtol=1e-12)


# Bicycles: time over a hilly time-trial course for a pacing plan, with anaerobic reserve.

COURSE_KM = np.linspace(0, 16, 161)
rng = draws(88213, 12)


@case(
    {
        "watts": rng.uniform(275, 335, 8),
        "cda": 0.235,
        "crr": 0.0038,
        "mass": 79.0,
        "wind": np.array([2.2, -1.4]),
    },
    120 + 28 * np.sin(COURSE_KM / 1.3) + 9 * np.sin(COURSE_KM * 2.1),
    np.cumsum(rng.normal(0, 0.15, 160)),
)
def time_trial_pacing(rider, elevation, heading):
    critical_power, w_prime = 295.0, 21000.0
    ds = np.diff(COURSE_KM) * 1000
    slope = np.arctan2(np.diff(elevation), ds)
    rho = 1.225 * np.exp(-elevation[1:] / 8500)
    power = np.repeat(rider["watts"], len(ds) // len(rider["watts"]))
    tailwind = np.stack([np.sin(heading), np.cos(heading)], axis=1) @ rider["wind"]
    resistance = rider["mass"] * 9.81 * (np.sin(slope) + rider["crr"] * np.cos(slope))
    v, clock, reserve = 6.0, 0.0, [w_prime]
    for i, step in enumerate(ds):
        drag, inertia = 0.5 * rho[i] * rider["cda"], (rider["mass"] + 1.2) / (2 * step)
        w = tailwind[i]
        roots = np.roots(
            [
                drag + inertia,
                -2 * drag * w,
                drag * w**2 + resistance[i] - inertia * v**2,
                -0.975 * power[i],
            ]
        )
        v_next = min(roots[np.isreal(roots)].real.max(), 19.5)
        dt = 2 * step / (v + v_next)
        excess = power[i] - critical_power
        if excess > 0:
            reserve.append(reserve[-1] - excess * dt)
        else:
            reserve.append(w_prime - (w_prime - reserve[-1]) * np.exp(excess * dt / w_prime))
        v, clock = v_next, clock + dt
    return clock + 1e-6 * max(0.0, 12000 - min(reserve)) ** 2
