"""From a curve for each trajectory to a table of their means, with 95% confidence bands."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from bayes_ilite.closed_form.measures import Errors

MEAN = ("mean", "lower", "upper")
MEDIAN = ("median", "median_lower", "median_upper")


class Curves:
    """Collects curves over `x`, by measure and series. A NaN is a trajectory that does not count at that point."""

    def __init__(self, x: Iterable[float]) -> None:
        self.x = np.asarray(x)
        self._rows: dict[tuple[str, str], list[np.ndarray]] = defaultdict(list)
        self._exact: set[str] = set()

    def add(self, series: str, curves: dict[str, Any]) -> None:
        for measure, curve in curves.items():
            self._rows[measure, series].append(np.broadcast_to(curve, self.x.shape))

    def add_exact(self, series: str, curves: dict[str, Any]) -> None:
        """A series that is computed, not simulated, so that its band has no width."""
        self._exact.add(series)
        self.add(series, curves)

    def table(self, link: str, arms: int, medians: bool = False) -> pd.DataFrame:
        parts = []
        for (measure, series), rows in self._rows.items():
            values, exact = pd.DataFrame(np.array(rows, dtype=float)), series in self._exact
            # A filter can leave a handful of trajectories, hence Student's t; a single one gives no band.
            mean, half = values.mean(), 0 if exact else stats.t.ppf(0.975, values.count() - 1) * values.sem()
            found = dict(zip(MEAN, (mean, mean - half, mean + half), strict=True)) | {"trajectories": values.count()}
            if medians:
                found |= dict(zip(MEDIAN, (mean,) * 3 if exact else values.apply(_median).to_numpy(), strict=True))
            keys = {"link": link, "arms": arms, "measure": measure, "series": series, "x": self.x}
            parts.append(pd.DataFrame(keys | found))
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()


def _median(values: pd.Series) -> tuple[float, float, float]:
    """With the order statistics that enclose it, whatever the distribution."""
    if not values.count():
        return np.nan, np.nan, np.nan
    return values.median(), *stats.quantile_test(values.dropna()).confidence_interval(0.95)


def running(errors: Errors, steps: np.ndarray) -> dict[str, np.ndarray]:
    """L, C and E up to each of `steps`. Before the first relevant round L is NaN: a 0 would pass for no error."""
    table = errors.running().iloc[steps]
    return {"L": table["L"].where(table["C"] > 0).to_numpy(), "C": table["C"].to_numpy(), "E": table["E"].to_numpy()}
