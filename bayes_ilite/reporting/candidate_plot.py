"""Which policy the choices favour, and what each candidate would make of them."""

import numpy as np
from matplotlib.figure import Figure

from bayes_ilite.errors import InputError
from bayes_ilite.reporting import style
from bayes_ilite.reporting.fit_plots import chosen_arms
from bayes_ilite.reporting.style import BLUE, GREY, literal
from bayes_ilite.results.average import SAMPLED, Average
from bayes_ilite.results.fit import Fit
from bayes_ilite.results.tables import gaps_at
from bayes_ilite.results.weighing import labels_of

_MOST_ARMS = 3


def plot_candidates(fit: Fit, *, prob: float = 0.9) -> Figure:
    """`fit.candidates()`: each one's weight, and the first episode's last gaps for its three most pulled rivals."""
    average, log = fit.posterior, fit.log
    if not isinstance(average, Average):
        raise InputError("this fit has one named policy; fit Learner('unknown'), or a list of learners")
    reference, last = average.references[0], log.layout.step_starts[1:2] - 1
    arms = sorted(chosen_arms(log, 0, None, reference), key=lambda arm: -log.layout.episode_pulls[0, arm])[:_MOST_ARMS]
    order, labels = np.argsort(-average.weights, kind="stable"), labels_of([c.learner for c in average.candidates])
    figure, axes = style.new_figure(1, 1 + len(arms), 6.4, 1.5 + 0.26 * len(order), sharey=True)
    weights, *panels = axes[0]
    together = gaps_at(average, last, prob)
    for arm, ax in zip(arms, panels, strict=True):
        band = together.loc[arm, ["lower", "upper"]]
        ax.axvspan(*band, color=BLUE, alpha=0.15, linewidth=0, label=f"the average's {prob:.0%} interval")
        ax.locator_params(axis="x", nbins=3)
        ax.set_title(f"arm {literal(log.arms[arm], 12)}", loc="left", fontsize="medium")
    for row, k in enumerate(order):
        found, weight = average.candidates[k], average.weights[k]
        weights.barh(-row, weight, color=BLUE)
        words, inside = f"{weight:.2f}" if found.status == SAMPLED else found.status, weight > 0.6
        place = {"ha": "right", "color": "white"} if inside else {"ha": "left", "color": GREY}
        weights.text(weight + (-0.03 if inside else 0.03), -row, words, place, va="center", fontsize="small")
        if found.posterior is not None:
            gaps = gaps_at(found.posterior, last, prob)
            for arm, ax in zip(arms, panels, strict=True):
                ax.hlines(-row, *gaps.loc[arm, ["lower", "upper"]], color=BLUE)
                ax.plot(gaps.loc[arm, "mean"], -row, "o", color=BLUE, markersize=4, label="this candidate alone")
    weights.set_yticks(-np.arange(len(order)), [literal(labels[k], 20) for k in order])
    weights.set(xlim=(0, 1), xticks=[0, 1])
    weights.set_title("weight", loc="left", fontsize="medium")
    figure.supxlabel(f"last believed gap behind arm {literal(log.arms[reference])}", x=0.65, fontsize="medium")
    style.legend_above(figure, panels)
    return figure
