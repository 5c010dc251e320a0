"""The stored draws, and the beliefs that they imply at any step."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from bayes_ilite.learner.offers import offering
from bayes_ilite.learner.parts import Values
from bayes_ilite.model.entries import Entries
from bayes_ilite.model.hidden import Tallies
from bayes_ilite.model.parameters import Parameter, Source
from bayes_ilite.model.problem import Setting
from bayes_ilite.results.bridge import Bridge
from bayes_ilite.results.entry_draws import EntryDraws
from bayes_ilite.results.record import Record
from bayes_ilite.results.variables import dataset

_VALUES_AT_ONCE = 2_000_000


class Believed(NamedTuple):
    """Some steps of one episode: the parts' `values`, (step, 1 or draw, arm) pulls, and (step, draw, arm) others."""

    episode: int
    values: Values
    pulls: np.ndarray
    sums: np.ndarray
    means: np.ndarray


@dataclass(frozen=True, eq=False)
class Posterior(Setting):
    """All that a Fit holds.

    Attributes:
        latent: (chain, draw, slot) values: see Hidden.stored.
        variables: Draws of the model's other variables, by name: the Unknowns and the user's own.
        prior: Prior draws of the user's variables, where there are any.
        statistics: The sampler's, each (chain, draw).
        references: Each episode's reference arm.
        exact_means: (epoch, arm) means, up to a shift, where exact probabilities leave no doubt.
    """

    latent: np.ndarray
    variables: xr.Dataset
    prior: xr.Dataset
    statistics: dict[str, np.ndarray]
    references: np.ndarray
    record: Record
    bridge_seed: int
    exact_means: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.latent.shape[0], self.latent.shape[1]

    @property
    def n_draws(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def sources(self) -> dict[str, Source]:
        return self.unknown_sources | self.record.sources

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """(group, draw, ...) values of the learner's uncertain numbers."""
        return {name: source.parameter(self.variables[source.name].to_numpy()) for name, source in self.sources.items()}

    @property
    def predicts(self) -> bool:
        """Whether the choices' probabilities can be worked out."""
        return self.record.predicts and self.learner.parts.policy.evaluable

    @property
    def replayable(self) -> bool:
        return self.record.replayable and self.learner.parts.policy.evaluable

    @property
    def named_reference(self) -> Any:
        """What to pass as `reference=` to get this fit's."""
        usual = np.array_equal(self.references, self.log.layout.references(None))
        return None if usual else self.log.arms[self.references[0]]

    def values_in(self, episode: int, draws: Any = slice(None)) -> dict[str, np.ndarray]:
        """The parts' `values` in one episode, with a row a draw for those that are uncertain."""
        drawn = {name: found.at(self.log, np.array([episode]))[0][draws] for name, found in self.parameters.items()}
        return self.known | drawn

    def parameters_in(self, draws: Any) -> dict[str, Parameter]:
        return {name: found._replace(values=found.values[:, draws]) for name, found in self.parameters.items()}

    @property
    def by_learner(self) -> list[tuple["Posterior", np.ndarray]]:
        """Posteriors that have one named learner each, and the sorted places of their draws among this one's."""
        return [(self, np.arange(self.n_draws))]

    def only(self, places: np.ndarray) -> "Posterior":
        """These draws as one chain, for a posterior with one named learner."""

        def taken(values: np.ndarray) -> np.ndarray:
            return values.reshape(self.n_draws, *values.shape[2:])[None, places]

        variables = {str(name): (x.dims[2:], taken(x.to_numpy())) for name, x in self.variables.data_vars.items()}
        return replace(self, latent=taken(self.latent), variables=dataset(variables, (1, len(places))))

    def thinned(self, most: int) -> list["Posterior"]:
        """About `most` evenly spaced draws in all, as posteriors with one named learner each."""
        every = -(-self.n_draws // most)
        return [member.only(np.arange(0, member.n_draws, every)) for member, _ in self.by_learner]

    def true_means(self, episode: int, at_start: bool = False) -> np.ndarray:
        """(draw, arm). Means that drift are those of the last step, or of the first."""
        if self.epochs.by_entry:
            latent = self._drawn(episode, episode).true_latent(episode, at_start, self.bridge_seed)
        else:
            latent = self._latent_at(episode * self.log.n_arms + np.arange(self.log.n_arms)).T
        return self.learner.parts.beliefs.true_means(self.values_in(episode), latent)

    def means(self, steps: np.ndarray, at_once: int = 0) -> Iterator[tuple[int, np.ndarray]]:
        """For sorted steps, a few at a time: their episode and the learner's (step, draw, arm) means, up to a shift."""
        return ((found.episode, found.means) for found in self.beliefs_at(steps, at_once))

    def beliefs_at(self, steps: np.ndarray, at_once: int = 0) -> Iterator[Believed]:
        """For a posterior with one named learner."""
        log, beliefs = self.log, self.learner.parts.beliefs
        batches = log.layout.batch_of_steps(steps)
        pulls = log.layout.known_before(batches, self.learner.delay)
        episodes, firsts = np.unique(log.layout.episode_of(batches), return_index=True)
        for episode, first, last in zip(episodes.tolist(), firsts, [*firsts[1:], len(steps)], strict=True):
            values = self.values_in(episode)
            bridges = [] if self.epochs.by_entry else [self._bridge(episode, arm) for arm in range(log.n_arms)]
            for part in self.chunks(first, last, at_once):
                if self.epochs.by_entry:
                    _, held, sums = self._drawn(episode, episode).in_batches(batches[part], values)
                else:
                    latent = np.stack([bridge.at(pulls[part, arm]) for arm, bridge in enumerate(bridges)], axis=-1)
                    held, sums = pulls[part, None], beliefs.sums_at(values, pulls[part, None], latent)
                means = beliefs.after(values, held, sums)[0]
                if self.exact_means is not None:
                    epoch = self.epochs.holding(log.batch_starts[batches[part]])
                    same = (self.epochs.low[self.epochs.slot_of[epoch]] == pulls[part]).all(axis=1)
                    same &= self.epochs.epoch_episode[epoch] == episode
                    means[same] = self.exact_means[epoch[same], None]
                offered = None if log.offered is None else log.offered[steps[part], None]
                yield Believed(episode, offering(values, offered), held, sums, means)

    def in_epochs(self, epochs: np.ndarray, draws: slice = slice(None), whole: bool = False) -> Iterator[Tallies]:
        """A few sorted epochs at a time, or the `whole` lot, with an axis for the draws."""
        latent, hidden = (
            self.latent.reshape(self.n_draws, -1)[draws],
            self.under(self.parameters_in(draws), by_draw=True),
        )
        for part in self.chunks(0, len(epochs), len(epochs) if whole else self.steps_at_once):
            some = epochs[part]
            if self.epochs.by_entry:
                first, last = self.epochs.epoch_episode[some[[0, -1]]]
                drawn = self._drawn(first, last, draws)
                yield drawn.in_batches(self.log.layout.batch_of(self.epochs.first_row[some]), hidden.values(some))
            else:
                yield hidden.tallies(latent[:, self.epochs.slot_of[some]].swapaxes(0, 1).astype(float), some)

    def epoch_log_probabilities(self, epochs: np.ndarray, draws: slice = slice(None)) -> np.ndarray:
        """(epoch, draw, arm) ln q, as the likelihood has it."""
        return np.concatenate([self.learner.parts.log_probabilities(*found) for found in self.in_epochs(epochs, draws)])

    @property
    def steps_at_once(self) -> int:
        """Few enough to work on for all draws together."""
        per_step = self.n_draws * self.log.n_arms ** (1 if self.learner.prior_covariance is None else 2)
        return max(1, _VALUES_AT_ONCE // per_step)

    def chunks(self, first: int, last: int, size: int = 0) -> list[slice]:
        """Of steps or epochs."""
        size = size or self.steps_at_once
        return [slice(start, min(start + size, last)) for start in range(first, last, size)]

    def _drawn(self, first: int, last: int, draws: slice = slice(None)) -> EntryDraws:
        """For these episodes, and as many later ones as there is room for. The last one made is kept."""
        kept = vars(self).get("_last_drawn")
        if kept is None or kept[0] != draws or not kept[1].covers(first, last):
            latent, starts = self.latent.reshape(self.n_draws, -1)[draws], self.ledger.starts[:: self.log.n_arms]
            end = max(last + 1, np.searchsorted(starts, starts[first] + _VALUES_AT_ONCE // len(latent)) - 1)
            entries = Entries(self, self.parameters_in(draws), by_draw=True, episodes=(int(first), int(end)))
            kept = vars(self)["_last_drawn"] = draws, EntryDraws(entries, latent)
        return kept[1]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_last_drawn"}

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
