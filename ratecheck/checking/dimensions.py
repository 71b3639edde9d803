"""What is left unsearched of a claim that mentions d, where no family comes in many copies."""

import numpy as np

from ratecheck.claims.model import Claim
from ratecheck.search.landscape import Landscape
from ratecheck.settings.base import Gap
from ratecheck.symbolic.evaluate import log_value
from ratecheck.symbolic.notation import names_in

_HIGH = 100
"""A search that has reached this d has let it grow."""
_TRIALS = 64


def high_dimensions(claim: Claim, landscapes: list[Landscape]) -> list[Gap]:
    reached = max((landscape.dimension for landscape in landscapes), default=0)
    if "d" not in claim.question.symbols or not 0 < reached < _HIGH or claim.side == "lower":
        return []
    return [Gap(f"Dimensions above {reached:.0f}.", decisive=_gains_from_dimensions(claim))]


def _gains_from_dimensions(claim: Claim) -> bool:
    """Whether idle coordinates, which change no noiseless error, could lower the bound or meet a condition."""
    if any("d" in names_in(each.large.expr) and each.kind != "equal" for each in claim.conditions):
        return True
    random = np.random.default_rng(0)
    logs = {name: random.uniform(-3, 3, _TRIALS) for name in sorted(claim.question.symbols)}
    low, high = (log_value(claim.bound.expr, {**logs, "d": np.log(d)}) for d in (4, _HIGH))
    return bool(np.any(high < low))
