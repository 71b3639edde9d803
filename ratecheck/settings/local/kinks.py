"""Clients that share a kink, so that tau = 0 and yet local steps drift. Their errors here are estimates."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ratecheck.algorithms.gossip_sgd import GossipSGD
from ratecheck.algorithms.local_sgd import LocalSGD
from ratecheck.engines.closed_form import errors
from ratecheck.engines.closed_form.kink_drift import Kink, Pace, squared_drift
from ratecheck.engines.closed_form.request import Request, request_for
from ratecheck.engines.closed_form.spectra import Spectra
from ratecheck.engines.course import Course
from ratecheck.engines.kinks.line import BentLine
from ratecheck.engines.moments import batch as moments
from ratecheck.engines.moments.population import Classes
from ratecheck.engines.run import Run, weight_of
from ratecheck.numerics import Array, log_sum
from ratecheck.problems.bends import Bend
from ratecheck.problems.constants import Facts
from ratecheck.problems.losses import Losses
from ratecheck.problems.smooth import Smooth
from ratecheck.settings.base import Question
from ratecheck.settings.local.batch import RunBatch
from ratecheck.settings.local.family import behaviour, why_not_by_squaring


def why_not_estimated(question: Question) -> str | None:
    if reason := why_not_by_squaring(question):
        return reason
    if question.output == "best":
        return "the drift there is not estimated for the output `best`"
    if question.course != Course():
        return "the drift there is estimated for a constant step and the usual weights only"
    return None if behaviour(question).plain else "the drift there is estimated for plain local steps only"


@dataclass(frozen=True)
class Kinks:
    """The first coordinate has the kink, starts at x* and takes all the noise. The others are shared quadratics."""

    steep: Any
    """One number, or (n,)."""
    pull: Array
    sigma: Array
    width: Array
    """Of a ramp, or 0 for a sharp kink."""
    curvatures: Array
    start: Array
    """(n, others), as are the curvatures."""
    stretches: int = 5

    @property
    def flat(self) -> Any:
        return self.steep / 2

    @property
    def mu(self) -> Array:
        return np.asarray(np.minimum(self.curvatures.min(axis=1), self.flat))

    def optima(self) -> Array:
        """Of the two clients, (2, n)."""
        return BentLine(self.flat, self.steep, self.width, self.pull, self.sigma).optima()

    def facts(self) -> Facts:
        """For a pair of clients with H = B = 1."""
        n, others = self.curvatures.shape
        one = np.ones((2, n, 1, 1))
        axis = np.eye(1 + others)[0]
        diagonal = np.column_stack([np.full(n, self.flat), self.curvatures])
        hessians = one * (diagonal[:, :, None] * np.eye(1 + others))
        shape, width = ("ramp", self.width[:, None, None]) if self.width.any() else ("kink", 1.0)
        bend = Bend(shape, one * axis, one * np.reshape(self.steep - self.flat, (-1, 1, 1)), 0 * one, one * width)
        optima = self.optima()[..., None] * axis
        pulls = np.stack([-self.pull, self.pull])[..., None] * axis
        known = {"H": np.ones(n), "B": np.ones(n), "mu": self.mu, "sigma": self.sigma}
        start = np.column_stack([np.zeros(n), self.start])
        return Facts(Losses.about_zero(hessians, pulls, (bend,)), start, optima, -optima, pulls, known)

    def log_errors(self, run: Run, eta: Array) -> Array:
        """The drift at the kink, plus the error of a quadratic that has the mean curvature in its place."""
        run = replace(run, mu=self.mu)
        gossips = run.algorithm is GossipSGD
        request = request_for(replace(run, algorithm=LocalSGD, own={}) if gossips else run, eta, 2 * np.log(self.sigma))
        if run.ordinary and not gossips:
            return np.asarray(np.logaddexp(self._in_closed_form(run, request), self._log_drift(run, request, None)))
        modelled = np.ones(len(eta), dtype=bool) if run.sampled is None else run.sampled == run.M
        if gossips:
            mixing = np.broadcast_to(run.own.get("lambda_W", GossipSGD.lambda_W.default), len(eta))
            modelled &= mixing >= 0
            request = _as_local_sgd(request, mixing)
        logs = np.logaddexp(self._by_moments(run, eta), self._log_drift(run, request, _pace(run, request)))
        return np.where(modelled[:, None], logs, np.nan)

    def _log_drift(self, run: Run, request: Request, pace: Pace | None) -> Array:
        kink = Kink(
            self.steep,
            self.flat,
            pull=self.pull[:, None],
            variance=np.exp(request.log_noise)[:, None],
            blur=self.width[:, None] ** 2 / 3,  # A ramp is like a Gaussian blur of the same variance.
            stretches=self.stretches,
        )
        weight = weight_of(run.measure, self.flat)
        return np.asarray(np.log(weight * squared_drift(kink, run.M, request, pace)))

    def _by_moments(self, run: Run, eta: Array) -> Array:
        zero = np.zeros((1, len(eta), 1))
        pulls = np.stack([-self.pull, self.pull])[..., None] if self.pull.any() else zero
        mean_curvature = np.full((*pulls.shape, 1), (self.steep + self.flat) / 2)
        lines = [Classes(mean_curvature, pulls, zero[0], self.sigma**2)]
        for curvature, start in zip(self.curvatures.T, self.start.T, strict=True):
            lines.append(Classes(curvature[None, :, None, None], zero, start[:, None], 0 * start))
        return moments.log_errors(run, lines, eta)

    def _in_closed_form(self, run: Run, request: Request) -> Array:
        n, others = self.curvatures.shape
        curvatures = np.column_stack([np.full(n, (self.steep + self.flat) / 2), self.curvatures]).reshape(-1, 1)
        start = np.column_stack([np.zeros(n), self.start]).reshape(-1, 1)
        log_noise = np.column_stack([request.log_noise - np.log(run.M), np.full((n, others), -np.inf)]).ravel()
        ones = np.ones((len(curvatures), 1, 1))
        for_each_axis = replace(request.repeated(others + 1), log_noise=log_noise)
        logs = errors.log_errors(Spectra(curvatures, ones, 0 * ones, start), for_each_axis)[0]
        return log_sum(logs.reshape(n, others + 1, -1), axis=1)

    def instance(self, index: int, listed: int, M: int) -> Smooth:
        width = float(self.width[index])
        axis = np.eye(1 + self.curvatures.shape[1])[0]
        flat = float(np.broadcast_to(self.flat, self.width.shape)[index])
        hessians = np.array([np.diag([flat, *self.curvatures[index]])] * listed)
        optima = self.optima()[:listed, index, None] * axis
        bend = {
            "shape": "ramp" if width else "kink",
            "direction": axis,
            "strength": flat,
            "centre": 0.0,
            "width": width or 1.0,
        }
        return Smooth(hessians, optima, [bend], self.sigma[index], [0.0, *self.start[index]], M // listed, axis)


def _as_local_sgd(request: Request, mixing: Array) -> Request:
    """Longer rounds, in which noise spreads the machines as far on average as it does between rounds of gossip.

    There the variance is that of K mixing^2/(1 - mixing^2) steps at the start of a round, and of K more at its end.
    """
    steps = request.K * request.R
    rounds = np.maximum(np.round(request.R * (1 - mixing**2) / (1 + mixing**2)), 1)
    return replace(request, K=np.round(steps / rounds), R=rounds)


def _pace(run: Run, request: Request) -> Pace:
    """The rounds of the request may be longer than those of the run."""
    columns = run.each(lambda array: array[:, None])
    K = request.K[:, None]
    in_a_round = columns.steps_in_a_round
    last = columns.steps - 1

    def indices(t: Array) -> tuple[Array, Array]:
        return np.minimum(t, last), np.floor(np.minimum(t, last) / in_a_round)

    def step(t: Array) -> Array:
        return np.asarray(np.exp(columns.log_factor(*indices(t))))

    def weight(t: Array) -> Array:
        """Over the larger of the first and the last, which keeps it in the float range."""
        here, *ends = (columns.log_weight(*indices(each), request.eta) for each in (t, 0 * t, last))
        return np.asarray(np.exp(here - np.maximum(*ends)))

    each_step, each_round = columns.log_keeps(request.eta)
    return Pace(
        step_gap=-np.expm1(each_step),
        round_gap=-np.expm1(K * (each_step + each_round / in_a_round)),
        by_rounds=run.by_rounds,
        step=step if run.step else None,
        weight=weight if run.weights and not run.weights.geometric else None,
    )


class KinkBatch(RunBatch):
    def __init__(self, question: Question, constants: Mapping[str, Array], listed: int) -> None:
        super().__init__(question, constants)
        self.listed = listed

    @abstractmethod
    def kinks(self, parameters: Mapping[str, Array]) -> Kinks: ...

    def log_errors(self, parameters: Mapping[str, Array]) -> Array:
        return self.kinks(parameters).log_errors(self.run(parameters), parameters["eta"])

    def instance(self, index: int, parameters: Mapping[str, float]) -> Smooth:
        each = {name: np.full_like(self.constants["H"], value) for name, value in parameters.items()}
        return self.kinks(each).instance(index, self.listed, int(parameters["M"]))
