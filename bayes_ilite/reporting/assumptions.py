"""What a fit takes for granted, and what it cannot tell, in words."""

from typing import Any

from bayes_ilite.learner.catalogue import NUMBERS
from bayes_ilite.learner.fields import holds_variable
from bayes_ilite.learner.learner import changed_fields
from bayes_ilite.learner.unknown import Unknown
from bayes_ilite.learner.values import stated
from bayes_ilite.results.fit import Fit

_SCHEDULE = {
    "warmup": "It plays uniformly until it has made {} updates.",
    "delay": "Rewards reach it {} updates late.",
}


def _value(value: Any) -> str:
    if holds_variable(value):
        return "inferred, with a prior from your own model"
    if isinstance(value, Unknown):
        return f"unknown (about {value.median:g}, within a factor of {value.factor:g})"
    if isinstance(value, dict):
        return ", ".join(f"{number:g} for arm {arm}" for arm, number in value.items())
    return ", ".join(f"{number:g}" for number in value) if isinstance(value, tuple) else f"{value:g}"


def assumptions(fit: Fit) -> list[str]:
    parts, changed, record = fit.learner.parts, changed_fields(fit.learner), fit.posterior.record
    words = {name: _value(value) for name, value in stated(fit.learner).items() if name in NUMBERS}
    own = "Your own model may change how the choices follow from these beliefs and probabilities."
    return [
        f"The learner chooses by {parts.policy.wording}, never forgets, and faces arms that do not change.",
        *parts.beliefs.describe(words),
        *(adjustment.wording.format(**words) for adjustment in parts.adjustments),
        *(sentence.format(changed[name]) for name, sentence in _SCHEDULE.items() if name in changed),
        *[own] * (not record.replayable),
        f"The evidence is {record.evidence}.",
    ]


def blind_spots(fit: Fit) -> list[str]:
    return [
        "The level of the beliefs. Adding the same amount to every arm changes no choice, so only gaps are given.",
        fit.learner.parts.beliefs.blind_spot,
        "The policy. Choices rarely tell one from another, and a wrong one gives wrong gaps with narrow intervals. "
        "The sensitivity command shows how much that matters here.",
        "How far behind an abandoned arm is. The choices bound its gap from below, and mainly the prior from above.",
        "Which arm is really best. These are the learner's beliefs, and it may have been wrong.",
    ]
