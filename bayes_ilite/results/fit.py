"""Fit: a posterior over a learner's beliefs, and the questions that it answers."""

import os
from functools import cached_property
from html import escape
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_ilite import limits
from bayes_ilite.compiled.announcing import announcing_compilation
from bayes_ilite.errors import InputError, require_seed, require_share
from bayes_ilite.learner.learner import Learner
from bayes_ilite.learner.values import as_given
from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.logs.steps import find_steps, step_table
from bayes_ilite.results import checks, groups, shares, storage, weighing
from bayes_ilite.results.arviz_compat import inference_data
from bayes_ilite.results.average import SAMPLED, Average, Candidate
from bayes_ilite.results.diagnostics import UNRELIABLE, diagnose, less_freedom
from bayes_ilite.results.last_beliefs import last_beliefs
from bayes_ilite.results.learnt import prior_against_posterior
from bayes_ilite.results.marginal import LogEvidence, log_evidence
from bayes_ilite.results.own_view import own_probabilities
from bayes_ilite.results.posterior import Posterior
from bayes_ilite.results.regressors import regressors
from bayes_ilite.results.surprises import Surprises, surprises
from bayes_ilite.results.tables import believed_best_at, describe_draws, gaps_at, grid, joined, tabulated
from bayes_ilite.results.variables import dataset
from bayes_ilite.summary import Check, Summary


class Fit:
    """What `fit`, `sample` and `load` return.

    Wherever a method takes `rounds`, these are round numbers or, for a log of counts, batch labels.
    Without them a table has every round of episodes up to 10,000 rounds long, and a grid of up to
    1,000 rounds of longer ones: half evenly spaced, half evenly spaced on a log scale. With `by="batch"`
    it has a row for each batch and arm, and `rounds` are batch labels. If the arms on offer vary, it marks them
    in a column `offered`.
    """

    def __init__(self, posterior: Posterior) -> None:
        # For the package's other layers; not part of the public interface.
        self.posterior = posterior
        self._checks: dict[int | None, Check] = {}

    @property
    def log(self) -> ActionLog:
        return self.posterior.log

    @property
    def learner(self) -> Learner:
        return as_given(self.posterior.learner)

    @cached_property
    def idata(self) -> Any:
        """For ArviZ: `final_gap`, `true_gap`, the Unknowns and your own variables, with their priors and the choices.

        It has no latents, so PyMC's functions refuse it: give them `to_idata()`.
        """
        return inference_data(groups.all_groups(self.posterior, self._variables))

    def to_idata(self) -> Any:
        """`idata` with every variable of the PyMC model, latents included: for PyMC's functions and `to_netcdf`.

        An average over learners has no one model, so it has nothing to add.
        """
        return inference_data(groups.whole_groups(self.posterior, self._variables))

    def gaps(
        self, prob: float = 0.9, *, rounds: Any = None, reference: Any = None, by: str | None = None
    ) -> pd.DataFrame:
        """round, arm, reference, mean, sd, and the `lower` and `upper` ends of the central `prob` interval.

        They are NaN for an arm that was never pulled, if this learner would hardly have left it so.
        """
        references = self._resolve(reference)
        return tabulated(self.log, rounds, by, lambda at: gaps_at(self.posterior, at, prob, references, self.untold))

    def gap_draws(
        self, rounds: Any = None, *, episode: Any = None, subject: Any = None, reference: Any = None
    ) -> xr.DataArray:
        """(chain, draw, round, arm) draws of the gaps in one episode. A round's draws are the same in every call."""
        log, posterior = self.log, self.posterior
        number = log.layout.episode_number(episode, subject)
        steps = grid(log, number) if rounds is None else find_steps(log, rounds, number)
        if len(steps) * log.n_arms * posterior.n_draws > limits.STORED_VALUES:
            raise InputError(f"the draws for {len(steps):,} rounds would not fit in memory; ask for fewer with rounds=")
        distinct, order = np.unique(steps, return_inverse=True)
        arm = self._resolve(reference)[number]
        gaps = np.concatenate([means[..., [arm]] - means for _, means in posterior.means(distinct)])[order]
        coords = {log.step_name: log.layout.step_labels[steps], "arm": log.layout.arm_index}
        values = np.moveaxis(gaps, 0, 1).reshape(*posterior.shape, len(steps), log.n_arms)
        draws = dataset({"gap": (tuple(coords), values)}, posterior.shape, coords)["gap"]
        return draws.assign_attrs(reference=log.arms[arm])

    def believed_best(self, *, rounds: Any = None, by: str | None = None) -> pd.DataFrame:
        """round, arm, probability: how sure *we* are that the arm had the learner's highest mean of those on offer."""
        log, posterior = self.log, self.posterior
        return tabulated(
            log, rounds, by, lambda at: step_table(log, at, None, probability=believed_best_at(posterior, at))
        )

    def own_probability(self, prob: float = 0.9, *, rounds: Any = None, by: str | None = None) -> pd.DataFrame:
        """round, arm, mean, sd, lower, upper of the *learner's* probability that the arm is the best on offer.

        This is the "chance to be best" that a platform shows. A long table rests on fewer draws, and at least 100.
        It is NaN for an arm whose gap the log cannot tell, as in `gaps`.
        """
        log, posterior = self.log, self.posterior
        return tabulated(
            log, rounds, by, lambda at: step_table(log, at, None, **own_probabilities(posterior, at, prob, self.untold))
        )

    def regressors(self, prob: float = 0.9, *, reference: Any = None) -> pd.DataFrame:
        """The table that the log was read from, with what the learner made of each row's arm before choosing it.

        After `reference` come `gap`, as in `gaps`; `advantage`, its lead over the best other arm on offer; its `sd`;
        its choice `probability`; and, with `use_rewards`, its `belief` and the `prediction_error`. Each is a posterior
        mean, followed by its interval's `_lower` and `_upper` ends. In a long log the probability rests on fewer draws.
        """
        with announcing_compilation():
            return regressors(self.posterior, require_share("prob", prob), self._resolve(reference))

    def true_gaps(self, prob: float = 0.9, *, reference: Any = None) -> pd.DataFrame:
        """The gaps between the arms' true means, which the learner itself does not know: a row an episode and arm.

        If they drift, these are the last step's.
        """
        references, log = self._resolve(reference), self.log
        means = (self.posterior.true_means(episode) for episode in range(log.n_episodes))
        parts = [describe_draws((m[:, [arm]] - m)[None], prob) for m, arm in zip(means, references, strict=True)]
        table = step_table(log, log.layout.step_starts[:-1], references, **joined(parts))
        return table.drop(columns=[log.step_name, "offered"], errors="ignore")

    def shares(self, prob: float = 0.9, *, episode: Any = None, subject: Any = None) -> pd.DataFrame:
        """Each arm's observed share of the free choices in stretches of one episode, beside the fitted share."""
        record = self.posterior.record
        record.require(record.predicts, "shares() would use", "give to_idata() to pm.sample_posterior_predictive")
        return shares.shares(
            self.posterior, self.log.layout.episode_number(episode, subject), require_share("prob", prob)
        )

    def summary(self, prob: float = 0.9) -> Summary:
        """The learner's last beliefs, as a table and in words."""
        found = last_beliefs(self.posterior, prob, self.untold)
        return Summary(found.table, "\n".join([*self.surprises, found.text]))

    def parameters(self, prob: float = 0.9) -> Summary:
        """Each uncertain number's prior beside its posterior, and how much the data moved it."""
        return prior_against_posterior(self.posterior, require_share("prob", prob))

    def log_evidence(self) -> LogEvidence:
        """ln p(the free choices | the learner), by bridge sampling: a float, with a `standard_error` attribute.

        It scores each choice as a forecast from the earlier ones, so it is the way to compare learners.
        With `use_rewards`, it is given the known rewards.
        """
        return self._log_evidence

    def candidates(self) -> pd.DataFrame:
        """policy, learner, weight, log_evidence, log_evidence_se, converged, status: a row for each learner compared.

        Unless `status` is "sampled", the weight is 0 and the evidence, if any, is rough.
        """
        if isinstance(self.posterior, Average):
            return weighing.candidate_table(self.posterior.candidates)
        return weighing.candidate_table([as_candidate(self, self.log_evidence())])

    def diagnose(self) -> Check:
        """R-hat, bulk and tail ESS, divergences and the attempts made, with what to do next."""
        return self._diagnosis

    def check(self, seed: int | None = 0) -> Check:
        """`diagnose`; whether the learner's own choices would look like these; and whether another policy is better."""
        record = self.posterior.record
        record.require(record.replayable, "check() replays", "use diagnose()")
        if seed is None or seed not in self._checks:
            rng = np.random.default_rng(require_seed(seed))
            self._checks[seed] = checks.check(self.posterior, self._diagnosis, self.surprises, rng)
        return self._checks[seed]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one NetCDF file, replacing any that is there only once the new one is whole."""
        storage.save(self.posterior, self._variables, path)

    def __repr__(self) -> str:
        return f"{self._heading()}\n\n{self.summary()!r}\n\n{self._diagnosis.text}"

    def _repr_html_(self) -> str:
        verdict = Summary(pd.DataFrame(), self._diagnosis.text)._repr_html_()
        return (
            f"<pre style='white-space: pre-wrap'>{escape(self._heading())}</pre>{self.summary()._repr_html_()}{verdict}"
        )

    def _heading(self) -> str:
        chains, draws = self.posterior.shape
        source = f"{self.log.n_rounds:,} rounds, from {self.posterior.record.evidence}"
        doubts = "".join(f"\n  The log may have been misread: {doubt}." for doubt in self.log.doubts)
        return f"Fit of {self.learner!r}\n  to {source}; {chains} × {draws:,} draws{doubts}"

    @property
    def surprises(self) -> list[str]:
        """For the package's other layers: where the log belies what was declared, as when arms came or went."""
        return self._surprises.sentences

    @property
    def untold(self) -> np.ndarray:
        """For the package's other layers: marks of the (episode, arm) pairs whose gaps the log cannot tell."""
        return self._surprises.untold

    @cached_property
    def _surprises(self) -> Surprises:
        with announcing_compilation():
            return surprises(self.posterior)

    @cached_property
    def _variables(self) -> xr.Dataset:
        return groups.posterior_group(self.posterior)

    @cached_property
    def _diagnosis(self) -> Check:
        posterior = self.posterior
        if not isinstance(posterior, Average):
            return diagnose(self._variables, posterior)
        labels = weighing.labels_of([found.learner for found in posterior.candidates])
        members = zip(labels, posterior.candidates, strict=True)
        tables = {label: Fit(found.posterior).diagnose().table for label, found in members if found.posterior}
        table = pd.concat(tables, names=["candidate", None]).reset_index(0).reset_index(drop=True)
        if doubts := weighing.doubts(posterior):
            return Check(table, "\n".join([UNRELIABLE, *doubts]), ok=False)
        return Check(table, "\n".join(weighing.convergence(posterior)), ok=True)

    @cached_property
    def _log_evidence(self) -> LogEvidence:
        if isinstance(self.posterior, Average):
            return weighing.average_log_evidence(self.posterior)
        with announcing_compilation():
            return log_evidence(self.posterior)

    def _resolve(self, reference: Any) -> np.ndarray:
        return self.posterior.references if reference is None else self.log.layout.references(reference)


def as_candidate(fit: Fit, evidence: LogEvidence) -> Candidate:
    # A candidate's Unknowns may be none of the user's.
    text = fit.diagnose().text.removeprefix(UNRELIABLE).replace(less_freedom(fit.posterior.learner), "")
    trouble = "" if fit.diagnose().ok else " ".join(text.split())
    return Candidate(fit.learner, SAMPLED, float(evidence), evidence.standard_error, "", trouble, fit.posterior)


def load(path: str | os.PathLike[str]) -> Fit:
    """Read a Fit that `Fit.save` wrote, in this or an earlier release, on either PyMC generation."""
    return Fit(storage.read(path))
