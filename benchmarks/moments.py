"""The cost of second moments, as ratios of CPU time within one run on one thread. Exits 1 if a goal is missed."""

import sys
import time
from collections.abc import Callable

import numpy as np
from threadpoolctl import threadpool_limits

import ratecheck
from ratecheck.engines import tuning
from ratecheck.search.landscape import Landscape
from ratecheck.settings.local.composing.exact import SideBySide
from ratecheck.settings.local.composing.menu import of_lines

STEPS = np.geomspace(1e-6, 0.3, 200)
POINTS = 200


def ratio(first: Callable[[], object], second: Callable[[], object], repeats: int = 7) -> float:
    """Of their least times. They take turns, so that a busy machine slows both alike."""
    best = [np.inf, np.inf]
    for _ in range(repeats):
        for index, job in enumerate((first, second)):
            start = time.process_time()
            job()
            best[index] = min(best[index], time.process_time() - start)
    return best[0] / best[1]


def sampled(M: int, R: int) -> Callable[[], object]:
    """FedAvg on a fifth of the machines, which are copies of two rotated clients."""
    hessians = [[[1.0, 0.2], [0.2, 0.5]], [[0.4, -0.1], [-0.1, 0.9]]]
    problem = ratecheck.Quadratic(hessians, [[1.0, -2.0], [0.5, 3.0]], sigma=1.0, copies=M // 2)
    return lambda: ratecheck.simulate(problem, "fedavg", K=10, R=R, S=M // 5, eta=STEPS, engine="exact")


def searched(R: int) -> Callable[[], object]:
    """One generation of the search for Li et al.'s theorem, with every point at K = 10 and this R."""
    claim = ratecheck.load_claim("li/strongly-convex")
    landscape = Landscape(claim, SideBySide(claim.question, of_lines(claim.question, listed=2)))
    random = np.random.default_rng(0)
    values = {each.name: np.exp(random.normal(size=POINTS)) for each in landscape.coordinates}
    values |= {"K": np.full(POINTS, 10.0), "R": np.full(POINTS, float(R))}
    assert np.isfinite(landscape.sample_values(values, tuning.ROUGH).log_error).all()
    return lambda: landscape.sample_values(values, tuning.ROUGH)


def main() -> int:
    with threadpool_limits(1):
        rows = [
            ("sampled clients, M = 1e6 over M = 10", ratio(sampled(10**6, 1000), sampled(10, 1000)), 2),
            ("sampled clients, R = 1e9 over R = 1000", ratio(sampled(10, 10**9), sampled(10, 1000)), 4),
            ("a decaying step in the search, R = 1e9 over R = 1000", ratio(searched(10**9), searched(1000)), 10),
        ]
    for name, value, goal in rows:
        print(f"{name:55}{value:6.2f}   goal {goal}   {'met' if value <= goal else 'MISSED'}")
    return int(any(value > goal for _, value, goal in rows))


if __name__ == "__main__":
    sys.exit(main())
