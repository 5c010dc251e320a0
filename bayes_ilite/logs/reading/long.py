"""The parts of a table that has a column of arms: a row a round, or a row a batch and arm."""

from copy import copy
from typing import Any

import numpy as np

from bayes_ilite.logs.reading import cells
from bayes_ilite.logs.reading.headers import names_a_sitting, tidy, time_unit
from bayes_ilite.logs.reading.roles import Roles, choose_batch_of_counts, choose_learners, with_longer_units
from bayes_ilite.logs.reading.source import option
from bayes_ilite.logs.reading.spans import are_dated, are_spans
from bayes_ilite.logs.reading.table import Table
from bayes_ilite.logs.reading.weights import choose_weight_column


def long_roles(table: Table) -> Roles:
    roles = Roles(table)
    choose_learners(roles)
    _choose_arm(roles)
    _choose_count(roles)
    if "count" in roles or roles.source.users is not None:
        choose_batch_of_counts(roles)
        choose_weight_column(roles)
        roles.take("offered", [h for h in roles.free("offered") if tidy(h) == "offered" and cells.are_flags(table[h])])
    else:
        if roles.source.update_every is None:
            _choose_batch_of_rounds(roles)
        _choose_order_of_rounds(roles)
        if roles.source.update_every is not None or (are_spans(roles.source.offered) and "batch" not in roles):
            _choose_clock(roles)
    roles.take("forced", roles.usual("forced"))
    rewards = roles.usual("reward") or [header for header in roles.likely("reward") if table.is_numeric(header)]
    roles.take("reward", rewards * (len(rewards) == 1))
    return roles


def _choose_arm(roles: Roles) -> None:
    """A column that never varies within a learner is a condition of the experiment, not a choice."""
    table, usual, learners = roles.table, roles.usual("arm"), roles.of("subject", "episode")
    # A key that was pressed to go on from the instructions leaves a column that is nearly empty.
    likely = [header for header in roles.likely("arm") if cells.is_empty(table.sample(header)).mean() <= 0.5]
    if len(usual + likely) > 1 and (learners or not usual):
        varying = [header for header in usual + likely if table.varies(header, learners)]
        if varying and usual and varying[0] not in usual:
            cause = f"column {usual[0]!r} never varies within a learner, so {varying[0]!r} is read as the arm"
            roles.source.doubt("arm", cause, f"confirm that or name another with {option('arm', varying[0])}")
        usual, likely = ([h for h in names if h in varying or not varying] for names in (usual, likely))
    # Names read better than IDs.
    roles.take("arm", usual or sorted(likely, key=table.is_numeric), merge=not usual)


def _choose_count(roles: Roles) -> None:
    """`exposures` or `visits` is the count only if each batch has a row an arm; else it describes a user."""
    table = roles.table
    roles.take("count", roles.usual("count"))
    if counts := [header for header in roles.likely("count") if not np.isinf(table.numbers(header, True)).all()]:
        as_counts = copy(roles)
        choose_batch_of_counts(as_counts)
        batch, others = as_counts.of("batch") or roles.of("round"), roles.of("subject", "episode", "arm")
        if batch and table.groups(batch) < len(table) and table.tells_rows_apart(others + batch):
            roles.take("count", counts)


def _choose_batch_of_rounds(roles: Roles) -> None:
    table, batches = roles.table, sorted(roles.usual("batch"), key=lambda header: tidy(header) != "date")
    # A weekday or a day's number says nothing more than its date.
    batches = [h for h in batches if h == batches[0] or tidy(h) != "day" or table.varies(h, batches[:1])]
    if "subject" in roles:
        # Nor is the day on which a person was tested a batch.
        batches = [h for h in batches if tidy(h) == "batch" or table.varies(h, roles.of("subject", "episode"))]
    roles.take("batch", batches, merge=True)
    if batches:
        roles["batch"] = with_longer_units(roles, batches[0])


def _choose_order_of_rounds(roles: Roles) -> None:
    table, subject = roles.table, roles.of("subject")
    counters = [header for header in roles.likely("round") if _counts_rounds(table, header)]
    counter = roles.of("round") or counters[:1]

    def rounds_repeat() -> bool:
        return not table.tells_rows_apart([*subject, *roles.of("episode"), *counter])

    if counter and roles.likely("episode") and rounds_repeat():
        roles.take("episode", roles.likely("episode"), merge=True)
    if "episode" in roles and not roles.source.settled("episode"):
        # Block 1 of the second visit is not block 1 of the first.
        block, sittings = roles["episode"][0], filter(names_a_sitting, roles.unused)
        crossed = [h for h in sittings if table.varies(h, [*subject, block]) and table.varies(block, [*subject, h])]
        if crossed and (not counter or rounds_repeat()):
            roles["episode"] = [*crossed, block]
    roles.take("round", [h for h in counters if table.tells_rows_apart([*roles.of("subject", "episode"), h])][:1])
    if "round" not in roles and roles.source.order is None:
        roles.take("time", [header for header in roles.likely("time") if table.has_timestamps(header)][:1])


def _choose_clock(roles: Roles) -> None:
    """The column of timestamps, even where something else orders the rounds; the finest if there are several."""
    table = roles.table
    named = [header for header in roles.free("time") if time_unit(header) and table.has_timestamps(header)]
    if roles.source.update_every is not None or are_dated(roles.source.offered):
        roles.take("time", sorted(named, key=lambda header: -table.sample(header).nunique())[:1])


def _counts_rounds(table: Table, header: Any) -> bool:
    """Small whole numbers with few gaps, which an ID or a stimulus's code is not."""
    values = table.numbers(header)
    return bool(
        np.isfinite(values).all() and values.min() >= 0 and values.max() <= 2 * len(values) and not (values % 1).any()
    )
