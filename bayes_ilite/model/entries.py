"""The hidden rewards, with a latent value for each entry of the ledger that has any.

This serves a learner that forgets, true means that drift, and rewards that are partly known. A learner's sum of
rewards is that of the known ones, plus the hidden ones' weight times their weighted average, which is the
arm's latent value.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_ilite import limits
from bayes_ilite.compiled.data import data
from bayes_ilite.errors import InputError
from bayes_ilite.learner.kernels.running import running
from bayes_ilite.learner.memory import Memory
from bayes_ilite.learner.parts import Values, WorldPrior
from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.logs.ledger import Ledger, Recall
from bayes_ilite.model.epochs import Epochs, require_room
from bayes_ilite.model.hidden import Hidden, Tallies
from bayes_ilite.model.paths import Paths, paths_with
from bayes_ilite.model.rewards import Rewards

_NO_WEIGHT = 1e-30


def slot_entries(ledger: Ledger) -> np.ndarray:
    """Each slot's entry: the openings, then each episode's hidden rewards from its last batch to its first."""
    hidden = np.flatnonzero(ledger.hidden)
    order = np.lexsort((-ledger.batch[hidden], ledger.track[hidden] // ledger.arms))
    return np.append(ledger.starts[:-1], hidden[order])


def latest_slots(ledger: Ledger) -> np.ndarray:
    """By entry: its slot, or else the last one before it."""
    entries, slots = slot_entries(ledger), np.full(len(ledger.track), -1)
    slots[entries] = np.arange(len(entries))
    return slots[np.maximum.accumulate(np.where(slots < 0, 0, np.arange(len(slots))))]


def entry_epochs(log: ActionLog, ledger: Ledger, evidence: np.ndarray, delay: int) -> Epochs:
    """An epoch for each batch and offer with a row that is `evidence`."""
    if (longest := np.diff(ledger.starts[:: log.n_arms]).max() - log.n_arms) > limits.ENTRIES:
        raise InputError(
            f"forgetting, drift and known rewards take a value for each pull, or each batch and arm. An episode here "
            f"has {longest:,}, past the limit of {limits.ENTRIES:,}; give the log in batches, or fit its first "
            f"{limits.ENTRIES:,} pulls. A later part cannot be fitted on its own"
        )
    starts = log.layout.piece_starts[:-1]
    starts = starts[np.logical_or.reduceat(evidence, starts)]
    require_room(len(starts), log.n_arms)
    batches, entries = log.layout.batch_of(starts), slot_entries(ledger)
    slot_of = latest_slots(ledger)[ledger.recall(log.layout.episode_of(batches), batches, delay).entry]
    so_far = running(~ledger.opens, ledger.hidden)[entries].astype(np.int64)
    episode, arm = np.divmod(ledger.track[entries], log.n_arms)
    return Epochs(starts, slot_of, episode, arm, so_far, so_far)


@dataclass(frozen=True, eq=False)
class Entries(Hidden):
    """`episodes` may narrow it to a range of them, for draws."""

    episodes: tuple[int, int] | None = None

    @cached_property
    def _span(self) -> slice:
        return slice(0, None) if self.episodes is None else self.setting.ledger.span(*self.episodes)

    @cached_property
    def rewards(self) -> Rewards:
        setting, parts = self.setting, self.setting.learner.parts
        ledger = setting.ledger if self.episodes is None else setting.ledger[self._span]
        values = setting.values(self.parameters, ledger.episodes, self.beside)
        return Rewards(parts.beliefs, values, Memory(ledger, parts.fading(values), self.by_draw), self.beside)

    @cached_property
    def _totals(self) -> dict[str, Any]:
        """By entry, as the learner weighs them."""
        memory = self.rewards.memory
        amounts = {"pulls": memory.ledger.pulls, "known": memory.ledger.sums, "hidden": memory.ledger.hidden}
        if not memory.ledger.known.any():
            del amounts["known"], amounts["hidden"]
        elif not memory.ledger.hidden.any():
            del amounts["hidden"]
        return {name: memory.total(values) for name, values in amounts.items()}

    @cached_property
    def _newest(self) -> Any:
        """By entry: its share of the weight on the track's hidden rewards so far."""
        ledger, gain = self.rewards.memory.ledger, self.rewards.memory.weights[1]
        weight = self._totals.get("hidden", self._totals["pulls"])
        share = gain * data(ledger.hidden, weight) / (weight + _NO_WEIGHT) + data(1.0 * ledger.opens, weight)
        return data(share, self.beside)

    @cached_property
    def _effective(self) -> Any:
        """By entry: how many equally weighted rewards would give as steady an average as the hidden ones do."""
        pulls = data(np.maximum(self.rewards.memory.ledger.hidden, 1), self.beside)
        return 1 / running((1 - self._newest) ** 2, self._newest**2 / pulls)

    def drawn(self, standard: Any) -> tuple[Any, Any]:
        """By entry, from (..., slot) standard normals: the latent values, and the true means' expected ones."""
        averages, expected = self.rewards.drawn(standard[..., data(self.setting.entry_slots[self._span], standard)])
        return running(1 - self._newest, self._newest * averages), expected

    def recalled(self, recall: Recall, values: Values, latent: Any) -> Tallies:
        """From the latent values at these choices."""
        memory, beliefs, recall = self.rewards.memory, self.rewards.beliefs, self._within(recall)
        totals = memory.held(list(self._totals.values()), recall)
        held = {name: data(total, self.beside) for name, total in zip(self._totals, totals, strict=True)}
        if not memory.ledger.hidden.any():
            return Tallies(values, held["pulls"], held.get("known", held["pulls"]))
        # Successes lie between none and all, which matters where they are few.
        pulls = 1.0 if beliefs.noise_sd(values) is not None else memory.picked(self._effective, recall)
        sums = held.get("hidden", held["pulls"]) * beliefs.sums_at(values, pulls, latent) / pulls
        return Tallies(values, held["pulls"], sums + held["known"] if "known" in held else sums)

    def picked(self, by_entry: Any, recall: Recall) -> Any:
        return self.rewards.memory.picked(by_entry, self._within(recall))

    def _within(self, recall: Recall) -> Recall:
        return recall._replace(entry=recall.entry - self._span.start)

    @cached_property
    def world_prior(self) -> WorldPrior:
        """Given the known rewards, and about the mean that those give."""
        ledger, own = self.rewards.memory.ledger, self.rewards.innovations.own
        return WorldPrior(own[data(ledger.starts[:-1], own)].reshape((-1, data(ledger.arms, own))))

    @property
    def paths(self) -> Paths:
        ledger, (own, lasting, _), newest = self.setting.ledger, self.rewards.innovations, self._newest
        entries, carry = slot_entries(ledger), self.rewards.carry
        # Entries without a slot pass the forecast on.
        follows_a_slot = np.append(True, (ledger.opens | (ledger.hidden > 0))[:-1])
        carry = running(carry * ~follows_a_slot, carry * follows_a_slot)
        weights = 1 - newest, newest * carry, newest * own, carry, lasting
        return paths_with(self.setting.epochs, *(weight[entries] for weight in weights))

    def latent(self, x: Any) -> Any:
        return self.from_standard(self.prior.standardise(x))

    def from_standard(self, standard: Any) -> Any:
        return self.picked(self.drawn(standard)[0], self.setting.recall)

    def tallies(self, latent: Any, epochs: Any = slice(None)) -> Tallies:
        return self.recalled(Recall(*(values[epochs] for values in self.setting.recall)), self.values(epochs), latent)

    def stored(self, standard: np.ndarray) -> np.ndarray:
        """The standard normals themselves."""
        return standard

    def standard(self, stored: np.ndarray) -> np.ndarray:
        return stored

    def log_known(self) -> Any:
        ledger, terms = self.rewards.memory.ledger, self.rewards.given_known.log_density
        return terms if self.beside is not None else np.add.reduceat(terms, ledger.starts[: -1 : ledger.arms], axis=-1)
