"""Plain NumPy programs, as people write them, that every transform has to get right.

Each case returns a real scalar. `test_corpus.py` runs them.
"""

from collections import namedtuple

Case = namedtuple("Case", "f args wrt expect may_refuse")
CASES = {}


def case(args, wrt=(0,), expect=None, may_refuse=()):
    """Register a function and return it unchanged.

    args: takes a `np.random.Generator` and returns the arguments of one call.
    wrt: the positions, next to each other, of the arguments to differentiate and to map.
    expect: takes the same arguments and returns the exact gradient (a tuple if `wrt` has
        several), for points where finite differences cannot serve.
    may_refuse: the modes in which a `TranspileError` is acceptable. A wrong number never is.
    """
    if list(wrt) != list(range(wrt[0], wrt[-1] + 1)):
        raise ValueError(f"wrt={wrt} is not a run of neighbouring positions")

    def register(f):
        if f.__name__ in CASES:
            raise ValueError(f"two cases are named {f.__name__}")
        CASES[f.__name__] = Case(f, args, wrt, expect, may_refuse)
        return f

    return register
