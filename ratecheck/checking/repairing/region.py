"""Values of a claim's symbols that its conditions allow. On them one candidate is told to be stronger than another."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ratecheck.claims.conditions import shortfall
from ratecheck.claims.model import Claim
from ratecheck.numerics import Array, quietly
from ratecheck.symbolic.evaluate import log_value
from ratecheck.symbolic.notation import names_in, powers_for

TOLL_ON_LOOSENESS = 4
"""What a bound costs that is weaker everywhere by one whole power of a symbol. A small slip costs about 1."""
_DRAWN = 30_000
_KEPT = 600
_AT_ONE = 0.25
"""The share of values that are exactly 1, since worst cases leave most things at their plainest."""
_LOG_OF_ZERO = -1e4


def span_of(claim: Claim) -> float:
    """The largest logarithm drawn. Exponents outweigh hidden factors only far out, and constants matter only nearby."""
    return 6.0 if claim.constants == "explicit" else 40.0


@quietly
def typical_values(claim: Claim, names: Sequence[str], random: np.random.Generator) -> dict[str, Array]:
    """Their logarithms. No instance is built, so only the relations that the setting lists are kept."""
    logs = {}
    for name in sorted({*names, *claim.mentioned(), *(rule.parameter.name for rule in claim.rules)}):
        drawn = random.uniform(-1, 1, _DRAWN) * span_of(claim) * (random.random(_DRAWN) > _AT_ONE)
        logs[name] = np.log(np.round(np.exp(np.abs(drawn)))) if claim.setting.notation[name].count else drawn
    conditions = [each for each in (*claim.conditions, *claim.implied(), *claim.ranges) if each.names <= logs.keys()]
    for each in conditions:
        if each.small.expr.is_Symbol and each.large.expr == 1:
            # Bounds in lambda_W or theta_bar differ most near 1.
            name = str(each.small.expr)
            logs[name] = np.where(logs[name] > 0, -np.exp(-logs[name] / 2), logs[name])
    formulas = [(str(each.small.expr), each.large.expr) for each in conditions if each.kind == "equal"]
    formulas += [(rule.parameter.name, rule.formula.expr) for rule in claim.rules if rule.formula]
    for name, formula in formulas:
        if name in logs and names_in(formula) <= logs.keys():
            logs[name] = np.maximum(log_value(formula, logs), _LOG_OF_ZERO) + np.zeros(_DRAWN)
    missed = sum((shortfall(each, logs) for each in conditions if each.kind != "equal"), np.zeros(_DRAWN))
    # Where the conditions leave too little room to be met by chance, the values nearest to them stand in.
    kept = np.argsort(missed, kind="stable")[: int(np.clip(np.sum(missed == 0), _KEPT // 20, _KEPT))]
    return {name: log[kept] for name, log in logs.items()}


def slack_of(claim: Claim) -> float:
    """Two logarithms of bounds that differ by less than this say the same."""
    return 1e-9 if claim.constants == "explicit" else 2.0


def log_of_the_start(claim: Claim, logs: Mapping[str, Array]) -> Array | float:
    """Of the initial error, such as H B^2 for the gap. Where a bound that hides factors exceeds it, it says nothing."""
    distance = next((name for name in ("B", "D", "Delta") if name in logs), None)
    if claim.constants == "explicit" or claim.counts_rounds or claim.side == "lower" or not distance or "H" not in logs:
        return math.inf
    units = claim.units().of_symbol
    powers = powers_for(claim.unit_of_bound(), [units["H"], units[distance]])
    return float(powers[0]) * logs["H"] + float(powers[1]) * logs[distance] if powers else math.inf


@quietly
def is_nowhere_above(claim: Claim, first: Array, second: Array) -> bool:
    """Whether the first of two bounds says all that the other does, from their logarithms at the typical values."""
    rise = (first - second) * (1 if claim.side == "upper" else -1)
    return not np.any(rise > slack_of(claim) + 1e-12 * np.abs(second))


@quietly
def looseness(claim: Claim, candidates: Array, logs: Mapping[str, Array]) -> Array:
    """How far each row of log bounds lies from the claim's own, in the mean: about a change of exponent."""
    distance = np.nan_to_num(np.abs(candidates - log_value(claim.bound.expr, logs)))
    return np.asarray(np.minimum(distance / span_of(claim), 2).mean(axis=-1))
