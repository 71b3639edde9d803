"""The setting of median GD: the coordinate-wise median of gradients over n fixed samples a machine."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import numpy as np
import scipy
from flint import arb

from ratecheck.engines.byzantine import median
from ratecheck.engines.closed_form.series import Ratio
from ratecheck.errors import InputError
from ratecheck.numerics import Array, log_sum, quietly
from ratecheck.problems.base import Instance
from ratecheck.problems.byzantine.attacked import AttackedWorkers
from ratecheck.problems.byzantine.floored import FlatAndSteep
from ratecheck.problems.quadratic import Quadratic
from ratecheck.settings.base import Batch, Coordinate, Family, Gap, Measure, Parameter, Question, Showcase
from ratecheck.settings.byzantine import common, floors
from ratecheck.settings.sampled import Seed
from ratecheck.settings.units import ONE, X
from ratecheck.symbolic.notation import Notation, Quantity

_LIE = 100.0
"""The constant attack's strength: beyond every honest gradient, which is the most that a median can be moved."""
_MOST_DIMENSIONS = 12
_SEARCHED_RUNS, _SEARCHED_WORK = 24, 8000


@dataclass(frozen=True)
class EstimatedMedian(Family):
    """Quadratics with the curvature mu in all directions but one, by the normal law of an order statistic."""

    relative: bool = True
    """Whether the coordinate V counts from the level at which the noise outweighs the distance from the start."""

    reach: ClassVar[float | None] = math.log(1e10)
    far = True
    approximate = True
    sampled = True
    effort = 0.6

    @property
    def description(self) -> str:
        return "quadratics with skewed noise, under the constant attack"

    @property
    def coordinates(self) -> Sequence[Coordinate]:
        # Rays keep alpha small, since the usual side conditions on it are sums, which do not limit it directly.
        return [
            *common.worker_coordinates(self.question, machines=1.3, fraction=self.reach and 0.15),
            Coordinate("n", -0.3, 1.3, centre=2, symbol="n"),
            Coordinate("mu", -1, 0, symbol="mu"),
            Coordinate("d", -0.3, 0.6, symbol="d"),
        ]

    def build(self, values: Mapping[str, Array]) -> Batch:
        if self.relative and "V" in values:
            sizes = np.maximum(values.get("m", 1), 1) * np.maximum(values.get("n", 1), 1)
            values = {**values, "V": values["V"] * np.sqrt(sizes)}
        return self.batch(values)

    def batch(self, values: Mapping[str, Array]) -> Batch:
        return _Estimates(self.question, values)


@dataclass(frozen=True)
class SteppedMedian(EstimatedMedian):
    near = math.log(60)
    reach = None
    far = False
    approximate = False
    fewest_generations = 25
    effort = 0.1

    @property
    def description(self) -> str:
        return f"{super().description}, by real steps"

    def batch(self, values: Mapping[str, Array]) -> Batch:
        return _Runs(self.question, values)


class _Estimates(common.WorkerBatch):
    def __init__(self, question: Question, values: Mapping[str, Array]) -> None:
        self.question, d = question, np.clip(np.round(values["d"]), 1, _MOST_DIMENSIONS)
        mu, V, ones = np.where(d > 1, np.minimum(values["mu"], 1), 1), values.get("V", 0 * d), np.ones_like(d)
        G = np.sqrt(((d - 1) * mu**2 + 1) / d) + 1
        self.constants = {"d": d, "mu": mu, "H": ones, "D": ones, "G": G, "V": V}

    @quietly
    def log_errors(self, parameters: Mapping[str, Array]) -> Array:
        (m, n, T), d = (parameters[name] for name in ("m", "n", "T")), self.constants["d"]
        f = common.liars(parameters["alpha"], m)
        # The median of all is the honest value at this many deviations below their mean, give or take `scatter`.
        z = math.sqrt(2) * scipy.special.erfinv(f / (m - f + 1))
        shift, scatter = z + (1 - z * z) / (3 * np.sqrt(n)), np.sqrt(math.pi / 2 / (m - f + 2)) * np.exp(z * z / 4)
        tail = (
            np.maximum(-scipy.special.ndtri(parameters["delta"] / 2), 1) if self.question.statistic == "quantile" else 1
        )
        size = np.hypot(shift, scatter * (1 + (tail - 1) / np.sqrt(d))) * self.constants["V"] / np.sqrt(d * n)
        a = np.stack([self.constants["mu"], np.ones_like(d)], axis=1)
        power = Ratio.of_gap(parameters["eta"] * a) ** T[:, None]
        logs = np.logaddexp(power.log - np.log(d)[:, None] / 2, np.log(np.abs(power.gap()) * size[:, None] / a))
        weight = {"gap": a / 2, "grad2": a * a}.get(self.question.measure, 1) * np.stack([d - 1, 1 + 0 * d], axis=1)
        return np.asarray(log_sum(2 * logs + np.log(weight))[:, None] / (2 if self.question.measure == "dist" else 1))

    def instance(self, index: int, parameters: Mapping[str, float]) -> AttackedWorkers:
        d, V = int(self.constants["d"][index]), float(self.constants["V"][index])
        hessian = np.diag([self.constants["mu"][index]] * (d - 1) + [1.0])
        return AttackedWorkers(Quadratic(hessian[None], np.zeros((1, d)), V, np.full(d, d**-0.5)), "constant", _LIE)


class _Runs(_Estimates):
    @quietly
    def log_errors(self, parameters: Mapping[str, Array]) -> Array:
        logs = np.full(parameters["eta"].shape, np.nan)
        small = parameters["T"] * (parameters["m"] * self.constants["d"] + 50) <= _SEARCHED_WORK
        for index in np.flatnonzero(small & (parameters["alpha"] < 0.5) & (parameters["delta"] < 1)).tolist():
            at = {name: float(value.flat[index]) for name, value in parameters.items()}
            errors = _errors(self.question, self.instance(index, at), at, _SEARCHED_RUNS, (0, 0))
            logs[index] = common.log_at_least(errors, common.chance(self.question, at), _scale(self.question, 1, 1))
        return logs


def _errors(question: Question, instance: AttackedWorkers, at: Mapping[str, float], runs: int, seed: Seed) -> Array:
    m, n, T = (int(at[name]) for name in ("m", "n", "T"))
    return median.errors(instance, m, n, T, at["alpha"], at["eta"], question.measure, runs, seed)


def _scale(question: Question, D: float, H: float) -> float:
    """What rounding is measured against. An unsquared distance has half the digits to spare."""
    return {"dist": D * 1e7, "dist2": D * D, "gap": H * D * D, "grad2": (H * D) ** 2}[question.measure]


class MedianDescent(common.WithWorkers):
    algorithms = ("median-gd",)
    notation = Notation([*common.WORKERS, Quantity("n", "n", ONE, "samples on each machine", count=True)])
    measures: ClassVar = {"dist": Measure(X, r"\|@ - x^\star\|", "|@ - x*|"), **common.MEASURES}
    outputs: ClassVar = {"last": ("x_T", "x_T")}
    parameters = (common.M, Parameter("n", count=True), common.T, common.ALPHA, common.DELTA, common.STEP)

    def check_question(self, question: Question) -> None:
        super().check_question(question)
        if question.tuned:
            raise InputError("step: median-gd is checked at a given step. Use \"any\" or a formula such as '1/H'.")

    def method(self, question: Question) -> str:
        return ""

    def families(self, question: Question) -> list[Family]:
        return [SteppedMedian(question), EstimatedMedian(question), *floors.families(question)]

    def not_searched(self, question: Question, searched: Collection[Family]) -> list[Gap]:
        return [Gap("Losses that are not quadratic."), Gap("Dimensions above 12, so a factor in d is not tested.")]

    def showcase(self, question: Question) -> Showcase:
        base = {"m": 1e4, "n": 1e4, "T": 200, "alpha": 0.05, "delta": 0.05, "eta": 1, "V": 1, "mu": 0.1, "d": 4}
        counts = np.geomspace(1e3, 1e7, 9).tolist()
        sweeps = {"T": np.geomspace(1, 300, 12).tolist(), "alpha": np.geomspace(1e-3, 0.2, 9).tolist()}
        return Showcase(EstimatedMedian(question, relative=False), base, sweeps | {"m": counts, "n": counts})

    def confirm(self, question: Question, instance: Instance, parameters: Mapping[str, float]) -> arb:
        if isinstance(instance, FlatAndSteep):
            return floors.precise_floor(question, instance, parameters)
        assert isinstance(instance, AttackedWorkers)
        return _confirm(question, instance, tuple(parameters.items()))


@lru_cache(maxsize=64)
def _confirm(question: Question, instance: AttackedWorkers, parameters: tuple[tuple[str, float], ...]) -> arb:
    at = dict(parameters)
    runs = common.affordable_runs(int(at["m"] * at["T"] * instance.problem.d), int(at["T"]))
    return common.confirm_at_step(
        lambda eta, runs, seed: _errors(question, instance, {**at, "eta": eta}, runs, seed),
        at["eta"],
        runs,
        common.chance(question, at),
        _scale(question, instance.D, instance.problem.H),
        bounded=False,
    )
