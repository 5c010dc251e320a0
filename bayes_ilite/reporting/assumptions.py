"""What a fit takes for granted, and what it cannot tell, in words."""

from collections import defaultdict
from typing import Any

from bayes_ilite.learner.candidates import is_undecided
from bayes_ilite.learner.fields import holds_variable
from bayes_ilite.learner.hard_maximum import HardMaximum
from bayes_ilite.learner.learner import changed_fields
from bayes_ilite.learner.unknown import Unknown, Unstated
from bayes_ilite.learner.values import stated
from bayes_ilite.model.problem import Setting
from bayes_ilite.results.average import Average
from bayes_ilite.results.fit import Fit
from bayes_ilite.results.weighing import labels_of

_SCHEDULE = {
    "warmup": "It plays uniformly until it has made {} updates.",
    "warmup_pulls": "It plays uniformly while an arm on offer has fewer than {} rewards.",
    "delay": "Rewards reach it {} updates late.",
}
_SOFTENED = "The fit blurs its hard maximum over {:g} of each sd."


def _value(value: Any) -> str:
    if holds_variable(value):
        return "inferred, with a prior from your own model"
    if isinstance(value, Unknown):
        spread = f"within a factor of {value.factor:g}" if value.sd is None else f"give or take {value.sd:g}"
        kind = "not stated, so unknown" if isinstance(value, Unstated) else "unknown"
        return f"{kind}{f' for each {value.by}' * (value.by is not None)} (about {value.median:g}, {spread})"
    if isinstance(value, dict):
        return ", ".join(f"{_value(number)} for arm {arm}" for arm, number in value.items())
    return ", ".join(map(_value, value)) if isinstance(value, tuple) else f"{value:g}"


def _sentences(setting: Setting) -> list[str]:
    """All but the policy."""
    learner = setting.learner
    parts, changed = learner.parts, changed_fields(learner)
    words = {name: _value(value) for name, value in stated(learner).items() if name != "prior_covariance"}
    return [
        *parts.beliefs.describe(words),
        *(sentence for part in (parts.policy, *parts.adjustments) for sentence in part.describe(words)),
        *["It never forgets."] * (not parts.forgets),
        *["The true means do not change."] * ("world_drift" not in changed),
        *(sentence.format(changed[name]) for name, sentence in _SCHEDULE.items() if name in changed),
        *[_SOFTENED.format(setting.softness)] * isinstance(parts.policy, HardMaximum),
    ]


def assumptions(fit: Fit) -> list[str]:
    posterior, record = fit.posterior, fit.posterior.record
    members = [x.learner for x in posterior.candidates] if isinstance(posterior, Average) else [posterior.learner]
    holders: dict[str, list[str]] = defaultdict(list)
    for label, member in zip(labels_of(members), members, strict=True):
        for sentence in _sentences(Setting(fit.log, member, posterior.epochs)):
            holders[sentence].append(label)
    own = "Your own model may change how the choices follow from these beliefs and probabilities."
    return [
        f"The learner chooses by {fit.learner.parts.policy.wording}.",
        *["It chooses among the arms on offer, and keeps what it knows of the others."] * (fit.log.offered is not None),
        *(text if len(some) == len(members) else f"For {', '.join(some)}: {text}" for text, some in holders.items()),
        *[own] * (not record.replayable),
        "The log holds every pull that the learner made, from its first. One that starts late, or is a sample, gives "
        "wrong gaps.",
        f"The evidence is {record.evidence}.",
    ]


def blind_spots(fit: Fit) -> list[str]:
    without_rewards = [
        "The level of the beliefs. Adding the same amount to every arm changes no choice, so only gaps are given.",
        fit.learner.parts.beliefs.blind_spot,
    ]
    abandoned = (
        "How far behind an abandoned arm is. The choices bound its gap from below, and mainly the prior from above."
    )
    return [
        *without_rewards * (not fit.posterior.epochs.with_rewards),
        "A policy that is not among the candidates. If the learner's is unlike them all, the intervals may be wrong."
        if is_undecided(fit.learner)
        else "Whether the policy is right. A wrong one gives wrong gaps with narrow intervals, and often passes the "
        "checks. A fit with the policy 'unknown' allows for that.",
        *[abandoned] * (not fit.posterior.all_known),
        "Which arm is really best. These are the learner's beliefs, and it may have been wrong.",
    ]
