"""`Rotation` and `Slerp`, as unit quaternions with the scalar part last."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from transpile.definitions.stand_ins import stand_in, stands_for
from transpile.ops.common import only
from transpile.ops.registry import (
    CLASS_METHODS,
    OBJECT_METHODS,
    as_written,
    defines,
    is_stand_in,
    static,
)

# Where the versions of SciPy differ.
_ORTHOGONALISES = bool(Rotation.from_matrix([[1, 0, 0], [0, 0, -2], [0, 1, 0]]).as_quat()[0] > 0.7)
_ANGLES_ON_LAST_AXIS = Rotation.from_euler("z", [0.0]).single
_SMALL = 1e-6  # of a squared angle, below which a series stands in for 0 / 0


def _quaternion(rotation):
    if is_stand_in(rotation):
        return rotation._q
    return as_written((rotation, "as_quat"), (float, 1 if static(rotation.single) else 2))


def _rotation(q):
    return stand_in(Rotation)(q)


def _unit(q):
    return q / np.linalg.norm(q, axis=-1, keepdims=True)


def _product(p, q):
    u, s, v, t = p[..., :3], p[..., 3:], q[..., :3], q[..., 3:]
    scalar = s * t - np.sum(u * v, axis=-1, keepdims=True)
    return np.concatenate([s * v + t * u + np.cross(u, v), scalar], axis=-1)


def _canonical(q):
    """The one of `q` and `-q` whose first nonzero part, of w, x, y and z, is positive."""
    return q * np.sign(np.sign(q) @ np.array([4, 2, 1, 8]))[..., None]


def _vectors(v, size):
    v = np.asarray(v, float)
    if v.shape[-1] != size:
        raise ValueError("The last axis has the wrong length for a rotation.")
    return v


def _matrix(rows):
    return np.stack([np.stack(row, axis=-1) for row in rows], axis=-2)


def _axes(seq):
    seq = static(seq)
    if not (0 < len(seq) < 4 and (seq.strip("xyz") == "" or seq.strip("XYZ") == "")):
        raise ValueError("Expected up to three axes, all from 'xyz' or all from 'XYZ'.")
    axes = ["xyz".index(letter) for letter in seq.lower()]
    if any(a == b for a, b in zip(axes, axes[1:])):
        raise ValueError("Expected consecutive axes to be different")
    return axes, seq.isupper()


def _euler(q, axes, intrinsic):
    """By the half angles of Bernardes and Viollet (2022)."""
    i, j, last = axes[::-1] if intrinsic else axes
    k = 3 - i - j
    sign = 1 if (j - i) % 3 == 1 else -1
    a, b, c, d = q[..., 3], q[..., i], q[..., j], sign * q[..., k]
    if i != last:
        a, b, c, d = a - c, b + d, c + a, d - b
    middle = 2 * np.arctan2(np.hypot(c, d), np.hypot(a, b))
    mean, half = np.arctan2(b, a), np.arctan2(d, c)
    flat, upturned = middle <= 1e-7, middle >= np.pi - 1e-7
    # In gimbal lock, the last angle of the sequence is 0.
    way = 1 if intrinsic else -1
    mean, half = np.where(upturned, way * half, mean), np.where(flat, way * mean, half)
    first, third = mean - half, mean + half
    if i != last:
        middle, third = middle - np.pi / 2, sign * third
    angles = np.stack([third, middle, first] if intrinsic else [first, middle, third], axis=-1)
    return angles - 2 * np.pi * np.sign(angles) * (abs(angles) > np.pi)


@stands_for(Rotation)
class Quaternions:
    def __init__(self, q):
        self._q, self.single = q, q.ndim == 1

    def _recipe(self):
        return Rotation, self._q

    def as_quat(self, canonical=False, *, scalar_first=False):
        q = _canonical(_quaternion(self)) if static(canonical) else np.array(_quaternion(self))
        return np.roll(q, 1, -1) if static(scalar_first) else q

    def as_matrix(self):
        q = _quaternion(self)
        x, y, z, w = q[..., 0], q[..., 1], q[..., 2], q[..., 3]
        halves = [
            [0.5 - y * y - z * z, x * y - z * w, x * z + y * w],
            [x * y + z * w, 0.5 - x * x - z * z, y * z - x * w],
            [x * z - y * w, y * z + x * w, 0.5 - x * x - y * y],
        ]
        return 2 * _matrix(halves)

    def as_rotvec(self, degrees=False):
        q = _canonical(_quaternion(self))
        square = np.sum(q[..., :3] ** 2, axis=-1, keepdims=True)
        sine = np.sqrt(np.where(square < _SMALL, 1, square))
        series = 1 + square / 6 + 3 / 40 * square**2
        v = 2 * q[..., :3] * np.where(square < _SMALL, series, np.arctan2(sine, q[..., 3:]) / sine)
        return np.rad2deg(v) if static(degrees) else v

    def as_mrp(self):
        q = _quaternion(self)
        return np.where(q[..., 3:] < 0, -q[..., :3], q[..., :3]) / (1 + abs(q[..., 3:]))

    def as_euler(self, seq, degrees=False):
        only("the number of axes", len(seq), 3)
        angles = _euler(_quaternion(self), *_axes(seq))
        return np.rad2deg(angles) if static(degrees) else angles

    def magnitude(self):
        q = _quaternion(self)
        return 2 * np.arctan2(np.linalg.norm(q[..., :3], axis=-1), abs(q[..., 3]))

    def apply(self, vectors, inverse=False):
        matrix, v = self.as_matrix(), _vectors(vectors, 3)
        matrix = matrix if static(inverse) else matrix.mT
        return v @ matrix if matrix.ndim == 2 else (v[..., None, :] @ matrix)[..., 0, :]

    def inv(self):
        return _rotation(_quaternion(self) * np.array([-1, -1, -1, 1]))

    def __mul__(self, other):
        return _rotation(_unit(_product(_quaternion(self), _quaternion(other))))

    def __pow__(self, n):
        q = _quaternion(self)
        if n == 1 or n == -1:  # SciPy keeps the sign of the quaternion
            q = q * np.sign(n * np.array([1.0, 1, 1, n]))
            rest = from_rotvec(Rotation, (n - np.sign(n)) * self.as_rotvec())
            return _rotation(_product(q, rest._q))
        return from_rotvec(Rotation, n * self.as_rotvec())

    def __len__(self):
        if static(self.single):
            raise TypeError("Single rotation has no len().")
        return len(_quaternion(self))

    def __getitem__(self, indexer):
        if static(self.single):
            raise TypeError("Single rotation is not subscriptable.")
        return _rotation(np.array(_quaternion(self)[indexer]))

    def __iter__(self):
        for k in range(len(self)):
            yield self[k]


OBJECT_METHODS[Rotation, "__iter__"] = Quaternions.__iter__  # older ones iterate by index


def _constructor(function: Any) -> Any:
    CLASS_METHODS[Rotation, function.__name__] = function
    return function


@_constructor
def from_quat(cls, quat, *, scalar_first=False):
    q = _vectors(quat, 4)
    if np.any(np.all(q == 0, axis=-1)):
        raise ValueError("Found zero norm quaternions in `quat`.")
    return _rotation(_unit(np.roll(q, -1, -1) if static(scalar_first) else q))


@_constructor
def identity(cls, num=None):
    return _rotation(np.zeros(4 if num is None else (num, 4)) + np.array([0, 0, 0, 1]))


@_constructor
def from_rotvec(cls, rotvec, degrees=False):
    v = np.deg2rad(_vectors(rotvec, 3)) if static(degrees) else _vectors(rotvec, 3)
    square = np.sum(v**2, axis=-1, keepdims=True)
    small = square < _SMALL
    angle = np.sqrt(np.where(small, 1, square))
    sine = np.where(small, 0.5 - square / 48 + square**2 / 3840, np.sin(angle / 2) / angle)
    cosine = np.where(small, 1 - square / 8 + square**2 / 384, np.cos(angle / 2))
    return _rotation(np.concatenate([sine * v, cosine], axis=-1))


@_constructor
def from_mrp(cls, mrp):
    v = _vectors(mrp, 3)
    square = np.sum(v**2, axis=-1, keepdims=True)
    return _rotation(np.concatenate([2 * v, 1 - square], axis=-1) / (1 + square))


@_constructor
def from_euler(cls, seq, angles, degrees=False):
    (axes, intrinsic), angles, q = _axes(seq), np.asarray(angles, float), None
    if angles.ndim == 0 or (angles.ndim == 1 and len(axes) == 1 and not _ANGLES_ON_LAST_AXIS):
        angles = angles[..., None]
    halves = _vectors(angles, len(axes)) * (np.pi / 360 if static(degrees) else 0.5)
    for k, axis in enumerate(axes):
        half = halves[..., k : k + 1]
        turn = np.sin(half) * np.eye(4)[axis] + np.cos(half) * np.eye(4)[3]
        q = turn if q is None else _product(q, turn) if intrinsic else _product(turn, q)
    return _rotation(q)


def _nearest_orthogonal(matrix):
    """By Newton's iteration, which unlike the SVD is smooth at an orthogonal matrix."""
    if not np.all(np.linalg.det(matrix) > 0):
        raise ValueError("Found non-positive determinant in a rotation matrix.")
    nearest = matrix
    while np.max(abs(nearest @ nearest.mT - np.eye(3)), initial=0) > 1e-6:
        nearest = (nearest + np.linalg.inv(nearest).mT) / 2
    for _ in range(2):
        nearest = (nearest + np.linalg.inv(nearest).mT) / 2
    # SciPy lets a matrix pass whose rows are at right angles, and only nearly of length 1.
    errors = abs(matrix @ matrix.mT - np.eye(3))
    passes = np.all(errors <= 1e-12 + 1e-5 * np.eye(3), axis=(-2, -1), keepdims=True)
    return np.where(passes & np.any(errors > 1e-12, axis=(-2, -1), keepdims=True), matrix, nearest)


@_constructor
def from_matrix(cls, matrix):
    m = _nearest_orthogonal(_vectors(matrix, 3)) if _ORTHOGONALISES else _vectors(matrix, 3)
    trace = m[..., 0, 0] + m[..., 1, 1] + m[..., 2, 2]
    outer = np.zeros((*m.shape[:-2], 4, 4))  # of the quaternion with itself, times 4
    outer[..., :3, :3] = m + m.mT + (1 - trace)[..., None, None] * np.eye(3)
    outer[..., 3, :3] = outer[..., :3, 3] = (m - m.mT)[..., [2, 0, 1], [1, 2, 0]]
    outer[..., 3, 3] = 1 + trace
    largest = np.argmax(np.stack([m[..., 0, 0], m[..., 1, 1], m[..., 2, 2], trace], -1), axis=-1)
    return _rotation(_unit(np.sum(outer * np.eye(4)[largest][..., None], axis=-2)))


@_constructor
def concatenate(cls, rotations):
    return _rotation(np.concatenate([_quaternion(r).reshape(-1, 4) for r in rotations]))


@stands_for(Slerp)
class Arcs:
    def __init__(self, times, rotations):
        self._made = Slerp, times, rotations
        self.times, self.rotations = times, rotations[:-1]
        self.rotvecs = (rotations[:-1].inv() * rotations[1:]).as_rotvec()

    def _recipe(self):
        return self._made

    def __call__(self, times):
        t, knots = np.asarray(times), self.times
        if np.any((t < knots[0]) | (t > knots[-1])):
            raise ValueError("Interpolation times must be within the range of the key times.")
        k = np.searchsorted(knots[1:-1], t)
        share = np.asarray((t - knots[k]) / (knots[k + 1] - knots[k]))
        start = _rotation(_quaternion(self.rotations)[k])
        return start * from_rotvec(Rotation, share[..., None] * self.rotvecs[k])


@defines(Slerp)
def slerp(times, rotations):
    times, q = np.array(times), _quaternion(rotations)
    if q.ndim != 2 or len(q) < 2 or len(times) != len(q) or np.any(np.diff(times) <= 0):
        raise ValueError("Expected several rotations, and an increasing time for each.")
    return stand_in(Slerp)(times, _rotation(q))
