"""Policies that the package does not have: a user's function, and a new file in the package."""

import re
from pathlib import Path

import numpy as np
import pymc as pm
import pytest
from monte_carlo import assert_agree
from priors import with_priors
from scipy import special

import bayes_ilite as bi


def optimistic(mean, sd):
    return 2 * (mean + sd)


def test_a_function_is_simulated_and_fitted(tmp_path):
    learner, rng = with_priors(optimistic), np.random.default_rng(0)
    run = bi.simulate(learner, [0, 0.5, 1], 20, seed=0)
    pulled = np.eye(3)[run.log.actions]
    pulls = pulled.cumsum(axis=0) - pulled
    np.testing.assert_allclose(run.probabilities, special.softmax(optimistic(run.beliefs, (1 + pulls) ** -0.5), axis=1))

    gains = pulled[:, None] * (rng.standard_normal((100_000, 3)) + rng.standard_normal((20, 100_000, 1)))
    means = (gains.cumsum(axis=0) - gains) / (1 + pulls[:, None])
    log_q = special.log_softmax(optimistic(means, (1 + pulls[:, None]) ** -0.5), axis=2)
    weights = special.softmax((log_q * pulled[:, None]).sum(axis=(0, 2)))
    fit = bi.fit(run.log, learner, reference=2, draws=4000, seed=0, progress=False)
    assert_agree(fit.idata.posterior["final_gap"].sel(arm=0).to_numpy(), means[-1, :, 2] - means[-1, :, 0], weights)
    assert fit.check().ok

    fit.save(tmp_path / "fit.nc")
    loaded = bi.load(tmp_path / "fit.nc")
    assert loaded.gaps().equals(fit.gaps())
    bi.write_report(loaded, tmp_path / "report.html")
    with pytest.raises(bi.InputError, match="keeps only its name"):
        loaded.check()


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda mean, sd: pm.math.softmax(mean, axis=-1), "return their logarithms"),
        (lambda mean, sd: special.log_ndtr(mean), "failed on PyTensor variables"),
        (lambda mean, sd: mean.sum(axis=-1), r"\(row, arm\) array"),
        (lambda mean, sd: mean[:, :2], "for each row and arm"),
        (lambda mean, sd: pm.Gamma.dist(2, 2) * mean, "uses a random variable"),
    ],
)
def test_a_function_that_is_no_policy_is_refused_by_name(function, cause):
    with pytest.raises(bi.InputError, match=cause):
        bi.simulate(with_priors(function), [0, 1, 2], 5)


def test_the_manuals_new_policy_and_adjustment_are_one_file_each(package_copy):
    page = (Path(__file__).parents[2] / "docs/architecture.md").read_text(encoding="utf-8")
    files = re.findall(r'^```python title="(bayes_ilite/.*?)"\n(.*?)^```', page, re.S | re.M)
    assert len(files) == 2
    for name, source in files:
        (package_copy.folder / name).write_text(source, encoding="utf-8")
    package_copy.run("""
import numpy as np, pandas as pd
import bayes_ilite as bi
from bayes_ilite.cli.main import main

flags = "--policy boltzmann --optimism 0.5 --prior-variance 1 --world-variance 1 --seed 0".split()
assert main(["simulate", *flags, "--means", "0,1,2", "--rounds", "300", "--out", "sim"]) == 0
assert main(["fit", "sim/log.csv", *flags, "--out", "out"]) == 0
fit, truth = bi.load("out/fit.nc"), pd.read_csv("sim/truth.csv")
assert fit.learner == bi.Learner("boltzmann", optimism=0.5, prior_variance=1, world_variance=1)
pulled = np.eye(3)[fit.log.actions]
weights = np.exp(truth["belief"].to_numpy().reshape(-1, 3) + 0.5 / np.sqrt(1 + pulled.cumsum(axis=0) - pulled))
np.testing.assert_allclose(truth["probability"], (weights / weights.sum(axis=1, keepdims=True)).ravel())
last = fit.gaps().assign(truth=truth["gap"]).query("round == 300 and arm != reference")
assert ((last["mean"] - last["truth"]).abs() < 3.5 * last["sd"]).all() and (last["sd"] < 0.3).all()
page = open("out/report.html", encoding="utf-8").read()
assert "Boltzmann exploration" in page and "0.5 times its sd" in page
""")
