"""The sampling engine: any algorithm on any instance, with a confidence interval.

Runs are cut into batches whose size and seed depend only on the instance, so results do not depend on the number of
workers or on which other step sizes are asked for, and memory does not grow with the runs.
"""

import math
import os
from dataclasses import dataclass, replace
from functools import reduce
from multiprocessing import parent_process

import numpy as np
import scipy
from flint import arb, ctx

from ratecheck.engines import tuning
from ratecheck.engines.base import Engine
from ratecheck.engines.moments.timetable import is_valid
from ratecheck.engines.run import DRIFT, weight_of
from ratecheck.engines.sampling import compiled, stepping
from ratecheck.engines.sampling.noise import Source
from ratecheck.engines.sampling.oracles import Samples
from ratecheck.engines.simulation import Simulation
from ratecheck.errors import InputError
from ratecheck.numerics import BITS, Array, balls, quietly
from ratecheck.problems.smooth import Smooth

RUNS = 256
MOST_RUNS_AT_ONCE = 128
MOST_ENTRIES = 2 * 10**7
"""Of one run's iterates, M d."""
MOST_STEPS = 10**7
MOST_PRECISE_STEPS = 30_000
"""High precision takes some seconds for these."""
MOST_WORK = 1e11
"""Coordinates of gradients in one call: about half an hour on one core."""
_WORTH_PROCESSES = 2.5e8
"""About three seconds of work. Below it, processes are started only for a caller who names a number of workers."""
_UNRESOLVED = 1e-24
_ENTRIES_AT_ONCE = 2**16
_LONE_STEP = 500
"""What Python's own work on a step costs, in coordinates, where runs are taken one at a time."""
_QUICK_STEPS = 200
_QUICK_ENTRIES = 20_000
_WORTH_COMPILING = 1000
"""Steps of a run without chance. NumPy takes so many in less time than it takes to load the kernel."""
_WORTH_COMPILING_RUNS = 2e7
"""The same for all runs with chance, in coordinates of gradients."""
_BALL_ACCURACY = 1e-50
_MINIMISER_ACCURACY = 1e-14
_FLOAT_ACCURACY = 1e-9
"""Of an iterate, relative to the start: in balls, in balls about an x* that is known in floats, and in floats."""
_NUDGE = 1e-13
_DOUBT = 100
"""A long run in floats is doubted by so many times what this nudge of its step does to it."""
_SAMPLED = tuning.Effort(grid=12, valleys=1, points=4, zooms=3, closeness=1)
_EXACT_STEPS = tuning.Effort(grid=200, valleys=4, points=16, zooms=7, closeness=12)
_COSTLY_STEPS = tuning.Effort(grid=32, valleys=2, points=4, zooms=6, closeness=4)
"""For losses on samples, which decide no verdict."""


@dataclass(frozen=True)
class Estimate:
    """For each step size."""

    mean: Array
    error: Array
    """The standard error of the mean."""
    runs: int

    @quietly
    def interval(self, miss: float = 0.05) -> tuple[Array, Array]:
        """A t interval for the logarithm of the mean, which suits errors that are positive and skewed."""
        reach = np.nan_to_num(scipy.special.stdtrit(max(self.runs - 1, 1), 1 - miss / 2) * self.error / self.mean)
        return self.mean * np.exp(-reach), self.mean * np.exp(reach)


@dataclass(frozen=True)
class _Moments:
    """Of the errors of some runs, for each iterate that the output looks at and each step size."""

    runs: int
    mean: Array
    spread: Array
    """The sum of squared deviations from the mean."""

    def joined(self, other: "_Moments") -> "_Moments":
        runs = self.runs + other.runs
        shift = other.mean - self.mean
        spread = self.spread + other.spread + shift**2 * self.runs * other.runs / runs
        return _Moments(runs, self.mean + shift * other.runs / runs, spread)


@dataclass(frozen=True)
class Sampler(Engine):
    runs: int = RUNS
    seed: tuple[int, ...] = (0,)
    workers: int | None = None
    as_stored: bool = False
    """Whether to draw as NumPy does, on which stored witnesses rest. The kernel draws other numbers."""

    def obstacle(self) -> None:
        """It takes any run. Sizes past its limits are refused with their remedy."""

    @property
    def random(self) -> bool:
        shuffled = self.run.algorithm.in_turn and not self.instance.identical
        noisy = self.instance.sigma > 0 or self._has_samples
        return noisy or self.run.sampled is not None or self.behaviour.draws or shuffled

    @property
    def _has_samples(self) -> bool:
        return self.instance.nu > 0 or self.instance.scatter is not None

    @property
    def quick(self) -> bool:
        return not self.random and self.run.steps <= _QUICK_STEPS and self.run.steps * self._width <= _QUICK_ENTRIES

    @property
    def _width(self) -> int:
        """The entries of one run's iterates."""
        side_by_side = self.random and not self.run.algorithm.in_turn
        return (self.instance.M if side_by_side else self.instance.listed) * self.instance.d

    @property
    def work(self) -> float:
        """The coordinates of gradients in one run."""
        # A heavy-tailed mini-batch is drawn sample by sample.
        drawn = self.run.K if self.run.noise == "heavy-tailed" and self.run.local_steps == 1 else 1
        width = self._width if self.behaviour.draws_for_each_run else max(self._width, _LONE_STEP)
        return float(width * self.run.steps * drawn * self.instance.gradient_cost)

    @property
    def in_the_kernel(self) -> bool:
        run = self.run
        if self.random and (self.as_stored or self._has_samples or run.output == "best"):
            return False
        long = self.work * self.runs > _WORTH_COMPILING_RUNS if self.random else run.steps > _WORTH_COMPILING
        return long and compiled.takes(run) and compiled.takes_losses(self.instance.losses, self.instance.d)

    def _plan(self, eta: Array, start: Array) -> stepping.Plan:
        step = eta.item() if eta.size == 1 else eta[:, None, None]
        copies = self.instance.copies if self.random or self.run.algorithm.in_turn else 1
        return stepping.Plan(self.run, step, start, copies, self.behaviour.reads_round)

    def _chance(self, seed: tuple[int, ...]) -> stepping.Chance:
        instance = self.instance
        noise, order, dice, drawn = (np.random.Generator(np.random.SFC64([*seed, stream])) for stream in range(4))
        deviations = instance.sigma * np.sqrt(instance.noise_shares)
        source = Source(self.run.noise, deviations, noise) if instance.sigma else None
        samples = Samples(drawn, instance.nu, instance.scatter) if self._has_samples else None
        return stepping.Chance(source, order, dice if self.behaviour.draws else None, samples)

    def _compiled_errors(self, eta: Array, runs: int, seed: tuple[int, ...]) -> Array:
        instance = self.instance
        problem = compiled.Problems(
            self.run,
            instance.losses,
            start=instance.x0[None],
            deviations=instance.sigma * np.sqrt(instance.noise_shares)[None],
            machines=np.array([instance.M if self.random or self.run.algorithm.in_turn else instance.listed]),
        )
        return compiled.errors(problem, eta[None], runs, seed)

    def _errors(self, eta: Array, runs: int, seed: tuple[int, ...]) -> Array:
        """(iterates that the output looks at, step sizes, runs)."""
        if self.in_the_kernel:
            return self._compiled_errors(eta, runs, seed)
        start = np.tile(self.instance.x0, (1, 1, len(eta), runs, 1))
        return stepping.errors(self._plan(eta, start), self.instance.losses, self._chance(seed))

    @quietly
    def _batch(self, eta: Array, runs: int, seed: tuple[int, ...]) -> _Moments:
        # A method that draws would draw afresh for each step size in an array, so it gets them one at a time.
        at_once = 1 if self.behaviour.draws else max(1, _ENTRIES_AT_ONCE // (runs * self._width))
        means = []
        spreads = []
        for first in range(0, len(eta), at_once):
            errors = self._errors(eta[first : first + at_once], runs, seed)
            mean = errors.mean(axis=2, keepdims=True)
            means.append(mean[..., 0])
            spreads.append(((errors - mean) ** 2).sum(axis=2))
        return _Moments(runs, np.concatenate(means, axis=1), np.concatenate(spreads, axis=1))

    def _all_batches(self, eta: Array) -> _Moments:
        runs = self.runs
        most = MOST_RUNS_AT_ONCE if self.behaviour.draws_for_each_run else 1
        size = max(1, min(most, _ENTRIES_AT_ONCE // self._width))
        batches = ((min(size, runs - first), (*self.seed, first)) for first in range(0, runs, size))
        # In NumPy, threads share Python's lock, which leaves them little faster than one. The kernel lets go of it.
        # Processes take a second to start.
        worth_it = self.workers is not None or self.work * runs * len(eta) > _WORTH_PROCESSES
        backend = "loky" if worth_it and parent_process() is None and not self.in_the_kernel else "threading"
        from joblib import Parallel, cpu_count, delayed

        from ratecheck.workers import end_with

        workers = min(self.workers or cpu_count(), math.ceil(runs / size))
        pool = Parallel(workers, backend=backend, return_as="generator", initializer=end_with, initargs=(os.getpid(),))
        total: _Moments = reduce(_Moments.joined, pool(delayed(self._batch)(eta, *batch) for batch in batches))
        return total

    @quietly
    def estimate(self, eta: Array) -> Estimate:
        runs = self.runs if self.random else 1
        self._check_size(runs * len(eta))
        total = self._all_batches(eta) if self.random else self._batch(eta, 1, (*self.seed, 0))
        mean = np.where(np.isnan(total.mean), np.inf, total.mean)  # Divergence ends in inf - inf.
        mean[:, ~is_valid(self.run, eta)] = np.nan
        best = mean.argmin(axis=0), np.arange(len(eta))
        return Estimate(mean[best], np.sqrt(total.spread[best] / max(runs - 1, 1) / runs), runs)

    def _check_size(self, runs: int) -> None:
        work = self.work * runs
        keeps_every_error = self.run.output == "best" and not self.in_the_kernel
        most_steps = MOST_STEPS // (100 if keeps_every_error else 1)
        if self.run.steps > most_steps or work > MOST_WORK or self._width > MOST_ENTRIES:
            raise InputError(
                f"sampling this takes {self.run.steps:.3g} steps and {work:.3g} gradient "
                f"coordinates, {self._width:.3g} at a time. "
                f"The limits are {most_steps:.0e}, {MOST_WORK:.0e} and {MOST_ENTRIES:.0e}. Lower K, R, M or the runs."
            )

    @quietly
    def log_errors(self, eta: Array) -> Array:
        return np.log(self.estimate(eta).mean)

    @quietly
    def simulation(self, eta: Array) -> Simulation:
        found = self.estimate(eta.ravel())
        return Simulation.of(eta, found.mean, np.log10(found.mean), "sample", found.interval(), found.runs)

    @quietly
    def best_step(self, largest: float | None = None, thorough: bool = True) -> tuple[float, float]:
        """All step sizes see the same noise."""
        instance = self.instance
        high = largest or 2 / instance.H
        if self.run.discount > 0:
            high = min(high, 0.9995 / self.run.discount)  # Just short of where the weights vanish.
        # Below `low`, neither the curvature nor the clients' pull moves the iterate by much of its distance from x*.
        distance = float(np.linalg.norm(instance.x0 - instance.losses.minimiser)) or 1.0
        pull = float(np.abs(instance.gradients(instance.x0)).max()) + instance.sigma / math.sqrt(self.run.steps)
        low = (1e-2 if self.random else 1e-9) * min(high, 1 / ((instance.H + pull / distance) * self.run.steps))
        steps = tuning.Steps(np.array([low]), np.array([high]), np.array([[1 / instance.H, low * 1e-9]]))
        effort = _SAMPLED if self.random else _EXACT_STEPS if instance.gradient_cost == 1 else _COSTLY_STEPS
        least, step = tuning.best_step(lambda eta: self.log_errors(eta[0])[None], steps, effort)
        # Real steps in floats stall near the optimum. The best error may then be far lower than any that was seen.
        stalled = not self.random and least[0] < np.log(_UNRESOLVED * self.initial_error)
        return -math.inf if stalled else float(least[0]), float(step[0])

    @property
    def initial_error(self) -> float:
        measure = "dist2" if self.run.measure == DRIFT else self.run.measure
        return float(self.instance.losses.measure(measure, self.instance.x0[None, None, None])[0, 0])

    def _in_floats(self, eta: float) -> arb:
        """Rounding moves an iterate by a share of the furthest that the start or a client's optimum lies from x*."""
        instance = self.instance
        error, nudged = map(float, self.estimate(eta * np.array([1, 1 - _NUDGE])).mean)
        furthest = float(np.abs(np.vstack([instance.x0, instance.optima]) - instance.losses.minimiser.ravel()).max())
        blur = weight_of(self.run.measure, instance.H) * (_FLOAT_ACCURACY * furthest) ** 2
        radius = 2 * math.sqrt(abs(error) * blur) + blur + _DOUBT * abs(nudged - error)
        return arb(error, radius) if math.isfinite(radius) else arb.nan()

    @quietly
    def confirmed(self, eta: float) -> arb:
        """In high precision, unless the run is too long for that or the method's own code insists on floats."""
        assert not self.random
        instance = self.instance
        if self.run.steps > MOST_PRECISE_STEPS:
            return self._in_floats(eta)
        with ctx.workprec(BITS):
            if self.behaviour.takes_balls:
                smooth = isinstance(instance, Smooth)
                losses = instance.precise_losses() if isinstance(instance, Smooth) else instance.losses.each(balls)
                plan = self._plan(np.array([arb(eta)], dtype=object), balls(instance.x0)[None, None, None, None])
                # Balls would swell at each step, so only their midpoints are kept, and digits are held back for that.
                errors = stepping.errors(replace(plan, tidy=balls), losses, self._chance((0,))).ravel()
                error = min(map(arb, errors), key=float)
                accuracy = _BALL_ACCURACY if smooth else _MINIMISER_ACCURACY
            else:
                error = arb(float(self.estimate(np.array([eta])).mean[0]))
                accuracy = _FLOAT_ACCURACY
            # An iterate that is off by `accuracy` times the initial distance moves a squared error by this much.
            initial = self.initial_error
            return error + arb(0, 1) * accuracy * ((abs(error) * initial).sqrt() + accuracy * initial + abs(error))
