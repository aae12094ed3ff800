"""A smooth score for the alignment of two strings."""

import math


def soft_max(a, b, c):
    top = max(a, b, c)
    return top + math.log(math.exp(a - top) + math.exp(b - top) + math.exp(c - top))


def substitution(scores, p, q):
    if p == q:
        return scores["match"]
    return scores["mismatch"]


def score(scores, a, b):
    gap = scores["gap"]
    table = [[0.0] * (len(b) + 1) for _ in range(len(a) + 1)]
    for i, p in enumerate(a, 1):
        for j, q in enumerate(b, 1):
            diagonal = table[i - 1][j - 1] + substitution(scores, p, q)
            table[i][j] = soft_max(diagonal, table[i - 1][j] + gap, table[i][j - 1] + gap)
    return table[-1][-1]


CALL = (score, ({"match": 2.0, "mismatch": -1.1, "gap": -1.7}, "GATTACAGT", "GCATGCT"))
