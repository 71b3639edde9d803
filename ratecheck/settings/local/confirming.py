"""The error and the best step of one instance in a claim, by a route that the search does not take."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from flint import arb, ctx

from ratecheck.algorithms import Algorithm, algorithm_named
from ratecheck.engines.base import Engine
from ratecheck.engines.behaviour import behaviour_of
from ratecheck.engines.choice import engine_for
from ratecheck.engines.course import Course
from ratecheck.engines.kinks.engine import Kinked
from ratecheck.engines.moments.timetable import is_valid
from ratecheck.engines.run import Run
from ratecheck.engines.sampling.sampler import MOST_PRECISE_STEPS, Sampler
from ratecheck.engines.standstill import Standstill
from ratecheck.errors import InputError
from ratecheck.numerics import BITS, Array
from ratecheck.problems.base import Instance
from ratecheck.problems.clients import Clients
from ratecheck.problems.quadratic import Quadratic
from ratecheck.problems.repeated import Repeated
from ratecheck.problems.smooth import Smooth
from ratecheck.settings.base import Question
from ratecheck.settings.local.cores import as_it_runs
from ratecheck.settings.local.families.fixed_point import fixed_point
from ratecheck.settings.local.requested import as_named, convexity, requested
from ratecheck.settings.sampled import TUNING_SEED, Budget, Seed, confirm_sampled

CONFIRMING = Budget(work=2e7, fewest_runs=16, most_runs=4096)
"""In gradient coordinates. Up to ten times that work is spent to have the fewest runs."""
_MOST_COMPILED_WORK = 3.2e7
"""Of one run that is too long for that, and is taken in the kernel."""
_EXPLICIT_DOUBT = 10.0
_TRIED_STEPS = 12
"""Tuning tries about so many step sizes at once, and shares the runs among them."""


@dataclass(frozen=True)
class Case:
    """A run on an instance, in a form that results can be kept under."""

    instance: Clients
    algorithm: type[Algorithm]
    K: int
    R: int
    measure: str
    output: str
    own: tuple[tuple[str, float], ...]
    convexity: str
    """The constant that the run knows as mu."""
    S: int | None
    course: Course
    letters: tuple[tuple[str, float], ...]
    """The values of the symbols in the course's formulas."""
    explicit: bool
    hard: bool
    """Whether the claim's constants are meant as they stand, and whether it is a lower bound on its hard instance."""
    repeats: int
    """Of the instance, side by side. A linear method's errors on them add up."""

    @staticmethod
    def of(question: Question, instance: Instance, parameters: Mapping[str, float]) -> "Case":
        assert isinstance(instance, Clients)
        S = int(parameters["S"]) if question.draws_machines else instance.M
        if S > instance.M:
            raise InputError(f"S={S} is more than the M={instance.M} machines. Use S from 1 to {instance.M}.")
        named = question.course.symbols
        values = {**as_named(question, instance.constants(requested(question))), **parameters} if named else {}
        algorithm = algorithm_named(question.algorithm)
        repeats = 1
        if isinstance(instance, Repeated) and not behaviour_of(algorithm).why_not_linear:
            repeats = instance.repeats
            instance = instance.block
        return Case(
            as_it_runs(question, instance, parameters),
            algorithm,
            int(parameters["K"]),
            int(parameters["R"]),
            question.measure,
            question.output or "last",
            tuple((name, float(parameters[name])) for name in question.method_parameters),
            convexity(question),
            S if S < instance.M else None,
            question.course,
            tuple((name, float(values[name])) for name in sorted(named - {"eta"}) if name in values),
            question.explicit,
            question.hard is not None,
            repeats,
        )

    def engine(self) -> Engine:
        how = {"measure": self.measure, "output": self.output, "own": dict(self.own), "sampled": self.S}
        run = Run.on(self.instance, self.algorithm, self.K, self.R, **how)
        if self.convexity != "mu":
            run = replace(run, mu=self.instance.constants([self.convexity])[self.convexity])
        engine = engine_for(self.instance, run.following(self.course, dict(self.letters)))
        if not isinstance(engine, Sampler):
            return engine
        if isinstance(self.instance, Smooth) and not (still := Standstill(self.instance, engine.run)).obstacle():
            return still
        return self._at_a_kink(engine) or replace(engine, as_stored=_is_affordable(engine))

    def _at_a_kink(self, sampler: Sampler) -> Kinked | None:
        """Estimates stand in for real steps that are not quick. One point against an explicit claim has no ray to
        spare, so there they do only where real steps are out of reach, and count for less.
        """
        by_steps = _is_affordable(sampler) if self.explicit else sampler.quick
        if by_steps or self.hard or not isinstance(self.instance, Smooth):
            return None
        engine = Kinked(self.instance, sampler.run, doubt=_EXPLICIT_DOUBT if self.explicit else 1.0)
        return None if engine.obstacle() else engine


def _is_affordable(sampler: Sampler) -> bool:
    return sampler.run.steps <= MOST_PRECISE_STEPS and sampler.work * CONFIRMING.fewest_runs <= 10 * CONFIRMING.work


def _affordable_runs(sampler: Sampler, compiled_work: float = _MOST_COMPILED_WORK) -> int:
    run = sampler.run
    if not (_is_affordable(sampler) or (sampler.in_the_kernel and sampler.work <= compiled_work)):
        raise InputError(
            f"K={run.K} and R={run.R} are too many to take step by step on M={run.M} machines. "
            "Use a quadratic instance and a linear method, or smaller sizes."
        )
    return CONFIRMING.runs(sampler.work)


@lru_cache(maxsize=64)
def tune(case: Case, largest: float, thorough: bool) -> tuple[float, float]:
    engine = case.engine()
    least, step = _tune_by_steps(case, largest) if isinstance(engine, Sampler) else engine.best_step(largest, thorough)
    return least + math.log(case.repeats), step


def log_errors(case: Case, eta: Array) -> Array:
    """NaN where the weights or the steps have no meaning."""
    engine = case.engine()
    if isinstance(engine, Sampler):
        # A choice of several quantities asks for thousands of these, so they cannot be long.
        runs = _affordable_runs(engine, compiled_work=0)
        engine = replace(engine, runs=max(runs // _TRIED_STEPS, 2), seed=TUNING_SEED)
    meaningful = (eta * engine.run.discount < 1) & is_valid(engine.run, eta)
    logs = np.full(len(eta), np.nan)
    if meaningful.any():
        logs[meaningful] = engine.cautious_log_errors(eta[meaningful])
    return np.asarray(logs + math.log(case.repeats))


@lru_cache(maxsize=64)
def _tune_by_steps(case: Case, largest: float) -> tuple[float, float]:
    sampler = case.engine()
    assert isinstance(sampler, Sampler)
    runs = max(_affordable_runs(sampler) // _TRIED_STEPS, 2)
    return replace(sampler, runs=runs, seed=TUNING_SEED).best_step(largest)


@lru_cache(maxsize=64)
def confirm(case: Case, eta: float) -> arb:
    of_one = _on_one_copy(case, eta)
    with ctx.workprec(BITS):
        return of_one if case.repeats == 1 else of_one * case.repeats


def _on_one_copy(case: Case, eta: float) -> arb:
    if case.measure == "fixed-point" and isinstance(case.instance, Quadratic):
        with ctx.workprec(BITS):
            square = sum((entry * entry for entry in fixed_point(case.instance, case.K, eta)), arb(0))
            return square.nonnegative_part().sqrt()
    engine = case.engine()
    if not is_valid(engine.run, np.array([eta]))[0]:
        raise InputError("its step is not positive somewhere, or its weights are negative or all 0.")
    if not isinstance(engine, Sampler):
        return engine.confirmed(eta)
    runs = _affordable_runs(engine)
    if not engine.random:
        return engine.confirmed(eta)

    def interval(runs: int, seed: Seed, miss: float) -> tuple[float, float]:
        (low,), (high,) = replace(engine, runs=runs, seed=seed).estimate(np.array([eta])).interval(miss)
        return low, high

    return confirm_sampled(interval, runs, looks=engine.run.steps if case.output == "best" else 1)
