"""Bridges, coasts, mines, solar and fuel cells, cooling, rail, rotors, spacecraft, accelerators."""

import math
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
from scipy import constants, linalg, optimize, special
from scipy.integrate import trapezoid
from scipy.interpolate import CubicSpline, PchipInterpolator
from scipy.spatial.transform import Rotation

from fieldwork import case

rng = np.random.default_rng(4417)


# Bridge engineering: fatigue of a continuous girder under a five-axle lorry


def beam_stiffness(EI, L):
    return (
        EI
        / L**3
        * np.array(
            [
                [12, 6 * L, -12, 6 * L],
                [6 * L, 4 * L**2, -6 * L, 2 * L**2],
                [-12, -6 * L, 12, -6 * L],
                [6 * L, 2 * L**2, -6 * L, 4 * L**2],
            ]
        )
    )


def reservoir_ranges(history):
    top = int(np.argmax(history))
    s = np.concatenate([history[top:], history[: top + 1]])
    s = s[np.r_[True, np.abs(np.diff(s)) > 1e-9]]
    turning = np.r_[True, np.diff(np.sign(np.diff(s))) != 0, True]
    stack, ranges = [], []
    for value in s[turning]:
        stack.append(value)
        while len(stack) >= 3 and abs(stack[-1] - stack[-2]) >= abs(stack[-2] - stack[-3]):
            ranges.append(abs(stack[-2] - stack[-3]))
            del stack[-3:-1]
    return ranges


@case(
    {"spans": np.array([28.0, 41.0, 30.5]), "depth": np.array([1.35, 1.6, 1.4]), "flange": 0.018},
    [(0.0, 70e3), (3.2, 150e3), (8.4, 90e3), (9.7, 90e3), (11.0, 90e3)],
)
def girder_fatigue_damage(girder, axles, per_span=6, lorries=2e7):
    lengths = np.repeat(girder["spans"] / per_span, per_span)
    depth = np.repeat(girder["depth"], per_span)
    inertia = girder["flange"] * depth**2 / 2 + 0.014 * depth**3 / 12
    x = np.insert(np.cumsum(lengths), 0, 0.0)
    ndof = 2 * len(x)
    K = np.zeros((ndof, ndof))
    for e, (I, L) in enumerate(zip(inertia, lengths)):
        K[2 * e : 2 * e + 4, 2 * e : 2 * e + 4] += beam_stiffness(210e9 * I, L)
    free = np.setdiff1d(np.arange(ndof), np.arange(0, ndof, 2 * per_span))
    U = np.zeros((ndof, len(x)))
    U[free] = linalg.solve(K[np.ix_(free, free)], np.eye(ndof)[free, ::2], assume_a="pos")
    e = per_span + per_span // 2
    influence = beam_stiffness(210e9 * inertia[e], lengths[e])[1] @ U[2 * e : 2 * e + 4]
    front = np.linspace(-1.0, x[-1] + 12.0, 160)
    moment = sum(P * np.interp(front - back, x, influence, left=0, right=0) for back, P in axles)
    stress = 0.55 * moment * depth[e] / (2 * inertia[e]) / 1e6
    knee = 0.737 * 71.0
    damage = 0.0
    for ds in reservoir_ranges(stress):
        slope = 3 if ds > knee else 5
        damage += lorries / (5e6 * (knee / ds) ** slope)
    return damage


# Coastal engineering: wave transformation and longshore transport over a barred beach


def wavenumber(omega, h, g=9.81):
    k = omega**2 / g / np.sqrt(np.tanh(omega**2 * h / g))
    for _ in range(30):
        t = np.tanh(k * h)
        dk = (g * k * t - omega**2) / (g * t + g * k * h * (1 - t**2))
        k -= dk
        if np.max(np.abs(dk)) < 1e-13:
            break
    return k


SeaState = namedtuple("SeaState", "Hrms period angle tide gamma")
chainage = np.linspace(520.0, 12.0, 128)
seabed = -0.11 * chainage ** (2 / 3) + 1.1 * np.exp(-(((chainage - 170) / 35) ** 2))


@case(SeaState(1.4, 8.5, 17.0, 0.35, 0.52), chainage, seabed)
def longshore_drift(sea, x, bed):
    rho, g = 1025.0, 9.81
    omega = 2 * np.pi / sea.period
    h = np.maximum(sea.tide - bed, 0.05)
    k = wavenumber(omega, h)
    c = omega / k
    cg = 0.5 * c * (1 + 2 * k * h / np.sinh(2 * k * h))
    theta = np.arcsin(np.sin(np.radians(sea.angle)) * c / c[0])
    H, loss = np.empty_like(h), np.zeros_like(h)
    flux = rho * g * sea.Hrms**2 / 8 * cg[0] * np.cos(theta[0])
    for i in range(len(x)):
        H[i] = math.sqrt(8 * flux / (rho * g * cg[i] * math.cos(theta[i])))
        ratio = H[i] / (sea.gamma * h[i])
        breaking = min(1.0, ratio**2 * (1 - (1 + ratio**2) ** -2.5))
        loss[i] = 3 * math.sqrt(math.pi) / 16 * rho * g / sea.period * H[i] ** 3 / h[i] * breaking
        if i + 1 < len(x):
            flux *= math.exp(-loss[i] * (x[i] - x[i + 1]) / flux)
    orbital = omega * H / (2 * np.sinh(k * h))
    current = loss * np.sin(theta) / c / (rho * 0.01 * orbital * 2 / np.pi)
    stirring = np.hypot(current, math.sqrt(0.018 / 0.003) * orbital)
    load = 1.2e-3 * current * np.clip(stirring - 0.38, 0, None) ** 2.4
    return trapezoid(load[::-1], x[::-1]) * 3600


# Mining: Hardy Cross balance of a ventilation network

airways = [
    ("portal", "A"),
    ("A", "B"),
    ("A", "C"),
    ("B", "C"),
    ("B", "D"),
    ("C", "D"),
    ("D", "portal"),
]
meshes = [{0: 1, 1: 1, 4: 1, 6: 1}, {1: 1, 3: 1, 2: -1}, {4: 1, 5: -1, 3: -1}]


@case(
    (np.array([18.0, 12.0, 10.5, 6.0, 9.0, 11.0, 15.0]), [2900.0, -3.5, -0.06], 0.8),
    np.array([600.0, 850, 1200, 300, 1400, 900, 650]),
    {("B", "D"): 0.42, ("C", "D"): 0.55},
)
def ventilation_cost(design, length, methane):
    area, fan_curve, regulator = design
    perimeter = 4.1 * np.sqrt(area)
    R = 0.012 * length * perimeter / area**3
    R[airways.index(("B", "C"))] += regulator
    fan = np.polynomial.Polynomial(fan_curve)
    fan_slope = fan.deriv()
    Q = np.array([100.0, 55, 45, 5, 50, 50, 100])
    worst = np.inf
    while worst > 1e-11:
        worst = 0.0
        for mesh in meshes:
            drop = sum(s * R[b] * Q[b] * abs(Q[b]) for b, s in mesh.items())
            slope = sum(2 * R[b] * abs(Q[b]) for b in mesh)
            if 6 in mesh:
                drop -= fan(Q[6])
                slope -= fan_slope(Q[6])
            correction = -drop / slope
            for b, s in mesh.items():
                Q[b] += s * correction
            worst = max(worst, abs(correction))
    flow = dict(zip(airways, Q))
    gas = [100 * make / abs(flow[face]) for face, make in methane.items()]
    power = fan(Q[-1]) * Q[-1] / 0.74 / 1000
    driving = 0.09 * 140 * np.dot(area, length)
    return (power * 8760 * 0.13 + driving + 2e6 * max(max(gas) - 0.9, 0) ** 2) / 1e3


# Solar cells: silicon cell with a two-layer coating, from optics to maximum power

nm = np.linspace(350, 1150, 81)
sunlight = nm**-5 / np.expm1(constants.h * constants.c / (nm * 1e-9 * constants.k * 5778))
sunlight *= 790 / trapezoid(sunlight, nm)
silicon = 3.5 + 1.9 * np.exp(-(nm - 350) / 110) + 1j * 0.6 * np.exp(-(nm - 350) / 85)


def reflectance(layers, substrate, wavelength):
    M = np.tile(np.eye(2, dtype=complex), (len(wavelength), 1, 1))
    for n, d in layers:
        phase = 2 * np.pi * n * d / wavelength
        layer = np.array(
            [[np.cos(phase), -1j * np.sin(phase) / n], [-1j * n * np.sin(phase), np.cos(phase)]]
        )
        M = M @ np.moveaxis(layer, -1, 0)
    B = M[:, 0, 0] + M[:, 0, 1] * substrate
    C = M[:, 1, 0] + M[:, 1, 1] * substrate
    return np.abs((B - C) / (B + C)) ** 2


@case(
    {
        "coating": [(1.42, 98.0), (2.25, 61.0)],
        "wafer_um": 170.0,
        "Rs": 0.7,
        "Rsh": 2500.0,
        "log_J0": -12.3,
        "ideality": 1.06,
    },
    nm,
    sunlight,
    silicon,
)
def cell_efficiency(cell, wavelength, irradiance, index, T=298.15):
    alpha = 4 * np.pi * index.imag / (wavelength * 1e-3)
    absorbed = 1 - np.exp(-2.6 * alpha * cell["wafer_um"])
    eqe = 0.95 * (1 - reflectance(cell["coating"], index, wavelength)) * absorbed
    photons = irradiance * wavelength * 1e-9 / (constants.h * constants.c)
    Jph = constants.e * trapezoid(eqe * photons, wavelength) * 1e-4
    J0, Rs, Rsh = 10 ** cell["log_J0"], cell["Rs"], cell["Rsh"]
    nVt = cell["ideality"] * constants.k * T / constants.e

    def current(V):
        scale = nVt * (Rs + Rsh)
        z = Rs * Rsh * J0 / scale * np.exp(Rsh * (Rs * (Jph + J0) + V) / scale)
        return (Rsh * (Jph + J0) - V) / (Rs + Rsh) - nVt / Rs * special.lambertw(z).real

    Voc = nVt * np.log(Jph / J0 + 1)
    best = optimize.minimize_scalar(
        lambda V: -V * current(V), bounds=(0, Voc), method="bounded", options={"xatol": 1e-10}
    )
    return -best.fun / 0.1 * 100


# Fuel cells: fit of a PEM polarisation curve with Springer's membrane


@dataclass
class Membrane:
    thickness_cm: float
    log_exchange: float
    transfer: float
    limiting: float
    contact: float
    humidity: float


def water_uptake(activity):
    if activity <= 1:
        return np.polyval([36.0, -39.85, 17.81, 0.043], activity)
    return 14 + 1.4 * (min(activity, 3) - 1)


load_points = np.array([0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1.0, 1.2, 1.4])
cell_volts = 0.78 - 0.033 * np.log(load_points) - 0.17 * load_points + rng.normal(0, 0.003, 10)


@case(Membrane(0.005, -11.0, 0.85, 1.9, 0.035, 0.72), load_points, cell_volts, 353.15, 1.5)
def polarisation_misfit(mea, currents, measured, T, pressure):
    F, R = 96485.33, 8.31446
    t = T - 273.15
    p_sat = 10 ** (-2.1794 + 0.02953 * t - 9.1837e-5 * t**2 + 1.4454e-7 * t**3)
    p_h2 = pressure - mea.humidity * p_sat
    p_o2 = 0.21 * p_h2
    nernst = 1.229 - 8.5e-4 * (T - 298.15) + R * T / (2 * F) * math.log(p_h2 * math.sqrt(p_o2))
    nodes, weights = np.polynomial.legendre.leggauss(6)
    volts = []
    for j in currents:
        anode, cathode = water_uptake(mea.humidity), water_uptake(mea.humidity + 0.45 * j)
        peclet = 2.5 / 22 * j / F * mea.thickness_cm / (1.8e-3 * 3.8e-6)
        water = anode + (cathode - anode) * np.expm1(peclet * (nodes + 1) / 2) / np.expm1(peclet)
        sigma = (0.005139 * water - 0.00326) * math.exp(1268 * (1 / 303 - 1 / T))
        resistance = mea.thickness_cm / 2 * weights.dot(1 / sigma) + mea.contact
        j0 = math.exp(mea.log_exchange) * p_o2
        activation = R * T / (mea.transfer * F) * math.asinh((j + 0.002) / (2 * j0))
        transport = -0.045 * math.log1p(-j / mea.limiting)
        volts.append(nernst - activation - j * resistance - transport)
    return 1000 * np.sqrt(np.mean(np.square(np.array(volts) - measured)))


# Refrigeration: seasonal performance of an R134a cold store


class Refrigerant:
    def __init__(self, table):
        T, p, hf, hg, vg = np.transpose(table)
        self._logp = CubicSpline(T, np.log(p))
        self.liquid = CubicSpline(T, hf)
        self.vapour = CubicSpline(T, hg)
        self.volume = PchipInterpolator(T, vg)

    def pressure(self, T):
        return np.exp(self._logp(T))


r134a = Refrigerant(
    [
        (-30, 84.4, 160.8, 380.3, 0.2259),
        (-20, 132.7, 173.6, 386.6, 0.1474),
        (-10, 200.6, 186.7, 392.7, 0.0996),
        (0, 292.8, 200.0, 398.6, 0.0693),
        (20, 571.7, 227.5, 409.7, 0.0360),
        (40, 1016.6, 256.4, 419.4, 0.0200),
        (60, 1681.8, 287.5, 426.6, 0.0114),
    ]
)


@case(
    {"UA_evap": 1.6, "UA_cond": 2.3, "swept": 0.0105, "clearance": 0.04, "superheat": 6.0},
    r134a,
    {8.0: 2900, 16.0: 3300, 24.0: 1900, 32.0: 660},
)
def seasonal_cop(plant, fluid, hours_at, room=-2.0):
    def cycle(Te, Tc):
        ratio = fluid.pressure(Tc) / fluid.pressure(Te)
        v = fluid.volume(Te) * (1 + plant["superheat"] / (Te + 273.15))
        flow = plant["swept"] * (1 - plant["clearance"] * (ratio ** (1 / 1.1) - 1)) / v
        work = 1.1 / 0.1 * fluid.pressure(Te) * v * (ratio ** (0.1 / 1.1) - 1) / 0.68
        effect = fluid.vapour(Te) + 0.85 * plant["superheat"] - fluid.liquid(Tc - 3)
        return flow * effect, flow * work

    def balance(temperatures, ambient):
        Te, Tc = temperatures
        cooling, power = cycle(Te, Tc)
        return [
            cooling - plant["UA_evap"] * (room - Te),
            cooling + power - plant["UA_cond"] * (Tc - ambient),
        ]

    guess, delivered, used = [-12.0, 20.0], 0.0, 0.0
    for ambient, hours in sorted(hours_at.items()):
        guess = optimize.fsolve(balance, guess, args=(ambient,), xtol=1e-11)
        cooling, power = cycle(*guess)
        duty = min(1.0, (2.5 + 0.36 * (ambient - room)) / cooling)
        delivered += hours * duty * cooling
        used += hours * duty * (power + 0.55) / (1 - 0.2 * (1 - duty))
    return float(delivered / used)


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


# Spacecraft attitude: a slew on four reaction wheels with an LQR law


def quaternion_rate(q, w):
    return 0.5 * np.append(q[3] * w + np.cross(q[:3], w), -q[:3] @ w)


@case(
    {
        "inertia": np.array([14.0, 11.5, 8.2]),
        "products": np.array([0.4, -0.25, 0.6]),
        "cant": 0.61,
        "weights": (3.0, 20.0),
        "target": np.array([24.0, -11.0, 8.0]),
    },
    0.2,
    0.6,
)
def slew_cost(craft, torque_limit, dt):
    J = np.zeros((3, 3))
    J[np.triu_indices(3, 1)] = craft["products"]
    J = J + J.T + np.diag(craft["inertia"])
    Jinv = linalg.inv(J)
    clock = np.pi / 4 + np.pi / 2 * np.arange(4)
    s, c = math.sin(craft["cant"]), math.cos(craft["cant"])
    axes = np.vstack([c * np.cos(clock), c * np.sin(clock), np.full(4, s)])
    allocate = np.linalg.pinv(axes)
    A, B = np.eye(6, k=3), np.vstack([np.zeros((3, 3)), Jinv])
    Q = np.kron(np.diag(craft["weights"]), np.eye(3))
    gain = B.T @ linalg.solve_continuous_are(A, B, Q, np.eye(3))
    target = Rotation.from_euler("ZYX", craft["target"], degrees=True)
    q, w, h = np.array([0.0, 0, 0, 1]), np.array([0.002, -0.001, 0.0]), np.full(4, 0.1)
    cost = 0.0
    for step in range(30):
        error = (target.inv() * Rotation.from_quat(q)).as_rotvec()
        wheels = allocate @ (gain @ np.hstack([error, w]))
        peak = np.abs(wheels).max()
        if peak > torque_limit:
            wheels *= torque_limit / peak
        w = w + dt * Jinv @ (-axes @ wheels - np.cross(w, J @ w + axes @ h))
        h += dt * wheels
        q = q + dt * quaternion_rate(q, w)
        q /= np.linalg.norm(q)
        cost += dt * (step * dt * error @ error + 5 * wheels @ wheels)
    return cost


# Accelerator physics: natural emittance and tune of a storage-ring cell


class Magnet:
    def __init__(self, length, k=0.0, angle=0.0):
        self.length, self.k, self.h = length, k, angle / length

    def slice(self, n):
        L, K = self.length / n, self.k + self.h**2
        if K == 0:
            return np.array([[1, L, 0], [0, 1, 0], [0, 0, 1]])
        root = math.sqrt(abs(K))
        if K > 0:
            C, S = math.cos(root * L), math.sin(root * L) / root
        else:
            C, S = math.cosh(root * L), math.sinh(root * L) / root
        return np.array([[C, S, self.h * (1 - C) / K], [-K * S, C, self.h * S], [0, 0, 1]])


@case({"kf": 1.15, "kd": -0.8, "gradient": -0.04, "drifts": [0.65, 0.8]}, 2.5, 24)
def ring_emittance(optics, energy_gev, cells, slices=6):
    d1, d2 = (Magnet(length) for length in optics["drifts"])
    bend = Magnet(1.5, optics["gradient"], math.pi / cells)
    half = [Magnet(0.2, optics["kf"]), d1, bend, d2, Magnet(0.2, optics["kd"])]
    line = [(m, m.slice(slices)) for m in half + half[::-1]]
    M = np.linalg.multi_dot([np.linalg.matrix_power(R, slices) for _, R in reversed(line)])
    mu = math.copysign(math.acos(np.trace(M[:2, :2]) / 2), M[0, 1])
    beta, alpha = M[0, 1] / math.sin(mu), (M[0, 0] - M[1, 1]) / (2 * math.sin(mu))
    twiss = np.array([[beta, -alpha], [-alpha, (1 + alpha**2) / beta]])
    eta = np.append(np.linalg.solve(np.eye(2) - M[:2, :2], M[:2, 2]), 1)
    I2 = I4 = I5 = chroma = 0.0
    for magnet, R in line:
        ds = magnet.length / slices
        for _ in range(slices):
            twiss, eta = R[:2, :2] @ twiss @ R[:2, :2].T, R @ eta
            chroma -= magnet.k * twiss[0, 0] * ds / (4 * math.pi)
            if magnet.h:
                curly_h = eta[:2] @ np.linalg.inv(twiss) @ eta[:2]
                I2 += magnet.h**2 * ds
                I4 += eta[0] * magnet.h * (magnet.h**2 + 2 * magnet.k) * ds
                I5 += curly_h * abs(magnet.h) ** 3 * ds
    emittance = 3.832e-13 * (energy_gev / 0.511e-3) ** 2 * I5 / (I2 - I4)
    fractional_tune = (cells * mu / math.tau) % 1
    return emittance * 1e9 + 40 * (fractional_tune - 0.22) ** 2 + 0.1 * (cells * chroma) ** 2
