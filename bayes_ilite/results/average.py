"""A posterior that averages several learners by their evidence (Hoeting et al., 1999)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from scipy.special import softmax

from bayes_ilite.learner.hierarchy import Hierarchy
from bayes_ilite.learner.learner import Learner
from bayes_ilite.results.posterior import Posterior
from bayes_ilite.results.variables import parameter_variables

SAMPLED, NEGLIGIBLE, RULED_OUT, UNSUPPORTED = "sampled", "negligible", "ruled out", "unsupported"
# The statistic that says which candidate each draw is from.
PICKS = "candidate"


class Candidate(NamedTuple):
    """One that is NEGLIGIBLE has only a rough evidence. `reason` says why one is RULED_OUT or UNSUPPORTED.

    `trouble` is what the sampler's diagnostics found, and `posterior` is kept only if it supplies a draw.
    """

    learner: Learner
    status: str
    log_evidence: float = -np.inf
    standard_error: float = np.nan
    reason: str = ""
    trouble: str = ""
    posterior: Posterior | None = None


def weights_of(candidates: Sequence[Candidate]) -> np.ndarray:
    """All start equally likely."""
    return softmax([found.log_evidence if found.status == SAMPLED else -np.inf for found in candidates])


def _alike(variable: xr.DataArray, other: xr.DataArray | None) -> bool:
    return other is not None and other.dims == variable.dims


def pick(candidates: Sequence[Candidate], shape: tuple[int, int], seed: int) -> np.ndarray:
    """(chain, draw) candidates, in random order and in proportion to their weights."""
    size = shape[0] * shape[1]
    picks = np.searchsorted(weights_of(candidates).cumsum(), (np.arange(size) + 0.5) / size)
    return np.random.default_rng(seed).permutation(picks).reshape(shape)


def _supplied(member: Posterior, picked: np.ndarray) -> np.ndarray:
    """Which of its draws fill the `picked` places: those in the same places or, if it has fewer, evenly spaced ones."""
    places = np.flatnonzero(picked)
    return places if member.shape == picked.shape else np.arange(len(places)) * member.n_draws // len(places)


@dataclass(frozen=True, eq=False)
class Average(Posterior):
    """Each draw is one of some candidate's posterior. All share the log and the epochs.

    `learner` is the one that was stated, and `variables` are the parameters that every sampled candidate has.
    """

    candidates: tuple[Candidate, ...] = field(kw_only=True)

    @classmethod
    def of(
        cls, learner: Learner, candidates: Sequence[Candidate], picks: np.ndarray, cautions: Sequence[str] = ()
    ) -> "Average":
        kept = [found if (picks == k).any() else found._replace(posterior=None) for k, found in enumerate(candidates)]
        members = {k: found.posterior for k, found in enumerate(kept) if found.posterior is not None}
        shown = [parameter_variables(member, member.variables) for member in members.values()]
        first = next(iter(members.values()))

        def mixed(arrays: Sequence[Any]) -> np.ndarray:
            result = np.empty((*picks.shape, *arrays[0].shape[2:]), arrays[0].dtype)
            for (k, member), values in zip(members.items(), arrays, strict=True):
                result[picks == k] = np.asarray(values)[np.unravel_index(_supplied(member, picks == k), member.shape)]
            return result

        shared = [
            name for name in shown[0].data_vars if all(_alike(shown[0][name], other.get(name)) for other in shown)
        ]
        forms = shown[0].reindex(draw=np.arange(picks.shape[1]))
        variables = {name: forms[name].copy(data=mixed([other[name] for other in shown])) for name in shared}
        statistics = {name: mixed([m.statistics[name] for m in members.values()]) for name in first.statistics}
        return cls(
            first.log,
            learner,
            first.epochs,
            latent=mixed([member.latent for member in members.values()]),
            variables=xr.Dataset(variables),
            prior=xr.Dataset(),
            statistics=statistics | {PICKS: picks},
            references=first.references,
            record=replace(first.record, cautions=tuple(cautions), share=1.0),
            bridge_seed=first.bridge_seed,
            candidates=tuple(kept),
        )

    @cached_property
    def weights(self) -> np.ndarray:
        return weights_of(self.candidates)

    @property
    def leading(self) -> Posterior:
        return self.candidates[self.weights.argmax()].posterior  # type: ignore[return-value]

    @cached_property
    def hierarchy(self) -> Hierarchy:
        """The Unknowns belong to the candidates."""
        return Hierarchy({}, self.log.arms)

    @cached_property
    def by_learner(self) -> list[tuple[Posterior, np.ndarray]]:
        whole = ((found.posterior, self.statistics[PICKS] == k) for k, found in enumerate(self.candidates))
        return [(member.only(_supplied(member, picked)), np.flatnonzero(picked)) for member, picked in whole if member]

    @property
    def predicts(self) -> bool:
        return all(member.predicts for member, _ in self.by_learner)

    @property
    def replayable(self) -> bool:
        return all(member.replayable for member, _ in self.by_learner)

    def true_means(self, episode: int, at_start: bool = False) -> np.ndarray:
        return self._in_order([member.true_means(episode, at_start) for member, _ in self.by_learner])

    def means(self, steps: np.ndarray, at_once: int = 0) -> Iterator[tuple[int, np.ndarray]]:
        size = min(self.steps_at_once, *(member.steps_at_once for member, _ in self.by_learner))
        for parts in zip(*(member.means(steps, at_once or size) for member, _ in self.by_learner), strict=True):
            yield parts[0][0], self._in_order([means for _, means in parts])

    def epoch_log_probabilities(self, epochs: np.ndarray, draws: slice = slice(None)) -> np.ndarray:
        asked = np.arange(self.n_draws)[draws]
        found = np.empty((len(epochs), len(asked), self.log.n_arms))
        for member, places in self.by_learner:
            _, theirs, ours = np.intersect1d(places, asked, return_indices=True)
            if len(ours):
                some = member if len(theirs) == member.n_draws else member.only(theirs)
                found[:, ours] = some.epoch_log_probabilities(epochs)
        return found

    def _in_order(self, parts: list[np.ndarray]) -> np.ndarray:
        """From each member's (..., draw, arm) values."""
        places = np.concatenate([places for _, places in self.by_learner])
        return np.concatenate(parts, axis=-2)[..., places.argsort(), :]
