"""What published packages do around their arithmetic. The tests let this count as installed."""

import cmath
import inspect

import numpy as np


def labelled(x):
    """Sizes decide the keys of a dict."""
    signals = {f"u[{k}]": x[: k + 1] for k in range(len(x))}
    return np.sum(signals["u[0]"]) + np.sum(np.sin(signals[f"u[{len(x) - 1}]"]))


class Fit:
    """Data decides which attributes are cached."""

    def __init__(self, design, y):
        self.design, self.y, self.cache = design, y, {}
        constant = np.where(design.max(axis=0) == design.min(axis=0))[0].squeeze()
        self.has_constant = constant.size == 1 and design[:, constant].mean() != 0

    def cached(self, name, compute):
        if name not in self.cache:
            self.cache[name] = compute()
        return self.cache[name]

    def total(self):
        if self.has_constant:
            return self.cached("centred", lambda: (self.y - self.y.mean(), "centred"))[0]
        return self.cached("plain", lambda: self.y)

    def score(self):
        total = self.total()
        return np.sum(total**2) * len(self.cache)


def by_backend(*arrays):
    kinds = set(isinstance(a, np.ndarray) for a in arrays)
    if len(kinds) != 1:
        raise ValueError("mixed kinds")
    namespace = {True: np, False: cmath}[kinds.pop()]
    return np.sum(namespace.sin(arrays[0]) * arrays[1])


def with_options(x):
    missing = {"scale", "shift", "power"}
    seen = set()
    for name in ("shift", "power"):
        seen.add(name)
        missing.discard(name)
    missing |= {"sign"}
    missing -= {"sign"}
    (name,) = missing
    return np.sum(x**2) * {"scale": 3.0}[name] * len(seen | missing) * (seen == {"shift", "power"})


def distinct_signs(x):
    seen = set()
    for value in x:
        seen.add(int(np.sign(value)))
    return np.sum(x**2) * len(seen)


class Estimator:
    def __init__(self, rate, offset=0.5, *, power=2):
        self.rate, self.offset, self.power = rate, offset, power

    def parameters(self):
        spec = inspect.getfullargspec(self.__init__)
        return {name: getattr(self, name) for name in spec.args[1:] + spec.kwonlyargs}, spec


def by_parameters(x):
    found, spec = Estimator(x).parameters()
    power = spec.kwonlydefaults["power"]
    return np.sum((found["rate"] + found["offset"] + spec.defaults[0]) ** power)


def by_library_signature(x):
    options = {"axis": 0} if "axis" in inspect.signature(np.unique).parameters else {}
    return np.sum(np.sum(np.outer(x, x), **options) ** 2)


def _weighted(x, weight, *more, power, **options):
    return np.sum(weight * x**power) + sum(more) + options.get("shift", 0)


_made = {"target": _weighted}
exec("def forwarded(x, w=2.0, *more, p=3, **kw): return target(x, w, *more, power=p, **kw)", _made)
exec("def plain(x, power=2): return target(x, 0.5, power=power)", _made)
exec("def parsed(shape, loc=0, scale=2): return (shape,), loc, scale", _made)


def through_made_functions(x):
    (shape,), _, scale = _made["parsed"](x)
    return _made["forwarded"](shape, scale, x[0], shift=x[1]) + _made["plain"](x)


class Holder:
    pass


def reshaped_in_place(x):
    holder, table = Holder(), np.outer(x, x)
    holder.table = table
    table.shape = (2, -1)
    holder.table[0, 0] = 0
    return np.sum(table[1] * holder.table[0])


def reshaped_beside_a_view(x):
    table = np.outer(x, x)
    row = table[0]
    table.shape = (2, -1)
    table[0, 1] = 0
    return np.sum(row)


def viewed(x):
    y = x * x
    same = y.view(dtype=np.dtype(y.dtype, metadata={"cached": 1})).view(np.ndarray)
    same[0] = x[1]
    return np.sum(y**2)


def complex_functions(x):
    z = complex(x[0], x[1])
    return (cmath.atanh(z) + cmath.asinh(z) + cmath.log(z, 3) + cmath.log10(z)).real


def by_phase(x):
    """The rare side comes last, and leaves the dict with other keys."""
    found = {}
    if x[0] < 50:
        found["liquid"] = x
    else:
        found["gas"], found["phase"] = x, "gas"
    return np.sum(np.sin(next(iter(found.values()))))


def formatted(x):
    label = f"{x if x[0] > 0 else None}"
    return np.sum(x**2) * (label == "None")


def with_fallback(x):
    """The handler gives the variable a form that nothing after it can use."""
    try:
        factor = np.linalg.cholesky(np.diag(x**2 + 1))
    except np.linalg.LinAlgError:
        factor = np.array(x, dtype=object)
    return np.sum(np.asarray(factor).cumsum(axis=-1) ** 2)


PROGRAMS = [
    labelled,
    with_options,
    distinct_signs,
    by_parameters,
    by_library_signature,
    through_made_functions,
    reshaped_in_place,
    viewed,
    complex_functions,
    by_phase,
    formatted,
    with_fallback,
]
