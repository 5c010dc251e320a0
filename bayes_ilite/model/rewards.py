"""The law of the hidden rewards given the known ones, with true means that may drift.

Everything is by entry of a ledger, and on the latent values' scale, where one reward's noise is 1. An arm's true mean
θ starts from its prior, and gains the variance q from one entry to the next. A filter runs back through the known
rewards, so that given all of those

    θ = carry · (θ before) + shift + noise of variance carry · q.

A Kalman filter then runs forward through the hidden ones. Each entry's average is its forecast plus an innovation,
so the only true means that are latent values are those at the start.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayes_ilite.arrays import xp
from bayes_ilite.compiled.data import data
from bayes_ilite.learner.kernels.running import running
from bayes_ilite.learner.memory import Memory
from bayes_ilite.learner.parts import Beliefs, Values


class _GivenKnown(NamedTuple):
    carry: Any
    shift: Any
    q: Any
    log_density: Any


class Innovations(NamedTuple):
    """An innovation's weight in its entry's average, and in the forecasts after it; and the variance left in θ."""

    own: Any
    lasting: Any
    left: Any


def _running_back(*arrays: Any) -> Any:
    return running(*(values[..., ::-1] for values in arrays))[..., ::-1]


@dataclass(frozen=True, eq=False)
class Rewards:
    """`values` have a row for each of the episodes in the memory's ledger, or one for all."""

    beliefs: Beliefs
    values: Values
    memory: Memory
    beside: Any = None

    def _data(self, values: np.ndarray) -> Any:
        return data(1.0 * values, self.beside)

    @cached_property
    def drift(self) -> Any:
        """The variance gained at each update."""
        if "world_drift" not in self.values:
            return 0.0
        return self.memory.by_entry(self.beliefs.latent_variance(self.values, self.values["world_drift"]))

    @cached_property
    def given_known(self) -> _GivenKnown:
        ledger, beliefs, by_entry = self.memory.ledger, self.beliefs, self.memory.by_entry
        opens, known = self._data(ledger.opens), self._data(ledger.known)
        q = opens * by_entry(beliefs.world_prior(self.values).sd ** 2) + self._data(ledger.elapsed) * self.drift
        if not ledger.known.any():
            return _GivenKnown(self._data(np.ones(len(ledger.track))), self._data(0 * ledger.known), q, 0.0)
        track = ledger.track - ledger.track[0]
        usual = (np.bincount(track, ledger.sums) + 0.5) / (np.bincount(track, ledger.known) + 1)
        average = self._data(beliefs.measured(ledger.sums / np.maximum(ledger.known, 1), usual[track]))
        seen, noise, within = average - by_entry(beliefs.origin(self.values)), beliefs.noise_sd(self.values), 0.0
        if noise is not None:
            noise = by_entry(noise)
            seen = seen / noise
            within = -self._data(ledger.rows) * xp.log(noise) - self._data(ledger.scatter) / (2 * noise**2)
        # What this entry's rewards and the later ones say of the θ before: its precision, then that times the mean.
        continues = self._data(np.append(~ledger.opens[1:], False))
        carry = 1 - q * _running_back(continues, known, q)
        said = _running_back(carry * continues, carry * known * seen)
        return _GivenKnown(carry, q * said, q, (xp.log(carry) + q * said**2 / carry - known * seen**2) / 2 + within)

    @cached_property
    def carry(self) -> Any:
        """0 where a track opens."""
        return self.given_known.carry * self._data(~self.memory.ledger.opens)

    @cached_property
    def innovations(self) -> Innovations:
        """An opening entry's innovation is that of θ itself."""
        ledger, gained = self.memory.ledger, self.given_known.carry * self.given_known.q
        hidden, drawn = self._data(ledger.hidden), self._data(ledger.opens | (ledger.hidden > 0))
        left = running(self.carry**2, gained * self._data(~ledger.opens), hidden)
        before = left / (1 - hidden * left) + gained * self._data(ledger.opens)
        own = xp.sqrt(before + self._data(~ledger.opens / np.maximum(ledger.hidden, 1)))
        return Innovations(drawn * own, drawn * before / own, left)

    def drawn(self, standard: Any) -> tuple[Any, Any]:
        """From an innovation for each entry: the hidden rewards' averages, and θ's mean given all rewards so far."""
        own, lasting, _ = self.innovations
        expected = running(self.carry, self.given_known.shift + lasting * standard)
        return expected + (own - lasting) * standard, expected
