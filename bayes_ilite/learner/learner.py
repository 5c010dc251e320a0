"""Learner: the one description that the simulator, the closed form and the Bayesian fit all take."""

import math
import os
from dataclasses import KW_ONLY, dataclass
from html import escape
from typing import TYPE_CHECKING, Any, ClassVar

from bayes_ilite.errors import InputError, listing
from bayes_ilite.learner import catalogue
from bayes_ilite.learner.catalogue import FIELDS
from bayes_ilite.learner.fields import holds_variable, name_of
from bayes_ilite.learner.parts import Parts
from bayes_ilite.learner.serialise import decoded, read_toml
from bayes_ilite.logs.warmup import Warmup

_STATE_A_PRIOR = {
    "prior_mean",
    "prior_variance",
    "prior_covariance",
    "prior_successes",
    "prior_failures",
    "learning_rate",
}


def _with_declared_fields(cls: type) -> Any:
    cls.__annotations__ |= {"_": KW_ONLY} | dict.fromkeys(FIELDS, Any)
    for name, field in FIELDS.items():
        setattr(cls, name, field.default)
    cls.__doc__ = (cls.__doc__ or "").rstrip() + "".join(f"\n        {name}: {f.help}" for name, f in FIELDS.items())
    return dataclass(frozen=True, repr=False)(cls)


@_with_declared_fields
class Learner:
    """What the demonstrator is. docs/learners.md helps to choose.

    A per-arm value is one number for all, a list in the order of the log's arms, or a dict by label.
    A number that is not known is an `Unknown`, or a variable of your own PyMC model. A fit infers the
    prior variance, the law of the true means and the base rate unless they are stated.

    Args:
        policy: "thompson", "top_two", "top_two_one_draw", "exploration", "softmax" or "greedy"; "maillard", "gumbel",
            "ucb", "arcsine_ucb" or "moss", which use sample means unless a prior is stated; a link for v-LITE
            sampling: "phi", "psi", "logistic", "laplace", a Student t such as "t3", or a frozen SciPy distribution;
            your own function of (mean, sd); or "unknown", for `fit` to average over policies.
    """

    policy: Any

    if TYPE_CHECKING:
        # For the package's other layers; not part of the public interface.
        parts: Parts
        warming: Warmup
        __dataclass_fields__: ClassVar[dict[str, Any]]

        def __init__(self, policy: Any, **fields: Any) -> None: ...
        def __getattr__(self, name: str) -> Any: ...

    def __post_init__(self) -> None:
        policy = catalogue.find_policy(self.policy)
        settings = {name: field.checked(getattr(self, name)) for name, field in FIELDS.items()}
        vars(self).update(settings, policy=policy.setting)
        changed = changed_fields(self)
        implied = {"prior_variance": math.inf} if policy.on_sample_means and not _STATE_A_PRIOR & set(changed) else {}
        beliefs = next(kind for kind in catalogue.BELIEFS if kind.suits(settings | implied))
        beliefs.validate(changed | implied)
        if isinstance(self.world_variance, str) and not (beliefs.has_prior and self.rewards == "gaussian"):
            raise InputError(
                f"world_variance={self.world_variance!r} needs a learner with a Gaussian prior; give a number"
            )
        for name in changed:
            owners = [x.rewards for x in catalogue.BELIEFS if FIELDS[name] in x.fields and x.rewards != self.rewards]
            if owners and FIELDS[name] not in beliefs.fields:
                raise InputError(f"{name} applies only to rewards={owners[0]!r}, and this learner's are {self.rewards}")
            policies = [kind.name for kind in catalogue.POLICIES if FIELDS[name] in kind.fields]
            if policies and FIELDS[name] not in policy.fields:
                raise InputError(f"{name} applies only to the policy {listing(policies)}")
        in_use = (part for part in catalogue.ADJUSTMENTS if any(field.name in changed for field in part.fields))
        vars(self)["parts"] = Parts(beliefs, policy, tuple(in_use))
        for part in self.parts.adjustments:
            part.validate(changed)
        self.parts.require_coherent()
        vars(self)["warming"] = Warmup(self.warmup, self.warmup_pulls, self.delay)

    @classmethod
    def from_toml(cls, path: str | os.PathLike[str]) -> "Learner":
        """Read the fields from a TOML file, where an `Unknown` is `{ median = 1, factor = 4 }`."""
        return learner_from_fields(read_toml(path), str(path))

    def __repr__(self) -> str:
        if isinstance(self.policy, tuple):
            return repr(list(self.policy))
        policy = repr(self.policy) if isinstance(self.policy, str) else self.parts.policy.name
        changed = changed_fields(self)
        shown = {
            name: getattr(self, name) for name in FIELDS if name in changed or name == self.parts.beliefs.sets_the_unit
        }
        shown = {name: value for name, value in shown.items() if value is not None}
        words = (f"{name}={name_of(value) if holds_variable(value) else repr(value)}" for name, value in shown.items())
        return f"Learner({', '.join([policy, *words])})"

    def _repr_html_(self) -> str:
        return f"<pre style='white-space: pre-wrap'>{escape(repr(self))}</pre>"


def changed_fields(learner: Learner) -> dict[str, Any]:
    """The fields after `policy` that differ from their defaults."""
    settings = {name: getattr(learner, name) for name in FIELDS}
    return {name: value for name, value in settings.items() if holds_variable(value) or value != FIELDS[name].default}


def require_learner(learner: Any) -> None:
    if not isinstance(learner, Learner):
        raise InputError(f"expected a Learner, such as Learner('thompson'), not {learner!r}")


def learner_from_fields(values: dict[str, Any], source: str | None = None) -> Learner:
    """From plain data: a TOML file's, the flags' or a saved fit's."""
    names = ["policy", *FIELDS]
    try:
        if strangers := [name for name in values if name not in names]:
            raise InputError(f"{strangers[0]!r} is not a field of a learner; they are {listing(names, 50)}")
        if "policy" not in values:
            raise InputError("the policy is not stated, and has no default; name it, or give 'unknown'")
        if isinstance(values["policy"], dict) and set(values["policy"]) == {"candidates"}:
            values = values | {"policy": tuple(map(learner_from_fields, values["policy"]["candidates"]))}
        return Learner(**{name: decoded(name, value) for name, value in values.items()})
    except InputError as error:
        raise InputError(f"{source}: {error}" if source else str(error)) from None
