"""Bringing the contents of an older file to today's format, a version at a time."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import logit

Contents = tuple[dict[str, Any], dict[str, np.ndarray]]

# Format 1 kept every subject's numbers, on their free scales, in this order and then each arm's prior variance.
_VECTOR = ("noise_variance", "world_variance", "lapse", "temperature", "base_rate", "prior_variance")
# And its standard normals in this.
_NORMALS = ("prior_variance", "noise_variance", "world_variance", "lapse", "temperature", "base_rate")
_FORMAT_2_NORMALS = ("prior_variance", "noise_variance", "world_variance", "base_rate", "temperature", "lapse")
_BERNOULLI_WORLD = {"base_rate": {"median": 0.1, "factor": 6}, "world_variance": {"median": 0.09, "factor": 6}}


def _from_format_1(described: dict[str, Any], arrays: dict[str, np.ndarray]) -> Contents:
    learner, arrays = described["learner"], dict(arrays)
    values, shared = arrays.pop("values"), arrays.pop("shared", None)
    unstated = _BERNOULLI_WORLD if learner["rewards"] == "bernoulli" else {}
    stated = {name: unstated.get(name) if learner[name] is None else learner[name] for name in _NORMALS}
    priors = {name: prior for name, prior in stated.items() if isinstance(prior, dict) and "factor" in prior}
    # Each subject's values in units of ln(factor) from the median: u + r·d + ½·u_arm.
    units = {}
    for name, prior in priors.items():
        first, free = _VECTOR.index(name), logit if name in ("lapse", "base_rate") else np.log
        drawn = values[..., first:] if name == "prior_variance" else values[..., first : first + 1]
        units[name] = (drawn - free(prior["median"])) / np.log(prior["factor"])
    if priors:
        if shared is None:
            # Exact probabilities gave the prior variances outright, and no normals were kept.
            by_arm = units["prior_variance"][:, :, 0]
            shared = np.concatenate([by_arm.mean(-1, keepdims=True), 2 * (by_arm - by_arm.mean(-1, keepdims=True))], -1)
        order = [list(priors).index(name) for name in _FORMAT_2_NORMALS if name in priors]
        size = len(priors) + (values.shape[-1] - 5) * ("prior_variance" in priors)
        arrays["draws_unknown"] = shared[..., [*order, *range(len(priors), size)]]
        if values.shape[2] > 1:
            own = np.stack([drawn[..., 0] for drawn in units.values()], axis=-1) - shared[:, :, None, : len(priors)]
            if "prior_variance" in priors:
                own[..., 0] -= shared[..., len(priors), None] / 2
            arrays["draws_subject_spread"] = shared[..., size:][..., order]
            arrays["draws_subject_deviation"] = (own / 2 ** (shared[:, :, None, size:] - 1))[..., order]
    custom = {"model": "own draws"} if described["record"]["kind"] == "custom" else {}
    components = [name for name in _FORMAT_2_NORMALS if name in priors]
    return described | {
        "record": described["record"] | custom,
        "unknowns": components,
        "variables": {},
        "coords": {},
    }, arrays


def _from_format_2(described: dict[str, Any], arrays: dict[str, np.ndarray]) -> Contents:
    """Every arm was always on offer, so an epoch began with a batch."""
    arrays = dict(arrays)
    arrays["epochs_first_row"] = arrays["log_batch_starts"][arrays.pop("epochs_first_batch")]
    return described | {"of_weights": False}, arrays


def _from_format_3(described: dict[str, Any], arrays: dict[str, np.ndarray]) -> Contents:
    """Every model had cells of pull counts, and no log kept its table."""
    return described | {"grain": {}, "table": None}, arrays


def _from_format_4(described: dict[str, Any], arrays: dict[str, np.ndarray]) -> Contents:
    """Every candidate had all its average's draws, which is a Record's default."""
    return described, arrays


def _from_format_5(described: dict[str, Any], arrays: dict[str, np.ndarray]) -> Contents:
    """Defaults and a policy's name have changed since, so each learner now states what it meant."""
    found = described | {"learner": _spelt_out(described["learner"])}
    if "candidates" in described:
        found["candidates"] = [
            entry
            | {
                "learner": _spelt_out(entry["learner"]),
                "posterior": entry["posterior"] and _from_format_5(entry["posterior"], arrays)[0],
            }
            for entry in described["candidates"]
        ]
    return found, arrays


def _spelt_out(learner: dict[str, Any]) -> dict[str, Any]:
    found, policy = dict(learner), learner["policy"]
    if isinstance(policy, dict) and "candidates" in policy:
        found["policy"] = {"candidates": [*map(_spelt_out, policy["candidates"])]}
    elif policy == "top_two":
        found["policy"] = "top_two_one_draw"
    has_prior, bernoulli = learner["prior_variance"] != math.inf, learner["rewards"] == "bernoulli"
    # Every field had a value, even where it did not apply.
    unused = [] if bernoulli and has_prior else ["prior_successes", "prior_failures"]
    unused += ["prior_mean"] * bernoulli
    unused += ["prior_variance"] * (has_prior and (bernoulli or learner["prior_covariance"] is not None))
    world: dict[str, Any] = _BERNOULLI_WORLD if bernoulli else {"world_variance": "prior"} if has_prior else {}
    return found | dict.fromkeys(unused) | {name: x for name, x in world.items() if learner[name] is None}


MIGRATIONS: dict[int, Callable[[dict[str, Any], dict[str, np.ndarray]], Contents]] = {
    1: _from_format_1,
    2: _from_format_2,
    3: _from_format_3,
    4: _from_format_4,
    5: _from_format_5,
}
