"""The floors for Byzantine workers beside real runs and exact laws, and the rules on counted inputs."""

import json

import numpy as np
import pytest
import scipy

from ratecheck import InputError, Quadratic, check, load_claim, verify
from ratecheck.algorithms.aggregators import AGGREGATORS
from ratecheck.claims.loader import claim_from_table
from ratecheck.engines.byzantine.workers import WorkerRun
from ratecheck.problems.byzantine.attacked import AttackedWorkers
from ratecheck.problems.byzantine.floored import FlatAndSteep
from ratecheck.problems.storage import instance_from_table
from ratecheck.problems.vectors import Vectors
from ratecheck.settings.byzantine.floors import precise_floor


def changed(reference, **changes):
    table = {key: value for key, value in load_claim(reference).table.items() if key not in ("provenance", "expect")}
    return claim_from_table(table | changes)


@pytest.mark.parametrize("restarts", ["no", "smooth", "lipschitz"])
@pytest.mark.parametrize("output", ["last", "average"])
def test_no_step_gets_a_noiseless_run_below_its_floor(restarts, output):
    question = load_claim("byzantine-sgd/smooth").question
    at = {"m": 3, "T": 40, "alpha": 0.0, "delta": 0.05}
    floor = float(precise_floor(question, FlatAndSteep(1, 400, 0), at))
    workers = AttackedWorkers(Quadratic([np.diag([1.0, 400.0])], [[0.8, 0.4]]), radius=1.0)
    run = WorkerRun(workers, **at, restarts=restarts, output=output)
    least = run.errors(np.geomspace(1e-6, 1e6, 2000), 1, (0,)).min()
    assert floor <= least < 4 * floor
    assert precise_floor(question, FlatAndSteep(1, 399, 0), at) == 0


def variation(coins, bias):
    heads = np.arange(coins + 1)
    laws = [scipy.stats.binom.pmf(heads, coins, (1 + sign * bias) / 2) for sign in (1, -1)]
    return np.abs(laws[0] - laws[1]).sum() / 2


@pytest.mark.parametrize("seed", range(20))
def test_the_chance_of_the_wrong_side_is_no_more_than_the_exact_laws_give(seed):
    random = np.random.default_rng(seed)
    m, T = map(int, np.exp(random.uniform(0, 6, 2)))
    alpha = random.uniform(0, 0.49)
    V = 0.8 + np.sqrt(T) * min(np.sqrt(m), 2 / alpha) * random.uniform(1, 4)
    bias = 0.8 / (V - 0.8)
    too_many_liars = scipy.stats.binom.sf(int(alpha * m), m, variation(T, bias))
    exact = (1 - min(variation(m * T, bias), 2 * too_many_liars)) / 2
    question = changed("byzantine-sgd/smooth", statistic="mean").question
    floor = precise_floor(question, FlatAndSteep(1, 1, V), {"m": m, "T": T, "alpha": alpha, "delta": 0.05})
    assert 0.05 * exact < float(floor) / (0.8**2 / 2) <= exact


def test_a_floor_is_not_counted_as_a_run(run):
    FlatAndSteep(1, 50, 3).save("floor.json")
    outcome = run("rounds", "byzantine-sgd/smooth", "--instance", "floor.json", "m=20", "alpha=0.1", "epsilon=0.05")
    assert outcome.code == 2 and "only a floor" in outcome.err


def test_a_quantile_has_no_floor_above_that_chance():
    question = load_claim("byzantine-sgd/smooth").question
    at = {"m": 1, "T": 1, "alpha": 0.0}
    floors = [float(precise_floor(question, FlatAndSteep(1, 1, 2.4), at | {"delta": each})) for each in (0.24, 0.26)]
    assert floors == pytest.approx([0.32, 0])


@pytest.mark.parametrize(("changes", "message"), [({"H": 0.5}, "H must be at least mu"), ({"V": 1}, "V: 1 is too")])
def test_bad_files(changes, message):
    with pytest.raises(InputError, match=message):
        instance_from_table({"kind": "flat-and-steep", "mu": 1, "H": 1, "V": 0} | changes)


@pytest.mark.parametrize("rule", [name for name in AGGREGATORS if name != "mean"])
def test_counted_inputs_give_what_listed_ones_do(rule):
    statement = changed("aggregation/median", algorithm=rule)
    random = np.random.default_rng(0)
    for _ in range(15):
        places = random.integers(-2, 3, (5, 1 if "geometric" in rule else 2)) / 2
        counts = random.integers(1, 5, 5).tolist()
        f = int(random.integers(0, (sum(counts) + 1) // 2))
        both = (Vectors(places, f, counts), Vectors(np.repeat(places, counts, axis=0), f))
        counted, listed = (float(statement.setting.confirm(statement.question, each, {})) for each in both)
        assert counted == listed


def test_bad_counts():
    with pytest.raises(InputError, match="counts: needs a number for each vector"):
        instance_from_table({"kind": "vectors", "vectors": [[0], [1]], "f": 0, "counts": [3]})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reference", "right", "wrong", "kind"),
    [
        ("byzantine-sgd/smooth", r"\alpha DV", r"\alpha^{5/4} DV", "flat-and-steep"),
        ("byzantine-sgd/strongly-convex", r"\frac{H}{\mu}", r"\kappa^{7/8}", "flat-and-steep"),
        ("median-gd/strongly-convex", r"\mu\sqrt{n}", r"\mu n^{5/8}", "flat-and-steep"),
        ("aggregation/median", "4(1+r)^2", "400(1+r)^2/n^{1/3}", "vectors"),
    ],
)
def test_slight_exponents_are_refuted(reference, right, wrong, kind):
    bound = load_claim(reference).table["bound"]
    assert right in bound
    witness = json.loads(
        json.dumps(check(changed(reference, bound=bound.replace(right, wrong)), details=False).witness)
    )
    assert witness["points"][-1]["instance"]["kind"] == kind and verify(witness).refutes
    for reason in (witness["explanation"], verify(witness).reason):
        assert ("errors are floors" in reason) == (kind == "flat-and-steep")
