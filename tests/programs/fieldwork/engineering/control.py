"""Control, robots and spacecraft."""

import functools
import math
import operator
from collections import deque
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from scipy import linalg, signal
from scipy.spatial.transform import Rotation

from programs.fieldwork import case, draws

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


rng = draws(88213, 58)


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


@dataclass
class TUNED_PID:
    kp: float
    ki: float
    kd: float
    limit: float = 4.0

    def __post_init__(self):
        self.reset()

    def reset(self):
        self._integral, self._last = 0.0, None

    def __call__(self, error, h):
        slope = 0.0 if self._last is None else (error - self._last) / h
        self._last = error
        raw = self.kp * error + self.ki * self._integral + self.kd * slope
        if abs(raw) < self.limit:
            self._integral += error * h
        return float(np.clip(raw, -self.limit, self.limit))


@case(np.array([5.0, 1.0, 0.6]))
def tuned_controller(gains, h=0.05):
    controller = TUNED_PID(*gains)
    A, B = np.array([[0, 1], [-1, -0.4]]), np.array([[0], [1]])
    x = np.zeros((2, 1))
    log = {"t": [], "y": [], "u": []}
    for k in range(60):
        u = controller(1 - x[0, 0], h)
        x = x + h * (A @ x + B * u)
        for key, value in zip(log, (k * h, x[0, 0], u)):
            log[key].append(value)
    t, y, u = (np.asarray(log[key]) for key in "tyu")
    return np.trapezoid(t * np.abs(1 - y), t) + 1e-3 * np.sum(np.diff(u) ** 2)


@case(np.array([1.0, 0.3, 0.2]))
def regulator(weights, h=0.1):
    A = np.block([[np.eye(2), h * np.eye(2)], [np.zeros((2, 2)), np.eye(2)]])
    B = np.vstack((np.zeros((2, 2)), h * np.eye(2)))
    Q = linalg.block_diag(weights[0] * np.eye(2), weights[1] * np.eye(2))
    R = weights[2] * np.eye(2)
    P, gains = Q, deque()
    for _ in range(15):
        K = np.linalg.inv(R + B.T @ P @ B) @ B.T @ P @ A
        P = Q + A.T @ P @ (A - B @ K)
        gains.appendleft(K)
    x, effort = np.array([1.0, -1, 0, 0]), 0
    for K in gains:
        u = np.clip(-K @ x, -1.5, 1.5)
        effort += u @ u
        x = A @ x + B @ u
    return x @ x + 0.01 * effort


# Launch trajectories: two-stage ascent with a pitch kick and linear tangent steering.
MU, R_EARTH = 3.986004e14, 6.378137e6


def ascent_rates(t, y, thrust, isp, pitch):
    r, v, mass = y[:2], y[2:4], y[4]
    radius = np.linalg.norm(r)
    up = r / radius
    east = np.array([-up[1], up[0]])
    air = v - 408.0 * east
    speed = np.linalg.norm(air)
    rho = 1.225 * np.exp((R_EARTH - radius) / 7500)
    cd = np.interp(speed / 310, [0, 0.8, 1.2, 3, 8], [0.3, 0.32, 0.62, 0.35, 0.22])
    angle = pitch(t)
    axis = air / speed if angle is None else np.sin(angle) * up + np.cos(angle) * east
    accel = (thrust * axis - 0.5 * rho * speed * cd * 10.5 * air) / mass - MU * up / radius**2
    return np.concatenate([v, accel, [-thrust / (9.80665 * isp)]])


@case(np.array([1.5, 0.42, -0.0013, 296.0, 346.0, 13.0]), [(7.4e6, 395e3), (9.5e5, 104e3)])
def insertion_error(x, stages):
    kick, tan0, tan_rate, isp1, isp2, payload = x
    (thrust1, fuel1), (thrust2, fuel2) = stages
    burn1, burn2 = 9.80665 * isp1 * fuel1 / thrust1, 9.80665 * isp2 * fuel2 / thrust2
    phases = [
        (25.0, thrust1, isp1, lambda t: np.radians(90 - kick * t / 25), 0.0),
        (burn1 - 25, thrust1, isp1, lambda t: None, 26e3),
        (burn2, thrust2, isp2, lambda t: np.arctan(tan0 + tan_rate * t), 0.0),
    ]
    y = np.array([R_EARTH, 0, 1.0, 408.0, 533e3 + 1e3 * payload])
    for duration, *engine, jettison in phases:
        times, h = np.linspace(0, duration, 40, endpoint=False, retstep=True)
        for t in times:
            k1 = ascent_rates(t, y, *engine)
            k2 = ascent_rates(t + h / 2, y + h / 2 * k1, *engine)
            k3 = ascent_rates(t + h / 2, y + h / 2 * k2, *engine)
            k4 = ascent_rates(t + h, y + h * k3, *engine)
            y = y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        y[4] -= jettison
    r, v = y[:2], y[2:4]
    sma = 1 / (2 / np.linalg.norm(r) - v @ v / MU)
    ecc = np.linalg.norm((v @ v / MU - 1 / np.linalg.norm(r)) * r - (r @ v) * v / MU)
    perigee, apogee = (sma * (1 + np.array([-ecc, ecc])) - R_EARTH) / 1e3
    return math.hypot(perigee - 200, apogee - 420)


# robotics


class Link(NamedTuple):
    a: float
    alpha: float
    d: float
    mass: float

    def transform(self, theta):
        ct, st, ca, sa = np.cos(theta), np.sin(theta), np.cos(self.alpha), np.sin(self.alpha)
        return np.array(
            [
                [ct, -st * ca, st * sa, self.a * ct],
                [st, ct * ca, -ct * sa, self.a * st],
                [0, sa, ca, self.d],
                [0, 0, 0, 1],
            ]
        )


def arm_frames(links, q):
    frames = [np.identity(4)]
    for link, angle in zip(links, q):
        frames.append(frames[-1] @ link.transform(angle))
    return np.array(frames)


def point_jacobian(frames, point, n_joints):
    J = np.zeros((3, len(frames) - 1))
    J[:, :n_joints] = np.cross(frames[:n_joints, :3, 2], point - frames[:n_joints, :3, 3]).T
    return J


@case(
    [
        Link(0.05, 1.57, 0.33, 4.2),
        Link(0.42, 0.02, 0.03, 5.5),
        Link(0.36, -0.03, -0.02, 2.6),
        Link(0.14, 1.55, 0.08, 1.1),
    ],
    [(0.6, 0.1, 0.5), (0.5, 0.35, 0.3), (0.3, 0.5, 0.65)],
    2.0,
)
def pick_and_place_effort(links, waypoints, payload):
    """Holding torque and dexterity at waypoints reached by damped least-squares IK."""
    q = np.array([0.1, 0.9, -1.2, -0.3])
    cost = 0.0
    for target in waypoints:
        for _ in range(100):
            frames = arm_frames(links, q)
            tool = frames[-1, :3, 3]
            J = point_jacobian(frames, tool, len(links))
            error = np.subtract(target, tool)
            if error @ error < 1e-24:
                break
            q += np.clip(J.T @ np.linalg.solve(J @ J.T + 1e-3 * np.eye(3), error), -0.3, 0.3)
        torque = 9.81 * payload * J[2]
        for i, link in enumerate(links, start=1):
            centre = frames[i - 1 : i + 1, :3, 3].mean(axis=0)
            torque += 9.81 * link.mass * point_jacobian(frames, centre, i)[2]
        singular = np.linalg.svd(J, compute_uv=False)
        cost += np.sum((torque / [60, 90, 45, 12]) ** 2) + 0.05 * singular[0] / singular[-1]
    return cost


class Quaternion(NamedTuple):
    w: float
    v: np.ndarray

    def __mul__(self, other):
        return Quaternion(
            self.w * other.w - np.dot(self.v, other.v),
            self.w * other.v + other.w * self.v + np.cross(self.v, other.v),
        )

    @classmethod
    def about(cls, axis, angle):
        return cls(np.cos(angle / 2), np.sin(angle / 2) * np.asarray(axis, float))

    def rotate(self, point):
        return (self * Quaternion(0.0, point) * Quaternion(self.w, -self.v)).v


@dataclass
class Joint:
    axis: tuple
    offset: np.ndarray
    limits: tuple = (-1.0, 1.0)
    children: list = field(default_factory=list)


ARM = [Joint(tuple(np.eye(3)[k % 3]), np.array([0.1 * k, 0, 0.4])) for k in range(5)]


@case(np.array([0.3, -1.2, 0.7, 0.1, 1.4]), ARM, np.array([0.5, 0.3, 1.0]))
def inverse_kinematics(angles, arm, goal):
    turns = [Quaternion.about(joint.axis, q) for joint, q in zip(arm, angles, strict=True)]
    tip, penalty = np.zeros(3), 0
    for k, joint in enumerate(arm):
        tip += functools.reduce(operator.mul, turns[: k + 1]).rotate(joint.offset)
        low, high = joint.limits
        penalty += max(0, low - angles[k], angles[k] - high) ** 2
    return math.dist(tip, goal) + 10 * penalty


@case({"kv": np.array([2.0, 1.1, 0.6]), "flow": 1.3})
def distillation_control(design, trays=5):
    results = SimpleNamespace(purity=[], effort=0)
    x = np.linspace(0.9, 0.1, trays)
    errors = np.zeros(3)
    for minute in range(30):
        feed = {0: 0.5, 10: 0.6, 20: 0.45}.get(minute, None) or feed  # noqa: F821
        errors = np.append(0.92 - x[0], errors[:-1])
        reflux = np.clip(design["flow"] + design["kv"].dot(errors), 0.5, 3).item()
        y = 2.5 * x / (1 + 1.5 * x)
        dx = np.empty(trays)
        dx[0] = (reflux + 0.5) * (y[1] - x[0])
        for k in range(1, trays - 1):
            dx[k] = reflux * (x[k - 1] - x[k]) + (reflux + 0.5) * (y[k + 1] - y[k])
        dx[-1] = (reflux + 1) * (x[-2] - x[-1]) + (reflux + 0.5) * (x[-1] - y[-1])
        dx[trays // 2] += feed - x[trays // 2]
        x += 0.1 * dx
        results.purity.append(x[0])
        results.effort += reflux**2
    return np.mean(results.purity[-10:]) - 1e-3 * results.effort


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
