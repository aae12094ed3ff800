"""Medical imaging and cytometry."""

import numpy as np
from scipy import ndimage, special, stats
from scipy.spatial.distance import cdist

from programs.fieldwork import case, draws

# Flow cytometry: spillover compensation judged by a mixture fit on the arcsinh scale

true_spill = np.array([[1, 0.16, 0.02], [0.04, 1, 0.21], [0.01, 0.06, 1]])
phenotypes = np.array([[60, 50, 40], [5200, 70, 2400], [4800, 3900, 60.0]])
rng = draws(31975, 3241)
cell_signal = phenotypes[rng.choice(3, 600, p=[0.3, 0.45, 0.25])] * rng.lognormal(0, 0.3, (600, 3))
cytometer_events = {
    "fluor": cell_signal @ true_spill + rng.normal(0, 45, (600, 3)),
    "fsc_a": rng.normal(9e4, 1.2e4, 600),
    "fsc_h": rng.normal(8e4, 7e3, 600),
}


@case(
    {
        "spill": np.array([0.15, 0.025, 0.05, 0.19, 0.012, 0.07]),
        "cofactor": np.array([150.0, 180.0, 160.0]),
    },
    cytometer_events,
)
def compensated_mixture_likelihood(panel, events, em_steps=4):
    ratio = events["fsc_a"] / events["fsc_h"]
    singlets = np.abs(ratio - np.median(ratio)) < 2.5 * stats.median_abs_deviation(ratio)
    spill = np.eye(3)
    spill[~np.eye(3, dtype=bool)] = panel["spill"]
    compensated = np.linalg.solve(spill.T, events["fluor"][singlets].T).T
    scaled = np.arcsinh(compensated / panel["cofactor"])
    nearest = cdist(scaled, np.arcsinh(phenotypes / panel["cofactor"])).argmin(axis=1)
    membership = np.eye(len(phenotypes))[nearest]
    for _ in range(em_steps):
        log_joint = np.empty_like(membership)
        for k, w in enumerate(membership.T):
            mean = w @ scaled / w.sum()
            cov = np.cov(scaled, rowvar=False, aweights=w, bias=True) + 1e-4 * np.eye(3)
            log_joint[:, k] = np.log(w.mean()) + stats.multivariate_normal(mean, cov).logpdf(scaled)
        evidence = special.logsumexp(log_joint, axis=1, keepdims=True)
        membership = np.exp(log_joint - evidence)
    log_jacobian = -0.5 * np.log(compensated**2 + panel["cofactor"] ** 2).sum(axis=1).mean()
    return -(evidence.mean() + log_jacobian - np.linalg.slogdet(spill)[1])


def disc_sinogram(discs, angles, n):
    s = np.arange(n) - (n - 1) / 2
    sinogram = np.zeros((len(angles), n))
    for x, y, radius, mu in discs:
        offset = s - 0.6 - (x * np.cos(angles) + y * np.sin(angles))[:, None]
        sinogram += 2 * mu * np.sqrt(np.clip(radius**2 - offset**2, 0, None))
    return sinogram


VIEWS = np.linspace(0, np.pi, 36, endpoint=False)
rng = draws(9, 2196)
COUNTS = rng.poisson(2e4 * np.exp(-disc_sinogram([(0, 0, 15, 0.03), (5, -4, 4, 0.06)], VIEWS, 48)))


@case(
    {"centre": 0.43, "tilt": 0.013, "hardening": np.array([0.08, 0.015]), "cutoff": 0.36},
    COUNTS,
    VIEWS,
    2e4,
)
def reconstruction_artefacts(calib, counts, angles, flat_field):
    """Total variation and negativity of a filtered back-projection, for scanner calibration."""
    n = counts.shape[1]
    proj = -np.log(counts / flat_field)
    proj = proj + calib["hardening"][0] * proj**2 + calib["hardening"][1] * proj**3
    freq = np.fft.rfftfreq(2 * n)
    ramp = freq / (1 + (freq / calib["cutoff"]) ** 8)
    filtered = np.fft.irfft(np.fft.rfft(proj, n=2 * n, axis=1) * ramp, axis=1)[:, :n]
    axis = np.arange(n) - (n - 1) / 2
    X, Y = np.meshgrid(axis, axis)
    image = np.zeros((n, n))
    for row, theta in zip(filtered, angles + calib["tilt"]):
        s = X * np.cos(theta) + Y * np.sin(theta) + calib["centre"]
        image += np.interp(s, axis, row, left=0.0, right=0.0)
    image *= np.pi / len(angles)
    smooth = ndimage.gaussian_filter(image, sigma=0.8)
    gy, gx = np.gradient(smooth)
    inside = X**2 + Y**2 < (n / 2 - 3) ** 2
    variation = np.sqrt(gx**2 + gy**2 + 1e-8)[inside].sum()
    negativity = np.sum(np.minimum(image[inside], 0) ** 2)
    return (variation + 200 * negativity) / image[inside].sum()


# NMR / MRI


def rf_rotation(flip, phase):
    c2, s2, s = np.cos(flip / 2) ** 2, np.sin(flip / 2) ** 2, np.sin(flip)
    e = np.exp(1j * phase)
    return np.array(
        [
            [c2, e**2 * s2, -1j * e * s],
            [s2 / e**2, c2, 1j * s / e],
            [-0.5j * s / e, 0.5j * e * s, np.cos(flip)],
        ]
    )


def echo_train(flips, spacing, t1, t2):
    states = np.zeros((3, 2 * len(flips) + 1), complex)
    states[2, 0] = 1
    states = rf_rotation(np.pi / 2, np.pi / 2) @ states
    e1, e2 = np.exp(-0.5 * spacing / t1), np.exp(-0.5 * spacing / t2)

    def relax_and_dephase(omega):
        omega[:2] *= e2
        omega[2] *= e1
        omega[2, 0] += 1 - e1
        omega[0] = np.roll(omega[0], 1)
        omega[1] = np.roll(omega[1], -1)
        omega[1, -1] = 0
        omega[0, 0] = omega[1, 0].conjugate()

    for flip in flips:
        relax_and_dephase(states)
        states = rf_rotation(flip, 0.0).dot(states)
        relax_and_dephase(states)
        yield abs(states[0, 0])


@case((np.linspace(150.0, 105.0, 16), 9.5), {"white": (830.0, 70.0), "lesion": (1350.0, 130.0)})
def turbo_spin_echo_cost(protocol, tissues):
    """Trade lesion contrast against blurring and RF heating, by extended phase graphs."""
    degrees, spacing = protocol
    flips = np.deg2rad(degrees)
    signal = {
        name: np.array(list(echo_train(flips, spacing, *relaxation)))
        for name, relaxation in tissues.items()
    }
    centre = len(flips) // 2
    contrast = signal["lesion"][centre] - signal["white"][centre]
    psf = np.abs(np.fft.fftshift(np.fft.ifft(signal["white"], 64))) ** 2
    blur = np.sqrt(np.average((np.arange(64) - 32) ** 2, weights=psf))
    return -contrast + 0.01 * blur + 0.05 * np.square(flips).mean() / spacing


def bilinear(image, x, y):
    x0, y0 = np.floor(x).astype(int), np.floor(y).astype(int)
    x0, y0 = np.clip(x0, 0, image.shape[1] - 2), np.clip(y0, 0, image.shape[0] - 2)
    fx, fy = x - x0, y - y0
    top = image[y0, x0] * (1 - fx) + image[y0, x0 + 1] * fx
    bottom = image[y0 + 1, x0] * (1 - fx) + image[y0 + 1, x0 + 1] * fx
    return top * (1 - fy) + bottom * fy


rng = draws(0, 1638, spare=1039787539)


@case(np.array([0.11, 0.37, -0.23]), rng.random((12, 12)), rng.random((12, 12)))
def image_registration(pose, fixed, moving, levels=2):
    angle, *shift = pose
    c, s = np.cos(angle), np.sin(angle)
    score = 0.0
    for level in range(levels):
        a, b = (ndimage.gaussian_filter(im, 1)[:: 2**level, :: 2**level] for im in (fixed, moving))
        yy, xx = np.mgrid[: a.shape[0], : a.shape[1]]
        T = np.array([[c, -s, shift[0] / 2**level], [s, c, shift[1] / 2**level]])
        x, y = T @ np.vstack([xx.ravel(), yy.ravel(), np.ones(xx.size)])
        inside = (x >= 0) & (x < b.shape[1] - 1) & (y >= 0) & (y < b.shape[0] - 1)
        warped = bilinear(b, x[inside], y[inside])
        score += np.corrcoef(warped, a.flatten()[inside])[0, 1]
    return -score
