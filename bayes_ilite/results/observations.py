"""The free choices as ArviZ's observed data, posterior predictive draws and pointwise log-likelihood."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import gammaln
from xarray.core import indexing

from bayes_ilite.logs.steps import all_steps, spread_out
from bayes_ilite.model.names import coordinate
from bayes_ilite.results.posterior import Posterior
from bayes_ilite.results.variables import dataset

_DITHER = 1e-9
_MOST_STEPS = 20_000
_BLOCKS = 2_000


class _Lazy(xr.backends.BackendArray):
    """A (chain, draw, point, ...) array whose points are worked out when they are first read."""

    def __init__(self, shape: tuple[int, ...], dtype: Any, read: Callable[[np.ndarray], np.ndarray]) -> None:
        self.shape, self.dtype, self.read = shape, np.dtype(dtype), read

    def __deepcopy__(self, memo: dict) -> "_Lazy":
        return self

    def __getitem__(self, key: Any) -> np.ndarray:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.BASIC, self._slice)

    def _slice(self, key: tuple[Any, ...]) -> np.ndarray:
        chosen = np.arange(self.shape[2])[key[2]]
        values = self.read(np.atleast_1d(chosen)).astype(self.dtype, copy=False)
        values = values.reshape(*self.shape[:2], np.size(chosen), *self.shape[3:])
        return values[(*key[:2], slice(None) if np.ndim(chosen) else 0, *key[3:])]


def _added(counts: np.ndarray, group: np.ndarray) -> np.ndarray:
    return pd.DataFrame(counts).groupby(group).sum().to_numpy()


class Observations:
    """A *point* is a step with a free choice. In a log with very many it is a block of steps, named after its last.

    Blocks depend on the log alone, so fits of one log can be compared. A *piece* is the part of a point in one epoch.
    """

    def __init__(self, posterior: Posterior) -> None:
        self.posterior, log = posterior, posterior.log
        layout, weights = log.layout, log.layout.free_weights(posterior.learner.warming)
        step_rows = layout.step_rows
        blocked = np.count_nonzero(np.add.reduceat(layout.free_rows(), step_rows[:-1])) > _MOST_STEPS
        last = self._block_ends() if blocked else all_steps(log)
        point_rows, epoch_rows = step_rows[np.append(0, last + 1)], posterior.epochs.first_row
        marks = np.union1d(point_rows, epoch_rows) if posterior.epochs.previous is None else step_rows
        counts = layout.sum_rows(marks, weights)
        used = counts.any(axis=1)
        starts = marks[:-1][used]
        points, point = np.unique(np.searchsorted(point_rows, starts, side="right") - 1, return_inverse=True)
        pieces, piece = np.unique(posterior.epochs.of_choices(log, starts) * len(points) + point, return_inverse=True)
        (self.epoch, self.point), self.counts = np.divmod(pieces, len(points)), _added(counts[used], piece)
        self.steps, self.single = last[points], log.counts is None and not blocked
        self.orderings = np.zeros(len(points))
        if log.counts is not None:
            by_step = layout.step_counts(weights)
            ways = gammaln(by_step.sum(axis=1) + 1) - gammaln(by_step + 1).sum(axis=1)
            self.orderings = np.add.reduceat(ways, np.append(0, last[:-1] + 1))[points]
        self.dim = log.step_name if log.n_episodes == 1 else "step"
        self.unit = f"block of {'rounds' if log.counts is None else 'batches'}" if blocked else log.step_name

    def observed(self) -> xr.Dataset:
        """The chosen arm's position or, where a point holds several choices, each arm's count."""
        counts = _added(self.counts, self.point)
        dims, values = ((self.dim,), counts.argmax(axis=1)) if self.single else ((self.dim, "arm"), counts)
        return self._labelled(xr.Dataset({"actions": (dims, values)}))

    def predictive(self) -> xr.Dataset:
        arms = {} if self.single else {"arm": self.posterior.log.n_arms}
        return self._lazily(self._predict, np.int16 if self.single else np.int64, arms)

    def log_likelihood(self) -> xr.Dataset:
        return self._lazily(self._score, float, {})

    def _block_ends(self) -> np.ndarray:
        starts = self.posterior.log.layout.step_starts
        most = max(1, _BLOCKS // (len(starts) - 1))
        return np.concatenate(
            [first + spread_out(size, most) for first, size in zip(starts, np.diff(starts), strict=False)]
        )

    def _lazily(self, read: Callable[[np.ndarray], np.ndarray], dtype: Any, sizes: dict[str, int]) -> xr.Dataset:
        shape = self.posterior.shape
        lazy = indexing.LazilyIndexedArray(_Lazy((*shape, len(self.steps), *sizes.values()), dtype, read))
        return self._labelled(dataset({"actions": ((self.dim, *sizes), indexing.MemoryCachedArray(lazy))}, shape))

    def _labelled(self, group: xr.Dataset) -> xr.Dataset:
        log = self.posterior.log
        episodes = log.episodes.iloc[log.layout.episode_of(log.layout.batch_of_steps(self.steps))]
        labels = {self.dim: self.steps, **dict(episodes.items()), log.step_name: log.layout.step_labels[self.steps]}
        coords: dict[Any, Any] = {name: (self.dim, coordinate(values)) for name, values in labels.items()}
        arms = {"arm": coordinate(log.layout.arm_index)} if "arm" in group.dims else {}
        return group.assign_coords(coords | arms).assign_attrs(point=self.unit)

    def _by_epoch(self, points: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each epoch of these points: all its pieces, their places in `points` or −1, and (draw, arm) ln q."""
        places = pd.Index(points).get_indexer(self.point)
        epochs = np.unique(self.epoch[places >= 0])
        for part in self.posterior.chunks(0, len(epochs)):
            for epoch, log_q in zip(epochs[part], self.posterior.epoch_log_probabilities(epochs[part]), strict=True):
                pieces = np.arange(*np.searchsorted(self.epoch, [epoch, epoch + 1]))
                yield pieces, places[pieces], log_q

    def _score(self, points: np.ndarray) -> np.ndarray:
        # ArviZ's Pareto fit fails on a point that every draw explains equally, such as the first.
        found = self.orderings[points] + np.random.default_rng(0).uniform(-_DITHER, 0, (self.posterior.n_draws, 1))
        for pieces, places, log_q in self._by_epoch(points):
            found[:, places[places >= 0]] += log_q @ self.counts[pieces[places >= 0]].T
        return found

    def _predict(self, points: np.ndarray) -> np.ndarray:
        """Each epoch has a generator of its own, so a point's draws do not depend on which others are read."""
        posterior = self.posterior
        arms = () if self.single else (posterior.log.n_arms,)
        found: Any = np.zeros((posterior.n_draws, len(points), *arms), dtype=np.int16 if self.single else np.int64)
        for pieces, places, log_q in self._by_epoch(points):
            rng = np.random.default_rng([posterior.bridge_seed, pieces[0]])
            q, sizes = (
                np.exp(log_q - np.logaddexp.reduce(log_q, axis=1, keepdims=True))[:, None],
                self.counts[pieces].sum(axis=1),
            )
            if self.single:
                luck = rng.random((len(q), len(pieces)))
                drawn: Any = sum(luck >= edge for edge in np.moveaxis(q.cumsum(axis=2)[..., :-1], 2, 0))
            elif posterior.learner.allocation == "rounded":
                drawn = np.diff(np.round(sizes[:, None] * q.cumsum(axis=2)), prepend=0).astype(np.int64)
            else:
                drawn = rng.multinomial(sizes, q)
            found[:, places[places >= 0]] += drawn[:, places >= 0]
        return found
