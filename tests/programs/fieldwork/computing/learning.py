"""Neural networks, clustering and reinforcement."""

import itertools
from collections import defaultdict
from dataclasses import dataclass
from functools import reduce

import numpy as np
import numpy.linalg as la
import scipy.sparse as sp
from scipy import ndimage, sparse, special, stats

from programs.fieldwork import case, draws

# Handwriting recognition: CTC loss of a small recurrent net on a deslanted pen trace.
ALPHABET = "-aehlo"
PEN_T = np.linspace(0, 10 * np.pi, 90)
PEN = np.c_[0.3 * PEN_T + 0.7 * np.sin(PEN_T), (1 + 0.5 * np.sin(0.3 * PEN_T)) * -np.cos(PEN_T)]
rng = draws(91807, 4602)
PEN += rng.normal(0, 0.02, PEN.shape)
READER = {
    "slant": 0.12,
    "cell": [rng.normal(0, 0.3, (12, 12)), rng.normal(0, 0.2, (12, 12)), rng.normal(0, 0.1, 12)],
    "out": [rng.normal(0, 0.4, (12, len(ALPHABET))), rng.normal(0, 0.1, len(ALPHABET))],
}


def pen_features(points, slant):
    points = ndimage.gaussian_filter1d(points @ np.array([[1, 0], [-slant, 1]]), 1.0, axis=0)
    points = (points - points.mean(axis=0)) / points[:, 1].std()
    dx, dy = np.gradient(points, axis=0).T
    heading = np.arctan2(dy, dx)
    turn = np.gradient(np.unwrap(heading))
    return np.stack([points[:, 1], np.cos(heading), np.sin(heading), turn], axis=-1)


@case(READER, PEN, "hello")
def pen_trace_ctc(net, points, word):
    w_in, w_rec, bias = net["cell"]
    frames = pen_features(points, net["slant"]).reshape(-1, 12)
    hidden = [np.zeros(len(bias))]
    for frame in frames:
        hidden.append(np.tanh(frame @ w_in + hidden[-1] @ w_rec + bias))
    logp = special.log_softmax(np.vstack(hidden[1:]) @ net["out"][0] + net["out"][1], axis=1)
    labels = [ALPHABET.index(ch) for ch in "-" + "-".join(word) + "-"]
    alpha = np.full((len(logp), len(labels)), -np.inf)
    alpha[0, :2] = logp[0, labels[:2]]
    for t in range(1, len(logp)):
        for s, label in enumerate(labels):
            reach = 2 if s >= 2 and label != labels[s - 2] else 1
            alpha[t, s] = np.logaddexp.reduce(alpha[t - 1, max(s - reach, 0) : s + 1])
            alpha[t, s] += logp[t, label]
    return -special.logsumexp(alpha[-1, -2:]) / len(word)


rng = draws(0, 156)


@case(rng.normal(size=(12, 2)))
def k_means(points, k=3):
    centres, labels = points[:k].copy(), None
    for _ in range(20):
        distances = ((points[:, None] - centres[None]) ** 2).sum(-1)
        new = distances.argmin(1)
        if labels is not None and np.array_equal(new, labels):
            break
        labels = new
        for j in range(k):
            members = points[labels == j]
            if len(members):
                centres[j] = members.mean(0)
    return np.take_along_axis(distances, labels[:, None], 1).sum()


class Module:
    def __call__(self, x):
        return self.forward(x)


class Conv(Module):
    def __init__(self, kernel):
        self.kernel = kernel

    def forward(self, x):
        patches = np.lib.stride_tricks.sliding_window_view(x, self.kernel.shape)
        self.last = np.einsum("ijkl,kl->ij", patches, self.kernel)
        return self.last


class Pool(Module):
    def forward(self, x):
        h, w = x.shape
        return x.reshape(h // 2, 2, w // 2, 2).max(axis=(1, 3))


@case([rng.normal(size=(3, 3)), rng.normal(size=(2, 2))], rng.normal(size=(3, 8, 8)))
def small_network(kernels, images):
    layers = [Conv(kernels[0]), np.tanh, Pool(), Conv(kernels[1]), lambda x: x.ravel()]
    loss = 0
    for label, x in enumerate(images):
        for layer in layers:
            x = layer(x)
        loss -= np.log(special.softmax(x)[label])
        loss += 1e-3 * sum(np.abs(layer.last).sum() for layer in layers if hasattr(layer, "last"))
    return loss


EXPRESSION = ("+", ("*", "c0", ("sin", ("*", "c1", "x"))), ("/", "x", ("+", 2.5, "c2")))
OPERATIONS = {"+": np.add, "*": lambda a, b: a * b, "/": np.divide, "sin": np.sin}


def evaluate(node, scope):
    if isinstance(node, (int, float)):
        return node
    if isinstance(node, str):
        return scope[node]
    name, *children = node
    return OPERATIONS[name](*[evaluate(child, scope) for child in children])


rng = draws(0, 634)


@case(rng.normal(size=3), EXPRESSION, rng.normal(size=9), rng.normal(size=9))
def symbolic_regression(constants, expression, x, y):
    scope = {f"c{k}": c for k, c in enumerate(constants)}
    with np.errstate(all="ignore"):
        residual = evaluate(expression, dict(scope, x=x)) - y
    return special.huber(1.0, np.nan_to_num(residual)).mean()


def dense_layers(*sizes):
    return [
        (rng.normal(0, m**-0.5, (m, n)), rng.normal(0, 0.05, n))
        for m, n in itertools.pairwise(sizes)
    ]


def mlp(layers, x):
    *hidden, (W_out, b_out) = layers
    return reduce(lambda h, layer: np.tanh(h @ layer[0] + layer[1]), hidden, x) @ W_out + b_out


rng = draws(9, 446)
ROLLOUT = {
    "obs": rng.normal(size=(65, 5)),
    "actions": rng.normal(0, 0.7, (64, 2)),
    "rewards": rng.normal(0.3, 1, 64),
    "done": rng.random(64) < 0.08,
    "values": rng.normal(0, 0.5, 65),
    "logp": rng.normal(-2.4, 0.3, 64),
}


@case(
    {
        "actor": dense_layers(5, 16, 16, 2),
        "critic": dense_layers(5, 16, 1),
        "log_std": np.array([-0.2, -0.35]),
    },
    ROLLOUT,
)
def ppo_loss(net, batch, gamma=0.99, lam=0.95, clip=0.2):
    steps = len(batch["rewards"])
    advantage, running = np.zeros(steps), 0.0
    for t in range(steps - 1, -1, -1):
        alive = 1.0 - batch["done"][t]
        delta = batch["rewards"][t] + gamma * alive * batch["values"][t + 1] - batch["values"][t]
        advantage[t] = running = delta + gamma * lam * alive * running
    old_values = batch["values"][:-1]
    returns = advantage + old_values
    advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)

    obs = batch["obs"][:-1]
    policy = stats.norm(mlp(net["actor"], obs), np.exp(net["log_std"]))
    ratio = np.exp(policy.logpdf(batch["actions"]).sum(-1) - batch["logp"])
    surrogate = np.minimum(ratio * advantage, ratio.clip(1 - clip, 1 + clip) * advantage)
    values = mlp(net["critic"], obs).squeeze(-1)
    clipped = old_values + np.clip(values - old_values, -clip, clip)
    value_loss = np.maximum((values - returns) ** 2, (clipped - returns) ** 2).mean()
    return -surrogate.mean() + 0.25 * value_loss - 0.01 * policy.entropy().sum(-1).mean()


@dataclass
class AttentionLayer:
    weight: np.ndarray
    att_src: np.ndarray
    att_dst: np.ndarray

    @classmethod
    def initialise(cls, n_in, heads, n_out):
        return cls(
            rng.normal(0, n_in**-0.5, (n_in, heads, n_out)), *rng.normal(0, 0.4, (2, heads, n_out))
        )

    def forward(self, x, src, dst):
        h = np.tensordot(x, self.weight, axes=1)
        score = (h * self.att_src).sum(-1)[src] + (h * self.att_dst).sum(-1)[dst]
        score = np.where(score > 0, score, 0.2 * score)
        top = np.full(h.shape[:2], -np.inf)
        np.maximum.at(top, dst, score)
        alpha = np.exp(score - top[dst])
        heads = []
        for k in range(h.shape[1]):
            total = np.bincount(dst, weights=alpha[:, k], minlength=len(x))
            A = sp.csr_array((alpha[:, k] / total[dst], (dst, src)), shape=(len(x), len(x)))
            heads.append(A @ h[:, k])
        return np.concatenate(heads, axis=1)


@case(
    [AttentionLayer.initialise(8, 3, 4), AttentionLayer.initialise(12, 1, 3)],
    rng.normal(size=(30, 8)),
    rng.integers(0, 30, (70, 2)),
    rng.integers(0, 3, 30),
    np.arange(30) % 3 != 0,
)
def graph_attention_loss(layers, features, edges, labels, train_mask):
    loops = np.tile(np.arange(len(features)), (2, 1)).T
    src, dst = np.unique(np.vstack([edges, edges[:, ::-1], loops]), axis=0).T
    dropout = np.random.RandomState(7)
    h = features
    for layer in layers[:-1]:
        h = layer.forward(h, src, dst)
        h[h < 0] = np.expm1(h[h < 0])
        h = h * dropout.binomial(1, 0.8, h.shape) / 0.8
    log_prob = special.log_softmax(layers[-1].forward(h, src, dst), axis=1)
    nll = -np.take_along_axis(log_prob, labels[:, None], axis=1)[train_mask].mean()
    return nll + 5e-4 * sum(np.sum(w**2) for layer in layers for w in vars(layer).values())


def layer_norm(x, eps=1e-5):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + eps)


def attention(x, qkv, out, n_head):
    q, k, v = (np.split(part, n_head, axis=-1) for part in np.split(x @ qkv, 3, axis=-1))
    mask = (1 - np.tri(x.shape[0], dtype=x.dtype)) * -1e10
    heads = [
        special.softmax(a @ b.T / np.sqrt(a.shape[-1]) + mask, axis=-1) @ c
        for a, b, c in zip(q, k, v)
    ]
    return np.hstack(heads) @ out


rng = draws(0, 686)
BLOCKS = [
    {"attn": {"qkv": rng.normal(size=(4, 12)), "out": rng.normal(size=(4, 4))}, "mlp": np.eye(4)}
    for _ in range(2)
]


@case({"embed": rng.normal(size=(7, 4)), "blocks": BLOCKS}, [1, 4, 2, 6, 0, 3], 2)
def small_transformer(params, tokens, n_head):
    inputs, targets = tokens[:-1], tokens[1:]
    x = params["embed"][inputs] + np.sin(np.outer(range(len(inputs)), 0.1 ** np.arange(4)))
    for block in params["blocks"]:
        x = x + attention(layer_norm(x), **block["attn"], n_head=n_head)
        x = x + np.maximum(0, layer_norm(x) @ block["mlp"])
    logits = layer_norm(x) @ params["embed"].T
    return -special.log_softmax(logits, axis=1)[range(len(targets)), targets].mean()


# Recommender systems: pairwise ranking loss of graph-smoothed embeddings

rng = draws(2, 2064)
CLICKS = np.array([(user, item) for user in range(15) for item in rng.choice(20, 5, replace=False)])


def normalised_graph(clicks, n_users, n_items):
    R = sparse.csr_matrix((np.ones(len(clicks)), tuple(clicks.T)), shape=(n_users, n_items))
    A = sparse.bmat([[None, R], [R.T, None]], format="csr")
    scale = sparse.diags(np.maximum(np.asarray(A.sum(axis=1)).ravel(), 1) ** -0.5)
    return scale @ A @ scale


@case(
    {
        "users": rng.normal(0, 0.5, (15, 4)),
        "items": rng.normal(0, 0.5, (20, 4)),
        "bias": rng.normal(0, 0.1, 20),
    },
    CLICKS,
)
def graph_ranking_loss(weights, clicks, layers=3, reg=1e-3):
    n_users, n_items = len(weights["users"]), len(weights["items"])
    graph = normalised_graph(clicks, n_users, n_items)
    stack = [np.vstack([weights["users"], weights["items"]])]
    for _ in range(layers):
        stack.append(graph @ stack[-1])
    users, items = np.split(np.stack(stack).mean(axis=0), [n_users])
    scores = users @ items.T + weights["bias"]
    seen = defaultdict(set)
    for user, item in clicks.tolist():
        seen[user].add(item)
    sampler = np.random.default_rng(7)
    losses = []
    for user, liked in seen.items():
        candidates = sampler.choice(sorted(set(range(n_items)) - liked), (len(liked), 3))
        hardest = scores[user, candidates].max(axis=1)
        losses.extend(np.logaddexp(0, hardest - scores[user, sorted(liked)]))
    return np.mean(losses) + reg * sum(np.square(w).sum() for w in weights.values())


class Adam:
    def __init__(self, params, lr, betas=(0.9, 0.999)):
        self.params, self.lr, self.betas, self.t = params, lr, betas, 0
        self.state = {k: [np.zeros_like(v), np.zeros_like(v)] for k, v in params.items()}

    def step(self, grads):
        self.t += 1
        b1, b2 = self.betas
        for key, g in grads.items():
            m, v = self.state[key]
            m *= b1
            m += (1 - b1) * g
            v[:] = b2 * v + (1 - b2) * g**2
            self.params[key] -= (
                self.lr * m / (1 - b1**self.t) / (np.sqrt(v / (1 - b2**self.t)) + 1e-8)
            )


rng = draws(0, 2034)


@case({"log_lr": -2.0, "decay": 0.05}, rng.normal(size=(20, 3)), rng.normal(size=(20, 1)))
def tuning_a_learning_rate(hyper, X, y, epochs=3, batch_size=5):
    shuffler = np.random.RandomState(0)
    params = {"W": 0.1 * shuffler.randn(X.shape[1], 1), "b": np.zeros(1)}
    optimiser = Adam(params, lr=np.exp(hyper["log_lr"]))
    for _epoch in range(epochs):
        order = shuffler.permutation(15)
        for batch in np.array_split(order, len(order) // batch_size):
            error = X[batch] @ params["W"] + params["b"] - y[batch]
            gradient = X[batch].T @ error / len(batch) + hyper["decay"] * params["W"]
            optimiser.step({"W": gradient, "b": error.mean(axis=0)})
    return float(np.mean((X[15:] @ params["W"] + params["b"] - y[15:]) ** 2))


GRID = ["S..#", ".#..", "...G"]
MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
rng = draws(0, 2305, spare=1659446282)


@case(rng.normal(size=(3, 4, 4)))
def grid_world(logits, discount=0.9):
    cells = [(i, j) for i, row in enumerate(GRID) for j, c in enumerate(row) if c != "#"]
    index = {cell: k for k, cell in enumerate(cells)}
    P, reward = np.zeros((len(cells), len(cells))), np.zeros(len(cells))
    for (i, j), k in index.items():
        if GRID[i][j] == "G":
            continue
        policy = np.exp(logits[i, j] - logits[i, j].max())
        policy /= policy.sum()
        for chance, (di, dj) in zip(policy, MOVES.values()):
            target = (i + di, j + dj) if (i + di, j + dj) in index else (i, j)
            P[k, index[target]] += chance
            reward[k] += chance * (10 if GRID[target[0]][target[1]] == "G" else -1)
    return la.solve(np.eye(len(cells)) - discount * P, reward)[index[0, 0]]
