"""Copies of a block and of a sample, against the same instances written out in full."""

import numpy as np
import pytest
from scipy.linalg import block_diag

from ratecheck import InputError, Quadratic, load_instance, simulate
from ratecheck.problems.constants import ON_REQUEST
from ratecheck.problems.personalised.tasks import Tasks
from ratecheck.problems.repeated import Repeated
from ratecheck.problems.storage import instance_from_table
from tests.helpers import CASES, SAMPLES, random_quadratic


def written_out(block, repeats):
    hessians = [block_diag(*[each] * repeats) for each in block.hessians]
    sigma = block.sigma * repeats**0.5
    return Quadratic(hessians, np.tile(block.optima, repeats), sigma, np.tile(block.x0, repeats), beta=block.beta)


@pytest.mark.parametrize("d", [1, 2])
def test_constants(d):
    block = random_quadratic(d, listed=2, d=d).with_beta(9.0)
    names = [name for name in ON_REQUEST if name != "G"]  # G is only a bound.
    wanted = written_out(block, 3).constants(names)
    assert Repeated(block, 3).constants(names) == pytest.approx(wanted, rel=1e-9)
    precise = {name: float(value) for name, value in Repeated(block, 3).precise_constants(names).items()}
    assert precise == pytest.approx(wanted, rel=1e-9)


@pytest.mark.parametrize("algorithm", ["scaffold", f"{CASES}/methods.py:TopOne"])
@pytest.mark.parametrize("d", [1, 2])
def test_runs(algorithm, d):
    block = random_quadratic(d, listed=2, d=d, sigma=0.0)
    how = {"K": 3, "R": 4, "eta": [0.1, 0.3], "measure": "gap", "output": "average"}
    wanted = simulate(written_out(block, 5), algorithm, **how).value
    assert simulate(Repeated(block, 5), algorithm, **how).value == pytest.approx(wanted, rel=1e-9)


def test_noise():
    block = random_quadratic(0, listed=2, d=2, sigma=3.0)
    low, high = simulate(Repeated(block, 50), K=3, R=20, eta=0.3).interval
    assert low < 50 * simulate(block, K=3, R=20, eta=0.3).value < high < 1.1 * low


@pytest.mark.parametrize("loss", ["squared", "hinge"])
def test_repeated_samples(loss):
    features, labels, coupling = [[[1.0]], [[0.6]]], [[1.0], [-1.0]], [[2.0, 1.0], [1.0, 2.0]]
    repeated = Tasks(features, labels, coupling, loss, repeats=3)
    full = Tasks([each[0][0] * np.eye(3) for each in features], [each * 3 for each in labels], coupling, loss)
    assert repeated.constants() == pytest.approx(full.constants(), rel=1e-9)
    how = {"R": 2, "Theta": 0.3, "measure": "duality-gap"}
    assert simulate(repeated, "mocha", **how).value == pytest.approx(simulate(full, "mocha", **how).value, rel=1e-9)
    with pytest.raises(InputError, match="repeats: a coordinate step"):
        simulate(repeated, "mocha", R=2, K=3)


@pytest.mark.parametrize(
    ("name", "constant", "value"), [("repeated", "d", 18), ("crowd", "M", 1000), ("tasks", "n", 14)]
)
def test_stored_files(name, constant, value):
    instance = load_instance(SAMPLES / "format-2" / f"instance-{name}.json")
    assert instance.constants()[constant] == value
    assert instance_from_table(instance.to_table()).constants() == instance.constants()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"repeats": 0}, "repeats=0 is not a count"),
        ({"block": {"kind": "vectors", "vectors": [[1.0], [2.0], [3.0]], "f": 1}}, "block: is not of the kind"),
    ],
)
def test_bad_files(changes, message):
    table = {"kind": "repeated", "block": {"hessians": [[[1.0]]], "optima": [[0.0]]}, "repeats": 2}
    with pytest.raises(InputError, match=message):
        instance_from_table(table | changes)


def test_too_many_copies_are_measured_but_not_stepped():
    wide = instance_from_table(
        {"kind": "repeated", "block": {"hessians": [[[1.0]]], "optima": [[1.0]]}, "repeats": 10**20}
    )
    assert wide.constants()["B"] == 1e10
    with pytest.raises(InputError, match="limit of 65536 dimensions"):
        simulate(wide, K=1, R=1, eta=0.1)
