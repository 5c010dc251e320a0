"""The plot of a Fit's uncertain numbers."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bayes_ilite.errors import InputError
from bayes_ilite.reporting import style
from bayes_ilite.reporting.style import GREY, literal
from bayes_ilite.results.fit import Fit
from bayes_ilite.results.learnt import Learnt, learnt

_MOST_CURVES, _MOST_NAMED = 100, 6


def plot_prior_posterior(fit: Fit) -> Figure:
    """`fit.parameters()`: each uncertain number's prior and posterior, with a curve for each arm, subject or level."""
    entries = learnt(fit.posterior)
    if not entries:
        raise InputError("this fit's learner has no Unknown parameter, or variable with a proper prior, to plot")
    figure, axes = style.panels(len(entries), 1.9)
    named = list(dict.fromkeys(x for entry in entries if len(entry.levels) <= _MOST_NAMED for x in entry.levels))
    for entry, ax in zip(entries, axes, strict=True):
        places = entry.places[:_MOST_CURVES]
        prior = np.concatenate([entry.at(place)[0] for place in places])
        ax.fill_between(*_curve(entry, prior), color=GREY, alpha=0.3, linewidth=0, label="prior")
        for place in places:
            x, density = _curve(entry, entry.at(place)[1])
            level = entry.levels[place[entry.axes.index("level")]] if entry.levels else None
            dot = "o" if np.ptp(x) == 0 else None
            ax.plot(x, density, linewidth=1 if entry.axes else 1.5, marker=dot, **_line(level, named))
        ax.set(xscale=entry.scale.axis, yticks=[], ylim=(0, None))
        if entry.scale.axis == "logit":
            # A logit axis has no end, and its ticks would run into each other.
            ax.set_xlim(*np.clip(ax.get_xlim(), 2e-4, 0.998))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.tick_params(which="minor", labelbottom=False)
        ax.set_title(_title(entry), loc="left", fontsize="medium")
    style.legend_above(figure, axes)
    return figure


def _curve(entry: Learnt, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    grid, density = style.density(entry.free(draws))
    return entry.scale.natural(grid), density


def _line(level: Any, named: list[Any]) -> dict[str, Any]:
    if level in named:
        return style.series_style(1 + named.index(level)) | {"label": f"posterior: {literal(level)}"}
    return style.series_style(0) | {"label": "posterior"}


def _title(entry: Learnt) -> str:
    each = "pair" if entry.name.endswith("_contrast") else " and ".join(entry.axes)
    return entry.name + f" under {literal(entry.candidate)}" * bool(entry.candidate) + f"\nfor each {each}" * bool(each)
