"""The error in floats, for a batch of runs. Each round becomes one step of the closed form."""

from dataclasses import dataclass

import numpy as np

from ratecheck.engines.behaviour import behaviour_of
from ratecheck.engines.closed_form import errors
from ratecheck.engines.closed_form.request import Request, request_for
from ratecheck.engines.closed_form.series import Ratio, geometric, shortfall, times
from ratecheck.engines.closed_form.spectra import Spectra
from ratecheck.engines.run import Run, weight_of
from ratecheck.numerics import EPSILON, Array, log_sum, quietly

_EQUAL_WEIGHTS = 1e-4
"""While a round contracts by less than this, the variance of its turns' weights is lost in a difference."""


@dataclass(frozen=True)
class Pair:
    """Two clients for half of the machines each, seen from x*. Arrays are (client, instance, coordinate)."""

    curvatures: Array
    optima: Array
    start: Array
    """(instance, coordinate)."""
    sigma: Array


@dataclass(frozen=True)
class _Round:
    """e <- (1 - gap) e + shift + noise, along each coordinate. Arrays are (instance, coordinate, step size)."""

    gap: Array
    shift: Array
    log_order_variance: Array
    """What the random order adds to the variance."""
    noise_weight: Array
    """The sum of the squared factors with which the steps' gradient noise reaches the end of the round."""


def why_not_in_turn(algorithm: type, output: str | None, usual_weights: bool) -> str | None:
    """As a clause that follows "since"."""
    behaviour = behaviour_of(algorithm)
    if not behaviour.plain or behaviour.has_server_step:
        return "in a random order they have a closed form only for plain local steps without a server step"
    if not usual_weights:
        return "in a random order they have a closed form only for a constant step and the usual weights"
    return "in a random order the output `best` has no closed form" if output == "best" else None


def _with_one_hessian(pair: Pair, M: Array, K: Array, eta: Array) -> _Round:
    """A turn contracts by r = (1 - eta a)^K.

    The pulls +-1 are dealt without replacement to the weights r^j, j < M, so their sum has the variance
    M^2/(M - 1) Var(r^j).
    """
    x = eta * pair.curvatures[0, :, :, None]
    turn = (Ratio.of_gap(x) ** K).gap()
    whole = (Ratio.of_gap(x) ** (K * M)).gap()
    mean_square = geometric(M, times(turn, turn), times(whole, whole)) / M
    spread = mean_square - (geometric(M, turn, whole) / M) ** 2
    evenly_spaced = (M**2 - 1) * turn**2 / 12
    spread = np.where(M * np.abs(turn) < _EQUAL_WEIGHTS, evenly_spaced, np.maximum(spread, 0))
    move = np.abs(turn * pair.optima[0, :, :, None])
    return _Round(
        gap=whole,
        shift=0 * x,
        log_order_variance=np.log(spread * M**2 / np.maximum(M - 1, 1)) + 2 * np.log(move),
        noise_weight=geometric(K * M, times(x, x), times(whole, whole)),
    )


def _of_two_machines(pair: Pair, M: Array, K: Array, eta: Array) -> _Round:
    """With the turns' gaps u and v, the two orders end u v (x_1* - x_2*) apart."""
    x = eta * pair.curvatures[..., None]
    optima = pair.optima[..., None]
    turns = (Ratio.of_gap(x) ** K).gap()
    both = turns[0] * turns[1]
    sums = geometric(K, x, turns)
    short = shortfall(K, x, sums)
    apart = np.where(K * x[0] < 1, short[1] - short[0], sums[0] - sums[1])
    own_noise = geometric(K, times(x, x), times(turns, turns))
    return _Round(
        gap=np.where(M == 2, times(*turns), np.nan),
        shift=x[0] * optima[0] * apart - both * optima.sum(axis=0) / 2,
        log_order_variance=2 * np.log(np.abs(both * (optima[0] - optima[1])) / 2),
        noise_weight=np.sum(own_noise * (1 + (1 - turns[::-1]) ** 2), axis=0) / 2,
    )


def _contracting_no_less(gap: Array) -> Array:
    """A round may contract by far more than floats resolve beside 1, so that 1 - gap is all rounding. Its R-th power
    would then pass for a vast error. So the rounding is taken off it, which can only favour an upper bound.
    """
    factor = 1 - gap
    reduced = np.sign(factor) * np.maximum(np.abs(factor) - 4 * EPSILON, 0)
    return np.where(np.abs(factor) < 0.5, 1 - reduced, gap)


@quietly
def log_errors(run: Run, pair: Pair, steps: Array) -> Array:
    """For a run whose numbers are plain or (n,), at the steps (n, any)."""
    n, d = pair.start.shape
    plain = request_for(run, steps, 2 * np.log(pair.sigma) - np.log(d))
    eta = steps[:, None]
    M, K, R, log_noise, discount = (
        each[:, None, None] for each in (np.full(n, run.M, float), plain.K, plain.R, plain.log_noise, plain.discount)
    )
    one_hessian = (pair.curvatures[0] == pair.curvatures[-1]).all()
    one_round = (_with_one_hessian if one_hessian else _of_two_machines)(pair, M, K, eta)
    log_noise = np.log(one_round.noise_weight) + 2 * np.log(eta) + log_noise

    def flat(values: Array) -> Array:
        return np.broadcast_to(values, one_round.gap.shape).ravel()

    ones = np.ones((one_round.gap.size, 1, 1))
    spectra = Spectra(
        curvatures=flat(_contracting_no_less(one_round.gap))[:, None],
        directions=ones,
        pulls=0 * ones,
        start=flat(pair.start[..., None])[:, None],
        shift=flat(one_round.shift)[:, None],
    )
    request = Request(
        K=ones.ravel(),
        R=flat(R + (run.output == "weighted")),  # The weighted output includes the last point.
        eta=ones[:, 0],
        log_noise=flat(np.logaddexp(one_round.log_order_variance, log_noise)),
        discount=flat(eta * discount),
        measure="dist2",
        output=run.output,
    )
    logs = errors.log_errors(spectra, request)[0].reshape(one_round.gap.shape)
    return log_sum(logs + np.log(weight_of(run.measure, pair.curvatures.mean(axis=0)[..., None])), axis=1)
