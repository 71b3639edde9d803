"""What a family of the local setting says about itself, and the coordinates that all such families have."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from ratecheck.algorithms import Algorithm, algorithm_named
from ratecheck.algorithms.base import is_decentralised
from ratecheck.engines.behaviour import Behaviour, behaviour_of
from ratecheck.engines.course import is_usual
from ratecheck.engines.run import DRIFT, MEASURES
from ratecheck.settings.base import Coordinate, Family, Question
from ratecheck.settings.local.assumptions import Freedom, allowed
from ratecheck.settings.local.requested import beta_coordinates, is_widened


def behaviour(question: Question) -> Behaviour:
    return behaviour_of(algorithm_named(question.algorithm))


def allows(question: Question, freedom: Freedom) -> bool:
    return freedom in allowed(question.assume)


def is_ordinary(question: Question) -> bool:
    """Whether the run has no course of its own. Machines may still be drawn."""
    course = question.course
    return not course.formulas and is_usual(course.iterates, course.start, question.output)


def has_closed_form(question: Question) -> bool:
    """On quadratics, when all machines take part."""
    return behaviour(question).plain and is_ordinary(question) and question.measure != DRIFT


def needs_moments(question: Question) -> bool:
    """Whether the claim has runs that only second moments can follow far."""
    return question.draws_machines or not is_ordinary(question) or is_decentralised(algorithm_named(question.algorithm))


def why_not_by_squaring(question: Question) -> str | None:
    """Why a batch of quadratics cannot be evaluated exactly for this method and output."""
    method = algorithm_named(question.algorithm)
    found = behaviour(question)
    if method.in_turn:
        return "the machines run in a random order"
    if found.why_not_linear:
        return f"{method.__name__} {found.why_not_linear}"
    if found.reads_round:
        return f"{method.__name__} changes from round to round"
    if question.output == "best" and not has_closed_form(question):
        return "the output `best` has a closed form only for plain local steps"
    return None


@dataclass(frozen=True)
class LocalFamily(Family):
    """A file in `families/` offers these through its function `offered(question)`. Every one has H = 1, and B = 1
    unless the method has a scale of its own: see `invariance`.
    """

    rank: ClassVar[float]
    """Families are searched by rising rank. Those with the simplest witnesses come first."""
    measures: ClassVar[tuple[str, ...]] = MEASURES
    samples: ClassVar[bool] = False
    """Whether it searches S, where the claim leaves that free. If not, all machines take part."""

    @property
    @abstractmethod
    def kind(self) -> str:
        """What its instances are, for the sentence that says that they were left out."""

    @property
    @abstractmethod
    def exercises(self) -> set[Freedom]:
        """It is searched only for claims that allow all of these."""

    @property
    def lacks(self) -> set[str]:
        """The constants that are infinite on its instances, or mean nothing there."""
        return set()

    def obstacle(self) -> str | None:
        """Why it cannot be run with this method or output, as a clause that follows "since"."""
        return None

    @property
    def algorithm(self) -> type[Algorithm]:
        return algorithm_named(self.question.algorithm)

    def run_coordinates(self, noisy: bool) -> list[Coordinate]:
        """M, K, R, the step, the noise, and those of the method's own parameters that the claim mentions."""
        coordinates = [
            Coordinate("M", -0.3, 1, symbol="M"),
            Coordinate("K", -0.15, 1, centre=2, symbol="K"),
            Coordinate("R", -0.3, 1, centre=2, symbol="R"),
            Coordinate("eta", -2.5, 0.4, symbol="eta"),
        ]
        if noisy:
            coordinates.append(Coordinate("sigma", -1, 1, vanishes=True, symbol="sigma"))
        coordinates += beta_coordinates(self.question)
        if is_widened(self.question):
            coordinates.append(Coordinate("repeats", -0.5, 1, symbol="d"))
        own = [Coordinate(name, -1, 1, symbol=name) for name in self.question.method_parameters]
        if self.question.draws_machines:
            # The coordinate is (M - S)/S, so that both S and M - S can be small beside M.
            absent = Coordinate("S", -0.6, 1.2, vanishes=True, symbol="S")
            own.append(absent if self.samples else Coordinate("S", 0, 0, centre=0))
        return coordinates + own


def freedoms(different: bool = False, noisy: bool = False, bent: bool = False, convex: bool = True) -> set[Freedom]:
    present = {
        Freedom.HETEROGENEITY: different,
        Freedom.NOISE: noisy,
        Freedom.BENDS: bent,
        Freedom.NON_CONVEXITY: not convex,
    }
    return {freedom for freedom, there in present.items() if there}
