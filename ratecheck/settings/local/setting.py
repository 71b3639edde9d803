"""The setting of Local SGD and its relatives."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np
from flint import arb, fmpq

from ratecheck.algorithms import ALGORITHMS, Algorithm, algorithm_named
from ratecheck.algorithms.base import once_for_each_method
from ratecheck.algorithms.parameters import own_parameters
from ratecheck.engines.behaviour import behaviour_of
from ratecheck.engines.plain_steps import PlainSteps, plain_steps
from ratecheck.engines.run import DRIFT, Run, check_drift
from ratecheck.engines.worst_case.problem import Problem
from ratecheck.errors import InputError, choose
from ratecheck.numerics import Array, quietly
from ratecheck.problems.base import Instance
from ratecheck.problems.clients import Clients
from ratecheck.problems.interpolated import Interpolated
from ratecheck.problems.repeated import Repeated
from ratecheck.settings.base import Family, Gap, Measure, Parameter, Question, Setting, Showcase
from ratecheck.settings.local import class_instances, confirming, interpolated, requested, selection, worst_case_classes
from ratecheck.settings.local.assumptions import ASSUMPTIONS, CLASSES, RELATIONS
from ratecheck.settings.local.family import has_closed_form, is_ordinary, needs_moments
from ratecheck.settings.local.hard import HARD
from ratecheck.settings.local.notation import NOTATION, quantity_of
from ratecheck.settings.local.run_constants import precise_run_constants
from ratecheck.settings.local.showcase import showcase
from ratecheck.settings.units import GRADIENT, F, X
from ratecheck.symbolic.notation import Notation, Quantity


class Local(Setting):
    algorithms = ALGORITHMS.keys()
    measures: ClassVar = {
        "dist2": Measure(X**2, r"\mathbb{E}\,\|@ - x^\star\|^2", "E|@ - x*|^2"),
        "gap": Measure(F, r"\mathbb{E}\,F(@) - F^\star", "E F(@) - F*"),
        "grad2": Measure(GRADIENT**2, r"\mathbb{E}\,\|\nabla F(@)\|^2", "E|grad F(@)|^2"),
        DRIFT: Measure(
            X**2, r"\mathbb{E}\,\operatorname{mean}_m \|y_m - \bar y\|^2", "E mean_m |y_m - mean y|^2", decays=False
        ),
        "fixed-point": Measure(X, r"\|x_\infty - \operatorname{mean}_m x_m^\star\|", "|x_infinity - mean of the x_m*|"),
    }
    outputs: ClassVar = {
        "last": (r"x_{\mathrm{last}}", "x_last"),
        "average": (r"x_{\mathrm{average}}", "x_average"),
        "weighted": (r"x_{\mathrm{weighted}}", "x_weighted"),
        "mean-over-iterates": (r"\operatorname{mean}_t\, @", "mean over t of @"),
        "best": (r"\min_t\, @", "least over t of @"),
    }
    classes = CLASSES
    assumptions: ClassVar = {name: assumption.implied for name, assumption in ASSUMPTIONS.items()}
    relations = RELATIONS
    rounds = "R"
    local_work = "K"
    has_course = True

    def __init__(self, own: Sequence[Quantity] = ()) -> None:
        """`own` are the letters of a method's own parameters."""
        taken = {each.name for each in own}
        self.notation = Notation([*own, *(each for each in NOTATION.values() if each.name not in taken)])
        # A condition limits the last parameter that it mentions, so eta_g eta <= 1/H is a limit on the step.
        self.parameters = (
            Parameter("M", count=True, of_instance=True),
            Parameter("S", count=True, optional=True),
            Parameter("K", count=True),
            Parameter("R", count=True),
            *(Parameter(each.name, vanishes=True, optional=True) for each in own),
            Parameter("eta", tunable=True),
        )

    def check_question(self, question: Question) -> None:
        behaviour_of(algorithm_named(question.algorithm))
        requested.check_requests(question)
        question.course.check(algorithm_named(question.algorithm), question.output, question.draws_machines)
        if question.measure == DRIFT:
            check_drift(algorithm_named(question.algorithm), question.output, question.draws_machines, question.tuned)
            if question.hard or "epsilon" in question.symbols or not is_ordinary(question):
                raise InputError(
                    "measure: drift is for upper bounds at a constant step, from a cold start. "
                    "Leave out instance, target, start, iterates and any t or r in the step."
                )
        if question.measure == "fixed-point":
            needs = {"quadratic", "noiseless", "strongly-convex"}
            plain = question.algorithm == "local-sgd" and not needs_moments(question)
            if not plain or question.tuned or question.hard or not needs <= question.assume:
                raise InputError(
                    "measure: fixed-point is for upper bounds on local-sgd with all machines at a given constant "
                    f"step. Assume {', '.join(sorted(needs))}."
                )
        if question.hard:
            family = HARD[choose("instance", question.hard, HARD)](question)
            if reason := family.obstacle():
                raise InputError(
                    f"instance: {question.hard} cannot be run with this algorithm and output, since {reason}. "
                    "Use local-sgd and another output."
                )
            question.require_built_from(["H", "B", *family.symbols, *(each.name for each in self.parameters)])

    def narrowed(self, question: Question) -> Question:
        alone = question.fixed_value("M", 2) == 1
        return replace(question, assume=question.assume | {"homogeneous"}) if alone else question

    def families(self, question: Question) -> list[Family]:
        if question.hard:
            family = HARD[question.hard](question)
            return [family] if family.within_assumptions else []
        return selection.families(question)

    def not_searched(self, question: Question, searched: Collection[Family]) -> list[Gap]:
        return [] if question.hard else selection.not_searched(question, searched)

    def same_method(self, first: Question, second: Question) -> bool:
        steps = _plain_steps(first)
        return steps is not None and steps == _plain_steps(second)

    def recurrence(self, question: Question) -> str:
        method = algorithm_named(question.algorithm)
        docstring = method.__doc__ or f"The steps written in {question.algorithm}."
        summary = docstring.strip().partition("\n\n")[0]
        defaults = [
            f"{name} = {parameter.default:g}."
            for name, parameter in own_parameters(method).items()
            if name not in question.own_parameters
        ]
        drawn = ["Each round draws S of the M machines, without replacement."] if question.draws_machines else []
        memory = "the mean of K gradients there" if question.course.start == "warm" else "0"
        return " ".join([*summary.split(), *defaults, *drawn, f"It starts from x_0, with any memory at {memory}."])

    def showcase(self, question: Question) -> Showcase:
        return showcase(question)

    def class_constants(self, question: Question) -> list[str]:
        return HARD[question.hard](question).constants if question.hard else []

    @quietly
    def hard_instance(self, question: Question, values: Mapping[str, float]) -> tuple[Instance, dict[str, float]]:
        family = HARD[str(question.hard)](question)
        batch = family.build({name: np.array([float(value)]) for name, value in values.items()})
        return batch.instance(0, values), {name: float(value[0]) for name, value in batch.constants.items()}

    def unmet(self, question: Question, instance: Instance) -> str | None:
        if isinstance(instance, Interpolated):
            return interpolated.unmet(question, instance)
        if not isinstance(instance, Clients):
            return "it has no clients with losses"
        if isinstance(instance, Repeated):
            instance = instance.block  # Its copies meet what it does.
        for name, assumption in ASSUMPTIONS.items():
            if name in question.assume and not assumption.holds(instance):
                return f"it is not {name}"
        return requested.why_outside(question, instance)

    def constants_of(self, question: Question, instance: Instance) -> dict[str, float]:
        if not isinstance(instance, Clients):
            return instance.constants()
        return requested.as_named(question, instance.constants(requested.requested(question)))

    def run_constants(self, question: Question, instance: Instance, parameters: Mapping[str, float]) -> dict[str, arb]:
        return precise_run_constants(question, instance, parameters) if isinstance(instance, Clients) else {}

    def is_quick(self, question: Question, instance: Instance, parameters: Mapping[str, float]) -> bool:
        if isinstance(instance, Interpolated):
            return True
        assert isinstance(instance, Clients)
        # Asked about larger counts, it is given an S that has grown while M has not.
        within = {**parameters, "S": min(parameters["S"], instance.M)} if question.draws_machines else parameters
        return confirming.Case.of(question, instance, within).engine().quick

    def confirm(self, question: Question, instance: Instance, parameters: Mapping[str, float]) -> arb:
        if isinstance(instance, Interpolated):
            return interpolated.confirm(question, instance, parameters)
        return confirming.confirm(confirming.Case.of(question, instance, parameters), parameters["eta"])

    def tune(
        self, question: Question, instance: Instance, parameters: Mapping[str, float], largest: float, thorough: bool
    ) -> tuple[float, float]:
        return confirming.tune(confirming.Case.of(question, instance, parameters), largest, thorough)

    def log_errors(
        self, question: Question, instance: Instance, parameters: Mapping[str, float], steps: Array
    ) -> Array:
        return confirming.log_errors(confirming.Case.of(question, instance, parameters), steps)

    def largest_step(self, question: Question, instance: Instance) -> float:
        assert isinstance(instance, Clients)
        return 2 / (1.0 if question.hard else instance.H)

    def trial_values(self, question: Question) -> Mapping[str, Sequence[fmpq]]:
        return worst_case_classes.trial_values(question)

    def class_at(self, question: Question, values: Mapping[str, fmpq]) -> tuple[Problem, bool] | None:
        return worst_case_classes.class_at(question, values)

    def instance_spaces(self, problem: Problem, identical: bool) -> Sequence[class_instances.ClassInstances]:
        return class_instances.instance_spaces(problem, identical)

    def left_side(self, question: Question) -> tuple[str, str]:
        measure = self.measures[question.measure]
        latex, text = self.outputs[question.output or "last"]
        latex, text = _applied(latex, measure.latex), _applied(text, measure.text)
        if question.course.iterates == "rounds":
            return re.sub(r"_t\b", "_r", latex), re.sub(r"(?<=[_ ])t\b", "r", text)
        return latex, text


def _plain_steps(question: Question) -> PlainSteps | None:
    """What a method of plain steps side by side does at one K, which tells such methods apart."""
    method = algorithm_named(question.algorithm)
    if method.in_turn or question.own_parameters or not has_closed_form(question):
        return None
    return plain_steps(Run(method, K=7, R=1, M=5, H=1.0, mu=0.1), eta=0.1)


def _applied(output: str, measure: str) -> str:
    """An output either names a point to put in the measure, or wraps the measure at x_t."""
    if "@" in output:
        return output.replace("@", measure.replace("@", "x_t"))
    return measure.replace("@", output)


LOCAL = Local()


@once_for_each_method
def local_setting(method: type[Algorithm]) -> Local:
    """The setting with the letters of this method's own parameters."""
    own = [quantity_of(name, parameter) for name, parameter in own_parameters(method).items()]
    return Local(own) if own else LOCAL
