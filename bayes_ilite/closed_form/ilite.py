"""iLITE: gaps from action probabilities, in closed form (equations 11 and 13)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_ilite import limits
from bayes_ilite.closed_form import bounds
from bayes_ilite.closed_form.estimates import Estimate, estimate
from bayes_ilite.closed_form.relevance import relevant_pulls
from bayes_ilite.errors import InputError, require_share
from bayes_ilite.learner import links
from bayes_ilite.learner.hierarchy import Hierarchy
from bayes_ilite.learner.inversion import scores
from bayes_ilite.learner.learner import Learner, require_learner
from bayes_ilite.learner.offers import offering
from bayes_ilite.learner.parts import UPDATES
from bayes_ilite.learner.self_calibration import recover_prior_variances
from bayes_ilite.learner.unknown import holds_unknown
from bayes_ilite.learner.values import OF_THE_WORLD, known_values, require_known
from bayes_ilite.logs.action_log import ActionLog, require_log
from bayes_ilite.logs.steps import all_steps, gaps_from, step_references, step_table


@dataclass(frozen=True, eq=False, repr=False)
class ClosedForm:
    """What `ilite` returns.

    Attributes:
        estimator: Where the probabilities came from, such as "logged" or "window:50".
        probabilities: Those (step, arm) estimates.
        prior_variance: Each arm's, as given or as recovered from the log.
    """

    log: ActionLog
    learner: Learner
    link: links.Link
    estimator: str
    threshold: float
    probabilities: np.ndarray
    prior_variance: pd.Series
    # For the package's other layers: each episode's reference; the (step, arm) gaps and numbers of relevant pulls.
    references: np.ndarray
    gap_array: np.ndarray
    relevant_pulls: np.ndarray
    _error_bound: np.ndarray | None

    def gaps(self) -> pd.DataFrame:
        """round, arm, reference, gap, relevant; and error_bound for batch frequencies.

        `gap` is NaN where a probability is 0, 1 or absent, as for an arm that is not on offer. `relevant` marks the
        played arm's row in a relevant round. With probability 1 − δ every `error_bound` holds at once (Lemmas 4.1
        and 4.2); it is NaN where their conditions fail.
        """
        bound = {} if self._error_bound is None else {"error_bound": self._error_bound}
        values = {"gap": self.gap_array, "relevant": self.relevant_pulls > 0, **bound}
        return step_table(self.log, all_steps(self.log), self.references, **values)

    def __repr__(self) -> str:
        others, relevant = self.gap_array.size - len(self.gap_array), self.relevant_pulls.sum()
        lines = [
            f"Closed-form iLITE with link {self.link.name} and estimator {self.estimator!r}",
            f"{relevant:,} of {self.log.n_rounds:,} rounds are relevant at threshold {self.threshold:g}",
            f"{np.isnan(self.gap_array).sum():,} of {others:,} gaps are missing: a probability was 0, 1 or absent",
        ]
        if holds_unknown(self.learner.prior_variance):
            found = ", ".join(f"{arm}: {value:.4g}" for arm, value in self.prior_variance.items())
            lines.append(f"prior variances recovered from the log: {found}")
        return "\n  ".join(lines)


def ilite(
    log: ActionLog,
    learner: Learner,
    *,
    link: Any = None,
    estimator: str | None = None,
    threshold: float = 0.2,
    reference: Any = None,
    delta: float = 0.05,
    seed: int | None = None,
) -> ClosedForm:
    """Invert action probabilities to the learner's gaps.

    With exact probabilities and three or more independent arms, an `Unknown` prior variance is
    recovered from the log. One that is not stated is taken to be 1.

    Args:
        link: The link to invert; needed when the learner's policy is not itself one.
        estimator: "logged", "batch", "window:N" (the N rounds before), "centred:N", or "draws:M" (M
            draws a round from the logged probabilities). By default the first of "logged", "batch"
            and "window:50" that the log allows.
        threshold: A round is relevant when the played arm and the reference both have this probability.
        reference: The arm that gaps are measured from; by default each episode's most pulled.
        delta: The chance that a batched result's error bounds fail.
        seed: For "draws:M".
    """
    v = _checked_link(log, learner, link)
    if not 0 < require_share("threshold", threshold) <= 0.5:
        raise InputError(f"threshold must be at most 0.5, since two arms must both reach it, not {threshold}")
    references = log.layout.references(reference)
    estimated = estimate(log, estimator, learner.warming, seed)
    parts, values = learner.parts, known_values(learner, log.arms, log.offered)
    steps = all_steps(log)
    fading = {UPDATES: log.layout.played(log.layout.batch_of_steps(steps))[:, None]} if learner.lapse_half_life else {}
    z = scores(v, parts.unadjusted(offering(values, log.offered) | fading, estimated.probabilities))
    pulls = log.layout.known_before(np.arange(log.n_batches), learner.delay)
    pulls = pulls if len(pulls) == len(steps) else pulls[log.layout.batch_of_steps(steps)]
    if holds_unknown(learner.prior_variance):
        if estimated.name != "logged":
            raise InputError(
                f"the estimator {estimated.name!r} cannot identify an Unknown prior variance: that takes exact "
                "logged probabilities; give a number, or use fit"
            )
        values["prior_variance"] = recover_prior_variances(
            lambda some, variances: z[some] * parts.beliefs.sd(values | {"prior_variance": variances}, pulls[some]),
            np.isfinite(z),
            pulls,
            log.layout.step_starts,
            values["prior_variance"],
            Hierarchy.of(learner, log.arms).widths("prior_variance") > 0,
        )
    chunks = 1 if parts.beliefs.independent_normals else 1 + pulls.size * log.n_arms // 10**7
    sd = np.concatenate([parts.beliefs.sd(values, chunk) for chunk in np.array_split(pulls, chunks)])
    by_step = step_references(log, steps, references)
    raised, widened = parts.before_policy(values, 0.0, sd)
    z *= widened
    z -= raised
    gaps = gaps_from(z, by_step)
    gaps[steps, by_step] = 0
    relevant = relevant_pulls(log, estimated.probabilities, references, threshold, learner.warming)
    relevant[np.isnan(gaps)] = 0
    bound = _error_bound(learner, v, estimated, sd, by_step, relevant, threshold, log.n_batches, delta)
    variances = pd.Series(parts.beliefs.prior_variances(values), log.layout.arm_index, name="prior_variance")
    return ClosedForm(
        log,
        learner,
        v,
        estimated.name,
        threshold,
        estimated.probabilities,
        variances,
        references,
        gaps,
        relevant,
        bound,
    )


def beyond_closed_form(learner: Learner) -> list[str]:
    """The fields that make its σ, or its probabilities, depend on the order of the pulls."""
    return [part.fields[-1].name for part in learner.parts if part.forgets or part.sees_previous]


def _checked_link(log: ActionLog, learner: Learner, link: Any) -> links.Link:
    require_log(log)
    require_learner(learner)
    if learner.rewards != "gaussian":
        raise InputError(
            "the closed form does not cover Bernoulli rewards, whose sd depends on the hidden mean; use fit"
        )
    if names := beyond_closed_form(learner):
        raise InputError(f"the closed form does not cover {' or '.join(names)}; use fit")
    policy = learner.parts.policy
    if not policy.invertible:
        raise InputError(f"the closed form does not cover {policy.wording}; use fit")
    require_known(learner, "the closed form, unlike fit,", apart_from=("prior_variance", *OF_THE_WORLD))
    if log.layout.step_starts[-1] * log.n_arms > limits.TABLE_CELLS:
        raise InputError(f"rounds times arms is past the limit of {limits.TABLE_CELLS:,}; give counts per batch")
    v = policy.link if link is None else links.link(link)
    if v is None:
        raise InputError(f"the policy {policy.name!r} has no link to invert: name one, as in link='phi' (--link phi)")
    return v


def _error_bound(
    learner: Learner,
    v: links.Link,
    estimated: Estimate,
    sd: np.ndarray,
    references: np.ndarray,
    relevant: np.ndarray,
    threshold: float,
    batches: int,
    delta: float,
) -> np.ndarray | None:
    if estimated.sample_sizes is None:
        return None
    per_sd = np.full(len(sd), np.nan)
    if v.name == learner.parts.policy.name and not bounds.adjustments_of(learner):
        for size in np.unique(estimated.sample_sizes[relevant.any(axis=1)]):
            eta = bounds.frequency_error(sd.shape[1], batches, int(size), delta)
            per_sd[estimated.sample_sizes == size] = bounds.round_error(v, 1.0, 0.0, threshold, eta).value or np.nan
    both = sd + sd[np.arange(len(sd)), references][:, None]
    return np.where(relevant > 0, per_sd[:, None] * both, np.nan)
