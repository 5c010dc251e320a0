"""The prior of a learner's Unknowns, as PyMC variables. learner/hierarchy.py has the formula."""

from typing import Any

import numpy as np
import pymc as pm

from bayes_ilite.learner.hierarchy import LOG_SPREAD_SD
from bayes_ilite.model.anchor import Anchor
from bayes_ilite.model.distributions import whitened_normal
from bayes_ilite.model.names import unknown_dims
from bayes_ilite.model.parameters import Parameter
from bayes_ilite.model.problem import Problem
from bayes_ilite.model.skew import find_skew, low_variances
from bayes_ilite.model.transforms import Affine, PartlyCentred, Warped


def add_unknowns(problem: Problem, anchor: Anchor | None) -> dict[str, Parameter]:
    hierarchy = problem.hierarchy
    if anchor is None or not hierarchy.priors:
        return {}
    ours, pooled, belief = slice(len(hierarchy.components)), slice(len(hierarchy.columns)), anchor.belief
    around = Affine.around(belief.centre[ours], belief.shared_covariance[ours, ours])
    unknown = whitened_normal("unknown", ("component",), _warped(low_variances(hierarchy, around.root), around))
    normals: dict[str, Any] = {"unknown": unknown}
    if hierarchy.pooled:
        share, likely_s = belief.data_share[:, pooled], np.log(anchor.spread[pooled]) / LOG_SPREAD_SD
        around = Affine.around(likely_s, np.diag(1 / (1 + np.sum(share**2, axis=0))))
        normals["subject_spread"] = s = whitened_normal("subject_spread", ("pooled",), around)
        likely = Affine.around(belief.deviation[:, pooled], belief.given_u[:, pooled, pooled])
        by_u, warp = belief.by_u[:, pooled, ours], None
        if skew := find_skew(hierarchy, anchor):
            by_u, (warp, share) = by_u * ((skew.data_share + 1e-9) / (share + 1e-9))[..., None], skew
        following = _warped(warp, PartlyCentred(unknown, s, belief.centre[ours], likely_s, likely, by_u, share))
        normals["subject_deviation"] = whitened_normal("subject_deviation", ("subject", "pooled"), following)
    found, sources = {}, problem.unknown_sources
    for name, values in hierarchy.values(normals).items():
        dims = unknown_dims(hierarchy, name)
        kept = tuple(dim for dim in dims if dim)
        shown = pm.Deterministic(name, values.squeeze([k for k, dim in enumerate(dims) if not dim]), dims=kept or None)
        if dims[0] and dims[1]:
            by_group = shown.reshape((-1, shown.shape[-1])) if dims[2] else shown.ravel()
        else:
            by_group = shown if dims[0] or dims[1] else shown[None]
        found[name] = Parameter(sources[name].level, by_group if dims[2] else by_group[:, None], sources[name].by)
    return found


def _warped(warp: Any, straight: Any) -> Any:
    return straight if warp is None else Warped(warp, straight)
