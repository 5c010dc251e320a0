"""What a statistic that is too low or too high means, and which fields could answer it."""

from dataclasses import replace
from typing import NamedTuple

from bayes_ilite.errors import InputError, joined_words
from bayes_ilite.learner.learner import changed_fields
from bayes_ilite.learner.values import as_given
from bayes_ilite.model.problem import pose
from bayes_ilite.results.average import Average
from bayes_ilite.results.posterior import Posterior


class Remedy(NamedTuple):
    """`trial` is a value of the field with which to see whether the fit would take it."""

    words: str
    field: str
    trial: float | str


_STICKY = Remedy("stickiness", "stickiness", 1.0)
_RESTLESS = Remedy("a negative stickiness", "stickiness", -1.0)
_FORGETS = (Remedy("a discount", "discount", 0.9), Remedy("a learning_rate", "learning_rate", 0.3))
_CHANGES = (*_FORGETS, Remedy("world_drift", "world_drift", 0.05))
_LAPSE, _WARMER = Remedy("a lapse", "lapse", 0.1), Remedy("a temperature above 1", "temperature", 2.0)
_HELD = (Remedy("a reserved share for a holdout", "reserved", 1e-4), Remedy("a floor", "floor", 1e-4))

# By statistic and side: the symptom, and its remedies. A side that is not here is never flagged.
MEANINGS: dict[tuple[str, str], tuple[str, tuple[Remedy, ...]]] = {
    ("switch rate", "low"): ("the learner repeats its last arm more than its beliefs explain", (_STICKY, *_FORGETS)),
    ("switch rate", "high"): ("the learner takes turns", (_RESTLESS,)),
    ("run length", "low"): ("it leaves a lesser arm too promptly", (_RESTLESS, _LAPSE)),
    ("run length", "high"): ("it stays on a lesser arm for too long", (_STICKY, *_FORGETS)),
    ("late exploration", "low"): (
        "it settles sooner than it should",
        (Remedy("a temperature below 1", "temperature", 0.5), Remedy("a negative bonus", "bonus", -1.0)),
    ),
    ("late exploration", "high"): ("it keeps exploring", (_LAPSE, *_HELD, _WARMER)),
    ("reversal", "low"): ("its shares are too steady, as if it forgot less or the arms changed less than stated", ()),
    ("reversal", "high"): ("it changed its mind too sharply, as if it forgot or the arms changed", _CHANGES),
    ("spread between batches", "low"): (
        "the shares are too even",
        (Remedy("allocation='rounded'", "allocation", "rounded"),),
    ),
    ("spread between batches", "high"): ("the shares jump about too much", _CHANGES),
    ("steadiest share's movement", "low"): ("an arm's traffic seems fixed", _HELD),
    ("surprise", "high"): ("it too often makes choices that its beliefs made unlikely", (_LAPSE, *_HELD, _WARMER)),
    ("response to the last reward", "low"): ("one reward sways it less than its beliefs explain", (_WARMER, _LAPSE)),
    ("response to the last reward", "high"): ("one reward sways it more than its beliefs explain", _FORGETS),
}


def advice(posterior: Posterior, statistic: str, side: str) -> str:
    symptom, remedies = MEANINGS[statistic, side]
    member = posterior.leading if isinstance(posterior, Average) else posterior
    words = [remedy.words for remedy in remedies if _applies(remedy, member)]
    options = joined_words(words, "or")
    otherwise = "other values for the numbers that you stated, or another policy"
    return f"The {statistic} is too {side}: {symptom}. Try {options or otherwise}."


def _applies(remedy: Remedy, posterior: Posterior) -> bool:
    """Whether the field is not yet in use, would change the choices, and can be fitted to this log."""
    log, learner = posterior.log, as_given(posterior.learner)
    idle = {
        "temperature": learner.parts.policy.name == "greedy",
        "world_drift": posterior.all_known,
        # These are platforms' rules.
        "reserved": not log.has_batches,
        "floor": not log.has_batches,
    }
    if remedy.field in changed_fields(learner) or idle.get(remedy.field):
        return False
    try:
        pose(
            log, replace(learner, **{remedy.field: remedy.trial}), "actions", None, None, posterior.epochs.with_rewards
        )
    except InputError:
        return False
    return True
