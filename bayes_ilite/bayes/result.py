"""Fit: a posterior over a learner's beliefs, and the questions that it answers."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_ilite import limits
from bayes_ilite.bayes import checks, groups, summaries
from bayes_ilite.bayes.arviz_compat import inference_data
from bayes_ilite.bayes.diagnostics import diagnose
from bayes_ilite.bayes.posterior import Posterior
from bayes_ilite.bayes.summaries import describe_draws, share_best
from bayes_ilite.errors import InputError, require_seed, require_share
from bayes_ilite.learner.learner import Learner
from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.logs.steps import find_steps, spread_out, step_table
from bayes_ilite.progress import progress_bar
from bayes_ilite.summary import Check, Summary

EVERY_STEP_UP_TO = 10_000
GRID_STEPS = 1_000


@dataclass(frozen=True)
class Record:
    """How a posterior was obtained. `kind` is the Evidence's, or "custom" for a user's own PyMC model."""

    kind: str
    evidence: str
    target_accept: float
    cautions: tuple[str, ...] = ()


class Fit:
    """What `fit` and `load` return.

    Wherever a method takes `rounds`, these are round numbers or, for a log of counts, batch labels.
    Without them a table has every round of episodes up to 10,000 rounds long, and a grid of up to
    1,000 rounds of longer ones: half evenly spaced, half evenly spaced on a log scale.
    """

    def __init__(
        self, posterior: Posterior, references: np.ndarray, statistics: dict[str, np.ndarray], record: Record
    ) -> None:
        self._posterior, self._references, self._statistics, self._record = (
            posterior,
            references,
            statistics,
            record,
        )
        self._checks: dict[int | None, Check] = {}

    @property
    def log(self) -> ActionLog:
        return self._posterior.log

    @property
    def learner(self) -> Learner:
        return self._posterior.learner

    @cached_property
    def idata(self) -> Any:
        """For ArviZ: `final_gap`, `true_gap` and the Unknowns. The log-likelihood is computed when first read."""
        statistics = {name: ((), values) for name, values in self._statistics.items()}
        found = {
            "posterior": self._variables,
            "sample_stats": groups.dataset(statistics, self._posterior.shape),
        }
        if self._record.kind == "actions":
            found["log_likelihood"] = groups.likelihood_group(self._posterior)
        return inference_data({name: group.copy() for name, group in found.items()})

    def gaps(self, prob: float = 0.9, *, rounds: Any = None, reference: Any = None) -> pd.DataFrame:
        """round, arm, reference, mean, sd, and the `lower` and `upper` ends of the central `prob` interval."""
        return self._gaps_at(self._steps(rounds), self._resolve(reference), prob)

    def gap_draws(
        self, rounds: Any = None, *, episode: Any = None, subject: Any = None, reference: Any = None
    ) -> xr.DataArray:
        """(chain, draw, round, arm) draws of the gaps in one episode. A round's draws are the same in every call."""
        log, posterior = self.log, self._posterior
        number = log.layout.episode_number(episode, subject)
        steps = self._grid(number) if rounds is None else find_steps(log, rounds, number)
        if len(steps) * log.n_arms * posterior.n_draws > limits.STORED_VALUES:
            raise InputError(f"the draws for {len(steps):,} rounds would not fit in memory; ask for fewer with rounds=")
        distinct, order = np.unique(steps, return_inverse=True)
        arm = self._resolve(reference)[number]
        gaps = np.concatenate([means[..., [arm]] - means for _, means in posterior.means(distinct)])[order]
        coords = {log.step_name: log.layout.step_labels[steps], "arm": log.layout.arm_index}
        values = np.moveaxis(gaps, 0, 1).reshape(*posterior.shape, len(steps), log.n_arms)
        draws = groups.dataset({"gap": (tuple(coords), values)}, posterior.shape, **coords)["gap"]
        return draws.assign_attrs(reference=log.arms[arm])

    def believed_best(self, *, rounds: Any = None) -> pd.DataFrame:
        """round, arm, probability: how likely it is that the arm had the learner's highest mean."""
        steps = self._steps(rounds)
        return step_table(self.log, steps, None, probability=self._believed_best_at(steps))

    def true_gaps(self, prob: float = 0.9, *, reference: Any = None) -> pd.DataFrame:
        """The gaps between the arms' true means, which the learner itself does not know: a row an episode and arm."""
        references, log = self._resolve(reference), self.log
        means = (self._posterior.true_means(episode) for episode in range(log.n_episodes))
        parts = [describe_draws((m[:, [arm]] - m)[None], prob) for m, arm in zip(means, references, strict=True)]
        return step_table(log, log.layout.step_starts[:-1], references, **_joined(parts)).drop(columns=log.step_name)

    def shares(self, prob: float = 0.9, *, episode: Any = None, subject: Any = None) -> pd.DataFrame:
        """Each arm's observed share of the free choices in stretches of one episode, beside the fitted share."""
        return summaries.shares(
            self._posterior, self.log.layout.episode_number(episode, subject), require_share("prob", prob)
        )

    def summary(self, prob: float = 0.9) -> Summary:
        """The learner's last beliefs, as a table and in words."""
        steps = self.log.layout.step_starts[1:] - 1
        table = self._gaps_at(steps, self._references, prob).assign(believed_best=self._believed_best_at(steps).ravel())
        return summaries.final_beliefs(self._posterior, table, self._references, prob)

    def parameters(self, prob: float = 0.9) -> Summary:
        """Each Unknown's prior beside its posterior, and how much the data moved it."""
        return summaries.prior_against_posterior(self._posterior, require_share("prob", prob))

    def diagnose(self) -> Check:
        """R-hat, ESS and divergences, with what to do next."""
        return self._diagnosis

    def check(self, seed: int | None = 0) -> Check:
        """`diagnose`, and whether logs replayed from the posterior look like this one."""
        if self._record.kind == "custom":
            raise InputError("check() replays the Learner, which a custom model departs from; use diagnose()")
        if seed is None or seed not in self._checks:
            self._checks[seed] = checks.check(
                self._posterior, self._diagnosis, np.random.default_rng(require_seed(seed))
            )
        return self._checks[seed]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one NetCDF file, replacing any that is there only once the new one is whole."""
        from bayes_ilite.bayes.storage import save

        save(self, path)

    def __repr__(self) -> str:
        return f"{self._heading()}\n\n{self.summary()!r}\n\n{self._diagnosis.text}"

    def _repr_html_(self) -> str:
        verdict = Summary(pd.DataFrame(), self._diagnosis.text)._repr_html_()
        return (
            f"<pre style='white-space: pre-wrap'>{escape(self._heading())}</pre>{self.summary()._repr_html_()}{verdict}"
        )

    def _heading(self) -> str:
        chains, draws = self._posterior.shape
        source = f"{self.log.n_rounds:,} rounds, from {self._record.evidence}"
        return f"Fit of {self.learner!r}\n  to {source}; {chains} × {draws:,} draws"

    @cached_property
    def _variables(self) -> xr.Dataset:
        return groups.posterior_group(self._posterior, self._references)

    @cached_property
    def _diagnosis(self) -> Check:
        record = self._record
        return diagnose(self._variables, self._statistics["diverging"], record.target_accept, record.cautions)

    @property
    def _named_reference(self) -> Any:
        """What to pass as `reference=` to get this fit's."""
        usual = np.array_equal(self._references, self.log.layout.references(None))
        return None if usual else self.log.arms[self._references[0]]

    def _resolve(self, reference: Any) -> np.ndarray:
        return self._references if reference is None else self.log.layout.references(reference)

    def _grid(self, episode: int) -> np.ndarray:
        first, last = self.log.layout.step_starts[episode : episode + 2]
        return first + spread_out(last - first, last - first if last - first <= EVERY_STEP_UP_TO else GRID_STEPS)

    def _steps(self, rounds: Any) -> np.ndarray:
        if rounds is not None:
            return find_steps(self.log, rounds)
        starts = self.log.layout.step_starts
        if np.diff(starts).max() <= EVERY_STEP_UP_TO:
            return np.arange(starts[-1])
        return np.concatenate([self._grid(episode) for episode in range(self.log.n_episodes)])

    def _gaps_at(self, steps: np.ndarray, references: np.ndarray, prob: float) -> pd.DataFrame:
        described = self._reduce(
            steps, lambda episode, means: describe_draws(means[..., [references[episode]]] - means, prob)
        )
        return step_table(self.log, steps, references, **described)

    def _believed_best_at(self, steps: np.ndarray) -> np.ndarray:
        return self._reduce(steps, lambda _, means: {"best": share_best(means)})["best"]

    def _reduce(self, steps: np.ndarray, statistic: Callable[[int, np.ndarray], dict]) -> dict[str, np.ndarray]:
        parts = []
        with progress_bar(len(steps), "Summarising", len(steps) > EVERY_STEP_UP_TO) as bar:
            for episode, means in self._posterior.means(steps):
                parts.append(statistic(episode, means))
                bar.update(len(means))
        return _joined(parts)


def _joined(parts: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
