"""Whether the round numbers show that pulls are missing from a log: it starts late, has a hole, or is a sample."""

import numpy as np
import pandas as pd

from bayes_ilite.logs.data import LogData

# How many rounds may be absent from the start, and in a row after that; and what share of them in all.
_AT_THE_START, _IN_A_ROW, _SHARE = 5, 20, 0.2


def missing_pulls(log: LogData) -> str:
    """The sign of it, in words; none if only a few rounds are skipped, or the numbers go up in a regular stride."""
    if log.rounds is None:
        return ""
    rounds, firsts = log.rounds, log.batch_starts[log.episode_starts]
    spans = rounds[firsts[1:] - 1] - rounds[firsts[:-1]] + 1
    if spans.sum() == len(rounds) and rounds[firsts[:-1]].max() <= 1:
        return ""
    absent, opens = _absent_before(log)
    if (late := absent * opens).max() > _AT_THE_START:
        return f"its round numbers start at {rounds[late.argmax()]:,}"
    if absent.sum() > max(_AT_THE_START, _SHARE * (absent.sum() + len(rounds))):
        held = len(rounds) / (absent.sum() + len(rounds))
        return f"its round numbers are sparse and irregular, with rows for only {100 * held:.2g}% of them"
    if absent.max() > _IN_A_ROW:
        return f"its round numbers skip the {absent.max():,} before round {rounds[absent.argmax()]:,}"
    return ""


def _absent_before(log: LogData) -> tuple[np.ndarray, np.ndarray]:
    """By row: how many rounds are absent just before it, and whether it opens its episode.

    One counter may run through several episodes or subjects, in turn or interleaved. A number that another of them
    has is then not absent, and neither is one between a subject's episodes.
    """
    episode = np.arange(log.n_episodes).repeat(np.diff(log.batch_starts[log.episode_starts]))
    subject = pd.factorize(log.episodes["subject"])[0][episode] if "subject" in log.episodes else 0 * episode
    rows = pd.DataFrame({"round": log.rounds, "log": 0, "subject": subject, "episode": episode})
    counter = next(scope for scope in ("log", "subject", "episode") if not rows.duplicated([scope, "round"]).any())
    rows = rows.sort_values([counter, "round"], kind="stable")
    rise, opens = rows.groupby(counter)["round"].diff(), ~rows.duplicated("episode")
    stride = int(np.gcd.reduce(rise[~opens].to_numpy(np.int64))) or 1
    goes_on = opens & rise.notna() & rows.duplicated("subject")
    absent = (rise.fillna(rows["round"]) // stride - 1).clip(lower=0).mask(goes_on, 0)
    return absent.sort_index().to_numpy(np.int64), opens.sort_index().to_numpy()
