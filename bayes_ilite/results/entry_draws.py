"""Draws of a model with a latent value for each entry, as the learner's tallies in any batch."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_ilite.learner.parts import Values
from bayes_ilite.model.entries import Entries
from bayes_ilite.model.hidden import Tallies


@dataclass(frozen=True, eq=False)
class EntryDraws:
    """`entries` is for a range of episodes, and `standard` is (draw, slot)."""

    entries: Entries
    standard: np.ndarray

    def covers(self, first: int, last: int) -> bool:
        episodes = self.entries.rewards.memory.ledger.episodes
        return bool(episodes[0] <= first and last <= episodes[-1])

    @cached_property
    def _drawn(self) -> tuple[np.ndarray, np.ndarray]:
        return self.entries.drawn(self.standard)

    def in_batches(self, batches: np.ndarray, values: Values) -> Tallies:
        setting = self.entries.setting
        recall = setting.ledger.recall(setting.log.layout.episode_of(batches), batches, setting.learner.delay)
        latent = None if setting.all_known else self.entries.picked(self._drawn[0], recall)
        found = self.entries.recalled(recall, values, latent)
        return found._replace(sums=np.broadcast_to(found.sums, (len(batches), len(self.standard), setting.log.n_arms)))

    def true_latent(self, episode: int, at_start: bool, seed: int) -> np.ndarray:
        """(draw, arm) latent values of the true means, in the episode's first or last batch."""
        rewards, log = self.entries.rewards, self.entries.setting.log
        ledger, expected = rewards.memory.ledger, self._drawn[1]
        tracks = (episode - ledger.episodes[0]) * log.n_arms + np.arange(log.n_arms)
        if at_start or "world_drift" not in rewards.values:
            return expected[:, ledger.starts[tracks]]
        last = ledger.starts[tracks + 1] - 1
        since = log.episode_starts[episode + 1] - 1 - ledger.batch[last]
        sd = np.sqrt(rewards.innovations.left[..., last] + since * rewards.drift[..., last])
        return expected[:, last] + sd * np.random.default_rng([seed, episode]).standard_normal(expected[:, last].shape)
