"""What all the plots share."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates, pyplot, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayes_ilite.results.arviz_compat import arviz

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9"
GREY = "#777777"
MOST_PANELS = 30
_LONGEST_LABEL = 28


def series_style(position: int) -> dict[str, Any]:
    colours, dashes = (
        (BLUE, RED, GREEN, PURPLE, ORANGE, SKY, "black"),
        ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1))),
    )
    return {"color": colours[position % len(colours)], "linestyle": dashes[position % len(dashes)]}


def literal(label: Any, longest: int = _LONGEST_LABEL) -> str:
    """A user's label, safe from being read as mathematics."""
    text = " ".join(str(label).split())
    return (text if len(text) <= longest else f"{text[: longest - 9]}…{text[-8:]}").replace("$", r"\$")


def new_figure(rows: int, columns: int, width: float, height: float, **sharing: Any) -> tuple[Figure, np.ndarray]:
    figure, axes = pyplot.subplots(
        rows, columns, figsize=(width, height), layout="constrained", squeeze=False, **sharing
    )
    for ax in axes.flat:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def single(ax: Axes | None, height: float = 3.4) -> tuple[Any, Axes]:
    if ax is not None:
        return ax.figure, ax
    figure, axes = new_figure(1, 1, 6.4, height)
    return figure, axes[0, 0]


def panels(count: int, height: float = 1.9, **sharing: Any) -> tuple[Figure, list[Axes]]:
    """A few panels in one column, which suits a phone; more in a grid."""
    columns = 1 if count <= 4 else 2 if count <= 10 else 3 if count <= 18 else 4
    rows = -(-count // columns)
    figure, axes = new_figure(
        rows,
        columns,
        6.4 if columns < 3 else 2.6 * columns,
        1.1 + max(rows, 1.4) * height * (1 if columns == 1 else 0.75),
        **sharing,
    )
    for spare in range(count, axes.size):
        axes.flat[spare].remove()
        axes.flat[spare - columns].tick_params(labelbottom=True)
    return figure, list(axes.flat[:count])


def label_axes(figure: Figure, x: str, y: str) -> None:
    figure.supxlabel(x, fontsize="medium")
    figure.supylabel(y, fontsize="medium")


def legend_above(figure: Figure, axes: list[Axes], columns: int = 3) -> None:
    entries = {label: handle for ax in axes for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)}
    if entries:
        figure.legend(
            entries.values(),
            entries,
            loc="outside upper center",
            ncols=columns,
            frameon=False,
            fontsize="small",
        )


def density(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if np.ptp(draws) < 1e-9:
        return np.repeat(draws[0], 2), np.array([0.0, 1.0])
    grid, heights = arviz().kde(draws)[:2]
    return np.asarray(grid), np.asarray(heights)


def time_values(labels: Any, every: Any) -> np.ndarray:
    """Where rounds or batches go on an axis: as they are, or by their places in `every`, an episode's labels."""
    return pd.Index(labels).to_numpy() if is_a_scale(every) else pd.Index(every).unique().get_indexer(labels) + 1


def is_a_scale(labels: Any) -> bool:
    """Text is none, nor are weeks 51, 52, 1, 2."""
    index = pd.Index(labels, copy=False)
    return index.dtype.kind == "M" or (index.dtype.kind in "iuf" and index.is_monotonic_increasing)


def format_time(ax: Axes, labels: Any, log_time: bool = False) -> None:
    kind = pd.Index(labels).dtype.kind
    if kind == "M":
        locator = dates.AutoDateLocator(minticks=2, maxticks=6)
        ax.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
    elif log_time:
        ax.set_xscale("log")
    else:
        ax.xaxis.set_major_locator(ticker.MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
