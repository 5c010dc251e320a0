"""Which experiment, settings and panels make each figure."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any

import pandas as pd

from bayes_ilite.errors import InputError, listing
from bayes_ilite.studies.paper import amplification, demonstrators, posterior, prior, thresholds, windows
from bayes_ilite.studies.paper.estimators import ESTIMATORS
from bayes_ilite.studies.paper.plan import LINKS, MAIN_ARMS, MEANS, THRESHOLD


@dataclass(frozen=True)
class Panel:
    """`measures` names each measure in the legend. `counted` shows how many trajectories a point has, if not all."""

    title: str
    measures: dict[str, str]
    log: bool = False
    median: bool = False
    counted: bool = False
    level: tuple[float, str] | None = None
    span: tuple[float, float, str] | None = None


@dataclass(frozen=True)
class Family:
    """`tally` is a measure that says which runs count, and what to call them. `settings` are `function`'s arguments."""

    title: str
    x: str
    function: Callable[..., pd.DataFrame]
    settings: dict[str, Any]
    panels: tuple[Panel, ...]
    tally: tuple[str, str] | None = None


@dataclass(frozen=True)
class Picture:
    """A family's panels, in a row for each link and number of arms; or only for `link` and `arms`."""

    family: str
    number: int | None = None
    link: str | None = None
    arms: int | None = None

    @property
    def name(self) -> str:
        return f"figure-{self.number:02}" if self.number else self.family

    def settings(self) -> list[tuple]:
        choices = FAMILIES[self.family].settings.items()
        return list(product(*([self._fixed[key]] if key in self._fixed else values for key, values in choices)))

    def rows(self, table: pd.DataFrame) -> pd.DataFrame:
        """Its part of the family's table. A numbered figure keeps what it shows, and says in which panel."""
        if not self.number:
            return table
        family = FAMILIES[self.family]
        panels = {name: letter for letter, panel in zip("abcd", family.panels, strict=False) for name in panel.measures}
        kept = table["measure"].isin([*panels, *(family.tally or ())[:1]])
        for key, value in self._fixed.items():
            kept &= table[key] == value
        return table[kept].assign(panel=table.loc[kept, "measure"].map(panels)).reset_index(drop=True)

    @property
    def _fixed(self) -> dict[str, Any]:
        return {key: value for key, value in {"link": self.link, "arms": self.arms}.items() if value}


def _plain(measure: str, title: str | None = None, **options: Any) -> Panel:
    return Panel(title or measure, {measure: ""}, **options)


def _over_thresholds(median: bool) -> tuple[Panel, ...]:
    which = "median " * median
    return (
        Panel(f"{which}c(γ−2η), and c(γ)", {"constant c(γ−2η)": "", "constant c(γ)": ""}, log=True, median=median),
        _plain("c(γ−2η)·η", f"{which}c(γ−2η)·η", log=True, median=median, counted=True),
        Panel("errors on the enlarged set", {"L": "L", "E": "E"}, log=True),
        _plain("C beyond the oracle set", "share of rounds beyond the oracle's"),
    )


_BY_ARMS, _BY_LINK = {"arms": MEANS}, {"link": LINKS}
FAMILIES = {
    "batches": Family(
        "Batch frequencies, on the runs with 2η < γ. Panel (b) counts those runs, where some fail.",
        "threshold γ",
        thresholds.batches,
        _BY_ARMS | _BY_LINK,
        _over_thresholds(median=False),
    ),
    "demonstrators": Family(
        f"Other demonstrators' exact probabilities at γ = {demonstrators.HIGH_THRESHOLD}, on the runs with 2ε < γ.",
        "round",
        demonstrators.demonstrators,
        _BY_ARMS,
        (
            _plain("L where 2ε < γ", "running L"),
            Panel(
                "share of rounds",
                {"share of other arms where 2ε < γ": "not the reference arm", "C where 2ε < γ": "relevant"},
                log=True,
            ),
            _plain("E where 2ε < γ", "running E"),
        ),
        ("2ε < γ", "valid runs"),
    ),
    "amplification": Family(
        "How inversion amplifies an error in a probability.",
        "probability q",
        amplification.amplification,
        _BY_LINK,
        tuple(
            _plain(measure, log=log, span=(THRESHOLD, 1 - THRESHOLD, f"from γ to 1 − γ, at γ = {THRESHOLD}"))
            for measure, log in {"v⁻¹(q)": False, "slope of v⁻¹": True, "error in z when η = 0.01": True}.items()
        ),
    ),
    "draws": Family(
        "Auxiliary draws, on the runs with 2η < γ. Panel (b) counts those runs, where some fail.",
        "threshold γ",
        thresholds.draws,
        _BY_ARMS | _BY_LINK,
        _over_thresholds(median=True),
    ),
    "windows": Family(
        f"Causal windows at γ = {THRESHOLD}. A round is valid if 2η_t < γ.",
        "round",
        windows.windows,
        _BY_ARMS | _BY_LINK,
        (
            _plain("η_t", level=(THRESHOLD / 2, "γ/2")),
            Panel("share of runs that are valid", {"2η_t < γ": "in this round", "2η < γ so far": "in all so far"}),
            Panel("running errors on valid rounds", {"L where 2η_t < γ": "L", "E where 2η_t < γ": "E"}, log=True),
            Panel(
                "coverage on valid rounds",
                {"C where 2η_t < γ": "by the estimate", "oracle's C where 2η_t < γ": "by the oracle"},
            ),
        ),
    ),
    "mismatch": Family(
        "Distance from v-LITE on the same history, after the first K rounds.",
        "round",
        demonstrators.mismatch,
        _BY_ARMS,
        (
            _plain("ε̃_t", "gap discrepancy, against either link"),
            *(_plain(f"ε_t against {link}", f"policy discrepancy against {v}") for link, v in LINKS.items()),
        ),
    ),
    "prior": Family(
        f"Running L at γ = {THRESHOLD}, with one arm's prior variance wrong by a factor.",
        "round",
        prior.prior,
        _BY_LINK,
        tuple(_plain(measure, measure.removeprefix("L, ")) for measure in prior.BY_ARM),
    ),
    "posterior": Family(
        "The posterior from the actions alone and each closed form, on the same relevant rounds.",
        "threshold γ",
        posterior.posterior,
        {"estimator": ESTIMATORS} | _BY_LINK,
        tuple(
            Panel(f"L against {name}", {f"{method}'s L, {name}": method for method in ("posterior", "closed form")})
            for name in ESTIMATORS
        ),
        ("converged", "converged fits"),
    ),
}
FIGURES = {
    figure.number: figure
    for figure in (
        Picture("batches", 1, "psi", MAIN_ARMS),
        Picture("demonstrators", 2, "psi", MAIN_ARMS),
        Picture("amplification", 3),
        Picture("draws", 4, "phi"),
        Picture("draws", 5, "psi"),
        Picture("batches", 6, "phi"),
        Picture("batches", 7, "psi"),
        *(Picture("windows", n, *setting) for n, setting in enumerate(product(("phi", "psi"), MEANS), 8)),
        Picture("mismatch", 14),
        *(Picture("demonstrators", n, *setting) for n, setting in enumerate(product(("psi", "phi"), MEANS), 15)),
        Picture("prior", 21, "phi"),
        Picture("prior", 22, "psi"),
    )
}


def picture(name: Any) -> Picture:
    """By a family's name or a figure's number, which the command line gives as text."""
    if str(name) in FAMILIES:
        return Picture(name)
    if str(name).isdecimal() and int(name) in FIGURES:
        return FIGURES[int(name)]
    raise InputError(
        f"the experiment must be one of {listing(FAMILIES)} or a figure's number from 1 to {len(FIGURES)}, not {name!r}"
    )


def figures_of(family: str) -> list[Picture]:
    return [figure for figure in FIGURES.values() if figure.family == family]
