"""Unknowns with a value for each level of a column."""

import numpy as np
import pandas as pd
import people
import pytest
from monte_carlo import assert_agree
from priors import with_priors
from scipy import special

import bayes_ilite as bi
from bayes_ilite.cli.main import main

LEARNER = with_priors("softmax", learning_rate=0.3, temperature=bi.Unknown(0.5, 2, by="site"))
SITES = {"front": 1.0, "back": 0.4}


def visits(subjects, rounds):
    rng, tables = np.random.default_rng(0), []
    for subject in range(subjects):
        for site, temperature in SITES.items():
            arm, reward, _ = people.play_q_learner(people.drifting(rng, 3, rounds, 0), rng, 0.3, temperature)
            tables.append(
                pd.DataFrame({"subject": subject, "block": len(tables), "site": site, "arm": arm, "reward": reward})
            )
    return pd.concat(tables, ignore_index=True)


def log_likelihood(visit, temperature):
    actions, rewards = visit["arm"].to_numpy(), visit["reward"].to_numpy()
    return people.q_log_likelihood(actions, rewards, 3, np.full(len(temperature), 0.3), temperature, 0)[0]


def test_pooled_levels_and_their_contrast_match_an_importance_sampler(tmp_path):
    table, rng, size = visits(2, 25), np.random.default_rng(1), 400_000
    table["notes"] = [[1], "=x", 3.5, None] * 25
    fit = bi.fit(bi.ActionLog.from_frame(table), LEARNER, use_rewards=True, seed=0, progress=False)

    def deviations():
        return 0.5 * 2 ** rng.standard_normal(size) * rng.standard_normal((2, size))

    typical, common = {site: rng.standard_normal(size) for site in SITES}, deviations()
    own = {site: 0.5 * 2 ** (typical[site] + common + deviations()) for site in SITES}
    groups = table.groupby(["subject", "site"])
    log_weights = sum(log_likelihood(visit, own[site][subject]) for (subject, site), visit in groups)
    weights, drawn = special.softmax(log_weights), fit.idata["posterior"]
    assert fit.diagnose().ok
    contrast = 0.5 * (2 ** typical["front"] - 2 ** typical["back"])
    assert_agree(drawn["temperature_contrast"].sel(site_pair="front - back").to_numpy(), contrast, weights)
    assert_agree(np.log(drawn["temperature"].sel(subject=1, site="back").to_numpy()), np.log(own["back"][1]), weights)
    evidence = fit.log_evidence()
    error = np.sqrt(evidence.standard_error**2 + weights @ weights)
    assert abs(evidence - special.logsumexp(log_weights) + np.log(size)) < 4 * error

    found = fit.parameters()
    assert found.table.query("parameter == 'temperature_contrast'")["level"].tolist() == ["front - back"]
    assert "the contrast front - back is" in found.text
    assert found.table.query("parameter == 'temperature_contrast'")["prior_median"].item() == 0
    panel = next(ax for ax in bi.plot_prior_posterior(fit).axes if "population" in ax.get_title("left"))
    peaks = {line.get_label(): line.get_xdata()[line.get_ydata().argmax()] for line in panel.lines}
    assert peaks["posterior: front"] > peaks["posterior: back"]
    fit.save(tmp_path / "fit.nc")
    loaded = bi.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.parameters().table, found.table)
    pd.testing.assert_frame_equal(loaded.regressors().drop(columns="notes"), fit.regressors().drop(columns="notes"))
    assert loaded.regressors()["notes"][:3].tolist() == ["[1]", "=x", "3.5"]


@pytest.mark.slow
def test_the_command_takes_conditions_and_rewards_and_writes_regressors(tmp_path):
    table = visits(1, 150).drop(columns="subject").assign(note="=1+1")
    table.to_csv(tmp_path / "log.csv", index=False)
    flags = (
        "--policy softmax --learning-rate 0.3 --temperature unknown:0.5:2:by=site --use-rewards --regressors --seed 0"
    )
    assert main(["fit", str(tmp_path / "log.csv"), "--out", str(tmp_path / "out"), *flags.split()]) == 0
    written = pd.read_csv(tmp_path / "out/regressors.csv")
    assert written["note"].tolist() == ["'=1+1"] * 300
    np.testing.assert_allclose(written["belief"] + written["prediction_error"], table["reward"])
    drawn, grid = (
        bi.load(tmp_path / "out/fit.nc").idata["posterior"],
        0.5 * 2 ** np.random.default_rng(0).normal(size=50_000),
    )
    for site, visit in table.groupby("site"):
        assert_agree(drawn["temperature"].sel(site=site).to_numpy(), grid, special.softmax(log_likelihood(visit, grid)))
