"""What a fit takes for granted, and what it cannot tell, in words."""

from typing import Any

from bayes_ilite.bayes.result import Fit
from bayes_ilite.learner import parameters
from bayes_ilite.learner.learner import Learner
from bayes_ilite.learner.unknown import Unknown

_POLICIES = {"thompson": "Thompson sampling", "exploration": "exploration sampling"}
_ADJUSTMENTS = {
    "temperature": "Its uncertainty is multiplied by a temperature of {}.",
    "power": "Its probabilities are raised to the power {}.",
    "lapse": "The share of its choices made at random is {}.",
    "floor": "No arm gets a share below {}.",
    "warmup": "It plays uniformly until it has made {} updates.",
    "delay": "Rewards reach it {} updates late.",
}


def _value(value: Any) -> str:
    if isinstance(value, Unknown):
        return f"unknown (about {value.median:g}, within a factor of {value.factor:g})"
    if isinstance(value, dict):
        return ", ".join(f"{number:g} for arm {arm}" for arm, number in value.items())
    return ", ".join(f"{number:g}" for number in value) if isinstance(value, tuple) else f"{value:g}"


def _beliefs(learner: Learner) -> list[str]:
    world = parameters.stated(learner, "world_variance")
    if learner.rewards == "bernoulli":
        return [
            f"Outcomes are yes or no. It starts from a Beta prior worth {_value(learner.prior_successes)} in successes "
            f"and {_value(learner.prior_failures)} in failures.",
            f"The typical true rate is {_value(parameters.stated(learner, 'base_rate'))}, and the variance of the "
            f"arms' log odds around it is {_value(world)}.",
        ]
    spread = "is the covariance matrix given" if learner.prior_covariance else f"is {_value(learner.prior_variance)}"
    return [
        f"Rewards are Gaussian, and their variance is {_value(learner.noise_variance)}.",
        f"Its prior mean is {_value(learner.prior_mean)}, and its prior variance {spread}.",
        "The arms' true means are like draws from that prior."
        if world is None
        else f"The variance of the arms' true means is {_value(world)}.",
    ]


def assumptions(fit: Fit) -> list[str]:
    learner, changed = fit.learner, fit.learner._changed()
    policy = _POLICIES.get(learner._policy_name, f"v-LITE sampling with the link {learner._policy_name}")
    return [
        f"The learner chooses by {policy}, never forgets, and faces arms that do not change.",
        *_beliefs(learner),
        *(sentence.format(_value(changed[name])) for name, sentence in _ADJUSTMENTS.items() if name in changed),
        f"The evidence is {fit._record.evidence}.",
    ]


def blind_spots(fit: Fit) -> list[str]:
    scale = (
        "The overall success rate. The size of every gap scales with the base rate assumed."
        if fit.learner.rewards == "bernoulli"
        else "The scale of the rewards. Gaps are in the units implied by the noise variance assumed."
    )
    return [
        "The level of the beliefs. Adding the same amount to every arm changes no choice, so only gaps are given.",
        scale,
        "The policy. Choices rarely tell one from another, and a wrong one gives wrong gaps with narrow intervals. "
        "The sensitivity command shows how much that matters here.",
        "How far behind an abandoned arm is. The choices bound its gap from below, and mainly the prior from above.",
        "Which arm is really best. These are the learner's beliefs, and it may have been wrong.",
    ]
