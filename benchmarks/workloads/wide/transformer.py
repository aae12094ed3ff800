"""Gradient of one causal transformer block in float32: 8 x 64 tokens, width 64, 4 heads."""

import math

import numpy as np

from .. import using

HEADS = 4


def layer_norm(x, gain, bias):
    mean = x.mean(axis=-1, keepdims=True)
    variance = x.var(axis=-1, keepdims=True)
    return gain * (x - mean) / np.sqrt(variance + 1e-5) + bias


def softmax(scores):
    e = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def attention(p, x):
    batch, length, width = x.shape
    size = width // HEADS
    q = (x @ p["wq"]).reshape(batch, length, HEADS, size)
    k = (x @ p["wk"]).reshape(batch, length, HEADS, size)
    v = (x @ p["wv"]).reshape(batch, length, HEADS, size)
    scores = np.einsum("bqhd,bkhd->bhqk", q, k) / math.sqrt(size)
    causal = np.tril(np.ones((length, length), dtype=bool))
    weights = softmax(np.where(causal, scores, -1e9))
    mixed = np.einsum("bhqk,bkhd->bqhd", weights, v)
    return mixed.reshape(batch, length, width) @ p["wo"]


def block_loss(p, x, target):
    x = x + attention(p, layer_norm(x, p["gain1"], p["bias1"]))
    hidden = np.maximum(layer_norm(x, p["gain2"], p["bias2"]) @ p["w1"] + p["b1"], 0)
    x = x + hidden @ p["w2"] + p["b2"]
    return np.mean((x - target) ** 2)


primal = block_loss


def inputs(rng, batch=8, length=64, width=64):
    def draw(*shape, scale=1.0):
        return (scale * rng.normal(size=shape)).astype(np.float32)

    p = {name: draw(width, width, scale=width**-0.5) for name in ("wq", "wk", "wv", "wo")}
    p |= {name: 1 + draw(width, scale=0.1) for name in ("gain1", "gain2")}
    p |= {name: draw(width, scale=0.1) for name in ("bias1", "bias2", "b2")}
    p["w1"], p["b1"] = draw(width, 4 * width, scale=width**-0.5), draw(4 * width, scale=0.1)
    p["w2"] = draw(4 * width, width, scale=(4 * width) ** -0.5)
    return p, draw(batch, length, width), draw(batch, length, width)


def with_transpile(tp, *args):
    return tp.grad(block_loss), args


def with_jax(*args):
    import jax

    yield "as written", jax.grad(using(jax.numpy, block_loss)), args
    yield "nn.softmax", jax.grad(using(jax.numpy, block_loss, softmax=jax.nn.softmax)), args
