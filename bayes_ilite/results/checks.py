"""Posterior predictive checks: rerun the learner in worlds drawn from the posterior, and compare the logs.

Each statistic gives (run,) numerators and denominators for one episode, so that episodes can be pooled.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_ilite.compiled.announcing import announcing_compilation
from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.logs.data import MISSED
from bayes_ilite.logs.excerpts import part_of
from bayes_ilite.progress import progress_bar
from bayes_ilite.results.posterior import Posterior
from bayes_ilite.simulation.engine import play
from bayes_ilite.simulation.player import Player
from bayes_ilite.simulation.world import FREE, Schedule, World
from bayes_ilite.summary import Check

_REPLICATES = 512
# Replicates times batches times arms.
_CELLS_AT_ONCE = 10_000_000
_FLAG_BELOW = 0.006
# Batches times arms that are replayed.
_BUDGET = 80_000
_MOST_EPISODES = 200
_WINDOW = 20
# A share that is neither negligible nor the leader's, and a movement far past any that chance alone gives.
_MIDDLING, _LIVELY = (0.02, 0.6), 3.0

# What a value below, and above, the replicates' suggests.
_MEANINGS = {
    "switch rate": (
        "the learner repeats its last arm more than its beliefs explain; try stickiness, or else a discount or "
        "learning_rate",
        "the learner takes turns; try a negative stickiness",
    ),
    "run length": (
        "it leaves a lesser arm too promptly; try a negative stickiness, or a lapse",
        "it stays on a lesser arm for too long; try stickiness, a discount or a learning_rate",
    ),
    "late exploration": (
        "it settles sooner than it should; try a temperature below 1, or a negative bonus",
        "it keeps exploring; try a lapse, a floor, a reserved share or a temperature",
    ),
    "reversal": (
        "its shares are too steady; try a discount nearer 1, a lower learning_rate or less world_drift",
        "it changed its mind too sharply: it forgets, or the arms changed; try a discount or a learning_rate, with "
        "world_drift",
    ),
    "spread between batches": (
        "the shares are too even; try allocation='rounded'",
        "the shares jump about too much; try a discount or a learning_rate, with world_drift",
    ),
    "steadiest share's movement": ("an arm's traffic seems fixed; try a reserved share, for a holdout, or a floor", ""),
}

Ratio = tuple[np.ndarray, np.ndarray]


def _sequence_statistics(choices: np.ndarray, arms: int) -> dict[str, Ratio]:
    """For (run, round) free choices. Switches count against local shuffling, which allows for the shares."""
    rounds = choices.shape[1]
    windows = _tally(choices, np.arange(rounds) // _WINDOW, arms)
    sizes = windows.sum(axis=2)
    expected = (sizes - (windows**2).sum(axis=2) / sizes).sum(axis=1)
    switched = choices[:, 1:] != choices[:, :-1]
    switches = switched[:, np.arange(1, rounds) % _WINDOW != 0].sum(axis=1)
    lesser = choices != windows.sum(axis=1).argmax(axis=1)[:, None]
    stays = lesser[:, 0] + (lesser[:, 1:] & switched).sum(axis=1)
    return {"switch rate": (switches - expected, expected), "run length": (lesser.sum(axis=1), stays)}


def _count_statistics(counts: np.ndarray) -> dict[str, Ratio]:
    """For (run, stretch, arm) counts of free choices."""
    runs, stretches, _ = counts.shape
    if stretches < 4:
        return {}
    quarters = np.add.reduceat(counts, np.arange(4) * stretches // 4, axis=1)
    sizes = quarters.sum(axis=2)
    favourite = quarters[:, :2].sum(axis=1).argmax(axis=1)
    fall = (quarters[:, 1] / sizes[:, 1, None] - quarters[:, 3] / sizes[:, 3, None]).max(axis=1)
    jumps = _jumps(counts[:, stretches // 2 :]).sum(axis=2)
    return {
        "late exploration": (sizes[:, 3] - quarters[np.arange(runs), 3, favourite], sizes[:, 3]),
        "reversal": (fall, np.ones(runs)),
        "spread between batches": (np.log1p(jumps).sum(axis=1), np.full(runs, jumps.shape[1])),
    }


def _steadiest_share(counts: np.ndarray) -> dict[str, Ratio]:
    """For (run, batch, arm) counts. A share that follows the beliefs moves by far more than its sampling error."""
    late = counts[:, counts.shape[1] // 2 :]
    if late.shape[1] < 4:
        return {}
    shares = late.sum(axis=1) / late.sum(axis=(1, 2))[:, None]
    movement = np.log1p(_jumps(late)).mean(axis=1)
    steadiest = movement.min(axis=1, initial=_LIVELY, where=(shares > _MIDDLING[0]) & (shares < _MIDDLING[1]))
    return {"steadiest share's movement": (steadiest, np.ones(len(counts)))}


def _jumps(counts: np.ndarray) -> np.ndarray:
    """Each share's squared change from one stretch to the next, over about its variance if nothing had changed."""
    totals = counts.sum(axis=2, keepdims=True)
    return 4 * np.diff(np.sqrt(counts / totals), axis=1) ** 2 / (1 / totals[:, 1:] + 1 / totals[:, :-1])


def _tally(choices: np.ndarray, stretch: np.ndarray, arms: int) -> np.ndarray:
    width = stretch[-1] + 1
    slots = (np.arange(len(choices))[:, None] * width + stretch) * arms + choices
    return np.bincount(slots.ravel(), minlength=len(choices) * width * arms).reshape(-1, width, arms)


def _statistics(actions: np.ndarray, schedule: Schedule, free: np.ndarray, arms: int) -> dict[str, Ratio]:
    """`free` marks the pieces that are evidence in the log itself."""
    if actions.ndim == 3:
        counts = (actions - schedule.imposed)[:, free]
        return _count_statistics(counts) | _steadiest_share(counts)
    choices = actions[:, free]
    rounds = choices.shape[1]
    if rounds < 2:
        return {}
    stretches = _tally(choices, np.arange(rounds) * min(rounds, 20) // rounds, arms)
    return _sequence_statistics(choices, arms) | _count_statistics(stretches)


def _design(log: ActionLog) -> tuple[Schedule, np.ndarray]:
    """One episode's schedule, and its actions in the form that replaying it gives. Batches are replayed as counts."""
    layout, starts = log.layout, log.layout.piece_starts
    pieces = layout.batch_of(starts[:-1]), layout.offered_at(starts[:-1])
    if log.counts is None and log.n_batches == len(log.actions):
        imposed = np.where(log.forced | (log.actions == MISSED), log.actions, FREE)
        return Schedule(starts, imposed, *pieces), log.actions[None]
    pulls, free = layout.sum_rows(starts, log.counts), layout.sum_rows(starts, layout.free_weights())
    return Schedule(np.concatenate([[0], free.sum(axis=1).cumsum()]), pulls - free, *pieces), pulls[None]


def _sample_of_log(log: ActionLog) -> dict[int, np.ndarray]:
    """The batches to replay, by episode: evenly spaced episodes, and the start of a very long one."""
    lengths, room = np.diff(log.episode_starts), max(100, _BUDGET // log.n_arms)
    wanted = int(np.clip(room // lengths.mean(), 1, min(_MOST_EPISODES, log.n_episodes)))
    episodes = np.unique(np.linspace(0, log.n_episodes - 1, wanted).round().astype(int))
    return {int(e): log.episode_starts[e] + np.arange(min(int(lengths[e]), room)) for e in episodes}


def _shared_out(
    posterior: Posterior, draws: np.ndarray, cells: int
) -> Iterator[tuple[Posterior, np.ndarray, np.ndarray]]:
    """Replicates to play together: their learner's posterior, their places in `draws`, and their draws in it."""
    for member, places in posterior.by_learner:
        replicates = np.flatnonzero(np.isin(draws, places))
        for chosen in np.array_split(replicates, max(1, -(-len(replicates) * cells // _CELLS_AT_ONCE))):
            if len(chosen):
                yield member, chosen, np.searchsorted(places, draws[chosen])


def check(posterior: Posterior, diagnosis: Check, surprises: list[str], rng: np.random.Generator) -> Check:
    log, learner = posterior.log, posterior.learner
    sample = _sample_of_log(log)
    draws = rng.choice(posterior.n_draws, _REPLICATES, replace=posterior.n_draws < _REPLICATES)
    # Row 0 is the observed log.
    totals: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((2, 1 + _REPLICATES)))
    with announcing_compilation(), progress_bar(len(sample) * _REPLICATES, "Checking", True) as bar:
        for episode, batches in sample.items():
            part = part_of(log, batches)
            schedule, observed = _design(part)
            free = np.logical_or.reduceat(part.layout.free_rows(learner.warming), part.layout.piece_starts[:-1])
            for name, ratio in _statistics(observed, schedule, free, log.n_arms).items():
                totals[name][:, :1] += ratio
            for member, chosen, own in _shared_out(posterior, draws, len(free) * log.n_arms):
                values = member.values_in(episode, own)
                noise_sd = member.learner.parts.beliefs.noise_sd(values)
                world = World(member.true_means(episode, at_start=True)[own], noise_sd, values.get("world_drift"))
                playing = replace(member.learner, allocation="rounded") if log.of_weights else member.learner
                player = Player(playing, values, exact=False, batched=log.has_batches)
                actions = play(player, world, schedule, rng).actions
                for name, ratio in _statistics(actions, schedule, free, log.n_arms).items():
                    totals[name][:, 1 + chosen] += ratio
                bar.update(len(chosen))
    replayed = sum(map(len, sample.values()))
    unit = "rounds" if log.batch_labels is None else "batches"
    scope = (
        [] if replayed == log.n_batches else [f"The replays cover {replayed:,} of the log's {log.n_batches:,} {unit}."]
    )
    verdict = _verdict(totals, surprises, scope)
    return replace(verdict, text=f"{diagnosis.text}\n{verdict.text}", ok=diagnosis.ok and verdict.ok)


def _verdict(totals: dict[str, np.ndarray], surprises: list[str], scope: list[str]) -> Check:
    rows, doubts = [], []
    for name, (numerator, denominator) in totals.items():
        values = numerator / (np.sqrt(denominator + 1) if name == "switch rate" else np.maximum(denominator, 1))
        observed, replicated = values[0], values[1:]
        tails = [
            (1 + np.sum(side)) / len(values) for side in (replicated <= observed + 1e-9, replicated >= observed - 1e-9)
        ]
        tails = [tail if meaning else 1.0 for tail, meaning in zip(tails, _MEANINGS[name], strict=True)]
        flagged = min(tails) < _FLAG_BELOW
        rows.append((name, observed, *np.quantile(replicated, [0.05, 0.95]), min(tails), flagged))
        if flagged:
            side = int(tails[1] < tails[0])
            doubts.append(f"The {name} is too {('low', 'high')[side]}: {_MEANINGS[name][side]}.")
    table = pd.DataFrame(rows, columns=["statistic", "observed", "lower", "upper", "tail_probability", "flagged"])
    # Arms that came or went upset the statistics too, whose remedies would then mislead.
    if surprises:
        doubts = surprises + [f"Otherwise: {doubt}" for doubt in doubts if "switch rate" in table["statistic"].values]
    if doubts:
        lines = ["This learner does not fit the log, so the gaps and their intervals may be wrong.", *doubts]
    elif rows:
        lines = ["Logs replayed from the posterior look like this one. That does not prove the policy is right."]
    else:
        lines = ["The log has too few free choices or batches for a predictive check."]
    return Check(table, "\n".join(lines + scope), ok=not doubts)
