"""The pictures of the `reproduce` command."""

from typing import Any, Final

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bayes_ilite.reporting import style
from bayes_ilite.studies.paper.curves import MEAN, MEDIAN
from bayes_ilite.studies.paper.figures import FAMILIES, Panel, Picture, figures_of
from bayes_ilite.studies.paper.plan import LINKS
from bayes_ilite.studies.paper.prior import CORRECT
from bayes_ilite.studies.paper.thresholds import EXACT

_BASELINES = (CORRECT, EXACT)
_DASHES: Final = ("-", ":")
_MARKERS = "os^Dv<>Ph"
_MOST_MARKERS = 10
_FEW_RUNS = 20


def plot_picture(picture: Picture, table: pd.DataFrame) -> Figure:
    """A table from `reproduce`. Colours and markers tell the series apart, and dots a panel's second measure."""
    family = FAMILIES[picture.family]
    settings, columns = list(table.groupby(["link", "arms"])), len(family.panels)
    size = 0.8 + 3.3 * columns + 1.8 * bool(family.tally), 1.5 + 2.4 * len(settings)
    figure, axes = style.new_figure(len(settings), columns, *size, sharex=True, sharey=picture.family == "prior")
    drawn = table[table["measure"].isin([measure for panel in family.panels for measure in panel.measures])]
    looks = _looks(drawn)
    for ((link, arms), rows), line in zip(settings, axes, strict=True):
        line[0].set_ylabel(", ".join(filter(None, [LINKS.get(link), arms and f"K = {arms}"])), fontweight="bold")
        for panel, ax in zip(family.panels, line, strict=True):
            ax.set_xscale("log" if family.x == "round" else "linear")
            _draw(ax, panel, rows, looks)
        if family.tally:
            _tally(line[-1], rows, *family.tally)
    keyed = any(any(panel.measures.values()) for panel in family.panels)
    for letter, panel, top, bottom in zip("abcd", family.panels, axes[0], axes[-1], strict=False):
        top.set_title(f"({letter}) {_typeset(panel.title)}", loc="left", fontsize="medium", pad=6 + 12 * keyed)
        bottom.set_xlabel(family.x)
        if any(names := list(panel.measures.values())):
            keys = [Line2D([], [], color="black", linestyle=dashes) for dashes in _DASHES]
            top.legend(keys, names, loc=(0, 1), ncols=2, fontsize="small", frameon=False, borderpad=0.1)
    figure.supxlabel(_caption(picture, drawn), fontsize="medium")
    style.legend_above(figure, list(axes.flat), len(looks) + 1)
    return figure


def _looks(drawn: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """Panels that have series of their own start the colours afresh."""
    looks: dict[str, dict[str, Any]] = {}
    for _, rows in drawn.groupby("measure", sort=False):
        for place, series in enumerate(rows["series"].unique()):
            own = {"color": style.series_style(place)["color"], "marker": _MARKERS[len(looks) % len(_MARKERS)]}
            looks.setdefault(series, {"color": "black", "linestyle": "--"} if series in _BASELINES else own)
    return looks


def _draw(ax: Axes, panel: Panel, rows: pd.DataFrame, looks: dict[str, dict[str, Any]]) -> None:
    columns = list(MEDIAN if panel.median else MEAN)
    for measure, dashes in zip(panel.measures, _DASHES, strict=False):
        for place, (series, curve) in enumerate(rows[rows["measure"] == measure].groupby("series", sort=False)):
            x, runs = curve["x"], curve["trajectories"]
            look: dict[str, Any] = {"linestyle": dashes} | looks[series]
            y, low, high = curve[columns].where((curve[columns[0]] > 0) | (not panel.log), axis=0).to_numpy().T
            label = series if dashes == _DASHES[0] or series in _BASELINES else None
            # Markers start at different places, so that curves which coincide all show.
            step = -(-len(curve) // _MOST_MARKERS)
            ax.plot(x, y, **look, linewidth=1.3, markersize=3.5, markevery=(2 * place % step, step), label=label)
            _band(ax, x, low, high, runs, look["color"])
            if panel.counted:
                _count(ax, curve[np.isfinite(y) & (runs < rows["trajectories"].max())], place, look["color"])
    if panel.level:
        ax.axhline(panel.level[0], color="black", linestyle="--", linewidth=1, label=panel.level[1])
    if panel.span:
        ax.axvspan(*panel.span[:2], color=style.GREY, alpha=0.12, linewidth=0, label=panel.span[2])
    if panel.log and ax.dataLim.y1 > 0:
        ax.set_yscale("log")
    else:
        ax.update_datalim([(0, 0)], updatex=False)
    ax.autoscale_view(scalex=False)


def _band(ax: Axes, x: pd.Series, low: np.ndarray, high: np.ndarray, runs: pd.Series, colour: str) -> None:
    """A band from a few runs may leave the panel: it would dwarf the curves."""
    limits = ax.dataLim.frozen()
    ax.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)
    ax.dataLim.set(limits)
    ax.update_datalim(np.column_stack([x, high])[runs >= _FEW_RUNS])


def _count(ax: Axes, counts: pd.DataFrame, place: int, colour: str) -> None:
    """A line of numbers along the foot of the panel, for each series."""
    ax.margins(y=0.35)
    look: dict[str, Any] = {"color": colour, "fontsize": "x-small", "ha": "center"}
    for x, count in zip(counts["x"], counts["trajectories"], strict=True):
        ax.text(x, 0.14 - 0.06 * place, str(count), transform=ax.get_xaxis_transform(), **look)


def _tally(ax: Axes, rows: pd.DataFrame, measure: str, title: str) -> None:
    counts = rows[rows["measure"] == measure].itertuples()
    lines = [f"{row.series}: {row.mean * row.trajectories:.0f} of {row.trajectories}" for row in counts]
    ax.text(1.04, 0.5, "\n".join([title, *lines]), transform=ax.transAxes, va="center", fontsize="small")


def _caption(picture: Picture, drawn: pd.DataFrame) -> str:
    numbers = [str(figure.number) for figure in ([picture] if picture.number else figures_of(picture.family))]
    source = f"The paper's figure{'s' * (len(numbers) > 1)} {', '.join(numbers)}. " * bool(numbers)
    runs, has_l = int(drawn["trajectories"].max()), bool(drawn["measure"].str.contains(r"\bL\b").any())
    method = f"\nUp to {runs} runs, with 95% bands." + " L is over the runs that have a relevant round." * has_l
    return source + _typeset(FAMILIES[picture.family].title) + method * (runs > 1)


def _typeset(text: str) -> str:
    return text.replace("_t", "$_t$")
