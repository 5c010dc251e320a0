import numpy as np
import oracles
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import optimize, special, stats

import bayes_ilite as bi
from bayes_ilite.learner.parts import Accuracy
from bayes_ilite.learner.values import known_values

LINKS = {
    "phi": special.ndtr,
    "psi": oracles.psi,
    "logistic": stats.logistic.cdf,
    "laplace": stats.laplace.cdf,
    "t3": stats.t(3).cdf,
    stats.gumbel_r(0.5, 2): stats.gumbel_r(0.5, 2).cdf,
}


def log_probabilities(learner, mean, sd, shape):
    """From (row, arm) beliefs of this shape, as arrays or in a graph."""
    parts, accuracy = learner.parts, Accuracy(np.ones(shape, dtype=bool))
    values = known_values(learner, range(shape[-1]))
    return parts.after_policy(values, parts.policy.log_probabilities(mean, sd, accuracy))


def probabilities(policy, mean, sd, **settings):
    rows = np.broadcast_arrays(np.atleast_2d(mean), sd)
    return np.exp(log_probabilities(bi.Learner(policy, **settings), *rows, rows[0].shape)).reshape(np.shape(mean))


def random_beliefs(seed, rows, arms, decades=3):
    rng = np.random.default_rng(seed)
    sd = 10 ** rng.uniform(-decades, 0, (rows, arms))
    return rng.standard_normal((rows, arms)) * sd * rng.uniform(0, 4, (rows, 1)), sd


@pytest.mark.parametrize("arms", [2, 3, 20])
@pytest.mark.parametrize("link", LINKS)
def test_lite_matches_bisection(link, arms):
    mean, sd = random_beliefs(arms, 200, arms)
    expected = oracles.lite_probabilities(LINKS[link], mean, sd)
    np.testing.assert_allclose(probabilities(link, mean, sd), expected, atol=1e-9)


@pytest.mark.parametrize("settings", [{}, {"power": 0.5, "lapse": 0.1, "floor": 0.05}])
@pytest.mark.parametrize("policy", [*LINKS, "thompson", "exploration", "maillard", "gumbel"])
def test_probabilities_sum_to_one_and_ignore_a_shift(policy, settings):
    mean, sd = random_beliefs(0, 300, 5)
    found = probabilities(policy, mean, sd, **settings)
    np.testing.assert_allclose(found.sum(axis=1), 1, atol=1e-9)
    np.testing.assert_allclose(probabilities(policy, mean + 7.3, sd, **settings), found, atol=1e-8)


@pytest.mark.parametrize("name", ["phi", "psi", "logistic", "t3"])
def test_lite_maximises_the_variational_objective(name):
    mean, sd, link = np.array([0.3, 0.0, -0.4]), np.array([0.5, 1.0, 0.8]), bi.link(name)
    best = optimize.minimize(lambda x: -link.objective(special.softmax([0, *x]), mean, sd), [0, 0], tol=1e-9)
    np.testing.assert_allclose(probabilities(name, mean, sd), special.softmax([0, *best.x]), atol=1e-5)


def test_two_arm_thompson_matches_its_formula():
    z, sd = np.linspace(-7.1, 7.1, 41), np.array([1, 1e-3])
    mean = np.column_stack([z * np.hypot(*sd), 0 * z])
    np.testing.assert_allclose(probabilities("thompson", mean, sd), special.ndtr(np.c_[z, -z]), rtol=1e-10)


@pytest.mark.parametrize(("arms", "decades"), [(3, 0), (3, 3), (4, 1), (6, 3)])
def test_thompson_matches_adaptive_quadrature_down_to_1e_12(arms, decades):
    mean, sd = random_beliefs(decades, 12, arms, decades)
    mean[:, 0] = mean.max(axis=1) - np.linspace(0, 7, 12) * np.hypot(sd[:, 0], sd[np.arange(12), mean.argmax(1)])
    expected = np.array(
        [[oracles.thompson_by_quadrature(m, s, a) for a in range(arms)] for m, s in zip(mean, sd, strict=True)]
    )
    checked = expected > 1e-13
    assert expected[checked].min() < 1e-9
    np.testing.assert_allclose(probabilities("thompson", mean, sd)[checked], expected[checked], rtol=1e-3)


@pytest.mark.parametrize(("arms", "decades"), [(2, 0), (3, 3), (12, 1)])
def test_gumbel_matches_adaptive_quadrature(arms, decades):
    mean, sd = random_beliefs(arms, 6, arms, decades)
    expected = np.array(
        [[oracles.gumbel_by_quadrature(m, s, a) for a in range(2)] for m, s in zip(mean, sd, strict=True)]
    )
    np.testing.assert_allclose(probabilities("gumbel", mean, sd)[:, :2], expected, rtol=1e-6, atol=1e-12)


def test_gumbel_with_one_sigma_is_a_softmax_however_far_behind_an_arm_is():
    mean = np.array([[0.0, -3.0, -2000.0]])
    found = log_probabilities(bi.Learner("gumbel"), mean, np.ones((1, 3)), (1, 3))
    np.testing.assert_allclose(found, special.log_softmax(mean, axis=1), atol=1e-6)


def test_adjustments_apply_in_the_stated_order():
    mean, sd = random_beliefs(1, 50, 4, decades=1)
    plain = probabilities("thompson", mean, sd)
    explored = (plain * (plain @ (1 - np.eye(4)))) ** 2
    expected = [oracles.floored(0.9 * row / row.sum() + 0.025, 0.08) for row in explored]
    np.testing.assert_allclose(
        probabilities("exploration", mean, sd, power=2, lapse=0.1, floor=0.08), expected, rtol=1e-7
    )


BELIEFS = {
    "ordinary": ([0.1, 0.4, -0.2], [0.5, 0.3, 0.8]),
    "one arm has all but 1e-12": ([0.0, -7.2, -7.4], [0.01, 1.0, 1.0]),
    "sigma a thousandfold apart": ([0.0, -0.001, -1.5], [1e-3, 2e-3, 1.0]),
    "two arms": ([0.0, -0.6], [1e-3, 1.0]),
}


@pytest.mark.parametrize("case", BELIEFS)
@pytest.mark.parametrize(
    ("policy", "settings"),
    [
        *((policy, {}) for policy in ("phi", "psi", "t3", "logistic", "thompson", "exploration", "gumbel")),
        ("thompson", {"power": 0.5, "lapse": 0.1}),
        ("phi", {"floor": 0.1}),
    ],
)
def test_gradients_match_finite_differences(policy, settings, case):
    mean, sd = map(np.array, BELIEFS[case])
    learner, counts = bi.Learner(policy, **settings), np.array([5.0, 2.0, 1.0])[: len(mean)]
    nudges = 1e-4 * np.diag(sd)

    def total(m, s):
        return log_probabilities(learner, *np.broadcast_arrays(m, s), nudges.shape) @ counts

    given = pt.dmatrices(2)
    gradients = pytensor.grad((log_probabilities(learner, *given, (1, len(mean))) * counts).sum(), given)
    (d_mean,), (d_sd,) = pytensor.function(given, gradients, mode="FAST_COMPILE")(mean[None], sd[None])
    np.testing.assert_allclose(
        d_mean * sd, (total(mean + nudges, sd) - total(mean - nudges, sd)) / 2e-4, rtol=1e-3, atol=1e-4
    )
    np.testing.assert_allclose(
        d_sd * sd, (total(mean, sd + nudges) - total(mean, sd - nudges)) / 2e-4, rtol=1e-3, atol=1e-4
    )


@pytest.mark.parametrize("name", LINKS)
def test_inverse_undoes_the_link(name):
    link, q = bi.link(name), np.array([1e-10, 1e-3, 0.2, 0.5, 0.9, 0.9999])
    np.testing.assert_allclose(LINKS[name](link.inverse(q)), q, rtol=1e-7)
    np.testing.assert_allclose(link.cdf(link.inverse(q)), q, rtol=1e-7)


def test_link_quantities_match_their_formulas():
    p = np.array([1e-6, 0.1, 0.5, 0.8])
    u = np.sqrt(-2 * np.log(0.8))
    assert bi.link("phi").lipschitz(0.2) == pytest.approx(1 / stats.norm.pdf(stats.norm.ppf(0.2)))
    assert bi.link("psi").lipschitz(0.2) == pytest.approx((1 + 1 / u**2) / (0.8 * u))
    assert bi.link("logistic").lipschitz(0.1) == pytest.approx(1 / 0.09)
    np.testing.assert_allclose(bi.link("psi").quasi_surprisal(p), -np.log(p))
    np.testing.assert_allclose(bi.link("logistic").tail_expectation(p), special.entr(p) + special.entr(1 - p))
    np.testing.assert_allclose(bi.link(stats.norm()).quasi_surprisal(p), bi.link("phi").quasi_surprisal(p))
    assert bi.link("psi").quasi_entropy(5) == pytest.approx(np.log(5))
    assert bi.link("t1.5").quasi_entropy(3) == np.inf


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: bi.link(stats.expon()), "whole real line"),
        (lambda: bi.link(stats.cauchy()).quasi_surprisal(0.5), "no finite mean"),
        (lambda: bi.link(stats.norm(-1)).quasi_surprisal(0.5), "negative mean"),
        (lambda: bi.Learner("thomson"), "policy must be"),
        (lambda: bi.Learner("phi", prior_variance=-1), "prior_variance must be a positive"),
        (lambda: bi.Learner("phi", lapse=1), "lapse must be"),
        (lambda: bi.Learner("phi", floor=bi.Unknown(0.1, 2)), "cannot be Unknown"),
        (lambda: bi.Learner("phi", base_rate=0.1), "only to rewards='bernoulli'"),
        (lambda: bi.Learner("phi", prior_covariance=[[1, 2], [2, 1]]), "not positive definite"),
        (lambda: bi.Learner("phi", prior_covariance=np.eye(2), noise_variance=bi.Unknown(1, 2)), "not supported"),
        (lambda: bi.Unknown(1, 1), "factor"),
        (lambda: bi.simulate(bi.Learner("phi", prior_variance=[1, 2]), [0, 1, 2], 5), "2 values, but there are 3"),
        (lambda: bi.simulate(bi.Learner("phi", floor=0.4), [0, 1, 2], 5), "leaves nothing"),
        (lambda: bi.simulate(bi.Learner("phi", lapse=bi.Unknown(0.1, 2)), [0, 1], 5), "needs a number"),
    ],
)
def test_bad_settings_are_refused_by_name(call, cause):
    with pytest.raises(bi.InputError, match=cause):
        call()
