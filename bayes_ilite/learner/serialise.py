"""A Learner's fields as plain data, for TOML files and saved fits."""

import os
import tomllib
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from bayes_ilite.errors import InputError
from bayes_ilite.learner.fields import SavedVariable, holds_variable, name_of
from bayes_ilite.learner.policies.own import SavedFunction, function_name
from bayes_ilite.learner.unknown import Unknown, Unstated


def read_toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}); check the path") from None
    except ValueError as error:
        raise InputError(f"{path}: is not valid TOML ({error})") from None


def encoded_fields(learner: Any) -> dict[str, Any]:
    """Every field, so that a later change of default cannot alter a saved learner."""
    return {field.name: encoded(getattr(learner, field.name)) for field in fields(learner)}


def encoded(value: Any) -> Any:
    """A PyMC variable or a function leaves only its name."""
    if holds_variable(value):
        return {"pymc_variable": name_of(value)}
    if isinstance(value, Unknown):
        return {key: entry for key, entry in asdict(value).items() if entry is not None}
    if isinstance(value, tuple) and hasattr(value[0], "parts"):
        return {"candidates": [encoded_fields(learner) for learner in value]}
    if isinstance(value, dict):
        return {"by_arm": [(arm, encoded(entry)) for arm, entry in value.items()]}
    if isinstance(value, tuple):
        return [*map(encoded, value)]
    if hasattr(value, "distribution"):
        return _describe_distribution(value.distribution)
    return {"function": function_name(value)} if callable(value) else value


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


def decoded(name: str, value: Any) -> Any:
    if isinstance(value, list):
        return [decoded(name, entry) for entry in value]
    if not isinstance(value, dict):
        return value
    if set(value) == {"pymc_variable"}:
        return SavedVariable(value["pymc_variable"])
    if name == "policy" and set(value) == {"function"}:
        return SavedFunction(value["function"])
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
    if set(value) - {"by"} in ({"median", "factor"}, {"median", "sd"}):
        return Unknown(**value)
    if set(value) in ({"median", "factor", "each_arm"}, {"median", "sd", "each_arm"}):
        return Unstated(**value)
    by_arm = value["by_arm"] if set(value) == {"by_arm"} else value.items()
    return {arm: decoded(name, entry) for arm, entry in by_arm}
