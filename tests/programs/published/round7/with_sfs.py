"""Sound field synthesis, through the SFS toolbox."""

import numpy as np
import sfs

from programs.published import near

GRID = sfs.util.xyz_grid([-0.6, 0.6], [-0.6, 0.6], 0, spacing=0.4)
RING = sfs.array.circular(12, 1.5)
OMEGA = 2 * np.pi * 300


@near(1.5, 1.0, 0.3)
def sfs_point_source(position):
    return np.sum(sfs.fd.source.point(OMEGA, position, GRID).real)


@near(0.5, 2.5, 0.1)
def sfs_wave_field(position):
    drive, selection, source = sfs.fd.wfs.point_25d(OMEGA, RING.x, RING.n, position)
    return np.sum(np.abs(sfs.fd.synthesize(drive, selection, RING, source, grid=GRID)))


@near(0.5, 1.4)
def sfs_plane_wave(angles):
    direction = sfs.util.direction_vector(angles[0], angles[1])
    return np.sum(sfs.fd.source.plane(OMEGA, [0, 0, 0], direction, GRID).real)


@near(0.2, 1.0)
def sfs_linear_array(p):
    line = sfs.array.linear(6, p[0], center=[0, p[1], 0], orientation=[0.3, -1, 0])
    return np.sum(line.x**2) + np.sum(line.a)


@near(0.5, 2.5, 0.1)
def sfs_delays(position):
    delays, weights, _, _ = sfs.td.wfs.point_25d(RING.x, RING.n, position)
    return np.sum(1e3 * delays * weights)
