"""The exact engine for machines that run in a random order."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from flint import arb, fmpq

from ratecheck.engines import tuning
from ratecheck.engines.affine.precise import until_accurate
from ratecheck.engines.exact import Exact
from ratecheck.engines.in_turn import precise, rounds
from ratecheck.engines.plain_steps import plain_steps
from ratecheck.engines.run import weight_of
from ratecheck.numerics import Array, quietly, rational
from ratecheck.problems.crowd import Crowd


@dataclass(frozen=True)
class InTurn(Exact):
    """It takes only a `Crowd`. Stored witnesses on other quadratics hold sampled errors, which must come out again."""

    quick = True

    def obstacle(self) -> str | None:
        instance = self.instance
        run = self.run
        if not (run.algorithm.in_turn and isinstance(instance, Crowd)) or instance.nu or run.sampled is not None:
            return "the run is not one of a whole crowd in a random order"
        diagonal = not (instance.hessians * (1 - np.eye(instance.d))).any()
        one_hessian = (instance.hessians == instance.hessians[0]).all()
        in_halves = instance.listed <= 2 and instance.counts[0] == instance.counts[-1]
        if not (diagonal and in_halves and (one_hessian or instance.M == 2)):
            return "the crowd is not two halves with one diagonal Hessian, nor two machines with diagonal ones"
        usual = not (run.schedule or run.step or run.weights or (run.iterates == "rounds" and run.output == "weighted"))
        return rounds.why_not_in_turn(run.algorithm, run.output, usual)

    def _estimates(self, eta: Array) -> tuple[Array, Array]:
        parts = self.instance.centred
        pair = rounds.Pair(
            curvatures=np.diagonal(parts.hessians, axis1=1, axis2=2)[:, None],
            optima=-parts.offsets[:, None],
            start=parts.start[None],
            sigma=np.array([self.instance.sigma]),
        )
        return rounds.log_errors(self.run, pair, eta[None])[0], np.zeros(len(eta))

    @quietly
    def best_step(self, largest: float | None = None, thorough: bool = True) -> tuple[float, float]:
        def log_errors(eta: Array) -> Array:
            return np.where(self._meaningless(eta), np.nan, self._estimates(eta[0])[0])

        steps, _ = self._range(largest, still=1e-10)
        least, step = tuning.best_step(log_errors, steps, tuning.THOROUGH if thorough else tuning.CAREFUL)
        return float(least[0]), float(step[0])

    def confirmed(self, eta: float) -> arb:
        instance = self.instance
        parts = instance.exact
        run = self.run.exactly()
        plain = plain_steps(self.run, eta)
        assert plain
        step = rational(eta)
        step_variance = (step * rational(instance.sigma)) ** 2 / (instance.d * rational(plain.batch))
        keep = fmpq(*Fraction(run.keep(Fraction(eta))).as_integer_ratio())

        def along(i: int) -> arb:
            curvatures = parts.hessians[:, i, i]
            turns = [
                precise.Turn.of(arb(step * curvature), int(plain.steps), arb(-offset), arb(step_variance))
                for curvature, offset in zip(curvatures, parts.offsets[:, i], strict=True)
            ]
            if curvatures[0] == curvatures[-1]:
                one_round = precise.with_one_curvature(turns[0], instance.M)
            else:
                one_round = precise.of_two_machines(turns)
            weight: arb = weight_of(run.measure, arb(curvatures.sum() / instance.listed))
            return weight * precise.squared_error(run, one_round, arb(parts.start[i]), arb(keep))

        return until_accurate(lambda: sum(map(along, range(instance.d)), arb(0)), run, eta)
