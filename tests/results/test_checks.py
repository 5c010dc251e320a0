"""What check() weighs and advises, and answers that a log cannot give."""

import algorithms
import numpy as np
import pandas as pd
import people
import pytest
from priors import with_priors
from scipy import stats

import bayes_ilite as bi

PHI, THOMPSON = with_priors("phi"), with_priors("thompson")
LIGHT = {"seed": 0, "draws": 300, "tune": 100, "progress": False}
Q_LEARNER = bi.Learner(
    "softmax", rewards="bernoulli", learning_rate=0.4, temperature=0.15, base_rate=0.5, world_variance=1
)


def doubts(fit):
    """What check() says besides the sampler's verdict."""
    return fit.check().text.removeprefix(fit.diagnose().text)


def played(algorithm, seed):
    rng = np.random.default_rng(seed)
    return bi.ActionLog.from_actions(algorithms.play(algorithm, 0.4 * rng.standard_normal(4), 1000, rng)[0], range(4))


def on_a_reversal_task(seed, stickiness=0.0):
    rng = np.random.default_rng(seed)
    actions, rewards, _ = people.play_q_learner(people.reversing(rng, 300), rng, 0.4, 0.15, stickiness, 0.5, True)
    return bi.fit(bi.ActionLog.from_actions(actions, rewards=rewards), Q_LEARNER, use_rewards=True, **LIGHT)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayes_ilite.ReadingWarning")
@pytest.mark.parametrize(
    ("algorithm", "is_right"),
    [(algorithms.softmax(0.25), False), (algorithms.ucb(), False), (algorithms.thompson(), True)],
    ids=["softmax", "ucb", "thompson"],
)
def test_a_decisively_better_policy_is_named(algorithm, is_right):
    named = sum("times as likely under" in doubts(bi.fit(played(algorithm, s), THOMPSON, **LIGHT)) for s in range(10))
    assert named <= stats.binom.ppf(0.99, 10, 0.05) if is_right else named >= stats.binom.ppf(0.01, 10, 0.8)


def test_a_true_learner_passes_on_a_reversal_task_and_a_sticky_one_does_not():
    assert sum("does not fit" in doubts(on_a_reversal_task(seed)) for seed in range(10)) <= stats.binom.ppf(
        0.99, 10, 0.05
    )
    text = doubts(on_a_reversal_task(0, stickiness=2))
    assert "switch rate is too low" in text
    assert "stickiness" in text
    # One is in use, and the other would change nothing.
    assert "learning_rate" not in text
    assert "world_drift" not in text


def test_advice_names_no_field_that_the_learner_could_not_take():
    log = bi.ActionLog.from_actions(np.repeat(np.arange(40) % 3, 10))
    text = doubts(bi.fit(log, PHI, **LIGHT))
    assert "Try stickiness or a discount." in text
    assert "learning_rate" not in text
    assert "floor" not in text


@pytest.mark.parametrize("learner", [PHI, with_priors("phi", prior_variance=float("inf"), world_variance=1)], ids=repr)
def test_an_opening_that_no_fresh_learner_would_play_fails(learner):
    def fitted(opening):
        return bi.fit(bi.ActionLog.from_counts([opening, [40, 960], [55, 945]]), learner, **LIGHT)

    with pytest.warns(bi.ReadingWarning, match="Before any reward had arrived, arm . had 9?50 of 1,000 pulls"):
        late = fitted([50, 950])
    assert "from the first pull" in doubts(late)
    assert not late.check().ok
    assert not fitted([480, 520]).surprises


def test_an_uneven_opening_is_as_expected_under_uneven_priors():
    learner = with_priors("phi", prior_mean=[0, 3.3])
    assert not bi.fit(bi.ActionLog.from_counts([[50, 950], [40, 960], [55, 945]]), learner, **LIGHT).surprises


def test_shares_are_named_after_batches_that_had_choices():
    days = pd.date_range("2026-01-01", periods=5, name="date")
    counts = pd.DataFrame({"A": [50, 0, 30, 20, 0], "B": [50, 0, 70, 90, 0]}, days)
    shares = bi.fit(bi.ActionLog.from_counts(counts), PHI, **LIGHT).shares()
    assert shares.groupby("batch")["choices"].first().to_dict() == {days[0]: 100, days[2]: 100, days[3]: 110}
