"""The setting of ByzantineSGD: machines that sample one convex F, of which a fraction alpha may lie."""

from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import ClassVar

import numpy as np
from flint import arb

from ratecheck.algorithms.byzantine_sgd import RULES
from ratecheck.engines.byzantine.workers import WorkerRun, byzantine_count, largest_step
from ratecheck.errors import InputError, choose
from ratecheck.numerics import Array, log_of
from ratecheck.problems.base import Instance
from ratecheck.problems.byzantine.attacked import AttackedWorkers
from ratecheck.problems.byzantine.floored import FlatAndSteep
from ratecheck.problems.byzantine.two_worlds import TwoWorlds
from ratecheck.problems.clients import Clients
from ratecheck.settings.base import Family, Gap, Question, Showcase
from ratecheck.settings.byzantine import common, floors, valleys
from ratecheck.settings.byzantine.two_worlds import Worlds, precise_floor
from ratecheck.settings.sampled import TUNING_SEED, Seed
from ratecheck.symbolic.notation import Notation


class Workers(common.WithWorkers):
    algorithms = ("byzantine-sgd",)
    notation = Notation(common.WORKERS)
    measures = common.MEASURES
    outputs: ClassVar = {"average": (r"x_{\mathrm{average}}", "x_average"), "last": (r"x_{\mathrm{last}}", "x_last")}
    outputs_include_the_start = False
    rules = RULES
    parameters = (common.M, common.T, common.ALPHA, common.DELTA, common.STEP)
    rounds = "T"

    def check_question(self, question: Question) -> None:
        if not question.hard:
            return
        choose("instance", question.hard, ["two-worlds"])
        if (
            (question.measure, question.statistic) != ("gap", "mean")
            or question.tuned
            or "noiseless" in question.assume
        ):
            raise InputError(
                'instance: two-worlds bounds the expected gap of any method under noise. Use measure = "gap", '
                'statistic = "mean" and step = "any".'
            )
        known = ["m", "T", "alpha", "V", "mu" if "strongly-convex" in question.assume else "D"]
        question.require_built_from(known)

    def method(self, question: Question) -> str:
        if question.hard:
            return "any method"
        rule = {"as-written": ["tests as written"], "mean": ["plain averaging"]}.get(str(question.rule), [])
        return ", ".join(rule + ["with restarts"] * valleys.restarts(question))

    def families(self, question: Question) -> list[Family]:
        if question.hard:
            return [Worlds(question)]
        run = [kind(question) for kind in (valleys.SteppedValleys, valleys.Nearby, valleys.EstimatedValleys)]
        return [*run, *floors.families(question)]

    def not_searched(self, question: Question, searched: Collection[Family]) -> list[Gap]:
        return [] if question.hard else [Gap("Dimensions above 1, and noise that depends on x.")]

    def showcase(self, question: Question) -> Showcase:
        strongly = "strongly-convex" in question.assume
        base = {"m": 400, "T": 1e4, "alpha": 0.1, "delta": 0.05, "eta": 0.01, "V": 10, "strength": 1}
        base |= {"sharpness": 10, "mu/g": 1 if strongly else 0, "start": 0.8}
        sweeps = {
            "T": np.geomspace(10, 1e8, 15).tolist(),
            "alpha": np.geomspace(1e-2, 0.4, 9).tolist(),
            "m": np.geomspace(20, 2e5, 13).tolist(),
            "V": np.geomspace(0.1, 1e3, 13).tolist(),
        }
        return Showcase(
            Worlds(question) if question.hard else valleys.EstimatedValleys(question, relative=False), base, sweeps
        )

    def class_constants(self, question: Question) -> list[str]:
        return ["V"] if question.hard else []

    def hard_instance(self, question: Question, values: Mapping[str, float]) -> tuple[Instance, dict[str, float]]:
        byzantine_count(values["alpha"], int(values["m"]))
        instance = Worlds(question).build({"V": np.array([values["V"]])}).instance(0, values)
        return instance, instance.constants()

    def adopted(self, question: Question, instance: Instance) -> Instance:
        return AttackedWorkers(instance) if isinstance(instance, Clients) else instance

    def unmet(self, question: Question, instance: Instance) -> str | None:
        if question.hard:
            return None if isinstance(instance, TwoWorlds) else "it is not of the kind two-worlds"
        return super().unmet(question, instance)

    def is_quick(self, question: Question, instance: Instance, parameters: Mapping[str, float]) -> bool:
        return bool(question.hard) or super().is_quick(question, instance, parameters)

    def confirm(self, question: Question, instance: Instance, parameters: Mapping[str, float]) -> arb:
        if isinstance(instance, TwoWorlds):
            return precise_floor(instance, int(parameters["m"]), int(parameters["T"]), parameters["alpha"])
        if isinstance(instance, FlatAndSteep):
            return floors.precise_floor(question, instance, parameters)
        assert isinstance(instance, AttackedWorkers)
        worker_run = valleys.worker_run(question, instance, parameters)
        return _confirm(worker_run, parameters["eta"], common.chance(question, parameters))

    def tune(
        self, question: Question, instance: Instance, parameters: Mapping[str, float], largest: float, thorough: bool
    ) -> tuple[float, float]:
        if isinstance(instance, FlatAndSteep):
            return log_of(floors.precise_floor(question, instance, parameters)), min(largest, 1 / instance.H) / 2
        assert isinstance(instance, AttackedWorkers)
        return _tune(valleys.worker_run(question, instance, parameters), question.statistic == "quantile", largest)

    def largest_step(self, question: Question, instance: Instance) -> float:
        """A Lipschitz claim has no H to limit its step, which may then cross the whole ball."""
        return largest_step(instance, valleys.lipschitz(question))


@lru_cache(maxsize=64)
def _confirm(worker_run: WorkerRun, eta: float, delta: float | None) -> arb:
    runs = common.affordable_runs(worker_run.work, worker_run.T)

    def errors(step: float, runs: int, seed: Seed) -> Array:
        return np.asarray(worker_run.errors(np.array([step]), runs, seed)[0])

    return common.confirm_at_step(errors, eta, runs, delta, worker_run.ceiling(), bounded=True)


@lru_cache(maxsize=64)
def _tune(worker_run: WorkerRun, quantile: bool, largest: float) -> tuple[float, float]:
    return worker_run.best_step(
        quantile, largest, max(common.affordable_runs(worker_run.work, worker_run.T) // 16, 6), TUNING_SEED
    )
