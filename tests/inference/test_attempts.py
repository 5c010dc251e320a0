"""What `fit` tries, in turn, on a run that never passes, and what it says of that."""

from dataclasses import replace

import numpy as np
import pytest
from priors import with_priors

import bayes_ilite as bi
from bayes_ilite.inference import care, chains
from bayes_ilite.results import diagnostics

LOG = bi.ActionLog.from_actions([0, 1, 1, 0, 1])


@pytest.mark.parametrize(
    ("diverging", "expected"),
    [
        ((), [(0.8, False, 1), *((0.8, False, thin) for thin in (2, 4, 8, 16))]),
        ((1,), [(0.8, False, 1), *((0.92, True, thin) for thin in (1, 2, 4, 8, 16))]),
        ((1, 2, 3), [(0.8, False, 1), (0.92, True, 1), (0.99, True, 1)]),
    ],
)
def test_chains_start_again_if_they_diverged_and_are_else_lengthened(monkeypatch, diverging, expected):
    seen, run = [], chains.Chains._run
    monkeypatch.setattr(chains.Chains, "_run", lambda self, label: (seen.append((self.plan, label)), run(self, label)))
    monkeypatch.setattr(diagnostics, "LEAST_ESS", 10**9)
    monkeypatch.setattr(care, "diverged", lambda fit: fit.posterior.record.attempts in diverging)
    with pytest.warns(bi.ConvergenceWarning, match=f"too few.*It took {len(expected)} attempts. In attempt 1 "):
        bi.fit(LOG, with_priors("phi"), seed=0, progress=False)
    assert [(plan.target_accept, plan.halves_steps, plan.thin) for plan, _ in seen] == expected
    assert seen[1][1].startswith("Sampling, attempt 2, as ")


def test_no_divergence_is_excused():
    log = bi.simulate(with_priors("phi"), [0, 1], 50, seed=0).log
    posterior = bi.fit(log, with_priors("phi"), seed=0, progress=False).posterior
    one = {"diverging": np.arange(2000).reshape(2, -1) == 7}
    verdict = bi.Fit(replace(posterior, learner=with_priors("greedy", lapse=0.1), statistics=one)).diagnose()
    assert not verdict.ok
    assert "1 of 2,000 draws diverged" in verdict.text


def test_chains_that_disagree_only_about_early_rounds_fail(fit):
    epochs, latent = fit.posterior.epochs, fit.posterior.latent.copy()
    latent[0][:, (epochs.arm == 0) & (epochs.high > 0) & (epochs.high < epochs.high[epochs.arm == 0].max())] += 1
    verdict = bi.Fit(replace(fit.posterior, latent=latent)).diagnose()
    assert verdict.table.query("r_hat > 1.01")["variable"].tolist() == ["gap"]
    assert not verdict.ok


def test_a_tail_that_was_visited_once_fails(fit):
    latent = fit.posterior.latent.copy()
    # The same draws of one true mean, but with each chain's lowest twentieth all in a row.
    for chain in latent[..., 0]:
        is_low = chain < np.quantile(chain, 0.06)
        chain[:] = np.insert(chain[~is_low], 470, chain[is_low])
    row = bi.Fit(replace(fit.posterior, latent=latent)).diagnose().table.set_index("variable").loc["true_gap"]
    assert row["ess_tail"] < min(400, row["ess"])
