"""The error along one coordinate in balls. Call everything here at the working precision."""

from collections.abc import Sequence
from dataclasses import dataclass

from flint import arb, arb_mat

from ratecheck.engines.run import Run


@dataclass(frozen=True)
class Turn:
    """One machine's steps: e <- factor e + (1 - factor) optimum + noise."""

    factor: arb
    optimum: arb
    variance: arb

    @staticmethod
    def of(rate: arb, steps: int, optimum: arb, step_variance: arb) -> "Turn":
        """A step takes the share `rate` of the way to the optimum."""
        return Turn((1 - rate) ** steps, optimum, step_variance * _summed((1 - rate) ** 2, steps))


@dataclass(frozen=True)
class Round:
    """e <- factor e + shift + noise."""

    factor: arb
    shift: arb
    variance: arb


def _summed(ratio: arb, count: int) -> arb:
    """1 + ratio + ... over `count` terms."""
    return arb(count) if ratio == 1 else (1 - ratio**count) / (1 - ratio)


def with_one_curvature(turn: Turn, M: int) -> Round:
    """Half of the machines have this turn, and half have the opposite optimum.

    Two places in a random order have the correlation -1/(M - 1). So signs with the weights w_j sum to a variance of
    (M sum w_j^2 - (sum w_j)^2)/(M - 1).
    """
    weights = _summed(turn.factor, M)
    squares = _summed(turn.factor**2, M)
    of_the_signs = (M * squares - weights * weights) / max(M - 1, 1)
    move = (1 - turn.factor) * turn.optimum
    return Round(turn.factor**M, arb(0), move * move * of_the_signs + turn.variance * squares)


def of_two_machines(turns: Sequence[Turn]) -> Round:
    """Each order has the chance 1/2."""
    ends = []
    variance = arb(0)
    for first, second in (turns, turns[::-1]):
        ends.append(second.factor * (1 - first.factor) * first.optimum + (1 - second.factor) * second.optimum)
        variance += (second.factor * second.factor * first.variance + second.variance) / 2
    apart = (ends[0] - ends[1]) / 2
    return Round(turns[0].factor * turns[1].factor, (ends[0] + ends[1]) / 2, variance + apart * apart)


def squared_error(run: Run, one_round: Round, start: arb, keep: arb) -> arb:
    """Before each round the output's sum s and its weight w become keep s + e and keep w + 1, and q gains e^2.

    The expectations of 1, e, e^2, s, s e, s^2, q and w then follow a linear map.
    """
    rho = one_round.factor
    b = one_round.shift
    a_round = arb_mat(
        [
            [1, 0, 0, 0, 0, 0, 0, 0],
            [b, rho, 0, 0, 0, 0, 0, 0],
            [b * b + one_round.variance, 2 * rho * b, rho * rho, 0, 0, 0, 0, 0],
            [0, 1, 0, keep, 0, 0, 0, 0],
            [0, b, rho, keep * b, keep * rho, 0, 0, 0],
            [0, 0, 1, 0, 2 * keep, keep * keep, 0, 0],
            [0, 0, 1, 0, 0, 0, 1, 0],
            [1, 0, 0, 0, 0, 0, 0, keep],
        ]
    )
    moments = arb_mat(8, 1, [1, start, start * start, 0, 0, 0, 0, 0])
    # The weighted output includes the last point.
    for digit in reversed(bin(run.R + (run.output == "weighted"))[2:]):
        if digit == "1":
            moments = a_round * moments
        a_round *= a_round
    _, _, square, _, _, square_of_sum, sum_of_squares, weight = moments.entries()
    if run.output == "last":
        return square
    return sum_of_squares / weight if run.output == "mean-over-iterates" else square_of_sum / (weight * weight)
