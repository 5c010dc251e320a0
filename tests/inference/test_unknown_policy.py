"""The marginal likelihood, and averaging over policies. One file, so that one process compiles the candidates."""

import math
import re
from dataclasses import replace

import algorithms
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import textbook
from monte_carlo import assert_errors_match_the_sds, assert_same_posterior
from priors import with_priors
from scipy import special, stats

import bayes_ilite as bi
from bayes_ilite.cli.main import main
from bayes_ilite.inference import averaging
from bayes_ilite.learner.candidates import candidates_of
from bayes_ilite.model.precondition import Coordinates
from bayes_ilite.model.problem import pose
from bayes_ilite.results.arviz_compat import arviz
from bayes_ilite.results.bridge_sampling import log_integral
from bayes_ilite.results.marginal import LogEvidence, log_evidence
from bayes_ilite.results.screening import Screened, screen

PHI, UNKNOWN = with_priors("phi"), with_priors("unknown")
VAGUE = bi.Unknown(0.6, 2.5)
QUIET = {"seed": 0, "progress": False}
LIGHT = {"draws": 300, "tune": 100, **QUIET}
# With the least draws, no candidate is sampled twice.
LIGHTEST = LIGHT | {"draws": 100}


def log_of(actions, arms):
    """From (episode, round) actions that begin with a first pass."""
    episode, step = np.indices(actions.shape).reshape(2, -1)
    frame = pd.DataFrame({"episode": episode, "arm": actions.ravel(), "forced": step < arms})
    return bi.ActionLog.from_frame(frame.drop(columns=["episode"] * (len(actions) == 1)), arms=range(arms))


def played(policy, arms, rounds, runs=1, **options):
    return textbook.play(policy, arms, rounds, np.random.default_rng(0), runs, **options)


def assert_within_error(found, expected, other_error=0.0):
    assert abs(found - expected) < 4 * math.hypot(found.standard_error, other_error)


@pytest.fixture(scope="module")
def averaged():
    log = bi.ActionLog.from_actions(played("thompson", 4, 400)[0][0], range(4))
    return bi.fit(log, UNKNOWN, **QUIET)


def test_bridge_sampling_finds_known_integrals_and_its_error_is_honest():
    rng, scores = np.random.default_rng(0), []
    law = stats.gamma(6, loc=-2, scale=0.4)
    for _ in range(40):
        draws = law.rvs((2, 200, 6), random_state=rng)
        value, error = log_integral(
            lambda x: law.logpdf(x).reshape(-1, 2, 3).sum(axis=2) + 1.5, draws, 0, np.arange(6) // 3, rng
        )
        scores.append(((value - 3 + 3 * math.log(2 * math.pi)) / error) ** 2)
    assert_errors_match_the_sds(scores)


@pytest.mark.parametrize("policy", textbook.RANDOMISED)
def test_log_evidence_matches_a_particle_filter(policy):
    actions = played(policy, 3, 30)[0]
    found = bi.fit(log_of(actions, 3), textbook.learner(policy), **QUIET).log_evidence()
    assert found.standard_error < 0.05
    assert abs(found - textbook.particle_evidence(policy, actions[0], 3, np.random.default_rng(1))) < 0.2


def test_the_evidence_of_independent_episodes_adds_up_and_ignores_the_epochs():
    actions = played("phi", 3, 60, runs=5)[0]
    together = bi.fit(log_of(actions, 3), PHI, **QUIET).log_evidence()
    apart = [bi.fit(log_of(row[None], 3), PHI, resolution=0, **QUIET).log_evidence() for row in actions]
    assert_within_error(together, sum(apart), math.hypot(*(found.standard_error for found in apart)))


@pytest.mark.parametrize("floor", [0.0, 0.1])
def test_the_evidence_of_counts_is_their_probability(floor):
    """Two arms and two batches leave one hidden number, the gap after the first batch."""
    counts, learner = np.array([[190, 210], [355, 45]]), with_priors("phi", floor=floor)
    pulls = counts[0]
    sd, spread = 1 / np.sqrt(1 + pulls), np.sqrt(np.sum(pulls / (1 + pulls)))
    gap = spread * special.ndtri((np.arange(200_000) + 0.5) / 200_000)
    second = np.exp(stats.binom.logpmf(45, 400, np.clip(special.ndtr(gap / sd.sum()), floor, 1 - floor))).mean()
    found = bi.fit(bi.ActionLog.from_counts(pd.DataFrame(counts)), learner, **QUIET).log_evidence()
    assert_within_error(found, stats.binom.logpmf(190, 400, 0.5) + np.log(second))


def test_an_unknown_and_an_own_prior_are_integrated_out(tmp_path):
    log, (nodes, weights) = log_of(played("phi", 3, 30)[0], 3), np.polynomial.hermite_e.hermegauss(7)
    fixed = [bi.fit(log, with_priors("phi", lapse=special.expit(x - 2)), **QUIET).log_evidence() for x in nodes]
    expected = special.logsumexp(fixed, b=weights / weights.sum())
    with pm.Model() as model:
        bi.build_model(log, with_priors("phi", lapse=pm.LogitNormal("slips", -2, 1)))
    bi.sample(model, **QUIET).save(tmp_path / "own.nc")
    unknown = bi.fit(log, with_priors("phi", lapse=bi.Unknown(special.expit(-2), math.e)), **QUIET)
    for fit in (unknown, bi.load(tmp_path / "own.nc")):
        assert_within_error(fit.log_evidence(), expected, max(found.standard_error for found in fixed))


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["maillard", "gumbel", "softmax", "ucb", "greedy"])
def test_the_named_policy_is_calibrated_on_textbook_logs(policy):
    actions, means = played(policy, 3, 100, runs=30)
    fit = bi.fit(log_of(actions, 3), textbook.learner(policy), reference=0, **LIGHT)
    gaps = fit.gaps(rounds=[50, 100]).assign(truth=(means[..., :1] - means)[:, [49, 99]].ravel()).query("arm != 0")
    assert_errors_match_the_sds((((gaps["mean"] - gaps["truth"]) / gaps["sd"]) ** 2).groupby(gaps["episode"]).mean())


@pytest.mark.parametrize("policy", ["ucb", "greedy"])
def test_a_batch_is_one_decision_of_a_hard_maximum(policy):
    learner = replace(textbook.learner(policy), world_variance=0.01)
    run = bi.simulate(learner, None, 2000, arms=3, batch_size=200, episodes=40, counts=True, seed=0)
    gaps = bi.fit(run.log, learner, **LIGHT).gaps().assign(truth=run.gaps()["gap"]).query("sd > 0")
    assert_errors_match_the_sds((((gaps["mean"] - gaps["truth"]) / gaps["sd"]) ** 2).groupby(gaps["episode"]).mean())


def test_the_evidence_of_a_greedy_batch_is_that_of_its_leader_and_its_lapses():
    """Either arm is as likely to lead after the first batch."""
    log = bi.ActionLog.from_counts(pd.DataFrame([[50, 50], [93, 7]]))
    found = bi.fit(log, with_priors("greedy", lapse=0.1), **QUIET).log_evidence()
    assert_within_error(found, stats.binom.logpmf([50, 7], 100, [0.5, 0.05]).sum() + np.log(0.5))


def test_batched_epsilon_greedy_is_recognised_though_its_leader_changes():
    shares = np.vstack([np.full(3, 1 / 3), 0.9 * np.eye(3)[[2, 2, 1, 2, 0, 0, 0, 2, 1, *[2] * 10]] + 0.1 / 3])
    log = bi.ActionLog.from_counts(pd.DataFrame(np.random.default_rng(0).multinomial(100, shares)), cumulative=False)
    table = bi.fit(log, [textbook.learner(policy) for policy in ("softmax", "ucb", "greedy")], **LIGHT).candidates()
    assert table["status"].tolist() == ["negligible", "ruled out", "sampled"]


@pytest.mark.slow
def test_averaging_is_calibrated_where_thompson_sampling_is_not():
    scores = {UNKNOWN: [], with_priors("thompson"): []}
    for seed, policy in enumerate(textbook.POLICIES * 2):
        actions, means = textbook.play(policy, 3, 150, np.random.default_rng(seed))
        for learner, found in scores.items():
            gaps = bi.fit(log_of(actions, 3), learner, reference=0, **LIGHTEST).gaps(rounds=[150])[1:]
            found.append((((gaps["mean"] - (means[0, -1, 0] - means[0, -1, 1:])) / gaps["sd"]) ** 2).mean())
    honest, wrong = scores.values()
    assert_errors_match_the_sds(honest)
    assert np.mean(wrong) > stats.chi2.ppf(0.999, len(wrong)) / len(wrong)


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["gumbel", "softmax", "ucb", "greedy"])
def test_several_episodes_single_out_the_policy(policy):
    fit = bi.fit(log_of(played(policy, 4, 300, runs=5)[0], 4), UNKNOWN, **LIGHT)
    assert fit.candidates().set_index("policy")["weight"].idxmax() == policy
    assert ("little more than which arm led" in fit.summary().text) == (policy == "greedy")


def test_the_average_is_its_candidates_in_proportion_to_their_evidence(averaged):
    table = averaged.candidates()
    assert table["policy"].tolist() == [*textbook.POLICIES, "moss", "fading greedy"]
    sampled = table.query("status == 'sampled'")
    np.testing.assert_allclose(sampled["weight"], special.softmax(sampled["log_evidence"]))
    assert averaged.log_evidence() == pytest.approx(special.logsumexp(sampled["log_evidence"]) - np.log(10))
    picks, draws = averaged.idata.sample_stats["candidate"].to_numpy(), averaged.gap_draws([200])[:, :, 0].to_numpy()
    np.testing.assert_allclose(np.bincount(picks.ravel(), minlength=10) / picks.size, table["weight"], atol=1e-3)
    rival = int(np.abs(draws).mean(axis=(0, 1)).argmax())
    for k, row in sampled.nlargest(2, "weight").iterrows():
        alone = bi.fit(averaged.log, row.learner, seed=1, progress=False)
        assert_within_error(alone.log_evidence(), row.log_evidence, row.log_evidence_se)
        assert_same_posterior(draws[picks == k, rival][None], alone.gap_draws([200])[:, :, 0, rival])
    # The first pass is no evidence for a learner without a prior, and so for none.
    assert averaged.log.forced.nonzero()[0].tolist() == [0, 1, 2, 3]


def test_minor_candidates_make_fewer_draws():
    log = bi.simulate(PHI, [0, 0.5, 1], 300, seed=0).log
    candidates, weights = _weighed(bi.fit(log, [with_priors("phi", world_variance=x) for x in (1, 0.02, 100)], **QUIET))
    assert weights[0] > 0.3 > weights[1] > 0.01 > weights[2]
    assert [found.posterior.n_draws for found in candidates] == [2000, 600, 200]


def test_no_draw_of_a_candidate_is_used_twice(averaged):
    members = [(found.posterior, weight) for found, weight in zip(*_weighed(averaged), strict=True) if found.posterior]
    assert all(member.n_draws >= 2000 * weight for member, weight in members)
    # A chain that stays put repeats its draw, so the average may repeat only as many as its members do.
    repeats = sum(member.n_draws - _distinct(member) for member, _ in members)
    assert _distinct(averaged.posterior) >= 2000 - repeats > 1000


def _weighed(fit):
    return fit.posterior.candidates, fit.posterior.weights


def _distinct(posterior):
    return len(np.unique(posterior.latent.reshape(posterior.n_draws, -1), axis=0))


def test_a_candidate_that_the_screening_underrates_gets_all_its_draws(monkeypatch):
    monkeypatch.setattr(averaging, "screen", lambda _: Screened(-np.inf, np.inf))
    log = bi.simulate(with_priors("phi", lapse=0.3), [0, 1, 2], 1000, seed=0).log
    candidates, weights = _weighed(bi.fit(log, [with_priors("phi", lapse=x) for x in (0.9, 0.3, 0.8, 0.7)], **QUIET))
    assert weights[1] > 0.99
    assert candidates[1].posterior.n_draws == 2000


def test_a_minor_candidate_needs_only_its_share_of_the_ess(averaged):
    members = (found.posterior for found in averaged.posterior.candidates)
    member = next(member for member in members if member and member.n_draws == 600)
    halved = replace(member, latent=member.latent[:, np.arange(300) // 2])
    assert bi.Fit(halved).diagnose().table["ess"].min() < 400
    assert "worth" not in bi.Fit(halved).diagnose().text
    assert "worth" in bi.Fit(replace(halved, record=replace(member.record, share=1.0))).diagnose().text


def test_everything_works_on_an_average_before_and_after_saving(averaged, tmp_path):
    averaged.save(tmp_path / "fit.nc")
    loaded = bi.load(tmp_path / "fit.nc")
    assert (repr(loaded), loaded.learner) == (repr(averaged), UNKNOWN)
    for method in ("gaps", "true_gaps", "believed_best", "shares", "candidates"):
        pd.testing.assert_frame_equal(getattr(loaded, method)(), getattr(averaged, method)())
    assert loaded.check().ok
    assert np.isfinite(loaded.idata.log_likelihood["actions"]).all()
    assert len(arviz().summary(loaded.to_idata())) == 6
    assert len(bi.plot_candidates(loaded).axes) == 4
    bi.write_report(loaded, tmp_path / "report.html")
    assert "Which policy the choices favour" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_list_of_learners_and_demonstrators(tmp_path):
    log = bi.simulate(with_priors("phi", lapse=0.3), [0, 1, 2], 3000, forced=[0, 1, 2], seed=0).log
    fit = bi.fit(log, [PHI, with_priors("phi", lapse=bi.Unknown(0.1, 3), warmup=10), bi.UCB()], **LIGHT)
    fit.save(tmp_path / "fit.nc")
    for found in (fit, bi.load(tmp_path / "fit.nc")):
        assert found.candidates()["status"].tolist() == ["negligible", "sampled", "negligible"]
        assert "point to phi 2 (weight 1.00). They rule out phi 1 and greedy." in found.summary().text
        assert found.parameters().table[["candidate", "parameter"]].to_numpy().tolist() == [["phi 2", "lapse"]]
        assert found.idata.observed_data["round"].min() == 11
        assert "lapse" in found.idata.posterior


@pytest.mark.slow
def test_without_a_first_pass_every_candidate_starts_from_the_prior():
    log = bi.simulate(with_priors("greedy", lapse=0.2), [2, 0, 0], 400, forced=[0], seed=0).log
    table = bi.fit(log, UNKNOWN, **LIGHT).candidates().set_index("policy")
    assert table["weight"].idxmax() == "greedy"
    assert {learner.prior_variance for learner in table["learner"]} == {1}


def test_a_listed_learner_that_needs_a_first_pass_is_ruled_out_without_one():
    fit = bi.fit(bi.ActionLog.from_actions([0, 0, 1, 2, 2, 2]), [PHI, bi.Maillard()], **LIGHT)
    assert fit.candidates()["status"].tolist() == ["sampled", "ruled out"]
    assert re.search(r"round 2 returns to arm 0 while arm \d is untried", fit.summary().text)


@pytest.mark.slow
@pytest.mark.parametrize(
    "algorithm",
    [algorithms.ucb(0.25), algorithms.moss(300), algorithms.fading_epsilon()],
    ids=["a small bonus", "MOSS", "a fading epsilon"],
)
def test_the_families_cover_algorithms_with_other_constants(algorithm):
    rng = np.random.default_rng(0)
    runs = [algorithms.play(algorithm, rng.standard_normal(3), 300, rng) for _ in range(12)]
    coverage = [algorithms.coverage(bi.fit(bi.ActionLog.from_actions(a), UNKNOWN, **LIGHTEST), m) for a, m in runs]
    assert np.mean(coverage) + 2.5 * stats.sem(coverage) > 0.8


@pytest.mark.slow
def test_the_size_of_a_large_bonus_is_inferred_to_within_a_fifth():
    """The softened maximum leaves some bias. At a resolution of 0.05 the bonus is 40% too small."""
    rng, learner = np.random.default_rng(0), bi.Learner("ucb", rewards="bernoulli", base_rate=0.3, temperature=VAGUE)
    runs = [algorithms.play(algorithms.ucb(2), rng.uniform(0.2, 0.4, 3), 600, rng, True)[0] for _ in range(8)]
    fits = (bi.fit(bi.ActionLog.from_actions(actions), learner, **LIGHTEST) for actions in runs)
    errors = [np.log(fit.idata["posterior"]["temperature"].to_numpy() / 2).mean() for fit in fits]
    assert abs(np.mean(errors)) + 3 * stats.sem(errors) < np.log(1.2)


def test_screening_keeps_ucb_when_its_bonus_and_the_base_rate_are_both_free():
    """The temperature can undo the base rate, so freeing that should cost next to no evidence."""
    rng = np.random.default_rng(0)
    free = bi.Learner("ucb", rewards="bernoulli", temperature=VAGUE, base_rate=bi.Unknown(0.5, 10))
    for _ in range(4):
        log = bi.ActionLog.from_actions(algorithms.play(algorithms.ucb(), [0.2, 0.3, 0.4], 600, rng, True)[0])
        unstated, stated = (
            screen(Coordinates(pose(log, learner, "actions", None, None, False), {}))
            for learner in (free, replace(free, base_rate=0.5))
        )
        assert unstated.rough > stated.rough - 1


def small_bonus_on_rates(rng):
    return algorithms.play(algorithms.ucb(0.25), [0.25, 0.3, 0.3], 600, rng, True)


@pytest.mark.slow
def test_an_optimist_on_success_rates_is_covered_without_its_base_rate():
    rng, learner = np.random.default_rng(0), bi.Learner("arcsine_ucb", rewards="bernoulli", temperature=VAGUE)
    runs = [small_bonus_on_rates(rng) for _ in range(12)]
    coverage = [algorithms.coverage(bi.fit(bi.ActionLog.from_actions(a), learner, **LIGHTEST), m) for a, m in runs]
    assert np.mean(coverage) + 2.5 * stats.sem(coverage) > 0.85


def test_a_small_bonus_is_not_mistaken_for_a_cold_softmax():
    rng = np.random.default_rng(0)
    members = {x.policy: x for x in candidates_of(bi.Learner("unknown", rewards="bernoulli"))}
    pair = members["arcsine_ucb"], members["softmax"]
    for _ in range(4):
        log = bi.ActionLog.from_actions(small_bonus_on_rates(rng)[0])
        optimist, softmax = (screen(Coordinates(pose(log, x, "actions", None, None, False, pair), {})) for x in pair)
        assert optimist.rough > softmax.rough


@pytest.mark.parametrize("policy", ["ucb", "moss"])
def test_a_free_bonus_on_success_rates_needs_the_base_rate_or_some_rewards(policy):
    run = bi.simulate(bi.Learner(policy, rewards="bernoulli"), [0.2, 0.4], 50, seed=0)
    log = bi.ActionLog.from_actions(run.log.actions, rewards=np.arange(50) % 2)
    free = bi.Learner(policy, rewards="bernoulli", temperature=VAGUE)
    with pytest.raises(bi.InputError, match="state base_rate"):
        bi.fit(log, free, **QUIET)
    assert pose(log, replace(free, base_rate=0.3), "actions", None, None, False).softness == 0.04
    assert pose(log, free, "actions", None, None, True).all_known


def test_an_estimate_that_a_stuck_chain_drags_down_does_not_hide_its_candidate(averaged, monkeypatch):
    def dragged_down(posterior, coordinates):
        return LogEvidence.of(log_evidence(posterior, coordinates) - 500 * (posterior.learner.policy == "phi"), 1.0)

    monkeypatch.setattr(averaging, "log_evidence", dragged_down)
    with pytest.warns(bi.ConvergenceWarning, match="The candidate phi did not converge"):
        bi.fit(averaged.log, [PHI, with_priors("thompson")], draws=30, **QUIET)


def test_a_stuck_candidate_fails_the_average_though_it_has_little_weight(averaged):
    def with_one_stuck(weight):
        first, *others = [found for found in averaged.posterior.candidates if found.posterior]
        level = special.logsumexp([found.log_evidence for found in others]) + special.logit(weight)
        stuck = first._replace(log_evidence=level, standard_error=0.0, trouble="The chains disagree.")
        return bi.Fit(replace(averaged.posterior, candidates=(stuck, *others))).diagnose()

    assert not with_one_stuck(0.02).ok
    assert with_one_stuck(0.002).ok
    assert "It did not for phi" in with_one_stuck(0.002).text


def test_only_a_candidate_that_matters_and_did_not_converge_warns(averaged):
    assert averaged.diagnose().ok
    with pytest.warns(bi.ConvergenceWarning, match=r"The candidate \w+ did not converge"):
        bi.fit(averaged.log, [PHI, with_priors("thompson")], draws=30, **QUIET)


def test_stated_fields_reach_every_candidate():
    vague = bi.Unknown(2, 4)
    members = candidates_of(with_priors("unknown", prior_variance=vague, lapse=0.05, delay=2))
    assert {(member.lapse, member.delay) for member in members} == {(0.05, 2)}
    assert [(m.prior_variance, m.world_variance) for m in members] == [(vague, "prior")] * 3 + [(math.inf, vague)] * 6


def test_named_fits_and_the_command_lead_to_unknown(fit, tmp_path, capsys):
    assert "assume the policy phi; to drop that, fit Learner('unknown')" in fit.summary().text
    assert fit.candidates()[["weight", "log_evidence"]].to_numpy().tolist() == [[1, fit.log_evidence()]]
    log_of(played("gumbel", 3, 60)[0], 3).to_frame().to_csv(tmp_path / "log.csv", index=False)
    line = ["fit", str(tmp_path / "log.csv"), "--out", str(tmp_path), "--draws", "100", "--no-report"]
    line += ["--prior-variance", "1", "--world-variance", "prior"]
    assert main(line) == 2
    assert "--policy unknown" in capsys.readouterr().err
    assert main([*line, "--policy", "unknown"]) == 0
    assert len(bi.load(tmp_path / "fit.nc").candidates()) == 10
    assert main([*line, "--overwrite", "--policy", "maillard", "--prior-variance", "inf", "--world-variance", "1"]) == 0


def test_sensitivity_weighs_the_policies(fit):
    result = bi.sensitivity(fit.log, PHI, factors=[2], policies=["psi"], executor=1, **QUIET)
    weights = result.table.groupby("assumption")["weight"].first()
    psi = bi.fit(fit.log, with_priors("psi"), **QUIET).log_evidence()
    found = np.log(weights["policy psi"] / weights["as stated"])
    assert abs(found - psi + fit.log_evidence()) < 4 * 2 * max(psi.standard_error, fit.log_evidence().standard_error)
    assert weights.sum() == pytest.approx(1)
    assert "weigh the policies" in result.text
