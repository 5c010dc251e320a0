"""The paper's guarantees. Outside its conditions, a bound names the one that fails and has no value.

Throughout, `threshold` is γ, `eta` the greatest error of an estimated probability, and
`other_pulls` is t*, the number of pulls of arms other than the most pulled.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_ilite.closed_form.tails import tail_condition
from bayes_ilite.errors import InputError, listing, require_share, require_whole
from bayes_ilite.learner import links
from bayes_ilite.learner.learner import Learner, changed_fields
from bayes_ilite.learner.values import known_values, require_known, uncertain
from bayes_ilite.simulation.demonstrators import confidence_radius

__all__ = [
    "Bound",
    "batch_size_for",
    "batched_error",
    "batched_regret",
    "clean_event_probability",
    "confidence_radius",
    "expected_trajectory_error",
    "frequency_error",
    "information_gain",
    "mismatched_error",
    "regret",
    "round_error",
    "tail_condition",
    "trajectory_error",
]


@dataclass(frozen=True)
class Bound:
    """Either a `value`, or the condition that `failed`."""

    value: float | None
    failed: str | None = None

    def __float__(self) -> float:
        if self.value is None:
            raise InputError(f"there is no bound: {self.failed}")
        return float(self.value)


def adjustments_of(learner: Learner) -> list[str]:
    """What sets this learner apart from the paper's, for which the guarantees are proved."""
    adjusted = [field.name for part in learner.parts.adjustments for field in part.fields]
    outside = ("rewards", *adjusted, "warmup", "warmup_pulls", "delay", "allocation")
    return list(dict.fromkeys([*(name for name in changed_fields(learner) if name in outside), *uncertain(learner)]))


def clean_event_probability(arms: int, rounds: int, delta: float | None = None) -> float:
    """At least this often, every sample mean stays within its `confidence_radius`; δ defaults to 1/T²."""
    return max(0.0, 1 - 2 * arms * rounds * (1 / rounds**2 if delta is None else require_share("delta", delta)))


def information_gain(learner: Learner, arms: int, rounds: int) -> float:
    """γ_T, the greatest ½ ln det(I + Σ₀H/α²) over allocations; a correlated prior gets its diagonal's."""
    if learner.rewards != "gaussian" or "prior_variance" in uncertain(learner):
        raise InputError("the information gain needs Gaussian rewards and a number for prior_variance")
    if not learner.parts.beliefs.has_prior:
        raise InputError("the information gain of a learner without a prior is infinite")
    require_known(learner, "the information gain", apart_from=("world_variance", "lapse", "temperature"))
    head_start = learner.noise_variance / _prior_variances(learner, arms)
    # Each pull goes to the arm with the least α²/σ₀² + n, so all pulled arms end within one of a common level.
    order = np.sort(head_start)
    level = np.min((require_whole("rounds", rounds, 0) + order.cumsum()) / np.arange(1, arms + 1))
    pulls = np.maximum(np.floor(level - head_start), 0)
    for _ in range(rounds - int(pulls.sum())):
        pulls[np.argmin(head_start + pulls)] += 1
    return float(0.5 * np.log1p(pulls / head_start).sum())


def frequency_error(arms: int, batches: int, batch_size: int, delta: float = 0.05) -> float:
    """Lemma 4.2: with probability 1 − δ, no batch frequency is further than this η from its probability."""
    tests = 2 * require_whole("arms", arms, 2) * require_whole("batches", batches, 1)
    return math.sqrt(math.log(tests / require_share("delta", delta)) / (2 * require_whole("batch_size", batch_size, 1)))


def round_error(link: Any, sd_reference: float, sd_arm: float, threshold: float, eta: float) -> Bound:
    """Lemma 4.1: the error of one gap, in a round whose two estimated probabilities are at least `threshold`."""
    if not 0 < eta < threshold <= 0.5:
        return Bound(None, f"0 < eta < threshold <= 1/2 fails, with eta = {eta:.3g} and threshold = {threshold:.3g}")
    return Bound((sd_reference + sd_arm) * links.link(link).lipschitz(threshold - eta) * eta)


def trajectory_error(
    learner: Learner, arms: int, rounds: int, other_pulls: float, threshold: float, eta: float
) -> Bound:
    """Theorem 4.1: E for a v-LITE learner whose probabilities are known to within η."""
    return _coverage_weighted(learner, arms, rounds, other_pulls, threshold, eta, "eta", 1, 1.0)


def expected_trajectory_error(
    learner: Learner, arms: int, rounds: int, regret: float, least_gap: float, threshold: float, eta: float
) -> Bound:
    """Corollary 4.1 with equation 19: the mean of E, given the expected regret and the least true gap."""
    if not least_gap > 0:
        return Bound(None, f"the best arm must be unique, but the least gap is {least_gap:g}")
    return trajectory_error(learner, arms, rounds, regret / least_gap, threshold, eta)


def batched_error(
    learner: Learner,
    arms: int,
    batches: int,
    batch_size: int,
    other_pulls: float,
    threshold: float,
    delta: float = 0.05,
) -> Bound:
    """Theorem 4.2: E from batch frequencies, with probability 1 − δ."""
    eta = frequency_error(arms, batches, batch_size, delta)
    if failed := _outside_paper(learner, arms):
        return Bound(None, failed)
    start_up = batch_size * (1 + min(1.0, math.sqrt(learner.noise_variance)))
    return _coverage_weighted(
        learner, arms, batches * batch_size, other_pulls, threshold, eta, "eta", batch_size, start_up
    )


def mismatched_error(
    reference: Learner,
    arms: int,
    rounds: int,
    other_pulls: float,
    threshold: float,
    epsilon: float,
    gap_epsilon: float,
    eta: float = 0.0,
) -> Bound:
    """Theorem 4.3: E for a demonstrator within (ε, ε̃) of a v-LITE `reference`, its probabilities known to within η."""
    name = "(epsilon + eta)" if eta else "epsilon"
    inner = _coverage_weighted(reference, arms, rounds, other_pulls, threshold, epsilon + eta, name, 1, 1.0)
    return inner if inner.value is None else Bound(inner.value + gap_epsilon)


def regret(learner: Learner, arms: int, rounds: int, cumulative_variance: float | None = None) -> Bound:
    """Proposition B.1: Bayesian regret. V_T defaults to 2γ_T / ln(1 + 1/α²), which needs prior variances ≤ 1."""
    if cumulative_variance is None:
        return batched_regret(learner, arms, rounds, 1)
    if failed := _outside_paper(learner, arms, any_variance=True) or _tail_failure(learner):
        return Bound(None, failed)
    entropy = links.link(learner.policy).quasi_entropy(arms)
    if not math.isfinite(entropy):
        return Bound(None, f"I_v(K) is infinite for the link {learner.parts.policy.name}")
    return Bound(math.sqrt(2 * entropy * rounds * cumulative_variance))


def batched_regret(learner: Learner, arms: int, batches: int, batch_size: int) -> Bound:
    """Theorem B.1: Bayesian regret under batched play."""
    if failed := _outside_paper(learner, arms):
        return Bound(None, failed)
    rounds = batches * batch_size
    variance = (
        2 * information_gain(learner, arms, rounds) * batch_size / math.log1p(batch_size / learner.noise_variance)
    )
    return regret(learner, arms, rounds, variance)


def batch_size_for(
    accuracy: float,
    learner: Learner,
    arms: int,
    batches: int,
    threshold: float = 0.2,
    delta: float = 0.05,
    sd: float | None = None,
) -> int:
    """The least batch size at which every relevant gap is within `accuracy`, with probability 1 − δ.

    `sd` is the greatest σ in the batches of interest; by default the prior's, which covers them all.
    """
    if failed := _outside_paper(learner, arms, any_variance=True):
        raise InputError(f"there is no bound: {failed}")
    spread = math.sqrt(_prior_variances(learner, arms).max()) if sd is None else sd

    def enough(size: int) -> bool:
        bound = round_error(learner.policy, spread, spread, threshold, frequency_error(arms, batches, size, delta))
        return bound.value is not None and bound.value <= accuracy

    sizes = range(1, 10**18)
    if not enough(sizes[-1]):
        raise InputError(f"no batch size reaches an accuracy of {accuracy!r} at threshold {threshold!r}")
    return sizes[bisect_left(sizes, True, key=enough)]


def _prior_variances(learner: Learner, arms: int) -> np.ndarray:
    prior = {"prior_variance": learner.prior_variance, "prior_covariance": learner.prior_covariance}
    by_label = learner.prior_variance if isinstance(learner.prior_variance, dict) else None
    labels = list(by_label or range(require_whole("arms", arms, 2)))
    return learner.parts.beliefs.prior_variances(known_values(Learner("phi", **prior), labels))


def _outside_paper(learner: Learner, arms: int, any_variance: bool = False) -> str | None:
    if learner.parts.policy.link is None:
        return f"the learner must be v-LITE sampling, not {learner.parts.policy.name!r}"
    if extras := adjustments_of(learner):
        return f"the learner must be plain v-LITE sampling with known parameters, but it sets {listing(extras)}"
    greatest = _prior_variances(learner, arms).max()
    return f"prior variances must be at most 1, but one is {greatest:g}" if greatest > 1 and not any_variance else None


def _tail_failure(learner: Learner) -> str | None:
    from scipy.stats import norm

    if learner.world_variance is not None:
        return "the true means must be drawn from the learner's prior, but it sets 'world_variance'"
    check = tail_condition(norm(), learner.policy)
    return (
        None
        if check.holds
        else f"the tail condition fails for the link {learner.parts.policy.name} at p = {check.p:.3g}"
    )


def _coverage_weighted(
    learner: Learner,
    arms: int,
    rounds: int,
    other_pulls: float,
    threshold: float,
    error: float,
    symbol: str,
    batch_size: int,
    start_up: float,
) -> Bound:
    """The form that Theorems 4.1 to 4.3 share."""
    if failed := _outside_paper(learner, arms):
        return Bound(None, failed)
    if not 0 < 2 * error < threshold <= 0.5:
        found = f"{symbol} = {error:.3g} and threshold = {threshold:.3g}"
        return Bound(None, f"0 < 2 {symbol} < threshold <= 1/2 fails, with {found}")
    alpha, gain = math.sqrt(learner.noise_variance), information_gain(learner, arms, rounds)
    learning = ((alpha * math.sqrt(2) + math.sqrt(batch_size)) * math.sqrt(gain) + 2 * alpha) / math.sqrt(rounds)
    conditioning = links.link(learner.policy).lipschitz(threshold - 2 * error)
    return Bound(conditioning * error * (learning + (other_pulls + start_up) / rounds))
