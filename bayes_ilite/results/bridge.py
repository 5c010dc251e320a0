"""An arm's latent value at any pull count, given its cells' averages.

The path is a Brownian motion in u = 1/n. It is filled in by bisection, each midpoint with a
generator of its own, so a count's draws do not depend on which other counts are asked for.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np


class _Span(NamedTuple):
    """The path at two counts, and its average between them where a cell fixes that."""

    low: int
    high: int
    at_low: np.ndarray
    at_high: np.ndarray
    average: np.ndarray | None


class Bridge:
    """One arm in one episode, pulled `total` times. The cells, and their (cell, draw) `averages`, are in order."""

    def __init__(
        self,
        key: tuple[int, ...],
        truth: np.ndarray,
        low: np.ndarray,
        high: np.ndarray,
        averages: np.ndarray,
        total: int,
    ) -> None:
        self.key, self.truth, self.averages, self.total = key, truth, averages, total
        self.low, self.high = low.tolist(), high.tolist()

    def at(self, counts: np.ndarray) -> np.ndarray:
        """(count, draw) values. Before any pull the value is unused, and given as the truth."""
        known = {low: self.averages[cell] for cell, low in enumerate(self.low) if low == self.high[cell]}
        known[0] = self.truth
        wanted = np.array(sorted(set(counts.tolist()) - set(known)))
        if len(wanted):
            for span in self._spans(int(wanted[0]), int(wanted[-1])):
                known[span.low], known[span.high] = span.at_low, span.at_high
                first, last = np.searchsorted(wanted, [span.low + 1, span.high])
                self._bisect(span, wanted[first:last], known)
        return np.array([known[count] for count in counts.tolist()])

    def _normals(self, rows: int, *place: int) -> np.ndarray:
        return np.random.default_rng([*self.key, *place]).standard_normal((rows, len(self.truth)))

    @cached_property
    def _edges(self) -> list[_Span]:
        """Both ends of every cell: filter from the truth towards the first pull, then sample back."""
        if self.low == self.high:
            return [_Span(n, n, value, value, None) for n, value in zip(self.low, self.averages, strict=True)]
        mean, variance, reached, steps = self.truth, 0.0, 0.0, []
        for low, high, average in zip(self.low[::-1], self.high[::-1], self.averages[::-1], strict=True):
            gap, width = 1 / high - reached, 1 / low - 1 / high
            steps.append((mean, variance, gap, width))
            before = variance + gap
            mean = mean + (before + width / 2) / (before + width / 3) * (average - mean)
            variance, reached = width * (before / 3 + width / 12) / (before + width / 3), 1 / low
        noise = iter(self._normals(2 * len(steps) + 1, 0, 0))
        at_low, spans = mean + np.sqrt(variance) * next(noise), []
        for low, high, average, (mean, variance, gap, width) in zip(
            self.low, self.high, self.averages, steps[::-1], strict=True
        ):
            at_high = _combine(mean, variance + gap, (3 * average - at_low) / 2, width / 4, next(noise))
            spans.append(_Span(low, high, at_low, at_high, average))
            at_low = _combine(mean, variance, at_high, gap, next(noise))
        return spans

    def _spans(self, least: int, greatest: int) -> Iterator[_Span]:
        """The cells and the stretches between them; those beyond the cells only if `least` or `greatest` is there."""
        cells = self._edges
        for cell, following in pairwise(cells):
            yield _Span(cell.high, following.low, cell.at_high, following.at_low, None)
        yield from cells
        if not cells:
            end = self.truth + self._normals(1, 0, 1)[0] / np.sqrt(self.total)
            cells = [_Span(self.total, self.total, end, end, None)]
            yield from cells
        first, last = cells[0], cells[-1]
        if least < first.low:
            start = first.at_low + np.sqrt(1 - 1 / first.low) * self._normals(1, 0, 2)[0]
            yield _Span(1, first.low, start, first.at_low, None)
        if greatest > last.high:
            end = _combine(
                self.truth,
                1 / self.total,
                last.at_high,
                1 / last.high - 1 / self.total,
                self._normals(1, 0, 3)[0],
            )
            yield _Span(last.high, self.total, last.at_high, end, None)

    def _bisect(self, span: _Span, wanted: np.ndarray, known: dict[int, np.ndarray]) -> None:
        if not len(wanted):
            return
        low, high, at_low, at_high, average = span
        middle = (low + high) // 2
        width = (high - low) / (low * high)
        left = high * (middle - low) / (middle * (high - low))
        right = 1 - left
        noise = self._normals(1 if average is None else 2, low, high)
        value = right * at_low + left * at_high
        left_average = right_average = None
        if average is None:
            value += np.sqrt(width * left * right) * noise[0]
        else:
            value += 6 * left * right * (average - (at_low + at_high) / 2)
            value += np.sqrt(width * left * right * (1 - 3 * left * right)) * noise[0]
            # Share out, between the halves, the area that their trapezoids do not account for.
            left_chord, cubes = (at_low + value) / 2, left**3 + right**3
            spare = average - left * left_chord - right * (value + at_high) / 2
            left_average = (
                left_chord + left**2 / cubes * spare + np.sqrt(width * left * right**3 / (12 * cubes)) * noise[1]
            )
            right_average = (average - left * left_average) / right
        below, above = np.searchsorted(wanted, [middle, middle + 1])
        if below < above:
            known[middle] = value
        self._bisect(_Span(low, middle, at_low, value, left_average), wanted[:below], known)
        self._bisect(_Span(middle, high, value, at_high, right_average), wanted[above:], known)


def _combine(mean: np.ndarray, variance: float, seen: np.ndarray, error: float, noise: np.ndarray) -> np.ndarray:
    """A draw from N(mean, variance), given that it was `seen` with this error variance."""
    weight = variance / (variance + error) if error > 0 else 1.0
    return mean + weight * (seen - mean) + np.sqrt(weight * error) * noise
