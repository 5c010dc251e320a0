"""Draws as labelled datasets."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from bayes_ilite.learner.catalogue import NUMBERS
from bayes_ilite.learner.hierarchy import relative_spread
from bayes_ilite.model.names import HIERARCHY_DIMS, coordinate, model_coords
from bayes_ilite.model.problem import Setting


def dataset(
    variables: Mapping[str, Any], shape: tuple[int, ...], coords: Mapping[str, Any] | None = None
) -> xr.Dataset:
    """`variables` maps names to (dims after chain and draw, values)."""
    data = {name: (("chain", "draw", *dims), values) for name, (dims, values) in variables.items()}
    used = {dim for dims, _ in variables.values() for dim in dims}
    labels = {dim: coordinate(values) for dim, values in (coords or {}).items() if dim in used and values is not None}
    return xr.Dataset(data, {"chain": np.arange(shape[0]), "draw": np.arange(shape[1]), **labels})


def unknown_variables(setting: Setting, normals: Mapping[str, np.ndarray], shape: tuple[int, ...]) -> xr.Dataset:
    """The Unknowns as the model names them, from the hierarchy's (chain, draw, ...) standard normals."""
    found = {name: (HIERARCHY_DIMS[name], values) for name, values in normals.items()}
    for name, values in setting.hierarchy.values(normals).items():
        axes = {"subject": setting.hierarchy.pooled, "arm": NUMBERS[name].per_arm}
        dropped = tuple(2 + axis for axis, kept in enumerate(axes.values()) if not kept)
        found[name] = tuple(dim for dim, kept in axes.items() if kept), values.squeeze(dropped)
    return dataset(found, shape, model_coords(setting))


def parameter_variables(setting: Setting, variables: xr.Dataset) -> xr.Dataset:
    """The model's variables as a reader wants them: a pooled Unknown has its population's median and spread."""
    hierarchy, found = setting.hierarchy, {}
    for name, variable in variables.data_vars.items():
        if name not in HIERARCHY_DIMS or name not in hierarchy.shapes:
            found[name] = variable
        if hierarchy.pooled and name in hierarchy.priors:
            column, scale = list(hierarchy.priors).index(name), np.log(hierarchy.priors[name].factor)
            centre = hierarchy.free_median(name) + scale * variables["unknown"].isel(component=column, drop=True)
            found[f"{name}_population"] = NUMBERS[name].scale.natural(centre)
            found[f"{name}_spread"] = scale * relative_spread(
                variables["subject_spread"].isel(pooled=column, drop=True)
            )
    named = xr.Dataset(found)
    # The gaps' `arm` lacks the reference.
    return named.rename(arm="each_arm") if "arm" in named.dims else named
