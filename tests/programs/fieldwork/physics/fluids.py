"""Fluids and flight."""

import bisect
import enum
import math
from collections import namedtuple

import numpy as np
import numpy.linalg as la
from scipy import interpolate, optimize
from scipy.integrate import simpson
from scipy.optimize import brentq

from programs.fieldwork import case, draws


@case(np.array([0.8, 0.02]))
def lattice_boltzmann(params, nx=6, ny=5):
    tau, push = params
    velocities = [(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)]
    c, w = np.array(velocities), np.array([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4)
    opposite = [velocities.index((-a, -b)) for a, b in velocities]
    wall = np.fromfunction(lambda x, y: (y == 0) | (y == ny - 1), (nx, ny))
    f = np.tile(w, (nx, ny, 1))
    for _ in range(8):
        rho = f.sum(-1, keepdims=True)
        u = f @ c / rho + [push, 0]
        cu = 3 * u @ c.T
        bounced = f[wall][:, opposite]
        f += (rho * w * (1 + cu + cu**2 / 2 - 1.5 * (u**2).sum(-1)[..., None]) - f) / tau
        f[wall] = bounced
        for i, shift in enumerate(velocities):
            f[:, :, i] = np.roll(f[:, :, i], shift, axis=(0, 1))
    return u[~wall, 0].mean()


def minmod(a, b):
    return np.where(a * b <= 0, 0.0, np.where(abs(a) < abs(b), a, b))


rng = draws(0, 96)


@case(1 + rng.random(10))
def shallow_water(depth, end=0.2, g=9.81):
    U, t, dx = np.stack([depth, np.zeros_like(depth)]), 0.0, 0.5
    while t < end:
        V = np.pad(U, ((0, 0), (2, 2)), "wrap")
        slope = minmod(V[:, 1:-1] - V[:, :-2], V[:, 2:] - V[:, 1:-1])
        L, R = (V[:, 1:-1] + slope / 2)[:, :-1], (V[:, 1:-1] - slope / 2)[:, 1:]
        speed = np.max(np.abs(U[1] / U[0]) + np.sqrt(g * U[0]))
        FL, FR = (np.array([q, q**2 / h + g * h**2 / 2]) for h, q in (L, R))
        flux = (FL + FR - speed * (R - L)) / 2
        step = min(0.4 * dx / speed, end - t + 1e-12)
        U -= step / dx * np.diff(flux)
        t += step
    return np.var(U[0])


Hull = namedtuple("Hull", "length beam depth fullness kg")


def immersed_section(points, heel, waterline):
    """Area and transverse moment of the part of a heeled section that is under water."""
    c, s = np.cos(heel), np.sin(heel)
    pts = points @ np.array([[c, -s], [s, c]])
    wet = []
    for p, q in zip(pts, np.roll(pts, -1, axis=0)):
        if p[1] <= waterline:
            wet.append(p)
        if (p[1] - waterline) * (q[1] - waterline) < 0:
            wet.append(p + (q - p) * (waterline - p[1]) / (q[1] - p[1]))
    if len(wet) < 3:
        return 0.0, 0.0
    y, z = np.array(wet + wet[:1]).T
    cross = y[:-1] * z[1:] - y[1:] * z[:-1]
    return cross.sum() / 2, np.dot(y[:-1] + y[1:], cross) / 6


@case(Hull(42.0, 9.0, 4.6, 0.28, 3.1), 560.0)
def righting_lever_area(hull, displacement):
    """Area under the GZ curve up to 30 degrees, in metre-radians, at fixed trim."""
    x = np.linspace(-0.5, 0.5, 5) * hull.length
    height = np.array([0.0, 0.08, 0.3, 0.65, 1.0])
    sections = []
    for station in x:
        y = hull.beam / 2 * (1 - 0.8 * (2 * station / hull.length) ** 2) * height**hull.fullness
        starboard = np.column_stack([y, height * hull.depth])
        sections.append(np.vstack([starboard, starboard[:0:-1] * [-1, 1]]))

    def buoyancy(heel, waterline):
        return simpson([immersed_section(sec, heel, waterline) for sec in sections], x=x, axis=0)

    heels = np.deg2rad([0, 10, 20, 30])
    gz = np.zeros_like(heels)
    for i, heel in enumerate(heels[1:], start=1):
        wl = brentq(lambda t: 1.025 * buoyancy(heel, t)[0] - displacement, 0.2, hull.depth)
        volume, moment = buoyancy(heel, wl)
        gz[i] = moment / volume - hull.kg * np.sin(heel)
    return np.trapezoid(gz, heels)


# Sailing: velocity prediction, best upwind speed made good for a keelboat.
SAIL_LIFT = interpolate.PchipInterpolator([0, 15, 27, 50, 80, 180], [0, 0.9, 1.45, 1.5, 1.0, 0])
RESIDUARY = interpolate.CubicSpline(
    [0.0, 0.15, 0.25, 0.3, 0.35, 0.4, 0.45, 0.55], [0, 0.15, 1.1, 2.3, 4.8, 12.5, 29.0, 66.0]
)
Yacht = namedtuple("Yacht", ["lwl", "mass", "sail_area", "draft", "gm", "ce_height"])


def force_balance(unknowns, boat, tws, twa):
    speed, heel = unknowns
    along, across = tws * np.cos(twa) + speed, tws * np.sin(twa) * np.cos(heel)
    aws, awa = np.hypot(along, across), np.arctan2(across, along)
    cl = float(SAIL_LIFT(np.degrees(awa)))
    cd = 0.09 + 0.085 * cl**2
    q = 0.5 * 1.225 * aws**2 * boat.sail_area
    drive = q * (cl * np.sin(awa) - cd * np.cos(awa))
    side = q * (cl * np.cos(awa) + cd * np.sin(awa))
    q_water = 0.5 * 1025 * speed**2
    cf = 0.075 / (np.log10(0.7 * speed * boat.lwl / 1.19e-6) - 2) ** 2
    friction = q_water * cf * 2.9 * np.sqrt(boat.mass / 1025 * boat.lwl)
    waves = 9.81e-3 * boat.mass * RESIDUARY(speed / np.sqrt(9.81 * boat.lwl))
    induced = side**2 / (q_water * np.pi * (0.8 * boat.draft * np.cos(heel)) ** 2)
    righting = 9.81 * boat.mass * boat.gm * np.sin(heel)
    return [drive - friction - waves - induced, side * boat.ce_height - righting]


@case(Yacht(9.6, 5200.0, 62.0, 2.05, 1.25, 6.8), 5.5)
def upwind_vmg(boat, tws):
    guess, vmg = [3.0, 0.25], []
    for twa in np.deg2rad(np.arange(36, 58, 2)):
        guess = optimize.fsolve(force_balance, guess, args=(boat, tws, twa))
        vmg.append(guess[0] * np.cos(twa))
    best = int(np.clip(np.argmax(vmg), 1, len(vmg) - 2))
    left, mid, right = vmg[best - 1 : best + 2]
    return (mid - (right - left) ** 2 / (8 * (left - 2 * mid + right))) / 0.5144


# Aircraft performance: trip fuel of a narrow-body with step climbs.
def standard_atmosphere(h):
    if h < 11000:
        t = 288.15 - 0.0065 * h
        return 101325 * (t / 288.15) ** 5.2559, t
    return 22632 * math.exp(-(h - 11000) / 6341.6), 216.65


def fuel_per_metre(ac, mass, altitude, headwind):
    pressure, t = standard_atmosphere(altitude)
    mach, sweep = ac["mach"], math.cos(math.radians(ac["wing"]["sweep"]))
    qs = 0.7 * pressure * mach**2 * ac["wing"]["area"]
    cl = mass * 9.80665 / qs
    critical = 0.95 / sweep - 0.115 / sweep**2 - cl / (10 * sweep**3) - 0.108
    cd = ac["cd0"] + cl**2 / (math.pi * 0.8 * ac["wing"]["aspect"])
    if mach > critical:
        cd += 20 * (mach - critical) ** 4
    tsfc = 1e-5 * ac["tsfc"] * (1 + 1.2 * mach) * math.sqrt(t / 288.15)
    return tsfc * qs * cd / (mach * math.sqrt(1.4 * 287.05 * t) - headwind)


rng = draws(7741, 2457)


@case(
    {
        "wing": {"area": 122.6, "aspect": 9.5, "sweep": 25.0},
        "cd0": 0.021,
        "mach": 0.78,
        "tsfc": 0.96,
    },
    rng.normal(12, 9, 40),
    61500.0,
)
def trip_fuel(ac, headwinds, landing_mass):
    leg, mass, level = 110e3, landing_mass, 390
    for wind in reversed(headwinds):
        options = {fl: fuel_per_metre(ac, mass, fl * 30.48, wind) for fl in (level, level - 20)}
        level = min(options, key=options.get)
        halfway = mass + 0.5 * leg * options[level]
        mass += leg * fuel_per_metre(ac, halfway, level * 30.48, wind)
    return 1.05 * (mass / 0.975 - landing_mass)


class Phase(enum.Enum):
    BURN = enum.auto()
    COAST = enum.auto()
    DESCENT = enum.auto()


ALTITUDES = [0, 100, 300, 1000, 3000]
DENSITIES = [1.225, 1.213, 1.190, 1.112, 0.909]


def density(altitude):
    i = min(max(bisect.bisect(ALTITUDES, altitude), 1), len(ALTITUDES) - 1)
    w = (altitude - ALTITUDES[i - 1]) / (ALTITUDES[i] - ALTITUDES[i - 1])
    return (1 - w) * DENSITIES[i - 1] + w * DENSITIES[i]


@case({"thrust": 60.0, "drag": 0.002, "chute": 0.15})
def model_rocket(design, h=0.1):
    phase, t, z, v, mass, apogee = Phase.BURN, 0.0, 0.0, 0.0, 1.2, None
    while phase is not Phase.DESCENT or z > 0:
        area = design["chute" if phase == Phase.DESCENT else "drag"]
        force = -9.81 * mass - math.copysign(0.5 * density(z) * area * v**2, v)
        if phase is Phase.BURN:
            force += design["thrust"]
            mass -= 0.1 * h
            if t > 1.45:
                phase = Phase.COAST
        elif phase is Phase.COAST and v < 0:
            phase, apogee = Phase.DESCENT, z
        v += h * force / mass
        z += h * v
        t += h
    return apogee + v


@case({"chord": np.linspace(1.2, 0.6, 6), "twist": np.linspace(2.0, -1.0, 6)})
def lifting_line(wing, span=8.0, alpha=4.0):
    chord, twist = wing["chord"], np.deg2rad(wing["twist"] + alpha)
    N = chord.size
    theta = np.linspace(np.pi / 2, 0, N, endpoint=False)
    orders = range(1, 2 * N, 2)
    mu = np.pi * chord / (2 * span)
    lhs = np.column_stack([np.sin(n * theta) * (1 + n * mu / np.sin(theta)) for n in orders])
    A, *_ = la.lstsq(lhs, mu * twist, rcond=None)
    area = -np.trapezoid(chord, span * np.cos(theta)[::-1]) * -1
    aspect = span**2 / abs(area)
    lift = np.pi * aspect * A[0]
    delta = sum(n * (a / A[0]) ** 2 for n, a in zip(orders[1:], A[1:]))
    drag = 0.008 + lift**2 * (1 + delta) / (np.pi * aspect)
    return lift / drag


# Helicopter rotors: power of a trimmed rotor in forward flight


def aerofoil(alpha, mach):
    slope = 5.7 / np.sqrt(1 - np.minimum(mach, 0.85) ** 2)
    cl = 1.45 * np.tanh(slope * alpha / 1.45)
    cd = 0.0087 - 0.0216 * alpha + 0.4 * alpha**2
    return cl, cd + np.where(mach > 0.72, 12.5 * (mach - 0.72) ** 3, 0.0)


@case(
    {"chord": np.array([0.56, 0.54, 0.36]), "twist": -11.0, "radius": 8.1, "rpm": 258.0}, 74e3, 55.0
)
def trimmed_rotor_power(rotor, weight, speed, rho=1.18, blades=4):
    R = rotor["radius"]
    tip = rotor["rpm"] * np.pi / 30 * R
    edges = np.linspace(0.28, 1.0, 17)
    r, psi = np.meshgrid((edges[1:] + edges[:-1]) / 2, np.deg2rad(np.arange(0, 360, 15)))
    chord = np.interp(r, [0.28, 0.8, 1.0], rotor["chord"])
    tilt = np.arctan2(0.5 * rho * speed**2 * 2.4, weight)
    mu, ct = speed * np.cos(tilt) / tip, weight / (rho * np.pi * R**2 * tip**2)
    lam = optimize.fixed_point(
        lambda v: mu * np.tan(tilt) + ct / (2 * np.hypot(mu, v)), 0.03, xtol=1e-12
    )
    skew = np.tan(np.arctan2(mu, lam) / 2)
    ut = r + mu * np.sin(psi)
    up = lam + (lam - mu * np.tan(tilt)) * skew * r * np.cos(psi)
    phi, U = np.arctan2(up, ut), tip * np.sqrt(ut**2 + up**2)

    def loads(controls):
        collective, lateral, longitudinal = controls
        pitch = collective + np.deg2rad(rotor["twist"]) * (r - 0.75)
        pitch += lateral * np.cos(psi) + longitudinal * np.sin(psi)
        cl, cd = aerofoil(pitch - phi, U / 340.0)
        q = 0.5 * rho * U**2 * chord * R * np.diff(edges) * blades
        lift = q * (cl * np.cos(phi) - cd * np.sin(phi))
        drag = q * (cl * np.sin(phi) + cd * np.cos(phi))
        hub = np.stack([lift, lift * r * np.sin(psi), lift * r * np.cos(psi)]).sum(axis=2).mean(1)
        return hub / weight - [1, 0, 0], (drag * r).sum(axis=1).mean() * tip

    controls = np.array([0.14, 0.0, -0.05])
    for _ in range(25):
        error, power = loads(controls)
        if np.linalg.norm(error) < 1e-12:
            break
        jacobian = np.column_stack(
            [(loads(controls + d)[0] - error) / 1e-5 for d in 1e-5 * np.identity(3)]
        )
        controls -= np.linalg.solve(jacobian, error)
    return power / 1e3
