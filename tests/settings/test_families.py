"""What the search sees on a batch must be what an independent engine finds on each instance."""

import numpy as np
import pytest

from ratecheck import Quadratic, load_claim, load_instance, simulate
from ratecheck.engines import tuning
from ratecheck.search.landscape import Landscape
from ratecheck.settings.local.composing import stepped
from ratecheck.settings.local.families.fixed_point import fixed_point
from tests.helpers import CASES, ROOT, claim


def landscapes(**changes):
    free = claim(step="any", requires=[r"\eta \leq 1/H"], **changes)
    return [Landscape(free, family) for family in free.setting.families(free.question)]


def described(words, **changes):
    return [each for each in landscapes(**changes) if words in each.family.description]


LANDSCAPES = [
    *described("outlying", algorithm="scaffold", measure="grad2"),
    *described("outlying", algorithm="fedavg", parameters={"S": "any"}, measure="gap"),
    *described("unevenly", algorithm="local-sgd", constants="explicit", bound="sigma_rms^2/mu^2"),
    *described("repeated", algorithm=f"{CASES}/methods.py:TopOne", assume=["convex", "noiseless"], bound="d B^2"),
    *landscapes(algorithm="local-sgd", assume=["convex"], bound="phi_star^2", output="weighted"),
    *landscapes(
        algorithm="local-sgd", assume=["nonconvex"], bound="Q^2 Delta", measure="grad2", output="mean-over-iterates"
    )[-8:],
    *(
        each
        for algorithm, M in (("local-sgd", "3"), ("local-sgd", "25"), ("scaffold", "3"))
        for each in landscapes(algorithm=algorithm, parameters={"M": M}, output="average")
        if "their mean" in each.family.description
    ),
    *landscapes(algorithm="local-sgd", assume=["nonconvex"], bound="Delta", measure="gap")[:1],
    *landscapes(algorithm="fedavg", assume=["convex"], parameters={"eta_g": "any"}, output="average")[5:],
    *landscapes(algorithm="scaffold", measure="gap", output="average"),
    *landscapes(algorithm="sequential-sgd", measure="gap", output="weighted")[:2],
    *landscapes(algorithm="sequential-sgd", assume=["convex", "noiseless"])[:2],
    *landscapes(algorithm="sequential-sgd", output="mean-over-iterates")[1:2],
    *described("concave", algorithm="sequential-sgd", assume=["nonconvex"], measure="grad2", bound="H Delta"),
    *described("noiseless clients", algorithm="scaffold", assume=["convex"], output="best"),
    *described("outlying", algorithm=f"{CASES}/methods.py:TopOne", assume=["convex", "noiseless"]),
]


@pytest.mark.parametrize(
    "landscape", LANDSCAPES, ids=lambda each: f"{each.claim.question.algorithm} {each.family.description}"
)
def test_batches_match_their_instances(landscape, monkeypatch):
    monkeypatch.setattr(stepped.ByRealSteps, "runs", property(lambda family: 4000 if family.random else 1))
    monkeypatch.setattr(stepped, "_MOST_WORK", 1e8)  # The search's few runs count for less than their mean.
    question, random = landscape.claim.question, np.random.default_rng(0)
    sample = landscape.sample(random.uniform(*landscape.box(1.5), size=(60, len(landscape.coordinates))))
    rows = np.flatnonzero((sample.violation == 0) & np.isfinite(sample.log_error))[:5]
    assert len(rows) == 5
    for row in rows:
        parameters = {name: value[row] for name, value in sample.parameters.items()}
        instance = sample.batch.instance(row, parameters)
        measured = landscape.claim.setting.constants_of(question, instance)
        assert {name: value[row] for name, value in sample.batch.constants.items()} == pytest.approx(
            {name: measured[name] for name in sample.batch.constants}, rel=1e-6, abs=1e-12
        )
        del parameters["M"]
        result = simulate(
            instance, question.algorithm, **parameters, measure=question.measure, output=question.output, runs=4000
        )
        searched = np.exp(sample.log_error[row])
        if landscape.family.approximate:
            # At a kink the search leaves out the shared lines, and the variance: that of the middle curvature.
            hessian = instance.hessians[0]
            lines = Quadratic([hessian[-2:, -2:]], [[0, 0]], x0=instance.x0[-2:], copies=instance.M)
            noise = Quadratic([[[1.5 * hessian[0, 0]]]], [[0]], instance.sigma, copies=instance.M)
            how = {"measure": question.measure, "output": question.output}
            searched += sum(simulate(each, question.algorithm, **parameters, **how).value for each in (lines, noise))
        tolerance = 0.3 if landscape.family.approximate else 0.1 if result.runs and result.runs > 1 else 1e-7
        assert searched == pytest.approx(result.value, rel=tolerance, abs=0)


def hard_instance(reference, **values):
    lower = load_claim(reference)
    return lower.setting.hard_instance(lower.question, values)


@pytest.mark.parametrize(
    ("K", "low", "high"), [(1, 0.0149, 0.0167), (7, 0.0149, 0.0167), (2, 0.0169, 0.0178), (50, 0.0169, 0.0178)]
)
def test_constants_of_the_rotated_pair_over_all_step_sizes(K, low, high):
    constants = []
    for R in (1, 2, 10, 100, 1000):
        instance, _ = hard_instance("local-sgd/shared-optimum-lower", M=2, K=K, R=R)
        best = simulate(instance, K=K, R=R, measure="gap").value
        assert simulate(instance, K=K, R=R, measure="gap", eta=np.geomspace(2.001, 100, 50)).value.min() >= best
        constants.append(round(best * R, 4))
    assert low <= min(constants) and max(constants) <= high


@pytest.mark.parametrize(
    ("reference", "values"),
    [
        ("local-sgd/second-order-lower", {"M": 4, "K": 4, "R": 16, "tau": 0.01, "sigma": 1}),
        ("local-sgd/heterogeneous-lower", {"M": 2, "K": 40, "R": 60, "zeta_g": 1}),
        ("local-sgd/homogeneous-lower", {"M": 64, "K": 40, "R": 4, "sigma": 3}),
    ],
)
def test_hard_instances_respect_their_class_and_match_direct_simulation(reference, values):
    (instance, declared), lower = hard_instance(reference, **values), load_claim(reference)
    measured = instance.constants()
    assert all(measured[name] <= declared[name] * (1 + 1e-12) + 1e-15 for name in ("H", "B", "tau", "sigma", "zeta_g"))
    (family,) = lower.setting.families(lower.question)
    point = {name: np.array([float(value)]) for name, value in values.items()}
    estimate = np.exp(Landscape(lower, family).sample_values(point, tuning.CAREFUL).log_error[0])
    how = {"K": values["K"], "R": values["R"], "measure": "gap"}
    assert simulate(instance, **how).value == pytest.approx(estimate, rel=0.12)
    assert simulate(instance, **how, eta=np.geomspace(2.001, 50, 8), runs=8).value.min() > estimate


@pytest.mark.parametrize(("K", "distance"), [(3, 0.107), (10, 0.0425), (100, 0.0047)])
def test_fixed_point_of_the_published_example(K, distance):
    instance, eta = load_instance(ROOT / "instances" / "fixed-point-example.json"), 1 / (7 * K**2)
    assert isinstance(instance, Quadratic) and instance.centred.minimiser.tolist() == [11, 12]
    limit = instance.optima.mean(axis=0) + np.array([float(entry) for entry in fixed_point(instance, K, eta)])
    assert np.linalg.norm(limit - [11, 12]) == pytest.approx(distance, rel=0.01)
    assert simulate(instance, K=K, R=10**9, eta=eta).value ** 0.5 == pytest.approx(
        np.linalg.norm(limit - [11, 12]), rel=1e-9
    )
