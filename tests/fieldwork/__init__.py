"""Programs from many fields, each model-written as its users would, before it was first tried."""

import numpy as np

CASES = {}
rng = np.random.default_rng(0)


def case(parameters, *data):
    """Record a function, the tree that it is differentiated by, and its other arguments."""

    def record(function):
        CASES[f"{function.__module__.rpartition('.')[2]}.{function.__name__}"] = (
            function,
            parameters,
            data,
        )
        return function

    return record
