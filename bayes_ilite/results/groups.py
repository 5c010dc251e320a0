"""A posterior as the labelled groups that ArviZ reads."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from bayes_ilite import limits
from bayes_ilite.errors import InputError
from bayes_ilite.model import signature
from bayes_ilite.model.names import HIDDEN, model_coords, own_names
from bayes_ilite.results.average import Average
from bayes_ilite.results.observations import Observations
from bayes_ilite.results.posterior import Posterior
from bayes_ilite.results.variables import dataset, parameter_variables, unknown_variables

PRIOR_DRAWS = 500


def _rivals(references: np.ndarray, n_arms: int) -> tuple[np.ndarray, ...]:
    """The episode and arm of each gap. ArviZ cannot take the reference's constant one."""
    return np.nonzero(np.arange(n_arms) != references[:, None])


def _gaps(references: np.ndarray, means: np.ndarray) -> np.ndarray:
    """From (episode, draw, arm) means, a row for each rival."""
    episodes, arms = _rivals(references, means.shape[2])
    return means[episodes, :, references[episodes]] - means[episodes, :, arms]


def _gap_variables(posterior: Posterior, final: np.ndarray, true: np.ndarray, shape: tuple[int, int]) -> xr.Dataset:
    """From `_gaps`."""
    log = posterior.log
    episodes, arms = _rivals(posterior.references, log.n_arms)
    if log.n_episodes == 1:
        dim, labels = "arm", [log.arms[arm] for arm in arms]
    else:
        names = [" ".join(map(str, row)) for row in log.episodes.itertuples(index=False)]
        dim, labels = "episode_arm", [f"{names[e]}: {log.arms[arm]}" for e, arm in zip(episodes, arms, strict=True)]
    gaps = {name: ((dim,), rows.T.reshape(*shape, -1)) for name, rows in (("final_gap", final), ("true_gap", true))}
    return dataset(gaps, shape, {dim: labels})


def posterior_group(posterior: Posterior) -> xr.Dataset:
    log = posterior.log
    found = np.empty((2, log.n_episodes, log.n_arms - 1, posterior.n_draws))
    for episode, means in posterior.means(log.layout.step_starts[1:] - 1):
        found[:, episode] = [
            _gaps(posterior.references[[episode]], x) for x in (means, posterior.true_means(episode)[None])
        ]
    final, true = found.reshape(2, -1, posterior.n_draws)
    gaps = _gap_variables(posterior, final, true, posterior.shape)
    return gaps.assign(parameter_variables(posterior, posterior.variables))


def prior_group(posterior: Posterior) -> xr.Dataset:
    """The final gaps are those of a learner with the log's pull counts, and hidden rewards from the prior."""
    if isinstance(posterior, Average):
        return prior_group(posterior.leading)[["final_gap", "true_gap", *posterior.variables.data_vars]]
    log, beliefs, shape = posterior.log, posterior.learner.parts.beliefs, (1, PRIOR_DRAWS)
    rng = np.random.default_rng(posterior.bridge_seed)
    drawn = unknown_variables(posterior, posterior.hierarchy.draw(shape, rng), shape).assign(posterior.prior)
    shown = parameter_variables(posterior, drawn)
    if any(source.name not in drawn for source in posterior.sources.values()):
        return shown
    if posterior.epochs.by_entry:
        standard = rng.standard_normal((*shape, posterior.n_slots), dtype=np.float32)
        return posterior_group(replace(posterior, latent=standard, variables=drawn))
    parameters = {name: source.parameter(drawn[source.name].to_numpy()) for name, source in posterior.sources.items()}
    last = log.layout.batch_of_steps(log.layout.step_starts[1:] - 1)
    pulls = log.layout.known_before(last, posterior.learner.delay)[:, None]
    values, size = posterior.values(parameters, np.arange(log.n_episodes)), (log.n_episodes, PRIOR_DRAWS, log.n_arms)
    world = beliefs.world_prior(values).colour(rng.standard_normal(size))
    final = beliefs.at_latent(values, pulls, world + rng.standard_normal(size) / np.sqrt(np.maximum(pulls, 1)))[0]
    final, true = (_gaps(posterior.references, means) for means in (final, beliefs.true_means(values, world)))
    return _gap_variables(posterior, final, true, shape).assign(shown)


def statistics_group(posterior: Posterior) -> xr.Dataset:
    return dataset({name: ((), values) for name, values in posterior.statistics.items()}, posterior.shape)


def all_groups(posterior: Posterior, summarised: xr.Dataset) -> dict[str, xr.Dataset]:
    """`summarised` is `posterior_group`. What has an entry for every choice is worked out when it is first read."""
    found = {"posterior": summarised, "sample_stats": statistics_group(posterior), "prior": prior_group(posterior)}
    if posterior.predicts:
        choices = Observations(posterior)
        found |= {"observed_data": choices.observed(), "posterior_predictive": choices.predictive()}
        if posterior.record.kind == "actions" and posterior.record.replayable:
            found["log_likelihood"] = choices.log_likelihood()
    return {name: group.copy() for name, group in found.items() if group.data_vars}


def whole_groups(posterior: Posterior, summarised: xr.Dataset) -> dict[str, xr.Dataset]:
    """`all_groups` with every variable of the model, under the model's names and dimensions."""
    found, prefix = all_groups(posterior, summarised), posterior.record.prefix
    if isinstance(posterior, Average):
        return found
    for name in {"posterior", "prior"} & set(found):
        renamed = {"arm": "rival", "each_arm": "arm"}
        found[name] = found[name].rename({old: new for old, new in renamed.items() if old in found[name].dims})
    whole = found["posterior"].assign(posterior.variables).assign(_latent_variables(posterior))
    return found | {"posterior": whole.rename({name: prefix + name for name in own_names(posterior) if name in whole})}


def _latent_variables(posterior: Posterior) -> xr.Dataset:
    log, epochs, shape = posterior.log, posterior.epochs, posterior.shape
    size = posterior.n_draws * (2 * posterior.n_slots + 3 * epochs.slot_of.size)
    if size > limits.STORED_VALUES:
        raise InputError(
            f"the latents and beliefs of all draws are {size:,} values, past the limit of {limits.STORED_VALUES:,}; "
            "fit with fewer draws, or fewer episodes at a time"
        )
    hidden = np.empty((posterior.n_draws, posterior.n_slots))
    for draw, latent in enumerate(posterior.latent.reshape(hidden.shape)):
        hidden[draw] = posterior.under(posterior.parameters_in(draw)).standard(latent)
    beliefs = posterior.learner.parts.beliefs
    parts = [
        np.broadcast_arrays(*beliefs.after(*given)) for given in posterior.in_epochs(np.arange(len(epochs.slot_of)))
    ]
    mean, sd = (np.concatenate(arrays).swapaxes(0, 1) for arrays in zip(*parts, strict=True))
    by_epoch = {"belief_mean": mean, "gap": posterior.gaps(mean)} | ({"belief_sd": sd} if beliefs.has_sd else {})
    found: dict[str, Any] = {name: (("epoch", "arm"), values) for name, values in by_epoch.items()} | {
        HIDDEN: (("slot",), hidden),
        "world": (("episode", "arm"), hidden[:, : epochs.n_world].reshape(-1, log.n_episodes, log.n_arms)),
        "innovation": (("cell",), hidden[:, epochs.n_world :]),
        signature.NAME: ((signature.DIM,), np.tile(np.array(posterior.record.checksums, float), (len(hidden), 1))),
    }
    by_chain = {name: (dims, a.reshape(*shape, *a.shape[1:])) for name, (dims, a) in found.items() if a.size}
    return dataset(by_chain, shape, model_coords(posterior) | dict.fromkeys(map(str, posterior.variables.dims)))
