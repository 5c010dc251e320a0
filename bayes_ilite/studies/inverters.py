"""The closed form that stands beside a Bayesian fit."""

from dataclasses import replace
from typing import Any

from bayes_ilite.closed_form.estimates import default_estimator
from bayes_ilite.closed_form.ilite import ClosedForm, ilite
from bayes_ilite.errors import InputError, listing
from bayes_ilite.learner.learner import Learner, require_learner
from bayes_ilite.logs.action_log import ActionLog, require_log


def closed_form_beside(log: ActionLog, learner: Learner, **options: Any) -> tuple[ClosedForm | None, list[str]]:
    """`ilite` with the nearest assumptions that it can take, or None; and sentences on what was changed."""
    require_log(log)
    require_learner(learner)
    if learner.rewards != "gaussian" or learner.policy == "exploration":
        return None, ["The closed form does not apply: it covers neither Bernoulli rewards nor exploration sampling."]
    notes = []
    if learner._link is None and options.get("link") is None:
        options["link"] = "phi"
        notes.append("The closed form inverts Thompson sampling through the link phi, which only approximates it.")
    if learner._unknowns() == ["prior_variance"] and (options.get("estimator") or default_estimator(log)) == "logged":
        try:
            return ilite(log, learner, **options), notes
        except InputError as reason:
            notes.append(f"The closed form could not calibrate itself: {reason}.")
    medians = {name: getattr(learner, name).median for name in learner._unknowns()}
    if medians:
        notes.append(f"The closed form takes {listing(medians)} at the prior's median.")
    return ilite(log, replace(learner, **medians), **options), notes
