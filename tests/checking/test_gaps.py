"""`consistent` needs a search that could have failed, and a result says what was left out."""

import numpy as np
import pytest

from ratecheck import check, load_claim, verify
from ratecheck.checking.lower_bounds import lower_bound_above
from ratecheck.checking.results import TermResult
from ratecheck.checking.tightness import with_idle_terms_checked
from ratecheck.claims.loader import catalogue
from ratecheck.engines import tuning
from ratecheck.evidence.points import settle
from ratecheck.search.landscape import Landscape
from tests.helpers import claim

KINK = {"algorithm": "local-sgd", "assume": ["convex", "homogeneous"], "measure": "gap", "constants": "order"}
WOODWORTH = "H B^2/(KR) + sigma B/sqrt(MKR) + (H sigma^2 B^4/K)^(1/3)/R^({})"


def gaps(**changes):
    statement = claim(**changes)
    return statement.setting.not_searched(statement.question, statement.setting.families(statement.question))


@pytest.mark.parametrize("algorithm", ["local-sgd", "fedavg", "minibatch-sgd", "scaffold", "sequential-sgd"])
@pytest.mark.parametrize("assume", [["convex"], ["nonconvex"], ["nonconvex", "homogeneous"]], ids=" ".join)
@pytest.mark.parametrize("output", ["last", "best"])
def test_every_built_in_method_meets_noise_at_a_bend_and_non_convexity(algorithm, assume, output):
    found = gaps(algorithm=algorithm, assume=assume, output=output, measure="gap", bound="Delta")
    assert [gap for gap in found if gap.decisive] == []


def test_a_claim_is_not_cleared_for_a_class_that_was_never_tried():
    # True for convex losses. No non-convex instance has a mu, so none can be tried.
    how = {"constants": "explicit", "step": "1/H", "bound": "(1 - mu/H)^(2R) B^2"}
    result = check(claim(assume=["nonconvex", "noiseless", "homogeneous"], **how), details=False)
    assert result.verdict == "inconclusive"
    assert "Non-convex losses." in result.reason
    assert "Non-convex losses." in result.not_searched


def test_a_condition_that_rules_out_noise_leaves_no_hole():
    statement = claim(assume=["convex"], requires=["sigma = 0"], bound="B^2")
    noiseless = [each for each in statement.setting.families(statement.question) if "noisy" not in each.description]
    assert not any(gap.decisive for gap in statement.setting.not_searched(statement.question, noiseless))


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["local-sgd", "sequential-sgd"])
@pytest.mark.parametrize("constants", ["order", "explicit"])
def test_a_convex_rate_is_not_cleared_without_convexity(algorithm, constants):
    how = {"assume": ["nonconvex", "homogeneous", "noiseless"], "measure": "gap", "bound": "H B^2/(KR)"}
    verdict = check(claim(algorithm=algorithm, constants=constants, **how), details=False).verdict
    assert verdict == "refuted" if constants == "explicit" else verdict != "consistent"


@pytest.mark.slow
def test_an_exact_worst_case_above_a_non_convex_bound_leaves_it_open():
    how = {"assume": ["nonconvex", "noiseless"], "measure": "grad2", "constants": "explicit", "output": "best"}
    result = check(claim(**how, step="1/H", bound="2 H Delta/(2R - 1)"), details=False)
    assert result.verdict != "consistent"


@pytest.mark.parametrize(
    ("changes", "found"),
    [
        ({"bound": WOODWORTH.format("2/3")}, None),
        ({"bound": WOODWORTH.format("3/4")}, "local-sgd/homogeneous-lower"),
        ({"bound": WOODWORTH.format("3/4"), "algorithm": "fedavg"}, "local-sgd/homogeneous-lower"),
        ({"bound": WOODWORTH.format("3/4"), "parameters": {"K": "1"}}, None),
        ({"bound": WOODWORTH.format("3/4"), "parameters": {"M": "1"}}, None),
        ({"bound": WOODWORTH.format("3/4"), "algorithm": "minibatch-sgd"}, None),
        ({"bound": WOODWORTH.format("3/4"), "assume": ["convex", "homogeneous", "quadratic"]}, None),
        ({"bound": WOODWORTH.format("3/4"), "assume": ["strongly-convex", "homogeneous"]}, None),
        ({"bound": WOODWORTH.format("3/4") + " + Q B^3"}, None),
    ],
)
def test_a_known_lower_bound_is_found_only_where_it_applies(changes, found):
    lower = lower_bound_above(claim(**KINK | changes), holds=None)
    assert (lower and lower.id) == found


def test_no_upper_bound_of_the_catalogue_lies_below_a_lower_one():
    claims = [each for each in map(load_claim, catalogue()) if each.expect == "consistent"]
    assert [each.id for each in claims if lower_bound_above(each, holds=lambda _: True)] == []


def test_a_term_is_never_binding_only_if_the_claim_holds_without_it():
    statement = claim(bound="B^2 + Q^2 B^4/mu^2 + sigma^2/mu^2")
    asked = []

    def verdict_of(variant):
        asked.append("Q" in variant.question.symbols)
        return ["refuted", "consistent", "inconclusive"][len(asked) - 1]

    idle = [TermResult("", "", needed=False, attained=False)] * 3
    statuses = [each.status for each in with_idle_terms_checked(statement, idle, verdict_of)]
    assert statuses == ["needed", "never binding", "not decided"]
    assert asked == [True, False, True]


def test_a_round_that_contracts_past_the_floats_is_no_violation():
    # Identical clients in turn are MKR steps of gradient descent, so this bound is exact.
    how = {"assume": ["strongly-convex", "quadratic", "homogeneous", "noiseless"], "constants": "explicit"}
    statement = claim(algorithm="sequential-sgd", **how, step="any", bound="(1 - eta mu)^(2MKR) B^2")
    landscape = Landscape(statement, statement.setting.families(statement.question)[0])
    K = np.arange(20.0, 80)
    values = {"M": 1, "R": 1e6, "eta": 0.51, "kappa": 1, "top": 1}
    sample = landscape.sample_values({"K": K} | {name: value + 0 * K for name, value in values.items()}, tuning.ROUGH)
    assert sample.excess(statement.bound.expr).max() <= 0


ROBUST = {"algorithm": "robust-gd", "assume": ["nonconvex"], "measure": "grad2", "constants": "explicit", "step": "1/H"}


@pytest.mark.parametrize("output", ["mean-over-iterates", "best"])
def test_the_non_convex_family_of_robust_descent_against_the_real_method(output):
    statement = claim(**ROBUST, output=output, bound="kappa G^2 + 2 H Delta/T")
    landscape = Landscape(statement, statement.setting.families(statement.question)[-1])
    points = np.random.default_rng(0).uniform(*landscape.box(1.5), size=(6, len(landscape.coordinates)))
    sample = landscape.sample(points)
    for row in range(len(points)):
        parameters = {name: value[row] for name, value in sample.parameters.items()}
        point = settle(statement, sample.batch.instance(row, parameters), {"T": int(parameters["T"])})
        assert point.values["mu"] < 0
        assert float(point.error) == pytest.approx(np.exp(sample.log_error[row]), rel=1e-7)
        assert float(point.bound) == pytest.approx(np.exp(sample.log_of(statement.bound.expr)[row]), rel=1e-7)


def test_a_rate_of_robust_descent_on_quadratics_is_refuted_without_convexity():
    # On a quadratic, one step leaves |grad F|^2 = 2 a (1 - a/H)^2 Delta, which is at most 8 H Delta/27.
    how = ROBUST | {"output": "best", "bound": "8 H Delta/27", "parameters": {"T": "2"}}
    assert check(claim(**how | {"assume": ["quadratic", "homogeneous"]}), details=False).verdict == "consistent"
    result = check(claim(**how | {"assume": ["nonconvex", "homogeneous"]}), details=False)
    assert result.witness["points"][0]["instance"]["problem"]["kind"] == "smooth"
    assert verify(result.witness).refutes


def test_fedprox_is_not_cleared_where_no_non_convex_mean_can_be_tried():
    statement = claim(algorithm="fedprox", assume=["nonconvex"], step=None, bound="B^2")
    found = statement.setting.not_searched(statement.question, statement.setting.families(statement.question))
    assert [gap.sentence for gap in found if gap.decisive] == ["Losses whose mean is not convex."]


@pytest.mark.parametrize(
    ("measure", "output", "bound", "hole"),
    [
        ("grad2", "last", "H Delta/R", "linger on a plateau"),
        ("grad2", "best", "H^2 B^2/R^2", "away from x*"),
        ("dist2", "last", "B^2", "away from x*"),
        ("gap", "average", "Delta", "round a hill"),
        ("grad2", "best", "H Delta/R", None),
    ],
)
def test_non_convex_claims_that_fail_only_beyond_one_wave(measure, output, bound, hole):
    found = gaps(assume=["nonconvex"], measure=measure, output=output, bound=bound)
    holes = [gap.sentence for gap in found if gap.decisive]
    assert [hole in sentence for sentence in holes] == [True] * bool(hole)


@pytest.mark.parametrize(
    ("bound", "requires", "verdict"),
    [
        ("H B^2/(d R)", [], "refuted"),
        ("H B^2/R^2", ["d >= R"], "refuted"),
        ("d H B^2/R", [], "consistent"),
        ("H B^2/R + Q B^3/d", [], "inconclusive"),
    ],
)
def test_d_grows_unless_the_claim_has_Q(bound, requires, verdict):
    how = {"assume": ["convex", "quadratic", "noiseless"], "measure": "gap", "constants": "order", "step": "1/H"}
    result = check(claim(**how, bound=bound, requires=requires), details=False)
    assert result.verdict == verdict
    assert ("Dimensions above 4." in result.not_searched) == ("Q" in bound)


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [
        # Only estimates reach such runs, and the worst case is twice this bound.
        {"constants": "explicit", "measure": "gap", "requires": ["R >= 10^6"], "bound": "H B^2/(8R)"},
        # Clients with one Hessian drift on a kink, but no such family has three of them.
        {"algorithm": "local-sgd", "parameters": {"M": "3"}, "bound": "B^2 exp(-R/kappa) + tau^2 phi_star^2/mu^2"},
    ],
)
def test_a_bend_that_was_not_met_leaves_a_claim_open(changes):
    how = {"assume": ["strongly-convex", "noiseless"], "constants": "order", "step": "1/H"}
    result = check(claim(**how | changes), details=False)
    assert result.verdict == "inconclusive"
    assert "Losses that are not quadratic" in result.reason


@pytest.mark.parametrize(
    "keys",
    [
        {"algorithm": "robust-gd", "step": "1/H", "requires": ["T >= 1000"], "bound": "H D^2/(6T)"},
        {"algorithm": "fedprox", "step": None, "requires": ["R >= 10000"], "bound": "lambda B^2/(3R)"}
        | {"parameters": {"S": "M", "epsilon_local": "0"}},
    ],
    ids=lambda keys: keys["algorithm"],
)
def test_other_settings_do_not_clear_a_constant_on_quadratics_alone(keys):
    # Huber functions attain H D^2/(4T + 2) and lambda B^2/(2R), but none is run for so long.
    how = {"assume": ["convex", "homogeneous"], "measure": "gap", "constants": "explicit"}
    result = check(claim(**how, **keys), details=False)
    assert result.verdict == "inconclusive"
    assert "Losses that are not quadratic." in result.reason


def test_a_least_number_of_machines_keeps_the_sampled_families():
    how = {"assume": ["convex"], "constants": "explicit", "step": "1/H"}
    statement = claim(algorithm="scaffold", requires=["M >= 2"], bound="B^2", **how)
    (sampled,) = (each for each in statement.setting.families(statement.question) if "sampled" in each.description)
    landscape = Landscape(statement, sampled)
    sample = landscape.sample(np.zeros((1, len(landscape.coordinates))))
    assert (sample.parameters["M"][0], sample.violation[0]) == (4, 0)
