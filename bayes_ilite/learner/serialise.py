"""A Learner as plain data, for TOML files and saved fits."""

import os
import tomllib
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from bayes_ilite.errors import InputError, listing
from bayes_ilite.learner.learner import Learner
from bayes_ilite.learner.unknown import Unknown

FIELD_NAMES = tuple(field.name for field in fields(Learner))


def read_toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}); check the path") from None
    except ValueError as error:
        raise InputError(f"{path}: is not valid TOML ({error})") from None


def learner_from_fields(values: dict[str, Any], source: str | None = None) -> Learner:
    try:
        if strangers := [name for name in values if name not in FIELD_NAMES]:
            raise InputError(f"{strangers[0]!r} is not a field of a learner; they are {listing(FIELD_NAMES, 20)}")
        if "policy" not in values:
            raise InputError("the policy is not stated, and has no default: a wrong one gives wrong answers")
        return Learner(**{name: _decoded(name, value) for name, value in values.items()})
    except InputError as error:
        raise InputError(f"{source}: {error}" if source else str(error)) from None


def learner_to_fields(learner: Learner) -> dict[str, Any]:
    """Every field, so that a later change of default cannot alter a saved learner."""
    values = {name: getattr(learner, name) for name in FIELD_NAMES}
    for name, value in values.items():
        if isinstance(value, Unknown):
            values[name] = asdict(value)
        elif isinstance(value, dict):
            values[name] = {"by_arm": list(value.items())}
    if not isinstance(learner.policy, str):
        values["policy"] = _describe_distribution(learner.policy._distribution)
    return values


def _describe_distribution(frozen: Any) -> dict[str, Any]:
    from scipy import stats

    named_in_scipy = type(getattr(stats, frozen.dist.name, None)) is type(frozen.dist)
    if not named_in_scipy:
        raise InputError(
            f"the link {frozen.dist.name!r} is not one of SciPy's named distributions, so a file cannot describe it; "
            "save the table from gaps() instead"
        )
    keywords = {key: float(value) for key, value in frozen.kwds.items()}
    return {"distribution": frozen.dist.name, "args": [float(value) for value in frozen.args], **keywords}


def _decoded(name: str, value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if name == "policy":
        from scipy import stats

        keywords = dict(value)
        family = getattr(stats, str(keywords.pop("distribution", "")), None)
        if not isinstance(family, stats.rv_continuous):
            raise InputError(f"policy {value!r} names no continuous SciPy distribution")
        try:
            return family(*keywords.pop("args", ()), **keywords)
        except TypeError as error:
            raise InputError(f"policy {value!r} does not fit that distribution ({error})") from None
    if set(value) == {"median", "factor"}:
        return Unknown(**value)
    return dict(value["by_arm"]) if set(value) == {"by_arm"} else value
