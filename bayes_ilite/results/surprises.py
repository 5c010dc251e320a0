"""Signs that arms came or went, or that the rules differ, without that being declared; and the remedy for each."""

from typing import NamedTuple

import numpy as np
from scipy.special import logit

from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.logs.labels import plain, step_label
from bayes_ilite.logs.reading.spans import span_labels
from bayes_ilite.results.known_rewards import out_of_scale
from bayes_ilite.results.openings import uneven_opening, uneven_warm_up
from bayes_ilite.results.posterior import Posterior
from bayes_ilite.results.silences import unlikely_silences

_MOST_NAMED, _MOST_EPISODES = 4, 200
_FAR_IN_LOG_ODDS = 2.0


class Surprises(NamedTuple):
    """An ordinary log has no `sentences`. `untold` marks the (episode, arm) pairs whose gaps it cannot tell."""

    sentences: list[str]
    untold: np.ndarray


def surprises(posterior: Posterior) -> Surprises:
    log, (uneven, unserved) = posterior.log, uneven_warm_up(posterior)
    silences = unlikely_silences(posterior) if posterior.predicts else []
    late = {(found.episode, found.arm) for found in silences if found.late} | unserved
    gone = {(found.episode, found.arm) for found in silences if found.closes}
    paused = {(found.episode, found.arm) for found in silences if not found.late and not found.closes}
    sentences = [
        _missing_arm(log, *place, place in late, place in gone, place in paused)
        for place in sorted(late | gone | paused)
    ]
    lines = sentences[:_MOST_NAMED] + [f"The same goes for {len(sentences) - _MOST_NAMED:,} more arms."] * bool(
        sentences[_MOST_NAMED:]
    )
    # An arm that was not yet there leaves the others' shares uneven too.
    uneven = [] if unserved else uneven or ([] if late else uneven_opening(posterior))
    untold = np.zeros((log.n_episodes, log.n_arms), dtype=bool)
    for place in late | gone:
        untold[place] = log.layout.episode_pulls[place] == 0
    return Surprises(out_of_scale(posterior) + lines + uneven or _far_from_base_rate(posterior), untold)


def _far_from_base_rate(posterior: Posterior) -> list[str]:
    """The shares of an arm that is still near its prior show the others' rates, which may belie the stated one."""
    learner, log = posterior.learner, posterior.log
    if not isinstance(learner.base_rate, float):
        return []
    leaders = log.layout.references(None)[:_MOST_EPISODES]
    rates = np.median([posterior.true_means(episode)[:, arm] for episode, arm in enumerate(leaders)], axis=0)
    low, high = logit(np.quantile(rates, [0.01, 0.99])) - logit(learner.base_rate)
    if max(low, -high) < max(_FAR_IN_LOG_ODDS, 4 * np.sqrt(posterior.known.get("world_variance", 0.0))):
        return []
    return [
        f"These choices make sense only with a success rate near {np.median(rates):.1%}, where base_rate is "
        f"{learner.base_rate:.1%}, so the gaps hold only if that is the true rate. Check base_rate and the prior; "
        "if a new arm's first traffic was set by hand, mark those rows as forced, or use warmup_pulls."
    ]


def _missing_arm(log: ActionLog, episode: int, arm: int, late: bool, gone: bool, paused: bool) -> str:
    first, last = log.batch_starts[log.episode_starts[episode : episode + 2]]
    pulled = (log.actions[first:last] == arm) & (True if log.counts is None else log.counts[first:last] > 0)
    name, label = f"Arm {log.arms[arm]}{log.layout.in_episode(episode)}", log.arms[arm]
    if not pulled.any():
        return (
            f"{name} was never pulled, which this learner would hardly do, so the log cannot tell its gap, and "
            "none is given. If it was not on offer, say so with offered= (--offered) or leave it out; "
            "if it was, the policy, prior or base rate is not this learner's."
        )
    ends = span_labels(log)[log.layout.step_of(first + np.flatnonzero(pulled)[[0, -1]])]
    since, until = (plain(end) if ends.dtype.kind in "iuf" else step_label(end) for end in ends)
    unit = "round" if log.batch_labels is None else "batch"
    when = [f"before {unit} {since}"] * late + [f"after {unit} {until}"] * gone + ["for a long stretch"] * paused
    span = (since if late else None, until if gone else None)
    flag = f"{label}={'..'.join('' if end is None else str(end) for end in span)}"
    remedy = f"offered={{{label!r}: {span!r}}} (--offered {repr(flag) if ' ' in flag else flag})"
    if paused or log.n_episodes > 1:
        remedy = f"a column offered_{label}, or offered= (--offered)"
    return (
        f"{name} had no pull {' or '.join(when)}, which this learner would hardly do. "
        f"If it was not on offer then, the gaps are wrong: read the log with {remedy}."
    )
