"""The model:

    parameters → hidden rewards → beliefs (mean, σ) → policy → adjustments → observed choices

This graph is its only statement. `fit` samples it, and so can `pm.sample`.
"""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm

from bayes_ilite.compiled.announcing import announcing_compilation
from bayes_ilite.errors import InputError, listing
from bayes_ilite.learner.learner import Learner
from bayes_ilite.learner.parts import Accuracy
from bayes_ilite.learner.values import variables
from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.model import signature
from bayes_ilite.model.distributions import in_graph, observed_choices, observed_updates, whitened_normal
from bayes_ilite.model.names import HIDDEN, KNOWN, model_coords, own_names
from bayes_ilite.model.own_variables import adopt_variables
from bayes_ilite.model.parameters import Parameter, Source
from bayes_ilite.model.precondition import Coordinates
from bayes_ilite.model.priors import add_unknowns
from bayes_ilite.model.problem import Problem, pose
from bayes_ilite.model.transforms import Framed, Unchanged


@dataclass(frozen=True)
class LatentBeliefs:
    """What `add_beliefs` put in the model. The tensors and `counts` are (epoch, arm).

    Attributes:
        mean: The learner's means.
        sd: Its standard deviations; None with a learning rate.
        log_probabilities: The log probabilities of its policy, adjustments included.
        counts: The free choices observed.
        first_rows: The row of `log.actions` at which each epoch starts. With stickiness, epochs that start
            together differ in the previous choice.
    """

    mean: Any
    sd: Any
    log_probabilities: Any
    counts: np.ndarray
    first_rows: np.ndarray


@dataclass(frozen=True)
class Blueprint:
    """What `sample` needs to know of a model.

    It rides on the hidden rewards' shape, a constant that copies of the model share.
    """

    problem: Problem
    sources: dict[str, Source]
    prefix: str
    checksums: tuple[int, ...]


def blueprint_of(model: Any) -> Blueprint:
    if not isinstance(model, pm.Model):
        raise InputError(f"expected a pm.Model, such as build_model returns, not {model!r}")
    shapes = (rv.owner.inputs[1] for rv in model.free_RVs if rv.name.endswith(HIDDEN))
    found = [shape.tag.blueprint for shape in shapes if hasattr(shape.tag, "blueprint")]
    if len(found) != 1:
        raise InputError(
            f"the model must hold one learner's beliefs, from build_model or add_beliefs, and it has {len(found)}"
        )
    return found[0]


def build_model(
    log: ActionLog,
    learner: Learner,
    *,
    evidence: str | None = None,
    resolution: float | None = None,
    probability_draws: int | None = None,
    use_rewards: bool = False,
) -> Any:
    """The `pm.Model` that `fit` samples, to inspect, extend, and pass to `sample` or `pm.sample`.

    Inside `with pm.Model():` it joins that model, and the learner's numbers may be your variables.
    Its predictive `actions` keep the observed pull counts in σ. Whole new logs come from `simulate`.
    """
    with announcing_compilation():
        return model_for(pose(log, learner, evidence, resolution, probability_draws, use_rewards), joins=True)


def model_for(problem: Problem, joins: bool, coordinates: Coordinates | None = None) -> Any:
    """`coordinates` saves finding them again."""
    enclosing = _enclosing_model(problem.learner) if joins else None
    with nullcontext(enclosing) if enclosing is not None else pm.Model(model=None) as model:
        _add_beliefs(problem, has_likelihood=True, found=coordinates)
    return model


def add_beliefs(
    log: ActionLog, learner: Learner, *, resolution: float | None = 0, use_rewards: bool = False
) -> LatentBeliefs:
    """Inside `with pm.Model():`, add the learner's latent beliefs and no likelihood, for you to write your own.

    At resolution 0, a log without batches or delay has an epoch for each free choice. None gives
    `fit`'s epochs, which are far fewer.
    """
    with announcing_compilation():
        problem = pose(log, learner, "actions", resolution, None, use_rewards)
        if _enclosing_model(learner) is None:
            raise InputError("add_beliefs must be called inside `with pm.Model():`")
        beliefs = _add_beliefs(problem, has_likelihood=False)
    return LatentBeliefs(*beliefs, problem.evidence.observed.copy(), problem.epochs.first_row.copy())


def _add_beliefs(problem: Problem, has_likelihood: bool, found: Coordinates | None = None) -> tuple[Any, Any, Any]:
    """The means, their σ, and ln q."""
    log, epochs, parts, model = problem.log, problem.epochs, problem.parts, pm.modelcontext(None)
    _make_room(problem)
    sources, drawn = adopt_variables(problem)
    coordinates = found or Coordinates(problem, drawn)

    parameters = add_unknowns(problem, coordinates.anchor)
    parameters |= {
        name: Parameter(source.level, model.named_vars[source.name].astype(float).reshape(source.shape))
        for name, source in sources.items()
    }

    rewards = problem.under(parameters, beside=in_graph(0))
    prior = rewards.prior
    whitening = Unchanged() if problem.all_known else Framed(coordinates.frame, prior, coordinates.delta(parameters))
    hidden = whitened_normal(HIDDEN, ("slot",), whitening)
    if problem.told_by_rewards:
        pm.Potential(KNOWN, rewards.log_known().sum())

    values, pulls, sums = rewards.tallies(rewards.from_standard(hidden))
    mean, sd = parts.beliefs.after(values, pulls, sums)
    accuracy = problem.accuracy if has_likelihood else Accuracy(np.ones(epochs.slot_of.shape, dtype=bool))
    log_p = parts.policy_log_probabilities(values, pulls, sums, accuracy)
    log_q = parts.after_policy(values, log_p)

    pm.Deterministic("world", hidden[: prior.n_world].reshape((log.n_episodes, log.n_arms)), dims=("episode", "arm"))
    if problem.n_slots > epochs.n_world:
        pm.Deterministic("innovation", hidden[prior.n_world :], dims="cell")
    mean = pm.Deterministic("belief_mean", mean, dims=("epoch", "arm"))
    sd = pm.Deterministic("belief_sd", sd, dims=("epoch", "arm")) if parts.beliefs.has_sd else None
    pm.Deterministic("gap", problem.gaps(mean), dims=("epoch", "arm"))
    checksums = (*signature.signature(problem).values(), int(has_likelihood))
    pm.Deterministic(signature.NAME, in_graph(np.array(checksums, dtype=float)), dims=signature.DIM)

    if has_likelihood and (updates := problem.evidence.updates):
        observed_updates(updates, updates.likelihood(parts, values, log_p), log_q)
    elif has_likelihood:
        observed_choices(problem.evidence, log_q)

    hidden.owner.inputs[1].tag.blueprint = Blueprint(problem, sources, hidden.name.removesuffix(HIDDEN), checksums)
    return mean, sd, log_q


def _enclosing_model(learner: Learner) -> Any:
    model = pm.Model.get_context(error_if_none=False)
    if model is None and (names := list(variables(learner))):
        raise InputError(f"{listing(names)} is a PyMC variable, so call this inside its model's `with` block")
    return model


def _make_room(problem: Problem) -> None:
    """Add the coordinates, and refuse before anything else is added if a name is taken."""
    model, coords = pm.modelcontext(None), model_coords(problem)
    if taken := [name for name in own_names(problem) if name in model]:
        raise InputError(
            f"the model already has {listing(taken)}: it can hold one learner's beliefs, and needs these names for them"
        )
    for dim, labels in coords.items():
        theirs = model.coords.get(dim)
        # Episodes are only numbered here, so any labels will do for them.
        if dim in model.coords and not (
            theirs and (np.array_equal(theirs, labels) or (dim == "episode" and len(theirs) == len(labels)))
        ):
            raise InputError(
                f"the model's {dim} coordinate must be the log's, in its order: {listing(labels.tolist())}"
            )
    model.add_coords({dim: labels for dim, labels in coords.items() if dim not in model.coords})
