"""Mend a refuted claim, and search again until nothing breaks it.

Every change that an author might have to make is listed with all its plain values. What has been measured rules most
of them out at no cost. The nearest that is left is probed briefly where earlier candidates failed, and then gets a
whole check, as its own claim file. Whatever breaks it rules out others too.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import sympy

from ratecheck import clock
from ratecheck.checking.checker import examine
from ratecheck.checking.decision import Decision
from ratecheck.checking.repairing import additions, observations, region
from ratecheck.checking.repairing.changes import Change
from ratecheck.checking.repairing.edits import edits, written_terms
from ratecheck.checking.repairing.observations import Observed
from ratecheck.checking.repairing.repair import CAUTION, Repair
from ratecheck.checking.repairing.wording import Letters, restated
from ratecheck.claims.loader import claim_from_table
from ratecheck.claims.model import Claim
from ratecheck.errors import InputError
from ratecheck.numerics import Array, exclusively
from ratecheck.search.landscape import Landscape
from ratecheck.symbolic.notation import names_in

MOST_REPAIRS = 3
_CHECKS = {"first": 10, "further": 2, "condition": 5, "new term": 6}
"""Whole checks for each stage. Counts, and not a clock, keep the result the same on every machine."""
_MOST_PROBES = 8
"""Before each whole check."""
_PROBED_AT_ONCE = 6
_PROBED_FAMILIES = 2
_RIVALS = 40
_WORTH_A_STRONGER_BOUND = 1.5
"""What a change may cost beyond the cheapest, and still go first because its bound is nowhere weaker."""
_FAR_FETCHED = 2.5
"""A repair that costs so much more than the best is not worth a reader's time."""
_IMPLAUSIBLE = 3.5
"""The cost of a change, before what it gives away. One that stops a term from falling with the rounds has more."""
_MOST_CHANGES = 3


@dataclass(frozen=True)
class _Survivor:
    repair: Repair
    cost: float
    log_bound: Array | None
    """At the typical values. None for a new condition."""
    plausible: bool
    """Whether it is a bound that the author may well have meant, so that no further kinds of change are needed."""


@exclusively
def repairs(
    claim: Claim, decision: Decision, seed: int, others: Sequence[Claim] | None = None, most: int = MOST_REPAIRS
) -> tuple[list[Repair], bool]:
    """For a refuted claim, the best first, and whether there was time to finish.

    `others` lend their terms and conditions, and are by default those of the catalogue.
    """
    with clock.unlimited():
        mender = _Mender(claim, decision, seed, additions.relatives(claim) if others is None else others)
    try:
        mender.run(most)
    except clock.OutOfTime:
        return mender.ranked(most), False
    return mender.ranked(most), True


class _Mender:
    def __init__(self, claim: Claim, decision: Decision, seed: int, others: Sequence[Claim]) -> None:
        self.original = claim
        self.claim = claim
        """With the changes that were settled on where no single one is enough."""
        self.settled: list[Repair] = []
        self.seed = seed
        self.random = np.random.default_rng(seed)
        self.others = others
        self.observed: list[Observed] = []
        self.landscapes: list[Landscape] = []
        """Where candidates have failed, the latest first."""
        self.changes: list[Change] = []
        self.survivors: list[_Survivor] = []
        self._log_bounds: dict[tuple[Change, int], Array] = {}
        self._note(claim, decision)

        self.names = _own_symbols(claim, self.observed[0])
        lent = {name for other in others for name in other.mentioned()} | {"sigma", "zeta_g"}
        self.all_names = self.names + _sources(claim, self.observed[0], lent - set(self.names))
        self.typical = region.typical_values(claim, self.all_names, self.random)
        self._start = region.log_of_the_start(claim, self.typical)

    def run(self, most: int) -> None:
        self._one_change(most)
        if most > 1 or not self._has_a_bound():
            self._try(additions.conditions(self.claim, self.others, self.names, self.typical), _CHECKS["condition"])
        while not self._has_a_bound():
            sources = [name for name in self.all_names if name in (*self.names, "sigma", "zeta_g")]
            self._try(additions.new_terms(self.claim, sources, self.typical), _CHECKS["new term"])
            # Enough changes can bury any fault, so a condition that mends it alone leaves room for two at most.
            has_a_condition = any(each.log_bound is None for each in self.survivors)
            most_changes = 2 if has_a_condition else _MOST_CHANGES
            if self._has_a_bound() or len(self.settled) + 1 == most_changes or not self._settle_one():
                return
            self._one_change(most=1)

    def _single_changes(self) -> list[Change]:
        return [*edits(self.claim, self.names), *additions.known_terms(self.claim, self.others, self.all_names)]

    def _one_change(self, most: int) -> None:
        if self._try(self._single_changes(), _CHECKS["first"]) and most > 1 and self._has_a_bound():
            self._try(self.changes, _CHECKS["further"])

    def _has_a_bound(self) -> bool:
        return any(each.plausible for each in self.survivors)

    def _try(self, changes: Iterable[Change], checks: int) -> bool:
        """Whether one of them survives within so many whole checks."""
        self.changes = list(changes)
        for observed in self.observed:
            self._rule_out(observed)
        worthwhile = min((each.cost for each in self.survivors if each.plausible), default=math.inf) + _FAR_FETCHED
        for _ in range(checks):
            change = self._next()
            if not change or self._cost(change) > worthwhile:
                break
            if self._check(change):
                return True
        return False

    def _rule_out(self, observed: Observed) -> None:
        clock.tick()
        for change in self.changes:
            change.learn(self.claim, observed)
        self.changes = [change for change in self.changes if change.possible.size]

    def _learn(self, found: Iterable[Observed]) -> None:
        for observed in found:
            self.observed.append(observed)
            self._rule_out(observed)

    def _note(self, claim: Claim, decision: Decision) -> None:
        """What a check that did not clear its claim has shown, and where."""
        self._learn(observations.behind(claim, decision))
        for landscape in observations.at_fault(claim, decision):
            if len(landscape.claim.conditions) == len(self.original.conditions):
                self.landscapes = [landscape, *(each for each in self.landscapes if each.family != landscape.family)]

    def _log_bound(self, change: Change) -> Array:
        """At the typical values, with its cheapest factor."""
        key = (change, int(change.possible[0]))
        if key not in self._log_bounds:
            self._log_bounds[key] = change.log_bounds(change.possible[:1], self.typical)[0]
        return self._log_bounds[key]

    def _cost(self, change: Change) -> float:
        """A small edit may give much away: exp(-R/kappa) without its R is true, and says nothing."""
        if change.kind == "condition":
            return change.cost
        looseness = region.looseness(self.claim, self._log_bound(change), self.typical)
        return change.cost + region.TOLL_ON_LOOSENESS * float(looseness)

    def _in_order(self) -> list[Change]:
        """The cheapest first, but a bound goes before those that it implies. None is implied by a survivor."""
        changes = sorted((each for each in self.changes if each.possible.size), key=self._cost)[:_RIVALS]
        if not changes or changes[0].kind == "condition":
            return changes
        bounds = {change: self._log_bound(change) for change in changes}
        kept = [each.log_bound for each in self.survivors if each.log_bound is not None]
        changes = [each for each in changes if not any(self._implies(bound, bounds[each]) for bound in kept)]
        ordered: list[Change] = []
        while changes and len(ordered) < _PROBED_AT_ONCE:
            best = changes[0]
            for rival in changes[1:]:
                affordable = self._cost(rival) <= self._cost(changes[0]) + _WORTH_A_STRONGER_BOUND
                # To halve a wrong exponential keeps it "stronger" than the right one, and only hides its fault.
                hides_it = rival.kind == "constant" and self.claim.constants != "explicit"
                if affordable and not hides_it and self._is_stronger(bounds[rival], bounds[best]):
                    best = rival
            ordered.append(best)
            changes.remove(best)
        return ordered

    def _implies(self, first: Array, second: Array) -> bool:
        return region.is_nowhere_above(self.claim, np.minimum(first, self._start), np.minimum(second, self._start))

    def _is_stronger(self, first: Array, second: Array) -> bool:
        return self._implies(first, second) and not self._implies(second, first)

    def _next(self) -> Change | None:
        """The nearest change that a brief search does not break."""
        for _ in range(_MOST_PROBES):
            leading = self._in_order()
            if not leading or leading[0].kind == "condition":
                break
            clock.begins("probing repairs")
            factor = leading[0].possible[0]
            bounds = [sympy.Add(*change.changed_terms()) for change in leading]
            for landscape in self.landscapes[:_PROBED_FAMILIES]:
                known = {*landscape.claim.question.symbols, *(rule.parameter.name for rule in landscape.claim.rules)}
                if within := [bound for bound in bounds if names_in(bound) <= known]:
                    self._learn(observations.probed(landscape, within, self.random))
            if factor in leading[0].possible:
                return leading[0]
        return next(iter(self._in_order()), None)

    def _candidate(self, change: Change) -> Repair:
        """Not yet with a verdict."""
        letters = Letters(self.original)
        terms = change.changed_terms()
        table = restated(self.original, terms, change.factor if change.kind == "condition" else None, change.hidden)
        if change.kind == "condition":
            sentence = f"It also requires {table['requires'][-1]}."
        elif change.kind == "term":
            sentence = f"The term {letters.text(terms[-1])} is added."
        else:
            before, after = next(
                pair for pair in zip(written_terms(self.claim), terms, strict=True) if pair[0] != pair[1]
            )
            sentence = f"{letters.text(before)} becomes {letters.text(after)}."
        kind = "+".join([*(each.kind for each in self.settled[-1:]), change.kind])
        sentence = " ".join([*(each.change for each in self.settled[-1:]), sentence])
        return Repair(table["bound"], table["requires"], kind, sentence, table)

    def _check(self, change: Change) -> bool:
        """Whether its cheapest value survives. What is checked is the file that the author would get."""
        repair = self._candidate(change)
        cost = self._cost(change) + 2 * len(self.settled)
        log_bound = None if change.kind == "condition" else self._log_bound(change)
        plausible = change.kind != "condition" and change.size < _IMPLAUSIBLE
        change.give_up()
        try:
            candidate = claim_from_table(repair.claim)
        except InputError:
            return False  # The setting cannot take the symbol that this change brings in.
        clock.begins(f"checking the repair {repair.bound}")
        result, decision = examine(candidate, self.seed, details=False)
        clock.tick()
        if result.verdict != "consistent" and not decision.lacks_only_a_family:
            self._note(candidate, decision)
            return False
        repair = replace(
            repair,
            verdict=result.verdict,
            reason=result.reason,
            statement_latex=result.claim.statement_latex,
            conditions_latex=result.claim.conditions_latex,
        )
        self.survivors.append(_Survivor(repair, cost, log_bound, plausible))
        return True

    def _settle_one(self) -> bool:
        """Where no one change is enough, keep the edit that mends the most for its cost, and go on from there."""
        if not (against := [each for each in self.observed if self._is_broken(each)]):
            return False
        first, *later = against
        self.changes = self._single_changes()
        self._rule_out(first)
        scores = {}
        for change in self.changes:
            left = sum((change.broken_by(self.claim, each) for each in later), np.zeros(len(change.possible)))
            values = change.costs[change.possible] + 3 * left / max(len(later), 1)
            change.possible = change.possible[np.argsort(values, kind="stable")]
            scores[change] = values.min()
        if not scores:
            return False
        self.settled.append(self._candidate(min(scores, key=lambda change: scores[change])))
        self.claim = claim_from_table(self.settled[-1].claim)
        return True

    def _is_broken(self, observed: Observed) -> bool:
        bound = self.claim.bound.expr
        return bool(np.any(observed.breaks(self.claim, bound, observed.logs_of(sorted(names_in(bound))))))

    def ranked(self, most: int) -> list[Repair]:
        """Plausible bounds with one change in the order in which they were found, and then the rest by cost."""
        shown = [each for each in self.survivors if each.plausible or each.log_bound is None or not self._has_a_bound()]
        simple = [each for each in shown if each.plausible and "+" not in each.repair.kind]
        rest = [each for each in shown if not any(each is other for other in simple)]
        kept = simple + sorted(rest, key=lambda each: each.cost)
        kept = [each for each in kept if each.cost <= kept[0].cost + _FAR_FETCHED]
        kept.sort(key=lambda each: each.repair.verdict != "consistent")
        return [self._named(each.repair, number) for number, each in enumerate(kept[:most], 1)]

    def _named(self, repair: Repair, number: int) -> Repair:
        identity = self.original.id
        header = {"id": f"{identity}-repair-{number}", "title": f"Candidate repair {number} of {identity}"}
        return replace(repair, claim={**repair.claim, **header, "note": f"{repair.change} {CAUTION}"})


def _own_symbols(claim: Claim, witness: Observed) -> list[str]:
    """Those that a change may use: the claim's own, the curvatures, and the counts that it leaves free."""
    in_bound = names_in(claim.bound.expr)
    names = set(claim.mentioned())
    names |= {rule.parameter.name for rule in claim.rules if rule.parameter.count or rule.parameter.tunable}
    names |= {"H", "epsilon"} if "H" in witness.logs else {"epsilon"}
    names |= {"mu"} if "strongly-convex" in claim.question.assume else set()
    names -= {rule.parameter.name for rule in claim.rules if rule.how != "any"} - in_bound
    names -= {name for name, _ in claim.question.fixed}
    names -= {str(claim.setting.rounds)} if claim.counts_rounds else {"epsilon"}
    return [name for name in claim.setting.notation if name in names and name in witness.logs]


def _sources(claim: Claim, witness: Observed, names: set[str]) -> list[str]:
    """Constants that the claim leaves out, and that are at work in its witness. mu may be 0 unless it is assumed."""
    parameters = {each.name for each in claim.setting.parameters}
    measured = (names & witness.logs.keys()) - parameters - {"mu", "epsilon"}
    return [name for name in claim.setting.notation if name in measured and np.isfinite(witness.logs[name]).all()]
