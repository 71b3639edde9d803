"""What the batches of the local setting share: their run, and where its best step lies."""

from collections.abc import Mapping

import numpy as np

from ratecheck.algorithms import algorithm_named
from ratecheck.engines.behaviour import behaviour_of
from ratecheck.engines.closed_form.request import request_for
from ratecheck.engines.run import Run
from ratecheck.engines.tuning import Steps
from ratecheck.numerics import Array
from ratecheck.problems.base import Instance
from ratecheck.problems.clients import Clients
from ratecheck.problems.repeated import Repeated
from ratecheck.settings.base import Batch, Question
from ratecheck.settings.local.requested import convexity, has_value, is_widened, requested
from ratecheck.settings.local.run_constants import within_G

_LOGARITHMS = (3, 40, 600)
"""A curvature a is learnt once eta a times the number of steps passes a logarithm: a small one, a large one, or that of
an error at the end of a ray."""
_FEWEST_ABSENT = 5e-13
"""As a share of M. Below it, a bound's 1 - S/M is lost in the rounding of their logarithms."""
_STILL = 1e-4
"""A step that changes the gap by at most this share leaves the error at its initial value."""


class RunBatch(Batch):
    def __init__(self, question: Question, constants: Mapping[str, Array]) -> None:
        self.question = question
        self.algorithm = algorithm_named(question.algorithm)
        self.behaviour = behaviour_of(self.algorithm)
        # Counts are floats here, as they are along rays.
        self.constants = {name: np.asarray(value, dtype=float) for name, value in constants.items()}

    def run(self, parameters: Mapping[str, Array]) -> Run:
        """With an entry for each instance in each of its arrays."""
        drawn = self.question.draws_machines and np.any(parameters["S"] < parameters["M"])
        run = Run(
            self.algorithm,
            K=parameters["K"],
            R=parameters["R"],
            M=parameters["M"],
            H=self.constants["H"],
            mu=self.constants[convexity(self.question)],
            measure=self.question.measure,
            output=str(self.question.output),
            own={name: parameters[name] for name in self.question.method_parameters},
            sampled=np.minimum(parameters["S"], parameters["M"]) if drawn else None,
        )
        return run.following(self.question.course, {**self.constants, **parameters})

    def proposed(self, name: str, coordinate: Array, earlier: Mapping[str, Array]) -> Array | None:
        if name != "S" or "M" not in earlier:
            return None
        M = earlier["M"]
        # The smaller of S and M - S is the one that is rounded. At least one machine sits out, unless none is to.
        few_absent = M - np.maximum(np.round(M / (1 + 1 / coordinate)), coordinate > 0)
        S = np.maximum(np.where(coordinate < 1, few_absent, np.round(M / (1 + coordinate))), 1)
        return np.where((coordinate > 0) & (np.maximum(coordinate, 1 / M) < _FEWEST_ABSENT), np.nan, S)

    def stored(self, index: int, parameters: Mapping[str, float]) -> Instance:
        instance = self.instance(index, parameters)
        assert isinstance(instance, Clients)
        if is_widened(self.question) and self.constants["d"][index] > instance.d:
            instance = Repeated(instance, round(self.constants["d"][index] / instance.d))
        return instance.with_beta(self.constants["beta"][index]) if "beta" in self.constants else instance

    def admits(self, parameters: Mapping[str, Array]) -> Array:
        asked = requested(self.question)
        tests = [has_value(name, self.constants[name]) for name in asked]
        if "G" in asked:
            tests.append(within_G(self.question, self.constants, parameters))
        return np.asarray(np.all(tests, axis=0))

    def slow_curvatures(self, parameters: Mapping[str, Array]) -> list[Array]:
        """Curvatures other than mu that may set the pace."""
        return []

    def steps(self, parameters: Mapping[str, Array]) -> Steps:
        run = self.run(parameters)
        sigma = self.constants["sigma"]
        mu = np.maximum(run.mu, 1e-100)
        ones = np.ones_like(mu)
        server_step = None
        if self.behaviour.has_server_step:
            server_step = request_for(run, ones[:, None], ones).server_step
        # The shared point moves as if by this many steps of size eta.
        steps = run.steps * (1 if server_step is None else server_step)

        machines = run.M if run.sampled is None else run.sampled
        small, *large = _LOGARITHMS
        likely = [
            ones,
            2 / (1 + mu + 1e-9),  # Balances the steepest and the flattest direction.
            *(each / (mu * steps) for each in large),
            np.sqrt(machines * run.K * run.R) / (steps * sigma),  # Balances the start against the noise.
            *(small / (curvature * steps) for curvature in [mu, *self.slow_curvatures(parameters)]),
        ]
        if server_step is not None:
            likely.append(1 / (server_step * run.local_steps))  # Half of the largest step at which a round is stable.
        most_steps = np.maximum(steps, run.steps)
        movement = most_steps * (1 + self.constants["zeta_g"]) + most_steps / np.sqrt(run.steps) * sigma
        low = _STILL * self.constants["Delta"] / movement
        if run.own and not self.behaviour.plain:
            # A method's own parameter may be a server step, beside which far smaller local steps do best.
            pace = np.max([*run.own.values(), ones], axis=0)
            likely += [step / pace for step in (*likely, 1 / run.K)]
            low = low / pace
        return Steps(low, 2 * ones, np.stack(likely, axis=1))


def within_weights(run: Run, eta: Array, logs: Array) -> Array:
    """Log errors (n, steps), with NaN at the steps that make the weights of the iterates meaningless."""
    if run.output != "weighted":
        return logs
    return np.where(eta * np.reshape(run.discount, (-1, 1)) < 1, logs, np.nan)
