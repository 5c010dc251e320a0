"""Memory: the weighted totals that a learner holds as it goes through a ledger."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_ilite.arrays import is_symbolic, xp
from bayes_ilite.compiled.data import data
from bayes_ilite.learner.fading import Fading
from bayes_ilite.learner.kernels.running import running
from bayes_ilite.logs.ledger import Ledger, Recall


@dataclass(frozen=True, eq=False)
class Memory:
    """Arrays *by entry* are (entry,), or (draw, entry) if `by_draw`. `fading` has a row an episode, or one for all."""

    ledger: Ledger
    fading: Fading
    by_draw: bool = False

    def by_entry(self, value: Any) -> Any:
        """From one of the parts' `values`."""
        ledger = self.ledger
        value = xp.moveaxis(value, 0, 1) if value.ndim == 3 else value
        whole = value * data(np.ones((len(ledger.episodes), ledger.arms)), value)
        by_track = whole.reshape((len(whole), -1)) if whole.ndim == 3 else whole.ravel()
        return by_track[..., data(ledger.track - ledger.track[0], by_track)]

    @cached_property
    def _fading(self) -> Fading:
        return Fading(*(None if rate is None else self.by_entry(rate) for rate in self.fading))

    @cached_property
    def weights(self) -> tuple[Any, Any]:
        """By entry: of the arm's past, and of each new reward."""
        ledger, rates = self.ledger, self._fading
        kept, gain = rates.weights(data(ledger.elapsed, rates.an_update), data(ledger.pulls, rates.a_pull))
        return kept * data(1.0 - ledger.opens, kept), gain

    def total(self, amounts: np.ndarray) -> Any:
        """By entry: the weighted total of the track's amounts so far."""
        kept, gain = self.weights
        return running(kept, gain * data(amounts, kept))

    def picked(self, by_entry: Any, recall: Recall) -> Any:
        """(choice, arm), or (choice, draw, arm)."""
        if is_symbolic(by_entry):
            return by_entry[data(recall.entry.ravel(), by_entry)].reshape((-1, data(self.ledger.arms, by_entry)))
        return np.atleast_2d(by_entry)[:, recall.entry].swapaxes(0, 1) if self.by_draw else by_entry[recall.entry]

    def held(self, totals: list[Any], recall: Recall) -> list[Any]:
        """What is left of these totals at the choices."""
        found = [self.picked(total, recall) for total in totals]
        if self.fading.an_update is None:
            return found
        rate = self.picked(self._fading.an_update, recall)
        left = Fading(rate).after(data(recall.age[:, None] if self.by_draw else recall.age, rate))
        return [left * total for total in found]
