import json

import numpy as np
import pytest

from ratecheck import InputError, check, load_claim
from ratecheck.algorithms.aggregators import AGGREGATORS, ROBUST, coefficient
from ratecheck.claims.loader import catalogue, claim_from_table
from ratecheck.evidence.verify import verify_table
from ratecheck.numerics import log_of
from ratecheck.search.islands import Found
from ratecheck.search.landscape import Landscape
from ratecheck.search.shrinking import point_at
from ratecheck.settings.byzantine.clusters import aggregated
from ratecheck.studies.byzantine.aggregators import LIARS, N, log_worst
from ratecheck.symbolic.evaluate import log_value
from tests.helpers import CASES

SMOOTH = "byzantine-sgd/smooth"
slow = pytest.mark.slow


def varied(identity, **changes):
    return claim_from_table({**load_claim(identity).table, **changes})


def against_the_engine(claim, family, points, size):
    """The search's log error and the confirmed ball at random admissible points."""
    landscape, random = Landscape(claim, claim.setting.families(claim.question)[family]), np.random.default_rng(0)
    for place in random.uniform(*landscape.box(size), (points, len(landscape.coordinates))):
        sample = landscape.sample(place[None])
        if sample.violation[0] == 0 and sample.log_error[0] > -30 and (point := point_at(Found(landscape, place, 0))):
            constants = {name: float(point.values[name]) for name in claim.question.symbols}
            assert constants == pytest.approx({name: np.exp(sample.logs[name][0]) for name in constants}, rel=1e-8)
            yield sample.log_error[0] - log_of(point.error)


@pytest.mark.parametrize("rule", AGGREGATORS)
def test_clusters_agree_with_the_rule_on_every_input(rule):
    random = np.random.default_rng(0)
    places, sizes = random.normal(size=(30, 5, 2)), random.integers(0, 5, (30, 5)) + np.eye(5)[0]
    f = random.integers(0, (sizes.sum(axis=1) + 1) // 2)
    expanded = [
        AGGREGATORS[rule](np.repeat(x, n.astype(int), axis=0), k) for x, n, k in zip(places, sizes, f, strict=True)
    ]
    assert aggregated(rule, places, sizes, f.astype(float)) == pytest.approx(np.array(expanded), abs=1e-8)


@pytest.mark.parametrize("rule", ["trimmed-mean", "krum", "nnm+median"])
def test_the_worst_ratio_lies_between_the_two_bounds(rule):
    worst = np.exp(log_worst(rule, 1))
    assert (worst >= LIARS / (N - 2 * LIARS) * (1 - 1e-9)).all() and (worst <= coefficient(rule, N, LIARS)).all()


def test_the_catalogue_has_the_coefficients_that_the_methods_use():
    claims = [load_claim(name) for name in catalogue() if name.startswith("aggregation/")]
    logs = {"n": np.log(np.array(17.0)), "f": np.log(np.array(5.0))}
    stated = {
        each.question.algorithm: np.exp(log_value(each.bound.expr, logs)) for each in claims if each.side == "upper"
    }
    assert stated == pytest.approx({rule: coefficient(rule, 17, 5) for rule in ROBUST})


@pytest.mark.parametrize(
    ("identity", "changes"),
    [
        *(("interpolation/optimisation", {"output": each, "step": "any"}) for each in ("last", "average", "best")),
        ("robust-gd/nonconvex", {"rule": "krum", "step": "any"}),
        ("robust-gd/lower", {}),
        ("byzantine-sgd/lower", {}),
        ("byzantine-sgd/strongly-convex-lower", {}),
    ],
)
def test_closed_forms_agree_with_high_precision(identity, changes):
    differences = list(against_the_engine(varied(identity, **changes), 0, 25, 2.0))
    assert len(differences) >= 12 and np.abs(differences).max() < 1e-6


@slow
@pytest.mark.parametrize(
    ("identity", "changes"),
    [
        ("byzantine-sgd/explicit", {"statistic": "mean", "requires": ["eta <= 1/(2H)", "m >= 10", "T >= 10"]}),
        ("median-gd/strongly-convex", {"statistic": "mean", "requires": ["m >= 10"]}),
        ("interpolation/generalisation", {}),
    ],
)
def test_estimates_stay_near_sampled_errors(identity, changes):
    claim = varied(identity, **changes)
    families = claim.setting.families(claim.question)
    estimated = max(index for index, each in enumerate(families) if not each.understates)
    differences = np.abs(list(against_the_engine(claim, estimated, 24, 2.5)))
    assert len(differences) >= 12 and np.median(differences) < 0.35 and differences.max() < 2.5


@pytest.mark.parametrize(
    ("identity", "changes"),
    [
        (SMOOTH, {"rule": "mean"}),
        ("aggregation/trimmed-mean", {"bound": "0.99 r"}),
        ("aggregation/nnm-geometric-median", {"bound": "0.99 r"}),
        ("aggregation/median", {"algorithm": "mean"}),
        ("aggregation/lower", {"bound": "1.01 f/(n - 2f)"}),
        ("byzantine-sgd/lower", {"bound": "D V/sqrt(T)"}),
        ("robust-gd/nonconvex", {"bound": "kappa G^2 + 1.98 H Delta/T"}),
        ("robust-gd/nonconvex", {"bound": "f G^2/n + H Delta/T", "constants": "order"}),
        ("robust-gd/lower", {"bound": "f G^2/(2(n - 2f))"}),
        (SMOOTH, {"bound": "H D^2/T + D V/sqrt(m T)"}),
        *(
            pytest.param(*case, marks=slow)
            for case in [
                (SMOOTH, {"bound": "H D^2/T + alpha D V/sqrt(T)"}),
                (SMOOTH, {"bound": "H D^2/T^2 + D V/sqrt(m T) + alpha D V/sqrt(T)"}),
                ("byzantine-sgd/explicit", {"bound": "D^2/(eta T) + 8 D V sqrt(c/(T m)) + 8 eta V^2 c/m"}),
                (
                    "byzantine-sgd/explicit",
                    {"bound": "D^2/(eta T) + 8 D V sqrt(c/(T m)) + eta V^2 (8c/m + 196 alpha^2)"},
                ),
                ("byzantine-sgd/lipschitz", {"bound": "G D/sqrt(T) + D V/sqrt(m T)"}),
                ("byzantine-sgd/strongly-convex", {"bound": "H/mu + V^2/(mu m epsilon)"}),
                ("median-gd/strongly-convex", {"bound": "(1 - mu/(H + mu))^T D + V (sqrt(d/(n m)) + 1/n)/mu"}),
                ("interpolation/mean-estimation", {"bound": "3 s (q (kappa + 1) lambda^2 - 2 q lambda + 1)"}),
            ]
        ),
    ],
)
def test_false_claims_fall_to_a_witness_that_verifies(identity, changes):
    result = check(varied(identity, **changes), details=False)
    assert result.verdict == "refuted"
    stored = json.loads(json.dumps(result.witness))
    assert verify_table(stored).valid
    stored["claim"] = load_claim(identity).table
    assert not verify_table(stored).valid


@slow
@pytest.mark.parametrize("output", ["last", "mean-over-iterates"])
def test_liars_who_change_sides_agree_with_high_precision(output):
    claim = varied(CASES / "search" / "false" / "robust-gd-step-2.toml", output=output)
    descriptions = [family.description for family in claim.setting.families(claim.question)]
    (index,) = (index for index, description in enumerate(descriptions) if "change sides" in description)
    differences = list(against_the_engine(claim, index, 30, 2.0))
    assert len(differences) >= 8 and np.abs(differences).max() < 1e-6


@pytest.mark.parametrize("identity", ["interpolation/mean-estimation", "interpolation/generalisation"])
def test_the_estimate_without_liars_agrees_with_its_samples(identity):
    differences = list(against_the_engine(varied(identity), 0, 6, 2.0))
    assert len(differences) >= 4 and np.abs(differences).max() < 0.3


@slow
def test_a_wrong_power_of_a_small_lambda_falls():
    bound = r"3s(q(\kappa+1)\lambda^2 - 2q\lambda + 1) + 3\lambda^2\kappa\Delta^2 + 3\lambda^{7/3} b^2"
    result = check(varied("interpolation/mean-estimation", bound=bound), details=False)
    assert result.verdict == "refuted" and verify_table(result.witness).refutes


def test_the_thresholds_logarithm_is_not_passed_as_a_constant():
    assert check(varied(SMOOTH, constants="order"), details=False).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("identity", "changes", "words"),
    [
        (SMOOTH, {"parameters": {"alpha": "1/2"}}, "alpha < 1/2"),
        (SMOOTH, {"rule": "krum"}, "safe, as-written, mean"),
        (SMOOTH, {"assume": ["nonconvex"]}, "not known here"),
        ("minibatch/convex", {"statistic": "quantile"}, "mean"),
        ("robust-gd/nonconvex", {"output": "last"}, "without convexity"),
        ("byzantine-sgd/lower", {"bound": "H D^2/T"}, "not built from H"),
    ],
)
def test_what_cannot_be_checked_is_refused(identity, changes, words):
    with pytest.raises(InputError, match=words):
        varied(identity, **changes)
