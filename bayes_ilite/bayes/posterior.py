"""The stored draws, and the beliefs that they imply at any step."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_ilite.bayes.bridge import Bridge
from bayes_ilite.bayes.epochs import Epochs
from bayes_ilite.bayes.latent import believed, true_means
from bayes_ilite.learner.beliefs import Beliefs
from bayes_ilite.learner.learner import Learner
from bayes_ilite.learner.parameters import Parameters, natural
from bayes_ilite.learner.probabilities import log_probabilities
from bayes_ilite.logs.action_log import ActionLog

_VALUES_AT_ONCE = 2_000_000


@dataclass(frozen=True, eq=False)
class Posterior:
    """`latent` (slot), `values` (subject, parameter) and `shared` (coordinate) each start with (chain, draw).

    `exact_means` are (epoch, arm) means, up to a shift, where exact probabilities leave no doubt.
    """

    log: ActionLog
    learner: Learner
    epochs: Epochs
    latent: np.ndarray
    values: np.ndarray
    shared: np.ndarray
    exact_means: np.ndarray | None
    bridge_seed: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.latent.shape[0], self.latent.shape[1]

    @property
    def n_draws(self) -> int:
        return self.shape[0] * self.shape[1]

    def numbers(self, episode: int) -> Parameters:
        """(draw, ...) parameters of the episode's subject."""
        return self._numbers[self.log.layout.episode_subject[episode]]

    def true_means(self, episode: int) -> np.ndarray:
        """(draw, arm)."""
        slots = episode * self.log.n_arms + np.arange(self.log.n_arms)
        return true_means(self._beliefs, self.numbers(episode), self._latent_at(slots).T)

    def means(self, steps: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """For sorted steps, a few at a time: their episode and the learner's (step, draw, arm) means, up to a shift."""
        log = self.log
        batches = log.layout.batch_of_steps(steps)
        pulls = log.layout.known_before(batches, self.learner.delay)
        episodes, firsts = np.unique(log.layout.episode_of(batches), return_index=True)
        for episode, first, last in zip(episodes.tolist(), firsts, [*firsts[1:], len(steps)], strict=True):
            bridges = [self._bridge(episode, arm) for arm in range(log.n_arms)]
            for part in self._parts(first, last):
                latent = np.stack([bridge.at(pulls[part, arm]) for arm, bridge in enumerate(bridges)], axis=-1)
                means = believed(self._beliefs, self.numbers(episode), pulls[part, None], latent, for_policy=False)[0]
                if self.exact_means is not None:
                    epoch = np.maximum(np.searchsorted(self.epochs.first_batch, batches[part], side="right") - 1, 0)
                    same = (self.epochs.low[self.epochs.slot_of[epoch]] == pulls[part]).all(axis=1)
                    same &= self.epochs.episode[self.epochs.slot_of[epoch, 0]] == episode
                    means[same] = self.exact_means[epoch[same], None]
                yield episode, means

    def epoch_log_probabilities(self, epochs: np.ndarray, draws: slice = slice(None)) -> np.ndarray:
        """(epoch, draw, arm) ln q, as the likelihood has it."""
        rule, subjects, found = self.learner._rule(self.log.n_arms), self.log.layout.episode_subject, []
        values, latent = (array.reshape(self.n_draws, *array.shape[2:])[draws] for array in (self.values, self.latent))
        for part in self._parts(0, len(epochs)):
            slots = self.epochs.slot_of[epochs[part]]
            numbers = natural(values[:, subjects[self.epochs.episode[slots[:, 0]]]])
            pulls = self.epochs.pulls[slots]
            mean, sd = believed(self._beliefs, numbers, pulls, latent[:, slots].astype(float), for_policy=True)
            found.append(log_probabilities(rule, mean, sd, numbers.lapse[..., 0]).transpose(1, 0, 2))
        return np.concatenate(found)

    def _parts(self, first: int, last: int) -> list[slice]:
        per_step = self.n_draws * self.log.n_arms ** (1 if self.learner.prior_covariance is None else 2)
        size = max(1, _VALUES_AT_ONCE // per_step)
        return [slice(start, min(start + size, last)) for start in range(first, last, size)]

    @cached_property
    def _beliefs(self) -> Beliefs:
        return Beliefs(self.learner, self.log.arms)

    @cached_property
    def _numbers(self) -> list[Parameters]:
        values = self.values.reshape(self.n_draws, *self.values.shape[2:])
        return [natural(values[:, subject]) for subject in range(values.shape[1])]

    def _latent_at(self, slots: np.ndarray) -> np.ndarray:
        return self.latent.reshape(self.n_draws, -1)[:, slots].T.astype(float, order="C")

    def _bridge(self, episode: int, arm: int) -> Bridge:
        epochs = self.epochs
        first, last = epochs.cell_starts[episode : episode + 2]
        cells = first + np.flatnonzero(epochs.arm[first:last] == arm)
        latent = self._latent_at(np.append(episode * self.log.n_arms + arm, cells))
        total = int(self.log.layout.episode_pulls[episode, arm])
        return Bridge(
            (self.bridge_seed, episode, arm),
            latent[0],
            epochs.low[cells],
            epochs.high[cells],
            latent[1:],
            total,
        )
