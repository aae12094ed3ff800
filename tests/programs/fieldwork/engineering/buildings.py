"""Heating, light, ventilation, water mains and safety."""

import math
from collections import defaultdict, deque, namedtuple
from dataclasses import dataclass, field

import numpy as np
import scipy.linalg as sla
from scipy import linalg, optimize
from scipy.interpolate import CubicSpline, PchipInterpolator

from programs.fieldwork import case, draws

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
rng = draws(88213, 0)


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


# building physics


@dataclass(frozen=True)
class WallLayer:
    thickness: float
    conductivity: float
    heat_capacity: float

    @property
    def resistance(self):
        return self.thickness / self.conductivity


weather_hours = np.arange(96)
rng = draws(4, 145)
outdoor_air = 3 + 5 * np.sin(2 * np.pi * (weather_hours - 9) / 24) + rng.normal(0, 0.5, 96)
facade_sun = np.maximum(0, 420 * np.sin(2 * np.pi * (weather_hours - 6) / 24) - 120)
cavity_wall = [
    WallLayer(0.015, 0.5, 1.3e6),
    WallLayer(0.14, 0.9, 1.6e6),
    WallLayer(0.12, 0.036, 4e4),
    WallLayer(0.1, 0.77, 1.4e6),
]


@case({"wall": cavity_wall, "ach": 0.6, "g_value": 0.55, "u_window": 1.3}, outdoor_air, facade_sun)
def heating_demand(room, t_out, sun):
    """Heat (kWh) a proportional thermostat delivers over three days, after one of warm-up."""
    wall_area, window_area, volume = 48.0, 7.0, 90.0
    capacity, resistance = [5 * 1206.0 * volume], [0.13]
    for layer in room["wall"]:
        capacity.append(layer.heat_capacity * layer.thickness * wall_area)
        resistance[-1] += layer.resistance / 2
        resistance.append(layer.resistance / 2)
    n = len(capacity)
    K, B = np.zeros((n, n)), np.zeros((n, 2))
    for i, r in enumerate(resistance[:-1]):
        K[i : i + 2, i : i + 2] += wall_area / r * np.array([[1, -1], [-1, 1]])
    B[0] = 0.335 * room["ach"] * volume + room["u_window"] * window_area, 1.0
    B[-1, 0] = wall_area / (resistance[-1] + 0.04)
    K[np.diag_indices(n)] += B[:, 0]
    system = np.block([[-K, B], [np.zeros((2, n + 2))]])
    system[:n] /= np.array(capacity)[:, None]
    step = linalg.expm(900.0 * system)[:n]
    T = np.linspace(19.0, 5.0, n)
    delivered = []
    for hour, (ambient, irradiance) in enumerate(zip(t_out, sun)):
        setpoint = 21.0 if 6 <= hour % 24 < 22 else 16.0
        for _ in range(4):
            heater = float(np.clip(600.0 * (setpoint - T[0]), 0.0, 1800.0))
            gains = heater + 120.0 + room["g_value"] * window_area * irradiance
            T = step @ np.concatenate((T, [ambient, gains]))
            delivered.append(heater)
    return math.fsum(delivered[96:]) * 0.25 / 1000


# water networks

MAINS = [
    ("tower", "A", 900),
    ("A", "B", 650),
    ("A", "C", 500),
    ("B", "D", 520),
    ("C", "D", 700),
    ("C", "E", 450),
    ("D", "F", 480),
    ("E", "F", 720),
    ("works", "F", 1500),
]
JUNCTIONS = {
    "A": (22, 0.012),
    "B": (27, 0.02),
    "C": (20, 0.016),
    "D": (31, 0.024),
    "E": (25, 0.014),
    "F": (29, 0.018),
}


def head_loss(flow, length, diameter, roughness):
    velocity = flow / (np.pi * diameter**2 / 4)
    reynolds = np.abs(velocity) * diameter / 1.14e-6
    turbulent = 0.25 / np.log10(roughness / (3.7 * diameter) + 5.74 / reynolds**0.9) ** 2
    friction = np.where(reynolds < 2000, 64 / reynolds, turbulent)
    return friction * length / diameter * velocity * np.abs(velocity) / 19.62


@case(
    (
        np.array([0.3, 0.2, 0.2, 0.15, 0.12, 0.15, 0.1, 0.1, 0.2]),
        4e-4,
        {"tower": 68.0, "works": 62.0},
    ),
    MAINS,
    JUNCTIONS,
)
def network_resilience(design, pipes, junctions):
    """Todini's resilience index, with flows from the global gradient algorithm."""
    diameter, roughness, sources = design
    column = {name: j for j, name in enumerate(junctions)}
    elevation, demand = np.array(list(junctions.values())).T
    length = np.array([pipe[2] for pipe in pipes], dtype=float)
    incidence, fixed = np.zeros((len(pipes), len(column))), np.zeros(len(pipes))
    for i, (start, end, _) in enumerate(pipes):
        for node, sign in ((start, -1), (end, 1)):
            if node in sources:
                fixed[i] += sign * sources[node]
            else:
                incidence[i, column[node]] = sign
    flow = 0.3 * np.pi * diameter**2 / 4
    for _ in range(60):
        loss = head_loss(flow, length, diameter, roughness)
        conductance = flow / (2 * loss)
        free = flow - conductance * (loss + fixed)
        head = np.linalg.solve((incidence.T * conductance) @ incidence, incidence.T @ free - demand)
        flow, old = free - conductance * (incidence @ head), flow
        if np.linalg.norm(flow - old, np.inf) < 1e-13:
            break
    else:
        raise RuntimeError("hydraulics did not balance")
    required = elevation + 20.0
    return demand @ (head - required) / (-fixed @ flow - demand @ required)


Component = namedtuple("Component", ["failure_rate", "repair_hours"])


@case(
    {
        "units": {
            "pump_a": Component(2.1e-4, 30.0),
            "pump_b": Component(3.4e-4, 42.0),
            "grid": Component(1.1e-4, 6.0),
            "diesel": Component(9e-4, 55.0),
            "valve": Component(2e-6, 12.0),
        },
        "beta": 0.06,
        "load_share": 1.8,
    },
    [{"pump_a", "pump_b"}, {"grid", "diesel"}, {"valve"}],
    8760.0,
)
def cooling_loss_probability(plant, cut_sets, mission):
    """Markov model with one repair crew, load sharing and common-cause pump failure."""
    units, pumps = plant["units"], frozenset({"pump_a", "pump_b"})
    index = {"lost": 0, frozenset(): 1}
    rates = defaultdict(float)
    queue = deque([frozenset()])
    while queue:
        down = queue.popleft()
        moves = []
        for name, unit in units.items():
            if name not in down:
                stress = plant["load_share"] if name in pumps and down & pumps else 1.0
                moves.append((down | {name}, stress * unit.failure_rate))
        if not down & pumps:
            shared = math.sqrt(math.prod(units[name].failure_rate for name in sorted(pumps)))
            moves.append((down | pumps, plant["beta"] * shared))
        if down:
            quickest = min(down, key=lambda name: units[name].repair_hours)
            moves.append((down - {quickest}, 1 / units[quickest].repair_hours))
        for state, rate in moves:
            if any(cut <= state for cut in cut_sets):
                state = "lost"
            elif state not in index:
                index[state] = len(index)
                queue.append(state)
            rates[index[down], index[state]] += rate
    Q = np.zeros((len(index), len(index)))
    for (i, j), rate in rates.items():
        Q[i, j] = rate
    np.fill_diagonal(Q, -Q.sum(axis=1))
    return math.log10(sla.expm(Q * mission)[1, 0])


@dataclass
class Battery:
    capacity: float
    power: float
    charge: float = 0.0
    cycles: list = field(default_factory=list)

    def exchange(self, wanted):
        limited = sorted([-self.power, wanted, self.power])[1]
        before = self.charge
        self.charge = min(self.capacity, max(0.0, before + limited))
        self.cycles.append(abs(self.charge - before))
        return self.charge - before

    @property
    def wear(self):
        return sum(depth**1.5 for depth in self.cycles) / self.capacity


TARIFF = {range(7): 0.1, range(7, 17): 0.2, range(17, 24): 0.35}
rng = draws(0, 1986)


@case({"panels": 4.3, "capacity": 6.1, "power": 1.7}, rng.uniform(0.3, 2, 48))
def home_energy(system, load):
    battery = Battery(system["capacity"], system["power"])
    bill = 0
    for t, demand in enumerate(load):
        _, hour = divmod(t, 24)
        surplus = system["panels"] * max(math.sin(math.pi * (hour - 6) / 12), 0) - demand
        grid = battery.exchange(surplus) - surplus
        price = next(p for hours, p in TARIFF.items() if hour in hours)
        bill += grid * (price if grid > 0 else 0.05)
    return bill + 0.1 * battery.wear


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


# Elevators: up-peak round trip with jerk-limited flights, and the wait in the lobby.


@dataclass(frozen=True)
class Lift:
    speed: float
    acceleration: float
    jerk: float
    door_time: float
    transfer_time: float

    def flight(self, d):
        v, a, j = self.speed, self.acceleration, self.jerk
        if d >= v**2 / a + v * a / j:
            return d / v + v / a + a / j
        if d >= 2 * a**3 / j**2:
            return a / j + math.sqrt((a / j) ** 2 + 4 * d / a)
        return (32 * d / j) ** (1 / 3)


def round_trip(lift, load, share, level):
    skip = np.exp(-load * share)
    total = 2 * load * lift.transfer_time
    stops_at = np.r_[1.0, 1 - skip]
    for i in range(len(level)):
        for k in range(i + 1, len(level)):
            leg = stops_at[i] * stops_at[k] * np.prod(skip[i : k - 1])
            total += leg * (lift.flight(level[k] - level[i]) + lift.door_time)
        if i > 0:
            highest = stops_at[i] * np.prod(skip[i:])
            total += highest * (lift.flight(level[i]) + lift.door_time)
    return total


rng = draws(88213, 0)


@case(
    (Lift(2.5, 1.0, 1.4, 5.6, 1.1), rng.uniform(45, 85, 12)),
    np.r_[0.0, 5.2 + 3.7 * np.arange(12)],
    4,
)
def up_peak_waiting_time(design, level, cars):
    lift, population = design
    arrivals = 0.12 * population.sum() / 300
    share = population / population.sum()
    load = optimize.newton(
        lambda p: arrivals * round_trip(lift, p, share, level) / cars - p, 10.0, tol=1e-11
    )
    interval = load / arrivals
    utilisation = load / 17
    return interval * (0.4 if utilisation < 0.5 else 0.4 + (1.8 * utilisation - 0.9) ** 2)
