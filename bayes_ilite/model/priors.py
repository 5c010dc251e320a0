"""The prior of a learner's Unknowns, as PyMC variables. learner/hierarchy.py has the formula."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_ilite.learner.catalogue import NUMBERS
from bayes_ilite.learner.hierarchy import LOG_SPREAD_SD
from bayes_ilite.model.anchor import Anchor
from bayes_ilite.model.distributions import whitened_normal
from bayes_ilite.model.parameters import Parameter
from bayes_ilite.model.problem import Problem
from bayes_ilite.model.transforms import Affine, PartlyCentred


def add_unknowns(problem: Problem, anchor: Anchor | None) -> dict[str, Parameter]:
    hierarchy = problem.hierarchy
    if anchor is None or not hierarchy.priors:
        return {}
    ours, pooled, belief = slice(len(hierarchy.components)), slice(len(hierarchy.priors)), anchor.belief
    unknown = whitened_normal(
        "unknown", ("component",), Affine.around(belief.centre[ours], belief.shared_covariance[ours, ours])
    )
    normals: dict[str, Any] = {"unknown": unknown}
    if hierarchy.pooled:
        share, likely_s = belief.data_share[:, pooled], np.log(anchor.spread[pooled]) / LOG_SPREAD_SD
        around = Affine.around(likely_s, np.diag(1 / (1 + np.sum(share**2, axis=0))))
        normals["subject_spread"] = s = whitened_normal("subject_spread", ("pooled",), around)
        following = PartlyCentred(
            unknown[pooled], s, belief.centre[pooled], likely_s, belief.deviation[:, pooled], share
        )
        normals["subject_deviation"] = whitened_normal("subject_deviation", ("subject", "pooled"), following)
    found = {}
    for name, (level, values) in problem.unknown_parameters(normals).items():
        axes = {"subject": hierarchy.pooled, "arm": NUMBERS[name].per_arm}
        dropped = [axis for axis, kept in enumerate(axes.values()) if not kept]
        dims = tuple(dim for dim, kept in axes.items() if kept)
        shown = pm.Deterministic(name, values.squeeze(dropped), dims=dims or None)
        found[name] = Parameter(level, pt.expand_dims(shown, dropped))
    return found
