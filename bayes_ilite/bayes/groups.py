"""A posterior as the labelled groups that ArviZ reads."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from xarray.core import indexing

from bayes_ilite import limits
from bayes_ilite.bayes.hierarchy import LOG_SPREAD_SD
from bayes_ilite.bayes.posterior import Posterior
from bayes_ilite.errors import InputError
from bayes_ilite.learner import parameters
from bayes_ilite.logs.action_log import ActionLog

_DITHER = 1e-9


def coordinate(labels: Any) -> np.ndarray:
    """Labels as an array that NetCDF can hold: mixed kinds become text."""
    index = pd.Index(labels)
    return index.to_numpy() if index.dtype.kind in "iufbM" else np.array([str(label) for label in index])


def dataset(variables: dict[str, Any], shape: tuple[int, int], **coords: Any) -> xr.Dataset:
    """`variables` maps names to (dims after chain and draw, values)."""
    data = {name: (("chain", "draw", *dims), values) for name, (dims, values) in variables.items()}
    used = {dim for dims, _ in variables.values() for dim in dims}
    labels = {dim: coordinate(values) for dim, values in coords.items() if dim in used}
    return xr.Dataset(data, {"chain": np.arange(shape[0]), "draw": np.arange(shape[1]), **labels})


def _rivals(log: ActionLog, references: np.ndarray) -> tuple[str, list[Any]]:
    """The reference's own gap is constant, which ArviZ cannot diagnose or plot, so it is left out."""
    pairs = [(e, arm) for e in range(log.n_episodes) for arm in range(log.n_arms) if arm != references[e]]
    if log.n_episodes == 1:
        return "arm", [log.arms[arm] for _, arm in pairs]
    names = [" ".join(map(str, row)) for row in log.episodes.itertuples(index=False)]
    return "episode_arm", [f"{names[episode]}: {log.arms[arm]}" for episode, arm in pairs]


def parameter_variables(posterior: Posterior) -> dict[str, tuple[tuple[str, ...], np.ndarray]]:
    """Each Unknown on its own scale. With subjects, also its population's median and their spread around it."""
    pooled, arms = posterior.values.shape[2] > 1, posterior.log.n_arms
    priors, found = parameters.unknowns(posterior.learner), {}
    columns = parameters.loadings(posterior.learner, arms).shape[1]
    for column, (name, prior) in enumerate(priors.items()):
        values = parameters.constrained(name, posterior.values[..., parameters.SLOTS[name]])
        dims = ("subject",) * pooled + ("each_arm",) * (name == "prior_variance")
        found[name] = dims, values.reshape(*posterior.shape, *(n for n in values.shape[2:] if n > 1))
        if pooled:
            scale = np.log(prior.factor)
            centre = parameters.unconstrained(name, prior.median) + scale * posterior.shared[..., column]
            spread = (
                parameters.RELATIVE_SPREAD * scale * np.exp(LOG_SPREAD_SD * posterior.shared[..., columns + column])
            )
            found[f"{name}_population"] = (), parameters.constrained(name, centre)
            found[f"{name}_spread"] = (), spread
    return found


def posterior_group(posterior: Posterior, references: np.ndarray) -> xr.Dataset:
    log = posterior.log
    final, true = np.empty((2, posterior.n_draws, log.n_episodes, log.n_arms - 1))
    for episode, means in posterior.means(log.layout.step_starts[1:] - 1):
        reference = references[episode]
        for gaps, values in ((final, means[0]), (true, posterior.true_means(episode))):
            gaps[:, episode] = np.delete(values[:, [reference]] - values, reference, axis=1)
    dim, labels = _rivals(log, references)
    gaps_by_name = {"final_gap": final, "true_gap": true}
    variables = {name: ((dim,), values.reshape(*posterior.shape, -1)) for name, values in gaps_by_name.items()}
    coords = {dim: labels, "subject": log.layout.subjects, "each_arm": log.layout.arm_index}
    return dataset(variables | parameter_variables(posterior), posterior.shape, **coords)


class _PointwiseLikelihood(xr.backends.BackendArray):
    """(chain, draw, step) log probabilities of the free choices, worked out when they are first read."""

    def __init__(self, posterior: Posterior, steps: np.ndarray) -> None:
        self.posterior, self.steps = posterior, steps
        self.shape, self.dtype = (*posterior.shape, len(steps)), np.dtype(float)

    def __deepcopy__(self, memo: dict) -> "_PointwiseLikelihood":
        return self

    def __getitem__(self, key: Any) -> np.ndarray:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.BASIC, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        from scipy.special import gammaln

        posterior, log, chosen = self.posterior, self.posterior.log, self.steps[key[2]]
        steps = np.atleast_1d(chosen)
        if posterior.n_draws * len(steps) > limits.STORED_VALUES:
            raise InputError(
                f"the pointwise log-likelihood of {len(steps):,} steps and {posterior.n_draws:,} draws is too large; "
                "fit with fewer draws, or give the log as counts per batch"
            )
        counts = log.layout.step_counts(log.layout.free_weights(posterior.learner.warmup))[steps]
        epoch = np.searchsorted(posterior.epochs.first_batch, log.layout.batch_of_steps(steps), side="right") - 1
        result = np.empty((posterior.n_draws, len(steps)))
        used = np.unique(epoch)
        for group in np.array_split(used, 1 + len(used) * log.n_arms // 2000) if len(used) else ():
            for one, log_q in zip(group, posterior.epoch_log_probabilities(group), strict=True):
                result[:, epoch == one] = log_q @ counts[epoch == one].T
        result += gammaln(counts.sum(axis=1) + 1) - gammaln(counts + 1).sum(axis=1)
        # ArviZ's Pareto fit fails on a step that every draw explains equally, such as the first.
        result += np.random.default_rng(0).uniform(-_DITHER, 0, (len(result), 1))
        return result.reshape(*posterior.shape, *np.shape(chosen))[key[:2]]


def likelihood_group(posterior: Posterior) -> xr.Dataset:
    log = posterior.log
    rows = np.flatnonzero(log.layout.free_rows(posterior.learner.warmup))
    steps = rows if log.counts is None else np.unique(log.layout.batch_of(rows))
    lazy = indexing.MemoryCachedArray(indexing.LazilyIndexedArray(_PointwiseLikelihood(posterior, steps)))
    dim, labels = (log.step_name, log.layout.step_labels[steps]) if log.n_episodes == 1 else ("step", steps)
    return dataset({"actions": ((dim,), lazy)}, posterior.shape, **{dim: labels})
