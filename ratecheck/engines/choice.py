"""The one choice of an engine."""

from ratecheck.engines.affine.engine import Squaring
from ratecheck.engines.base import Engine
from ratecheck.engines.closed_form.engine import ClosedForm
from ratecheck.engines.in_turn.engine import InTurn
from ratecheck.engines.moments.engine import Moments
from ratecheck.engines.run import Run
from ratecheck.engines.sampling.sampler import Sampler
from ratecheck.errors import InputError
from ratecheck.problems.clients import Clients

_BY_NAME: dict[str, tuple[type[Engine], ...]] = {"exact": (InTurn, ClosedForm, Squaring, Moments), "sample": (Sampler,)}
"""From the most special, which is the cheapest, to the most general."""


def engine_for(instance: Clients, run: Run, name: str | None = None) -> Engine:
    """The first engine that takes the run, or the first of that name."""
    kinds = _BY_NAME[name] if name else [kind for group in _BY_NAME.values() for kind in group]
    for kind in kinds:
        engine = kind(instance.evenly() if kind is Sampler else instance, run)
        if (obstacle := engine.obstacle()) is None:
            return engine
    raise InputError(f"the exact engine does not apply, since {obstacle}. Use the engine `sample`.")
