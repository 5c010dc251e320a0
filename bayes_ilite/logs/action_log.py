"""ActionLog: what the observer saw."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayes_ilite.errors import InputError, ReadingWarning
from bayes_ilite.logs.data import MISSED, LogData
from bayes_ilite.logs.given import LEFT_OUT
from bayes_ilite.logs.layout import Layout
from bayes_ilite.logs.reading.files import read_table
from bayes_ilite.logs.reading.frames import log_from_actions, log_from_counts, log_from_frame
from bayes_ilite.logs.reading.source import Source


@dataclass(frozen=True, eq=False, repr=False)
class ActionLog(LogData):
    """A learner's choices, in order. Make one with `read_log` or a `from_*` method.

    `arms` holds the labels. `actions` holds each row's position in `arms`, or −1 for a missed round.
    A row is one round or, in a log of counts, all the pulls of one arm in one batch. A *step* is
    what a result has a value for: a round, or a batch in a log of counts. `offered` marks the arms on offer in
    each step, and is None if all always were.
    """

    @classmethod
    def from_actions(
        cls,
        actions: ArrayLike | Sequence[Any],
        arms: Sequence[Any] | None = None,
        batch_size: int | Sequence[int] = 1,
        probabilities: ArrayLike | None = None,
        *,
        forced: ArrayLike | None = None,
        rewards: ArrayLike | None = None,
        offered: Any = None,
    ) -> "ActionLog":
        """One episode from its arm labels in order, with None for a missed round.

        `probabilities` and `offered` have a row a round and a column an arm, in the order of `arms` (else sorted).

        >>> ActionLog.from_actions(["b", "a", None, "b"], arms=["a", "b", "c"]).pulls().tolist()
        [[1, 2, 0]]
        """
        source = Source("the actions", arms=arms, batch_size=batch_size, offered=offered)
        return cls(**_with_warnings(log_from_actions(actions, probabilities, forced, rewards, source), source))

    @classmethod
    def from_frame(
        cls,
        frame: Any,
        *,
        columns: Mapping[str, Any] | None = None,
        arms: Sequence[Any] | None = None,
        batch_size: int | Sequence[int] = 1,
        layout: str | None = None,
        dayfirst: bool | None = None,
        decimal: str | None = None,
        missing: Any = None,
        order: str | None = None,
        cumulative: bool | None = None,
        offered: Any = None,
        users: int | None = None,
        update_every: Any = None,
        absent: str | None = None,
    ) -> "ActionLog":
        """A log from a pandas, Polars or Arrow table, which is left unchanged. `read_log` explains the options."""
        options = (dict(columns or {}), arms, batch_size, layout, dayfirst, decimal, missing, order, cumulative)
        source = Source("the table", *options, offered, users, update_every, absent)
        return cls(**_with_warnings(log_from_frame(frame, source), source))

    @classmethod
    def from_counts(
        cls,
        table: Any,
        *,
        arms: Sequence[Any] | None = None,
        dayfirst: bool | None = None,
        order: str | None = None,
        cumulative: bool | None = None,
        offered: Any = None,
        users: int | None = None,
        rewards: Any = None,
    ) -> "ActionLog":
        """A log from a table with a row a batch and a column an arm. Its index, or a date column, names the batches.

        `rewards` is a table of the same rows and arms, with the sum of each count's rewards, or NaN if that is hidden.
        """
        options = {"dayfirst": dayfirst, "order": order, "cumulative": cumulative, "offered": offered, "users": users}
        source = Source("the counts", arms=arms, layout="wide", **cast(Any, options))
        return cls(**_with_warnings(log_from_counts(table, rewards, source), source))

    def pulls(self) -> np.ndarray:
        """(episode, arm) pull counts, forced pulls included."""
        return self.layout.episode_pulls.copy()

    def to_frame(self, *, others: bool = False) -> pd.DataFrame:
        """The log as a long table that `from_frame` reads back; with `others`, the input's unused columns too."""
        batch = self.layout.batch_of(np.arange(len(self.actions)))
        table = self.episodes.iloc[self.layout.episode_of(batch)].reset_index(drop=True)
        if self.rounds is not None:
            table["round"] = self.rounds
        if self.batch_labels is not None:
            table["batch"] = self.batch_labels[batch]
        labels = pd.Index([*self.arms, None], dtype=object) if MISSED in self.actions else self.layout.arm_index
        table["arm"] = labels[self.actions]
        if self.of_weights and self.probabilities is not None:
            table["weight"] = self.probabilities[batch, self.actions]
            table["users"] = self.layout.step_counts(self.counts).sum(axis=1)[batch]
        elif self.counts is not None:
            table["count"] = self.counts
        if self.forced.any():
            table["forced"] = self.forced.astype(int)
        by_step = {"p": None if self.of_weights else self.probabilities}
        by_step["offered"] = None if self.offered is None else self.offered.astype(int)
        for prefix, values in by_step.items():
            if values is not None:
                by_row = values if self.counts is None else values[batch]
                table = table.join(pd.DataFrame(by_row, columns=[f"{prefix}_{arm}" for arm in self.arms]))
        if self.rewards is not None:
            table["reward"] = self.rewards
        if others and (given := self.given) is not None:
            kept = given.table[[name for name in given.others if name in given.table and name not in table]]
            kept = kept.set_axis(given.rows)[given.rows != LEFT_OUT]
            kept = kept.set_axis(self.layout.batch_of(kept.index.to_numpy())) if given.wide else kept
            kept = kept[~kept.index.duplicated()].reindex(batch if given.wide else table.index)
            table = table.join(kept.set_axis(table.index))
        return table

    def __repr__(self) -> str:
        sizes = [f"{self.n_rounds:,} rounds"]
        if self.batch_labels is not None:
            sizes.append(f"{self.n_batches:,} batches")
        if "episode" in self.episodes:
            sizes.append(f"{self.n_episodes:,} episodes")
        if "subject" in self.episodes:
            sizes.append(f"{self.episodes['subject'].nunique():,} subjects")
        for name, rows in (("forced", self.forced), ("missed", self.actions == MISSED)):
            if rows.any():
                sizes.append(f"{rows.sum() if self.counts is None else self.counts[rows].sum():,} {name}")
        if self.probabilities is not None:
            sizes.append("from weights" if self.of_weights else "with probabilities")
        pulls = [f"{arm} ({total:,})" for arm, total in zip(self.arms, self.layout.episode_pulls.sum(0), strict=True)]
        arms = ", ".join(pulls[:10]) + (", ..." if len(pulls) > 10 else "")
        lines = [f"{self.n_arms} arms (pulls): {arms}"]
        if self.offered is not None:
            steps = enumerate(self.offered.sum(axis=0))
            some = [f"{self.arms[arm]} ({count:,})" for arm, count in steps if count < len(self.offered)]
            unit = "rounds" if self.counts is None else "batches"
            lines.append(
                f"not always on offer ({unit} in which they were): {', '.join(some[:10])}{', ...' * bool(some[10:])}"
            )
        lines += [*self.notes, *(f"warning: {doubt}" for doubt in self.doubts)]
        lines += [f"pulls seem to be missing: {self.missing_pulls}"] * bool(self.missing_pulls)
        return "\n  ".join([f"ActionLog: {', '.join(sizes)}", *lines])

    def _repr_html_(self) -> str:
        return f"<pre style='white-space: pre-wrap'>{escape(repr(self))}</pre>"

    @cached_property
    def layout(self) -> Layout:
        """For the package's other layers; not part of the public interface."""
        return Layout(self)


def read_log(
    path: str | os.PathLike[str],
    *,
    columns: Mapping[str, Any] | None = None,
    arms: Sequence[Any] | None = None,
    batch_size: int | Sequence[int] = 1,
    layout: str | None = None,
    dayfirst: bool | None = None,
    decimal: str | None = None,
    missing: Any = None,
    order: str | None = None,
    cumulative: bool | None = None,
    offered: Any = None,
    users: int | None = None,
    update_every: Any = None,
    absent: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> ActionLog:
    """Read a CSV, TSV, Parquet, JSON or xlsx file, compressed or not. Printing the log shows how it was read.

    Warns with ReadingWarning if the file shows signs of having been misread.

    Args:
        columns: The file's name for each part, as in {"arm": "key"}; a list joins columns, and None ignores a part.
        arms: All the labels, in order, including any that were never played.
        batch_size: Rounds between the learner's updates, if no column says.
        layout: "long" (a row a round, or a row a batch and arm) or "wide" (a column of counts an arm).
        dayfirst: Whether 01/02/2024 is in February.
        decimal: The decimal mark, which tells 1.234 from 1,234 in a count.
        missing: A label, or a list of them, that marks a missed round as an empty cell does.
        order: "file" takes the rows in the order that they stand, whatever their dates and numbers.
        cumulative: True if counts are running totals; False vouches that they are each batch's own pulls.
        offered: When arms were on offer: {"C": (first, last)} in dates, batches or rounds, with None for an open
            end; a (row, arm) table of booleans; or "filled", for wherever an arm's count is not blank.
        users: Each batch's traffic, for a table of weights or percentages that has no column for it.
        update_every: The time between the learner's updates, such as "1h", for a log with timestamps.
        absent: "missed" says that no pull was made in the rounds whose numbers the file lacks. Without it, a log
            whose numbers start late, or are sparse and irregular, can be read but not fitted.
        encoding: Needed only if the text is not UTF-8, UTF-16 or Windows-1252.
        sheet: Which sheet of a workbook to read.
    """
    options = (dict(columns or {}), arms, batch_size, layout, dayfirst, decimal, missing, order, cumulative)
    source = Source(str(path), *options, offered, users, update_every, absent, is_file=True)
    return ActionLog(**_with_warnings(log_from_frame(read_table(path, source, encoding, sheet), source), source))


def _with_warnings(log: LogData, source: Source) -> dict[str, Any]:
    for doubt in log.doubts:
        warnings.warn(f"{source.name}: {doubt}", ReadingWarning, stacklevel=3)
    return vars(log)


def require_log(log: Any) -> None:
    """One that beliefs can be inferred from."""
    if not isinstance(log, ActionLog):
        raise InputError(
            f"expected an ActionLog, not a {type(log).__name__}: make one with read_log, "
            "ActionLog.from_frame, from_actions or from_counts, or take a simulated run's .log"
        )
    if log.missing_pulls:
        raise InputError(
            f"pulls seem to be missing from the log: {log.missing_pulls}. The learner's beliefs rest on every pull "
            "that it made, so the gaps would be wrong. Give the log from its first round, with none left out; or, if "
            "no pull was made in the absent rounds, read it with absent='missed' (--absent missed)"
        )
