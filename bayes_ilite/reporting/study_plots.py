"""Plots of the studies' results. Each returns its figure."""

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from bayes_ilite.logs.labels import step_label
from bayes_ilite.reporting import style
from bayes_ilite.reporting.fit_plots import chosen_arms, plot_gaps
from bayes_ilite.reporting.style import BLUE, GREEN, GREY, RED, literal
from bayes_ilite.studies.calibration import Calibration
from bayes_ilite.studies.comparison import Comparison
from bayes_ilite.studies.sensitivity import AS_STATED, Sensitivity

_BINS = 10


def plot_comparison(comparison: Comparison, *, log_time: bool = False) -> Figure:
    """`comparison.gaps` for the first episode, with `comparison.real_time` as points with intervals."""
    fit, log = comparison.fit, comparison.fit.log
    figure = plot_gaps(
        fit, truth=comparison.truth, closed_form=comparison.closed_form, prob=comparison.prob, log_time=log_time
    )
    if len(comparison.real_time):
        for arm, ax in zip(chosen_arms(log, 0, None, fit.posterior.references[0]), figure.axes, strict=True):
            rows = comparison.real_time.iloc[arm :: log.n_arms]
            time = style.time_values(rows[log.step_name], log.layout.step_labels[: log.layout.step_starts[1]])
            ax.vlines(time, rows["lower"], rows["upper"], color=style.PURPLE, linewidth=1.5, zorder=4)
            ax.plot(
                time,
                rows["mean"],
                "D",
                color=style.PURPLE,
                markersize=4,
                zorder=4,
                label="posterior from the past only",
            )
            low, high = ax.get_ylim()
            ax.set_ylim(min(low, rows["lower"].min()), max(high, rows["upper"].max()))
        figure.legends.clear()
        style.legend_above(figure, figure.axes)
    return figure


def plot_sensitivity(result: Sensitivity) -> Figure:
    """`result.table` at its last round, for the first episode: each arm's gap under each assumption."""
    table = result.table
    for key in {"subject", "episode"} & set(table):
        table = table[table[key] == table[key].iloc[0]]
    step = "round" if "round" in table else "batch"
    last = table[step].iloc[-1]
    table = table[(table[step] == last) & (table["arm"] != table["reference"])]
    weights = table.groupby("assumption", sort=False)["weight"].first()
    names = weights.index.tolist()
    shown = weights.count() > 1
    labels = [literal(name, 44) + f" (weight {w:.2f})" * bool(shown and w >= 0) for name, w in weights.items()]
    arms = table.groupby("arm", sort=False)["gap"].mean().nsmallest(style.MOST_PANELS).index
    figure, axes = style.panels(len(arms), 0.7 + 0.2 * len(names), sharey=True)
    for arm, ax in zip(arms, axes, strict=True):
        rows = table[table["arm"] == arm]
        ours, theirs = (rows[rows["method"] == method] for method in ("posterior", "closed form"))
        stated, height = ours[ours["assumption"] == AS_STATED], -ours["assumption"].map(names.index)
        for row in stated.itertuples():
            ax.axvspan(row.lower, row.upper, color=BLUE, alpha=0.12, linewidth=0)
        ax.hlines(height, ours["lower"], ours["upper"], color=BLUE)
        ax.plot(ours["gap"], height, "o", color=BLUE, markersize=4, label="posterior and its interval")
        if theirs["gap"].notna().any():
            ax.plot(theirs["gap"], -theirs["assumption"].map(names.index), "x", color=RED, label="closed form")
        if "truth" in rows:
            ax.axvline(rows["truth"].iloc[0], color="black", linewidth=1, label="truth")
        ax.set_yticks(-np.arange(len(names)), labels, fontsize="small")
        ax.set_ylim(0.5 - len(names), 0.5)
        ax.set_title(f"arm {literal(arm)}", loc="left", fontsize="medium")
    reference = literal(table["reference"].iloc[0])
    figure.supxlabel(f"believed gap behind arm {reference} at {step} {literal(step_label(last))}", fontsize="medium")
    style.legend_above(figure, axes)
    return figure


def plot_calibration(result: Calibration) -> Figure:
    """`result.ranks`: a histogram of ranks for each checkpoint, then coverage at every level, then recovery."""
    ranks, step = result.ranks, result.table.columns[0]
    checkpoints = result.table[step].tolist()
    figure, axes = style.new_figure((len(checkpoints) + 3) // 2, 2, 6.4, 0.6 + 2.1 * ((len(checkpoints) + 3) // 2))
    cells = list(axes.flat)
    for label, ax in zip(checkpoints, cells, strict=False):
        sampled = ranks.loc[(ranks[step] == label) & ranks["sampled"], "rank"]
        ax.axhspan(
            *stats.binom.interval(0.99, len(sampled), 1 / _BINS),
            color=GREY,
            alpha=0.25,
            linewidth=0,
            label="99% of bars, if calibrated",
        )
        ax.hist(sampled, _BINS, range=(0, 1), color=BLUE, rwidth=0.85)
        ax.set(xlabel=f"rank of the truth at {step} {label}", ylabel="runs")
    coverage, recovery, *spare = cells[len(checkpoints) :]
    for ax in spare:
        ax.remove()
    levels = np.linspace(0, 1, 51)
    coverage.plot(levels, (np.abs(2 * ranks["rank"].to_numpy() - 1) <= levels[:, None]).mean(axis=1), color=BLUE)
    coverage.set(xlabel="stated probability", ylabel="share that held the truth")
    end = ranks[ranks[step] == checkpoints[-1]]
    recovery.plot(end["truth"], end["mean"], ".", color=GREEN, markersize=3)
    recovery.set(xlabel=f"true gap at {step} {checkpoints[-1]}", ylabel="posterior mean")
    for ax in (coverage, recovery):
        middle = np.mean(ax.get_xlim())
        ax.axline((middle, middle), slope=1, color="black", linewidth=0.6, linestyle="--")
    style.legend_above(figure, cells[:1])
    return figure
