"""The model's variables and coordinates, by name. Reading them does not import PyMC."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_ilite.model import signature
from bayes_ilite.model.problem import Setting

HIDDEN = "hidden_rewards"
HIERARCHY_DIMS = {"unknown": ("component",), "subject_spread": ("pooled",), "subject_deviation": ("subject", "pooled")}
# What follows from the hidden rewards and the parameters, and so need not be kept.
DERIVED = ("world", "innovation", "belief_mean", "belief_sd", "gap", signature.NAME)


def coordinate(labels: Any) -> np.ndarray:
    """Labels as an array that NetCDF can hold: mixed kinds, and times with a zone, become text."""
    index = pd.Index(labels)
    plain = index.dtype.kind in "iufbM" and not isinstance(index.dtype, pd.DatetimeTZDtype)
    return index.to_numpy() if plain else np.array([str(label) for label in index])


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
        labels |= {"pooled": list(hierarchy.priors), "subject": log.layout.subjects}
    found = {dim: np.arange(size) for dim, size in sizes.items()} | {dim: coordinate(x) for dim, x in labels.items()}
    return {dim: values for dim, values in found.items() if len(values)}
