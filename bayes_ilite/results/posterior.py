"""The stored draws, and the beliefs that they imply at any step."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from bayes_ilite.learner.hard_maximum import is_walled
from bayes_ilite.learner.offers import offering
from bayes_ilite.learner.parts import Values
from bayes_ilite.learner.values import stated
from bayes_ilite.model.parameters import Parameter, Source
from bayes_ilite.model.problem import Setting
from bayes_ilite.results.bridge import Bridge
from bayes_ilite.results.record import Record
from bayes_ilite.results.variables import dataset

_VALUES_AT_ONCE = 2_000_000
_MOST_AT_A_WALL = 0.1


class Believed(NamedTuple):
    """Some steps of one episode: the parts' `values`, the (step, 1, arm) pulls, and the rest (step, draw, arm)."""

    episode: int
    values: Values
    pulls: np.ndarray
    sums: np.ndarray
    means: np.ndarray


@dataclass(frozen=True, eq=False)
class Posterior(Setting):
    """All that a Fit holds.

    Attributes:
        latent: (chain, draw, slot) latent values.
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
    def divergences_excused(self) -> int:
        """A path that runs into a hard maximum's wall counts as divergent, but there is nothing beyond it to miss."""
        return int(_MOST_AT_A_WALL * self.n_draws) if is_walled(self.learner.parts, stated(self.learner)) else 0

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
        return {name: Parameter(level, values[:, draws]) for name, (level, values) in self.parameters.items()}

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

    def true_means(self, episode: int) -> np.ndarray:
        """(draw, arm)."""
        slots = episode * self.log.n_arms + np.arange(self.log.n_arms)
        return self.learner.parts.beliefs.true_means(self.values_in(episode), self._latent_at(slots).T)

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
            bridges, values = [self._bridge(episode, arm) for arm in range(log.n_arms)], self.values_in(episode)
            for part in self.chunks(first, last, at_once):
                latent = np.stack([bridge.at(pulls[part, arm]) for arm, bridge in enumerate(bridges)], axis=-1)
                sums = beliefs.sums_at(values, pulls[part, None], latent)
                means = beliefs.after(values, pulls[part, None], sums)[0]
                if self.exact_means is not None:
                    epoch = self.epochs.holding(log.batch_starts[batches[part]])
                    same = (self.epochs.low[self.epochs.slot_of[epoch]] == pulls[part]).all(axis=1)
                    same &= self.epochs.epoch_episode[epoch] == episode
                    means[same] = self.exact_means[epoch[same], None]
                offered = None if log.offered is None else log.offered[steps[part], None]
                yield Believed(episode, offering(values, offered), pulls[part, None], sums, means)

    def in_epochs(self, epochs: np.ndarray, draws: Any = slice(None)) -> Iterator[tuple[Any, np.ndarray, np.ndarray]]:
        """A few epochs at a time: the parts' `values`, the pulls, and the (epoch, draw, arm) latent values."""
        latent = self.latent.reshape(self.n_draws, -1)[draws]
        parameters = self.parameters_in(draws)
        for part in self.chunks(0, len(epochs)):
            some = epochs[part]
            values, pulls = self.given_in(parameters, some, by_draw=True)
            yield values, pulls, latent[:, self.epochs.slot_of[some]].swapaxes(0, 1).astype(float)

    def epoch_log_probabilities(self, epochs: np.ndarray, draws: Any = slice(None)) -> np.ndarray:
        """(epoch, draw, arm) ln q, as the likelihood has it."""
        parts = self.learner.parts
        return np.concatenate(
            [
                parts.log_probabilities(values, pulls, parts.beliefs.sums_at(values, pulls, latent))
                for values, pulls, latent in self.in_epochs(epochs, draws)
            ]
        )

    @property
    def steps_at_once(self) -> int:
        """Few enough to work on for all draws together."""
        per_step = self.n_draws * self.log.n_arms ** (1 if self.learner.prior_covariance is None else 2)
        return max(1, _VALUES_AT_ONCE // per_step)

    def chunks(self, first: int, last: int, size: int = 0) -> list[slice]:
        """Of steps or epochs."""
        size = size or self.steps_at_once
        return [slice(start, min(start + size, last)) for start in range(first, last, size)]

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
