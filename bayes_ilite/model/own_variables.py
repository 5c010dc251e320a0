"""A user's PyMC variables as a learner's numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_fn
from pytensor.graph import graph_replace

from bayes_ilite.errors import InputError, listing
from bayes_ilite.learner.fields import SavedVariable
from bayes_ilite.learner.values import in_arm_order, variables
from bayes_ilite.model.parameters import BY_EPISODE, BY_SUBJECT, Parameter, Source, arrangement, require_in_range
from bayes_ilite.model.problem import Problem

_DRAWS = 200


def prior_draws(wanted: Sequence[Any], draws: int, seed: int) -> list[np.ndarray] | None:
    """(draw, ...) arrays, with nothing compiled; None if a prior is improper."""
    try:
        with pytensor.config.change_flags(cxx=""):
            return pm.draw(list(wanted), draws, random_seed=seed, mode="FAST_COMPILE") if wanted else []
    except NotImplementedError:
        return None


def starting_values(model: Any, free: Sequence[Any], transformed: bool) -> list[np.ndarray]:
    """Where PyMC would start these free variables."""
    with pytensor.config.change_flags(cxx=""):
        point = make_initial_point_fn(model=model, return_transformed=transformed)(0)
    return [point[(model.rvs_to_values[rv] if transformed else rv).name] for rv in free]


def adopt_variables(problem: Problem) -> tuple[dict[str, Source], dict[str, Parameter]]:
    """Give each a name in the enclosing model if it has none. Returns where they are, and prior draws of them."""
    model, log = pm.modelcontext(None), problem.log
    named = {name: _named(name, value, log.arms) for name, value in variables(problem.learner).items()}
    if not named:
        return {}, {}
    draws = prior_draws(list(named.values()), _DRAWS, 0)
    if draws is None:
        start = zip(model.free_RVs, starting_values(model, model.free_RVs, False), strict=True)
        fixed = {rv: pt.constant(value, dtype=rv.dtype) for rv, value in start}
        draws = prior_draws(graph_replace(list(named.values()), fixed, strict=False), 2, 0)
    sources, drawn = {}, {}
    for (name, variable), values in zip(named.items(), draws or (), strict=True):
        dims = tuple(model.named_vars_to_dims.get(variable.name, ()))
        sources[name] = Source(variable.name, *arrangement(name, values.shape[1:], dims, log))
        drawn[name] = sources[name].parameter(values)
        require_in_range(name, drawn[name], problem, "prior")
        if sources[name].level in (BY_SUBJECT, BY_EPISODE):
            _require_same_order(model, problem)
    return sources, drawn


def _named(name: str, value: Any, arms: Sequence[Any]) -> Any:
    model = pm.modelcontext(None)
    if isinstance(value, SavedVariable):
        raise InputError(
            f"{name} was a variable of a PyMC model, which a saved fit does not hold; build that model again"
        )
    if isinstance(value, dict | tuple):
        entries = [pt.as_tensor(entry) for entry in in_arm_order(name, value, arms)]
        if any(entry.ndim for entry in entries):
            raise InputError(f"each arm's {name} must be one number; or give one (subject or episode, arm) variable")
        return pm.Deterministic(_free_name(name), pt.stack(entries), dims="arm")
    if not isinstance(value.type, pt.TensorType):
        raise InputError(f"{name} must be a tensor; for a variable from pymc.dims, pass its .values")
    random = (
        rv for rv in pytensor.graph.ancestors([value]) if rv.owner and hasattr(rv.owner.op, "ndim_supp") and rv.name
    )
    if strangers := [rv.name for rv in random if model.named_vars.get(rv.name) is not rv]:
        raise InputError(
            f"{name} depends on {listing(strangers)}, which this model lacks; call this inside its `with` block"
        )
    return value if model.named_vars.get(value.name) is value else pm.Deterministic(_free_name(name), value)


def _free_name(name: str) -> str:
    return f"learner_{name}" if name in pm.modelcontext(None) else name


def _require_same_order(model: Any, problem: Problem) -> None:
    for dim, labels in problem.log.episodes.items():
        ours, theirs = labels.unique().tolist(), list(model.coords.get(dim) or ())
        if theirs != ours and set(theirs) == set(ours):
            raise InputError(
                f"the model's {dim} coordinate is in another order than the log's, which is {listing(ours)}; "
                f"use log.episodes[{dim!r}].unique(), and put your covariates in that order"
            )
