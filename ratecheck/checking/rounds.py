"""Rounds to reach epsilon: predicted by a bound with hidden factors at 1, and observed, with the best step if any."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ratecheck.claims.conditions import limits_of, log_range, shortfall
from ratecheck.claims.model import Claim
from ratecheck.engines import tuning
from ratecheck.engines.course import Course
from ratecheck.errors import InputError, shorten
from ratecheck.evidence.points import is_quick
from ratecheck.numerics import Array, quietly, scientific
from ratecheck.problems.arrays import count, numbers
from ratecheck.problems.base import Instance
from ratecheck.search.landscape import LARGEST_STEP
from ratecheck.settings.base import Batch, Setting
from ratecheck.symbolic.evaluate import log_value
from ratecheck.symbolic.notation import names_in, symbol
from ratecheck.symbolic.reader import Scope, read_expression
from ratecheck.symbolic.source import Source

MOST_ROUNDS = 1e30
EVERY_ROUND_UP_TO = 48
"""The best error need not fall with R, since a lucky step can cancel it. Small counts are therefore all tried."""
COSTLY_ACCURACY = 1e-3
STEPPED_ACCURACY = 0.02
"""Where each count costs a simulation, counts only double, and are settled to this share."""
_STILL = 1e-6
"""All the steps of a run together move this little at the smallest step that is tried."""
_RUN_LENGTHS = (64, 512, 4096, 32768)
"""Where nothing is tuned, runs of these lengths are tried in turn. The last only if the error still halves."""


@dataclass(frozen=True)
class Rounds:
    predicted: int | None
    observed: int | None
    """None if epsilon was not reached, in which case a note says how far the search went."""
    step: float | None
    notes: list[str]


def least_count(enough: Callable[[Array], Array], size: int, accuracy: float = 0.0, growth: float = 1.5) -> Array:
    """For each of `size` problems, the least count that is enough, to a relative `accuracy`, or inf."""
    low, high = np.zeros(size), np.ones(size)
    while (short := ~enough(high) & (high < MOST_ROUNDS)).any():
        low, high = (
            np.where(short, high, low),
            np.where(short, np.minimum(np.maximum(2 * high, high**growth // 1), MOST_ROUNDS), high),
        )
    reached = enough(high)
    while (unsettled := reached & (high - low > np.maximum(1, max(accuracy, 1e-14) * high))).any():
        middle = np.where(
            unsettled, np.floor(np.where(high > 4 * low, np.sqrt(np.maximum(low, 1) * high), (low + high) / 2)), high
        )
        middle = np.where(unsettled, np.maximum(middle, low + 1), high)
        good = enough(middle)
        low, high = np.where(unsettled & ~good, middle, low), np.where(unsettled & good, middle, high)
    return np.where(reached, high, np.inf)


@quietly
def least_rounds(log_errors: Callable[[Array], Array], log_target: Array, accuracy: float) -> Array:
    """For a batch, the least R that reaches the target, or inf where that is past the engine's reach."""

    def ends(R: Array) -> Array:
        logs = log_errors(R)
        return np.asarray((logs <= log_target) | (np.isnan(logs) & (R > 1)))  # One round may have no weight at all.

    least = least_count(ends, len(log_target), accuracy)
    return np.where(log_errors(np.where(least < np.inf, least, 1)) <= log_target, least, np.inf)


def observed_rounds(batch: Batch, parameters: Mapping[str, Array], log_target: Array) -> Array:
    """The least number of rounds with which the best step reaches the target."""
    return least_rounds(lambda R: best_log_errors(batch, {**parameters, "R": R}), log_target, STEPPED_ACCURACY)


def best_log_errors(batch: Batch, parameters: Mapping[str, Array]) -> Array:
    return tuning.best_step(
        lambda tried: batch.log_errors({**parameters, "eta": tried}), batch.steps(parameters), tuning.FAIR
    )[0]


def count_of(setting: Setting) -> str | None:
    """The parameter that counts a run's rounds. A descent that never claims them still has its iterations T."""
    return setting.rounds or next((each.name for each in setting.parameters if each.name == "T"), None)


def tunable_in(setting: Setting) -> str | None:
    return next((each.name for each in setting.parameters if each.tunable), None)


def follows_its_schedule(claim: Claim) -> bool:
    """A step that changes is run as the claim sets it. Any other gives way to the best constant step."""
    return claim.question.course.step is not None


def with_only_the_step_tuned(claim: Claim) -> Claim:
    """Rounds are counted at given values of whatever else the claim tunes."""
    others = [rule for rule in claim.rules if rule.how == "tuned" and not rule.parameter.tunable]
    rules = tuple(replace(rule, how="any") if rule in others else rule for rule in claim.rules)
    return replace(claim, rules=rules) if others else claim


def moved_by_rounds(claim: Claim) -> set[str]:
    """The rounds, and the parameters that the claim sets from them."""
    rounds, names = symbol(str(count_of(claim.setting))), (rule.parameter.name for rule in claim.rules)
    return {name for name in names if claim.substituted(symbol(name)).has(rounds)}


@quietly
def settled_logs(claim: Claim, logs: Mapping[str, Array], R: Array) -> dict[str, Array]:
    """`logs` with R, and with each parameter that the claim gives by a formula."""
    settled = {**logs, str(count_of(claim.setting)): np.log(R)}
    for rule in claim.rules:
        if rule.formula and rule.parameter.name not in settled:
            settled[rule.parameter.name] = np.log(rule.value(settled)) + np.zeros_like(R)
    return settled


@quietly
def predicted_rounds(claim: Claim, logs: Mapping[str, Array], log_target: Array, largest: float = 0.0) -> Array:
    """The least R that meets the side conditions and brings the bound to the target, with the best free step.

    That step is at most LARGEST_STEP/H, or `largest` if that is more.
    """
    step = next((rule for rule in claim.rules if rule.parameter.tunable and not rule.formula), None)
    limits, given = limits_of(claim), {**logs, "epsilon": log_target}

    def log_bound(at: Mapping[str, Array]) -> Array:
        value = log_value(claim.bound.expr, at)
        if claim.counts_rounds:
            value = np.where(value <= at[str(claim.setting.rounds)] + 1e-12, -np.inf, np.inf)
        unmet = sum((shortfall(condition, at) for condition in claim.conditions), np.array(0.0))
        return np.where(unmet > 0, np.inf, value)

    def enough(R: Array) -> Array:
        at = settled_logs(claim, given, R)
        if step is None:
            return np.asarray(log_bound(at) <= log_target + 1e-12)
        name, tall = step.parameter.name, {key: (value + 0 * R)[:, None] for key, value in at.items()}
        top = np.maximum(LARGEST_STEP / np.exp(at.get("H", np.zeros(1))), largest)
        high = np.clip(np.exp(log_range(limits[name], at)[1]) + 0 * R, 1e-250, top)
        steps = tuning.Steps(high * 1e-60, high, high[:, None])
        least, _ = tuning.best_step(lambda eta: log_bound({**tall, name: np.log(eta)}) + 0 * eta, steps, tuning.CAREFUL)
        return np.asarray(least <= log_target + 1e-12)

    return least_count(enough, len(log_target))


def open_parameters(claim: Claim) -> tuple[list[str], list[str]]:
    """The parameters that a run needs besides the rounds and the step, and those that it may also be given.

    Only the step is tuned on an instance, so whatever else the claim tunes is among the first.
    """
    if claim.setting.rounds is None or claim.side != "upper":
        raise InputError(
            f"{shorten(claim.id)}: is not an upper bound in rounds, so it predicts none. Use another claim."
        )
    free = [rule.parameter for rule in claim.rules if rule.how != "formula"]
    free = [each for each in free if not (each.of_instance or each.tunable or each.name == claim.setting.rounds)]
    return [each.name for each in free if not each.usual], [each.name for each in free if each.usual]


@quietly
def _logs(values: Mapping[str, float]) -> dict[str, Array]:
    """As a batch of one. A negative curvature counts as 0."""
    return {name: np.log(np.maximum([float(value)], 0)) for name, value in values.items()}


@dataclass
class _Counter:
    """A claim's method on an instance, for any number of rounds."""

    claim: Claim
    instance: Instance
    given: Mapping[str, float]
    constants: dict[str, float]
    measured: dict[str, float] = field(default_factory=dict)
    """The constants of the latest run."""

    def parameters(self, R: int) -> dict[str, float]:
        """All but the step: as given, or else as the claim sets them, or else as is usual."""
        setting, settled = self.claim.setting, dict[str, float]()
        for rule in self.claim.rules:
            each, known = rule.parameter, {**self.constants, **self.given, str(self.claim.setting.rounds): R}
            if each.tunable or each.name in known:
                settled |= {} if each.tunable else {each.name: known[each.name]}
                continue
            formula = rule.formula or read_expression(Source.of(str(each.usual)), Scope(setting.notation))
            if tunable_in(setting) in names_in(formula.expr):
                raise InputError(
                    f"the claim's formula for {each.name} holds the step, which is tuned here. Give it another formula."
                )
            if not names_in(formula.expr) <= {*known, *settled}:
                known = self.started(settled) | known
            if not names_in(formula.expr) <= {*known, *settled}:
                raise self.misfit()
            value = float(replace(rule, formula=formula).value(_logs(known | settled)).item())
            if not 0 <= value < math.inf:
                raise InputError(f"the claim's formula for {each.name} has no value on this instance. Use another.")
            settled[each.name] = int(value) if each.count else value
        return settled

    def misfit(self) -> InputError:
        question = self.claim.question
        why = self.claim.setting.unmet(question, self.instance) or "it lacks a constant that the claim uses"
        return InputError(f"the instance does not fit {question.algorithm}: {why}. Use another instance.")

    def started(self, parameters: Mapping[str, float]) -> dict[str, float]:
        found = self.claim.setting.run_constants(self.claim.question, self.instance, parameters)
        return {name: float(value) for name, value in found.items()}

    @property
    def is_costly(self) -> bool:
        """Whether an exact error takes second moments, or several runs. The search is then less fine."""
        question = self.claim.question
        return bool(self.claim.addends or self.claim.drawn_from or question.course != Course())

    def is_quick(self) -> bool:
        parameters = self.parameters(int(MOST_ROUNDS))
        return is_quick(self.claim, self.instance, parameters)

    def at_its_step(self, R: int) -> tuple[float, float]:
        """The log of the left side after R rounds, and the step: the best one, or the first of the claim's schedule."""
        claim, instance = self.claim, self.instance
        parameters = self.parameters(R)
        largest = claim.setting.largest_step(claim.question, instance)
        if not claim.addends and not follows_its_schedule(claim):
            return claim.setting.tune(claim.question, instance, parameters, largest, thorough=not self.is_costly)
        logs = _logs(self.constants | parameters)

        def log_left(steps: Array) -> Array:
            at = {**logs, str(tunable_in(claim.setting)): np.log(steps)}
            return claim.log_left(at, lambda part: claim.setting.log_errors(part, instance, parameters, steps))

        if follows_its_schedule(claim):
            first = next(rule for rule in claim.rules if rule.parameter.tunable).value(logs)
            return float(log_left(first)[0]), float(first[0])
        high = np.array([largest])
        steps = tuning.Steps(
            high * _STILL / (R * parameters.get(str(claim.setting.local_work), 1)), high, high[:, None] / 2
        )
        least, step = tuning.best_step(lambda eta: log_left(eta[0])[None], steps, tuning.FAIR)
        return float(least[0]), float(step[0])

    def by_search(self, target: float) -> tuple[int | None, float | None, str]:
        """The rounds needed, the best step, and a note. Each count is a run of its own."""
        setting = self.claim.setting
        known: dict[int, tuple[float, float | None]] = {}

        def enough(counts: Array) -> Array:
            if (R := int(counts[0])) not in known and tunable_in(setting):
                known[R] = self.at_its_step(R)
            elif R not in known:
                if _RUN_LENGTHS[-1] < R:
                    raise InputError(f"R={R} rounds are too many for one of many runs. Raise epsilon.")
                known[R] = float(self.course(R)[-1]), None
            return np.array([known[R][0] <= target])

        if tunable_in(setting) and self.is_quick():
            least = float(least_count(enough, 1, accuracy=COSTLY_ACCURACY if self.is_costly else 1e-9)[0])
            early = range(1, int(min(least, EVERY_ROUND_UP_TO // (4 if self.is_costly else 1) + 1)))
            least = next((tried for tried in early if enough(np.array([float(tried)]))[0]), least)
            if least == math.inf:
                which = "claim's" if follows_its_schedule(self.claim) else "best"
                return None, None, f"The {which} step does not reach epsilon in {MOST_ROUNDS:g} rounds."
            rounded = self.is_costly and least * COSTLY_ACCURACY > 1
            return int(least), known[int(least)][1], f"The observed count is right to {COSTLY_ACCURACY:.1%}." * rounded
        try:
            found = int(least_count(enough, 1, STEPPED_ACCURACY, growth=1)[0])
        except InputError:
            if not known:
                raise
            left = f"The error is {scientific(known[max(known)][0])} after {max(known)} rounds"
            return None, None, f"{left}, and more are too many to take step by step. Raise epsilon."
        note = f"The observed count comes from real steps, to {STEPPED_ACCURACY:.0%} and any sampling error."
        return found, known[found][1], note

    def course(self, R: int) -> Array:
        errors, self.measured = self.claim.setting.course(self.claim.question, self.instance, self.parameters(R))
        return errors

    def by_running(self, target: float) -> tuple[int | None, float | None, str]:
        """The same from one run, whose parameters do not depend on its length."""
        errors = self.course(_RUN_LENGTHS[0])
        for length in _RUN_LENGTHS[1:]:
            falling = errors.min() < errors[: len(errors) // 8].min() - math.log(2)
            if errors.min() <= target or (length == _RUN_LENGTHS[-1] and not falling):
                break
            try:
                errors = self.course(length)
            except InputError:
                break  # Too much work for this instance.
        if errors.min() <= target:
            return int(np.argmax(errors <= target)) + 1, None, ""
        least = scientific(float(errors.min()))
        return None, None, f"Epsilon is not reached in {len(errors)} rounds. The least error in them is {least}."


def _checked(claim: Claim, name: str, value: float) -> float:
    parameter = next(rule.parameter for rule in claim.rules if rule.parameter.name == name)
    if parameter.count:
        return count(name, value)
    if not (number := float(numbers(name, value, (), "one number"))) > 0 and not (parameter.vanishes and number == 0):
        meaning = claim.setting.notation[name].meaning
        raise InputError(f"{name}={number:g} is out of range. It is {meaning}: use a positive number.")
    return number


@quietly
def rounds(claim: Claim, instance: Instance, parameters: Mapping[str, float], epsilon: float) -> Rounds:
    """`parameters` holds those of `open_parameters`, such as K."""
    setting, question, name = claim.setting, claim.question, str(claim.setting.rounds)
    claim.require_balance()
    if instance.has_a_floor:
        raise InputError("this instance has only a floor on its error, and no runs to count. Give one with losses.")
    instance = setting.adopted(question, instance)
    required, optional = open_parameters(claim)
    given = {key: _checked(claim, key, parameters[key]) for key in [*required, *(parameters.keys() & optional)]}
    if not epsilon > 0:
        raise InputError(f"epsilon={epsilon:g} cannot be reached. Use a positive target.")
    if any(rule.parameter.name == name and rule.formula for rule in claim.rules):
        raise InputError(f"the claim fixes {name} by a formula, so there is nothing to solve for. Leave {name} free.")
    unmet = setting.unmet(question, instance)
    counter = _Counter(claim, instance, given, setting.constants_of(question, instance))
    if unmet and not {each.name for each in setting.parameters if each.of_instance} <= {*counter.constants, *given}:
        raise counter.misfit()
    notes = [f"The claim does not apply to this instance, since {unmet}."] if unmet else []
    notes += [f"The claim tunes {key}, which is taken as given here." for key in claim.tuned_names if key in given]
    moving = moved_by_rounds(claim)
    target, first = math.log(epsilon), counter.parameters(1)
    observed, step, why = (counter.by_search if tunable_in(setting) or len(moving) > 1 else counter.by_running)(target)
    values = counter.constants | counter.measured | {key: value for key, value in first.items() if key not in moving}
    if not question.symbols <= (wanted := {*values, *(each.name for each in setting.parameters), "epsilon"}):
        values |= counter.started(first)
    if not question.symbols <= {*wanted, *values}:
        raise counter.misfit()
    largest = setting.largest_step(question, instance) if tunable_in(setting) else 0.0
    predicted = float(predicted_rounds(claim, _logs(values), np.array([target]), largest)[0])
    if predicted == math.inf:
        notes.append(f"The bound, within its side conditions, does not reach epsilon in {MOST_ROUNDS:g} rounds.")
    return Rounds(int(predicted) if predicted < math.inf else None, observed, step, [*notes, *filter(None, [why])])
