"""The model as a plain PyMC model, whole or in parts. `fit` samples the same density, compiled."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_ilite.bayes import hierarchy
from bayes_ilite.bayes.groups import coordinate
from bayes_ilite.bayes.latent import believed, world_root
from bayes_ilite.bayes.ops import LogProbabilities
from bayes_ilite.bayes.posterior import Posterior
from bayes_ilite.bayes.problem import Problem, pose
from bayes_ilite.bayes.result import Fit, Record
from bayes_ilite.errors import InputError
from bayes_ilite.learner import parameters
from bayes_ilite.learner.learner import Learner
from bayes_ilite.learner.parameters import Parameters
from bayes_ilite.logs.action_log import ActionLog


@dataclass(frozen=True)
class LatentBeliefs:
    """What `add_beliefs` put in the model. The tensors and `counts` are (epoch, arm).

    Attributes:
        mean: The learner's means.
        sd: Its standard deviations.
        log_probabilities: The log probabilities of its policy, adjustments included.
        counts: The free choices observed.
        first_rows: The row of `log.actions` at which each epoch starts.
    """

    mean: Any
    sd: Any
    log_probabilities: Any
    counts: np.ndarray
    first_rows: np.ndarray


def build_model(log: ActionLog, learner: Learner, *, evidence: str = "actions", resolution: float | None = None) -> Any:
    """The `pm.Model` behind `fit`, to inspect, extend or `pm.sample`; `fit_from_idata` turns its draws into a Fit.

    Its predictive `actions` keep the observed pull counts in σ. Whole new logs come from `simulate`.
    """
    problem = pose(log, learner, evidence, resolution, None)
    with pm.Model() as model:
        log_q, gathered = _add_beliefs(problem).log_probabilities, problem.evidence
        if gathered.plain:
            counts = gathered.counts.round().astype(np.int64)
            kinds = {
                "dist": _multinomial,
                "logp": _multinomial_logp,
                "signature": "(),(k)->(k)",
                "dtype": "int64",
            }
            pm.CustomDist("actions", counts.sum(axis=1), log_q, **kinds, observed=counts, dims=("epoch", "arm"))
        else:
            counted, exposure, apart = gathered.weights.transpose(1, 0, 2)
            q = pt.exp(log_q)
            terms = (gathered.counts * log_q - apart * q).sum(axis=1) - counted.sum(axis=1) * pt.log(
                (exposure * q).sum(axis=1)
            )
            pm.Potential("shares", terms, dims="epoch")
    return model


def add_beliefs(log: ActionLog, learner: Learner, *, resolution: float | None = 0) -> LatentBeliefs:
    """Inside `with pm.Model():`, add the learner's latent beliefs and no likelihood, for you to write your own.

    At resolution 0, a log without batches or delay has an epoch for each free choice.
    """
    return _add_beliefs(pose(log, learner, "actions", resolution, None))


def fit_from_idata(
    idata: Any,
    log: ActionLog,
    learner: Learner,
    *,
    evidence: str = "actions",
    resolution: float | None = None,
) -> Fit:
    """A Fit from `pm.sample`'s draws of a model made by `build_model` or `add_beliefs`.

    The resolution is the model's; by default either function's default is recognised.
    """
    problem = pose(log, learner, evidence, resolution, None)
    drawn = idata["posterior"]
    if "world" not in drawn:
        raise InputError("the draws have no 'world' variable: they must come from build_model or add_beliefs")
    shape, cells = drawn["world"].shape[:2], drawn.sizes.get("cell", 0)
    if resolution is None and cells != problem.n_slots - problem.epochs.n_world:
        problem = pose(log, learner, evidence, 0, None)
    if cells != problem.n_slots - problem.epochs.n_world or drawn["world"].shape[2:] != (
        log.n_episodes,
        log.n_arms,
    ):
        raise InputError("the draws do not match this log, learner and resolution; pass those that built the model")

    def stacked(names: Any) -> np.ndarray:
        parts = [drawn[name].to_numpy().reshape(shape[0] * shape[1], -1) for name in names if name in drawn]
        return np.concatenate([np.empty((shape[0] * shape[1], 0)), *parts], axis=1)

    prior = problem.hierarchy
    coordinates, world, innovations = (
        stacked(_HIERARCHY_VARIABLES),
        stacked(["world"]),
        stacked(["innovation"]),
    )
    values, latent = np.empty((len(world), prior.subjects, len(prior.median))), []
    for draw, value in enumerate(values):
        hierarchy.to_values(prior, coordinates[draw], value)
        root = world_root(learner, parameters.natural(value[log.layout.episode_subject]), log.n_arms)
        means = root @ world[draw].reshape(log.n_episodes, log.n_arms, 1)
        latent.append(problem.latent(np.append(means, innovations[draw])).astype(np.float32))
    shared = stacked(_HIERARCHY_VARIABLES[:2])
    by_chain = [np.reshape(array, (*shape, *np.shape(array)[1:])) for array in (latent, values, shared)]
    posterior = Posterior(log, learner, problem.epochs, by_chain[0], by_chain[1], by_chain[2], None, 0)
    statistics = {"diverging": idata["sample_stats"]["diverging"].to_numpy()}
    record = Record("custom", "a PyMC model's draws", 0.8)
    return Fit(posterior, log.layout.references(None), statistics, record)


_HIERARCHY_VARIABLES = ("unknown", "subject_spread", "subject_deviation")


def _multinomial(total: Any, log_q: Any, size: Any) -> Any:
    return pm.Multinomial.dist(total, pt.special.softmax(log_q, axis=-1), size=size)


def _multinomial_logp(counts: Any, total: Any, log_q: Any) -> Any:
    """In log space: far from the posterior, the probabilities of a long log underflow."""
    return pt.gammaln(total + 1) + (counts * log_q - pt.gammaln(counts + 1)).sum(axis=-1)


def _add_parameters(problem: Problem) -> Parameters:
    """(subject, 1 or arm) parameters: tensors where they are Unknown."""
    prior, model, log = problem.hierarchy, pm.modelcontext(None), problem.log
    fixed = parameters.natural(np.tile(prior.median, (prior.subjects, 1)))
    names = list(parameters.unknowns(problem.learner))
    if not names:
        return fixed
    by_arm = [f"prior_variance[{arm}]" for arm in log.arms] if "prior_variance" in names else []
    model.add_coord("component", names + by_arm)
    moves = pt.dot(prior.loadings, pm.Normal("unknown", dims="component"))[None]
    if prior.subjects > 1:
        model.add_coords({"pooled": names, "subject": coordinate(log.layout.subjects)})
        spread = parameters.RELATIVE_SPREAD * pt.exp(
            hierarchy.LOG_SPREAD_SD * pm.Normal("subject_spread", dims="pooled")
        )
        deviations = spread * pm.Normal("subject_deviation", dims=("subject", "pooled"))
        moves = moves + pt.dot(deviations, prior.loadings[:, : len(names)].T)
    found = {}
    for name in names:
        slot = parameters.SLOTS[name]
        found[name] = (pt.sigmoid if name in parameters.PROBABILITIES else pt.exp)(prior.median[slot] + moves[:, slot])
        shown = found[name] if name == "prior_variance" else found[name][:, 0]
        dims = ("subject",) * (prior.subjects > 1) + ("arm",) * (name == "prior_variance")
        pm.Deterministic(name, shown if prior.subjects > 1 else shown[0], dims=dims or None)
    return fixed._replace(**found)


def _add_latent(problem: Problem, numbers: Parameters) -> Any:
    log, epochs, paths, model = problem.log, problem.epochs, problem.model.paths, pm.modelcontext(None)
    root = world_root(
        problem.learner, Parameters(*(values[log.layout.episode_subject] for values in numbers)), log.n_arms
    )
    truth = (pm.Normal("world", dims=("episode", "arm"))[:, None, :] * root).sum(axis=-1).ravel()
    world = epochs.n_world
    if problem.n_slots == world:
        return truth
    model.add_coord("cell", np.arange(problem.n_slots - world))
    innovation = pm.Normal("innovation", dims="cell")
    # Sorted by arm, each cell carries the lasting parts of the cells after it.
    track = (epochs.episode * log.n_arms + epochs.arm)[world:]
    order = np.argsort(track, kind="stable")
    running = pt.cumsum((paths.lasting[world:] * innovation)[order])
    later = running[np.searchsorted(track[order], track, side="right") - 1] - running[np.argsort(order)]
    return pt.concatenate([truth, truth[track] + later + paths.own[world:] * innovation])


def _add_beliefs(problem: Problem) -> LatentBeliefs:
    log, epochs, model = problem.log, problem.epochs, pm.modelcontext(None)
    first_rows = log.batch_starts[epochs.first_batch]
    model.add_coords(
        {
            "arm": coordinate(log.layout.arm_index),
            "episode": np.arange(log.n_episodes),
            "epoch": np.arange(len(first_rows)),
        }
    )
    by_subject = _add_parameters(problem)
    latent = _add_latent(problem, by_subject)[epochs.slot_of]
    numbers = Parameters(*(values[problem.epoch_subject] for values in by_subject))
    mean, sd = believed(problem.beliefs, numbers, problem.epoch_pulls, latent, for_policy=False)
    dims = ("epoch", "arm")
    mean, sd = (
        pm.Deterministic("belief_mean", mean, dims=dims),
        pm.Deterministic("belief_sd", pt.as_tensor(sd), dims=dims),
    )
    pm.Deterministic(
        "gap",
        mean[np.arange(len(first_rows)), log.layout.references(None)[epochs.epoch_episode], None] - mean,
        dims=dims,
    )
    given = believed(problem.beliefs, numbers, problem.epoch_pulls, latent, for_policy=True)
    log_q: Any = LogProbabilities(problem.model.rule)(*given, numbers.lapse[:, 0])
    counts = log.layout.sum_rows(
        np.append(first_rows, len(log.actions)), log.layout.free_weights(problem.learner.warmup)
    )
    return LatentBeliefs(mean, sd, pt.specify_shape(log_q, counts.shape), counts, first_rows)
