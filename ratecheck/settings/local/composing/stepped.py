"""The evaluator that takes real steps: any recipe, through any method's own text, for any output."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ratecheck.engines.moments.timetable import timetable
from ratecheck.engines.run import DRIFT, WITH_DRIFT, Run
from ratecheck.engines.sampling import compiled, stepping
from ratecheck.engines.sampling.noise import Source
from ratecheck.numerics import Array
from ratecheck.problems.clients import Clients
from ratecheck.problems.losses import Losses
from ratecheck.problems.repeated import Repeated
from ratecheck.settings.base import Coordinate, Family, Question
from ratecheck.settings.coordinates import signed
from ratecheck.settings.local.batch import RunBatch, within_weights
from ratecheck.settings.local.composing.block import Values
from ratecheck.settings.local.composing.recipe import Composed, Instances, Noise
from ratecheck.settings.local.family import behaviour
from ratecheck.settings.local.invariance import dependence
from ratecheck.settings.local.requested import measured

RUNS = 24
_RUNS_IN_LANES = 16
"""Where M ranges. The kernel takes so many at once."""
_RUNS_ONE_BY_ONE = 8
"""The same where each run has an order of its own."""
_RUNS_OF_COPIES = 4
"""Few are needed, since an error is a sum over many coordinates."""
_CAUTION = 2.0
"""A sampled error counts for this many standard errors less, or the search would chase luck."""
_FLOOR = 1e-24
"""Iterates among gradients of size 1 are not resolved below the root of this."""
_USUAL_MACHINES = 4
_MOST_MACHINES = 32
_WIDER = 4
"""The search for a constant is small, since steps are costly. That need limit only the counts, so without noise at a
bend the rest ranges this much wider."""
_SHORT_RUN = 24
"""In NumPy, runs up to this many steps are taken on their own, so that they do not wait for long ones."""

_MOST_STEPS = {"constants": 150, "rays": 1000, "groups": 400}
"""In a run. In NumPy a batch takes the steps of its longest run once for each size of its instances."""
_MOST_WORK = 2e5
"""Coordinates of gradients, in all the runs of one point at one step size."""
_MOST_STEPS_NEEDED = {False: 3000, True: 30_000}
"""Where the conditions allow no short run, by whether it is a compiled one without chance."""
LONGEST = 4e6
"""The product of the counts, to which a suspect ray is followed in the kernel."""


def is_compiled(question: Question) -> bool:
    """Whether its real steps are taken in the kernel."""
    course = question.course
    usual = not course.changes and course.iterates != "local" and question.measure != DRIFT
    return usual and behaviour(question).same_each_round


@dataclass(frozen=True)
class ByRealSteps(Composed):
    long: bool = False
    """Whether it takes the few long runs of a suspect ray, and not the many short ones of a search."""

    measures = WITH_DRIFT
    samples = True
    near = math.log(6)

    @property
    def rank(self) -> float:  # type: ignore[override]
        """After the exact families, whose witnesses are simpler."""
        return max(self.recipe.rank, 4)

    @property
    def reach(self) -> float | None:  # type: ignore[override]
        return math.log(24 if self.recipe.repeated else 50) if self.recipe.rays else None

    @property
    def effort(self) -> float:
        if self.recipe.rays:
            return 0.15 if self.random and is_compiled(self.question) else 0.25
        return 0.25 if self.random else 0.7

    @property
    def random(self) -> bool:
        """Whether its runs differ, and so depend on M. A draw among identical machines changes nothing."""
        drawn = self.question.draws_machines and self.recipe.listed > 1
        return self.recipe.noise != Noise.NONE or drawn or self.algorithm.in_turn or behaviour(self.question).draws

    @property
    def machines(self) -> int | None:
        """The one M of random runs. It ranges for an outlier, and along rays in the kernel."""
        recipe = self.recipe
        if not self.random or recipe.outlier or (recipe.rays and is_compiled(self.question)):
            return None
        usual = recipe.listed if recipe.repeated else _USUAL_MACHINES
        return min(math.ceil(self.question.fixed_value("M", usual)), _MOST_MACHINES)

    @property
    def runs(self) -> int:
        if not self.random:
            return 1
        if self.recipe.repeated:
            return _RUNS_OF_COPIES
        return RUNS if self.machines else _RUNS_ONE_BY_ONE if self.algorithm.in_turn else _RUNS_IN_LANES

    @property
    def description(self) -> str:
        name = f"{self.recipe.name} repeated along many coordinates" if self.recipe.repeated else super().description
        if self.machines:
            return f"{name}, sampled at M = {self.machines}"
        return f"{name}, by real steps" if self.recipe.rays else name

    @property
    def coordinates(self) -> Sequence[Coordinate]:
        own = self.recipe.coordinates(self.question)
        if self.recipe.repeated:
            # A factor is often the root of d, and a short ray must be steep, so the copies are the square of this.
            own.append(Coordinate("root of d", 0, 1, symbol="d"))
        if dependence(self.question).on_distance:
            own.append(Coordinate("B", -1, 1, symbol="B"))
        if dependence(self.question).on_origin and not self.recipe.repeated:
            own += [Coordinate("origin", -0.25, 1, vanishes=True), signed("side of the origin")]
        if not self.recipe.rays and not (self.recipe.noise != Noise.NONE and self.recipe.d == 1):
            own = list(map(_widened, own))
        one_M = Coordinate("M", 0, 0, centre=self.machines)
        run = [one_M if each.name == "M" and self.machines else each for each in self.run_coordinates(noisy=False)]
        return run + own

    def further(self) -> tuple[Family, float] | None:
        return (replace(self, long=True), LONGEST) if self.recipe.rays and is_compiled(self.question) else None

    def build(self, values: Values) -> RunBatch:
        return _Runs(self, values)


def _widened(coordinate: Coordinate) -> Coordinate:
    """An upper end below 1 is where the value is cut."""
    if coordinate.centre is None:
        return coordinate
    high = coordinate.high * (_WIDER if coordinate.high >= 1 else 1)
    return replace(coordinate, low=coordinate.low * _WIDER, high=high)


def _few_sizes(sizes: Array) -> Array:
    """Two in an octave. Runs are stepped together only if their instances have one size."""
    return np.asarray(np.maximum(np.round(2 ** (np.round(2 * np.log2(sizes)) / 2)), 1))


class _Runs(RunBatch):
    """`instances` have the constants of all the copies together. Each copy is shrunk by the root of their number."""

    def __init__(self, family: ByRealSteps, values: Values) -> None:
        self.family = family
        self.recipe = family.recipe
        if self.recipe.outlier and "M" in values:
            values = {**values, "M": _few_sizes(2 * values["M"])}
        self.instances = Instances(family.question, self.recipe, values)
        whole = self.instances.sum
        one = np.ones(len(whole.start))
        self.repeats = _few_sizes(values.get("root of d", one) ** 2)
        facts = self.instances.facts().knowing(d=whole.d * self.repeats)
        super().__init__(family.question, measured(family.question, facts, values))

        # x* lies on the line through 0 and the start.
        along_the_start = values.get("origin", 0 * one) * np.sign(values.get("side of the origin", one))
        self.minimiser = along_the_start[:, None] * whole.start
        self.losses = whole.losses.moved(self.minimiser[None, :, None]) if "origin" in values else whole.losses

    def proposed(self, name: str, coordinate: Array, earlier: Mapping[str, Array]) -> Array | None:
        """A given M is meant as it stands, and not as a multiple of the least M that the claim allows."""
        if name == "M" and self.recipe.outlier:
            return self.instances.machines
        return coordinate if name == "M" and self.family.machines else super().proposed(name, coordinate, earlier)

    def _machines_run(self, run: Run) -> Array:
        """Without chance, one for each listed client will do."""
        return np.asarray(run.M if self.family.random or self.recipe.outlier else 0 * run.M + self.recipe.listed)

    def _affordable(self, run: Run, in_the_kernel: bool) -> Array:
        family = self.family
        side_by_side = 1 if self.algorithm.in_turn else self._machines_run(run)
        if family.long:
            return np.asarray(run.steps * side_by_side <= 2 * LONGEST)
        grouped = self.recipe.repeated or (self.recipe.outlier and not in_the_kernel)
        usual = _MOST_STEPS["groups" if grouped else "rays" if self.recipe.rays else "constants"]
        # A condition such as R >= 162 kappa allows no short run. The shortest that it allows are then taken.
        most = np.clip(2 * run.steps.min(), usual, _MOST_STEPS_NEEDED[in_the_kernel and not family.random])
        if not (grouped or self.recipe.outlier or family.random) or (family.machines and not grouped):
            return np.asarray(run.steps <= most)
        work = run.steps * side_by_side * self.instances.sum.d * self.repeats * family.runs
        return np.asarray((run.steps <= most) & (work <= _MOST_WORK * most / usual))

    def log_errors(self, parameters: Mapping[str, Array]) -> Array:
        family = self.family
        run = self.run(parameters)
        eta = parameters["eta"]
        in_the_kernel = compiled.takes(run) and not self.recipe.repeated
        usable = self._affordable(run, in_the_kernel)
        for piece in self.instances.sum.pieces:
            usable &= piece.usable
        if family.machines or self.recipe.outlier:
            usable &= (family.machines or self.instances.machines) == run.M
        if run.sampled is not None and not family.random:
            # One array stands for all machines here. But those that sit out a round would keep other memories.
            usable &= (run.sampled == run.M) | (not self.algorithm.memory)
            run = replace(run, sampled=None)

        # Runs that are taken together share their shape. In NumPy also their steps, and their rounds if those are read.
        length = run.K if self.behaviour.reads_round else (run.steps > _SHORT_RUN) & (not self.recipe.repeated)
        shape = self.instances.machines if self.recipe.outlier else self.repeats
        groups = shape + 1j * length * (not in_the_kernel)
        logs = np.full(eta.shape, np.nan)
        for group in np.unique(groups[usable]):
            rows = np.flatnonzero(usable & (groups == group))
            errors = (self._in_the_kernel if in_the_kernel else self._in_numpy)(run, rows, eta[rows])
            logs[rows] = _cautious_logs(errors, self._size[rows])
        return _where_meaningful(run, eta, logs)

    def _laid_out(self, rows: Array) -> tuple[Losses, Array, Array]:
        """Of instances of one shape, with every machine of an outlier's crowd and every copy: their losses, their
        starts and the deviations of their noise.
        """
        losses = self.losses.each(lambda part: part[:, rows])
        start = (self.minimiser + self.instances.sum.start)[rows]
        deviations = self.instances.deviations.max(axis=0)[rows]
        if self.recipe.outlier:
            clients = np.minimum(np.arange(int(self.instances.machines[rows[0]])), 1)
            losses = replace(losses, hessians=losses.hessians[clients], offsets=losses.offsets[clients])
        if not self.recipe.repeated:
            return losses, start, deviations
        repeats = int(self.repeats[rows[0]])
        root = math.sqrt(repeats)
        shrunk = replace(losses, offsets=losses.offsets / root)
        return shrunk.repeated(repeats), np.tile(start / root, repeats), np.tile(deviations / root, repeats)

    def _in_the_kernel(self, run: Run, rows: Array, eta: Array) -> Array:
        problems = compiled.Problems(
            run.each(lambda array: array[rows]), *self._laid_out(rows), self._machines_run(run)[rows]
        )
        return np.asarray(compiled.errors(problems, eta, self.family.runs, seed=[0])[None])

    def _in_numpy(self, run: Run, rows: Array, eta: Array) -> Array:
        """The errors (iterates to choose from, instance, step, run). Each step of each instance is a problem."""
        losses, start, deviations = self._laid_out(rows)
        runs = self.family.runs
        problems = np.repeat(np.arange(len(rows)), eta.shape[1])
        plan = stepping.Plan(
            run.each(lambda array: array[rows][problems][None, None, :, None, None]),
            eta.reshape(1, 1, -1, 1, 1),
            start=np.tile(start[problems][None, None, :, None], (1, 1, 1, runs, 1)),
            copies=int(self._machines_run(run)[rows[0]]) // len(losses.hessians),
            counts_rounds=self.behaviour.reads_round,
        )
        noise = Source("gaussian", deviations[problems][None, None, :, None], np.random.default_rng(0))
        chance = stepping.Chance(
            noise=None if self.recipe.noise == Noise.NONE else noise,
            order=np.random.default_rng(1),
            dice=np.random.default_rng(2) if self.behaviour.draws else None,
        )
        errors = stepping.errors(plan, losses.each(lambda part: part[:, problems]), chance)
        return np.asarray(errors.reshape(-1, *eta.shape, runs))

    @property
    def _size(self) -> Array:
        """Of each instance's lengths and gradients."""
        whole = self.instances.sum
        centres = sum(np.abs(bend.centre).max(axis=(0, 2, 3)) for bend in whole.bends)
        pulls = np.abs(whole.pulls).max(axis=(0, 2))
        return np.asarray(self.instances.B + pulls + centres + np.abs(self.minimiser).max(axis=1))

    def instance(self, index: int, parameters: Mapping[str, float]) -> Clients:
        repeats = self.repeats[index]
        block = self.instances.instance(index, int(parameters["M"]), self.minimiser[index], scale=repeats**-0.5)
        return Repeated(block, repeats) if self.recipe.repeated else block


def _cautious_logs(errors: Array, size: Array) -> Array:
    mean = errors.mean(axis=3)
    relative_error = errors.std(axis=3) / mean / math.sqrt(errors.shape[3])
    cautious = mean * np.exp(-_CAUTION * np.where(relative_error > 0, relative_error, 0.0))
    least = np.where(np.isnan(cautious), np.inf, cautious).min(axis=0)
    return np.asarray(np.log(np.where(least < _FLOOR * size[:, None] ** 2, 0.0, least)))


def _where_meaningful(run: Run, eta: Array, logs: Array) -> Array:
    """Log errors (n, steps), with NaN where a step is not positive somewhere, or the weights have no meaning."""
    if run.step or run.weights:
        each_step = run.each(lambda array: np.repeat(array, eta.shape[1]))
        valid = timetable(each_step, eta.ravel(), np.full(eta.size, 2.0)).valid
        logs = np.where(valid.reshape(eta.shape), logs, np.nan)
    return within_weights(run, eta, logs)
