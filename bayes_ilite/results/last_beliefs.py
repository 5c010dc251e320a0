"""The learner's last beliefs, as a table and in words."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_ilite.learner.offers import offering
from bayes_ilite.learner.values import left_open
from bayes_ilite.logs.labels import step_label
from bayes_ilite.model.evidence import held_at_floor, least_shares
from bayes_ilite.results.own_view import has_own_view, lifts, own_probabilities
from bayes_ilite.results.posterior import Posterior
from bayes_ilite.results.tables import believed_best_at, gaps_at, left_empty
from bayes_ilite.results.weighing import policy_sentences
from bayes_ilite.summary import Summary

_MOST_ARMS_IN_WORDS = 6


def last_beliefs(posterior: Posterior, prob: float, untold: np.ndarray) -> Summary:
    log, reasons = posterior.log, np.where(untold, "", _one_sided(posterior))
    steps = log.layout.step_starts[1:] - 1
    table = gaps_at(posterior, steps, prob, untold=untold).assign(
        believed_best=believed_best_at(posterior, steps).ravel(), one_sided=reasons.ravel()
    )
    closing = [_what_it_rests_on(posterior), *policy_sentences(posterior)]
    if log.n_episodes > 1:
        return Summary(table, "\n".join(_of_episodes(posterior, table, reasons, prob) + closing))
    described = (
        {"own_probability": own_probabilities(posterior, steps, prob, untold)} if has_own_view(posterior) else {}
    )
    if posterior.learner.rewards == "bernoulli":
        described["lift"] = left_empty(lifts(posterior, steps, prob), log, steps, table["mean"].isna().to_numpy()[None])
    for name, found in described.items():
        table[[name, f"{name}_lower", f"{name}_upper"]] = np.concatenate(
            [found[x] for x in ("mean", "lower", "upper")]
        ).T
    lines = [_ranking(posterior, table, prob), *_gaps(posterior, table, prob)]
    for reason in np.unique(reasons[reasons != ""]):
        arms = [str(log.arms[arm]) for arm in np.flatnonzero(reasons[0] == reason)]
        named = ", ".join(arms[:10]) + (f" and {len(arms) - 10} more" if len(arms) > 10 else "")
        lines.append(
            f"The answer is one-sided for {'arms' if len(arms) > 1 else 'arm'} {named} ({reason}): the late choices "
            "say only 'at least this far behind', and the other end rests on earlier choices and the prior."
        )
    return Summary(table, "\n".join(lines + closing))


def _what_it_rests_on(posterior: Posterior) -> str:
    """What was inferred because it was not stated, and what sets the gaps' unit."""
    learners = [member.learner for member, _ in posterior.by_learner]
    inferred = list(dict.fromkeys(name for learner in learners for name in left_open(learner)))
    name = learners[0].parts.beliefs.sets_the_unit
    if posterior.epochs.with_rewards:
        unit = "The known rewards set the unit of the gaps."
    elif isinstance(value := getattr(learners[0], name), float):
        unit = f"The unit of the gaps is set by {name}={value:g}."
    else:
        unit = f"The size of the gaps depends on {name}, which the choices hardly tell, so state it if you can."
    return f"Not stated, and so inferred: {' and '.join(inferred)}. " * bool(inferred) + unit


def _one_sided(posterior: Posterior) -> np.ndarray:
    """(episode, arm) reasons, or "", why the last quarter of an episode bounds an arm's mean only from above."""
    log, learner = posterior.log, posterior.learner
    starts, ends = log.episode_starts[:-1], log.episode_starts[1:]
    late = np.where(log.counts is None and log.batch_labels is None, ends - (ends - starts + 3) // 4, ends - 1)
    marks = log.batch_starts[np.column_stack([late, ends]).ravel()]
    counts = log.layout.sum_rows(marks, log.layout.free_weights(learner.warming))[::2]
    sizes, offered = np.maximum(counts.sum(axis=1, keepdims=True), 1), log.layout.offered_at(marks[1::2] - 1)
    reasons = np.where((counts == 0) & (sizes >= 20) & (True if offered is None else offered), "no longer played", "")
    values = posterior.known | {
        name: np.median(posterior.parameters[name].at(log, np.arange(log.n_episodes)), axis=1)
        for name in {"floor", "reserved"} & set(posterior.parameters)
    }
    held = held_at_floor(least_shares(offering(values, offered), log.n_arms), counts, sizes)
    reasons = np.where(held, "held at the floor" if "floor" in values else "held at its reserved share", reasons)
    return np.where(posterior.all_known, "", reasons)


def _of_episodes(posterior: Posterior, table: pd.DataFrame, reasons: np.ndarray, prob: float) -> list[str]:
    episodes, unit = posterior.log.n_episodes, posterior.learner.parts.beliefs.unit
    by_episode = table["believed_best"].to_numpy().reshape(episodes, -1).max(axis=1)
    rivals = table[(table["arm"] != table["reference"]) & table.get("offered", True)]
    lines = [
        f"In {np.sum(by_episode >= 0.9):,} of {episodes:,} episodes we are at least 90% sure which arm the "
        f"learner ended up believing best. The median final gap is {rivals['mean'].median():.3g}, with a "
        f"{prob:.0%} interval {(rivals['upper'] - rivals['lower']).median():.3g} wide, in units of {unit}."
    ]
    if (reasons != "").any():
        kinds = " or ".join(np.unique(reasons[reasons != ""]))
        lines.append(f"{np.sum(reasons != ''):,} answers are one-sided, for arms {kinds}.")
    return lines


def _percent(chance: float) -> str:
    return "above 99%" if chance > 0.99 else "below 1%" if chance < 0.01 else f"{chance:.0%}"


def _ranking(posterior: Posterior, table: pd.DataFrame, prob: float) -> str:
    """Our certainty of the ranking is easily taken for the learner's own, which is often far lower."""
    log, favourite = posterior.log, int(table["believed_best"].to_numpy().argmax())
    row, arm = table.iloc[favourite], f"arm {log.arms[favourite]}"
    when = f"At {log.step_name} {step_label(log.layout.step_labels[-1])}"
    on_offer = log.n_arms if log.offered is None else log.offered[-1].sum()
    if on_offer == 1:
        return f"{when} only {arm} was on offer, so the gaps rest on the choices made before that."
    first = (
        f"{when} the learner {'believed' if row['believed_best'] >= 0.95 else 'most likely believed'} that {arm} had "
        f"the highest mean{' of those on offer' * int(on_offer < log.n_arms)}."
    )
    if np.isnan(row.get("own_probability", np.nan)):
        return f"{first} Our probability for that is {_percent(row['believed_best'])}."
    ends = [_percent(row[f"own_probability_{end}"]) for end in ("lower", "upper")]
    interval = f" ({prob:.0%} interval {ends[0]} to {ends[1]})" * (ends[0] != ends[1])
    return (
        f"{first} Its own probability that {arm} was best was {_percent(row['own_probability'])}{interval}. "
        f"How sure we are that it ranked {arm} first is another matter: {_percent(row['believed_best'])}."
    )


def _gaps(posterior: Posterior, table: pd.DataFrame, prob: float) -> list[str]:
    log, reference, as_rates = posterior.log, int(posterior.references[0]), "lift" in table
    unit = "percentage points" if as_rates else f"units of {posterior.learner.parts.beliefs.unit}"
    lift = f"; its lift is relative to the rate that it believed arm {log.arms[reference]} to have" * as_rates
    lines = [f"A gap is how far it put an arm behind arm {log.arms[reference]}, in {unit}{lift}."]
    rewarded = log.layout.known_before(np.array([log.n_batches - 1]), posterior.learner.delay)[0] > 0
    rivals = table.assign(rewarded=rewarded).drop(index=reference).sort_values(["rewarded", "mean"], ascending=[0, 1])
    rows: Any = rivals.head(_MOST_ARMS_IN_WORDS).itertuples()
    for row in rows:
        name = f"Arm {row.arm}" + " (not on offer)" * (not getattr(row, "offered", True))
        mean, lower, upper = (f"{x * (100 if as_rates else 1):.3g}" for x in (row.mean, row.lower, row.upper))
        words = f"gap {mean}{' points' * as_rates} ({prob:.0%} interval {lower} to {upper})"
        if np.isnan(row.mean):
            lines.append(f"{name}: the log cannot tell its gap.")
        elif not row.rewarded:
            lines.append(f"{name} had no reward yet, so the learner held only its prior for it: {words}.")
        elif as_rates:
            lines.append(f"{name}: {words}; lift {row.lift:+.1%} ({row.lift_lower:+.1%} to {row.lift_upper:+.1%}).")
        else:
            lines.append(f"{name}: {words}.")
    if len(rivals) > _MOST_ARMS_IN_WORDS:
        lines.append(f"The other {len(rivals) - _MOST_ARMS_IN_WORDS} arms were further behind, or had no reward.")
    return lines
