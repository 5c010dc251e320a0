"""The closed form that stands beside a Bayesian fit."""

from typing import Any

from bayes_ilite.closed_form.estimates import default_estimator
from bayes_ilite.closed_form.ilite import ClosedForm, beyond_closed_form, ilite
from bayes_ilite.errors import InputError, listing
from bayes_ilite.learner.learner import Learner, require_learner
from bayes_ilite.learner.values import OF_THE_WORLD, at_medians, unknowns, variables
from bayes_ilite.logs.action_log import ActionLog, require_log


def closed_form_beside(log: ActionLog, learner: Learner, **options: Any) -> tuple[ClosedForm | None, list[str]]:
    """`ilite` with the nearest assumptions that it can take, or None; and sentences on what was changed."""
    require_log(log)
    require_learner(learner)
    policy, notes = learner.parts.policy, []
    if learner.rewards != "gaussian" or not policy.invertible or beyond_closed_form(learner):
        uncovered = " or ".join(beyond_closed_form(learner)) or policy.wording
        uncovered = "Bernoulli rewards" if learner.rewards != "gaussian" else uncovered
        return None, [f"The closed form does not apply: it does not cover {uncovered}."]
    if names := list(variables(learner)):
        return None, [f"The closed form does not apply: it needs a number for {listing(names)}."]
    if policy.link is None and options.get("link") is None:
        if policy.nearest_link is None:
            return None, [f"The closed form does not apply: {policy.wording} has no link; name one with link=."]
        options["link"] = policy.nearest_link
        notes.append(
            f"The closed form inverts {policy.wording} through the link {policy.nearest_link}, "
            "which only approximates it."
        )
    if (
        list(unknowns(learner)) == ["prior_variance"]
        and (options.get("estimator") or default_estimator(log)) == "logged"
    ):
        try:
            return ilite(log, learner, **options), notes
        except InputError as reason:
            notes.append(f"The closed form could not calibrate itself: {reason}.")
    if names := [name for name in unknowns(learner) if name not in OF_THE_WORLD]:
        notes.append(f"The closed form takes {listing(names)} at the prior's median.")
    if learner.parts.beliefs.has_prior and learner.prior_variance is None and learner.prior_covariance is None:
        notes.append("The closed form takes the prior variance to be 1, where the posterior infers it.")
    return ilite(log, at_medians(learner), **options), notes
