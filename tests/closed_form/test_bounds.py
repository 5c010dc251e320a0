import itertools
from math import log, sqrt

import numpy as np
import pytest
from scipy import stats

import bayes_ilite as bi
from bayes_ilite import bounds, measures

PHI, PSI = bi.Learner("phi"), bi.Learner("psi")
CLOSE = [0, 0.05, 0.1]


def c_phi(beta):
    return 1 / stats.norm.pdf(stats.norm.ppf(beta))


def test_each_bound_matches_its_formula_worked_by_hand():
    gain, eta = 2 * log(501), sqrt(log(2 * 4 * 2 / 0.05) / 2000)
    rate = ((sqrt(2) + 1) * sqrt(gain) + 2) / sqrt(2000) + 101 / 2000
    batched_rate = ((sqrt(2) + sqrt(1000)) * sqrt(gain) + 2) / sqrt(2000) + 2100 / 2000
    pairs = [
        (bounds.information_gain(PHI, 4, 2000), gain),
        (bounds.frequency_error(4, 2, 1000), eta),
        (bounds.round_error("phi", 0.5, 0.2, 0.3, 0.1), 0.7 * c_phi(0.2) * 0.1),
        (bounds.trajectory_error(PHI, 4, 2000, 100, 0.3, 0.05), c_phi(0.2) * 0.05 * rate),
        (bounds.expected_trajectory_error(PHI, 4, 2000, 25, 0.25, 0.3, 0.05), c_phi(0.2) * 0.05 * rate),
        (bounds.mismatched_error(PHI, 4, 2000, 100, 0.3, 0.03, 0.4, eta=0.02), c_phi(0.2) * 0.05 * rate + 0.4),
        (bounds.batched_error(PHI, 4, 2, 1000, 100, 0.3), c_phi(0.3 - 2 * eta) * eta * batched_rate),
        (bounds.regret(PSI, 4, 2000, 30), sqrt(2 * log(4) * 2000 * 30)),
        (bounds.batched_regret(PSI, 4, 20, 100), 2 * sqrt(log(4) * 2000 * gain * 100 / log(101))),
        (bounds.confidence_radius(8, 0.01, 4), 2 * sqrt(2 * log(100) / 8)),
        (bounds.clean_event_probability(4, 100), 0.92),
    ]
    assert [float(found) for found, _ in pairs] == pytest.approx([expected for _, expected in pairs])


@pytest.mark.parametrize("rounds", [0, 1, 4, 13])
def test_information_gain_is_the_best_allocation(rounds):
    variances = np.array([1, 0.1, 0.45])
    allocations = [n for n in itertools.product(range(rounds + 1), repeat=3) if sum(n) == rounds]
    best = max(np.log1p(variances * n / 0.7).sum() / 2 for n in allocations)
    assert bounds.information_gain(
        bi.Learner("phi", prior_variance=variances, noise_variance=0.7), 3, rounds
    ) == pytest.approx(best)


@pytest.mark.parametrize(
    ("bound", "condition"),
    [
        (lambda: bounds.round_error("phi", 1, 1, 0.2, 0.2), "0 < eta < threshold"),
        (lambda: bounds.trajectory_error(PHI, 4, 100, 5, 0.2, 0.1), "2 eta < threshold"),
        (lambda: bounds.trajectory_error(bi.Learner("phi", prior_variance=2), 4, 100, 5, 0.2, 0.01), "at most 1"),
        (lambda: bounds.trajectory_error(bi.Learner("thompson"), 4, 100, 5, 0.2, 0.01), "v-LITE"),
        (lambda: bounds.batched_error(bi.Learner("phi", lapse=0.1), 4, 10, 9000, 5, 0.2), "lapse"),
        (lambda: bounds.mismatched_error(PHI, 4, 100, 5, 0.2, 0.3, 0), "2 epsilon < threshold"),
        (lambda: bounds.expected_trajectory_error(PHI, 4, 100, 5, 0, 0.2, 0.01), "unique"),
        *(
            (lambda name=name: bounds.regret(bi.Learner(name), 4, 100), "tail")
            for name in ("phi", "logistic", "laplace", "t3")
        ),
    ],
)
def test_outside_its_conditions_a_bound_has_no_value(bound, condition):
    found = bound()
    assert found.value is None
    assert condition in found.failed


def other_pulls(run):
    return run.log.n_rounds - run.log.pulls().max()


@pytest.mark.parametrize("learner", [PHI, PSI])
def test_bounds_for_estimated_probabilities_hold(learner):
    realised, regrets, etas = [], [], []
    for run in bi.simulate_runs(learner, [0, 0.5], 400, 20, seed=0):
        result = bi.ilite(run.log_with(probabilities=True), learner, estimator="draws:2000", seed=0)
        etas.append(np.nanmax(measures.probability_error(result, run)))
        realised.append(measures.errors(result, run, 0.3).E)
        regrets.append(run.regret()["regret"].iloc[-1])
        assert realised[-1] <= float(bounds.trajectory_error(learner, 2, 400, other_pulls(run), 0.3, etas[-1]))
        sd = 1 / np.sqrt(1 + np.eye(2)[run.log.actions].cumsum(axis=0) - np.eye(2)[run.log.actions])
        error = np.abs(result.gaps()["gap"] - run.gaps()["gap"]).to_numpy().reshape(400, 2)
        for t, arm in np.argwhere(measures.relevant_set(result, 0.2))[:10]:
            assert error[t, arm] <= float(bounds.round_error(learner.policy, *sd[t], 0.2, etas[-1]))
    assert (
        0
        < np.mean(realised)
        <= float(bounds.expected_trajectory_error(learner, 2, 400, np.mean(regrets), 0.5, 0.3, max(etas)))
    )


def test_batched_bounds_hold_where_the_frequencies_are_as_close_as_promised():
    runs, held, rows = bi.simulate_runs(PSI, CLOSE, 10_000, 100, batch_size=1000, counts=True, seed=0), 0, 0
    for run in runs:
        result = bi.ilite(run.log, PSI)
        if np.nanmax(measures.probability_error(result, run)) <= bounds.frequency_error(3, 10, 1000):
            gaps = result.gaps().assign(truth=run.gaps()["gap"]).query("relevant")
            assert ((gaps["gap"] - gaps["truth"]).abs() <= gaps["error_bound"]).all()
            assert (
                float(bounds.batched_error(PSI, 3, 10, 1000, other_pulls(run), 0.2)) >= measures.errors(result, run).E
            )
            held, rows = held + 1, rows + len(gaps)
    assert held >= 95
    assert rows > 200


def test_the_mismatch_bound_holds_for_thompson_sampling():
    checked = 0
    for run in bi.simulate_runs(bi.Learner("thompson"), CLOSE, 400, 20, seed=0):
        apart = measures.mismatch(run, PHI)
        bound = bounds.mismatched_error(PHI, 3, 400, other_pulls(run), 0.3, apart.epsilon, apart.gap_epsilon)
        error = measures.errors(bi.ilite(run.log_with(probabilities=True), PHI), run, 0.3).E
        if bound.value is not None and error > 0:
            assert error <= bound.value
            checked += 1
    assert checked >= 10


@pytest.mark.parametrize("batch_size", [1, 50])
def test_regret_bounds_hold_over_the_prior(batch_size):
    runs = bi.simulate_runs(PSI, None, 500, 100, arms=4, batch_size=batch_size, seed=0)
    bound = bounds.regret(PSI, 4, 500) if batch_size == 1 else bounds.batched_regret(PSI, 4, 10, 50)
    assert 0 < np.mean([run.regret()["regret"].iloc[-1] for run in runs]) < float(bound)


def test_the_clean_event_is_as_likely_as_stated():
    n = np.arange(1, 51)
    means = np.random.default_rng(0).standard_normal((2000, 2, 50)).cumsum(axis=2) / n
    clean = (np.abs(means) <= bounds.confidence_radius(n, 1 / 50**2)).all(axis=(1, 2))
    assert bounds.clean_event_probability(2, 50) <= clean.mean() < 1


def test_batch_size_for_is_the_least_that_suffices():
    size = bounds.batch_size_for(0.1, PHI, 4, 10)
    errors = [2 * c_phi(0.2 - eta) * eta for eta in (sqrt(log(1600) / (2 * n)) for n in (size, size - 1))]
    assert errors[0] <= 0.1 < errors[1]


def test_tail_condition_on_gaussian_beliefs_compares_surprisals():
    check = bounds.tail_condition(stats.norm(3, 2), "phi")
    assert check.ratio == pytest.approx(np.sqrt(-np.log(check.p) / bi.link("phi").quasi_surprisal(check.p)), rel=1e-4)
    assert not check.holds
    assert bounds.tail_condition(stats.norm(3, 2), "psi").holds
