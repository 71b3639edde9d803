"""The exact engine for a random order, beside a sum over every order and beside real steps."""

from itertools import permutations, product

import numpy as np
import pytest

from ratecheck import Quadratic, simulate
from ratecheck.algorithms import algorithm_named
from ratecheck.engines.in_turn.engine import InTurn
from ratecheck.engines.run import MEASURES, Run
from ratecheck.problems.crowd import Crowd

OUTPUTS = ["last", "average", "weighted", "mean-over-iterates"]
SEQUENTIAL = algorithm_named("sequential-sgd")
ONE_HESSIAN = ([np.diag([1.0, 0.2])] * 2, [[0.5, -1.0], [-1.5, 3.0]], [2, 2])
TWO_MACHINES = ([np.diag([1.0, 0.2]), np.diag([-0.3, 0.5])], [[0.5, -1.0], [-1.5, 3.0]], [1, 1])


def engine(crowd, K, R, **how):
    found = InTurn(crowd, Run.on(crowd, SEQUENTIAL, K, R, **how))
    assert found.obstacle() is None
    return found


@pytest.mark.parametrize("parts", [ONE_HESSIAN, TWO_MACHINES])
def test_the_mean_over_every_order(parts):
    crowd = Crowd(*parts, x0=[1.0, 2.0])
    orders = list(permutations(np.repeat([0, 1], crowd.counts)))
    errors = []
    for rounds in product(orders, repeat=2):
        x = crowd.x0
        for client in np.repeat(np.ravel(rounds), 3):
            x = x - 0.3 * crowd.gradients(x)[client]
        errors.append(np.sum((x - crowd.centred.minimiser) ** 2))
    assert float(engine(crowd, K=3, R=2).confirmed(0.3)) == pytest.approx(np.mean(errors), rel=1e-12)


@pytest.mark.parametrize("parts", [ONE_HESSIAN, TWO_MACHINES])
@pytest.mark.parametrize("output", OUTPUTS)
def test_real_steps_with_noise(parts, output):
    hessians, optima, counts = parts
    how = {"K": 3, "R": 5, "eta": 0.2, "measure": "gap", "output": output}
    exact = simulate(Crowd(*parts, sigma=2.0, x0=[1.0, 2.0]), "sequential-sgd", **how)
    sampled = simulate(Quadratic(hessians, optima, 2.0, [1.0, 2.0], counts[0]), "sequential-sgd", **how, runs=40_000)
    assert (exact.engine, sampled.engine) == ("exact", "sample")
    assert exact.value == pytest.approx(sampled.value, rel=0.02)


@pytest.mark.parametrize("output", OUTPUTS)
def test_floats_agree_with_balls_at_any_size(output):
    random = np.random.default_rng(0)
    for _ in range(20):
        K, R, half = (int(10 ** random.uniform(0, 20)) for _ in range(3))
        shared = random.random() < 0.5
        hessians = [np.diag([1.0, 0.25]), np.diag([1.0, 0.25 if shared else 0.125])]
        optima = [[0, 1.0], [0, -1.0 if shared else -2.0]]
        crowd = Crowd(hessians, optima, [half if shared else 1] * 2, random.choice([0, 1e3]), [1.0, 1.0])
        eta = min(10 ** random.uniform(-2, 2) / (K * R * crowd.M), 0.5 / (K * crowd.M))
        found = engine(crowd, K, R, measure=str(random.choice(MEASURES)), output=output)
        assert float(found.confirmed(eta).log()) == pytest.approx(found.log_errors(np.array([eta]))[0], abs=1e-4)


@pytest.mark.parametrize(
    "crowd",
    [
        Crowd(*TWO_MACHINES[:2], [2, 2]),
        Crowd(*ONE_HESSIAN[:2], [1, 3]),
        Crowd([[[1.0, 0.1], [0.1, 1.0]]] * 2, ONE_HESSIAN[1], [1, 1]),
    ],
)
def test_other_crowds_are_left_to_real_steps(crowd):
    assert simulate(crowd, "sequential-sgd", K=2, R=2, eta=0.1).engine == "sample"
