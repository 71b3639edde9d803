"""What the checker asks of a setting and of its families of instances. It knows nothing else about them."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from flint import arb

from ratecheck.algorithms.recurrences import recurrence
from ratecheck.engines.course import Course
from ratecheck.engines.tuning import Steps
from ratecheck.errors import InputError
from ratecheck.numerics import Array
from ratecheck.problems.base import Instance
from ratecheck.symbolic.notation import Notation, Unit

NEAR = math.log(1e4)
"""The size of the range over which a claim's constant is measured."""


@dataclass(frozen=True)
class Question:
    """What a claim asks of its setting."""

    algorithm: str
    assume: frozenset[str]
    measure: str
    output: str | None
    symbols: frozenset[str] = frozenset()
    """The quantities that the claim mentions."""
    hard: str | None = None
    """The family of instances that a lower bound names."""
    statistic: str = "mean"
    rule: str | None = None
    """How the server combines what it is sent, where the setting offers a choice."""
    tuned: bool = False
    explicit: bool = False
    """Whether the bound's constants are meant as they stand."""
    fixed: tuple[tuple[str, float], ...] = ()
    """The symbols that the claim sets to a number."""
    own_parameters: tuple[str, ...] = ()
    """Those of the optional parameters that the claim mentions: the method's own, and S."""
    course: Course = field(default_factory=Course)

    @property
    def draws_machines(self) -> bool:
        """Whether it mentions S, where that is optional."""
        return "S" in self.own_parameters

    @property
    def method_parameters(self) -> tuple[str, ...]:
        """Those of `own_parameters` that the method itself declares."""
        return tuple(name for name in self.own_parameters if name != "S")

    def fixed_value(self, name: str, otherwise: float) -> float:
        return dict(self.fixed).get(name, otherwise)

    def require_built_from(self, known: Sequence[str]) -> None:
        """A lower bound may mention only the symbols that its hard instance is built from."""
        if unknown := sorted(self.symbols - set(known)):
            raise InputError(
                f"instance: {self.hard} is not built from {', '.join(unknown)}. Write the bound in {', '.join(known)}."
            )


@dataclass(frozen=True)
class Measure:
    unit: Unit
    latex: str
    text: str
    """Both have @ where the output goes."""
    decays: bool = True
    """Whether it starts from an initial error, for which a bound needs a term."""


@dataclass(frozen=True)
class Parameter:
    name: str
    count: bool = False
    tunable: bool = False
    of_instance: bool = False
    """Whether an instance file holds it, as it does the number of machines."""
    vanishes: bool = False
    """Whether it may be exactly 0."""
    usual: str | None = None
    """A formula for its value in a single run for which the user gives none."""
    ranges: bool = True
    """Whether a claim that does not set it is about all its values, and not about the usual one."""
    optional: bool = False
    """Whether it is a method's own. Unless a claim mentions it, it keeps its default and stands in no stored file."""


@dataclass(frozen=True)
class Coordinate:
    """One axis of a family.

    A scaling coordinate u stands for the value `centre` e^u. In a search of size L it lies between `low` L and
    `high` L, and along a ray it is a multiple of log t. Any other coordinate is a plain number from `low` to `high`.
    """

    name: str
    low: float
    high: float
    centre: float | None = 1.0
    """None for a coordinate that does not scale."""
    vanishes: bool = False
    """Whether the value may be exactly 0."""
    symbol: str | None = None
    """The quantity that this coordinate chiefly moves."""


class Batch(ABC):
    """n instances of one family."""

    constants: dict[str, Array]
    """Measured on each instance."""

    @abstractmethod
    def log_errors(self, parameters: Mapping[str, Array]) -> Array:
        """The log of the measure, (n, steps), with NaN out of reach.

        Parameters are (n,), but the tunable one is (n, steps).
        """

    def over_steps(self, parameters: Mapping[str, Array], name: str) -> Callable[[Array], Array]:
        """`log_errors` as a function of the tunable parameter. Tuning calls it often, so a batch may prepare for it."""
        return lambda tried: self.log_errors({**parameters, name: tried})

    @abstractmethod
    def instance(self, index: int, parameters: Mapping[str, float]) -> Instance: ...

    def stored(self, index: int, parameters: Mapping[str, float]) -> Instance:
        """The instance as a witness holds it, with the constants that it merely declares."""
        return self.instance(index, parameters)

    def admits(self, parameters: Mapping[str, Array]) -> Array:
        """Whether the constants that the claim assumes to exist do, for each instance and its run."""
        return np.array(True)

    def proposed(self, name: str, coordinate: Array, earlier: Mapping[str, Array]) -> Array | None:
        """A free parameter, if its coordinate is not its value but, say, its distance from an `earlier` parameter."""
        return None

    def run_constants(self, parameters: Mapping[str, Array]) -> dict[str, Array]:
        """The constants that are measured along the run. `constants` has their values at its start."""
        return {}

    def steps(self, parameters: Mapping[str, Array]) -> Steps:
        """Where to look for the best value of the tunable parameter."""
        raise NotImplementedError


@dataclass(frozen=True)
class Family(ABC):
    """A space of instances and parameters to search. Each parameter of the setting has a coordinate of its name."""

    question: Question

    near: ClassVar[float | None] = NEAR
    """The size of the search for the constant and for single counterexamples."""
    reach: ClassVar[float | None] = None
    """The size of the search for rays, if the family has any."""
    far: ClassVar[bool] = False
    """Whether a ray can be followed far beyond `reach`, to tell a power from a logarithm."""
    approximate: ClassVar[bool] = False
    """Whether its errors are estimates that only guide the search."""
    understates: ClassVar[bool] = False
    """Whether its errors are proved floors, which can break a claim and say nothing for it."""
    fewest_generations: ClassVar[int] = 0
    """Of the search for the constant, whatever the `effort`. A thorough search, with more islands, takes half."""

    @property
    def stepped(self) -> bool:
        """Whether its witnesses are confirmed step by step, and so must be small."""
        return self.approximate or not self.far

    @property
    def sampled(self) -> bool:
        """Whether its witnesses are confirmed by sampling."""
        return False

    @property
    def shows_logarithms(self) -> bool:
        """Whether its errors are sharp enough to show growth like a logarithm."""
        return not self.approximate

    @property
    def confirms_rays(self) -> bool:
        """Whether a witness's errors are sharp enough to show a growth, and not only that a point breaks the claim."""
        return True

    @property
    def effort(self) -> float:
        """The share of the usual number of trials that it gets."""
        return 1.0

    @property
    @abstractmethod
    def description(self) -> str: ...

    @property
    @abstractmethod
    def coordinates(self) -> Sequence[Coordinate]: ...

    @abstractmethod
    def build(self, values: Mapping[str, Array]) -> Batch: ...

    def multiple(self, parameter: str) -> int:
        """The number that a count must be a multiple of."""
        return 1

    def further(self) -> tuple[Family, float] | None:
        """For short rays: the same family with longer runs, and the product of the counts that it can afford.

        Those are too slow to search, but will do to follow one ray.
        """
        return None


@dataclass(frozen=True)
class Showcase:
    """An ordinary instance, and sweeps through it, for the figures of a claim. Values are those of coordinates."""

    family: Family
    base: Mapping[str, float]
    sweeps: Mapping[str, Sequence[float]]
    rounds: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """Sweeps over which the rounds needed are drawn. `epsilon` is relative to the error after the first round."""


@dataclass(frozen=True)
class Gap:
    """Something that a claim allows and the search left out."""

    sentence: str
    decisive: bool = False
    """Whether bounds of this kind usually fail just there, so that the claim cannot be cleared without it."""


class Setting(ABC):
    algorithms: ClassVar[Collection[str]]
    notation: Notation
    measures: ClassVar[Mapping[str, Measure]]
    outputs: ClassVar[Mapping[str, tuple[str, str]]] = {}
    """For each, the LaTeX and the text that wrap or complete a measure. The first is the default."""
    outputs_include_the_start: ClassVar[bool] = True
    """Whether a mean or a minimum is over the points before each step, and not over those after it."""
    statistics: ClassVar[Sequence[str]] = ("mean",)
    rules: ClassVar[Sequence[str]] = ()
    """The first is the default."""
    classes: ClassVar[Sequence[str]] = ()
    """Assumptions of which a claim makes one, from the narrowest."""
    assumptions: ClassVar[Mapping[str, Sequence[str]]] = {}
    """Each with the conditions on the constants that it implies."""
    relations: ClassVar[Sequence[str]] = ()
    """Conditions that every instance meets."""
    parameters: Sequence[Parameter] = ()
    rounds: ClassVar[str | None] = None
    """The parameter that counts communication."""
    local_work: ClassVar[str | None] = None
    """The parameter that grows in `--large-k`."""
    has_course: ClassVar[bool] = False
    """Whether a claim may choose a `Course`, with t and r in its formulas."""

    @abstractmethod
    def families(self, question: Question) -> list[Family]:
        """Families within the question's assumptions, from the one with the smallest instances."""

    def not_searched(self, question: Question, searched: Collection[Family]) -> list[Gap]:
        """`searched` are the families in which some point met the claim's conditions."""
        return []

    @abstractmethod
    def showcase(self, question: Question) -> Showcase: ...

    @abstractmethod
    def unmet(self, question: Question, instance: Instance) -> str | None:
        """Why the instance is outside the question's assumptions, if it is."""

    @abstractmethod
    def confirm(self, question: Question, instance: Instance, parameters: Mapping[str, float]) -> arb:
        """A ball around the measure, by a route that the search does not take."""

    def adopted(self, question: Question, instance: Instance) -> Instance:
        """A user's plain instance as one of this setting's kind, where there is a natural way."""
        return instance

    def constants_of(self, question: Question, instance: Instance) -> dict[str, float]:
        """The constants of an instance, as this question names them."""
        return instance.constants()

    def run_constants(self, question: Question, instance: Instance, parameters: Mapping[str, float]) -> dict[str, arb]:
        """Constants that depend on the method or on its run. Where a parameter is missing, those at the start."""
        return {}

    def course(
        self, question: Question, instance: Instance, parameters: Mapping[str, float]
    ) -> tuple[Array, dict[str, float]]:
        """Where nothing is tunable: the log error after each round, in floats, and the constants of that run."""
        raise NotImplementedError

    def is_quick(self, question: Question, instance: Instance, parameters: Mapping[str, float]) -> bool:
        """Whether `confirm` is certain, and quick enough to be called many times over."""
        return True

    def check_question(self, question: Question) -> None:
        """Raise InputError if the setting cannot answer it."""
        if question.hard:
            raise InputError(
                f"side: {question.algorithm} has no hard instances, so only upper bounds are checked. Leave side out."
            )

    def narrowed(self, question: Question) -> Question:
        """The question with what follows from the parameters that the claim fixes at a number."""
        return question

    def same_method(self, first: Question, second: Question) -> bool:
        """Whether two questions are about one method, so that a lower bound for one holds for the other."""
        return (first.algorithm, first.rule) == (second.algorithm, second.rule)

    def recurrence(self, question: Question) -> str:
        """The method in a sentence or two, with how it starts."""
        return recurrence(question.algorithm, question.rule)

    def class_constants(self, question: Question) -> list[str]:
        """The constants, besides the parameters, from which a lower bound's instance is built."""
        return []

    def hard_instance(self, question: Question, values: Mapping[str, float]) -> tuple[Instance, dict[str, float]]:
        """A lower bound's instance for the given parameters and class constants, and all constants of that class."""
        raise NotImplementedError

    def tune(
        self, question: Question, instance: Instance, parameters: Mapping[str, float], largest: float, thorough: bool
    ) -> tuple[float, float]:
        """The least log error over the tunable parameter, which is at most `largest`, and the value that has it."""
        raise NotImplementedError

    def log_errors(
        self, question: Question, instance: Instance, parameters: Mapping[str, float], steps: Array
    ) -> Array:
        """Where there is a course: the log error in floats at each of `steps`, as `tune` sees it, or NaN."""
        raise NotImplementedError

    def largest_step(self, question: Question, instance: Instance) -> float:
        """The top of the range over which the tunable parameter is tuned."""
        raise NotImplementedError

    def left_side(self, question: Question) -> tuple[str, str]:
        """What is measured, in LaTeX and in text."""
        measure = self.measures[question.measure]
        return measure.latex, measure.text
