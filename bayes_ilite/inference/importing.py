"""`fit_from_idata`: a Fit from draws that were made elsewhere."""

import warnings
from typing import Any

import numpy as np
import xarray as xr

from bayes_ilite.errors import InputError, listing
from bayes_ilite.learner.fields import name_of
from bayes_ilite.learner.learner import Learner
from bayes_ilite.learner.values import variables
from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.model import signature
from bayes_ilite.model.names import DERIVED, HIDDEN
from bayes_ilite.model.parameters import Source, arrangement, require_in_range
from bayes_ilite.model.problem import Problem, pose
from bayes_ilite.results.fit import Fit
from bayes_ilite.results.posterior import Posterior
from bayes_ilite.results.record import OWN_DRAWS, OWN_LIKELIHOOD, Record
from bayes_ilite.results.variables import SUMMARIES, unknown_variables

_MISMATCH = (
    "the draws do not match this {}; pass the log, learner, evidence, resolution and use_rewards that built the model"
)


def fit_from_idata(
    idata: Any,
    log: ActionLog,
    learner: Learner,
    *,
    evidence: str | None = None,
    resolution: float | None = None,
    probability_draws: int | None = None,
    use_rewards: bool = False,
) -> Fit:
    """A Fit from `pm.sample`'s draws of a model made by `build_model` or `add_beliefs`; it keeps your variables.

    The log, learner and options must be the model's. By default either function's resolution is recognised.
    """
    group = idata["posterior"]
    drawn = group.to_dataset() if isinstance(group, xr.DataTree) else group
    if "world" not in drawn:
        raise InputError("the draws have no 'world' variable: they must come from build_model or add_beliefs")
    problem = pose(log, learner, evidence, resolution, probability_draws, use_rewards)
    log, learner = problem.log, problem.learner
    if resolution is None and _mismatch(drawn, problem):
        problem = pose(log, learner, evidence, 0, probability_draws, use_rewards)
    if wrong := _mismatch(drawn, problem):
        raise InputError(_MISMATCH.format(wrong))
    if signature.NAME not in drawn:
        warnings.warn(
            f"the draws lack {signature.NAME!r}, so their learner cannot be checked against this one", stacklevel=2
        )

    shape, hierarchy = drawn["world"].shape[:2], problem.hierarchy
    if absent := [name for name in hierarchy.shapes if name not in drawn]:
        raise InputError(f"the draws lack {listing(absent)}, which this learner's Unknowns need")
    normals = {name: drawn[name].to_numpy() for name in hierarchy.shapes}
    skipped = (
        HIDDEN,
        *DERIVED,
        "final_gap",
        "true_gap",
        *(f"{name}_{part}" for name in hierarchy.priors for part in SUMMARIES),
    )
    kept = drawn[[name for name in drawn.data_vars if name not in skipped and not str(name).endswith("__")]]
    kept = kept.assign_coords(chain=np.arange(shape[0]), draw=np.arange(shape[1]))
    sources = {name: _source(name, value, kept, log) for name, value in variables(learner).items()}
    checksums = (
        tuple(drawn[signature.NAME][0, 0].to_numpy().astype(np.int64).tolist()) if signature.NAME in drawn else ()
    )
    model = OWN_DRAWS if checksums and checksums[-1] else OWN_LIKELIHOOD
    posterior = Posterior(
        log,
        learner,
        problem.epochs,
        latent=np.empty((*shape, problem.n_slots), dtype=np.float32),
        variables=unknown_variables(problem, normals, shape).assign(kept),
        prior=xr.Dataset(),
        statistics={"diverging": _diverging(idata, shape)},
        references=log.layout.references(None),
        record=Record("custom", "a PyMC model's draws", 0.8, model=model, sources=sources, checksums=checksums),
        bridge_seed=0,
    )
    for name in sources:
        require_in_range(name, posterior.parameters[name], problem, "posterior")
    hidden = [
        drawn[name].to_numpy().reshape(posterior.n_draws, -1) for name in ("world", "innovation") if name in drawn
    ]
    for draw, (row, standard) in enumerate(
        zip(posterior.latent.reshape(-1, problem.n_slots), np.hstack(hidden), strict=True)
    ):
        row[:] = problem.under(posterior.parameters_in(draw)).stored(standard)
    return Fit(posterior)


def _mismatch(drawn: xr.Dataset, problem: Problem) -> str | None:
    if signature.NAME in drawn:
        theirs = drawn[signature.NAME][0, 0].to_numpy()
        for (name, checksum), stated in zip(signature.signature(problem).items(), theirs, strict=False):
            if checksum != stated:
                return "evidence or resolution" if name == "evidence" else name
    log, cells = problem.log, drawn["innovation"].shape[2] if "innovation" in drawn else 0
    fits = (
        drawn["world"].shape[2:] == (log.n_episodes, log.n_arms) and cells == problem.n_slots - problem.epochs.n_world
    )
    return None if fits else "log or resolution"


def _source(name: str, value: Any, drawn: xr.Dataset, log: ActionLog) -> Source:
    """The variable under its own name, or under the one that the model gave to an expression."""
    for candidate in (name_of(value), f"learner_{name}", name):
        if candidate in drawn:
            return Source(candidate, *arrangement(name, drawn[candidate].shape[2:], drawn[candidate].dims[2:], log))
    raise InputError(f"the draws lack the variable that is the learner's {name}; keep it when you sample")


def _diverging(idata: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Steps other than NUTS have no divergences to report."""
    statistics = idata["sample_stats"]
    return (
        statistics["diverging"].to_numpy().reshape(*shape, -1).any(axis=2)
        if "diverging" in statistics
        else np.zeros(shape, bool)
    )
