"""Physical optics, through prysm."""

import numpy as np
from prysm import coordinates, geometry, otf, polynomials, propagation, thinfilm, thinlens

from programs.published import near

X, Y = coordinates.make_xy_grid(16, diameter=2.0)
R, T = coordinates.cart_to_polar(X, Y)
PUPIL = geometry.circle(0.9, R)


def aberration(weights):
    modes = [polynomials.zernike_nm(n, m, R, T) for n, m in [(2, 0), (3, 1), (4, 0)]]
    return polynomials.sum_of_2d_modes(np.array(modes), weights)


def spot(weights):
    wave = propagation.Wavefront.from_amp_and_phase(PUPIL, aberration(weights), 0.55, 0.125)
    return wave.focus(efl=100.0, Q=2).intensity


@near(0.3, 0.6, 0.8)
def prysm_zernike(radius):
    return np.sum(polynomials.zernike_nm(6, 2, radius, 0.4))


@near(30.0, 20.0, 10.0)
def prysm_spot(weights):
    return spot(weights).data[16, 16]


@near(30.0, 20.0, 10.0)
def prysm_transfer_function(weights):
    image = spot(weights)
    return np.sum(otf.mtf_from_psf(image.data, image.dx).data[16, 17:22])


@near(0.1, 0.07)
def prysm_coating(thickness):
    stack = [(1.38, thickness[0]), (2.1, thickness[1]), (1.52, 1.0)]
    return np.abs(thinfilm.multilayer_stack_rt(stack, 0.55, "s", aoi=20)[0]) ** 2


@near(50.0, -400.0)
def prysm_thin_lens(p):
    return thinlens.object_to_image_dist(p[0], p[1]) * thinlens.object_dist_to_mag(p[0], p[1])
