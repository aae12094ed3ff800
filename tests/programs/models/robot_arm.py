"""The reach of an arm whose links are records."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Link:
    length: float
    offset: float


def transform(angle, link):
    c, s = np.cos(angle + link.offset), np.sin(angle + link.offset)
    return np.array([[c, -s, link.length * c], [s, c, link.length * s], [0, 0, 1]])


def tip(angles, links):
    pose = np.eye(3)
    for angle, link in zip(angles, links):
        pose = pose @ transform(angle, link)
    return pose[:2, 2]


def barrier(angles, limit):
    room = limit**2 - angles**2
    return -np.sum(np.log(room))


def cost(angles, links, goal):
    miss = tip(angles, links) - goal
    return miss @ miss + 0.01 * barrier(angles, 2.5)


LINKS = [Link(1.0, 0.0), Link(0.8, 0.1), Link(0.5, -0.2), Link(0.2, 0.0)]
CALL = (cost, (np.array([0.3, -0.4, 0.8, 0.1]), LINKS, np.array([1.5, 1.0])))
