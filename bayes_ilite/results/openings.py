"""Whether the choices made before any evidence, or in a warm-up, are split as the learner would split them."""

import numpy as np
from scipy.special import xlogy

from bayes_ilite.learner.hard_maximum import HardMaximum
from bayes_ilite.learner.offers import offering, spread_evenly
from bayes_ilite.results.posterior import Posterior
from bayes_ilite.simulation.player import Player

# A deviance that the right split passes about once in 100,000 times, and a departure from it that is worth naming.
_PLAINLY, _UNEVEN = 20.0, 0.1
_FEWEST_CHOICES, _MOST_EPISODES, _DRAWS = 10, 200, 50


def _off(seen: np.ndarray, due: np.ndarray) -> np.ndarray:
    """Marks the (episode, arm) counts that are plainly not those that were due."""
    size = seen.sum(axis=1, keepdims=True)
    due = np.clip(due, 1e-9, size - 1e-9)
    deviance = 2 * (xlogy(seen, seen / due) + xlogy(size - seen, (size - seen) / (size - due)))
    return (deviance > _PLAINLY + 2 * np.log(len(seen))) & (np.abs(seen - due) > _UNEVEN * due)


def uneven_opening(posterior: Posterior) -> list[str]:
    """A sentence, if no fresh learner would have made the choices that came before the first reward."""
    log, layout, learner = posterior.log, posterior.log.layout, posterior.learner
    # A hard maximum may break its first ties in any way.
    if isinstance(learner.parts.policy, HardMaximum) or not posterior.predicts or log.n_rounds < _FEWEST_CHOICES:
        return []
    for episode, batch in enumerate(log.episode_starts[:-1][:_MOST_EPISODES]):
        first, end = log.batch_starts[[batch, min(batch + 1 + learner.delay, log.episode_starts[episode + 1])]]
        if (end - first if log.counts is None else log.counts[first:end].sum()) < _FEWEST_CHOICES:
            continue
        marks = layout.piece_starts[slice(*np.searchsorted(layout.piece_starts, [first, end + 1]))]
        free = layout.free_rows(learner.warming)
        if log.first_pass is not None:
            free = free | (log.first_pass & ~layout.warm_rows(learner.warming))
        counts = layout.sum_rows(marks, free if log.counts is None else free * log.counts)
        seen, sizes = counts.sum(axis=0, keepdims=True), counts.sum(axis=1, keepdims=True)
        # Without a prior, the arms may be tried one batch after another.
        if seen.sum() < _FEWEST_CHOICES or not (learner.parts.beliefs.has_prior or seen.all()):
            continue
        own = np.concatenate([_shares(member, episode, marks[:-1]) for member in posterior.thinned(_DRAWS)], axis=1)
        even = spread_evenly(offering({}, layout.offered_at(marks[:-1])), np.ones(counts.shape), log.n_arms)
        due, evenly = ((shares * sizes).sum(axis=0, keepdims=True) for shares in (own.mean(axis=1), even))
        if (wrong := _off(seen, due)).any() and (_off(seen, evenly).any() or not learner.parts.plays_every_arm):
            arm = int(np.argmax(wrong * np.abs(seen - due)))
            return [
                f"Before any reward had arrived, arm {log.arms[arm]}{layout.in_episode(episode)} had "
                f"{seen[0, arm]:,} of {seen.sum():,} pulls, where a fresh learner would give it about "
                f"{due[0, arm]:,.0f}. If the log starts after the learner did, the gaps are wrong: give it from the "
                "first pull. If that split was set by hand, mark those rows as forced; if the arms' priors differ, or "
                "one has a reserved share, state that."
            ]
    return []


def _shares(posterior: Posterior, episode: int, rows: np.ndarray) -> np.ndarray:
    """(row, draw, arm), with nothing learnt."""
    log = posterior.log
    player = Player(posterior.learner, posterior.values_in(episode), exact=False, batched=log.has_batches)
    nothing = np.zeros((len(rows), posterior.n_draws, log.n_arms))
    return player.respond(nothing, nothing, player.moments(log, rows).only((slice(None), None)))[0] + nothing


def uneven_warm_up(posterior: Posterior) -> tuple[list[str], set[tuple[int, int]]]:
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
    # A holdout may stand outside the warm-up.
    splits = even, reserved + (1 - reserved.sum(axis=1, keepdims=True)) * even
    off = [_off(seen, np.add.reduceat(shares * counts.sum(axis=1, keepdims=True), firsts)) for shares in splits]
    wrong = off[0] & off[1].any(axis=1, keepdims=True)
    if not wrong.any():
        return [], set()
    row, arm = np.argwhere(wrong)[0]
    fields = " or ".join(name for name in ("warmup", "warmup_pulls") if getattr(posterior.learner, name))
    sentence = (
        f"The warm-up was not uniform: arm {log.arms[arm]}{layout.in_episode(episodes[row])} had {seen[row, arm]:,} of "
        f"its {seen[row].sum():,} pulls. If it ended sooner, lower {fields}; if an arm was on offer for only part of "
        "it, say so with offered= (--offered); if its split was set by hand, mark those rows as forced."
    )
    return [sentence], {(int(episodes[row]), int(arm)) for row, arm in np.argwhere(wrong & (seen == 0))}
