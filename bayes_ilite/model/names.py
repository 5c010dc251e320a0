"""The model's variables and coordinates, by name. Reading them does not import PyMC."""

import re
from typing import Any

import numpy as np
import pandas as pd

from bayes_ilite.learner.catalogue import NUMBERS
from bayes_ilite.learner.hierarchy import Hierarchy
from bayes_ilite.model import signature
from bayes_ilite.model.problem import Setting

HIDDEN, KNOWN = "hidden_rewards", "known_rewards"
HIERARCHY_DIMS = {"unknown": ("component",), "subject_spread": ("pooled",), "subject_deviation": ("subject", "pooled")}
# What follows from the hidden rewards and the parameters, and so need not be kept.
DERIVED = ("world", "innovation", "belief_mean", "belief_sd", "gap", KNOWN, signature.NAME)
_TAKEN = {"chain", "draw", "arm", "each_arm", "rival", "subject", "episode", "epoch", "slot", "cell", "update"}
_TAKEN |= {"component", "pooled", "episode_arm", signature.DIM, HIDDEN, *DERIVED, *HIERARCHY_DIMS, *NUMBERS}


def coordinate(labels: Any) -> np.ndarray:
    """Labels as an array that NetCDF can hold: mixed kinds, and times with a zone, become text."""
    index = pd.Index(labels)
    plain = index.dtype.kind in "iufbM" and not isinstance(index.dtype, pd.DatetimeTZDtype)
    return index.to_numpy() if plain else np.array([str(label) for label in index])


def level_dim(by: str) -> str:
    """A condition's dimension has its column's name, if PyMC and NetCDF can take that."""
    name = re.sub(r"\W", "_", by)
    return f"{name}_level" if name in _TAKEN or not name else name


def unknown_dims(hierarchy: Hierarchy, name: str) -> tuple[str, str, str]:
    """Those of an Unknown's subject, level and arm; empty where it has a single value."""
    by = hierarchy.condition(name)
    return "subject" * hierarchy.pooled, "" if by is None else level_dim(by), "arm" * hierarchy.per_arm(name)


def own_names(setting: Setting) -> list[str]:
    """The variables that the beliefs add to a model."""
    return [HIDDEN, *DERIVED, *setting.hierarchy.shapes, *setting.hierarchy.priors]


def model_coords(setting: Setting) -> dict[str, np.ndarray]:
    log, epochs, hierarchy = setting.log, setting.epochs, setting.hierarchy
    sizes = {
        "episode": log.n_episodes,
        "epoch": len(epochs.first_row),
        "slot": setting.n_slots,
        "cell": setting.n_slots - epochs.n_world,
    }
    labels = {"arm": log.layout.arm_index, "component": hierarchy.components, signature.DIM: signature.ENTRIES}
    if hierarchy.pooled:
        labels |= {"pooled": hierarchy.columns, "subject": log.layout.subjects}
    labels |= {unknown_dims(hierarchy, name)[1]: levels for name, levels in hierarchy.levels.items()}
    found = {dim: np.arange(size) for dim, size in sizes.items()} | {dim: coordinate(x) for dim, x in labels.items()}
    return {dim: values for dim, values in found.items() if len(values)}
