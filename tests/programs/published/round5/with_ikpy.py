"""Kinematic chains, through IKPy."""

import numpy as np
from ikpy.chain import Chain
from ikpy.link import DHLink, OriginLink, URDFLink
from ikpy.utils import geometry

from programs.published import near, normal


def arm(lengths, symbolic=False):
    links = [
        URDFLink(
            f"joint {k}",
            np.array([0.0, 0.1, lengths[k]]),
            np.array([0.1, 0.2, 0.0]),
            rotation=np.eye(3)[k],
            use_symbolic_matrix=symbolic,
        )
        for k in range(2)
    ]
    return Chain([OriginLink(), *links], active_links_mask=[False, True, True])


ARM = arm([0.5, 0.4])
COMPILED_ARM = arm([0.5, 0.4], symbolic=True)


@normal(3)
def ikpy_hand(angles):
    return np.sum(ARM.forward_kinematics(angles))


@normal(3)
def ikpy_hand_by_generated_code(angles):
    return np.sum(COMPILED_ARM.forward_kinematics(angles))


@near(0.5, 0.4)
def ikpy_link_lengths(lengths):
    return np.sum(arm(lengths).forward_kinematics([0.0, 0.3, 0.8]))


@near(0.5, 0.4, 0.3)
def ikpy_denavit_hartenberg(p):
    return np.sum(DHLink(d=p[0], a=p[1]).get_link_frame_matrix(p[2]))


@normal(3)
def ikpy_orientation(angles):
    return np.sum(geometry.rpy_matrix(*angles))
