"""iLITE: gaps from action probabilities, in closed form (equations 11 and 13)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_ilite import limits
from bayes_ilite.closed_form import bounds
from bayes_ilite.closed_form.estimates import Estimate, estimate
from bayes_ilite.closed_form.relevance import relevant_pulls
from bayes_ilite.errors import InputError, listing, require_share
from bayes_ilite.learner import links
from bayes_ilite.learner.beliefs import correlated_update
from bayes_ilite.learner.formulas import gaussian_update
from bayes_ilite.learner.inversion import recover_prior_variances, scores, unadjusted
from bayes_ilite.learner.learner import Learner, require_learner
from bayes_ilite.learner.parameters import median_vector, natural
from bayes_ilite.learner.unknown import Unknown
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
    _references: np.ndarray
    _gaps: np.ndarray
    _relevant: np.ndarray
    _error_bound: np.ndarray | None

    def gaps(self) -> pd.DataFrame:
        """round, arm, reference, gap, relevant; and error_bound for batch frequencies.

        `gap` is NaN where a probability is 0, 1 or absent. `relevant` marks the played arm's row in a
        relevant round. With probability 1 − δ every `error_bound` holds at once (Lemmas 4.1 and 4.2);
        it is NaN where their conditions fail.
        """
        bound = {} if self._error_bound is None else {"error_bound": self._error_bound}
        values = {"gap": self._gaps, "relevant": self._relevant > 0, **bound}
        return step_table(self.log, all_steps(self.log), self._references, **values)

    def __repr__(self) -> str:
        others = self._gaps.size - len(self._gaps)
        lines = [
            f"Closed-form iLITE with link {self.link.name} and estimator {self.estimator!r}",
            f"{self._relevant.sum():,} of {self.log.n_rounds:,} rounds are relevant at threshold {self.threshold:g}",
            f"{np.isnan(self._gaps).sum():,} of {others:,} gaps are missing: a probability was 0, 1 or absent",
        ]
        if isinstance(self.learner.prior_variance, Unknown):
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
    recovered from the log.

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
    estimated = estimate(log, estimator, learner.warmup, seed)
    numbers = natural(median_vector(learner, log.arms))
    z = scores(v, unadjusted(learner, estimated.probabilities, float(numbers.lapse[0])))
    pulls = log.layout.known_before(np.arange(log.n_batches), learner.delay)
    steps = all_steps(log)
    pulls = pulls if len(pulls) == len(steps) else pulls[log.layout.batch_of_steps(steps)]
    variance = learner._per_arm("prior_variance", log.arms)
    if isinstance(learner.prior_variance, Unknown):
        if estimated.name != "logged":
            raise InputError(
                f"the estimator {estimated.name!r} cannot identify an Unknown prior variance: that takes exact "
                "logged probabilities; give a number, or use fit"
            )
        variance = recover_prior_variances(z, pulls, log.layout.step_starts, numbers.noise_variance[0], variance)
    if learner.prior_covariance is None:
        sd = gaussian_update(pulls, variance, numbers.noise_variance[0])[1]
    else:
        parts = np.array_split(pulls, 1 + pulls.size * log.n_arms // 10**7)
        sd = np.concatenate([correlated_update(learner, part)[1] for part in parts])
    by_step = step_references(log, steps, references)
    z *= sd
    z *= numbers.temperature[0]
    gaps = gaps_from(z, by_step)
    gaps[steps, by_step] = 0
    relevant = relevant_pulls(log, estimated.probabilities, references, threshold, learner.warmup)
    relevant[np.isnan(gaps)] = 0
    bound = _error_bound(learner, v, estimated, sd, by_step, relevant, threshold, log.n_batches, delta)
    variances = pd.Series(variance, log.layout.arm_index, name="prior_variance")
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


def _checked_link(log: ActionLog, learner: Learner, link: Any) -> links.Link:
    require_log(log)
    require_learner(learner)
    if learner.rewards != "gaussian":
        raise InputError(
            "the closed form does not cover Bernoulli rewards, whose σ depends on the hidden mean; use fit"
        )
    if learner.policy == "exploration":
        raise InputError("the closed form does not cover exploration sampling; use fit")
    if vague := [name for name in learner._unknowns() if name not in ("prior_variance", "world_variance")]:
        raise InputError(f"the closed form needs a number for {listing(vague)}, not an Unknown; or use fit")
    if log.layout.step_starts[-1] * log.n_arms > limits.TABLE_CELLS:
        raise InputError(f"rounds times arms is past the limit of {limits.TABLE_CELLS:,}; give counts per batch")
    v = learner._link if link is None else links.link(link)
    if v is None:
        raise InputError(
            f"the policy {learner.policy!r} has no link to invert: name one, as in link='phi' (--link phi)"
        )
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
    if v.name == learner._policy_name and not bounds.adjustments_of(learner):
        for size in np.unique(estimated.sample_sizes[relevant.any(axis=1)]):
            eta = bounds.frequency_error(sd.shape[1], batches, int(size), delta)
            per_sd[estimated.sample_sizes == size] = bounds.round_error(v, 1.0, 0.0, threshold, eta).value or np.nan
    both = sd + sd[np.arange(len(sd)), references][:, None]
    return np.where(relevant > 0, per_sd[:, None] * both, np.nan)
