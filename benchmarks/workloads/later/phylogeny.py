"""Gradient of Felsenstein's likelihood in the branch lengths: 32 species, 1000 sites."""

import numpy as np


def log_likelihood(lengths, children, tips, rates, modes):
    """Each row of `children` makes a node. `rates` and `modes` decompose the substitutions."""
    partials = list(tips)
    for left, right in children:
        to_left = (modes * np.exp(rates * lengths[left])) @ modes.T
        to_right = (modes * np.exp(rates * lengths[right])) @ modes.T
        partials.append((partials[left] @ to_left.T) * (partials[right] @ to_right.T))
    return np.sum(np.log(partials[-1].mean(axis=1)))


primal = log_likelihood


def inputs(rng, species=32, sites=1000):
    roots, children = list(range(species)), []
    while len(roots) > 1:
        children.append([roots.pop(rng.integers(len(roots))) for _ in range(2)])
        roots.append(species + len(children) - 1)
    exchange = rng.random((4, 4))
    exchange += exchange.T
    rates, modes = np.linalg.eigh(exchange - np.diag(exchange.sum(axis=1)))
    tips = np.eye(4)[rng.integers(4, size=(species, sites))]
    return 0.05 + 0.2 * rng.random(2 * species - 2), np.array(children), tips, rates, modes


def with_transpile(tp, *args):
    return tp.grad(log_likelihood), args


def with_jax(lengths, children, *rest):
    import jax
    import jax.numpy as jnp

    def likelihood(lengths, children, tips, rates, modes):
        moves = (modes * jnp.exp(rates * lengths[:, None, None])) @ modes.T

        def join(partials, step):
            node, (left, right) = step
            joined = (partials[left] @ moves[left].T) * (partials[right] @ moves[right].T)
            return partials.at[node].set(joined), None

        nodes = len(tips) + jnp.arange(len(children))
        partials = jax.lax.scan(join, jnp.concatenate([tips, tips[1:]]), (nodes, children))[0]
        return jnp.sum(jnp.log(partials[-1].mean(axis=1)))

    def for_this_tree(lengths, tips, rates, modes):
        moves = (modes * jnp.exp(rates * lengths[:, None, None])) @ modes.T
        partials = list(tips)
        for left, right in children.tolist():
            partials.append((partials[left] @ moves[left].T) * (partials[right] @ moves[right].T))
        return jnp.sum(jnp.log(partials[-1].mean(axis=1)))

    yield "scan", jax.grad(likelihood), (lengths, children, *rest)
    yield "unrolled", jax.grad(for_this_tree), (lengths, *rest)
