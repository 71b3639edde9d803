"""What a method does, found by running it on a small instance. That decides its engines and its search."""

import math
import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from flint import arb

from ratecheck.algorithms.base import Algorithm, once_for_each_method
from ratecheck.algorithms.parameters import own_parameters
from ratecheck.engines.affine.linear import Block, Linear
from ratecheck.engines.affine.precise import precise_error
from ratecheck.engines.contract import MethodError, NotLinearError, UnexpectedReadError
from ratecheck.engines.plain_steps import plain_steps
from ratecheck.engines.run import Run
from ratecheck.engines.sampling import stepping
from ratecheck.numerics import Array, balls, quietly
from ratecheck.problems.clients import Clients
from ratecheck.problems.constants import CONSTANTS
from ratecheck.problems.quadratic import Quadratic
from ratecheck.problems.repeated import Repeated

TAKEN_NAMES = frozenset(
    {
        *(name for name, constant in CONSTANTS.items() if not constant.on_request),
        *(spelling for constant in CONSTANTS.values() for spelling in constant.spellings),
        *("K", "R", "S", "T", "eta", "step", "kappa", "epsilon", "eps", "e", "pi", "participation"),
        *("instance", "algorithm", "measure", "output", "engine", "runs", "seed", "jobs", "schedule", "noise"),
        "quadratic",
    }
)
"""A parameter of one of these names could not be told from a symbol of a claim, or from an argument of a command."""

_ETA = 0.2
_SMALL_ETA = 1e-4
_UNKNOWN_PACE = 10**9
"""Stands for the change of pace of a method that has not got anywhere yet. Only a far ray can pass it."""
_ROUNDS = 4
_RUNS = 7
"""No other axis of the trial has this length, so a draw that has it is made for each run."""
_WATCHED_RUNS = 50
_SHIFT = 7.0
_AGREEMENT = 1e-9
_NEUTRAL = 1e-6
_WIDE = (2**12, 2**16)
_LEVEL = 1.5
"""A pace that changes by less between those dimensions has levelled off. The fourth root of d changes by 2."""


@dataclass(frozen=True)
class Behaviour:
    reads_round: bool
    draws: bool
    """Whether it reads `state.random`."""
    draws_for_each_run: bool
    """Whether each draw has the shape of a vector. One coin for a whole batch would tie its runs together."""
    takes_balls: bool
    """Whether its steps run in high precision. NumPy's roots and norms insist on floats."""
    why_not_linear: str | None
    """None if affine maps can flow through it, and give what real steps do."""
    plain: bool
    """Whether it is plain local steps and a server step."""
    has_server_step: bool
    """Whether, if so, that step may be another than the plain mean."""
    takes_one_step: bool
    """Whether, if so, a machine takes one local step in a round, whatever K is."""

    @property
    def same_each_round(self) -> bool:
        """Whether every round is one and the same affine map, which can then be squared."""
        return self.why_not_linear is None and not self.reads_round


class _WatchedDice:
    """A generator that notes the shape of each draw."""

    def __init__(self) -> None:
        self._generator = np.random.default_rng(0)
        self.shapes: list[tuple[int, ...]] = []

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def draw(*arguments: Any, **keywords: Any) -> Any:
            drawn = getattr(self._generator, name)(*arguments, **keywords)
            self.shapes.append(np.shape(drawn))
            return drawn

        return draw


def trial_instance(shift: float = 0.0) -> Quadratic:
    hessians = [[[1.0, 0.2], [0.2, 0.5]], [[0.4, -0.1], [-0.1, 0.9]]]
    optima = np.array([[1.0, -2.0], [0.5, 3.0]])
    return Quadratic(hessians, optima + shift, x0=np.array([4.0, 1.0]) + shift)


@dataclass(frozen=True)
class _Probe:
    run: Run
    reads: frozenset[str] = frozenset()
    eta: float = _ETA

    def stepped(self, instance: Clients, dice: _WatchedDice | None = None, precise: bool = False) -> Array:
        """The error of each of a few runs of real steps."""
        start = np.tile(instance.x0, (1, 1, 1, 1 if precise else _RUNS, 1))
        plan = stepping.Plan(self.run, self.eta, start, counts_rounds="round" in self.reads)
        losses = instance.losses
        if precise:
            plan = replace(plan, eta=arb(self.eta), start=balls(start), tidy=balls)
            losses = losses.each(balls)
        dice = (dice or _WatchedDice()) if "random" in self.reads else None
        return stepping.errors(plan, losses, stepping.Chance(None, np.random.default_rng(0), dice)).ravel()


@once_for_each_method
@quietly
def behaviour_of(algorithm: type[Algorithm]) -> Behaviour:
    """Raises InputError, which names the method, if it cannot run or breaks its contract."""
    _check_declarations(algorithm)
    own = {name: each.generic for name, each in own_parameters(algorithm).items()}
    probe = _with_all_that_it_reads(
        _Probe(Run.on(trial_instance(), algorithm, K=3, R=_ROUNDS, own=own)), trial_instance()
    )
    dice = _WatchedDice()
    _check_repeatable(probe, dice)
    why_not_linear = _why_not_linear(probe)
    server_steps = [None] if why_not_linear or probe.reads else _plain_server_steps(probe.run)
    plain = all(step is not None for step in server_steps)
    return Behaviour(
        reads_round="round" in probe.reads,
        draws="random" in probe.reads,
        draws_for_each_run=all(_RUNS in shape for shape in dice.shapes),
        takes_balls=_takes_balls(probe),
        why_not_linear=why_not_linear,
        plain=plain,
        has_server_step=any(step is not None and step != 1 for step in server_steps),
        takes_one_step=plain and all(each.local_steps == 1 for each in _far_apart(probe.run)),
    )


def trial_errors(
    algorithm: type[Algorithm], instance: Clients, eta: float, own: Mapping[str, float], K: int = 3
) -> Array:
    """The squared distance to x* in each of a few short runs of real steps."""
    run = Run.on(instance, algorithm, K=K, R=_ROUNDS, own=own)
    return _with_all_that_it_reads(_Probe(run, eta=eta), instance).stepped(instance)


@once_for_each_method
@quietly
def change_of_pace(algorithm: type[Algorithm]) -> int:
    """By what factor it sets off more slowly, or faster, than gradient descent at the same small step.

    A method that damps its own step has that factor in the constants of its true bounds, however its text spells it.
    So has one that keeps a fixed share of the coordinates, whose pace falls with d until it levels off.
    """
    on_a_line = _pace(algorithm, d=1)
    if not behaviour_of(algorithm).why_not_linear:
        return on_a_line
    wide, wider = (_pace(algorithm, d) for d in _WIDE)
    return max(on_a_line, wider) if wider <= _LEVEL * wide else on_a_line


def _pace(algorithm: type[Algorithm], d: int) -> int:
    instance = Repeated(Quadratic(hessians=[[[1.0]]], optima=[[0.0]], x0=[d**-0.5]), repeats=d)
    steps = Run.on(instance, algorithm, K=1, R=_ROUNDS).steps
    # The squared distance of gradient descent falls by 2 eta in each step.
    progress = 1 - trial_errors(algorithm, instance, _SMALL_ETA, {}, K=1).mean()
    pace = float(progress / (2 * _SMALL_ETA * steps))
    return round(max(pace, 1 / pace)) if 1 / _UNKNOWN_PACE < pace < _UNKNOWN_PACE else _UNKNOWN_PACE


@once_for_each_method
def conserved_vectors(algorithm: type[Algorithm]) -> int:
    """How many mixes of its memories a linear method's round leaves as they are, as SCAFFOLD does c - mean(c_m).

    Nothing damps the rounding of such a quantity. Each coordinate shows as an eigenvalue 1, beside that of the pulls.
    """
    if not (algorithm.memory or algorithm.server_memory):
        return 0
    own = {name: each.generic for name, each in own_parameters(algorithm).items()}
    run = Run.on(trial_instance(), algorithm, K=3, R=_ROUNDS, own=own)
    step = np.full((1, 1, 1), _ETA)
    one_round = Linear(run, step, Block.of(trial_instance(), step), r=1).round(run.local_steps)
    neutral = int(np.sum(np.abs(np.linalg.eigvals(one_round.A[0])) > 1 - _NEUTRAL))
    return math.ceil((neutral - 1) / trial_instance().d)


def _check_declarations(algorithm: type[Algorithm]) -> None:
    for name in ("memory", "server_memory"):
        if isinstance(getattr(algorithm, name), str):
            raise MethodError(algorithm, f"has one string as its {name}", 'Write a tuple, such as ("velocity",).')
    if algorithm.in_turn and (algorithm.memory or algorithm.server_memory):
        raise MethodError(
            algorithm,
            "runs its machines in turn and keeps a memory, but in_turn hands on nothing but the iterate",
            "Drop memory and server_memory, or let the machines run side by side.",
        )
    for name in sorted(own_parameters(algorithm).keys() & TAKEN_NAMES):
        raise MethodError(
            algorithm, f"has a parameter '{name}', and that name already has a meaning", "Give it another name."
        )


def _with_all_that_it_reads(probe: _Probe, instance: Clients) -> _Probe:
    try:
        probe.stepped(instance)
    except UnexpectedReadError as read:
        return _with_all_that_it_reads(replace(probe, reads=probe.reads | {read.name}), instance)
    return probe


def _global_generators() -> tuple[Any, ...]:
    """Their states. A rare event may leave two runs equal, but even an idle draw moves these."""
    legacy: Any = np.random.get_state()
    return random.getstate(), legacy[1].tobytes(), legacy[2]


def _moves_global_generators(probe: _Probe) -> bool:
    """Another thread may draw from them meanwhile, as a Dask worker's does. Only the method does so in every run."""
    for _ in range(_WATCHED_RUNS):
        before = _global_generators()
        probe.stepped(trial_instance())
        if _global_generators() == before:
            return False
    return True


def _check_repeatable(probe: _Probe, dice: _WatchedDice) -> None:
    """One run of a method with dice of its own would pass for its expected error."""
    first = probe.stepped(trial_instance(), dice)
    second = probe.stepped(trial_instance())
    if _moves_global_generators(probe) or not np.array_equal(first, second, equal_nan=True):
        raise MethodError(
            probe.run.algorithm,
            "does not repeat itself: it draws from a generator of its own, or keeps something between calls",
            "Draw from state.random, count with state.round, and keep vectors in memory or server_memory.",
        )


def _takes_balls(probe: _Probe) -> bool:
    try:
        probe.stepped(trial_instance(), precise=True)
    except MethodError:
        return False  # The same steps have just run in floats, so it is the kind of number that they refuse.
    return True


def _why_not_linear(probe: _Probe) -> str | None:
    """The reason goes into the result, since it narrows the search."""
    if "random" in probe.reads:
        return "draws from state.random"
    instance = trial_instance()
    stepped = probe.stepped(instance)[0]
    if not np.isclose(probe.stepped(trial_instance(_SHIFT))[0], stepped, rtol=_AGREEMENT, atol=0):
        return "does not commute with a shift of the origin"
    rounds_differ = "round" in probe.reads
    steps = np.array([_ETA, 1.5 * _ETA])[:, None, None]
    try:
        mapped = Linear(probe.run, steps, Block.of(instance, steps)).error(rounds_differ=rounds_differ)[0]
        exact = float(precise_error(instance, probe.run, _ETA, rounds_differ=rounds_differ))
    except NotLinearError:
        return "is not linear in its vectors"
    except MethodError as error:
        return f"cannot run on affine maps or exact fractions, where it {error.fault}"
    # Steps in turn follow a random order, which maps do not, so the two cannot be compared.
    if not (probe.run.algorithm.in_turn or np.allclose([mapped, exact], stepped, rtol=_AGREEMENT, atol=0)):
        return "treats the coordinates differently, which is not linear in its vectors"
    return None


def _far_apart(run: Run) -> list[Run]:
    return [run, replace(run, K=1, M=1, own={}), replace(run, K=10**9, M=10**9, H=1e3, mu=1e-9)]


def _plain_server_steps(run: Run) -> list[Array | None]:
    """At sizes far apart, since a method may clip its step. None stands where the steps are not plain."""
    eta = np.geomspace(1e-30, 1e3, 12)
    found = [plain_steps(each, eta) for each in _far_apart(run)]
    # A server step that moves with eta would tie the closed form's arrays to the steps that are tried.
    return [plain.server_step if plain and np.ndim(plain.server_step) == 0 else None for plain in found]
