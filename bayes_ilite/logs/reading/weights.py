"""Tables of traffic weights: each arm's share of a batch, and the batch's number of users."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_ilite.errors import listing
from bayes_ilite.logs.apportion import apportion
from bayes_ilite.logs.data import MISSED, LogData
from bayes_ilite.logs.labels import find
from bayes_ilite.logs.layout import Layout
from bayes_ilite.logs.reading import cells
from bayes_ilite.logs.reading.arms import declared_arms, not_summing_to_one
from bayes_ilite.logs.reading.headers import is_only_total, is_unnamed, likely_role, measure, names_a_weight, tidy
from bayes_ilite.logs.reading.roles import Roles
from bayes_ilite.logs.reading.source import BLANK_REMEDY, GIVE_USERS, Source, option


def choose_weight_columns(roles: Roles) -> bool:
    """In a table with a row a batch: take a column of weights for each arm, and the traffic. False if it has counts."""
    table, source = roles.table, roles.source
    if source.settled("weight") or "round" in roles:
        return False
    numeric = [h for h in roles.unused if not is_unnamed(h) and not roles.is_calendar(h) and table.is_numeric(h)]
    traffic = [h for h in numeric if h in roles.free("count") and (likely_role(h) == "count" or is_only_total(h))]
    logged = [h for h in numeric if tidy(h).startswith("p_")] + roles.of(*(r for r in roles if r.startswith("p_")))
    others = [h for h in numeric if h not in traffic + logged and measure(h)[0] != "result"]
    counted = "count" in roles or bool(traffic)
    keys = roles.of("subject", "episode", "batch")
    if any(likely_role(h) == "arm" for h in roles.unused) and not (keys and table.tells_rows_apart(keys)):
        return False
    if len(logged) > 1 and len(others) < 2:
        weights = logged
        if not counted and source.users is None:
            if not keys or any(likely_role(header) == "arm" for header in roles.unused):
                return False
            raise source.error(f"it has the weights {listing(logged)} but no pulls; {GIVE_USERS}")
    else:
        declared = None if source.arms is None else declared_arms(source.arms, source)
        weights = [h for h in others if declared is None or find(arm_of(h), declared) is not None]
        if len(weights) < 2 or (source.users is None and not (counted and _are_shares(weights, traffic, roles))):
            return False
    for role in [role for role in roles if role.startswith("p_")]:
        roles.names[roles.pop(role)[0]] = role[2:]
    roles["weight"] = weights
    roles.take("count", traffic * (source.users is None))
    return True


def _are_shares(headers: list[Any], traffic: list[Any], roles: Roles) -> bool:
    """Most rows add up to 1 or 100, and not to the traffic."""
    sums = sum(np.nan_to_num(roles.table.numbers(header, sample=True), posinf=0) for header in headers)
    whole = np.isclose(sums, 1, atol=0.005 * len(headers)) | np.isclose(sums, 100, atol=0.5 * len(headers))
    totals = [roles.table.numbers(header, sample=True) for header in traffic + roles.of("count")]
    return bool(whole.mean() >= 0.5 and not any(np.allclose(total, sums) for total in totals))


def arm_of(header: Any) -> Any:
    """`A` for `p_A`, `A %` or `weight A`."""
    if tidy(header).startswith("p_"):
        return str(header).strip()[2:].strip()
    kind, stem = measure(header)
    return stem if kind == "share" and stem else header


def choose_weight_column(roles: Roles) -> None:
    """In a table with a row a batch and arm, where the count is the same in all of a batch's rows or is `users=`."""
    table, batch = roles.table, roles.of("subject", "episode") + (roles.of("batch") or roles.of("round"))
    named = [h for h in roles.free("weight") if names_a_weight(h) and table.is_numeric(h)]
    if roles.source.users is not None:
        roles.take("weight", named)
    elif named and "count" in roles and not table.varies(roles["count"][0], batch):
        roles.take("weight", [header for header in named if table.varies(header, batch)])


def require_weights(columns: dict[str, pd.Series], source: Source) -> None:
    if source.users is not None and "weight" not in columns:
        raise source.error(f"users= is for a table of weights, and none was found; name them with {option('weight')}")
    if "weight" in columns and "count" not in columns:
        raise source.error(f"it has weights but no pulls; {GIVE_USERS}")


def read_weights(column: pd.Series, source: Source) -> np.ndarray:
    """NaN where a blank is allowed."""
    weights = cells.numbers(column, source)
    if (wrong := np.isinf(weights) | (weights < 0)).any():
        raise source.cell_error(column, wrong, "{} is not a weight; give a share or a percentage")
    if np.isnan(weights).any() and not source.allows_blanks:
        raise source.cell_error(column, np.isnan(weights), f"{{}} is not a weight; {BLANK_REMEDY}")
    return weights


def apportioned(log: LogData, weights: np.ndarray, source: Source) -> LogData:
    """From a log whose every count is its batch's traffic. `weights` are by row, and NaN where blank."""
    layout, counts = Layout(log), np.asarray(log.counts)
    batch = layout.batch_of(np.arange(len(counts)))
    traffic = np.maximum.reduceat(counts, log.batch_starts[:-1])

    def refuse(wrong: np.ndarray, problem: str) -> None:
        if wrong.any():
            raise source.error(f"at {layout.name_row(int(wrong.argmax()))}, {problem}")

    refuse(log.forced | (log.actions == MISSED), "a row is forced or has no arm, which a table of weights cannot hold")
    refuse(
        (counts != traffic[batch]) & (counts != cells.BLANK),
        f"the rows differ in their traffic; if each is its arm's own count, pass {option('weight', None)}",
    )
    shares = np.zeros((log.n_batches, log.n_arms))
    shares[batch, log.actions] = np.nan_to_num(weights)
    whole = 100 if np.median(shares.sum(axis=1)) > 10 else 1
    shares /= whole
    off = not_summing_to_one(shares)
    refuse(off[batch], f"the weights sum to {whole * shares[off.argmax()].sum():.6g}, not {whole}; is an arm missing?")
    pulls = apportion(shares / shares.sum(axis=1, keepdims=True), np.maximum(traffic, 0)[:, None])
    source.notes.append("each count is the arm's weight times the batch's traffic; the weights are the evidence")
    counts = np.where(np.isnan(weights) | (traffic[batch] == cells.BLANK), cells.BLANK, pulls[batch, log.actions])
    return replace(log, counts=counts, probabilities=shares, rewards=None, of_weights=True)
