"""A claim over a family of instances: from coordinates to the error, the bound and the side conditions, in batches."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import sympy

from ratecheck import clock
from ratecheck.claims.choices import is_joint, is_nested, is_open_ended, outer_axes
from ratecheck.claims.conditions import binding, limits_of, log_margin, log_range, shortfall
from ratecheck.claims.model import SLACK, Claim, Rule, whole
from ratecheck.engines import tuning
from ratecheck.evidence import held, hidden
from ratecheck.evidence.choosing import Rows
from ratecheck.evidence.thresholds import FAR_LEVEL, HELD_AT_MOST, HELD_POWER, TUNING_ROUNDING
from ratecheck.numerics import LOG_LARGEST, Array, finite_or_zero, quietly
from ratecheck.search import holding
from ratecheck.search.batches import Batches, families_for_the_parts, is_costly
from ratecheck.settings.base import Batch, Coordinate, Family
from ratecheck.symbolic.evaluate import log_value
from ratecheck.symbolic.notation import names_in
from ratecheck.symbolic.statement import Condition

LARGEST_STEP = 8.0
"""A free step is searched up to this over H, which is far into divergence."""
LARGEST_COUNT = 1e100
_LETTER = "letter "
"""Marks the coordinate of a free number, whose name a family may use for something else."""
_OPEN_ENDED_REACH = math.log(1e8)
"""Rays go to the square of this. Further out, what is tuned without limits may need more than a witness holds."""
_EFFORT_FOR_A_NEST = 0.3
"""Each tuned quantity around the step makes a point cost a dozen times more. Part of that is saved in generations."""


@dataclass(frozen=True)
class Sample:
    """Points of a landscape, evaluated. Arrays have an entry for each point."""

    claim: Claim
    batch: Batch
    parameters: dict[str, Array]
    logs: dict[str, Array]
    """The logarithm of every constant and parameter."""
    log_error: Array
    violation: Array
    """0 where the point meets every condition and is within the engine's reach."""
    lifted: "Sample | None" = None
    """On a ray of a soft O: the same points with the symbols at 0 lifted, as `evidence.hidden` explains."""
    granted: Array | float = 0.0
    """On a ray: the log of a factor that the O is known to hide."""
    _known: dict[sympy.Expr, Array] = field(default_factory=dict)
    _promises: dict[sympy.Expr, Array] = field(default_factory=dict, init=False)

    @quietly
    def log_of(self, expr: sympy.Expr) -> Array:
        if expr not in self._known:
            self._known[expr] = log_value(expr, self.logs) + np.zeros(len(self.log_error))
        return self._known[expr]

    @quietly
    def excess(self, bound: sympy.Expr) -> Array:
        """The log of the factor by which the error breaks `bound`. It is -inf where the point shows nothing."""
        log_bound = self.log_of(bound)
        if self.lifted:
            return self._over(np.maximum(log_bound, self.lifted.log_of(bound)))
        # Under a soft O, a bound that is 0 because a symbol is 0 has an infinite logarithm hidden in it.
        for name in hidden.liftable(self.claim):
            log_bound = np.where((log_bound == -np.inf) & (self.logs[name] == -np.inf), np.nan, log_bound)
        return self._over(log_bound)

    @quietly
    def promise(self, bound: sympy.Expr) -> Array:
        """The excess as a search should see it: without the lift, wherever a large one survives the lift.

        Otherwise the search would be paid for deepening the lift, which leads it to the edges of cliffs.
        """
        if bound not in self._promises:
            excess = self.excess(bound)
            if self.lifted and (survives := excess > FAR_LEVEL).any():
                excess = np.where(survives, self.unlifted_excess(bound), excess)
            self._promises[bound] = excess
        return self._promises[bound]

    @quietly
    def unlifted_excess(self, bound: sympy.Expr) -> Array:
        return self._over(self.log_of(bound))

    def _over(self, log_bound: Array) -> Array:
        if self.claim.counts_rounds:
            log_bound = np.maximum(log_bound, 0.0)  # One round is always granted.
        log_bound = log_bound + self.granted
        excess = self.log_error - log_bound if self.claim.side == "upper" else log_bound - self.log_error
        # An error that has overflowed is not known to exceed a bound that is as vast.
        excess = np.where((self.log_error == np.inf) & (log_bound > LOG_LARGEST / 2), np.nan, excess)
        # A logarithm of 1e12 is not known to within 1, and neither is the best step's share in it.
        doubt = TUNING_ROUNDING if self.claim.chosen else 1e-11
        excess = excess - doubt * finite_or_zero(np.abs(self.log_error))
        return np.where((self.violation > 0) | np.isnan(excess), -np.inf, excess)


def _outside(condition: Condition, logs: Mapping[str, Array]) -> Array:
    """As `shortfall`, for a parameter's own range. lambda_W may come as near to 1 as floats allow."""
    if condition.kind != "strict":
        return shortfall(condition, logs)
    return np.asarray(~(log_value(condition.small.expr, logs) < log_value(condition.large.expr, logs)), dtype=float)


class Landscape:
    """Points are rows of the free coordinates, with -inf for a value that vanishes."""

    def __init__(self, claim: Claim, family: Family) -> None:
        self.claim, self.family = claim, family
        fixed = {rule.parameter.name for rule in claim.rules if rule.how != "any"}
        self.coordinates = [each for each in family.coordinates if each.name not in fixed]
        self.coordinates += [
            Coordinate(_LETTER + name, -2, 1.5, symbol=name) for name in claim.letters if name not in fixed
        ]
        if not self.coordinates:
            # The claim leaves this family a single point, which the search still has to visit.
            self.coordinates = [Coordinate("nothing", 0, 0)]
        self.scaling = np.array([each.centre is not None for each in self.coordinates])
        self.vanishing = np.array([each.vanishes for each in self.coordinates])
        self._limits = limits_of(claim)
        self._levers = holding.levers_of(claim, family, self.coordinates)
        self._families = families_for_the_parts(claim, family) or {}
        self.computable = bool(self._families)
        """Whether the family gives every error on the claim's left side."""
        self.share = _EFFORT_FOR_A_NEST ** (len(outer_axes(claim)) if is_nested(claim) else 0)
        """Of the generations that the family would get for a plain claim."""
        self.reach = family.reach
        if family.reach is not None and is_open_ended(claim):
            self.reach = min(family.reach, _OPEN_ENDED_REACH)
        self.trials = self.admissible = 0
        self.dimension = 0.0
        """The largest d among the admissible points."""

    def count_also(self, trials: int, admissible: int, dimension: float) -> None:
        """Points that were tried on another copy of this landscape."""
        self.trials += trials
        self.admissible += admissible
        self.dimension = max(self.dimension, dimension)

    @property
    def effort(self) -> float:
        return self.family.effort * self.share

    @property
    def costly(self) -> bool:
        return is_costly(self.claim, self.family)

    def box(self, size: float) -> tuple[Array, Array]:
        low, high = np.array([(each.low, each.high) for each in self.coordinates]).T * np.where(self.scaling, size, 1)
        return low, high

    def size(self, points: Array) -> Array:
        """log t: the largest finite scaling coordinate."""
        size: Array = np.where(self.scaling & np.isfinite(points), np.abs(points), 0).max(axis=-1)
        return size

    def scaled(self, points: Array, factor: Array | float) -> Array:
        """Points moved along their rays."""
        return np.where(self.scaling & np.isfinite(points), finite_or_zero(points) * factor, points)

    @quietly
    def sample(self, points: Array, effort: tuning.Effort = tuning.ROUGH, margins: bool = False) -> Sample:
        """With `margins` the points are on rays, and hidden factors are not taken as 1.

        A condition that hides them must then hold by a margin that grows with the point's size, and starts from the
        numbers in the claim. The symbols of a soft O are lifted from 0.
        """
        values = {
            each.name: column if each.centre is None else each.centre * np.exp(column)
            for each, column in zip(self.coordinates, points.T, strict=True)
        }
        values = holding.within_range(self.claim, self.family, self._levers, values)
        size = self.size(points)
        margin = log_margin(size) + math.log(hidden.size_of_numbers(self.claim)) if margins else 0.0
        sample = self.sample_values(values, effort, margin, stretch=True)
        if margins and (names := hidden.liftable(self.claim)):
            depth = hidden.lift_depth(self.claim, sample.logs, sample.log_error)
            lifted = {name: np.where(sample.logs[name] == -np.inf, -depth, sample.logs[name]) for name in names}
            sample = replace(sample, lifted=replace(sample, logs=sample.logs | lifted, _known={}))
        if self.claim.counts_rounds and self.claim.constants == "logs":
            # The hidden logarithms include that of 1/epsilon, so epsilon must stay a power of t.
            sample.violation[:] += np.clip(-sample.logs["epsilon"] - 8 * size - 20, 0, 1e3)
            if margins:
                # Up to that limit log(1/epsilon) can grow like a power of t, and a linear rate's rounds grow with it.
                # A short ray is granted only what passes log t, since a logarithm would flatten its slope.
                logarithm = np.maximum(-sample.logs["epsilon"], 0)
                sample = replace(sample, granted=np.log1p(logarithm if self.family.far else logarithm / (1 + size)))
        if self.claim.held:
            for log_size in held.log_sizes(self.claim, sample.logs):
                sample.violation[:] += np.clip(log_size - math.log(HELD_AT_MOST), 0, 1e3)
            # A held number that has no lever drifts along the ray through its point, until the ray is simplified.
            sample = replace(sample, granted=sample.granted + HELD_POWER * held.strain(self.claim, sample.logs))
        self.trials += len(points)
        self.admissible += int(np.count_nonzero(sample.violation == 0))
        if "d" in sample.logs:
            dimensions = np.where(sample.violation == 0, np.exp(sample.logs["d"]), 0)
            self.dimension = max(self.dimension, float(dimensions.max()))
        return sample

    @quietly
    def sample_values(
        self, values: Mapping[str, Array], effort: tuning.Effort, margin: Array | float = 0.0, stretch: bool = False
    ) -> Sample:
        """A free parameter is its value, held within its limits, or with `stretch` that multiple of its limit.

        Stretching puts the edge of each side condition along an axis, where the search finds it.
        """
        clock.tick()
        claim, batch = self.claim, self.family.build(values)
        logs = {name: np.log(np.maximum(value, 0)) for name, value in batch.constants.items()}
        parameters: dict[str, Array] = {}
        violation = np.zeros(len(next(iter(values.values()))))
        for rule in claim.rules:
            name = rule.parameter.name
            if name not in claim.chosen:
                own = self._proposed(rule, batch, values, parameters)
                wanted = values if own is None else {name: own}
                value = self._value(rule, wanted, logs, margin, stretch and own is None) + 0 * violation
                if (most := parameters.get(claim.drawn_from.get(name, ""))) is not None:
                    # Large counts are rounded on their way through logarithms, and S = M must stay exact.
                    rounded = (np.abs(value - most) <= 10 * SLACK * most) & (value != own)
                    value = np.where(rounded, most, value)
                usable = ((value > 0) | (rule.parameter.vanishes & (value == 0))) & (value < LARGEST_COUNT)
                if rule.parameter.count:
                    usable &= value % self.family.multiple(name) == 0
                parameters[name], violation = np.where(usable, value, 1.0), violation + ~usable
                logs[name] = np.log(parameters[name])
        for condition in claim.ranges:
            if not condition.names & claim.chosen:
                violation = violation + _outside(condition, logs)
        for name, total in claim.drawn_from.items():
            if name in parameters:
                parameters[name] = np.minimum(parameters[name], parameters[total])  # No engine can run the others.
        if is_joint(claim) or claim.addends:
            best = self._chosen(batch, values, parameters, logs, effort)
            assert best.log_error is not None
            parameters, logs, log_error = best.parameters, best.logs, best.log_error
            violation = violation + best.violation
        else:
            log_error = self._error(batch, parameters, logs, effort)
        violation = violation + ~batch.admits(parameters)
        for name, value in batch.run_constants(parameters).items():
            start, logs[name] = logs[name], np.log(value)
            if any(rule.formula and name in names_in(rule.formula.expr) for rule in claim.rules):
                # A parameter was set from its value at the start, so the run must not have changed it.
                violation = violation + ~(logs[name] <= start + SLACK)
        if claim.counts_rounds:
            # R rounds leave the error just above this epsilon, so more than R are needed.
            logs["epsilon"], log_error = (
                log_error,
                np.where(np.isfinite(log_error), logs[str(claim.setting.rounds)], np.nan),
            )
        for condition in claim.conditions:
            if binding(claim, condition):
                violation = violation + shortfall(condition, logs, margin)
        violation = violation + (np.isnan(log_error) | (bool(claim.chosen) & (log_error == np.inf)))
        return Sample(claim, batch, parameters, logs, log_error, violation)

    def _proposed(
        self, rule: Rule, batch: Batch, values: Mapping[str, Array], earlier: Mapping[str, Array]
    ) -> Array | None:
        """A free parameter whose coordinate is not its value."""
        name = rule.parameter.name
        if rule.how != "any" or name in self.claim.letters:
            return None
        own = batch.proposed(name, values[name], earlier)
        if own is None and name in self.claim.below:
            # Both lambda_W and 1 - lambda_W can then be powers of t.
            return np.asarray(self.claim.below[name] / (1 + 1 / values[name]))
        return own

    def _chosen(
        self,
        batch: Batch,
        values: Mapping[str, Array],
        parameters: Mapping[str, Array],
        logs: Mapping[str, Array],
        effort: tuning.Effort,
    ) -> Rows:
        """The left side at the best values of all that is tuned."""
        rows = Rows.of(parameters, logs, count=len(next(iter(values.values()))))
        if not self.computable:
            unknown = dict.fromkeys(self.claim.chosen, rows.size + 1)
            return replace(
                Rows.of({**parameters, **unknown}, {**logs, **unknown}, len(rows.size)), log_error=rows.size * np.nan
            )
        chooser = Batches(self.claim, self._families, values, batch).chooser(effort)
        best = chooser.best(rows)
        unsettled = (best.doubt == np.inf) & ~chooser.clearly_met(best)
        return replace(best, violation=best.violation + unsettled)

    def _value(
        self, rule: Rule, values: Mapping[str, Array], logs: Mapping[str, Array], margin: Array | float, stretch: bool
    ) -> Array:
        name = rule.parameter.name
        if rule.formula:
            return rule.value(logs)
        low, high = map(np.exp, log_range(self._limits[name], logs, margin))
        if name in self.claim.letters:
            # Its coordinate is measured from a limit, so that the edge of the condition lies along an axis.
            edge = np.where(low > 0, low, np.where(high < np.inf, high, 1.0))
            return np.asarray(np.maximum(np.minimum(values.get(_LETTER + name, 1.0) * edge, high), low))
        if not rule.parameter.count:
            value = values[name] * np.minimum(high, 1) if stretch else values[name]
            high = np.minimum(high, LARGEST_STEP) if rule.parameter.tunable else high
            return np.asarray(np.maximum(np.minimum(value, high), low))
        multiple = self.family.multiple(name)
        value = np.maximum(np.round(np.maximum(values[name], 1) * (np.maximum(low, 1) if stretch else 1)), whole(low))
        return np.asarray(np.minimum(np.ceil(value / multiple), np.floor(high * (1 + SLACK) / multiple)) * multiple)

    def _error(
        self, batch: Batch, parameters: dict[str, Array], logs: dict[str, Array], effort: tuning.Effort
    ) -> Array:
        """The log error. A tuned parameter is added to `parameters` and `logs`."""
        name = self.claim.tuned
        if name is None:
            tunable = {rule.parameter.name for rule in self.claim.rules if rule.parameter.tunable}
            return batch.log_errors(
                {key: value[:, None] if key in tunable else value for key, value in parameters.items()}
            )[:, 0]
        steps = batch.steps(parameters)
        literal = [limit for limit in self._limits[name] if limit.kind != "hidden"]
        high = np.clip(np.exp(log_range(literal, logs)[1]), 1e-300, steps.high)
        steps = tuning.Steps(np.minimum(steps.low, high * 1e-4), high, steps.likely)
        log_error, best = tuning.best_step(batch.over_steps(parameters, name), steps, effort)
        parameters[name], logs[name] = best, np.log(best)
        return log_error
