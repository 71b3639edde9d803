"""Claims in the constants that papers assume: their families, and what is and is not refuted."""

import math

import numpy as np
import pytest

from ratecheck import InputError, Quadratic, check, verify
from ratecheck.engines import tuning
from ratecheck.engines.sampling.sampler import Sampler
from ratecheck.problems.finite_sum import FiniteSum
from ratecheck.problems.smooth import Smooth
from ratecheck.search.landscape import Landscape
from ratecheck.settings.local.confirming import Case
from ratecheck.settings.local.cores import as_it_runs
from ratecheck.settings.local.requested import as_named, requested
from tests.helpers import claim

FREE = {"algorithm": "local-sgd", "assume": ["convex"], "measure": "gap", "constants": "order", "step": "any"}
FEDAVG = {"algorithm": "fedavg", "parameters": {"S": "any", "eta_g": "any"}}
GOSSIP = {"algorithm": "gossip-sgd", "parameters": {"lambda_W": "any"}}
ROUNDS = {"output": "mean-over-iterates", "iterates": "rounds"}


def landscape(words, **changes):
    free = claim(**FREE | changes)
    (family,) = [each for each in free.setting.families(free.question) if words in each.description][:1]
    return Landscape(free, family)


def points_of(sample, most):
    rows = np.flatnonzero((sample.violation == 0) & np.isfinite(sample.log_error))[:most]
    assert len(rows) == most
    for row in rows:
        parameters = {name: float(value[row]) for name, value in sample.parameters.items()}
        yield row, sample.batch.stored(row, parameters), parameters


@pytest.mark.parametrize(
    ("words", "changes"),
    [
        ("is far flatter", {"bound": "mu_F B^2 + Gamma"}),
        ("is far flatter", {"bound": "GB", "algorithm": "minibatch-sgd"}),
        ("concave", {"bound": "beta zeta_u B", "assume": ["nonconvex"], **ROUNDS}),
        ("plateau", {"bound": "mu B^2", "assume": ["pl"]}),
        ("star-convex", {"bound": "HB^2", "assume": ["star-convex", "homogeneous", "noiseless"], **ROUNDS}),
        ("only near x*", {"bound": "zeta_max B + GB", "output": "average"}),
        ("only near x*", {"bound": "zeta_u B + Gamma", **FEDAVG, **ROUNDS}),
        ("two quadratics with gradients scaled", {"bound": "nu sigma B", "algorithm": "scaffold"}),
        ("two finite sums", {"bound": "sigma_star B", "assume": ["convex", "finite-sum"], **FEDAVG}),
        ("identical finite sums", {"bound": "sigma_star B", "assume": ["pl", "finite-sum"]}),
    ],
)
def test_batches_match_their_instances(words, changes):
    searched = landscape(words, **changes)
    question = searched.claim.question
    setting = searched.claim.setting
    box = searched.box(1.5)
    sample = searched.sample(np.random.default_rng(0).uniform(*box, size=(40, len(searched.coordinates))))
    for row, instance, parameters in points_of(sample, 3):
        assert setting.unmet(question, instance) is None
        precise = as_named(question, instance.precise_constants(requested(question)))
        names = precise.keys() - {"M", "sigma"} if isinstance(instance, FiniteSum) else precise.keys() - {"M"}
        assert {name: sample.batch.constants[name][row] for name in names} == pytest.approx(
            {name: float(precise[name]) for name in names}, rel=1e-6, abs=1e-12
        )
        error = float(setting.confirm(question, instance, parameters))
        assert math.exp(sample.log_error[row]) == pytest.approx(error, rel=1e-6)


def huber_pair(**changes):
    bend = {"shape": "huber", "direction": [0, 0, 1], "strength": [0.25, 0], "centre": 0, "width": 5}
    parts = {"optima": [[0, 0, 2], [0, 0, -4]], "bends": [bend], "x0": [0, 1, 0]} | changes
    return Smooth([np.diag([1, 0.1, 0.25])] * 2, **parts)


@pytest.mark.parametrize(
    ("changes", "parameters", "instance", "inside"),
    [
        ({}, {"eta": 1.9}, huber_pair(), True),
        ({"step": "1/(H(1 + t/9))", "output": "average"}, {"eta": 1}, huber_pair(), True),
        ({"algorithm": "fedavg", "parameters": {"eta_g": "any"}}, {"eta": 0.02, "eta_g": 9}, huber_pair(), True),
        (GOSSIP, {"eta": 0.5, "lambda_W": 0.7}, huber_pair(), True),
        ({}, {"eta": 3.9}, huber_pair(x0=[0, 1, -3.9]), False),
        ({"algorithm": "fedavg", "parameters": {"eta_g": "any"}}, {"eta": 1, "eta_g": 9}, huber_pair(), False),
        ({}, {"eta": 1}, huber_pair(x0=[0, 1, 50]), False),
        ({}, {"eta": 1}, huber_pair(optima=[[0, 0, 6], [0, 0, -12]]), False),
    ],
)
def test_quadratics_stand_in_only_for_a_run_within_the_cores(changes, parameters, instance, inside):
    question = claim(**FREE | {"bound": "zeta_max B"} | changes).question
    parameters = {"K": 7, "R": 5, **parameters}
    assert isinstance(as_it_runs(question, instance, parameters), Quadratic) == inside

    inner = Quadratic([np.diag([1, 0.1, 0.5]), np.diag([1, 0.1, 0.25])], instance.optima, x0=instance.x0)
    engine = Case.of(question, inner, parameters).engine()
    by_steps = Sampler(instance, engine.run).confirmed(parameters["eta"])
    assert (float(engine.confirmed(parameters["eta"])) == pytest.approx(float(by_steps), rel=1e-9)) == inside


@pytest.mark.parametrize(
    ("words", "changes"),
    [
        ("pair of noiseless", FEDAVG | ROUNDS),
        ("pair of noiseless", {"output": "weighted", "weights": "(1 + t)^2"}),
        ("pair of noiseless", {"output": "weighted", "weights": r"(1 - \eta\mu/2)^{-8t}"}),
        ("pair of noiseless", {"step": "1/(H(2 + t/100))"}),
        ("identical noisy", {"output": "average", "iterates": "rounds"}),
        ("identical noisy", {"output": "average", **GOSSIP}),
    ],
)
def test_the_drift_at_a_kink_is_estimated_along_any_course(words, changes):
    searched = landscape(words, bound="HB^2", **changes)
    values = {"M": 512, "K": 12, "R": 15, "eta": 0.05, "sigma": 300, "zeta": 300, "kappa": 8, "flatness": 1}
    values |= {"lambda_W": 2, "eta_g": 2, "S": 0}  # The coordinate of S is the share that sits out.
    point = {each.name: np.array([float(values[each.name])]) for each in searched.coordinates}
    sample = searched.sample_values(point, tuning.ROUGH)
    ((_, instance, parameters),) = points_of(sample, 1)
    run = Case.of(searched.claim.question, instance, parameters).engine().run
    stepped = Sampler(instance, run, runs=64).log_errors(np.array([parameters["eta"]]))
    assert sample.log_error == pytest.approx(stepped, abs=0.3)


@pytest.mark.parametrize(
    ("changes", "instance", "words"),
    [
        ({"bound": "sigma B"}, Quadratic([[[1]]], [[0]], nu=1), "has no nu"),
        ({"bound": "zeta_u B"}, Quadratic([[[1]], [[2]]], [[0], [1]]), "no finite zeta_u"),
        ({"bound": "zeta_u B"}, Quadratic([[[1]], [[2]]], [[0], [1]], beta=1), "declares a beta"),
        ({"bound": "sigma B"}, FiniteSum([[[[1]], [[0]]]], [[0]]), "no sigma bounds"),
        ({"bound": "HB^2", "assume": ["convex", "finite-sum"]}, FiniteSum([[[[2]], [[-1]]]], [[0]]), "not convex"),
    ],
)
def test_an_instance_outside_the_claim_is_no_witness(changes, instance, words):
    stated = claim(**FREE | changes)
    assert words in stated.setting.unmet(stated.question, instance)


@pytest.mark.parametrize(
    ("assume", "output", "hole"),
    [(["homogeneous"], "mean-over-iterates", False), (["homogeneous"], "average", True), ([], "best", True)],
)
def test_star_convexity_is_cleared_only_where_a_line_stands_for_it(assume, output, hole):
    stated = claim(**FREE | {"assume": ["star-convex", *assume], "output": output, "bound": "HB^2"})
    gaps = stated.setting.not_searched(stated.question, stated.setting.families(stated.question))
    assert any(gap.decisive and "star-convex" in gap.sentence for gap in gaps) == hole


def test_sigma_star_needs_a_finite_sum():
    with pytest.raises(InputError, match='Add "finite-sum"'):
        claim(**FREE, bound="sigma_star B")


GD = {"algorithm": "minibatch-sgd", "parameters": {"M": "1", "K": "1"}, "constants": "order", "step": "any"}
DRIFT = {**FREE, "assume": ["convex", "noiseless"], "output": "average", "requires": [r"\eta \leq 1/(8KH)"]}
THEOREMS = {
    # E|g|^2 <= 4H gap + 2 sigma_star^2. The mistake is the rate without noise.
    "sigma_star": (
        {**GD, "assume": ["strongly-convex", "quadratic", "finite-sum"], "requires": [r"\eta \leq 1/(2H)"]}
        | {"bound": r"(1 - \eta\mu)^R B^2 + 2\eta\sigma_\star^2/\mu"},
        [{"bound": r"(1 - \eta\mu)^{2R} B^2 + 2\eta\sigma_\star^2/\mu", "constants": "explicit"}],
    ),
    # The descent lemma.
    "nu": (
        {**GD, "measure": "gap", "requires": [r"\eta \leq \frac{1}{H(1 + \nu^2)}"]}
        | {"bound": r"(1 - \eta\mu)^R \Delta + \frac{\eta H\sigma^2}{2\mu}"},
        [{"requires": [r"\eta \leq \frac{1}{H(1 + \nu)}"]}],
    ),
    # The descent lemma again. The mistake is the convex rate.
    "pl": (
        {**GD, "assume": ["pl", "noiseless"], "measure": "gap", "step": "1/H", "bound": r"(1 - \mu/H)^R \Delta"},
        [{"bound": "HB^2/R"}],
    ),
    # The subgradient method. The mistake takes G for HB.
    "G": (
        {**GD, "assume": ["convex", "noiseless"], "measure": "gap", "output": "average"}
        | {"bound": r"\frac{B^2}{2\eta R} + \frac{\eta G^2}{2}"},
        [{"bound": "GB/R", "step": "1/H"}],
    ),
    # Mini-batch SGD sees only F. Local steps do not.
    "mu_F": (
        {"assume": ["convex", "quadratic", "noiseless"], "constants": "order", "step": "1/H"}
        | {"bound": r"(1 - \mu_F/H)^R B^2", "requires": [r"\zeta_g = 0"]},
        [{"algorithm": "local-sgd", "bound": r"(1 - \mu_F/H)^{KR} B^2"}],
    ),
    # Khaled et al. 2020, with zeta_g^2 at most 2 H Gamma, zeta_u^2 and zeta_max^2. The mistakes have K for K^2.
    "drift": (
        DRIFT | {"bound": r"\frac{B^2}{\eta KR} + H\eta^2K^2\min\{H\Gamma, \zeta_u^2, \zeta_{\max}^2\}"},
        [
            {"bound": r"\frac{B^2}{\eta KR} + H^2\eta^2K\Gamma", "assume": ["convex", "quadratic", "noiseless"]},
            {"bound": r"\frac{B^2}{\eta KR} + H\eta^2K\zeta_u^2"},
            {"bound": r"\frac{B^2}{\eta KR} + H\eta^2K\zeta_{\max}^2"},
        ],
    ),
    # The descent lemma over a round. The mistake leaves beta out of the limit on the step.
    "beta": (
        {**FREE, "assume": ["nonconvex", "quadratic", "noiseless"], "measure": "grad2", "output": "mean-over-iterates"}
        | {"bound": r"\frac{\Delta}{\eta KR} + \eta^2H^2K^2\zeta_u^2", "requires": [r"16(1 + \beta^2)\eta KH \leq 1"]},
        [{"requires": [r"16\eta KH \leq 1", r"\beta \geq 1"]}],
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", THEOREMS)
def test_a_theorem_holds_and_its_mistakes_are_refuted(name):
    theorem, mistakes = THEOREMS[name]
    assert check(claim(**theorem), details=False).verdict == "consistent"
    for mistake in mistakes:
        result = check(claim(**theorem | mistake), details=False)
        assert result.verdict == "refuted" and verify(result.witness).refutes
