"""A normal stand-in for the prior of all the uncertain parameters, for the search in anchor.py.

A *group* is one subject's episodes under one combination of the conditions. Its *point* is its parameters on their
free scales, laid end to end.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from bayes_ilite import limits
from bayes_ilite.errors import InputError, listing
from bayes_ilite.learner.catalogue import NUMBERS
from bayes_ilite.learner.hierarchy import RELATIVE_SPREAD, Hierarchy
from bayes_ilite.model.parameters import BY_EPISODE, SHARED, Parameter, Parameters
from bayes_ilite.model.problem import Problem

_WIDEST_GUESS = 2.0


@dataclass(frozen=True, eq=False)
class RoughPrior:
    """point = median + shared·u + own·d, for standard normals u and, for each subject, d.

    `shared` and `own` are (combination, entry of the point, ...), and `group` is by episode.
    For Unknowns this is their prior, and their u and d come first. A user's variables are judged from
    prior draws, entry by entry. `median` has a row an episode, and `held` is what has no free scale.
    """

    places: dict[str, slice]
    median: np.ndarray
    shared: np.ndarray
    own: np.ndarray
    levels: dict[str, str]
    held: Parameters
    group: np.ndarray

    @classmethod
    def of(cls, problem: Problem, drawn: Parameters) -> "RoughPrior":
        """`drawn` holds (group, draw, ...) prior draws of the user's variables."""
        hierarchy, episodes = problem.hierarchy, np.arange(problem.log.n_episodes)
        medians = {name: hierarchy.free_medians(name) for name in hierarchy.priors}
        levels = {name: BY_EPISODE if hierarchy.pooled or name in hierarchy.levels else SHARED for name in medians}
        shared, own = [], []
        for name in (name for name in drawn if name in NUMBERS):
            free = np.clip(np.nan_to_num(NUMBERS[name].scale.free(drawn[name].values)), -1e100, 1e100)
            low, middle, high = np.quantile(free, [0.16, 0.5, 0.84], axis=1)
            sd = np.where(high > low, (high - low) / 2, 1.0).mean(axis=0)
            sd = np.diag(sd if NUMBERS[name].scale.axis == "linear" else np.minimum(sd, _WIDEST_GUESS))
            medians[name] = Parameter(drawn[name].level, middle).at(problem.log, episodes)
            levels[name] = SHARED if drawn[name].level == SHARED else BY_EPISODE
            shared.append(sd if levels[name] == SHARED else sd[:, :0])
            own.append(sd[:, :0] if levels[name] == SHARED else sd)
        ends = np.cumsum([0, *(median.shape[-1] for median in medians.values())])
        places = {name: slice(*ends[place : place + 2]) for place, name in enumerate(medians)}
        median = np.empty((len(episodes), ends[-1]))
        for name, place in places.items():
            median[:, place] = medians[name]
        held = {name: Parameter(SHARED, drawn[name].values.mean(axis=1)) for name in drawn if name not in NUMBERS}
        combinations, of_episode = _combinations(problem)
        ours = [_loadings(hierarchy, combination) for combination in combinations]
        loadings = (np.array([block_diag(x[k], *theirs) for x in ours]) for k, theirs in enumerate((shared, own)))
        group = problem.log.layout.episode_subject * len(combinations) + of_episode
        return cls(places, median, next(loadings), next(loadings), levels, held, group)

    @property
    def n_groups(self) -> int:
        """Some may have no episode."""
        return (self.group.max() // len(self.shared) + 1) * len(self.shared)

    def parameters(self, points: np.ndarray) -> dict[str, Parameter]:
        """From (episode, ...) points."""
        natural = {name: NUMBERS[name].scale.natural(points[:, place]) for name, place in self.places.items()}
        return {**self.held, **{name: Parameter(BY_EPISODE, values) for name, values in natural.items()}}

    @cached_property
    def features(self) -> "Features":
        """An arm's values mostly move together, with an effect far from the sum of their separate ones.

        So a per-arm field is measured by its mean and by the departures from that.
        """
        size, found = self.median.shape[1], []
        for name, place in self.places.items():
            rows = np.eye(size)[place]
            found.append((name, False, rows.mean(axis=0), rows.sum(axis=0)))
            found += [(name, True, row, row) for row in rows - rows.mean(axis=0) if len(rows) > 1]
        return Features(*map(np.array, zip(*found, strict=True)))


class Features(NamedTuple):
    """For each: its field; whether it is a departure; the row that measures it; and the move that it stands for."""

    field: np.ndarray
    departs: np.ndarray
    measure: np.ndarray
    direction: np.ndarray


def _loadings(hierarchy: Hierarchy, levels: dict[str, int]) -> tuple[np.ndarray, np.ndarray]:
    """The Unknowns' part of `shared` and `own`, at these levels."""
    shared, own = [np.empty((0, len(hierarchy.components)))], [np.empty((0, len(hierarchy.columns)))]
    for name, slopes in hierarchy.loadings.items():
        shared.append(slopes[levels.get(name, 0)])
        own.append(RELATIVE_SPREAD * hierarchy.own_loadings(name)[levels.get(name, 0)])
    return np.vstack(shared), np.vstack(own)


def _combinations(problem: Problem) -> tuple[list[dict[str, int]], np.ndarray]:
    """Those that occur, each as its level by field; and each episode's."""
    hierarchy, layout = problem.hierarchy, problem.log.layout
    columns = {name: str(hierarchy.condition(name)) for name in hierarchy.levels}
    codes = [np.zeros(problem.log.n_episodes, int), *(layout.condition(by).of_episode for by in columns.values())]
    found, of_episode = np.unique(np.column_stack(codes), axis=0, return_inverse=True)
    if len(found) > limits.CONDITIONS:
        raise InputError(
            f"the levels of {listing(dict.fromkeys(columns.values()))} make {len(found):,} conditions, past the limit "
            f"of {limits.CONDITIONS}; for people, use a subject column, and for a covariate, a PyMC model of your own"
        )
    return [dict(zip(columns, row[1:], strict=True)) for row in found], of_episode.ravel()
