"""The evaluators for sums of lines. They are exact at any size, for linear methods."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ratecheck.engines.in_turn import rounds
from ratecheck.engines.run import MEASURES, WITH_DRIFT
from ratecheck.engines.tuning import Steps
from ratecheck.numerics import Array
from ratecheck.problems.clients import Clients
from ratecheck.problems.crowd import Crowd
from ratecheck.problems.everywhere import mean_of
from ratecheck.problems.finite_sum import of_samples
from ratecheck.problems.quadratic import scaled_at_random
from ratecheck.problems.scatter import Scatter
from ratecheck.settings.base import Coordinate
from ratecheck.settings.local.assumptions import Freedom
from ratecheck.settings.local.batch import RunBatch, within_weights
from ratecheck.settings.local.composing.block import Values
from ratecheck.settings.local.composing.pieces import Piece
from ratecheck.settings.local.composing.recipe import Composed, Instances, Noise
from ratecheck.settings.local.cores import stays_between
from ratecheck.settings.local.family import has_closed_form, why_not_by_squaring
from ratecheck.settings.local.quadratic_batch import Part, QuadraticBatch
from ratecheck.settings.local.requested import convexity, measured, needed

_ROUNDING = 1e-9
"""Large counts are rounded on their way through logarithms."""


@dataclass(frozen=True)
class SideBySide(Composed):
    """By the closed form where the method has one, and else by second moments."""

    samples = True
    stepped = False

    @property
    def _scatters(self) -> bool:
        return self.recipe.noise == Noise.AIMED or Freedom.SCATTER in self.exercises

    @property
    def measures(self) -> tuple[str, ...]:  # type: ignore[override]
        return MEASURES if self._scatters or self.recipe.outlier or Freedom.BENDS in self.exercises else WITH_DRIFT

    @property
    def far(self) -> bool:  # type: ignore[override]
        return self.recipe.rays

    @property
    def reach(self) -> float | None:  # type: ignore[override]
        """Second moments cost its square where the step changes, and resolve less than the closed form."""
        question = self.question
        if not self.recipe.rays:
            return None
        if has_closed_form(question) and not (question.draws_machines or self._scatters):
            return math.log(1e16)
        return math.log(1e8 if question.course.changes else 1e10)

    @property
    def effort(self) -> float:
        """Tuning costs thirty errors, and so do the blocks of a step that changes."""
        return min(self.recipe.effort, 0.25 if self.question.course.changes else 0.4 if self.question.tuned else 1.0)

    def obstacle(self) -> str | None:
        best = self._scatters and self.question.output == "best"
        lacking = "second moments do not give the output `best`" if best else None
        return why_not_by_squaring(self.question) or lacking or super().obstacle()

    def build(self, values: Values) -> QuadraticBatch:
        return _Lines(self, values)


class _Lines(QuadraticBatch):
    def __init__(self, family: Composed, values: Values) -> None:
        question = family.question
        self.recipe = family.recipe
        self.instances = Instances(question, family.recipe, values)
        self.pieces = self.instances.sum.pieces
        super().__init__(question, self.instances.sum.spectra(), measured(question, self.instances.facts(), values))
        # Where curvatures nearly cancel, runs fail by diverging. The closed form of a mean then has no value.
        cancelling = Freedom.NON_CONVEXITY in family.exercises and needed(question) & {"mu_F", "mu_PL", "beta"}
        self.by_moments = bool(cancelling) and question.output == "mean-over-iterates"

    @property
    def sigma(self) -> Array:
        """Aimed noise is that of samples."""
        return np.asarray(self.instances.sigma * (self.recipe.noise != Noise.AIMED))

    def parts(self) -> list[Part]:
        return [self._part(axis, piece) for axis, piece in enumerate(self.pieces)]

    def _part(self, axis: int, piece: Piece) -> Part:
        shares = self.instances.sum.shares if len(piece.pulls) > 1 else None
        part = Part(piece.quadratic, piece.pulls, piece.start, shares=shares)
        if self.recipe.noise == Noise.AIMED:
            # Only the second moment of a sample counts, so one stands for both signs.
            shifts = self.instances.deviations[:, :, None, [axis]]
            scatter = Scatter(np.ones(shifts.shape[:-1]), np.zeros((*shifts.shape, 1)), shifts)
            return Part(piece.quadratic + 0 * shifts, piece.pulls + 0 * shifts[..., 0], piece.start, scatter)
        if self.recipe.noise == Noise.SCALED:
            return replace(part, scatter=scaled_at_random(part.hessians, part.pulls, self.instances.nu))
        if samples := piece.samples:
            scatter = of_samples(samples.weights, samples.curvatures[..., None, None], samples.shifts[..., None])
            return replace(part, scatter=scatter)
        return part

    def slow_curvatures(self, parameters: Mapping[str, Array]) -> list[Array]:
        shares = self.instances.sum.shares
        return [mean_of(piece.quadratic[..., 0, 0], shares) for piece in self.pieces if len(piece.pulls) > 1]

    def steps(self, parameters: Mapping[str, Array]) -> Steps:
        usual = super().steps(parameters)
        M = parameters["M"]
        K = parameters["K"]
        if self.recipe.noise == Noise.SCALED:
            # This noise limits the step to 1/(1 + nu^2), or to more where many samples are averaged.
            scatter = self.instances.nu**2
            likely = [1 / (1 + scatter / averaged) for averaged in (1, M, M * K)]
        elif samples := self.pieces[-1].samples:
            # Away from x* a sample's gradient is off by up to 1/sqrt(chance) times its client's.
            chance = samples.weights[0, :, -1]
            noise = np.abs(samples.shifts[0, :, -1]) * np.sqrt(chance * (1 - chance))
            scatter = noise + self.constants["zeta_g"] / np.sqrt(chance)
            balanced = np.sqrt(M * K * parameters["R"]) / (self.run(parameters).steps * noise)
            below_the_swing = self.pieces[-1].hessians[0, :, 0, 0] / samples.curvatures[0, :, 0] ** 2
            likely = [balanced, below_the_swing]
        else:
            return usual
        return Steps(usual.low / (1 + scatter), usual.high, np.column_stack([usual.likely, *likely]))

    def proposed(self, name: str, coordinate: Array, earlier: Mapping[str, Array]) -> Array | None:
        outlier = name == "M" and self.recipe.outlier
        return self.instances.machines if outlier else super().proposed(name, coordinate, earlier)

    def admits(self, parameters: Mapping[str, Array]) -> Array:
        admitted = super().admits(parameters)
        if self.recipe.outlier:
            # A condition may have moved M from the number that the shares were made for.
            admitted = admitted & (np.abs(parameters["M"] / self.instances.machines - 1) <= _ROUNDING)
        for piece in self.pieces:
            if piece.core is not None:
                H, mu = (self.constants[name] for name in ("H", convexity(self.question)))
                admitted = admitted & stays_between(self.question, H, mu, piece.core[0, :, 0, 0], parameters)
        return np.asarray(admitted)

    def instance(self, index: int, parameters: Mapping[str, float]) -> Clients:
        return self.instances.instance(index, int(parameters["M"]))


@dataclass(frozen=True)
class OneAfterAnother(Composed):
    """For machines that run in a random order. Clients whose curvatures differ are two machines."""

    reach = math.log(1e16)
    far = True

    @property
    def effort(self) -> float:
        return min(self.recipe.effort, 0.6)

    @property
    def _differs(self) -> bool:
        return any(each.name in ("tilt", "balance") for each in self.recipe.coordinates(self.question))

    @property
    def description(self) -> str:
        return super().description + ", at M = 2" * self._differs

    def obstacle(self) -> str | None:
        question = self.question
        recipe = self.recipe
        if recipe.outlier or recipe.noise == Noise.AIMED or self.exercises & {Freedom.BENDS, Freedom.SCATTER}:
            return "the machines run in a random order"
        course = question.course
        usual = not (course.formulas or (course.iterates == "rounds" and question.output == "weighted"))
        return rounds.why_not_in_turn(self.algorithm, question.output, usual)

    @property
    def coordinates(self) -> Sequence[Coordinate]:
        two = Coordinate("M", 0, 0, centre=2)
        return [two if each.name == "M" and self._differs else each for each in super().coordinates]

    def build(self, values: Values) -> RunBatch:
        return _Shuffled(self, values)


class _Shuffled(RunBatch):
    def __init__(self, family: Composed, values: Values) -> None:
        instances = Instances(family.question, family.recipe, values)
        self.sum = instances.sum
        curvatures = np.diagonal(self.sum.hessians, axis1=2, axis2=3)
        self.pair = rounds.Pair(curvatures, self.sum.optima, self.sum.start, instances.sigma)
        super().__init__(family.question, measured(family.question, instances.facts(), values))

    def slow_curvatures(self, parameters: Mapping[str, Array]) -> list[Array]:
        return [self.pair.curvatures[..., -1].mean(axis=0)]

    def log_errors(self, parameters: Mapping[str, Array]) -> Array:
        run = self.run(parameters)
        eta = parameters["eta"]
        all_take_part = True if run.sampled is None else (run.sampled == run.M)[:, None]
        return within_weights(run, eta, np.where(all_take_part, rounds.log_errors(run, self.pair, eta), np.nan))

    def instance(self, index: int, parameters: Mapping[str, float]) -> Crowd:
        whole = self.sum
        counts = [int(parameters["M"]) // whole.listed] * whole.listed
        return Crowd(
            whole.hessians[:, index], whole.optima[:, index], counts, self.pair.sigma[index], whole.start[index]
        )
