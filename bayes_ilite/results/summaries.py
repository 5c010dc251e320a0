"""Tables and sentences about a posterior."""

import numpy as np
import pandas as pd

from bayes_ilite.logs.labels import step_label
from bayes_ilite.logs.steps import step_table
from bayes_ilite.model.evidence import held_at_floor
from bayes_ilite.results.posterior import Posterior
from bayes_ilite.results.tables import describe_draws
from bayes_ilite.results.weighing import policy_sentences
from bayes_ilite.summary import Summary

_STRETCHES = 20
_MOST_ARMS_IN_WORDS = 6


def one_sided(posterior: Posterior) -> np.ndarray:
    """(episode, arm) reasons, or "", why the last quarter of an episode bounds an arm's mean only from above."""
    log, learner = posterior.log, posterior.learner
    starts, ends = log.episode_starts[:-1], log.episode_starts[1:]
    late = np.where(log.counts is None and log.batch_labels is None, ends - (ends - starts + 3) // 4, ends - 1)
    marks = log.batch_starts[np.column_stack([late, ends]).ravel()]
    counts = log.layout.sum_rows(marks, log.layout.free_weights(learner.warmup))[::2]
    sizes = np.maximum(counts.sum(axis=1, keepdims=True), 1)
    reasons = np.where((counts == 0) & (sizes >= 20), "no longer played", "")
    floor = posterior.known.get("floor", 0.0)
    if "floor" in posterior.parameters:
        floor = np.median(posterior.parameters["floor"].at(log, np.arange(log.n_episodes)), axis=1)
    return np.where(held_at_floor(floor, counts, sizes), "held at the floor", reasons)


def final_beliefs(posterior: Posterior, table: pd.DataFrame, references: np.ndarray, prob: float) -> Summary:
    log, reasons = posterior.log, one_sided(posterior)
    table = table.assign(one_sided=reasons.ravel())
    unit = posterior.learner.parts.beliefs.unit
    if log.n_episodes > 1:
        by_episode = table["believed_best"].to_numpy().reshape(log.n_episodes, -1).max(axis=1)
        rivals = table[table["arm"] != table["reference"]]
        lines = [
            f"In {np.sum(by_episode >= 0.9):,} of {log.n_episodes:,} episodes we are at least 90% sure which arm the "
            f"learner ended up believing best. The median final gap is {rivals['mean'].median():.3g}, with a "
            f"{prob:.0%} interval {(rivals['upper'] - rivals['lower']).median():.3g} wide, in units of {unit}."
        ]
        if (reasons != "").any():
            kinds = " or ".join(np.unique(reasons[reasons != ""]))
            lines.append(f"{np.sum(reasons != ''):,} answers are one-sided, for arms {kinds}.")
        return Summary(table, "\n".join(lines + policy_sentences(posterior)))
    favourite, reference = int(table["believed_best"].to_numpy().argmax()), int(references[0])
    chance = table["believed_best"].iloc[favourite]
    when = f"At {log.step_name} {step_label(log.layout.step_labels[-1])}"
    sure = "above 99%" if chance > 0.99 else f"{chance:.0%}"
    lines = [
        f"{when} the learner {'believed' if chance >= 0.95 else 'most likely believed'} that "
        f"arm {log.arms[favourite]} was best (probability {sure}). "
        f"A gap is how far it put an arm behind arm {log.arms[reference]}, "
        f"in units of {unit}."
    ]
    rivals = table.drop(index=reference).sort_values("mean")
    for row in rivals.head(_MOST_ARMS_IN_WORDS).itertuples():
        lines.append(f"Arm {row.arm}: gap {row.mean:.3g} ({prob:.0%} interval {row.lower:.3g} to {row.upper:.3g}).")
    if len(rivals) > _MOST_ARMS_IN_WORDS:
        lines.append(f"The other {len(rivals) - _MOST_ARMS_IN_WORDS} arms were further behind.")
    for reason in np.unique(reasons[reasons != ""]):
        arms = [str(log.arms[arm]) for arm in np.flatnonzero(reasons[0] == reason)]
        named = ", ".join(arms[:10]) + (f" and {len(arms) - 10} more" if len(arms) > 10 else "")
        lines.append(
            f"The answer is one-sided for {'arms' if len(arms) > 1 else 'arm'} {named} ({reason}): the late choices "
            "say only 'at least this far behind', and the other end rests on earlier choices and the prior."
        )
    return Summary(table, "\n".join(lines + policy_sentences(posterior)))


def shares(posterior: Posterior, episode: int, prob: float) -> pd.DataFrame:
    """Each stretch is named by its last step. `lower` and `upper` allow for the choices' own randomness."""
    log, epochs = posterior.log, posterior.epochs
    inside = np.flatnonzero(epochs.epoch_episode == episode)
    marks = log.batch_starts[np.append(epochs.first_batch[inside], log.episode_starts[episode + 1])]
    counts = log.layout.sum_rows(marks, log.layout.free_weights(posterior.learner.warmup))
    if not len(inside):
        return pd.DataFrame(columns=[log.step_name, "arm", "choices", "observed", "fitted", "lower", "upper"])
    sizes, thinned = counts.sum(axis=1), slice(None, None, max(1, posterior.n_draws // 400))
    q = np.exp(posterior.epoch_log_probabilities(inside, thinned))
    q /= q.sum(axis=-1, keepdims=True)
    replicated = np.random.default_rng(0).multinomial(sizes[:, None], q)
    firsts = np.arange(len(inside))[:: -(-len(inside) // (_STRETCHES if log.counts is None else 3 * _STRETCHES))]
    totals = np.add.reduceat(sizes, firsts)[:, None]
    interval = describe_draws(np.add.reduceat(replicated, firsts) / totals[:, None], prob)
    last_rows = np.append(marks[firsts[1:]], marks[-1]) - 1
    values = {
        "choices": np.repeat(totals, log.n_arms, axis=1),
        "observed": np.add.reduceat(counts, firsts) / totals,
        "fitted": np.add.reduceat(sizes[:, None] * q.mean(axis=1), firsts) / totals,
        "lower": interval["lower"],
        "upper": interval["upper"],
    }
    return step_table(log, last_rows if log.counts is None else log.layout.batch_of(last_rows), None, **values)


def relevant_rows(posterior: Posterior, episode: int, reference: int, threshold: float = 0.2) -> np.ndarray:
    """The episode's free pulls of another arm than the reference, with both fitted probabilities at the threshold."""
    log, epochs = posterior.log, posterior.epochs
    inside = np.flatnonzero(epochs.epoch_episode == episode)
    first, last = log.batch_starts[log.episode_starts[episode : episode + 2]]
    rows = first + np.flatnonzero(
        (log.layout.free_rows(posterior.learner.warmup) & (log.actions != reference))[first:last]
    )
    if not len(inside) or not posterior.predicts:
        return rows[:0]
    q = np.exp(posterior.epoch_log_probabilities(inside, slice(None, None, max(1, posterior.n_draws // 50)))).mean(
        axis=1
    )
    epoch = np.searchsorted(epochs.first_batch[inside], log.layout.batch_of(rows), side="right") - 1
    return rows[np.minimum(q[epoch, log.actions[rows]], q[epoch, reference]) >= threshold]
