"""Signs that arms came or went, or that the rules differ, without that being declared; and the remedy for each."""

import numpy as np
from scipy.special import logit, xlogy

from bayes_ilite.learner.offers import offering, spread_evenly
from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.logs.labels import plain, step_label
from bayes_ilite.logs.reading.spans import span_labels
from bayes_ilite.results.known_rewards import out_of_scale
from bayes_ilite.results.posterior import Posterior
from bayes_ilite.results.silences import unlikely_silences

# A deviance that an even split passes about once in 100,000 times, and a departure from it that is worth naming.
_PLAINLY, _UNEVEN = 20.0, 0.1
_MOST_NAMED, _MOST_EPISODES = 4, 200
_FAR_IN_LOG_ODDS = 2.0


def surprises(posterior: Posterior) -> list[str]:
    """Sentences; none for an ordinary log."""
    log, (uneven, unserved) = posterior.log, _warm_up(posterior)
    silences = unlikely_silences(posterior) if posterior.predicts else []
    late = {(found.episode, found.arm) for found in silences if found.opens} | unserved
    gone = {(found.episode, found.arm) for found in silences if found.closes}
    paused = {(found.episode, found.arm) for found in silences if not found.opens and not found.closes}
    sentences = [
        _missing_arm(log, *place, place in late, place in gone, place in paused)
        for place in sorted(late | gone | paused)
    ]
    lines = sentences[:_MOST_NAMED] + [f"The same goes for {len(sentences) - _MOST_NAMED:,} more arms."] * bool(
        sentences[_MOST_NAMED:]
    )
    return out_of_scale(posterior) + lines + ([] if unserved else uneven) or _far_from_base_rate(posterior)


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
        f"{learner.base_rate:.1%}, so the log cannot tell the gaps under this learner. Check base_rate and the prior; "
        "if a new arm's first traffic was set by hand, mark those rows as forced, or use warmup_pulls."
    ]


def _warm_up(posterior: Posterior) -> tuple[list[str], set[tuple[int, int]]]:
    """A sentence if it was plainly not uniform, and the (episode, arm) pairs that it left out altogether."""
    log, layout, warmup = posterior.log, posterior.log.layout, posterior.learner.warming
    if not (warmup.batches or warmup.pulls):
        return [], set()
    weights = layout.free_weights() * layout.warm_rows(warmup)
    starts = layout.piece_starts[:-1][np.add.reduceat(weights, layout.piece_starts[:-1]) > 0]
    if not len(starts):
        return [], set()
    counts = layout.sum_rows(np.append(starts, len(weights)), weights)
    episodes, firsts = np.unique(layout.episode_of(layout.batch_of(starts)), return_index=True)
    values = offering(posterior.known, layout.offered_at(starts))
    even = spread_evenly(values, np.ones(counts.shape), log.n_arms)
    reserved = values.get("reserved", 0.0) * (even > 0)
    seen = np.add.reduceat(counts, firsts)
    size, off = seen.sum(axis=1, keepdims=True), []
    # A holdout may stand outside the warm-up.
    for shares in (even, reserved + (1 - reserved.sum(axis=1, keepdims=True)) * even):
        due = np.add.reduceat(shares * counts.sum(axis=1, keepdims=True), firsts) + 1e-9
        deviance = 2 * (xlogy(seen, seen / due) + xlogy(size - seen, (size - seen) / (size - due)))
        off.append((deviance > _PLAINLY + 2 * np.log(len(seen))) & (np.abs(seen - due) > _UNEVEN * due))
    wrong = off[0] & off[1].any(axis=1, keepdims=True)
    if not wrong.any():
        return [], set()
    row, arm = np.argwhere(wrong)[0]
    fields = " or ".join(name for name in ("warmup", "warmup_pulls") if getattr(posterior.learner, name))
    sentence = (
        f"The warm-up was not uniform: arm {log.arms[arm]}{_in_episode(log, episodes[row])} had {seen[row, arm]:,} of "
        f"its {size[row, 0]:,} pulls. If it ended sooner, lower {fields}; if an arm was on offer for only part of it, "
        "say so with offered= (--offered); if its split was set by hand, mark those rows as forced."
    )
    return [sentence], {(int(episodes[row]), int(arm)) for row, arm in np.argwhere(wrong & (seen == 0))}


def _missing_arm(log: ActionLog, episode: int, arm: int, late: bool, gone: bool, paused: bool) -> str:
    first, last = log.batch_starts[log.episode_starts[episode : episode + 2]]
    pulled = (log.actions[first:last] == arm) & (True if log.counts is None else log.counts[first:last] > 0)
    name, label = f"Arm {log.arms[arm]}{_in_episode(log, episode)}", log.arms[arm]
    if not pulled.any():
        return (
            f"{name} was never pulled, which this learner would hardly do, so the log cannot tell its gap and the "
            "figure for it means nothing. If it was not on offer, say so with offered= (--offered) or leave it out; "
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


def _in_episode(log: ActionLog, episode: int) -> str:
    return "".join(f" in {name} {label}" for name, label in log.episodes.iloc[episode].items())
