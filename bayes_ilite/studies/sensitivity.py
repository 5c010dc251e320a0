"""How the answer changes with the assumed prior variance and policy."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_ilite.closed_form.measures import require_same_log
from bayes_ilite.errors import InputError, listing, require_share
from bayes_ilite.learner.candidates import candidates_of, is_undecided, one_of, with_policy
from bayes_ilite.learner.learner import Learner
from bayes_ilite.learner.unknown import Unknown, holds_unknown
from bayes_ilite.learner.values import in_arm_order, known_values
from bayes_ilite.logs.action_log import ActionLog, require_log
from bayes_ilite.logs.labels import step_label
from bayes_ilite.logs.steps import find_steps
from bayes_ilite.results.tables import gaps_at
from bayes_ilite.simulation.demonstrators import as_learner
from bayes_ilite.simulation.run import Run
from bayes_ilite.studies.inverters import closed_form_beside
from bayes_ilite.studies.parallel import (
    failure_sentences,
    failures_in,
    quiet_fit,
    require_refittable,
    run_all,
    task_seeds,
)
from bayes_ilite.summary import Summary

AS_STATED = "as stated"


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Summary):
    """What `sensitivity` returns. `table` has a row for each assumption, method, round and arm.

    `weight` is how far the choices favour each named policy over the others tried, all else as stated.
    `failures` says, by assumption, why a fit could not be made.
    """

    failures: dict[str, str]


def sensitivity(
    log: ActionLog,
    learner: Learner,
    *,
    factors: Sequence[float] = (0.25, 0.5, 2, 4),
    one_at_a_time: bool = False,
    policies: Sequence[Any] | None = None,
    rounds: Any = None,
    truth: Run | None = None,
    estimator: str | None = None,
    prob: float = 0.9,
    seed: int | None = None,
    executor: Executor | int | None = None,
    progress: bool = True,
    **options: Any,
) -> Sensitivity:
    """Invert the log both ways under other assumptions, changing one thing at a time.

    Args:
        factors: Multipliers of the prior variance. One that is not stated is inferred "as stated", and fixed at each
            factor in the other fits. A Beta prior's counts are divided by them.
        one_at_a_time: Apply each factor to one arm at a time, as the paper does, not to all at once.
        policies: Other policies to try; by default phi, psi and thompson, or none with a `learning_rate`.
        rounds: Where to report; by default a tenth of the way, halfway and at the end of an episode.
        truth: A Run, to add a `truth` column.
        estimator: The closed form's, as in `ilite`.
        executor: A `concurrent.futures` executor or a number of processes; by default, one a core.
        options: Passed to `fit`.
    """
    require_log(log)
    learner = as_learner(learner, log)
    require_refittable(learner)
    require_share("prob", prob)
    if truth is not None:
        require_same_log(log, truth)
    usual_policies = ("phi", "psi", "thompson") if learner.parts.beliefs.has_sd else ()
    variants = _variants(log, learner, factors, one_at_a_time, usual_policies if policies is None else policies)
    starts, lengths = log.layout.step_starts[:-1, None], np.diff(log.layout.step_starts)[:, None]
    usual = np.unique(starts + np.ceil(lengths * np.array([0.1, 0.5, 1])).astype(int) - 1)
    steps = usual if rounds is None else find_steps(log, rounds)
    seeds = task_seeds(seed, len(variants))
    tasks = [
        (log, v, steps, estimator, prob, one, options, keys["factor"] == 1 and not is_undecided(v))
        for (v, keys), one in zip(variants.values(), seeds, strict=True)
    ]
    results = run_all(_invert_both_ways, tasks, "Refitting", executor, progress)
    failures = failures_in(results, list(variants))
    extra = (
        {}
        if truth is None
        else {"truth": truth.gap_array(log.layout.references(options.get("reference")))[steps].ravel()}
    )
    parts = [
        part.assign(assumption=name, **keys, **extra)
        for (name, (_, keys)), result in zip(variants.items(), results, strict=True)
        if name not in failures
        for part in result
    ]
    table = pd.concat(parts, ignore_index=True)
    evidence = table.pop("log_evidence")
    odds = np.exp(evidence - evidence.max())
    table["weight"] = odds / odds.groupby(table["assumption"]).first().sum()
    leading = ["assumption", "policy", "factor", "scaled_arm", "method"]
    table = table[leading + [name for name in table if name not in leading]]
    unconverged = table.loc[~table["converged"], "assumption"].nunique()
    lines = _conclusions(table, log, prob) + failure_sentences(failures, unconverged)
    return Sensitivity(table, "\n".join(lines), failures)


def _variants(
    log: ActionLog, learner: Learner, factors: Sequence[float], one_at_a_time: bool, policies: Sequence[Any]
) -> dict[str, tuple[Learner, dict[str, Any]]]:
    if not all(isinstance(factor, int | float | np.number) and 0 < factor < np.inf for factor in factors):
        raise InputError(f"factors must be positive numbers, not {listing(factors)}")
    keys = {"policy": learner.parts.policy.name, "factor": 1.0, "scaled_arm": None}
    variants = {AS_STATED: (learner, keys)}
    has_prior = any(member.parts.beliefs.has_prior for member in candidates_of(learner))
    for arm in range(log.n_arms) if one_at_a_time else (None,):
        for factor in (factor for factor in factors if factor != 1 and has_prior):
            scale = np.where(np.arange(log.n_arms) == arm, factor, 1.0 if one_at_a_time else factor)
            label = None if arm is None else log.arms[arm]
            name = f"prior variance × {factor:g}" + ("" if arm is None else f" for arm {label}")
            variants[name] = (
                _scaled(learner, log, scale),
                keys | {"factor": float(factor), "scaled_arm": label},
            )
    for policy in [policies] if isinstance(policies, str) else policies:
        other = with_policy(learner, policy)
        if other.parts.policy.name != learner.parts.policy.name:
            variants[f"policy {other.parts.policy.name}"] = other, keys | {"policy": other.parts.policy.name}
    return variants


def _scaled(learner: Learner, log: ActionLog, scale: np.ndarray) -> Learner:
    if isinstance(learner.policy, tuple):
        return one_of([_scaled(member, log, scale) for member in learner.policy])
    if not learner.parts.beliefs.has_prior:
        return learner
    known = known_values(learner, log.arms)
    if learner.rewards == "bernoulli":
        successes, failures = (known[name] / scale for name in ("prior_successes", "prior_failures"))
        return replace(learner, prior_successes=successes, prior_failures=failures)
    if learner.prior_covariance is not None:
        return replace(learner, prior_covariance=np.sqrt(np.outer(scale, scale)) * learner.prior_covariance)
    if not holds_unknown(learner.prior_variance):
        return replace(learner, prior_variance=known["prior_variance"] * scale)
    if not isinstance(learner.prior_variance, Unknown):
        entries = zip(in_arm_order("prior_variance", learner.prior_variance, log.arms), scale, strict=True)
        return replace(learner, prior_variance=[_times(entry, factor) for entry, factor in entries])
    if np.ptp(scale):
        raise InputError("one_at_a_time needs numbers for prior_variance; an Unknown already varies from arm to arm")
    return replace(learner, prior_variance=_times(learner.prior_variance, scale[0]))


def _times(value: float | Unknown, factor: float) -> float | Unknown:
    return replace(value, median=value.median * factor) if isinstance(value, Unknown) else value * factor


def _invert_both_ways(
    log: ActionLog,
    learner: Learner,
    steps: np.ndarray,
    estimator: str | None,
    prob: float,
    seed: int,
    options: dict[str, Any],
    weighed: bool,
) -> list[pd.DataFrame]:
    closed = closed_form_beside(log, learner, estimator=estimator, reference=options.get("reference"), seed=seed)[0]
    fit = quiet_fit(log, learner, seed, options)
    table = gaps_at(fit.posterior, steps, prob).rename(columns={"mean": "gap"})
    table["log_evidence"] = float(fit.log_evidence()) if weighed and fit.posterior.record.of_choices else np.nan
    posterior = table.assign(method="posterior", converged=fit.diagnose().ok)
    if closed is None:
        return [posterior]
    no_interval = dict.fromkeys(("sd", "lower", "upper"), np.nan)
    return [
        posterior,
        table.assign(gap=closed.gap_array[steps].ravel(), **no_interval, method="closed form", converged=True),
    ]


def _conclusions(table: pd.DataFrame, log: ActionLog, prob: float) -> list[str]:
    episode = list(log.episodes.columns)
    rivals = table[(table["method"] == "posterior") & (table["arm"] != table["reference"])]
    last = rivals.groupby([*episode, "arm", "assumption"], sort=False).tail(1)
    last = last.assign(side=(last["lower"] > 0).astype(int) - (last["upper"] < 0))
    by_gap = last.groupby([*episode, "arm"], sort=False)
    least, greatest = by_gap["side"].min(), by_gap["side"].max()
    groups = {
        "behind the reference under every assumption": least == 1,
        "ahead of the reference under every assumption": greatest == -1,
        "not told apart from the reference under any assumption": (least == 0) & (greatest == 0),
        "on a side of the reference that depends on the assumptions": least != greatest,
    }
    tried = f"Over {table['assumption'].nunique()} sets of assumptions, by the {prob:.0%} intervals"
    if log.n_episodes > 1:
        lines = [f"{tried} of {len(least):,} last gaps:"]
        lines += [f"{marks.sum():,} arms are {what}." for what, marks in groups.items() if marks.any()]
    else:
        where = f"{log.step_name} {step_label(last[log.step_name].iloc[0])}"
        lines = [f"{tried} at {where}, with arm {last['reference'].iloc[0]} as the reference:"]
        for what, marks in groups.items():
            if marks.any():
                arms = ", ".join(map(str, marks.index.get_level_values("arm")[marks]))
                lines.append(
                    f"{'Arms' if marks.sum() > 1 else 'Arm'} {arms} {'are' if marks.sum() > 1 else 'is'} {what}."
                )
    swing = (by_gap["gap"].max() - by_gap["gap"].min()) / (by_gap["upper"].first() - by_gap["lower"].first())
    if np.isfinite(swing).all():
        caution = " So the size of the gaps rests on the assumptions more than one fit's interval shows."
        lines.append(
            f"The gaps move by up to {swing.max():.1f} times the width of an interval."
            + caution * bool(swing.max() > 0.5)
        )
    weights = table.groupby("policy", sort=False)["weight"].first().dropna()
    if len(weights) > 1:
        shown = ", ".join(f"{policy} {weight:.2f}" for policy, weight in weights.items())
        lines.append(f"The choices weigh the policies: {shown}. To average over policies, fit Learner('unknown').")
    return lines
