"""The estimates at a kink beside real steps, and beside what is known in the limit of large sizes."""

import math

import numpy as np
import pytest

import ratecheck
from ratecheck.algorithms import algorithm_named
from ratecheck.engines.kinks.engine import Kinked
from ratecheck.engines.run import MEASURES, Run
from ratecheck.engines.sampling.sampler import Sampler
from ratecheck.engines.standstill import Standstill
from ratecheck.problems.smooth import Smooth
from ratecheck.problems.storage import instance_from_table
from ratecheck.settings.local.composing import menu
from ratecheck.settings.local.composing.recipe import Instances
from ratecheck.settings.local.kinks import Kinks
from tests.helpers import claim

pytestmark = pytest.mark.slow  # The first test compiles the estimate.


class Momentum(ratecheck.Algorithm):
    """A proximal pull, a memory on each machine and a velocity on the server."""

    memory = ("lag",)
    server_memory = ("velocity",)

    def local_step(self, y, state, oracle):
        return y - self.eta * (oracle.gradient(y) + 0.2 * (y - state.x) + 0.1 * state.lag)

    def server_step(self, y, state, mean):
        velocity = 0.5 * state.velocity + mean(y - state.x)
        return {"x": state.x + velocity, "velocity": velocity, "lag": 0.5 * state.lag + (y - mean(y))}


METHODS = [*map(algorithm_named, ["local-sgd", "fedavg", "scaffold", "gossip-sgd"]), Momentum]
OWN = {"FedAvg": {"eta_g": 1.5}, "GossipSGD": {"lambda_W": 0.7}}


def shared_kink(steep=0.5, pull=0.0, sigma=0.0, width=0.0, M=2, B=1e-9):
    """The start is so near that the error is nearly all at the kink."""
    one = np.ones(1)
    kinks = Kinks(steep, pull * one, sigma * one, width * one, np.array([[steep / 2, 1.0]]), np.array([[B, 0.0]]))
    return kinks.instance(0, 2 if pull else 1, M)


def ends(instance, run, eta):
    engine = Kinked(instance, run)
    assert engine.obstacle() is None
    ball = engine.confirmed(eta)
    return float(ball.lower()), float(ball.upper())


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("noisy", [False, True])
def test_the_ball_holds_what_real_steps_give(method, noisy):
    random = np.random.default_rng([len(method.__name__), noisy])
    for _ in range(8 if noisy else 24):
        K, R = map(int, np.exp(random.uniform(1, 3.5 if noisy else 6.5, 2)))
        steep = random.choice([0.5, 0.01])
        eta = min(math.exp(random.uniform(-3, 4)) / (steep * K * R), 1 / K)
        width = random.choice([0, 1]) * eta * math.exp(random.uniform(-1, 3))
        instance = shared_kink(steep, pull=float(not noisy), sigma=float(noisy), width=width, M=256 if noisy else 2)
        how = {
            "measure": str(random.choice(MEASURES)),
            "output": str(random.choice(["last", "average", "weighted", "mean-over-iterates"])),
            "iterates": str(random.choice(["steps", "rounds"])),
            "start": str(random.choice(["cold", "warm"])) if method.__name__ == "Scaffold" else "cold",
            "own": OWN.get(method.__name__, {}),
        }
        run = Run.on(instance, method, K, R, **how)
        (low,), (high,) = Sampler(instance, run, runs=256).estimate(np.array([eta])).interval(1e-3)
        least, most = ends(instance, run, eta)
        assert least <= high * (1 + 1e-6) and low * (1 - 1e-6) <= most, run
        # SCAFFOLD's drift dies away at a rate that depends on the side, and then nothing is claimed.
        assert most < 4 * least or (method.__name__ == "Scaffold" and not noisy), run


def oblique_kink(kappa, zeta=0.0, sigma=0.0, width=0.0, M=2):
    """As the search builds it, but with a start so near that the error is nearly all at the kink."""
    values = {"kappa": kappa, "flatness": 1, "slant": 1, "B": 1}
    values |= {name: value for name, value in {"zeta": zeta, "sigma": sigma, "width": width}.items() if value}
    question = claim(bound="Q^2 B^4/H^2" if width else "B^2").question
    recipe = list(menu.kinks(question))[bool(sigma)]
    built = Instances(question, recipe, {name: np.array([float(value)]) for name, value in values.items()})
    table = built.instance(0, M).to_table()
    assert table["hessians"][0][0][1]
    return instance_from_table(table | {"x0": [0, 0, 1e-9, 0]})


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("noisy", [False, True])
def test_the_ball_holds_what_real_steps_give_at_an_oblique_kink(method, noisy):
    random = np.random.default_rng([len(method.__name__), noisy])
    for _ in range(6 if noisy else 16):
        K = int(np.exp(random.uniform(1, 3 if noisy else 5)))
        R = int(np.exp(random.uniform(3, 6.5 if noisy else 9)))
        kappa = random.choice([100, 1000])
        eta = min(kappa * math.exp(random.uniform(-3, 2)) / (K * R), 2 / K)
        width = noisy * random.choice([0, 1]) * eta * math.exp(random.uniform(-1, 3))
        instance = oblique_kink(kappa, zeta=float(not noisy), sigma=float(noisy), width=width, M=32 if noisy else 2)
        output = str(random.choice(["last", "average", "weighted", "mean-over-iterates"]))
        run = Run.on(instance, method, K, R, output=output, own=OWN.get(method.__name__, {}))
        (low,), (high,) = Sampler(instance, run, runs=128).estimate(np.array([eta])).interval(1e-3)
        least, most = ends(instance, run, eta)
        assert least <= high * (1 + 1e-6) and low * (1 - 1e-6) <= most, run
        assert most < 6 * least or (method.__name__ == "Scaffold" and not noisy), run


def test_the_fixed_point_of_an_oblique_pair_at_any_size():
    """Over a round the kink pushes with the mean force f = (a/2) pull eta K/2. The inverse of the middle Hessian turns
    that into the distance f/(2 a theta) along the partner, whose square is of the order of kappa f^2.
    """
    instance = oblique_kink(kappa=1e20, zeta=1.0)
    (a, coupling), pull = instance.hessians[0, 0, :2], instance.gradients(np.zeros(4))[1, 0]
    K, eta = 10**10, 1e-20
    least, most = ends(instance, Run.on(instance, algorithm_named("local-sgd"), K, 10**40), eta)
    assert least < (a * pull * eta * K / 4 / (2 * coupling)) ** 2 < most < 3 * least


@pytest.mark.parametrize(("K", "steep"), [(1e6, 0.5), (1e20, 1e-12)])
def test_the_fixed_point_of_a_kinked_pair_at_any_size(K, steep):
    """With small steps the clients are at plus and minus eta k, and the drift is (steep - flat)/(steep + flat) of
    their mean distance over a round, eta K/2.
    """
    instance = shared_kink(steep, pull=steep)
    eta = 1e-6 / (K * steep) if steep == 0.5 else 1e-12 / K
    least, most = ends(instance, Run.on(instance, algorithm_named("local-sgd"), int(K), 10**30), eta)
    assert least < (eta * K * steep / 6) ** 2 < most < 2 * least


def test_the_first_round_of_scaffold_at_a_noisy_kink_at_any_size():
    """Step k is tilted by (1/8) E|y| = (1/8) eta sqrt(2k/pi), and nothing is forgotten."""
    instance = shared_kink(sigma=1.0, M=10**40, B=1e-40)
    K, eta = 10**20, 1e-26
    least, most = ends(instance, Run.on(instance, algorithm_named("scaffold"), K, 1), eta)
    assert least < (eta**2 / 8 * math.sqrt(2 / math.pi) * 2 / 3 * K**1.5) ** 2 < most < 2 * least


def test_steeply_rising_weights_always_give_an_estimate():
    """The last block of rounds may be so long that the weight at its start underflows."""
    instance = shared_kink(pull=1.0)
    eta = np.geomspace(1e-16, 1e-12, 40)
    for R in (2**44 + 1, 15_900_000_000_000):
        run = Run.on(instance, algorithm_named("local-sgd"), 10**6, R, output="weighted")
        assert Kinked(instance, run).log_errors(eta) == pytest.approx(2 * np.log(eta * 1e6 / 6), abs=0.3)


def test_no_drift_is_claimed_where_the_method_cancels_it():
    instance = shared_kink(pull=1.0, B=1.0)
    for method, how in (("scaffold", {}), ("scaffold", {"start": "warm", "output": "average"}), ("minibatch-sgd", {})):
        run = Run.on(instance, algorithm_named(method), 10**9, 10**40, **how)
        assert ends(instance, run, 1e-12)[0] < 1e-70


@pytest.mark.parametrize(
    "change",
    [
        {"x0": [0.1, 1, 0]},
        {"optima": [[2, 0, 0], [-3.9, 0, 0]]},
        {"optima": [[2, 1, 0], [-4, 0, 0]]},
        {"hessians": [np.diag([0.25, 0.25, 0.5])] * 2},
        {"hessians": [np.diag([0.25, 0.25, 1]), np.diag([0.25, 0.3, 1])]},
        {"noise_shares": [0.5, 0.5, 0]},
    ],
)
def test_other_instances_are_left_to_real_steps(change):
    table = shared_kink(pull=1.0, B=1.0).to_table()
    parts = {name: table[name] for name in ("hessians", "optima", "bends", "x0", "noise_shares")}
    instance = Smooth(**parts | change)
    assert Kinked(instance, Run.on(instance, algorithm_named("local-sgd"), 10**6, 10**6)).obstacle()


@pytest.mark.parametrize("method", ["scaffold", "sequential-sgd"])
def test_a_run_stays_at_a_local_minimum(method):
    wave = {"shape": "wave", "direction": [1.0], "strength": 1.0, "centre": -math.pi / 2, "width": 1.0}
    parts = {"hessians": [[[0.1]]], "optima": [[5.679208]], "bends": [wave]}
    instance = Smooth(**parts, x0=[5.679208])
    run = Run.on(instance, algorithm_named(method), 5, 7, measure="gap")
    still = Standstill(instance, run)
    assert still.obstacle() is None
    assert float(still.confirmed(0.5)) == pytest.approx(Sampler(instance, run).estimate(np.array([0.5])).mean[0])
    assert float(still.confirmed(0.5)) == pytest.approx(5.679208**2 / 20 + 1 - math.cos(5.679208), rel=1e-5)
    assert Standstill(Smooth(**parts, x0=[5.7]), run).obstacle()
    assert Standstill(Smooth(**parts, x0=[5.679208], sigma=0.1), run).obstacle()
