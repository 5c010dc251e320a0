"""Draws as labelled datasets."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
import xarray as xr

from bayes_ilite.learner.catalogue import NUMBERS
from bayes_ilite.learner.hierarchy import Hierarchy, relative_spread
from bayes_ilite.model.names import HIERARCHY_DIMS, coordinate, model_coords, unknown_dims
from bayes_ilite.model.problem import Setting

# What `parameter_variables` may add for an Unknown, after its name.
SUMMARIES = ("population", "spread", "level_spread", "contrast")
# Past this many levels, each is contrasted with the first alone.
_MOST_PAIRED = 5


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
        dims = unknown_dims(setting.hierarchy, name)
        found[name] = tuple(filter(None, dims)), values.squeeze(tuple(2 + k for k, dim in enumerate(dims) if not dim))
    return dataset(found, shape, model_coords(setting))


def parameter_variables(setting: Setting, variables: xr.Dataset) -> xr.Dataset:
    """The model's variables as a reader wants them: a pooled Unknown has its population's median and spread."""
    hierarchy, found = setting.hierarchy, {}
    for name, variable in variables.data_vars.items():
        if name not in HIERARCHY_DIMS or name not in hierarchy.shapes:
            found[str(name)] = variable
        if name in hierarchy.priors and hierarchy.by_level(str(name)):
            found |= _summaries(hierarchy, str(name), variables)
    named = xr.Dataset(found)
    # The gaps' `arm` lacks the reference.
    return named.rename(arm="each_arm") if "arm" in named.dims else named


def _summaries(hierarchy: Hierarchy, name: str, variables: xr.Dataset) -> dict[str, xr.DataArray]:
    dim, levels, spread = (
        unknown_dims(hierarchy, name)[1],
        hierarchy.levels.get(name, []),
        hierarchy.widths(name)[0],
    )

    def by_level(variable: str, labels: list[str]) -> xr.DataArray:
        values = variables[variable].to_numpy()[..., [*map(labels.index, hierarchy.by_level(name))]]
        named = {"": ((dim,), values) if dim else ((), values[..., 0])}
        return dataset(named, values.shape, {dim: levels})[""]

    typical = NUMBERS[name].scale.natural(
        hierarchy.free_medians(name)[0] + spread * by_level("unknown", hierarchy.components)
    )
    found = {}
    if hierarchy.pooled:
        s = variables["subject_spread"].isel(pooled=hierarchy.columns.index(name), drop=True)
        found = {"population": typical, "spread": spread * relative_spread(s)}
        if dim:
            found["level_spread"] = spread * relative_spread(by_level("subject_spread", hierarchy.columns))
    pairs = [pair for pair in combinations(range(len(levels)), 2) if pair[0] == 0 or len(levels) <= _MOST_PAIRED]
    if pairs:
        (first, second), values = np.transpose(pairs), typical.to_numpy()
        labels = {f"{dim}_pair": [f"{levels[later]} - {levels[earlier]}" for earlier, later in pairs]}
        found["contrast"] = dataset(
            {"": (tuple(labels), values[..., second] - values[..., first])}, values.shape, labels
        )[""]
    return {f"{name}_{part}": values for part, values in found.items()}
