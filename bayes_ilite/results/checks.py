"""Whether the learner fits the log: posterior predictive checks, and the evidence for other policies."""

import numpy as np
import pandas as pd

from bayes_ilite.compiled.announcing import announcing_compilation
from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.logs.excerpts import part_of
from bayes_ilite.results.advice import MEANINGS, advice
from bayes_ilite.results.average import Average
from bayes_ilite.results.forecasts import redrawn
from bayes_ilite.results.posterior import Posterior
from bayes_ilite.results.replays import replayed
from bayes_ilite.results.rival_policies import better_policy
from bayes_ilite.summary import Check

_REPLICATES = 512
_FLAG_BELOW = 0.006
# Batches times arms, and episodes: for the predictive checks, and for weighing the policy.
_CHECKED, _WEIGHED = (80_000, 200), (80_000, 40)


def check(posterior: Posterior, diagnosis: Check, surprises: list[str], rng: np.random.Generator) -> Check:
    log, with_rewards = posterior.log, posterior.epochs.with_rewards
    sample = _sample_of_log(log, *_CHECKED)
    draws = rng.choice(posterior.n_draws, _REPLICATES, replace=posterior.n_draws < _REPLICATES)
    # An average has weighed its policies already, and a user's own priors cannot be given to another.
    weighs = not isinstance(posterior, Average) and posterior.record.refittable
    with announcing_compilation():
        table = _tails((redrawn if with_rewards else replayed)(posterior, sample, draws, rng))
        excerpt = part_of(log, np.concatenate([*_sample_of_log(log, *_WEIGHED).values()]))
        doubts = better_policy(excerpt, posterior.learner, with_rewards) if weighs else []
    sides = table.pop("side")
    doubts += [advice(posterior, *row) for row in zip(table["statistic"], sides, strict=True) if row[1]]
    # Arms that came or went upset the rest too, whose remedies would then mislead.
    if surprises:
        doubts = surprises + [f"Otherwise: {doubt}" for doubt in doubts if "switch rate" in table["statistic"].values]
    if doubts:
        lines = ["This learner does not fit the log, so the gaps and their intervals may be wrong.", *doubts]
    elif len(table):
        source = "Choices drawn from its real history" if with_rewards else "Logs replayed from the posterior"
        rivals = ", and no other common policy explains them decisively better" * weighs
        lines = [f"{source} look like this log's{rivals}. That does not prove the policy is right."]
    else:
        lines = ["The log has too few free choices or batches for a predictive check."]
    if (covered := sum(map(len, sample.values()))) < log.n_batches:
        unit = "rounds" if log.batch_labels is None else "batches"
        lines.append(f"The checks cover {covered:,} of the log's {log.n_batches:,} {unit}.")
    return Check(table, "\n".join([diagnosis.text, *lines]), ok=diagnosis.ok and not doubts)


def _sample_of_log(log: ActionLog, budget: int, most_episodes: int) -> dict[int, np.ndarray]:
    """Batches, by episode: evenly spaced episodes, and the start of a very long one."""
    lengths, room = np.diff(log.episode_starts), max(100, budget // log.n_arms)
    wanted = int(np.clip(room // lengths.mean(), 1, min(most_episodes, log.n_episodes)))
    episodes = np.unique(np.linspace(0, log.n_episodes - 1, wanted).round().astype(int))
    return {int(e): log.episode_starts[e] + np.arange(min(int(lengths[e]), room)) for e in episodes}


def _tails(statistics: dict[str, np.ndarray]) -> pd.DataFrame:
    """Each statistic has the log's value first, and then the replicates'."""
    rows = []
    for name, (observed, *others) in statistics.items():
        replicated = np.array(others)
        beyond = {"low": replicated <= observed + 1e-9, "high": replicated >= observed - 1e-9}
        tail, side = min(((1 + x.sum()) / (1 + len(x)), side) for side, x in beyond.items() if (name, side) in MEANINGS)
        flagged = bool(tail < _FLAG_BELOW)
        rows.append((name, observed, *np.quantile(replicated, [0.05, 0.95]), tail, flagged, side * flagged))
    columns = ["statistic", "observed", "lower", "upper", "tail_probability", "flagged", "side"]
    return pd.DataFrame(rows, columns=columns)
