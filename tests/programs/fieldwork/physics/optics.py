"""Lenses, lasers, thin films and imaging."""

import itertools
import itertools as it
import math
from collections import deque, namedtuple
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy import cos, pi, sin
from numpy.fft import fft, fft2, fftfreq, fftshift, ifft
from scipy import linalg, ndimage, special
from scipy.optimize import brentq

from programs.fieldwork import case, draws


def simpson(f, a, b, whole=None, tol=1e-4):
    def rule(a, b):
        return (b - a) / 6 * (f(a) + 4 * f((a + b) / 2) + f(b))

    if whole is None:
        whole = rule(a, b)
    middle = (a + b) / 2
    left, right = rule(a, middle), rule(middle, b)
    if abs(left + right - whole) < 15 * tol:
        return left + right
    return simpson(f, a, middle, left, tol / 2) + simpson(f, middle, b, right, tol / 2)


@case([1.4, 0.3])
def black_body(params):
    temperature, slope = params

    def radiance(frequency):
        return frequency**3 / math.expm1(frequency / temperature) * (1 + slope * frequency)

    bands = {"red": (0.5, 2.0), "blue": (2.0, 9.0)}
    flux = {name: simpson(radiance, *edges) for name, edges in bands.items()}
    return -2.5 * math.log10(flux["blue"] / flux["red"])


@dataclass
class Surface:
    curvature: float
    thickness: float
    index: float = 1.0


@case([Surface(0.021, 4.0, 1.52), Surface(-0.018, 45.0)])
def lens_spot(surfaces):
    landings = []
    for height in (1.0, 3.0, 5.0):
        p, d, n = np.array([height, 0.0]), np.array([0.0, 1.0]), 1.0
        for s in surfaces:
            F, G = s.curvature * (p @ p) - 2 * p[1], d[1] - s.curvature * (p @ d)
            if (root := G**2 - s.curvature * F) < 0:
                break
            p = p + F / (G + root**0.5) * d
            normal, mu = [0, 1] - s.curvature * p, n / s.index
            cos_i = d @ normal
            d = mu * d + (math.sqrt(1 - mu**2 * (1 - cos_i**2)) - mu * cos_i) * normal
            p[1] -= s.thickness
            n = s.index
        else:
            landings.append(p[0] - p[1] * d[0] / d[1])
    return math.hypot(*landings)


# Liquid crystals: director tilt in a planar cell at a given voltage, and its transmission.

Nematic = namedtuple("Nematic", "k11 k33 eps_par eps_perp n_o n_e")


def relax_director(lc, volts, pretilt, nodes=41):
    h = 1.0 / (nodes - 1)
    theta = pretilt + 0.8 * np.sin(np.linspace(0, np.pi, nodes))
    d_eps = lc.eps_par - lc.eps_perp
    for _ in range(1000):
        s2 = np.sin(0.5 * (theta[1:] + theta[:-1])) ** 2
        k = lc.k11 + (lc.k33 - lc.k11) * s2  # pN
        eps = lc.eps_perp + d_eps * s2
        field = volts / (eps * h * np.sum(1 / eps))
        drive = 8.854 * d_eps * field**2 - (lc.k33 - lc.k11) * (np.diff(theta) / h) ** 2
        rhs = 0.25 * h**2 * (drive[1:] + drive[:-1]) * np.sin(2 * theta[1:-1])
        rhs[[0, -1]] += k[[0, -1]] * pretilt
        bands = np.zeros((3, nodes - 2))
        bands[0, 1:] = bands[2, :-1] = -k[1:-1]
        bands[1] = k[1:] + k[:-1]
        change = linalg.solve_banded((1, 1), bands, rhs) - theta[1:-1]
        theta[1:-1] += 0.6 * change
        if np.max(np.abs(change)) < 1e-13:
            break
    return theta


@case((Nematic(6.2, 8.2, 18.5, 7.0, 1.532, 1.706), 1.5, 4.8), [0.45, 0.55, 0.63], [0.2, 0.6, 0.2])
def nematic_cell_transmission(cell, wavelengths, weights):
    lc, volts, gap = cell
    theta = relax_director(lc, volts, np.deg2rad(2.0))
    n_eff = lc.n_o * lc.n_e / np.hypot(lc.n_o * np.cos(theta), lc.n_e * np.sin(theta))
    path = np.trapezoid(n_eff - lc.n_o, dx=gap / (len(theta) - 1))
    polariser, analyser = np.array([1, 1]) / np.sqrt(2), np.array([1, -1]) / np.sqrt(2)
    passed = []
    for lam in wavelengths:
        jones = np.diag([np.exp(2j * np.pi * path / lam), 1.0])
        passed.append(abs(analyser @ jones @ polariser) ** 2)
    return np.average(passed, weights=weights)


# Microscopy: pupil aberrations from a through-focus stack of a fluorescent bead

bead_planes = np.array([-0.6, -0.3, 0.0, 0.3, 0.6])
bead_r2 = np.add.outer(np.arange(-8, 8) ** 2, np.arange(-8, 8) ** 2)
rng = draws(31975, 0)
bead_stack = rng.poisson(
    [12 + 900 / w * np.exp(-bead_r2 / (2 * w)) for w in 1.5 + 22 * bead_planes**2]
).astype(np.uint16)


def zernike(n, m, rho, theta):
    k = (n - abs(m)) // 2
    radial = (-1) ** k * rho ** abs(m) * special.eval_jacobi(k, abs(m), 0, 1 - 2 * rho**2)
    angular = np.cos(m * theta) if m >= 0 else np.sin(-m * theta)
    return math.sqrt((n + 1) * (2 if m else 1)) * radial * angular


@case(
    {
        "zernike": rng.normal(0, 0.2, 5),
        "offset": np.array([0.03, -0.02, 0.05]),
        "photons": 6000.0,
        "background": 11.0,
        "blur": 0.7,
    },
    bead_stack,
    bead_planes,
)
def bead_phase_retrieval(fit, stack, planes, na=1.2, wavelength=0.52, pixel=0.1, size=32):
    ky, kx = np.meshgrid(*2 * [np.fft.fftfreq(size, pixel)], indexing="ij")
    rho, theta = np.hypot(kx, ky) * wavelength / na, np.arctan2(ky, kx)
    aperture = rho <= 1
    kz = np.sqrt(np.maximum((1.33 / wavelength) ** 2 - kx**2 - ky**2, 0))
    basis = [zernike(n, m, rho, theta) for n, m in [(2, -2), (2, 2), (3, -1), (3, 1), (4, 0)]]
    x0, y0, z0 = fit["offset"]
    phase = np.tensordot(fit["zernike"], basis, axes=1) - 2 * np.pi * (kx * x0 + ky * y0)
    defocus = 2 * np.pi * kz * (planes - z0).reshape(-1, 1, 1)
    pupil = aperture * np.exp(1j * (phase + defocus))
    psf = np.abs(np.fft.fftshift(np.fft.ifft2(pupil), axes=(-2, -1))) ** 2
    psf /= psf.sum(axis=(1, 2), keepdims=True)
    kernel = np.exp(-0.5 * (np.arange(-3, 4) / fit["blur"]) ** 2)
    for axis in (1, 2):
        psf = ndimage.convolve1d(psf, kernel / kernel.sum(), axis=axis, mode="wrap")
    crop = slice(size // 2 - 8, size // 2 + 8)
    expected = fit["photons"] * psf[:, crop, crop] + fit["background"]
    return 2 * special.kl_div(stack, expected).mean()


# Adaptive optics: closed-loop long exposure behind a frozen phase screen


def von_karman_screen(n, pixel, outer_scale):
    f2 = np.add.outer(fftfreq(n, pixel) ** 2, fftfreq(n, pixel) ** 2)
    spectrum = 0.023 * (f2 + outer_scale**-2) ** (-11 / 6)
    white = rng.standard_normal((n, n)) + 1j * rng.standard_normal((n, n))
    return fft2(white * np.sqrt(spectrum) / (n * pixel)).real


rng = draws(90210, 0)


@case(
    {"gain": 0.45, "leak": 0.97, "coupling": 0.22, "ridge": 0.02, "r0": 0.35, "stroke": 5.0},
    von_karman_screen(64, 2 / 24, 20.0),
)
def long_exposure_strehl(loop, screen, n=24, frames=14):
    y, x = np.mgrid[-1 : 1 : n * 1j, -1 : 1 : n * 1j]
    pupil = (np.hypot(x, y) <= 1) & (np.hypot(x, y) > 0.2)
    posts = [p for p in itertools.product(np.linspace(-1, 1, 7), repeat=2) if math.hypot(*p) < 1.2]
    influence = np.array(
        [loop["coupling"] ** (9 * ((x - a) ** 2 + (y - b) ** 2)) for a, b in posts]
    )
    lit = pupil.reshape(8, 3, 8, 3).mean(axis=(1, 3)) > 0.5

    def slopes(phase):
        return np.concatenate(
            [g.reshape(8, 3, 8, 3).mean(axis=(1, 3))[lit] for g in np.gradient(phase)]
        )

    poke = np.stack([slopes(mode) for mode in influence], axis=1)
    U, s, Vt = np.linalg.svd(poke, full_matrices=False)
    reconstructor = (Vt.T * (s / (s**2 + loop["ridge"] ** 2))) @ U.T
    command = np.zeros(len(posts))
    pending = deque([np.zeros(len(poke))], maxlen=2)
    image = np.zeros((2 * n, 2 * n))
    for frame in range(frames):
        sky = np.roll(screen, frame, axis=1)[:n, :n] * loop["r0"] ** (-5 / 6)
        residual = sky - np.tensordot(command, influence, axes=1)
        pending.append(slopes(residual))
        command = loop["leak"] * command + loop["gain"] * reconstructor @ pending[0]
        np.clip(command, -loop["stroke"], loop["stroke"], out=command)
        if frame >= 6:
            image += np.abs(fftshift(fft2(pupil * np.exp(1j * residual), s=image.shape))) ** 2
    image = ndimage.gaussian_filter(image / (frames - 6), 0.4)
    return image.max() / pupil.sum() ** 2


# Fibre optics: broadening of a pulse in a step-index fibre


def lp01(core, contrast, wavelength):
    B, C = np.array([0.6961663, 0.4079426, 0.8974794]), np.array([0.0684043, 0.1162414, 9.896161])
    n_clad = np.sqrt(1 + np.sum(B * wavelength**2 / (wavelength**2 - C**2)))
    k0, n_core = 2 * np.pi / wavelength, n_clad * (1 + contrast)
    V = k0 * core * np.sqrt(n_core**2 - n_clad**2)

    def mismatch(u):
        w = np.sqrt(V**2 - u**2)
        return u * special.j1(u) / special.j0(u) - w * special.kv(1, w) / special.kv(0, w)

    u = brentq(mismatch, 0.1, min(V, 2.4048) - 1e-6, xtol=1e-15)
    return np.sqrt((k0 * n_core) ** 2 - (u / core) ** 2) * 1e9, V


@case({"core": 4.1, "contrast": 0.0036, "peak": 0.35, "width": 6.0, "chirp": -0.3}, 1.55, 5.0)
def output_pulse_width(link, wavelength, km, steps=40):
    omega0, offsets = 2 * np.pi * 299.792458 / wavelength, np.linspace(-360, 360, 7)
    betas, V = zip(
        *(
            lp01(link["core"], link["contrast"], 2 * np.pi * 299.792458 / (omega0 + d))
            for d in offsets
        )
    )
    cubic, quadratic = np.polyfit(offsets, np.array(betas) - betas[3], 5)[2:4]
    spot = link["core"] * (0.65 + 1.619 * V[3] ** -1.5 + 2.879 * V[3] ** -6)
    gamma = 2 * np.pi * 2.6e-8 / (wavelength * np.pi * spot**2) * 1e9
    t, dt = np.linspace(-160, 160, 512, endpoint=False, retstep=True)
    w = -2 * np.pi * fftfreq(t.size, dt)
    tau = t / link["width"]
    A = np.sqrt(link["peak"]) / np.cosh(tau) * np.exp(-0.5j * link["chirp"] * tau**2)
    dz = km / steps
    half = np.exp((1j * (quadratic * w**2 + cubic * w**3) - 0.023) * dz / 2)
    for _ in range(steps):
        A = ifft(half * fft(A))
        A *= np.exp(1j * gamma * dz * (A * A.conj()).real)
        A = ifft(half * fft(A))
    power = abs(A) ** 2
    centre = np.average(t, weights=power)
    return np.sqrt(np.average((t - centre) ** 2, weights=power))


class Cavity(NamedTuple):
    small_signal_gain: float
    saturation_energy: float
    gain_bandwidth: float
    gdd: float
    kerr: float
    modulation_depth: float
    output_coupling: float


@case(Cavity(0.42, 55.0, 14.0, -0.021, 1.6e-3, 0.06, 0.12), 150)
def mode_locked_pulse_width(cavity, round_trips):
    """RMS duration (ps) of a soliton laser's pulse by the split-step Haus model."""
    n, window = 256, 12.0
    t = (np.arange(n) - n // 2) * window / n
    w = 2 * np.pi * np.fft.fftfreq(n, d=window / n)
    half_dispersion = np.exp(0.25j * cavity.gdd * w**2)
    lineshape = 1 / (1 + (w / cavity.gain_bandwidth) ** 2)
    field = (8 / np.cosh(t / 0.4)).astype(np.complex128)
    for _ in range(round_trips):
        energy = np.vdot(field, field).real * window / n
        gain = cavity.small_signal_gain / (1 + energy / cavity.saturation_energy)
        field = np.fft.ifft(np.fft.fft(field) * half_dispersion * np.exp(gain * lineshape / 2))
        power = abs(field) ** 2
        absorber = cavity.modulation_depth / (1 + power / 120.0)
        field *= np.exp(1j * cavity.kerr * power - absorber / 2)
        field = np.fft.ifft(np.fft.fft(field) * half_dispersion)
        field *= np.sqrt(1 - cavity.output_coupling)
    intensity = (field * field.conj()).real
    intensity /= intensity.sum()
    centre = t @ intensity
    return float(np.sqrt((t - centre) ** 2 @ intensity))


@case(np.array([95.0, 60.0, 110.0]), [1.0, 1.38, 2.3 + 0.01j, 1.38, 1.52])
def thin_film(thickness, indices, angle=0.3, polarisation="s"):
    reflectance = []
    for wavelength in np.arange(400, 701, 50):
        cosines = [np.sqrt(1 - (indices[0] * sin(angle) / n) ** 2 + 0j) for n in indices]
        if polarisation == "s":
            eta = [n * c for n, c in zip(indices, cosines)]
        else:
            eta = [n / c for n, c in zip(indices, cosines)]
        M = np.eye(2, dtype=complex)
        for j, d in enumerate(thickness, 1):
            delta = 2 * pi * indices[j] * d * cosines[j] / wavelength
            M = M @ np.array(
                [[cos(delta), -1j * sin(delta) / eta[j]], [-1j * eta[j] * sin(delta), cos(delta)]]
            )
        B, C = M.dot([1, eta[-1]])
        r = (eta[0] * B - C) / (eta[0] * B + C)
        reflectance.append(abs(r) ** 2)
    return np.mean(reflectance)


rng = draws(0, 2300, spare=1659446282)


@case(0.1 * rng.normal(size=5))
def phase_retrieval(coefficients, n=16):
    y, x = np.ogrid[-1 : 1 : n * 1j, -1 : 1 : n * 1j]
    r, angle = np.hypot(x, y), np.arctan2(y, x)
    pupil = r <= 1

    def zernike(order, m):
        radial = sum(
            (-1) ** k
            * math.comb(order - k, k)
            * math.comb(order - 2 * k, (order - abs(m)) // 2 - k)
            * r ** (order - 2 * k)
            for k in range((order - abs(m)) // 2 + 1)
        )
        return radial * (np.cos if m >= 0 else np.sin)(abs(m) * angle)

    modes = ((order, m) for order in it.count(1) for m in range(-order, order + 1, 2))
    phase = sum(c * zernike(*mode) for c, mode in zip(coefficients, modes))
    field = np.pad(pupil * np.exp(2j * np.pi * phase), n // 2)
    psf = np.abs(np.fft.fftshift(np.fft.fft2(field))) ** 2
    psf /= psf.sum()
    peak = np.unravel_index(psf.argmax(), psf.shape)
    return psf[peak] - np.sum(psf * np.log(psf + 1e-12))
