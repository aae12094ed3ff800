"""Ratings, matches and tuning."""

import functools
import itertools
import math
import statistics
from collections import Counter, defaultdict

import numpy as np
from scipy import optimize, special, stats

from programs.fieldwork import case, draws

GAMES = [("ann", "bo", 1), ("bo", "cy", 0.5), ("cy", "ann", 0), ("di", "ann", 1), ("bo", "di", 0)]


@case({"k": 24.0, "home": 30.0, "decay": 0.98}, GAMES * 5)
def elo_ratings(settings, games, verbose=False):
    ratings, played, losses = {}, Counter(), []
    for home, away, result in games:
        for player in (home, away):
            if player not in ratings:
                ratings[player] = 1500
            played[player] += 1
        gap = ratings[home] + settings["home"] - ratings[away]
        expected = 1 / (1 + 10 ** (-gap / 400))
        losses.append(-result * math.log(expected) - (1 - result) * math.log(1 - expected))
        change = settings["k"] * (result - expected)
        ratings[home] += change * settings["decay"] ** played[home]
        ratings[away] -= change * settings["decay"] ** played[away]
    if verbose:
        for name, rating in sorted(ratings.items(), key=lambda kv: -kv[1]):
            print(f"{name:10s}{rating:7.1f}")
    return sum(losses) / len(losses)


# Chess ratings: tune Glicko-2 on a club's results by how well it predicts the next month.


def club_results(players=12, months=8):
    skill = rng.normal(0, 0.9, players)
    return [
        [
            (w, b, float(np.digitize(skill[w] - skill[b] + rng.logistic(0.15), [-0.5, 0.5])) / 2)
            for _ in range(3)
            for w, b in rng.permutation(players).reshape(-1, 2).tolist()
        ]
        for _ in range(months)
    ]


def attenuation(phi):
    return 1 / math.sqrt(1 + 3 * phi**2 / math.pi**2)


def glicko_update(mu, phi, sigma, games, tau):
    v = 1 / sum(g * g * e * (1 - e) for g, e, _ in games)
    surprise = sum(g * (score - e) for g, e, score in games)
    a = math.log(sigma**2)

    def f(x):
        spread = phi**2 + v + math.exp(x)
        return math.exp(x) * ((v * surprise) ** 2 - spread) / (2 * spread**2) - (x - a) / tau**2

    sigma = math.exp(optimize.brentq(f, a - 4, a + 4, xtol=1e-14) / 2)
    phi = (1 / (phi**2 + sigma**2) + 1 / v) ** -0.5
    return mu + phi**2 * surprise, phi, sigma


rng = draws(31958, 2252)


@case({"deviation": 240.0, "volatility": 0.14, "tau": 0.7, "white": 32.0}, club_results())
def glicko_forecast_loss(system, months):
    newcomer = (0.0, system["deviation"] / 173.7178, system["volatility"])
    edge = system["white"] / 173.7178
    table, losses = {}, []
    for games in months:
        cards = {}
        for white, black, score in games:
            (mw, pw, _), (mb, pb, _) = table.get(white, newcomer), table.get(black, newcomer)
            lead = mw - mb + edge
            p = special.expit(attenuation(math.hypot(pw, pb)) * lead)
            losses.append(-score * math.log(p) - (1 - score) * math.log(1 - p))
            for who, rival, sign, points in ((white, pb, 1, score), (black, pw, -1, 1 - score)):
                g = attenuation(rival)
                cards.setdefault(who, []).append((g, special.expit(sign * g * lead), points))
        table.update(
            {
                who: glicko_update(*table.get(who, newcomer), card, system["tau"])
                for who, card in cards.items()
            }
        )
    return statistics.fmean(losses)


# Music analysis: roughness of a chorale in an unequal keyboard temperament

CHORALE = [
    ("C3 G3 E4 C5", 2),
    ("F3 A3 F4 D5", 1),
    ("D3 A3 F#4 C5", 1),
    ("G3 B3 D4 G4", 2),
    ("E3 G#3 D4 B4", 1),
    ("A2 A3 E4 C5", 1),
    ("G2 B3 F4 D5", 2),
    ("C3 G3 E4 C5", 4),
]
PITCH_CLASSES = "C C# D D# E F F# G G# A A# B".split()


def roughness(freqs, amps):
    order = freqs.argsort()
    freqs, amps = freqs[order], amps[order]
    scaled = np.subtract.outer(freqs, freqs) * 0.24 / (0.0207 * freqs + 18.96)
    scaled = np.tril(scaled, -1)
    return np.sum(np.outer(amps, amps) * (np.exp(-3.51 * scaled) - np.exp(-5.75 * scaled)))


@case(
    (np.array([10.3, 0.5, 3.4, 6.4, -3.4, 13.7, -1.5, 6.8, 2.4, 0.3, 10.1, -4.9]), 4e-4, 0.85),
    CHORALE,
)
def temperament_roughness(instrument, score):
    cents, stiffness, rolloff = instrument
    k = np.arange(1, 8)
    partials = k * np.sqrt(1 + stiffness * k**2)
    values, beats = [], []
    for chord, duration in score:
        midi = np.array(
            [PITCH_CLASSES.index(note[:-1]) + 12 * (int(note[-1]) + 1) for note in chord.split()]
        )
        f0 = 415 * np.exp2((midi - 69 + cents[midi % 12] / 100) / 12)
        values.append(roughness(np.kron(f0, partials), np.tile(rolloff**k, len(midi))))
        beats.append(duration)
    circle = cents[7 * np.arange(12) % 12]
    fifths = 700 + np.roll(circle, -1) - circle - 1200 * np.log2(3 / 2)
    return np.average(values, weights=beats) + 1e-3 * np.sum(fifths**2)


# Sports analytics: online football ratings judged by ranked probability score

CLUBS = ["Ashby", "Brigg", "Corby", "Diss", "Ely", "Frome", "Goole", "Hythe"]
FIXTURES = list(itertools.permutations(CLUBS, 2))
rng = draws(3, 2964)
RESULTS = [
    (*FIXTURES[i], int(rng.poisson(1.55)), int(rng.poisson(1.15)))
    for i in rng.permutation(len(FIXTURES))
]


def scoreline_matrix(home_rate, away_rate, rho):
    goals = np.arange(9)
    grid = np.outer(stats.poisson.pmf(goals, home_rate), stats.poisson.pmf(goals, away_rate))
    grid[0, 0] *= 1 - home_rate * away_rate * rho
    grid[0, 1] *= 1 + home_rate * rho
    grid[1, 0] *= 1 + away_rate * rho
    grid[1, 1] *= 1 - rho
    return grid / grid.sum()


@case({"base": 0.14, "home": 0.27, "rho": -0.08, "step": 0.045, "memory": 0.96}, RESULTS)
def football_forecast_score(hp, results):
    attack, defence = dict.fromkeys(CLUBS, 0.0), dict.fromkeys(CLUBS, 0.0)
    scores = []
    for home, away, hg, ag in results:
        lam = np.exp(hp["base"] + hp["home"] + attack[home] - defence[away])
        mu = np.exp(hp["base"] + attack[away] - defence[home])
        grid = scoreline_matrix(lam, mu, hp["rho"])
        forecast = [np.tril(grid, -1).sum(), np.trace(grid), np.triu(grid, 1).sum()]
        happened = [hg > ag, hg == ag, hg < ag]
        scores.append(np.sum((np.cumsum(forecast) - np.cumsum(happened)) ** 2) / 2)
        for side, opponent, surprise in ((home, away, hg - lam), (away, home, ag - mu)):
            nudge = hp["step"] * np.tanh(surprise / 2) * 2
            attack[side] = hp["memory"] * attack[side] + nudge
            defence[opponent] = hp["memory"] * defence[opponent] - nudge
    return sum(scores) / len(scores)


@case(np.array([0.62, 0.58]))
def tennis_match(serve, games=3):
    @functools.lru_cache(maxsize=None)  # noqa: UP033
    def game(server, a=0, b=0):
        p = serve[server]
        if a == b == 3:
            return p**2 / (1 - 2 * p * (1 - p))
        if a == 4:
            return 1.0
        if b == 4:
            return 0.0
        return p * game(server, a + 1, b) + (1 - p) * game(server, a, b + 1)

    reach = defaultdict(float, {(0, 0): 1.0})
    for played in range(2 * games - 1):
        win = game(0) if played % 2 == 0 else 1 - game(1)
        for (a, b), chance in list(reach.items()):
            if a + b == played and max(a, b) < games:
                reach[a + 1, b] += chance * win
                reach[a, b + 1] += chance * (1 - win)
    return sum(chance for (a, _), chance in reach.items() if a == games)
