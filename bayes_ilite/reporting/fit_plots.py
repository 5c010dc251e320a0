"""Plots of a Fit. Each draws on `ax` if given one, and returns the figure."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayes_ilite.closed_form.ilite import ClosedForm
from bayes_ilite.closed_form.measures import require_same_log
from bayes_ilite.errors import InputError
from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.logs.labels import position_of, step_label
from bayes_ilite.logs.steps import find_steps, spread_out
from bayes_ilite.reporting import style
from bayes_ilite.reporting.style import BLUE, GREY, MOST_PANELS, RED, literal
from bayes_ilite.results.fit import Fit
from bayes_ilite.results.shares import relevant_rows
from bayes_ilite.results.tables import GRID_STEPS, believed_best_at, gaps_at
from bayes_ilite.simulation.run import Run

_MOST_TICKS = 800


def plot_gaps(
    fit: Fit,
    *,
    truth: Run | None = None,
    closed_form: ClosedForm | None = None,
    prob: float = 0.9,
    log_time: bool = False,
    arms: Sequence[Any] | None = None,
    episode: Any = None,
    subject: Any = None,
    ax: Axes | None = None,
) -> Figure:
    """`fit.gaps()` over time, a panel for each arm, or all on `ax`.

    By default it shows the first episode's 30 most pulled arms.
    A rug shows the arm's pulls. The relevant ones are the closed form's if given, else those where
    the fitted probabilities of the arm and the reference are both at least 0.2. Where an arm was not on offer,
    its panel is shaded and has no line.
    """
    log, number = fit.log, _episode(fit.log, episode, subject)
    reference, steps = fit.posterior.references[number], _plotted_steps(log, number)
    shown = chosen_arms(log, number, arms, without=reference)
    gaps, time = gaps_at(fit.posterior, steps, prob, untold=fit.untold), _time(log, number, steps)
    if truth is not None:
        require_same_log(log, truth)
    true_gaps = None if truth is None else truth.gap_array(fit.posterior.references)[steps]
    if closed_form is not None and not np.array_equal(closed_form.references, fit.posterior.references):
        raise InputError("the closed form and the fit must be of one log, with the same reference")
    figure: Any
    figure, axes = (ax.figure, [ax] * len(shown)) if ax else style.panels(len(shown), sharex=True)
    marked = closed_form.relevant_pulls.nonzero()[0] if closed_form else relevant_rows(fit.posterior, number, reference)
    for place, (arm, panel) in enumerate(zip(shown, axes, strict=True)):
        rows, name = gaps.iloc[arm :: log.n_arms], f"arm {literal(log.arms[arm])}"
        absent = _absent(log, steps, arm)
        hidden = np.where(absent, np.nan, 0)
        line = style.series_style(place if ax else 0)
        band = {
            "color": line["color"],
            "alpha": 0.25,
            "linewidth": 0,
            "label": None if ax else f"{prob:.0%} interval",
        }
        panel.fill_between(time, rows["lower"] + hidden, rows["upper"] + hidden, **band)
        panel.plot(
            time,
            rows["mean"] + hidden,
            **line,
            marker="." if len(steps) < 40 else None,
            label=name if ax else "posterior mean",
        )
        if true_gaps is not None:
            panel.plot(
                time,
                true_gaps[:, arm] + hidden,
                color="black",
                linewidth=1,
                label="truth" if not (ax and place) else None,
            )
        if closed_form is not None:
            dots: dict[str, Any] = {
                "color": line["color"] if ax else RED,
                "markersize": 2 if len(steps) > 100 else 6,
                "alpha": 0.6,
                "zorder": 1,
            }
            label = None if ax and place else f"closed form ({closed_form.estimator})"
            panel.plot(time, closed_form.gap_array[steps, arm], "x", **dots, label=label)
        # This gives the time axis its range even where there is no gap to show.
        panel.plot(time, np.zeros(len(time)), color=GREY, linewidth=0.6)
        style.format_time(panel, log.layout.step_labels[:1], log_time)
        if not ax:
            panel.set_title(
                name + ": the log cannot tell its gap" * bool(fit.untold[number, arm]), loc="left", fontsize="medium"
            )
            _shade(panel, time, absent)
            _fit_to_rewarded(panel, fit, steps, [arm], gaps)
            _rug(panel, log, number, arm, marked)
    labels = (_time_label(log, number), f"believed gap behind arm {literal(log.arms[reference])}")
    if ax:
        _fit_to_rewarded(ax, fit, steps, shown, gaps)
        ax.set(xlabel=labels[0], ylabel=labels[1])
        ax.legend(frameon=False, fontsize="small", ncols=1 + len(shown) // 8)
    else:
        style.label_axes(figure, *labels)
        style.legend_above(figure, axes)
    return figure


def plot_gap_density(
    fit: Fit, round: Any = None, *, episode: Any = None, subject: Any = None, ax: Axes | None = None
) -> Figure:
    """`fit.gap_draws()` at one round or batch, by default the last, as a density for each arm."""
    log, number = fit.log, _episode(fit.log, episode, subject)
    step = log.layout.step_starts[number + 1 : number + 2] - 1 if round is None else find_steps(log, [round], number)
    means, reference = next(fit.posterior.means(step))[1][0], fit.posterior.references[number]
    gaps = means[:, [reference]] - means
    told = (arm for arm in chosen_arms(log, number, None, without=reference) if not fit.untold[number, arm])
    shown = sorted(told, key=lambda arm: gaps[:, arm].mean())
    absent = {arm: _absent(log, step, arm)[0] for arm in shown}
    figure, ax = style.single(ax, 1.6 + 0.3 * len(shown))
    for row, arm in enumerate(shown):
        _ridge(ax, gaps[:, arm], -row, color=GREY if absent[arm] else BLUE)
    ax.axvline(0, color=GREY, linewidth=0.6)
    ax.set_yticks(
        -np.arange(len(shown)), [f"arm {literal(log.arms[a])}" + "\n(not on offer)" * int(absent[a]) for a in shown]
    )
    when = f"{log.step_name} {literal(step_label(log.layout.step_labels[step[0]]))}"
    ax.set_xlabel(f"believed gap behind arm {literal(log.arms[reference])} at {when}")
    return figure


def plot_believed_best(
    fit: Fit, *, log_time: bool = False, episode: Any = None, subject: Any = None, ax: Axes | None = None
) -> Figure:
    """`fit.believed_best()` over time. Past seven arms, all but the six likeliest are added together.

    An arm has no line where it was not on offer.
    """
    log, number = fit.log, _episode(fit.log, episode, subject)
    steps = _plotted_steps(log, number)
    chances, time = believed_best_at(fit.posterior, steps), _time(log, number, steps)
    leaders = np.arange(log.n_arms) if log.n_arms <= 7 else np.argsort(-chances.mean(axis=0))[:6]
    figure, panel = style.single(ax)
    for place, arm in enumerate(leaders):
        shown = np.where(_absent(log, steps, arm), np.nan, chances[:, arm])
        dot = None if log.offered is None else "."
        panel.plot(
            time,
            shown,
            marker=dot,
            markersize=4 if len(steps) < 40 else 1,
            **style.series_style(place),
            label=f"arm {literal(log.arms[arm])}",
        )
    if len(leaders) < log.n_arms:
        rest = 1 - chances[:, leaders].sum(axis=1)
        panel.plot(time, rest, color=GREY, linewidth=1, label=f"any of the other {log.n_arms - len(leaders)}")
    style.format_time(panel, log.layout.step_labels[:1], log_time)
    panel.set(xlabel=_time_label(log, number), ylabel="probability of being believed best", ylim=(-0.02, 1.02))
    if ax:
        ax.legend(frameon=False, fontsize="small")
    else:
        style.legend_above(figure, [panel], 4)
    return figure


def plot_shares(
    fit: Fit, *, prob: float = 0.9, log_time: bool = False, episode: Any = None, subject: Any = None
) -> Figure:
    """`fit.shares()`: each arm's observed share of the choices against the fitted one."""
    log, number = fit.log, _episode(fit.log, episode, subject)
    table = fit.shares(prob, **log.episodes.iloc[number].to_dict())
    every = log.layout.step_labels[log.layout.step_starts[number] : log.layout.step_starts[number + 1]]
    shown = chosen_arms(log, number, None, without=None)
    figure, axes = style.panels(len(shown), 1.4, sharex=True)
    for arm, ax in zip(shown, axes, strict=True):
        rows = table.iloc[arm :: log.n_arms]
        time = style.time_values(rows[log.step_name], every)
        ax.fill_between(
            time,
            rows["lower"],
            rows["upper"],
            color=BLUE,
            alpha=0.25,
            linewidth=0,
            label=f"{prob:.0%} of replicates",
        )
        ax.plot(time, rows["fitted"], color=BLUE, label="fitted")
        ax.plot(time, rows["observed"], "o", color="black", markersize=3, label="observed")
        if log.offered is not None:
            _shade(ax, time, ~rows["offered"].to_numpy())
        ax.set_title(f"arm {literal(log.arms[arm])}", loc="left", fontsize="medium")
        style.format_time(ax, every[:1], log_time)
    style.label_axes(figure, _time_label(log, number), "share of the free choices")
    style.legend_above(figure, axes)
    return figure


def chosen_arms(log: ActionLog, episode: int, arms: Sequence[Any] | None, without: int | None) -> list[int]:
    if arms is not None:
        return [position_of(arm, log.arms, "arm", "arms") for arm in arms]
    by_pulls = [int(arm) for arm in np.argsort(-log.layout.episode_pulls[episode], kind="stable") if arm != without]
    return sorted(by_pulls[:MOST_PANELS])


def _episode(log: ActionLog, episode: Any, subject: Any) -> int:
    return 0 if episode is None and subject is None else log.layout.episode_number(episode, subject)


def _plotted_steps(log: ActionLog, episode: int) -> np.ndarray:
    first, last = log.layout.step_starts[episode : episode + 2]
    return first + spread_out(last - first, GRID_STEPS if log.n_arms <= 8 else GRID_STEPS // 4)


def _time(log: ActionLog, episode: int, steps: np.ndarray) -> np.ndarray:
    first, last = log.layout.step_starts[episode : episode + 2]
    return style.time_values(log.layout.step_labels[steps], log.layout.step_labels[first:last])


def _time_label(log: ActionLog, episode: int) -> str:
    keys = ", ".join(f"{name} {literal(label)}" for name, label in log.episodes.iloc[episode].items())
    dated = isinstance(log.layout.step_labels, pd.DatetimeIndex)
    first, last = log.layout.step_starts[episode : episode + 2]
    counted = "" if style.is_a_scale(log.layout.step_labels[first:last]) else ", counted from 1"
    return ("date" if dated else log.step_name + counted) + (f" ({keys})" if keys else "")


def _absent(log: ActionLog, steps: np.ndarray, arm: int) -> np.ndarray:
    return np.zeros(len(steps), dtype=bool) if log.offered is None else ~log.offered[steps, arm]


def _shade(ax: Axes, time: np.ndarray, absent: np.ndarray) -> None:
    """Each marked step, out to halfway to its neighbours."""
    if absent.any():
        edges = np.concatenate([time[:1], time[:-1] + (time[1:] - time[:-1]) / 2, time[-1:]])
        band: dict[str, Any] = {"color": GREY, "alpha": 0.18, "linewidth": 0, "transform": ax.get_xaxis_transform()}
        ax.fill_between(edges.repeat(2)[1:-1], 0, 1, where=absent.repeat(2), label="not on offer", **band)


def _fit_to_rewarded(ax: Axes, fit: Fit, steps: np.ndarray, arms: list[int], gaps: pd.DataFrame) -> None:
    """A newcomer's Beta prior is so far from the rates that its first gap would flatten all the others."""
    log, layout = fit.log, fit.log.layout
    if log.offered is None or fit.learner.rewards != "bernoulli":
        return
    batches = layout.batch_of_steps(steps)
    rewarded = layout.known_before(batches, fit.learner.delay) > 0
    kept = (rewarded & log.offered[steps])[:, arms] & rewarded[
        :, fit.posterior.references[layout.episode_of(batches[:1])]
    ]
    ends = gaps[["lower", "upper"]].to_numpy().reshape(len(steps), log.n_arms, 2)[:, arms][kept]
    low, high = np.nanmin(ends, initial=0), np.nanmax(ends, initial=0)
    if high > low:
        ax.set_ylim(low - 0.1 * (high - low), high + 0.1 * (high - low))


def _rug(ax: Axes, log: ActionLog, episode: int, arm: int, marked: np.ndarray) -> None:
    if log.rounds is None:
        return
    first, last = log.layout.step_starts[episode : episode + 2]
    pulls = first + np.flatnonzero(log.actions[first:last] == arm)
    relevant = pulls[np.isin(pulls, marked)]
    low, high = ax.get_ylim()
    ax.set_ylim(low - 0.16 * (high - low), high)
    for rows, height, colour, label in (
        (pulls, 0.035, GREY, "pulls"),
        (relevant, 0.1, style.GREEN, "relevant pulls"),
    ):
        rounds = log.rounds[rows[spread_out(len(rows), _MOST_TICKS)]]
        if len(rounds):
            ticks: dict[str, Any] = {
                "color": colour,
                "markersize": 5,
                "markeredgewidth": 0.7,
                "transform": ax.get_xaxis_transform(),
            }
            ax.plot(rounds, np.full(len(rounds), height), "|", **ticks, label=label)


def _ridge(ax: Axes, draws: np.ndarray, base: float, color: str) -> None:
    grid, density = style.density(draws)
    ax.fill_between(grid, base, base + 0.85 * density / density.max(), facecolor=(color, 0.4), edgecolor=color)
