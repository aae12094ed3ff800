"""Communication, acoustics, navigation and tracking."""

import cmath
import math
from collections import namedtuple
from functools import reduce

import numpy as np
from scipy import linalg, signal, special, stats
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import CubicSpline

from programs.fieldwork import case, draws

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


def fft(values):
    n = len(values)
    if n <= 1:
        return values
    even, odd = fft(values[0::2]), fft(values[1::2])
    turned = [cmath.exp(-2j * cmath.pi * k / n) * odd[k] for k in range(n // 2)]
    return [e + t for e, t in zip(even, turned)] + [e - t for e, t in zip(even, turned)]


rng = draws(0, 52)


@case(rng.normal(size=8))
def spectral_flatness(samples):
    n = len(samples)
    window = [0.54 - 0.46 * math.cos(2 * math.pi * k / (n - 1)) for k in range(n)]
    spectrum = fft([complex(s * w) for s, w in zip(samples, window)])
    power = [abs(z) ** 2 for z in spectrum[1 : n // 2]]
    return math.exp(sum(map(math.log, power)) / len(power)) / (sum(power) / len(power))


rng = draws(0, 69)


@case(np.array([0.8, 0.5, 0.7]), rng.normal(size=10))
def particle_filter(theta, observations, n=30):
    generator = np.random.default_rng(5)
    phi, q, r = theta
    particles = generator.normal(0, 1, n)
    log_w, evidence = np.full(n, -np.log(n)), 0
    for y in observations:
        particles = phi * particles + q * generator.normal(size=n)
        log_w = log_w - 0.5 * ((y - particles) / r) ** 2 - np.log(r)
        step = np.logaddexp.reduce(log_w)
        evidence += step
        log_w -= step
        w = np.exp(log_w)
        if 1 / np.sum(w**2) < n / 2:
            spokes = (generator.random() + np.arange(n)) / n
            particles = particles[np.searchsorted(np.cumsum(w), spokes).clip(max=n - 1)]
            log_w.fill(-np.log(n))
    return evidence


def saleh_amplifier(x, backoff_db):
    drive = x * 10 ** (-backoff_db / 20)
    r = np.abs(drive)
    gain, rotation = 2.16 * r / (1 + 1.15 * r**2), 4.0 * r**2 / (1 + 9.1 * r**2)
    return gain * np.exp(1j * (np.angle(drive) + rotation))


@case(
    {"rolloff": 0.31, "backoff": 7.5, "predistort": np.array([0.07, -0.21]), "timing": 0.06},
    np.array([1, 0, 0, 0.22 - 0.15j, 0, 0, 0, 0.08j]),
    26.0,
)
def link_error_vector(tx, channel, snr_db, sps=4, taps=9):
    """EVM (dB) of 16-QAM through a tube amplifier, multipath and a least-squares equaliser."""
    gen = np.random.default_rng(2718)
    symbols = gen.choice([-3, -1, 1, 3], (256, 2)) @ np.array([1, 1j]) / math.sqrt(10)
    t = np.arange(-6 * sps, 6 * sps + 1) / sps

    def rrc(t, b):
        top = (1 - b) * np.sinc((1 - b) * t) + 4 * b / np.pi * np.cos(np.pi * (1 + b) * t)
        pulse = top / (1 - (4 * b * t) ** 2)
        return pulse / np.sqrt(np.mean(pulse**2) * len(t) / sps)

    train = np.zeros(len(symbols) * sps, complex)
    train[::sps] = symbols
    x = np.convolve(train, rrc(t, tx["rolloff"]), "same")
    x = x * (1 + complex(*tx["predistort"]) * np.abs(x) ** 2)
    y = np.convolve(saleh_amplifier(x, tx["backoff"]), channel)[: len(x)]
    y += 10 ** (-snr_db / 20) * (gen.standard_normal(len(y)) + 1j * gen.standard_normal(len(y)))
    samples = np.convolve(y, rrc(t - tx["timing"], tx["rolloff"]), "same")[::sps]
    X = np.lib.stride_tricks.sliding_window_view(samples, taps)
    wanted = symbols[taps // 2 : -(taps // 2)]
    w = np.linalg.solve(X.conj().T @ X + 1e-3 * np.eye(taps), X.conj().T @ wanted)
    return 10 * np.log10(np.mean(np.abs(X @ w - wanted) ** 2) / np.var(wanted))


def blahut_arimoto(W, cost, price, tol=1e-13):
    p = np.ones(len(W)) / len(W)
    for _ in range(2000):
        divergence = special.rel_entr(W, p @ W).sum(axis=1)
        updated = special.softmax(np.log(p) + divergence - price * cost)
        converged = np.allclose(updated, p, rtol=0, atol=tol)
        p = updated
        if converged:
            break
    return p


@case((np.array([-2.9, -0.95, 1.05, 3.1]), np.array([-2.1, -1.0, 0.1, 0.9, 2.2]), 0.55), 0.04)
def quantised_channel_capacity(link, price):
    """Bits per use of a Gaussian channel with a coarse ADC and a price on transmit power."""
    levels, thresholds, noise = link
    edges = np.concatenate([[-np.inf], np.sort(thresholds), [np.inf]])
    spread = noise * np.sqrt(1 + 0.05 * levels**2)
    cdf = np.array([stats.norm.cdf(edges, loc=x, scale=s) for x, s in zip(levels, spread)])
    W = 0.995 * np.diff(cdf) + 0.005 / (len(edges) - 1)
    p = blahut_arimoto(W, levels**2, price)
    joint = p[:, None] * W
    h_input = stats.entropy(p, base=2)
    h_output = stats.entropy(joint.sum(axis=0), base=2)
    h_joint = -np.sum(joint * np.log2(joint))
    return h_input + h_output - h_joint


def peaking(frequency, gain_db, q, rate):
    A, w = 10 ** (gain_db / 40), 2 * math.pi * frequency / rate
    alpha = math.sin(w) / (2 * q)
    b = np.array([1 + alpha * A, -2 * math.cos(w), 1 - alpha * A])
    a = np.array([1 + alpha / A, -2 * math.cos(w), 1 - alpha / A])
    return b / a[0], a / a[0]


rng = draws(0, 941, spare=1039787539)


@case([(300.0, 4.0, 0.7), (1500.0, -3.0, 1.2)], rng.normal(size=128), rng.normal(size=128))
def equaliser(bands, audio, target, rate=8000):
    for band in bands:
        audio = signal.lfilter(*peaking(*band, rate), audio)

    def spectrogram(x, size):
        window = signal.get_window("hann", size)
        frames = [x[k : k + size] * window for k in range(0, len(x) - size + 1, size // 2)]
        return 20 * np.log10(np.abs(np.fft.rfft(frames)) + 1e-3)

    errors = [np.abs(spectrogram(audio, n) - spectrogram(target, n)).mean() for n in (16, 64)]
    return sum(errors) / len(errors)


# acoustics

SOUND_SPEED, GAS_DENSITY = 420.0, 0.8


def duct(k, length, radius):
    k = k + (1 - 1j) * 1.5e-3 * np.sqrt(k) / radius
    z = GAS_DENSITY * SOUND_SPEED / (np.pi * radius**2)
    cos, sin = np.cos(k * length), np.sin(k * length)
    return np.moveaxis(np.array([[cos, 1j * z * sin], [1j * sin / z, cos]]), -1, 0)


def helmholtz_branch(k, neck_length, neck_radius, volume):
    inertance = (neck_length + 1.7 * neck_radius) / (np.pi * neck_radius**2)
    impedance = GAS_DENSITY * SOUND_SPEED * (1j * k * inertance + 1 / (1j * k * volume)) + 6e3
    matrix = np.tile(np.eye(2, dtype=complex), (k.size, 1, 1))
    matrix[:, 1, 0] = 1 / impedance
    return matrix


def a_weighting(f):
    f2 = f**2
    poles = (f2 + 20.6**2) * np.sqrt((f2 + 107.7**2) * (f2 + 737.9**2)) * (f2 + 12194**2)
    return 20 * np.log10(12194**2 * f2**2 / poles) + 2.0


@case(
    [(0.4, 0.025), (0.35, 0.09), (0.15, 0.025), (0.04, 0.018, 2.5e-3), (0.22, 0.075), (0.3, 0.022)],
    np.geomspace(40.0, 1200.0, 160),
)
def tailpipe_noise(elements, freq):
    """A-weighted radiated sound power level of an exhaust line, by four-pole matrices."""
    k = 2 * np.pi * freq / SOUND_SPEED
    chain = reduce(
        np.matmul, [duct(k, *e) if len(e) == 2 else helmholtz_branch(k, *e) for e in elements]
    )
    outlet = elements[-1][1]
    x = 2 * k * outlet
    piston = 1 - 2 * special.j1(x) / x + 2j * special.struve(1, x) / x
    z_load = GAS_DENSITY * SOUND_SPEED / (np.pi * outlet**2) * piston
    source_flow = 2e-3 / (1 + (freq / 120.0) ** 2)
    transfer = chain[:, :, 0] * z_load[:, None] + chain[:, :, 1]
    outlet_flow = source_flow / (transfer[:, 1] + transfer[:, 0] / 3e5)
    level = 10 * np.log10(0.5 * np.abs(outlet_flow) ** 2 * z_load.real / 1e-12)
    return 10 * np.log10(np.sum(10 ** ((level + a_weighting(freq)) / 10)))


# satellite navigation

GM_EARTH, EARTH_RATE, LIGHT = 3.986005e14, 7.2921151467e-5, 299792458.0
Ephemeris = namedtuple("Ephemeris", "sqrt_a ecc inclination node perigee mean_anomaly")
almanac = [
    Ephemeris(
        5153.6,
        0.004 + 0.002 * slot,
        0.96,
        1.047 * plane + 0.1,
        0.4,
        1.571 * slot + 0.52 * plane + 0.2,
    )
    for plane in range(6)
    for slot in range(4)
]


def satellite_ecef(eph, t):
    a = eph.sqrt_a**2
    E = M = eph.mean_anomaly + math.sqrt(GM_EARTH / a**3) * t
    while abs(error := E - eph.ecc * math.sin(E) - M) > 1e-13:
        E -= error / (1 - eph.ecc * math.cos(E))
    u = eph.perigee + math.atan2(math.sqrt(1 - eph.ecc**2) * math.sin(E), math.cos(E) - eph.ecc)
    r, node = a * (1 - eph.ecc * math.cos(E)), eph.node - EARTH_RATE * t
    x, y = r * math.cos(u), r * math.sin(u)
    y, z = y * math.cos(eph.inclination), y * math.sin(eph.inclination)
    return np.array(
        [x * math.cos(node) - y * math.sin(node), x * math.sin(node) + y * math.cos(node), z]
    )


@case(
    {"site": (47.4, 8.5, 430.0), "ura": 0.9, "multipath": (0.13, 0.53), "orbits": almanac},
    (0.0, 1800.0, 3600.0),
    7.0,
)
def vertical_protection_level(setup, epochs, mask_deg):
    """Mean slope-based RAIM vertical protection level (m) over a few epochs."""
    lat, lon = np.radians(setup["site"][:2])
    height = setup["site"][2]
    up = np.array([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    east = np.array([-np.sin(lon), np.cos(lon), 0.0])
    to_enu = np.vstack([east, np.cross(up, east), up])
    normal = 6378137.0 / np.sqrt(1 - 6.69438e-3 * up[2] ** 2)
    receiver = (normal * np.array([1, 1, 1 - 6.69438e-3]) + height) * up
    levels = []
    for t in epochs:
        rows = []
        for eph in setup["orbits"]:
            flight = math.dist(satellite_ecef(eph, t), receiver) / LIGHT
            los = to_enu @ (satellite_ecef(eph, t - flight) - receiver)
            los /= np.linalg.norm(los)
            elevation = math.degrees(math.asin(los[2]))
            if elevation < mask_deg:
                continue
            multipath = setup["multipath"][0] + setup["multipath"][1] * math.exp(-elevation / 10)
            troposphere = 0.12 * 1.001 / math.sqrt(0.002001 + los[2] ** 2)
            rows.append(np.append(-los, 1.0) / math.hypot(setup["ura"], multipath, troposphere))
        G = np.asarray(rows)
        S = np.linalg.pinv(G)
        slopes = np.abs(S[2]) / np.sqrt(1 - np.diag(G @ S))
        levels.append(5.2 * slopes.max() + 3.29 * np.sqrt((S @ S.T)[2, 2]))
    return np.mean(levels)


# radar tracking


def simulate_plots(n_scans):
    heading = 2.4 + 0.09 * np.clip(np.arange(n_scans) - 10, 0, 9)
    path = 9000 - 3000j + np.cumsum(2.0 * 160 * np.exp(1j * heading))
    return np.column_stack([np.abs(path), np.angle(path)]) + rng.normal(0, [25, 4e-3], (n_scans, 2))


class ModeFilter:
    F = np.kron([[1, 2.0], [0, 1]], np.eye(2))

    def __init__(self, accel, R):
        self.Q, self.R = accel**2 * np.kron([[4.0, 4.0], [4.0, 4.0]], np.eye(2)), R

    def step(self, x, P, plot):
        x, P = self.F @ x, self.F @ P @ self.F.T + self.Q
        r = np.hypot(x[0], x[1])
        H = np.array([[x[0] / r, x[1] / r, 0, 0], [-x[1] / r**2, x[0] / r**2, 0, 0]])
        innovation = plot - [r, np.arctan2(x[1], x[0])]
        innovation[1] = (innovation[1] + np.pi) % (2 * np.pi) - np.pi
        S = H @ P @ H.T + self.R
        S_inv = np.linalg.inv(S)
        K = np.linalg.multi_dot([P, H.T, S_inv])
        self.x, self.P = x + K @ innovation, P - K @ S @ K.T
        return -0.5 * (innovation @ S_inv @ innovation + np.linalg.slogdet(2 * np.pi * S)[1])


rng = draws(6, 1876)


@case(
    {"accel": [0.6, 7.0], "sigma": np.array([30.0, 5e-3]), "stay": (0.93, 0.85)}, simulate_plots(28)
)
def imm_track_score(tuning, plots):
    """Negative log-likelihood of range/bearing plots under an interacting multiple model filter."""
    quiet, agile = tuning["stay"]
    switching = np.array([[quiet, 1 - quiet], [1 - agile, agile]])
    modes = [ModeFilter(a, np.diag(tuning["sigma"] ** 2)) for a in tuning["accel"]]
    first, second = (r * np.array([np.cos(b), np.sin(b)]) for r, b in plots[:2])
    for mode in modes:
        mode.x = np.hstack([second, (second - first) / 2.0])
        mode.P = linalg.block_diag(50.0**2 * np.eye(2), 35.0**2 * np.eye(2))
    probability, score = np.array([0.8, 0.2]), 0.0
    for plot in plots[2:]:
        predicted = probability @ switching
        mixing = switching * probability[:, None] / predicted
        means, covariances = np.array([m.x for m in modes]), np.array([m.P for m in modes])
        log_weight = np.log(predicted)
        for j, mode in enumerate(modes):
            x = mixing[:, j] @ means
            spread = (means - x)[:, :, None] * (means - x)[:, None, :]
            log_weight[j] += mode.step(x, np.tensordot(mixing[:, j], covariances + spread, 1), plot)
        score -= special.logsumexp(log_weight)
        probability = special.softmax(log_weight)
    return score


# Loudspeakers: flatness of a vented two-way system with a passive crossover.

Driver = namedtuple("Driver", "re le bl mms cms rms sd")
WOOFER = Driver(5.8, 0.55e-3, 7.1, 14e-3, 1.15e-3, 1.5, 136e-4)
TWEETER = Driver(4.7, 0.04e-3, 3.0, 0.38e-3, 0.13e-3, 0.9, 7.5e-4)


def parallel(*impedances):
    return 1 / sum(1 / z for z in impedances)


def drive(unit, s, acoustic_load=0.0):
    mechanical = s * unit.mms + unit.rms + 1 / (s * unit.cms) + unit.sd**2 * acoustic_load
    electrical = unit.re + s * unit.le + unit.bl**2 / mechanical
    return electrical, unit.bl * unit.sd / (electrical * mechanical)


@case({"litres": 19.0, "tuning": 42.0, "low": (0.9, 8.2), "high": (5.6, 0.33, 3.3), "offset": 22.0})
def two_way_flatness(design):
    f = np.logspace(np.log10(30), np.log10(18000), 240)
    s = 2j * np.pi * f
    compliance = design["litres"] * 1e-3 / (1.2 * 343**2)
    wb = 2 * np.pi * design["tuning"]
    box = parallel(1 / (s * compliance), s / (wb**2 * compliance), 7 / (wb * compliance))
    z_woofer, u_woofer = drive(WOOFER, s, box)
    z_tweeter, u_tweeter = drive(TWEETER._replace(rms=1.6), s)
    l1, c1 = design["low"]
    c2, l2, pad = design["high"]
    shunt = parallel(z_woofer, 1e6 / (s * c1))
    low = shunt / (shunt + s * l1 * 1e-3 + 0.3) * u_woofer * box * s * compliance
    low *= np.exp(-s * design["offset"] * 1e-3 / 343)
    shunt = parallel(z_tweeter + pad, s * l2 * 1e-3 + 0.2)
    high = shunt / (shunt + 1e6 / (s * c2)) * z_tweeter / (z_tweeter + pad) * u_tweeter
    pressure = 2.83 * 1.2 * s * (low - high) / (2 * np.pi)
    spl = 20 * np.log10(np.abs(pressure) / 20e-6)
    smooth = signal.savgol_filter(spl, 11, 2)
    delay_ms = -1e3 * np.gradient(np.unwrap(np.angle(pressure)), 2 * np.pi * f)
    passband = smooth[f > 55]
    return passband.std() + 0.1 * np.ptp(passband) + 0.05 * delay_ms[f < 100].max()
