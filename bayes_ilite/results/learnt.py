"""Each uncertain number's prior beside its posterior."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayes_ilite.errors import listing
from bayes_ilite.learner.catalogue import NUMBERS
from bayes_ilite.learner.fields import POSITIVE, REAL, Scale
from bayes_ilite.learner.hierarchy import RELATIVE_SPREAD, relative_spread
from bayes_ilite.model.parameters import SHARED, Parameter
from bayes_ilite.results.average import Average
from bayes_ilite.results.posterior import Posterior
from bayes_ilite.results.variables import parameter_variables
from bayes_ilite.results.weighing import WORTH_NAMING, labels_of, matters
from bayes_ilite.summary import Summary

_KEYS = ("candidate", "parameter", "subject", "episode", "level", "arm")
_COLUMNS = ["prior_median", "prior_lower", "prior_upper", "median", "lower", "upper", "narrowed_by"]


class Learnt(NamedTuple):
    """`prior` and `posterior` are (draw, ...) arrays; `axes` names the rest, each one of the table's keys."""

    name: str
    scale: Scale
    axes: tuple[str, ...]
    prior: np.ndarray
    posterior: np.ndarray
    levels: Sequence[Any] = ()
    candidate: str = ""

    @property
    def places(self) -> list[tuple[int, ...]]:
        """Its entries, without any that are fixed beside others that are not."""
        varies = self.prior.max(axis=0) > self.prior.min(axis=0)
        return [place for place in np.ndindex(varies.shape) if varies[place] or not varies.any()]

    def at(self, place: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """One entry's prior and posterior draws."""
        return np.moveaxis(self.prior, 0, -1)[place], np.moveaxis(self.posterior, 0, -1)[place]

    def free(self, values: np.ndarray) -> np.ndarray:
        """A wide prior reaches the edge of its range in floating point."""
        with np.errstate(divide="ignore"):
            return np.nan_to_num(self.scale.free(values), posinf=40, neginf=-700)


def learnt(posterior: Posterior) -> list[Learnt]:
    """The Unknowns, and those of the user's variables that are the learner's numbers and have a proper prior."""
    if isinstance(posterior, Average):
        members = zip(labels_of([found.learner for found in posterior.candidates]), posterior.candidates, strict=True)
        likely = [
            (label, x.posterior)
            for label, x in members
            if x.posterior and matters(x, posterior.candidates, WORTH_NAMING)
        ]
        return [entry._replace(candidate=label) for label, member in likely for entry in learnt(member)]
    found, hierarchy = [], posterior.hierarchy
    shown = parameter_variables(posterior, posterior.variables)
    # Evenly spread quantiles in place of draws.
    normal, shuffled = ndtri((np.arange(4000) + 0.5) / 4000), np.random.default_rng(0).permutation
    between = relative_spread(normal)
    for name in hierarchy.priors:
        scale, centres, widths = NUMBERS[name].scale, hierarchy.free_medians(name), hierarchy.widths(name)
        variance = 1 + (hierarchy.per_arm(name) and bool(hierarchy.by_level(name))) * RELATIVE_SPREAD**2
        variance += sum(shuffled(between) ** 2 for _ in range(hierarchy.pooled * (1 + (name in hierarchy.levels))))
        own = scale.natural(centres + widths * _mirrored(np.sqrt(variance) * normal)[:, None])
        spread, typical = widths[0], scale.natural(centres[0] + widths[0] * normal)
        priors = {
            name: (scale, own if hierarchy.per_arm(name) else own[:, 0]),
            f"{name}_population": (scale, typical),
            f"{name}_spread": (POSITIVE, spread * between),
            f"{name}_level_spread": (POSITIVE, spread * between),
            f"{name}_contrast": (REAL, _mirrored(typical - shuffled(typical))),
        }
        for label, (on, before) in priors.items():
            if (variable := shown.get(label)) is not None:
                dims, draws = variable.dims[2:], variable.to_numpy()
                axes = tuple({"subject": "subject", "each_arm": "arm"}.get(str(dim), "level") for dim in dims)
                levels = [
                    variable[dim].to_numpy().tolist() for dim, axis in zip(dims, axes, strict=True) if axis == "level"
                ]
                after = draws.reshape(-1, *draws.shape[2:])
                # The prior is the same for every subject and level.
                before = np.expand_dims(before, tuple(range(1, 1 + after.ndim - before.ndim)))
                before = np.broadcast_to(before, (len(before), *after.shape[1:]))
                found.append(Learnt(label, on, axes, before, after, *levels))
    for name, source in posterior.record.sources.items():
        if name in NUMBERS and source.name in posterior.prior:
            axes, before = _without_single_axes(source.parameter(posterior.prior[source.name].to_numpy()))
            found.append(
                Learnt(name, NUMBERS[name].scale, axes, before, _without_single_axes(posterior.parameters[name])[1])
            )
    return found


def _mirrored(values: np.ndarray) -> np.ndarray:
    """So that the median of a symmetric law is exactly 0."""
    return np.append(values, -values)


def _without_single_axes(parameter: Parameter) -> tuple[tuple[str, ...], np.ndarray]:
    groups, draws, width = parameter.values.shape
    sizes = ({} if parameter.level == SHARED else {parameter.level: groups}) | ({"arm": width} if width > 1 else {})
    return tuple(sizes), parameter.values.swapaxes(0, 1).reshape(draws, *sizes.values())


def prior_against_posterior(posterior: Posterior, prob: float) -> Summary:
    log, levels = posterior.log, [0.5, (1 - prob) / 2, (1 + prob) / 2]
    rows, lines, entries = [], [], learnt(posterior)
    for entry in entries:
        narrowing, moves = [], []
        for place in entry.places:
            prior, draws = entry.at(place)
            before, after = entry.free(prior), entry.free(draws)
            unit = before.std() or np.nan
            narrowing.append(1 - after.std() / unit)
            moves.append((np.median(after) - np.median(before)) / unit)
            keys: dict[str, Any] = dict.fromkeys(_KEYS, "") | {"candidate": entry.candidate, "parameter": entry.name}
            for axis, position in zip(entry.axes, place, strict=True):
                if axis == "episode":
                    keys |= log.episodes.iloc[position].to_dict()
                elif axis == "level":
                    keys[axis] = entry.levels[position]
                else:
                    keys[axis] = log.arms[position] if axis == "arm" else log.episodes["subject"].unique()[position]
            # A prior that is centred on 0 should not print as 7e-17.
            stated = np.quantile(prior, levels)
            stated[abs(stated) < 1e-12 * np.ptp(stated) * (entry.scale is REAL)] = 0
            figures = [*stated, *np.quantile(draws, levels), narrowing[-1]]
            rows.append(keys | dict(zip(_COLUMNS, figures, strict=True)))
        if not entry.name.endswith("_spread"):
            words = _in_words(entry, float(np.median(narrowing)), float(np.median(moves)))
            words = _contrasts_in_words(entry, prob) if entry.name.endswith("_contrast") else words
            lines.append(f"Under {entry.candidate}, {words[0].lower()}{words[1:]}" if entry.candidate else words)
    if any("noise_variance" in x.sources for x, _ in posterior.by_learner) and not posterior.epochs.with_rewards:
        lines.append(
            "Scaling the noise and the prior together only rescales the gaps, so their common scale comes from your "
            "priors alone; the log informs only their ratio."
        )
    if others := [name for name in posterior.sources if name not in {entry.name for entry in entries}]:
        lines.append(f"The draws of {listing(others)} are in idata, under your variables' names.")
    table = pd.DataFrame(rows)
    table = table.drop(columns=[key for key in _KEYS if rows and (table[key] == "").all()])
    return Summary(table, "\n".join(lines) or "Every parameter of this learner is fixed.")


def _contrasts_in_words(entry: Learnt, prob: float) -> str:
    quantiles = np.quantile(entry.posterior, [0.5, (1 - prob) / 2, (1 + prob) / 2], axis=0).T
    return "\n".join(
        f"For {entry.name.removesuffix('_contrast')}, the contrast {pair} is {median:.3g} ({prob:.0%} interval "
        f"{lower:.3g} to {upper:.3g}), and above 0 with probability {chance:.2f}."
        for pair, (median, lower, upper), chance in zip(
            entry.levels, quantiles, (entry.posterior > 0).mean(axis=0), strict=True
        )
    )


def _in_words(entry: Learnt, narrowed: float, moved: float) -> str:
    if entry.axes and entry.axes[0] in ("subject", "episode"):
        medians = np.median(entry.posterior, axis=0)
        return (
            f"The {entry.axes[0]}s' medians of {entry.name} run from {medians.min():.3g} to {medians.max():.3g}; "
            f"the prior's is {np.median(entry.prior):.3g}."
        )
    if np.isnan(narrowed):
        return f"Your model fixes {entry.name}."
    verdict = "little" if narrowed < 0.25 and abs(moved) < 0.75 else "much" if narrowed > 0.7 else "something"
    return (
        f"The log says {verdict} about {entry.name}: its spread is {1 - narrowed:.0%} of the prior's, and its median "
        f"moved {'up' if moved > 0 else 'down'} by {abs(moved):.1f} prior standard deviations."
    )
