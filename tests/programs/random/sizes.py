"""Random programs in which sizes are computed, sliced, broadcast and carried through loops.

A statement is kept only if it runs at every one of `CONFIGURATIONS`, so one piece of generated code
must serve lengths of 0 and 1 too. `python -m tests.programs.random.sizes START COUNT` runs many.
"""

from __future__ import annotations

import runpy
import sys
import tempfile
from pathlib import Path
from random import Random
from textwrap import indent

import numpy as np

CONFIGURATIONS = [(4, 4, 3, 2), (5, 1, 2, 3), (3, 3, 1, 0), (2, 1, 2, 1)]  # len(x), len(y), k, p
HEAD = "import numpy as np\n\n\ndef f(x, y, A, p):\n"

# In a template, V is a vector, M a matrix, L a list of numbers, N an integer and S a number.
INTEGERS = """len(V); V.size; len(L); len(M); M.shape[1]; M.size; p; 1; 2; 3; (N + N); (N - 1);
    (N + 1); (2 * N); (N // 2); min(N, N); max(N, 1); (N % 3); (N - N); int(np.sum(V > 0.1))"""
NUMBERS = "np.sum(V); V[0]; V[-1]; np.sum(M); V[N]; sum(L); (0.1 * N); np.sin(S); (V @ V); L[-1]"
VECTORS = """V[1:]; V[:-1]; V[:N]; V[N:]; V[::2]; V[::-1]; V[-N:]; V[N:N]; V[:1]; np.sin(V * V);
    (V + V); (V * S); np.full(N, S); (np.ones(N) * S); (np.arange(N) * S); np.array(L); M[0];
    M[:, -1]; M.ravel(); M.sum(axis=0); M.sum(axis=1); (M @ V); (V @ M); np.concatenate([V, V]);
    np.append(V, S); np.diff(V); np.cumsum(V); np.repeat(V, 2); np.tile(V, N); np.pad(V, (N, 1));
    V[V > 0.1]; np.linspace(S, 1.0, N); np.array([S, S]); np.array([e * S for e in V]);
    np.array([a * b for a, b in zip(V, V)]); np.array([S * i for i in range(N, N)]);
    np.array([a * b for a, b in zip((S, S, S), V)]); np.where(V > 0.1, V, S); np.convolve(V, V);
    V[np.arange(N)]; np.roll(V, N); np.diag(M); np.delete(V, 0); (V if S > 0.2 else V);
    (V if N > N else V)"""
MATRICES = """np.outer(V, V); M.T; M[1:]; M[:, :N]; M[:N, 1:]; np.sin(M * V);
    (M + V[:, np.newaxis]); (M * M);
    V.reshape(-1, 1); V.reshape(N, -1); np.stack([V, V]); np.vstack([M, V]); (M @ M);
    np.full((N, N), S); (np.eye(N) * S); np.array([V * e for e in V]); np.diag(V); M[:1];
    M.mean(axis=0, keepdims=True); np.hstack([M, M]); M.reshape(M.shape[1], -1)"""
LISTS = "[S]; list(V); [S, S]; (L + L); L[1:]; L[:N]; ([S] * N); [e for e in V if e > 0.1]"
WRITES = """v[:N] = S; v[1:] += V; v[:] *= np.cos(V); v[N] = S; v[N:] = V; m[0] = V; m[:, :N] += S;
    m[:] += V; l.append(S); l.extend(V); l.pop()"""
TEMPLATES = {
    kind: [part.strip() for part in text.split(";")]
    for kind, text in zip("NSVMLW", (INTEGERS, NUMBERS, VECTORS, MATRICES, LISTS, WRITES))
}


def arguments(configuration, seed=0):
    n, m, k, p = configuration
    rng = np.random.default_rng(seed)
    return rng.uniform(-1, 1, n), rng.uniform(-1, 1, m), rng.uniform(-1, 1, (n, k)), p


class Writer:
    def __init__(self, seed: int):
        self.rng = Random(seed)
        self.names = {"V": ["v0", "v1"], "M": ["m0"], "L": ["l0"], "N": ["p"], "S": ["y[0]"]}
        self.lines = ["v0, v1, m0, l0 = x.copy(), y.copy(), A.copy(), [x[0]]"]

    def expression(self, kind: str, depth: int) -> str:
        if kind != "W" and (depth == 0 or self.rng.random() < 0.15):
            return self.rng.choice(self.names[kind])
        template = self.rng.choice(TEMPLATES[kind])
        if kind == "W":
            template = self.rng.choice(self.names[template[0].upper()]) + template[1:]
        inner = (self.rng.randrange(depth) for _ in template)
        return "".join(self.expression(c, next(inner)) if c in "NSVML" else c for c in template)

    def assignment(self, name: str, kind: str) -> str:
        """No two names share memory, which the other random programs cover."""
        value = self.expression(kind, 3)
        return f"{name} = " + {"N": "{}", "L": "list({})"}.get(kind, "np.sin({})").format(value)

    def change(self, depth: int) -> str:
        """A statement that binds no new name."""
        choice = self.rng.random()
        if depth < 2 and choice < 0.35:
            heads = ["for _ in range({N}):", "if {N} > 2:", "if {S} > 0.2:", "for _ in range(2):"]
            head = self.rng.choice(heads).format(**{k: self.expression(k, 2) for k in "NS"})
            body = [self.change(depth + 1) for _ in range(self.rng.randint(1, 2))]
            return head + "\n" + indent("\n".join(body), "    ")
        if choice < 0.65:
            return self.expression("W", 3)
        kind = self.rng.choice("VVVML")
        return self.assignment(self.rng.choice(self.names[kind]), kind)

    def text(self, *more: str) -> str:
        arrays = [f"np.ravel({name})" for kind in "VML" for name in self.names[kind]]
        terms = [f"total += np.sum(np.sin({a} + np.arange({a}.size)))" for a in arrays]
        terms += [f"total += 0.01 * {name} * y[0]" for name in self.names["N"]]
        lines = [*self.lines, *more, "total = 0.0", *terms, "return total"]
        return HEAD + indent("\n".join(lines), "    ") + "\n"

    def runs(self, statement: str) -> bool:
        small = "\nassert max(map(np.size, locals().values())) < 60"
        scope = {}
        exec(self.text(statement + small), scope)
        try:
            with np.errstate(all="raise", under="ignore"), np.testing.assert_no_warnings():
                for configuration in CONFIGURATIONS:
                    for seed in range(2):
                        scope["f"](*arguments(configuration, seed))
        except (ArithmeticError, AssertionError, IndexError, ValueError):
            return False
        return True

    def write(self) -> str:
        while len(self.lines) < 8:
            kind = self.rng.choice("VVVMLN-----")
            name = f"{kind.lower()}{len(self.lines) + 1}"
            statement = self.change(0) if kind == "-" else self.assignment(name, kind)
            if self.runs(statement):
                self.lines.append(statement)
                self.names.get(kind, []).append(name)
        return self.text()


def slope(f, args, steps):
    def at(h):
        return f(*(a + h * step for a, step in zip(args, steps)), args[-1])

    return (at(1e-6) - at(-1e-6)) / 2e-6


def check(tp, seed: int, folder: Path, wrap=lambda g: g) -> None:
    """Values against the plain function, and gradients against differences, alone and batched."""
    path = folder / f"sizes_{seed}.py"
    path.write_text(Writer(seed).write())
    f = runpy.run_path(str(path))["f"]
    single = wrap(tp.value_and_grad(f, (0, 1, 2)))
    batched = wrap(tp.vmap(f, (0, 0, 0, None)))
    for configuration in CONFIGURATIONS:
        args, other = arguments(configuration), arguments(configuration, 1)
        value, gradients = single(*args)
        np.testing.assert_allclose(value, f(*args), rtol=1e-9, atol=1e-12)
        assert [g.shape for g in gradients] == [a.shape for a in args[:3]]
        along = sum(np.sum(g * step) for g, step in zip(gradients, other))
        np.testing.assert_allclose(along, slope(f, args, other[:3]), rtol=1e-4, atol=1e-6)
        values = batched(*map(np.stack, zip(args[:3], other)), args[-1])
        np.testing.assert_allclose(values, [f(*args), f(*other)], rtol=1e-9, atol=1e-12)


def main(start: int, count: int, jit: bool) -> int:
    import transpile as tp

    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(start, start + count):
            try:
                check(tp, seed, Path(folder), tp.jit if jit else lambda g: g)
            except Exception as error:
                failures += 1
                summary = " ".join(str(error).split())[:200]
                print(f"seed {seed}: {type(error).__name__}: {summary}", flush=True)
    print(f"{failures} of {count} programs failed")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), int(sys.argv[2]), "--jit" in sys.argv))
