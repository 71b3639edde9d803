"""The coordinate along which the clients bend, and the runs whose drift there is estimated."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ratecheck.algorithms.base import Algorithm, once_for_each_method
from ratecheck.engines.behaviour import behaviour_of, trial_instance
from ratecheck.engines.moments import tracing
from ratecheck.engines.run import Run, weight_of
from ratecheck.numerics import Array, crossing, quietly
from ratecheck.problems.bends import SHAPES


class Mode(NamedTuple):
    """An eigenvector of the Hessian at the bend. Numbers are plain or (n,)."""

    curvature: Any
    share: Any
    """The square of its cosine with the bent line."""


@dataclass(frozen=True)
class BentLine:
    """The curvature rises from `flat` to `steep` between -`width` and `width`. The run starts at 0, which is x*.

    Half of the machines have the gradient `pull` there, and half the opposite. Numbers are plain or (n,).

    At an *oblique* kink the line is coupled to a flat partner, so that the Hessian on the flat side is
    [[flat, coupling], [coupling, partner]]. A small share of the drift's force then acts along an eigenvector whose
    curvature is as small, and moves x by far more than it does along the line.
    """

    flat: Any
    steep: Any
    width: Any
    """0 for a sharp kink."""
    pull: Any
    sigma: Any
    coupling: Any = 0.0
    partner: Any = 0.0

    @property
    def middle(self) -> Any:
        return (self.flat + self.steep) / 2

    @quietly
    def modes(self, curvature: Any) -> list[Mode]:
        """Where the line itself has this curvature. The flattest comes last."""
        if not np.any(self.coupling):
            return [Mode(curvature, 1.0)]
        half_gap = (curvature - self.partner) / 2
        tangent = self.coupling / (half_gap + np.hypot(half_gap, self.coupling))
        along = 1 / (1 + tangent**2)
        steep = Mode(curvature + self.coupling * tangent, along)
        flat = Mode(self.partner - self.coupling * tangent, along * tangent**2)
        # In a batch, a line without a coupling is its own flattest mode.
        straight = self.coupling == 0
        return [steep, Mode(np.where(straight, curvature, flat.curvature), np.where(straight, 1.0, flat.share))]

    def optima(self) -> Array:
        """Of the two clients on a line without a coupling, (2, n)."""
        pulls = np.stack([self.pull, -self.pull])
        if not (np.any(self.width) and pulls.any()):
            return np.asarray(pulls / np.where(pulls > 0, self.steep, self.flat))
        ramp = SHAPES["ramp"].slope
        at_zero = ramp(0 * pulls, self.width)

        def gradient(x: Array) -> Array:
            return np.asarray(self.flat * x + (self.steep - self.flat) * (ramp(x, self.width) - at_zero) - pulls)

        return crossing(gradient, *np.sort([pulls / self.steep, pulls / self.flat], axis=0))

    @quietly
    def measure(self, name: str, squared_drift: Any) -> Any:
        """At a point that has drifted so far towards the flat side."""
        distance = np.sqrt(squared_drift)
        # The mean curvature on the way there falls from the middle one, inside a ramp, to the flat one.
        inside = 1 - distance / (2 * self.width)
        above_flat = np.nan_to_num(np.where(distance < self.width, inside, self.width / (2 * distance)))
        curvature = self.flat + (self.middle - self.flat) * above_flat
        return squared_drift * weight_of(name, curvature)


@once_for_each_method
def why_not_for(algorithm: type[Algorithm]) -> str | None:
    """Why the drift of a method is not estimated, as a clause that follows "since"."""
    behaviour = behaviour_of(algorithm)
    if algorithm.in_turn:
        return "the machines run in a random order"
    if behaviour.why_not_linear:
        return f"{algorithm.__name__} {behaviour.why_not_linear}"
    if behaviour.reads_round:
        return f"{algorithm.__name__} changes from round to round"
    _, calls = tracing.Text(Run.on(trial_instance(), algorithm, K=3, R=1).method(0.1), exact=False).local_step()
    return None if len(calls) == 1 else f"a local step of {algorithm.__name__} takes {len(calls)} gradients"
