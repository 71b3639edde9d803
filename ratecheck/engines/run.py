"""A run of Local SGD or a relative: all that decides its error, but for the instance and the step size."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from ratecheck.algorithms.base import Algorithm
from ratecheck.algorithms.parameters import own_parameters
from ratecheck.engines.course import Course, Varying, is_gradual, is_usual
from ratecheck.errors import InputError
from ratecheck.numerics import Array, quietly
from ratecheck.problems.clients import Clients

MEASURES = ("dist2", "gap", "grad2")
DRIFT = "drift"
"""The machines' mean squared distance from their mean, just before the last server step. It is no function of one
point, so an engine or a family takes it only if it says so."""
WITH_DRIFT = (*MEASURES, DRIFT)
OUTPUTS = ("last", "average", "weighted", "mean-over-iterates", "best")

Schedule = Callable[[int], float]
"""The factor on the step in round r = 0, 1, ..."""


@dataclass(frozen=True)
class Run:
    """The only place that builds a method or an averaging weight.

    Each number is plain for one instance, a Fraction in exact arithmetic, or an array for a batch of instances.
    """

    algorithm: type[Algorithm]
    K: Any
    R: Any
    M: Any
    H: Any
    mu: Any
    measure: str = "dist2"
    output: str = "last"
    own: Mapping[str, Any] = field(default_factory=dict)
    """Values of the method's own parameters. Those left out keep their defaults."""
    sampled: Any = None
    """How many machines are drawn for a round, if not all take part."""
    schedule: Schedule | None = None
    noise: str = "gaussian"
    step: Varying | None = None
    """The formula of a step that changes. `eta` is then the first step, which the formula scales."""
    weights: Varying | None = None
    iterates: str = "steps"
    start: str = "cold"

    @staticmethod
    def on(instance: Clients, algorithm: type[Algorithm], K: int, R: int, **rest: Any) -> Run:
        return Run(algorithm, K, R, instance.M, instance.H, instance.mu, **rest)

    def following(self, course: Course, constants: Mapping[str, Any]) -> Run:
        """With the formulas of a course at these constants and the run's own numbers."""
        defaults = {name: each.default for name, each in own_parameters(self.algorithm).items()}
        S = self.M if self.sampled is None else self.sampled
        values = {**constants, **defaults, **self.own, "K": self.K, "R": self.R, "M": self.M, "S": S}
        # In a batch every value is an array, so that `each` can treat them alike.
        zero = np.zeros_like(self.R) if np.ndim(self.R) else 0
        values = {name: values[name] + zero for name in course.symbols - {"eta"}}
        step, weights = (Varying.of(formula, values) for formula in (course.step, course.weights))
        return replace(self, step=step, weights=weights, iterates=course.iterates, start=course.start)

    def method(self, eta: Any, r: int | None = None) -> Algorithm:
        """The method at the step eta. With r, eta is the first step, and a schedule scales it for that round."""
        if self.schedule and r is not None:
            factor = self.schedule(r)
            eta = eta * (Fraction(factor) if isinstance(eta, Fraction) else factor)
        # The values are in place before __init__, so that a subclass may derive others from them there.
        method = self.algorithm.__new__(self.algorithm)
        vars(method).update(self._attributes)
        participation = 1 if self.sampled is None else self.sampled / self.M
        self.algorithm.__init__(method, self.K, eta, participation)
        return method

    @cached_property
    def _attributes(self) -> dict[str, Any]:
        # Methods take roots of H and mu, which NumPy cannot do to a Fraction.
        curvatures = {"H": self.H, "mu": self.mu}
        floats = {name: float(value) if isinstance(value, Fraction) else value for name, value in curvatures.items()}
        declared = own_parameters(self.algorithm)
        own = {declared[name].attribute: value for name, value in self.own.items()}
        return {"_instance": {"M": self.M, **floats}, **own}

    @cached_property
    def local_steps(self) -> Any:
        """That a machine takes in a round, rounded up."""
        steps = self.method(0.0).local_steps
        return np.ceil(steps) if isinstance(steps, np.ndarray) else int(-(-steps // 1))

    @property
    def steps_in_a_round(self) -> Any:
        """How many steps follow one another."""
        turns = self.M if self.sampled is None else self.sampled
        return self.local_steps * (turns if self.algorithm.in_turn else 1)

    @property
    def steps(self) -> Any:
        return self.steps_in_a_round * self.R

    @property
    def ordinary(self) -> bool:
        """Whether all machines take part from a cold start, with no formula for the step or the weights."""
        has_formulas = self.step or self.weights
        return self.sampled is None and not has_formulas and is_usual(self.iterates, self.start, self.output)

    @property
    def by_rounds(self) -> bool:
        """Whether the output has one iterate for each round."""
        return self.iterates == "rounds" or self.algorithm.in_turn

    @property
    def _changing(self) -> list[Varying]:
        weights = [self.weights] if self.weights and not self.weights.geometric else []
        return [self.step, *weights] if self.step else weights

    @property
    def changes(self) -> bool:
        """Whether its rounds differ."""
        return bool(self._changing or self.schedule)

    @property
    def changes_within_rounds(self) -> bool:
        return any(each.by_step for each in self._changing)

    @property
    def differing_stages(self) -> Any:
        """How many of its steps, or else of its rounds, differ from one another."""
        if self.changes_within_rounds:
            return self.steps
        return self.R if self.changes else 1

    @property
    def gradual(self) -> bool:
        """Whether what changes may be held over blocks."""
        return not self.schedule and all(is_gradual(each.formula) for each in self._changing)

    @property
    def knows_its_length(self) -> bool:
        return any("R" in each.values for each in self._changing)

    @property
    def step_is_by_round(self) -> bool:
        return not (self.step and self.step.by_step)

    @quietly
    def log_factor(self, t: Any, r: Any) -> Array:
        """The log of step t, in round r, over the first step."""
        if self.schedule:
            return np.asarray(np.log(np.vectorize(self.schedule, otypes=[float])(np.asarray(r).astype(int))))
        return self.step.log_at(t, r) - self.step.log_at(0, 0) if self.step else np.zeros(np.shape(t))

    def log_weight(self, t: Any, r: Any, eta: Any) -> Array:
        assert self.weights
        return self.weights.log_at(t, r, eta)

    @quietly
    def log_keeps(self, eta: Any) -> tuple[Any, Any]:
        """Geometric weights, as the log of the share of the older iterates that is kept at each step and each round."""
        if not self.weights:
            usual = np.log1p(-eta * np.asarray(self.discount, dtype=float))
            return (0.0, usual) if self.by_rounds else (usual, 0.0)
        if not self.weights.geometric:
            return 0.0, 0.0
        log_keep = -self.weights.log_ratio(eta)
        if not self.weights.by_step:
            return 0.0, log_keep
        return (0.0, log_keep * np.asarray(self.steps_in_a_round, dtype=float)) if self.by_rounds else (log_keep, 0.0)

    @property
    def discount(self) -> Any:
        """The output keeps 1 - eta times this of its older iterates, whenever it gains one.

        It is mu/2 for the weighted output. With one iterate a round, all the steps of a round count at once.
        """
        if self.output != "weighted" or self.weights:
            return 0
        between_iterates = self.steps_in_a_round if self.by_rounds else 1
        convexity = (self.mu + abs(self.mu)) / 2  # max(mu, 0), for Fractions and arrays alike.
        return between_iterates * convexity / 2

    def keep(self, eta: Any) -> Any:
        return 1 - eta * self.discount if self.output == "weighted" else 1

    def each(self, change: Callable[[Array], Array]) -> Run:
        """A batch with `change` applied to each of its arrays."""
        sizes = {name: change(getattr(self, name)) for name in ("K", "R", "M", "H", "mu")}
        own = {name: change(value) for name, value in self.own.items()}
        sampled = None if self.sampled is None else change(self.sampled)
        step, weights = (formula and formula.each(change) for formula in (self.step, self.weights))
        return replace(self, own=own, sampled=sampled, step=step, weights=weights, **sizes)  # type: ignore[arg-type]

    def exactly(self) -> Run:
        """A single run in Fractions. Floats count at their exact values."""
        defaults = {name: each.default for name, each in own_parameters(self.algorithm).items()}
        own = {name: Fraction(value) for name, value in {**defaults, **self.own}.items()}
        sampled = None if self.sampled is None else Fraction(self.sampled)
        return replace(self, mu=Fraction(self.mu), own=own, sampled=sampled)


def weight_of(measure: str, curvature: Any) -> Any:
    """What turns a squared distance into the measure, along a line of this curvature."""
    return {"dist2": 1.0, "gap": curvature / 2, "grad2": curvature**2}[measure]


def check_drift(algorithm: type[Algorithm], output: str | None, sampled: bool, tuned: bool) -> None:
    """Raise InputError for a run that has no drift to measure."""
    if algorithm.in_turn or sampled:
        raise InputError(
            "measure: the drift needs all machines to run side by side. Leave out S, or use another method."
        )
    if output not in (None, "last"):
        raise InputError(
            "output: the drift is measured at the end of the last round. Use last, and a smaller K for earlier steps."
        )
    if tuned:
        raise InputError("measure: the drift vanishes with the step, so no step is the best. Give a step.")
