"""Stock, queues, schedules, transport and marketing."""

import bisect
import heapq
import math
from collections import defaultdict, deque
from functools import cache
from graphlib import TopologicalSorter

import numpy as np
from scipy import optimize, sparse, special, stats
from scipy.sparse.linalg import spsolve
from scipy.spatial.distance import cdist

from programs.fieldwork import case, draws

rng = draws(91807, 3372)
# Urban planning: ridership of a new rail line, with doubly constrained commuting.
ZONES = rng.uniform(-9, 9, (24, 2))
WORKERS = rng.uniform(2e3, 9e3, 24)
JOBS = 1500 + 2e4 * np.exp(-np.linalg.norm(ZONES, axis=1) / 3)


@case(
    {
        "stations": np.array([[-7.0, -4.5], [-3.2, -1.4], [0.3, 0.4], [3.6, 2.7], [7.1, 5.2]]),
        "headway": 7.0,
        "decay": 0.075,
        "parking": 9.0,
    },
    ZONES,
    WORKERS,
    JOBS,
)
def rail_line_ridership(plan, zones, workers, jobs):
    stations = plan["stations"]
    chainage = np.concatenate(([0], np.linalg.norm(np.diff(stations, axis=0), axis=1).cumsum()))
    ride = 60 / 42 * np.abs(chainage[:, None] - chainage)
    access = 60 / 11 * cdist(zones, stations)
    paths = access[:, None, :, None] + ride + access[None, :, None, :]
    rail = paths.min(axis=(2, 3)) + plan["headway"] / 2
    car = 4 + 60 / 28 * cdist(zones, zones, "cityblock") + plan["parking"] * jobs / jobs.max()
    logsum = np.logaddexp(-0.09 * car, -0.09 * rail - 0.3)
    rail_share = np.exp(-0.09 * rail - 0.3 - logsum)
    trips = np.exp(plan["decay"] * logsum / 0.09)
    attractions = jobs * workers.sum() / jobs.sum()
    while not np.allclose(trips.sum(axis=1), workers, rtol=1e-11, atol=0):
        trips *= (workers / trips.sum(axis=1))[:, np.newaxis]
        trips *= attractions / trips.sum(axis=0)
    return (trips * rail_share).sum() / 1e3


# Online advertising: paced first-price bidding through a day, with saturating frequency

rng = draws(31975, 9060, spare=3555779037)
auction_log = {
    "segment": rng.integers(0, 4, 1200),
    "hour": np.sort(rng.integers(0, 24, 1200)),
    "user": rng.integers(0, 250, 1200),
    "pctr": rng.beta(2, 160, 1200),
    "floor": rng.choice([0.2, 0.8, 1.5], 1200),
}


@case(
    {
        "cpc": np.array([0.31, 0.24, 0.42, 0.19]),
        "shade": 0.82,
        "gain": (0.9, 0.25),
        "landscape": np.array([[1.0, 0.6], [0.8, 0.5], [1.3, 0.7], [0.6, 0.55]]),
    },
    auction_log,
    1.6,
)
def paced_campaign_reach(policy, log, budget):
    kp, ki = policy["gain"]
    schedule = np.cumsum(np.bincount(log["hour"], minlength=24)) / len(log["hour"])
    won = np.zeros(len(log["hour"]))
    recent = deque(maxlen=4)
    spent, throttle = 0.0, 0.0
    for hour in range(24):
        rows = np.nonzero(log["hour"] == hour)[0]
        segment = log["segment"][rows]
        bid = 1e3 * policy["cpc"].take(segment) * log["pctr"][rows]
        bid *= policy["shade"] * 2 * special.expit(throttle)
        mu, sigma = policy["landscape"][segment].T
        win = 0.5 * special.erfc((mu - np.log(bid)) / (sigma * np.sqrt(2)))
        win[bid < log["floor"][rows]] = 0
        cost = np.inner(win, bid) / 1e3
        if spent + cost > budget:
            won[rows] = win * (budget - spent) / cost
            spent = budget
            break
        won[rows] = win
        spent += cost
        recent.append(schedule[hour] - spent / budget)
        throttle += 4 * kp * recent[-1] + ki * sum(recent)
    frequency = np.bincount(log["user"], weights=won)
    effective_reach = stats.poisson.sf(1, frequency[frequency > 0]).sum()
    return effective_reach + 5 * np.dot(won, log["pctr"]) - 20 * spent


# Computer systems performance: tail latency of a cached two-tier service replaying a trace

rng = draws(31975, 19047, spare=290764015)
request_trace = list(
    zip(
        np.cumsum(rng.exponential(1.0, 500)).tolist(),
        rng.lognormal(-0.18, 0.6, 500).tolist(),
        rng.random(500).tolist(),
    )
)


class WorkerPool:
    def __init__(self, workers):
        self.free_at = [0.0] * workers
        self.busy = 0.0

    def submit(self, now, service):
        done = max(now, self.free_at[0]) + service
        heapq.heapreplace(self.free_at, done)
        self.busy += service
        return done


def lru_hit_ratio(capacity, skew, objects=2000):
    popularity = np.arange(1, objects + 1) ** -skew
    popularity /= popularity.sum()
    (age,) = optimize.fsolve(
        lambda t: np.sum(-np.expm1(-popularity * t)) - capacity, capacity, xtol=1e-12
    )
    return popularity @ -np.expm1(-popularity * age)


@case(
    {
        "rps": 620.0,
        "cpu_ms": 4.4,
        "db_ms": 7.5,
        "cache_items": 400.0,
        "skew": 0.9,
        "contention": 0.015,
    },
    request_trace,
)
def service_tail_latency(system, trace, slo_ms=25.0):
    miss = 1 - lru_hit_ratio(system["cache_items"], system["skew"])
    app, database = WorkerPool(4), WorkerPool(3)
    in_flight, queries, latencies = [], [], []
    for tick, work, luck in trace:
        arrival = 1e3 * tick / system["rps"]
        del in_flight[: bisect.bisect(in_flight, arrival)]
        slowdown = 1 + system["contention"] * len(in_flight)
        done = app.submit(arrival, system["cpu_ms"] * work * slowdown)
        bisect.insort(in_flight, done)
        queries.append((done, arrival, 2 * luck * miss * system["db_ms"]))
    for ready, arrival, service in sorted(queries):
        latencies.append(database.submit(ready, service) - arrival)
    median, p99 = np.quantile(latencies[50:], [0.5, 0.99])
    utilisation = app.busy / (4 * max(app.free_at))
    return p99 / slo_ms + 0.2 * median / slo_ms - math.log(utilisation)


# Airline revenue: seat control on one leg by dynamic programming, with customer choice.


@case(
    {
        "fares": [620.0, 410.0, 265.0, 170.0],
        "appeal": [1.9, 1.35, 0.8, 0.3],
        "price_scale": (420.0, 150.0),
        "requests": 34.0,
        "show_rate": 0.92,
    },
    14,
    60,
)
def single_leg_revenue(market, seats, periods):
    fares, limit = market["fares"], seats + 3
    arrival = market["requests"] / periods

    @cache
    def purchase_odds(t, open_classes):
        business = 0.15 + 0.6 * (t / periods) ** 2
        odds = [0.0] * open_classes
        for mix, scale in zip((business, 1 - business), market["price_scale"]):
            pulls = [
                math.exp(a - f / scale) for a, f in zip(market["appeal"], fares[:open_classes])
            ]
            for k, pull in enumerate(pulls):
                odds[k] += arrival * mix * pull / (1 + sum(pulls))
        return odds

    def bumping_cost(sold):
        shows = np.arange(seats + 1, sold + 1)
        return 900 * np.sum((shows - seats) * stats.binom.pmf(shows, sold, market["show_rate"]))

    value = [-bumping_cost(sold) if sold > seats else 0.0 for sold in range(limit + 1)]
    for t in range(periods - 1, -1, -1):
        for sold in range(limit):
            bid_price = value[sold] - value[sold + 1]
            value[sold] += max(
                sum(q * (fare - bid_price) for q, fare in zip(purchase_odds(t, n), fares))
                for n in range(len(fares) + 1)
            )
    return value[0]


# traffic

# (from, to): free-flow minutes, capacity in vehicles per hour
ROADS = {
    (0, 1): (6, 1800),
    (0, 2): (9, 2200),
    (1, 2): (2, 900),
    (1, 3): (8, 1400),
    (2, 3): (5, 1100),
    (2, 4): (7, 1600),
    (3, 4): (3, 800),
    (3, 5): (6, 1900),
    (4, 5): (5, 1500),
}


def shortest_times(costs, destination):
    best, queue = {}, [(0.0, destination)]
    while queue:
        minutes, node = heapq.heappop(queue)
        if node in best:
            continue
        best[node] = minutes
        for (tail, head), cost in costs.items():
            if head == node and tail not in best:
                heapq.heappush(queue, (minutes + cost, tail))
    return best


@case(
    {
        "trips": {0: 2300.0, 1: 650.0, 2: 480.0},
        "tolls": {(1, 3): 1.5, (2, 4): 0.8},
        "bpr": (0.15, 4.0),
        "dispersion": 0.45,
    },
    ROADS,
    5,
)
def commute_vehicle_hours(scenario, roads, centre):
    """Total travel time at logit equilibrium: Dial's loading with successive averages."""
    alpha, beta = scenario["bpr"]
    flow = dict.fromkeys(roads, 0.0)

    def travel_time(road):
        free_flow, capacity = roads[road]
        return free_flow * (1 + alpha * (flow[road] / capacity) ** beta)

    for iteration in range(1, 31):
        cost = {road: travel_time(road) + 3.0 * scenario["tolls"].get(road, 0.0) for road in roads}
        to_go = shortest_times(cost, centre)
        weight, node_weight = {}, {centre: 1.0}
        order = sorted(to_go, key=to_go.get)[1:]
        for node in order:
            exits = [road for road in roads if road[0] == node and to_go[road[1]] < to_go[node]]
            for road in exits:
                detour = cost[road] + to_go[road[1]] - to_go[node]
                weight[road] = math.exp(-scenario["dispersion"] * detour) * node_weight[road[1]]
            node_weight[node] = sum(weight[road] for road in exits)
        through = {node: scenario["trips"].get(node, 0.0) for node in to_go}
        for node in reversed(order):
            for road in (r for r in roads if r[0] == node):
                loaded = through[node] * weight.get(road, 0.0) / node_weight[node]
                through[road[1]] += loaded
                flow[road] += (loaded - flow[road]) / iteration
    return sum(flow[road] * travel_time(road) for road in roads) / 60


# Marketing mix: adstock and saturation, with the linear effects profiled out

rng = draws(2, 1212)
SPEND = {
    name: rng.gamma(shape, 30 / shape, 104)
    for name, shape in [("tv", 0.9), ("search", 6.0), ("social", 2.5)]
}
SHELF_PRICE = 4.5 - 0.6 * (rng.random(104) < 0.2)
SALES = 900 - 70 * SHELF_PRICE + 9 * np.sqrt(sum(SPEND.values())) + rng.normal(0, 12, 104)


def adstock(spend, retention, delay, length=8):
    weights = retention ** ((np.arange(length) - delay) ** 2)
    return np.convolve(spend, weights / weights.sum())[: len(spend)]


def hill(x, half, slope):
    return 1 / (1 + (x / half) ** -slope)


@case(
    {
        "tv": [0.7, 1.2, 35.0, 1.8],
        "search": [0.2, 0.1, 25.0, 1.1],
        "social": [0.45, 0.5, 30.0, 1.4],
    },
    SPEND,
    SHELF_PRICE,
    SALES,
)
def media_mix(curves, spend, price, sales):
    week = np.arange(len(sales))
    media = [hill(adstock(spend[name], *c[:2]), *c[2:]) for name, c in curves.items()]
    seasons = [f(2 * np.pi * k * week / 52.18) for k in (1, 2) for f in (np.sin, np.cos)]
    X = np.column_stack(media + seasons + [np.log(price), week / 52, np.ones(len(week))])
    train = week < 88
    coef, *_ = np.linalg.lstsq(X[train], sales[train], rcond=None)
    error = sales - X @ coef
    nrmse = np.sqrt(np.mean(error[train] ** 2)) / np.ptp(sales)
    mape = np.mean(np.abs(error[~train] / sales[~train]))
    effect = np.abs(coef[:3] * X[:, :3].sum(axis=0))
    budget = np.array([spend[name].sum() for name in curves])
    return nrmse + mape + 0.1 * np.linalg.norm(effect / effect.sum() - budget / budget.sum())


# Supply chains: simulated cost of base-stock levels in a serial chain


class Stage:
    def __init__(self, level, lead_time, holding):
        self.level, self.holding = level, holding
        self.stock, self.owed = level, 0.0
        self.pipeline = deque([0.0] * lead_time)

    def ship(self, order):
        self.stock += self.pipeline.popleft()
        self.owed += order
        sent = min(self.stock, self.owed)
        self.stock -= sent
        self.owed -= sent
        return sent


@case(
    {"levels": [58.3, 71.6, 93.1], "mean": 20.4, "cv": 0.35, "capacity": 26.7},
    (2, 3, 4),
    (1.0, 0.6, 0.3),
    9.0,
)
def base_stock_cost(plan, lead_times, holding, backorder_cost):
    chain = [Stage(*spec) for spec in zip(plan["levels"], lead_times, holding)]
    spread = math.sqrt(math.log1p(plan["cv"] ** 2))
    shocks = np.random.default_rng(2019).standard_normal(180)
    demand = plan["mean"] * np.exp(spread * shocks - spread**2 / 2)
    queue, costs = 0.0, []
    for sold in demand:
        shipped = [stage.ship(sold) for stage in chain]
        queue += sold
        made = min(queue, plan["capacity"])
        queue -= made
        for stage, inbound in zip(chain, shipped[1:] + [made]):
            stage.pipeline.append(inbound)
        costs.append(backorder_cost * chain[0].owed + sum(s.holding * s.stock for s in chain))
    return math.fsum(costs[20:]) / len(costs[20:])


# Logistics: weekly cost of a pallet network with congested hubs and safety stock at depots.
LANES = [(0, 1), (0, 2), (1, 2), (1, 3), (1, 4), (2, 4), (2, 5), (3, 6), (4, 6), (4, 7), (5, 7)]
rng = draws(30529, 3923)
LANE_KM = rng.uniform(90, 420, len(LANES))
DEPOT_DEMAND = np.r_[0, rng.uniform(40, 160, 7)]


@case(
    {
        "preference": rng.normal(0.3, 0.5, len(LANES)),
        "docks": np.linspace(1100, 420, 8),
        "service": np.linspace(0.85, 0.92, 8),
    },
    LANES,
    LANE_KM,
    DEPOT_DEMAND,
)
def distribution_network_cost(plan, lanes, km, demand):
    source, sink = np.array(lanes).T
    pull = np.exp(plan["preference"])
    split = pull / np.bincount(sink, weights=pull)[sink]
    routing = sparse.csc_matrix((split, (source, sink)), shape=(8, 8))
    throughput = spsolve(sparse.identity(8, format="csc") - routing, demand)
    pallets = split * throughput[sink]
    load = throughput / plan["docks"]
    dwell = 0.25 + 0.5 * load / (1 - load)
    lead = defaultdict(float)
    for (i, j), fraction, distance in zip(lanes, split, km):
        lead[j] += fraction * (dwell[i] + distance / 600)
    cost = np.sum(1.4 * km * (pallets / 33 + 0.5)) + 2.5 * plan["docks"].sum()
    for depot, days in lead.items():
        spread = 0.35 * demand[depot] * math.sqrt((days + 7) / 7)
        z = stats.norm.ppf(min(plan["service"][depot], 0.999))
        shortage = spread * (stats.norm.pdf(z) - z * stats.norm.sf(z))
        cost += 6.0 * (z * spread + throughput[depot] * days / 7) + 140.0 * shortage
    return cost


rng = draws(0, 1482, spare=1039787539)


@case({"reorder": 23.3, "target": 61.7}, rng.uniform(4, 16, 30))
def inventory(policy, demands, lead_time=3):
    stock, pipeline = 40.0, []
    costs = {"holding": 0.0, "shortage": 0.0, "ordering": 0.0}
    for day, demand in enumerate(demands):
        arrived = [q for due, q in pipeline if due == day]
        pipeline = [(due, q) for due, q in pipeline if due > day]
        stock += sum(arrived) - demand
        position = stock + sum(q for _, q in pipeline)
        if position < policy["reorder"]:
            quantity = policy["target"] - position
            pipeline.append((day + lead_time, quantity))
            costs["ordering"] += 20 + 0.5 * quantity
        costs["holding" if stock > 0 else "shortage"] += abs(stock) * (0.1 if stock > 0 else 2)
    worst = max(costs, key=costs.get)
    return (sum(costs.values()) + costs[worst]) / len(demands)


@case(np.array([1.0, 1.3, 0.8]), np.cumsum(rng.exponential(0.4, 25)), rng.exponential(1, 25))
def call_centre(speeds, arrivals, work):
    free_at = [0.0] * len(speeds)
    waits, busy = [], defaultdict(float)
    for arrival, amount in zip(arrivals, work):
        server = free_at.index(min(free_at))
        start = max(arrival, free_at[server])
        duration = amount / speeds[server]
        free_at[server] = start + duration
        busy[server] += duration
        waits.append(start - arrival)
    utilisation = np.array([busy[s] for s in sorted(busy)]) / max(free_at)
    return np.percentile(waits, 90) + np.mean(waits) + utilisation.std()


# Scheduling: cost of a crashed maintenance shutdown with two crews

jobs = {
    "isolate": (6.0, []),
    "scaffold": (9.5, []),
    "drain": (7.3, ["isolate"]),
    "open": (5.2, ["drain", "scaffold"]),
    "valves": (13.7, ["isolate"]),
    "inspect": (8.4, ["open"]),
    "pump": (16.1, ["drain"]),
    "weld": (12.6, ["inspect"]),
    "wiring": (10.9, ["scaffold"]),
    "close": (4.8, ["weld", "valves"]),
    "restart": (5.5, ["close", "pump", "wiring"]),
}
rng = draws(271828, 5769)


@case({name: float(rng.uniform(0.05, 0.5)) for name in jobs}, jobs, 2, {"pump": 36, "restart": 48})
def shutdown_cost(overtime, jobs, crews, due):
    duration = {name: hours / (1 + overtime[name]) ** 0.7 for name, (hours, _) in jobs.items()}

    @cache
    def tail(name):
        after = [tail(other) for other, (_, needs) in jobs.items() if name in needs]
        return duration[name] + max(after, default=0.0)

    order = TopologicalSorter({name: needs for name, (_, needs) in jobs.items()})
    order.prepare()
    clock, ready, running, finish = 0.0, [], [], {}
    while order.is_active():
        for name in order.get_ready():
            heapq.heappush(ready, (-tail(name), name))
        while ready and len(running) < crews:
            _, name = heapq.heappop(ready)
            heapq.heappush(running, (clock + duration[name], name))
        clock, name = heapq.heappop(running)
        finish[name] = clock
        order.done(name)
    labour = sum(duration[name] * 0.4 * (1 + 1.5 * extra) for name, extra in overtime.items())
    lateness = sum(max(0.0, finish[name] - limit) ** 1.5 for name, limit in due.items())
    idle = crews * clock - sum(duration.values())
    return 2.2 * clock + labour + 0.8 * lateness + 0.25 * idle


TASKS = {"dig": [], "pour": ["dig"], "frame": ["pour"], "pipe": ["dig"], "roof": ["frame", "pipe"]}


@case({name: 1.0 + 0.37 * k for k, name in enumerate(TASKS)})
def critical_path(spending, deadline=9.0):
    duration = {task: 2 + 3 / (1 + money) for task, money in spending.items()}
    finish = {}
    remaining = set(TASKS)
    while remaining:
        ready = [t for t in sorted(remaining) if all(p in finish for p in TASKS[t])]
        for task in ready:
            finish[task] = duration[task] + max((finish[p] for p in TASKS[task]), default=0)
            remaining.remove(task)
    late = max(finish.values()) - deadline
    return sum(spending.values()) + (5 * late**2 if late > 0 else 0)
