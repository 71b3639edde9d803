"""Every method and output meets every block, and each new way to compose breaks a claim that nothing else does."""

import json

import numpy as np
import pytest

from ratecheck import check, load_claim, simulate, verify
from ratecheck.claims.loader import claim_from_table
from ratecheck.engines.run import OUTPUTS
from ratecheck.problems.bends import SHAPES
from ratecheck.problems.crowd import Crowd
from ratecheck.problems.finite_sum import FiniteSum
from ratecheck.problems.quadratic import Quadratic
from ratecheck.problems.repeated import Repeated
from ratecheck.problems.smooth import Smooth
from ratecheck.search.landscape import Landscape
from ratecheck.search.refutation import hunt
from ratecheck.settings.local.assumptions import Freedom
from tests.helpers import CASES, claim

BUILT_IN = ["local-sgd", "fedavg", "minibatch-sgd", "scaffold", "gossip-sgd", "sequential-sgd"]
METHODS = [*BUILT_IN, f"{CASES}/methods.py:TopOne"]


def searched_instances(statement):
    """A few of each family at which the search has an error."""
    random = np.random.default_rng(0)
    for family in statement.setting.families(statement.question):
        landscape = Landscape(statement, family)
        low, high = landscape.box(0.7)
        points = random.uniform(low, high, size=(12, len(low)))
        # Only at a large kappa is there room for a kink that is flat or oblique.
        points[:, [each.name == "kappa" for each in landscape.coordinates]] = 9
        points[:, [each.name == "M" and each.high > 0 for each in landscape.coordinates]] = 1.3
        sample = landscape.sample(points)
        for row in np.flatnonzero(sample.violation == 0):
            yield sample.batch.stored(row, {name: value[row] for name, value in sample.parameters.items()})


def features(whole):
    instance = whole.block if isinstance(whole, Repeated) else whole
    bend = instance.bends[0] if isinstance(instance, Smooth) else None
    kink = bend and bend.shape == "kink"
    wave = bend and SHAPES[bend.shape].low < 0
    first, last = instance.hessians[[0, -1]]
    shifts = instance.shifts[0, 0] if isinstance(instance, FiniteSum) else []
    found = {
        "a flat kink": kink and bend.strength[0, 0] < 0.2,
        "an oblique kink": kink and first[0, 1] != 0,
        "a noisy kink": kink and instance.sigma > 0,
        "a pulled kink": kink and not instance.identical,
        "a wave": wave and not instance.sigma,
        "a noisy wave": wave and instance.sigma > 0,
        "Hessians that do not commute": not np.allclose(first @ last, last @ first),
        "noise along one direction": np.count_nonzero(shifts) == 1 < len(shifts),
        "an outlier": isinstance(instance, Crowd) and instance.counts[0] < instance.counts[-1],
        "a growing d": whole.d > instance.d,
    }
    return {name for name, there in found.items() if there}, set(found)


@pytest.mark.slow
@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("method", METHODS, ids=lambda name: name.rpartition(":")[2])
def test_every_method_and_output_meets_every_block(method, output):
    how = {"assume": ["nonconvex"], "constants": "explicit", "step": "any", "bound": "d B^2"}
    statement = claim(algorithm=method, output=output, requires=[r"\eta \leq 1/(8H)"], **how)
    met, wanted = zip(*map(features, searched_instances(statement)), strict=True)
    assert set().union(*met) == wanted[0]


def changed(reference, right, wrong):
    table = {key: value for key, value in load_claim(reference).table.items() if key not in ("provenance", "expect")}
    assert right in table["bound"]
    return claim_from_table(table | {"bound": table["bound"].replace(right, wrong)})


def last_point(witness):
    witness = json.loads(json.dumps(witness))
    assert verify(witness).refutes
    return witness.get("ray", witness)["points"][-1]


@pytest.mark.slow
def test_a_missing_root_of_kappa_falls_to_an_oblique_kink():
    statement = changed("khaled/identical", r"2H\eta^2", r"2\sqrt{H\mu}\eta^2")
    assert last_point(check(statement, details=False).witness)["instance"]["hessians"][0][0][1] > 0


@pytest.mark.slow
def test_a_faint_power_at_a_kink_breaks_an_explicit_claim():
    statement = changed("wang-joshi/nonconvex", r"(\tau - 1)", r"(\tau - 1)/\tau^{1/4}")
    assert last_point(check(statement, details=False).witness)["parameters"]["K"] > 1e6


@pytest.mark.slow
def test_a_random_order_is_followed_far():
    statement = changed("sequential/strongly-convex", r"\mu MKR}", r"\mu M^{9/8}KR}")
    assert last_point(check(statement, details=False).witness)["instance"]["kind"] == "crowd"


@pytest.mark.slow
def test_a_drift_that_falls_with_d_meets_many_copies_of_a_kink():
    statement = changed("woodworth/convex", "R^{2/3}", "R^{2/3} d^{1/4}")
    instance = last_point(check(statement, details=False).witness)["instance"]
    assert instance["repeats"] > 1e10 and instance["block"]["kind"] == "smooth"


def test_copies_add_their_errors():
    block = Smooth(
        [[[0.5]]], [[0.0]], [{"shape": "huber", "direction": [1], "strength": 0.5, "centre": 0, "width": 0.3}], x0=[1]
    )
    statement = claim(assume=["convex"], step="any", bound="d B^2")
    run = {"K": 2, "R": 3, "eta": 0.4}
    error = statement.setting.confirm(statement.question, Repeated(block, 7), run)
    assert float(error) == pytest.approx(7 * simulate(block, "minibatch-sgd", **run).value)


@pytest.mark.slow
def test_real_steps_follow_a_ray_far_beyond_those_of_the_search():
    """The best iterate has no estimate at a kink. A ray of a thousand steps does not pass the numbers of this claim."""
    how = {"algorithm": "local-sgd", "assume": ["convex", "noiseless"], "measure": "gap", "output": "best"}
    statement = claim(**how, constants="order", step=r"\frac{1}{20 K H}", bound=r"\frac{H B^2}{R^2}")
    families = statement.setting.families(statement.question)
    (pair,) = (each for each in families if "kink" in each.description)
    parameters = last_point(hunt(Landscape(statement, pair), np.random.default_rng(0)).witness.to_table())["parameters"]
    assert parameters["K"] * parameters["R"] > 30_000


@pytest.mark.slow
def test_a_long_run_in_floats_holds_the_exact_error():
    bend = {"shape": "kink", "direction": [1], "strength": 0.25, "centre": 5, "width": 1}
    far_from_the_kink = Smooth([[[0.5]], [[0.25]]], [[1.0], [-2.0]], [bend], x0=[1])
    statement = claim(algorithm="local-sgd", assume=["convex", "noiseless"], step="any", bound="B^2")
    run = {"K": 1000, "R": 2000, "eta": 1e-5}
    ball = statement.setting.confirm(statement.question, far_from_the_kink, run)
    quadratic = Crowd(far_from_the_kink.hessians, far_from_the_kink.optima, [1, 1], x0=[1])
    assert ball.contains(statement.setting.confirm(statement.question, quadratic, run)) and ball.rad() < 1e-4 * ball


@pytest.mark.parametrize(
    ("changes", "differ"),
    [
        ({}, False),
        ({"algorithm": "local-sgd"}, True),
        ({"algorithm": "sequential-sgd"}, True),
        ({"bound": r"B^2 + \zeta_g^2/H^2"}, True),
        ({"bound": "B^2 M/S"}, True),
        ({"constants": "explicit"}, True),
        ({"assume": ["convex", "finite-sum"]}, True),
    ],
)
def test_clients_are_identical_only_for_a_method_that_cannot_tell(changes, differ):
    statement = claim(
        **{"algorithm": "minibatch-sgd", "assume": ["convex"], "bound": "B^2", "constants": "order"} | changes
    )
    families = statement.setting.families(statement.question)
    gaps = statement.setting.not_searched(statement.question, families)
    assert any(Freedom.HETEROGENEITY in family.exercises for family in families) == differ
    assert any("as on identical ones" in gap.sentence for gap in gaps) != differ


def test_one_step_on_different_clients_is_one_on_their_mean():
    apart = Quadratic([[[1.0]], [[0.2]]], [[1.0], [-5.0]], sigma=0.7, x0=[2])
    alike = Quadratic([[[0.6]]], [[0.0]], sigma=0.7, x0=[2], copies=2)
    first, second = (simulate(each, "minibatch-sgd", K=3, R=4, eta=0.5).value for each in (apart, alike))
    assert first == pytest.approx(second)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reference", "right", "wrong"),
    [
        ("koloskova/strongly-convex-weighted", r"\frac{\mu T}{333L\tau}", r"\frac{\mu^{3/4} T}{333L^{3/4}\tau}"),
        ("minibatch/strongly-convex", r"e^{-\mu R/H}", r"e^{-R/\kappa^{3/4}}"),
    ],
)
def test_a_wrong_root_in_an_exponent_is_not_taken_for_its_constant(reference, right, wrong):
    result = check(changed(reference, right, wrong), details=False)
    assert verify(result.witness).refutes and "Only the constant" not in result.reason


@pytest.mark.slow
def test_weights_that_overflow_at_the_best_step_raise_no_doubt():
    result = check("patel/third-order", seed=23, details=False)
    assert result.verdict == "consistent" and result.constant < 1e3


def test_mu_just_where_floats_are_no_longer_trusted():
    assert Quadratic([[[1.0, 0.0], [0.0, 1e-5]]], [[0.0, 0.0]]).mu == 1e-5
