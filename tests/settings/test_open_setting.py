"""A parameter is one line, a constant one entry, a family one file, and a method one file with the whole search."""

import json
import sys
from dataclasses import asdict

import numpy as np
import pytest

from ratecheck import InputError, check, load_claim, verify
from ratecheck.locking.lock import statement_of
from ratecheck.numerics import log_of
from ratecheck.problems.constants import CONSTANTS, Constant
from ratecheck.problems.rational import norm
from ratecheck.search.landscape import Landscape
from ratecheck.settings.local import families
from tests.helpers import CASES, ROOT, claim, random_quadratic

MOMENTUM = f"{ROOT}/docs/examples/momentum.py:ServerMomentum"
METHODS = """
import numpy as np
import ratecheck

class Same(ratecheck.Algorithm):
    pass

class InTurn(ratecheck.Algorithm):
    in_turn = True

class Falling(ratecheck.Algorithm):
    def local_step(self, y, state, oracle):
        return y - self.eta / (state.round + 1) * oracle.gradient(y)

class Masked(ratecheck.Algorithm):
    def local_step(self, y, state, oracle):
        return y - 2 * self.eta * oracle.gradient(y) * (state.random.random(y.shape) < 0.5)

class Clipped(ratecheck.Algorithm):
    level = ratecheck.parameter(default=0.1, unit="F/X")

    def local_step(self, y, state, oracle):
        return y - self.eta * np.clip(oracle.gradient(y), -self.level, self.level)

class Odd(ratecheck.Algorithm):
    gamma = ratecheck.parameter(default=1, unit="metres")
"""


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    file = tmp_path_factory.mktemp("methods") / "methods.py"
    file.write_text(METHODS)
    return lambda name: f"{file}:{name}"


def searched(statement):
    return statement.setting.families(statement.question)


def not_searched(statement):
    return [gap.sentence for gap in statement.setting.not_searched(statement.question, searched(statement))]


@pytest.mark.parametrize("constants", ["explicit", "order"])
def test_a_class_that_adds_nothing_is_searched_exactly_as_local_sgd(own, constants):
    how = {"assume": ["convex", "noiseless"], "measure": "gap", "constants": constants, "step": "1/(2H)"}
    results = [
        asdict(check(claim(algorithm=name, **how, bound="H B^2/(KR)"), details=False))
        for name in ("local-sgd", own("Same"))
    ]
    for result in results:
        assert result["verdict"] == "refuted"
        del result["claim"], result["definitions"], result["witness"]["claim"]
    assert results[0] == results[1]


@pytest.mark.parametrize(("built_in", "name"), [("local-sgd", "Same"), ("sequential-sgd", "InTurn")])
@pytest.mark.parametrize("assume", ["strongly-convex", "nonconvex"])
def test_families_follow_from_what_a_method_does(own, built_in, name, assume):
    ours, theirs = (searched(claim(algorithm=each, assume=[assume])) for each in (built_in, own(name)))
    assert [(type(each), each.description) for each in theirs] == [(type(each), each.description) for each in ours]


def test_fedavg_gets_the_families_of_local_sgd():
    ours = searched(claim(algorithm="local-sgd", assume=["convex"]))
    theirs = searched(claim(algorithm="fedavg", assume=["convex"], parameters={"eta_g": "any"}))
    assert [each.description for each in theirs] == [each.description for each in ours]


def fedavg_bound(without=None):
    whole = load_claim(CASES / "fedavg-server-step.toml")
    kept = [term.latex for index, term in enumerate(whole.terms()) if index != without]
    return claim(**{**whole.table, "bound": " + ".join(kept)})


@pytest.mark.slow
def test_a_fedavg_bound_with_its_server_step_holds():
    assert check(fedavg_bound(), details=False).verdict == "consistent"


@pytest.mark.slow
@pytest.mark.parametrize("term", [0, 1, 3], ids=["start", "noise", "drift"])
def test_it_is_refuted_without_a_needed_term(term, tmp_path):
    result = check(fedavg_bound(without=term), details=False)
    assert result.verdict == "refuted"
    assert all("eta_g" in point["parameters"] for point in result.witness["points"])
    (tmp_path / "witness.json").write_text(json.dumps(result.witness))
    assert verify(tmp_path / "witness.json").valid


@pytest.mark.slow
def test_it_is_not_cleared_without_the_drift_that_noise_causes_at_a_kink():
    assert check(fedavg_bound(without=2), details=False).verdict != "consistent"


def test_a_parameter_that_is_not_mentioned_stands_in_no_file():
    how = {"algorithm": "fedavg", "constants": "explicit", "step": "1/H", "bound": "B^2/10"}
    silent = claim(**how)
    assert "eta_g" not in json.dumps([statement_of(silent), check(silent, details=False).witness])
    assert statement_of(claim(**how, parameters={"eta_g": "any"}))["parameters"] == ["eta = 1/H", "eta_g = any"]


@pytest.mark.parametrize(("beta", "verdict"), [("0", "consistent"), ("0.9", "refuted")])
def test_a_claim_sets_a_parameter_of_a_users_method(beta, verdict):
    how = {"assume": ["strongly-convex", "quadratic", "homogeneous", "noiseless"], "constants": "explicit"}
    statement = claim(
        algorithm=MOMENTUM, **how, step="1/H", bound="(1 - mu/H)^(2KR) B^2", parameters={"beta": beta, "K": "1"}
    )
    assert check(statement, details=False).verdict == verdict


def test_a_parameter_has_a_unit(own):
    assert "unit" in claim(algorithm=own("Clipped"), bound="B^2 + level").imbalance()
    assert claim(algorithm=own("Clipped"), bound="B^2 + level^2/mu^2").imbalance() is None
    with pytest.raises(InputError, match="parameter gamma: 'metres' is not a unit"):
        claim(algorithm=own("Odd"))


ONE_ROUND = {
    "assume": ["strongly-convex", "quadratic", "homogeneous", "noiseless"],
    "constants": "explicit",
    "step": "1/(2H)",
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "R", "bound", "verdict"),
    [
        # E|e_1|^2 = |e|^2 - <g, e>/H + |g|^2/(2H^2). One run alone would reach |e|^2.
        ("Masked", "1", "(1 - mu/(2H)) B^2", "consistent"),
        ("Masked", "1", "(1 - mu/(2H))^2 B^2", "refuted"),
        ("Falling", "2", "(1 - mu/(2H))^2 (1 - mu/(4H))^2 B^2", "consistent"),
        ("Falling", "2", "(1 - mu/(2H))^4 B^2", "refuted"),
    ],
)
def test_claims_about_methods_that_draw_or_count_rounds(own, name, R, bound, verdict):
    statement = claim(algorithm=own(name), **ONE_ROUND, bound=bound, parameters={"M": "1", "K": "1", "R": R})
    assert check(statement, details=False).verdict == verdict


def test_what_is_left_out_is_listed_with_its_reason(own):
    assert not_searched(claim(algorithm="local-sgd")) == []
    assert "Huber clients, since Q would be infinite or undefined there." in not_searched(
        claim(assume=["convex"], bound="Q^2 B^2")
    )
    without_waves = not_searched(claim(assume=["nonconvex"], bound="zeta_star^2"))
    assert "Non-convex clients, since zeta_star would be infinite or undefined there." in without_waves
    assert "Non-convex losses." in without_waves
    clipped = not_searched(claim(algorithm=own("Clipped")))
    assert "Rotated quadratics at large K and R, since Clipped is not linear in its vectors." in clipped


def test_a_new_constant_is_one_entry(monkeypatch):
    first_pull = Constant(
        "g_1",
        "F/X",
        "the length of the first client's gradient at x*",
        lambda facts: np.linalg.norm(facts.pulls[0], axis=-1),
        lambda facts: norm(facts.pulls[0]),
    )
    monkeypatch.setitem(CONSTANTS, "g_1", first_pull)
    quadratic = random_quadratic(0)
    assert quadratic.constants()["g_1"] == pytest.approx(
        np.linalg.norm(quadratic.gradients(quadratic.centred.minimiser)[0])
    )
    for algorithm in ("local-sgd", "sequential-sgd"):
        statement = claim(algorithm=algorithm, assume=["convex"], step="1/H", parameters={"K": "2", "R": "2"})
        for family in searched(statement):
            landscape = Landscape(statement, family)
            point = np.random.default_rng(0).uniform(*landscape.box(1.0))
            sample = landscape.sample(point[None])
            batch = sample.batch
            instance = batch.instance(0, {"M": sample.parameters["M"][0]})
            precise = np.exp(log_of(instance.precise_constants()["g_1"]))
            assert batch.constants["g_1"][0] == pytest.approx(precise, abs=1e-12), family.description


def test_a_new_family_is_one_file(tmp_path, monkeypatch):
    (tmp_path / "crowd.py").write_text(
        "from ratecheck.settings.local.families.rotated import Rotated\n"
        "def offered(question):\n"
        "    return [Rotated(question, listed=5, d=1)]\n"
    )
    monkeypatch.setattr(families, "__path__", [*families.__path__, str(tmp_path)])
    try:
        assert "5 distinct quadratics, d = 1" in [each.description for each in searched(claim(algorithm="local-sgd"))]
        alike = claim(algorithm="local-sgd", assume=["convex", "homogeneous"])
        assert "5 distinct quadratics, d = 1" not in [each.description for each in searched(alike)]
    finally:
        sys.modules.pop(f"{families.__name__}.crowd", None)


@pytest.mark.parametrize("algorithm", ["local-sgd", "fedbc"])
def test_the_order_of_the_conditions_is_no_part_of_a_statement(algorithm):
    conditions = ["M = 3", "R = 2", "mu <= H/2"]
    step = "tuned" if algorithm == "local-sgd" else None
    forwards, backwards = (
        claim(algorithm=algorithm, step=step, bound="B^2", requires=each) for each in (conditions, conditions[::-1])
    )
    assert statement_of(forwards) == statement_of(backwards)
