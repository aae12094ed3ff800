"""The compliance of a plane truss, assembled bar by bar."""

import numpy as np


def bar_stiffness(start, end, area):
    span = end - start
    length = np.sqrt(span @ span)
    direction = np.concatenate([-span, span]) / length
    return 200.0 * area / length * np.outer(direction, direction)


def assemble(nodes, bars, areas):
    stiffness = np.zeros((2 * len(nodes), 2 * len(nodes)))
    for (i, j), area in zip(bars, areas):
        dofs = np.array([2 * i, 2 * i + 1, 2 * j, 2 * j + 1])
        stiffness[np.ix_(dofs, dofs)] += bar_stiffness(nodes[i], nodes[j], area)
    return stiffness


def compliance(areas, nodes, bars, load):
    stiffness = assemble(nodes, bars, areas)
    displacement = np.linalg.solve(stiffness[4:, 4:], load)
    return load @ displacement


NODES = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
BARS = np.array([[0, 2], [1, 3], [2, 3], [0, 3], [1, 2]])
CALL = (compliance, (np.ones(5), NODES, BARS, np.array([0.0, -1.0, 0.0, 0.0])))
